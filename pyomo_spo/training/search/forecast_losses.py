"""Objectives on the forecasts themselves, which need nothing but a Decider.

Noise of a temperature, in spreads, is added to the forecasts, which smooths the settled cost.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.perturbation import Perturbation
from pyomo_spo.predictors.space import push
from pyomo_spo.training.decisions.forecasts import Forecasts

Slopes = Callable[[Array, Array, float], Array]
"""From (M, d) forecasts, their samples and a temperature, the (M, d) slopes of each sample's loss."""


class ForecastLoss:
    """An Objective with ``slopes``. Moves from ``point`` that vary among the samples by a spread cost ``pull``."""

    def __init__(self, forecasts: Forecasts, slopes: Slopes, point: Array, pull: float = 0.0) -> None:
        self._forecasts, self._slopes, self._pull = forecasts, slopes, pull
        self.start, self.shares = forecasts.normalised(point), forecasts.samples.shares

    def gradient(self, position: Array, rows: Array, temperature: float) -> tuple[Array, float]:
        forecasts = self._forecasts
        space, spreads, multiplier = forecasts.space.take(rows), forecasts.spreads, forecasts.multiplier
        slopes = self._slopes(forecasts.values(position, space) * spreads, rows, temperature) * spreads
        if self._pull:
            moves = forecasts.values(position - self.start, space)
            slopes = slopes + 2 * self._pull / len(spreads) * (moves - moves.mean(axis=0))
        slopes = slopes * (self.shares[rows] / self.shares[rows].sum())[:, None]
        gradient = space.pullback(np.pad(slopes, [(0, 0), (0, 1)]))
        gradient -= multiplier * (multiplier @ gradient / (multiplier @ multiplier))
        return gradient, float(np.mean(forecasts.values(gradient, space) ** 2))

    def allowed(self, position: Array) -> Array | None:
        inequalities = self._forecasts.inequalities
        position = push(inequalities, push(inequalities, position))
        return self._forecasts.normalised(position) if self._forecasts.multiplier @ position > 0 else None

    def point(self, position: Array) -> Array:
        return position


def _draws(forecasts: Forecasts, rows: Array, random: np.random.Generator) -> Array | None:
    """Where the weights can move a forecast in few directions, noise in the others would hide the slopes."""
    if not (forecasts.layout.shared and forecasts.space.size < len(forecasts.spreads)):
        return None
    space, mixes = forecasts.space.take(rows), random.choice([-1.0, 1.0], (forecasts.space.size, len(rows), 1))
    ways = np.stack([space.costs(axis)[:, :-1] for axis in np.eye(space.size)], axis=2)
    return (np.linalg.qr(ways)[0] @ mixes.transpose(1, 0, 2))[..., 0] * np.sqrt(len(forecasts.spreads) / space.size)


def settled_cost(
    forecasts: Forecasts,
    decider: Decider,
    point: Array,
    random: np.random.Generator,
    pull: float = 0.0,
    *,
    differences: bool = False,
) -> ForecastLoss:
    """The smoothed cost of the settled plans of ``decider``, which may be that of the relaxation."""
    noise = Perturbation(decider, forecasts.samples.observed, forecasts.spreads, forecasts.layout.costs, random)

    def slopes(values: Array, rows: Array, temperature: float) -> Array:
        if decider.has_some_slopes and not differences:
            forecasts.charge(decider, 3 * len(rows))
            return noise.by_bases(values, rows, temperature)[1]
        forecasts.charge(decider, 4 * len(rows))
        return noise.by_differences(values, rows, temperature, _draws(forecasts, rows, random))[1]

    return ForecastLoss(forecasts, slopes, point, pull)
