"""The space in which predictors are sought: a cone of points, of which only the direction matters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.weights.coordinates import Coordinates, Span, coordinates_for

Limits = tuple[Array, Array]
"""Lower and upper bounds on each weight of ``coef``, flattened."""


def clip(weights: Array, limits: Limits | None) -> Array:
    """``weights``, moved within ``limits``."""
    if limits is None:
        return weights
    return np.r_[np.clip(weights[: len(limits[0])], *limits), weights[len(limits[0]) :]]


@dataclass(frozen=True)
class Space:
    """A point is the ``coordinates``' own, followed by a positive multiplier if ``anchored``.

    Known cost terms and nonzero bounds fix the predictor's scale. They are multiplied by the multiplier, which
    makes every condition homogeneous, and ``weights`` divides it out again.
    """

    coordinates: Coordinates
    unit: float
    """The typical size of a reduced cost."""
    anchored: bool
    limits: Limits | None

    @classmethod
    def of(cls, samples: Samples, span: Span, known: float, limits: Limits | None = None) -> Space:
        """The space for ``samples``, where the known terms differ by up to ``known``."""
        coordinates = coordinates_for(samples, span, aligned=limits is not None)
        sizes = np.linalg.norm(samples.observed @ span.basis.T, axis=1)
        unit = float(np.median(sizes) or sizes.max() or known or 1.0)
        anchored = known > 0 or (limits is not None and bool(np.any(np.isfinite(limits) & np.not_equal(limits, 0))))
        return cls(coordinates, unit, anchored, limits)

    @property
    def size(self) -> int:
        """The length of a point."""
        return self.coordinates.size + self.anchored

    def point(self, weights: Array) -> Array:
        """The point that decides as ``weights`` do."""
        return np.r_[self.coordinates.reduce(weights) / self.unit, [1.0] * self.anchored]

    def weights(self, point: Array) -> Array:
        """Weights that decide as ``point`` does, within the limits."""
        own, multiplier = self.split(point)
        return clip(self.coordinates.lift(own * (self.unit / multiplier)), self.limits)

    def costs(self, point: Array) -> Array:
        """(N, r + 1) the reduced costs, and last what multiplies the known terms."""
        own, multiplier = self.split(point)
        costs = self.coordinates.costs(own)
        return np.column_stack([costs, np.full(len(costs), multiplier * self.anchored)])

    def pullback(self, slopes: Array) -> Array:
        """The gradient of ``Σ slopes · costs(point)``."""
        gradient = self.coordinates.pullback(slopes[:, :-1])
        return np.append(gradient, slopes[:, -1].sum()) if self.anchored else gradient

    def split(self, point: Array) -> tuple[Array, float]:
        """The coordinates' point, and the multiplier."""
        return (point[:-1], float(point[-1])) if self.anchored else (point, 1.0)

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """Under limits: each weight's axis, and the size of a unit of that weight along it."""
        samples, coordinates = self.coordinates.samples, self.coordinates
        place, _ = samples.split(coordinates.lift(np.arange(1.0, coordinates.size + 1)))
        inverse, _ = samples.split(coordinates.lift(np.ones(coordinates.size)))
        return np.rint(place / inverse).astype(int).ravel() - 1, 1 / (inverse.ravel() * self.unit)

    @cached_property
    def box(self) -> Limits:
        """The limits on the coordinates' point, at a multiplier of 1."""
        box = np.full((2, self.coordinates.size), np.inf) * [[-1], [1]]
        if self.limits is not None:
            box[:, self.axes[0]] = np.multiply(self.limits, self.axes[1])
        return box[0], box[1]

    @cached_property
    def faces(self) -> list[tuple[int, int]]:
        """(side, weight) for each finite limit, where side 0 is the lower."""
        return [] if self.limits is None else [(s, w) for s, w in np.argwhere(np.isfinite(self.limits)).tolist()]

    @cached_property
    def walls(self) -> Array:
        """Unit rows that are at least 0 on the cone: the ``faces``, then the multiplier, which is above 0."""
        rows = np.zeros((len(self.faces) + self.anchored, self.size))
        for row, (side, weight) in zip(rows, self.faces, strict=False):
            axis, sign = self.axes[0][weight], 1 - 2 * side
            row[axis] = sign
            if self.anchored:
                row[-1] = -sign * self.box[side][axis]
        if self.anchored:
            rows[-1, -1] = 1.0
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    @property
    def solid(self) -> bool:
        """Whether the cone has an interior, in which every tie that can be broken is."""
        return self.limits is None or bool((self.limits[0] < self.limits[1]).all())

    def inner_point(self, random: np.random.Generator) -> Array:
        """A random point that lies on no wall, if the cone is ``solid``."""
        lower, upper = self.box
        low = np.where(np.isfinite(lower), lower, np.minimum(upper, 0.0) - 1)
        high = np.where(np.isfinite(upper), upper, np.maximum(lower, 0.0) + 1)
        return np.r_[random.uniform(low, high), [1.0] * self.anchored]

    def admit(self, point: Array) -> Array | None:
        """``point``, confined; or None if it stands for no predictor."""
        return self.confine(point) if np.isfinite(point).all() and self.split(point)[1] > 0 else None

    def confine(self, point: Array) -> Array:
        """``point`` moved within the limits, and to unit length."""
        if self.limits is not None:
            own, multiplier = self.split(point)
            own = np.clip(own, self.box[0] * multiplier, self.box[1] * multiplier)
            point = np.r_[own, [multiplier] * self.anchored]
        return point / (np.linalg.norm(point) or 1.0)
