"""Projected Adam on minibatches."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.surrogate import Surrogate

Slopes = Callable[[Array, Array], Array]
"""From predicted costs (M, d) and their samples (M,) to each loss's gradient (M, d) in those costs."""

_BATCH = 32
# Batches grow beyond their usual size so that an epoch takes at most this many steps.
_MOST_STEPS = 64
# The memories of Adam's two averages, and the floor under its divisor, as Kingma and Ba set them.
_MOMENTUM, _MEMORY, _FLOOR = 0.9, 0.999, 1e-8


class Adam:
    """One run of descent from ``point``, which can be paused after any epoch."""

    def __init__(self, surrogate: Surrogate, slopes: Slopes, point: Array, seed: int) -> None:
        self.point = point
        self._surrogate, self._slopes, self._rng = surrogate, slopes, np.random.default_rng(seed)
        self._mean, self._square, self._steps = np.zeros(len(point)), np.zeros(len(point)), 0

    def epoch(self, rate: float, budget: Budget) -> None:
        """Visit every sample that has a share once. Where ``budget`` runs out, stop after the step under way."""
        surrogate, scaling = self._surrogate, self._surrogate.scaling
        shares, box = scaling.samples.shares, scaling.box
        order = self._rng.permutation(np.flatnonzero(shares))
        batches = np.array_split(order, min(-(-len(order) // _BATCH), _MOST_STEPS))
        for rows in batches:
            slopes = self._slopes(scaling.predict(self.point, rows), rows) * shares[rows, None]
            gradient = (
                scaling.pullback(slopes, rows) * (len(batches) / surrogate.unit) + 2 * surrogate.penalties * self.point
            )
            self.point = np.clip(self.point - rate * self._direction(gradient), *box)
            if not budget.left:
                break
        self.point = scaling.allowed(self.point)

    def _direction(self, gradient: Array) -> Array:
        self._steps += 1
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _MEMORY) * (gradient**2 - self._square)
        mean, square = self._mean / (1 - _MOMENTUM**self._steps), self._square / (1 - _MEMORY**self._steps)
        return mean / (np.sqrt(square) + _FLOOR)
