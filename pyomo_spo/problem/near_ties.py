"""The worst tie, where a decision that only just fails to tie may hide it.

Mixing a little of the observed objective into the predicted one finds only decisions on the convex hull of
(gap, loss). That holds the worst exact tie, but a decision within the tie tolerance can lie under the chord to one
just beyond it. These searches do not mix.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE
from pyomo_spo.problem.vertices import SCALE, SolverFailure, VertexSolver
from pyomo_spo.tables import Array

# A vertex that leaves a bound is taken to leave it by at least this share of the decisions' size.
_SHORTEST_STEP = 1e-3
# After this many faces the search settles for the most that any near-tie could lose.
_MOST_FACES = 2000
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
    if not matrices.integer.any():
        return _worst_vertex(matrices, contest, tied)
    factor = SCALE / abs(contest.guess).max()
    rows = sparse.csr_array(sparse.vstack([matrices.rows, sparse.csr_array(factor * contest.guess[None])]))
    sides = np.r_[matrices.row_bounds[0], -np.inf], np.r_[matrices.row_bounds[1], factor * contest.limit]
    try:
        found = VertexSolver(replace(matrices, rows=rows, row_bounds=sides)).minimise(-contest.truth)
        if not matrices.integer.all():
            lower, upper = np.where(matrices.integer, found, matrices.bounds)
            fixed = replace(matrices, bounds=(lower, upper), integer=np.zeros(len(found), dtype=bool))
            vertex = _worst_vertex(fixed, contest, tied)
            if contest.truth @ (found - vertex) <= _SLIDE * contest.size * abs(contest.truth).max():
                return vertex
    except SolverFailure:
        # The row leaves hardly more room than the solver's own tolerance.
        return tied
    return found if contest.truth @ (found - tied) > 0 else tied


def _worst_vertex(matrices: Matrices, contest: Contest, tied: Array) -> Array:
    """Branch over the faces of an LP: every vertex but the one found is on a side which that one is not on."""
    solver, width = VertexSolver(matrices), len(tied)
    forms = sparse.csr_array(sparse.vstack([sparse.eye(width), matrices.rows]))
    sizes = contest.size * abs(forms).sum(axis=1)
    whole = np.hstack([matrices.bounds, matrices.row_bounds])
    rates = solver.rates(contest.guess)
    steps = _SHORTEST_STEP * np.minimum(sizes, whole[1] - whole[0])
    # Leaving these sides costs more than a tie allows, which as a rule leaves only the exact ties.
    held = np.argwhere(np.array([rates, -rates]) * steps > contest.tolerance)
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
