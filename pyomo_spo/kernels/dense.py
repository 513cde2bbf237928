"""Sums over dense vectors. Their order is fixed, so they come to the same bits compiled or not."""

from __future__ import annotations

from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import inlined


@inlined
def square(value: float) -> float:
    """Python's power rounds otherwise than the compiler's product."""
    return value * value


@inlined
def dot(one: Array, other: Array, count: int) -> float:
    """Over the first ``count`` entries, in four sums that the processor can take side by side."""
    first = second = third = fourth = 0.0
    for k in range(count >> 2):
        first += one[4 * k] * other[4 * k]
        second += one[4 * k + 1] * other[4 * k + 1]
        third += one[4 * k + 2] * other[4 * k + 2]
        fourth += one[4 * k + 3] * other[4 * k + 3]
    for i in range(count - (count & 3), count):
        first += one[i] * other[i]
    return (first + second) + (third + fourth)


@inlined
def add(target: Array, factor: float, source: Array, count: int) -> None:
    """Add a multiple of ``source`` to the first ``count`` entries of ``target``."""
    for i in range(count):
        target[i] += factor * source[i]


@inlined
def scale(target: Array, factor: float, source: Array, count: int) -> None:
    """Write a multiple of ``source`` there."""
    for i in range(count):
        target[i] = factor * source[i]


@inlined
def clear(target: Array, count: int) -> None:
    """Write zeros there."""
    for i in range(count):
        target[i] = 0.0
