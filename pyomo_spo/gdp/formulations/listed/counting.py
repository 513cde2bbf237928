"""Find out quickly that a lower level has too many decisions to list, where deriving them would fail only slowly.

A solver draws decisions at random costs. Out of K decisions, M draws repeat about M² / 2K times if all are equally
likely, and more often otherwise. So draws that hardly repeat show that K is large, long before K are drawn.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.special import pdtr

from pyomo_spo.casetree import Program
from pyomo_spo.casetree.budget import Budget
from pyomo_spo.casetree.derivation import independent_parts
from pyomo_spo.casetree.simplex import Infeasible, Unbounded
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.problem.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.problem.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.problem.matrices import Matrices

# Parts with up to this many variables or costs are left to the derivation, which is quick on them.
_FEW_VARIABLES, _FEW_COSTS = 10, 3
# The chance that a part which could be listed is taken for one that cannot.
_CHANCE = 1e-6
# Drawing ends once this many draws, and a third of all, were repeats.
_REPEATS = 8
# Decisions that agree to this many binary digits of the largest quantity are one.
_DIGITS = 16


def _has_more_than(most: int, part: Program) -> bool:
    matrices, random, seen = Matrices.of(part), np.random.default_rng(0), set[tuple[int, bytes]]()
    solver, sizes = VertexSolver(matrices), np.asarray(matrices.usage_sizes.max(axis=1).todense()).ravel()
    # Large enough that known terms do not settle the decision.
    spread = 10 * (abs(matrices.known).max() or 1.0) / np.where(sizes > 0, sizes, 1.0)
    draws = 0
    while (repeats := draws - len(seen)) < max(_REPEATS, draws / 3):
        expected = draws - most * (1 - (1 - 1 / most) ** draws)
        if len(seen) > most or pdtr(repeats, max(expected, 0.0)) < _CHANCE:
            return True
        usage = matrices.usage @ solver.best(spread * random.normal(size=len(spread)))
        exponent = np.frexp(1.01 * abs(usage).max())[1]
        seen.add((exponent, (np.ldexp(usage, _DIGITS - exponent).round() + 0.0).tobytes()))
        draws += 1
    return False


def too_many(decider: Decider, fits: Callable[[int], bool]) -> int:
    """The least count of decisions that no longer ``fits``, if a part of the first sample has that many; else 0.

    Raises TooLargeError if it has more than ``max_cases``.
    """
    max_cases = decider.max_cases
    if len(decider.variables) <= _FEW_VARIABLES:
        return 0
    most = max(bisect.bisect(range(1, max_cases + 1), False, key=lambda count: not fits(count)), 1)
    # Only the derivation can mend rows that rounding has crossed, or say what is wrong.
    with suppress(Infeasible, Unbounded, SolverFailure):
        for part in independent_parts(decider.program(0), max_cases):
            if len(part.variables) > _FEW_VARIABLES and len(part.costs) > _FEW_COSTS and _has_more_than(most, part):
                Budget(0.0, max_cases).check_cases(most + 1)
                return most + 1
    return 0
