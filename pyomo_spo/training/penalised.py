"""Training for the regret plus a linear penalty: the engine within budgets on that penalty. It proves nothing."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.solvers.linear import LinearModel
from pyomo_spo.training.engine import Engine
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.result import closes
from pyomo_spo.weights.interior import EmptyRegion
from pyomo_spo.weights.region import Region

# The shares of the way from the cheapest vector that are tried. Where scale changes no decision, the first is enough.
_FREE_SCALE, _SHARES = 1e-4, (0.9, 0.75, 0.5, 0.25, 0.1, 0.01, 0.0)
# Budgets: first as shares of the most that can pay, and then as multiples of what the best vector spends.
_FIRST, _LATER = (0.6, 0.25, 0.08), (1.4, 0.7, 1.15, 0.85, 1.0)


class Penalised:
    """Minimises ``factor × regret + penalty · vector`` over the region of the ``engine``'s task."""

    def __init__(self, engine: Engine, factor: float, penalty: Array) -> None:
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
        self.best, self._total, self.ctrl_c = np.zeros(0), math.inf, CtrlC()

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
        try:
            regret = task.regret(vector) if regret is None else regret
        except Unsolvable:
            return math.inf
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

    def _train_within(self, budget: float, clock: Clock) -> None:
        task, least = self._engine.task, self._penalty @ self.cheapest
        region, spent = task.region, self._penalty @ self.best - least
        rows = sparse.csr_array(sparse.vstack([region.rows, sparse.csr_array(self._penalty[None])]))
        sides = np.column_stack([region.sides, [-np.inf, least + budget]])
        narrow = Region(region.bounds, rows, sides, region.scale, [*region.names, "the penalty"])
        start = self._towards_the_cheapest(self.best, min(0.999 * budget / spent, 1.0) if spent > 0 else 1.0)
        with suppress(EmptyRegion, Unsolvable):
            trained = Engine(replace(task, region=narrow), self._engine.settings).train(clock, [start])
            self.ctrl_c.follow(trained.interrupted)
            self._offer(trained.weights, trained.regret)

    def train(self, vector: Array, regret: float, clock: Clock) -> None:
        """Improve on the engine's ``vector``, which has this ``regret``. It needs a ``cheapest`` one."""
        self.best = vector
        with self.ctrl_c, suppress(OutOfTime):
            if self._scale_is_free(vector, regret):
                trained = self._engine.train(clock.share(0.9), [vector])
                self.ctrl_c.follow(trained.interrupted)
                self._scale_is_free(trained.weights, trained.regret)
                return
            most, least = self._penalty @ self.best, self._penalty @ self.cheapest
            self._shrink(vector)
            for turn, share in enumerate((*_FIRST, *_LATER)):
                base = min(most, self._total) if turn < len(_FIRST) else self._penalty @ self.best
                if base > least and self._factor and clock.left and not self.ctrl_c.pressed:
                    self._train_within(share * (base - least), clock.share(0.95 / (len(_FIRST) + len(_LATER) - turn)))
