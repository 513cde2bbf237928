"""The oracle route, which takes any LP or MILP: a solver takes one sample after another."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np

from pyomo_spo.core.threads import thread_count
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.oracle.programs import Programs
from pyomo_spo.deciders.oracle.tableau import sweep, wants_tableau
from pyomo_spo.deciders.oracle.worker import Batch, Worker
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, WORST_TIE, floats
from pyomo_spo.kernels.simplex.arrays import UNKNOWN
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import SOLVER_NOISE, compare

CACHE_VALUES = 1 << 22
"""The cache of optima holds about this many numbers at most: some tens of megabytes."""

# What Python spends on one entry beyond its contents, counted in numbers.
_ENTRY_VALUES = 32
# Bases are not remembered if they would take more bytes than this, nor decisions.
_MEMORY = 2e8


class Oracle:
    """Solves N samples again and again, each from its last basis and its last decision.

    Sample n has the program ``groups[n]``. Row m of the costs belongs to ``samples[m]``, by default to sample m.
    Passes raise OutOfTime when the enforced budget runs out.
    """

    def __init__(
        self, programs: Programs, groups: Array, index: Any = None, optima: dict[bytes, Array] | None = None
    ) -> None:
        self.programs, self._groups, self._index = programs, groups, index
        self._known = {} if optima is None else optima
        self._workers: list[Worker] = []
        count, width = programs.outline.rows.shape
        self._shape, whole = (count + width, width), programs.outline.integer.any()
        self._bases = np.zeros((len(groups) * (len(groups) * (count + width) < _MEMORY), count + width), np.int8)
        self._decisions = np.full((len(groups) * (whole and 8 * len(groups) * width < _MEMORY), width), np.nan)
        self._last_optima: tuple[Array, ...] = (np.empty(0),) * 3
        self.n_jobs = 1
        """The threads over which the samples are spread."""

    def load(self, programs: Programs) -> None:
        """For an oracle that remembers no samples: switch to other ``programs`` with the same outline."""
        self.programs = programs
        for worker in self._workers:
            worker.load(programs)

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        """(M, variables) decisions of least value."""
        return self._solve(ANY_TIE, samples, costs, costs)

    def decide(self, costs: Array, samples: Array | None = None) -> Array:
        """(M, variables) decisions, each of which depends on its own sample alone."""
        return self._solve(LARGEST_USAGE, samples, costs, costs)

    def sweep(self, costs: Array, samples: Array) -> Array:
        """As ``best``. An LP goes from one optimum to the next on a tableau, where that suits it."""
        found = np.full((len(costs), self._shape[1]), np.nan)
        if len(self.programs) == 1 and len(self._bases) and not self.programs.outline.integer.any():
            stack = next(iter(self.programs.stacks(np.zeros(1, dtype=int))))[1]
            if stack is not None and wants_tableau(stack, len(costs)):
                self.best(costs[:1], samples[:1])
                if (start := self._bases[samples[0]])[0] != UNKNOWN:
                    found = sweep(stack, costs, start)
        if len(rest := np.flatnonzero(np.isnan(found[:, 0]))):
            found[rest] = self.best(costs[rest], samples[rest])
        return found

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        """As ``best``, for costs that will come again: those that were asked for lately are not solved."""
        samples = np.arange(len(observed)) if samples is None else samples
        if np.array_equal(samples, self._last_optima[0]) and np.array_equal(observed, self._last_optima[1]):
            return self._last_optima[2]
        asked, known = floats(np.column_stack([observed, self._programs_of(samples)])), self._known
        keys = asked.view(f"V{8 * asked.shape[1]}").ravel().tolist()
        kept, optima = list(map(known.get, keys)), np.empty((len(keys), self._shape[1]))
        new = np.array([own is None for own in kept], dtype=bool)
        if not new.all():
            optima[~new] = [own for own in kept if own is not None]
        optima[new] = found = self.best(observed[new], samples[new])
        room = CACHE_VALUES // (asked.shape[1] + self._shape[1] + _ENTRY_VALUES)
        if len(known) + len(found) > room:
            known.clear()
        known.update(zip((keys[row] for row in np.flatnonzero(new)[:room].tolist()), found[:room].copy(), strict=True))
        self._last_optima = samples.copy(), observed.copy(), optima
        return optima

    def regret(self, predicted: Array, observed: Array, samples: Array | None = None) -> Array:
        """(M,) regret of the worst decision that ``predicted`` makes optimal."""
        samples = np.arange(len(observed)) if samples is None else samples
        warm = self._bases[samples] if len(self._bases) > samples.max(initial=0) else None
        best, regret = self.optima(observed, samples), np.empty(len(samples))
        if warm is not None:
            # The bases of the last predictions are the better start, and so is none.
            self._bases[samples] = warm
        for part in self._parts(len(samples)):
            truth, optima, own = observed[part], best[part], regret[part]
            worst = self._solve(WORST_TIE, samples[part], predicted[part], truth)
            for matrices, rows in self.programs.by_objective(self._programs_of(samples[part])):
                own[rows] = compare(matrices, truth[rows], worst[rows], optima[rows], SOLVER_NOISE).excess
        return regret

    def _programs_of(self, samples: Array) -> Array:
        return self._groups[samples] if len(self.programs) > 1 else np.zeros(len(samples), dtype=int)

    def _parts(self, count: int) -> Iterator[slice]:
        return batches(count, self._shape[0] // 2, 64)

    def _solve(self, tie: int, samples: Array | None, costs: Array, second: Array) -> Array:
        samples, found = np.arange(len(costs)) if samples is None else samples, np.empty((len(costs), self._shape[1]))
        for part in self._parts(len(samples)):
            own = samples[part]
            bases, found[part] = np.zeros((len(own), self._shape[0]), np.int8), np.nan
            remembered = [(bases, self._bases), (found[part], self._decisions)] * (tie != LARGEST_USAGE)
            remembered = [(now, memory) for now, memory in remembered if own.max() < len(memory)]
            for now, memory in remembered:
                now[:] = memory[own]
            both = floats(costs[part]), floats(second[part])
            self.spread(Batch(own, self._programs_of(own), *both, bases, found[part], tie))
            for now, memory in remembered:
                memory[own] = now
        return found

    def spread(self, batch: Batch) -> None:
        """Solve ``batch``. Each thread takes a fixed share, so that the result does not depend on which is quicker."""
        jobs, stop = min(thread_count(self.n_jobs), len(batch.samples)), threading.Event()
        self._workers += [Worker(self.programs, self._index) for _ in range(jobs - len(self._workers))]
        own, *shares = np.array_split(np.arange(len(batch.samples)), jobs)
        workers, pool = self._workers, ThreadPoolExecutor(jobs)
        try:
            others = [
                pool.submit(contextvars.copy_context().run, worker.solve, batch, share, stop)
                for worker, share in zip(workers[1:], shares, strict=False)
            ]
            workers[0].solve(batch, own, stop)
            for other in others:
                other.result()
        except BaseException:
            # The others end with the solve under way, and keep their solvers.
            stop.set()
            self._workers = workers[:1]
            raise
        finally:
            pool.shutdown(wait=False)
        self.programs.cross_check(batch.programs, batch.costs, batch.decisions)


class OracleRoute:
    """The route of one program. It keeps the optima, and makes an Oracle for each set of samples."""

    name: ClassVar[str] = "oracle"

    def __init__(self, matrices: Matrices) -> None:
        self.matrices, self._programs = matrices, Programs(matrices)
        self._optima: dict[bytes, Array] = {}

    def __reduce__(self) -> tuple[type[OracleRoute], tuple[Matrices]]:
        return OracleRoute, (self.matrices,)

    def for_samples(self, count: int) -> Oracle:
        """An oracle that remembers ``count`` samples."""
        return Oracle(self._programs, np.zeros(count, dtype=int), optima=self._optima)

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value."""
        return self.for_samples(0).best(costs)

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions, each of which depends on its own costs alone."""
        return self.for_samples(0).decide(costs)

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        return self.for_samples(0).regret(predicted, observed)
