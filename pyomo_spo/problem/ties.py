"""When two decisions count as equally good."""

from __future__ import annotations

import numpy as np

from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.tables import Array

TIE = 1e-9
"""Decisions tie when their predicted values differ by at most this share of the predicted range."""

ROUNDING = 8 * float(np.finfo(float).eps)
"""The noise in a sum of products, as a share of the sum of their sizes. Differences below it are not real."""


def tie_tolerance(spread: Array, magnitude: Array) -> Array:
    """The largest difference that is a tie, given the objective's range and the size of its terms.

    Where all decisions tie, the range is itself rounding noise, and must not break the tie.
    """
    return np.maximum(TIE * spread, ROUNDING * magnitude)


def shortfall(matrices: Matrices, decisions: Array, best: Array, costs: Array) -> Array:
    """(N,) amount by which ``decisions`` do worse than ``best`` under ``costs``; 0 where that is only noise."""
    change = decisions - best
    used = change @ matrices.usage.T
    excess = (used * costs).sum(axis=1) + change @ matrices.known
    magnitude = abs(used * costs).sum(axis=1) + abs(change) @ abs(matrices.known)
    return np.where(excess > ROUNDING * magnitude, excess, 0.0)
