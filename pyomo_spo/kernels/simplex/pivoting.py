"""The primal and the dual simplex method for bounded quantities, both with Harris's ratio test."""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.compiling import inlined, pasted, routine, signed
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
    clear,
    compute_rates,
    compute_values,
    edge,
    factorise,
    is_full,
    place,
    solve_column,
    solve_row,
)

FEASIBLE = 1e-9
"""How far a basic quantity may be beyond its bound."""

# A rate below this share of the largest basic cost is not pivoted on.
_OPTIMAL = 1e-12
# The error in a row of the inverse times the matrix, as a share of its terms.
_ROW_NOISE = 1e-12
# The basis is inverted afresh once its etas have wasted this many times the work of reading the matrix.
_WASTE = 4.0


@inlined
def gain(own: np.record) -> float:
    """By how much the objective falls for each unit that a nonbasic quantity moves, if that is positive."""
    return max(-own.rate * own.rise, own.rate * own.fall)


@inlined
def _inverse_row(lp: Simplex, row: int) -> None:
    clear(lp.vectors[1])
    lp.vectors[1, row] = 1.0
    solve_row(lp)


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
    place(leaving, side)
    step, after = (before - leaving.value) / lp.vectors[0, row], leaving.value
    _move(lp, step)
    leaving.value, leaving.rate, entering.rate = after, -entering.rate / lp.vectors[0, row], 0.0
    entering.value, entering.side, entering.rise, entering.fall = entering.value + step, BASIC, 0.0, 0.0
    state.scale, state.pivots = max(state.scale, lp.prices[state.aim, j].terms), state.pivots + 1
    state.waste += state.filled + state.etas - state.fresh
    state.work += len(lp.quantities) + 5 * len(lp.rows) + 2 * state.filled + 100
    if is_full(lp) or state.waste > _WASTE * (state.fresh + len(lp.quantities)):
        return factorise(lp)
    add_eta(lp, j, row)
    return True


@routine
def primal(lp: Simplex) -> int:
    """From feasible values, pivot until no rate promises a gain."""
    quantities, rows, column, state = lp.quantities, lp.rows, lp.vectors[0], lp.state[0]
    while state.work < state.budget:
        j, most = signed(-1), _OPTIMAL * state.scale
        for k in range(len(quantities)):
            if gain(quantities[k]) > most:
                j, most = k, gain(quantities[k])
        if j < 0:
            return SOLVED
        own = quantities[j]
        sign, limit, listed = 1.0 if own.rate < 0 else -1.0, np.inf, 0
        edge(lp, j)
        for i in range(len(rows)):
            if abs(column[i]) > PIVOT:
                basic, lp.places[listed], listed = quantities[rows[i].basic], i, listed + 1
                room = basic.value - basic.lower if sign * column[i] > 0 else basic.upper - basic.value
                lp.vectors[1, i] = max(room, 0.0)
                limit = min(limit, (max(room, 0.0) + FEASIBLE / 10) / abs(column[i]))
        if own.upper - own.lower <= limit:
            if own.upper - own.lower == np.inf:
                return DOUBTFUL
            _move(lp, sign * (own.upper - own.lower))
            place(own, AT_UPPER if sign > 0 else AT_LOWER)
            state.pivots, state.work = state.pivots + 1, state.work + len(quantities) + state.filled
            continue
        row, pivot = signed(0), 0.0
        for k in range(listed):
            size = abs(column[lp.places[k]])
            if size > pivot and lp.vectors[1, lp.places[k]] <= limit * size:
                row, pivot = signed(lp.places[k]), size
        rate, ratio = own.rate, own.rate / column[row]
        _inverse_row(lp, row)
        for i in range(len(rows)):
            if abs(lp.vectors[1, i]) > DROPPED:
                factor = ratio * lp.vectors[1, i]
                state.work += rows[i].stop - rows[i].start
                for k in range(rows[i].start, rows[i].stop):
                    quantities[lp.matrix[k].place].rate -= factor * lp.matrix[k].value
        own.rate = rate
        if not _exchange(lp, j, row, AT_LOWER if sign * column[row] > 0 else AT_UPPER):
            return DOUBTFUL
    return TOO_LONG


@inlined
def worst_row(lp: Simplex) -> tuple[int, float]:
    """The row whose basic quantity is farthest beyond a bound, or -1; and how far."""
    row, most = -1, FEASIBLE
    for i in range(len(lp.rows)):
        basic = lp.quantities[lp.rows[i].basic]
        if max(basic.lower - basic.value, basic.value - basic.upper) > most:
            row, most = i, max(basic.lower - basic.value, basic.value - basic.upper)
    return row, most


@inlined
def _pivot_row(lp: Simplex, row: int, sign: float) -> int:
    """Set ``alpha`` to ``sign`` times the tableau's ``row``, and list where. Returns the length of the list."""
    listed = 0
    _inverse_row(lp, row)
    for i in range(len(lp.rows)):
        if abs(lp.vectors[1, i]) > DROPPED:
            factor = sign * lp.vectors[1, i]
            lp.state[0].work += 3 * (lp.rows[i].stop - lp.rows[i].start)
            for k in range(lp.rows[i].start, lp.rows[i].stop):
                own, lp.places[listed] = lp.quantities[lp.matrix[k].place], lp.matrix[k].place
                listed += not own.waiting
                own.alpha, own.waiting = own.alpha + factor * lp.matrix[k].value, True
    return listed


