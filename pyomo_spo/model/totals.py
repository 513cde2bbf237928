"""Totals that are defined by an equality, as in ``total == Σ price·x``, substituted into the objective.

Such a row only names a sum of costs, and restricts no decision. A total that is also bounded or used in another
row does restrict them, and is left for the caller to refuse. A bound of 0 seldom binds, so it is checked for each
decision instead.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import leaves_of

# Objective coefficients that are this many times smaller than those in a total may be a fee or a tie-breaker.
_FEE = 10


@dataclass(frozen=True)
class Substituted:
    """The result of the substitution: the objective's new ``expression``, the ``rows`` that remain, and the totals."""

    expression: Any
    rows: list[Any]
    totals: list[tuple[Any, Any]]
    """Each with the row that defines it, and before any total that this row uses."""
    definitions: list[Any]
    """What each total equals."""

    def signed(self) -> list[tuple[Any, Any]]:
        """Each total with a sign bound, and an expression without totals that this bound keeps at or above 0."""
        expanded: dict[int, Any] = {}
        for (variable, _), definition in zip(self.totals[::-1], self.definitions[::-1], strict=True):
            expanded[id(variable)] = replace_expressions(definition, dict(expanded))
        bounded = [variable for variable, _ in self.totals if variable.bounds != (None, None)]
        return [(variable, (1 if variable.has_lb() else -1) * expanded[id(variable)]) for variable in bounded]


def _free_variables(expression: Any) -> ComponentSet:
    return ComponentSet(identify_variables(expression, include_fixed=False))


def _linear_form(expression: Any) -> Any:
    # Params stay symbolic, since costs need no values.
    return generate_standard_repn(expression, compute_values=False, quadratic=False)


def _definition(variable: Any, row: Any, costs: ComponentSet) -> Any:
    """What the equality ``row`` makes ``variable`` equal to, or None if it does not simply define it."""
    if not (row.equality and variable.is_continuous()) or variable in costs:
        return None
    sides = (variable.lower, variable.upper)
    if any(side is not None and not (pyo.is_constant(side) and pyo.value(side) == 0) for side in sides):
        return None
    if variable.bounds == (0, 0):
        return None
    lower, body, _ = row.to_bounded_expression()
    form = _linear_form(body - lower)
    factor = next((c for v, c in zip(form.linear_vars, form.linear_coefs, strict=True) if v is variable), None)
    if factor is None or variable in _free_variables(form.nonlinear_expr) or any(p in costs for p in leaves_of(factor)):
        return None
    if not pyo.value(factor, exception=False):
        return None
    return replace_expressions(body - lower, {id(variable): 0}) / -factor


def _keeps_its_sign(variable: Any, definition: Any) -> bool:
    """Whether the present numbers already imply the variable's sign bound, unlike those of a shortage or a slack."""
    if variable.bounds == (None, None):
        return True
    form, sign = _linear_form(definition), 1 if variable.has_lb() else -1
    factors = [pyo.value(factor, exception=False) for factor in (form.constant, *form.linear_coefs)]
    positive = all(v.lb is None or v.lb >= 0 for v in form.linear_vars)
    return positive and all(factor is not None and sign * factor >= 0 for factor in factors)


def _is_plain_sum(variable: Any, definition: Any, costs: ComponentSet) -> bool:
    """Whether a variable outside the objective is a mere sum of costs, and not the slack of a budget."""
    if variable.bounds == (None, None):
        return True
    form = _linear_form(replace_expressions(definition, {id(cost): 0 for cost in costs}))
    return form.is_fixed() and pyo.value(form.constant, exception=False) == 0


def _is_budget_slack(variable: Any, definition: Any, costs: ComponentSet) -> bool:
    """Whether the variable is an amount less the costs, so that its sign bound is a budget on them."""
    if variable.bounds == (None, None):
        return False
    sign = 1 if variable.has_lb() else -1
    free, paid = (replace_expressions(definition, {id(cost): price for cost in costs}) for price in (0, 1))
    amount = pyo.value(_linear_form(free).constant, exception=False)
    rates = [pyo.value(rate, exception=False) for rate in _linear_form(paid - free).linear_coefs]
    return (amount is None or sign * amount > 0) and any(rate is not None and sign * rate < 0 for rate in rates)


