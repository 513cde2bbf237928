"""The value of a plan that comes from another solver, and is off by that solver's tolerance."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pyomo_spo.core.tolerances import FOREIGN_PLAN_TOLERANCE, SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.violations import solver_tolerance

# The simplex method cannot resolve a value that is this share of the largest.
_UNRESOLVED = 1e-11
# The plan moves by the least of these shares of the tolerance that gives it a recourse.
_MOVES = 0.0, 1e-4, 1e-3, 1e-2, 1e-1, 1.0


def are_inexact(plans: Array, observed: Array, *, integer_recourse: bool) -> Array:
    """(N,) flags on the ``plans`` whose value a solver's error would spoil, even if they have a recourse.

    Such a plan holds what is left of a zero, or falls just short of the whole number that an integer recourse needs.
    """
    sizes, largest = abs(plans), abs(np.hstack([plans, observed])).max(axis=1, keepdims=True)
    left_over = (sizes > 0) & (sizes < np.minimum(_UNRESOLVED * largest, FOREIGN_PLAN_TOLERANCE))
    distances = abs(plans - plans.round())
    nearly_whole = (distances > SOLVER_NOISE * sizes) & (distances < FOREIGN_PLAN_TOLERANCE)
    return np.asarray((left_over | (nearly_whole & integer_recourse)).any(axis=1))


def settled_within_tolerance(matrices: Matrices, committed: Array, plan: Array) -> Array | None:
    """The optimum of ``matrices`` with the ``committed`` variables at ``plan``, up to a solver's tolerance.

    It is None if no such plan has a recourse.
    """
    point, nothing = np.zeros(len(matrices.known)), np.zeros(len(matrices.usage_constant))
    point[committed] = plan
    tolerance = solver_tolerance(matrices, point)[1][committed] * ~matrices.integer[committed]
    lower, upper = (side[committed] for side in matrices.bounds)
    plan = np.where(abs(plan - plan.round()) <= tolerance, plan.round(), plan)
    for share in _MOVES:
        # A zero stays put, since bounds that are tiny beside the other numbers would mislead the scaling.
        move, bounds = share * tolerance * (plan != 0), np.array(matrices.bounds)
        bounds[:, committed] = np.clip([plan - move, plan + move], lower, upper)
        with suppress(SolverFailure):
            return VertexSolver(replace(matrices, bounds=tuple(bounds))).best(nothing)
    return None
