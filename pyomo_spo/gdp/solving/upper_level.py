"""The upper level of a transformed model: all but the blocks' disjunctions, with a variable for each regret.

It is small however many samples there are. So it can be read, completed and bounded without relaxing the GDP.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import identify_variables, replace_expressions
from pyomo.gdp import Disjunct
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.decisions import (
    as_decided,
    has_limits,
    is_constrained,
    rows_hold,
    within_limits,
)
from pyomo_spo.gdp.lower_level import is_altered, outside_lower_levels, users_components
from pyomo_spo.gdp.milp.relaxation import relax_user_disjunctions
from pyomo_spo.gdp.solving.copying import Copy
from pyomo_spo.gdp.solving.regions import Group, read_groups
from pyomo_spo.gdp.weights import refit_box, weight_vars
from pyomo_spo.lp.solvers.reading import active_objective
from pyomo_spo.model.components import is_inside


@dataclass(frozen=True)
class Solution:
    """A checked solution, with the minimised objective's ``value`` and each block's ``weights``."""

    value: float
    weights: list[Array]
    copy: Copy
    is_measured: bool = True
    """False if there was no time to measure a regret. ``value`` is then the rest of the objective."""

    @property
    def upper_bound(self) -> float:
        """``value`` if it is complete, and else infinity."""
        return self.value if self.is_measured else math.inf


class UpperLevel:
    """What the user asks of a model's blocks. Values and bounds are those of a minimisation.

    Attributes
    ----------
    groups : list of Group
    needs_milp : list of str
        What bears on the weights or the decisions and fits no region, the objective included.
    self_contained : bool
        False if the user reaches into a lower level or out of the model. Only a MILP solver can then solve it.
    forces_charges : bool
        Whether the user restricts disjuncts that stand for a charge and not for a decision, which may then be too high.
    restrictions : list of str
        The names of all that limits the predictors, whether it fits or not.
    constraints : list of str
        The names of all of the user's constraints.
    factors, constant
        The objective has the terms ``factors · regrets + constant``, and no others if ``only_regret``.
    rewards_regret : bool
        Whether a row or the objective may gain from a larger regret.
    penalties : list of arrays, or None
        If only a linear penalty in the objective needs a MILP solver: its coefficients on each group's variables.
    """

    def __init__(self, model: Any, gap: float) -> None:
        self.model, self.blocks, self.gap = model, training_blocks(model), gap
        self.constrained = ComponentSet(block for block in self.blocks if is_constrained(block))
        self.objective, copy = active_objective(model), self._copy()
        decided, self.sense = copy.decided(), int(copy.objective.sense)
        groups, self.needs_milp = read_groups(copy.model, copy.blocks, decided)
        originals = {id(copy[c]): c for c in outside_lower_levels(model, (pyo.Var, pyo.Constraint))}
        self.groups = [
            replace(g, variables=[originals[id(v)] for v in g.variables], rows=[originals[id(r)] for r in g.rows])
            for g in groups
        ]
        self.needs_milp += [f"the bounds of {block.decision.name}" for block in self.blocks if has_limits(block)]
        uses = _variables_beside_the_regrets(model, self.blocks)
        inward = [_reaching_into(block, uses) for block in self.blocks]
        outside = [*(name for name, variable in uses if not is_inside(variable, model)), *chain(*inward)]
        self.self_contained, self.needs_milp = not outside, list(dict.fromkeys(self.needs_milp + outside))
        pairs = zip(inward, self.blocks, strict=True)
        self.forces_charges = any(names and block.record.formulation.decisions is None for names, block in pairs)
        bounded = (
            v for g in groups for v, ends in zip(g.variables, g.region.bounds.T, strict=True) if np.isfinite(ends).any()
        )
        names = [row.parent_component().name for group in groups for row in group.rows]
        names += [f"the bounds of {variable.parent_component().name}" for variable in bounded]
        self.restrictions = list(dict.fromkeys(names + self.needs_milp))
        self.constraints = [row.parent_component().name for row in users_components(model, (pyo.Constraint,))]
        self.rewards_regret = _rewards_regret(copy)
        self._read_objective(copy, groups)

    def _read_objective(self, copy: Copy, groups: list[Group]) -> None:
        decided = copy.decided()
        terms = generate_standard_repn(copy.objective.expr, quadratic=False)
        slopes = ComponentMap(zip(terms.linear_vars, terms.linear_coefs, strict=True))
        self.regret_units = np.array([block.record.formulation.regret_unit for block in self.blocks])
        self.factors = self.sense * np.array([slopes.pop(regret, 0.0) for regret in copy.regrets]) / self.regret_units
        self.constant = self.sense * float(terms.constant)
        others = [*slopes, *identify_variables(0 if terms.nonlinear_expr is None else terms.nonlinear_expr)]
        self.only_regret = not others and bool((self.factors >= 0).all())
        inside = ComponentSet([*decided, *(variable for group in groups for variable in group.variables)])
        self.penalties: list[Array] | None = None
        if (self.factors < 0).any() or any(variable in inside for variable in others):
            plain = terms.nonlinear_expr is None and not any(variable in decided for variable in slopes)
            if plain and not self.needs_milp and (self.factors >= 0).all():
                self.penalties = [self.sense * np.array([slopes.get(v, 0.0) for v in g.variables]) for g in groups]
            self.needs_milp.append(copy.objective.name)

    def _copy(self) -> Copy:
        idle = [b for b in self.blocks if b.record.formulation.decisions is not None and b not in self.constrained]
        return Copy(self.model, idle)

    def complete(self, weights: list[Array], budget: Budget, vectors: Sequence[Array] = ()) -> Solution | None:
        """The best solution that has each block's ``weights`` and their recomputed regrets, or None.

        The groups' ``vectors`` also fix the auxiliary variables.
        """
        if not self.self_contained:
            return None
        vectors = vectors or [np.concatenate([weights[n] for n in group.blocks]) for group in self.groups]
        copy = self._copy()
        if not all(map(partial(_pin_group, copy), self.groups, vectors)):
            return None
        regrets = [b.record.formulation.measured_regret(w) for b, w in zip(self.blocks, weights, strict=True)]
        if math.inf in regrets or (None in regrets and self.needs_milp and self.penalties is None):
            return None
        decided = []
        for n, block in enumerate(self.blocks):
            _pin(copy.regrets[n], float((regrets[n] or 0.0) / self.regret_units[n]))
            if block in self.constrained:
                worst = block.record.formulation.worst_decisions(weights[n])
                planned = as_decided(block, weights[n], worst)
                pinned = map(_pin, copy[block].decision.values(), worst.ravel().tolist())
                if not (within_limits(block, worst) and within_limits(block, planned) and all(pinned)):
                    return None
                decided.append((copy[block], planned))
        outcome = copy.solve(budget, self.gap)
        if outcome.objective is None or not rows_hold(decided):
            return None
        return Solution(self.sense * outcome.objective, weights, copy, is_measured=None not in regrets)

    def bound(self, shares: Array, regrets: Sequence[float], budget: Budget) -> float:
        """A bound on the objective for every predictor, given one on each group's regret. Infinite if infeasible."""
        if not self.self_contained:
            return -math.inf
        copy = self._copy()
        copy.require(self.groups, shares, regrets)
        # What rests on the box holds only inside it.
        for row in relax_user_disjunctions(copy.model, copy.blocks, "bigm"):
            row.deactivate()
        for block in copy.blocks:
            block.reach = math.inf
        outcome = copy.solve(budget, self.gap / 10)
        return math.inf if outcome.stop == "infeasible" else self.sense * outcome.bound

    def make_room_for_decisions(self, blocks: list[Any], budget: Budget) -> None:
        """Widen the boxes of ``blocks``, the model's or a copy's, to reach the least decisions that the rows allow."""
        usual = {n: b.record.formulation.usual_decisions for n, b in enumerate(self.blocks) if b in self.constrained}
        usual = {n: sizes for n, sizes in usual.items() if sizes is not None}
        if not (usual and self.self_contained):
            return
        copy = self._copy()
        least = copy.blocks[0].least = pyo.Block()
        least.growth, least.rows = pyo.Var(list(usual), bounds=(0, None)), pyo.ConstraintList()
        for n, (origins, sizes) in usual.items():
            for variable, origin, size in zip(copy.blocks[n].decision.values(), origins.flat, sizes.flat, strict=True):
                least.rows.add(variable - float(origin) <= float(size) * least.growth[n])
                least.rows.add(float(origin) - variable <= float(size) * least.growth[n])
        copy.objective.deactivate()
        least.total = pyo.Objective(expr=sum(least.growth.values()))
        if copy.solve(budget, 0.01).objective is not None:
            for n in usual:
                box, growth = blocks[n].record.box, least.growth[n].value
                box.narrowest = growth * box.frame.radius if growth > 1 else 0.0
                refit_box(blocks[n])

    def branch_near(self, weights: list[Array], budget: Budget) -> tuple[list[Group], list[Array]] | None:
        """Fix the integers as the allowed weights nearest to ``weights`` have them, which leaves regions to train in.

        Returns their groups, none without integers, and those weights. The regret and the decisions are left free.
        """
        if not self.self_contained:
            return None
        copy = self._copy()
        for block, target in zip(copy.blocks, weights, strict=True):
            block.record.box.holding = target
            refit_box(block)
        relax_user_disjunctions(copy.model, copy.blocks, "bigm")
        for block in copy.blocks:
            block.reach = math.inf
        variables = [weight for block in copy.blocks for weight in weight_vars(block)]
        tasks = [block.record.formulation.task for block in copy.blocks]
        sizes = np.concatenate([task.layout.natural_sizes(task.samples.observed) for task in tasks]).tolist()
        nearest = copy.blocks[0].nearest = pyo.Block()
        nearest.distance, nearest.rows = pyo.Var(range(len(variables))), pyo.ConstraintList()
        for j, (variable, target) in enumerate(zip(variables, np.concatenate(weights).tolist(), strict=True)):
            for sign in (1, -1):
                nearest.rows.add(nearest.distance[j] >= sign * (variable - target) / sizes[j])
        copy.objective.deactivate()
        nearest.total = pyo.Objective(expr=sum(nearest.distance.values()))
        outcome = copy.solve(budget, 0.01)
        every = copy.model.component_data_objects(pyo.Var, descend_into=(pyo.Block, Disjunct))
        integers = [x for x in every if x.is_integer() and not x.fixed and x.value is not None]
        if outcome.objective is None:
            return None
        nearest.deactivate()
        for variable in integers:
            variable.fix(round(variable.value), skip_validation=True)
        found = [np.array([weight.value for weight in weight_vars(block)], dtype=float) for block in copy.blocks]
        return read_groups(copy.model, copy.blocks, copy.decided())[0] if integers else [], found


