"""Search where the decisions are too many to list.

It anneals on the lower level's decisions under leaning costs, or on the route's softmin where there is one. Then it
descends on the pool of decisions within a trust region, and searches it along lines and from cell to cell.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from pyomo_spo.clock import OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.pool import LP_SIZE, Pool
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.run import Run, Trainer
from pyomo_spo.training.search.leaning import Leaning
from pyomo_spo.training.search.lines import walk_lines
from pyomo_spo.training.search.walk import Walk, heat

# Temperatures of the diagram's softmin, which spreads over far more decisions than a list does.
_HOT, _COOL, _COLD = 0.1, 0.01, 0.004
# On the pool, the temperature is this share of the trust region's radius.
_POOL_HEAT = 0.12
# The radius after a step that the lower level bears out, and after one that it does not.
_GROW, _SHRINK = 1.15, 0.7
# Steps of L-BFGS on the diagram and on the pool, of noisy descent in the first run, and of the walk between checks.
_DIAGRAM_STEPS, _POOL_STEPS, _DRIFT_STEPS, _WALK_STEPS = 25, 20, 300, 20
_WALK_FAILURES = 5
# The trust region on a point of unit length: its first, its largest and its last radius.
_NEAR, _WIDE, _NARROW = 0.1, 0.4, 0.003
# Leaning: the first and the last temperature, the steps and the batch of the first round, and their growth.
_LEAN_HOT, _LEAN_COLD, _LEAN_STEPS, _LEAN_GROWTH = 0.4, 0.01, 150, 1.6
# The length of its steps, in temperatures.
_LEAN_RATE = 0.4
# The first round's batches take this many nominal seconds, and hold so many samples at least and at most.
_BATCH_WORK, _BATCHES = 4e-3, (64, 256)
# The lower level checks the point this many times in a round.
_CHECKS = 4
# Lines: the stretches in a first turn, the lines in each, their first and last temperature, and their radius.
_STRETCHES, _LINES, _LINE_HOT, _LINE_COLD, _LINE_RADIUS = 40, 500, 0.7, 0.2, 0.05
# After a stretch, predictions that lean by about this share bring out the rivals nearby.
_LINE_LEAN = 0.01
# Random lines do most for up to so many coordinates, and nothing beyond the second, or beyond so many samples.
_FEW_WEIGHTS, _LINE_SIZE, _LINE_SAMPLES = 30, 300, 6000


@dataclass
class _Move:
    """A local search that sits out ``pause`` rounds, and more after each turn without a gain."""

    search: Callable[[int], Iterator[float]]
    pause: int
    turns: int = 0
    failures: int = 0

    def turn(self, run: Run) -> Iterator[float]:
        if self.pause:
            self.pause -= 1
            return
        before = run.regret
        yield from self.search(self.turns)
        self.turns, self.failures = self.turns + 1, 0 if run.regret < before else self.failures + 1
        self.pause = max(self.failures - 1, 0)


class PoolDescent(Trainer):
    """Rounds of annealing, descent in a trust region, and local search. The lower level checks every gain."""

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
        size, few = self.space.size, self.space.size <= _FEW_WEIGHTS
        local = [_Move(self._lines, 0 if few else 3)] * (size <= _LINE_SIZE and len(self.pool.samples) <= _LINE_SAMPLES)
        local += [_Move(self._walk, 0 if few else 4)] * (size <= LP_SIZE)
        for number in itertools.count():
            # The exact softmin is the better guide for a few weights. Later rounds try the other way too.
            soft = self.pool.soft is not None and (number % 3 == 2) != few
            point = yield from (self._anneal if soft else self._lean)(self.run.incumbent.point, number)
            if not (few and soft):
                yield from self._refine(point, _NEAR)
            for move in local:
                yield from move.turn(self.run)

    def _lean(self, point: Array, number: int) -> Generator[float, None, Array]:
        """Each round is longer than the last, and has larger batches. The first is on the relaxation, if any."""
        pool, incumbent, relaxed = self.pool, self.run.incumbent, self.pool.decider.relaxed()
        growth, hot = _LEAN_GROWTH ** min(number, 40), _LEAN_HOT * (self.random.uniform(0.3, 1) if number else 1)
        batch = np.clip(_BATCH_WORK / pool.sample_work, *_BATCHES)
        steps, batch = int(_LEAN_STEPS * growth), min(int(batch * growth), len(pool.samples))
        decider = pool.decider if number or relaxed is None else relaxed
        descent = Leaning(pool.geometry, decider, pool.samples, point, self.random)
        # Only where time would run out does the clock hasten the cooling.
        clock, checks, best = self.run.clock.share(0.8), 0, (np.inf, point)
        for step in itertools.count(1):
            progress = min(max(step / steps, clock.elapsed / clock.limit if clock.left else 1.0), 1.0)
            descent.step(hot * (_LEAN_COLD / hot) ** progress, batch, _LEAN_RATE)
            if int(progress * _CHECKS) > checks:
                checks, point = int(progress * _CHECKS), descent.point
                best = min(best, (incumbent.offer(point), point), key=lambda pair: pair[0])
            yield 1e-3 + pool.geometry.work + 2 * batch * pool.sample_work
            if progress == 1:
                break
        return best[1]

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
            smoothed = self.pool.instance().smoothed(self.pool.geometry)
            target, work = smoothed.descend(point, _POOL_HEAT * radius, _POOL_STEPS, self.run.clock)
            trial = smoothed.towards(point, target, radius)
            if (found := self.run.incumbent.offer(trial)) < regret:
                point, regret, radius = trial, found, min(_GROW * radius, _WIDE)
            else:
                radius *= _SHRINK
            yield work + 10 * smoothed.work

    def _lines(self, number: int) -> Iterator[float]:
        """Cool down along random lines. The lower level checks the best point of each stretch, and looks around."""
        pool, point, size = self.pool, self.run.incumbent.point, self.space.size
        rounds = int(_STRETCHES * _LEAN_GROWTH ** min(number, 40))
        hot = _LINE_HOT * heat(len(pool.samples), size)
        for temperature in np.geomspace(hot, _LINE_COLD, rounds) * min(1.0, 3 / np.sqrt(size)):
            best, point, work = walk_lines(
                pool.instance(), pool.geometry, point, _LINES, _LINE_RADIUS, temperature, self.random
            )
            self.run.incumbent.offer(best)
            point = best if (admitted := self.space.admit(point)) is None else admitted
            pool.ask(point, _LINE_LEAN * self.random.normal(size=len(pool.samples)))
            yield work

    def _walk(self, number: int) -> Iterator[float]:
        """Walk on the pool, until the lower level has failed to bear it out a few times."""
        failures = 0
        while failures < min(2 + number, _WALK_FAILURES):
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
