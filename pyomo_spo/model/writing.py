"""Write a prediction or a decision into the user's model: all or nothing. Costs and decisions are never clipped."""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from functools import partial
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.misc import apply_parameterized_indexed_rule
from pyomo.core.expr import SumExpression
from pyomo.core.expr.calculus.derivatives import differentiate
from pyomo.core.expr.visitor import replace_expressions
from pyomo.gdp import Disjunct

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.model.components import Address, entries_in, nodes_of, root_of
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.model.right_sides import with_right_sides
from pyomo_spo.model.rows import active_rows, readable
from pyomo_spo.model.totals import substitute_totals

# Decisions that come from a solver miss bounds and whole numbers by about this much.
_FEASIBILITY = 1e-6
# Every solver reads this as 0, and no file format fails on it.
_LEAST_POSITIVE = 1e-30


def _passes_validation(param: Any, index: Any, value: float) -> bool:
    # Pyomo's public interface runs the rule only while it writes the value, which would change the user's model.
    rule = param._validate
    return not rule or apply_parameterized_indexed_rule(param, rule, param.parent_block(), value, index)


def _check_accepted(component: Any, index: Any, address: Address, value: float) -> None:
    if not component.mutable:
        raise InputError(f"The Param {component.name} of this model is immutable. Declare it mutable=True.")
    if value not in component.domain or not _passes_validation(component, index, value):
        raise InputError(
            f"{address.name} does not accept {value}: it lies outside its domain, {component.domain}, or "
            "fails its validation rule. Clipping would change the decision, so nothing was written. "
            "Declare the Param within=Reals, or use decide(), which does not touch the model."
        )


def _off_an_open_end(domain: Any, value: float) -> float:
    """``value``, or its neighbour if it is an end that ``domain`` leaves out, as PositiveReals does 0."""
    step = max(math.ulp(value), _LEAST_POSITIVE)
    return next((near for near in (value, value + step, value - step) if near in domain), value)


def write_costs(level: LowerLevel, model: Any, costs: Array, given: Array) -> None:
    """Set what is predicted and given: Params, fixed Vars, right-hand sides, and the coefficients of cost Vars."""
    params, terms, fixed, sides = [], list[Any](), list[Any](), []
    if level.two_stage is not None:
        costs = level.two_stage.domains.nearest(costs[None])[0]
    for i, address in enumerate(level.cost_addresses):
        (component, index), value = address.locate(model), float(costs[i])
        if i in level.costs.optional:
            continue
        if address.ctype is pyo.Constraint:
            sides.append((component[index], value))
        elif address.ctype is pyo.Var:
            (terms if i < level.named_costs else fixed).append((value, component[index]))
        else:
            value = value if level.two_stage is None else _off_an_open_end(component.domain, value)
            _check_accepted(component, index, address, value)
            params.append((component, index, value))
    for address, value in zip((a for param in level.given for a in param.addresses), given.tolist(), strict=True):
        component, index = address.locate(model)
        _check_accepted(component, index, address, value)
        params.append((component, index, value))
    changed = [row for row, _ in sides]
    expressions = with_right_sides(changed, [value for _, value in sides])
    if terms:
        objective = operator.getitem(*level.objective_address.locate(model))
        # A total keeps its old coefficients, so the objective no longer goes through it.
        rows = active_rows(root_of(model)) if level.totals else []
        plain = substitute_totals(objective, rows, ComponentSet(x for _, x in terms)).expression
        set_objective(objective, without(plain, [x for _, x in terms]) + sum(value * x for value, x in terms))
    for component, index, value in params:
        component[index] = value
    for row, expression in zip(changed, expressions, strict=True):
        row.set_value(expression)
    for value, variable in fixed:
        variable.fix(value, skip_validation=True)


def set_objective(objective: Any, rewritten: Any) -> None:
    """Change ``objective``, and no row that refers to it."""
    for holder, expression in [*_detached(objective), (objective, rewritten)]:
        holder.set_value(expression)


