"""What every formulation is written from: each sample's cases and their regrets, on one common scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp import MARGIN
from pyomo_spo.problem import Argmin
from pyomo_spo.problem.deciders.table import DecisionTable, PartTable
from pyomo_spo.training.task import Task
from pyomo_spo.weights.coordinates import Coordinates, Span
from pyomo_spo.weights.least_squares import least_squares

# With known terms the predictions' scale matters, so the box leaves room well beyond the observed costs.
_ROOM_WITH_KNOWN_TERMS = 10.0
_ROOM = 2.0
# The least gap between two decisions that a row asks for, as a share of the range of their predicted terms.
_CLEARANCE = 1e-8


def _members(argmins: list[Argmin]) -> dict[Argmin, list[int]]:
    members: dict[Argmin, list[int]] = {}
    for sample, argmin in enumerate(argmins):
        members.setdefault(argmin, []).append(sample)
    return members


@dataclass(frozen=True)
class Cases:
    """Rows here act on ``(point / radius, unit)``, where ``unit`` multiplies the known cost terms."""

    task: Task
    variables: list[str]
    """The names of the lower level's variables."""
    argmins: list[Argmin]
    """Per sample. Samples with equal given values share one."""
    coordinates: Coordinates
    usage: list[list[Array]]
    """Per sample and part, (K, r)."""
    regrets: list[list[Array]]
    """Per sample and part, (K,), times the sample's importance."""
    has_known_terms: bool
    radius: float
    """Half the width of the box on the point, before the user's own bounds."""
    margin: float

    @classmethod
    def of(cls, task: Task, margin: float = MARGIN) -> Cases:
        """Derive the argmins if need be, and scale the data."""
        samples = task.samples
        argmins = [task.decider.argmin(sample) for sample in range(len(samples))]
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
        coordinates = task.layout.coordinates(span)
        known = max((float(abs(part.known).max()) for part in parts), default=0.0)
        reduced = abs(samples.observed @ span.basis.T).max(axis=1, initial=0.0)
        fitted = abs(coordinates.reduce(least_squares(task.layout, samples.observed, samples.shares))).max(initial=0.0)
        size = float(max(fitted, np.median(reduced)) or reduced.max() or known or 1.0)
        return cls(
            task,
            argmins[0].variables,
            argmins,
            coordinates,
            [usage[argmin] for argmin in argmins],
            regrets,
            known > 0,
            size * (_ROOM_WITH_KNOWN_TERMS if known else _ROOM),
            margin,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Cases:
        # Nothing here changes, so the clones of a model share it.
        return self

    def parts(self, sample: int) -> Sequence[PartTable]:
        """The independent parts of one sample's table."""
        return self.argmins[sample]._table.parts

    def rows(self, sample: int, directions: Array, known: Array) -> Array:
        """(m, q + 1) rows for reduced ``directions`` (m, r) and ``known`` terms (m,)."""
        return np.column_stack([self.coordinates.rows(sample, directions), known / self.radius])

    def least_norm(self, sample: int) -> float:
        """A row is never divided by less than this, so that its margin stays clear of the tie tolerance."""
        spread = sum(abs(self.coordinates.rows(sample, z - z[0])).sum(axis=1).max() for z in self.usage[sample])
        return max(_CLEARANCE * float(spread) / self.margin, float(np.finfo(float).tiny))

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
