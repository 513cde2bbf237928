"""The Var ``decision``, what the user asks of it, and whether a predictor's own decisions meet that."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr.visitor import replace_expressions
from pyomo.gdp import Disjunct
from pyomo.repn import generate_standard_repn
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Decisions
from pyomo_spo.gdp.lower_level import users_components
from pyomo_spo.gdp.original import variables_in
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.model.components import root_of

# A value may pass a limit by this share of its size.
_ROUNDING = 1e-9


def add_decisions(block: Any, decisions: Decisions) -> None:
    """Declare ``decision[sample, variable name]``."""
    block.decision = pyo.Var(range(decisions.bounds.shape[1]), decisions.names)
    ends = decisions.bounds.reshape(2, -1).tolist()
    whole = np.resize(decisions.integer, len(block.decision)).tolist()
    for variable, lower, upper, integer in zip(block.decision.values(), *ends, whole, strict=True):
        variable.bounds = lower, upper
        if integer:
            variable.domain = pyo.Integers


def _uses(block: Any, kinds: tuple[type, ...]) -> list[Any]:
    every = users_components(root_of(block), kinds)
    return [each for each in every if any(v.parent_component() is block.decision for v in variables_in(each))]


def _limits(block: Any) -> Array:
    """(2, N, variables) the bounds that ``decision`` has now."""
    pairs = [(x.value, x.value) if x.fixed else x.bounds for x in block.decision.values()]
    limits = np.array(pairs, dtype=float).T.reshape(block.record.formulation.decisions.bounds.shape)
    return np.where(np.isnan(limits), np.reshape([-np.inf, np.inf], (2, 1, 1)), limits)


def has_limits(block: Any) -> bool:
    """Whether the user has fixed a ``decision`` variable, bounded one more tightly, or made one an integer."""
    if (declared := block.record.formulation.decisions) is None:
        return False
    lower, upper = _limits(block)
    whole = np.array([not x.is_continuous() for x in block.decision.values()]).reshape(lower.shape)
    return bool(((lower > declared.bounds[0]) | (upper < declared.bounds[1]) | (whole & ~declared.integer)).any())


def is_constrained(block: Any) -> bool:
    """Whether a limit, a row or the objective depends on the block's decisions."""
    kinds = (pyo.Constraint, pyo.SOSConstraint, pyo.Objective)
    return block.record.formulation.decisions is not None and (bool(_uses(block, kinds)) or has_limits(block))


def within_limits(block: Any, decisions: Array, tolerance: float = _ROUNDING) -> bool:
    """Whether ``decisions`` (N, variables) meet the bounds and fixed values of ``decision``."""
    lower, upper = _limits(block)
    give = tolerance * abs(decisions).max(axis=0)
    return bool(((lower - give <= decisions) & (decisions <= upper + give)).all())


def as_decided(block: Any, weights: Array, loaded: Array) -> Array:
    """The ``loaded`` decisions, with those of ``decide`` at ``weights`` where the two differ."""
    task = block.record.formulation.task
    decided = task.decider.plan(task.layout.predict(weights))
    size = np.maximum(abs(decided), abs(loaded)).max(axis=0)
    widths = np.nan_to_num(np.ptp(block.record.formulation.decisions.bounds, axis=0), posinf=0.0)
    return np.where(abs(decided - loaded) > SOLVER_TOLERANCE * np.where(size > 0, size, widths), decided, loaded)


def loaded_decisions(block: Any) -> Array:
    """(N, variables) the values in ``decision``."""
    values = [x.value or 0.0 for x in block.decision.values()]
    return np.reshape(np.array(values, dtype=float), block.record.formulation.decisions.bounds.shape[1:])


def rows_hold(pairs: list[tuple[Any, Array]]) -> bool:
    """Whether a solution stays feasible and as good, if each block's ``decision`` takes the values paired with it."""
    other = {
        id(variable): value
        for block, decisions in pairs
        for variable, value in zip(block.decision.values(), decisions.ravel().tolist(), strict=True)
        if value != (variable.value or 0.0)
    }
    uses = (each for block, _ in pairs if other for each in _uses(block, (pyo.Constraint, pyo.Objective)))
    for each in filter(is_in_force, uses):
        if each.ctype is pyo.Objective:
            body, lower, upper = int(each.sense) * each.expr, None, -np.inf
        else:
            body, lower, upper = each.body, each.lb, each.ub
        before, after = pyo.value(body), pyo.value(replace_expressions(body, other))
        give = _ROUNDING * (abs(before) + abs(after))
        if lower is not None and after < min(lower, before) - give:
            return False
        if upper is not None and after > max(upper, before) + give:
            return False
    return True


def are_met_as_decided(blocks: list[Any]) -> bool:
    """Whether the limits and rows on the decisions of the solved ``blocks`` hold for what ``decide`` gives."""
    pairs = [(block, as_decided(block, solved_weights(block), loaded_decisions(block))) for block in blocks]
    return all(within_limits(block, decisions, SOLVER_TOLERANCE) for block, decisions in pairs) and rows_hold(pairs)


def linear_rows_on(block: Any) -> tuple[sparse.csr_array, Array]:
    """The user's limits, and their linear rows on this block's decisions alone: a matrix, and its (2, rows) sides."""
    place = {id(variable): number for number, variable in enumerate(block.decision.values())}
    limits, declared = _limits(block).reshape(2, -1), block.record.formulation.decisions.bounds.reshape(2, -1)
    limited = np.flatnonzero((limits != declared).any(axis=0)).tolist()
    rows: list[tuple[list[int], list[float], Array]] = [([j], [1.0], limits[:, j]) for j in limited]
    for row in _uses(block, (pyo.Constraint,)):
        terms = generate_standard_repn(row.body, quadratic=False)
        columns = [place.get(id(variable), -1) for variable in terms.linear_vars]
        if terms.is_linear() and any(terms.linear_coefs) and -1 not in columns and not _disjuncts_around(row):
            sides = [-np.inf if row.lb is None else row.lb, np.inf if row.ub is None else row.ub]
            rows.append((columns, list(terms.linear_coefs), np.array(sides) - terms.constant))
    columns, values = [j for row in rows for j in row[0]], [value for row in rows for value in row[1]]
    starts = np.cumsum([0, *(len(row[0]) for row in rows)])
    matrix = sparse.csr_array(
        (np.array(values, dtype=float), np.array(columns, dtype=int), starts), (len(rows), len(place))
    )
    return matrix, np.reshape([row[2] for row in rows], (-1, 2)).T


def _disjuncts_around(component: Any) -> list[Any]:
    parent = component.parent_block()
    if parent is None:
        return []
    return [parent, *_disjuncts_around(parent)] if parent.ctype is Disjunct else _disjuncts_around(parent)


def is_in_force(component: Any) -> bool:
    """Whether the solution has chosen every Disjunct in which it stands."""
    return all((disjunct.binary_indicator_var.value or 0) > 0.5 for disjunct in _disjuncts_around(component))
