"""The search for the worst tied decision, where one that only just fails to tie may hide it.

Perturbing the predicted objective by the observed one finds only decisions on the convex hull of the points
(predicted value, observed value). The worst exact tie is on it, but a decision within the tie tolerance can lie
under the chord to one just beyond it. These searches branch instead.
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
_MAX_FACES = 2000
# Likewise for boxes on the integers, each of which takes a MILP.
_MAX_BOXES = 50
# Under a row on the gap, continuous variables slide off their vertex. Up to this share of the loss, that is no tie.
_SLIDE = 1e-4


@dataclass(frozen=True)
class TieSearch:
    """The problem: maximise ``observed · x`` over vertices with ``predicted · x ≤ limit``. Both are (variables,)."""

    predicted: Array
    observed: Array
    limit: float
    tolerance: float
    """By how much ``limit`` exceeds the least predicted value."""
    size: float
    """The largest value of a variable in the decisions seen."""


def worst_near_tie(matrices: Matrices, search: TieSearch, tied: Array) -> Array:
    """A decision that loses at least as much as any tie does, given one that is ``tied``."""
    return (_worst_assignment if matrices.integer.any() else _worst_vertex)(matrices, search, tied)


def _worst_assignment(matrices: Matrices, search: TieSearch, tied: Array) -> Array:
    """For a MILP: solve with the limit as a row. Exclude integer assignments that won only by leaving a vertex."""
    factor = SCALE / abs(search.predicted).max()
    rows = sparse.csr_array(sparse.vstack([matrices.rows, sparse.csr_array(factor * search.predicted[None])]))
    sides = np.r_[matrices.row_bounds[0], -np.inf], np.r_[matrices.row_bounds[1], factor * search.limit]
    limited = replace(matrices, rows=rows, row_bounds=sides)
    # The row's coefficients span nine orders of magnitude, and presolve then cuts off decisions that satisfy it.
    solver, slide = VertexSolver(limited, presolve=False), _SLIDE * search.size * abs(search.observed).max()
    waiting, ceiling = [np.array(matrices.bounds)], None
    for _ in range(_MAX_BOXES):
        if not waiting:
            return tied
        box = waiting.pop()
        solver.load(replace(limited, bounds=tuple(box)))
        try:
            found = solver.minimise(-search.observed)
        except SolverFailure:
            continue
        if search.observed @ (found - tied) <= 0:
            continue
        if matrices.integer.all():
            return found
        ceiling = found if ceiling is None else ceiling
        fixed = tuple(np.where(matrices.integer, found, matrices.bounds))
        tied = _worst_vertex(replace(matrices, bounds=fixed, integer=np.zeros_like(matrices.integer)), search, tied)
        if search.observed @ (found - tied) > slide:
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


def _worst_vertex(matrices: Matrices, search: TieSearch, tied: Array) -> Array:
    """For an LP: branch over faces. Every other vertex is tight on some side that is slack at the one found."""
    solver, width = VertexSolver(matrices), len(tied)
    forms = sparse.csr_array(sparse.vstack([sparse.eye(width), matrices.rows]))
    sizes = search.size * abs(forms).sum(axis=1)
    all_sides = np.hstack([matrices.bounds, matrices.row_bounds])
    rates = solver.reduced_costs(search.predicted)
    steps = _SHORTEST_STEP * np.minimum(sizes, all_sides[1] - all_sides[0])
    # Leaving these sides costs more than a tie allows, which as a rule leaves only the exact ties.
    held = np.argwhere((np.array([rates, -rates]) * steps > search.tolerance) & np.isfinite(all_sides))
    waiting, seen, ceiling = [frozenset(map(tuple, held.tolist()))], set(), None
    while waiting:
        if (face := waiting.pop()) in seen:
            continue
        seen.add(face)
        sides = all_sides.copy()
        for side, k in face:
            sides[:, k] = all_sides[side, k]
        solver.load(replace(matrices, bounds=tuple(sides[:, :width]), row_bounds=tuple(sides[:, width:])))
        try:
            vertex = solver.minimise(-search.observed)
        except SolverFailure:
            continue
        ceiling = vertex if ceiling is None else ceiling
        if search.observed @ (vertex - tied) <= SOLVER_NOISE * (abs(search.observed) @ (abs(vertex) + abs(tied))):
            continue
        if search.predicted @ vertex <= search.limit:
            tied = vertex
        elif len(seen) > _MAX_FACES:
            return ceiling
        elif search.predicted @ solver.minimise(search.predicted) <= search.limit:
            slack = np.isfinite(sides) & (sides[0] < sides[1]) & (abs(sides - forms @ vertex) > SOLVER_NOISE * sizes)
            waiting += [face | {(side, k)} for side, k in np.argwhere(slack).tolist()]
    return tied
