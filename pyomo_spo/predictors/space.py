"""The space in which search and proof work: a cone of points, of which only the direction matters."""

from __future__ import annotations

import copy
from contextlib import suppress
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Coordinates

# A point of unit length that is moved into the cone has at least this multiplier.
_LEAST_MULTIPLIER = 1e-7
# An exact projection takes cubic time in the violated inequalities. Past this many, repeated ``push`` replaces it.
_MOST_PROJECTED = 300
_ROUNDS = 20


def push(inequalities: Array, point: Array) -> Array:
    """One cheap step of ``point`` towards the cone ``inequalities @ x ≥ 0``. It is exact if one row is violated."""
    shortfall = np.maximum(-inequalities @ point, 0.0)
    direction = shortfall @ inequalities
    return point + direction * (shortfall @ shortfall / (direction @ direction)) if direction.any() else point


def project(inequalities: Array, point: Array) -> Array:
    """The projection of ``point`` on the cone ``inequalities @ x ≥ 0``. It is approximate if many rows are violated."""
    active, moved = np.zeros(len(inequalities), dtype=bool), point
    for _ in range(_ROUNDS):
        violated = inequalities @ moved < -1e-12
        if not violated.any():
            break
        active |= violated
        if active.sum() > _MOST_PROJECTED:
            moved = push(inequalities, moved)
            continue
        with suppress(RuntimeError):
            moved = point + nnls(inequalities[active].T, -point)[0] @ inequalities[active]
    return moved


class Space:
    """The space of all weights. ``presolve`` builds it, or its subclass for a region.

    A *full point* is a point of the ``coordinates``, followed by a positive multiplier on the known cost terms if
    there are any. That makes every condition homogeneous, and ``weights`` divides it out again. In this base class,
    a point is a full point.

    Attributes
    ----------
    unit : float
        The typical size of a reduced cost.
    has_known_terms : bool
        Whether known cost terms fix the scale, so that a full point ends in their multiplier.
    size, deciding : int
        The length of a point, and how many of its first entries can change a decision.
    whitened : int
        How many of its first entries are decorrelated features, which a search may mix further.
    inequalities : (count, size)
        Unit rows that are at least 0 on the cone. If ``strict``, the last is the multiplier, which is above 0.
    inner : (size,)
        An interior point of the cone.
    amplification : float
        By how much the way from a point to a full point can multiply rounding errors.
    """

    def __init__(self, coordinates: Coordinates, unit: float, has_known_terms: bool) -> None:
        self.coordinates, self.unit, self.has_known_terms = coordinates, unit, has_known_terms
        multipliers = 1 if has_known_terms else 0
        self.size = self.deciding = coordinates.size + multipliers
        self.whitened = coordinates.size
        self.inequalities, self.strict = np.eye(multipliers, self.size, self.size - 1), has_known_terms
        self.inner, self.amplification = self.inequalities.sum(axis=0), 1.0

    def take(self, samples: Array) -> Space:
        """The same points, for ``samples`` alone."""
        taken = copy.copy(self)
        taken.coordinates, taken.error = self.coordinates.take(samples), self.error[samples]
        return taken

    def expand(self, point: Array) -> Array:
        """The full point that decides as ``point`` does."""
        return point

    def contract(self, rows: Array) -> Array:
        """``rows`` on a full point, as rows on a point."""
        return rows

    def point(self, weights: Array) -> Array:
        """The point that stands for allowed ``weights``."""
        point = self.coordinates.reduce(weights) / self.unit
        return np.append(point, 1.0) if self.has_known_terms else point

    def weights(self, point: Array) -> Array:
        """Allowed weights that decide as ``point`` does."""
        multiplier = point[-1] if self.has_known_terms else 1.0
        return self.coordinates.lift(point[: self.coordinates.size] * (self.unit / multiplier))

    def exact_rows(self, samples: list[int], directions: list[Array], inequalities: Array) -> list[list[Fraction]]:
        """Rows in Fractions, from the unscaled data: for each sample's direction (d + 1,), then ``inequalities``."""
        rows = [[*self.coordinates.exact_row(n, way[:-1]), way[-1]] for n, way in zip(samples, directions, strict=True)]
        return rows + [[Fraction(0)] * self.coordinates.size + [Fraction(1)]] * len(inequalities)

    @cached_property
    def error(self) -> Array:
        """(N,) bound on the rounding error in the norm of ``rows``, per unit of a direction's 1-norm."""
        return self.coordinates.error * self.amplification

    @cached_property
    def is_one_ray(self) -> bool:
        """Whether all interior points decide as ``inner`` does, whose regret is then the least.

        That is so if an inequality fixes the sign of the only deciding coordinate. At 0 all tie, which is no better.
        """
        return not self.deciding or (self.deciding == 1 and not self.inequalities[:, 1:].any(axis=1).all())

    def costs(self, point: Array) -> Array:
        """(N, r + 1) the reduced costs, and last what multiplies the known terms."""
        full = self.expand(point)
        costs = self.coordinates.costs(full[: self.coordinates.size])
        return np.column_stack([costs, np.full(len(costs), full[-1] if self.has_known_terms else 0.0)])

    def pullback(self, slopes: Array) -> Array:
        """The gradient of ``Σ slopes · costs(point)``."""
        gradient = self.coordinates.pullback(slopes[:, :-1])
        return self.contract(np.append(gradient, slopes[:, -1].sum()) if self.has_known_terms else gradient)

    def rows(self, samples: Array, directions: Array, known: Array) -> Array:
        """(m, size) rows whose product with a point is ``(directions[i], known[i]) · costs(point)[samples[i]]``."""
        rows = self.coordinates.rows(samples, directions)
        return np.column_stack([rows, known]) if self.has_known_terms else rows

    def random_point(self, random: np.random.Generator) -> Array:
        """A random interior point of the cone."""
        step = random.uniform(-1, 1, self.size)
        overshoot = (abs(self.inequalities @ step) / (self.inequalities @ self.inner)).max(initial=0.5)
        return self.inner + step / (2 * overshoot)

    def admit(self, point: Array) -> Array | None:
        """``point``, moved into the cone and to unit length; or None if it is not finite."""
        if not np.isfinite(point).all():
            return None
        point = point / (np.linalg.norm(point) or 1.0)
        slack = self.inequalities @ point
        if (slack < 0).any() or (self.strict and not slack[-1]):
            point = project(self.inequalities, point)
            # What the projection still violates is made up for by a step along the interior point.
            slack, rates = self.inequalities @ point, self.inequalities @ self.inner
            if self.strict and slack[-1] < 1e-12:
                slack[-1] -= _LEAST_MULTIPLIER * rates[-1]
            point = point + max((-slack / rates).max(), 0.0) * self.inner
            point = point / (np.linalg.norm(point) or 1.0)
        return point
