"""Coordinates for weights that all costs share."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span, as_fractions
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.whitening import whiten

# Rows are computed in chunks of about this many numbers, which stay in the processor's cache.
_GATHERED = 1 << 17
# The typical sample is chosen among at most about this many.
_CANDIDATES = 64


class Slopes(Coordinates):
    """Coordinates where costs share their intercepts, or have none. Each sample has an (r, q) matrix.

    The features are centred on ``origin`` (d, p) if it is passed, and else on their median if there is an intercept.
    """

    def __init__(self, layout: Layout, span: Span, origin: Array | None = None) -> None:
        super().__init__(layout, span)
        raw = layout.features
        count, costs, width = raw.shape
        self.members = (layout.intercept_of[:, None] == np.arange(layout.intercepts)).astype(int)
        self.centre = np.zeros((layout.intercepts, width))
        for number, mask in enumerate(self.members.T > 0):
            self.centre[number] = np.median(raw[:, mask].reshape(count * mask.sum(), width), axis=0)
        self.origin = self.members @ self.centre if origin is None else origin
        ones = np.broadcast_to(self.members, (count, costs, layout.intercepts))
        centred = np.concatenate([raw - self.origin, ones], axis=2)
        reduced = span.reduce(centred)
        terms = abs(raw) if origin is None else np.maximum(abs(raw), abs(origin))
        magnitude = span.reduce(np.concatenate([terms, ones], axis=2), absolute=True)
        reduced[abs(reduced) <= ROUNDING * magnitude] = 0.0
        stacked = (count * len(span.pivots), layout.size)
        self.basis = whiten(reduced.reshape(stacked), magnitude.reshape(stacked))
        self.maps = np.ascontiguousarray(reduced @ self.basis.back)
        self.size = self.maps.shape[2]
        self.flat = self.maps.reshape(count * len(span.pivots), self.size)
        sizes = np.linalg.norm(span.reduce(abs(centred), absolute=True) @ abs(self.basis.back), axis=2)
        self.error = ROUNDING * sizes.max(axis=1, initial=0.0)

    def take(self, samples: Array) -> Slopes:
        taken = super().take(samples)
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
            maps = self.maps[samples if np.ndim(samples) == 0 else np.asarray(samples)[part]]
            rows[part] = (directions[part, None, :] @ maps)[:, 0]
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
        centred = as_fractions(self.layout.features[sample, used]) - as_fractions(self.origin[used])
        return np.r_[usage[used] @ centred, usage[used] @ self.members[used].astype(object)][self.basis.kept]

    def rank_bound(self, samples: int, directions: int) -> int:
        return min(samples * directions, self.size)


def _typical(features: Array) -> Array:
    """(d, p) the features of a sample that lies near the median."""
    candidates = features[:: 1 + len(features) // _CANDIDATES]
    distances = abs(candidates - np.median(candidates, axis=0)).sum(axis=1)
    return candidates[(distances / (np.median(distances, axis=0) + np.finfo(float).tiny ** 0.25)).sum(axis=1).argmin()]


class WithCostIntercepts(Coordinates):
    """For an intercept on each cost. A point has the coordinates of the ``slopes``, and then r *levels*.

    A level is a reduced cost in the median sample, which the intercepts set freely. The features are centred on
    one actual sample, so that any combination of them which is the same in all samples cancels exactly.
    """

    has_levels = True

    def __init__(self, layout: Layout, span: Span) -> None:
        super().__init__(layout, span)
        self.slopes = Slopes(replace(layout, intercepts=0), span, _typical(layout.features))
        self.median = np.median(self.slopes.maps, axis=0)
        self.size = self.slopes.size + len(span.pivots)
        self.error = self.slopes.error + ROUNDING * (1 + np.linalg.norm(self.median, axis=1).max(initial=0.0))

    def take(self, samples: Array) -> WithCostIntercepts:
        taken = super().take(samples)
        taken.slopes = self.slopes.take(samples)
        return taken

    def costs(self, point: Array) -> Array:
        slopes, levels = np.split(point, [self.slopes.size])
        return self.slopes.costs(slopes) + (levels - self.median @ slopes)

    def pullback(self, slopes: Array) -> Array:
        total = slopes.sum(axis=0)
        return np.r_[self.slopes.pullback(slopes) - total @ self.median, total]

    def rows(self, samples: Array | int, directions: Array) -> Array:
        return np.hstack([self.slopes.rows(samples, directions) - directions @ self.median, directions])

    def reduce(self, weights: Array) -> Array:
        coef, intercepts = self.layout.split(weights)
        slopes = self.slopes.reduce(coef)
        return np.r_[slopes, self.span.basis @ (intercepts + self.slopes.origin @ coef) + self.median @ slopes]

    @cached_property
    def reduction(self) -> Array:
        slopes, basis = self.slopes.reduction, sparse.csr_array(self.span.basis).toarray()
        idle = np.zeros((len(slopes), basis.shape[1]))
        return np.block([[slopes, idle], [basis @ self.slopes.origin + self.median @ slopes, basis]])

    def lift(self, point: Array) -> Array:
        slopes, levels = np.split(point, [self.slopes.size])
        coef = self.slopes.lift(slopes)
        return np.r_[coef, self.span.lift(levels - self.median @ slopes) - self.slopes.origin @ coef]

    def exact_row(self, sample: int, usage: Array) -> Array:
        return np.r_[self.slopes.exact_row(sample, usage), usage[self.span.pivots]]

    def rank_bound(self, samples: int, directions: int) -> int:
        return min(samples * directions, self.slopes.size + directions)
