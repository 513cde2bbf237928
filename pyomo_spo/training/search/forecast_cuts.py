"""Minimise a piecewise linear settled cost by cutting planes in a trust region. A descent only nears its kinks.

Near a point, each sample's cost after recourse is modelled as the greatest of the planes that its slopes have given.
That is wrong where the cost is not convex, so only a step that the lower level bears out is taken.
Lengths are in spreads, the usual errors of a forecast. A point ends in a multiplier, which is kept at 1.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import OutOfTime, enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.training.decisions.forecasts import Forecasts

MOST_ENTRIES = 100_000
"""Of samples × weights. Past that, each LP takes seconds."""

# The trust region in spreads: at first, at most and at least.
_FIRST, _WIDEST, _NARROWEST = 0.02, 2.0, 1e-7
_STEPS = 40
# Costs that differ by less than this share of the usual slope, over one spread, are the same.
_SAME = 1e-8
# The work units of an LP, for each of its entries.
_LP_WORK = 2e-6


class CuttingPlanes:
    """Improves ``point``, at which every sample has a plan and a recourse. A plane is a row on the points."""

    def __init__(self, forecasts: Forecasts, point: Array) -> None:
        self._forecasts, self._space, self._everyone = forecasts, forecasts.space, np.arange(len(forecasts.samples))
        self._multiplier, self.point = forecasts.multiplier, forecasts.normalised(point)
        self._costs, self._planes = self._evaluate(self.point)
        self._owners = self._everyone
        # How far each coordinate must move to change the forecasts by a spread.
        sizes = np.array([np.sqrt(np.mean(forecasts.values(axis) ** 2)) for axis in np.eye(len(point))])
        self._steps = 1 / np.where(sizes > 0, sizes, sizes.max() or 1.0)
        lengths = np.linalg.norm(self._slopes(self._planes), axis=1)
        self._unit = float(np.quantile(lengths[lengths > 0], 0.1)) if lengths.any() else 1.0

    def _slopes(self, planes: Array) -> Array:
        """In the coordinates of a step, which leaves the multiplier as it is."""
        across = self._multiplier
        return (planes - np.outer(planes @ across, across / (across @ across))) * self._steps

    def _evaluate(self, point: Array) -> tuple[Array, Array]:
        """Each sample's cost at ``point``, and its plane there."""
        forecasts, space = self._forecasts, self._space
        values, observed = forecasts.values(point), forecasts.samples.observed
        costs, slopes = forecasts.decider.settled_cost(
            values * forecasts.spreads, observed, self._everyone, slopes=True
        )
        forecasts.charge(forecasts.decider, 3 * len(costs))
        slopes, finite = slopes * forecasts.spreads, np.where(np.isfinite(costs), costs, 0.0)
        return costs, space.rows(self._everyone, slopes * space.unit, finite - (slopes * values).sum(axis=1))

    def _model(self, radius: float) -> LinearModel:
        """The LP in a step and the rise of each sample's cost, which is at least what any of its planes gives."""
        inequalities, count, size = self._forecasts.inequalities, len(self._everyone), len(self.point)
        rises = sparse.eye(count, format="csr")[self._owners]
        below = (self._costs[self._owners] - self._planes @ self.point) / self._unit
        # The step keeps within the inequalities, and leaves the multiplier as it is.
        sides = np.vstack([-inequalities, self._multiplier]) * self._steps
        lengths = np.linalg.norm(sides, axis=1)
        slopes, sides = (sparse.csr_array(rows) for rows in (self._slopes(self._planes), sides / lengths[:, None]))
        upper = np.r_[below, (inequalities @ self.point).clip(0.0) / lengths[:-1], 0.0]
        reach = np.r_[np.full(size, radius), np.full(count, np.inf)]
        return LinearModel(
            sparse.bmat([[slopes / self._unit, -rises], [sides, None]]),
            (np.r_[np.full(len(upper) - 1, -np.inf), 0.0], upper),
            (-reach, reach),
            np.r_[np.zeros(size), self._forecasts.samples.shares * count],
            primal_feasibility_tolerance=1e-9,
        )

    def _best_step(self, radius: float) -> tuple[Array, float]:
        """The point in the trust region that is best in the model, and what the model gains there."""
        model = self._model(radius)
        self._forecasts.work += _LP_WORK * self._planes.size
        if (stop := model.solve(enforced().left)) == "time_limit":
            raise OutOfTime
        if stop != "optimal":
            return self.point, 0.0
        return self.point + model.values[: len(self.point)] * self._steps, -model.objective / len(self._everyone)

    def _learn(self, trial: Array, costs: Array, planes: Array) -> bool:
        """Add the ``planes`` at ``trial`` that the model lacks. Whether there were any, and none was dropped."""
        modelled, tolerance = np.full(len(costs), -np.inf), _SAME * self._unit
        np.maximum.at(modelled, self._owners, self._planes @ trial)
        new = np.isfinite(costs) & (abs(costs - modelled) > tolerance)
        planes, owners = np.vstack([self._planes, planes[new]]), np.r_[self._owners, self._everyone[new]]
        # A plane that passes above the point's own cost belongs to another valley.
        kept = planes @ self.point <= self._costs[owners] + tolerance + 1e-12 * abs(planes) @ abs(self.point)
        self._planes, self._owners = planes[kept], owners[kept]
        return bool(new.any() and kept.all())

    def steps(self) -> Iterator[None]:
        """Yield after each LP."""
        radius, shares = _FIRST, self._forecasts.samples.shares
        for _ in range(_STEPS if np.isfinite(self._costs).all() else 0):
            trial, promised = self._best_step(radius)
            if promised <= _SAME:
                return
            costs, planes = self._evaluate(trial)
            gained = shares @ (self._costs - costs) / self._unit if np.isfinite(costs).all() else -np.inf
            if gained > 0:
                self.point, self._costs = trial, costs
            learned = self._learn(trial, costs, planes)
            if gained == -np.inf:
                learned = self._forecasts.add_cuts(self._forecasts.values(trial) * self._forecasts.spreads)
            if 2 * gained > promised:
                radius = min(3 * radius, _WIDEST)
            elif gained <= 0 and not learned and (radius := radius / 3) < _NARROWEST:
                return
            yield
