"""The training problem over enumerated decisions, as arrays.

A *group* is one sample's choice within one independent part. Decisions of all parts are numbered together,
and arrays are (decisions, samples), so that a minimum over decisions runs over whole rows at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable, PartTable
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.space import Space
from pyomo_spo.training.search.smoothing import Smoothed, softmin_slopes
from pyomo_spo.training.search.spread import FullSpread
from pyomo_spo.training.task import Task

# Scores that agree this closely at two random points agree everywhere, up to rounding.
_INSEPARABLE = 1e-13
# Search takes scores within this share of their range as tied. That is far more than a tie, so that its figures
# survive the change back to weights, and the common price that calibration adds.
_CAUTIOUS_TIE = 4e-9


@dataclass(frozen=True)
class Instance:
    """Find the point whose least-scoring decisions have the least total ``regrets``."""

    space: Space
    exact: Sequence[Array]
    """Per part, (K, d + 1) the usage and known terms as they are in the model."""
    parts: Sequence[slice]
    usage: Array
    """(K, r)"""
    known: Array
    """(K,), in the space's unit."""
    regrets: Array
    """(K, N), each already times its sample's share."""
    generic: bool
    """Whether ties may be assumed broken. If not, a choice only says that worse decisions score higher."""

    @classmethod
    def of(cls, table: DecisionTable, task: Task, *, generic: bool = True, regrets: Array | None = None) -> Instance:
        """Presolve. Unless ``generic``, constraints beyond the task's region may force ties.

        Other ``regrets`` (K, N) may stand in for those under the observed costs.
        """
        samples, costs = task.samples, len(task.layout.costs)
        tables = [part for part in table.parts if len(part) > 1]
        ends = np.cumsum([len(part) for part in tables]).tolist()
        parts = [slice(end - len(part), end) for part, end in zip(tables, ends, strict=True)]
        span = Span.of(table, costs)
        known = np.concatenate([part.known for part in tables])
        if regrets is None:
            regrets = np.vstack([part.regrets(samples.observed).T for part in tables]) * samples.shares

        exact = [exact_images(part, costs) for part in tables]
        usage = np.vstack([span.project_part(part) for part in tables])

        def build(layout: Layout, observed: Array, regrets: Array) -> Instance:
            space = presolve(layout, task.region, span, observed, float(abs(known).max()))
            return cls(space, exact, parts, usage, known / space.unit, regrets, generic)

        instance = build(task.layout, samples.observed, regrets)
        if not generic:
            return instance
        charge_inseparable(instance)
        # Samples with equal features get equal decisions, so they are merged.
        flat = task.layout.features.reshape(len(samples), -1)
        _, first, copies = np.unique(flat, axis=0, return_index=True, return_inverse=True)
        if len(first) == len(samples):
            return instance
        merged = np.array([np.bincount(copies.ravel(), row) for row in regrets])
        return build(task.layout.take(first), samples.observed[first], merged)

    def subset(self, samples: Array) -> Instance:
        """The problem of ``samples`` alone, with the same points. Their regrets keep their shares."""
        return replace(self, space=self.space.take(samples), regrets=self.regrets.take(samples, axis=1))

    @property
    def count(self) -> int:
        """The number of samples, duplicates merged."""
        return int(self.regrets.shape[1])

    @cached_property
    def part_of(self) -> Array:
        """(K,) each decision's part."""
        return np.repeat(np.arange(len(self.parts)), [part.stop - part.start for part in self.parts])

    @cached_property
    def starts(self) -> Array:
        """Each part's first decision."""
        return np.array([part.start for part in self.parts])

    @cached_property
    def floor(self) -> float:
        """The regret that no point avoids, even taking each group alone."""
        return float(self.least(self.regrets).sum())

    @cached_property
    def lengths(self) -> Array:
        """(N,) the typical size of a sample's scores at a point of unit length."""
        points = np.random.default_rng(0).normal(size=(8, self.space.size)) / np.sqrt(self.space.size)
        variance = np.mean([sum(s[part].var(axis=0) for part in self.parts) for s in map(self.scores, points)], axis=0)
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    def least(self, values: Array) -> Array:
        """(parts, N) the minimum of ``values`` (K, N) in each group."""
        return np.array([values[part].min(axis=0) for part in self.parts])

    def winners(self, values: Array) -> Array:
        """(parts, N) the decision with the least of ``values`` (K, N) in each group."""
        return np.array([part.start + values[part].argmin(axis=0) for part in self.parts])

    def scores(self, point: Array) -> Array:
        """(K, N) the predicted values."""
        full, coordinates = self.space.expand(point), self.space.coordinates
        if not self.space.has_known_terms:
            return self.usage @ coordinates.costs(full).T
        return self.usage @ coordinates.costs(full[:-1]).T + (self.known * full[-1])[:, None]

    @cached_property
    def usable(self) -> Array:
        """(K, N) flags on the decisions that a proof must consider choosing."""
        return np.ones(self.regrets.shape, dtype=bool)

    def stand_ins(self, allowed: Array) -> Array:
        """``allowed`` (K, N), with the usable decisions that stand for the others in it."""
        return allowed

    def images(self, samples: Array, decisions: Array) -> tuple[Array, Array]:
        """The (m, r) usage and (m,) known terms of each sample's decision."""
        return self.usage[decisions], self.known[decisions]

    def rows(self, samples: Array, chosen: Array, rivals: Array) -> Array:
        """(m, size) rows that are positive where each ``chosen`` decision scores below its rival."""
        (usage, usage_known), (other, other_known) = self.images(samples, chosen), self.images(samples, rivals)
        return self.space.rows(samples, other - usage, other_known - usage_known)

    def charged(self, point: Array) -> Array:
        """(K, N) the regrets of the decisions that ``point`` makes optimal, and -1 for the others."""
        excess = self.scores(point)
        for part in self.parts:
            excess[part] -= excess[part].min(axis=0)
        spread = sum(excess[part].max(axis=0) for part in self.parts)
        noise = self.space.error * (self.reach * np.linalg.norm(point))
        return np.where(excess <= _CAUTIOUS_TIE * spread + noise, self.regrets, -1.0)

    @cached_property
    def reach(self) -> float:
        """The largest 1-norm of a difference of decisions, or more."""
        return 2 * float(abs(self.usage).sum(axis=-1).max())

    def regret(self, point: Array) -> float:
        """The mean regret of ``point``, with pessimistic ties."""
        charged = self.charged(point)
        return float(sum(charged[part].max(axis=0).sum() for part in self.parts))

    def smoothed(self) -> Smoothed:
        """The regret with a softmin over each group's decisions."""
        points = np.column_stack([self.usage, self.known])
        centred = np.vstack([points[part] - points[part].mean(axis=0) for part in self.parts])
        covariance = sum(centred[part].T @ centred[part] / len(centred[part]) for part in self.parts)
        # Single precision is twice as quick, and this only guides the search.
        decisions = centred.astype(np.float32)
        regrets = (self.regrets / (self.regrets.sum() / len(points) or 1.0)).astype(np.float32)

        def kernel(costs: Array, temperatures: Array) -> tuple[float, Array]:
            logits = decisions @ (costs.T / -temperatures).astype(np.float32)
            value = sum(softmin_slopes(logits[part], regrets[part]) for part in self.parts)
            return value, (decisions.T @ logits / -temperatures).T

        work = 1e-4 + 5e-9 * regrets.size + 1e-7 * self.count
        return Smoothed.of(self.space, kernel, FullSpread(np.asarray(covariance)), work)


def exact_images(part: PartTable, costs: int) -> Array:
    """(K, d + 1) Fractions: the usage of every cost, and last the known terms."""
    images = np.zeros((len(part), costs + 1), dtype=object)
    images[:, [*part.costs, -1]] = part.exact
    return images


def charge_inseparable(instance: Instance) -> None:
    """Give decisions that always tie the worst regret among them."""
    points = np.random.default_rng(0).normal(size=(2, instance.space.size))
    first, second = map(instance.scores, points)
    # Where a whole part's scores cancel, their own size says nothing about the rounding in them.
    rounding = instance.space.error * (instance.reach * np.linalg.norm(points))
    for part in instance.parts:
        one, other, regrets = first[part], second[part], instance.regrets[part]
        noise = _INSEPARABLE * (abs(one).max(axis=0) + abs(other).max(axis=0)) + rounding
        for n in np.flatnonzero((np.diff(np.sort(one, axis=0), axis=0) <= noise).any(axis=0)):
            same = (abs(one[:, n, None] - one[:, n]) <= noise[n]) & (abs(other[:, n, None] - other[:, n]) <= noise[n])
            regrets[:, n] = (same * regrets[:, n]).max(axis=1)
