"""Starts and results in the forms of Pyomo's solver interface."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr.symbol_map import SymbolMap
from pyomo.gdp import Disjunct
from pyomo.opt import Solution, SolutionStatus, SolverResults, SolverStatus, TerminationCondition

from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.weights import weight_vars
from pyomo_spo.lp.solvers.reading import active_objective
from pyomo_spo.training.result import SolveResult

# A proof that holds only within the margin is not "optimal" to Pyomo either.
_CONDITIONS = {
    "optimal": (SolverStatus.ok, TerminationCondition.optimal),
    "optimal_within_margin": (SolverStatus.ok, TerminationCondition.feasible),
    "stalled": (SolverStatus.ok, TerminationCondition.feasible),
    "time_limit": (SolverStatus.aborted, TerminationCondition.maxTimeLimit),
    "no_solution": (SolverStatus.aborted, TerminationCondition.maxTimeLimit),
    "interrupted": (SolverStatus.aborted, TerminationCondition.userInterrupt),
    "infeasible": (SolverStatus.warning, TerminationCondition.infeasible),
    "solver_error": (SolverStatus.error, TerminationCondition.error),
}


def values_as_start(model: Any) -> dict[str, Any]:
    """A predictor for each block all of whose weights have values."""
    values = [(block, [weight.value for weight in weight_vars(block)]) for block in training_blocks(model)]
    return {b.name: b.record.formulation.task.predictor(weights) for b, weights in values if None not in weights}


def solver_results(model: Any, result: SolveResult) -> SolverResults:
    """``result`` in Pyomo's terms."""
    results = SolverResults()
    results.solver.name = "spo" if result.solver is None else f"spo ({result.solver})"
    results.solver.status, results.solver.termination_condition = _CONDITIONS[result.status]
    results.solver.termination_message = results.solver.message = f"{result.status}. {result.message}".strip()
    results.solver.wallclock_time = result.seconds
    sense = active_objective(model).sense
    value = int(sense) * math.inf if result.objective is None else result.objective
    results.problem.name, results.problem.sense = model.name, sense
    ends = (result.lower_bound, value) if sense == pyo.minimize else (value, result.lower_bound)
    results.problem.lower_bound, results.problem.upper_bound = ends
    return results


def values_in(model: Any) -> list[tuple[Any, Any]]:
    """Each variable with its value."""
    every = model.component_data_objects((pyo.Var, pyo.BooleanVar), descend_into=(pyo.Block, Disjunct))
    return [(variable, variable.value) for variable in every if not variable.fixed]


@contextmanager
def restoring_values(model: Any) -> Iterator[None]:
    """Put the variables' values and the boxes back as they were, which is far quicker than solving a clone."""
    values = [(variable, value, variable.stale) for variable, value in values_in(model)]
    boxes = [(b, replace(b.record.box), b.radius.value, b.reach.value) for b in training_blocks(model)]
    try:
        yield
    finally:
        for variable, value, _ in values:
            variable.set_value(value, skip_validation=True)
        # Setting an indicator also touches its binary, so the flags come last.
        for variable, _, stale in values:
            variable.stale = stale
        for block, box, radius, reach in boxes:
            block.record.box, block.radius, block.reach = box, radius, reach


def add_solution(results: SolverResults, status: str, model: Any) -> None:
    """Put the values of the variables in ``results``, from where the user can load them."""
    solution, symbols = Solution(), SymbolMap()
    solution.status = SolutionStatus.optimal if status == "optimal" else SolutionStatus.feasible
    for variable, value in values_in(model):
        if variable.ctype is pyo.Var and value is not None:
            name = variable.name
            symbols.addSymbol(variable, name)
            solution.variable[name] = {"Value": value}
    results.solution.insert(solution)
    # Every solver of Pyomo's passes its symbols on like this. There is no public way.
    results._smap = symbols
