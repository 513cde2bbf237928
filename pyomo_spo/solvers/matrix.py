"""A mixed-integer linear program as arrays: the one form that every adapter takes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

# Twice the loosest tolerance that a solver works to (GLPK's integrality, which cannot be set). It tells
# solutions from fractional points and from garbage, and refuses nothing that a solver rightly accepts.
_SOLVER_TOLERANCE = 2e-5
# A start must meet the tightest tolerance, so that it never beats a solver's optimum by violating a row.
_START_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Rows:
    """The constraints ``lower <= coefficients @ x <= upper``, each with a finite side.

    Attributes
    ----------
    coefficients : csr_array of shape (rows, columns)
    lower, upper : ndarray of shape (rows,)
    """

    coefficients: sparse.csr_array
    lower: np.ndarray
    upper: np.ndarray

    def terms(self, row: int) -> tuple[list[int], list[float]]:
        """Return one row's columns and their coefficients."""
        span = slice(*self.coefficients.indptr[row : row + 2])
        return self.coefficients.indices[span].tolist(), self.coefficients.data[span].tolist()

    def select(self, chosen: np.ndarray) -> "Rows":
        """Keep the rows that a mask of shape (rows,) marks."""
        return Rows(self.coefficients[np.flatnonzero(chosen)], self.lower[chosen], self.upper[chosen])

    def hold(self, point: np.ndarray, tolerance: float) -> np.ndarray:
        """Say which rows a point satisfies, relative to the size of their terms. Shape (rows,)."""
        activity = self.coefficients @ point
        allowed = tolerance * (1 + abs(self.coefficients) @ np.maximum(np.abs(point), 1))
        return (activity >= self.lower - allowed) & (activity <= self.upper + allowed)


@dataclass(frozen=True)
class Matrix:
    """Minimise ``cost @ x + offset``.

    Attributes
    ----------
    cost, lower, upper, integer : ndarray of shape (columns,)
    offset : float
    rows : Rows
    switched : Rows
        Rows with no lower side, each of which holds only where its binary is 1.
    switches : ndarray of shape (switched rows,)
        The columns of those binaries.
    """

    cost: np.ndarray
    offset: float
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    rows: Rows
    switched: Rows
    switches: np.ndarray

    def column_types(self) -> np.ndarray:
        """Return "B" for binary, "I" for integer or "C" for continuous, of shape (columns,)."""
        return np.where(self.integer, np.where((self.lower >= 0) & (self.upper <= 1), "B", "I"), "C")

    def objective(self, point: np.ndarray) -> float:
        """Evaluate the objective at a point of shape (columns,)."""
        return float(self.cost @ point + self.offset)

    def accepts(self, point: np.ndarray, *, strictly: bool = False) -> bool:
        """Say whether a point of shape (columns,) is feasible: as an answer, or `strictly` as a start."""
        if not np.isfinite(point).all():
            return False
        tolerance = _START_TOLERANCE if strictly else _SOLVER_TOLERANCE
        allowed = tolerance * np.maximum(np.abs(point), 1)
        return bool(
            np.all((point >= self.lower - allowed) & (point <= self.upper + allowed))
            and np.all(np.abs(point - np.round(point))[self.integer] <= tolerance)
            and self.rows.hold(point, tolerance).all()
            and self.switched.hold(point, tolerance)[point[self.switches] > 0.5].all()
        )

    def snap(self, point: np.ndarray) -> np.ndarray:
        """Round integers and clip to the bounds, or Pyomo would report round-off as values outside their domains."""
        return np.clip(np.where(self.integer, np.round(point), point), self.lower, self.upper) + 0.0

    def with_integers_at(self, start: np.ndarray) -> "Matrix":
        """Fix the integers for which `start` is not NaN, and enforce or drop the rows that they switch."""
        fixed = self.integer & ~np.isnan(start)
        on, undecided = self.switched.select(start[self.switches] > 0.5), ~fixed[self.switches]
        return replace(
            self,
            lower=np.where(fixed, start, self.lower),
            upper=np.where(fixed, start, self.upper),
            rows=Rows(
                sparse.csr_array(sparse.vstack([self.rows.coefficients, on.coefficients])),
                np.concatenate([self.rows.lower, on.lower]),
                np.concatenate([self.rows.upper, on.upper]),
            ),
            switched=self.switched.select(undecided),
            switches=self.switches[undecided],
        )

    def may_be_unbounded(self) -> bool:
        """Say whether the objective is unbounded when the rows are ignored."""
        return bool(np.isinf(self.lower[self.cost > 0]).any() or np.isinf(self.upper[self.cost < 0]).any())
