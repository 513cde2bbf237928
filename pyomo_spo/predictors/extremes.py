"""Which predictions need a row for ``prediction_bounds``: those at the vertices of the features' convex hull."""

from __future__ import annotations

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import RANK

MAX_BOUNDED = 25_000_000
"""Rows times weights. Training holds several dense copies of the rows: a gigabyte at this size."""

# In more dimensions, a hull has so many facets that finding it takes longer than it saves.
_HULL_DIMENSIONS = 5


def _corners(points: Array) -> Array:
    """The positions of a subset of ``points`` (m, p) that has the same convex hull."""
    points = points[:, np.ptp(points, axis=0) > 0]
    distinct = np.unique(points, axis=0, return_index=True)[1]
    if len(distinct) < 3:
        return distinct
    centred = points[distinct] - points[distinct[0]]
    left, singular, _ = np.linalg.svd(centred / abs(centred).max(axis=0), full_matrices=False)
    inside = left[:, singular > RANK * singular[0]]
    if inside.shape[1] == 1:
        return distinct[[inside.argmin(), inside.argmax()]]
    try:
        return distinct[ConvexHull(inside).vertices] if inside.shape[1] <= _HULL_DIMENSIONS else distinct
    except QhullError:
        return distinct


def extreme_predictions(layout: Layout, sides: Array) -> tuple[Array, Array]:
    """Samples and costs such that, if their predictions are within ``sides`` (2, d), then all are."""
    count, closed = len(layout.features), np.flatnonzero(np.isfinite(sides).any(axis=0))
    if layout.shared:
        # Costs that have the same intercept and the same sides differ in their features alone.
        kinds = np.unique(np.vstack([layout.intercept_of, sides])[:, closed], axis=1, return_inverse=True)[1].ravel()
        pairs = []
        for group in (closed[kinds == kind] for kind in range(kinds.max() + 1)):
            points = layout.features[:, group].reshape(count * len(group), layout.coef_size)
            samples, places = np.divmod(_corners(points), len(group))
            pairs.append((samples, group[places]))
        samples, costs = map(np.concatenate, zip(*pairs, strict=True))
    else:
        samples, costs = (axis.ravel() for axis in np.meshgrid(_corners(layout.features), closed))
    if len(samples) * layout.size > MAX_BOUNDED:
        raise TooLargeError(
            f"prediction_bounds come to {len(samples):,} rows on {layout.size:,} weights; the limit of their product "
            f"is {MAX_BOUNDED:,}. Bound fewer costs, use fewer features or samples, or clip the predictions yourself."
        )
    return samples, costs
