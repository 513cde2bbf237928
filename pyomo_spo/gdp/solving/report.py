"""The end of ``spo.solve``: check the bounds, load the best solution into the user's model, and report on it."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from functools import partial
from typing import Any

from pyomo_spo.core.later import Later, changed
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.gdp.block import checked_predictor
from pyomo_spo.gdp.placement import place
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import Solution
from pyomo_spo.training.messages import UNMEASURED, no_bound, no_gain
from pyomo_spo.training.result import BOUND_ROUNDING, BlockResult, SolveResult, closes, predictors_covered, status_of

_DISPROVED = (
    "A lower bound came out above the recomputed value of a solution, so no bound is claimed. Rescale features or "
    "costs that are very large or very small."
)
_log = logging.getLogger(__name__)


def load_and_report(state: State, named_solver: str) -> SolveResult:
    """Put the best solution, if there is one, into the user's model, and report on it."""
    upper, best, tasks = state.upper, state.best, state.trainings.tasks
    is_disproved = best is not None and best.is_measured and _is_disproved(state)
    if is_disproved:
        _drop_bounds(state)
    bounds = state.bound, max(state.bound, state.restricted)
    stop = "interrupted" if state.budget.is_cancelled else "stalled" if state.has_stalled else state.stop
    can_prove = not any(task.decider.has_unproved_ties for task in tasks)
    status = status_of(None if best is None else state.value, *bounds, state.settings.gap, stop, can_prove=can_prove)
    value = math.inf if best is None else _load(state, best)
    bound, restricted = (upper.sense * min(each, value) + 0.0 for each in bounds)
    covers = predictors_covered([task.layout for task in tasks], upper.restrictions)
    result = SolveResult(None, bound, restricted, status, 0.0, {}, "", state.solver, named_solver, covers)
    if best is None:
        fields: dict[str, Any] = {"message": state.message or _why_unsolved(state)}
    elif best.is_measured:
        fields = _measured(state, status, value, _DISPROVED if is_disproved else "")
    else:
        fields = _unmeasured(state, best)
    return changed(result, seconds=state.budget.elapsed, **fields)


def _is_disproved(state: State) -> bool:
    """Whether the best solution lies below a bound that was to hold for every predictor.

    ``restricted`` is not such a bound: a solution outside the box or within the margin may well beat it.
    """
    regrets, units = state.regrets(), state.upper.regret_units
    for group in state.trainings.groups:
        shares, bound = state.trainings.within[group.blocks], group.trained.bound
        regret, unit = shares @ regrets[group.blocks], shares @ units[group.blocks]
        # Beside a regret of 0, rounding is relative to a small mistake.
        if bound > regret and not closes(regret + unit, bound + unit, BOUND_ROUNDING):
            return True
    # The bound on the objective may be a MILP solver's.
    return state.bound > state.value + state.tolerance and not closes(state.value, state.bound, 0.0)


def _drop_bounds(state: State) -> None:
    """Keep only that no regret is negative. The MILP solver was given the bounds, so its proof goes too."""
    _log.error("A lower bound passes the recomputed value of a solution, %r.", state.value)
    state.bound = state.restricted = state.upper.constant if state.upper.only_regret else -math.inf
    for group in state.trainings.groups:
        group.trained = replace(group.trained, bound=0.0, restricted_bound=0.0)
    state.stop = "error"


def _load(state: State, best: Solution) -> float:
    """Give the user's model the values of ``best``, and return its value."""
    upper = state.upper
    best.copy.write_back()
    if not best.copy.is_whole:
        for block, weights in zip(upper.blocks, best.weights, strict=True):
            place(block, weights)
    if not best.is_measured:
        return math.inf
    # The model's own figure has the last digits that the user sees, but it may charge too much regret.
    loaded = upper.sense * float(upper.objective())
    return loaded if closes(loaded, best.value, 0.0) else best.value


def _why_unsolved(state: State) -> str:
    upper = state.upper
    suspects = listing(dict.fromkeys(upper.needs_milp + upper.constraints))
    if state.bound == math.inf:
        return f"No predictor, at any regret that it can have, meets {suspects}. Remove or relax one of them."
    if state.stop == "infeasible":
        widening = upper.blocks[0].record.formulation.widening
        return f"No predictor in the box was found to meet {suspects}. Relax one, or transform with {widening}."
    cause = "Ctrl-C came" if state.budget.is_cancelled else "Time ran out"
    return f"{cause} before a predictor was found that meets {suspects}. Raise time_limit, or pass start=."


def _measured(state: State, status: str, value: float, warning: str) -> dict[str, Any]:
    """The fields of the result, for a loaded solution of this ``value``."""
    upper, trainings, regrets = state.upper, state.trainings, state.regrets()
    regret, proved = float(state.shares @ regrets), float(trainings.mean(trainings.figures()[:, 1]))
    if upper.only_regret and upper.factors.any():
        proved = max(proved, float((min(state.bound, value) - upper.constant) / upper.factors.sum()))
    sentences = [warning]
    if not upper.needs_milp:
        sentences += [group.trained.note for group in trainings.groups]
    if status != "optimal":
        sentences.append(state.message)
    if upper.only_regret and not upper.needs_milp and regret > 0 and trainings.no_gain(regret):
        sentences.append(no_gain(status))
    sentences.append(no_bound(trainings.groups[0].trained.obstacle, regret, proved, status))
    pairs = zip(upper.blocks, regrets.tolist(), strict=True)
    return {
        "objective": upper.sense * value + 0.0,
        "blocks": {block.name: BlockResult(checked_predictor(block, each), each) for block, each in pairs},
        "message": " ".join(filter(None, dict.fromkeys(sentences))),
        "regret": regret,
        "regret_bound": min(proved, regret),
    }


def _unmeasured(state: State, best: Solution) -> dict[str, Any]:
    """The fields of the result, where all that depends on the regrets is computed when it is first read."""
    upper, blocks = state.upper, {}
    for block, weights in zip(upper.blocks, best.weights, strict=True):
        formulation = block.record.formulation
        regret: Any = Later(partial(formulation.regret, weights))
        blocks[block.name] = BlockResult(formulation.task.predictor(weights), regret)

    def total(factors: Array, constant: float) -> Later:
        return Later(lambda: float(factors @ [block.regret for block in blocks.values()] + constant))

    return {
        "objective": total(upper.sense * upper.factors, upper.sense * best.value),
        "blocks": blocks,
        "message": UNMEASURED,
        "regret": total(state.shares, 0.0),
        "regret_bound": 0.0,
    }
