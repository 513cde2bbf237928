"""The search that needs nothing but a Decider: quantile regression, then rounds of descent that cool down."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.run import Rounds, Run
from pyomo_spo.training.search.descent import Descent, Objective
from pyomo_spo.training.search.forecast_cuts import MOST_ENTRIES, CuttingPlanes
from pyomo_spo.training.search.forecast_losses import settled_cost
from pyomo_spo.training.search.quantile import quantile_point

# The first and the last temperature, in spreads: of a round that explores, and of one that polishes.
_HOT, _COOL, _WARM, _COLD = 0.6, 0.02, 0.05, 1e-5
# Differences tell nothing of a jump that they seldom reach.
_COLD_FOR_DIFFERENCES = 5e-3
# The steps and the batch of the first round, and their growth from round to round.
_STEPS, _BATCH, _GROWTH = 120, 128, 1.3
# They grow to this multiple at most, with this many samples.
_MOST_GROWTH, _MANY = 10.0, 1000
# The regret is recomputed after so many LPs.
_LPS_PER_CHECK = 4
# After a round without a gain, the next begins so many spreads away.
_JUMP = 1.0, 5.0
# The search ends after so many rounds in a row that take less than this share off the regret.
_FRUITLESS, _GAIN = 8, 1e-5
# The work units of a step beside its solves.
_STEP_WORK = 3e-4


class ForecastRounds(Rounds):
    """Each round explores from the incumbent and then polishes what it finds. The lower level checks every gain."""

    works_on = Forecasts

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._forecasts, self._random, self._fruitless = run.forecasts, run.search_random, 0

    @property
    def done(self) -> bool:
        return self._fruitless >= _FRUITLESS

    def step(self) -> float:
        before = self._forecasts.work
        return super().step() + self._forecasts.work - before

    def _offer(self, point: Array) -> tuple[float, Array]:
        """The regret of ``point``, or of one near it where every sample has a plan; and that point."""
        space, incumbent = self.run.space, self.run.incumbent
        if (regret := incumbent.offer(point)) == np.inf and (admitted := space.admit(point)) is not None:
            regret = incumbent.offer(point := space.point(self._forecasts.with_plans(space.weights(admitted))))
        return regret, point

    def _far_off(self) -> Array:
        """A point whose forecasts are some spreads from the incumbent's. Clipping and capacities make other valleys."""
        space, normalised = self.run.space, self._forecasts.normalised
        point = normalised(self.run.incumbent.point)
        way = normalised(space.random_point(self._random)) - normalised(space.inner)
        length = np.sqrt(np.mean(self._forecasts.values(way) ** 2))
        admitted = space.admit(point + way * self._random.uniform(*_JUMP) / (length or 1.0))
        return point if admitted is None else admitted

    def rounds(self) -> Iterator[float]:
        forecasts, random, incumbent = self._forecasts, self._random, self.run.incumbent
        decider, relaxed = forecasts.decider, forecasts.decider.relaxed()
        self._offer(quantile_point(forecasts, relaxed or decider, incumbent.point, random))
        yield _STEP_WORK
        # Few samples leave little noise to average, so their rounds stay short.
        most = float(np.clip(_MOST_GROWTH * len(forecasts.samples) / _MANY, 1.0, _MOST_GROWTH))
        for number in itertools.count():
            before, growth = self.run.regret, min(_GROWTH ** min(number, 40), most)
            # The relaxation is quick, and may mislead. Differences see across the kinks at which slopes stop.
            explorer = relaxed if relaxed is not None and number % 4 == 0 else decider
            hot = _HOT * (2 ** random.uniform(-1.5, 1 + self._fruitless / 3) if number else 1.0)
            start = self._far_off() if self._fruitless % 2 else incumbent.point
            # Costs and coefficients beside right-hand sides have every other round to themselves.
            apart = decider.has_some_slopes and decider.without_slopes.any() and number % 2 == 1
            objective = settled_cost(forecasts, explorer, start, random, differences=apart or number % 4 == 3)
            found = [(np.inf, incumbent.point)]
            yield from self._cool(objective, hot / 2 if apart else hot, _COOL, growth, found)
            point = incumbent.point if explorer is not decider else min(found, key=lambda pair: pair[0])[1]
            cold = _COLD if decider.has_some_slopes else _COLD_FOR_DIFFERENCES
            warm = _WARM if decider.has_some_slopes else _HOT / 2
            yield from self._cool(settled_cost(forecasts, decider, point, random), warm, cold, 2 * growth, found)
            yield from self._cut(min(found, key=lambda pair: pair[0])[1])
            self._fruitless = 0 if self.run.regret < before * (1 - _GAIN) else self._fruitless + 1

    def _cut(self, point: Array) -> Iterator[float]:
        """Finish a round by cutting planes, where there are slopes and the LPs are small."""
        forecasts = self._forecasts
        if forecasts.decider.has_all_slopes and len(forecasts.samples) * len(point) <= MOST_ENTRIES:
            planes, offered = CuttingPlanes(forecasts, point), point
            for number, _ in enumerate(planes.steps(), 1):
                if number % _LPS_PER_CHECK == 0 and planes.point is not offered:
                    self._offer(offered := planes.point)
                yield _STEP_WORK
            self._offer(planes.point)

    def _cool(
        self, objective: Objective, hot: float, cold: float, growth: float, found: list[tuple[float, Array]]
    ) -> Iterator[float]:
        """Descend, and add the points that are checked to ``found``."""
        descent = Descent(objective, self._random)
        for is_check_due in descent.cool(hot, cold, _STEPS * growth, int(_BATCH * growth), self.run.budget.share(0.6)):
            if is_check_due:
                found.append(self._offer(descent.point))
            yield _STEP_WORK
