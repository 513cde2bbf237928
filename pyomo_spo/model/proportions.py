"""Restore exact proportions between the numbers of a program, where floating-point rounding has broken them.

With a scale factor u, the row ``u·x + 2u·y ≤ 3u`` reaches us as three rounded floats, and in exact arithmetic the point
(1, 1) may then violate it. Every row and every continuous variable can have such a factor, its *unit*. So the program
is read as a graph, in which each number is a *link* between a row and a variable. A spanning tree gives each node its
unit. Every other link is divided by those units, and replaced by a simple fraction if one is within rounding of it.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable
from pyomo_spo.model.formula import Number

# The relative rounding error of a few numbers. Fractions up to this denominator seldom come so close by chance.
_NOISE, _DENOMINATOR = 4e-15, 100_000
# Whole numbers below this are exact in a float, with digits to spare.
_EXACT = 2**48
# A number this many times larger than its neighbours is a big M, whose rounding error matters beside them.
_BIG = 10**5
# A rounded float practically never has at most _FEW_BITS binary digits, and one in 500 has at most _MANY_BITS.
_FEW_BITS, _MANY_BITS = 24, 44
# Further from the tree's root, the units have too many digits to be useful.
_MAX_DEPTH = 12
# The unit of the integer variables and of the constants.
_ONE = "one"

Link = tuple[Hashable, Hashable, Fraction]
"""A number that is a multiple of the first node's unit, divided by the second's."""


def _is_trusted(value: Fraction) -> bool:
    """Whether it is a whole number that a float holds exactly, or has too few digits to have been rounded."""
    if abs(value.numerator) < (_EXACT if value.denominator == 1 else 1e9 / value.denominator):
        return True
    return Fraction(f"{float(value):.9g}") == value


def _is_binary(value: Fraction, bits: int) -> bool:
    """Whether its float has at most this many binary digits. 2⁻³⁰ has one, though its decimal form looks rounded."""
    return math.ldexp(math.frexp(float(value))[0], bits).is_integer()


def _mapped(program: Program, change: Callable[[Link], Fraction]) -> Program:
    """``program`` with each nonzero number replaced by ``change`` of its link."""
    units = [_ONE if v.integer else j for j, v in enumerate(program.variables)]

    def number(above: Hashable, below: Hashable, value: Number) -> Number:
        return change((above, below, value)) if isinstance(value, Fraction) and value and above != below else value

    def terms(row: Hashable, pairs: Terms) -> Terms:
        return tuple((j, number(row, units[j], a)) for j, a in pairs)

    variables = (
        replace(v, lower=number(unit, _ONE, v.lower), upper=number(unit, _ONE, v.upper))
        for unit, v in zip(units, program.variables, strict=True)
    )
    rows = (
        Row(row.name, terms(("row", r), row.terms), *(number(("row", r), _ONE, s) for s in (row.lower, row.upper)))
        for r, row in enumerate(program.rows)
    )
    *usage, known = (
        Affine(terms(("cost", i), g.terms), g.constant) for i, g in enumerate((*program.usage, program.known))
    )
    return Program(tuple(variables), tuple(rows), program.costs, tuple(usage), known)


def _units(links: dict[Link, bool]) -> dict[Hashable, tuple[Hashable, Fraction]]:
    """Each node's root and unit, along a shallow tree that takes trusted links first."""
    neighbours: dict[Hashable, list[tuple[Hashable, Fraction, bool]]] = defaultdict(list, {_ONE: []})
    for (above, below, value), trusted in links.items():
        neighbours[below].append((above, value, trusted))
        neighbours[above].append((below, 1 / value, trusted))
    found: dict[Hashable, tuple[Hashable, Fraction]] = {}
    turns = itertools.count()
    for root in neighbours:
        # Among doubtful links the one that gives the smallest unit goes first, since a large one may hold a big M.
        first, later = deque([(root, Fraction(1), 0)]), list[tuple[float, int, Hashable, Fraction, int]]()
        while first or later:
            node, unit, depth = first.popleft() if first else heapq.heappop(later)[2:]
            if node in found or depth > _MAX_DEPTH:
                continue
            found[node] = root, unit
            for other, factor, trusted in neighbours[node]:
                if other not in found and trusted:
                    first.append((other, unit * factor, depth + 1))
                elif other not in found:
                    heapq.heappush(later, (_log10(unit * factor), next(turns), other, unit * factor, depth + 1))
    return found


def _log10(value: Fraction) -> float:
    return math.log10(abs(value.numerator)) - math.log10(value.denominator)


def _correction(ratio: Fraction, denominator: int) -> Fraction | None:
    """The factor, within rounding of 1, that takes ``ratio`` to a fraction within this ``denominator``, if any."""
    factor = Fraction(float(ratio)).limit_denominator(denominator) / ratio
    return factor if abs(factor - 1) <= _NOISE else None


