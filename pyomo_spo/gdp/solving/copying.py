"""Copies of a transformed model, on which ``spo.solve`` works so that the user's stays as it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.gdp import Disjunct

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.lower_level import empty_lower_level, outside_lower_levels
from pyomo_spo.gdp.milp.relaxation import relax
from pyomo_spo.gdp.milp.units import units_of
from pyomo_spo.gdp.original import Original
from pyomo_spo.gdp.record import Written
from pyomo_spo.gdp.solving.regions import Group
from pyomo_spo.gdp.weights import refit_box
from pyomo_spo.lp.solvers import Outcome, find_solver
from pyomo_spo.lp.solvers.reading import active_objective

# Seconds that a solve of the upper level gets even when the time is up. It is mostly a check of a few rows.
_LEAST_SECONDS = 0.5


class Copy:
    """A clone of ``original`` to work on. Unless ``whole``, the blocks' lower levels are left out.

    So are the decisions of the blocks that are ``unconstrained``.
    """

    def __init__(self, original: Any, unconstrained: Sequence[Any] = (), *, whole: bool = False) -> None:
        self.original, self.is_whole = original, whole
        blocks = [] if whole else training_blocks(original)
        self.regrets = [pyo.Var(within=pyo.NonNegativeReals) for _ in blocks]
        # Cloning does not enter a component that its memo already has a copy of.
        self._memo: dict[Any, Any] = {}
        for block, regret in zip(blocks, self.regrets, strict=True):
            regret.construct()
            self._memo[id(block.lower_level)] = empty_lower_level()
            self._memo[id(block.record.written)], self._memo[id(block.record.original)] = Written(), Original()
            if getattr(block.charged.expr, "is_expression_type", bool)():
                self._memo[id(block.charged.expr)] = 0.0
        for block in unconstrained:
            self._memo[id(block.decision)] = none = pyo.Var([])
            none.construct()
        self.model = original.clone(self._memo)
        self.blocks = training_blocks(self.model)
        for block in self.blocks:
            block.record.box.widest = math.inf
        for block, regret in zip(self.blocks, self.regrets, strict=False):
            block.add_component("scaled_regret", regret)
            block.charged.set_value(block.record.formulation.regret_unit * regret)
        self.objective = active_objective(self.model)

    def __getitem__(self, component: Any) -> Any:
        """The copy of one of the original's components, or that component itself if it was left out."""
        return self._memo.get(id(component), component)

    def decided(self) -> ComponentSet:
        """The variables whose values follow from the lower level's decisions, or from the point."""
        components = (
            b.component(name) for b in self.blocks for name in ("decision", "scaled", "unit", "scaled_regret")
        )
        return ComponentSet(variable for each in components if each is not None for variable in each.values())

    def require(self, groups: Sequence[Group], shares: Array, bounds: Sequence[float]) -> None:
        """Add, for each group, that the ``shares``-weighted regret of its blocks is at least its proven bound."""
        self.blocks[0].proven = pyo.ConstraintList()
        for group, least in zip(groups, bounds, strict=True):
            unit = min(self.blocks[number].record.formulation.regret_unit for number in group.blocks)
            total = sum(float(shares[number]) * self.blocks[number].regret for number in group.blocks)
            if least:
                self.blocks[0].proven.add(total / unit >= least * (1 - 1e-12) / unit)

    def solve(self, budget: Budget, gap: float) -> Outcome:
        """Relax the user's disjunctions and solve, on the built-in HiGHS."""
        highs = find_solver("highs")
        relax(self.model, [], "bigm", highs)
        outcome = highs.solve(
            self.model, time_limit=max(budget.left, _LEAST_SECONDS), gap=gap, units=units_of(self.blocks)
        )
        if outcome.stop == "interrupted":
            raise KeyboardInterrupt
        return outcome

    def write_back(self) -> None:
        """Give the original's variables the values of their copies."""
        for block in training_blocks(self.original):
            block.record.box = replace(
                block.record.box, holding=self[block].record.box.holding, widest=math.inf, fitted_to=None
            )
            refit_box(block)
        kinds = pyo.Var, pyo.BooleanVar
        every = self.original.component_data_objects(kinds, descend_into=(pyo.Block, Disjunct))
        for variable in list(every if self.is_whole else outside_lower_levels(self.original, kinds)):
            if variable.fixed or (copy := self[variable]) is variable:
                continue
            if variable.ctype is pyo.Var:
                variable.set_value(copy.value, skip_validation=True)
            elif (binary := copy.get_associated_binary()) is not None and binary.value is not None:
                variable.set_value(binary.value > 0.5)
