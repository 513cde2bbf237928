"""Find out quickly that a lower level has too many decisions to enumerate, where deriving them would fail only slowly.

A solver draws decisions at random costs. Out of K decisions, M draws repeat about M² / 2K times if all are equally
likely, and more often otherwise. So draws that hardly repeat show that K is large, long before K are drawn.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import pdtr

from pyomo_spo.casetree.derivation import independent_parts
from pyomo_spo.casetree.limits import MAX_CASES, WorkLimit
from pyomo_spo.casetree.simplex import Infeasible, Unbounded
from pyomo_spo.core.budget import Budget, now
from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.deciders.routes import in_time
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program

# Parts with up to this many variables or costs are left to the derivation, which is quick on them.
_FEW_VARIABLES, _FEW_COSTS = 10, 3
# The chance that a part which could be enumerated is taken for one that cannot.
_CHANCE = 1e-6
# Drawing ends after this many repeats, once they are this share of the draws: for an LP, and for a MILP.
_REPEATS, _PATIENCE, _SHORT_PATIENCE = 8, (0.8, 0.5), 1 / 3
# The size of random costs beside the known terms, as a range of powers of ten.
_ANY_SIZE, _LARGE = (-1.5, 1.0), (1.0, 1.0)
# A search for integers takes about as long as this many LPs.
_TRIES_PER_DRAW = 15
# Decisions that agree to this many binary digits of the largest quantity are one.
_DIGITS = 16
# The seconds that the draws may take: at first, and for each one more.
_FIRST_SECONDS, _DRAW_SECONDS = 0.3, 0.02
# With few entries, only a busy machine would be that slow.
_FEW_ENTRIES, _PATIENT_SECONDS = 500, 10.0
_REMEDY = "Use formulation='auto', or `spo.fit`."


def _random_costs(matrices: Matrices, powers: tuple[float, float] = _ANY_SIZE) -> Iterator[Array]:
    random, sizes = np.random.default_rng(0), np.asarray(matrices.usage_sizes.max(axis=1).todense()).ravel()
    spread = (abs(matrices.known).max() or 1.0) / np.where(sizes > 0, sizes, 1.0)
    while True:
        # Some decisions need costs about as large as the known terms, and some need costs that are nearly alike.
        size, common = 10 ** random.uniform(*powers), random.choice([0, 0, 3]) * random.normal()
        yield size * spread * (common + random.normal(size=len(spread)))


def _draws(matrices: Matrices, costs: Iterator[Array]) -> Iterator[Array]:
    """The optima at ``costs``. Raises TooLargeError where even a solver is slow, since a derivation is far slower."""
    solver, begun = VertexSolver(matrices), now()
    first = _FIRST_SECONDS if matrices.rows.nnz > _FEW_ENTRIES else _PATIENT_SECONDS
    for count, each in enumerate(costs):
        allowed = Budget(first + count * _DRAW_SECONDS, begun)
        if (decision := in_time(partial(solver.best, each), allowed)) is None:
            raise TooLargeError(f"The model takes a solver too long for its decisions to be enumerated. {_REMEDY}")
        yield decision


def _easy_draws(matrices: Matrices) -> Iterator[Array]:
    """The optima of the relaxation that happen to be whole, for as long as they are not rare."""
    relaxed, found = replace(matrices, integer=np.zeros_like(matrices.integer)), 0
    for tries, decision in enumerate(_draws(relaxed, _random_costs(matrices))):
        if tries > _TRIES_PER_DRAW * (found + 2):
            return
        if abs(decision - decision.round())[matrices.integer].max() <= SOLVER_NOISE * abs(decision).max():
            found += 1
            yield decision


def _hardly_repeat(draws: Iterable[Array], matrices: Matrices, most: int, patience: float) -> bool:
    """Whether the ``draws`` show that there are more than ``most`` decisions."""
    seen = set[tuple[int, bytes]]()
    for count, decision in enumerate(draws, start=1):
        usage = matrices.usage @ decision
        exponent = np.frexp(1.01 * abs(usage).max())[1]
        seen.add((exponent, (np.ldexp(usage, _DIGITS - exponent).round() + 0.0).tobytes()))
        repeats, expected = count - len(seen), count - most * (1 - (1 - 1 / most) ** count)
        if len(seen) > most or pdtr(repeats, max(expected, 0.0)) < _CHANCE:
            return True
        if repeats >= max(_REPEATS, patience * count):
            break
    return False


def _has_more_than(most: int, part: Program) -> bool:
    matrices = Matrices.of(part)
    if matrices.integer.any() and _hardly_repeat(_easy_draws(matrices), matrices, most, _PATIENCE[1]):
        return True
    patience = _PATIENCE[bool(matrices.integer.any())]
    # Small costs often leave the decision to the known terms, and so repeat. Large ones get a short turn first.
    turns = [(_LARGE, _SHORT_PATIENCE), (_ANY_SIZE, patience)] if matrices.known.any() else [(_ANY_SIZE, patience)]
    return any(
        _hardly_repeat(_draws(matrices, _random_costs(matrices, powers)), matrices, most, share)
        for powers, share in turns
    )


def _most_linked_costs(matrices: Matrices) -> int:
    """The most costs in one part. Unless they all but move together, it has more decisions than that."""
    free = np.flatnonzero(matrices.bounds[0] < matrices.bounds[1])
    # In older versions of SciPy these share their indices with their source, and dropping the zeros would spoil it.
    positive, negative = matrices.rows.copy().maximum(0), matrices.rows.copy().minimum(0)
    lower, upper = matrices.bounds
    positive.eliminate_zeros()
    negative.eliminate_zeros()
    least, most = positive @ lower + negative @ upper, positive @ upper + negative @ lower
    may_bind = np.flatnonzero((least < matrices.row_bounds[0]) | (most > matrices.row_bounds[1]))
    rows, usage = matrices.rows[may_bind][:, free], sparse.coo_array(matrices.usage[:, free])
    parts = (
        connected_components(sparse.bmat([[None, rows.T], [rows, None]]))[1] if rows.shape[0] else np.arange(len(free))
    )
    return int(np.bincount(np.unique([parts[usage.col], usage.row], axis=1)[0]).max(initial=0))


def too_many(decider: LinearDecider, fits: Callable[[int], bool]) -> int:
    """The least count of decisions that no longer ``fits``, if a part of the first sample has that many; else 0.

    Raises TooLargeError if it has more than ``max_cases``.
    """
    max_cases = decider.max_cases
    if len(decider.variables) <= _FEW_VARIABLES:
        return 0
    WorkLimit(0.0, max(max_cases, MAX_CASES)).check_cases(_most_linked_costs(decider.matrices(0)))
    most = max(bisect.bisect(range(1, max_cases + 1), False, key=lambda count: not fits(count)), 1)
    # Only the derivation can mend rows that rounding has crossed, or say what is wrong.
    with suppress(Infeasible, Unbounded, SolverFailure):
        for part in independent_parts(decider.program(0), max_cases):
            if len(part.variables) > _FEW_VARIABLES and len(part.costs) > _FEW_COSTS and _has_more_than(most, part):
                WorkLimit(0.0, max_cases).check_cases(most + 1)
                return most + 1
    return 0
