"""What a result says about where it fell short."""

from __future__ import annotations

import math

from pyomo_spo.training.proof import branch_and_cut, simplices
from pyomo_spo.training.result import Trained
from pyomo_spo.weights.space import Space

UNMEASURED = (
    "There was no time for an exact pass over the samples, so the regret is computed when result.regret is first read."
)
STALLED = "The search ended early, since several rounds in a row gained nothing."
KEPT_FEASIBLE = (
    "Some forecasts leave no plan. Training kept these samples clear of them, but a new one may have none: declare the "
    "Params' domains, or add a penalised slack."
)
# A bound below this share of the regret tells nothing.
_USEFUL = 0.05
_MORE_TIME = "Raise time_limit or n_jobs, use fewer samples, or pass a better predictor as start=."
_BETTER_FEATURES = "Only more telling features, or looser limits on the weights, would help."
_REMEDIES = {
    "optimal": f"It is as good as any allowed predictor. {_BETTER_FEATURES}",
    "optimal_within_margin": _BETTER_FEATURES,
    "interrupted": "Let it run for longer.",
    "approximate": "Try method='exact', or raise time_limit.",
}


def no_gain(status: str) -> str:
    """For a result with this ``status`` that is no better than least squares."""
    return f"The predictor is no better than least squares. {_REMEDIES.get(status, _MORE_TIME)}"


def obstacle(space: Space | None, samples: int, *, listed: bool) -> str:
    """Why the bound over ``space`` is weak, in case it is. There is no space if time ran out before the presolve."""
    if space is None:
        return Trained.obstacle
    weights = space.deciding
    most = branch_and_cut.MOST_COORDINATES if listed else simplices.MOST_COORDINATES
    if weights > most:
        where = "" if listed else " where the decisions are too many to list"
        return (
            f"there are too many weights. {weights:,} independent ones change the decisions, and a proof can cover "
            f"about {most:,}{where}. Use fewer features, or weights that all costs share."
        )
    return (
        f"the time was too short for a proof over {weights:,} independent weights and {samples:,} samples. Raise "
        "time_limit, or use fewer features."
    )


def obstacle_for_forecasts(*, linear: bool) -> str:
    """Why the bound is weak where right-hand sides are predicted, in a model that may be ``linear``."""
    remedy = " On a few samples, relaxation='bigm' has a MILP solver prove a restricted bound."
    return f"for predicted right-hand sides, only samples with equal features give one.{remedy * linear}"


def no_bound(trained: Trained, status: str) -> str:
    """For a result with this ``status``: why its bound tells nothing, if that is so."""
    useless = status == "time_limit" and trained.bound < _USEFUL * trained.regret
    return f"No useful bound was within reach: {trained.obstacle}" * useless


def message(trained: Trained, status: str) -> str:
    """The message of the result of ``trained``."""
    sentences = [trained.failure or trained.note]
    sentences += [no_gain(status)] * (trained.plain and trained.regret > 0)
    sentences += [no_bound(trained, status)]
    sentences += [UNMEASURED] * (trained.regret == math.inf)
    return " ".join(filter(None, sentences))