def _check_costs_are_direct(objective: Any, rows: list[Any], costs: ComponentSet) -> None:
    """Refuse cost Vars whose objective coefficients are small beside those that they have in a total."""
    form = _linear_form(objective.expr)
    rates = ComponentMap(zip(form.linear_vars, (pyo.value(c, exception=False) for c in form.linear_coefs), strict=True))
    others = ComponentSet(v for v, rate in rates.items() if rate and v not in costs)
    uses = ComponentMap((variable, []) for variable in others)
    for row in rows if others else ():
        for variable in others & _free_variables(row.expr):
            uses[variable].append(row)
    for variable, using in uses.items():
        definition = _definition(variable, using[0], costs) if len(using) == 1 else None
        if definition is None or not _keeps_its_sign(variable, definition):
            continue
        total = _linear_form(definition)
        terms = zip(total.linear_vars, (pyo.value(c, exception=False) for c in total.linear_coefs), strict=True)
        priced = [(v, abs(rates[variable] * (factor or 0))) for v, factor in terms if v in costs]
        if sum(size for _, size in priced) > _FEE * sum(abs(rates.get(v) or 0) for v, _ in priced) and len(priced) > 1:
            name = priced[0][0].parent_component().name
            raise InputError(
                f"It is ambiguous what cost={name} predicts: the small coefficients that {name} has in the objective, "
                f"or the larger ones in the total {variable.name}. Put the numbers to predict in a mutable Param, and "
                "pass that as cost=."
            )


def substitute_totals(objective: Any, rows: list[Any], costs: ComponentSet) -> Substituted:
    """Substitute the totals through which ``objective`` depends on ``costs``, Param entries or Vars."""
    direct = {id(leaf.parent_component()) for leaf in leaves_of(objective.expr) if leaf in costs}
    params = ComponentSet(cost for cost in costs if cost.ctype is pyo.Param)
    # Rows are full of cost Vars anyway, so those count only while the objective does not have them itself.
    sought = params | ComponentSet(cost for cost in costs if id(cost.parent_component()) not in direct)
    if len(sought) < len(costs):
        _check_costs_are_direct(objective, rows, costs - sought)
    priced = ComponentSet(row for row in rows if row.equality and any(leaf in sought for leaf in leaves_of(row.expr)))
    if not priced:
        return Substituted(objective.expr, rows, [], [])
    uses = ComponentMap()
    for row in rows:
        for variable in _free_variables(row.expr):
            uses.setdefault(variable, ComponentSet()).add(row)
    removed, totals, definitions = ComponentSet(), [], []

    def remove(variable: Any, row: Any, definition: Any) -> None:
        removed.add(row)
        definitions.append(definition)
        totals.append((variable, row))
        for other in _free_variables(row.expr):
            uses[other].discard(row)

    def leads_to_costs(row: Any, seen: ComponentSet) -> bool:
        seen.add(row)
        links = (v for v in _free_variables(row.expr) if len(uses[v]) == 2 and v not in costs)
        onward = (other for v in links for other in uses[v] if other.equality and other not in seen)
        return row in priced or any(leads_to_costs(other, seen) for other in onward)

    expression, changed = objective.expr, True
    while changed:
        changed, present = False, _free_variables(expression)
        for variable in [v for v, using in uses.items() if len(using) == 1]:
            row = next(iter(uses[variable]), None)
            if row is None or (definition := _definition(variable, row, costs)) is None:
                continue
            on_params = any(leaf in params for leaf in leaves_of(definition))
            if variable not in present:
                is_total = on_params and _is_plain_sum(variable, definition, params)
            elif not leads_to_costs(row, ComponentSet()):
                is_total = False
            elif len(present) == 1:
                is_total = True
            elif on_params:
                is_total = not _is_budget_slack(variable, definition, params)
            else:
                is_total = _keeps_its_sign(variable, definition)
            if not is_total:
                continue
            if variable in present:
                expression = replace_expressions(expression, {id(variable): definition})
                present = _free_variables(expression)
            remove(variable, row, definition)
            changed = True
    return Substituted(expression, [row for row in rows if row not in removed], totals, definitions)
