"""One sample's objective on a scaled program."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from pyomo_spo.core.tolerances import ROUNDING, SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import Difference, compare, tie_tolerance

LARGEST_M = 1e6
"""An integer with a larger scaled coefficient can open its row while HiGHS still takes it for a whole number."""
# A whole number in any unit that suits a solver is whole after this factor.
_EXACT = 2.0**20


class Objective:
    """The objective of ``matrices`` under ``costs`` (d,).

    One that ``is_mean`` over scenarios has many close coefficients by chance, and their last digits mean nothing.
    """

    def __init__(self, matrices: Matrices, costs: Array, *, is_mean: bool = False) -> None:
        self.matrices, self.costs, self.is_mean = matrices, costs, is_mean
        usage = matrices.usage
        terms = costs.repeat(usage.indptr[1:] - usage.indptr[:-1]) * usage.data
        self.coefficients: Array = np.bincount(usage.indices, terms, len(matrices.known)) + matrices.known
        """(variables,)"""
        self.sizes = np.bincount(usage.indices, abs(terms), len(matrices.known)) + abs(matrices.known)
        """(variables,) the coefficients as they would be if none of their terms cancelled."""

    @classmethod
    def linear(cls, matrices: Matrices, coefficients: Array) -> Objective:
        """The objective ``coefficients · x``, in place of the program's own."""
        return cls(replace(matrices, known=coefficients), np.zeros(matrices.usage.shape[0]))

    def __neg__(self) -> Objective:
        return Objective(replace(self.matrices, known=-self.matrices.known), -self.costs)

    def compare(self, decision: Array, rival: Array) -> Difference:
        """By how much ``decision`` costs more than ``rival``. The fields are single numbers."""
        found = compare(
            self.matrices, self.costs[None], decision[None], rival[None], SOLVER_NOISE, self._side_round_off
        )
        return Difference(*(field[0] for field in found))

    @cached_property
    def _side_round_off(self) -> float:
        """The error in a decision from sides with decimals that hold an M. Larger Ms are taken out before a solve."""
        matrices, sides = self.matrices, abs(np.array(self.matrices.row_bounds))
        switched = np.bincount(matrices.owners, matrices.integer[matrices.rows.indices], sides.shape[1]) > 0
        sides = sides[switched & (sides <= LARGEST_M)]
        return ROUNDING / 8 * float(sides.max(where=sides * _EXACT % 1 != 0, initial=0.0))

    @cached_property
    def cost_step(self) -> float:
        """A small but usual difference between coefficients: what a solver must resolve. Infinite if there is none."""
        usage = abs(self.matrices.usage.data)
        # Coefficients that are different multiples of a common price hide the small differences between the costs.
        among_costs = usual_step(self.costs) * np.median(usage) if usage.any() else np.inf
        return float(min(usual_step(self.coefficients), among_costs))


def usual_step(values: Array) -> float:
    """The lower quartile of the steps from 0 through the sizes of ``values``. Infinite if there is none."""
    sizes = np.sort(np.r_[0.0, abs(values)])
    steps = np.diff(sizes)
    steps = np.sort(steps[steps > tie_tolerance(sizes[1:])])
    return float(steps[len(steps) // 4]) if len(steps) else np.inf
