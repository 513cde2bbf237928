"""The worst tie, where a decision that only just fails to tie may hide it.

Mixing a little of the observed objective into the predicted one finds only decisions on the convex hull of
(gap, loss). That holds the worst exact tie, but a decision within the tie tolerance can lie under the chord to one
just beyond it. These searches do not mix.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.oracle.vertex_solver import SCALE, SolverFailure, VertexSolver
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE

# A vertex that leaves a bound is taken to leave it by at least this share of the decisions' size.
_SHORTEST_STEP = 1e-3
# After this many faces the search settles for the most that any near-tie could lose.
_MOST_FACES = 2000
# Likewise for boxes on the integers, each of which takes a MILP.
_MOST_BOXES = 50
# Under a row on the gap, continuous variables slide off their vertex. Up to this share of the loss, that is no tie.
_SLIDE = 1e-4


@dataclass(frozen=True)
class Contest:
    """Among decisions with ``guess · x ≤ limit``, that with the largest ``truth · x`` is sought."""

    guess: Array
    truth: Array
    limit: float
    tolerance: float
    """By how much ``limit`` exceeds the least predicted value."""
    size: float
    """The largest value of a variable in the decisions seen."""


def worst_near_tie(matrices: Matrices, contest: Contest, tied: Array) -> Array:
    """A decision that loses at least as much as any tie does, given one that is ``tied``."""
    search = _worst_assignment if matrices.integer.any() else _worst_vertex
    return search(matrices, contest, tied)


def _worst_assignment(matrices: Matrices, contest: Contest, tied: Array) -> Array:
    """Maximise the loss of a MILP under a row on the gap, and again without any integers that only won by sliding."""
    factor = SCALE / abs(contest.guess).max()
    rows = sparse.csr_array(sparse.vstack([matrices.rows, sparse.csr_array(factor * contest.guess[None])]))
    sides = np.r_[matrices.row_bounds[0], -np.inf], np.r_[matrices.row_bounds[1], factor * contest.limit]
    limited = replace(matrices, rows=rows, row_bounds=sides)
    # The row's coefficients span nine orders of magnitude, and presolve then cuts off decisions that satisfy it.
    solver, slide = VertexSolver(limited, presolve=False), _SLIDE * contest.size * abs(contest.truth).max()
    waiting, ceiling = [np.array(matrices.bounds)], None
    for _ in range(_MOST_BOXES):
        if not waiting:
            return tied
        box = waiting.pop()
        solver.load(replace(limited, bounds=tuple(box)))
        try:
            found = solver.minimise(-contest.truth)
        except SolverFailure:
            continue
        if contest.truth @ (found - tied) <= 0:
            continue
        if matrices.integer.all():
            return found
        ceiling = found if ceiling is None else ceiling
        fixed = tuple(np.where(matrices.integer, found, matrices.bounds))
        tied = _worst_vertex(replace(matrices, bounds=fixed, integer=np.zeros_like(matrices.integer)), contest, tied)
        if contest.truth @ (found - tied) > slide:
            waiting += _without(box, found, np.flatnonzero(matrices.integer))
    return ceiling if waiting and ceiling is not None else tied


def _without(box: Array, point: Array, integers: Array) -> Iterator[Array]:
    """(2, variables) boxes that together hold every assignment of ``integers`` in ``box`` but that of ``point``."""
    box = box.copy()
    for j in integers:
        for low, high in ((box[0, j], point[j] - 1), (point[j] + 1, box[1, j])):
            if low <= high:
                piece = box.copy()
                piece[:, j] = low, high
                yield piece
        box[:, j] = point[j]


def _worst_vertex(matrices: Matrices, contest: Contest, tied: Array) -> Array:
    """Branch over the faces of an LP: every vertex but the one found is on a side which that one is not on."""
    solver, width = VertexSolver(matrices), len(tied)
    forms = sparse.csr_array(sparse.vstack([sparse.eye(width), matrices.rows]))
    sizes = contest.size * abs(forms).sum(axis=1)
    whole = np.hstack([matrices.bounds, matrices.row_bounds])
    rates = solver.rates(contest.guess)
    steps = _SHORTEST_STEP * np.minimum(sizes, whole[1] - whole[0])
    # Leaving these sides costs more than a tie allows, which as a rule leaves only the exact ties.
    held = np.argwhere((np.array([rates, -rates]) * steps > contest.tolerance) & np.isfinite(whole))
    waiting, seen, ceiling = [frozenset(map(tuple, held.tolist()))], set(), None
    while waiting:
        if (face := waiting.pop()) in seen:
            continue
        seen.add(face)
        sides = whole.copy()
        for side, k in face:
            sides[:, k] = whole[side, k]
        solver.load(replace(matrices, bounds=tuple(sides[:, :width]), row_bounds=tuple(sides[:, width:])))
        try:
            vertex = solver.minimise(-contest.truth)
        except SolverFailure:
            continue
        ceiling = vertex if ceiling is None else ceiling
        if contest.truth @ (vertex - tied) <= SOLVER_NOISE * (abs(contest.truth) @ (abs(vertex) + abs(tied))):
            continue
        if contest.guess @ vertex <= contest.limit:
            tied = vertex
        elif len(seen) > _MOST_FACES:
            return ceiling
        elif contest.guess @ solver.minimise(contest.guess) <= contest.limit:
            slack = np.isfinite(sides) & (sides[0] < sides[1]) & (abs(sides - forms @ vertex) > SOLVER_NOISE * sizes)
            waiting += [face | {(side, k)} for side, k in np.argwhere(slack).tolist()]
    return tied
