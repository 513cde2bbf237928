"""The primal and the dual simplex method for bounded quantities, both with Harris's ratio test."""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.tolerances import ORACLE_TOLERANCE
from pyomo_spo.kernels.running import inlined, pasted, routine, signed
from pyomo_spo.kernels.simplex.arrays import (
    AT_LOWER,
    AT_UPPER,
    BASIC,
    CUT_OFF,
    DOUBTFUL,
    INFEASIBLE,
    SOLVED,
    TOO_LONG,
    Simplex,
)
from pyomo_spo.kernels.simplex.basis import (
    DROPPED,
    PIVOT,
    add_column,
    add_eta,
    btran,
    clear,
    compute_values,
    edge,
    factorise,
    ftran,
    is_full,
    make_nonbasic,
    reprice,
)

# A reduced cost below this share of the largest basic cost is not pivoted on.
_OPTIMAL = 1e-12
# The error in a row of the inverse times the matrix, as a share of its terms.
_ROW_NOISE = 1e-12
# The basis is inverted afresh once its etas have wasted this many times the work of reading the matrix.
_WASTE = 4.0


@inlined
def gain(var: np.record) -> float:
    """By how much the objective falls for each unit that a nonbasic quantity moves, if that is positive."""
    return max(-var.reduced_cost * var.rise, var.reduced_cost * var.fall)


@inlined
def _inverse_row(lp: Simplex, row: int) -> None:
    clear(lp.vectors[1])
    lp.vectors[1, row] = 1.0
    btran(lp)


@inlined
def _move(lp: Simplex, step: float) -> None:
    for i in range(len(lp.rows)):
        if lp.vectors[0, i] != 0.0:
            lp.quantities[lp.rows[i].basic].value -= step * lp.vectors[0, i]


@inlined
def _exchange(lp: Simplex, j: int, row: int, side: int) -> bool:
    """Quantity j enters along its edge, and that of ``row`` leaves for ``side``. False if the inverse is lost."""
    entering, leaving, state = lp.quantities[j], lp.quantities[lp.rows[row].basic], lp.state[0]
    before = leaving.value
    make_nonbasic(leaving, side)
    step, after = (before - leaving.value) / lp.vectors[0, row], leaving.value
    _move(lp, step)
    leaving.value, leaving.reduced_cost = after, -entering.reduced_cost / lp.vectors[0, row]
    entering.value, entering.side = entering.value + step, BASIC
    entering.reduced_cost = entering.rise = entering.fall = 0.0
    state.scale, state.pivots = max(state.scale, lp.prices[state.aim, j].terms), state.pivots + 1
    state.waste += state.filled + state.etas - state.fresh
    state.work += len(lp.quantities) + 5 * len(lp.rows) + 2 * state.filled + 100
    if is_full(lp) or state.waste > _WASTE * (state.fresh + len(lp.quantities)):
        return factorise(lp)
    add_eta(lp, j, row)
    return True


