"""A dense simplex for the one LP that the proof solves most: the cheapest mix of vectors that sums to zero.

It has a few dozen rows, dense columns, and only its prices change. On that shape a full tableau with exact
steepest-edge pricing is several times quicker than a sparse solver. Nothing rests on its accuracy: what it finds
is certified separately.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import dger

from pyomo_spo.data.tables import Array

# The price of missing zero, beside prices of about 1. It keeps the LP feasible, and bounds its multipliers.
_MISS = 1e4
# The right-hand side is shaken by this much, so that no pivot is degenerate.
_SHAKE = 1e-8
# Smaller pivots, gains and shares are rounding noise.
_NOISE = 1e-9


class Tableau:
    """Minimise ``prices · λ`` over ``λ ≥ 0`` with ``Σ λ_i vector_i = 0`` and ``Σ λ_i mass_i = 1``."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        misses = np.eye(size + 1, size)
        self.columns = np.hstack([misses, -misses])
        self.sides = np.zeros((size + 1, 2))
        self.sides[:-1, 0], self.sides[-1] = _SHAKE * random.uniform(-1, 1, size), 1.0
        self.size, self.pivots = size, 0
        self.basis: Array | None = None
        self.table = np.zeros(0)

    def add(self, vectors: Array, mass: float) -> None:
        """Append ``vectors`` (m, size). Call ``refresh`` before solving again."""
        self.columns = np.hstack([self.columns, np.vstack([vectors.T, np.full(len(vectors), mass)])])

    def refresh(self) -> None:
        """Work the tableau out afresh, which clears its rounding errors. Some column must have mass."""
        whole = np.hstack([self.columns, self.sides])
        if self.basis is not None:
            try:
                rows = np.linalg.inv(self.columns[:, self.basis]) @ whole
                if rows[:, -2].min() > -_SHAKE:
                    self.table = np.vstack([rows, np.zeros(whole.shape[1])])
                    return
            except np.linalg.LinAlgError:
                pass
        first = int(self.columns[-1].argmax())
        self.basis = np.r_[np.arange(self.size) + self.size * (self.columns[:-1, first] > self.sides[:-1, 0]), first]
        self.table = np.vstack([np.linalg.inv(self.columns[:, self.basis]) @ whole, np.zeros(whole.shape[1])])

    def solve(self, prices: Array) -> tuple[Array, Array]:
        """The multipliers λ, all zero if no mix was found; and the point that the dual gives."""
        table, basis = self.table, self.basis
        assert basis is not None
        costs = np.r_[np.full(2 * self.size, _MISS), prices, 0.0, 0.0]
        table[-1] = costs - costs[basis] @ table[:-1]
        body, gains, shares = table[:-1, :-2], table[-1, :-2], table[:-1, -2]
        for self.pivots in range(20 * self.size + 20):  # noqa: B020
            slopes = gains / np.sqrt(1 + np.einsum("ij,ij->j", body, body))
            entering = slopes.argmin()
            if slopes[entering] > -_NOISE:
                break
            column = table[:, entering].copy()
            speeds = column[:-1] / np.maximum(shares, 1e-15)
            speeds[column[:-1] < _NOISE] = 0.0
            leaving = speeds.argmax()
            if not speeds[leaving]:
                break
            row = table[leaving] / column[leaving]
            dger(-1.0, row, column, a=table.T, overwrite_a=True)
            table[leaving], basis[leaving] = row, entering
        multipliers = np.zeros(len(gains))
        multipliers[basis] = np.where(table[:-1, -1] > _NOISE, table[:-1, -1], 0.0)
        found = not multipliers[: 2 * self.size].any()
        return found * multipliers[2 * self.size :], gains[: self.size] - _MISS
