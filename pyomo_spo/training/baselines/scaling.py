"""Standardised features and costs, on which step sizes and tolerances mean the same for any data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.weights.least_squares import RANK, centre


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
    features: Array
    middle: Array
    unit: Array
    """(d,) typical variation of each cost; the same for all where they share the weights."""
    sizes: Array
    """The weight that goes with 1 in each entry of a point."""
    limits: tuple[Array, Array]
    """On all the weights, in the user's units."""

    @classmethod
    def of(cls, samples: Samples, limits: tuple[Array, Array] | None) -> Scaling:
        """Standardise ``samples``. ``limits`` are on the flattened ``coef``."""
        shares, shared, observed = samples.shares, samples.shared, samples.observed
        middle = centre(samples, samples.features)
        widths = spread(samples.features, middle, shares, pooled=shared)
        unit = spread(observed, shares @ observed, shares, pooled=shared)
        units = np.broadcast_to(unit, observed.shape[1])
        sizes = np.r_[(unit[..., None] / widths).ravel(), units[: samples.intercepts]]
        lower, upper = np.full(len(sizes), -np.inf), np.full(len(sizes), np.inf)
        if limits is not None:
            lower[: samples.coef_size], upper[: samples.coef_size] = limits
        return cls(samples, (samples.features - middle) / widths, middle, units, sizes, (lower, upper))

    @property
    def box(self) -> tuple[Array, Array]:
        """The limits on a point."""
        return self.limits[0] / self.sizes, self.limits[1] / self.sizes

    def _shift(self, weights: Array) -> Array:
        """What centring the features moves from ``coef`` into the intercepts."""
        coef = self.samples.split(weights)[0]
        shift = np.atleast_1d((coef * self.middle).sum(axis=-1))
        return np.r_[np.zeros(coef.size), shift[: self.samples.intercepts]]

    def point(self, weights: Array) -> Array:
        """The point of ``weights``, once they are brought within the limits."""
        weights = np.clip(weights, *self.limits)
        return (weights + self._shift(weights)) / self.sizes

    def weights(self, point: Array) -> Array:
        """The weights of ``point``, exactly within the limits."""
        weights = np.clip(point * self.sizes, *self.limits)
        return weights - self._shift(weights)

    def predict(self, point: Array, rows: Array) -> Array:
        """(M, d) costs, in the user's units, of the samples ``rows`` (M,)."""
        coef, intercept = self.samples.split(point)
        return (self.features[rows] @ coef.T + (intercept if len(intercept) else 0.0)) * self.unit

    def pullback(self, slopes: Array, rows: Array) -> Array:
        """The gradient of ``Σ slopes · predict(point, rows)``."""
        slopes, features = slopes * self.unit, self.features[rows]
        coef = np.tensordot(slopes, features, axes=2) if self.samples.shared else slopes.T @ features
        return np.r_[coef.ravel(), self._for_intercepts(slopes).sum(axis=0)]

    def gradients(self, slopes: Array, rows: Array) -> Array:
        """(M, weights): the terms that ``pullback`` adds up."""
        slopes, features = slopes * self.unit, self.features[rows]
        coef = slopes[:, None, :] @ features if self.samples.shared else slopes[:, :, None] * features[:, None, :]
        return np.hstack([coef.reshape(len(rows), self.samples.coef_size), self._for_intercepts(slopes)])

    def _for_intercepts(self, slopes: Array) -> Array:
        count = self.samples.intercepts
        return slopes.sum(axis=1, keepdims=True) if count == 1 else slopes[:, :count]
