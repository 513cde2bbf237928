"""Whether decisions meet a program's rows, judged in the user's own units."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from pyomo_spo.core.tolerances import (
    DATA_ROUNDING,
    DECISION_ABSOLUTE_ERROR,
    DECISION_RELATIVE_ERROR,
    FOREIGN_PLAN_TOLERANCE,
    PRINTED_ROUNDING,
    ROUNDING,
)
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program
from pyomo_spo.lp.units import USUAL_SIZE, Units


def missed_rows(
    matrices: Matrices,
    sides: Array | tuple[Array, Array],
    decisions: Array,
    share: float = DECISION_RELATIVE_ERROR,
    give: Array | float = DECISION_ABSOLUTE_ERROR,
) -> Array:
    """(..., rows) flags on the rows whose ``sides`` the ``decisions`` (..., variables) miss.

    Each continuous value may be off by the ``share`` of itself, and by ``give`` (variables,). Integer terms are exact,
    so that a big M excuses nothing.
    """
    values = (matrices.rows @ decisions.T).T
    excess = np.maximum(sides[0] - values, values - sides[1])
    if excess.max(initial=0.0) > 0:
        errors = np.where(matrices.integer, ROUNDING * abs(decisions), share * abs(decisions) + give)
        excess -= (matrices.row_sizes @ errors.T).T
    if excess.max(initial=0.0) > 0:
        # An equation on integers could never hold with a third that is typed as 0.3333333333.
        unscaled = matrices.rows.data * np.broadcast_to(matrices.row_units, len(sides[0]))[matrices.owners]
        has_decimals = np.bincount(matrices.owners, unscaled % 1 != 0, len(sides[0])) > 0
        integer_terms = (matrices.row_sizes @ (abs(decisions) * matrices.integer).T).T
        excess -= np.where(np.equal(*matrices.row_bounds) & has_decimals, float(DATA_ROUNDING) * integer_terms, 0.0)
    return excess > 0


def solver_tolerance(matrices: Matrices, plans: Array) -> tuple[Array, Array]:
    """How far the continuous values in ``plans`` from another solver may be off: whatever their size, and in all."""
    units = next(each for level in count() if not (each := Units.of(matrices, level)).coarser)
    give = FOREIGN_PLAN_TOLERANCE * np.minimum(USUAL_SIZE * units.variables, 1.0)
    return give, give + PRINTED_ROUNDING * abs(plans) * ~matrices.integer


def faults(program: Program, matrices: Matrices, plans: Array) -> Iterator[tuple[int, list[str]]]:
    """Each of ``plans`` (N, variables) that is infeasible, and the names of all that it misses."""
    fractional = matrices.integer & (abs(plans - plans.round()) > FOREIGN_PLAN_TOLERANCE)
    plans = np.where(matrices.integer & ~fractional, plans.round(), plans)
    give, room = solver_tolerance(matrices, plans)
    outside = (plans < matrices.bounds[0] - room) | (plans > matrices.bounds[1] + room)
    missed = missed_rows(matrices, matrices.row_bounds, plans, PRINTED_ROUNDING, give)
    for n in np.flatnonzero(np.hstack([missed, outside, fractional]).any(axis=1)).tolist():
        names = [matrices.name_rows(np.flatnonzero(missed[n]))] if missed[n].any() else []
        names += [f"the bounds of {program.variables[j].name}" for j in np.flatnonzero(outside[n])]
        names += [f"the integer domain of {program.variables[j].name}" for j in np.flatnonzero(fractional[n])]
        yield n, names
