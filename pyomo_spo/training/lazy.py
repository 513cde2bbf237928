"""Training where the decisions are too many to list: cases are generated as they come to matter.

Search works on the diagram's exact softmin where there is one, and on a pool of decisions within a trust region.
The bound comes from listing each sample's k best decisions and capping every regret at that of the k-th. Whatever
is not listed costs at least that, so the capped problem is a relaxation. A pool alone never gives such a cap.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from contextlib import suppress

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.decisions.cells import centre
from pyomo_spo.training.decisions.instance import charge_inseparable
from pyomo_spo.training.decisions.per_sample import OwnLists
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.listed import ListedTraining
from pyomo_spo.training.proof.branch_and_cut import SAME_REGRET
from pyomo_spo.training.search.walk import Walk
from pyomo_spo.weights.space import Space

# Temperatures of the diagram's softmin, which spreads over far more decisions than a list does.
_HOT, _COOL, _COLD = 0.1, 0.01, 0.004
# On the pool, the temperature is this share of the trust region's radius.
_POOL_HEAT = 0.15
# The radius after a step that the lower level bears out, and after one that it does not.
_GROW, _SHRINK = 1.15, 0.7
# Steps of L-BFGS on the diagram and on the pool, of noisy descent in the first run, and of the walk between checks.
_DIAGRAM_STEPS, _POOL_STEPS, _DRIFT_STEPS, _WALK_STEPS = 25, 8, 300, 20
_WALK_FAILURES = 5
# Past this many coordinates an LP over them takes seconds, so neither the walk nor the proof is tried.
_LP_SIZE = 130
# The trust region on a point of unit length: its first and its last radius.
_WIDE, _NARROW = 0.4, 0.003
# The first number of decisions that the bound lists for each sample, and the most numbers that it may hold.
_FIRST_LISTED, _MAX_LISTED_VALUES = 16, 1e7
# The proof's share of the work while its bound is far off, and once it is not.
_FAR_SHARE, _NEAR_SHARE = 0.06, 0.6
# Until it has had this many nominal seconds, the proof counts as near.
_TRIAL = 1.0


class LazyTraining:
    """The state of training through a diagram or an oracle."""

    def __init__(self, bound: Decider, space: Space, starts: list[Array], gap: float, seed: int, clock: Clock) -> None:
        self.space, self.gap, self.seed, self.clock = space, gap, seed, clock
        self.random = np.random.default_rng(seed)
        self.pool = Pool(bound, space, clock)
        self.best = min(((self.pool.ask(p), p) for p in map(space.point, starts)), key=lambda pair: pair[0])
        self.bound = self.search_work = self.proof_work = 0.0
        self.out_of_time = False
        self.relaxed: ListedTraining | None = None
        self.listed = _FIRST_LISTED
        self.search = self._search()

    @property
    def regret(self) -> float:
        """The incumbent's."""
        return self.best[0]

    @property
    def restricted_bound(self) -> float:
        """No margin is involved, so this is the bound."""
        return self.bound

    @property
    def done(self) -> bool:
        """Whether the gap is closed, or the lower level could not answer again in time."""
        return self.out_of_time or self.bound >= self.regret * (1 - max(self.gap, SAME_REGRET))

    def offer(self, point: Array) -> float:
        """Keep ``point`` if the lower level finds it better. Returns its regret."""
        admitted = self.space.admit(point)
        regret = np.inf if admitted is None else self.pool.ask(admitted)
        if admitted is not None and regret < self.regret:
            self.best = regret, admitted
        return regret

    def step(self) -> float:
        """Do a little. Returns the work, in nominal seconds."""
        share = _NEAR_SHARE if self.bound > 0.3 * self.regret or self.proof_work < _TRIAL else _FAR_SHARE
        can_prove = self.pool.diagram is not None and self.space.size <= _LP_SIZE and self.listed
        passes = self.pool.passes
        try:
            if can_prove and self.proof_work < share * (self.search_work + self.proof_work):
                work = self._prove()
                self.proof_work += work
                return work
            work = next(self.search) + (self.pool.passes - passes) * self.pool.pass_work
        except OutOfTime:
            self.out_of_time, work = True, 0.0
        self.search_work += work
        return work

    def _prove(self) -> float:
        pool, relaxed = self.pool, self.relaxed
        if relaxed is not None and not relaxed.done:
            work = relaxed.step()
            self.bound = max(self.bound, relaxed.bound)
            return work
        if relaxed is not None:
            # The relaxation is solved. Its optimum brings the rivals that it lacked, and more decisions are listed.
            self.bound = max(self.bound, relaxed.bound)
            self.offer(relaxed.incumbent.point)
            self.listed *= 2
        if self.listed * pool.truth.size > _MAX_LISTED_VALUES:
            self.listed = 0
            return 0.0
        self.clock.check(self.listed * pool.pass_seconds)
        images, exist = pool.nearest(pool.samples.observed, self.listed)
        cap = np.where(exist[:, -1], pool.regrets(images[:, -1:])[0], np.inf)
        images = np.concatenate([images, pool.instance().exact[0][:, 1:]], axis=1)
        instance = OwnLists.listing(self.space, images, np.minimum(pool.regrets(images), cap))
        charge_inseparable(instance)
        self.relaxed = ListedTraining(instance, [self.space.weights(self.best[1])], self.gap, self.seed, self.clock)
        self.relaxed.helped = self.relaxed.regret < 0.5 * self.regret
        return self.listed * pool.pass_work

    def _search(self) -> Iterator[float]:
        for lean in (0.3, -0.3):
            self.pool.ask(self.best[1], lean)
            yield 0.0
        for run in itertools.count():
            point = self.best[1]
            if self.pool.diagram is not None:
                point = yield from self._anneal(point, run)
                radius = _WIDE / 8
            else:
                # Every other run starts some way off, or they would all end in the same place.
                radius = _WIDE * self.random.uniform(0.2, 1) if run else _WIDE
                noise = self.random.normal(size=len(point)) / np.sqrt(len(point))
                moved = self.space.admit(point + (run % 2) * radius * noise)
                point = point if moved is None else moved
            if self.space.size <= _LP_SIZE or self.pool.diagram is None:
                yield from self._refine(point, radius)
            if self.space.size <= _LP_SIZE:
                yield from self._walk()

    def _anneal(self, point: Array, run: int) -> Generator[float, None, Array]:
        smoothed, temperature = self.pool.smoothed(), _HOT
        if run:
            steps = min(_DRIFT_STEPS * run, 10 * self.space.size)
            temperatures = np.geomspace(_HOT * self.random.uniform(0.25, 1), _COOL, steps)
            for point in smoothed.drift(point, temperatures, self.random):  # noqa: B007, B020
                yield smoothed.work
            temperature = 2 * _COOL
        while temperature >= _COLD:
            point, work = smoothed.descend(point, temperature, _DIAGRAM_STEPS, self.clock.share(0.8))
            self.offer(point)
            temperature /= 2
            yield work
        return point

    def _refine(self, point: Array, radius: float) -> Iterator[float]:
        """Descend on the pool within a trust region. A step that fails still teaches the pool."""
        count, regret = len(self.pool.samples), self.offer(point)
        while radius > _NARROW:
            # Leaning towards and away from the truth finds the rivals that matter at this radius.
            self.pool.ask(point, radius * self.random.uniform(0.2, 2, count) * self.random.choice([-1, 1], count))
            smoothed = self.pool.instance().smoothed()
            target, work = smoothed.descend(point, _POOL_HEAT * radius, _POOL_STEPS, self.clock)
            trial = smoothed.towards(point, target, radius)
            if (found := self.offer(trial)) < regret:
                point, regret, radius = trial, found, min(_GROW * radius, _WIDE)
            else:
                radius *= _SHRINK
            yield work + 10 * smoothed.work

    def _walk(self) -> Iterator[float]:
        """Walk on the pool, until the lower level has failed to bear it out a few times."""
        failures = 0
        while failures < _WALK_FAILURES:
            instance, regret = self.pool.instance(), self.regret
            walk, found = Walk(instance, self.best[1], self.random), Incumbent(instance, self.best[1])
            before = found.regret
            for _ in range(_WALK_STEPS):
                yield walk.step(self.clock)
                found.offer(walk.point)
            failures += not (found.regret < before and self.offer(found.point) < regret)

    def finish(self, clock: Clock) -> list[Array]:
        """The incumbent's weights, preceded by those of its cell's centre if that is found and no worse."""
        regret, point = self.best
        self.pool.clock = clock
        with suppress(OutOfTime):
            for _ in range(3 * (self.space.size <= _LP_SIZE)):
                instance = self.pool.instance()
                cell = centre(instance, instance.winners(-instance.charged(point)), point, clock)
                middle = None if cell is None else self.space.admit(cell.point)
                if middle is not None and self.pool.ask(middle) <= regret * (1 + SAME_REGRET):
                    return [self.space.weights(middle), self.space.weights(point)]
        return [self.space.weights(point)]
