"""A training instance in which each sample has a list of decisions of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.model.rational import rational
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.space import Space
from pyomo_spo.training.decisions.instance import Instance, charge_inseparable, exact_images
from pyomo_spo.training.search.smoothing import Smoothed, softmin_slopes
from pyomo_spo.training.search.spread import Spread, spread_among
from pyomo_spo.training.task import Task


@dataclass(frozen=True)
class PerSampleInstance(Instance):
    """One part, with ``usage`` (N, K, r), ``known`` (K, N) and ``exact`` [(N, K, d + 1)].

    A short list is padded with copies of an earlier decision.
    """

    @classmethod
    def listing(cls, space: Space, images: Array, regrets: Array, usage: Array | None = None) -> PerSampleInstance:
        """The instance for ``images`` (N, K, d + 1), floats or Fractions, whose regrets are (K, N).

        ``usage`` is their reduced usage less that of the first, if it is at hand.
        """
        if usage is None:
            usage = space.coordinates.span.project(np.asarray(images - images[:, :1], dtype=float)[..., :-1])
        # Only dominance is claimed of a choice: that needs no ties broken, and no list to be complete.
        known = np.asarray(images[..., -1] - images[:, :1, -1], dtype=float).T / space.unit * space.has_known_terms
        return cls(space, [images], [slice(0, len(regrets))], usage, known, regrets, generic=False)

    @classmethod
    def of_tables(cls, tables: list[DecisionTable], task: Task) -> PerSampleInstance:
        """The instance for each sample's own table. Every part of a sample becomes a sample."""
        owned = [(n, part) for n, table in enumerate(tables) for part in table.parts if len(part) > 1]
        slots, owners = np.arange(max(len(part) for _, part in owned)), [n for n, _ in owned]
        images, regrets, samples, shares = [], [], task.samples, task.samples.shares
        for n, part in owned:
            padded = np.where(slots < len(part), slots, 0)
            images.append(exact_images(part, len(task.layout.costs))[padded])
            regrets.append(part.regrets(samples.observed[[n]])[0, padded] * shares[n])
        known = max(float(abs(part.known).max()) for _, part in owned)
        space = presolve(task.layout.take(owners), task.region, task.span, samples.observed[owners], known)
        instance = cls.listing(space, np.array(images), np.array(regrets).T.copy())
        charge_inseparable(instance)
        return instance

    def subset(self, samples: Array) -> Instance:
        exact, usage, known = [self.exact[0][samples]], self.usage[samples], self.known[:, samples]
        return replace(super().subset(samples), exact=exact, usage=usage, known=known)

    @cached_property
    def usable(self) -> Array:
        # Of a sample's worst decisions, which ask for nothing, one is enough; and so is one of equal decisions.
        usable = self.regrets < self.regrets.max(axis=0)
        usable[1:] &= self.usage[:, 1:].any(axis=2).T | (self.known[1:] != 0)
        usable[self.regrets.argmax(axis=0), np.arange(self.count)] = True
        return usable

    def stand_ins(self, allowed: Array) -> Array:
        worst = self.regrets == self.regrets.max(axis=0)
        return allowed | (worst & self.usable & (allowed & worst).any(axis=0))

    def exact_image(self, sample: int, decision: int) -> Array:
        """(d + 1,) Fractions."""
        image = self.exact[0][sample, decision].tolist()
        return np.array([value if isinstance(value, Fraction) else rational(value) for value in image])

    def images(self, samples: Array, decisions: Array) -> tuple[Array, Array]:
        return self.usage[samples, decisions], self.known[decisions, samples]

    def scores(self, point: Array) -> Array:
        costs = self.space.costs(point)
        return (self.usage @ costs[:, :-1, None])[..., 0].T + self.known * costs[:, -1]

    @cached_property
    def _centred(self) -> Array:
        points = np.concatenate([self.usage, self.known.T[..., None]], axis=2, dtype=np.float32)
        return points - points.mean(axis=1, keepdims=True)

    @cached_property
    def spread(self) -> Spread:
        """Of the usage and known terms within a list."""
        return spread_among(self.space.coordinates.span, self._centred)

    def smoothed(self, like: Smoothed | None = None) -> Smoothed:
        """The regret with a softmin over each list; in the metric of ``like``, if that is given."""
        decisions = self._centred
        regrets = (self.regrets / (self.regrets.mean(axis=0).sum() or 1.0)).astype(np.float32)

        def kernel(costs: Array, temperatures: Array) -> tuple[float, Array]:
            scaled = (costs / -temperatures[:, None]).astype(np.float32)
            logits = (decisions @ scaled[..., None])[..., 0].T.copy()
            value = softmin_slopes(logits, regrets)
            return value, (logits.T.copy()[:, None] @ decisions)[:, 0] / -temperatures[:, None]

        work = 1e-4 + 1e-9 * decisions.size + 1e-8 * regrets.size
        if like is None:
            return Smoothed.of(self.space, kernel, self.spread, work)
        return replace(like, kernel=kernel, work=like.work + work)
