"""The search for conflicts that a fractional choice of decisions violates.

A literal's *doubt* is the share of its group's choice that does not imply it. A conflict is violated when the doubts
of its groups sum to less than 1. Conflicts are the vertices of an LP, which weighs each doubt by its multiplier. So
from the LP's optimum, a descent on the plain sum goes on. Raising the prices of the literals just used then leads the
LP to a different vertex.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.dense import clear
from pyomo_spo.kernels.proof.arrays import MOST_DOUBT, Array, Flats, LiteralArrays, Tableau
from pyomo_spo.kernels.proof.cuts import common_columns
from pyomo_spo.kernels.proof.tableau import NOISE, optimise, pivot, reduce_doubt
from pyomo_spo.kernels.running import kernel, routine, signed

# The price of the artificial columns, beside prices of about 1. They keep the LP feasible, and bound its multipliers.
_ARTIFICIAL_PRICE = 1e4
# The right-hand side is perturbed by this much, so that no pivot is degenerate.
_PERTURBATION = 1e-8
# A cut that is violated by less than this is not worth a row.
_VIOLATION = 0.1
# The weight of the preference for literals that are dear to give up, since they make the stronger cut.
_PREFERENCE = 0.15
# The most steps of a descent, and by how much the prices of a conflict's literals rise together.
_DESCENT, _RISE = 10, 3.0
# The work after which the kernel returns, so that Python can look at the budget and at Ctrl-C.
_SLICE = 2e8


@routine
def _uniform(random: Array) -> float:
    """In [0, 1), from Knuth's linear congruential generator."""
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(random[0] >> np.uint64(11)) * 2.0**-53


@routine
def _fill(table: Tableau, literals: LiteralArrays, flat: Array, axes: Array, shares: Array, scale: float) -> int:
    """Set up the LP over those literals of ``flat`` that have little doubt. Returns its width, or 0 if it has none."""
    body, prices, doubts, size = table.body, table.columns[0], table.columns[3], len(axes)
    width, first = 2 * size, signed(-1)
    for literal in flat:
        # An inequality on the weights has no members, and so neither mass nor doubt.
        doubt = mass = 1.0 if literals.starts[literal] < literals.starts[literal + 1] else 0.0
        for k in range(literals.starts[literal], literals.starts[literal + 1]):
            doubt -= shares[literals.members[k]]
        if doubt < MOST_DOUBT and width < len(prices):
            preference = _PREFERENCE * scale / (scale + literals.stakes[literal]) * (0.5 + _uniform(table.random))
            prices[width] = doubts[width] = max(doubt, 0.0) + mass * preference
            for i in range(size):
                body[i, width] = literals.vectors[literal, axes[i]]
            body[size, width], table.literals[width] = mass, literal
            width, first = width + 1, width if mass else first
    if first < 0:
        return 0
    for i in range(size):
        perturbation = _PERTURBATION * (2 * _uniform(table.random) - 1)
        sign = 1.0 if body[i, first] < perturbation else -1.0
        clear(body[i], 2 * size)
        for j in range(2 * size, width):
            body[i, j] *= sign
        body[i, i], body[i, size + i], table.basis[i] = sign, -sign, i if sign > 0 else size + i
        table.sides[0, i], table.sides[1, i] = sign * perturbation, 0.0
        prices[i] = prices[size + i] = doubts[i] = doubts[size + i] = _ARTIFICIAL_PRICE
    clear(body[size], 2 * size)
    table.sides[0, size] = table.sides[1, size] = 1.0
    pivot(table, size + 1, width, size, first)
    return width


@routine
def _support(table: Tableau, size: int, rows: Array) -> int:
    """Write the literals in use into ``rows``, ascending. Returns how many, or 0 if an artificial column is in use."""
    count = 0
    for i in range(size + 1):
        if table.sides[1, i] > NOISE:
            if table.basis[i] < 2 * size:
                return 0
            literal, place = table.literals[table.basis[i]], count
            while place and rows[place - 1] > literal:
                rows[place], place = rows[place - 1], place - 1
            rows[place], count = literal, count + 1
    return count


@routine
def _is_new(starts: Array, sets: Array, first: int, last: int) -> bool:
    count, new = starts[last + 1] - starts[last], True
    for other in range(first, last):
        same = starts[other + 1] - starts[other] == count
        for k in range(count if same else 0):
            same &= sets[starts[other] + k] == sets[starts[last] + k]
        new &= not same
    return new


@kernel
def find_conflicts(
    tableau: tuple[Array, ...],
    literal_arrays: tuple[Array, ...],
    flat_arrays: tuple[Array, ...],
    numbers: Array,
    choice: tuple[Array, Array],
    effort: tuple[int, int, float],
    found: tuple[Array, Array, Array, Array, Array],
) -> tuple[int, float]:
    """Seek violated conflicts within the flats that have these ``numbers``. Returns how many were found, and the work.

    Parameters
    ----------
    choice
        Each column's group, and its share.
    effort
        For each flat, the most conflicts and the most solves without one; and a typical loss.
    found
        Output: the conflicts' starts, their literals, and each one's flat. Then workspace for the columns of a cut.
        Last, as output, the dual solution of the last flat's first LP, which is a point.
    """
    table, literals, flats = Tableau(*tableau), LiteralArrays(*literal_arrays), Flats(*flat_arrays)
    groups, shares = choice
    most, patience, scale = effort
    starts, sets, owners, entries, point = found
    prices, doubts, count, work = table.columns[0], table.columns[3], signed(0), 0.0
    for flat in numbers:
        axes = flats.axes[flats.axis_starts[flat] : flats.axis_starts[flat + 1]]
        members, size = flats.literals[flats.starts[flat] : flats.starts[flat + 1]], len(axes)
        width, first, failures = signed(_fill(table, literals, members, axes, shares, scale)), count, 0
        step = 150 + 0.7 * (size + 6) * (width + 20)
        work += 10 * len(members) + 3 * step
        while width and count < min(first + most, len(owners)) and failures < patience and work < _SLICE:
            work += step * (1 + optimise(table, size + 1, width, int(min(20 * size + 20, _SLICE / step))))
            if count == first and not failures:
                for i in range(size):
                    point[axes[i]] = table.columns[1, i] - _ARTIFICIAL_PRICE
            for _ in range(_DESCENT):
                work += 2 * step
                if not reduce_doubt(table, size + 1, width):
                    break
            rows = sets[starts[count] :]
            length = _support(table, size, rows)
            if not length:
                break
            starts[count + 1], owners[count] = starts[count] + length, flat
            violated = common_columns(literals, groups, rows[:length], shares, entries)[2] < 1 - _VIOLATION
            useful = violated and _is_new(starts, sets, first, count)
            for i in range(size + 1):
                if table.sides[1, i] > NOISE:
                    column, chance = table.basis[i], _uniform(table.random)
                    # After a failure, the doubts that small multipliers hid from the LP are made to count.
                    rise = _RISE * chance if useful else doubts[column] / table.sides[1, i] + 0.5 * chance
                    prices[column] += rise / length
            if useful:
                count += 1
            else:
                failures += 1
    return count, work
