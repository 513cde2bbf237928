"""Slopes of the settled cost under noise on the forecasts, which need nothing but a Decider.

An LP has slopes from the bases of its two solves. Where plans jump, they are the difference between two opposite draws.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.data.families import family_members
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.deciders.decider import Decider

# A sample without a plan or a recourse pulls towards its observed values by this multiple of the usual slope.
_REPULSION = 3.0


@dataclass(frozen=True)
class Perturbation:
    """For the samples of ``decider`` with their ``observed`` values. Noise has a *temperature*, in ``spreads`` (d,).

    Each method takes (M, d) forecasts and their samples, and returns the (M,) costs under noise and their slopes.
    """

    decider: Decider
    observed: Array
    spreads: Array
    costs: Columns
    random: np.random.Generator

    def _repelled(self, slopes: Array, errors: Array, failed: Array) -> Array:
        """``slopes``, where those of the ``failed`` samples lead towards the observed values."""
        if failed.any():
            usual = np.sqrt(np.mean((slopes[~failed] * self.spreads) ** 2)) if not failed.all() else 1.0
            ways = errors[failed] / self.spreads
            lengths = np.sqrt(np.mean(ways**2, axis=1, keepdims=True))
            slopes[failed] = _REPULSION * (usual or 1.0) * ways / np.where(lengths > 0, lengths, 1.0) / self.spreads
        return slopes

    def by_bases(self, values: Array, rows: Array, temperature: float) -> tuple[Array, Array]:
        """The entries that have no slopes are left alone."""
        observed, sloped = self.observed[rows], ~self.decider.without_slopes
        noisy = values + temperature * self.spreads * self.random.normal(size=values.shape) * sloped
        costs, slopes = self.decider.settled_cost(noisy, observed, rows, slopes=True)
        return costs, self._repelled(slopes * sloped, noisy - observed, np.isinf(costs))

    def _groups(self) -> Array:
        """(groups, d) flags on the entries that a draw moves together.

        Each family of costs or coefficients is a group, so that one which changes no plan gets no slopes by chance.
        """
        jumping = self.decider.without_slopes
        groups = [jumping & members for members in family_members(self.costs)]
        groups += [] if self.decider.has_slopes else [~jumping]
        return np.array([group for group in groups if group.any()] or [np.ones(len(self.spreads), dtype=bool)])

    def by_differences(
        self, values: Array, rows: Array, temperature: float, draws: Array | None = None
    ) -> tuple[Array, Array]:
        """Along (M, d) ``draws`` of size 1, by default random signs."""
        decider, observed, groups = self.decider, self.observed[rows], self._groups()
        draws = self.random.choice([-1.0, 1.0], values.shape) if draws is None else draws
        moved = groups[self.random.integers(len(groups), size=len(rows))] if len(groups) > 1 else groups
        draws = draws * moved
        # Each draw's size is scattered, which smooths the kinks that one size would leave.
        move = temperature * self.spreads * draws * self.random.uniform(0.3, 1.7, (len(rows), 1))
        # A cost at the end of its domain, such as a fee of 0, leaves ties. So its noise goes half the way at most.
        room = (values - decider.domains.bounds[0]).clip(None, decider.domains.bounds[1] - values)
        reach = np.where(decider.without_slopes & (room > 0), room / 2, np.inf)
        up, down = (
            decider.settled_cost(values + sign * move.clip(-reach, reach), observed, rows)[0] for sign in (1, -1)
        )
        failed = np.isinf(up) | np.isinf(down)
        rises = np.subtract(up, down, out=np.zeros(len(rows)), where=~failed)[:, None]
        slopes = len(groups) * rises * draws / (2 * temperature * self.spreads * np.mean(draws**2, where=moved))
        return (up + down) / 2, self._repelled(slopes, values - observed, failed)
