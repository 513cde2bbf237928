"""The dominance formulation: one flat disjunction per sample and part.

Disjunct k costs the regret R_k of decision k, and says that every worse decision is predicted to cost more:
``s_j ≥ s_k + margin`` for each j with R_j > R_k. Whatever decision the prediction then leads to, ties
included, has a regret of at most R_k. The worst decision needs no row, so the model is always feasible.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.gdp.formulations.base import Values
from pyomo_spo.gdp.formulations.disjunctions import DISJUNCT_COST
from pyomo_spo.gdp.formulations.enumerated.cuts import Charged
from pyomo_spo.gdp.formulations.enumerated.formulation import Enumerated, Option
from pyomo_spo.training.task import Task


def _without_repeated_bounds(rows: Array) -> Array:
    """Of the rows that bound one variable on one side, only the tightest. gdp.mbigm cannot compare their margins."""
    single = np.count_nonzero(rows, axis=1) == 1
    if single.sum() < 2:
        return rows
    bounds = rows[single][np.argsort(abs(rows[single]).sum(axis=1))]
    return np.vstack([rows[~single], bounds[np.unique(np.sign(bounds), axis=0, return_index=True)[1]]])


class Dominance(Enumerated):
    """A disjunction's key is (sample, part), and the labels of its sides are the decisions."""

    name = "dominance"

    def _least_weights(self, task: Task) -> int:
        return min(len(task.samples), task.layout.coef_shape[-1])

    def _least_size(self, decisions: int, weights: int) -> int:
        return decisions * (decisions - 1) // 2 * (weights + 1) + decisions * DISJUNCT_COST * (decisions > 1)

    def _size(self, argmin: Argmin, weights: int) -> int:
        return sum(self._least_size(len(part), weights) for part in argmin._table.parts)

    def _part(self, sample: int, number: int) -> list[Option]:
        """The decisions that some position can lead to, by rising regret."""
        cases, sides = self.cases, []
        usage, regrets = cases.usage[sample][number], cases.regrets[sample][number]
        known = cases.parts(sample)[number].known
        for k in np.argsort(regrets, kind="stable").tolist():
            worse = regrets > regrets[k]
            rows = cases.rows(sample, usage[worse] - usage[k], known[worse] - known[k])
            constant = ~rows[:, :-1].any(axis=1)
            if (rows[constant, -1] >= self.frame.margin).all():
                sides.append(Option(k, _without_repeated_bounds(rows[~constant]), strict=True))
                if constant.all():
                    break
        return sides

    @cached_property
    def _parts(self) -> dict[tuple[int, int], list[Option]]:
        return {(n, p): self._part(n, p) for n, parts in enumerate(self.cases.regrets) for p in range(len(parts))}

    @cached_property
    def options(self) -> dict[tuple[int, ...], list[Option]]:
        return {key: sides for key, sides in self._parts.items() if len(sides) > 1}

    def _charge(self, block: Any, binaries: dict[tuple[int, ...], list[Any]], budget: Budget) -> Charged:
        return {
            (*key, side.label): y
            for key, sides in self._parts.items()
            for side, y in zip(sides, binaries.get(key, [1]), strict=True)
        }

    def values_at(self, block: Any, weights: Array) -> Values:
        """Each disjunction takes the cheapest disjunct that charges at least the recomputed regret."""
        worst, position, chosen = self.cases.worst(weights), self.frame.position(weights, self.frame.radius), []
        for (sample, number), sides in self.options.items():
            charges = self.cases.regrets[sample][number][[side.label for side in sides]]
            # Several decisions can have that regret, and the one that is decided clears its rows best.
            charge = charges[charges >= worst[sample][number]].min(initial=charges[-1])
            alike = np.flatnonzero(charges == charge).tolist()
            chosen.append(alike[int(np.argmax([(sides[k].rows @ position).min(initial=np.inf) for k in alike]))])
        return self._select(block, chosen)

    def start_at(self, block: Any, position: Array) -> Values:
        return self.sides_at(block, position, 1.0)
