"""One LP that finds a predictor without regret, if every sample can have its best decision."""

from __future__ import annotations

from pyomo_spo.training.decisions.cells import centre
from pyomo_spo.training.run import Trainer


class NoRegret(Trainer):
    """Has one turn, before all others."""

    @property
    def due(self) -> float:
        return -float("inf")

    @property
    def done(self) -> bool:
        return self.spent > 0

    def step(self) -> float:
        instance, incumbent = self.run.instance, self.run.incumbent
        cell = centre(instance, instance.winners(instance.regrets), incumbent.point, self.run.budget.share(0.25))
        if cell is not None:
            incumbent.offer(cell.point)
        return 1e-9
