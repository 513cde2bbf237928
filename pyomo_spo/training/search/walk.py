"""The LP walk: simulated annealing over the cells of weights in which all decisions are constant.

A move forces a few groups to a better decision, and an elastic LP finds the point at which the other groups lose least.
It reaches narrow cells that a smoothed objective misses. The LP is kept between moves, with new prices and rows.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats
from pyomo_spo.predictors.space import Space
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.run import Run, Trainer

# The factor on the prices of a forced group's rows. It is low, so that the LP can refuse a hopeless move.
_FORCE = 4.0
# A step forces up to this many groups, drawn with odds that grow with their loss to this power.
_FORCED, _GREED = 2, 0.8
# The groups' prices are scattered by this much, in logarithms, so that the walk does not repeat itself.
_SCATTER = 0.4
# A worse cell is accepted at this temperature, in median losses of a wrong group.
_TEMPERATURE = 2.0
# Past so many samples to a coordinate the ridges between basins grow higher, and a walk is up to this much hotter.
_FEW_SAMPLES, _MOST_HEAT = 10, 2.5
# The walk's share of the search: with up to so many samples to a coordinate, and from so many on.
_SHARES = {7: 0.9, 100: 0.75, 400: 0.25}
# Rounds of adding the rows that a step's point violates.
_ROUNDS = 2
# The LP starts from each group's nearest rivals, and takes at most this many rows per coordinate at a time.
_RIVALS, _ROWS_PER_COORDINATE = 2, 10
# The walk starts afresh after this many steps without a gain, for each coordinate.
_PATIENCE = 12
# The price of passing an inequality of the cone, beside prices of about 1.
_INEQUALITY_PRICE = 1e7
# A solve is given up after this many pivots for each coordinate, and checks the time after so many work units.
_PIVOTS, _SLICE = 50, 0.05


def heat(samples: int, size: int) -> float:
    """The factor on the temperature of a walk. A ridge sums the losses of many samples, so it grows as their root."""
    return float(np.clip(np.sqrt(samples / (_FEW_SAMPLES * size)), 1.0, _MOST_HEAT))


class ElasticLP:
    """The point within the inequalities of ``space`` that pays least for the rows on which it falls short of 1."""

    def __init__(self, space: Space) -> None:
        self._rows, self._inequalities = floats(space.inequalities.T), len(space.inequalities)
        self._targets = np.zeros(self._inequalities)
        if space.strict:
            self._targets[-1] = 1.0
        self._basis = np.full(space.size, -1, dtype=np.int64), np.eye(space.size)
        self.work = 0.0

    def add(self, rows: Array) -> None:
        """Append ``rows`` (m, size)."""
        self._rows = floats(np.hstack([self._rows, rows.T]))
        self._targets = np.append(self._targets, np.ones(len(rows)))

    def solve(self, prices: Array, budget: Budget) -> Array | None:
        """The point for the ``prices`` of the rows, or None if the solve fails or time runs out."""
        size, count = self._rows.shape
        prices = np.concatenate([np.full(self._inequalities, _INEQUALITY_PRICE), prices])
        room = np.empty((4, size)), np.empty((4, count)), np.empty(count + 1, np.uint32)
        pivot_work = 1e-6 + 5e-10 * (size + 20) * (count + 2 * size)
        most = min(int(_SLICE / pivot_work), _PIVOTS * size) + 2
        for _ in range(_PIVOTS * size // most + 1):
            pivots = kernels.solve_elastic(self._rows, self._targets, prices, self._basis, room, most)
            self.work += pivot_work * (most if pivots < 0 else pivots + 2)
            if pivots >= 0 or not budget.left:
                break
        return room[0][0] if pivots >= 0 else None


class Walk:
    """An annealed walk over the cells of ``instance``."""

    def __init__(self, instance: Instance, point: Array, random: np.random.Generator) -> None:
        self.instance, self.random = instance, random
        self.samples = np.arange(instance.count)
        self.heat = heat(instance.count, instance.space.size)
        self.restart(point)

    def restart(self, point: Array) -> None:
        """Continue from ``point``."""
        self.point, self.regret = point, self.instance.regret(point)
        self.chosen = self.instance.winners(self.instance.scores(point))
        self.lp: ElasticLP | None = None
        self.rows, self.present = np.zeros((3, 0), dtype=int), set[tuple[int, ...]]()
        self.capacity, self.jitter = 0, np.ones(self.chosen.shape)

    def _near(self, point: Array, target: Array, rivals: int, limit: float) -> Array:
        """(3, m) the sample, target and rival of the rows that ``point`` comes nearest to violating."""
        instance = self.instance
        scores, chosen = instance.scores(point), target[instance.part_of]
        slack = (scores - scores[chosen, self.samples]) / instance.lengths
        slack[instance.regrets <= instance.regrets[chosen, self.samples]] = np.inf
        found, slacks = [], []
        for _ in range(rivals):
            nearest = instance.winners(slack)
            found.append(np.array([np.broadcast_to(self.samples, target.shape), target, nearest]).reshape(3, -1))
            slacks.append(slack[nearest, self.samples].ravel())
            slack[nearest, self.samples] = np.inf
        rows, values = np.hstack(found), np.concatenate(slacks)
        keep = np.flatnonzero(values < limit)
        most = _ROWS_PER_COORDINATE * instance.space.size
        return rows[:, keep if len(keep) <= most else keep[np.argpartition(values[keep], most)[:most]]]

    def _add(self, lp: ElasticLP, rows: Array) -> int:
        fresh = [i for i, key in enumerate(zip(*rows.tolist(), strict=True)) if key not in self.present]
        if not fresh:
            return 0
        rows = rows[:, fresh]
        self.present.update(zip(*rows.tolist(), strict=True))
        vectors = self.instance.rows(*rows)
        lengths = np.linalg.norm(vectors, axis=1)
        rows, vectors = rows[:, lengths > 0], vectors[lengths > 0] / lengths[lengths > 0, None]
        lp.add(vectors)
        self.rows = np.hstack([self.rows, rows])
        return len(vectors)

    def _rebuild(self) -> ElasticLP:
        space = self.instance.space
        lp = ElasticLP(space)
        self.rows, self.present = self.rows[:, :0], set()
        self._add(lp, self._near(self.point, self.chosen, _RIVALS, np.inf))
        self.capacity = 2 * self.rows.shape[1] + 4 * space.size
        self.jitter = np.exp(_SCATTER * self.random.normal(size=self.chosen.shape))
        return lp

    def _force(self, loss: Array) -> tuple[Array, Array]:
        """(parts, N) the decisions to aim for, a few of them better than now, and the weights of their rows."""
        instance, random, regrets = self.instance, self.random, self.instance.regrets
        target, weight = self.chosen.copy(), self.jitter.copy()
        scores, odds = instance.scores(self.point), loss.ravel() ** _GREED
        forced = min(int(np.count_nonzero(loss)), int(random.integers(1, _FORCED + 1)))
        for group in random.choice(loss.size, forced, p=odds / odds.sum()):
            part, sample = divmod(group, instance.count)
            options = np.arange(len(regrets))[instance.parts[part]]
            options = options[regrets[options, sample] < regrets[self.chosen[part, sample], sample]]
            options = options[np.argsort(scores[options, sample])]
            target[part, sample] = options[min(random.geometric(0.6), len(options)) - 1]
            weight[part, sample] = _FORCE / self.heat
        return target, weight

    def step(self, budget: Budget) -> float:
        """Try one move. Returns the work done, in work units."""
        instance, random = self.instance, self.random
        if self.lp is None or self.rows.shape[1] > self.capacity:
            self.lp = self._rebuild()
        lp, regrets = self.lp, instance.regrets
        loss = regrets[self.chosen, self.samples] - instance.least(regrets)
        wrong = int(np.count_nonzero(loss))
        if not wrong:
            return 1e-3
        median_loss = float(np.sort(loss, axis=None)[-(wrong + 1) // 2])
        target, weight = self._force(loss)
        point, before = self.point, lp.work
        self._add(lp, self._near(point, target, _RIVALS, 0.0))
        for attempt in range(_ROUNDS + 1):
            sample, chosen, rival = self.rows
            group = instance.part_of[chosen], sample
            price = weight[group] * (regrets[rival, sample] - regrets[chosen, sample]) / median_loss
            price = np.where(target[group] == chosen, np.clip(price, 1e-3, 1e6), 0.0)
            if (solved := lp.solve(price, budget)) is None:
                self.lp = None
                return 1e-3 + lp.work - before
            point = solved
            if attempt == _ROUNDS or not self._add(lp, self._near(point, target, 1, 1e-9)):
                break
        admitted = instance.space.admit(point)
        if admitted is not None:
            regret = instance.regret(admitted)
            if regret <= self.regret + self.heat * _TEMPERATURE * median_loss * random.exponential():
                self.point, self.regret = admitted, regret
                self.chosen = instance.winners(instance.scores(admitted))
        return (attempt + 2) * (3e-4 + 2e-8 * regrets.size) + lp.work - before


class Walking(Trainer):
    """Walks from the incumbent, and from the run's restart point when it is stuck."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.walk = Walk(run.instance, run.incumbent.point, run.search_random)
        # With many samples to a coordinate, single samples matter little and the smoothed regret is the better guide.
        self.share = float(np.interp(run.instance.count / run.space.size, [*_SHARES], [*_SHARES.values()]))
        self.stalled, self.known_regret, self.least = 0, np.inf, np.inf

    @property
    def due(self) -> float:
        return self.spent * (1 - self.share) / self.share

    def step(self) -> float:
        run, walk, incumbent = self.run, self.walk, self.run.incumbent
        stuck = self.stalled > _PATIENCE * run.space.size
        if stuck or incumbent.regret < self.known_regret:
            elsewhere = stuck and run.search_random.random() < 0.7
            walk.restart(run.restart if elsewhere and run.restart is not None else incumbent.point)
            self.stalled, self.least = 0, walk.regret
        work = walk.step(run.budget)
        self.stalled = 0 if walk.regret < self.least else self.stalled + 1
        self.least = min(self.least, walk.regret)
        if walk.regret < incumbent.regret:
            incumbent.offer(walk.point)
        self.known_regret = incumbent.regret
        return work
