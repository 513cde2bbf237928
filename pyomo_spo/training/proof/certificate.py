"""Proof that a set of rows cannot all hold.

Rows a_i·x > 0, and walls w_j·x ≥ 0, have no common solution if positive multiples of them sum to zero
(Motzkin). An LP only suggests such a set. It is believed once the multipliers are shown to exist for the exact
data: by a perturbation bound where the rows' structure forces a dependence, and otherwise in whole numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.ties import ROUNDING
from pyomo_spo.training.proof.literals import Literals, PerSampleLiterals, whole_numbers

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
        self._ranks: dict[frozenset[int], int] = {}
        self.work = 0.0

    def certify(self, rows: Array, walls: Array) -> Array | None:
        """Those of the literals ``rows`` (3, m) that provably conflict, given the ``walls`` (by number)."""
        if not rows.shape[1]:
            return None
        if self._robust(rows, walls):
            return rows
        count = rows.shape[1] + len(walls)
        if count > _EXACT_ROWS:
            return None
        self.work += 5e-4 * count + 5e-7 * count**3
        directions = [self.literals.exact(*literal) for literal in rows.T.tolist()]
        multipliers = exact_multipliers(self.instance.space.exact_rows(rows[0].tolist(), directions, walls))
        if multipliers is None:
            return None
        used = np.array(multipliers[: rows.shape[1]]) > 0
        return rows[:, used] if used.any() else None

    def _rank_bound(self, rows: Array, walls: Array) -> int:
        space = self.instance.space
        pairs = {self.literals.direction(*literal): literal for literal in rows.T.tolist()}
        key = frozenset(pairs)
        if key not in self._ranks:
            pivots = space.coordinates.span.pivots
            directions = np.array([self.literals.exact(*pair)[pivots] for pair in pairs.values()])
            self._ranks[key] = len(_eliminate(directions)[1])
            self.work += 2e-7 * directions.size * len(pivots)
        own, other = (self.instance.images(rows[0], decisions)[1] for decisions in rows[1:])
        # The strict wall is the multiplier itself, so with known terms it adds no rank beyond theirs.
        strict = space.strict and len(space.walls) - 1 in walls
        multiplier = strict or (space.anchored and bool((own != other).any()))
        deciding = space.coordinates.rank_bound(len(set(rows[0].tolist())), self._ranks[key])
        return deciding + multiplier + len(walls) - strict

    def _robust(self, rows: Array, walls: Array) -> bool:
        """Whether the exact rows must be dependent, and rounding cannot change the signs of that dependence."""
        instance, space = self.instance, self.instance.space
        vectors = instance.rows(*rows)
        lengths = np.linalg.norm(vectors, axis=1)
        count = len(vectors) + len(walls)
        if count < 2 or count > space.size + 1 or not lengths.all():
            return False
        if count <= space.size and count <= self._rank_bound(rows, walls):
            return False
        rounding = ROUNDING * space.amplification
        errors = sum(
            abs(usage).sum(axis=1) * space.error[rows[0]] + rounding * abs(known)
            for usage, known in (instance.images(rows[0], decisions) for decisions in rows[1:])
        )
        matrix = np.vstack([vectors / lengths[:, None], space.walls[walls]])
        error = 2 * np.linalg.norm(errors / lengths) + rounding * count * space.size
        left, singular, _ = np.linalg.svd(matrix)
        multipliers = left[:, -1] * np.sign(left[:, -1].sum())
        separation = singular[count - 2] - error
        residual = np.linalg.norm(multipliers @ matrix) + error
        return bool(separation > 0 and multipliers.min() * separation > 2 * residual)
