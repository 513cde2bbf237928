"""Checks of an optimum against the program's own numbers, and of what ties with it.

They accept only what the package's rule for ties would surely accept, and call the rest doubtful.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.tolerances import LEAST_TIE, ORACLE_TOLERANCE, ROUNDING, TIE
from pyomo_spo.kernels.running import inlined, routine
from pyomo_spo.kernels.simplex.arrays import BASIC, DOUBTFUL, SOLVED, Simplex
from pyomo_spo.kernels.simplex.basis import compute_values, edge, factorise, reprice
from pyomo_spo.kernels.simplex.pivoting import leaving_row, primal

BETTER, TIED, WORSE, UNCLEAR = range(4)

LARGEST_VALUE = 1e7
"""Larger values spill their rounding into the others."""

# A gap above this share of the terms in which two points differ is surely no tie.
_SURE_GAP = 4 * TIE
# Terms that are this many times smaller than another may have been lost in their sum with it.
_APART = 1e5
# As shares of the largest basic cost: the error that a reduced cost may have, and a size at which its sign is sure.
_PRICING_ERROR, _SURE_SIGN = 1e-13, 1e-10
_ROUNDS = 6

_Sums = tuple[float, float, float, float]
"""A difference between points: its value, the size of its terms, and the least and the largest term."""


@routine
def refine(lp: Simplex) -> int:
    """Pivot on to an optimum that holds when it is recomputed, and snap its values to bounds and whole numbers."""
    quantities, rows, state = lp.quantities, lp.rows, lp.state[0]
    for _ in range(_ROUNDS):
        correction, largest = compute_values(lp), 0.0
        for i in range(len(rows)):
            largest = max(largest, abs(quantities[rows[i].basic].value))
        if reprice(lp) > _PRICING_ERROR * state.scale:
            if not factorise(lp):
                break
            continue
        if correction > ORACLE_TOLERANCE:
            continue
        if leaving_row(lp)[0] >= 0 or not largest < LARGEST_VALUE:
            break
        pivots = state.pivots
        outcome = primal(lp)
        if outcome != SOLVED:
            return outcome
        if pivots == state.pivots:
            noise = ORACLE_TOLERANCE / 10 + ROUNDING * largest
            for i in range(len(rows)):
                var = quantities[rows[i].basic]
                whole = np.rint(var.value) if var.integer else 0.0
                value = whole + 0.0 if abs(var.value - whole) <= noise else var.value
                if value <= var.lower + noise:
                    value = var.lower
                elif value >= var.upper - noise:
                    value = var.upper
                var.value = value
            return SOLVED
    return DOUBTFUL


@inlined
def _tally(sums: _Sums, price: np.record, change: float, reach: float) -> _Sums:
    """Add a quantity that moves by ``change``, between values of size ``reach``, to a difference between points."""
    gap, size, least, largest = sums
    if price.terms == 0.0:
        return sums
    least = min(least, price.least * abs(change))
    largest = max(largest, price.terms * abs(change))
    return gap + price.cost * change, size + price.terms * reach, least, largest


@inlined
def _verdict(sums: _Sums) -> int:
    gap, size, least, largest = sums
    if abs(gap) > _SURE_GAP * size:
        return WORSE if gap > 0 else BETTER
    return TIED if abs(gap) <= LEAST_TIE * largest + ROUNDING * size and largest <= _APART * least else UNCLEAR


@routine
def compare_with(lp: Simplex, rival: np.ndarray) -> int:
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
def fix_to_optimal_face(lp: Simplex, by_edges: bool) -> int:
    """Fix each quantity that cannot move without a loss. Returns how many can, or -1 if that is unclear for one.

    With ``by_edges`` a small reduced cost is recomputed from the terms that change on its edge. Otherwise it is 0.
    """
    quantities, state, ties = lp.quantities, lp.state[0], 0
    prices, column = lp.prices[state.aim], lp.vectors[0]
    for j in range(len(quantities)):
        var = quantities[j]
        if var.rise + var.fall == 0.0:
            continue
        verdict = WORSE if abs(var.reduced_cost) > _SURE_SIGN * max(state.scale, prices[j].terms) else TIED
        if verdict == TIED and by_edges and state.scale > 0.0:
            edge(lp, j)
            state.work += 3 * len(column) + state.filled
            sign, noise = 1.0 if var.rise else -1.0, 1.0
            for i in range(len(column)):
                noise = max(noise, abs(column[i]))
            sums = _tally((0.0, 0.0, np.inf, 0.0), prices[j], sign, 1.0)
            for i in range(len(column)):
                if abs(column[i]) > 100 * ROUNDING * noise:
                    sums = _tally(sums, prices[lp.rows[i].basic], -sign * column[i], abs(column[i]))
            verdict = _verdict(sums)
            if verdict in (BETTER, UNCLEAR) or (verdict == WORSE and var.rise and var.fall):
                return -1
        if verdict == WORSE:
            var.rise = var.fall = 0.0
        ties += verdict == TIED
    return ties


@routine
def store_if_feasible(lp: Simplex, decision: np.ndarray) -> bool:
    """Copy the values into ``decision`` (n,), and say whether they meet every row. Integer terms count as exact."""
    quantities, width = lp.quantities, len(decision)
    for i in range(len(lp.rows)):
        total = allowance = 0.0
        for k in range(lp.rows[i].start, lp.rows[i].stop):
            var = quantities[lp.matrix[k].place]
            if lp.matrix[k].place < width:
                total -= lp.matrix[k].value * var.value
                error = ROUNDING * abs(var.value) if var.integer else _SURE_GAP * abs(var.value) + ORACLE_TOLERANCE
                allowance += abs(lp.matrix[k].value) * error
        if not quantities[width + i].lower - allowance <= total <= quantities[width + i].upper + allowance:
            return False
    for j in range(width):
        # What rounding has left of a zero would set the units of a recourse in which all else is 0.
        var = quantities[j]
        is_zero = var.side == BASIC and abs(var.value) <= ROUNDING and var.lower <= 0.0 <= var.upper
        decision[j] = 0.0 if is_zero else var.value + 0.0
    return True


@inlined
def can_move(var: np.record) -> bool:
    """Whether a quantity may still change."""
    return var.side == BASIC or var.rise + var.fall > 0.0
