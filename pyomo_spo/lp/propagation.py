"""Bounds by propagation, and each big M lowered to what those bounds leave it to do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array

# The noise in a sum of products, as a share of the sum of their sizes.
_ROUNDING = 8 * float(np.finfo(float).eps)
# Only an M that is this many times too large is changed.
_LOOSE = 100.0


@dataclass(frozen=True)
class System:
    """``sides[0] ≤ rows @ x ≤ sides[1]``, where some of x are ``integer``. A row times its unit is the user's."""

    rows: sparse.csr_array
    sides: Array
    integer: Array
    units: Array | float = 1.0

    def implied_bounds(self, bounds: Array, passes: int, give: float = 0.0) -> Array:
        """(2, variables) bounds within ``bounds`` that every solution meets. They cross if there is none.

        A bound travels one row further in each of the ``passes``. Continuous terms may miss by the share ``give``.
        """
        limits, entries = np.r_[self.sides[1], -self.sides[0]], sparse.coo_array(sparse.vstack([self.rows, -self.rows]))
        kept = np.isfinite(limits[entries.row]) & (entries.data != 0)
        rows, columns, values = entries.row[kept], entries.col[kept], entries.data[kept]
        shares = np.where(self.integer[columns], 0.0, give)
        # Lower bounds are negated, so that both kinds only fall.
        limited, bounds = (values > 0).astype(int), bounds * [[-1], [1]]

        def total(terms: Array) -> Array:
            return np.bincount(rows, terms, len(limits))[rows]

        for _ in range(passes):
            relief = abs(values) * bounds[1 - limited, columns]
            endless = np.isinf(relief)
            relief[endless] = 0.0
            left, noise = limits[rows] + total(relief) - relief, _ROUNDING * (total(abs(relief)) + abs(limits[rows]))
            room = abs(total(shares * abs(relief)) - shares * abs(relief))
            reach = (np.where(abs(left) <= noise * (not give), 0.0, left + noise) + room) / abs(values)
            before, finite = bounds.copy(), total(endless) == endless
            np.minimum.at(bounds, (limited[finite], columns[finite]), reach[finite])
            bounds[:, self.integer] = np.floor(bounds[:, self.integer])
            widths = bounds.sum(axis=0)
            with np.errstate(invalid="ignore"):
                gained = before - bounds > 0.1 * np.minimum(widths, abs(bounds))
            if not gained.any() or (widths < 0).any():
                break
        return bounds * [[-1], [1]]

    def with_lower_ms(self, bounds: Array, least: float = 0.0) -> System:
        """Where one step of an integer from its worst value switches a row off, a smaller coefficient does so too.

        The solutions within ``bounds`` stay the same. No M falls below ``least``.
        """
        (lower, upper), columns = self.sides, self.rows.indices
        owners = np.repeat(np.arange(len(lower)), np.diff(self.rows.indptr))
        one_sided, sign = np.isinf(lower) != np.isinf(upper), np.where(np.isinf(lower), 1.0, -1.0)
        values, limits = self.rows.data * sign[owners], np.where(one_sided, np.where(sign > 0, upper, -lower), 0.0)
        worst = np.where(values == 0, 0.0, bounds[(values > 0).astype(int), columns])

        def total(terms: Array, where: Array | slice = slice(None)) -> Array:
            return np.bincount(owners[where], terms[where], len(limits))

        most = values * worst
        surplus, noise = total(most) - limits, _ROUNDING * (total(abs(most)) + abs(limits))
        # A row with an unbounded term has an infinite surplus, which no step switches off. Without a ``least`` M, a
        # row that never binds is left as it is too.
        surplus = np.where((surplus > noise) | (least > 0), np.maximum(surplus + noise, least), np.inf)[owners]
        big = one_sided[owners] & self.integer[columns] & (abs(values) > _LOOSE * surplus)
        if not big.any():
            return self
        lowered = values.copy()
        lowered[big] = np.sign(values[big]) * np.exp2(np.ceil(np.log2(surplus[big])))
        rest = self._as_meant(limits - total(most, big), total(abs(most), big))
        limits = sign * (rest + total(lowered * worst, big))
        return self._with(lowered * sign[owners], np.where(one_sided & np.isfinite(self.sides), limits, self.sides))

    def without_fixed_integers(self, bounds: Array) -> System:
        """The system with those moved into the sides, where an M cancels before a solver adds small terms to it."""
        fixed = self.integer & np.equal(*bounds)
        if not (gone := fixed[self.rows.indices] & (self.rows.data != 0)).any():
            return self
        values = np.where(fixed, bounds[0], 0.0)
        sides = self._as_meant(self.sides - self.rows @ values, abs(self.rows) @ abs(values))
        return self._with(np.where(gone, 0.0, self.rows.data), sides)

    def _with(self, values: Array, sides: Array) -> System:
        rows = sparse.csr_array((values, self.rows.indices, self.rows.indptr), shape=self.rows.shape)
        return System(rows, sides, self.integer, self.units)

    def _as_meant(self, sides: Array, cancelled: Array) -> Array:
        """``sides`` from which terms of the size ``cancelled`` were taken, as the short decimals within rounding."""
        noise, own = _ROUNDING / 4 * cancelled * self.units, sides * self.units
        with np.errstate(all="ignore"):
            scale = 10.0 ** -np.ceil(np.log10(4 * noise))
            short = np.round(own * scale) / scale
            # A side that ends in many binary zeros has lost nothing.
            lost = (cancelled > _LOOSE * abs(sides)) & (sides % (256 * np.spacing(cancelled)) != 0)
            return np.where(lost & (abs(short - own) <= noise), short / self.units, sides)
