"""What dominance and the tree are written from: each sample's cases and their regrets, on one common scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.deciders.table import DecisionTable, PartTable
from pyomo_spo.gdp.frame import Frame
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.training.task import Task

# The least gap between two decisions that a row asks for, as a share of the range of their predicted terms.
_CLEARANCE = 1e-8


def _members(argmins: list[Argmin]) -> dict[Argmin, list[int]]:
    members: dict[Argmin, list[int]] = {}
    for sample, argmin in enumerate(argmins):
        members.setdefault(argmin, []).append(sample)
    return members


@dataclass(frozen=True)
class Cases:
    """The enumerated decisions of ``task``."""

    task: Task
    argmins: list[Argmin]
    """Per sample. Samples with equal given values share one."""
    frame: Frame
    usage: list[list[Array]]
    """Per sample and part, (K, r)."""
    regrets: list[list[Array]]
    """Per sample and part, (K,), times the sample's importance."""

    @classmethod
    def of(cls, task: Task, margin: float) -> Cases:
        """Derive the argmins if need be, and scale the data."""
        samples = task.samples
        argmins = [task.linear_decider.argmin(sample) for sample in range(len(samples))]
        members = _members(argmins)
        parts = [part for argmin in members for part in argmin._table.parts]
        span = Span.of(DecisionTable(parts, len(argmins[0].variables)), len(task.layout.costs))
        usage = {argmin: [span.project_part(part) for part in argmin._table.parts] for argmin in members}
        regrets: list[list[Array]] = [[] for _ in argmins]
        counts = np.ones(len(samples)) if samples.importance is None else samples.shares * len(samples)
        for argmin, rows in members.items():
            for part in argmin._table.parts:
                for sample, row in zip(rows, part.regrets(samples.observed[rows]), strict=True):
                    regrets[sample].append(row * counts[sample])
        known = max((float(abs(part.known).max()) for part in parts), default=0.0)
        return cls(task, argmins, Frame.of(task, span, known, margin), [usage[argmin] for argmin in argmins], regrets)

    def parts(self, sample: int) -> Sequence[PartTable]:
        """The independent parts of one sample's table."""
        return self.argmins[sample]._table.parts

    def rows(self, sample: int, directions: Array, known: Array) -> Array:
        """As ``Frame.rows``, each scaled to reach at most 1 on the box, so that M is about 1.

        A row is divided by no less than what keeps its margin clear of the tie tolerance.
        """
        rows = self.frame.rows(sample, directions, known)
        return rows / np.maximum(abs(rows).sum(axis=1, keepdims=True), self._least_norms[sample])

    @cached_property
    def _least_norms(self) -> Array:
        rows = self.frame.coordinates.rows
        spreads = [sum(abs(rows(n, z - z[0])).sum(axis=1).max() for z in parts) for n, parts in enumerate(self.usage)]
        return np.maximum(_CLEARANCE * np.array(spreads) / self.frame.margin, np.finfo(float).tiny)

    def worst(self, weights: Array) -> list[list[float]]:
        """Per sample and part, the regret of the worst decision that ``weights`` make optimal, as in ``regrets``."""
        predicted, worst = self.task.layout.predict(weights), [list[float]() for _ in self.argmins]
        for argmin, rows in _members(self.argmins).items():
            for number, tied in enumerate(argmin._table.tied(predicted[rows])):
                for sample, flags in zip(rows, tied, strict=True):
                    worst[sample].append(float(self.regrets[sample][number][flags].max()))
        return worst

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions."""
        return float(np.mean([sum(parts) for parts in self.worst(weights)]))
