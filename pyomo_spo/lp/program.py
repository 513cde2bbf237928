"""A mixed-integer program in exact numbers, whose objective is affine in unknown costs."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

Terms = tuple[tuple[int, Fraction], ...]
"""(position, coefficient) pairs, sorted by position, with no zero coefficient."""


@dataclass(frozen=True)
class Affine:
    """``Σ coefficient · value[position] + constant``."""

    terms: Terms = ()
    constant: Fraction = Fraction(0)


@dataclass(frozen=True)
class Row:
    """``lower ≤ Σ coefficient · x[position] ≤ upper``; ``None`` leaves a side open."""

    name: str
    terms: Terms
    lower: Fraction | None
    upper: Fraction | None


@dataclass(frozen=True)
class Variable:
    """A decision variable; ``None`` leaves a side open."""

    name: str
    lower: Fraction | None
    upper: Fraction | None
    integer: bool


@dataclass(frozen=True)
class Program:
    """Minimise ``Σ_i c_i · usage[i](x) + known(x)`` subject to the rows, for unknown costs ``c`` named by ``costs``.

    ``usage[i]`` is what cost i multiplies, often one variable. ``known`` is the rest of the objective.
    """

    variables: tuple[Variable, ...]
    rows: tuple[Row, ...]
    costs: tuple[str, ...]
    usage: tuple[Affine, ...]
    known: Affine
