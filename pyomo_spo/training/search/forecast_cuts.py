"""Cutting planes in a trust region, which settle an LP's forecasts on the kinks that a descent only circles.

Near a point, each sample's cost after recourse is modelled as the greatest of the planes that its slopes have given.
That is wrong where the cost is not convex, so only a step that the lower level bears out is taken.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pyomo_spo.clock import OutOfTime, enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.solvers.linear import LinearModel
from pyomo_spo.training.decisions.forecasts import Forecasts

MOST_ENTRIES = 100_000
"""Of samples × weights. Past that, each LP takes seconds."""

# The trust region in spreads: at first, at most and at least.
_FIRST, _WIDEST, _NARROWEST = 0.02, 2.0, 1e-7
_STEPS = 40
# Costs that differ by less than this share of the usual slope, over one spread, are the same.
_SAME = 1e-8
# The nominal seconds of an LP, for each of its entries.
_LP_WORK = 2e-6


class CuttingPlanes:
    """Improves ``point``, at which every sample has a plan and a recourse. A plane is a row on the points."""

    def __init__(self, forecasts: Forecasts, point: Array) -> None:
        self._forecasts, self._space, self._everyone = forecasts, forecasts.space, np.arange(len(forecasts.samples))
        self._multiplier, self.point = forecasts.multiplier, point / (forecasts.multiplier @ point)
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
        costs, slopes = forecasts.decider.realised(values * forecasts.spreads, observed, self._everyone, slopes=True)
        forecasts.charge(forecasts.decider, 3 * len(costs))
        slopes, finite = slopes * forecasts.spreads, np.where(np.isfinite(costs), costs, 0.0)
        return costs, space.rows(self._everyone, slopes * space.unit, finite - (slopes * values).sum(axis=1))

    def _best_step(self, radius: float) -> tuple[Array, float] | None:
        """The point in the trust region that is best in the model, and what the model gains there."""
        forecasts, count, size = self._forecasts, len(self._everyone), len(self.point)
        above = sparse.csr_array((-np.ones(len(self._owners)), (np.arange(len(self._owners)), self._owners)))
        walls, across = forecasts.walls * self._steps, self._multiplier * self._steps
        lengths = np.linalg.norm(np.vstack([walls, across]), axis=1)
        sides = np.vstack([-walls, across]) / lengths[:, None]
        room = (self._costs[self._owners] - self._planes @ self.point) / self._unit
        model = LinearModel(
            sparse.bmat(
                [[sparse.csr_array(self._slopes(self._planes) / self._unit), above], [sparse.csr_array(sides), None]]
            ),
            (
                np.r_[np.full(len(room) + len(walls), -np.inf), 0.0],
                np.r_[room, (forecasts.walls @ self.point).clip(0.0), 0.0] / np.r_[np.ones(len(room)), lengths],
            ),
            (
                np.r_[np.full(size, -radius), np.full(count, -np.inf)],
                np.r_[np.full(size, radius), np.full(count, np.inf)],
            ),
            np.r_[np.zeros(size), forecasts.samples.shares * count],
            primal_feasibility_tolerance=1e-9,
        )
        forecasts.work += _LP_WORK * self._planes.size
        if (stop := model.solve(enforced().left)) == "time_limit":
            raise OutOfTime
        return (self.point + model.values[:size] * self._steps, -model.objective / count) if stop == "optimal" else None

    def steps(self) -> Iterator[None]:
        """Yield after each LP."""
        radius, shares, tolerance = _FIRST, self._forecasts.samples.shares, _SAME * self._unit
        for _ in range(_STEPS * bool(np.isfinite(self._costs).all())):
            if radius < _NARROWEST or (found := self._best_step(radius)) is None or found[1] <= _SAME:
                return
            (trial, promised), (costs, planes) = found, self._evaluate(found[0])
            modelled = np.full(len(costs), -np.inf)
            np.maximum.at(modelled, self._owners, self._planes @ trial)
            gained = shares @ (self._costs - costs) / self._unit if np.isfinite(costs).all() else -np.inf
            if gained > 0:
                self.point, self._costs, radius = (
                    trial,
                    costs,
                    min(radius * (3 if 2 * gained > promised else 1), _WIDEST),
                )
            new = np.isfinite(costs) & (abs(costs - modelled) > tolerance)
            planes, owners = np.vstack([self._planes, planes[new]]), np.r_[self._owners, self._everyone[new]]
            # A plane that passes above the point's own cost belongs to another valley.
            kept = planes @ self.point <= self._costs[owners] + tolerance + 1e-12 * abs(planes) @ abs(self.point)
            if gained <= 0 and not (new.any() and kept.all()):
                radius /= 3
            self._planes, self._owners = planes[kept], owners[kept]
            yield
