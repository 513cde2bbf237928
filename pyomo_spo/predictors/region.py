"""The allowed weights: a polyhedron of bounds, fixed values and linear rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import daqp
import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.interior import TOLERANCE, Interior, find_interior

DENSE_SIZE = 1500
"""Past this many free weights a dense factorisation takes seconds, so projection and presolve do without."""

# Added to the scaled Gram matrix, so that directions which change no prediction stay near their target.
_RIDGE = 1e-8
# The most directions² × inequalities of the dense QP. It cannot be interrupted, and then takes under a second.
_MOST_WORK = 5e8
# DAQP's code for an equation, and its stand-in for an open side.
_EQUATION, _OPEN = 5, 1e30


@dataclass(frozen=True, eq=False)
class Region:
    """The vectors w within ``bounds`` that have ``rows @ w`` within ``sides``.

    A vector holds a layout's weights, and after them any auxiliary variables that the rows use.
    """

    bounds: Array
    """(2, size) lower and upper, infinite where open."""
    rows: sparse.csr_array
    sides: Array
    """(2, rows)"""
    scale: Array
    """(size,) the natural size of each entry, which makes tolerances independent of the user's units."""
    names: Sequence[str] = ()
    """For messages: each entry, and then each row. Only a region that may be empty needs them."""

    @classmethod
    def box(cls, bounds: Array, scale: Array) -> Region:
        """The region with ``bounds`` and no rows."""
        return cls(bounds, sparse.csr_array((0, len(scale))), np.zeros((2, 0)), scale)

    @classmethod
    def free(cls, size: int) -> Region:
        """The region that allows all weights."""
        return cls.box(np.full((2, size), [[-np.inf], [np.inf]]), np.ones(size))

    @property
    def size(self) -> int:
        """The length of a vector."""
        return len(self.scale)

    @cached_property
    def is_free(self) -> bool:
        """Whether every vector is allowed."""
        return self.bounds_only(0)

    def bounds_only(self, count: int) -> bool:
        """Whether it has nothing but bounds on the first ``count`` entries."""
        return not self.rows.shape[0] and not np.isfinite(self.bounds[:, count:]).any()

    @cached_property
    def interior(self) -> Interior:
        """Its equations, its inequalities and a point well inside them. Raises EmptyRegion."""
        rows = sparse.csr_array(sparse.vstack([sparse.eye(self.size), self.rows]))
        return find_interior(rows, np.hstack([self.bounds, self.sides]), self.scale, self.names)

    def check(self) -> None:
        """Raise EmptyRegion, which names the rows that contradict each other, unless some vector is allowed."""
        _ = self.interior

    def leading(self, count: int) -> tuple[Region, Array]:
        """The bounds of the first ``count`` entries and the rows that use no others; and flags on those rows."""
        kept = np.diff(self.rows[:, count:].indptr) == 0
        rows = self.rows[np.flatnonzero(kept)][:, :count]
        return Region(self.bounds[:, :count], rows, self.sides[:, kept], self.scale[:count]), kept

    def only(self, kept: Array) -> Region:
        """The region of the entries flagged ``kept``, with all others at 0."""
        return Region(self.bounds[:, kept], self.rows[:, np.flatnonzero(kept)], self.sides, self.scale[kept])

    def around(self, mask: Array) -> Region:
        """The bounds and rows on the entries flagged ``mask``, with all other entries free."""
        kept = np.flatnonzero(abs(self.rows) @ mask.astype(float))
        bounds = np.where(mask, self.bounds, [[-np.inf], [np.inf]])
        return replace(self, bounds=bounds, rows=self.rows[kept], sides=self.sides[:, kept], names=())

    def contains(self, weights: Array) -> bool:
        """Whether ``weights`` meet the bounds exactly, and the rows up to rounding."""
        values, slack = self.rows @ weights, TOLERANCE * (abs(self.rows) @ abs(weights))
        within = (self.sides[0] - slack <= values) & (values <= self.sides[1] + slack)
        return bool(within.all() and (np.clip(weights, *self.bounds) == weights).all())

    def repair(self, weights: Array) -> Array:
        """Allowed weights: ``weights``, clipped, put on the equations, and moved towards the centre as needed."""
        weights = np.clip(weights, *self.bounds)
        if not self.rows.shape[0]:
            return weights
        interior = self.interior
        point, centre = interior.snap(weights), interior.snap(interior.centre)
        slack, room = interior.inequalities @ point, interior.inequalities @ centre
        if (broken := slack < 0).any():
            # A little further than the inequality, so that rounding leaves the point on its right side.
            share = 1.001 * (slack / np.where(broken, slack - room, np.inf)).max() + 1e-15
            point = interior.snap((point + min(share, 1.0) * (centre - point))[:-1])
        return np.clip(point[:-1], *self.bounds)

    def project(self, weights: Array, gram: Callable[[], Array]) -> Array:
        """The allowed vector nearest to a layout's ``weights``, in the norm of the matrix that ``gram`` returns."""
        target = np.r_[weights, np.zeros(self.size - len(weights))]
        if self.contains(target) or self.interior.subspace.shape[1] > DENSE_SIZE:
            return self.repair(target)
        nearest = self.nearest(target, gram(), self.interior.subspace.toarray())
        return self.repair(target) if nearest is None else nearest

    def nearest(self, target: Array, gram: Array, directions: Array, least: float = -np.inf) -> Array | None:
        """The allowed vector nearest to ``target`` in the span of ``directions`` (size + 1, m). None on failure.

        The directions are homogeneous and keep the equations. The factor on the first is at least ``least``.
        """
        if directions.shape[1] ** 2 * self.interior.inequalities.shape[0] > _MOST_WORK:
            return None
        scale, count = np.r_[self.scale, 1.0], len(gram)
        lengths = np.linalg.norm(directions / scale[:, None], axis=0)
        basis, goal = directions / scale[:, None] / lengths, np.r_[target, 1.0] / scale
        metric = np.zeros((len(scale), len(scale)))
        metric[:count, :count] = gram * np.outer(scale[:count], scale[:count])
        metric = metric / (metric.max() or 1.0) + np.diag(np.r_[np.full(self.size, _RIDGE), 1.0])
        inequalities = self.interior.inequalities @ (basis * scale[:, None])
        sizes = np.linalg.norm(inequalities, axis=1)
        rows = np.vstack([basis[-1], np.eye(1, len(lengths)), inequalities[sizes > 0] / sizes[sizes > 0, None]])
        lower, upper, kinds = np.zeros(len(rows)), np.full(len(rows), _OPEN), np.zeros(len(rows), dtype=np.intc)
        # The first row keeps the homogeneous coordinate at 1.
        lower[0], upper[0], kinds[0] = 1.0, 1.0, _EQUATION
        lower[1] = max(least * lengths[0], -_OPEN)
        hessian, gradient = basis.T @ metric @ basis, -basis.T @ (metric @ goal)
        factors, _, status, _ = daqp.solve(hessian, gradient, rows, upper, lower, kinds, primal_tol=1e-11)
        if status <= 0 or not np.isfinite(factors).all():
            return None
        point = basis @ factors * scale
        return self.repair(point[:-1] / point[-1]) if point[-1] > 0 else None
