"""Constraints whose right-hand side is predicted: the row's constant, once its variables are on the left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyomo.environ as pyo
from pyomo.core.expr import InequalityExpression
from pyomo.core.expr.numvalue import is_potentially_variable
from pyomo.core.expr.visitor import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import root_of

_OWN_PARAM = "Put that number in a mutable Param, and name the Param in uncertain=."


class _Parts(NamedTuple):
    """The terms of a row's body that hold a Var, fixed or not; and its side less the rest of the body."""

    left: Any
    right: float | None


def fixed_variables(row: Any) -> list[Any]:
    """Those in ``row``."""
    return [variable for variable in identify_variables(row.body) if variable.fixed]


def _parts(row: Any) -> _Parts:
    """The coefficients keep their Params."""
    (lower, body, upper), fixed = row.to_bounded_expression(), fixed_variables(row)
    # Pyomo would count a fixed Var into the constant, so a free one stands in for it.
    free = [pyo.Var(name=variable.name) for variable in fixed]
    for stand_in in free:
        stand_in.construct()
    body = replace_expressions(body, dict(zip(map(id, fixed), free, strict=True))) if fixed else body
    form = generate_standard_repn(body, compute_values=False, quadratic=False)
    left = pyo.quicksum(a * x for a, x in zip(form.linear_coefs, form.linear_vars, strict=True))
    left = left if form.nonlinear_expr is None else left + form.nonlinear_expr
    return _Parts(
        replace_expressions(left, dict(zip(map(id, free), fixed, strict=True))) if fixed else left,
        pyo.value((upper if lower is None else lower) - form.constant, exception=False),
    )


def written_side(row: Any) -> float:
    """The side of ``row`` as Pyomo keeps it, with all its Vars in the body, also the fixed ones."""
    return _parts(row).right or 0.0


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
    """The expressions that give ``rows`` these right-hand sides. The coefficients keep their Params."""
    expressions = []
    for row, sign, value in zip(rows, signs_of(rows), values, strict=True):
        left, is_lower = sign * _parts(row).left, (row.to_bounded_expression()[0] is not None) == (sign > 0)
        if not is_potentially_variable(left):
            raise InputError(f"{row.name} has no variable now. Make a new Problem.")
        expressions.append(left == value if row.equality else left >= value if is_lower else left <= value)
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
