"""When two decisions count as equally good, and by how much they differ otherwise.

Two decisions are compared by the terms in which they differ, and never by their values. So a penalty that neither
pays, or that both pay, takes no digits from the comparison.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyomo_spo.core.tolerances import LEAST_TIE, ROUNDING, SOLVER_TOLERANCE, TIE
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices

# A value that changes by less than this many times its usual error has not changed.
_UNMOVED = 10.0
# Prices within this share of one another are a common price and small differences.
_COMMON = 1e-3


def tie_tolerance(size: Array) -> Array:
    """The largest difference that is a tie, between decisions that differ in terms of this ``size``."""
    return np.clip(SOLVER_TOLERANCE, LEAST_TIE * size, TIE * size)


NO_TIES = 0.0, 0.0, 0.0, 0.0
"""The rule for a kernel under which only equal values tie."""


def kernel_rule(rounding: float) -> tuple[float, ...]:
    """``tie_tolerance`` as a kernel takes it, followed by the share of the terms that is ``rounding``."""
    return SOLVER_TOLERANCE, LEAST_TIE, TIE, rounding


class Difference(NamedTuple):
    """By how much M decisions cost more than their rivals. Each field is (M,)."""

    gap: Array
    noise: Array
    """The rounding error in ``gap``."""
    size: Array
    """Σ |cost × change in its usage|."""

    @property
    def allowance(self) -> Array:
        """The largest gap that is a tie."""
        return tie_tolerance(self.size) + self.noise

    @property
    def excess(self) -> Array:
        """The gap where it is real and positive, and else 0."""
        return np.where(self.gap > self.noise, self.gap, 0.0)


def _moved(change: Array, error: Array) -> tuple[Array, Array]:
    """Both arrays, with 0 wherever the change is lost in its error."""
    moved = abs(change) > _UNMOVED * error
    return change * moved, error * moved


def difference(costs: Array, known: Array, change: Array, error: Array) -> Difference:
    """The value of ``change`` (M, d + k), which may be off by ``error``, at ``costs`` (M, d) and ``known`` (k,)."""
    change, error = _moved(change, error)
    prices = np.empty(change.shape)
    prices[:, : costs.shape[1]], prices[:, costs.shape[1] :] = costs, known
    terms = abs(prices * change)
    # The largest terms often cancel, as those of a common price do. They are summed before they are multiplied.
    common = np.take_along_axis(prices, terms.argmax(axis=1)[:, None], axis=1)
    shared = abs(prices - common) <= _COMMON * abs(common)
    prices -= common * shared
    total, total_error = _moved((change * shared).sum(axis=1), (error * shared).sum(axis=1))
    size = terms[:, : costs.shape[1]].sum(axis=1)
    noise = (abs(prices) * error).sum(axis=1) + abs(common[:, 0]) * total_error + ROUNDING * size
    return Difference((prices * change).sum(axis=1) + common[:, 0] * total, noise, size)


def difference_along(matrices: Matrices, costs: Array, change: Array, error: Array) -> Difference:
    """The value under ``costs`` (M, d) or (1, d) of a ``change`` (M, variables) that is known to within ``error``."""
    change, error = _moved(change, error)
    priced = matrices.known != 0
    used, used_error = (matrices.usage @ change.T).T, (matrices.usage_sizes @ error.T).T
    return difference(
        costs, matrices.known[priced], np.hstack([used, change[:, priced]]), np.hstack([used_error, error[:, priced]])
    )


def compare(
    matrices: Matrices, costs: Array, decisions: Array, rivals: Array, noise: float, absolute_error: float = 0.0
) -> Difference:
    """``decisions`` against ``rivals`` (M, variables), whose continuous values may be off by the share ``noise``.

    They may be off by ``absolute_error`` as well, whatever their size.
    """
    error = np.where(
        matrices.integer, ROUNDING * abs(decisions - rivals), noise * (abs(decisions) + abs(rivals)) + absolute_error
    )
    return difference_along(matrices, costs, decisions - rivals, error)
