"""Bound propagation, and the tightening of big-M coefficients by those bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import row_of_entries, with_entries

LOOSE = 100.0
"""Only an M or a bound that is this many times too large is changed."""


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
        # Each side becomes a row of the form ``terms ≤ limit``.
        limits = np.r_[self.sides[1], -self.sides[0]]
        entries = sparse.coo_array(sparse.vstack([self.rows, -self.rows]))
        kept = np.isfinite(limits[entries.row]) & (entries.data != 0)
        rows, columns, values = entries.row[kept], entries.col[kept], entries.data[kept]
        shares = np.where(self.integer[columns], 0.0, give)
        # Lower bounds are negated, so that both kinds only fall. A positive entry limits the upper one.
        bounds = bounds * [[-1], [1]]
        limited = (values > 0).astype(int)

        def row_sum(terms: Array) -> Array:
            return np.bincount(rows, terms, len(limits))[rows]

        for _ in range(passes):
            # The most by which each term can relieve its row.
            relief = abs(values) * bounds[1 - limited, columns]
            unbounded = np.isinf(relief)
            relief[unbounded] = 0.0
            left = limits[rows] + row_sum(relief) - relief
            noise = ROUNDING * (row_sum(abs(relief)) + abs(limits[rows]))
            allowance = abs(row_sum(shares * abs(relief)) - shares * abs(relief))
            is_zero = abs(left) <= (0.0 if give else noise)
            implied = (np.where(is_zero, 0.0, left + noise) + allowance) / abs(values)
            others_bounded = row_sum(unbounded) == unbounded
            before = bounds.copy()
            np.minimum.at(bounds, (limited[others_bounded], columns[others_bounded]), implied[others_bounded])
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
        lower, upper = self.sides
        owners, columns = row_of_entries(self.rows), self.rows.indices
        one_sided = np.isinf(lower) != np.isinf(upper)
        # Each one-sided row is read as ``terms ≤ limit``.
        sign = np.where(np.isinf(lower), 1.0, -1.0)
        values = self.rows.data * sign[owners]
        limits = np.where(one_sided, np.where(sign > 0, upper, -lower), 0.0)
        worst = np.where(values == 0, 0.0, bounds[(values > 0).astype(int), columns])

        def row_sum(terms: Array, where: Array | slice = slice(None)) -> Array:
            return np.bincount(owners[where], terms[where], len(limits))

        most = values * worst
        surplus = row_sum(most) - limits
        noise = ROUNDING * (row_sum(abs(most)) + abs(limits))
        # A row with an unbounded term has an infinite surplus, which no step switches off. Without a ``least`` M, a
        # row that never binds is left as it is too.
        surplus = np.where((surplus > noise) | (least > 0), np.maximum(surplus + noise, least), np.inf)[owners]
        big = one_sided[owners] & self.integer[columns] & (abs(values) > LOOSE * surplus)
        if not big.any():
            return self
        lowered = values.copy()
        lowered[big] = np.sign(values[big]) * np.exp2(np.ceil(np.log2(surplus[big])))
        rest = self._without_round_off(limits - row_sum(most, big), row_sum(abs(most), big))
        limits = sign * (rest + row_sum(lowered * worst, big))
        sides = np.where(one_sided & np.isfinite(self.sides), limits, self.sides)
        return System(with_entries(self.rows, lowered * sign[owners]), sides, self.integer, self.units)

    def without_fixed_integers(self, bounds: Array) -> System:
        """The system with those moved into the sides, where an M cancels before a solver adds small terms to it."""
        fixed = self.integer & np.equal(*bounds)
        moved = fixed[self.rows.indices] & (self.rows.data != 0)
        if not moved.any():
            return self
        values = np.where(fixed, bounds[0], 0.0)
        sides = self._without_round_off(self.sides - self.rows @ values, abs(self.rows) @ abs(values))
        return System(with_entries(self.rows, np.where(moved, 0.0, self.rows.data)), sides, self.integer, self.units)

    def _without_round_off(self, sides: Array, cancelled: Array) -> Array:
        """Round ``sides`` to short decimals where subtracting terms of the size ``cancelled`` has cost them digits."""
        noise = ROUNDING / 4 * cancelled * self.units
        unscaled = sides * self.units
        with np.errstate(all="ignore"):
            scale = 10.0 ** -np.ceil(np.log10(4 * noise))
            short = np.round(unscaled * scale) / scale
            # A side that ends in many binary zeros has lost nothing.
            lost = (cancelled > LOOSE * abs(sides)) & (sides % (256 * np.spacing(cancelled)) != 0)
            return np.where(lost & (abs(short - unscaled) <= noise), short / self.units, sides)
