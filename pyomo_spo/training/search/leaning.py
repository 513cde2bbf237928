"""Descent that needs only a solver: two solves for each sample of a batch, and no true optimum.

The optimal value V is concave in the costs, and its slope at ĉ along the observed costs c is what the decision really
costs. So ``[V(ĉ + h c) − V(ĉ − h c)] / 2h`` is a smoothed regret, up to a constant, and its gradient in ĉ is the
difference of two decisions over 2h (Gupta and Huang, 2024). The temperature sets h.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.search.spread import Spread, spread_among
from pyomo_spo.weights.space import Space, push

# The memory of the direction and of the mean position.
_MOMENTUM, _AVERAGING = 0.8, 0.8
# Both solves lean further towards the truth by up to this share of h, in full with this many samples to a weight.
_BIAS, _SAMPLES_PER_WEIGHT = 0.4, 4
# Each h is scattered within these factors, which smooths the kinks that one h would leave.
_SCATTER = 0.3, 1.7
# The known terms keep this share of the largest reduced cost, so that a solver can still see them.
_LEAST_MULTIPLIER = 1e-4
# The shares of the truth that are mixed into predictions to see how decisions differ.
_PROBES = 0.0, 0.3, -0.3, 3.0
_TINY = np.finfo(float).tiny


def _truth(space: Space, observed: Array) -> Array:
    reduced = observed @ space.coordinates.span.basis.T / space.unit
    return np.column_stack([reduced, np.full(len(observed), float(space.anchored))])


def _decide(space: Space, decider: Decider, costs: Array, rows: Array) -> Array:
    """(M, r + 1) the reduced usage and known terms of the best decisions under the reduced ``costs``."""
    span, reduced = space.coordinates.span, costs[:, :-1]
    if space.anchored:
        least = _LEAST_MULTIPLIER * abs(reduced).max(axis=1, keepdims=True, initial=0.0) + _TINY
        reduced = reduced / np.maximum(costs[:, -1:], least)
    images = decider.images(decider.best(span.lift(space.unit * reduced.T).T, rows), rows)
    return np.column_stack([span.project(images[:, :-1]), images[:, -1] / space.unit * space.anchored])


def probed_spread(space: Space, decider: Decider, samples: Samples, point: Array, rows: Array) -> Spread:
    """The spread of the decisions near ``point``, from a few solves for each of the samples ``rows``."""
    costs, truth = space.take(rows).costs(point), _truth(space, samples.observed[rows])
    points = np.stack([_decide(space, decider, costs + share * truth, rows) for share in _PROBES], axis=1)
    return spread_among(space.coordinates.span, points - points.mean(axis=1, keepdims=True))


class Leaning:
    """One descent from ``point``, in the metric of ``smoothed``. The ``decider`` may be that of a relaxation.

    Moving a unit of length away from ``point`` costs ``pull``, in the unit of the space.
    """

    def __init__(
        self,
        smoothed: Smoothed,
        decider: Decider,
        samples: Samples,
        point: Array,
        random: np.random.Generator,
        pull: float = 0.0,
    ) -> None:
        self._smoothed, self._decider, self._samples, self._random = smoothed, decider, samples, random
        self._shares, self._waiting = samples.shares, np.zeros(0, dtype=int)
        self._position = self._mean = self._start = smoothed.position(point)
        self._pull = pull
        # With few samples to a weight, it pays to give up on those that are far off and get the others just right.
        self._bias = _BIAS * min(1.0, _SAMPLES_PER_WEIGHT * len(point) / len(samples))
        self._direction, self._power, self._steps = np.zeros(len(point)), 0.0, 0

    @property
    def point(self) -> Array:
        """The mean of the last few points."""
        return self._smoothed.metric @ self._mean

    def step(self, temperature: float, batch: int, rate: float) -> None:
        """Take one step, of ``rate`` times the temperature, on the next ``batch`` samples."""
        if len(self._waiting) < batch:
            self._waiting = self._random.permutation(np.flatnonzero(self._shares))
        rows, self._waiting = np.sort(self._waiting[:batch]), self._waiting[batch:]
        smoothed = replace(self._smoothed.take(rows), kernel=partial(self._slopes, rows))
        gradient = smoothed.evaluate(self._position, temperature)[1] / self._shares[rows].sum()
        gradient += 2 * self._pull * (self._position - self._start)
        self._steps += 1
        self._direction = _MOMENTUM * self._direction + (1 - _MOMENTUM) * gradient
        self._power += max(0.05, 1 / self._steps) * (gradient @ gradient - self._power)
        position = self._position - rate * temperature * self._direction / (np.sqrt(self._power) or 1.0)
        position = push(smoothed.walls, push(smoothed.walls, position))
        self._position = position / (np.linalg.norm(position) or 1.0)
        self._mean = _AVERAGING * self._mean + (1 - _AVERAGING) * self._position

    def _slopes(self, rows: Array, costs: Array, temperatures: Array) -> tuple[float, Array]:
        space, spread = self._smoothed.space, self._smoothed.spread
        truth, pull = _truth(space, self._samples.observed[rows]), spread.times(costs)
        # The part of the truth along the prediction would only scale it.
        way = truth - costs * ((pull * truth).sum(axis=1) / ((pull * costs).sum(axis=1) + _TINY))[:, None]
        lengths = np.sqrt(abs((spread.times(way) * way).sum(axis=1)))
        lean = temperatures * self._random.uniform(*_SCATTER, len(rows)) / np.where(lengths > 0, lengths, 1.0)
        leaning = np.vstack([costs + (sign + self._bias) * lean[:, None] * way for sign in (1, -1)])
        towards, away = np.split(_decide(space, self._decider, leaning, np.r_[rows, rows]), 2)
        return 0.0, (towards - away) * (self._shares[rows] / (2 * lean))[:, None]
