"""The search over hyperparameters, by successive halving, which keeps the epoch of least training regret."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.adam import Adam, Slopes
from pyomo_spo.training.baselines.surrogate import Best, Surrogate

# The learning rates of Jeong et al. Where time is short, the first is tried first.
_RATES = 0.01, 0.1, 0.001
# Each round keeps one trial in this many, and trains it this many times as long.
_CULL = 3
# Regret looks for the worst among tied decisions, which takes up to this many solves for each sample.
_SOLVES_PER_REGRET = 3


@dataclass
class _Trial:
    descent: Adam
    rate: float
    score: float = math.inf
    epochs: int = 0


class _Judge:
    """Scores weights by their recomputed regret, and knows how long that takes."""

    def __init__(self, surrogate: Surrogate, best: Best, budget: Budget) -> None:
        self._surrogate, self._best, self._budget = surrogate, best, budget
        self.seconds = _SOLVES_PER_REGRET * surrogate.pass_seconds

    def score(self, weights: Array) -> float:
        surrogate, samples, started = self._surrogate, self._surrogate.scaling.samples, now()
        self._budget.check(self.seconds)
        score = surrogate.score(
            surrogate.scaling.point(weights),
            surrogate.decider.regret(surrogate.scaling.original.predict(weights), samples.observed),
        )
        self._best.offer(weights, score)
        self.seconds = now() - started
        return score


def search(
    surrogate: Surrogate, variants: list[Slopes], starts: list[Array], best: Best, budget: Budget, seed: int
) -> None:
    """Try each of ``variants`` at each learning rate, from the best of ``starts``. Each round gets an equal time."""
    judge, scaling = _Judge(surrogate, best, budget), surrogate.scaling
    for weights in starts:
        judge.score(weights)
    point = scaling.point(best.weights)
    trials = [_Trial(Adam(surrogate, slopes, point, seed), rate) for rate in _RATES for slopes in variants]
    for later in reversed(range(math.ceil(math.log(len(trials), _CULL)) + 1)):
        round_budget = Budget(max(budget.left - 2 * judge.seconds, 0.0) / (later + 1))
        epochs = surrogate.epochs // _CULL**later
        while round_budget.left and best.score > 0 and (trial := min(trials, key=lambda t: t.epochs)).epochs < epochs:
            trial.descent.epoch(trial.rate, round_budget)
            trial.score = min(trial.score, judge.score(scaling.weights(trial.descent.point)))
            trial.epochs += 1
        trials = sorted(trials, key=lambda t: t.score)[: math.ceil(len(trials) / _CULL)]
