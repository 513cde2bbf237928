"""The oracle route, which takes any LP or MILP: a solver takes one sample after another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.oracle.programs import Programs
from pyomo_spo.deciders.oracle.tableau import sweep, wants_tableau
from pyomo_spo.deciders.oracle.warm_starts import WarmStarts
from pyomo_spo.deciders.oracle.worker import Batch, Workers
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, ROUGHLY, WORST_TIE, floats
from pyomo_spo.kernels.simplex.arrays import UNKNOWN
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import compare

# What Python spends on one entry of a cache beyond its contents, counted in numbers.
_ENTRY_VALUES = 32


@dataclass
class OptimaCache:
    """Optimal decisions by the bytes of their costs and program. It is emptied when it is full."""

    capacity: int = 1 << 22
    """About how many numbers it holds: some tens of megabytes."""
    decisions: dict[bytes, Array] = field(default_factory=dict)

    def add(self, keys: list[bytes], decisions: Array) -> None:
        """Keep as many of these as fit."""
        if not keys:
            return
        room = self.capacity // (len(keys[0]) // 8 + decisions.shape[1] + _ENTRY_VALUES)
        if len(self.decisions) + len(keys) > room:
            self.decisions.clear()
        self.decisions.update(zip(keys[:room], decisions[:room].copy(), strict=True))


class Oracle:
    """Solves N samples again and again, each from its last basis and its last decision.

    Sample n has the program ``groups[n]``. Row m of the costs belongs to ``samples[m]``, by default to sample m.
    Passes raise OutOfTime when the enforced budget runs out.
    """

    def __init__(self, programs: Programs, groups: Array, index: Any = None, cache: OptimaCache | None = None) -> None:
        self.programs, self._groups, self._cache = programs, groups, cache or OptimaCache()
        self._workers, outline = Workers(index), programs.outline
        self._width = outline.rows.shape[1]
        self._bases = WarmStarts.of_bases(len(groups), outline)
        # Only branch and bound gains from a decision to beat.
        self._decisions = WarmStarts(len(groups) if outline.integer.any() else 0, np.full(self._width, np.nan))
        self.n_jobs = 1
        """The threads over which the samples are spread."""

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        """(M, variables) decisions of least value."""
        return self._solve(ANY_TIE, samples, costs, costs)

    def roughly_best(self, costs: Array, samples: Array) -> Array:
        """As ``best``, without the checks that only a reported figure needs."""
        return self._solve(ROUGHLY, samples, costs, costs)

    def decide(self, costs: Array, samples: Array | None = None) -> Array:
        """(M, variables) decisions, each of which depends on its own sample alone."""
        return self._solve(LARGEST_USAGE, samples, costs, costs)

    def sweep(self, costs: Array, samples: Array) -> Array:
        """As ``best``. An LP goes from one optimum to the next on a tableau, where that suits it."""
        found = np.full((len(costs), self._width), np.nan)
        if len(self.programs) == 1 and not self.programs.outline.integer.any():
            stack = self.programs.stack_of(0)
            if stack is not None and wants_tableau(stack, len(costs)):
                self.best(costs[:1], samples[:1])
                start = self._bases.recall(samples[:1])[0]
                if start[0] != UNKNOWN:
                    found = sweep(stack, costs, start)
        rest = np.isnan(found[:, 0])
        found[rest] = self.best(costs[rest], samples[rest])
        return found

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        """As ``best``, for costs that will come again: those that were asked for lately are not solved."""
        samples = np.arange(len(observed)) if samples is None else samples
        asked = floats(np.column_stack([observed, self._programs_of(samples)]))
        keys = asked.view(f"V{8 * asked.shape[1]}").ravel().tolist()
        cached = list(map(self._cache.decisions.get, keys))
        new = np.array([decision is None for decision in cached], dtype=bool)
        optima = np.empty((len(keys), self._width))
        if not new.all():
            optima[~new] = [decision for decision in cached if decision is not None]
        optima[new] = self.best(observed[new], samples[new])
        self._cache.add([keys[row] for row in np.flatnonzero(new).tolist()], optima[new])
        return optima

    def regret(self, predicted: Array, observed: Array, samples: Array | None = None) -> Array:
        """(M,) regret of the worst decision that ``predicted`` makes optimal."""
        samples = np.arange(len(observed)) if samples is None else samples
        # The bases of the observed costs are a poor start for the predicted ones, so the earlier ones are put back.
        bases = self._bases.recall(samples)
        best = self.optima(observed, samples)
        self._bases.store(samples, bases)
        regret = np.empty(len(samples))
        for part in self._parts(len(samples)):
            truth, optima = observed[part], best[part]
            worst = self._solve(WORST_TIE, samples[part], predicted[part], truth)
            for matrices, rows in self.programs.by_objective(self._programs_of(samples[part])):
                regret[part][rows] = compare(matrices, truth[rows], worst[rows], optima[rows], SOLVER_NOISE).excess
        return regret

    def _programs_of(self, samples: Array) -> Array:
        return self._groups[samples] if len(self.programs) > 1 else np.zeros(len(samples), dtype=int)

    def _parts(self, count: int) -> Iterator[slice]:
        return batches(count, sum(self.programs.outline.rows.shape) // 2, 64)

    def _solve(self, tie: int, samples: Array | None, costs: Array, second: Array) -> Array:
        samples = np.arange(len(costs)) if samples is None else samples
        found, is_warm = np.empty((len(costs), self._width)), tie != LARGEST_USAGE
        for part in self._parts(len(samples)):
            some = samples[part]
            bases, decisions = (
                starts.recall(some) if is_warm else starts.blanks(len(some))
                for starts in (self._bases, self._decisions)
            )
            batch = Batch(
                some, self._programs_of(some), floats(costs[part]), floats(second[part]), bases, decisions, tie
            )
            self._workers.solve(self.programs, batch, self.n_jobs)
            found[part] = decisions
            if is_warm:
                self._bases.store(some, bases)
                self._decisions.store(some, decisions)
        return found


class OracleRoute:
    """The route of one program. It keeps the optima, and makes an Oracle for each set of samples."""

    name: ClassVar[str] = "oracle"

    def __init__(self, matrices: Matrices) -> None:
        self.matrices, self._programs = matrices, Programs(matrices)
        self._cache = OptimaCache()

    def __reduce__(self) -> tuple[type[OracleRoute], tuple[Matrices]]:
        return OracleRoute, (self.matrices,)

    def for_samples(self, count: int) -> Oracle:
        """An oracle that remembers ``count`` samples."""
        return Oracle(self._programs, np.zeros(count, dtype=int), cache=self._cache)

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value."""
        return self.for_samples(0).best(costs)

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions, each of which depends on its own costs alone."""
        return self.for_samples(0).decide(costs)

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        return self.for_samples(0).regret(predicted, observed)
