"""The units in which a program's rows and continuous variables suit a solver, whatever the user's units are.

A solver's tolerances are absolute. So the logarithms of the coefficients are brought near 0 by least squares
(Curtis and Reid, 1972). That leaves the overall size of the quantities open, and *anchors* settle it: the bounds, the
rows' sides and the coefficients of integers. Where these lie far apart, the small ones count, and the large ones are
taken to be loose. A *height* is the binary logarithm of an anchor in the fitted units.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from pyomo_spo.core.tolerances import LEFT_OVER
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices

# A program whose numbers all lie within these ranges keeps the user's units.
_PLAIN_COEFFICIENTS, _PLAIN_SIDES = (1e-3, 1e4), (1e-4, 1e5)
# Tiny sides are stray up to this share of all sides.
_STRAY = 0.1
# In binary digits: the range of the anchors that count, and how far below 1 the least of them may end.
_WINDOW, _LEAST = 20.0, 4.0
USUAL_SIZE = 2.0**11
"""The largest anchors end near this, so that a tolerance of 1e-9 is twelve digits below them."""
# Anchors only keep units from drifting along a chain of rows, so they weigh little beside the coefficients.
_ANCHOR_WEIGHT = 0.03


@dataclass(frozen=True)
class Units:
    """The size that is called 1, for each variable and each row. They are powers of two, so that scaling is exact."""

    variables: Array
    rows: Array
    plain: bool = False
    """Whether the program suits a solver as it is."""
    coarser: bool = False
    """Whether some numbers are so large that they were taken to be loose. The next level counts them."""

    @classmethod
    def of(cls, matrices: Matrices, level: int = 0) -> Units:
        """The units of ``matrices``. Each ``level`` passes over the smallest numbers of the one before."""
        count, width = matrices.rows.shape
        if are_plain(matrices.rows.data[None], np.concatenate([*matrices.bounds, *matrices.row_bounds])[None])[0]:
            return cls(np.ones(width), np.ones(count), plain=True)
        digits, coarser = _fit(matrices, level)
        units = np.exp2(digits.round())
        return cls(np.where(matrices.integer, 1.0, units[:width]), units[width:], coarser=coarser)

    def scale(self, matrices: Matrices) -> Matrices:
        """``matrices`` in these units. A decision of the result, times ``variables``, is one of the original."""
        if self.plain:
            return matrices
        rows, usage = matrices.rows.copy(), matrices.usage.copy()
        rows.data *= self.variables[rows.indices] / self.rows[matrices.owners]
        usage.data *= self.variables[usage.indices]
        return replace(
            matrices,
            rows=rows,
            row_bounds=tuple(np.array(matrices.row_bounds) / self.rows),
            bounds=tuple(np.array(matrices.bounds) / self.variables),
            usage=usage,
            known=matrices.known * self.variables,
            row_units=self.rows,
        )


def are_plain(entries: Array, sides: Array) -> Array:
    """Flags on the programs that suit a solver as they are. Both arrays have a row for each program, or one for all."""

    def within(values: Array, least: float, most: float) -> Array:
        sizes = np.where(np.isfinite(values), abs(values), 0.0).reshape(len(values), -1)
        largest = sizes.max(axis=1, initial=0.0)
        smallest = sizes.min(axis=1, where=sizes > LEFT_OVER * largest[:, None], initial=least)
        return (least <= smallest) & (largest <= most)

    return within(entries, *_PLAIN_COEFFICIENTS) & within(sides, *_PLAIN_SIDES)


def without_stray_sides(sides: Array) -> Array:
    """``sides`` (programs, ...) with 0 for the tiny ones where those are few, as when a forecast is near 0."""
    sizes, axes = np.where(np.isfinite(sides), abs(sides), 0.0), tuple(range(1, sides.ndim))
    tiny = (sizes > 0) & (sizes < _PLAIN_SIDES[0])
    are_few = tiny.sum(axis=axes, keepdims=True) <= _STRAY * (sizes > 0).sum(axis=axes, keepdims=True)
    return np.where(tiny & are_few, 0.0, sides)


def _extreme(function: np.ufunc, groups: Array, values: Array, count: int, start: float) -> Array:
    """The least or the largest of ``start`` and the ``values`` in each of ``count`` groups."""
    result = np.full(count, start)
    function.at(result, groups, values)
    return result


def _fit(matrices: Matrices, level: int) -> tuple[Array, bool]:
    """The binary logarithms of the variables' units and then the rows'; and whether an anchor was too large."""
    # The nodes of a graph are the variables and then the rows. Each coefficient of a continuous variable links two.
    count, width = matrices.rows.shape
    nodes = width + count
    rows, columns = width + matrices.owners, matrices.rows.indices
    sizes, whole = abs(matrices.rows.data), matrices.integer[columns]
    ends = np.r_[rows[~whole], columns[~whole]]
    largest = _extreme(np.maximum, ends, np.tile(sizes[~whole], 2), nodes, 0.0)
    linked = ~whole & (sizes > LEFT_OVER * np.minimum(largest[rows], largest[columns]))
    # For each link, the row's logarithm less the variable's should be the coefficient's.
    links = np.tile(np.arange(linked.sum()), 2), np.r_[rows[linked], columns[linked]]
    # A csr_matrix chooses 32-bit indices, which the graph routines of SciPy 1.11 need.
    incidence = sparse.csr_matrix((np.repeat([1.0, -1.0], linked.sum()), links), shape=(linked.sum(), nodes))
    laplacian, pull = incidence.T @ incidence, incidence.T @ np.log2(sizes[linked])
    parts, part_of = connected_components(laplacian)

    sides = abs(np.hstack([np.where(matrices.integer, 0.0, matrices.bounds), matrices.row_bounds]))
    places, values = np.r_[np.tile(np.arange(nodes), 2), rows[whole]], np.r_[sides.ravel(), sizes[whole]]
    real = np.isfinite(values) & (values > 0)
    places, anchors, owners = places[real], np.log2(values[real]), part_of[places[real]]

    weights = np.bincount(places, minlength=nodes) * _ANCHOR_WEIGHT + 1e-9
    factors = splu(sparse.csc_matrix(laplacian + sparse.diags(weights)))

    def solve(targets: Array) -> Array:
        return factors.solve(pull + _ANCHOR_WEIGHT * np.bincount(places, targets, nodes))

    heights = anchors - solve(anchors)[places]
    # A side is left over from rounding if it is tiny beside the sides of equations, which cannot be loose.
    exact = np.r_[np.zeros(width, dtype=bool), np.equal(*matrices.row_bounds)][places]
    floor = _extreme(np.maximum, owners[exact], heights[exact], parts, -np.inf) + np.log2(LEFT_OVER)
    for _ in range(level + 1):
        above = heights > floor[owners]
        least = _extreme(np.minimum, owners[above], heights[above], parts, np.inf)
        counted = above & (heights <= least[owners] + _WINDOW)
        loose = _extreme(np.maximum, owners, heights, parts, -np.inf) > least + _WINDOW
        floor = np.where(loose, least + _WINDOW, floor)
    # The other anchors are moved to the usual height, where they still keep a chain from drifting.
    usual = np.bincount(owners, heights * counted, parts) / np.maximum(np.bincount(owners, counted, parts), 1)
    digits = solve(np.where(counted, anchors, anchors - heights + usual[owners]))
    heights = (anchors - digits[places])[counted]
    low, high = (_extreme(f, owners[counted], heights, parts, 0.0) for f in (np.minimum, np.maximum))
    return digits + np.minimum(high - np.log2(USUAL_SIZE), low + _LEAST)[part_of], bool(loose.any())
