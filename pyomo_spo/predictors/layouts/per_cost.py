"""The layout in which each cost has weights of its own, on features (N, p) that all costs share."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span, as_fractions
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.whitening import whiten
from pyomo_spo.predictors.least_squares import least_squares


class PerCost(Layout):
    """Cost i of sample n is ``coef[i] · features[n] + intercept[i]``."""

    shared = False

    @property
    def coef_shape(self) -> tuple[int, ...]:
        return len(self.costs), self.features.shape[1]

    @property
    def owners(self) -> Array:
        costs = np.arange(len(self.costs))
        return np.r_[np.repeat(costs, self.features.shape[1]), costs[: self.intercepts]]

    def adjoint(self, slopes: Array) -> Array:
        return np.r_[(slopes.T @ self.features).ravel(), self._intercept_slopes(slopes).sum(axis=0)]

    def gradients(self, slopes: Array) -> Array:
        coef = slopes[:, :, None] * self.features[:, None, :]
        return np.hstack([coef.reshape(len(slopes), self.coef_size), self._intercept_slopes(slopes)])

    def _terms(self, samples: Array, costs: Array) -> tuple[Array, Array]:
        return self.features[samples], costs * self.features.shape[1]

    def gram(self, shares: Array) -> Array:
        inputs = self.features, np.ones((len(shares), min(self.intercepts, 1)))
        return np.block([[np.kron(np.eye(len(self.costs)), a.T * shares @ b) for b in inputs] for a in inputs])

    def coordinates(self, span: Span) -> Coordinates:
        return _Coordinates(self, span)

    def fit_idle(self, samples: Samples, span: Span) -> Array:
        return least_squares(self, samples.observed - span.within(samples.observed), samples.shares)


class _Coordinates(Coordinates):
    """A point is an (r, p̃) matrix on whitened features."""

    def __init__(self, layout: Layout, span: Span) -> None:
        super().__init__(layout, span)
        raw = layout.features
        self.centre = np.median(raw, axis=0) if layout.intercepts else np.zeros(raw.shape[1])
        ones = np.ones((len(raw), min(layout.intercepts, 1)))
        centred = np.hstack([raw - self.centre, ones])
        self.basis = whiten(centred, np.hstack([abs(raw), ones]))
        self.features = centred @ self.basis.back
        self.shape = (len(span.pivots), self.features.shape[1])
        self.size, self.has_levels = self.shape[0] * self.shape[1], bool(layout.intercepts)
        self.error = ROUNDING * np.linalg.norm(abs(centred) @ abs(self.basis.back), axis=1)

    def take(self, samples: Array) -> _Coordinates:
        taken = super().take(samples)
        taken.features = self.features[samples]
        return taken

    def costs(self, point: Array) -> Array:
        return self.features @ point.reshape(self.shape).T

    def pullback(self, slopes: Array) -> Array:
        return (slopes.T @ self.features).ravel()

    def rows(self, samples: Array | int, directions: Array) -> Array:
        products = directions[:, :, None] * self.features[samples][..., None, :]
        return products.reshape(len(directions), self.size)

    def reduce(self, weights: Array) -> Array:
        coef, intercept = self.layout.split(weights)
        if len(intercept):
            coef = np.column_stack([coef, intercept + coef @ self.centre])
        return (self.span.basis @ coef @ self.basis.forward.T).ravel()

    @cached_property
    def reduction(self) -> Array:
        return self.sparse_reduction.toarray()

    @property
    def sparse_reduction(self) -> sparse.csr_array:
        slopes, levels = np.hsplit(self.basis.forward, [len(self.centre)])
        slopes = slopes + levels.sum(axis=1, keepdims=True) * self.centre
        basis = sparse.csr_array(self.span.basis)
        return sparse.csr_array(sparse.hstack([sparse.kron(basis, block, "coo") for block in (slopes, levels)]))

    def lift(self, point: Array) -> Array:
        coef = self.span.lift(point.reshape(self.shape) @ self.basis.back.T)
        if not self.layout.intercepts:
            return coef.ravel()
        return np.r_[coef[:, :-1].ravel(), coef[:, -1] - coef[:, :-1] @ self.centre]

    def exact_row(self, sample: int, usage: Array) -> Array:
        centred = as_fractions(self.layout.features[sample]) - as_fractions(self.centre)
        return np.outer(usage[self.span.pivots], np.r_[centred, 1][self.basis.kept]).ravel()

    def rank_bound(self, samples: int, directions: int) -> int:
        return min(samples, self.shape[1]) * directions
