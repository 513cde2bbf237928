"""The presolve: from a layout and a region to the fewest, well-scaled coordinates that training needs.

A vector w of the region is represented by the ray of (w, 1), so that all rows are homogeneous. The equations are
eliminated. What is left splits into *deciding* directions, which can change a decision, and *idle* ones, which cannot.
An inequality that an idle direction can always satisfy restricts no decision, and is dropped. Idle directions are kept
only if a remaining inequality uses them.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span, as_fractions
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.region import DENSE_SIZE, Region
from pyomo_spo.predictors.space import Space

# A coefficient below this, in an inequality of unit length, is rounding noise.
_UNUSED = 1e-11
# Past this many coefficients or pivots, the LP that finds the inequalities to drop takes longer than it saves.
_LOOSENING_SIZE, _LOOSENING_PIVOTS = 200_000, 3000
# An inequality this many natural sizes from the origin is almost parallel to "multiplier ≥ 0", which is bad for the
# LPs. Leaving it out keeps every lower bound true, and the final weights are still repaired to meet it.
_FAR = 1e6
# Weights are put this far inside the dropped inequalities, as a share of the point's length.
_ROOM = 0.1


def presolve(layout: Layout, region: Region, span: Span, observed: Array, known: float) -> Space:
    """The space of the weights in ``region``, for decisions that differ within ``span`` and by ``known`` terms."""
    sizes = np.linalg.norm(observed @ span.basis.T, axis=1)
    coordinates, unit = layout.coordinates(span), float(np.median(sizes) or sizes.max() or known or 1.0)
    if region.is_free and region.size == layout.size:
        return Space(coordinates, unit, known > 0)
    return RegionSpace(coordinates, unit, known > 0, region)


def _loosening(inequalities: Array, reduction: Array, idle: Array) -> tuple[Array, Array]:
    """An ``idle`` direction that adds slack to as many ``inequalities`` as it can, and flags on those.

    It takes slack from none. It is 0 where no such direction is found.
    """
    count, width = inequalities.shape
    nothing = np.zeros(width), np.zeros(count, dtype=bool)
    if not idle.size or np.count_nonzero(inequalities) + np.count_nonzero(reduction) > _LOOSENING_SIZE:
        return nothing
    # The LP is on the weights and not on ``idle``, since only there are its rows sparse.
    matrix = sparse.bmat([[sparse.csr_array(inequalities), -sparse.eye(count)], [sparse.csr_array(reduction), None]])
    sides = 0.0, np.r_[np.full(count, np.inf), np.zeros(len(reduction))]
    bounds = np.r_[np.full(width, -1e4), np.zeros(count)], np.r_[np.full(width, 1e4), np.ones(count)]
    cost = np.r_[np.zeros(width), -np.ones(count)]
    lp = LinearModel(matrix, sides, bounds, cost, simplex_iteration_limit=_LOOSENING_PIVOTS)
    if lp.solve() != "optimal" or not (loose := lp.values[width:] > 0.5).any():
        return nothing
    # The direction must be parallel to the other inequalities up to rounding, and not only to the LP's tolerance.
    _, singular, axes = np.linalg.svd(inequalities[~loose] @ idle)
    parallel = idle @ axes[(singular > _UNUSED).sum() :].T
    rates = inequalities[loose] @ parallel
    shortest = np.linalg.lstsq(rates, np.ones(len(rates)), rcond=1e-4)[0]
    for direction in (shortest, lp.values[:width] @ parallel):
        if (rates @ direction > 0.1).all():
            return parallel @ direction / np.linalg.norm(direction), loose
    return nothing


class RegionSpace(Space):
    """The space of the weights in a region. A point has the deciding coordinates first, and then the idle ones.

    A *free vector* has an entry for each weight that the equations leave free, and last the multiplier. These matrices
    lead from one form to the next::

        (weights, 1)  ←_basis─  free vector  ←_lift─  point  ─_embedding→  full point
                                free vector  ─_forward→  point

    ``_embedding`` is None where the deciding coordinates are a full point already.

    The cone has an interior, so every tie that can be broken within the region can be broken by a small step.
    """

    def __init__(self, coordinates: Coordinates, unit: float, has_known_terms: bool, region: Region) -> None:
        interior = region.interior
        # Without known terms only the region sets the scale, so lengths are counted in the size of its centre.
        zoom = 1.0 if has_known_terms else float(np.linalg.norm(interior.centre / region.scale) + interior.depth) or 1.0
        super().__init__(coordinates, unit * zoom, has_known_terms)
        self.region = region
        natural = sparse.diags(1 / np.r_[region.scale * zoom, 1.0]) @ interior.subspace
        self._lengths = np.sqrt(np.asarray(natural.multiply(natural).sum(axis=0))).ravel()
        self._basis = sparse.csr_array(interior.subspace @ sparse.diags(1 / self._lengths))
        self._set_inequalities(self._choose_coordinates(self._near_inequalities()))
        inner = self.point(interior.centre)
        self.inner = inner / (np.linalg.norm(inner) or 1.0)

    def _near_inequalities(self) -> Array:
        """Unit rows on a free vector: the inequalities that are not too far, and last that of the multiplier."""
        multiplier = sparse.eye(1, self.region.size + 1, self.region.size)
        on_weights = sparse.csr_array(sparse.vstack([self.region.interior.inequalities, multiplier]))
        rows = (on_weights @ self._basis).toarray()
        near = np.r_[_FAR * np.linalg.norm(rows[:-1, :-1], axis=1) > rows[:-1, -1], True]
        self._on_weights = on_weights[np.flatnonzero(near)]
        return rows[near] / np.linalg.norm(rows[near], axis=1, keepdims=True)

    def _to_full_point(self) -> sparse.csr_array:
        """The matrix that takes (weights, 1) to a full point."""
        entries = sparse.coo_array(self.coordinates.sparse_reduction)
        values, rows, columns = entries.data / self.unit, entries.row, entries.col
        if self.has_known_terms:
            values, rows, columns = np.r_[values, 1.0], np.r_[rows, self.size - 1], np.r_[columns, self.region.size]
        return sparse.csr_array((values, (rows, columns)), (self.size, self.region.size + 1))

    def _choose_coordinates(self, inequalities: Array) -> Array:
        """Set the matrices between free vectors and points, and return the ``inequalities`` that are not dropped."""
        full = self._to_full_point()
        reduction = full @ self._basis
        magnitude = float(np.linalg.norm((abs(full) @ abs(self._basis)).data))
        width, used = reduction.shape[1], np.flatnonzero((abs(reduction).sum(axis=0) > 0) | inequalities.any(axis=0))
        axes: Any = sparse.csc_array(sparse.eye(width))[:, used]
        self._embedding, self._idle = None, np.zeros((width, 0))
        self._loosening, dropped = np.zeros(width), np.zeros(len(inequalities), dtype=bool)
        if len(used) > DENSE_SIZE:
            # A factorisation would take too long, so each free weight is a coordinate.
            self._lift, self._forward, self._embedding = axes, axes.T, reduction[:, used]
            self.deciding, self.whitened, self.amplification = len(used), 0, magnitude
        else:
            reduction = reduction.toarray()
            self._split(reduction, magnitude, axes.toarray())
            self._loosening, dropped = _loosening(inequalities, reduction, self._idle)
            self.whitened = min(self.whitened, self.deciding)
            self._keep_idle(inequalities[~dropped])
        self._dropped, self._on_weights = inequalities[dropped], self._on_weights[np.flatnonzero(~dropped)]
        self.strict = not dropped[-1]
        self.size = self._lift.shape[1]
        return inequalities[~dropped]

    def _set_inequalities(self, inequalities: Array) -> None:
        """Store ``inequalities`` on a free vector as unit rows on a point."""
        rows = inequalities @ self._lift
        on_idle = rows[:, self.deciding :]
        on_idle[abs(on_idle) <= _UNUSED / 1000] = 0.0
        lengths = np.linalg.norm(rows, axis=1)
        stretch = np.sqrt((self._lift**2).sum(axis=0).max(initial=0.0))
        self.amplification += self._lift.shape[0] * float(stretch / lengths.min(initial=np.inf))
        self.inequalities = rows / lengths[:, None]

    def _split(self, reduction: Array, magnitude: float, axes: Array) -> None:
        """Split the free vectors along ``axes`` into deciding coordinates and orthonormal idle directions."""
        left, singular, right = np.linalg.svd(reduction @ axes)
        # Equations may take directions away, and leave only the rounding noise of the terms that cancel in them.
        noise = ROUNDING * np.sqrt(axes.shape[1]) * magnitude
        self.deciding = rank = int((singular > noise).sum()) if self.region.interior.has_equations else len(singular)
        self._idle = axes @ right[rank:].T
        left, singular, right = left[:, :rank], singular[:rank], right[:rank] @ axes.T
        if rank == len(reduction):
            self._lift, self._forward = right.T / singular @ left.T, reduction
        else:
            self._lift, self._forward, self._embedding = right.T / singular, singular[:, None] * right, left
            self.amplification += noise / ROUNDING / singular.min(initial=np.inf)

    def _keep_idle(self, inequalities: Array) -> None:
        """Append the idle directions that ``inequalities`` use, with coefficients like those of the deciding ones."""
        _, singular, axes = np.linalg.svd(inequalities @ self._idle, full_matrices=False)
        kept = self._idle @ axes[singular > _UNUSED].T
        scale = float(np.median(np.linalg.norm(inequalities @ self._lift, axis=1))) if kept.size else 1.0
        scale = float(np.clip(scale, 1e-3, 1e3)) if scale > _UNUSED else 1.0
        self._lift, self._forward = np.hstack([self._lift, kept * scale]), np.vstack([self._forward, kept.T / scale])

    def expand(self, point: Array) -> Array:
        return point[: self.deciding] if self._embedding is None else self._embedding @ point[: self.deciding]

    def contract(self, rows: Array) -> Array:
        contracted = np.zeros((*rows.shape[:-1], self.size))
        contracted[..., : self.deciding] = rows if self._embedding is None else rows @ self._embedding
        return contracted

    def rows(self, samples: Array, directions: Array, known: Array) -> Array:
        rows = self.contract(super().rows(samples, directions, known))
        if self._embedding is not None:
            # Two decisions that the equations make tie must not be told apart by rounding.
            noise = abs(directions).sum(axis=1) * self.error[samples] + ROUNDING * self.amplification * abs(known)
            rows[np.linalg.norm(rows, axis=1) <= noise] = 0.0
        return rows

    def point(self, weights: Array) -> Array:
        return self._forward @ (np.r_[weights, 1.0][self.region.interior.free] * self._lengths)

    def weights(self, point: Array) -> Array:
        free = self._lift @ point
        if len(self._dropped):
            needed = (-self._dropped @ free / (self._dropped @ self._loosening)).max()
            free = free + (needed + _ROOM * (np.linalg.norm(free) or 1.0)) * self._loosening
        vector = self._basis @ free
        return self.region.repair(vector[:-1] / vector[-1] if vector[-1] > 0 else self.region.interior.centre)

    def idle_directions(self) -> Array:
        """(size of the region + 1, m) the homogeneous directions that keep the equations and change no decision."""
        unused = np.flatnonzero(~((abs(self._lift).sum(axis=1) > 0) | self._idle.any(axis=1)))
        return np.hstack([self._basis @ self._idle, self._basis[:, unused].toarray()])

    def exact_rows(self, samples: list[int], directions: list[Array], inequalities: Array) -> list[list[Fraction]]:
        basis, layout = self.region.interior.exact_subspace, self.coordinates.layout
        if not len(inequalities) and not self.region.interior.has_equations:
            return super().exact_rows(samples, directions, inequalities)
        ways = np.array(directions, dtype=object)
        rows = np.zeros((len(ways) + len(inequalities), self.region.size + 1), dtype=object)
        exact = replace(layout, features=as_fractions(layout.features[samples]))
        rows[: len(ways), : layout.size], rows[: len(ways), -1] = exact.gradients(ways[:, :-1]), ways[:, -1]
        rows[len(ways) :] = as_fractions(self._on_weights[inequalities].toarray())
        return [
            [sum((row[k] * value for k, value in vector.items() if row[k]), Fraction(0)) for vector in basis]
            for row in rows.tolist()
        ]
