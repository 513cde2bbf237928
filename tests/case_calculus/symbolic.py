"""Case functions from SymPy expressions, and back. Importing this module imports SymPy, which is slow."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial, reduce
from math import inf
from typing import Any

import sympy
from sympy.logic.boolalg import ITE, Boolean

from case_calculus.case_functions import Calculus, Leaf
from case_calculus.elimination import casemax, casemin
from case_calculus.expression import Expression
from case_calculus.pruning import prune
from pyomo_spo.core.errors import InputError


def from_sympy(calculus: Calculus, expression: Any) -> int:
    """Read sums, products, ``Piecewise``, ``Min``, ``Max``, ``Abs`` and infinities.

    Symbols are matched by name, and declared continuous if they are new. A float is read as the decimal that
    it prints as. A ``Piecewise`` is infinite where none of its conditions holds.
    """
    return prune(calculus, _function(calculus, sympy.sympify(expression, strict=True)))


def to_sympy(calculus: Calculus, f: int) -> Any:
    """A ``Piecewise`` over real symbols, with one piece for each partition."""

    def polynomial(expression: Expression) -> Any:
        return sympy.Add(
            *[
                sympy.Mul(sympy.Rational(a), *[sympy.Symbol(calculus.names[s], real=True) for s in monomial])
                for monomial, a in expression.terms
            ]
        )

    pieces = []
    for path, leaf in calculus.partitions(f):
        constraints = map(calculus.constraint, path)
        region = sympy.And(*[(sympy.Lt if strict else sympy.Le)(polynomial(form), 0) for form, strict in constraints])
        value = polynomial(leaf.value) if isinstance(leaf.value, Expression) else sympy.S(leaf.value)
        pieces.append((value, region))
    return sympy.Piecewise(*pieces[:-1], (pieces[-1][0], True))


def _function(calculus: Calculus, e: Any) -> int:
    if e in (sympy.oo, -sympy.oo):
        return calculus.leaf(float(e))
    if e.is_Rational or e.is_Float:
        return calculus.leaf(Expression.number(Fraction(str(e))))
    if e.is_Symbol:
        symbol = calculus.names.index(e.name) if e.name in calculus.names else calculus.symbol(e.name)
        return calculus.leaf(Expression.symbol(symbol))
    if isinstance(e, sympy.Piecewise):
        result = calculus.infinity
        for value, condition in reversed(e.args):
            result = _choose(calculus, condition, _function(calculus, value), result)
        return result
    if isinstance(e, sympy.Abs):
        inner = _function(calculus, e.args[0])
        return casemax(calculus, inner, calculus.negate(inner))
    if e.is_Pow and e.exp == 2:
        return _multiply(calculus, *[_function(calculus, e.base)] * 2)
    folds = {sympy.Add: Calculus.add, sympy.Mul: _multiply, sympy.Min: casemin, sympy.Max: casemax}
    if e.func not in folds:
        raise InputError(f"{e} is neither piecewise linear nor piecewise bilinear.")
    return reduce(partial(folds[e.func], calculus), [_function(calculus, part) for part in e.args])


def _multiply(calculus: Calculus, f: int, g: int) -> int:
    def product(a: Leaf, b: Leaf) -> int:
        if isinstance(a.value, Expression) and isinstance(b.value, Expression):
            if a.value.degree + b.value.degree <= 2:
                return calculus.leaf(a.value * b.value)
        else:
            for factor, other in ((a.value, b.value), (b.value, a.value)):
                if isinstance(factor, Expression) and not factor.symbols:
                    return calculus.scale(calculus.leaf(other), factor.constant)
        raise InputError("A product must be at most bilinear, and infinity can only be scaled by a number.")

    return calculus.apply("multiply", product, f, g)


def _choose(calculus: Calculus, condition: Boolean, if_true: int, if_false: int) -> int:
    parts: Sequence[Any] = condition.args
    if condition in (sympy.true, sympy.false):
        return if_true if condition else if_false
    if isinstance(condition, sympy.And):
        return reduce(lambda f, part: _choose(calculus, part, f, if_false), parts, if_true)
    if isinstance(condition, sympy.Or):
        return reduce(lambda f, part: _choose(calculus, part, if_true, f), parts, if_false)
    if isinstance(condition, sympy.Not):
        return _choose(calculus, parts[0], if_false, if_true)
    if isinstance(condition, ITE):
        return _choose(calculus, parts[0], *[_choose(calculus, part, if_true, if_false) for part in parts[1:]])
    if not condition.is_Relational:
        raise InputError(f"{condition} is not a combination of linear inequalities.")
    below, equal, above = (
        if_true if condition.func(sign, 0) else if_false for sign in (sympy.S(-1), sympy.S(0), sympy.S(1))
    )

    def by_sign(leaf: Leaf) -> int:
        if not isinstance(leaf.value, Expression):
            return above if leaf.value == inf else below
        if equal == above:
            return calculus.where(leaf.value, below, above, strict=True)
        return calculus.where(leaf.value, calculus.where(leaf.value, below, equal, strict=True), above)

    difference = calculus.subtract(_function(calculus, parts[0]), _function(calculus, parts[1]))
    return calculus.apply(("sign", below, equal, above), by_sign, difference)
