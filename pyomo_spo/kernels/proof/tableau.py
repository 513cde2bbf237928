"""A dense simplex for the LP that finds conflicts: the cheapest combination of vectors that sums to zero.

It minimises ``prices · λ`` over ``λ ≥ 0`` with ``Σ λ_i vector_i = 0`` and ``Σ λ_i mass_i = 1``. It has few rows and
dense columns, so a full tableau with exact steepest edges is quickest. Nothing rests on its accuracy: what it finds is
certified separately. Every routine works on the first ``height`` rows and ``width`` columns.
"""

from __future__ import annotations

from pyomo_spo.kernels.dense import add, clear, scale, square
from pyomo_spo.kernels.proof.arrays import Array, Tableau
from pyomo_spo.kernels.running import inlined, routine, signed

NOISE = 1e-9
"""Smaller pivots, gains and multipliers are rounding noise."""

# The least fall in the doubts that is worth a pivot, and the least entry on which that pivot is taken.
_RELIEF, _PIVOT = 1e-3, 1e-7


@inlined
def _eliminate(row: Array, factor: float, source: Array, lengths: Array, width: int) -> None:
    for j in range(width):
        row[j] = entry = row[j] - factor * source[j]
        lengths[j] += entry * entry


@routine
def pivot(table: Tableau, height: int, width: int, leaving: int, entering: int) -> None:
    """Make the column ``entering`` basic in the row ``leaving``."""
    body, sides, gains, lengths, source = table.body, table.sides, table.columns[1], table.columns[2], table.columns[4]
    inverse = 1 / body[leaving, entering]
    scale(source, inverse, body[leaving], width)
    perturbed, true = sides[0, leaving] * inverse, sides[1, leaving] * inverse
    clear(lengths, width)
    for i in range(height):
        factor = body[i, entering] - (i == leaving)
        _eliminate(body[i], factor, source, lengths, width)
        sides[0, i], sides[1, i] = sides[0, i] - factor * perturbed, sides[1, i] - factor * true
    add(gains, -gains[entering], source, width)
    table.basis[leaving] = entering


@routine
def enter(table: Tableau, height: int, width: int, entering: int) -> bool:
    """Pivot on the row that the ratio test gives, if there is one."""
    leaving, fastest = signed(-1), 0.0
    for i in range(height):
        entry = table.body[i, entering]
        speed = entry / max(table.sides[0, i], 1e-15)
        if entry > NOISE and speed > fastest:
            leaving, fastest = i, speed
    if leaving >= 0:
        pivot(table, height, width, leaving, entering)
    return leaving >= 0


@routine
def optimise(table: Tableau, height: int, width: int, most: int) -> int:
    """Solve for the present prices, in at ``most`` so many pivots. Returns their number."""
    prices, gains, lengths, pivots = table.columns[0], table.columns[1], table.columns[2], 0
    scale(gains, 1.0, prices, width)
    for i in range(height):
        add(gains, -prices[table.basis[i]], table.body[i], width)
    while pivots < most:
        entering, steepest = signed(-1), NOISE**2
        for j in range(width):
            if -gains[j] * abs(gains[j]) > steepest * (1 + lengths[j]):
                entering, steepest = j, square(gains[j]) / (1 + lengths[j])
        if entering < 0 or not enter(table, height, width, entering):
            break
        pivots += 1
    return pivots


@inlined
def _ratio_tests(row: Array, inverse: float, relief: float, speeds: Array, reliefs: Array, width: int) -> None:
    """One row's part in the ratio tests of all columns."""
    for j in range(width):
        speed = row[j] * inverse
        faster = (speed > speeds[j]) & (row[j] > _PIVOT)
        reliefs[j] = relief if faster else reliefs[j]
        speeds[j] = speed if faster else speeds[j]


@routine
def reduce_doubt(table: Tableau, height: int, width: int) -> bool:
    """Go to the neighbouring vertex whose basic columns have the least doubt in all, if that is less than here."""
    doubts, speeds, reliefs = table.columns[3], table.columns[4], table.columns[5]
    clear(speeds, width)
    clear(reliefs, width)
    for i in range(height):
        relief = doubts[table.basis[i]] if table.sides[1, i] > NOISE else 0.0
        _ratio_tests(table.body[i], 1 / max(table.sides[0, i], 1e-15), relief, speeds, reliefs, width)
    best, most = signed(-1), _RELIEF
    for j in range(width):
        if reliefs[j] - doubts[j] > most:
            best, most = j, reliefs[j] - doubts[j]
    return best >= 0 and enter(table, height, width, best)
