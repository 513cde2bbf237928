"""Restate a `Milp` in units that suit the absolute tolerances of solvers.

What is of ordinary size is left as it is. All factors are powers of two, which change no digit.

A column's size is inferred from the values that its rows force on it. `lp.units` fits the coefficients instead, which
needs the oracle's tighter tolerances and its retries in coarser units.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.core.tolerances import CANCELLATION
from pyomo_spo.lp.matrices import with_entries
from pyomo_spo.lp.propagation import System
from pyomo_spo.lp.solvers.milp import Milp, Rows

# Below the first size, a solver's tolerance is no longer small. Above the second, its round-off begins to reach it.
_SMALL, _LARGE = 2.0**-4, 2.0**13
# No coefficient is raised past the first, and for the sake of the small ones beside it none stays above the second.
_RAISED, _HUGE = 1e6, 1e9
# A factor between two numbers that loose bounds and long sums do not explain.
_FAR = 1e3
# A size passes from one row to the next in a round. The far end of a longer chain keeps the user's units.
_ROUNDS = 30
# The same for bounds, which can go on shrinking for ever.
_PROPAGATIONS = 4
# The costs below this quantile may be noise, and those above it must all be told from zero.
_SMALL_COSTS = 0.05


@dataclass(frozen=True)
class Scaled:
    """A `milp` whose points, times `columns`, and whose values, times `objective`, are those of the original."""

    milp: Milp
    columns: np.ndarray
    objective: float


def scale(milp: Milp, known: np.ndarray) -> Scaled:
    """Scale columns, rows and the objective. `known` has the columns' sizes, or 0 to infer them. Shape (columns,)."""
    every = milp.rows.followed_by(milp.switched)
    known = np.where(milp.integer, 1.0, known)
    known[every.select(every.normalised).coefficients.indices] = 1.0
    others = every.select(~every.normalised)
    implied = _with_implied_bounds(milp)
    columns = _unit(_raised_above_dropping(_inferred_sizes(implied, others, known), others, milp.integer))
    cost = milp.cost * columns
    costs = abs(cost[cost != 0]) if cost.any() else np.ones(1)
    objective = float(_divisor(np.quantile(costs, _SMALL_COSTS, method="lower"), costs.max()))
    scaled = replace(
        milp,
        cost=cost / objective,
        offset=milp.offset / objective,
        lower=milp.lower / columns,
        upper=milp.upper / columns,
        rows=_scaled_rows(_tightened(milp.rows, implied), columns, milp.integer),
        switched=_scaled_rows(milp.switched, columns, milp.integer),
    )
    return Scaled(scaled, columns, objective)


def _unit(sizes: np.ndarray) -> np.ndarray:
    """What to divide by: small sizes become 1, and large ones shrink no more than they must, to keep their accuracy."""
    return np.exp2(np.round(np.log2(np.where(sizes < _SMALL, sizes, np.maximum(sizes / _LARGE, 1.0)))))


def _divisor(reference: Any, largest: Any) -> np.ndarray:
    """The unit for numbers that reach `largest`, of which one of the size `reference` must still count."""
    least = np.where(largest > _HUGE, largest / _HUGE, np.minimum(largest / _RAISED, 1.0))
    return np.maximum(_unit(reference), np.exp2(np.round(np.log2(least))))


def _scaled_rows(rows: Rows, columns: np.ndarray, integer: np.ndarray) -> Rows:
    """Scale each row so that its continuous terms count, even beside an M, and its integer terms too."""
    where = rows.coefficients.indices
    values = rows.coefficients.data * columns[where]
    largest, smallest = rows.reduce(np.maximum, abs(values)), rows.reduce(np.minimum, abs(values))
    continuous = rows.reduce(np.maximum, abs(values) * ~integer[where])
    whole = rows.reduce(np.maximum, abs(values) * integer[where])
    mixed = np.where(whole > 0, np.minimum(continuous, whole), continuous)
    reference = np.where(continuous > 0, mixed, np.maximum(smallest, largest / _LARGE))
    units = np.where(rows.normalised, 1.0, _divisor(reference, largest))
    coefficients = with_entries(rows.coefficients, values / units[rows.owners])
    return replace(rows, coefficients=coefficients, lower=rows.lower / units, upper=rows.upper / units)


