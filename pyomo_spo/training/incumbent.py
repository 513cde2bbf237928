"""The best point so far, which search and proof share."""

from __future__ import annotations

from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance


class Incumbent:
    """Holds the point of least regret among those offered."""

    def __init__(self, instance: Instance, point: Array) -> None:
        self.instance = instance
        self.best = instance.regret(point), point

    @property
    def regret(self) -> float:
        """The least regret so far."""
        return self.best[0]

    @property
    def point(self) -> Array:
        """The point that has it."""
        return self.best[1]

    def offer(self, point: Array) -> float:
        """Keep ``point`` if it is better. Returns its regret, which is infinite if it stands for no predictor."""
        admitted = self.instance.space.admit(point)
        if admitted is None:
            return float("inf")
        regret = self.instance.regret(admitted)
        if regret < self.regret:
            # One assignment, so that an interruption never parts a point from its regret.
            self.best = regret, admitted
        return regret
