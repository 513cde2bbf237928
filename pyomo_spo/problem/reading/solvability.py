"""Checks that a program has an optimum for every cost. Their errors name the rows or variables at fault."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pyomo_spo.casetree import Program
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.errors import InputError
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import ROUNDING
from pyomo_spo.solvers.linear import LinearModel

# Above the LP's own tolerances, on quantities scaled to about 1.
_NOTICEABLE = 1e-6
# A hard MILP is given the benefit of the doubt: whatever solves it later finds out.
_SECONDS = 10.0


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    sizes = abs(matrix).sum(axis=1)
    return sparse.csr_array(matrix.multiply(1 / np.where(sizes > 0, sizes, 1)[:, None]))


def check_bounds(program: Program, matrices: Matrices) -> None:
    """Refuse a program in which the bounds of a variable or of a row are crossed by more than rounding."""
    for items, (lower, upper) in ((program.variables, matrices.bounds), (program.rows, matrices.row_bounds)):
        for k in np.flatnonzero(lower > upper):
            if lower[k] - upper[k] > ROUNDING * abs(lower[k]):
                raise InputError(
                    f"The lower level is infeasible: no value lies within the bounds of {items[k].name}. Widen them."
                )


def check_feasible(program: Program, matrices: Matrices) -> None:
    """Refuse an infeasible program, naming the fewest rows that would have to give way."""
    model = LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, integer=matrices.integer)
    if model.solve(_SECONDS) not in ("infeasible", "unbounded"):
        return
    count, width = matrices.rows.shape
    slack = sparse.hstack([sparse.eye(count), -sparse.eye(count)])
    zeros = np.zeros(2 * count)
    elastic = LinearModel(
        sparse.hstack([matrices.rows, slack]),
        matrices.row_bounds,
        (np.r_[matrices.bounds[0], zeros], np.r_[matrices.bounds[1], zeros + np.inf]),
        np.r_[np.zeros(width), zeros + 1],
        np.r_[matrices.integer, zeros > 0],
    )
    elastic.solve(_SECONDS)
    violation = elastic.values[width:].reshape(2, count).sum(axis=0)
    blamed = violation >= _NOTICEABLE * violation.max()
    if not matrices.integer.any():
        blamed |= abs(elastic.duals) > _NOTICEABLE
    raise InputError(
        "The lower level is infeasible, whatever the costs: no decision within the variables' bounds "
        f"satisfies {listing(program.rows[i].name for i in np.flatnonzero(blamed))} along with the other "
        "constraints. Loosen one of them, or check their data."
    )


def check_bounded(program: Program, matrices: Matrices) -> None:
    """Refuse a feasible program that is unbounded for some cost.

    It is bounded for every cost exactly when no unbounded direction changes what a cost multiplies,
    or lowers the known terms.
    """
    lower, upper = (np.where(np.isfinite(side), 0.0, np.sign(side)) for side in matrices.bounds)
    if not (lower.any() or upper.any()):
        return
    low, high = (np.where(np.isfinite(side), 0.0, side) for side in matrices.row_bounds)
    cone = LinearModel(_unit_rows(matrices.rows), (low, high), (lower, upper))

    def descent(cost: Array) -> Array | None:
        cost = np.where(upper > lower, cost, 0.0)
        if not cost.any():
            return None
        cone.set_cost(cost / abs(cost).max())
        return cone.values if cone.solve() == "optimal" and cone.objective < -_NOTICEABLE else None

    def names(moving: Array) -> str:
        return listing(program.variables[j].name for j in np.flatnonzero(abs(moving) > _NOTICEABLE))

    remedy = "Bound them in the model, or cap them with variable_bounds={'name': (lower, upper)}."
    usage = _unit_rows(matrices.usage)
    # A cone that moves any cost's usage also moves a generic mix of them, one way or the other.
    mix = np.random.default_rng(0).uniform(1, 2, usage.shape[0]) @ usage
    for cost in (mix, -mix):
        if (ray := descent(cost)) is not None:
            costs = listing(program.costs[i] for i in np.flatnonzero(abs(usage @ ray) > _NOTICEABLE / 2))
            raise InputError(
                f"The lower level is unbounded for some predictions of {costs}: {names(ray)} can grow without "
                f"limit, and a linear predictor can give a cost either sign. {remedy}"
            )
    if (ray := descent(matrices.known)) is not None:
        raise InputError(
            f"The lower level is unbounded: the known cost terms improve without limit with {names(ray)}. {remedy}"
        )
