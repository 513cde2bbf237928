"""Rows that repeat the objective's coefficients of Vars that are named as the cost, as a budget does.

The prediction replaces those coefficients in the objective alone, which the user may not expect.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.repn import generate_standard_repn

from pyomo_spo.lp.program import Row
from pyomo_spo.model.components import leaves_of, nodes_of
from pyomo_spo.model.formula import Number

# Coefficients that were multiplied by one factor, such as a tax, keep their ratios up to this rounding.
_SAME_RATIO = 1e-9


def _factor(row: Mapping[int, Number], prices: Mapping[int, Number]) -> float | None:
    """The size of the one factor that takes ``prices`` to all coefficients in ``row``, if there is one."""
    if row and all(value == prices[j] for j, value in row.items()):
        return 1.0
    if not row or not all(isinstance(x, Fraction) and x for j, value in row.items() for x in (value, prices[j])):
        return None
    ratios = [float(value / prices[j]) for j, value in row.items()]
    return abs(ratios[0]) if max(ratios) - min(ratios) <= _SAME_RATIO * abs(ratios[0]) else None


def _is_no_accident(row: Mapping[int, Number], factor: float, whole: bool) -> bool:
    """Whether ``row`` is unlikely to be proportional to the prices by chance. It is ``whole`` if it has every Var."""
    sizes = {abs(value) if isinstance(value, Fraction) else value for value in row.values()}
    if len(sizes) >= (2 if whole else 3):
        return True
    return factor == 1 and 1 not in sizes and (whole or len(row) > 1)


def _coefficient_params(expression: Any, variable: Any) -> ComponentSet:
    form = generate_standard_repn(expression, compute_values=False, quadratic=False)
    coefficient = ComponentMap(zip(form.linear_vars, form.linear_coefs, strict=True)).get(variable, 0)
    return ComponentSet(leaf for leaf in leaves_of(coefficient) if getattr(leaf, "ctype", None) is pyo.Param)


def _has_same_source(constraint: Any, objective: Any, variable: Any) -> bool:
    """Whether the row holds the Objective itself, or takes a coefficient from the same Param as that does."""
    nodes = nodes_of(constraint.expr)
    if any(node is objective for node in nodes):
        return True
    if not any(getattr(node, "ctype", None) is pyo.Param for node in nodes):
        return False
    params = _coefficient_params(constraint.to_bounded_expression()[1], variable)
    return bool(params) and not params.isdisjoint(_coefficient_params(objective.expr, variable))


def repeating_rows(
    objective: Any, prices: Mapping[int, Number], variables: Sequence[Any], rows: Sequence[tuple[Any, Row]]
) -> list[str]:
    """The names of the ``rows`` that repeat ``prices``, the objective's coefficients by position in ``variables``."""
    groups: dict[int | None, set[int]] = defaultdict(set, {None: set(prices)})
    for j in prices:
        if (component := variables[j].parent_component()).is_indexed():
            groups[id(component)].add(j)
    priced = [(group, {j for j in group if prices[j]}) for group in set(map(frozenset, groups.values()))]

    def repeats(constraint: Any, row: Row) -> bool:
        for group, nonzero in priced:
            terms = {j: value for j, value in row.terms if j in group}
            if (factor := _factor(terms, prices)) is not None and (
                _is_no_accident(terms, factor, len(terms) == len(nonzero))
                or _has_same_source(constraint, objective, variables[min(terms)])
            ):
                return True
        return False

    return [row.name for constraint, row in rows if repeats(constraint, row)] if prices else []
