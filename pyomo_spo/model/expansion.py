"""Multiply out a Pyomo expression whose given Params may have no values.

Pyomo's own expansion evaluates Params on the way, to drop a zero or to choose a branch, which would freeze the
model at whatever values they happen to hold.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import Any

import pyomo.environ as pyo
from pyomo.core import expr
from pyomo.repn import StandardRepn

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.formula import OPERATIONS, Formula, Number, apply, total

Polynomial = dict[tuple[int, ...], Number]
"""Coefficients, by the ids of the variables that they multiply."""


def nonlinear(where: str, term: object) -> InputError:
    """The error for a ``term`` that is not linear."""
    text = str(term)
    return InputError(
        f"{where} has the nonlinear term {text if len(text) <= 80 else text[:77] + '...'}. The model must be linear "
        "in its variables and affine in the costs: linearise the term, or fix one of its variables."
    )


def _collect_terms(terms: Any) -> Polynomial:
    groups = defaultdict(list)
    for key, value in terms:
        groups[key].append(value)
    return {key: value for key, values in groups.items() if (value := total(values))}


class _Walker:
    """Turns an expression into a Polynomial. ``where`` names the expression in messages."""

    def __init__(self, given: Mapping[int, int], where: str) -> None:
        self.given, self.where = given, where
        self.variables: dict[int, Any] = {}

    def walk(self, node: Any) -> Polynomial:
        if not getattr(node, "is_expression_type", bool)():
            return self._leaf(node)
        if node.is_named_expression_type():
            return self.walk(node.expr)
        parts = [self.walk(argument) for argument in node.args]
        if isinstance(node, expr.SumExpression):
            return _collect_terms(term for part in parts for term in part.items())
        if isinstance(node, expr.NegationExpression):
            return {key: -1 * value for key, value in parts[0].items()}
        if isinstance(node, expr.ProductExpression):
            pairs = list(product(parts[0].items(), parts[1].items()))
            if any(len(left + right) > 2 for (left, _), (right, _) in pairs):
                raise nonlinear(self.where, node)
            return _collect_terms((tuple(sorted(left + right)), a * b) for (left, a), (right, b) in pairs)
        if isinstance(node, expr.DivisionExpression):
            divisor = self._constant(parts[1], node)
            return {key: apply("quotient", value, divisor) for key, value in parts[0].items()}
        if isinstance(node, expr.Expr_ifExpression):
            test, then, otherwise = self._constant(parts[0], node), parts[1], parts[2]
            return _collect_terms((k, apply("if", test, then.get(k, 0), otherwise.get(k, 0))) for k in then | otherwise)
        if isinstance(node, expr.PowExpression) and parts[1] == {(): 1}:
            return parts[0]
        return {(): self._function(node, [self._constant(part, node) for part in parts])}

    def _leaf(self, node: Any) -> Polynomial:
        if id(node) in self.given:
            return {(): Formula("given", (self.given[id(node)],))}
        if getattr(node, "is_variable_type", bool)() and not node.fixed:
            self.variables[id(node)] = node
            return {(id(node),): 1.0}
        return {(): float(pyo.value(node))}

    def _constant(self, part: Polynomial, node: Any) -> Number:
        if any(part):
            raise nonlinear(self.where, node)
        return part.get((), 0.0)

    def _function(self, node: Any, arguments: list[Number]) -> Number:
        if not any(isinstance(argument, Formula) for argument in arguments):
            return float(pyo.value(node.create_node_with_local_data(tuple(arguments))))
        if isinstance(node, expr.RangedExpression):
            first, second = ("<" if strict else "<=" for strict in node.strict)
            return apply(first, *arguments[:2]) * apply(second, *arguments[1:])
        if isinstance(node, expr.InequalityExpression):
            return apply("<" if node.strict else "<=", *arguments)
        name = "==" if isinstance(node, expr.EqualityExpression) else node.getname()
        if name not in OPERATIONS or isinstance(node, expr.ExternalFunctionExpression):
            raise InputError(
                f"{self.where} applies {name} to a given or uncertain Param, which cannot be evaluated without the "
                "model. Compute that value yourself, and give it as a Param of its own."
            )
        return apply(name, *arguments)


def expand(expression: Any, given: Mapping[int, int], where: str) -> StandardRepn:
    """``expression`` up to degree two, with formulas among its numbers. ``given`` has positions by id."""
    walker = _Walker(given, where)
    terms = walker.walk(expression)
    linear, quadratic = ({key: value for key, value in terms.items() if len(key) == degree} for degree in (1, 2))
    repn = StandardRepn()
    repn.constant = terms.get((), 0.0)
    repn.linear_vars = [walker.variables[key[0]] for key in linear]
    repn.quadratic_vars = [tuple(walker.variables[member] for member in key) for key in quadratic]
    repn.linear_coefs, repn.quadratic_coefs = list(linear.values()), list(quadratic.values())
    return repn
