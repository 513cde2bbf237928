"""Regularised training: minimise a smoothed regret, plus a penalty on moving away from the start."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.method import Method
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.search.descent import Descent, progress
from pyomo_spo.training.search.objectives import smoothed_regret
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.task import Task

BATCH, LEAST_BATCH = 128, 8
"""The samples in a step: where time allows, and at least."""

# Steps of L-BFGS on the softmin of enumerated decisions.
_SOFTMIN_STEPS = 40
# A descent has at least so many steps.
_FEWEST_STEPS = 12


def _softmin(task: Task) -> Smoothed | None:
    """None where the weights cannot change a decision. It takes longer to set up than to descend on."""
    if "softmin" not in task.shared:
        assert task.table is not None
        instance = Instance.of(task.table, task) if any(len(part) > 1 for part in task.table.parts) else None
        task.shared["softmin"] = None if instance is None or instance.space.is_one_ray else instance.smoothed()
    return task.shared["softmin"]


@dataclass(eq=False)
class RegularisedSoftmin(Method):
    """For enumerated decisions. Moving a unit of length costs ``pull`` times the smoothed regret of the start."""

    temperature: float
    pull: float

    def accepts(self, task: Task) -> bool:
        return task.table is not None

    def step(self, training: Training, budget: Budget) -> None:
        if (softmin := _softmin(training.task)) is not None:
            point = softmin.space.point(training.best.weights)
            reached = softmin.descend(point, self.temperature, _SOFTMIN_STEPS, budget, self.pull)[0]
            training.adopt(softmin.space.weights(reached))


@dataclass(eq=False)
class RegularisedDescent(Method):
    """By solver calls. Moving a unit of length costs ``pull`` times the regret of the start.

    The length of a step falls from ``first_step`` to 0, and the result is the mean of the later half of the points.
    """

    temperature: float
    pull: float
    first_step: float
    steps: int
    batch: int = BATCH
    differences: bool = False
    """Whether to take differences even where some entries have slopes."""

    def __post_init__(self) -> None:
        self._points: list[Array] = []

    def accepts(self, task: Task) -> bool:
        return task.table is None

    def step(self, training: Training, budget: Budget) -> None:
        task, start, random = training.task, training.best.weights, np.random.default_rng(training.settings.seed)
        if task.space.is_one_ray:
            return
        rows = np.sort(random.permutation(np.flatnonzero(task.samples.shares))[: self.batch])
        regrets = task.decider.regret(task.layout.take(rows).predict(start), task.samples.observed[rows], rows)
        pull = self.pull * task.samples.take(rows).mean(np.where(np.isfinite(regrets), regrets, 0.0))
        point = task.space.point(start)
        objective = smoothed_regret(task, task.decider, point, rows, random, pull, differences=self.differences)
        descent = Descent(objective(task.decider, point), random)
        batch, remaining, descending = len(rows), 1.0, budget.share(0.9)
        for done in progress(self.steps, descending, _FEWEST_STEPS):
            started = now()
            descent.step(self.temperature, batch, self.first_step / self.temperature * remaining)
            self._points.append(descent.point)
            remaining = 1 - done
            if (now() - started) * self.steps > 4 * descending.limit:
                batch = max(batch // 2, LEAST_BATCH)

    def finish(self, training: Training, budget: Budget) -> None:
        points, self._points = self._points, []
        if points:
            training.adopt(training.task.weights_at(np.mean(points[len(points) // 2 :], axis=0), training.best.weights))
