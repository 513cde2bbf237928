"""``SolverFactory("spo")``: ``spo.solve`` behind Pyomo's solver interface. It is imported when it is used."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING, Any

import pyomo.environ as pyo
from pyomo.common.collections import Bunch
from pyomo.opt import SolverResults

from pyomo_spo.errors import InputError

if TYPE_CHECKING:
    from pyomo_spo.training.result import SolveResult

_OPTIONS = ("solver", "time_limit", "gap", "relaxation", "start", "seed", "n_jobs")
# Keywords of Pyomo's other solvers about files and their labels. No file is kept here, so they change nothing.
_WITHOUT_EFFECT = {"keepfiles", "symbolic_solver_labels", "report_timing", "io_options", "suffixes"}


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
        from pyomo_spo.data.tables import listing
        from pyomo_spo.gdp.solving.interface import add_solution, solver_results, values_as_start
        from pyomo_spo.gdp.solving.solve import solve

        keywords = {**self.options, **(options or {}), **(solver_options or {})}
        if unknown := sorted({*keywords} - {*_OPTIONS}) + sorted({*others} - _WITHOUT_EFFECT):
            raise InputError(
                f"SolverFactory('spo') does not know {listing(unknown)}. It takes timelimit, tee, warmstart and "
                f"load_solutions, and in options: {', '.join(_OPTIONS)}."
            )
        keywords |= {} if timelimit is None else {"time_limit": timelimit}
        keywords = {"start": values_as_start(model), **keywords} if warmstart else keywords
        # Pyomo's clone is the plain way to leave every value, and every default bound, as it was.
        copies: dict[Any, Any] = {}
        if not load_solutions:
            # Loading later writes the blocks' rows, whose variables then need values too.
            list(model.block_data_objects())
        solved = model if load_solutions else model.clone(copies)
        result = self.result = solve(solved, **keywords, progress="log" if tee else False)
        if tee:
            print(result, flush=True)
        results = solver_results(model, result)
        if not load_solutions and result.objective is not None:
            add_solution(results, result.status, model, copies)
        return results
