"""Numbers of a model that depend on given Params, kept as formulas that pickle and evaluate for all samples at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array

Number = Any
"""A Formula, or a plain number where no given Param is involved."""

_FUNCTIONS = ("abs", "exp", "log", "log10", "sqrt", "ceil", "floor", "sin", "cos", "tan", "sinh", "cosh", "tanh")
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _FUNCTIONS},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "sum": lambda *terms: reduce(np.add, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
    "min": lambda *terms: reduce(np.minimum, terms),
    "product": np.multiply,
    "quotient": np.divide,
    "pow": np.power,
    "if": np.where,
    "<": lambda left, right: 1.0 * (left < right),
    "<=": lambda left, right: 1.0 * (left <= right),
    "==": lambda left, right: 1.0 * (left == right),
    # The bounds of an integer: 0.1 * 30 must not be rounded up to 4.
    "whole above": lambda bound: np.ceil(bound - ROUNDING * abs(bound)),
    "whole below": lambda bound: np.floor(bound + ROUNDING * abs(bound)),
}


@dataclass(frozen=True)
class Formula:
    """An expression tree over given Params: one of OPERATIONS on ``arguments``, or "given" and an entry's position."""

    operation: str
    arguments: tuple[Number, ...]

    def evaluate(self, given: Array) -> Array:
        """(N,) values for ``given`` (N, entries)."""
        if self.operation == "given":
            return given[:, self.arguments[0]]
        values = (a.evaluate(given) if isinstance(a, Formula) else a for a in self.arguments)
        return OPERATIONS[self.operation](*values)

    def entries(self) -> set[int]:
        """The positions of the given entries that it uses."""
        if self.operation == "given":
            return {self.arguments[0]}
        return set().union(*(a.entries() for a in self.arguments if isinstance(a, Formula)))

    def __add__(self, other: Number) -> Number:
        return total([self, other])

    def __mul__(self, other: Number) -> Number:
        if isinstance(other, Formula) or other not in (0, 1):
            return apply("product", self, other)
        return self if other else 0.0

    def __neg__(self) -> Number:
        return -1 * self

    def __sub__(self, other: Number) -> Number:
        return self + -1 * other

    def __rsub__(self, other: Number) -> Number:
        return -1 * self + other

    __radd__, __rmul__ = __add__, __mul__


def apply(operation: str, *arguments: Number) -> Number:
    """The formula for ``operation``, or its value if all ``arguments`` are plain numbers."""
    arguments = tuple(a if isinstance(a, Formula) else float(a) for a in arguments)
    if any(isinstance(a, Formula) for a in arguments):
        return Formula(operation, arguments)
    with np.errstate(all="ignore"):
        return float(OPERATIONS[operation](*arguments))


def total(terms: Sequence[Number]) -> Number:
    """The sum of ``terms``, as one flat formula however many they are."""
    kept = [term for term in terms if term]
    return apply("sum", *kept) if len(kept) > 1 else kept[0] if kept else 0.0
