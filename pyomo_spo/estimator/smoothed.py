"""The regularised regret fit: minimise a smoothed regret, plus a penalty on moving away from an anchor."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.search.leaning import Leaning, probed_spread
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.task import Task

BATCH = 128
"""The samples in a step, where time allows."""

# Steps of L-BFGS on the softmin of listed decisions.
_SOFT_STEPS = 40
# By solver calls: the most and the fewest steps, and the first one's length in temperatures, and at most.
_STEPS, _FEWEST_STEPS, _RATE, _LONGEST = 120, 12, 0.5, 0.15
# Leaning smooths about as much as a softmin that is this many times colder.
_LEANING_HEAT = 3.0


class SmoothedFit:
    """Fits on one ``task`` from one ``anchor``: by a softmin if the decisions are listed, else by solver calls."""

    def __init__(self, task: Task, anchor: Array, seed: int, batch: int) -> None:
        self._task, self.anchor, self._seed = task, anchor, seed
        self._rows = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(task.samples.shares))[:batch])

    @cached_property
    def _smoothed(self) -> Smoothed | None:
        """None where the weights cannot change a decision."""
        task = self._task
        if (table := task.table) is not None:
            if all(len(part) == 1 for part in table.parts):
                return None
            instance = Instance.of(table, task)
            return None if instance.space.is_one_ray else instance.smoothed()
        if (space := task.space).is_one_ray:
            return None
        spread = probed_spread(space, task.decider, task.samples, space.point(self.anchor), self._rows)
        return Smoothed.of(space, None, spread, 0.0, by_solver=True)

    @cached_property
    def _typical(self) -> float:
        """The regret of the anchor on a batch, in the unit of the space."""
        some = self._task.take(self._rows)
        return some.regret(self.anchor) / self._task.space.unit

    def weights(self, temperature: float, pull: float, clock: Clock) -> Array:
        """Moving a unit of length costs ``pull`` times the anchor's regret."""
        if (smoothed := self._smoothed) is None:
            return self.anchor
        space, point = smoothed.space, smoothed.space.point(self.anchor)
        # The first fit also sets up, which must not leave it without time to move.
        clock = Clock(max(clock.left, clock.limit / 2))
        if self._task.table is not None:
            return space.weights(smoothed.descend(point, temperature, _SOFT_STEPS, clock, pull)[0])
        task, random, heat = self._task, np.random.default_rng(self._seed), _LEANING_HEAT * temperature
        descent = Leaning(smoothed, task.decider, task.samples, point, random, pull * self._typical)
        points, progress = [], 0.0
        while progress < 1:
            descent.step(heat, len(self._rows), min(_RATE, _LONGEST / heat) * (1 - progress))
            points.append(descent.point)
            # Only where time would run out does the clock shorten the descent.
            spent = clock.elapsed / clock.limit if clock.left else 1.0
            progress = float(np.clip(spent, len(points) / _STEPS, len(points) / _FEWEST_STEPS))
        mean = space.admit(np.mean(points[len(points) // 2 :], axis=0))
        return self.anchor if mean is None else space.weights(mean)
