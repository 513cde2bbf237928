"""The few, well-scaled directions of the weights that can change a decision.

Decisions differ only within a span of r ≤ d dimensions, so a predicted cost acts through r *reduced costs*.
These are linear in a *point* of q coordinates, which in turn is linear in the user's weights.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.table import DecisionTable, PartTable
from pyomo_spo.problem.reading.rational import rational
from pyomo_spo.problem.ties import ROUNDING
from pyomo_spo.weights.whitening import Basis, independent_columns, rescale, whiten

_exact = np.frompyfunc(lru_cache(maxsize=1 << 16)(rational), 1, 1)


@dataclass(frozen=True)
class Span:
    """A difference ``v`` of decisions' usage equals ``(v[pivots] / scale) @ basis``."""

    pivots: Array
    scale: Array
    basis: Array

    @classmethod
    def of(cls, table: DecisionTable, costs: int) -> Span:
        """The span of the differences between the decisions of ``table``."""
        blocks = [np.zeros((1, costs))]
        for part in table.parts:
            block = np.zeros((len(part), costs))
            block[:, part.costs] = part.usage - part.usage[0]
            blocks.append(block)
        return cls.spanning(np.vstack(blocks))

    @classmethod
    def spanning(cls, differences: Array) -> Span:
        """The span of ``differences`` (m, d), where m is at least 1."""
        scale = abs(differences).max(axis=0)
        scaled = differences / np.where(scale > 0, scale, 1.0)
        pivots, _, basis = independent_columns(scaled, 2 * ROUNDING * np.linalg.norm(scaled, axis=0))
        # Most models give whole numbers here, and exact ones let sums cancel exactly.
        whole = np.round(basis)
        basis = np.where(abs(basis - whole) < len(scale) * ROUNDING, whole, basis)
        return cls(pivots, scale[pivots], basis * scale)

    @classmethod
    def whole(cls, scale: Array) -> Span:
        """Every cost, each with the typical size of its usage in ``scale``."""
        scale = np.where(scale > 0, scale, scale.max(initial=0.0) or 1.0)
        return cls(np.arange(len(scale)), scale, np.diag(scale))

    def project(self, usage: Array) -> Array:
        """(..., r) for ``usage`` (..., d)."""
        return usage[..., self.pivots] / self.scale

    def project_part(self, part: PartTable) -> Array:
        """(K, r) for the decisions of ``part``."""
        usage = np.zeros((len(part), self.basis.shape[1]))
        usage[:, part.costs] = part.usage
        return self.project(usage)

    def lift(self, reduced: Array) -> Array:
        """Costs (d, ...) that have the ``reduced`` costs (r, ...)."""
        costs = np.zeros((self.basis.shape[1], *reduced.shape[1:]))
        costs[self.pivots] = (reduced.T / self.scale).T
        return costs


class Coordinates(ABC):
    """The maps between weights, points (q,) and the samples' reduced costs (N, r)."""

    size: int
    error: Array
    """(N,) bound on the rounding error in the norm of ``rows``, per unit of a direction's 1-norm."""

    def __init__(self, samples: Samples, span: Span) -> None:
        self.samples, self.span = samples, span

    @abstractmethod
    def costs(self, point: Array) -> Array:
        """The (N, r) reduced costs that ``point`` predicts."""

    @abstractmethod
    def pullback(self, slopes: Array) -> Array:
        """The (q,) gradient of ``Σ slopes · costs(point)``."""

    @abstractmethod
    def rows(self, samples: Array | int, directions: Array) -> Array:
        """(m, q) rows such that ``rows @ point`` is ``directions[i] · costs(point)[samples[i]]``."""

    @abstractmethod
    def reduce(self, weights: Array) -> Array:
        """The point that decides as ``weights`` do."""

    @abstractmethod
    def lift(self, point: Array) -> Array:
        """Weights that decide as ``point`` does."""

    @abstractmethod
    def exact_row(self, sample: int, usage: Array) -> Array:
        """In Fractions and from the data itself, a row for ``usage`` (d,), in some basis that all rows share.

        With aligned coordinates that basis has the same axes as the point.
        """

    @abstractmethod
    def rank_bound(self, samples: int, directions: int) -> int:
        """The largest rank of rows for this many samples, and directions of this rank."""

    @cached_property
    def reduction(self) -> Array:
        """``reduce`` as a (q, weights) matrix."""
        count = self.samples.coef_size + self.samples.intercepts
        return np.column_stack([self.reduce(unit) for unit in np.eye(count)])