def _detached(objective: Any) -> list[tuple[Any, Any]]:
    """The rows and named expressions that refer to ``objective``, each with an expression that has a copy of it.

    An Objective stands in other expressions by reference, so they would all change with it. Named expressions that
    no row uses are left alone, so that they go on reporting the objective.
    """
    kinds, blocks = (pyo.Constraint, pyo.LogicalConstraint), (pyo.Block, Disjunct)
    rows = entries_in(root_of(objective), kinds, descend_into=blocks)
    holders = ComponentSet()
    for row in rows:
        nodes = nodes_of(row.expr if row.ctype is pyo.LogicalConstraint else readable(row).expr)
        if any(node is objective for node in nodes):
            holders.add(row)
            holders.update(node for node in nodes if node.is_named_expression_type() and node is not objective)
    copy_of = partial(replace_expressions, substitution_map={id(objective): objective.expr})
    copies = [(holder, copy_of(holder.expr, descend_into_named_expressions=False)) for holder in holders]
    return [(holder, copy) for holder, copy in copies if copy is not holder.expr]


def without(expression: Any, variables: list[Any]) -> Any:
    """The linear ``expression`` less the terms of ``variables``; it does not grow when this is repeated."""
    zeros = {id(variable): 0 for variable in variables}
    # Pyomo would put a copy in place of every named Expression, and later changes to it would be lost.
    named = (node for node in nodes_of(expression) if node.is_named_expression_type())
    kept = {id(node): node for node in named if not any(id(inner) in zeros for inner in nodes_of(node))}
    rest = replace_expressions(expression, zeros | kept)
    if not isinstance(rest, SumExpression):
        return rest
    return sum(term for term in rest.args if not (pyo.is_constant(term) and pyo.value(term) == 0))


def _bounded_by_forecasts(level: LowerLevel) -> dict[str, tuple[float | None, ...]]:
    """The constant bounds of each variable that has an uncertain one too, by its name."""
    if level.two_stage is None:
        return {}
    return {
        joint.name: tuple(float(end) if isinstance(end, Fraction) else None for end in (joint.lower, joint.upper))
        for declared, joint in zip(level.symbolic.variables, level.two_stage.joint.variables, strict=False)
        if declared != joint
    }


def write_decision(level: LowerLevel, model: Any, decision: Array) -> None:
    """Set the variables' values, and those of the totals that were substituted out."""
    pending, forecast_bound = [], _bounded_by_forecasts(level)
    for address, value in zip(level.variable_addresses, decision.tolist(), strict=True):
        variable = operator.getitem(*address.locate(model))
        slack = _FEASIBILITY * max(1.0, abs(value))
        # The model's uncertain Params may hold another sample's values, or none.
        low, high = forecast_bound.get(address.name) or variable.bounds
        low, high = (variable.value, variable.value) if variable.fixed else (low, high)
        outside = (low is not None and value < low - slack) or (high is not None and value > high + slack)
        if outside or (variable.is_integer() and not variable.fixed and abs(value - round(value)) > _FEASIBILITY):
            allowed = f"is fixed at {low}" if variable.fixed else f"lies in {variable.domain}, within {low, high}"
            raise InputError(
                f"The decision gives {address.name} the value {value}, but that variable {allowed}. Nothing was "
                "written. Pass a decision from decide(), or make a new Problem if the model has changed."
            )
        if not variable.fixed:
            pending.append((variable, value))
    totals = [(total.variable.entry_in(model), total.row.entry_in(model)) for total in level.totals]
    for variable, value in pending:
        variable.set_value(value, skip_validation=True)
    for total, row in reversed(totals):
        if total.data is not None and row.data is not None and not total.data.fixed:
            _set_total(total.data, row.data)


def _set_total(total: Any, row: Any) -> None:
    """Give ``total`` the value that its linear ``row`` defines, or none while a cost has none."""
    lower, body, _ = row.to_bounded_expression()
    total.set_value(0.0, skip_validation=True)
    rest = pyo.value(body - lower, exception=False)
    slope = None if rest is None else differentiate(body - lower, wrt=total)
    total.set_value(-rest / slope if slope else None, skip_validation=True)
