"""The few, well-scaled directions of the weights that can change a decision.

Decisions differ only within a span of r ≤ d dimensions, so a predicted cost acts through r *reduced costs*.
These are linear in a *point* of q coordinates, which in turn is linear in the user's weights.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable, PartTable
from pyomo_spo.model.rational import rational
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.whitening import independent_columns

Self = TypeVar("Self", bound="Coordinates")

as_fractions: Callable[[Array], Array] = np.frompyfunc(lru_cache(maxsize=1 << 16)(rational), 1, 1)
"""An array of floats as the Fractions that they stand for."""


@dataclass(frozen=True)
class Span:
    """The subspace in which decisions differ. A difference ``v`` of usage equals ``(v[pivots] / scale) @ basis``."""

    pivots: Array
    scale: Array
    basis: Array | sparse.csr_array
    """(r, d). It is sparse where the costs are many."""

    @classmethod
    def of(cls, table: DecisionTable, costs: int) -> Span:
        """The span of the differences between the decisions of ``table``."""
        blocks = [np.zeros((0, costs))]
        for part in table.parts:
            block = np.zeros((len(part), costs))
            block[:, part.costs] = part.usage - part.usage[0]
            blocks.append(block)
        return cls.spanning(np.vstack(blocks))

    @classmethod
    def spanning(cls, differences: Array | sparse.csr_array) -> Span:
        """The span of ``differences`` (m, d). If they are sparse, each ends in a 1 that is alone in its column."""
        if not isinstance(differences, np.ndarray):
            return cls(differences.indices[differences.indptr[1:] - 1], np.ones(differences.shape[0]), differences)
        differences = np.vstack([differences, np.zeros(differences.shape[1])])
        scale = abs(differences).max(axis=0)
        scaled = differences / np.where(scale > 0, scale, 1.0)
        pivots, _, basis = independent_columns(scaled, 2 * ROUNDING * np.linalg.norm(scaled, axis=0))
        # Most models give whole numbers here, and exact ones let sums cancel exactly.
        whole = np.round(basis)
        basis = np.where(abs(basis - whole) < len(scale) * ROUNDING, whole, basis)
        return cls(pivots, scale[pivots], basis * scale)

    @property
    def is_sparse(self) -> bool:
        """Whether the costs are so many that nothing should be done in quadratic time."""
        return not isinstance(self.basis, np.ndarray)

    def reduce(self, costs: Array, absolute: bool = False) -> Array:
        """(N, r, k) the reduced costs of ``costs`` (N, d, k), or with ``absolute`` the sizes of their terms."""
        basis = abs(self.basis) if absolute else self.basis
        if not self.is_sparse:
            return basis @ costs
        flat = costs.swapaxes(0, 1).reshape(costs.shape[1], -1)
        return (basis @ flat).reshape(len(self.pivots), len(costs), costs.shape[2]).swapaxes(0, 1)

    @cached_property
    def _non_pivots(self) -> tuple[sparse.csr_array, Callable[[Array], Array]]:
        """The non-pivot columns E of a sparse basis, and a function that solves systems in ``I + EᵀE``."""
        basis = sparse.csr_array(self.basis)
        others = basis[:, np.setdiff1d(basis.indices, self.pivots)]
        gram = sparse.csc_matrix(sparse.eye(others.shape[1]) + others.T @ others)
        return others, splu(gram).solve if others.shape[1] else np.asarray

    def orthogonal(self, reduced: Array) -> Array:
        """(N, r) factors on a sparse basis, which give the costs within the span that have these ``reduced`` costs."""
        others, solve = self._non_pivots
        return reduced - (others @ solve(others.T @ reduced.T)).T

    def within(self, costs: Array) -> Array:
        """(N, d) the orthogonal projections of ``costs`` on the span. What is left of them changes no decision."""
        if self.is_sparse:
            return self.orthogonal(costs @ self.basis.T) @ self.basis
        axes = np.linalg.qr((self.basis / abs(self.basis).max(axis=1, keepdims=True, initial=0.0)).T)[0]
        return costs @ axes @ axes.T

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
    has_levels = False
    """Whether a point can add any one vector to the reduced costs of all samples."""

    def __init__(self, layout: Layout, span: Span) -> None:
        self.layout, self.span = layout, span

    def take(self: Self, samples: Array) -> Self:
        """The same coordinates, for ``samples`` alone."""
        taken = copy.copy(self)
        taken.layout, taken.error = self.layout.take(samples), self.error[samples]
        return taken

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
        """A row for ``usage`` (d,) in Fractions, from the unscaled data, in some basis that all such rows share."""

    @abstractmethod
    def rank_bound(self, samples: int, directions: int) -> int:
        """The largest rank of rows for this many samples, and directions of this rank."""

    @property
    @abstractmethod
    def reduction(self) -> Array:
        """``reduce`` as a (q, weights) matrix."""

    @property
    def sparse_reduction(self) -> sparse.csr_array:
        """The same, for when the weights are thousands."""
        return sparse.csr_array(self.reduction)
