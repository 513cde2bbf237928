"""The elastic LP: the point that pays least for the rows that it leaves short of their targets.

It minimises ``Σ price_j · max(0, target_j − row_j · point)``. A basis is as many rows as there are coordinates, which
are met exactly. This is the dual simplex method on the LP's dual, where each row has a multiplier between 0 and its
price. A step passes over rows for as long as that still pays. Nothing is checked: the point only guides a search.
"""

from __future__ import annotations

import math

from pyomo_spo.kernels.compiling import kernel, routine, signed
from pyomo_spo.kernels.dense import add, clear, dot, scale
from pyomo_spo.kernels.layouts import Array

# A multiplier may pass its bounds by this much, and a smaller entry of the pivot row is 0.
_FEASIBLE, _PIVOT = 1e-7, 1e-8


@routine
def _entering(slopes: Array, slacks: Array, ways: Array, prices: Array, excess: float, places: Array) -> int:
    """The row at which the step ends, or -1. Those that it passes change their way."""
    count = 0
    for j in range(len(slopes)):
        places[count] = j
        count += ways[j] * slopes[j] < -_PIVOT
    for left in range(count, 0, -1):
        first, least = 0, math.inf
        for k in range(left):
            ratio = -slacks[places[k]] / slopes[places[k]]
            first, least = (k, ratio) if ratio < least else (first, least)
        row, places[first] = signed(places[first]), places[left - 1]
        excess -= abs(slopes[row]) * prices[row]
        if excess <= _FEASIBLE:
            return row
        ways[row] = -ways[row]
    return signed(-1)


@kernel
def solve_elastic(
    rows: Array, targets: Array, prices: Array, basis: tuple[Array, Array], room: tuple[Array, ...], most: int
) -> int:
    """Go on from ``basis`` for at ``most`` so many pivots. Returns their number, or -1 if it did not reach the optimum.

    Parameters
    ----------
    rows : (size, m)
        A column for each row.
    basis
        The (size,) rows that are met, and the (size, size) inverse of their columns. In place of a row, -1 holds that
        coordinate at 0.
    room
        (3, size), whose first is given the point; (3, m); and (m,) places.
    """
    (basic, inverse), (size, count), places = basis, rows.shape, room[2]
    (point, total, way), (slacks, slopes, ways) = (
        (room[0][0], room[0][1], room[0][2]),
        (room[1][0], room[1][1], room[1][2]),
    )
    clear(point, size)
    for i in range(size):
        add(point, targets[basic[i]] if basic[i] >= 0 else 0.0, inverse[i], size)
    scale(slacks, -1.0, targets, count)
    for i in range(size):
        add(slacks, point[i], rows[i], count)
    # A row's way is 1 if it is met, -1 if it is paid for, and 0 if it is basic or free of charge.
    for j in range(count):
        ways[j] = (-1.0 if slacks[j] < -1e-11 else 1.0) * (prices[j] > 0)
    for i in range(size):
        if basic[i] >= 0:
            ways[basic[i]] = 0.0
    for pivots in range(most):
        for j in range(count):
            slopes[j] = prices[j] if ways[j] < 0 else 0.0
        for i in range(size):
            total[i] = dot(rows[i], slopes, count)
        out, best, excess = -1, 0.0, 0.0
        for i in range(size):
            multiplier = -dot(inverse[i], total, size)
            beyond = multiplier - min(max(multiplier, 0.0), prices[basic[i]] if basic[i] >= 0 else 0.0)
            score = beyond**2 / dot(inverse[i], inverse[i], size) if abs(beyond) > _FEASIBLE else 0.0
            out, best, excess = (i, score, beyond) if score > best else (out, best, excess)
        if out < 0:
            return pivots
        sign = -math.copysign(1.0, excess)
        clear(slopes, count)
        for i in range(size):
            add(slopes, sign * inverse[out, i], rows[i], count * (inverse[out, i] != 0))
        entering = _entering(slopes, slacks, ways, prices, abs(excess), places)
        if entering < 0:
            break
        step = -slacks[entering] / slopes[entering]
        add(slacks, step, slopes, count)
        add(point, step * sign, inverse[out], size)
        for i in range(size):
            total[i] = rows[i, entering]
        scale(way, sign / slopes[entering], inverse[out], size)
        for i in range(size):
            add(inverse[i], (i == out) - dot(inverse[i], total, size), way, size)
        if basic[out] >= 0:
            ways[basic[out]] = sign * (prices[basic[out]] > 0)
        basic[out], ways[entering] = entering, 0.0
    return -1
