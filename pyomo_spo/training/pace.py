"""How quickly a figure improves with the work that is spent on it."""

from __future__ import annotations

import bisect
import math

# A new entry is made when the work has grown by this factor.
_SPACING = 1.05


class Pace:
    """The course of a figure that should rise. Search and proof both gain about equally with each doubling of work."""

    def __init__(self, level: float) -> None:
        self._works, self._levels = [0.0], [level]
        self.work, self.level = 0.0, level

    def note(self, work: float, level: float) -> None:
        """Record the ``level`` after more ``work``."""
        self.work, self.level = self.work + work, level
        if self.work > _SPACING * self._works[-1]:
            self._works.append(self.work)
            self._levels.append(level)

    def gain(self, share: float = 0.5) -> float:
        """What the last ``share`` of the work has brought."""
        return self.level - self._levels[bisect.bisect_right(self._works, (1 - share) * self.work) - 1]

    def forecast(self, more: float) -> float:
        """The level after ``more`` work, if each doubling brings what the last one did."""
        return self.level + self.gain() * math.log2(1 + more / self.work) if self.work else self.level
