"""Scaling and tightening the programs of many samples at once, which is far quicker than one after another."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.kernels.layouts import floats
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.tightening import conditioned
from pyomo_spo.lp.units import Units, are_plain

# The results are kept if they are at most this many numbers.
_KEPT_VALUES = 1 << 24
# A larger side does no harm: it is loose, or the kernel doubts the values that reach it.
_LARGE_SIDE = 1e5


class CommonUnits:
    """The units of the program ``usual``, for ``count`` programs like it."""

    def __init__(self, usual: Matrices, count: int) -> None:
        self._units = Units.of(usual)
        self._outline, self._size = self._units.scale(usual), usual.rows.nnz + 2 * sum(usual.rows.shape)
        self._kept = np.empty((count if count * self._size <= _KEPT_VALUES else 0, self._size))
        self._ready = np.zeros(count, dtype=bool)

    def scale(self, original: Stack, programs: Array) -> tuple[Stack, Array]:
        """``original``, which holds ``programs``, scaled and tightened; and flags on those that these units suit."""
        outline, ready = self._outline, self._ready[programs]
        numbers = np.empty((len(programs), self._size))
        numbers[ready] = self._kept[programs[ready]]
        new = np.flatnonzero(~ready)
        for batch in batches(len(new), 4 * self._size):
            numbers[new[batch]] = found = self._conditioned(original, new[batch])
            if len(self._kept):
                self._kept[programs[new[batch]]], self._ready[programs[new[batch]]] = found, True
        entries, bounds = np.split(numbers, [outline.rows.nnz], axis=1)
        units = self._units.variables
        usage, known = floats(original.usage * units[outline.usage.indices]), floats(original.known * units)
        sides = floats(bounds).reshape(len(bounds), 2, -1)
        stack = Stack(outline, floats(entries), sides, usage, known, units, original)
        continuous = entries[:, ~outline.integer[outline.rows.indices]]
        return stack, stack.suits_kernel & are_plain(continuous, np.where(abs(bounds) > _LARGE_SIDE, 0.0, bounds))

    def _conditioned(self, original: Stack, places: Array) -> Array:
        """For each of the programs at ``places``: its entries, lower bounds and upper bounds, as a Stack has them."""
        count, common = len(places), self._units
        units = replace(
            common, variables=np.tile(common.variables, count), rows=np.tile(common.rows, count), plain=False
        )
        whole = conditioned(original.side_by_side(places), units)
        (lower, upper), (least, most) = whole.bounds, whole.row_bounds
        return np.hstack([part.reshape(count, -1) for part in (whole.rows.data, lower, -most, upper, -least)])
