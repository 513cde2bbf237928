"""What a training block is built from: the cases, the samples, and their common scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.baselines.least_squares import least_squares
from pyomo_spo.coordinates import Coordinates, Span, coordinates_for
from pyomo_spo.problem import Problem
from pyomo_spo.problem.ties import TIE
from pyomo_spo.samples import Samples
from pyomo_spo.tables import Array

MARGIN = 1e-4
"""How far a row, scaled to at most 1 on the box, must hold. Well above solvers' integrality tolerance."""

# With known terms the predictions' scale matters, so the box leaves room well beyond the observed costs.
_ROOM_WITH_KNOWN_TERMS = 10.0
_ROOM = 2.0


@dataclass(frozen=True)
class Setting:
    """Rows here act on ``(point / radius, unit)``, where ``unit`` multiplies the known cost terms."""

    problem: Problem
    samples: Samples
    coordinates: Coordinates
    usage: list[Array]
    """Per part, (K, r)."""
    regrets: list[Array]
    """Per part, (N, K)."""
    has_known_terms: bool
    radius: float
    """Half the width of the box on the point, before the user's own bounds."""
    margin: float

    @classmethod
    def of(cls, problem: Problem, samples: Samples, margin: float = MARGIN) -> Setting:
        """Derive the argmin if need be, and scale the data."""
        parts = problem._table.parts
        span = Span.of(problem._table, len(samples.costs))
        coordinates = coordinates_for(samples, span)
        known = max((float(abs(part.known).max()) for part in parts), default=0.0)
        reduced = abs(samples.observed @ span.basis.T).max(axis=1, initial=0.0)
        fitted = abs(coordinates.reduce(least_squares(samples))).max(initial=0.0)
        size = float(max(fitted, np.median(reduced)) or reduced.max() or known or 1.0)
        return cls(
            problem,
            samples,
            coordinates,
            [span.project_part(part) for part in parts],
            [part.regrets(samples.observed) for part in parts],
            known > 0,
            size * (_ROOM_WITH_KNOWN_TERMS if known else _ROOM),
            margin,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Setting:
        # Nothing here changes, so the clones of a model share it.
        return self

    def rows(self, sample: int, directions: Array, known: Array) -> Array:
        """(m, q + 1) rows for reduced ``directions`` (m, r) and ``known`` terms (m,)."""
        return np.column_stack([self.coordinates.rows(sample, directions), known / self.radius])

    def least_norm(self, sample: int) -> float:
        """A row is never divided by less than this, so that its margin stays clear of the tie tolerance."""
        parts = zip(self.usage, self.problem._table.parts, strict=True)
        spread = sum(abs(self.rows(sample, z - z[0], p.known - p.known[0])).sum(axis=1).max() for z, p in parts)
        return max(10 * TIE * float(spread) / self.margin, float(np.finfo(float).tiny))

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions."""
        return float(self.problem._table.regret(self.samples.predict(weights), self.samples.observed).mean())
