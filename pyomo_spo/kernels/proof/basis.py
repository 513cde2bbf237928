"""The basis of the master LP, with a dense inverse.

With each key written as 1 less the other shares of its group, the tight cuts are a square system in the basic shares.
Its matrix has the entries 0 and ±1, and is only as large as the tight cuts are many.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.dense import add, clear, dot, scale
from pyomo_spo.kernels.proof.arrays import Array, Basis, Program
from pyomo_spo.kernels.running import inlined, routine, signed

# A smaller pivot makes the matrix singular.
_SINGULAR = 1e-8


@inlined
def total(lp: Program, cut: int, values: Array) -> float:
    """The sum of ``values`` over the columns of ``cut``."""
    found = 0.0
    for k in range(lp.cuts[cut].start, lp.cuts[cut].stop):
        found += values[lp.entries[k]]
    return found


@inlined
def spread(lp: Program, cut: int, amount: float, values: Array) -> None:
    """Add ``amount`` to ``values`` on the columns of ``cut``."""
    for k in range(lp.cuts[cut].start, lp.cuts[cut].stop):
        values[lp.entries[k]] += amount


@routine
def toggle(lp: Program, basis: Basis, position: int) -> None:
    """Set the bits of the tight cut at ``position``, or clear them if they are set."""
    cut, byte, bit = lp.cuts[basis.tight[position]], np.uint64(position >> 3), 1 << (position & 7)
    for k in range(cut.start, cut.stop):
        basis.holds[lp.entries[k], byte] ^= bit


@routine
def coefficients(lp: Program, basis: Basis, column: int, found: Array) -> None:
    """How each tight cut's sum changes when ``column`` takes share from its key."""
    bits, key_bits = basis.holds[column], basis.holds[basis.keys[lp.groups[column]]]
    for r in range(basis.state[0].size):
        found[r] = float((bits[r >> 3] >> (r & 7)) & 1) - float((key_bits[r >> 3] >> (r & 7)) & 1)


@routine
def invert(lp: Program, basis: Basis) -> bool:
    """Compute the inverse afresh, by Gauss and Jordan. It reorders the basic columns. False if there is none."""
    inverse, state, pivot_row = basis.inverse, basis.state[0], basis.vectors[1]
    size, state.stale = state.size, 0
    for c in range(size):
        coefficients(lp, basis, signed(basis.basic[c]), inverse[c])
    for r in range(size):
        best = r
        for c in range(r, size):
            best = c if abs(inverse[c, r]) > abs(inverse[best, r]) else best
        if abs(inverse[best, r]) < _SINGULAR:
            return False
        basis.basic[r], basis.basic[best] = basis.basic[best], basis.basic[r]
        factor, inverse[best, r] = 1 / inverse[best, r], 1.0
        scale(pivot_row, factor, inverse[best], size)
        if best != r:
            scale(inverse[best], 1.0, inverse[r], size)
        scale(inverse[r], 1.0, pivot_row, size)
        for c in range(size):
            entry = inverse[c, r]
            if c != r and entry != 0:
                inverse[c, r] = 0.0
                add(inverse[c], -entry, pivot_row, size)
    # That inverted the transpose.
    for c in range(size):
        for r in range(c):
            inverse[c, r], inverse[r, c] = inverse[r, c], inverse[c, r]
    state.work += 0.1 * size**3 + 10 * size**2
    return True


@routine
def correct(lp: Program, basis: Basis) -> float:
    """Take the rounding out of the shares and the multipliers, and recompute the reduced costs and the bound.

    The bound comes from the program's bits numbers and multipliers of at least 0, so it holds however inexact they
    are. Returns the largest correction to a share.
    """
    size, shares, rates = basis.state[0].size, basis.values[0], basis.values[1]
    multipliers, residual, largest = basis.vectors[0], basis.vectors[1], 0.0
    for r in range(size):
        residual[r] = lp.cuts[basis.tight[r]].side - total(lp, basis.tight[r], shares)
    price(lp, basis, size)
    for c in range(size):
        column, change = basis.basic[c], dot(basis.inverse[c], residual, size)
        key, largest = basis.keys[lp.groups[column]], max(largest, abs(change))
        shares[column] += change
        shares[key] -= change
        add(multipliers, rates[key] - rates[column], basis.inverse[c], size)
    for r in range(size):
        multipliers[r] = max(multipliers[r], 0.0)
    price(lp, basis, size)
    return largest


@routine
def price(lp: Program, basis: Basis, count: int) -> None:
    """Give each column its loss plus the multipliers of those among the first ``count`` tight cuts that list it."""
    rates = basis.values[1]
    scale(rates, 1.0, lp.losses, len(rates))
    for r in range(count):
        spread(lp, basis.tight[r], basis.vectors[0, r], rates)


@routine
def restart(lp: Program, basis: Basis) -> None:
    """Give each key its whole group, and each tight cut no multiplier. ``correct`` goes on from there."""
    clear(basis.values[0], len(lp.losses))
    clear(basis.vectors[0], basis.state[0].size)
    for key in basis.keys:
        basis.values[0, key] = 1.0


@routine
def empty(lp: Program, basis: Basis, allowed: Array) -> None:
    """Release the tight cuts, and make the cheapest allowed column of each group its key."""
    state = basis.state[0]
    for r in range(state.size):
        toggle(lp, basis, r)
        basis.watched[state.watching + r] = basis.tight[r]
    state.watching, state.size = state.watching + state.size, 0
    for column in range(len(allowed) - 1, -1, -1):
        if allowed[column]:
            basis.keys[lp.groups[column]] = column
    restart(lp, basis)


@routine
def swap_key(lp: Program, basis: Basis, group: int) -> int:
    """Let the key of ``group`` change places with a basic column of it. Returns that position, or -1 if it has none."""
    size, found = basis.state[0].size, -1
    for c in range(size):
        if lp.groups[basis.basic[c]] != group:
            continue
        if found < 0:
            found = c
            scale(basis.inverse[c], -1.0, basis.inverse[c], size)
            basis.basic[c], basis.keys[group] = basis.keys[group], basis.basic[c]
        else:
            add(basis.inverse[found], -1.0, basis.inverse[c], size)
    return found
