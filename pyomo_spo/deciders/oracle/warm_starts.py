"""Each sample's last basis or decision, from which its next solve starts."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.simplex.arrays import UNKNOWN
from pyomo_spo.lp.matrices import Matrices

# Nothing is remembered if it would take more bytes than this.
_MEMORY = 2e8


class WarmStarts:
    """A row for each of ``count`` samples. It is ``blank`` at first, and always for any other sample."""

    def __init__(self, count: int, blank: Array) -> None:
        self._blank = blank
        self._rows = self.blanks(count if count * blank.nbytes < _MEMORY else 0)

    @classmethod
    def of_bases(cls, count: int, outline: Matrices) -> WarmStarts:
        """For the bases of programs with the shape of ``outline``."""
        return cls(count, np.full(sum(outline.rows.shape), UNKNOWN, dtype=np.int8))

    def blanks(self, count: int) -> Array:
        """So many rows that give no start."""
        return np.tile(self._blank, (count, 1))

    def recall(self, samples: Array) -> Array:
        """A copy of the rows of ``samples``."""
        return self._rows[samples] if samples.max(initial=0) < len(self._rows) else self.blanks(len(samples))

    def store(self, samples: Array, rows: Array) -> None:
        """Remember ``rows`` for ``samples``."""
        if samples.max(initial=0) < len(self._rows):
            self._rows[samples] = rows