@routine
def primal(lp: Simplex) -> int:
    """From feasible values, pivot until no reduced cost promises a gain."""
    quantities, rows, column, state = lp.quantities, lp.rows, lp.vectors[0], lp.state[0]
    while state.work < state.budget:
        j, most = signed(-1), _OPTIMAL * state.scale
        for k in range(len(quantities)):
            if gain(quantities[k]) > most:
                j, most = k, gain(quantities[k])
        if j < 0:
            return SOLVED
        var = quantities[j]
        sign, limit, length = 1.0 if var.reduced_cost < 0 else -1.0, np.inf, 0
        edge(lp, j)
        for i in range(len(rows)):
            if abs(column[i]) > PIVOT:
                lp.places[length] = i
                length += 1
                basic = quantities[rows[i].basic]
                room = basic.value - basic.lower if sign * column[i] > 0 else basic.upper - basic.value
                lp.vectors[1, i] = max(room, 0.0)
                limit = min(limit, (max(room, 0.0) + ORACLE_TOLERANCE / 10) / abs(column[i]))
        if var.upper - var.lower <= limit:
            if var.upper - var.lower == np.inf:
                return DOUBTFUL
            _move(lp, sign * (var.upper - var.lower))
            make_nonbasic(var, AT_UPPER if sign > 0 else AT_LOWER)
            state.pivots, state.work = state.pivots + 1, state.work + len(quantities) + state.filled
            continue
        row, pivot = signed(0), 0.0
        for k in range(length):
            size = abs(column[lp.places[k]])
            if size > pivot and lp.vectors[1, lp.places[k]] <= limit * size:
                row, pivot = signed(lp.places[k]), size
        reduced, ratio = var.reduced_cost, var.reduced_cost / column[row]
        _inverse_row(lp, row)
        for i in range(len(rows)):
            if abs(lp.vectors[1, i]) > DROPPED:
                factor = ratio * lp.vectors[1, i]
                state.work += rows[i].stop - rows[i].start
                for k in range(rows[i].start, rows[i].stop):
                    quantities[lp.matrix[k].place].reduced_cost -= factor * lp.matrix[k].value
        var.reduced_cost = reduced
        if not _exchange(lp, j, row, AT_LOWER if sign * column[row] > 0 else AT_UPPER):
            return DOUBTFUL
    return TOO_LONG


@inlined
def leaving_row(lp: Simplex) -> tuple[int, float]:
    """The row whose basic quantity is farthest beyond a bound, or -1; and how far."""
    row, most = -1, ORACLE_TOLERANCE
    for i in range(len(lp.rows)):
        basic = lp.quantities[lp.rows[i].basic]
        if max(basic.lower - basic.value, basic.value - basic.upper) > most:
            row, most = i, max(basic.lower - basic.value, basic.value - basic.upper)
    return row, most


@inlined
def _pivot_row(lp: Simplex, row: int, sign: float) -> int:
    """Set ``alpha`` to ``sign`` times the tableau's ``row``, and list where. Returns the length of the list."""
    length = 0
    _inverse_row(lp, row)
    for i in range(len(lp.rows)):
        if abs(lp.vectors[1, i]) > DROPPED:
            factor = sign * lp.vectors[1, i]
            lp.state[0].work += 3 * (lp.rows[i].stop - lp.rows[i].start)
            for k in range(lp.rows[i].start, lp.rows[i].stop):
                var, lp.places[length] = lp.quantities[lp.matrix[k].place], lp.matrix[k].place
                length += not var.waiting
                var.alpha, var.waiting = var.alpha + factor * lp.matrix[k].value, True
    return length


@inlined
def _proves_infeasible(lp: Simplex, length: int) -> bool:
    """Whether the pivot row, a sum of rows that must come to 0, stays below 0 within all bounds (Farkas's lemma)."""
    most, size, largest = 0.0, 0.0, 0.0
    for k in range(length):
        largest = max(largest, abs(lp.quantities[lp.places[k]].alpha))
    for k in range(length):
        var = lp.quantities[lp.places[k]]
        bound = var.upper if var.alpha > 0 else var.lower
        if abs(var.alpha) > _ROW_NOISE * largest or abs(bound) < np.inf:
            most, size = most + var.alpha * bound, size + abs(var.alpha * bound)
    return most < -(ORACLE_TOLERANCE / 2 + _ROW_NOISE * size)


