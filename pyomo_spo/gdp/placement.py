"""Put a given predictor into a training block, without a solver."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.expr.visitor import identify_variables

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import Values
from pyomo_spo.gdp.weights import refit_box, weight_vars


def add_load_marker(block: Any) -> None:
    """Declare ``loaded``, which tells a solution from a warm start: only a solver gives it a value.

    It stands in a row so that solvers see it. That row holds if it is 0, which is how they read a missing value, and it
    has a second variable so that no transformation turns it into a bound.
    """
    lower_level = block.lower_level
    lower_level.loaded, lower_level.spare = pyo.Var(bounds=(0, 1)), pyo.Var(bounds=(0, 1), initialize=0)
    lower_level.loading = pyo.Constraint(expr=lower_level.loaded + lower_level.spare <= 1)


def is_unsolved(block: Any) -> bool:
    """Whether nothing has been loaded into ``block`` since it was built."""
    if block.record.box.frame is None:
        return any(weight.value is None for weight in weight_vars(block))
    return bool(len(block.scaled)) and block.lower_level.loaded.value is None


def assign(values: Values) -> None:
    """Give each variable that is not fixed its value."""
    for variable, value in values:
        if not variable.fixed:
            variable.set_value(value, skip_validation=True)


def point_values(block: Any, weights: Array) -> Values:
    """The weights, ``scaled`` and ``unit``, for ``weights`` in the box as it is."""
    frame = block.record.box.frame
    position = np.zeros(1) if frame is None else frame.position(weights, block.radius.value)
    variables = [*weight_vars(block), *block.scaled.values(), block.unit]
    return list(zip(variables, np.r_[weights, position].tolist(), strict=True))


def place(block: Any, weights: Array) -> None:
    """Set every variable of ``block`` that is not fixed as ``weights`` imply."""
    formulation = block.record.formulation
    block.record.box.holding = weights
    refit_box(block)
    assign(point_values(block, weights))
    block.record.placed = weights
    if formulation.has_rows:
        assign([*formulation.values_at(block, weights), (block.lower_level.loaded, 0.0)])
        _fill_hull(block.lower_level)


def _fill_hull(lower_level: Any) -> None:
    """gdp.hull has a copy of a variable for each disjunct: the variable itself in the one that holds, and else 0."""
    if lower_level.component("_pyomo_gdp_hull_reformulation") is None:
        return
    hull = pyo.TransformationFactory("gdp.hull")
    for choice in lower_level.choice.values():
        rows = (row for disjunct in choice.disjuncts for row in disjunct.holds.values())
        variables = ComponentSet(variable for row in rows for variable in identify_variables(row.body))
        # Several disjuncts can share a copy, so the one that holds goes last.
        for disjunct in sorted(choice.disjuncts, key=lambda side: side.binary_indicator_var.value):
            for variable in variables:
                if (copy := hull.get_disaggregated_var(variable, disjunct, raise_exception=False)) is not None:
                    copy.set_value(variable.value * disjunct.binary_indicator_var.value, skip_validation=True)
