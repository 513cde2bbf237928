"""Constraints whose right-hand side is predicted: the row's constant, once its variables are on the left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import InequalityExpression
from pyomo.core.expr.numvalue import is_potentially_variable
from pyomo.core.expr.visitor import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import root_of

_OWN_PARAM = "Put that number in a mutable Param, and name the Param in uncertain=."


def fixed_variables(row: Any) -> list[Any]:
    """Those in ``row``."""
    return [variable for variable in identify_variables(row.body) if variable.fixed]


def _constant(row: Any) -> Any:
    """The terms of the row's body that hold no Var, fixed or not. Their Params are left as they are."""
    # Pyomo would count a fixed Var into the constant, so a free one stands in for it.
    free = {id(variable): pyo.Var() for variable in fixed_variables(row)}
    for stand_in in free.values():
        stand_in.construct()
    body = replace_expressions(row.body, free) if free else row.body
    return generate_standard_repn(body, compute_values=False, quadratic=False).constant


def written_side(row: Any) -> float:
    """The side of ``row`` as Pyomo keeps it, with all its Vars and no constant in the body."""
    lower, _, upper = row.to_bounded_expression()
    return pyo.value((upper if lower is None else lower) - _constant(row), exception=False) or 0.0


def _has_no_left(row: Any) -> bool:
    """Pyomo stores ``a >= b`` as ``b <= a``, so where both hold variables, which was on the left is lost."""
    return isinstance(row.expr, InequalityExpression) and all(map(is_potentially_variable, row.expr.args))


def signs_of(rows: Sequence[Any]) -> list[int]:
    """For each of ``rows``, what turns its body as Pyomo keeps it into the left-hand side.

    Inequalities with variables on both sides are turned so that a Constraint's right-hand sides have a positive sum.
    """
    sums: dict[int, float] = defaultdict(float)
    for row in rows:
        if not hasattr(row, "expr"):
            raise InputError(f"uncertain= names a row of the MatrixConstraint {row.parent_component()}. {_OWN_PARAM}")
        lower, _, upper = row.to_bounded_expression()
        if not row.equality and (lower is None) == (upper is None):
            raise InputError(f"uncertain= names {row.name}, which has not just one right-hand side. {_OWN_PARAM}")
        if _has_no_left(row):
            sums[id(row.parent_component())] += written_side(row)
    for row in rows:
        if _has_no_left(row) and not sums[id(row.parent_component())]:
            raise InputError(
                f"uncertain= names {row.name}, an inequality with variables on both sides and no constant, so it is "
                "ambiguous on which side the predicted number stands. Write all its variables on one side."
            )
    return [-1 if _has_no_left(row) and sums[id(row.parent_component())] < 0 else 1 for row in rows]


def check_constants(rows: Sequence[Any]) -> None:
    """Refuse a Constraint whose rows all have a fixed Var and no constant, since that Var may be what is meant."""
    clear = {id(row.parent_component()) for row in rows if not fixed_variables(row) or written_side(row)}
    for row in (row for row in rows if id(row.parent_component()) not in clear):
        raise InputError(
            f"uncertain= names {row.name}, which has no constant, but the fixed Var {fixed_variables(row)[0].name}. "
            "It is ambiguous whether the predicted number replaces that. Name the Var, or give the row a constant."
        )


def with_right_sides(rows: Sequence[Any], values: Sequence[float]) -> list[Any]:
    """The expressions that give ``rows`` these right-hand sides. Their other terms stay as they are."""
    expressions = []
    for row, sign, value in zip(rows, signs_of(rows), values, strict=True):
        (lower, body, _), side = row.to_bounded_expression(), value + sign * _constant(row)
        left, is_lower = body if sign > 0 else -body, (lower is not None) == (sign > 0)
        if not is_potentially_variable(left):
            raise InputError(f"{row.name} has no variable now. Make a new Problem.")
        expressions.append(left == side if row.equality else left >= side if is_lower else left <= side)
    return expressions


def rows_that_hold(param: Any) -> list[str]:
    """The names of the Constraints, or of their entries, whose right-hand sides are the values of ``param``."""
    values, found = {index: pyo.value(value) for index, value in param.items()}, []

    def holds(row: Any, value: Any) -> bool:
        with suppress(AttributeError, TypeError, ValueError):
            return bool(value) and abs(written_side(row)) == abs(value)
        return False

    for constraint in root_of(param).component_objects(pyo.Constraint, active=True):
        if not param.is_indexed():
            found += [row.name for row in constraint.values() if holds(row, values.get(None))]
            continue
        # One row may hold more, such as an opening stock.
        matches = sum(holds(row, values.get(index)) for index, row in constraint.items())
        if 2 * matches > max(len(constraint), sum(map(bool, values.values()))):
            found.append(constraint.name)
    return found