@inlined
def _entering(lp: Simplex, length: int, miss: float) -> int:
    """The dual ratio test, or -1. A quantity that cannot remove the ``miss`` alone flips to its other bound."""
    quantities, state = lp.quantities, lp.state[0]
    # The candidates are appended to the list of the pivot row.
    end, flips, j = length, 0, -1
    for k in range(length):
        var, lp.places[end] = quantities[lp.places[k]], lp.places[k]
        end += max(var.alpha * var.rise, -var.alpha * var.fall) > PIVOT
    while end > length and j < 0:
        limit, chosen, pivot, allowance = np.inf, length, 0.0, _OPTIMAL * state.scale
        for k in range(length, end):
            var = quantities[lp.places[k]]
            limit = min(limit, (abs(var.reduced_cost) + allowance) / abs(var.alpha))
        for k in range(length, end):
            var = quantities[lp.places[k]]
            if abs(var.alpha) > pivot and abs(var.reduced_cost) <= limit * abs(var.alpha) * (1 + 1e-15):
                chosen, pivot = k, abs(var.alpha)
        var = quantities[lp.places[chosen]]
        miss, state.work = miss - pivot * (var.upper - var.lower), state.work + 3 * (end - length)
        if miss <= ORACLE_TOLERANCE:
            j = signed(lp.places[chosen])
        else:
            if not flips:
                clear(lp.vectors[0])
            step = np.sign(var.alpha) * (var.upper - var.lower)
            add_column(lp, signed(lp.places[chosen]), step)
            make_nonbasic(var, AT_UPPER if step > 0 else AT_LOWER)
            state.objective += var.reduced_cost * step
            end, flips = end - 1, flips + 1
            lp.places[chosen] = lp.places[end]
    if flips:
        ftran(lp)
        _move(lp, 1.0)
    return j


@pasted
def _dual_simplex(lp: Simplex, cutoff: float) -> int:
    """From a dual feasible basis, pivot until the values are feasible or the objective passes ``cutoff``."""
    quantities, state = lp.quantities, lp.state[0]
    while state.work < state.budget:
        if state.objective > cutoff:
            return CUT_OFF
        row, miss = leaving_row(lp)
        if row < 0:
            return SOLVED
        leaving = quantities[lp.rows[row].basic]
        above = leaving.value > leaving.upper
        length = _pivot_row(lp, row, 1.0 if above else -1.0)
        j = _entering(lp, length, miss)
        proved = j < 0 and _proves_infeasible(lp, length)
        reduced, alpha = (quantities[j].reduced_cost, quantities[j].alpha) if j >= 0 else (0.0, 1.0)
        for k in range(length):
            var = quantities[lp.places[k]]
            var.reduced_cost, var.alpha, var.waiting = var.reduced_cost - var.alpha * (reduced / alpha), 0.0, False
        if j < 0:
            return INFEASIBLE if proved else DOUBTFUL
        edge(lp, j)
        if abs(abs(lp.vectors[0, row]) - abs(alpha)) > 1e-6 * abs(alpha):
            return DOUBTFUL
        quantities[j].reduced_cost, before = reduced, quantities[j].value
        if not _exchange(lp, j, row, AT_UPPER if above else AT_LOWER):
            return DOUBTFUL
        state.objective += reduced * (quantities[j].value - before)
    return TOO_LONG


@routine
def reoptimise(lp: Simplex, cutoff: float) -> int:
    """Reach an optimum from any basis whose reduced costs are known, after bounds have changed."""
    state, shifted = lp.state[0], False
    for j in range(len(lp.quantities)):
        var = lp.quantities[j]
        if var.side != BASIC:
            make_nonbasic(var, var.side)
            if gain(var) > _OPTIMAL * state.scale:
                make_nonbasic(var, AT_UPPER if var.reduced_cost < 0 else AT_LOWER)
                if gain(var) > 0:
                    # It has no bound on its better side, so its cost is shifted until the values are feasible.
                    var.reduced_cost, shifted = abs(var.reduced_cost) * (var.rise - var.fall), True
    compute_values(lp)
    outcome = _dual_simplex(lp, np.inf if shifted else cutoff)
    if shifted and outcome != DOUBTFUL:
        reprice(lp)
        if outcome == SOLVED:
            outcome = primal(lp)
            compute_values(lp)
    return outcome
