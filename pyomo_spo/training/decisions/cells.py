"""The centre of the cell in which given decisions are chosen, or the rows that leave it empty."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.pool import LP_SIZE, Pool
from pyomo_spo.training.incumbent import SAME_REGRET

# Each round adds at most this many violated rows per coordinate.
_ROWS_PER_ROUND = 4
# The tightest that HiGHS accepts: search counts a cell much thinner than this as a tie anyway.
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Cell:
    """The point of largest ``margin`` in the unit cube, and the ``rows`` (3, m) and ``inequalities`` that bind."""

    point: Array
    margin: float
    rows: Array
    prices: Array
    """(m,) how quickly the margin grows as each of the rows gives way."""
    inequalities: Array
    work: float


def centre(instance: Instance, chosen: Array, near: Array, budget: Budget, *, all_rivals: bool = False) -> Cell | None:
    """Centre the cell where each of ``chosen`` (parts, N) beats its worse rivals, or ``all_rivals``.

    Rows enter as they are violated, starting from the point ``near``. None if the LP fails or time runs out.
    """
    space, samples = instance.space, np.arange(instance.count)
    taken = chosen[instance.part_of]
    idle = instance.regrets <= instance.regrets[taken, samples]
    if all_rivals:
        idle = taken == np.arange(len(taken))[:, None]
    # The last variable is the margin. Only the multiplier's inequality is strict, and so takes part in it.
    strict = np.arange(len(space.inequalities)) >= len(space.inequalities) - space.strict
    lp = LinearModel(
        np.column_stack([space.inequalities, -1.0 * strict]),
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
        slack = np.where(idle, np.inf, (scores - scores[taken, samples]) / instance.lengths)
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
        if not budget.left or lp.solve(budget.left) != "optimal":
            return None
        *coordinates, margin = lp.values
        point = np.array(coordinates)
        work += 5e-4 + 2e-8 * scores.size + 2e-6 * space.size * lp.pivots
    duals = lp.duals
    inequalities, prices = duals[: len(space.inequalities)], duals[len(space.inequalities) :]
    return Cell(point, float(margin), rows[:, prices > 0], prices[prices > 0], np.flatnonzero(inequalities > 0), work)


def centre_of(decisions: Instance | Pool, point: Array, regret: float, budget: Budget) -> Array:
    """The centre of the cell of ``point``, if it is found and has no more than its ``regret``; else ``point``."""
    for instance, chosen, all_rivals in _cells_at(decisions, point):
        cell = centre(instance, chosen, point, budget, all_rivals=all_rivals)
        middle = None if cell is None or cell.margin <= 0 else decisions.space.admit(cell.point)
        if isinstance(decisions, Pool) and budget.left <= 1.2 * decisions.pass_seconds:
            break
        if middle is not None and decisions.regret(middle) <= regret * (1 + SAME_REGRET):
            return middle
    return point


def by_increasing_margin(decisions: Instance | Pool, point: Array, budget: Budget) -> Iterator[tuple[float, Array]]:
    """The margins and centres of cells near ``point``. Each gives up the row of the last that costs least to lose."""
    for instance, chosen, _ in islice(_cells_at(decisions, point), 1):
        while (cell := centre(instance, chosen, point, budget)) is not None and cell.rows.size:
            if cell.margin > 0 and (middle := decisions.space.admit(cell.point)) is not None:
                point = middle
                yield cell.margin, middle
            samples, taken, rivals = cell.rows
            k = np.argmin((instance.regrets[rivals, samples] - instance.regrets[taken, samples]) / cell.prices)
            chosen[instance.part_of[rivals[k]], samples[k]] = rivals[k]


def _cells_at(decisions: Instance | Pool, point: Array) -> Iterator[tuple[Instance, Array, bool]]:
    if isinstance(decisions, Pool):
        # Each centre that the lower level refutes teaches the pool a rival.
        for _ in range(3 * (decisions.space.size <= LP_SIZE)):
            instance = decisions.instance()
            yield instance, instance.winners(-instance.charged(point)), False
        return
    charged = decisions.charged(point)
    worst = decisions.winners(-charged)
    if decisions.generic and (charged >= 0).sum() > worst.size:
        # Merged duplicates are charged one decision, but on a tie each would get its own worst.
        nudge = decisions.scores(decisions.space.random_point(np.random.default_rng(0)))
        yield decisions, decisions.winners(np.where(charged >= 0, nudge, np.inf)), True
    yield decisions, worst, False
