"""How much of a constraint's constant part may be round-off, judged by its terms and so in any units."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyomo.environ as pyo
from pyomo.core import expr

from pyomo_spo.core.tolerances import CANCELLATION, SOLVER_TOLERANCE

# The relative error of a number that was written down, and of a few operations on it.
_LAST_DIGITS = 1e-15


def round_off(parts: Sequence[Any], sizes: Mapping[Any, float], *, judged: bool) -> float:
    """Return the uncertainty of the sum of linear expressions, with their free variables at 0.

    A fixed continuous variable is a computed value, uncertain by a share of itself and of its entry in `sizes`.
    A row that is `judged` without a solver also gets the tolerance that a solver would give it, which no M widens.
    """

    def error(of_numbers: float, of_values: float) -> float:
        return sum(_evaluate(part, sizes, of_numbers, of_values)[1] for part in parts)

    if not judged:
        return error(_LAST_DIGITS, CANCELLATION)
    return max(error(_LAST_DIGITS, SOLVER_TOLERANCE), min(error(SOLVER_TOLERANCE, 0.0), SOLVER_TOLERANCE))


def _evaluate(node: Any, sizes: Mapping[Any, float], of_numbers: float, of_values: float) -> tuple[float, float]:
    """Return a value and its error, given the relative errors of numbers and of fixed continuous variables."""
    if node.__class__ in expr.native_types:
        return node, of_numbers * abs(node)
    if node.is_variable_type():
        value = (node.value or 0.0) if node.fixed else 0.0
        computed = node.fixed and node.is_continuous()
        return value, of_values * abs(value) + CANCELLATION * sizes.get(node, 0.0) if computed else 0.0
    if node.is_named_expression_type():
        return _evaluate(node.expr, sizes, of_numbers, of_values)
    if not isinstance(
        node, expr.SumExpression | expr.NegationExpression | expr.ProductExpression | expr.DivisionExpression
    ):
        value = pyo.value(node) if node.is_fixed() else 0.0
        return value, (of_values if node.is_potentially_variable() else of_numbers) * abs(value)
    values, errors = zip(*(_evaluate(part, sizes, of_numbers, of_values) for part in node.args), strict=True)
    if isinstance(node, expr.ProductExpression):
        return values[0] * values[1], abs(values[0]) * errors[1] + abs(values[1]) * errors[0]
    if isinstance(node, expr.DivisionExpression):
        return (values[0] / values[1], errors[0] / abs(values[1])) if values[1] else (0.0, 0.0)
    return -values[0] if isinstance(node, expr.NegationExpression) else sum(values), sum(errors)
