"""A persistent, warm-started LP or MILP on HiGHS."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Any

import highspy
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.interrupts import run_in_thread

_ERROR = highspy.HighsStatus.kError
_STOPS = {
    highspy.HighsModelStatus.kOptimal: "optimal",
    highspy.HighsModelStatus.kModelEmpty: "optimal",
    highspy.HighsModelStatus.kInfeasible: "infeasible",
    highspy.HighsModelStatus.kUnbounded: "unbounded",
    highspy.HighsModelStatus.kUnboundedOrInfeasible: "unbounded",
    highspy.HighsModelStatus.kObjectiveBound: "cutoff",
    highspy.HighsModelStatus.kTimeLimit: "time_limit",
    highspy.HighsModelStatus.kInterrupt: "time_limit",
}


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
    """Minimise ``cost · x`` subject to ``row_bounds`` on ``matrix @ x`` and ``bounds`` on ``x``.

    HiGHS answers a change that it cannot take, such as a coefficient of 1e15, by a status alone, and goes on without
    it. ``refused`` then names that change, and every later solve ends in "error".
    """

    def __init__(
        self,
        matrix: Array | sparse.sparray,
        row_bounds: tuple[ArrayLike, ArrayLike],
        bounds: tuple[ArrayLike, ArrayLike],
        cost: ArrayLike = 0.0,
        integer: Array | None = None,
        **options: bool | int | float | str,
    ) -> None:
        # The stubs of highspy lack the methods on the basis.
        self.highs: Any = highspy.Highs()
        self.refused, self._failed = "", False
        self.set_options(output_flag=False, threads=1, **options)
        count = self._width = matrix.shape[1]
        self._check(self.highs.addVars(count, _floats(bounds[0], count), _floats(bounds[1], count)))
        self.set_cost(cost)
        self.add_rows(matrix, *row_bounds)
        self._searches = integer is not None and bool(integer.any())
        if integer is not None and self._searches:
            self._check(self.highs.changeColsIntegrality(count, self._columns(None), integer.astype(np.uint8)))

    def _check(self, status: highspy.HighsStatus, what: str = "the model") -> None:
        if status == _ERROR and not self.refused:
            self.refused = what

    def _columns(self, columns: ArrayLike | None) -> Array:
        return np.asarray(np.arange(self._width) if columns is None else columns, dtype=np.int32)

    def set_options(self, **options: bool | int | float | str) -> None:
        """Change options of HiGHS."""
        for name, value in options.items():
            self._check(self.highs.setOptionValue(name, value), f"the option {name}={value}")

    def set_cost(self, cost: ArrayLike, columns: ArrayLike | None = None) -> None:
        """Change the cost of ``columns``, by default of all."""
        where = self._columns(columns)
        self._check(self.highs.changeColsCost(len(where), where, _floats(cost, len(where))))

    def set_bounds(self, lower: ArrayLike, upper: ArrayLike, columns: ArrayLike | None = None) -> None:
        """Change the bounds of ``columns``, by default of all."""
        where = self._columns(columns)
        self._check(self.highs.changeColsBounds(len(where), where, *(_floats(s, len(where)) for s in (lower, upper))))

    def set_row_bounds(self, row: int, lower: float, upper: float) -> None:
        """Change the sides of one row."""
        self._check(self.highs.changeRowBounds(row, lower, upper))

    def set_coefficient(self, row: int, column: int, value: float) -> None:
        """Change one entry of the matrix."""
        self._check(self.highs.changeCoeff(row, column, value))

    def set_start(self, values: Array, columns: ArrayLike | None = None) -> None:
        """Give the next search starting values for ``columns``, by default for all."""
        self._check(self.highs.setSolution(len(values), self._columns(columns), values), "the start")

    def add_rows(self, rows: Array | sparse.sparray, lower: ArrayLike, upper: ArrayLike) -> None:
        """Append ``rows``, (count, columns)."""
        count = rows.shape[0]
        self._check(self.highs.addRows(count, _floats(lower, count), _floats(upper, count), *_compressed(rows)))

    def forget(self) -> None:
        """Drop the basis and the solution, so that the next solve starts cold."""
        self._check(self.highs.clearSolver())

    @property
    def pivots(self) -> int:
        """The simplex iterations of the last solve."""
        return int(self.highs.getInfoValue("simplex_iteration_count")[1])

    def solve(self, seconds: float = math.inf) -> str:
        """Solve from the last basis: "optimal", "infeasible", "unbounded", "time_limit", "cutoff" or "error"."""
        # The limit of HiGHS counts from the model's creation, over all of its runs.
        self.set_options(time_limit=self.highs.getRunTime() + max(seconds, 0.0))
        if self.refused:
            return "error"
        if self._searches:
            budget = Budget(seconds)
            if self.run_interruptibly(lambda: not budget.left):
                raise KeyboardInterrupt
        else:
            self._run()
        return self.stop

    def _run(self) -> None:
        """The first run on a thread fixes the size of HiGHS's scheduler there, and runs of another size then fail.

        So no scheduler is left behind, and one that the user has left gives way: their next solve makes it anew.
        """
        highspy.Highs.resetGlobalScheduler(True)
        try:
            self._failed = self.highs.run() == _ERROR
        finally:
            highspy.Highs.resetGlobalScheduler(True)

    def run_interruptibly(self, is_late: Callable[[], bool] = lambda: False) -> bool:
        """Run on a new thread, which has a scheduler of its own, and say whether Ctrl-C stopped it."""
        cancelled = threading.Event()
        callbacks = [self.highs.cbMipInterrupt]
        if not self._searches:
            callbacks = [self.highs.cbSimplexInterrupt, self.highs.cbIpmInterrupt]

        def poll(event: Any) -> None:
            event.data_in.user_interrupt = cancelled.is_set() or is_late()

        def run() -> None:
            self._failed = self.highs.run() == _ERROR

        for callback in callbacks:
            callback.subscribe(poll)
        interrupted = run_in_thread(run, cancelled.set)
        for callback in callbacks:
            callback.unsubscribe(poll)
        return interrupted

    @property
    def stop(self) -> str:
        """How the last run ended, as ``solve`` returns it."""
        return "error" if self._failed else _STOPS.get(self.highs.getModelStatus(), "error")

    @property
    def status(self) -> str:
        """How the last solve ended, in words."""
        return "Model refused" if self.refused else str(self.highs.modelStatusToString(self.highs.getModelStatus()))

    @property
    def has_solution(self) -> bool:
        """Whether the last solve left a point that HiGHS takes for feasible, optimal or not."""
        return not self.refused and self.highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible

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

    @property
    def basis(self) -> Array:
        """The basic variables of an LP's optimum. The rows' values count as variables, after the columns."""
        width = self.highs.getNumCol()
        if not self.highs.getNumNz():
            # HiGHS solves this without a factorisation, and crashes when it is asked for one.
            return width + np.arange(self.highs.getNumRow())
        status, basic = self.highs.getBasicVariables()
        self._check(status)
        return np.where(basic >= 0, basic, width - 1 - basic)

    def edges(self, nonbasic: Array) -> Array:
        """(count, columns): how an LP's optimum moves when each of the ``nonbasic`` variables rises by one."""
        width, basis = self.highs.getNumCol(), self.basis
        moves = (nonbasic[:, None] == np.arange(width)).astype(float)
        structural = basis < width
        if not structural.any():
            return moves
        for move, k in zip(moves, nonbasic.tolist(), strict=True):
            status, column = self.highs.getReducedColumn(k) if k < width else self.highs.getBasisInverseCol(k - width)
            self._check(status)
            move[basis[structural]] = -column[structural] if k < width else column[structural]
        return moves

    def correction(self, shortfall: Array) -> Array:
        """(columns,) the move of an LP's basic variables that raises the nonbasic rows by ``shortfall`` (rows,)."""
        width, basis = self.highs.getNumCol(), self.basis
        move, structural, size = np.zeros(width), basis < width, abs(shortfall).max(initial=0.0)
        if size and structural.any():
            # HiGHS drops the entries below 1e-14.
            status, column = self.highs.getBasisSolve(shortfall / size)
            self._check(status)
            move[basis[structural]] = size * column[structural]
        return move
