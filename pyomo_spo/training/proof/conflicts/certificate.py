"""Proof that a set of rows cannot all hold.

Rows a_i·x > 0, and inequalities w_j·x ≥ 0, have no common solution if positive multiples of them sum to zero
(Motzkin). An LP only suggests such a set. It is believed once the multipliers are shown to exist for the exact
data: by a perturbation bound where the rows' structure forces a dependence, and otherwise in whole numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.training.proof.conflicts.literals import Literals, PerSampleLiterals, whole_numbers

# Elimination in whole numbers takes about the cube of the row count; past this a conflict is left unused.
_EXACT_ROWS = 64


def _eliminate(matrix: Array) -> tuple[Array, list[int]]:
    """Fraction-free echelon form of a matrix of Python integers, and its pivot columns."""
    matrix, pivots, previous = matrix.copy(), list[int](), 1
    for column in range(matrix.shape[1]):
        top = len(pivots)
        nonzero = np.flatnonzero(matrix[top:, column])
        if not len(nonzero):
            continue
        matrix[[top, top + nonzero[0]]] = matrix[[top + nonzero[0], top]]
        pivot, below = matrix[top, column], matrix[top + 1 :, column:]
        below[:] = (below * pivot - np.outer(below[:, 0], matrix[top, column:])) // previous
        pivots.append(column)
        previous = pivot
    return matrix, pivots


def exact_multipliers(rows: Sequence[Sequence[Fraction | int]]) -> list[Fraction] | None:
    """Multipliers, none negative and not all zero, under which ``rows`` sum to zero; None if none are found."""
    whole = [whole_numbers(column) for column in np.array(rows, dtype=object).T if column.any()]
    echelon, pivots = _eliminate(np.array(whole, dtype=object).reshape(len(whole), len(rows)))
    for free in sorted(set(range(len(rows))) - set(pivots)):
        multipliers: Array = np.zeros(len(rows), dtype=object)
        # With the last pivot, a determinant, in the free place, every division below is exact.
        multipliers[free] = abs(echelon[len(pivots) - 1, pivots[-1]]) if pivots else 1
        for row, column in reversed(list(enumerate(pivots))):
            multipliers[column] = -(echelon[row] @ multipliers) // echelon[row, column]
        if min(multipliers) >= 0:
            return [Fraction(value) for value in multipliers]
    return None


class Certifier:
    """Checks conflicts among the literals of one instance."""

    def __init__(self, literals: Literals | PerSampleLiterals) -> None:
        self.literals, self.instance = literals, literals.instance
        self._ranks: dict[frozenset[int], tuple[int, bool]] = {}
        self.work = 0.0

    def certify(self, rows: Array, inequalities: Array) -> Array | None:
        """Those of the literals ``rows`` (3, m) that provably conflict, given the ``inequalities`` (by number)."""
        count = rows.shape[1] + len(inequalities)
        if not rows.shape[1]:
            return None
        vectors, errors = self.unit_rows(rows)
        vectors = np.vstack([vectors, self.instance.space.inequalities[inequalities]])
        errors = np.r_[errors, np.zeros(len(inequalities))]
        self.work += 2e-4
        sure = self.have_sure_signs(floats(vectors), errors, indices([0, count]), indices(np.arange(count)))[0]
        if sure and self.are_dependent(rows, inequalities):
            return rows
        if count > _EXACT_ROWS:
            return None
        self.work += 1e-4 * count + 5e-7 * count**3
        directions = [self.literals.exact(*literal) for literal in rows.T.tolist()]
        multipliers = exact_multipliers(self.instance.space.exact_rows(rows[0].tolist(), directions, inequalities))
        if multipliers is None:
            return None
        used = np.array(multipliers[: rows.shape[1]]) > 0
        return rows[:, used] if used.any() else None

    def unit_rows(self, rows: Array) -> tuple[Array, Array]:
        """The literals' (m, size) vectors at unit length, and bounds on their errors. A zero's error is infinite."""
        instance, space = self.instance, self.instance.space
        vectors = instance.rows(*rows)
        lengths = np.linalg.norm(vectors, axis=1)
        errors = sum(
            abs(usage).sum(axis=1) * space.error[rows[0]] + ROUNDING * space.amplification * abs(known)
            for usage, known in (instance.images(rows[0], decisions) for decisions in rows[1:])
        )
        divisors = np.where(lengths > 0, lengths, 1.0)
        return vectors / divisors[:, None], np.where(lengths > 0, errors / divisors, np.inf)

    def have_sure_signs(self, vectors: Array, errors: Array, starts: Array, sets: Array) -> Array:
        """Flags on the sets of ``vectors`` that conflict if their exact values are dependent."""
        size, sure = vectors.shape[1], np.zeros(len(starts) - 1, dtype=bool)
        rounding, room = ROUNDING * self.instance.space.amplification, np.empty((2, size + 2, size + 1))
        kernels.check_signs(vectors, errors, starts, sets, rounding, room, sure)
        self.work += 1e-5 + 2e-8 * len(sets) * size
        return sure

    def are_dependent(self, rows: Array, inequalities: Array) -> bool:
        """Whether the structure of these literals and inequalities makes their exact vectors dependent."""
        space, count = self.instance.space, rows.shape[1] + len(inequalities)
        if count > space.size:
            return True
        self.work += 3e-6 * count
        strict = space.strict and len(space.inequalities) - 1 in inequalities
        other_inequalities = len(inequalities) - 1 if strict else len(inequalities)
        return count > self.rank_bound(rows, len(set(rows[0].tolist())), strict=strict) + other_inequalities

    def rank_bound(self, rows: Array, samples: int, *, strict: bool = False) -> int:
        """The largest rank of literals along the lines of ``rows``, on so many ``samples``.

        With ``strict``, they include the inequality that keeps the multiplier of the known terms positive.
        """
        space = self.instance.space
        lines = {self.literals.line(*literal): literal for literal in rows.T.tolist()}
        key = frozenset(lines)
        if key not in self._ranks:
            pivots = space.coordinates.span.pivots
            directions = np.array([self.literals.exact(*literal)[[*pivots, -1]] for literal in lines.values()])
            columns = _eliminate(directions)[1]
            # Known terms that follow from the usage are as good as a shift of all samples' costs.
            known_add_rank = len(pivots) in columns
            known = known_add_rank if space.coordinates.has_levels else bool(directions[:, -1].any())
            usage_rank = sum(column < len(pivots) for column in columns)
            self._ranks[key] = usage_rank, known and space.has_known_terms
            self.work += 5e-5 + 2e-7 * directions.size * len(pivots)
        rank, known = self._ranks[key]
        return space.coordinates.rank_bound(samples, rank) + (1 if strict or known else 0)
