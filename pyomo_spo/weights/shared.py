"""The layout in which all costs share the weights, and each has features of its own: (N, d, p)."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np
from scipy import linalg

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.ties import ROUNDING
from pyomo_spo.weights.coordinates import Coordinates, Span, as_fractions
from pyomo_spo.weights.layout import Layout
from pyomo_spo.weights.whitening import whiten

# Directions of unit-scaled weights that move the decisions, or the predictions, by less than this move nothing.
_IDLE = 1e-11

# Rows are made from about this many of the samples' numbers at a time.
_GATHERED = 1 << 17


def _owners(layout: Layout) -> Array:
    """(d, intercepts), with 1 where a cost takes an intercept."""
    costs = len(layout.costs)
    return np.eye(costs) if layout.intercepts > 1 else np.ones((costs, layout.intercepts))


class Shared(Layout):
    """Cost i of sample n is ``coef · features[n, i]``, plus the common intercept or its own."""

    shared = True

    @property
    def coef_shape(self) -> tuple[int, ...]:
        return self.features.shape[2:]

    def adjoint(self, slopes: Array) -> Array:
        return np.r_[np.tensordot(slopes, self.features, axes=2), self._intercept_slopes(slopes).sum(axis=0)]

    def gradients(self, slopes: Array) -> Array:
        return np.hstack([(slopes[:, None, :] @ self.features)[:, 0], self._intercept_slopes(slopes)])

    def gram(self, shares: Array) -> Array:
        weighted, owners = self.features * shares[:, None, None], _owners(self)
        mixed = owners.T @ weighted.sum(axis=0)
        slopes = np.tensordot(weighted, self.features, axes=([0, 1], [0, 1]))
        return np.block([[slopes, mixed.T], [mixed, owners.T @ owners * shares.sum()]])

    def coordinates(self, span: Span) -> Coordinates:
        return _Coordinates(self, span)

    def fit_idle(self, samples: Samples, span: Span) -> Array:
        reduction = self.coordinates(span).reduction
        sizes = np.linalg.norm(reduction, axis=0)
        sizes[sizes == 0] = 1.0
        idle = linalg.null_space(np.vstack([reduction / sizes, np.zeros(self.size)]), _IDLE).T / sizes
        # With dependent features, some idle directions predict nothing but rounding noise. Scaled up to fit, they
        # would change decisions, so each is judged beside the size of its terms.
        sizes = np.array([np.linalg.norm(self.predict(unit)) or 1.0 for unit in np.eye(self.size)])
        directions = np.linalg.qr((idle * sizes).T)[0].T / sizes
        effects = np.zeros((samples.observed.size, len(directions)))
        for number, direction in enumerate(directions):
            effects[:, number] = self.predict(direction).ravel()
        left, singular, right = np.linalg.svd(effects, full_matrices=False)
        real = singular > _IDLE
        return (samples.observed.ravel() @ left)[real] / singular[real] @ right[real] @ directions


class _Coordinates(Coordinates):
    """Each sample has an (r, q) matrix of its own."""

    def __init__(self, layout: Layout, span: Span) -> None:
        super().__init__(layout, span)
        raw = layout.features
        count, _, width = raw.shape
        owners = _owners(layout)
        self.owners = owners.astype(int)
        self.centre = np.zeros((layout.intercepts, width))
        for j, owned in enumerate(owners.T):
            self.centre[j] = np.median(np.concatenate(raw.swapaxes(0, 1)[owned > 0]), axis=0)
        ones = np.broadcast_to(owners, (count, *owners.shape))
        centred = np.concatenate([raw - owners @ self.centre, ones], axis=2)
        reduced = span.reduce(centred)
        magnitude = span.reduce(np.concatenate([abs(raw), ones], axis=2), absolute=True)
        reduced[abs(reduced) <= ROUNDING * magnitude] = 0.0
        stacked = (-1, width + layout.intercepts)
        self.basis = whiten(reduced.reshape(stacked), magnitude.reshape(stacked))
        self.maps = np.ascontiguousarray(reduced @ self.basis.back)
        self.size = self.maps.shape[2]
        self.flat = self.maps.reshape(count * len(span.pivots), self.size)
        sizes = np.linalg.norm(span.reduce(abs(centred), absolute=True) @ abs(self.basis.back), axis=2)
        self.error = ROUNDING * sizes.max(axis=1, initial=0.0)

    def take(self, samples: Array) -> Coordinates:
        taken = copy.copy(self)
        taken.maps = self.maps[samples]
        taken.flat = taken.maps.reshape(len(samples) * len(self.span.pivots), self.size)
        return taken

    def costs(self, point: Array) -> Array:
        return (self.flat @ point).reshape(self.maps.shape[:2])

    def pullback(self, slopes: Array) -> Array:
        return slopes.ravel() @ self.flat

    def rows(self, samples: Array | int, directions: Array) -> Array:
        rows, step = np.empty((len(directions), self.size)), 1 + _GATHERED // max(1, self.maps[0].size)
        for part in (slice(begin, begin + step) for begin in range(0, len(rows), step)):
            rows[part] = (
                directions[part, None, :] @ self.maps[samples if np.ndim(samples) == 0 else np.asarray(samples)[part]]
            )[:, 0]
        # Two decisions that no weights can tell apart must not be told apart by rounding.
        noise = abs(directions).sum(axis=1) * self.error[samples]
        rows[np.linalg.norm(rows, axis=1) <= noise] = 0.0
        return rows

    def reduce(self, weights: Array) -> Array:
        coef, intercept = self.layout.split(weights)
        return self.basis.forward @ np.r_[coef, intercept + self.centre @ coef]

    @cached_property
    def reduction(self) -> Array:
        slopes, levels = np.hsplit(self.basis.forward, [self.layout.coef_size])
        return np.hstack([slopes + levels @ self.centre, levels])

    def lift(self, point: Array) -> Array:
        coef, intercept = self.layout.split(self.basis.back @ point)
        return np.r_[coef, intercept - self.centre @ coef]

    def exact_row(self, sample: int, usage: Array) -> Array:
        used = np.flatnonzero(usage)
        totals = usage[used] @ self.owners[used].astype(object)
        sums = usage[used] @ as_fractions(self.layout.features[sample, used]) - totals @ as_fractions(self.centre)
        return np.r_[sums, totals][self.basis.kept]

    def rank_bound(self, samples: int, directions: int) -> int:
        return min(samples * directions, self.size)
