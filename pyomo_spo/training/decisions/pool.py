"""The decisions seen so far for each sample, where they are too many to enumerate."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pyomo_spo.core.budget import enforced, now
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.diagram.route import DiagramRoute
from pyomo_spo.deciders.selection import SelectionRoute
from pyomo_spo.training.decisions.per_sample import PerSampleInstance
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.task import Task

LP_SIZE = 130
"""Past this many coordinates an LP over a pool takes seconds, so no method solves one."""

# Each sample keeps up to this many decisions, and all of them together up to this many numbers.
_SLOTS, _FEWEST_SLOTS, _MAX_VALUES = 32, 4, 1.2e7
# Predicted costs are moved away from the observed ones by this share, which gives a tie to the worse decision.
_PESSIMISM = 1e-6
# Images that differ by less than this share are one decision, seen through a solver's rounding.
_SAME_IMAGE = 1e-9


class Pool:
    """Asks the lower level for decisions and keeps them. Slot 0 holds each sample's best decision."""

    floor = 0.0
    """The regret that no point avoids, as far as a pool can tell."""

    def __init__(self, task: Task) -> None:
        self.space, self.samples = task.space, task.samples
        decider = self.decider = task.linear_decider
        count, costs = self.samples.observed.shape
        self.truth = np.column_stack([self.samples.observed, np.ones(count)]) * self.samples.shares[:, None]
        slots = int(np.clip(_MAX_VALUES / (count * (costs + 1)), _FEWEST_SLOTS, _SLOTS))
        self.images = np.repeat(decider.images(decider.optima(self.samples.observed))[:, None], slots, axis=1)
        # What an instance needs of each decision is worked out once, when it comes.
        self._usage = np.zeros((count, slots, len(self.space.coordinates.span.pivots)))
        self._regrets, self._mix = np.zeros((slots, count)), np.random.default_rng(0).uniform(1, 2, costs + 1)
        self._marks = self.images @ self._mix
        self.last_seen = np.zeros((count, slots))
        self.last_seen[:, 0] = np.inf
        self.passes, self.pass_seconds = 0, 0.0
        self.has_quick_route = isinstance(decider.route, DiagramRoute | SelectionRoute)
        self.sample_work = decider.solve_work
        self.pass_work = 1e-3 + count * (self.sample_work + 3e-8 * costs)

    def regrets(self, images: Array) -> Array:
        """(K, N) regrets of ``images`` (N, K, d + 1), each times its sample's share."""
        return np.maximum(((images - self.images[:, :1]) @ self.truth[..., None])[..., 0].T, 0.0)

    def instance(self) -> PerSampleInstance:
        """The training problem as far as the pool knows it."""
        slots = int((self.last_seen > 0).sum(axis=1).max())
        images, regrets = self.images[:, :slots].copy(), self._regrets[:slots].copy()
        return PerSampleInstance.listing(self.space, images, regrets, self._usage[:, :slots].copy())

    def add(self, images: Array) -> float:
        """Keep one more decision (N, d + 1) for each sample, in place of the stalest. Returns their mean regret."""
        self.passes += 1
        marks, regrets = images @ self._mix, self.regrets(images[:, None])[0]
        same = abs(self._marks - marks[:, None]) <= _SAME_IMAGE * abs(images).max(axis=1, keepdims=True)
        known, rows = same.any(axis=1), np.arange(len(images))
        slots = np.where(known, same.argmax(axis=1), self.last_seen.argmin(axis=1))
        new = rows[~known], slots[~known]
        usage = self.space.coordinates.span.project((images[~known] - self.images[~known, 0])[:, :-1])
        self.images[new], self._usage[new] = images[~known], usage
        self._marks[new], self._regrets[new[::-1]] = marks[~known], regrets[~known]
        self.last_seen[rows, slots] = np.maximum(self.last_seen[rows, slots], self.passes)
        return float(regrets.sum())

    def predict(self, point: Array) -> Array:
        """(N, d) costs."""
        return self.space.coordinates.layout.predict(self.space.weights(point))

    def regret(self, point: Array) -> float:
        """The mean regret of ``point``, with pessimistic ties."""
        return self.ask(point, _PESSIMISM)

    def ask(self, point: Array, perturbation: Array | float) -> float:
        """The mean regret at ``point`` when its predictions are moved away from the truth by a ``perturbation``.

        That is a share of their size, and moves them towards the truth if it is negative.
        Raises OutOfTime if the answer would come too late.
        """
        enforced().check(1.2 * self.pass_seconds)
        started = now()
        predicted, observed, basis = self.predict(point), self.samples.observed, self.space.coordinates.span.basis
        size, other = (np.linalg.norm(costs @ basis.T, axis=1) for costs in (predicted, observed))
        share = perturbation * np.where((size > 0) & (other > 0), size / np.where(other > 0, other, 1.0), 1.0)
        if self.decider.has_known_terms:
            # The known terms are part of the truth too, so the share is of the whole objective.
            share = np.clip(share, -np.inf, abs(np.asarray(perturbation)))
            predicted = (predicted - share[:, None] * observed) / (1 - share[:, None])
        else:
            predicted = predicted - share[:, None] * observed
        regret = self.add(self.decider.images(self.decider.best(predicted)))
        self.pass_seconds = now() - started
        return regret

    @cached_property
    def geometry(self) -> Smoothed:
        """A metric, from the decisions that the pool holds when it is first asked for."""
        return Smoothed.of(self.space, None, self.instance().spread, 0.0, by_solver=not self.has_quick_route)
