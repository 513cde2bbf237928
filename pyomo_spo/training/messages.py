"""What a result says about where it fell short."""

from __future__ import annotations

import math

from pyomo_spo.training.result import Trained

UNMEASURED = (
    "There was no time for an exact pass over the samples, so the regret is computed when result.regret is first read."
)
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


def message(trained: Trained, status: str) -> str:
    """The message of the result of ``trained``."""
    sentences = [trained.failure or trained.note]
    sentences += [no_gain(status)] * (trained.plain and trained.regret > 0)
    sentences += [UNMEASURED] * (trained.regret == math.inf)
    return " ".join(filter(None, sentences))
