"""Change the basis of a matrix's columns so that its rows are well spread, whatever the units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array


@dataclass(frozen=True)
class Basis:
    """For a matrix A: ``A @ back`` has the new columns, and ``A = (A @ back) @ forward`` up to rounding."""

    forward: Array
    back: Array
    kept: Array
    """The columns of A that the others depend on."""


def typical_size(matrix: Array) -> Array:
    """Per column, the median size of its nonzero entries, which no outlier moves; 1 for a zero column."""
    sizes = [abs(column[column != 0]) for column in matrix.T]
    return np.array([np.median(size) if len(size) else 1.0 for size in sizes])


def independent_columns(matrix: Array, noise: Array) -> tuple[Array, Array, Array]:
    """The columns to keep, their triangular factor, and every column's coefficients in them.

    A column is dropped only where its distance from the others is within the columns' ``noise`` norms.
    """
    factor, order = linalg.qr(matrix, mode="r", pivoting=True)
    small = factor[: matrix.shape[1], np.argsort(order)]
    kept: list[int] = []
    directions, triangle = np.zeros((len(small), 0)), np.zeros((0, 0))
    for column in order:
        along = directions.T @ small[:, column]
        rest = small[:, column] - directions @ along
        rest -= directions @ (directions.T @ rest)
        distance = float(np.linalg.norm(rest))
        mix = linalg.solve_triangular(triangle, along) if kept else along
        if distance > noise[column] + abs(mix) @ noise[kept]:
            kept.append(column)
            directions = np.column_stack([directions, rest / distance])
            triangle = np.block([[triangle, along[:, None]], [np.zeros((1, len(along))), distance]])
    coefficients = linalg.solve_triangular(triangle, directions.T @ small) if kept else small[:0]
    coefficients[abs(coefficients) < ROUNDING] = 0.0
    coefficients[:, kept] = np.eye(len(kept))
    return np.array(kept, dtype=int), triangle, coefficients


def whiten(matrix: Array, magnitude: Array) -> Basis:
    """Drop dependent columns and decorrelate the rest. ``magnitude`` is the entries' size before cancellation.

    Only a row's direction matters to a decision, so each row counts once, however long it is.
    """
    scale = typical_size(matrix)
    lengths = np.linalg.norm(matrix / scale, axis=1)
    live = lengths > 0
    if not live.any():
        return Basis(np.zeros((0, len(scale))), np.zeros((len(scale), 0)), np.zeros(0, dtype=int))
    weight = 1 / (lengths[live, None] * scale * np.sqrt(live.sum()))
    noise = 2 * ROUNDING * np.linalg.norm(magnitude[live] * weight, axis=0)
    kept, triangle, coefficients = independent_columns(matrix[live] * weight, noise)
    _, spread, axes = np.linalg.svd(triangle)
    spread *= np.sqrt(len(kept))
    back = np.zeros((len(scale), len(kept)))
    back[kept] = (axes.T / spread) @ axes / scale[kept, None]
    return Basis((axes.T * spread) @ axes @ coefficients * scale, back, kept)
