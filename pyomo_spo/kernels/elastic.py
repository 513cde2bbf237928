"""The elastic LP: the point that pays least for the rows that it leaves short of their targets.

It minimises ``Σ price_j · max(0, target_j − row_j · point)``. A basis is as many rows as there are coordinates, which
are met exactly. This is the dual simplex method on the LP's dual, where each row has a multiplier between 0 and its
price. It uses the long-step ratio test. Nothing is checked: the point only guides a search.
"""

from __future__ import annotations

import math

from pyomo_spo.kernels.dense import add, clear, dot, scale, square
from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import kernel, routine, signed

# A multiplier may pass its bounds by this much, and a smaller entry of the pivot row is 0.
_FEASIBLE, _PIVOT = 1e-7, 1e-8


@routine
def _entering(slopes: Array, slacks: Array, status: Array, prices: Array, excess: float, places: Array) -> int:
    """The long-step ratio test: the row at which the step ends, or -1. The rows that it passes change their status."""
    count = 0
    for j in range(len(slopes)):
        places[count] = j
        count += status[j] * slopes[j] < -_PIVOT
    for left in range(count, 0, -1):
        first, least = 0, math.inf
        for k in range(left):
            ratio = -slacks[places[k]] / slopes[places[k]]
            first, least = (k, ratio) if ratio < least else (first, least)
        row, places[first] = signed(places[first]), places[left - 1]
        excess -= abs(slopes[row]) * prices[row]
        if excess <= _FEASIBLE:
            return row
        status[row] = -status[row]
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
        Workspace of shapes (4, size), (4, m) and (m,). The point is written to ``room[0][0]``.
    """
    basic, inverse = basis
    size, count = rows.shape
    point, total, direction, column = room[0][0], room[0][1], room[0][2], room[0][3]
    slacks, slopes, status, paid = room[1][0], room[1][1], room[1][2], room[1][3]
    places = room[2]
    clear(point, size)
    for i in range(size):
        add(point, targets[basic[i]] if basic[i] >= 0 else 0.0, inverse[i], size)
    scale(slacks, -1.0, targets, count)
    for i in range(size):
        add(slacks, point[i], rows[i], count)
    # A row's status is 1 if it is met, -1 if it is paid for, and 0 if it is basic or has no price.
    for j in range(count):
        status[j] = -1.0 if slacks[j] < -1e-11 else 1.0
        if prices[j] <= 0:
            status[j] = 0.0
    for i in range(size):
        if basic[i] >= 0:
            status[basic[i]] = 0.0
    clear(total, size)
    clear(paid, count)
    for pivots in range(most):
        # The sum of the rows that are paid for, times their prices. A pivot changes only a few of them.
        for j in range(count):
            change = (prices[j] if status[j] < 0 else 0.0) - paid[j]
            if change != 0:
                paid[j] += change
                for i in range(size):
                    total[i] += change * rows[i, j]
        out, best, excess = -1, 0.0, 0.0
        for i in range(size):
            multiplier = -dot(inverse[i], total, size)
            beyond = multiplier - min(max(multiplier, 0.0), prices[basic[i]] if basic[i] >= 0 else 0.0)
            score = square(beyond) / dot(inverse[i], inverse[i], size) if abs(beyond) > _FEASIBLE else 0.0
            out, best, excess = (i, score, beyond) if score > best else (out, best, excess)
        if out < 0:
            return pivots
        sign = -math.copysign(1.0, excess)
        clear(slopes, count)
        for i in range(size):
            if inverse[out, i] != 0:
                add(slopes, sign * inverse[out, i], rows[i], count)
        entering = _entering(slopes, slacks, status, prices, abs(excess), places)
        if entering < 0:
            break
        step = -slacks[entering] / slopes[entering]
        add(slacks, step, slopes, count)
        add(point, step * sign, inverse[out], size)
        for i in range(size):
            column[i] = rows[i, entering]
        scale(direction, sign / slopes[entering], inverse[out], size)
        for i in range(size):
            add(inverse[i], (i == out) - dot(inverse[i], column, size), direction, size)
        if basic[out] >= 0:
            status[basic[out]] = sign if prices[basic[out]] > 0 else 0.0
        basic[out], status[entering] = entering, 0.0
    return -1
