"""What dominance and the tree share: disjunctions of rows on the position, and a charge for each decision."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, TOO_LARGE, Explicit, Values
from pyomo_spo.gdp.formulations.disjunctions import MAX_COEFFICIENTS, add_disjunction, big_m_of, check_size, select
from pyomo_spo.gdp.formulations.enumerated.cases import Cases
from pyomo_spo.gdp.formulations.enumerated.counting import too_many
from pyomo_spo.gdp.formulations.enumerated.cuts import Charged, add_cuts
from pyomo_spo.gdp.weights import linear, position_of
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.training.task import Task

BARELY = 1e-12
"""A strict row holds at a given point from this share of its size on: above rounding, and far below any margin."""

# Regrets that differ by less than this share of a mistake differ by rounding alone.
_ROUNDING_OF_REGRET = 1e-9
# Optimal predictors make the smallest mistakes, so this quantile of them counts as 1 in the objective.
_SMALL_MISTAKES = 0.05


@dataclass(frozen=True)
class Option:
    """One disjunct: ``rows @ position`` is at least the margin if ``strict``, and else at least 0."""

    label: Any
    rows: Array
    strict: bool

    def slack(self, position: Array, margin: float, tolerance: float) -> float:
        """Not negative where it holds."""
        return float((self.rows @ position).min(initial=1.0) - (margin if self.strict else -tolerance))


def side_at(sides: Sequence[Option], position: Array, margin: float, tolerance: float) -> int:
    """The first side that holds at ``position``, or else the nearest. A strict one needs ``margin`` to hold."""
    return int(np.argmax([min(side.slack(position, margin, tolerance), 0.0) for side in sides]))


class Enumerated(Explicit):
    """Raises TooLargeError unless the decisions of every sample can be enumerated."""

    too_large = "The decisions of these samples are too many to list."

    @classmethod
    def obstacle(cls, task: Task) -> str:
        return "" if task.linear_decider.route is None or task.decider.name == "table" else TOO_LARGE

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task, margin)
        # Samples like the first may be too large, before the others are derived.
        count, weights = len(task.samples), self._least_weights(task)
        decisions = too_many(task.linear_decider, lambda k: count * self._least_size(k, weights) <= MAX_COEFFICIENTS)
        check_size(count * self._least_size(decisions, weights), self.name)
        check_size(count * self._size(task.linear_decider.argmin(0), weights), self.name)
        self.cases = Cases.of(task, margin)
        self.frame, size = self.cases.frame, self.cases.frame.coordinates.size
        self.size = sum(self._size(argmin, size) for argmin in self.cases.argmins)
        # The rows that link the weights to the point are dense.
        check_size(max(self.size, size * task.layout.size), self.name)
        regrets = np.concatenate([np.zeros(0), *(part for parts in self.cases.regrets for part in parts)])
        mistakes = regrets[regrets > 0] if regrets.any() else np.ones(1)
        small = max(np.quantile(mistakes, _SMALL_MISTAKES), _ROUNDING_OF_REGRET * mistakes.max())
        self.regret_unit = float(small) / count

    @abstractmethod
    def _least_weights(self, task: Task) -> int:
        """The length that a row is taken to have, as long as the point is not known."""

    @abstractmethod
    def _size(self, argmin: Argmin, weights: int) -> int:
        """The coefficients of one sample."""

    @abstractmethod
    def _least_size(self, decisions: int, weights: int) -> int:
        """The fewest coefficients that a part with this many ``decisions`` can have."""

    @property
    @abstractmethod
    def options(self) -> dict[tuple[int, ...], list[Option]]:
        """The sides of each disjunction, in the order in which they are preferred."""

    @abstractmethod
    def _charge(self, block: Any, binaries: dict[tuple[int, ...], list[Any]], budget: Budget) -> Charged:
        """Add what else is needed, given the ``binaries`` of each disjunction."""

    def measured_regret(self, weights: Array) -> float:
        return self.regret(weights)

    def _recompute(self, weights: Array) -> float:
        return self.cases.regret(weights)

    def write(self, block: Any, budget: Budget) -> Any:
        variables, binaries = [*block.scaled.values(), block.unit], {}

        def rows(side: Option) -> Any:
            reach = abs(side.rows[:, :-1]).sum(axis=1) + np.maximum(-side.rows[:, -1], 0.0) + self.frame.margin
            least = block.margin if side.strict else block.tie_margin
            return ((least, linear(row, variables), m) for row, m in zip(side.rows, reach.tolist(), strict=True))

        for key, sides in self.options.items():
            budget.check()
            binaries[key] = add_disjunction(block, key, [(side.label, rows(side)) for side in sides])
        charged = block.record.written.charges = self._charge(block, binaries, budget)
        block.lower_level.cuts = pyo.ConstraintList()
        regrets, count = self.cases.regrets, len(self.task.samples)
        return pyo.quicksum(float(regrets[n][p][k]) / count * y for (n, p, k), y in charged.items() if regrets[n][p][k])

    def strengthen(self, block: Any, task: Task, near: Array, budget: Budget) -> None:
        # The cuts are found on one table that all samples share.
        if task.linear_decider.given is None and self.options:
            add_cuts(block, self.cases, task, near, budget)

    def _select(self, block: Any, chosen: Sequence[int]) -> Values:
        return [pair for sides, k in zip(block.lower_level.sides(), chosen, strict=True) for pair in select(sides, k)]

    def _sides(self, position: Array, margin: float, tolerance: float) -> list[int]:
        return [side_at(sides, position, margin, tolerance) for sides in self.options.values()]

    def sides_at(self, block: Any, position: Array, share: float) -> Values:
        return self._select(block, self._sides(position, max(share * self.frame.margin, BARELY), BARELY))

    def claimed_regret(self, block: Any) -> tuple[float, float]:
        charged, regrets = block.record.written.charges.items(), self.cases.regrets
        total = sum(regrets[n][p][k] for (n, p, k), y in charged if (pyo.value(y, False) or 0) > 0.5)
        claimed = float(total) / len(self.task.samples)
        return claimed, SOLVER_TOLERANCE * claimed + _ROUNDING_OF_REGRET * self.regret_unit

    def disjuncts_hold(self, block: Any) -> bool:
        position = position_of(block)
        return all(
            side.slack(position, -SOLVER_TOLERANCE, SOLVER_TOLERANCE) >= 0
            for sides, binaries in zip(self.options.values(), block.lower_level.sides(), strict=True)
            for side, binary in zip(sides, binaries, strict=True)
            if binary.value > 0.5
        )

    def pairwise_big_m(self, block: Any) -> dict[tuple[Any, Any], Any]:
        found, lower = {}, np.r_[np.full(self.frame.coordinates.size, -1.0), 0.0]
        for key, options in self.options.items():
            sides = list(zip(options, block.lower_level.choice[key].disjuncts, strict=True))
            for other, there in sides:
                # Without the margin, so that the Ms stay valid when it is lowered to admit a given point.
                region = LinearModel(other.rows, (0.0, np.inf), (lower, 1.0), presolve="off")
                for side, disjunct in (pair for pair in sides if pair[0] is not other):
                    for row, constraint in zip(side.rows, disjunct.holds.values(), strict=True):
                        region.set_cost(row)
                        least = region.objective if region.solve() == "optimal" else -1.0
                        found[constraint, there] = big_m_of(constraint, self.frame.margin - least)
        return found
