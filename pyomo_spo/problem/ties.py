"""When two decisions count as equally good."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.matrices import Matrices

TIE = 1e-9
"""Decisions tie when their predicted values differ by at most this share of the predicted range."""

ROUNDING = 8 * float(np.finfo(float).eps)
"""The noise in a sum of products, as a share of the sum of their sizes. Differences below it are not real."""

SOLVER_NOISE = 1e-12
"""The error of a vertex or a reduced cost from the simplex method, as a share of the sizes involved."""


def tie_tolerance(spread: Array, magnitude: Array) -> Array:
    """The largest difference that is a tie, given the objective's range and the size of its terms.

    Where all decisions tie, the range is itself rounding noise, and must not break the tie.
    """
    return np.maximum(TIE * spread, ROUNDING * magnitude)


def shortfall(matrices: Matrices, decisions: Array, best: Array, costs: Array, noise: float = 0.0) -> Array:
    """(N,) excess of the value of ``decisions`` over that of ``best`` under ``costs``; 0 if it is only rounding.

    ``noise`` is the error of the decisions themselves, as a share of their largest value.
    """
    change, size = decisions - best, abs(decisions) + abs(best)
    moved = abs(change) > noise * size.max(axis=1, keepdims=True, initial=0.0)
    objective = costs @ matrices.usage + matrices.known
    sizes = abs(costs) @ abs(matrices.usage) + abs(matrices.known)
    excess = (objective * change).sum(axis=1, where=moved)
    return np.where(excess > (ROUNDING + noise) * (sizes * size).sum(axis=1, where=moved), excess, 0.0)
