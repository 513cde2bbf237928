"""The search for predicted right-hand sides: quantile regression, then rounds of descent that cool down."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pyomo_spo.clock import OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.run import Run, Trainer
from pyomo_spo.training.search.forecast_cuts import MOST_ENTRIES, CuttingPlanes
from pyomo_spo.training.search.forecast_descent import ForecastDescent, descent_on, quantile_point

# The first and the last temperature, in spreads: of a round that explores, and of one that polishes.
_HOT, _COOL, _WARM, _COLD = 0.6, 0.02, 0.05, 1e-5
# Differences tell nothing of a jump that they seldom reach.
_COLD_FOR_DIFFERENCES = 5e-3
# The steps and the batch of the first round, and their growth from round to round.
_STEPS, _BATCH, _GROWTH = 120, 128, 1.3
# They grow to this multiple at most, with this many samples.
_MOST_GROWTH, _MANY = 10.0, 1000
# The length of a step in temperatures, and how often in a round the lower level checks the point.
_RATE, _CHECKS = 0.5, 4
# After a round without a gain, the next begins so many spreads away.
_JUMP = 1.0, 5.0
# The search ends after so many rounds in a row that take less than this share off the regret.
_FRUITLESS, _GAIN = 8, 1e-5
# The nominal seconds of a step beside its solves.
_STEP_WORK = 3e-4


class ForecastRounds(Trainer):
    """Each round explores from the incumbent and then polishes what it finds. The lower level checks every gain."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._forecasts, self._random, self._fruitless = run.forecasts, run.search_random, 0
        self._steps = self._search()

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return isinstance(run.decisions, Forecasts)

    @property
    def done(self) -> bool:
        return self._fruitless >= _FRUITLESS

    def step(self) -> float:
        before = self._forecasts.work
        try:
            next(self._steps)
        except OutOfTime:
            # The exception has ended the generator, and the run may be resumed with more time.
            self._steps = self._search()
            raise
        return _STEP_WORK + self._forecasts.work - before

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

    def _search(self) -> Iterator[None]:
        forecasts, random, incumbent = self._forecasts, self._random, self.run.incumbent
        decider, relaxed = forecasts.decider, forecasts.decider.relaxed()
        self._offer(quantile_point(forecasts, relaxed or decider, incumbent.point, random))
        yield
        # Few samples leave little noise to average, so their rounds stay short.
        most = float(np.clip(_MOST_GROWTH * len(forecasts.samples) / _MANY, 1.0, _MOST_GROWTH))
        for number in itertools.count():
            before, growth = self.run.regret, min(_GROWTH ** min(number, 40), most)
            # The relaxation is quick, and may mislead. Differences see across the kinks at which slopes stop.
            explorer = relaxed if relaxed is not None and number % 4 == 0 else decider
            hot = _HOT * (2 ** random.uniform(-1.5, 1 + self._fruitless / 3) if number else 1.0)
            start = self._far_off() if self._fruitless % 2 else incumbent.point
            descent = descent_on(forecasts, explorer, start, random, differences=number % 4 == 3)
            found = [(np.inf, incumbent.point)]
            yield from self._cool(descent, hot, _COOL, growth, found)
            point = incumbent.point if explorer is not decider else min(found, key=lambda pair: pair[0])[1]
            cold = _COLD if decider.is_linear else _COLD_FOR_DIFFERENCES
            warm = _WARM if decider.is_linear else _HOT / 2
            yield from self._cool(descent_on(forecasts, decider, point, random), warm, cold, 2 * growth, found)
            yield from self._settle(min(found, key=lambda pair: pair[0])[1])
            self._fruitless = 0 if self.run.regret < before * (1 - _GAIN) else self._fruitless + 1

    def _settle(self, point: Array) -> Iterator[None]:
        """Finish a round by cutting planes, where there are slopes and the LPs are small."""
        forecasts = self._forecasts
        if forecasts.decider.has_conditions and len(forecasts.samples) * len(point) <= MOST_ENTRIES:
            planes, offered = CuttingPlanes(forecasts, point), point
            for number, _ in enumerate(planes.steps(), 1):
                if number % _CHECKS == 0 and planes.point is not offered:
                    self._offer(offered := planes.point)
                yield
            self._offer(planes.point)

    def _cool(
        self, descent: ForecastDescent, hot: float, cold: float, growth: float, found: list[tuple[float, Array]]
    ) -> Iterator[None]:
        """Add the points that are checked to ``found``. Only where time would run out does the clock hasten it."""
        clock, checks = self.run.clock.share(0.6), 0
        for step in itertools.count(1):
            progress = min(max(step / (_STEPS * growth), clock.elapsed / clock.limit if clock.left else 1.0), 1.0)
            descent.step(hot * (cold / hot) ** progress, int(_BATCH * growth), _RATE)
            if int(progress * _CHECKS) > checks:
                checks = int(progress * _CHECKS)
                found.append(self._offer(descent.point))
            yield
            if progress == 1:
                return
