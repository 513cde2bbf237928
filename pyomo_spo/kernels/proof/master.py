"""The dual simplex method for the master LP, on which it is about eight times as fast as HiGHS.

Whatever is violated, a cut or a bound on a share, is a sum of shares that must come down. A step raises its multiplier
until a column costs no more than its key, or a tight cut's multiplier reaches 0.
"""

from __future__ import annotations

import math

from pyomo_spo.kernels.dense import add, clear, dot, scale, square
from pyomo_spo.kernels.proof.arrays import CUT_OFF, FAILED, FULL, SOLVED, UNFINISHED, Array, Basis, Program
from pyomo_spo.kernels.proof.basis import (
    coefficients,
    correct,
    empty,
    invert,
    price,
    restart,
    spread,
    swap_key,
    toggle,
    total,
)
from pyomo_spo.kernels.running import kernel, pasted, routine, signed

# A smaller violation is none, and a smaller entry of the pivot row is 0.
_FEASIBLE, _PIVOT = 1e-8, 1e-7
# The inverse is computed afresh after this many pivots for each of its rows, or when a share is off by this much.
_STALE, _DRIFT = 4, 1e-7
_NO_INVERSE = 1 << 30
# Of the violated cuts, only those within this share of the most violated have their edges measured.
_CONTENDER = 0.6
# Ratios within this share of the least one tie, and the largest pivot among them is taken.
_TIE = 1e-9


@routine
def _cut_row(lp: Program, basis: Basis, cut: int, row: Array) -> None:
    """How the multipliers of the tight cuts change with that of ``cut``. The pivot row is 0 before and after."""
    size, marks = basis.state[0].size, basis.values[2]
    spread(lp, cut, 1.0, marks)
    clear(row, size)
    for c in range(size):
        entry = marks[basis.keys[lp.groups[basis.basic[c]]]] - marks[basis.basic[c]]
        if entry != 0:
            add(row, entry, basis.inverse[c], size)
    spread(lp, cut, -1.0, marks)


@routine
def _leaving(lp: Program, basis: Basis, allowed: Array) -> tuple[int, int, float]:
    """By steepest edge: a column or -1, a place among the watched cuts or -1, and by how much it is too large."""
    state, shares, row = basis.state[0], basis.values[0], basis.vectors[1]
    size, best, found, most = state.size, 0.0, (-1, -1, 0.0), 0.0
    for c in range(size + len(basis.keys)):
        column = basis.basic[c] if c < size else basis.keys[c - size]
        share = shares[column]
        if share < -_FEASIBLE or (share > _FEASIBLE and not allowed[column]):
            if c < size:
                length = dot(basis.inverse[c], basis.inverse[c], size)
            else:
                length = 0.0
                for other in range(size):
                    if lp.groups[basis.basic[other]] == c - size:
                        length += dot(basis.inverse[other], basis.inverse[other], size)
            score = square(share) / (1 + length)
            if score > best:
                best, found = score, (signed(column), -1, share)
    for place in range(state.watching):
        cut = basis.watched[place]
        lp.cuts[cut].excess = excess = total(lp, cut, shares) - lp.cuts[cut].side
        most = max(most, excess)
    for place in range(state.watching):
        excess = lp.cuts[basis.watched[place]].excess
        if excess > max(_FEASIBLE, _CONTENDER * most) and square(excess) > best:
            _cut_row(lp, basis, basis.watched[place], row)
            state.work += 200 + 5 * size
            score = square(excess) / (1 + dot(row, row, size))
            if score > best:
                best, found = score, (-1, place, excess)
    return found


@routine
def _entering(lp: Program, basis: Basis, live: int) -> tuple[int, int, float, float]:
    """The ratio test: a column or -1, the position of a tight cut or -1, the step, and the pivot."""
    rates, slopes, multipliers, row = basis.values[1], basis.values[2], basis.vectors[0], basis.vectors[1]
    column, position, step, pivot = -1, -1, math.inf, 0.0
    for k in range(live + basis.state[0].size):
        if k < live:
            candidate = basis.live[k]
            key = basis.keys[lp.groups[candidate]]
            room, slope = rates[candidate] - rates[key], slopes[candidate] - slopes[key]
        else:
            room, slope = multipliers[k - live], row[k - live]
        room = max(room, 0.0)
        if (slope < -_PIVOT) & (room <= -slope * step * (1 + _TIE)) and (
            slope < pivot or room < -slope * step * (1 - _TIE)
        ):
            column, position = (signed(basis.live[k]), -1) if k < live else (-1, k - live)
            step, pivot = room / -slope, slope
    return column, position, step, pivot


