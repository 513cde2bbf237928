"""Minimise the regret plus a linear penalty, by training under a series of caps on the penalty. It proves nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.gdp.solving.trainings import GroupTraining
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.result import closes
from pyomo_spo.training.scheduler import train

# The shares of the way from the cheapest vector that are tried. Where scale changes no decision, the first is enough.
_FREE_SCALE, _SHARES = 1e-4, (0.9, 0.75, 0.5, 0.25, 0.1, 0.01, 0.0)
# The caps: first as shares of the most that can pay, and then as multiples of what the best vector spends.
_FIRST, _LATER = (0.6, 0.25, 0.08), (1.4, 0.7, 1.15, 0.85, 1.0)


class PenaltyTradeOff:
    """Minimises ``factor × regret + penalty · vector`` over the region of a ``group``."""

    def __init__(self, group: GroupTraining, factor: float, penalty: Array) -> None:
        self._group, self._factor, self._penalty = group, factor, penalty
        region = group.task.region
        rows = sparse.csr_array(region.rows * region.scale)
        sizes = np.maximum(abs(rows) @ np.ones(region.size), np.finfo(float).tiny)
        cost, self._bounds = penalty * region.scale, region.bounds / region.scale
        sides, bounds = tuple(region.sides / sizes), tuple(self._bounds)
        self._model = LinearModel(
            rows * (1 / sizes[:, None]), sides, bounds, cost / (abs(cost).max() or 1.0), presolve="off"
        )
        self.cheapest = self._cheapest(np.zeros(0))
        """The allowed vector of least penalty, or None if there is no least."""
        self.best, self._total = group.trained.weights, math.inf

    def _cheapest(self, weights: Array) -> Array | None:
        """The vector of least penalty that begins with ``weights``."""
        region, bounds = self._group.task.region, self._bounds.copy()
        bounds[:, : len(weights)] = weights / region.scale[: len(weights)]
        self._model.set_bounds(*bounds)
        if self._model.solve() != "optimal":
            return None
        vector = self._model.values * region.scale
        return np.r_[weights, vector[len(weights) :]] if len(weights) else region.repair(vector)

    def _offer(self, vector: Array, regret: float | None = None) -> float:
        """Keep ``vector`` if it is the best so far. Returns its regret."""
        task = self._group.task
        regret = task.regret(vector) if regret is None else regret
        if regret == math.inf:
            return regret
        tight = self._cheapest(vector[: task.layout.size])
        vector = vector if tight is None else tight
        if (total := self._factor * regret + self._penalty @ vector) < self._total:
            self.best, self._total = vector, total
            self._group.remember(vector, regret)
        return regret

    def _towards_the_cheapest(self, vector: Array, share: float) -> Array:
        return self._group.task.region.repair(self.cheapest + share * (vector - self.cheapest))

    def _is_scale_free(self) -> bool:
        """Offer the group's best vector, and say whether it keeps its regret at next to no penalty."""
        trained = self._group.trained
        regret = self._offer(trained.weights, trained.best.regret)
        return closes(self._offer(self._towards_the_cheapest(trained.weights, _FREE_SCALE)), regret, 0.0)

    def _train_within(self, allowance: float, budget: Budget) -> None:
        task, least = self._group.task, self._penalty @ self.cheapest
        region, spent = task.region, self._penalty @ self.best - least
        rows = sparse.csr_array(sparse.vstack([region.rows, sparse.csr_array(self._penalty[None])]))
        sides = np.column_stack([region.sides, [-np.inf, least + allowance]])
        narrow = Region(region.bounds, rows, sides, region.scale, [*region.names, "the penalty"])
        start = self._towards_the_cheapest(self.best, min(0.999 * allowance / spent, 1.0) if spent > 0 else 1.0)
        with suppress(EmptyRegion, Unsolvable):
            trained = train(
                replace(task, region=narrow),
                exact_methods(),
                budget,
                settings=self._group.training.settings,
                starts=[start],
            )
            self._offer(trained.weights, trained.best.regret)

    def improvements(self, budget: Budget) -> Iterator[Array]:
        """Ever better vectors, starting from the group's best. It needs a ``cheapest`` one."""
        total = math.inf
        for _ in self._steps(budget):
            if self._total < total:
                total = self._total
                yield self.best

    def _steps(self, budget: Budget) -> Iterator[None]:
        is_scale_free = self._is_scale_free()
        yield
        if is_scale_free:
            self._group.run(budget.share(0.9))
            self._is_scale_free()
            yield
            return
        most, least = self._penalty @ self.best, self._penalty @ self.cheapest
        for share in _SHARES:
            self._offer(self._towards_the_cheapest(self._group.trained.weights, share))
            yield
        for turn, share in enumerate((*_FIRST, *_LATER)):
            base = min(most, self._total) if turn < len(_FIRST) else self._penalty @ self.best
            if base > least and self._factor and budget.is_open:
                self._train_within(share * (base - least), budget.share(0.95 / (len(_FIRST) + len(_LATER) - turn)))
                yield
