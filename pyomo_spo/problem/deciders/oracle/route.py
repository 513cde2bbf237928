"""The oracle route, which takes any LP or MILP: HiGHS solves one sample after another."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from pyomo_spo.data.tables import Array
from pyomo_spo.errors import SPOError
from pyomo_spo.problem.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.problem.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.reading.given import sample_name
from pyomo_spo.problem.ties import SOLVER_NOISE, compare

# The cache of optima holds about this many numbers at most: some tens of megabytes.
CACHE_VALUES = 1 << 22
# What Python spends on one entry beyond its contents, counted in numbers.
_ENTRY_VALUES = 32


class OracleRoute:
    """Solves with HiGHS, and caches recent optima. Set ``n_jobs`` to spread the samples over processes."""

    name: ClassVar[str] = "oracle"

    def __init__(self, matrices: Matrices, n_jobs: int = 1) -> None:
        self.matrices, self.n_jobs = matrices, n_jobs
        self._solver = VertexSolver(matrices)
        # Threads take turns with the solver and the cache.
        self._lock = threading.Lock()
        self._capacity = max(1, CACHE_VALUES // (sum(matrices.usage.shape) + _ENTRY_VALUES))
        self._optima: OrderedDict[bytes, Array] = OrderedDict()

    def __reduce__(self) -> tuple[type[OracleRoute], tuple[Matrices, int]]:
        return OracleRoute, (self.matrices, self.n_jobs)

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value. Cost vectors that were asked for lately are not solved again."""
        with self._lock:
            return self._cached_best(costs)

    def _cached_best(self, costs: Array) -> Array:
        keys = [row.tobytes() for row in np.asarray(costs, dtype=float)]
        new: dict[bytes, int] = {}
        for sample, key in enumerate(keys):
            if key not in self._optima:
                new.setdefault(key, sample)
        samples = np.array(list(new.values()), dtype=int)
        found = solve_each(self._solver.best, samples, costs[samples], n_jobs=self.n_jobs)
        self._optima.update(zip(new, found, strict=True))
        decisions = self._stack([self._optima[key] for key in keys])
        for key in keys:
            self._optima.move_to_end(key)
        while len(self._optima) > self._capacity:
            self._optima.popitem(last=False)
        return decisions

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions, each of which depends on its own costs alone."""
        with self._lock:
            return self._stack(solve_each(self._solver.decide, np.arange(len(costs)), costs, n_jobs=self.n_jobs))

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        with self._lock:
            worst = solve_each(self._solver.worst, np.arange(len(predicted)), predicted, observed, n_jobs=self.n_jobs)
        return compare(self.matrices, observed, self._stack(worst), self.best(observed), SOLVER_NOISE).excess

    def _stack(self, decisions: list[Array]) -> Array:
        return np.array(decisions).reshape(len(decisions), len(self.matrices.known))


def solve_each(
    solve: Callable[..., Array], samples: Array, *tables: Array, n_jobs: int, index: Any = None
) -> list[Array]:
    """Call ``solve`` on each row of ``tables``, in order, in up to ``n_jobs`` processes.

    Row m belongs to sample ``samples[m]``. A failure names that sample, and its label in the pandas ``index``.
    """
    if (jobs := min(effective_n_jobs(n_jobs), len(samples))) > 1:
        shares = zip(*(np.array_split(rows, jobs) for rows in (samples, *tables)), strict=True)
        found = Parallel(n_jobs=n_jobs)(delayed(solve_each)(solve, *share, n_jobs=1, index=index) for share in shares)
        return [decision for share in found for decision in share]
    decisions = []
    for sample, *rows in zip(samples.tolist(), *tables, strict=True):
        try:
            decisions.append(solve(*rows))
        except SolverFailure as failure:
            raise SPOError(
                f"HiGHS found no optimal decision for {sample_name(sample, index)}: {failure}. Check that the model is "
                "feasible. If it holds a huge M or penalty, lower that, or bound the variables beside it."
            ) from None
    return decisions