@inlined
def _is_proof(lp: Simplex, listed: int) -> bool:
    """Whether the pivot row, a sum of rows that must come to 0, stays below 0 within all bounds (Farkas's lemma)."""
    most, size, largest = 0.0, 0.0, 0.0
    for k in range(listed):
        largest = max(largest, abs(lp.quantities[lp.places[k]].alpha))
    for k in range(listed):
        own = lp.quantities[lp.places[k]]
        bound = own.upper if own.alpha > 0 else own.lower
        if abs(own.alpha) > _ROW_NOISE * largest or abs(bound) < np.inf:
            most, size = most + own.alpha * bound, size + abs(own.alpha * bound)
    return most < -(FEASIBLE / 2 + _ROW_NOISE * size)


@inlined
def _entering(lp: Simplex, listed: int, miss: float) -> int:
    """The dual ratio test, or -1. A quantity that cannot mend the ``miss`` alone goes to its other bound instead."""
    quantities, state, end, flips, j = lp.quantities, lp.state[0], listed, 0, -1
    for k in range(listed):
        own, lp.places[end] = quantities[lp.places[k]], lp.places[k]
        end += max(own.alpha * own.rise, -own.alpha * own.fall) > PIVOT
    while end > listed and j < 0:
        limit, chosen, pivot, give = np.inf, listed, 0.0, _OPTIMAL * state.scale
        for k in range(listed, end):
            own = quantities[lp.places[k]]
            limit = min(limit, (abs(own.rate) + give) / abs(own.alpha))
        for k in range(listed, end):
            own = quantities[lp.places[k]]
            if abs(own.alpha) > pivot and abs(own.rate) <= limit * abs(own.alpha) * (1 + 1e-15):
                chosen, pivot = k, abs(own.alpha)
        own = quantities[lp.places[chosen]]
        miss, state.work = miss - pivot * (own.upper - own.lower), state.work + 3 * (end - listed)
        if miss <= FEASIBLE:
            j = signed(lp.places[chosen])
        else:
            if not flips:
                clear(lp.vectors[0])
            step = np.sign(own.alpha) * (own.upper - own.lower)
            add_column(lp, signed(lp.places[chosen]), step)
            place(own, AT_UPPER if step > 0 else AT_LOWER)
            end, flips, state.objective = end - 1, flips + 1, state.objective + own.rate * step
            lp.places[chosen] = lp.places[end]
    if flips:
        solve_column(lp)
        _move(lp, 1.0)
    return j


@pasted
def _dual(lp: Simplex, cutoff: float) -> int:
    """From rates that promise no gain, pivot until the values are feasible or the objective passes ``cutoff``."""
    quantities, state = lp.quantities, lp.state[0]
    while state.work < state.budget:
        if state.objective > cutoff:
            return CUT_OFF
        row, miss = worst_row(lp)
        if row < 0:
            return SOLVED
        leaving = quantities[lp.rows[row].basic]
        above = leaving.value > leaving.upper
        listed = _pivot_row(lp, row, 1.0 if above else -1.0)
        j = _entering(lp, listed, miss)
        proved = j < 0 and _is_proof(lp, listed)
        rate, alpha = (quantities[j].rate, quantities[j].alpha) if j >= 0 else (0.0, 1.0)
        for k in range(listed):
            own = quantities[lp.places[k]]
            own.rate, own.alpha, own.waiting = own.rate - own.alpha * (rate / alpha), 0.0, False
        if j < 0:
            return INFEASIBLE if proved else DOUBTFUL
        edge(lp, j)
        if abs(abs(lp.vectors[0, row]) - abs(alpha)) > 1e-6 * abs(alpha):
            return DOUBTFUL
        quantities[j].rate, before = rate, quantities[j].value
        if not _exchange(lp, j, row, AT_UPPER if above else AT_LOWER):
            return DOUBTFUL
        state.objective += rate * (quantities[j].value - before)
    return TOO_LONG


@routine
def mend(lp: Simplex, cutoff: float) -> int:
    """Reach an optimum from any basis whose rates are known, after bounds have changed."""
    state, shifted = lp.state[0], False
    for j in range(len(lp.quantities)):
        own = lp.quantities[j]
        if own.side != BASIC:
            place(own, own.side)
            if gain(own) > _OPTIMAL * state.scale:
                place(own, AT_UPPER if own.rate < 0 else AT_LOWER)
                if gain(own) > 0:
                    # It has no bound on its better side, and takes a made-up rate until the values are feasible.
                    own.rate, shifted = abs(own.rate) * (own.rise - own.fall), True
    compute_values(lp)
    outcome = _dual(lp, np.inf if shifted else cutoff)
    if shifted and outcome != DOUBTFUL:
        compute_rates(lp)
        if outcome == SOLVED:
            outcome = primal(lp)
            compute_values(lp)
    return outcome
