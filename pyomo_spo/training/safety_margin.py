"""The engineer's safety margin: a shift and a stretch of a forecast, for each family. It hardly overfits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.families import family_members
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.training.method import Method
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.task import Task

# The first and the last length of a move, in spreads.
_FIRST, _LAST = 0.5, 0.03
# The most passes for each direction.
_PASSES = 10


def margin_directions(task: Task, weights: Array) -> list[Array]:
    """The weights that shift one family's forecasts by a spread, or stretch them around their means by about that."""
    spreads, shares, forecasts = task.forecasts.spreads, task.samples.shares, task.layout.predict(weights)
    deviations, found = forecasts - shares @ forecasts, []
    for inside in family_members(task.layout.costs):
        size = np.sqrt(np.mean(shares @ (deviations / spreads) ** 2, where=inside))
        for change in (np.broadcast_to(spreads, forecasts.shape), deviations / max(size, 1.0)):
            found.append(least_squares(task.layout, change * inside, shares))
    return [np.pad(way, (0, len(weights) - len(way))) for way in found if way.any()]


@dataclass(eq=False)
class SafetyMargin(Method):
    """Moves the best forecast so far along each direction in turn, in steps that shrink. So many ``samples`` judge."""

    samples: int

    def accepts(self, task: Task) -> bool:
        return not task.is_linear_in_costs

    def step(self, training: Training, budget: Budget) -> None:
        task, random, best = training.task, np.random.default_rng(training.settings.seed), training.best.weights
        rows = np.sort(random.permutation(np.flatnonzero(task.samples.shares))[: self.samples])
        layout, samples = task.layout.take(rows), task.samples.take(rows)

        # This also finds out whether plans tie, so that the costs below lean towards the worse ones.
        task.decider.regret(layout.predict(best), samples.observed, rows)

        def cost(weights: Array) -> float:
            return samples.mean_or_infinity(
                task.decider.settled_cost(layout.predict(weights), samples.observed, rows)[0]
            )

        directions, least = margin_directions(task, best), cost(best)
        steps = np.full(len(directions), _FIRST)
        for turn in range(_PASSES * len(directions)):
            if abs(steps[k := turn % len(directions)]) < _LAST:
                continue
            if (found := cost(trial := task.region.repair(best + steps[k] * directions[k]))) < least:
                best, least = trial, found
                training.adopt(best)
            else:
                steps[k] *= -0.6

    def finish(self, training: Training, budget: Budget) -> None:
        training.adopt(training.task.with_plans(training.best.weights))
