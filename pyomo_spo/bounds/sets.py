"""Compact convex sets, known through a linear oracle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pyomo_spo.bounds.constants import limit
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import amount, count, number
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.tables import Array, Columns, numbers_of


@dataclass(frozen=True, eq=False)
class ConvexSet:
    """The problem of minimising ``c · w`` over a compact convex set. To maximise, negate the costs.

    Parameters
    ----------
    oracle : callable
        Takes (dimension,) costs and returns a (dimension,) minimiser, always the same for the same costs.
    radius : float
        No point of the set is further from the origin.
    mu : float
        The set is ``mu``-strongly convex in the Euclidean norm. 0 claims nothing.
    """

    oracle: Callable[[Array], Any]
    dimension: int
    radius: float
    mu: float = 0.0

    def __post_init__(self) -> None:
        if not callable(self.oracle):
            raise InputError(f"oracle is {self.oracle!r}. Pass a function from costs to a minimiser.")
        count("dimension", self.dimension)
        number("radius", self.radius)
        amount("mu", self.mu)

    def decide(self, costs: Any) -> Any:
        """The (N, dimension) minimisers. One cost vector gives one."""
        columns = Columns.of(range(self.dimension))
        table = read_table(costs, columns, "costs")
        answers = [self.oracle(row) for row in table.values.copy()]
        points = read_table(answers, columns, "the oracle's answer").values
        limit("radius", self.radius, float(np.linalg.norm(points, axis=1).max()), "the norm of the oracle's answer")
        return table.answer(points, columns)


def _lowest_point(matrix: Array, centre: Array, costs: Array) -> Array:
    if not costs.any():
        return centre
    # Scaling first keeps the norm of tiny or huge costs within the range of floats.
    direction = (costs / abs(costs).max()) @ matrix
    return centre - matrix @ direction / np.linalg.norm(direction)


def ellipsoid(axes: Any, *, centre: Any = None) -> ConvexSet:
    """The points ``centre + A u`` with ‖u‖ ≤ 1. ``axes`` is the invertible matrix A, or its diagonal.

    Examples
    --------
    >>> ellipsoid([2.0, 1.0]).decide([3.0, 0.0])
    array([-2.,  0.])
    """
    matrix = numbers_of(axes, "axes")
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    square = matrix.ndim == 2 and matrix.size and matrix.shape[0] == matrix.shape[1]
    if not square or np.linalg.matrix_rank(matrix) < len(matrix):
        raise InputError("axes spans no solid ellipsoid. Pass nonzero half-axes, or an invertible square matrix.")
    middle = np.zeros(len(matrix)) if centre is None else numbers_of(centre, "centre")
    if middle.shape != (len(matrix),):
        raise InputError(f"centre has shape {middle.shape}. Pass {len(matrix)} numbers.")
    longest, shortest = np.linalg.svd(matrix, compute_uv=False)[[0, -1]].tolist()
    radius = float(np.linalg.norm(middle)) + longest
    return ConvexSet(partial(_lowest_point, matrix, middle), len(matrix), radius, shortest / longest**2)


def ball(dimension: int, radius: float = 1.0, *, centre: Any = None) -> ConvexSet:
    """The Euclidean ball, whose ``mu`` is one over its ``radius``."""
    return ellipsoid(np.full(count("dimension", dimension), number("radius", radius)), centre=centre)
