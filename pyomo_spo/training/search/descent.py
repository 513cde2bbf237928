"""Minibatch descent with momentum on a smoothed regret. Every search that follows gradients on batches uses it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.data.tables import Array

# The memory of the direction and of the mean position.
_MOMENTUM, _AVERAGING = 0.8, 0.8
# The length of a step while a descent cools down, in temperatures.
_COOLING_RATE = 0.45
# The regret is recomputed so many times while it does.
_CHECKS = 4


class Objective(Protocol):
    """A regret that is smoothed by a *temperature*. It works on *positions*, which stand for points of a Space."""

    start: Array
    """The first position."""
    shares: Array
    """(N,) each sample's share in the mean."""

    def gradient(self, position: Array, rows: Array, temperature: float) -> tuple[Array, float]:
        """An estimate from the samples ``rows``, and its squared length in the units of the temperature."""

    def allowed(self, position: Array) -> Array | None:
        """An allowed position near this one, if there is one."""

    def point(self, position: Array) -> Array:
        """The point that ``position`` stands for."""


class Descent:
    """One descent on ``objective``."""

    def __init__(self, objective: Objective, random: np.random.Generator) -> None:
        self._objective, self._random = objective, random
        self._position = self._mean = objective.start
        self._direction, self._power, self._steps = np.zeros(len(objective.start)), 0.0, 0
        self._waiting = np.zeros(0, dtype=int)

    @property
    def point(self) -> Array:
        """The mean of the last few points."""
        return self._objective.point(self._mean)

    def step(self, temperature: float, batch: int, rate: float) -> None:
        """Take one step, of ``rate`` times the temperature, on the next ``batch`` samples."""
        enforced().check()
        if len(self._waiting) < batch:
            self._waiting = self._random.permutation(np.flatnonzero(self._objective.shares))
        rows, self._waiting = np.sort(self._waiting[:batch]), self._waiting[batch:]
        gradient, square = self._objective.gradient(self._position, rows, temperature)
        self._steps += 1
        self._direction = _MOMENTUM * self._direction + (1 - _MOMENTUM) * gradient
        self._power += max(0.05, 1 / self._steps) * (square - self._power)
        moved = self._position - rate * temperature * self._direction / (np.sqrt(self._power) or 1.0)
        if (allowed := self._objective.allowed(moved)) is not None:
            self._position = allowed
        self._mean = _AVERAGING * self._mean + (1 - _AVERAGING) * self._position

    def cool(self, hot: float, cold: float, steps: float, batch: int, budget: Budget) -> Iterator[bool]:
        """Lower the temperature over so many ``steps``. Yields after each, and says whether a check is due."""
        checks = 0
        for done in progress(steps, budget):
            self.step(hot * (cold / hot) ** done, batch, _COOLING_RATE)
            yield int(done * _CHECKS) > checks
            checks = int(done * _CHECKS)


def progress(steps: float, budget: Budget, fewest: int = 1) -> Iterator[float]:
    """The share of a descent that is done after each of its ``steps``, up to 1.

    Only where ``budget`` would run out does the time hasten it, and never to less than the ``fewest`` steps.
    """
    seconds = budget.share(1.0)
    for step in itertools.count(1):
        spent = seconds.elapsed / seconds.limit if seconds.left else 1.0
        yield (done := min(max(step / steps, spent), step / fewest, 1.0))
        if done == 1:
            return
