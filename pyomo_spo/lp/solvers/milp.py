"""A whole Pyomo model as arrays, with fixed costs and indicator rows: the one form that every adapter takes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import ANSWER_TOLERANCE, DROPPED_COEFFICIENT, INFINITE, START_TOLERANCE
from pyomo_spo.lp.matrices import row_of_entries


@dataclass(frozen=True)
class Rows:
    """The constraints ``lower <= coefficients @ x <= upper``, each with a finite side and a term."""

    coefficients: sparse.csr_array
    lower: np.ndarray
    upper: np.ndarray
    normalised: np.ndarray
    """Flags on the rows whose unit is 1, however small their terms are."""

    @property
    def owners(self) -> np.ndarray:
        """The row of each stored coefficient."""
        return row_of_entries(self.coefficients)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combine `values`, one for each stored coefficient, row by row. Shape (rows,)."""
        return operation.reduceat(values, self.coefficients.indptr[:-1])

    def terms(self, row: int) -> tuple[list[int], list[float]]:
        """Return one row's columns and their coefficients."""
        span = slice(*self.coefficients.indptr[row : row + 2])
        return self.coefficients.indices[span].tolist(), self.coefficients.data[span].tolist()

    def select(self, chosen: np.ndarray) -> "Rows":
        """Keep the rows that a mask of shape (rows,) marks."""
        kept = np.flatnonzero(chosen)
        return Rows(self.coefficients[kept], self.lower[kept], self.upper[kept], self.normalised[kept])

    def followed_by(self, other: "Rows") -> "Rows":
        """Return these rows and then the other's."""
        return Rows(
            sparse.csr_array(sparse.vstack([self.coefficients, other.coefficients])),
            np.r_[self.lower, other.lower],
            np.r_[self.upper, other.upper],
            np.r_[self.normalised, other.normalised],
        )

    def one_sided(self) -> tuple["Rows", np.ndarray, np.ndarray]:
        """Return the rows with each range twice, their senses ("E", "L" or "G") and their right-hand sides."""
        equal = self.lower == self.upper
        above, below = self.select(np.isfinite(self.upper)), self.select(np.isfinite(self.lower) & ~equal)
        senses = np.r_[np.where(above.lower == above.upper, "E", "L"), np.full(len(below.lower), "G")]
        return above.followed_by(below), senses, np.r_[above.upper, below.lower]

    def hold(self, point: np.ndarray, integer: np.ndarray, tolerance: float) -> np.ndarray:
        """Say which rows a point satisfies, relative to their terms at that point. Shape (rows,)."""
        activity, sizes = self.coefficients @ point, abs(self.coefficients)
        unit = np.where(self.normalised, 1.0, np.minimum(sizes @ np.where(integer, 0.0, 1.0), 1.0))
        allowed = tolerance * (unit + sizes @ np.abs(point))
        return (activity >= self.lower - allowed) & (activity <= self.upper + allowed)


@dataclass(frozen=True)
class Milp:
    """Minimise ``cost @ x + offset``. The costs, the bounds and the flags on integers have shape (columns,)."""

    cost: np.ndarray
    offset: float
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    rows: Rows
    switched: Rows
    """Indicator rows: they have no lower side, and each holds only where its binary is 1."""
    switches: np.ndarray
    """The column of the binary of each indicator row."""

    def column_types(self) -> np.ndarray:
        """Return "B" for binary, "I" for integer or "C" for continuous, of shape (columns,)."""
        return np.where(self.integer, np.where((self.lower >= 0) & (self.upper <= 1), "B", "I"), "C")

    def objective(self, point: np.ndarray) -> float:
        """Evaluate the objective at a point of shape (columns,)."""
        return float(self.cost @ point + self.offset)

    def accepts(self, point: np.ndarray, *, strictly: bool = False) -> bool:
        """Say whether a point of shape (columns,) is feasible once rounded: as an answer, or `strictly` as a start."""
        tolerance = START_TOLERANCE if strictly else ANSWER_TOLERANCE
        if not self.is_integral(point, tolerance):
            return False
        point = np.where(self.integer, np.round(point), point)
        allowed = tolerance * np.maximum(np.abs(point), 1)
        return bool(
            np.all((point >= self.lower - allowed) & (point <= self.upper + allowed))
            and self.rows.hold(point, self.integer, tolerance).all()
            and self.switched.hold(point, self.integer, tolerance)[point[self.switches] > 0.5].all()
        )

    def is_integral(self, point: np.ndarray, tolerance: float = ANSWER_TOLERANCE) -> bool:
        """Say whether a point of shape (columns,) is finite, and whole where it must be."""
        return bool(np.isfinite(point).all() and np.all(np.abs(point - np.round(point))[self.integer] <= tolerance))

    def misread(self, point: np.ndarray | None, *, unbounded: bool) -> str | None:
        """Say what a solver would drop or read as infinite, if that matters to its `point` or its `unbounded`."""
        rows = self.rows.followed_by(self.switched)
        if (np.r_[self.lower, rows.lower, -self.upper, -rows.upper, abs(self.cost)] >= INFINITE).any():
            return "a cost, or a value that a bound or a row requires, is 1e20 or more"
        limits = np.r_[self.upper, -self.lower, rows.upper, -rows.lower]
        if unbounded and (limits[np.isfinite(limits)] >= INFINITE).any():
            return "only limits of 1e20 or more, which it reads as infinite, can bound the objective"
        ends = abs(np.array([self.lower, self.upper, self.lower if point is None else point]))
        reach, sizes = np.where(ends < INFINITE, ends, 0.0).max(axis=0), abs(rows.coefficients.data)
        lost = rows.reduce(np.add, sizes * (sizes <= DROPPED_COEFFICIENT) * reach[rows.coefficients.indices])
        return "the coefficients of a row are too far apart in size" if (lost > ANSWER_TOLERANCE).any() else None

    def snap(self, point: np.ndarray) -> np.ndarray:
        """Round integers and clip to the bounds, or Pyomo would report round-off as values outside their domains."""
        return np.clip(np.where(self.integer, np.round(point), point), self.lower, self.upper) + 0.0

    def with_integers_at(self, start: np.ndarray) -> "Milp":
        """Fix the integers for which `start` is not NaN, and enforce or drop the rows that they switch."""
        fixed = self.integer & ~np.isnan(start)
        on, undecided = self.switched.select(start[self.switches] > 0.5), ~fixed[self.switches]
        return replace(
            self,
            lower=np.where(fixed, start, self.lower),
            upper=np.where(fixed, start, self.upper),
            rows=self.rows.followed_by(on),
            switched=self.switched.select(undecided),
            switches=self.switches[undecided],
        )

    def may_be_unbounded(self) -> bool:
        """Say whether the objective is unbounded when the rows are ignored."""
        return bool(np.isinf(self.lower[self.cost > 0]).any() or np.isinf(self.upper[self.cost < 0]).any())
