"""A safety margin on top of any forecast, such as that of trees: a factor for each family, and an intercept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.families import family_members
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.predictors.layouts.shared import Shared
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.method import Settings
from pyomo_spo.training.safety_margin import SafetyMargin
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.task import Task

# The work units of one pass over the samples that judge a margin, and the fewest samples.
_PASS_WORK, _FEWEST = 0.04, 100


@dataclass(frozen=True)
class MarginTask:
    """The ``task`` whose weights are a margin on some forecasts."""

    task: Task
    members: Array

    @classmethod
    def of(cls, decider: Decider, samples: Samples, costs: Columns, forecasts: Array) -> MarginTask:
        """For the (N, d) ``forecasts`` of the ``samples``."""
        members = family_members(costs)
        layout = Shared(forecasts[..., None] * members.T, costs, None, len(costs))
        return cls(Task(decider, samples, layout, Region.free(layout.size)), members)

    def _weights(self, margin: Array) -> Array:
        return np.r_[margin[0, self.members.argmax(axis=1)], margin[1]]

    def _margin(self, weights: Array) -> Array:
        return np.array([weights[: len(self.members)] @ self.members, weights[len(self.members) :]])

    def with_plans(self, margin: Array) -> Array:
        """``margin``, moved so that no sample is left without a plan or a recourse."""
        weights = self.task.with_plans(self._weights(margin))
        return self._margin(weights) if self.task.has_feasibility_cuts else margin

    def tuned(self, start: Array, budget: Budget, seed: int) -> Array:
        """The margin of least regret that a short search from ``start`` finds."""
        method = SafetyMargin(max(int(_PASS_WORK / self.task.decider.solve_work), _FEWEST))
        settings, starts = Settings.read(0.0, seed, 1), [self._weights(start)]
        return self._margin(train(self.task, [method], budget, settings=settings, starts=starts, measure=False).weights)
