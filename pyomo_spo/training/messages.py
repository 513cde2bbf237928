"""What a result says about where it fell short."""

from __future__ import annotations

from pyomo_spo.training.result import Trained

UNMEASURED = (
    "There was no time for an exact pass over the samples, so the regret is computed when result.regret is first read."
)
NO_TIME_FOR_A_PROOF = "there was no time for a proof. Raise time_limit, or use fewer samples."
ENDED_EARLY = "It stopped early, since one more pass over the samples would not have ended in time."
KEPT_FEASIBLE = (
    "Some forecasts leave no plan, or a plan without a recourse. Training kept these samples clear of them, but new "
    "samples may still fail: declare the Params' domains, or price the misses with penalty=."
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


def too_many_weights(weights: int, most: int, *, enumerated: bool) -> str:
    """Why the bound is weak where a proof covers at ``most`` so many weights."""
    where = "" if enumerated else " where the decisions are too many to enumerate"
    return (
        f"there are too many weights. {weights:,} independent ones change the decisions, and a proof can cover "
        f"about {most:,}{where}. Use fewer features, or weights that all costs share."
    )


def too_little_time(weights: int, samples: int) -> str:
    """Why the bound is weak where a proof was under way."""
    return (
        f"the time was too short for a proof over {weights:,} independent weights and {samples:,} samples. Raise "
        "time_limit, or use fewer features."
    )


def only_equal_samples(*, has_conditions: bool) -> str:
    """Why the bound is weak where the objective is not linear in the forecast."""
    remedy = (
        " On a few samples, relaxation='bigm' has a MILP solver prove a restricted bound." if has_conditions else ""
    )
    return f"with a recourse, only samples with equal features give one.{remedy}"


def no_bound(obstacle: str, regret: float, bound: float, status: str) -> str:
    """For a result with this ``status``: why its bound tells nothing, if that is so."""
    if status in ("time_limit", "stalled") and bound < _USEFUL * regret:
        return f"No useful bound was within reach: {obstacle}"
    return ""


def message(trained: Trained, status: str) -> str:
    """The message of the result of ``trained``."""
    sentences = [trained.note]
    if trained.no_gain and trained.upper_bound > 0:
        sentences.append(no_gain(status))
    sentences.append(no_bound(trained.obstacle, trained.upper_bound, trained.bound, status))
    if not trained.best.done:
        sentences.append(UNMEASURED)
    return " ".join(filter(None, sentences))
