"""The user's rows and objective, at the regrets that the predictors of a solution really have.

A solver only charges a regret that is at least as large, and it charges more wherever the model gains from that.
"""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.expr.visitor import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.decisions import is_in_force
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE
from pyomo_spo.gdp.lower_level import users_components
from pyomo_spo.gdp.weights import weight_vars

Solved = list[tuple[Any, Array]]
"""Training blocks, each with the weights of its solution."""

ONLY_A_BOUND = (
    "In this formulation spo.regret is only an upper bound on the regret, and a solver charges too much where a row or "
    "the objective gains from that. For predicted costs, transform with formulation='tree', which charges the regret "
    "itself. Or only minimise regrets and limit them from above, as in minimising the larger of two."
)


def overcharge_message(row: Any, objective: Any) -> str:
    """The refusal of a solution that needs too large a regret: to meet ``row``, or else for its ``objective``."""
    if row is None:
        return f"The objective {objective.name} gets worse once the solution's regret is recomputed. {ONLY_A_BOUND}"
    return f"The solution's predictor breaks {row.name} once its regret is recomputed. {ONLY_A_BOUND}"


def is_overcharged(solved: Solved) -> bool:
    """Whether ``spo.regret`` passes the recomputed regret in some block."""
    for block, weights in solved:
        formulation = block.record.formulation
        regret, charged = formulation.regret(weights), pyo.value(block.charged, exception=False)
        if charged is not None and charged - regret > SOLVER_TOLERANCE * (regret + formulation.regret_unit):
            return True
    return False


def recomputed_objective(objective: Any, solved: Solved) -> float:
    """``objective``, as one to minimise, at the recomputed regrets. The user's own variables keep their values."""
    regrets = {id(block.charged): block.record.formulation.regret(weights) for block, weights in solved}
    return float(int(objective.sense) * pyo.value(replace_expressions(objective.expr, regrets)))


def broken_row(model: Any, solved: Solved) -> Any:
    """A row on the weights or the regret of the ``solved`` blocks that their weights break, or None.

    The user's own variables keep their values, with integers rounded. A row is judged relative to its terms.
    """
    # Each variable's value, and the size to which a solver's error in it is relative.
    known, regrets = ComponentMap(), {}
    for block, weights in solved:
        formulation = block.record.formulation
        natural = formulation.task.layout.natural_sizes(formulation.task.samples.observed)
        sizes = natural * abs(weights / natural).max()
        known.update(zip(weight_vars(block), zip(weights.tolist(), sizes.tolist(), strict=True), strict=True))
        regret = regrets[id(block.charged)] = pyo.Var()
        regret.construct()
        known[regret] = formulation.regret(weights), formulation.regret(weights) + formulation.regret_unit
    rows = filter(is_in_force, users_components(model, (pyo.Constraint,)))
    return next((row for row in rows if _is_broken(row, replace_expressions(row.body, regrets), known)), None)


def _is_broken(row: Any, body: Any, known: ComponentMap) -> bool:
    variables = list(identify_variables(body))
    values = {id(variable): known[variable][0] if variable in known else _value(variable) for variable in variables}
    if None in values.values() or not any(variable in known for variable in variables):
        return False
    terms = generate_standard_repn(body, quadratic=False)
    size = abs(terms.constant)
    if not terms.is_linear():
        size += abs(pyo.value(replace_expressions(terms.nonlinear_expr, values)))
    for coefficient, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True):
        size += abs(coefficient * (known[variable][1] if variable in known else values[id(variable)]))
    value, tolerance = pyo.value(replace_expressions(body, values)), SOLVER_TOLERANCE * size
    return (row.lb is not None and value < row.lb - tolerance) or (row.ub is not None and value > row.ub + tolerance)


def _value(variable: Any) -> Any:
    return round(variable.value) if variable.is_integer() and variable.value is not None else variable.value
