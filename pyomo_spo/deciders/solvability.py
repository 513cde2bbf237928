"""Checks that a program has an optimum for every cost. Their errors name the rows or variables at fault."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.tolerances import ORACLE_TOLERANCE, ROUNDING
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.deciders.oracle.branching import Node
from pyomo_spo.deciders.oracle.objective import Objective
from pyomo_spo.deciders.oracle.relaxation import Infeasible, Relaxation, SolverFailure, sides_of
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program
from pyomo_spo.lp.tightening import conditioned
from pyomo_spo.lp.units import Units

# Above the LP's own tolerances, on quantities scaled to about 1.
_NOTICEABLE = 1e-6
# A MILP that is undecided after this long is taken to be feasible. If it is not, a later solve says so.
_SECONDS = 10.0
_BOUND_THEM = "Bound them in the model, or cap them with variable_bounds={'name': (lower, upper)}."
# The share of its cost by which a committed variable is made cheaper, to see whether tied plans have an end.
_REBATE = 1e-6


def check_bounds(program: Program, matrices: Matrices) -> None:
    """Refuse a program in which the bounds of a variable or of a row are crossed by more than rounding."""
    for items, (lower, upper) in ((program.variables, matrices.bounds), (program.rows, matrices.row_bounds)):
        for k in np.flatnonzero(lower > upper):
            if lower[k] - upper[k] > ROUNDING * abs(lower[k]):
                raise InputError(
                    f"The lower level is infeasible: no value lies within the bounds of {items[k].name}. Widen them."
                )


def _is_infeasible(matrices: Matrices, units: Units) -> bool:
    node = Node(conditioned(matrices, units))
    if units.coarser or len(node.huge_ms):
        try:
            VertexSolver(matrices).feasible()
        except SolverFailure as failure:
            return isinstance(failure, Infeasible)
        return False
    scaled = node.matrices
    model = LinearModel(scaled.rows, scaled.row_bounds, scaled.bounds, integer=scaled.integer, small_matrix_value=1e-12)
    return model.solve(_SECONDS) in ("infeasible", "unbounded")


def is_feasible(matrices: Matrices) -> bool:
    """Whether a decision is found that meets the rows."""
    try:
        VertexSolver(matrices).feasible()
    except SolverFailure:
        return False
    return True


def has_slack_for(matrices: Matrices, variables: Array, way: int) -> bool:
    """Whether a slack can make up for any move of the ``variables`` in the direction ``way``, 1 or -1.

    A slack is continuous, unbounded in one direction, and breaks no other row when it moves that way.
    """
    entries, is_closed = sparse.coo_array(matrices.rows), np.isfinite(matrices.row_bounds)

    def pressed(direction: int) -> tuple[Array, Array]:
        """The side of its row towards which each entry's variable moves it, and whether that side is there."""
        sides = (direction * entries.data > 0).astype(int)
        return sides, is_closed[sides, entries.row] & (entries.data != 0)

    relieved = np.zeros(is_closed.shape, dtype=bool)
    for direction, bound in zip((-1, 1), matrices.bounds, strict=True):
        sides, presses = pressed(direction)
        elsewhere = np.bincount(entries.col, presses, len(bound))[entries.col] - presses
        helps = (np.isinf(bound) & ~matrices.integer)[entries.col] & (elsewhere == 0) & (entries.data != 0)
        relieved[1 - sides[helps], entries.row[helps]] = True
    sides, presses = pressed(way)
    return bool(relieved[sides, entries.row][presses & np.isin(entries.col, variables)].all())


def least_violation(matrices: Matrices) -> tuple[Array, Array]:
    """(rows,) by how much each passes its sides where they are missed least; and flags on the rows at fault."""
    units = Units.of(matrices)
    matrices = units.scale(matrices)
    count, width = matrices.rows.shape
    slack = sparse.hstack([sparse.eye(count), -sparse.eye(count)])
    zeros = np.zeros(2 * count)
    elastic = LinearModel(
        sparse.hstack([matrices.rows, slack]),
        matrices.row_bounds,
        (np.r_[matrices.bounds[0], zeros], np.r_[matrices.bounds[1], zeros + np.inf]),
        np.r_[np.zeros(width), zeros + 1],
        np.r_[matrices.integer, zeros > 0],
        primal_feasibility_tolerance=ORACLE_TOLERANCE,
    )
    if (stop := elastic.solve(_SECONDS)) in ("error", "infeasible"):
        return np.full(count, np.inf), np.full(count, stop == "error")
    below, above = elastic.values[width:].reshape(2, count)
    blamed = below + above >= _NOTICEABLE * (below + above).max(initial=0.0)
    if not matrices.integer.any():
        blamed |= abs(elastic.duals) > _NOTICEABLE
    return (above - below) * units.rows, blamed