def _as_meant(value: Fraction, ratio: Fraction) -> Fraction:
    """``value``, which is ``ratio`` times its unit, in the simplest form that is within rounding of it."""
    digits, number = _log10(ratio), float(value)
    if factor := _correction(ratio / Fraction(10) ** math.floor(digits), _DENOMINATOR):
        return value * factor
    # What is left holds a big M. It may be exact in binary, a large multiple of its unit, or such as 1e12 - 4.1.
    if _is_binary(value, _MANY_BITS):
        return Fraction(number)
    power = 1 if digits > 0 else -1
    if 1 < abs(digits) < 13 and (factor := _correction(ratio**power, int(math.sqrt(10 ** (13 - abs(digits)))))):
        return value * factor**power
    short = Fraction(f"{number:.14g}")
    return short if abs(value) > _BIG and abs(short - value) <= math.ulp(number) else value


def _in_whole_numbers(row: Row, variables: Sequence[Variable]) -> Row:
    """If a big M cancels against the side of ``row``, the row scaled so that both are whole numbers, and so exact."""
    cancelling = [a for j, a in row.terms if variables[j].integer] + [side for side in (row.lower, row.upper) if side]
    has_formulas = not all(isinstance(a, Fraction) for a in (*cancelling, *dict(row.terms).values()))
    if has_formulas or all(map(_is_trusted, cancelling)):
        return row
    unit = Fraction(math.gcd(*(a.numerator for a in cancelling)), math.lcm(*(a.denominator for a in cancelling)))
    small = min((abs(a) if variables[j].integer else unit for j, a in row.terms), default=unit)
    if max(map(abs, cancelling)) / unit >= _EXACT or sum(abs(a) > _BIG * small for a in cancelling) < 2:
        return row
    sides = (side and side / unit for side in (row.lower, row.upper))
    return Row(row.name, tuple((j, a / unit) for j, a in row.terms), *sides)


def _direction(row: Row) -> Hashable:
    """A key that is equal for rows that are parallel to nine digits. None for a bound, or a row with formulas."""
    if len(row.terms) < 2 or not all(isinstance(a, Fraction) for _, a in row.terms):
        return None
    return tuple((j, f"{float(a) / float(row.terms[0][1]):.9g}") for j, a in row.terms)


def _exactly_parallel(rows: Sequence[Row]) -> Iterator[Row]:
    """``rows``, where one that is a multiple of another but for rounding becomes exactly that.

    An equation may be written as two inequalities in different units. The least tilt between them cuts it off.
    """
    directions = [_direction(row) for row in rows]
    trusted = [
        direction is None or all(_is_trusted(a) for _, a in row.terms)
        for row, direction in zip(rows, directions, strict=True)
    ]
    references = {directions[i]: rows[i] for i in sorted(range(len(rows)), key=trusted.__getitem__)}
    for row, direction, is_trusted in zip(rows, directions, trusted, strict=True):
        reference = references[direction]
        if not is_trusted and reference is not row:
            factor = row.terms[0][1] / reference.terms[0][1]
            terms = tuple((j, factor * a) for j, a in reference.terms)
            if all(abs(a / b - 1) <= _NOISE for (_, a), (_, b) in zip(terms, row.terms, strict=True)):
                sides = [factor * side for side in (reference.lower, reference.upper) if isinstance(side, Fraction)]
                row = Row(row.name, terms, _snapped(row.lower, sides), _snapped(row.upper, sides))
        yield row


def _snapped(side: Number, targets: Sequence[Fraction]) -> Number:
    """The one of ``targets`` that is within rounding of ``side``, or else ``side``."""
    near = (target for target in targets if isinstance(side, Fraction) and abs(target - side) <= _NOISE * abs(side))
    return next(near, side)


def _distinct_numbers(program: Program) -> Iterator[Fraction]:
    """Each object once. Equal numbers of a model mostly are one object, and hashing a Fraction is slow."""
    forms: list[Row | Affine] = [*program.rows, *program.usage, program.known]
    ranges: list[Row | Variable] = [*program.rows, *program.variables]
    numbers = {id(a): a for form in forms for _, a in form.terms}
    sides = {id(side): side for item in ranges for side in (item.lower, item.upper)}
    return (number for number in (*numbers.values(), *sides.values()) if isinstance(number, Fraction))


def in_proportion(program: Program) -> Program:
    """``program``, with each number of many digits replaced by a simple multiple of its units, if one is as near."""
    if all(map(_is_trusted, _distinct_numbers(program))):
        return program
    links: dict[Link, bool] = {}

    def note(link: Link) -> Fraction:
        value, trusted = link[2], _is_trusted(link[2])
        if not trusted and _is_binary(value, _FEW_BITS):
            value, trusted = Fraction(float(value)), True
        links[link[0], link[1], value] = trusted
        return value

    program = _mapped(program, note)
    if all(links.values()):
        return program
    units = _units(links)

    def simple(link: Link) -> Fraction:
        (root, above), (other_root, below), value = units[link[0]], units[link[1]], link[2]
        return value if links[link] or root != other_root else _as_meant(value, value * below / above)

    program = _mapped(program, simple)
    rows = (_in_whole_numbers(row, program.variables) for row in _exactly_parallel(program.rows))
    return replace(program, rows=tuple(rows))
