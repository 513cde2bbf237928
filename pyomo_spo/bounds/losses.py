"""The regret of ``decide``, and the most that it could have been."""

from __future__ import annotations

import numpy as np

from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.linear import as_linear
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.deciders.table import DecisionTable

Lower = Decider | ConvexSet


def decision_regrets(lower: Lower, predicted: Array, observed: Array) -> Array:
    """(N,) regret of the decisions that are taken, ties included."""
    if isinstance(lower, ConvexSet):
        return np.maximum(((lower.decide(predicted) - lower.decide(observed)) * observed).sum(axis=1), 0.0)
    return lower.regret_of_plans(lower.plan(predicted), observed)


def largest_regrets(table: DecisionTable, observed: Array) -> Array:
    """(N,) regret of the worst enumerated decision."""
    return sum((part.regrets(observed).max(axis=1) for part in table.parts), np.zeros(len(observed)))


def reached_regrets(lower: Lower, observed: Array) -> Array:
    """(N,) lower bounds on the largest regret of any prediction. They are exact with a table, or no known terms."""
    if isinstance(lower, ConvexSet):
        return decision_regrets(lower, -observed, observed)
    lower = as_linear(lower)
    if isinstance(lower.route, DecisionTable):
        return largest_regrets(lower.route, observed)
    return lower.regret_of_plans(lower.best(-observed), observed)


def regret_ceilings(lower: Lower, observed: Array) -> Array:
    """(N,) upper bounds on the largest regret of any prediction."""
    if isinstance(lower, ConvexSet):
        return reached_regrets(lower, observed)
    lower = as_linear(lower)
    if isinstance(lower.route, DecisionTable) or not lower.has_known_terms:
        return reached_regrets(lower, observed)
    # A prediction cannot negate the known terms, so the dearest feasible decision stands in for the worst one.
    solver, dearest = VertexSolver(lower.matrices(0)), []
    for sample, costs in enumerate(observed):
        solver.load(lower.matrices(sample))
        try:
            dearest.append(solver.dearest(costs))
        except SolverFailure:
            raise InputError(
                "omega cannot be estimated, because the known cost terms have no upper limit. Pass omega=, or bound "
                "their variables with Problem(variable_bounds=)."
            ) from None
    return lower.regret_of_plans(np.array(dearest), observed)
