"""One wall clock for a whole call."""

from __future__ import annotations

import time
from dataclasses import dataclass, field


class OutOfTime(Exception):
    """A step was abandoned because it could not end by the deadline."""


@dataclass(frozen=True)
class Clock:
    """Counts from its creation towards ``limit`` seconds."""

    limit: float = float("inf")
    start: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        """Seconds so far."""
        return time.monotonic() - self.start

    @property
    def left(self) -> float:
        """Seconds to go, never negative."""
        return max(0.0, self.limit - self.elapsed)

    def share(self, fraction: float, at_most: float = float("inf")) -> Clock:
        """A clock for ``fraction`` of the time that is left."""
        return Clock(min(fraction * self.left, at_most))

    def check(self, needed: float = 0.0) -> None:
        """Raise unless more than ``needed`` seconds are left."""
        if self.left <= needed:
            raise OutOfTime
