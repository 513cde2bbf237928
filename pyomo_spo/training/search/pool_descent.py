"""Search where the decisions are too many to list.

It works on the diagram's exact softmin where there is one, and on the pool of decisions within a trust region.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator

import numpy as np

from pyomo_spo.clock import OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.pool import LP_SIZE, Pool
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.run import Run, Trainer
from pyomo_spo.training.search.walk import Walk

# Temperatures of the diagram's softmin, which spreads over far more decisions than a list does.
_HOT, _COOL, _COLD = 0.1, 0.01, 0.004
# On the pool, the temperature is this share of the trust region's radius.
_POOL_HEAT = 0.15
# The radius after a step that the lower level bears out, and after one that it does not.
_GROW, _SHRINK = 1.15, 0.7
# Steps of L-BFGS on the diagram and on the pool, of noisy descent in the first run, and of the walk between checks.
_DIAGRAM_STEPS, _POOL_STEPS, _DRIFT_STEPS, _WALK_STEPS = 25, 8, 300, 20
_WALK_FAILURES = 5
# The trust region on a point of unit length: its first and its last radius.
_WIDE, _NARROW = 0.4, 0.003


class PoolDescent(Trainer):
    """Rounds of annealing, descent in a trust region, and the LP walk. The lower level checks every gain."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.pool, self.space, self.random = run.pool, run.space, np.random.default_rng(run.seed)
        self._steps = self._search()

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return isinstance(run.decisions, Pool)

    def step(self) -> float:
        passes = self.pool.passes
        try:
            return next(self._steps) + (self.pool.passes - passes) * self.pool.pass_work
        except OutOfTime:
            # The exception has ended the generator, and the run may be resumed with more time.
            self._steps = self._search()
            raise

    def _search(self) -> Iterator[float]:
        for lean in (0.3, -0.3):
            self.pool.ask(self.run.incumbent.point, lean)
            yield 0.0
        for number in itertools.count():
            point = self.run.incumbent.point
            if self.pool.diagram is not None:
                point = yield from self._anneal(point, number)
                radius = _WIDE / 8
            else:
                # Every other round starts some way off, or they would all end in the same place.
                radius = _WIDE * self.random.uniform(0.2, 1) if number else _WIDE
                noise = self.random.normal(size=len(point)) / np.sqrt(len(point))
                moved = self.space.admit(point + (number % 2) * radius * noise)
                point = point if moved is None else moved
            if self.space.size <= LP_SIZE or self.pool.diagram is None:
                yield from self._refine(point, radius)
            if self.space.size <= LP_SIZE:
                yield from self._walk()

    def _anneal(self, point: Array, number: int) -> Generator[float, None, Array]:
        smoothed, temperature = self.pool.smoothed(), _HOT
        if number:
            steps = min(_DRIFT_STEPS * number, 10 * self.space.size)
            temperatures = np.geomspace(_HOT * self.random.uniform(0.25, 1), _COOL, steps)
            for point in smoothed.drift(point, temperatures, self.random):  # noqa: B007, B020
                yield smoothed.work
            temperature = 2 * _COOL
        while temperature >= _COLD:
            point, work = smoothed.descend(point, temperature, _DIAGRAM_STEPS, self.run.clock.share(0.8))
            self.run.incumbent.offer(point)
            temperature /= 2
            yield work
        return point

    def _refine(self, point: Array, radius: float) -> Iterator[float]:
        """Descend on the pool within a trust region. A step that fails still teaches the pool."""
        count, regret = len(self.pool.samples), self.run.incumbent.offer(point)
        while radius > _NARROW:
            # Leaning towards and away from the truth finds the rivals that matter at this radius.
            self.pool.ask(point, radius * self.random.uniform(0.2, 2, count) * self.random.choice([-1, 1], count))
            smoothed = self.pool.instance().smoothed()
            target, work = smoothed.descend(point, _POOL_HEAT * radius, _POOL_STEPS, self.run.clock)
            trial = smoothed.towards(point, target, radius)
            if (found := self.run.incumbent.offer(trial)) < regret:
                point, regret, radius = trial, found, min(_GROW * radius, _WIDE)
            else:
                radius *= _SHRINK
            yield work + 10 * smoothed.work

    def _walk(self) -> Iterator[float]:
        """Walk on the pool, until the lower level has failed to bear it out a few times."""
        failures = 0
        while failures < _WALK_FAILURES:
            instance, regret = self.pool.instance(), self.run.regret
            walk, found = (
                Walk(instance, self.run.incumbent.point, self.random),
                Incumbent(instance, self.run.incumbent.point),
            )
            before = found.regret
            for _ in range(_WALK_STEPS):
                yield walk.step(self.run.clock)
                found.offer(walk.point)
            failures += not (found.regret < before and self.run.incumbent.offer(found.point) < regret)
