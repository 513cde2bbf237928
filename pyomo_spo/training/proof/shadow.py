"""The cone of allowed points, projected on the *deciding* coordinates, which are those that change a decision.

Branching on any other, *idle*, coordinate would double the boxes at every level and settle nothing. The inequalities of
the projection are found one by one, as Benders cuts.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.space import Space


class Shadow:
    """The inequalities of the projection that are known so far."""

    def __init__(self, space: Space) -> None:
        self.deciding, self.idle = np.hsplit(space.inequalities, [space.deciding])
        direct = np.count_nonzero(self.idle, axis=1) == 0
        self.inequalities = self.deciding[direct]
        self.strict = self.deciding[-1] if space.strict and direct[-1] else None
        self.rounding = ROUNDING * space.amplification * space.size

    def meets(self, middles: Array, half: Array) -> Array:
        """Flags on the boxes ``middles ± half`` that no known inequality cuts off."""
        meets: Array = np.asarray(
            (middles @ self.inequalities.T + abs(self.inequalities) @ half >= -self.rounding).all(axis=1)
        )
        return meets if self.strict is None else meets & (middles @ self.strict + abs(self.strict) @ half > 0)

    def meets_hulls(self, corners: Array) -> Array:
        """Flags on the convex hulls of ``corners`` (m, k, deciding) that no known inequality cuts off."""
        meets: Array = np.asarray(((corners @ self.inequalities.T).max(axis=1) >= -self.rounding).all(axis=1))
        return meets

    def point_above(self, middle: Array) -> Array | None:
        """A point with the deciding coordinates ``middle``. If none is allowed, None and a new inequality."""
        count, width = self.idle.shape
        if not width:
            return middle
        # The last variable is the distance from the nearest inequality, which is maximised.
        bounds = -np.inf, np.r_[np.full(width, np.inf), 1.0]
        matrix = np.column_stack([self.idle, -np.ones(count)])
        lp = LinearModel(matrix, (-self.deciding @ middle, np.inf), bounds, -np.eye(width + 1)[-1], presolve="off")
        if lp.solve() != "optimal":
            return None
        *idle, depth = lp.values
        multipliers = np.maximum(lp.duals, 0.0)
        # A positive mix of inequalities in which the idle coordinates cancel is an inequality of the projection.
        if depth < 0 and abs(multipliers @ self.idle).max() <= self.rounding:
            inequality = multipliers @ self.deciding
            if inequality @ middle < -self.rounding:
                self.inequalities = np.vstack([self.inequalities, inequality])
                return None
        return np.r_[middle, idle]
