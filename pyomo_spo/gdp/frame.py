"""The scaled point on which a formulation's rows act, and the box that holds it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span
from pyomo_spo.training.task import Task

# With known terms the predictions' scale matters, so the box leaves room well beyond the observed costs.
_ROOM_WITH_KNOWN_TERMS = 10.0
_ROOM = 2.0


@dataclass(frozen=True)
class Frame:
    """A *position* is ``(scaled, unit)``: the point over the box's radius, and what multiplies the known cost terms."""

    coordinates: Coordinates
    has_known_terms: bool
    radius: float
    """Half the width of the box on the point, before the user's own bounds."""
    margin: float

    @classmethod
    def of(cls, task: Task, span: Span, known: float, margin: float) -> Frame:
        """The frame for decisions that differ within ``span``, and by known terms of the size ``known``."""
        coordinates = task.layout.coordinates(span)
        reduced = abs(task.samples.observed @ span.basis.T).max(axis=1, initial=0.0)
        fitted = abs(coordinates.reduce(task.least_squares())).max(initial=0.0)
        size = float(max(fitted, np.median(reduced)) or reduced.max() or known or 1.0)
        return cls(coordinates, known > 0, size * (_ROOM_WITH_KNOWN_TERMS if known else _ROOM), margin)

    def rows(self, sample: int, directions: Array, known: Array) -> Array:
        """(m, q + 1) rows on a position, for reduced ``directions`` (m, r) and ``known`` terms (m,)."""
        return np.column_stack([self.coordinates.rows(sample, directions), known / self.radius])

    def radius_for(self, weights: Array) -> float:
        """The radius of the least box that holds ``weights``."""
        return float(abs(self.coordinates.reduce(weights)).max(initial=0.0))

    def position(self, weights: Array, radius: float) -> Array:
        """The position of ``weights`` in a box of this ``radius``."""
        return np.r_[self.coordinates.reduce(weights), self.radius * self.has_known_terms] / radius

    def outermost(self, weights: Array, radius: float) -> Array:
        """That position, moved to the edge of the box if no decision depends on its scale."""
        position = self.position(weights, radius)
        return position if self.has_known_terms else position / (abs(position).max() or 1.0)
