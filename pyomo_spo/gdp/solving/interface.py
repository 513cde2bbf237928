"""Starts and results in the forms of Pyomo's solver interface."""

from __future__ import annotations

import math
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr.symbol_map import SymbolMap
from pyomo.gdp import Disjunct
from pyomo.opt import Solution, SolutionStatus, SolverResults, SolverStatus, TerminationCondition

from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.weights import weight_vars
from pyomo_spo.lp.solvers.reading import active_objective
from pyomo_spo.model.unwritten import left_unwritten
from pyomo_spo.training.result import SolveResult

# A proof that holds only within the margin is not "optimal" to Pyomo either.
_CONDITIONS = {
    "optimal": (SolverStatus.ok, TerminationCondition.optimal),
    "optimal_within_margin": (SolverStatus.ok, TerminationCondition.feasible),
    "time_limit": (SolverStatus.aborted, TerminationCondition.maxTimeLimit),
    "no_solution": (SolverStatus.aborted, TerminationCondition.maxTimeLimit),
    "interrupted": (SolverStatus.aborted, TerminationCondition.userInterrupt),
    "infeasible": (SolverStatus.warning, TerminationCondition.infeasible),
    "solver_error": (SolverStatus.error, TerminationCondition.error),
}


def values_as_start(model: Any) -> dict[str, Any]:
    """A predictor for each block all of whose weights have values."""
    values = {block.name: (block, [w.value for w in weight_vars(block)]) for block in training_blocks(model)}
    return {
        name: block._formulation.task.layout.predictor(own) for name, (block, own) in values.items() if None not in own
    }


@left_unwritten()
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


def add_solution(results: SolverResults, status: str, model: Any, copies: dict[Any, Any]) -> None:
    """Put the values of the ``copies`` of the variables in ``results``, from where the user can load them."""
    solution, symbols = Solution(), SymbolMap()
    solution.status = SolutionStatus.optimal if status == "optimal" else SolutionStatus.feasible
    for variable in model.component_data_objects(pyo.Var, descend_into=(pyo.Block, Disjunct)):
        if (value := copies[id(variable)].value) is not None and not variable.fixed:
            symbols.addSymbol(variable, variable.name)
            solution.variable[variable.name] = {"Value": value}
    results.solution.insert(solution)
    results._smap = symbols