def _with_implied_bounds(milp: Milp) -> Milp:
    """Give the continuous columns the bounds that the rows imply, since users write many of their bounds as rows."""
    rows, given = milp.rows.select(~milp.rows.normalised), np.array([milp.lower, milp.upper])
    system = System(rows.coefficients, np.array([rows.lower, rows.upper]), milp.integer)
    lower, upper = np.where(milp.integer, given, system.implied_bounds(given, _PROPAGATIONS))
    # Bounds that cross, or that leave only 0, say nothing of a size.
    empty = (lower > upper) | ((lower == 0) & (upper == 0))
    return replace(milp, lower=np.where(empty, milp.lower, lower), upper=np.where(empty, milp.upper, upper))


def _tightened(rows: Rows, milp: Milp) -> Rows:
    """Lower the needless Ms, so that a binary that is almost 0 can no longer switch its row off."""
    sides = np.array([rows.lower, rows.upper])
    # A row that seems to have no side is left alone.
    system = System(rows.coefficients, np.where(rows.normalised, [[-np.inf], [np.inf]], sides), milp.integer)
    system = system.with_lower_ms(np.array([milp.lower, milp.upper]))
    lower, upper = np.where(rows.normalised, sides, system.sides)
    return replace(rows, coefficients=system.rows, lower=lower, upper=upper)


def _inferred_sizes(milp: Milp, rows: Rows, known: np.ndarray) -> np.ndarray:
    """Complete `known`. A column keeps the user's unit unless all the rows that push it away from 0 ask for another."""
    sizes = known
    for _ in range(_ROUNDS):
        required = _required_sizes(milp, rows, sizes)
        # Once set, a size changes only back towards 1, when a later round finds a row that disagrees.
        back = np.clip(required, np.minimum(sizes, 1.0), np.maximum(sizes, 1.0))
        disagrees = (required > 0) & ((back > _FAR * sizes) | (sizes > _FAR * back))
        changed = (known == 0) & np.where(sizes == 0, required > 0, disagrees)
        if not changed.any():
            break
        sizes = np.where(changed, np.where(sizes == 0, required, back), sizes)
    sizes, reach = np.where(sizes > 0, sizes, 1.0), np.maximum(-milp.lower, milp.upper)
    return np.where(milp.integer | (reach <= 0), 1.0, np.minimum(sizes, reach))


def _required_sizes(milp: Milp, rows: Rows, sizes: np.ndarray) -> np.ndarray:
    """Of the values that each column needs to make up for the other terms of a row, the nearest to 1. Else 0."""
    where, values, owners = rows.coefficients.indices, rows.coefficients.data, rows.owners
    ends = [values * np.clip(end, milp.lower, milp.upper)[where] for end in (-sizes, sizes)]
    forced = abs(np.clip(0.0, milp.lower, milp.upper))
    least, most = np.where(forced > 0, forced, np.inf), forced.copy()
    for sign, side in ((1, rows.upper), (-1, -rows.lower)):
        worst = np.maximum(sign * ends[0], sign * ends[1])
        excess = (rows.reduce(np.add, worst) - side)[owners] - worst
        noise = CANCELLATION * (rows.reduce(np.add, abs(worst)) + abs(side))[owners]
        room = np.where(sign * values > 0, -milp.lower[where], milp.upper[where])
        pushed = (excess > noise) & (room > 0)
        needed = np.minimum(excess / abs(values), room)[pushed]
        np.minimum.at(least, where[pushed], needed)
        np.maximum.at(most, where[pushed], needed)
    return np.minimum(np.maximum(least, 1.0), most)


def _raised_above_dropping(sizes: np.ndarray, rows: Rows, integer: np.ndarray) -> np.ndarray:
    """Raise small sizes until a solver would not drop the column from a row that it shares with larger ones."""
    where, values = rows.coefficients.indices, abs(rows.coefficients.data)
    largest = rows.reduce(np.maximum, values * (_unit(sizes) * ~integer)[where])
    raised = sizes.copy()
    np.maximum.at(raised, where, np.minimum(largest[rows.owners] / values / _RAISED, 1.0))
    return raised
