"""The LP that minimises a sum of convex, piecewise linear losses over the pieces found so far."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.training.baselines.surrogate import Surrogate

# A direction that moves no standardised loss by more than this share of the most effective one is left alone.
_IDLE = 1e-9
# Random gradients beyond the number of weights, which make it all but certain that they span every gradient.
_SPARE_PROBES = 10
# HiGHS's default of 1e-7 would hide the last pieces, which are violated by less than that.
_FEASIBILITY = 1e-9


def _effective(surrogate: Surrogate) -> tuple[Array, Array]:
    """Entries of a point that suffice to reach any losses, and orthonormal rows that span the moves that matter."""
    scaling, rng = surrogate.scaling, np.random.default_rng(0)
    count, rows = len(scaling.sizes), np.arange(len(surrogate.decider))
    if surrogate.penalties.any() or not scaling.region.is_free:
        return np.arange(count), np.eye(count)
    directions = sparse.csr_array(surrogate.decider.directions()).toarray()
    directions = directions / np.linalg.norm(directions * scaling.unit, axis=1, keepdims=True)
    slopes = (rng.normal(size=(len(rows), len(directions))) @ directions for _ in range(count + _SPARE_PROBES))
    triangle, order = linalg.qr([scaling.pullback(each, rows) for each in slopes], mode="r", pivoting=True)
    sizes = abs(triangle.diagonal())
    rank = int((sizes > _IDLE * max(sizes[0], 1.0)).sum())
    return np.sort(order[:rank]), np.linalg.qr(triangle[:rank, np.argsort(order)].T)[0].T


class Planes:
    """Its columns are the move from ``origin``, each sample's loss, and each penalised entry's square."""

    def __init__(self, surrogate: Surrogate, origin: Array) -> None:
        self._surrogate, self._origin = surrogate, origin
        self._free, self._basis = _effective(surrogate)
        self._penalised = np.flatnonzero(surrogate.penalties)
        self._touches = np.zeros((1, len(self._penalised)))
        self._seen: set[tuple[int, bytes]] = set()
        # The costs are multiplied by N, so that the solver's tolerances mean the same for any number of samples.
        self._count = len(surrogate.decider)
        cost = np.r_[np.zeros(len(self._free)), surrogate.scaling.samples.shares, surrogate.penalties[self._penalised]]
        self._width = len(cost)
        self._model = LinearModel(
            np.zeros((0, self._width)),
            (0.0, 0.0),
            (0.0, np.inf),
            cost * self._count,
            primal_feasibility_tolerance=_FEASIBILITY,
            presolve="off",
        )
        if not surrogate.scaling.is_box:
            rows, sides = surrogate.scaling.rows()
            padding = sparse.csr_array((rows.shape[0], self._width - len(self._free)))
            self._model.add_rows(sparse.hstack([rows, padding]), *(sides - rows @ origin))

    def add(self, point: Array, losses: Array, slopes: Array) -> int:
        """Add the pieces that touch at ``point``, given ``losses`` (N,) and their ``slopes`` (N, d); count the new."""
        surrogate, move = self._surrogate, point - self._origin
        keys = [(n, slopes[n].tobytes()) for n in np.flatnonzero(losses > 0).tolist()]
        rows = np.array([key[0] for key in keys if key not in self._seen], dtype=int)
        self._seen.update(keys)
        gradients = surrogate.scaling.gradients(slopes[rows], rows) / surrogate.unit
        self._add_rows(gradients, rows, losses[rows] / surrogate.unit - gradients @ move)
        # A tangent misses a square by the squared distance from where it touches.
        missed = np.flatnonzero(((self._touches - point[self._penalised]) ** 2).min(axis=0) > _FEASIBILITY)
        entries = self._penalised[missed]
        self._touches = np.vstack([self._touches, self._touches[-1]])
        self._touches[-1, missed] = point[entries]
        tangents = 2 * point * (entries[:, None] == np.arange(len(point)))
        self._add_rows(tangents, self._count + missed, point[entries] ** 2 - tangents @ move)
        return len(rows) + len(entries)

    def _add_rows(self, gradients: Array, owners: Array, heights: Array) -> None:
        shape = len(owners), self._width - len(self._free)
        above = sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)), shape=shape)
        self._model.add_rows(sparse.hstack([sparse.csr_array(-gradients[:, self._free]), above]), heights, np.inf)

    def minimise(self, middle: Array, radius: float, budget: Budget) -> tuple[Array, float] | None:
        """The best point within ``radius`` of ``middle``, and a bound on the scores there. None if HiGHS stops."""
        lower, upper = (
            np.clip(middle + side, *self._surrogate.scaling.box) - self._origin for side in (-radius, radius)
        )
        self._model.set_bounds(lower[self._free], upper[self._free], np.arange(len(self._free)))
        if self._model.solve(budget.left) != "optimal":
            return None
        point = self._origin.copy()
        point[self._free] += self._model.values[: len(self._free)]
        return point, self._model.objective / self._count

    def nearest(self, point: Array, anchor: Array) -> Array:
        """The point nearest ``anchor`` that has the score of ``point``."""
        return anchor + self._basis @ (point - anchor) @ self._basis
