"""A basis with its inverse in product form, and the values and reduced costs that follow from it."""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.running import inlined, routine, signed
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, AT_UPPER, BASIC, Simplex

PIVOT = 1e-9
"""A smaller entry is not pivoted on."""
DROPPED = 1e-14
"""A smaller entry is what rounding has left of a zero."""

# The counts of a row that a slack holds, and of one that has had its pivot.
_SLACK, _TAKEN = -1, -2
# A pivot that keeps the factors sparse is taken if it is at least this share of the largest in its column.
_STABLE = 0.1


@inlined
def ftran(lp: Simplex) -> None:
    """Forward transformation: multiply the column ``vectors[0]`` by the inverse of the basis."""
    column, fill = lp.vectors[0], lp.fill
    for e in range(lp.state[0].etas):
        eta = lp.etas[e]
        if column[eta.row] != 0.0:
            column[eta.row] = step = column[eta.row] * eta.inverse
            for k in range(eta.start, eta.stop):
                column[fill[k].place] -= fill[k].value * step


@inlined
def btran(lp: Simplex) -> None:
    """Backward transformation: multiply the row ``vectors[1]`` by the inverse of the basis."""
    row, fill = lp.vectors[1], lp.fill
    for e in range(lp.state[0].etas - 1, -1, -1):
        eta = lp.etas[e]
        total = row[eta.row]
        for k in range(eta.start, eta.stop):
            total -= fill[k].value * row[fill[k].place]
        row[eta.row] = total * eta.inverse


@inlined
def clear(vector: np.ndarray) -> None:
    for i in range(len(vector)):
        vector[i] = 0.0


@inlined
def add_column(lp: Simplex, j: int, factor: float) -> None:
    """Add a multiple of quantity j's column to ``vectors[0]``."""
    for k in range(lp.quantities[j].start, lp.quantities[j].stop):
        lp.vectors[0, lp.matrix[k].place] += factor * lp.matrix[k].value


@routine
def edge(lp: Simplex, j: int) -> None:
    """Put in ``vectors[0]`` by how much each row's basic quantity falls when quantity j rises by one."""
    clear(lp.vectors[0])
    add_column(lp, j, 1.0)
    ftran(lp)


@inlined
def _close_eta(lp: Simplex, j: int, row: int, pivot: float, stop: int) -> None:
    state = lp.state[0]
    eta = lp.etas[state.etas]
    eta.row, eta.inverse, eta.start, eta.stop = row, 1.0 / pivot, state.filled, stop
    state.etas, state.filled, lp.rows[row].basic = state.etas + 1, stop, j


@inlined
def add_eta(lp: Simplex, j: int, row: int) -> None:
    """Let quantity j, whose edge is in ``vectors[0]``, hold ``row``."""
    column, stop = lp.vectors[0], lp.state[0].filled
    for i in range(len(column)):
        if abs(column[i]) > DROPPED and i != row:
            lp.fill[stop].place, lp.fill[stop].value = i, column[i]
            stop += 1
    _close_eta(lp, j, row, column[row], stop)


@inlined
def is_full(lp: Simplex) -> bool:
    """Whether another eta may not fit."""
    return lp.state[0].etas == len(lp.etas) or lp.state[0].filled + len(lp.rows) > len(lp.fill)