def _pin_group(copy: Copy, group: Group, values: Array) -> bool:
    """Fix the first variables of ``group`` at ``values``. False if its region forbids that."""
    # The region judges its own rows, relative to their terms. A solver's tolerance is absolute.
    region, judged = group.region.leading(len(values))
    for row in np.flatnonzero(judged).tolist():
        copy[group.rows[row]].deactivate()
    return region.contains(values) and all(map(_pin, map(copy.__getitem__, group.variables), values.tolist()))


def _pin(variable: Any, value: float) -> bool:
    """Fix ``variable``, with bounds from which big-M can take its Ms. False if its domain or fixed value forbid it."""
    if (variable.fixed and variable.value != value) or not (variable.is_continuous() or value in variable.domain):
        return False
    variable.bounds = value, value
    variable.fix(value, skip_validation=True)
    return True


def _rewards_regret(copy: Copy) -> bool:
    regrets = ComponentSet(copy.regrets)
    for each in users_components(copy.model, (pyo.Constraint, pyo.Objective)):
        if each.ctype is pyo.Objective:
            body, gains_from_more, gains_from_less = each.expr, each.sense == pyo.maximize, each.sense == pyo.minimize
        else:
            body, gains_from_more, gains_from_less = each.body, each.has_lb(), each.has_ub()
        terms = generate_standard_repn(body, quadratic=False)
        slopes = [c for c, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True) if variable in regrets]
        if any(gains_from_more if slope > 0 else gains_from_less for slope in slopes):
            return True
        if any(variable in regrets for variable in terms.nonlinear_vars):
            return True
    return False


def _variables_beside_the_regrets(model: Any, blocks: list[Any]) -> list[tuple[str, Any]]:
    """The free variables in the user's rows and objective, each after the name of the component that uses it."""
    regrets = {id(block.charged): block.unit for block in blocks}
    return [
        (each.parent_component().name, variable)
        for each in users_components(model, (pyo.Constraint, pyo.Objective))
        for variable in identify_variables(replace_expressions(each.expr, regrets), include_fixed=False)
    ]


def _reaching_into(block: Any, uses: list[tuple[str, Any]]) -> list[str]:
    """The names of what uses or alters the lower level of ``block``."""
    names = [name for name, variable in uses if is_inside(variable, block.lower_level)]
    return [*names, block.lower_level.name] if is_altered(block) else names
