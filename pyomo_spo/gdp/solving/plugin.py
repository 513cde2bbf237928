"""``SolverFactory("spo")``: ``spo.solve`` behind Pyomo's solver interface. It is imported when it is used."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext
from importlib import metadata
from typing import TYPE_CHECKING, Any

import pyomo.environ as pyo
from pyomo.opt import OptSolver, SolverResults

from pyomo_spo.core.errors import InputError, SolutionError

if TYPE_CHECKING:
    from pyomo_spo.training.result import SolveResult

_OPTIONS = ("solver", "time_limit", "gap", "relaxation", "start", "seed", "n_jobs")
# Keywords of Pyomo's other solvers about their files and processes. There are none here, so they change nothing.
_WITHOUT_EFFECT = {
    *("solver_io", "validate", "available", "use_signal_handling", "keepfiles", "io_options", "writer_config"),
    *("symbolic_solver_labels", "file_determinism", "skip_trivial_constraints", "output_fixed_variable_bounds"),
}
# Keywords that cannot be honoured, and why. They are accepted as long as they ask for nothing.
_REFUSED = {
    "executable": "it runs in this process. Name a MILP solver with options={'solver': ...}",
    "solnfile": "it writes no solution file. Save the predictor, with model.spo.predictor().save(path)",
    "warmstart_file": "it reads no file. Pass warmstart=True, or a predictor as options={'start': ...}",
    "suffixes": "training has no duals, reduced costs or slacks. Leave it out",
    "select": "it returns one solution. Leave it out",
}


def _parsed(options_string: str | None) -> dict[str, Any]:
    """Options that are written as in "gap=0.1 solver=scip", read as Pyomo reads them."""
    reader = OptSolver(type="spo")
    try:
        reader.set_options(options_string or "")
    except ValueError as error:
        raise InputError(f"Cannot read options_string: {error}. Write it as in 'gap=0.01 solver=scip'.") from error
    return dict(reader.options)


def _check_keywords(options: Mapping[str, Any], others: Mapping[str, Any]) -> None:
    from pyomo_spo.data.tables import listing

    for name, reason in _REFUSED.items():
        if others.get(name):
            raise InputError(f"SolverFactory('spo') cannot take {name}, since {reason}.")
    if unknown := sorted({*options} - {*_OPTIONS}) + sorted({*others} - _WITHOUT_EFFECT - {*_REFUSED}):
        raise InputError(
            f"SolverFactory('spo') does not know {listing(unknown)}. It takes timelimit, tee, logfile, warmstart and "
            f"load_solutions, and in options: {', '.join(_OPTIONS)}."
        )


def _log(logfile: str | os.PathLike[str] | None, text: str) -> None:
    if logfile is not None:
        try:
            with open(logfile, "w", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"Cannot write {logfile}: {error.strerror}. Name another logfile.") from error


@pyo.SolverFactory.register("spo", doc="Solve a model that spo.exact transformed, as spo.solve does.")
class SPOSolver(OptSolver):
    """Takes the keywords of ``spo.solve`` as ``options``. ``result`` is the SolveResult of the last solve."""

    def __init__(self, name: str = "spo", options: Mapping[str, Any] | None = None, **more: Any) -> None:
        # SolverFactory hides an error that is raised here, so the keywords are checked by ``solve``.
        self._keywords = {key: more.pop(key) for key in (*_WITHOUT_EFFECT, *_REFUSED) if key in more}
        solver_options = more.pop("solver_options", None) or {}
        super().__init__(type="spo", name=name, options={**(options or {}), **solver_options, **more})
        self.result: SolveResult | None = None

    def warm_start_capable(self) -> bool:
        """It starts from the weights' values."""
        return True

    def version(self) -> tuple[int, ...]:
        """The package's."""
        return tuple(map(int, metadata.version("pyomo_spo").split(".")[:3]))

    def solve(
        self,
        model: Any,
        *,
        timelimit: float | None = None,
        tee: bool = False,
        logfile: str | os.PathLike[str] | None = None,
        report_timing: bool = False,
        options: Mapping[str, Any] | None = None,
        solver_options: Mapping[str, Any] | None = None,
        options_string: str | None = None,
        warmstart: bool = False,
        load_solutions: bool = True,
        raise_exception_on_nonoptimal_result: bool = False,
        **others: Any,
    ) -> SolverResults:
        """Solve ``model``. ``tee`` prints progress and the report, and ``warmstart`` starts from the model's values."""
        from pyomo_spo.gdp.hooks import without_hooks
        from pyomo_spo.gdp.solving.interface import add_solution, restoring_values, solver_results, values_as_start
        from pyomo_spo.gdp.solving.solve import solve

        keywords = {**self.options, **(options or {}), **(solver_options or {}), **_parsed(options_string)}
        keywords = {name: value for name, value in keywords.items() if value is not None}
        _check_keywords(keywords, self._keywords | others)
        # A file that cannot be written is refused before the time is spent.
        _log(logfile, "")
        keywords |= {} if timelimit is None else {"time_limit": timelimit}
        keywords = {"start": values_as_start(model), **keywords} if warmstart else keywords
        with without_hooks(), nullcontext() if load_solutions else restoring_values(model):
            result = self.result = solve(model, **keywords, progress="log" if tee else False)
            results = solver_results(model, result)
            if not load_solutions and result.objective is not None:
                add_solution(results, result.status, model)
        _log(logfile, f"{result}\n")
        if tee:
            print(result, flush=True)
        if report_timing:
            print(f"      {result.seconds:6.2f} seconds required for solver", flush=True)
        if raise_exception_on_nonoptimal_result and result.status != "optimal":
            raise SolutionError(
                f"The solve ended as {result.status!r}, and raise_exception_on_nonoptimal_result is set. "
                f"The solver's result has the details. {result.message}".strip()
            )
        return results
