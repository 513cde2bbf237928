"""Sums over dense vectors, in forms that the compiler turns into vector instructions."""

from __future__ import annotations

from pyomo_spo.kernels.compiling import vectorised
from pyomo_spo.kernels.layouts import Array


@vectorised
def dot(one: Array, other: Array, count: int) -> float:
    """Over the first ``count`` entries, summed in any order."""
    total = 0.0
    for i in range(count):
        total += one[i] * other[i]
    return total


@vectorised
def add(target: Array, factor: float, source: Array, count: int) -> None:
    """Add a multiple of ``source`` to the first ``count`` entries of ``target``."""
    for i in range(count):
        target[i] += factor * source[i]


@vectorised
def scale(target: Array, factor: float, source: Array, count: int) -> None:
    """Write a multiple of ``source`` there."""
    for i in range(count):
        target[i] = factor * source[i]


@vectorised
def clear(target: Array, count: int) -> None:
    """Write zeros there."""
    for i in range(count):
        target[i] = 0.0
