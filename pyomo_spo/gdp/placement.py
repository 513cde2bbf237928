"""Put a given predictor into a training block, without a solver."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations import FORMULATIONS
from pyomo_spo.gdp.formulations.disjunctions import options_of
from pyomo_spo.gdp.weights import refit_box, weight_vars


def lower_level_values(block: Any, weights: Array) -> list[tuple[Any, float]]:
    """The variables of the block's formulation, each with the value that ``weights`` imply."""
    return list(FORMULATIONS[block._build.formulation].values_at(block, weights))


def place(block: Any, weights: Array) -> None:
    """Set every variable of ``block`` that is not fixed as ``weights`` imply."""
    block._box.holding = weights
    refit_box(block)
    position = np.r_[block._cases.coordinates.reduce(weights), block._cases.radius] / block.radius.value
    variables = [*weight_vars(block), *block.scaled.values(), block.unit]
    own = zip(variables, np.r_[weights, position].tolist(), strict=True)
    for variable, value in (*own, *lower_level_values(block, weights)):
        if not variable.fixed:
            variable.set_value(value, skip_validation=True)
    if block.lower_level.component("_pyomo_gdp_hull_reformulation") is not None:
        _fill_hull(block)


def _fill_hull(block: Any) -> None:
    """gdp.hull has a copy of the point for each disjunct: the point itself in the one that holds, and else 0."""
    hull = pyo.TransformationFactory("gdp.hull")
    for sides in options_of(block):
        # Several disjuncts can share a copy, so the one that holds goes last.
        for disjunct in sorted((side.disjunct for side in sides), key=lambda own: own.binary_indicator_var.value):
            for variable in (*block.scaled.values(), block.unit):
                if (copy := hull.get_disaggregated_var(variable, disjunct, raise_exception=False)) is not None:
                    copy.set_value(variable.value * disjunct.binary_indicator_var.value, skip_validation=True)