class _PerCost(Coordinates):
    """Each cost has its own weights: a point is an (r, p̃) matrix on whitened features."""

    def __init__(self, samples: Samples, span: Span, condition: Callable[[Array, Array], Basis]) -> None:
        super().__init__(samples, span)
        raw = samples.features
        self.centre = np.median(raw, axis=0) if samples.intercepts else np.zeros(raw.shape[1])
        ones = np.ones((len(raw), min(samples.intercepts, 1)))
        centred = np.hstack([raw - self.centre, ones])
        self.basis = condition(centred, np.hstack([abs(raw), ones]))
        self.features = centred @ self.basis.back
        self.shape = (len(span.pivots), self.features.shape[1])
        self.size = self.shape[0] * self.shape[1]
        self.error = ROUNDING * np.linalg.norm(abs(centred) @ abs(self.basis.back), axis=1)

    def costs(self, point: Array) -> Array:
        return self.features @ point.reshape(self.shape).T

    def pullback(self, slopes: Array) -> Array:
        return (slopes.T @ self.features).ravel()

    def rows(self, samples: Array | int, directions: Array) -> Array:
        products = directions[:, :, None] * self.features[samples][..., None, :]
        return products.reshape(len(directions), self.size)

    def reduce(self, weights: Array) -> Array:
        coef, intercept = self.samples.split(weights)
        if len(intercept):
            coef = np.column_stack([coef, intercept + coef @ self.centre])
        return (self.span.basis @ coef @ self.basis.forward.T).ravel()

    def lift(self, point: Array) -> Array:
        coef = self.span.lift(point.reshape(self.shape) @ self.basis.back.T)
        if not self.samples.intercepts:
            return coef.ravel()
        return np.r_[coef[:, :-1].ravel(), coef[:, -1] - coef[:, :-1] @ self.centre]

    def exact_row(self, sample: int, usage: Array) -> Array:
        centred = _exact(self.samples.features[sample]) - _exact(self.centre)
        return np.outer(usage[self.span.pivots], np.r_[centred, 1][self.basis.kept]).ravel()

    def rank_bound(self, samples: int, directions: int) -> int:
        return min(samples, self.shape[1]) * directions


class _Shared(Coordinates):
    """All costs share the weights: each sample has an (r, q) matrix of its own."""

    def __init__(self, samples: Samples, span: Span, condition: Callable[[Array, Array], Basis]) -> None:
        super().__init__(samples, span)
        raw = samples.features
        count, costs, width = raw.shape
        # owners[i, j] is 1 where cost i takes intercept j.
        owners = np.eye(costs) if samples.intercepts > 1 else np.ones((costs, samples.intercepts))
        self.owners = owners.astype(int)
        self.centre = np.zeros((samples.intercepts, width))
        for j, owned in enumerate(owners.T):
            self.centre[j] = np.median(np.concatenate(raw.swapaxes(0, 1)[owned > 0]), axis=0)
        ones = np.broadcast_to(owners, (count, *owners.shape))
        centred = np.concatenate([raw - owners @ self.centre, ones], axis=2)
        reduced = span.basis @ centred
        magnitude = abs(span.basis) @ np.concatenate([abs(raw), ones], axis=2)
        reduced[abs(reduced) <= ROUNDING * magnitude] = 0.0
        stacked = (-1, width + samples.intercepts)
        self.basis = condition(reduced.reshape(stacked), magnitude.reshape(stacked))
        self.maps = reduced @ self.basis.back
        self.size = self.maps.shape[2]
        self.flat = self.maps.reshape(count * len(span.pivots), self.size)
        sizes = np.linalg.norm(abs(span.basis) @ abs(centred) @ abs(self.basis.back), axis=2)
        self.error = ROUNDING * sizes.max(axis=1, initial=0.0)

    def costs(self, point: Array) -> Array:
        return (self.flat @ point).reshape(self.maps.shape[:2])

    def pullback(self, slopes: Array) -> Array:
        return slopes.ravel() @ self.flat

    def rows(self, samples: Array | int, directions: Array) -> Array:
        rows = (directions[:, None, :] @ self.maps[samples])[:, 0]
        # Two decisions that no weights can tell apart must not be told apart by rounding.
        noise = abs(directions).sum(axis=1) * self.error[samples]
        rows[np.linalg.norm(rows, axis=1) <= noise] = 0.0
        return rows

    def reduce(self, weights: Array) -> Array:
        coef, intercept = self.samples.split(weights)
        return self.basis.forward @ np.r_[coef, intercept + self.centre @ coef]

    def lift(self, point: Array) -> Array:
        coef, intercept = self.samples.split(self.basis.back @ point)
        return np.r_[coef, intercept - self.centre @ coef]

    def exact_row(self, sample: int, usage: Array) -> Array:
        used = np.flatnonzero(usage)
        totals = usage[used] @ self.owners[used].astype(object)
        sums = usage[used] @ _exact(self.samples.features[sample, used]) - totals @ _exact(self.centre)
        return np.r_[sums, totals][self.basis.kept]

    def rank_bound(self, samples: int, directions: int) -> int:
        return min(samples * directions, self.size)


def coordinates_for(samples: Samples, span: Span, *, aligned: bool = False) -> Coordinates:
    """The coordinates that suit the features' shape. If ``aligned``, each weight of ``coef`` keeps an axis."""
    if aligned and not samples.shared:
        span = Span.whole(abs(span.basis).max(axis=0, initial=0.0))
    return (_Shared if samples.shared else _PerCost)(samples, span, rescale if aligned else whiten)