def check_feasible(program: Program, matrices: Matrices) -> None:
    """Refuse an infeasible program, naming the fewest rows that would have to give way."""
    if not _is_infeasible(matrices, Units.of(matrices)):
        return
    blamed = least_violation(matrices)[1]
    raise InputError(
        "The lower level is infeasible, whatever the costs: no decision within the variables' bounds "
        f"satisfies {listing(program.rows[i].name for i in np.flatnonzero(blamed))} along with the other "
        "constraints. Loosen one of them, or check their data."
    )


def _unbounded_ray(matrices: Matrices) -> tuple[Array, Array] | None:
    """Flags on the variables that move, and on the usages that do, in an unbounded direction that matters.

    It changes some usage, or else lowers the known terms.
    """
    lower, upper = (np.where(np.isfinite(side), 0.0, side) for side in matrices.bounds)
    if not (lower.any() or upper.any()):
        return None
    moving = sparse.diags(1.0 * (lower < upper))
    cone = replace(
        matrices,
        rows=sparse.csr_array(matrices.rows @ moving),
        row_bounds=tuple(np.where(np.isfinite(matrices.row_bounds), 0.0, matrices.row_bounds)),
        bounds=(lower, upper),
        integer=np.zeros_like(matrices.integer),
        usage=sparse.csr_array(matrices.usage @ moving),
    )
    cone = replace(Units.of(cone).scale(cone), bounds=(np.sign(lower), np.sign(upper)))
    relaxation, without_known = Relaxation(cone), replace(cone, known=np.zeros_like(cone.known))

    def descent(objective: Objective, *, exactly: bool) -> Array | None:
        try:
            if exactly:
                ray = relaxation.minimise(objective, sides_of(cone)).point
            else:
                relaxation.run(objective.coefficients, sides_of(cone))
                ray = relaxation.model.values
        except SolverFailure:
            return None
        return ray if abs(ray).max() > 0.5 and objective.compare(0 * ray, ray).excess else None

    sizes = cone.usage_sizes.sum(axis=1)
    sizes[sizes == 0] = 1.0
    # A cone that moves any cost's usage also moves a generic mix of them, one way or the other.
    mix = np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes
    for cost in (mix, -mix) if cone.usage.data.any() else ():
        # Its coefficients are all about 1, so that none is lost in the solver's tolerances.
        if (ray := descent(Objective(without_known, cost), exactly=False)) is not None:
            return abs(ray) > _NOTICEABLE, abs(cone.usage @ ray) > _NOTICEABLE * (cone.usage_sizes @ abs(ray))
    ray = descent(Objective(cone, 0 * mix), exactly=True) if cone.known.any() else None
    return None if ray is None else (abs(ray) > _NOTICEABLE, np.zeros(len(mix), dtype=bool))


def check_bounded(program: Program, matrices: Matrices) -> None:
    """Refuse a feasible program that is unbounded for some cost."""
    if (found := _unbounded_ray(matrices)) is None:
        return
    names = listing(program.variables[j].name for j in np.flatnonzero(found[0]))
    if found[1].any():
        raise InputError(
            f"The lower level is unbounded for some predictions of {listing(compress(program.costs, found[1]))}: "
            f"{names} can grow without limit, and a linear predictor can give a cost either sign. {_BOUND_THEM}"
        )
    raise InputError(
        f"The lower level is unbounded: the known cost terms improve without limit with {names}. {_BOUND_THEM}"
    )


def check_plans_bounded(joint: Program, matrices: Matrices) -> None:
    """Refuse the ``joint`` program of a two-stage model if it is unbounded, or if its tied plans are."""
    without_usage, is_committed = replace(matrices, usage=0 * matrices.usage), matrices.usage_sizes.sum(axis=0) > 0
    falls, rises = np.isinf(matrices.bounds) & is_committed
    if not (falls & rises).any():
        # Mostly the model stays bounded when moving a plan is made a little cheaper, and that one LP shows both.
        sizes = abs(matrices.known)
        rebate = _REBATE * np.maximum(sizes, sizes.mean() or 1.0) * (1.0 * rises - falls)
        if _unbounded_ray(replace(without_usage, known=matrices.known - rebate)) is None:
            return
    check_bounded(joint, without_usage)
    at_no_cost = replace(matrices.with_row(matrices.known, 0.0, 0.0), known=0 * matrices.known)
    if (found := _unbounded_ray(at_no_cost)) is not None:
        raise InputError(
            f"The committed {listing(compress(joint.costs, found[1]))} can grow without limit at no cost, so the tied "
            f"plans have no end. {_BOUND_THEM}"
        )
