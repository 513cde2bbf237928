"""``SolverFactory("spo")``: ``spo.solve`` behind Pyomo's solver interface."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import Bunch
from pyomo.core.expr.symbol_map import SymbolMap
from pyomo.gdp import Disjunct
from pyomo.opt import Solution, SolutionStatus, SolverResults, SolverStatus, TerminationCondition

from pyomo_spo.data.tables import listing
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.solving.solve import solve
from pyomo_spo.gdp.weights import weight_vars
from pyomo_spo.solvers.reading import active_objective
from pyomo_spo.training.result import SolveResult

_OPTIONS = ("solver", "time_limit", "gap", "relaxation", "start", "seed", "n_jobs")
# Keywords of Pyomo's other solvers about files and their labels. No file is kept here, so they change nothing.
_WITHOUT_EFFECT = {"keepfiles", "symbolic_solver_labels", "report_timing", "io_options", "suffixes"}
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


def _values_as_start(model: Any) -> dict[str, Any]:
    """A predictor for each block all of whose weights have values."""
    values = {block.name: (block, [w.value for w in weight_vars(block)]) for block in training_blocks(model)}
    return {name: block._cases.task.layout.predictor(own) for name, (block, own) in values.items() if None not in own}


def _results(model: Any, result: SolveResult) -> SolverResults:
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


@pyo.SolverFactory.register("spo", doc="Solve a model that spo.exact transformed, as spo.solve does.")
class SPOSolver:
    """Takes the keywords of ``spo.solve`` as ``options``. ``result`` is the SolveResult of the last solve."""

    name = "spo"

    def __init__(self, options: Mapping[str, Any] | None = None, **more: Any) -> None:
        self.options = Bunch(**{**(options or {}), **{key: value for key, value in more.items() if key != "name"}})
        self.result: SolveResult | None = None

    def __enter__(self) -> SPOSolver:
        return self

    def __exit__(self, *_: object) -> None:
        """It holds nothing that needs releasing."""

    def available(self, exception_flag: bool = True) -> bool:
        """Always, since it comes with the package."""
        return True

    license_is_valid = warm_start_capable = available

    def version(self) -> tuple[int, ...]:
        """The package's."""
        return tuple(map(int, metadata.version("pyomo_spo").split(".")[:3]))

    def solve(
        self,
        model: Any,
        *,
        timelimit: float | None = None,
        tee: bool = False,
        options: Mapping[str, Any] | None = None,
        solver_options: Mapping[str, Any] | None = None,
        warmstart: bool = False,
        load_solutions: bool = True,
        **others: Any,
    ) -> SolverResults:
        """Solve ``model``. ``tee`` prints progress and the report, and ``warmstart`` starts from the model's values."""
        keywords = {**self.options, **(options or {}), **(solver_options or {})}
        if unknown := sorted({*keywords} - {*_OPTIONS}) + sorted({*others} - _WITHOUT_EFFECT):
            raise InputError(
                f"SolverFactory('spo') does not know {listing(unknown)}. It takes timelimit, tee, warmstart and "
                f"load_solutions, and in options: {', '.join(_OPTIONS)}."
            )
        keywords |= {} if timelimit is None else {"time_limit": timelimit}
        keywords = {"start": _values_as_start(model), **keywords} if warmstart else keywords
        # Pyomo's clone is the plain way to leave every value, and every default bound, as it was.
        copies: dict[Any, Any] = {}
        solved = model if load_solutions else model.clone(copies)
        result = self.result = solve(solved, **keywords, progress="log" if tee else False)
        if tee:
            print(result, flush=True)
        results = _results(model, result)
        if not load_solutions and result.objective is not None:
            solution, symbols = Solution(), SymbolMap()
            solution.status = SolutionStatus.optimal if result.status == "optimal" else SolutionStatus.feasible
            for variable in model.component_data_objects(pyo.Var, descend_into=(pyo.Block, Disjunct)):
                if (value := copies[id(variable)].value) is not None and not variable.fixed:
                    symbols.addSymbol(variable, variable.name)
                    solution.variable[variable.name] = {"Value": value}
            results.solution.insert(solution)
            results._smap = symbols
        return results
