"""The compiled simplex method on one stack of programs: its arrays, and good bases to start from."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pyomo_spo import kernels
from pyomo_spo.clock import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, floats, indices
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, AT_UPPER, BASIC, SOLVED, UNKNOWN, allocate
from pyomo_spo.problem.deciders.batches import batches
from pyomo_spo.problem.deciders.oracle.programs import Programs
from pyomo_spo.problem.deciders.oracle.stack import Stack
from pyomo_spo.problem.matrices import Matrices

# A dense tableau pays up to this many entries, and for at least this many samples without a basis.
_TABLEAU_ENTRIES, _TABLEAU_SAMPLES = 1_000_000, 24
# It is made afresh for each run of this many samples, so that its rounding does not add up.
_TABLEAU_RUN = 256
# For fewer programs, loading the kernel takes longer than HiGHS does.
_FEW_LPS, _FEW_MILPS = 200, 50
# The work allowed for finding a decision, and for breaking the ties of a large LP: milliseconds, and some seconds.
_QUICK, _PATIENT = 3e6, 3e9


class Requests(NamedTuple):
    """M samples, as the kernel takes them. It overwrites the last three."""

    places: Array
    """Each one's program in the stack."""
    costs: Array
    second: Array
    bases: Array
    decisions: Array
    """In the stack's units: at first any decision of the sample, or NaN."""
    outcomes: Array

    @classmethod
    def blank(cls, stack: Stack, places: Array) -> Requests:
        """With no costs and no starts."""
        count, (costs, width) = len(places), stack.outline.usage.shape
        nothing, bases = np.zeros((count, costs)), np.zeros((count, stack.bounds.shape[2]), np.int8)
        return cls(places, nothing, nothing, bases, np.full((count, width), np.nan), np.zeros(count, np.int8))


class CompiledSolver:
    """For one thread, and for programs with the sparsity of ``outline``."""

    def __init__(self, outline: Matrices) -> None:
        self._simplex, self._tree = map(tuple, allocate(outline.rows, outline.integer))

    def solve(self, stack: Stack, requests: Requests, waiting: Array, tie: int, budget: float) -> int:
        """Solve some of the rows ``waiting``, each within a ``budget`` of work. Returns how many were tried."""
        return kernels.solve_samples(
            self._simplex, self._tree, stack.arrays, tuple(requests), waiting, tie, float(budget)
        )


def surely_feasible(programs: Programs) -> Array:
    """Flags on the ``programs`` in which the kernel quickly finds a decision. It is not asked about a few."""
    flags, outline = np.zeros(len(programs), dtype=bool), programs.outline
    if len(programs) < (_FEW_MILPS if outline.integer.any() else _FEW_LPS):
        return flags
    solver = CompiledSolver(outline)
    for batch in batches(len(programs), sum(outline.rows.shape)):
        own = np.arange(len(programs))[batch]
        for rows, stack, places in programs.stacks(own):
            if stack is None:
                continue
            requests, waiting = Requests.blank(stack, places), np.arange(len(rows))
            stack = replace(stack, known=np.zeros_like(stack.known[:1]))
            while len(waiting):
                enforced().check()
                waiting = waiting[solver.solve(stack, requests, waiting, ANY_TIE, _QUICK) :]
            in_order: Array = np.asarray((stack.bounds[:, 0] <= stack.bounds[:, 1]).all(axis=1))
            solved = np.flatnonzero((requests.outcomes == SOLVED) & in_order[places % len(in_order)])
            flags[own[rows[solved]]] = ~stack.missed(places[solved], requests.decisions[solved] * stack.units)
    return flags


def largest_usage(matrices: Matrices, face: Array, point: Array, basic: Array) -> Array | None:
    """The vertex with the lexicographically largest usage within an LP's sides ``face``, or None if the kernel fails.

    It starts from the vertex ``point``, whose basic quantities are ``basic``.
    """
    width = len(point)
    held = replace(matrices, bounds=tuple(face[:, :width]), row_bounds=tuple(face[:, width:]), known=0 * point)
    stack, values = Stack.of(held), np.r_[point, -(matrices.rows @ point)]
    requests, (lower, upper) = Requests.blank(stack, np.zeros(1, dtype=np.int64)), stack.bounds[0]
    requests.bases[0] = np.where(values - lower <= upper - values, AT_LOWER, AT_UPPER)
    requests.bases[0, basic] = BASIC
    CompiledSolver(held).solve(stack, requests, np.arange(1), LARGEST_USAGE, _PATIENT)
    return requests.decisions[0] if requests.outcomes[0] == SOLVED else None


def wants_tableau(stack: Stack, bases: Array) -> bool:
    """Whether ``guess_bases`` would save time on samples that have ``bases``."""
    count, width = stack.outline.rows.shape
    small = stack.is_one_polytope and 0 < count * (count + width) <= _TABLEAU_ENTRIES
    return small and int(np.count_nonzero(bases[:, 0] == UNKNOWN)) >= _TABLEAU_SAMPLES


def guess_bases(stack: Stack, costs: Array, start: Array) -> Array:
    """(M, quantities) bases that are optimal for ``costs`` (M, d) as a rule, from the feasible basis ``start``."""
    outline, (lower, upper) = stack.outline, stack.bounds[0]
    columns = np.hstack([stack.first.rows.toarray(), np.eye(outline.rows.shape[0])])
    usage = sparse.csr_array((stack.usage[0], outline.usage.indices, outline.usage.indptr), shape=outline.usage.shape)
    basic, at = start == BASIC, np.where(start == AT_LOWER, lower, upper)
    moving = ~basic & (lower < upper) & np.isfinite(at)
    values = np.where(basic | np.isinf(at), 0.0, at)
    solved = -np.linalg.solve(columns[:, basic], np.column_stack([columns @ values, columns[:, moving]]))
    values[basic], tableau = solved[:, 0], floats(np.vstack([solved[:, 1:], np.zeros((2, moving.sum()))]))
    members, room = indices(np.r_[np.flatnonzero(basic), np.flatnonzero(moving)]), indices(np.zeros(len(solved) + 1))
    objectives, bases = floats(costs @ usage + stack.known[0]), np.tile(start, (len(costs), 1))
    objectives /= abs(objectives).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    for begin in range(0, len(costs), _TABLEAU_RUN):
        enforced().check()
        run = slice(begin, begin + _TABLEAU_RUN)
        fresh = tableau.copy(), members.copy(), values.copy()
        kernels.walk_to_optima(*fresh, stack.bounds[0], objectives[run], bases[run], room)
    return bases
