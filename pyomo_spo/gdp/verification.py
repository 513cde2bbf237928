"""Whether the user's rows hold for the predictors that a solution stands for, once their regret is recomputed."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.expr.visitor import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.decisions import is_in_force, users_components
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE
from pyomo_spo.gdp.weights import weight_vars


def broken_row(model: Any, solved: list[tuple[Any, Array]]) -> Any:
    """A row on the weights or the regret of the ``solved`` blocks that their weights break, or None.

    The user's own variables keep their values, with integers rounded. A row is judged relative to its terms.
    """
    # Each variable's value, and the size to which a solver's error in it is relative.
    known, regrets = ComponentMap(), {}
    for block, weights in solved:
        formulation = block._formulation
        natural = formulation.task.layout.natural_sizes(formulation.task.samples.observed)
        sizes = natural * abs(weights / natural).max()
        known.update(zip(weight_vars(block), zip(weights.tolist(), sizes.tolist(), strict=True), strict=True))
        regret = regrets[id(block.charged)] = pyo.Var()
        regret.construct()
        known[regret] = formulation.regret(weights), formulation.regret(weights) + formulation.regret_unit
    for row in filter(is_in_force, users_components(model, (pyo.Constraint,))):
        body = replace_expressions(row.body, regrets)
        variables = list(identify_variables(body))
        if not any(variable in known for variable in variables):
            continue
        values = {id(variable): known[variable][0] if variable in known else _value(variable) for variable in variables}
        if None in values.values():
            continue
        value, terms = pyo.value(replace_expressions(body, values)), generate_standard_repn(body, quadratic=False)
        size = abs(terms.constant) + abs(
            pyo.value(replace_expressions(0 if terms.is_linear() else terms.nonlinear_expr, values))
        )
        for coefficient, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True):
            size += abs(coefficient * (known[variable][1] if variable in known else values[id(variable)]))
        give = SOLVER_TOLERANCE * size
        if (row.lb is not None and value < row.lb - give) or (row.ub is not None and value > row.ub + give):
            return row
    return None


def _value(variable: Any) -> Any:
    return round(variable.value) if variable.is_integer() and variable.value is not None else variable.value