@routine
def _exchange(lp: Program, basis: Basis, out: int, place: int, column: int, position: int, pivot: float) -> None:
    """Update the inverse. The basic column at ``out`` leaves, or else the watched cut at ``place`` becomes tight."""
    state, inverse, multipliers = basis.state[0], basis.inverse, basis.vectors[0]
    size, row, direction = state.size, basis.vectors[1], basis.vectors[3]
    row[size] = 1.0
    scale(row, 1 / pivot, row, size + 1)
    for c in range(size):
        inverse[c, size] = 0.0
        add(inverse[c], direction[c], row, size + 1)
    if column >= 0:
        basis.basic[size if out < 0 else out] = column
        scale(inverse[size if out < 0 else out], 1.0, row, size + 1)
    elif out >= 0:
        basis.basic[out] = basis.basic[size - 1]
        scale(inverse[out], 1.0, inverse[size - 1], size)
    last = size - 1
    if out < 0:
        last, state.watching = size, state.watching - 1
        basis.tight[size], basis.watched[place] = basis.watched[place], basis.watched[state.watching]
        toggle(lp, basis, size)
    if position >= 0:
        toggle(lp, basis, position)
        basis.watched[state.watching] = basis.tight[position]
        state.watching += 1
        if position < last:
            toggle(lp, basis, last)
            basis.tight[position], multipliers[position] = basis.tight[last], multipliers[last]
            toggle(lp, basis, position)
            for c in range(last):
                inverse[c, position] = inverse[c, last]
    state.size = last + 1 if position < 0 else last


@pasted
def _pivot(lp: Program, basis: Basis, allowed: Array, live: int, cutoff: float) -> int:
    """One step. The state's bound follows it, up to rounding."""
    state, shares, rates, slopes = basis.state[0], basis.values[0], basis.values[1], basis.values[2]
    size, multipliers, row, direction = state.size, basis.vectors[0], basis.vectors[1], basis.vectors[3]
    leaving, place, excess = _leaving(lp, basis, allowed)
    out, sign = -1, math.copysign(1.0, excess)
    if not excess:
        return SOLVED
    if place >= 0:
        if size + 1 == len(row):
            return FULL
        _cut_row(lp, basis, basis.watched[place], row)
        spread(lp, basis.watched[place], 1.0, slopes)
    else:
        if basis.keys[lp.groups[leaving]] == leaving:
            out = swap_key(lp, basis, signed(lp.groups[leaving]))
        for c in range(size):
            out = c if basis.basic[c] == leaving else out
        scale(row, -sign if out >= 0 else 0.0, basis.inverse[max(out, 0)], size)
        slopes[leaving] = sign
    for r in range(size):
        if row[r]:
            spread(lp, basis.tight[r], row[r], slopes)
    column, position, step, pivot = _entering(lp, basis, live)
    # If nothing stops the step, the LP is infeasible, and any long step shows it.
    step = step if pivot else 2 * (cutoff - state.bound) / abs(excess)
    if place < 0:
        slopes[leaving] -= sign
    add(multipliers, step, row, size)
    add(rates, step, slopes, len(rates))
    clear(slopes, len(slopes))
    multipliers[size], state.bound = step, state.bound + step * abs(excess)
    if not pivot:
        basis.tight[size] = basis.watched[max(place, 0)]
        for r in range(size):
            multipliers[r] = max(multipliers[r], 0.0)
        priced = size + 1 if place >= 0 else size
        price(lp, basis, priced)
        _bound(lp, basis, allowed, priced)
        return CUT_OFF if state.bound >= cutoff else FAILED
    entries, count = basis.vectors[2], 0
    if column >= 0:
        coefficients(lp, basis, column, entries)
        for r in range(size):
            entries[count], basis.places[count] = entries[r], r
            count += entries[r] != 0
    else:
        entries[0], basis.places[0], count = 1.0, position, 1
    amount = abs(excess) / -pivot
    for c in range(size):
        change = 0.0
        for k in range(count):
            change -= entries[k] * basis.inverse[c, basis.places[k]]
        direction[c] = change
        shares[basis.basic[c]] += amount * direction[c]
        shares[basis.keys[lp.groups[basis.basic[c]]]] -= amount * direction[c]
    if column >= 0:
        shares[column] += amount
        shares[basis.keys[lp.groups[column]]] -= amount
    if place < 0 and out < 0:
        basis.keys[lp.groups[column]] = column
    else:
        _exchange(lp, basis, out, place, column, position, pivot)
    return UNFINISHED


