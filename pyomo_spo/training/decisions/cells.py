"""The centre of the cell in which given decisions are chosen, or the rows that leave it empty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.solvers.linear import LinearModel
from pyomo_spo.training.decisions.instance import Instance

# Each round adds at most this many violated rows per coordinate.
_ROWS_PER_ROUND = 4
# The tightest that HiGHS accepts: a cell much thinner than this is within the tie tolerance anyway.
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Cell:
    """The point of largest ``margin`` in the unit cube, and the ``rows`` (3, m) and ``walls`` that hold it there."""

    point: Array
    margin: float
    rows: Array
    walls: Array
    work: float


def centre(instance: Instance, chosen: Array, near: Array, clock: Clock, *, all_rivals: bool = False) -> Cell | None:
    """Centre the cell where each of ``chosen`` (parts, N) beats its worse rivals, or ``all_rivals``.

    Rows enter as they are violated, starting from the point ``near``. None if the LP fails or time runs out.
    """
    space, samples = instance.space, np.arange(instance.count)
    own = chosen[instance.part_of]
    idle = instance.regrets <= instance.regrets[own, samples]
    if all_rivals:
        idle = own == np.arange(len(own))[:, None]
    # The last variable is the margin. Only the multiplier's wall is strict, and so takes part in it.
    strict = np.arange(len(space.walls)) >= len(space.faces)
    lp = LinearModel(
        np.column_stack([space.walls, -1.0 * strict]),
        (0.0, np.inf),
        (-1.0, 1.0),
        -np.eye(space.size + 1)[-1],
        presolve="off",
        primal_feasibility_tolerance=_TOLERANCE,
        dual_feasibility_tolerance=_TOLERANCE,
        small_matrix_value=1e-12,
    )
    rows, point, margin, work = np.zeros((3, 0), dtype=int), near, np.inf, 0.0
    while margin > _TOLERANCE:
        scores = instance.scores(point)
        slack = np.where(idle, np.inf, (scores - scores[own, samples]) / instance.lengths)
        nearest = instance.winners(slack)
        values = slack[nearest, samples].ravel()
        order = np.argsort(values)[: _ROWS_PER_ROUND * space.size]
        order = order[np.isfinite(values[order])]
        fresh = np.array([order % instance.count, chosen.ravel()[order], nearest.ravel()[order]])
        vectors = instance.rows(*fresh)
        lengths = np.linalg.norm(vectors, axis=1)
        idle[fresh[2], fresh[0]] |= lengths == 0
        vectors = vectors / np.where(lengths > 0, lengths, 1.0)[:, None]
        violated = (lengths > 0) & (vectors @ point < 0.9 * margin)
        if not violated.any() and lengths.all() and np.isfinite(margin):
            break
        idle[fresh[2, violated], fresh[0, violated]] = True
        rows = np.hstack([rows, fresh[:, violated]])
        lp.add_rows(np.column_stack([vectors[violated], -np.ones(violated.sum())]), 0.0, np.inf)
        if not clock.left or lp.solve(clock.left) != "optimal":
            return None
        *coordinates, margin = lp.values
        point = np.array(coordinates)
        work += 5e-4 + 2e-8 * scores.size + 2e-6 * space.size * lp.pivots
    duals = lp.duals
    binding = duals > 0
    walls = len(space.walls)
    return Cell(point, float(margin), rows[:, binding[walls:]], np.flatnonzero(binding[:walls]), work)
