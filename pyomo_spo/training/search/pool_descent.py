"""Search where the decisions are too many to enumerate.

Each round cools down a descent on perturbed costs, descends on the pool of decisions within a trust region, and ends
with local searches.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.pool import LP_SIZE, Pool
from pyomo_spo.training.run import Rounds, Run
from pyomo_spo.training.search.descent import Descent
from pyomo_spo.training.search.perturbed_costs import PerturbedCosts
from pyomo_spo.training.search.pool_moves import across_cells, along_lines

# The descent: its first and its last temperature, its steps in the first round, and their growth from round to round.
_HOT, _COLD, _STEPS, _GROWTH = 0.4, 0.01, 150, 1.6
# The first round's batches take this much work, and hold so many samples at least and at most.
_BATCH_WORK, _BATCHES = 4e-3, (64, 256)
# On the pool: the temperature as a share of the trust region's radius, and the steps of L-BFGS.
_POOL_TEMPERATURE, _POOL_STEPS = 0.12, 20
# The trust region on a point of unit length: its first, its largest and its last radius.
_FIRST_RADIUS, _WIDEST, _NARROWEST = 0.1, 0.4, 0.003
# The radius after a step that the decider bears out, and after one that it does not.
_GROW, _SHRINK = 1.15, 0.7
# Random lines do nothing beyond so many coordinates or samples.
_LINE_SIZE, _LINE_SAMPLES = 300, 6000
# With up to this many coordinates, or samples to a coordinate, the local searches pay from the first round on.
_FEW_COORDINATES, _FEW_SAMPLES = 30, 1.5


@dataclass
class _Move:
    """A local search that sits out ``pause`` rounds, and more after each turn without a gain."""

    search: Callable[[Run, int], Iterator[float]]
    pause: int
    turns: int = 0
    failures: int = 0

    def turn(self, run: Run) -> Iterator[float]:
        if self.pause:
            self.pause -= 1
            return
        before = run.regret
        yield from self.search(run, self.turns)
        self.turns, self.failures = self.turns + 1, 0 if run.regret < before else self.failures + 1
        self.pause = max(self.failures - 1, 0)


class PoolDescent(Rounds):
    """The decider checks every gain."""

    works_on = Pool

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.pool, self.random = run.pool, np.random.default_rng(run.seed)

    def step(self) -> float:
        passes = self.pool.passes
        return super().step() + (self.pool.passes - passes) * self.pool.pass_work

    def rounds(self) -> Iterator[float]:
        for perturbation in (0.3, -0.3):
            self.pool.ask(self.run.incumbent.point, perturbation)
            yield 0.0
        moves = self._moves()
        for number in itertools.count():
            point = yield from self._cool(self.run.incumbent.point, number)
            yield from self._refine(point)
            for move in moves:
                yield from move.turn(self.run)

    def _moves(self) -> list[_Move]:
        size, count, moves = self.pool.space.size, len(self.pool.samples), []
        pause = 0 if size <= _FEW_COORDINATES or count <= _FEW_SAMPLES * size else 3
        if size <= _LINE_SIZE and count <= _LINE_SAMPLES:
            moves.append(_Move(along_lines, pause))
        if size <= LP_SIZE:
            moves.append(_Move(across_cells, pause))
        return moves

    def _cool(self, point: Array, number: int) -> Generator[float, None, Array]:
        """Each round is longer than the last, and has larger batches. The first is on the relaxation, if any."""
        pool, growth = self.pool, _GROWTH ** min(number, 40)
        hot = _HOT * self.random.uniform(0.3, 1) if number else _HOT
        batch = min(int(np.clip(_BATCH_WORK / pool.sample_work, *_BATCHES) * growth), len(pool.samples))
        decider = pool.decider if number else pool.decider.relaxed() or pool.decider
        descent = Descent(PerturbedCosts(pool.geometry, decider, pool.samples, point, self.random), self.random)
        least, best = np.inf, point
        for is_check_due in descent.cool(hot, _COLD, int(_STEPS * growth), batch, self.run.budget.share(0.8)):
            if is_check_due and (regret := self.run.incumbent.offer(descent.point)) < least:
                least, best = regret, descent.point
            yield 1e-3 + pool.geometry.work + 2 * batch * pool.sample_work
        return best

    def _refine(self, point: Array) -> Iterator[float]:
        """Descend on the pool within a trust region. A step that fails still teaches the pool."""
        count, regret, radius = len(self.pool.samples), self.run.incumbent.offer(point), _FIRST_RADIUS
        while radius > _NARROWEST:
            # Perturbations towards and away from the truth find the rivals that matter at this radius.
            self.pool.ask(point, radius * self.random.uniform(0.2, 2, count) * self.random.choice([-1, 1], count))
            smoothed = self.pool.instance().smoothed(self.pool.geometry)
            target, work = smoothed.descend(point, _POOL_TEMPERATURE * radius, _POOL_STEPS, self.run.budget)
            trial = smoothed.towards(point, target, radius)
            if (found := self.run.incumbent.offer(trial)) < regret:
                point, regret, radius = trial, found, min(_GROW * radius, _WIDEST)
            else:
                radius *= _SHRINK
            yield work + 10 * smoothed.work
