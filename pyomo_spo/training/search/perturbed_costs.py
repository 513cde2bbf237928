"""The perturbed gradient, for a decider that is linear in the costs: two solves for each sample, and no true optimum.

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
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.predictors.space import Space, push
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.search.spread import spread_among

# Both solves are moved further towards the truth by up to this share of h, in full with this many samples to a weight.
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
    return np.column_stack([reduced, np.full(len(observed), float(space.has_known_terms))])


def _decide(space: Space, decider: LinearDecider, costs: Array, rows: Array) -> Array:
    """(M, r + 1) the reduced usage and known terms of the best decisions under the reduced ``costs``."""
    span, reduced = space.coordinates.span, costs[:, :-1]
    if space.has_known_terms:
        least = _LEAST_MULTIPLIER * abs(reduced).max(axis=1, keepdims=True, initial=0.0) + _TINY
        reduced = reduced / np.maximum(costs[:, -1:], least)
    images = decider.images(decider.roughly_best(span.lift(space.unit * reduced.T).T, rows), rows)
    return np.column_stack([span.project(images[:, :-1]), images[:, -1] / space.unit * space.has_known_terms])


def probed_geometry(space: Space, decider: LinearDecider, samples: Samples, point: Array, rows: Array) -> Smoothed:
    """A metric, from how the decisions near ``point`` differ in a few solves for each of the samples ``rows``."""
    costs, truth = space.take(rows).costs(point), _truth(space, samples.observed[rows])
    points = np.stack([_decide(space, decider, costs + share * truth, rows) for share in _PROBES], axis=1)
    spread = spread_among(space.coordinates.span, points - points.mean(axis=1, keepdims=True))
    return Smoothed.of(space, None, spread, 0.0, by_solver=True)


class PerturbedCosts:
    """An Objective in the metric of ``geometry``. Moving a unit of length away from ``point`` costs ``pull``."""

    def __init__(
        self,
        geometry: Smoothed,
        decider: LinearDecider,
        samples: Samples,
        point: Array,
        random: np.random.Generator,
        pull: float = 0.0,
    ) -> None:
        self._geometry, self._decider, self._observed, self._random = geometry, decider, samples.observed, random
        self.start, self.shares, self._pull = geometry.position(point), samples.shares, pull / geometry.space.unit
        # With few samples to a weight, it pays to give up on those that are far off and get the others just right.
        self._bias = _BIAS * min(1.0, _SAMPLES_PER_WEIGHT * len(point) / len(samples))

    def gradient(self, position: Array, rows: Array, temperature: float) -> tuple[Array, float]:
        smoothed = replace(self._geometry.take(rows), kernel=partial(self._slopes, rows))
        gradient = smoothed.evaluate(position, temperature)[1] / self.shares[rows].sum()
        gradient += 2 * self._pull * (position - self.start)
        return gradient, float(gradient @ gradient)

    def allowed(self, position: Array) -> Array:
        position = push(self._geometry.inequalities, push(self._geometry.inequalities, position))
        return position / (np.linalg.norm(position) or 1.0)

    def point(self, position: Array) -> Array:
        return self._geometry.metric @ position

    def _slopes(self, rows: Array, costs: Array, temperatures: Array) -> tuple[float, Array]:
        space, spread = self._geometry.space, self._geometry.spread
        truth, weighted = _truth(space, self._observed[rows]), spread.times(costs)
        # The part of the truth along the prediction would only scale it.
        along = (weighted * truth).sum(axis=1) / ((weighted * costs).sum(axis=1) + _TINY)
        direction = truth - costs * along[:, None]
        lengths = np.sqrt(abs((spread.times(direction) * direction).sum(axis=1)))
        h = temperatures * self._random.uniform(*_SCATTER, len(rows)) / np.where(lengths > 0, lengths, 1.0)
        perturbed = np.vstack([costs + (sign + self._bias) * h[:, None] * direction for sign in (1, -1)])
        towards, away = np.split(_decide(space, self._decider, perturbed, np.r_[rows, rows]), 2)
        return 0.0, (towards - away) * (self.shares[rows] / (2 * h))[:, None]
