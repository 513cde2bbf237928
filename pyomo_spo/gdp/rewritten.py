"""Blocks whose variables another Pyomo transformation has rescaled or replaced, so that they no longer mean weights."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr.visitor import identify_variables
from pyomo.gdp import Disjunct, Disjunction

from pyomo_spo.core.errors import InputError
from pyomo_spo.gdp.milp.user_disjunctions import variables_of
from pyomo_spo.model.components import root_of


def _scaling_factors(block: Any) -> Any:
    """The factors that core.scale_model has applied to ``block`` or to a block around it, or None."""
    if block is None:
        return None
    factors = getattr(block, "component_scaling_factor_map", None)
    return _scaling_factors(block.parent_block()) if factors is None else factors


def rewriting(block: Any) -> str:
    """What was done to the variables of ``block``, and the remedy. Empty if they are as they were declared."""
    if _scaling_factors(block) is not None:
        return (
            f"core.scale_model has rescaled {block.name}. Give spo.solve the original model, which it scales itself. "
            "Or solve this one with a plain solver, call propagate_solution(scaled, original), and take the "
            "original's predictor()."
        )
    used = (variable for row in block.lower_level.link.values() for variable in identify_variables(row.expr))
    for variable in used:
        if variable.parent_block() is not block:
            return (
                f"A transformation has put {variable.name} among the weights of {block.name}, as "
                "contrib.aggregate_vars does. Solve the model without that transformation."
            )
    return ""


def check_scaled_disjunctions(block: Any) -> None:
    """Refuse disjunctions on variables that core.scale_model has rescaled, since it skips the rows of Disjuncts."""
    if (factors := _scaling_factors(block)) is None:
        return
    disjunctions = root_of(block).component_data_objects(Disjunction, active=True, descend_into=(pyo.Block, Disjunct))
    for variable in (variable for disjunction in disjunctions for variable in variables_of(disjunction)):
        if factors.get(variable, 1) != 1:
            raise InputError(
                f"core.scale_model has rescaled {variable.name}, but not the disjunctions that use it. "
                "Relax the original model first, with gdp.bigm, and then scale it."
            )
