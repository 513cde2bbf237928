"""Standardised features and costs, on which step sizes and tolerances mean the same for any data."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.training.task import Task
from pyomo_spo.weights.layout import Layout
from pyomo_spo.weights.least_squares import RANK


def spread(values: Array, middle: Array, shares: Array, *, pooled: bool) -> Array:
    """The root mean square of ``values`` (N, ...) about ``middle``; if ``pooled``, over their second axis too.

    Where they do not vary, it is their own size, and else 1.
    """
    squares = (np.tensordot(shares, v**2, axes=1) for v in (values - middle, values))
    varying, size = (np.sqrt(square.mean(axis=0) if pooled else square) for square in squares)
    return np.where(varying > RANK * size, varying, np.where(size > 0, size, 1.0))


@dataclass(frozen=True)
class Scaling:
    """A *point* is laid out as the weights are, and maps standardised features to costs over ``unit``."""

    samples: Samples
    original: Layout
    layout: Layout
    """With the standardised features."""
    middle: Array
    unit: Array
    """(d,) typical variation of each cost; the same for all where they share the weights."""
    sizes: Array
    """The weight that goes with 1 in each entry of a point."""
    bounds: Array
    """(2, size) on the weights, in the user's units."""

    @classmethod
    def of(cls, task: Task) -> Scaling:
        """Standardise ``task``, whose region may only bound ``coef``."""
        samples, layout, shares = task.samples, task.layout, task.samples.shares
        assert task.region.bounds_only(layout.coef_size)
        middle = layout.level(layout.features, shares)
        widths = spread(layout.features, middle, shares, pooled=layout.shared)
        unit = spread(samples.observed, shares @ samples.observed, shares, pooled=layout.shared)
        units = np.broadcast_to(unit, len(layout.costs))
        sizes = np.r_[(unit[..., None] / widths).ravel(), units[: layout.intercepts]]
        standard = replace(layout, features=(layout.features - middle) / widths)
        return cls(samples, layout, standard, middle, units, sizes, task.region.bounds)

    @property
    def box(self) -> Array:
        """(2, size) the bounds on a point."""
        return self.bounds / self.sizes

    def _shift(self, weights: Array) -> Array:
        """What centring the features moves from ``coef`` into the intercepts."""
        coef = self.layout.split(weights)[0]
        shift = np.atleast_1d((coef * self.middle).sum(axis=-1))
        return np.r_[np.zeros(coef.size), shift[: self.layout.intercepts]]

    def point(self, weights: Array) -> Array:
        """The point of ``weights``, once they are brought within the bounds."""
        weights = np.clip(weights, *self.bounds)
        return (weights + self._shift(weights)) / self.sizes

    def weights(self, point: Array) -> Array:
        """The weights of ``point``, exactly within the bounds."""
        weights = np.clip(point * self.sizes, *self.bounds)
        return weights - self._shift(weights)

    def predict(self, point: Array, rows: Array) -> Array:
        """(M, d) costs, in the user's units, of the samples ``rows`` (M,)."""
        return self.layout.take(rows).predict(point) * self.unit

    def pullback(self, slopes: Array, rows: Array) -> Array:
        """The gradient of ``Σ slopes · predict(point, rows)``."""
        return self.layout.take(rows).adjoint(slopes * self.unit)

    def gradients(self, slopes: Array, rows: Array) -> Array:
        """(M, weights): the terms that ``pullback`` adds up."""
        return self.layout.take(rows).gradients(slopes * self.unit)
