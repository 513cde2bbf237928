"""Training for the regret plus a linear penalty: the engine within budgets on that penalty. It proves nothing."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.scheduler import Training, train

# The shares of the way from the cheapest vector that are tried. Where scale changes no decision, the first is enough.
_FREE_SCALE, _SHARES = 1e-4, (0.9, 0.75, 0.5, 0.25, 0.1, 0.01, 0.0)
# Budgets: first as shares of the most that can pay, and then as multiples of what the best vector spends.
_FIRST, _LATER = (0.6, 0.25, 0.08), (1.4, 0.7, 1.15, 0.85, 1.0)


class Penalised:
    """Minimises ``factor × regret + penalty · vector`` over the region of the ``engine``'s task."""

    def __init__(
        self, engine: Training, resume: Callable[[Budget, list[Array]], Trained], factor: float, penalty: Array
    ) -> None:
        self._resume = resume
        self._engine, self._factor, self._penalty = engine, factor, penalty
        region = engine.task.region
        rows = sparse.csr_array(region.rows * region.scale)
        sizes = np.maximum(abs(rows) @ np.ones(region.size), np.finfo(float).tiny)
        cost, self._bounds = penalty * region.scale, region.bounds / region.scale
        sides, bounds = tuple(region.sides / sizes), tuple(self._bounds)
        self._model = LinearModel(
            rows * (1 / sizes[:, None]), sides, bounds, cost / (abs(cost).max() or 1.0), presolve="off"
        )
        self.cheapest = self._cheapest(np.zeros(0))
        """The allowed vector of least penalty, or None if there is no least."""
        self.best, self._total = np.zeros(0), math.inf

    def _cheapest(self, weights: Array) -> Array | None:
        """The vector of least penalty that begins with ``weights``."""
        region, bounds = self._engine.task.region, self._bounds.copy()
        bounds[:, : len(weights)] = weights / region.scale[: len(weights)]
        self._model.set_bounds(*bounds)
        if self._model.solve() != "optimal":
            return None
        vector = self._model.values * region.scale
        return np.r_[weights, vector[len(weights) :]] if len(weights) else region.repair(vector)

    def _offer(self, vector: Array, regret: float | None = None) -> float:
        """Keep ``vector`` if it is the best so far. Returns its regret."""
        task = self._engine.task
        regret = task.regret(vector) if regret is None else regret
        if regret == math.inf:
            return regret
        tight = self._cheapest(vector[: task.layout.size])
        vector = vector if tight is None else tight
        if (total := self._factor * regret + self._penalty @ vector) < self._total:
            self.best, self._total = vector, total
        return regret

    def _towards_the_cheapest(self, vector: Array, share: float) -> Array:
        return self._engine.task.region.repair(self.cheapest + share * (vector - self.cheapest))

    def _scale_is_free(self, vector: Array, regret: float) -> bool:
        """Offer ``vector``, and say whether it keeps its ``regret`` at next to no penalty."""
        self._offer(vector, regret)
        return closes(self._offer(self._towards_the_cheapest(vector, _FREE_SCALE)), regret, 0.0)

    def _shrink(self, vector: Array) -> None:
        for share in _SHARES:
            self._offer(self._towards_the_cheapest(vector, share))

    def _train_within(self, allowance: float, budget: Budget) -> None:
        task, least = self._engine.task, self._penalty @ self.cheapest
        region, spent = task.region, self._penalty @ self.best - least
        rows = sparse.csr_array(sparse.vstack([region.rows, sparse.csr_array(self._penalty[None])]))
        sides = np.column_stack([region.sides, [-np.inf, least + allowance]])
        narrow = Region(region.bounds, rows, sides, region.scale, [*region.names, "the penalty"])
        start = self._towards_the_cheapest(self.best, min(0.999 * allowance / spent, 1.0) if spent > 0 else 1.0)
        with suppress(EmptyRegion, Unsolvable):
            trained = train(
                replace(task, region=narrow), exact_methods(), budget, settings=self._engine.settings, starts=[start]
            )
            self._offer(trained.weights, trained.upper_bound)

    def train(self, vector: Array, regret: float, budget: Budget) -> None:
        """Improve on the engine's ``vector``, which has this ``regret``. It needs a ``cheapest`` one."""
        self.best = vector
        with budget.overtime().attempt():
            if self._scale_is_free(vector, regret):
                trained = self._resume(budget.share(0.9), [vector])
                self._scale_is_free(trained.weights, trained.upper_bound)
                return
            most, least = self._penalty @ self.best, self._penalty @ self.cheapest
            self._shrink(vector)
            for turn, share in enumerate((*_FIRST, *_LATER)):
                base = min(most, self._total) if turn < len(_FIRST) else self._penalty @ self.best
                if base > least and self._factor and budget.is_open:
                    self._train_within(share * (base - least), budget.share(0.95 / (len(_FIRST) + len(_LATER) - turn)))
