"""Polynomials with rational coefficients, over symbols that are numbered from zero."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import prod

Monomial = tuple[int, ...]
"""The symbols of a product, in order. The constant term has none."""


@dataclass(frozen=True)
class Expression:
    """A polynomial. Terms are sorted by monomial and none is zero, so equal polynomials compare equal."""

    terms: tuple[tuple[Monomial, Fraction], ...] = ()

    @staticmethod
    def of(terms: Iterable[tuple[Monomial, Fraction]]) -> Expression:
        total: dict[Monomial, Fraction] = {}
        for monomial, a in terms:
            total[monomial] = total[monomial] + a if monomial in total else a
        return Expression(tuple(sorted(term for term in total.items() if term[1])))

    @staticmethod
    def number(value: Fraction | int) -> Expression:
        return Expression.of([((), Fraction(value))])

    @staticmethod
    def symbol(symbol: int) -> Expression:
        return Expression((((symbol,), Fraction(1)),))

    @cached_property
    def symbols(self) -> frozenset[int]:
        return frozenset(symbol for monomial, _ in self.terms for symbol in monomial)

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __hash__(self) -> int:
        # Fractions are slow to hash, and every table lookup hashes an expression.
        return self._hash

    @property
    def degree(self) -> int:
        return max((len(monomial) for monomial, _ in self.terms), default=0)

    @property
    def constant(self) -> Fraction:
        return self.terms[0][1] if self.terms and not self.terms[0][0] else Fraction(0)

    def __add__(self, other: Expression) -> Expression:
        return Expression.of(self.terms + other.terms)

    def __neg__(self) -> Expression:
        return self.scaled(-1)

    def __sub__(self, other: Expression) -> Expression:
        return self + -other

    def __mul__(self, other: Expression) -> Expression:
        return Expression.of((tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in other.terms)

    def scaled(self, factor: Fraction | int) -> Expression:
        return Expression(tuple((m, a * factor) for m, a in self.terms) if factor else ())

    def divide(self, symbol: int) -> tuple[Expression, Expression]:
        """``(slope, rest)`` such that this is ``slope · symbol + rest``, with ``rest`` free of it."""
        slope = [(m[: m.index(symbol)] + m[m.index(symbol) + 1 :], a) for m, a in self.terms if symbol in m]
        return Expression.of(slope), Expression(tuple(term for term in self.terms if symbol not in term[0]))

    def root(self, symbol: int) -> Expression:
        """The value of the symbol at which this linear expression is zero."""
        slope, rest = self.divide(symbol)
        return rest.scaled(-1 / slope.constant)

    def substitute(self, values: Mapping[int, Expression]) -> Expression:
        """Replace all the symbols at once."""
        if self.symbols.isdisjoint(values):
            return self
        terms: list[tuple[Monomial, Fraction]] = []
        for monomial, a in self.terms:
            product = Expression(((tuple(s for s in monomial if s not in values), a),))
            for symbol in monomial:
                if symbol in values:
                    product *= values[symbol]
            terms += product.terms
        return Expression.of(terms)

    def at(self, point: Mapping[int, Fraction]) -> Fraction:
        """The value at a point, whose missing symbols are zero."""
        return sum((a * prod(point.get(s, 0) for s in m) for m, a in self.terms), Fraction(0))

    def factors(self) -> tuple[Expression, Expression] | None:
        """Two linear expressions with no symbol in common whose product this is, if there are any."""
        pair = next((m for m, _ in self.terms if len(m) == 2), None)
        if pair is None or self.degree > 2:
            return None
        first, second = (self.divide(symbol)[0] for symbol in pair)
        second = second.scaled(1 / dict(self.terms)[pair])
        return (first, second) if first * second == self else None
