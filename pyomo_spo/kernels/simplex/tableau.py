"""A good basis for each sample of a small program, from a dense tableau.

A pivot is several times quicker here than on the factors. Nothing is checked: the bases are only where a solve starts.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.compiling import kernel, signed
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, AT_UPPER, BASIC, Array

_PIVOT, _GAIN = 1e-7, 1e-9
# What rounding leaves of a zero is cleared, or the tableau would fill up.
_DROPPED = 1e-11
# Positive floats sort as their bits do. With its place in the lowest bits, the best rate is found without a branch.
_PLACE = (1 << 20) - 1


@kernel
def walk_to_optima(
    tableau: Array, members: Array, values: Array, bounds: Array, objectives: Array, bases: Array, touched: Array
) -> None:
    """Go from one sample's optimum to the next by the primal method, and write each basis into ``bases``.

    Parameters
    ----------
    tableau : (m + 2, k)
        By how much each basic quantity rises with each of k nonbasic ones. The last two rows are room for their rates,
        and for the way in which each can move.
    members : (m + k,)
        The basic quantities, and then the nonbasic ones. Any others stay where ``bases`` has them.
    values : (quantities,)
        A feasible vertex.
    bounds : (2, quantities)
    objectives : (M, n)
        None larger than 1.
    touched : (m,)
        Room for a list of rows.
    """
    count, width = len(tableau) - 2, tableau.shape[1]
    rates, ways, lower, upper = tableau[count], tableau[count + 1], bounds[0], bounds[1]
    for k in range(width):
        ways[k] = 1.0 if values[members[count + k]] == lower[members[count + k]] else -1.0
    for n in range(len(objectives) if width else 0):
        costs = objectives[n]
        for k in range(width):
            rates[k] = costs[members[count + k]] if members[count + k] < len(costs) else 0.0
        for i in range(count):
            cost = costs[members[i]] if members[i] < len(costs) else 0.0
            for k in range(width if cost else 0):
                rates[k] += cost * tableau[i, k]
        for _ in range(4 * len(members)):
            key = 0
            for k in range(width):
                key = max(key, (signed(np.float64(-rates[k] * ways[k]).view(np.int64)) & ~_PLACE) | k)
            j = key & _PLACE
            if -rates[j] * ways[j] <= _GAIN:
                break
            entering, listed, row, way = members[count + j], 0, -1, ways[j]
            for i in range(count):
                touched[listed] = i
                listed += tableau[i, j] != 0.0
            step = upper[entering] - lower[entering]
            for t in range(listed):
                i = touched[t]
                slope, basic = way * tableau[i, j], members[i]
                room = (bounds[np.uint8(slope > 0), basic] - values[basic]) / slope
                nearer = (room < step) & (abs(slope) > _PIVOT)
                row, step = signed(i) if nearer else row, room if nearer else step
            if step == np.inf:
                break
            for t in range(listed):
                values[members[touched[t]]] += step * way * tableau[touched[t], j]
            values[entering] += step * way
            if row < 0:
                ways[j] = -way
                continue
            pivots, inverse = tableau[row], 1 / tableau[row, j]
            ways[j], members[row], members[count + j] = -np.sign(way * inverse), entering, members[row]
            pivots[j] = -1.0
            for k in range(width):
                pivots[k] *= -inverse
            for t in range(listed):
                # The pivot row's turn goes to the rates.
                other = tableau[count if touched[t] == row else signed(touched[t])]
                factor, other[j] = other[j], 0.0
                for k in range(width):
                    value = other[k] + factor * pivots[k]
                    other[k] = value if abs(value) > _DROPPED else 0.0
        for i in range(count):
            bases[n, members[i]] = BASIC
        for k in range(width):
            bases[n, members[count + k]] = AT_LOWER if ways[k] > 0 else AT_UPPER
