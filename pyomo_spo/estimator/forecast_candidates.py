"""The estimator's candidates where right-hand sides are predicted."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.estimator.candidates import QUANTILE, Candidates
from pyomo_spo.training.search.forecast_descent import descent_on, quantile_point

# The pulls towards the anchor's slopes, as shares of its regret. The levels of the forecasts are always free.
_PULLS = 0.1, 1.0, 0.01
# The temperature and the first step, in spreads: for an LP, and for the differences that a MILP needs.
_LINEAR, _INTEGER = (0.1, 0.3), (0.4, 0.15)
# The most and the fewest steps of a descent.
_STEPS, _FEWEST_STEPS = 200, 12


class ForecastCandidates(Candidates):
    """Least squares, quantile regression, and descents on the cost after recourse that are held near those."""

    def _trained_recipes(self) -> dict[str, Callable[[Clock], Array]]:
        assert self.task.forecasts is not None
        recipes: dict[str, Callable[[Clock], Array]] = {QUANTILE: self._quantile}
        if not self.task.forecasts.decider.is_linear:
            recipes[f"descent on the relaxation, pull {_PULLS[0]}"] = partial(self._descend, _PULLS[0], True)
        return recipes | {f"descent, pull {pull}": partial(self._descend, pull, False) for pull in _PULLS}

    def _allowed(self, point: Array) -> Array:
        admitted = self.task.space.admit(point)
        return self._anchor if admitted is None else self.task.with_plans(self.task.space.weights(admitted))

    def _quantile(self, clock: Clock) -> Array:
        forecasts, random = self.task.forecasts, np.random.default_rng(self._settings.seed)
        assert forecasts is not None
        decider, start = forecasts.decider.relaxed() or forecasts.decider, forecasts.space.point(self._anchor)
        return self._allowed(quantile_point(forecasts, decider, start, random))

    @cached_property
    def _typical(self) -> float:
        """The regret of the anchor on a batch."""
        assert self.task.forecasts is not None
        task, rows = self.task, np.random.default_rng(0).permutation(np.flatnonzero(self.task.samples.shares))
        rows, forecasts = np.sort(rows[: self.batch]), task.layout.predict(self._anchor)
        regrets = self.task.forecasts.decider.regret(forecasts[rows], task.samples.observed[rows], rows, strict=False)
        return float(regrets[np.isfinite(regrets)].sum()) / len(rows)

    def _descend(self, pull: float, relaxed: bool, clock: Clock) -> Array:
        forecasts, random = self.task.forecasts, np.random.default_rng(self._settings.seed)
        assert forecasts is not None
        decider = (forecasts.decider.relaxed() if relaxed else None) or forecasts.decider
        descent = descent_on(forecasts, decider, forecasts.space.point(self._anchor), random, pull * self._typical)
        (temperature, first), clock = (
            _LINEAR if decider.is_linear else _INTEGER,
            Clock(max(clock.left, clock.limit / 2)),
        )
        points, progress, batch = [], 0.0, self.batch
        while progress < 1:
            watch = Clock()
            descent.step(temperature, batch, first / temperature * (1 - progress))
            points.append(descent.point)
            # Only where time would run out does the clock shrink the batch, and then shorten the descent.
            batch = max(batch // 2, 8) if watch.elapsed * _STEPS > 4 * clock.limit else batch
            spent = clock.elapsed / clock.limit if clock.left else 1.0
            progress = float(np.clip(spent, len(points) / _STEPS, len(points) / _FEWEST_STEPS))
        return self._allowed(np.mean(points[len(points) // 2 :], axis=0))