@routine
def _bound(lp: Program, basis: Basis, allowed: Array, count: int) -> None:
    """The Lagrangian bound of the first ``count`` multipliers. It turns the columns' prices into reduced costs."""
    state, rates = basis.state[0], basis.values[1]
    state.bound = 0.0
    for r in range(count):
        state.bound -= basis.vectors[0, r] * lp.cuts[basis.tight[r]].side
    for group in range(len(basis.keys)):
        least = math.inf
        for column in range(lp.starts[group], lp.starts[group + 1]):
            least = min(least, rates[column] if allowed[column] else math.inf)
        for column in range(lp.starts[group], lp.starts[group + 1]):
            rates[column] -= least
        state.bound += least


@routine
def _load(lp: Program, basis: Basis, allowed: Array, saved: Array, watched: Array) -> None:
    state, groups = basis.state[0], len(basis.keys)
    empty(lp, basis, allowed)
    state.watching = len(watched)
    for place in range(len(watched)):
        basis.watched[place] = watched[place]
    if len(saved):
        state.size = size = (len(saved) - groups) // 2
        for group in range(groups):
            basis.keys[group] = saved[group]
        for r in range(size):
            basis.basic[r], basis.tight[r] = saved[groups + r], saved[groups + size + r]
            toggle(lp, basis, r)
        restart(lp, basis)
        state.stale = _NO_INVERSE


@kernel
def solve_master(
    program: tuple[Array, ...],
    arrays: tuple[Array, ...],
    allowed: Array,
    saved: Array,
    watched: Array,
    resume: bool,
    cutoff: float,
    work_limit: float,
) -> int:
    """Solve over the ``allowed`` columns, until the bound reaches ``cutoff`` or the work passes ``work_limit``.

    It goes on from the present basis if ``resume``, and else starts from the keys, basic columns and tight cuts that
    stand in ``saved``, if any, and the ``watched`` cuts. That basis must have been optimal for these columns or more.
    However the solve ends, the state's bound is true, and the reduced costs are what each column would add to it.
    """
    lp, basis = Program(*program), Basis(*arrays)
    state, live, outcome = basis.state[0], signed(0), UNFINISHED
    state.work, state.solves = 2e3 + 20 * len(allowed), state.solves + 1
    if not resume:
        _load(lp, basis, allowed, saved, watched)
    for column in range(len(allowed)):
        basis.live[live] = column
        live += allowed[column]
    while True:
        if state.stale > _STALE * max(state.size, 10) and not invert(lp, basis):
            empty(lp, basis, allowed)
        drift = correct(lp, basis)
        _bound(lp, basis, allowed, state.size)
        if drift > _DRIFT and state.stale:
            state.stale = _NO_INVERSE
        elif state.bound >= cutoff or outcome != UNFINISHED or state.work > work_limit:
            break
        else:
            for _ in range(max(state.size, 50)):
                outcome = _pivot(lp, basis, allowed, live, cutoff)
                if outcome in (CUT_OFF, FAILED):
                    return outcome
                state.stale, state.pivots = state.stale + 1, state.pivots + 1
                state.work += 500 + 4 * len(allowed) + 50 * (state.size + state.watching) + 0.6 * state.size**2
                if outcome != UNFINISHED or state.bound >= cutoff or state.work > work_limit:
                    break
    for r in range(state.size):
        lp.cuts[basis.tight[r]].used = state.solves
    return CUT_OFF if state.bound >= cutoff else outcome
