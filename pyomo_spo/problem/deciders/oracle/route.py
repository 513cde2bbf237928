"""The route for any LP or MILP: ask a solver, sample by sample."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from pyomo_spo.data.tables import Array
from pyomo_spo.errors import SPOError
from pyomo_spo.problem.deciders.oracle.minimiser import Minimiser
from pyomo_spo.problem.deciders.oracle.vertex_solver import SolverFailure
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE, shortfall

# The pool and the cache of optima each hold about this many numbers at most: some tens of megabytes.
_KEPT_VALUES = 1 << 22
# What Python spends on one entry beyond its contents, counted in numbers.
_ENTRY_VALUES = 32
# Decisions that agree in single precision are one vertex, reached with different rounding.
_POOL_PRECISION = np.float32
# Likewise below this many decimals, which matters for values that should be zero.
_POOL_DECIMALS = 9

Question = Callable[..., Array]
"""A method of Minimiser."""


class OracleRoute:
    """Solves with HiGHS, and remembers what it found. Set ``n_jobs`` to spread the samples over processes."""

    name: ClassVar[str] = "oracle"

    def __init__(self, matrices: Matrices, n_jobs: int = 1) -> None:
        self.matrices, self.n_jobs = matrices, n_jobs
        self._minimiser = Minimiser(matrices)
        self._capacity = max(1, _KEPT_VALUES // (sum(matrices.usage.shape) + _ENTRY_VALUES))
        self._optima: OrderedDict[bytes, Array] = OrderedDict()
        self._seen: OrderedDict[bytes, Array] = OrderedDict()

    def __reduce__(self) -> tuple[type[OracleRoute], tuple[Matrices, int]]:
        return OracleRoute, (self.matrices, self.n_jobs)

    @property
    def pool(self) -> Array:
        """The (M, variables) distinct decisions found so far. When it is full, those longest unseen go."""
        return self._stack(list(self._seen.values()))

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value. Cost vectors that were asked for lately are not solved again."""
        keys = [row.tobytes() for row in np.asarray(costs, dtype=float)]
        new: dict[bytes, int] = {}
        for sample, key in enumerate(keys):
            if key not in self._optima:
                new.setdefault(key, sample)
        found = self._ask(Minimiser.best, list(new.values()), costs)
        self._optima.update(zip(new, found, strict=True))
        decisions = [self._optima[key] for key in keys]
        self._keep(self._optima, keys, decisions)
        return self._stack(decisions)

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions, each of which depends on its own costs alone."""
        return self._stack(self._ask(Minimiser.decide, range(len(costs)), costs))

    def worst(self, predicted: Array, observed: Array) -> Array:
        """(N, variables) decisions that are worst under ``observed`` among those that ``predicted`` makes optimal."""
        return self._stack(self._ask(Minimiser.worst, range(len(predicted)), predicted, observed))

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        return shortfall(self.matrices, self.worst(predicted, observed), self.best(observed), observed, SOLVER_NOISE)

    def _ask(self, question: Question, samples: Sequence[int], *tables: Array) -> list[Array]:
        jobs = min(effective_n_jobs(self.n_jobs), len(samples))
        if jobs <= 1:
            decisions = _answer(self._minimiser, question, samples, *(table[samples] for table in tables))
        else:
            shares = Parallel(n_jobs=self.n_jobs)(
                delayed(_answer)(self._minimiser, question, share.tolist(), *(table[share] for table in tables))
                for share in np.array_split(samples, jobs)
            )
            decisions = [decision for share in shares for decision in share]
        rounded = (self._stack(decisions).round(_POOL_DECIMALS) + 0.0).astype(_POOL_PRECISION)
        self._keep(self._seen, [row.tobytes() for row in rounded], decisions)
        return decisions

    def _keep(self, store: OrderedDict[bytes, Array], keys: list[bytes], decisions: list[Array]) -> None:
        for key, decision in zip(keys, decisions, strict=True):
            store.setdefault(key, decision)
            store.move_to_end(key)
        while len(store) > self._capacity:
            store.popitem(last=False)

    def _stack(self, decisions: list[Array]) -> Array:
        return np.array(decisions).reshape(len(decisions), len(self.matrices.known))


def _answer(minimiser: Minimiser, question: Question, samples: Sequence[int], *tables: Array) -> list[Array]:
    decisions = []
    for sample, *rows in zip(samples, *tables, strict=True):
        try:
            decisions.append(question(minimiser, *rows))
        except SolverFailure as failure:
            raise SPOError(
                f"HiGHS found no optimal decision for sample {sample}, counted from 0: it reports '{failure}'. Check "
                "that the model is feasible, and rescale it if its coefficients or bounds differ hugely in size."
            ) from None
    return decisions
