"""Checks of an optimum against the program's own numbers, and of what ties with it.

They accept only what the package's rule for ties would surely accept, and call the rest doubtful.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.compiling import inlined, routine
from pyomo_spo.kernels.simplex.arrays import BASIC, DOUBTFUL, SOLVED, Simplex
from pyomo_spo.kernels.simplex.basis import compute_rates, compute_values, edge, factorise
from pyomo_spo.kernels.simplex.pivoting import FEASIBLE, primal, worst_row

BETTER, TIED, WORSE, UNCLEAR = range(4)

LARGEST_VALUE = 1e7
"""Larger values spill their rounding into the others."""

_ROUNDING = 8 * float(np.finfo(float).eps)
# As shares of the terms in which two points differ: a gap that is surely a tie, and one that is surely none.
_SURE_TIE, _SURE_GAP = 1e-14, 4e-12
# Terms that are this many times smaller than another may have been lost in their sum with it.
_APART = 1e5
# As shares of the largest basic cost: the error in a rate that is accepted, and a rate whose sign is sure.
_RATE_ERROR, _SURE_RATE = 1e-13, 1e-10
_ROUNDS = 6

_Sums = tuple[float, float, float, float]
"""A difference between points: its value, the size of its terms, and the least and the largest term."""


@routine
def settle(lp: Simplex) -> int:
    """Pivot on to an optimum that holds when its values and rates are recomputed. Rounding is cleared from it."""
    quantities, rows, state = lp.quantities, lp.rows, lp.state[0]
    for _ in range(_ROUNDS):
        correction, largest = compute_values(lp), 0.0
        for i in range(len(rows)):
            largest = max(largest, abs(quantities[rows[i].basic].value))
        if compute_rates(lp) > _RATE_ERROR * state.scale:
            if not factorise(lp):
                break
            continue
        if correction > FEASIBLE:
            continue
        if worst_row(lp)[0] >= 0 or not largest < LARGEST_VALUE:
            break
        pivots = state.pivots
        outcome = primal(lp)
        if outcome != SOLVED:
            return outcome
        if pivots == state.pivots:
            noise = FEASIBLE / 10 + _ROUNDING * largest
            for i in range(len(rows)):
                own = quantities[rows[i].basic]
                whole = np.rint(own.value) if own.integer else 0.0
                value = whole + 0.0 if abs(own.value - whole) <= noise else own.value
                own.value = (
                    own.lower if value <= own.lower + noise else own.upper if value >= own.upper - noise else value
                )
            return SOLVED
    return DOUBTFUL


@inlined
def _tally(sums: _Sums, price: np.record, change: float, reach: float) -> _Sums:
    """Add a quantity that moves by ``change``, between values of size ``reach``, to a difference between points."""
    gap, size, least, largest = sums
    if price.terms == 0.0:
        return sums
    term = price.terms * abs(change)
    return (
        gap + price.cost * change,
        size + price.terms * reach,
        min(least, price.least * abs(change)),
        max(largest, term),
    )


@inlined
def _verdict(sums: _Sums) -> int:
    gap, size, least, largest = sums
    if abs(gap) > _SURE_GAP * size:
        return WORSE if gap > 0 else BETTER
    return TIED if abs(gap) <= _SURE_TIE * largest + _ROUNDING * size and largest <= _APART * least else UNCLEAR


@routine
def judge(lp: Simplex, rival: np.ndarray) -> int:
    """How the present values compare with ``rival`` (n,)."""
    sums = 0.0, 0.0, np.inf, 0.0
    for j in range(len(rival)):
        value = lp.quantities[j].value
        change, reach = value - rival[j], abs(value) + abs(rival[j])
        if abs(change) > _SURE_GAP * reach:
            whole = value == np.rint(value) and rival[j] == np.rint(rival[j])
            sums = _tally(sums, lp.prices[lp.state[0].aim, j], change, abs(change) if whole else reach)
    return _verdict(sums)


@routine
def hold(lp: Simplex, by_edges: bool) -> int:
    """Fix each quantity that cannot move without a loss. Returns how many can, or -1 if that is unclear for one.

    With ``by_edges`` a small rate is priced along its edge, where only the terms that change count. Else it is 0.
    """
    quantities, state, ties = lp.quantities, lp.state[0], 0
    prices, column = lp.prices[state.aim], lp.vectors[0]
    for j in range(len(quantities)):
        own = quantities[j]
        if own.rise + own.fall == 0.0:
            continue
        verdict = WORSE if abs(own.rate) > _SURE_RATE * max(state.scale, prices[j].terms) else TIED
        if verdict == TIED and by_edges and state.scale > 0.0:
            edge(lp, j)
            state.work += 3 * len(column) + state.filled
            sign, noise = 1.0 if own.rise else -1.0, 1.0
            for i in range(len(column)):
                noise = max(noise, abs(column[i]))
            sums = _tally((0.0, 0.0, np.inf, 0.0), prices[j], sign, 1.0)
            for i in range(len(column)):
                if abs(column[i]) > 100 * _ROUNDING * noise:
                    sums = _tally(sums, prices[lp.rows[i].basic], -sign * column[i], abs(column[i]))
            verdict = _verdict(sums)
            if verdict in (BETTER, UNCLEAR) or (verdict == WORSE and own.rise and own.fall):
                return -1
        if verdict == WORSE:
            own.rise = own.fall = 0.0
        ties += verdict == TIED
    return ties


@routine
def keep(lp: Simplex, decision: np.ndarray) -> bool:
    """Copy the values into ``decision`` (n,), and say whether they meet every row. Integer terms count as exact."""
    quantities, width = lp.quantities, len(decision)
    for i in range(len(lp.rows)):
        total = give = 0.0
        for k in range(lp.rows[i].start, lp.rows[i].stop):
            own = quantities[lp.matrix[k].place]
            if lp.matrix[k].place < width:
                total -= lp.matrix[k].value * own.value
                error = _ROUNDING * abs(own.value) if own.integer else _SURE_GAP * abs(own.value) + FEASIBLE
                give += abs(lp.matrix[k].value) * error
        if not quantities[width + i].lower - give <= total <= quantities[width + i].upper + give:
            return False
    for j in range(width):
        decision[j] = quantities[j].value + 0.0
    return True


@inlined
def is_loose(own: np.record) -> bool:
    """Whether a quantity may still change."""
    return own.side == BASIC or own.rise + own.fall > 0.0
