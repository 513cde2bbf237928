"""Standardised features and costs, on which step sizes and tolerances mean the same for any data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import RANK
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.task import Task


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
    """(2, size) on ``coef``, in the user's units. The intercepts are open, since a point holds them shifted."""
    region: Region

    @classmethod
    def of(cls, task: Task) -> Scaling:
        """Standardise ``task``, whose region has no auxiliary variables."""
        samples, layout, shares = task.samples, task.layout, task.samples.shares
        middle = layout.absorbed_mean(layout.features, shares)
        widths = spread(layout.features, middle, shares, pooled=layout.shared)
        unit = spread(samples.observed, shares @ samples.observed, shares, pooled=layout.shared)
        units = np.broadcast_to(unit, len(layout.costs))
        sizes = np.r_[(unit[..., None] / widths).ravel(), units[layout.first_costs]]
        standard = replace(layout, features=(layout.features - middle) / widths)
        bounds = np.hstack([task.region.bounds[:, : layout.coef_size], Region.free(layout.intercepts).bounds])
        return cls(samples, layout, standard, middle, units, sizes, bounds, task.region)

    @cached_property
    def is_box(self) -> bool:
        """Whether ``box`` is all that limits a point."""
        return self.region.bounds_only(self.layout.coef_size)

    def rows(self) -> tuple[sparse.csr_array, Array]:
        """What else does: rows on a point, each of unit length, and their (2, rows) sides."""
        layout, region, size = self.layout, self.region, self.layout.size
        stated = sparse.csr_array(sparse.vstack([sparse.eye(layout.intercepts, size, layout.coef_size), region.rows]))
        shift = layout.intercept_rows(self.middle) * (np.arange(size) < layout.coef_size)
        rows = (stated - stated[:, layout.coef_size :] @ sparse.csr_array(shift)) @ sparse.diags(self.sizes)
        lengths = np.sqrt((rows**2).sum(axis=1))
        lengths[lengths == 0] = 1.0
        sides = np.hstack([region.bounds[:, layout.coef_size :], region.sides])
        return sparse.csr_array(sparse.diags(1 / lengths) @ rows), sides / lengths

    @property
    def box(self) -> Array:
        """(2, size) the bounds on a point."""
        return self.bounds / self.sizes

    def _shift(self, weights: Array) -> Array:
        """What centring the features moves from ``coef`` into the intercepts."""
        coef = self.layout.split(weights)[0]
        return np.r_[np.zeros(coef.size), (coef * self.middle).sum(axis=-1)[self.layout.first_costs]]

    def point(self, weights: Array) -> Array:
        """The point of ``weights``, once they are brought within the bounds."""
        weights = np.clip(weights, *self.bounds)
        return (weights + self._shift(weights)) / self.sizes

    def weights(self, point: Array) -> Array:
        """The weights of ``point``, or the allowed ones nearest to them."""
        weights = np.clip(point * self.sizes, *self.bounds)
        weights -= self._shift(weights)
        return weights if self.is_box else self.region.project(weights, lambda: self.original.gram(self.samples.shares))

    def allowed(self, point: Array) -> Array:
        """The allowed point nearest to one within ``box``."""
        return point if self.is_box else self.point(self.weights(point))

    def predict(self, point: Array, rows: Array) -> Array:
        """(M, d) costs, in the user's units, of the samples ``rows`` (M,)."""
        return self.layout.take(rows).predict(point) * self.unit

    def pullback(self, slopes: Array, rows: Array) -> Array:
        """The gradient of ``Σ slopes · predict(point, rows)``."""
        return self.layout.take(rows).adjoint(slopes * self.unit)

    def gradients(self, slopes: Array, rows: Array) -> Array:
        """(M, weights): the terms that ``pullback`` adds up."""
        return self.layout.take(rows).gradients(slopes * self.unit)
