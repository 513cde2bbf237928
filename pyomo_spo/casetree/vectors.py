"""Exact vectors, held as integers because they are many times faster than fractions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from math import gcd, lcm
from operator import mul

Vector = tuple[int, ...]
Decision = tuple[Fraction, ...]


def dot(a: Iterable[int], b: Iterable[int]) -> int:
    return sum(map(mul, a, b))


def primitive(vector: Sequence[int]) -> Vector:
    """The shortest integer vector with the same direction."""
    divisor = gcd(*vector)
    return tuple(vector) if divisor <= 1 else tuple([v // divisor for v in vector])


def integral(vector: Sequence[Fraction | int]) -> Vector:
    """The shortest integer vector with the direction of a rational one."""
    scale = lcm(*[v.denominator for v in vector])
    return primitive([v.numerator * (scale // v.denominator) for v in vector])


def combine(p: int, a: Sequence[int], q: int, b: Sequence[int]) -> Vector:
    """The direction of ``p·a + q·b``."""
    return primitive([p * x + q * y for x, y in zip(a, b, strict=True)])


def negated(vector: Sequence[int]) -> Vector:
    return tuple([-v for v in vector])


def unit(size: int, position: int) -> Vector:
    return (0,) * position + (1,) + (0,) * (size - position - 1)


def set_bits(mask: int) -> Iterator[int]:
    """The positions of the set bits, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def dependencies(vectors: Iterable[dict[int, int]]) -> Iterator[dict[int, int] | None]:
    """Find the linear dependencies among sparse vectors, by fraction-free Gaussian elimination.

    For each vector it yields None if that is independent of the earlier ones. Otherwise it yields weights, keyed by
    position in ``vectors``, under which this vector and earlier independent ones sum to zero.
    """
    pivots: dict[int, dict[int, int]] = {}
    for position, vector in enumerate(vectors):
        # Negative keys record which vectors went into the row.
        row = {**vector, ~position: 1}
        while (lead := max(row)) in pivots:
            pivot = pivots[lead]
            p, q = pivot[lead], row[lead]
            row = {k: v for k in row.keys() | pivot.keys() if (v := p * row.get(k, 0) - q * pivot.get(k, 0))}
            if (divisor := gcd(*row.values())) > 1:
                row = {k: v // divisor for k, v in row.items()}
        if lead >= 0:
            pivots[lead] = row
        yield None if lead >= 0 else {~k: v for k, v in row.items()}


def independent(vectors: Sequence[dict[int, int]]) -> Iterator[dict[int, int]]:
    """The sparse vectors that are linearly independent of the earlier ones: a basis of their span."""
    return (vector for vector, weights in zip(vectors, dependencies(vectors), strict=True) if weights is None)


def sparse(vector: Sequence[int]) -> dict[int, int]:
    return {position: v for position, v in enumerate(vector) if v}
