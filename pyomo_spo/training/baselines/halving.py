"""The search over hyperparameters, by successive halving, which keeps the epoch of least training regret."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.descent import Descent, Slopes
from pyomo_spo.training.baselines.loss import Best, Task

# The learning rates and the epochs of Jeong et al. Where time is short, the first rate is tried first.
_RATES, _EPOCHS = (0.01, 0.1, 0.001), 300
# Each round keeps one trial in this many, and trains it this many times as long.
_CULL = 3
# Regret looks for the worst among tied decisions, which takes up to this many solves for each sample.
_SOLVES_PER_REGRET = 3


@dataclass
class _Trial:
    descent: Descent
    rate: float
    score: float = math.inf
    epochs: int = 0


class _Judge:
    """Scores weights by their recomputed regret, and knows how long that takes."""

    def __init__(self, task: Task, best: Best, clock: Clock) -> None:
        self._task, self._best, self._clock = task, best, clock
        self.seconds = _SOLVES_PER_REGRET * task.pass_seconds

    def score(self, weights: Array) -> float:
        task, samples, watch = self._task, self._task.scaling.samples, Clock()
        self._clock.check(self.seconds)
        score = task.score(task.scaling.point(weights), task.bound.regret(samples.predict(weights), samples.observed))
        self._best.offer(weights, score)
        self.seconds = watch.elapsed
        return score


def search(task: Task, variants: list[Slopes], starts: list[Array], best: Best, clock: Clock, seed: int) -> None:
    """Try each of ``variants`` at each learning rate, from the best of ``starts``. Each round gets an equal time."""
    judge, scaling = _Judge(task, best, clock), task.scaling
    for weights in starts:
        judge.score(weights)
    point = scaling.point(best.weights)
    trials = [_Trial(Descent(task, slopes, point, seed), rate) for rate in _RATES for slopes in variants]
    for later in reversed(range(math.ceil(math.log(len(trials), _CULL)) + 1)):
        budget = Clock(max(clock.left - 2 * judge.seconds, 0.0) / (later + 1))
        epochs = _EPOCHS // _CULL**later
        while budget.left and best.score > 0 and (trial := min(trials, key=lambda t: t.epochs)).epochs < epochs:
            with suppress(OutOfTime):
                trial.descent.epoch(trial.rate, budget)
            trial.score = min(trial.score, judge.score(scaling.weights(trial.descent.point)))
            trial.epochs += 1
        trials = sorted(trials, key=lambda t: t.score)[: math.ceil(len(trials) / _CULL)]
