"""The search for good points: annealed softmin for the broad picture, and the LP walk for the narrow cells."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.search.walk import Walk

# Temperatures, as shares of the spread of a sample's scores.
HOT, COOL, COLD = 0.25, 0.01, 5e-4
# The walk starts afresh after this many steps without a gain, for each coordinate.
_PATIENCE = 12


def anneal(smoothed: Smoothed, point: Array, hottest: float, clock: Clock) -> Iterator[tuple[Array, float]]:
    """Descend at halving temperatures, yielding each point reached and its work."""
    temperature = hottest
    while temperature >= COLD:
        point, work = smoothed.descend(point, temperature, 30, clock)
        yield point, work
        temperature /= 2


class Search:
    """Improves an incumbent, one bounded ``step`` at a time. The order of steps depends only on the seed."""

    def __init__(self, incumbent: Incumbent, random: np.random.Generator, clock: Clock, *, first: int = 0) -> None:
        self.incumbent, self.random, self.clock = incumbent, random, clock
        instance = incumbent.instance
        self.smoothed = instance.smoothed()
        self.walk = Walk(instance, incumbent.point, random)
        # With many samples to a coordinate, single samples matter little and the smoothed regret is the better guide.
        self.walk_share = float(np.clip(6 * instance.space.size / instance.count, 0.25, 0.9))
        self.smoothing_work = self.walk_work = 0.0
        self.fresh: Array | None = None
        self.stalled, self.known_regret, self.walk_best = 0, np.inf, np.inf
        self.smoothing = self._smooth(first)

    def _smooth(self, first: int) -> Iterator[float]:
        for run in itertools.count(first):
            point, hottest = self.incumbent.point, HOT
            if run:
                steps = int(min(500 * 1.5**run, 8 * self.smoothed.space.size**1.5 + 500))
                temperatures = np.geomspace(HOT * self.random.uniform(0.3, 1), COOL, steps)
                drift, batch = (
                    self.smoothed.drift(point, temperatures, self.random),
                    max(1, int(0.02 / self.smoothed.work)),
                )
                while points := list(itertools.islice(drift, batch)):
                    point, hottest = points[-1], 2 * COOL
                    yield len(points) * self.smoothed.work
            for point, work in anneal(self.smoothed, point, hottest, self.clock):  # noqa: B020
                self.incumbent.offer(point)
                yield work
            self.fresh = self.smoothed.space.admit(point)

    def step(self) -> float:
        """Returns the work done, in nominal seconds."""
        first_run = self.fresh is None and not self.walk_work
        if first_run or self.walk_work * (1 - self.walk_share) > self.smoothing_work * self.walk_share:
            work = next(self.smoothing)
            self.smoothing_work += work
            return work
        walk, incumbent = self.walk, self.incumbent
        stuck = self.stalled > _PATIENCE * self.smoothed.space.size
        if stuck or incumbent.regret < self.known_regret:
            elsewhere = stuck and self.random.random() < 0.7
            walk.restart(self.fresh if elsewhere and self.fresh is not None else incumbent.point)
            self.stalled, self.walk_best = 0, walk.regret
        work = walk.step(self.clock)
        self.stalled = 0 if walk.regret < self.walk_best else self.stalled + 1
        self.walk_best = min(self.walk_best, walk.regret)
        if walk.regret < incumbent.regret:
            incumbent.offer(walk.point)
        self.known_regret = incumbent.regret
        self.walk_work += work
        return work
