"""A Lagrangian heuristic for linear rows on the decisions. It proves nothing.

A row that is broken puts a price on its variables. A regression over decisions turns that into a price on the costs,
and the weights move along it until the rows hold. Training then goes on with the observed costs plus that price, which
makes meeting the rows look like a gain.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.task import Task

# The lengths of a step, as shares of the predictions; and how often the first one that is enough is halved.
_STEPS, _HALVINGS = np.geomspace(0.004, 8, 12), 5
_MOVES, _TRAININGS = 25, 4
# Where a training meets the rows by itself, the next one gets this share of its prices.
_RELEASE = 0.7
# The regression takes about this many decisions, under predictions with this much noise.
_DECISIONS, _NOISE = 600, 0.5
_ROUNDING = 1e-9


class LagrangianHeuristic:
    """Looks for weights of ``task`` whose decisions x (N, variables) have ``rows @ x.ravel()`` within ``sides``."""

    @staticmethod
    def accepts(task: Task) -> bool:
        """Whether a price on the decisions can be added to what is predicted."""
        return task.is_linear_in_costs

    def __init__(self, task: Task, rows: sparse.csr_array, sides: Array, settings: Settings) -> None:
        lengths = np.sqrt((rows**2).sum(axis=1))
        self._task, self._settings = task, settings
        self._rows, self._sides = sparse.csr_array(rows * (1 / lengths[:, None])), sides / lengths

    def _excess(self, weights: Array) -> Array:
        """(rows,) by how much each passes a side."""
        values = self._rows @ self._task.linear_decider.plan(self._task.layout.predict(weights)).ravel()
        excess = values - values.clip(*self._sides)
        return np.where(abs(excess) > _ROUNDING * abs(values), excess, 0.0)

    def _violation(self, weights: Array) -> float:
        return float(abs(self._excess(weights)).sum())

    def _size(self, costs: Array) -> float:
        return float(np.linalg.norm(self._task.span.within(costs)))

    def _to_costs(self, weights: Array) -> Array:
        """(d, variables): the decisions near ``weights`` are about their usage times this, plus a constant."""
        decider, predicted = self._task.linear_decider, self._task.layout.predict(weights)
        random = np.random.default_rng(0)
        usage, noise = decider.matrices(0).usage.toarray(), _NOISE * self._size(predicted) / np.sqrt(predicted.size)
        direct, rounds = usage / np.maximum((usage**2).sum(axis=1, keepdims=True), np.finfo(float).tiny), []
        for _ in range(min(1 + _DECISIONS // len(predicted), _MOVES)):
            decisions = decider.best(predicted + noise * random.normal(size=predicted.shape))
            rounds.append(np.hstack([decider.images(decisions)[:, :-1], decisions]))
        used, decided = np.hsplit(np.vstack(rounds) - np.vstack(rounds).mean(axis=0), [len(usage)])
        return direct + np.linalg.lstsq(used, decided - used @ direct, rcond=1e-6)[0]

    def _repaired(self, weights: Array, to_costs: Array, budget: Budget) -> tuple[Array, Array]:
        """Weights that miss the rows by less, and the (N, d) prices that took them there."""
        task, prices = self._task, np.zeros(self._task.samples.observed.shape)
        for _ in range(_MOVES):
            if not budget.is_open or not (excess := self._excess(weights)).any():
                break
            price = (excess @ self._rows).reshape(len(prices), -1) @ to_costs.T
            direction = least_squares(task.layout, price, task.samples.shares)
            if not (size := self._size(task.layout.predict(direction))):
                break
            unit = (self._size(task.layout.predict(weights)) or self._size(task.samples.observed)) / size
            if not (step := unit * self._step(weights, unit * direction, abs(excess).sum())):
                break
            weights, prices = self._moved(weights, step * direction), prices + step * price
        return weights, prices

    def _moved(self, weights: Array, move: Array) -> Array:
        return self._task.allowed(weights[: len(move)] + move)

    def _step(self, weights: Array, direction: Array, violation: float) -> float:
        """A short step along ``direction`` that meets the rows, or else comes nearest; or 0 if none helps."""
        best, short = (violation, 0.0), 0.0
        for step in _STEPS.tolist():
            best = min(best, (self._violation(self._moved(weights, step * direction)), step))
            if not best[0]:
                for _ in range(_HALVINGS):
                    middle = (short + step) / 2
                    short, step = (
                        (middle, step) if self._violation(self._moved(weights, middle * direction)) else (short, middle)
                    )
                return step
            short = step
        return best[1]

    def candidates(self, weights: Array, budget: Budget) -> Iterator[Array]:
        """Weights that meet the rows, starting from the trained ``weights``."""
        task, to_costs = self._task, self._to_costs(weights)
        prices = np.zeros(task.samples.observed.shape)
        for left in range(_TRAININGS, -1, -1):
            weights, more = self._repaired(weights, to_costs, budget)
            if not self._violation(weights):
                yield weights
            prices = prices + more if more.any() else _RELEASE * prices
            if not (left and prices.any() and budget.is_open):
                return
            priced = replace(task, samples=replace(task.samples, observed=task.samples.observed + prices))
            weights = train(
                priced, exact_methods(), budget.share(1 / (left + 0.5)), settings=self._settings, starts=[weights]
            ).weights
