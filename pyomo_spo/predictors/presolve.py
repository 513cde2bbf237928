"""The presolve: from a layout and a region to the fewest, well-scaled coordinates that training needs.

A vector w of the region stands as the ray of (w, 1), so that all its rows are homogeneous. The equations are solved,
and what is left splits into *deciding* directions, which change a decision, and *idle* ones. An inequality that an idle
direction can always satisfy restricts no decision and is dropped. Idle directions stay only where an inequality uses them.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.ties import ROUNDING
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span, as_fractions
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.region import DENSE_SIZE, Region
from pyomo_spo.predictors.space import Space

# An inequality of unit length that uses an idle direction by less than this does so through rounding alone.
_UNUSED = 1e-11
# Past this many coefficients or pivots, the LP that finds the inequalities to drop takes longer than it saves.
_LOOSENING_SIZE, _LOOSENING_PIVOTS = 200_000, 3000
# An inequality this many natural sizes away is all but parallel to the multiplier's, and would only confuse the LPs. Leaving
# it out keeps every bound true, and the weights are still put within it.
_FAR = 1e6
# From this many free weights on, an LP over dense inequalities is markedly slower than one over sparse inequalities.
_MANY = 40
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
    """A direction among ``idle`` that loosens as many ``inequalities`` as it can and tightens none; and flags on those."""
    (count, width), size = inequalities.shape, np.count_nonzero(inequalities) + np.count_nonzero(reduction)
    if idle.size and size <= _LOOSENING_SIZE:
        # The LP is on the weights and not on ``idle``, since only there are its rows sparse.
        matrix = sparse.bmat(
            [[sparse.csr_array(inequalities), -sparse.eye(count)], [sparse.csr_array(reduction), None]]
        )
        sides = 0.0, np.r_[np.full(count, np.inf), np.zeros(len(reduction))]
        bounds = np.r_[np.full(width, -1e4), np.zeros(count)], np.r_[np.full(width, 1e4), np.ones(count)]
        lp = LinearModel(
            matrix, sides, bounds, np.r_[np.zeros(width), -np.ones(count)], simplex_iteration_limit=_LOOSENING_PIVOTS
        )
        if lp.solve() == "optimal" and (loose := lp.values[width:] > 0.5).any():
            # The shortest such direction, parallel to the other inequalities up to rounding and not to the LP's tolerance.
            _, singular, axes = np.linalg.svd(inequalities[~loose] @ idle)
            parallel = idle @ axes[(singular > _UNUSED).sum() :].T
            rates = inequalities[loose] @ parallel
            for mix in (np.linalg.lstsq(rates, np.ones(len(rates)), rcond=1e-4)[0], lp.values[:width] @ parallel):
                if (rates @ mix > 0.1).all():
                    return parallel @ mix / np.linalg.norm(mix), loose
    return np.zeros(width), np.zeros(count, dtype=bool)


class RegionSpace(Space):
    """The space of the weights in a region. A point has the deciding coordinates first, and then the idle ones.

    A *mix* has an entry for each free weight, and last the multiplier. The matrices lead from one form to the next::

        weights, with a 1  ←_mix─  mix  ←_lift─  point  ─_embedding→  full point
                                   mix  ─_forward→  point

    ``_embedding`` is None where the deciding coordinates are a full point already.

    The cone has an interior, so every tie that can be broken within the region can be broken by a small step.
    """

    def __init__(self, coordinates: Coordinates, unit: float, has_known_terms: bool, region: Region) -> None:
        interior = region.interior
        # Without known terms only the region sets the scale, so lengths are counted in the size of its centre.
        zoom = 1.0 if has_known_terms else float(np.linalg.norm(interior.centre / region.scale) + interior.depth) or 1.0
        super().__init__(coordinates, unit * zoom, has_known_terms)
        self.region = region
        own = sparse.coo_array(coordinates.sparse_reduction)
        places = [*own.row, *[coordinates.size] * has_known_terms], [*own.col, *[region.size] * has_known_terms]
        full = sparse.csr_array(
            (np.r_[own.data / self.unit, [1.0] * has_known_terms], places), (self.size, region.size + 1)
        )
        natural = sparse.diags(1 / np.r_[region.scale * zoom, 1.0]) @ interior.subspace
        self._lengths = np.sqrt(np.asarray(natural.multiply(natural).sum(axis=0))).ravel()
        self._mix = sparse.csr_array(interior.subspace @ sparse.diags(1 / self._lengths))
        self._sides = sparse.csr_array(
            sparse.vstack([interior.inequalities, sparse.eye(1, region.size + 1, region.size)])
        )
        inequalities = (self._sides @ self._mix).toarray()
        near = np.r_[_FAR * np.linalg.norm(inequalities[:-1, :-1], axis=1) > inequalities[:-1, -1], True]
        self._sides, inequalities = self._sides[np.flatnonzero(near)], inequalities[near]
        inequalities /= np.linalg.norm(inequalities, axis=1, keepdims=True)
        reduction, magnitude = full @ self._mix, float(np.linalg.norm((abs(full) @ abs(self._mix)).data))
        used = (abs(reduction).sum(axis=0) > 0) | inequalities.any(axis=0)
        axes: Any = sparse.csc_array(sparse.eye(len(used)))[:, np.flatnonzero(used)]
        self._embedding, self._idle = None, np.zeros((len(used), 0))
        self._way, dropped = np.zeros(len(used)), np.zeros(len(inequalities), dtype=bool)
        if used.sum() <= DENSE_SIZE:
            reduction, axes = reduction.toarray(), axes.toarray()
            self._split(reduction, magnitude, axes)
            self._way, dropped = _loosening(inequalities, reduction, self._idle)
        self._dropped, self._kept, self.strict = inequalities[dropped], np.flatnonzero(~dropped), not dropped[-1]
        inequalities = inequalities[~dropped]
        if used.sum() > DENSE_SIZE or len(inequalities) >= used.sum() > _MANY:
            # The inequalities use every direction, so nothing would be saved. On the weights' own axes they stay sparse.
            self._lift, self._forward, self._embedding = axes, axes.T, reduction[:, np.flatnonzero(used)]
            self.deciding, self.whitened, self.amplification = axes.shape[1], 0, magnitude
        else:
            self.whitened = min(self.whitened, self.deciding)
            self._keep_idle(inequalities)
        self.size, self.inequalities = self._lift.shape[1], inequalities @ self._lift
        self.inequalities[:, self.deciding :] *= abs(self.inequalities[:, self.deciding :]) > _UNUSED / 1000
        lengths, stretch = (
            np.linalg.norm(self.inequalities, axis=1),
            np.sqrt((self._lift**2).sum(axis=0).max(initial=0.0)),
        )
        self.amplification += len(used) * float(stretch / lengths.min(initial=np.inf))
        self.inequalities /= lengths[:, None]
        inner = self.point(interior.centre)
        self.inner = inner / (np.linalg.norm(inner) or 1.0)

    def _split(self, reduction: Array, magnitude: float, axes: Array) -> None:
        """Split the mixes along ``axes`` into deciding coordinates and orthonormal idle directions."""
        left, singular, right = np.linalg.svd(reduction @ axes)
        # Equations may take directions away, and leave only the rounding noise of the terms that cancel in them.
        noise = ROUNDING * np.sqrt(axes.shape[1]) * magnitude
        self.deciding = rank = int((singular > noise).sum()) if len(axes) <= self.region.size else len(singular)
        left, singular, right, self._idle = (
            left[:, :rank],
            singular[:rank],
            right[:rank] @ axes.T,
            axes @ right[rank:].T,
        )
        if rank == len(reduction):
            self._lift, self._forward = right.T / singular @ left.T, reduction
        else:
            self._lift, self._forward, self._embedding = right.T / singular, singular[:, None] * right, left
            self.amplification += noise / ROUNDING / singular.min(initial=np.inf)

    def _keep_idle(self, inequalities: Array) -> None:
        """Append the idle directions that ``inequalities`` use, scaled to move them about as much as the deciding ones do."""
        _, singular, axes = np.linalg.svd(inequalities @ self._idle, full_matrices=False)
        kept = self._idle @ axes[singular > _UNUSED].T
        reach = float(np.median(np.linalg.norm(inequalities @ self._lift, axis=1))) if kept.size else 1.0
        reach = float(np.clip(reach, 1e-3, 1e3)) if reach > _UNUSED else 1.0
        self._lift, self._forward = np.hstack([self._lift, kept * reach]), np.vstack([self._forward, kept.T / reach])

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
        mix = self._lift @ point
        if len(self._dropped):
            needed = (-self._dropped @ mix / (self._dropped @ self._way)).max()
            mix = mix + (needed + _ROOM * (np.linalg.norm(mix) or 1.0)) * self._way
        vector = self._mix @ mix
        return self.region.repair(vector[:-1] / vector[-1] if vector[-1] > 0 else self.region.interior.centre)

    def idle_directions(self) -> Array:
        """(size of the region + 1, m) the homogeneous directions that keep the equations and change no decision."""
        unused = np.flatnonzero(~((abs(self._lift).sum(axis=1) > 0) | self._idle.any(axis=1)))
        return np.hstack([self._mix @ self._idle, self._mix[:, unused].toarray()])

    def exact_rows(self, samples: list[int], directions: list[Array], inequalities: Array) -> list[list[Fraction]]:
        basis, layout = self.region.interior.exact_subspace, self.coordinates.layout
        if not len(inequalities) and len(basis) > self.region.size:
            return super().exact_rows(samples, directions, inequalities)
        ways = np.array(directions, dtype=object)
        rows = np.zeros((len(ways) + len(inequalities), self.region.size + 1), dtype=object)
        exact = replace(layout, features=as_fractions(layout.features[samples]))
        rows[: len(ways), : layout.size], rows[: len(ways), -1] = exact.gradients(ways[:, :-1]), ways[:, -1]
        rows[len(ways) :] = as_fractions(self._sides[self._kept[inequalities]].toarray())
        return [
            [sum((row[k] * value for k, value in mix.items() if row[k]), Fraction(0)) for mix in basis]
            for row in rows.tolist()
        ]
