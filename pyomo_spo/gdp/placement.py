"""Put a given predictor into a training block, without a solver."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunction

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.tree import follow_flow
from pyomo_spo.gdp.weights import Link, refit_box, weight_vars

# A strict row holds at a given point from here on: above rounding, and far below any margin.
BARELY = 1e-12
# The user's rows must hold to this share of their size.
_FEASIBILITY = 1e-9


def indicator_values(block: Any, position: Array, margin: float) -> list[tuple[Any, int]]:
    """Select, in each disjunction, the first side that holds at ``position``, or else the one that comes nearest."""
    pairs = []
    for sides in block._options:
        slack = [(side.rows @ position).min(initial=1.0) - (margin if side.strict else -BARELY) for side in sides]
        chosen = int(np.argmax(np.minimum(slack, 0.0)))
        pairs += [(side.disjunct.binary_indicator_var, int(number == chosen)) for number, side in enumerate(sides)]
    return pairs


def place(block: Any, weights: Array) -> bool:
    """Set every variable of ``block`` as ``weights`` imply. False if the user has fixed one at another value."""
    setting = block._setting
    block._holding = weights
    refit_box(block)
    position = np.r_[setting.coordinates.reduce(weights), setting.radius] / block.radius.value
    variables = [*weight_vars(block), *block.scaled.values(), block.unit]
    pairs = [
        *zip(variables, np.r_[weights, position].tolist(), strict=True),
        *indicator_values(block, position, BARELY),
    ]
    agrees = True
    for group in (pairs, follow_flow(block) if block._formulation == "tree" else ()):
        for variable, value in group:
            if variable.fixed:
                agrees &= variable.value == value
            else:
                variable.set_value(value, skip_validation=True)
    return agrees


def _within(value: float | None, lower: float | None, upper: float | None) -> bool:
    if value is None:
        return False
    slack = _FEASIBILITY * abs(value)
    return (lower is None or value >= lower - slack) and (upper is None or value <= upper + slack)


def is_feasible(model: Any, blocks: list[Any]) -> bool:
    """Whether the values in ``model`` satisfy everything that the user has added to its ``blocks``."""
    own = {id(block.choice) for block in blocks}
    kinds = (Disjunction, pyo.LogicalConstraint, pyo.SOSConstraint)
    if any(id(component) not in own for component in model.component_objects(kinds, active=True)):
        return False
    for component in model.component_objects(pyo.Constraint, active=True):
        for row in () if isinstance(component, Link) else component.values():
            if row.active and not _within(row(exception=False), row.lb, row.ub):
                return False
    variables = (v for v in model.component_data_objects(pyo.Var) if v.value is not None and not v.fixed)
    return all(_within(v.value, v.lb, v.ub) and (v.is_continuous() or v.value in v.domain) for v in variables)
