"""What a training block is built from: the cases, the samples, and their common scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.problem import Argmin, Problem
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.problem.deciders.table import DecisionTable, PartTable
from pyomo_spo.problem.ties import TIE
from pyomo_spo.weights.coordinates import Coordinates, Span, coordinates_for
from pyomo_spo.weights.least_squares import least_squares

MARGIN = 1e-4
"""How far a row, scaled to at most 1 on the box, must hold. Well above solvers' integrality tolerance."""

# With known terms the predictions' scale matters, so the box leaves room well beyond the observed costs.
_ROOM_WITH_KNOWN_TERMS = 10.0
_ROOM = 2.0


def _members(argmins: list[Argmin]) -> dict[Argmin, list[int]]:
    members: dict[Argmin, list[int]] = {}
    for sample, argmin in enumerate(argmins):
        members.setdefault(argmin, []).append(sample)
    return members


@dataclass(frozen=True)
class Setting:
    """Rows here act on ``(point / radius, unit)``, where ``unit`` multiplies the known cost terms."""

    problem: Problem
    samples: Samples
    given: Table | None
    """The values of the given Params. A Decider does not pickle, so it is made again from these."""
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
    def of(cls, problem: Problem, samples: Samples, margin: float = MARGIN, bound: Decider | None = None) -> Setting:
        """Derive the argmins if need be, and scale the data. ``bound`` is needed where the problem has given Params."""
        bound = problem._bind(None, samples) if bound is None else bound
        argmins = [bound.argmin(sample) for sample in range(len(samples))]
        members = _members(argmins)
        parts = [part for argmin in members for part in argmin._table.parts]
        span = Span.of(DecisionTable(parts, len(problem.variables)), len(samples.costs))
        usage = {argmin: [span.project_part(part) for part in argmin._table.parts] for argmin in members}
        regrets: list[list[Array]] = [[] for _ in argmins]
        counts = np.ones(len(samples)) if samples.importance is None else samples.shares * len(samples)
        for argmin, rows in members.items():
            for part in argmin._table.parts:
                for sample, row in zip(rows, part.regrets(samples.observed[rows]), strict=True):
                    regrets[sample].append(row * counts[sample])
        coordinates = coordinates_for(samples, span)
        known = max((float(abs(part.known).max()) for part in parts), default=0.0)
        reduced = abs(samples.observed @ span.basis.T).max(axis=1, initial=0.0)
        fitted = abs(coordinates.reduce(least_squares(samples))).max(initial=0.0)
        size = float(max(fitted, np.median(reduced)) or reduced.max() or known or 1.0)
        return cls(
            problem,
            samples,
            bound.given,
            argmins,
            coordinates,
            [usage[argmin] for argmin in argmins],
            regrets,
            known > 0,
            size * (_ROOM_WITH_KNOWN_TERMS if known else _ROOM),
            margin,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Setting:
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
        parts = zip(self.usage[sample], self.parts(sample), strict=True)
        spread = sum(abs(self.rows(sample, z - z[0], p.known - p.known[0])).sum(axis=1).max() for z, p in parts)
        return max(10 * TIE * float(spread) / self.margin, float(np.finfo(float).tiny))

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions."""
        predicted, regrets = self.samples.predict(weights), np.empty(len(self.samples))
        for argmin, rows in _members(self.argmins).items():
            regrets[rows] = argmin._table.regret(predicted[rows], self.samples.observed[rows])
        return self.samples.mean(regrets)
