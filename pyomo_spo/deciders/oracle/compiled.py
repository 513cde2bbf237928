"""The compiled simplex method on one stack of programs."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.oracle.programs import Programs
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, AT_UPPER, BASIC, SOLVED, allocate
from pyomo_spo.lp.matrices import Matrices

QUANTITY_WORK = 2e-7
"""The work units of a warm solve for each row and variable."""

# For fewer programs, loading the kernel takes longer than HiGHS does.
_FEW_LPS, _FEW_MILPS = 200, 50
# The work allowed for finding a decision, for one large MILP, and for breaking the ties of a large LP.
_QUICK, _LONG, _PATIENT = 3e6, 4e8, 3e9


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
        count = len(places)
        costs, width = stack.outline.usage.shape
        nothing, bases = np.zeros((count, costs)), np.zeros((count, stack.bounds.shape[2]), np.int8)
        return cls(places, nothing, nothing, bases, np.full((count, width), np.nan), np.zeros(count, np.int8))


class CompiledSolver:
    """For one thread, and for programs with the sparsity of ``outline``."""

    def __init__(self, outline: Matrices) -> None:
        simplex, tree = allocate(outline.rows, outline.integer)
        self._simplex, self._tree = tuple(simplex), tuple(tree) if outline.integer.any() else None

    def solve(self, stack: Stack, requests: Requests, waiting: Array, tie: int, work_limit: float) -> int:
        """Solve some of the rows ``waiting``, each within the ``work_limit``. Returns how many were tried."""
        dual = None if self._tree is None and stack.starts_feasible else True
        return kernels.solve_samples(
            self._simplex, self._tree, dual, stack.arrays, tuple(requests), waiting, tie, float(work_limit)
        )


def surely_feasible(programs: Programs) -> Array:
    """Flags on the ``programs`` in which the kernel quickly finds a decision. It is not asked about a few."""
    flags, outline = np.zeros(len(programs), dtype=bool), programs.outline
    if len(programs) < (_FEW_MILPS if outline.integer.any() else _FEW_LPS):
        return flags
    solver = CompiledSolver(outline)
    for batch in batches(len(programs), sum(outline.rows.shape)):
        some = np.arange(len(programs))[batch]
        for rows, stack, places in programs.stacks(some):
            if stack is None:
                continue
            requests, waiting = Requests.blank(stack, places), np.arange(len(rows))
            stack = replace(stack, known=np.zeros_like(stack.known[:1]))
            while len(waiting):
                enforced().check()
                waiting = waiting[solver.solve(stack, requests, waiting, ANY_TIE, _QUICK) :]
            in_order: Array = np.asarray((stack.bounds[:, 0] <= stack.bounds[:, 1]).all(axis=1))
            solved = np.flatnonzero((requests.outcomes == SOLVED) & in_order[places % len(in_order)])
            flags[some[rows[solved]]] = ~stack.missed(places[solved], requests.decisions[solved] * stack.units)
    return flags


def optimum(matrices: Matrices) -> Array | None:
    """That of the known terms, if the kernel finds it within about half a second."""
    if (stack := Programs(matrices).stack_of(0)) is None:
        return None
    requests, first = Requests.blank(stack, np.zeros(1, dtype=np.int64)), np.arange(1)
    CompiledSolver(matrices).solve(stack, requests, first, ANY_TIE, _LONG)
    decisions = requests.decisions * stack.units
    return decisions[0] if requests.outcomes[0] == SOLVED and not stack.missed(first, decisions).any() else None


def largest_usage(matrices: Matrices, face: Array, point: Array, basic: Array) -> Array | None:
    """The vertex with the lexicographically largest usage within an LP's sides ``face``, or None if the kernel fails.

    It starts from the vertex ``point``, whose basic quantities are ``basic``.
    """
    width = len(point)
    on_face = replace(matrices, bounds=tuple(face[:, :width]), row_bounds=tuple(face[:, width:]), known=0 * point)
    stack, values = Stack.of(on_face), np.r_[point, -(matrices.rows @ point)]
    requests, (lower, upper) = Requests.blank(stack, np.zeros(1, dtype=np.int64)), stack.bounds[0]
    requests.bases[0] = np.where(values - lower <= upper - values, AT_LOWER, AT_UPPER)
    requests.bases[0, basic] = BASIC
    CompiledSolver(on_face).solve(stack, requests, np.arange(1), LARGEST_USAGE, _PATIENT)
    return requests.decisions[0] if requests.outcomes[0] == SOLVED else None
