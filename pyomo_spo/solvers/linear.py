"""A persistent, warm-started LP or MILP on arrays, for the package's own inner loops."""

from __future__ import annotations

import math

import highspy
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.solvers.adapters.highs import STOPS

_STOPS = {**STOPS, highspy.HighsModelStatus.kModelEmpty: "optimal", highspy.HighsModelStatus.kObjectiveBound: "cutoff"}


def _floats(values: ArrayLike, count: int) -> Array:
    result = np.empty(count)
    result[:] = values
    return result


def _compressed(vectors: Array | sparse.sparray) -> tuple[int, Array, Array, Array]:
    """Return the rows of `vectors` as HiGHS takes them: the count of nonzeros, row starts, indices and values."""
    if isinstance(vectors, np.ndarray):
        # Several times quicker than building a sparse array, which matters in inner loops.
        rows, indices = np.nonzero(vectors)
        starts = np.searchsorted(rows, np.arange(len(vectors)))
        return len(indices), starts.astype(np.int32), indices.astype(np.int32), vectors[rows, indices].astype(float)
    packed = sparse.csr_array(vectors)
    starts, indices = packed.indptr[:-1].astype(np.int32), packed.indices.astype(np.int32)
    return packed.nnz, starts, indices, packed.data.astype(float)


class LinearModel:
    """Minimise ``cost · x`` subject to ``row_bounds`` on ``matrix @ x`` and ``bounds`` on ``x``."""

    def __init__(
        self,
        matrix: Array | sparse.sparray,
        row_bounds: tuple[ArrayLike, ArrayLike],
        bounds: tuple[ArrayLike, ArrayLike],
        cost: ArrayLike = 0.0,
        integer: Array | None = None,
        **options: bool | int | float | str,
    ) -> None:
        self.highs = highspy.Highs()
        for name, value in {"output_flag": False, **options}.items():
            self.highs.setOptionValue(name, value)
        count = matrix.shape[1]
        self.highs.addVars(count, _floats(bounds[0], count), _floats(bounds[1], count))
        self.set_cost(cost)
        self.add_rows(matrix, *row_bounds)
        if integer is not None and integer.any():
            self.highs.changeColsIntegrality(count, np.arange(count, dtype=np.int32), integer.astype(np.uint8))

    def _columns(self, columns: ArrayLike | None) -> Array:
        return np.asarray(np.arange(self.highs.getNumCol()) if columns is None else columns, dtype=np.int32)

    def set_cost(self, cost: ArrayLike, columns: ArrayLike | None = None) -> None:
        """Change the cost of ``columns``, by default of all."""
        where = self._columns(columns)
        self.highs.changeColsCost(len(where), where, _floats(cost, len(where)))

    def set_bounds(self, lower: ArrayLike, upper: ArrayLike, columns: ArrayLike | None = None) -> None:
        """Change the bounds of ``columns``, by default of all."""
        where = self._columns(columns)
        self.highs.changeColsBounds(len(where), where, _floats(lower, len(where)), _floats(upper, len(where)))

    def add_rows(self, rows: Array | sparse.sparray, lower: ArrayLike, upper: ArrayLike) -> None:
        """Append ``rows``, (count, columns)."""
        count = rows.shape[0]
        self.highs.addRows(count, _floats(lower, count), _floats(upper, count), *_compressed(rows))

    def add_columns(self, columns: Array, lower: ArrayLike, upper: ArrayLike, cost: ArrayLike) -> None:
        """Append ``columns``, (count, rows)."""
        count = len(columns)
        size, starts, indices, values = _compressed(columns)
        self.highs.addCols(
            count, _floats(cost, count), _floats(lower, count), _floats(upper, count), size, starts, indices, values
        )

    def delete_rows(self, rows: Array) -> None:
        """Remove ``rows``, given in ascending order."""
        self.highs.deleteRows(len(rows), rows.astype(np.int32))

    @property
    def pivots(self) -> int:
        """The simplex iterations of the last solve."""
        return int(self.highs.getInfoValue("simplex_iteration_count")[1])

    def solve(self, seconds: float = math.inf) -> str:
        """Solve from the last basis: "optimal", "infeasible", "unbounded", "time_limit", "cutoff" or "error"."""
        # The limit of HiGHS counts from the model's creation, over all of its runs.
        self.highs.setOptionValue("time_limit", self.highs.getRunTime() + max(seconds, 0.0))
        self.highs.run()
        return _STOPS.get(self.highs.getModelStatus(), "error")

    @property
    def values(self) -> Array:
        """The last solution."""
        return np.array(self.highs.getSolution().col_value)

    @property
    def duals(self) -> Array:
        """The rows' multipliers in the last solution."""
        return np.array(self.highs.getSolution().row_dual)

    @property
    def objective(self) -> float:
        """The cost of the last solution."""
        return float(self.highs.getObjectiveValue())
