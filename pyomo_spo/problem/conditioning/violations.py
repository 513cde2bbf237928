"""Whether decisions meet a program's rows, judged in the user's own units."""

from __future__ import annotations

import numpy as np

from pyomo_spo.casetree import Program
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.conditioning.units import Units
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import ROUNDING

# A plan from elsewhere may miss by this share, which is ten times what solvers allow by default.
_FOREIGN = 1e-5


def missed_rows(matrices: Matrices, units: Units, decisions: Array, tolerance: float) -> Array:
    """(..., rows) flags on the rows that ``decisions`` (..., variables) miss.

    A row may be off by the share ``tolerance`` of its continuous terms and its unit. Integer terms are exact, so that
    a big M excuses nothing.
    """
    values = (matrices.rows @ decisions.T).T
    excess = np.maximum(matrices.row_bounds[0] - values, values - matrices.row_bounds[1]) - tolerance * units.rows
    if excess.max(initial=0.0) > 0:
        excess -= (matrices.row_sizes @ (abs(decisions) * np.where(matrices.integer, ROUNDING, tolerance)).T).T
    return excess > 0


def first_fault(program: Program, matrices: Matrices, plans: Array) -> tuple[int, list[str]] | None:
    """The first of ``plans`` (N, variables) that is infeasible, and the names of all that it misses."""
    units = Units.of(matrices)
    fractional = matrices.integer & (abs(plans - plans.round()) > _FOREIGN)
    plans = np.where(matrices.integer & ~fractional, plans.round(), plans)
    give = _FOREIGN * np.where(matrices.integer, 1.0, abs(plans) + units.variables)
    outside = (plans < matrices.bounds[0] - give) | (plans > matrices.bounds[1] + give)
    missed = missed_rows(matrices, units, plans, _FOREIGN)
    for n in np.flatnonzero(np.hstack([missed, outside, fractional]).any(axis=1)).tolist():
        return n, [
            *[matrices.name_rows(np.flatnonzero(missed[n]))] * bool(missed[n].any()),
            *(f"the bounds of {program.variables[j].name}" for j in np.flatnonzero(outside[n])),
            *(f"the integer domain of {program.variables[j].name}" for j in np.flatnonzero(fractional[n])),
        ]
    return None