@routine
def factorise(lp: Simplex) -> bool:
    """Invert the basis that the quantities' statuses name. False if it is singular or too dense.

    Rows with a single column go first, which makes no fill. Where there is none, the row with the fewest goes.
    """
    quantities, rows, matrix, state, singles = lp.quantities, lp.rows, lp.matrix, lp.state[0], lp.places
    width, triangular = len(quantities) - len(rows), True
    waiting = stacked = 0
    state.etas = state.filled = 0
    for i in range(len(rows)):
        rows[i].basic, rows[i].count = width + i, _SLACK if quantities[width + i].side == BASIC else 0
        waiting += rows[i].count == 0
    for j in range(width):
        var = quantities[j]
        var.waiting = var.side == BASIC
        if var.waiting:
            for k in range(var.start, var.stop):
                rows[matrix[k].place].count += rows[matrix[k].place].count >= 0
    # Here and below, a list is written always and lengthened by a flag, which spares the processor a branch.
    for i in range(len(rows)):
        singles[stacked] = i
        stacked += rows[i].count == 1
    for _ in range(waiting):
        row = -1
        while stacked and row < 0:
            stacked -= 1
            row = signed(singles[stacked]) if rows[singles[stacked]].count == 1 else -1
        if row < 0:
            triangular = False
            for i in range(len(rows)):
                if rows[i].count > 0 and (row < 0 or rows[i].count < rows[row].count):
                    row = i
        j, pivot = signed(-1), 0.0
        if row >= 0:
            for k in range(rows[row].start, rows[row].stop):
                if quantities[matrix[k].place].waiting and abs(matrix[k].value) >= abs(pivot):
                    j, pivot = signed(matrix[k].place), matrix[k].value
        else:
            # Only fill is left in the open rows.
            for other in range(width):
                j = other if quantities[other].waiting else j
        if j < 0 or is_full(lp):
            return False
        var, stop, direct = quantities[j], state.filled, abs(pivot) > PIVOT
        var.waiting = False
        for k in range(var.start, var.stop):
            i, count = matrix[k].place, rows[matrix[k].place].count
            direct &= count != _TAKEN and (triangular or count < 0 or _STABLE * abs(matrix[k].value) <= abs(pivot))
            rows[i].count -= count > 0
            singles[stacked] = i
            stacked += count == 2
            lp.fill[stop].place, lp.fill[stop].value = i, matrix[k].value
            stop += i != row
        if direct:
            _close_eta(lp, j, row, pivot, stop)
        else:
            edge(lp, j)
            state.work += 3 * len(rows) + state.filled
            column, largest, triangular = lp.vectors[0], -1, False
            for i in range(len(rows)):
                if rows[i].count >= 0 and (largest < 0 or abs(column[i]) > abs(column[largest])):
                    largest = i
            row = row if row >= 0 and abs(column[row]) >= _STABLE * abs(column[largest]) else largest
            if abs(column[row]) <= PIVOT or state.work > state.budget:
                return False
            add_eta(lp, j, row)
        rows[row].count = _TAKEN
    state.fresh, state.waste = state.filled + state.etas, 0.0
    state.work += 4 * (len(quantities) + state.filled)
    return True


@inlined
def make_nonbasic(var: np.record, side: int) -> None:
    """Make a quantity nonbasic at ``side``, or else at the bound that it has."""
    if var.lower > -np.inf and (side != AT_UPPER or var.upper == np.inf):
        var.side, var.value = AT_LOWER, var.lower
    elif var.upper < np.inf:
        var.side, var.value = AT_UPPER, var.upper
    else:
        var.side, var.value = AT_LOWER, 0.0
    var.rise, var.fall = var.value < var.upper, var.value > var.lower


@routine
def compute_values(lp: Simplex) -> float:
    """Correct the basic values so that the rows hold, and recompute the objective. Returns the largest correction."""
    quantities, column, prices = lp.quantities, lp.vectors[0], lp.prices[lp.state[0].aim]
    objective = largest = 0.0
    clear(column)
    for j in range(len(quantities)):
        if quantities[j].value != 0.0:
            add_column(lp, j, quantities[j].value)
            objective += prices[j].cost * quantities[j].value
    ftran(lp)
    for i in range(len(column)):
        quantities[lp.rows[i].basic].value -= column[i]
        objective -= prices[lp.rows[i].basic].cost * column[i]
        largest = max(largest, abs(column[i]))
    lp.state[0].objective = objective
    lp.state[0].work += 3 * len(quantities) + lp.state[0].filled
    return largest


@routine
def reprice(lp: Simplex) -> float:
    """Price every quantity afresh. Returns the largest reduced cost of a basic one, which is only rounding."""
    quantities, rows, duals, state = lp.quantities, lp.rows, lp.vectors[1], lp.state[0]
    prices, scale, largest = lp.prices[state.aim], 0.0, 0.0
    for i in range(len(rows)):
        duals[i], scale = prices[rows[i].basic].cost, max(scale, prices[rows[i].basic].terms)
    btran(lp)
    for j in range(len(quantities)):
        quantities[j].reduced_cost = prices[j].cost
    for i in range(len(rows)):
        if duals[i] != 0.0:
            state.work += rows[i].stop - rows[i].start
            for k in range(rows[i].start, rows[i].stop):
                quantities[lp.matrix[k].place].reduced_cost -= duals[i] * lp.matrix[k].value
    for i in range(len(rows)):
        largest = max(largest, abs(quantities[rows[i].basic].reduced_cost))
    state.scale = scale
    state.work += 2 * len(quantities) + state.filled
    return largest
