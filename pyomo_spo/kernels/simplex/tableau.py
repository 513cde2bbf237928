"""One optimum after another of a small program, on a dense tableau.

A pivot is several times quicker here than on the factors, but its rounding adds up. So a basis from here is only a warm
start, and a decision is kept only if it passes a check against the rows and a dual bound.

The ``state`` of a walk is:

tableau : (m + 2, k)
    By how much each basic quantity rises with each of k nonbasic ones. The last two rows are their reduced costs, and
    the direction in which each can move: 1, -1 or 0.
members : (m + k,)
    The basic quantities, and then the nonbasic ones. Any others stay where they are.
values : (quantities,)
    A feasible vertex.
bounds : (2, quantities)
touched : (m,)
    Workspace for a list of rows.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.layouts import Table
from pyomo_spo.kernels.running import kernel, routine, signed
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, AT_UPPER, BASIC, Array

_PIVOT, _GAIN = 1e-7, 1e-9
# What rounding leaves of a zero is cleared, or the tableau would fill up.
_DROPPED = 1e-11
# Positive floats sort as their bits do. With its place in the lowest bits, the best column is found without a branch.
_PLACE = (1 << 20) - 1
# A decision may miss its rows by this share of their terms, and the optimum by this share of the unknown costs' terms.
_FEASIBLE, _ACCURACY = 1e-10, 1e-9
# A reduced cost within so many roundings of its terms may be a zero.
_ROUNDING, _LOST = 1e-15, 100.0


@routine
def _walk(state: tuple[Array, ...], costs: Array) -> None:
    """Go to the optimum of ``costs`` (n,), of which none is larger than 1, by the primal method."""
    tableau, members, values, bounds, touched = state
    count, width = len(tableau) - 2, tableau.shape[1]
    reduced, ways, lower, upper = tableau[count], tableau[count + 1], bounds[0], bounds[1]
    for k in range(width):
        reduced[k] = costs[members[count + k]] if members[count + k] < len(costs) else 0.0
    for i in range(count):
        cost = costs[members[i]] if members[i] < len(costs) else 0.0
        if cost:
            for k in range(width):
                reduced[k] += cost * tableau[i, k]
    for _ in range(4 * len(members) if width else 0):
        key = 0
        for k in range(width):
            key = max(key, (signed(np.float64(-reduced[k] * ways[k]).view(np.int64)) & ~_PLACE) | k)
        j = key & _PLACE
        if -reduced[j] * ways[j] <= _GAIN:
            break
        entering, length, row, way = members[count + j], 0, -1, ways[j]
        for i in range(count):
            touched[length] = i
            length += tableau[i, j] != 0.0
        step = upper[entering] - lower[entering]
        for t in range(length):
            i = touched[t]
            slope, basic = way * tableau[i, j], members[i]
            room = (bounds[np.uint8(slope > 0), basic] - values[basic]) / slope
            nearer = (room < step) & (abs(slope) > _PIVOT)
            row, step = signed(i) if nearer else row, room if nearer else step
        if step == np.inf:
            break
        for t in range(length):
            values[members[touched[t]]] += step * way * tableau[touched[t], j]
        values[entering] += step * way
        if row < 0:
            ways[j] = -way
            continue
        pivots, inverse = tableau[row], 1 / tableau[row, j]
        ways[j] = -np.sign(way * inverse) * (lower[members[row]] < upper[members[row]])
        members[row], members[count + j] = entering, members[row]
        pivots[j] = -1.0
        for k in range(width):
            pivots[k] *= -inverse
        for t in range(length):
            # The pivot row is done, so the reduced costs are updated in its place.
            other = tableau[count if touched[t] == row else signed(touched[t])]
            factor, other[j] = other[j], 0.0
            for k in range(width):
                value = other[k] + factor * pivots[k]
                other[k] = value if abs(value) > _DROPPED else 0.0


@kernel
def walk_to_optima(state: tuple[Array, ...], objectives: Array, bases: Array) -> None:
    """Write the basis for each of the ``objectives`` (M, n) into ``bases``. Only the members are written."""
    tableau, members = state[0], state[1]
    count, ways = len(tableau) - 2, tableau[-1]
    for n in range(len(objectives)):
        _walk(state, objectives[n])
        for i in range(count):
            bases[n, members[i]] = BASIC
        for k in range(len(ways)):
            if ways[k]:
                bases[n, members[count + k]] = AT_LOWER if ways[k] > 0 else AT_UPPER


@routine
def _duality_gap(state: tuple[Array, ...], rows: Table, costs: Array, reduced: Array, errors: Array) -> float:
    """By how much the vertex may miss the optimum; infinite if it misses the ``rows``. The last two are workspace.

    That is its distance from the bound that the slacks' multipliers give, which always holds by weak duality.
    """
    (tableau, members, values, bounds, _), (starts, places, entries) = state, rows
    count, width, gap, feasible = len(tableau) - 2, len(costs), 0.0, True
    for k in range(len(members)):
        reduced[members[k]], errors[k] = tableau[count, k - count] if k >= count else 0.0, 0.0
    for j in range(width):
        reduced[j], errors[j] = costs[j], _ROUNDING * abs(costs[j])
    for i in range(count):
        total = terms = 0.0
        for k in range(starts[i], starts[i + 1]):
            term, price = entries[k] * values[places[k]], entries[k] * reduced[width + i]
            total, terms = total + term, terms + abs(term)
            reduced[places[k]] += price
            errors[places[k]] += _ROUNDING * abs(price)
        feasible &= abs(total + values[width + i]) <= _FEASIBLE * (1 + terms)
        gap += abs(reduced[width + i] * (total + values[width + i]))
    for j in range(len(values)):
        below, above, size = values[j] - bounds[0, j], bounds[1, j] - values[j], 1 + abs(values[j])
        feasible &= min(below, above) >= -_FEASIBLE * size
        # A reduced cost within rounding may have either sign. As in any solver, it is assumed to gain little.
        lost = abs(reduced[j]) <= _LOST * errors[j]
        gap += _LOST * errors[j] * size if lost else abs(reduced[j] * (below if reduced[j] > 0 else above))
    return gap if feasible else np.inf


@kernel
def sweep_optima(
    state: tuple[Array, ...], program: tuple[Table, Table, Array, Array], costs: Array, room: Array, decisions: Array
) -> None:
    """Write an optimum for each of the ``costs`` (M, d) into ``decisions``, or NaN where the check fails.

    ``program`` has the rows, the usage, the known costs, and what takes decisions to the user's units. Every quantity
    must be a member, and ``room`` is (3, quantities).
    """
    rows, (starts, places, usage), known, units = program
    objective, values = room[0, : len(known)], state[2]
    for n in range(len(costs)):
        largest = 1e-300
        for j in range(len(known)):
            objective[j] = known[j]
        for i in range(costs.shape[1]):
            for k in range(starts[i], starts[i + 1]):
                objective[places[k]] += costs[n, i] * usage[k]
        for j in range(len(known)):
            largest = max(largest, abs(objective[j]))
        for j in range(len(known)):
            objective[j] *= 1 / largest
        _walk(state, objective)
        size = 0.0
        for i in range(costs.shape[1]):
            for k in range(starts[i], starts[i + 1]):
                size += abs(costs[n, i] * usage[k]) * (1e-3 + abs(values[places[k]]))
        mark = 0.0 if _duality_gap(state, rows, objective, room[1], room[2]) * largest <= _ACCURACY * size else np.nan
        for j in range(len(known)):
            decisions[n, j] = values[j] * units[j] + mark
