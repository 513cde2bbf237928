"""Bounds by propagation, and each big M lowered to what those bounds leave it to do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.conditioning.units import Units
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import ROUNDING

# A bound travels one row further in each pass.
_MAX_PASSES = 500
# Continuous terms may miss a row by this share, as data that was rounded does.
_GIVE = 1e-9
# Only a bound or an M that is this many times too large is changed.
_LOOSE = 100.0

Cutoff = tuple[Array, float]
"""(variables,) coefficients, and a value that they must not pass."""


def conditioned(matrices: Matrices, units: Units) -> Matrices:
    """``matrices`` as a solver should see them: in ``units``, and tightened."""
    return matrices if units.plain else tighten(units.scale(matrices))


def tighten(matrices: Matrices, cutoff: Cutoff | None = None) -> Matrices:
    """A scaled program with the same decisions and sparsity, with no fixed integer in its rows and no needless M.

    With a ``cutoff``, decisions that pass it may be lost.
    """
    matrices = _without_fixed_integers(matrices)
    given, implied = np.array(matrices.bounds), _implied_bounds(matrices, cutoff)
    if not (implied[0] <= implied[1]).all():
        # The solver says that it is infeasible.
        return matrices
    # A continuous bound stays clear of all decisions, so that it makes no vertex.
    implied += np.where(matrices.integer, 0.0, 1 + abs(implied) / _LOOSE) * [[-1], [1]]
    used = matrices.integer | (abs(given - np.nan_to_num(implied)) > _LOOSE * abs(implied))
    bounds = np.where(used, implied, given).clip(*given)
    return _lower_big_ms(_without_fixed_integers(replace(matrices, bounds=tuple(bounds))))


def _with_entries(matrices: Matrices, values: Array, row_bounds: Array) -> Matrices:
    rows = sparse.csr_array((values, matrices.rows.indices, matrices.rows.indptr), shape=matrices.rows.shape)
    return replace(matrices, rows=rows, row_bounds=tuple(row_bounds))


def _as_meant(sides: Array, cancelled: Array, units: Array | float) -> Array:
    """``sides`` from which terms of the size ``cancelled`` were taken, as the short decimals within their rounding."""
    noise = ROUNDING / 4 * cancelled * units
    with np.errstate(all="ignore"):
        scale = 10.0 ** -np.ceil(np.log10(4 * noise))
        short = np.round(sides * units * scale) / scale
        return np.where((abs(short - sides * units) <= noise) & (cancelled > _LOOSE * abs(sides)), short / units, sides)


def _without_fixed_integers(matrices: Matrices) -> Matrices:
    """An M that cancels against the side does so here, before a solver adds small terms to it."""
    fixed, rows = matrices.integer & np.equal(*matrices.bounds), matrices.rows
    if not (gone := fixed[rows.indices] & (rows.data != 0)).any():
        return matrices
    values = np.where(fixed, matrices.bounds[0], 0.0)
    sides = _as_meant(np.array(matrices.row_bounds) - rows @ values, abs(rows) @ abs(values), matrices.row_units)
    return _with_entries(matrices, np.where(gone, 0.0, rows.data), sides)


def _implied_bounds(matrices: Matrices, cutoff: Cutoff | None) -> Array:
    """(2, variables) bounds that every decision meets."""
    extra = [] if cutoff is None else [sparse.csr_array(cutoff[0][None])]
    limits = np.r_[matrices.row_bounds[1], -matrices.row_bounds[0], [] if cutoff is None else cutoff[1]]
    entries = sparse.coo_array(sparse.vstack([matrices.rows, -matrices.rows, *extra]))
    kept = np.isfinite(limits[entries.row]) & (entries.data != 0)
    rows, columns, values = entries.row[kept], entries.col[kept], entries.data[kept]
    give = np.where(matrices.integer[columns], ROUNDING, _GIVE)
    # Lower bounds are negated, so that both kinds only fall.
    limited, bounds = (values > 0).astype(int), np.array(matrices.bounds) * [[-1], [1]]

    def total(terms: Array) -> Array:
        return np.bincount(rows, terms, len(limits))[rows]

    for _ in range(_MAX_PASSES):
        relief = abs(values) * bounds[1 - limited, columns]
        endless = np.isinf(relief)
        relief[endless] = 0.0
        error = total(give * abs(relief)) - (give - ROUNDING) * abs(relief) + ROUNDING * abs(limits[rows])
        reach = (limits[rows] + total(relief) - relief + abs(error)) / abs(values)
        before, finite = bounds.copy(), total(endless) == endless
        np.minimum.at(bounds, (limited[finite], columns[finite]), reach[finite])
        bounds[:, matrices.integer] = np.floor(bounds[:, matrices.integer])
        widths = bounds.sum(axis=0)
        with np.errstate(invalid="ignore"):
            gained = (before - bounds > 0.1 * np.minimum(widths, 1 + abs(bounds))) & (before - bounds > 1e-3)
        if not gained.any() or (widths < 0).any():
            break
    return bounds * [[-1], [1]]


def _lower_big_ms(matrices: Matrices) -> Matrices:
    """Where one step of an integer from its worst value switches a row off, a smaller coefficient does so too."""
    (lower, upper), owners, columns = matrices.row_bounds, matrices.owners, matrices.rows.indices
    one_sided, sign = np.isinf(lower) != np.isinf(upper), np.where(np.isinf(lower), 1.0, -1.0)
    values, limits = matrices.rows.data * sign[owners], np.where(one_sided, np.where(sign > 0, upper, -lower), 0.0)
    worst = np.where(values == 0, 0.0, np.array(matrices.bounds)[(values > 0).astype(int), columns])

    def total(terms: Array, where: Array) -> Array:
        return np.bincount(owners[where], terms[where], len(limits))

    most, every = values * worst, np.ones(len(values), dtype=bool)
    surplus = np.maximum(total(most, every) - limits + ROUNDING * (total(abs(most), every) + abs(limits)), 1.0)
    big = one_sided[owners] & matrices.integer[columns] & (abs(values) > _LOOSE * surplus[owners])
    if not big.any():
        return matrices
    lowered = values.copy()
    lowered[big] = np.sign(values[big]) * np.exp2(np.ceil(np.log2(surplus[owners[big]])))
    rest = _as_meant(limits - total(most, big), total(abs(most), big), matrices.row_units)
    limits = sign * (rest + total(lowered * worst, big))
    sides = np.where(one_sided & np.isfinite(matrices.row_bounds), limits, matrices.row_bounds)
    return _with_entries(matrices, lowered * sign[owners], sides)
