"""The best point so far, which search and proof share."""

from __future__ import annotations

from typing import Protocol

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.space import Space

SAME_REGRET = 1e-11
"""Regrets that differ by less than this share are equal but for rounding."""


class Decisions(Protocol):
    """The enumerated or the pooled decisions of the samples."""

    @property
    def space(self) -> Space:
        """Where the points lie."""

    def regret(self, point: Array) -> float:
        """The mean regret of ``point``, with pessimistic ties."""


class Incumbent:
    """Holds the point of least regret among those offered."""

    def __init__(self, decisions: Decisions, point: Array) -> None:
        self.decisions = decisions
        self.best = decisions.regret(point), point

    @property
    def regret(self) -> float:
        """The least regret so far."""
        return self.best[0]

    @property
    def point(self) -> Array:
        """The point that has it."""
        return self.best[1]

    def offer(self, point: Array) -> float:
        """Keep ``point``, moved into the cone, if it is better. Returns its regret, or infinity if it is not finite."""
        admitted = self.decisions.space.admit(point)
        if admitted is None:
            return float("inf")
        regret = self.decisions.regret(admitted)
        if regret < self.regret:
            # One assignment, so that an interruption never parts a point from its regret.
            self.best = regret, admitted
        return regret
