"""The optimality conditions as Pyomo rows and disjunctions, in a block's ``lower_level``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget
from pyomo_spo.gdp.formulations.disjunctions import Row, add_disjunction, at_most_zero, linear_rows
from pyomo_spo.gdp.formulations.optimality.conditions import Conditions
from pyomo_spo.gdp.formulations.optimality.duals import Duals, declare_duals
from pyomo_spo.gdp.formulations.optimality.polytope import Polytope
from pyomo_spo.gdp.weights import linear

ENDS = ("lower", "upper")


def side_labels(polytope: Polytope, item: int) -> list[str]:
    """The sides of an item's disjunction."""
    if polytope.is_binary[item]:
        return list(ENDS)
    return [*(label for label, facet in zip(ENDS, polytope.facets[:, item], strict=True) if facet), "between"]


def _only_on_facets(lower_level: Any, system: Any, every: list[Duals]) -> None:
    """Allow each multiplier of ``system`` only where the side of its facet is chosen."""
    system.on_facets = pyo.ConstraintList()
    for sample, duals in enumerate(every):
        for (end, item), multiplier in duals.multipliers.items():
            system.on_facets.add(multiplier <= lower_level.case[sample, item, ENDS[end]].binary_indicator_var)


def _side(label: str, level: Any, multipliers: list[Any]) -> Iterator[Row]:
    """The rows of one disjunct. ``multipliers`` has one for each end, or None where that is no facet."""
    if label != "between":
        yield at_most_zero(level) if label == "lower" else (1.0, linear(np.ones(1), [level]), 1.0)
    for end, multiplier in zip(ENDS, multipliers, strict=True):
        if end != label and multiplier is not None:
            yield at_most_zero(multiplier)


def _write_sample(block: Any, sample: int, conditions: Conditions, names: list[str]) -> Duals:
    lower_level, polytope = block.lower_level, conditions.polytope
    levels = [lower_level.level[sample, j] for j in range(len(conditions.bounds))]
    for body, side in zip(linear_rows(polytope.rows, levels), polytope.sides.tolist(), strict=True):
        lower_level.primal.rows.add(body == side)
    amounts = linear_rows(polytope.to_decision, levels)
    for name, origin, amount in zip(names, polytope.origin.tolist(), amounts, strict=True):
        lower_level.decided.add(block.decision[sample, name] - amount == origin)
    paid = linear(conditions.observed @ polytope.images / conditions.spread, levels)
    lower_level.lost.add(paid - lower_level.loss[sample] == float(conditions.optimum / conditions.spread))
    position, margins = [*block.scaled.values(), block.unit], (-block.margin, -block.tie_margin)
    duals = Duals.add(lower_level.perturbed, sample, conditions, position, margins)
    for item in np.flatnonzero(polytope.facets.any(axis=0)).tolist():
        multipliers = [duals.multipliers.get((end, item)) for end in (0, 1)]
        sides = [(label, _side(label, levels[item], multipliers)) for label in side_labels(polytope, item)]
        add_disjunction(block, (sample, item), sides)
    return duals


def write_conditions(block: Any, conditions: list[Conditions], names: list[str], budget: Budget) -> None:
    """Write each sample's ``conditions`` at the perturbed prices. Its ``loss`` is its regret over its spread."""
    lower_level = block.lower_level
    lower_level.level = pyo.Var(pyo.Any, dense=False, bounds=(0, 1))
    lower_level.loss = pyo.Var(range(len(conditions)), within=pyo.NonNegativeReals)
    lower_level.decided, lower_level.lost = pyo.ConstraintList(), pyo.ConstraintList()
    lower_level.primal, lower_level.perturbed, lower_level.exact = pyo.Block(), pyo.Block(), pyo.Block()
    lower_level.primal.rows = pyo.ConstraintList()
    declare_duals(lower_level.perturbed)
    duals = block.record.written.duals["perturbed"] = []
    for sample, each in enumerate(conditions):
        budget.check()
        duals.append(_write_sample(block, sample, each, names))
    # With three sides, this is tighter than what big-M makes of the disjuncts.
    _only_on_facets(lower_level, lower_level.perturbed, duals)


def write_exact_duals(block: Any, conditions: list[Conditions], margin: float) -> None:
    """Add the second set of multipliers, whose prices are perturbed the other way, by the ``tie_margin`` alone."""
    exact = block.lower_level.exact
    declare_duals(exact)
    position, margins = [*block.scaled.values(), block.unit], (block.tie_margin, block.tie_margin**2 / margin)
    duals = [Duals.add(exact, sample, each, position, margins) for sample, each in enumerate(conditions)]
    _only_on_facets(block.lower_level, exact, duals)
    block.record.written.duals["exact"] = duals
