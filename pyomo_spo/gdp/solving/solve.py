"""``spo.solve``: a model with training blocks and the user's own constraints and objective."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from pyomo_spo.core.budget import enforcing
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.gdp.block import lower_level_change, training_blocks
from pyomo_spo.gdp.hooks import without_hooks
from pyomo_spo.gdp.milp.handover import Handover
from pyomo_spo.gdp.milp.relaxation import check_logic, check_relaxation
from pyomo_spo.gdp.rewritten import rewriting
from pyomo_spo.gdp.solving.report import load_and_report
from pyomo_spo.gdp.solving.schedule import run_methods
from pyomo_spo.gdp.solving.sizing import check_big_ms
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import UpperLevel
from pyomo_spo.gdp.weights import refit_box
from pyomo_spo.lp.solvers import find_solver
from pyomo_spo.lp.solvers.reading import active_objective
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.predictors.reading import read_start
from pyomo_spo.training.method import Settings, read_time_limit
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import SolveResult, status_of


def _check_model(model: Any) -> list[Any]:
    blocks = training_blocks(model) if isinstance(model, BlockData) else []
    if not blocks:
        raise InputError(
            "The model has no active spo block. Apply TransformationFactory('spo.exact') first; "
            "create_using() returns the transformed copy."
        )
    for block in blocks:
        if cause := rewriting(block) or lower_level_change(block):
            raise InputError(cause)
    names = [objective.name for objective in model.component_data_objects(pyo.Objective, active=True)]
    if len(names) != 1:
        raise InputError(
            f"The model has {len(names)} active objectives ({listing(names) or 'none'}). Leave exactly one "
            f"active: {blocks[0].objective.name}, or one of your own."
        )
    check_logic(model)
    return blocks


def _check_implicit(upper: UpperLevel) -> None:
    """Refuse what only a MILP solver could take, where a block has no single-level model."""
    implicit = [block.name for block in upper.blocks if not block.record.formulation.has_rows]
    if implicit and upper.needs_milp and upper.penalties is None:
        raise InputError(
            f"The built-in search cannot take {listing(upper.needs_milp)}, and no MILP solver can, since the "
            f"formulation of {listing(implicit)} is 'implicit'. It takes bounds and linear rows on the weights and on "
            "continuous variables, and minimises the regret plus a linear penalty on those. Remove the rest or fix its "
            "integers, or transform few enough samples, or an LP, for another formulation."
        )


def _read_starts(blocks: list[Any], start: Any) -> list[Array | None]:
    """Each block's starting weights, or None."""
    names, starts = [block.name for block in blocks], start.blocks if isinstance(start, SolveResult) else start
    if not isinstance(starts, Mapping):
        starts = dict.fromkeys(names, start)
    if unknown := [repr(name) for name in starts if name not in names]:
        raise InputError(f"start names {listing(unknown)}, which is no active spo block. Key it by {listing(names)}.")
    return [
        None if starts.get(b.name) is None else read_start(b.record.formulation.task.layout, starts[b.name])
        for b in blocks
    ]


@without_hooks()
def solve(
    model: Any,
    *,
    solver: str = "highs",
    time_limit: float | None = None,
    gap: float = 1e-4,
    relaxation: str = "bigm",
    start: Any = None,
    seed: int = 0,
    n_jobs: int = 1,
    progress: bool | str | None = None,
) -> SolveResult:
    """Solve and verify a model that ``spo.exact`` transformed, and load the values.

    The search of ``spo.fit`` trains within the bounds, fixed values and linear rows on the weights. Anything else,
    such as integer variables or rows on decisions, goes to ``solver`` with the search's start and bound. The work is
    done on copies, so the model keeps its disjunctions and can be changed and solved again.

    Parameters
    ----------
    model : ConcreteModel
        With one or more ``spo`` blocks, one active objective, and any linear constraints of the user's.
    solver : str
        "highs", "scip", "cbc", "glpk", "gurobi", or any other MILP solver that Pyomo knows. One other than HiGHS also
        takes over where the search has left the gap open after 70% of the time.
    time_limit, gap, seed, n_jobs
        As in ``spo.fit``.
    relaxation : str
        "bigm", "hull", "mbigm" or "indicator". With any but the first, ``solver`` takes over after 25% of the time.
    start : Predictor or mapping, optional
        One for every block, or predictors by the blocks' names. The result is never worse than a start that meets the
        model's constraints.
    progress : bool or "log", optional
        Whether to show a progress bar, which by default appears on a terminal and in a notebook. "log" prints lines.
    """
    budget = read_time_limit(time_limit)
    settings = Settings.read(gap, seed, n_jobs, stops_when_stalled=time_limit is None)
    blocks, milp = _check_model(model), find_solver(solver)
    relaxation, starts = check_relaxation(relaxation, milp), _read_starts(blocks, start)
    for block in blocks:
        refit_box(block)
    with enforcing(budget.overtime()), Recorder(budget, progress) as recorder, one_thread():
        try:
            upper = UpperLevel(model, settings.gap)
            check_big_ms(upper)
            _check_implicit(upper)
            state = State(upper, settings, budget, recorder)
        except EmptyRegion as empty:
            status = status_of(None, math.inf, math.inf, settings.gap, "infeasible")
            bound = int(active_objective(model).sense) * math.inf
            return SolveResult(None, bound, bound, status, budget.elapsed, {}, str(empty), named_solver=milp.name)
        run_methods(state, Handover(milp, None if relaxation == "bigm" else relaxation), starts)
    with one_thread():
        return load_and_report(state, milp.name)
