"""The selection route, for programs that choose a number of items from each of some groups, as top-K does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.kernels.layouts import floats
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import NO_TIES, compare, kernel_rule


def _has_separate_items(matrices: Matrices) -> bool:
    """Whether every variable is an item, and every row has terms, none of them zero."""
    rows, usage = matrices.rows, matrices.usage
    repeated = any(len(np.unique(matrix.indices)) < matrix.nnz for matrix in (rows, usage))
    if repeated or np.diff(usage.indptr).max() > 1:
        return False
    return bool(np.isin(matrices.bounds, (0, 1)).all() and np.diff(rows.indptr).all() and rows.data.all())


@dataclass(frozen=True, eq=False)
class SelectionRoute:
    """An *item* is a variable that is 0 or 1. It is in one row at most, and has one cost at most, of its own."""

    name: ClassVar[str] = "selection"
    matrices: Matrices
    items: Array
    """The variables, group by group."""
    groups: Array
    """(groups, 4) where each begins and ends among the items, and the least and the most that are chosen."""

    @classmethod
    def of(cls, matrices: Matrices) -> SelectionRoute | None:
        """The route, if ``matrices`` have this form."""
        if not _has_separate_items(matrices):
            return None
        rows, (lower, upper) = matrices.rows, matrices.bounds
        free, factors = lower < upper, rows.data[rows.indptr[:-1]]
        if (rows.data != factors[matrices.owners]).any():
            return None
        # (2, rows): the least and the most free items that each row allows.
        counts = np.sort((np.array(matrices.row_bounds) - rows @ lower) / factors, axis=0)
        counts = np.clip(counts, 0, np.bincount(matrices.owners, free[rows.indices], len(factors)))
        counts = np.where(abs(counts - counts.round()) <= ROUNDING * counts, counts.round(), counts)
        if (counts % 1).any() and not matrices.integer[free].all():
            return None
        # The items that are in no row form a last group, of which any number may be chosen.
        owners = np.full(len(free), len(factors))
        owners[rows.indices] = matrices.owners
        lengths = np.bincount(owners[free], minlength=len(factors) + 1)
        limits = np.r_[np.ceil(counts[0]), 0], np.r_[np.floor(counts[1]), lengths[-1]]
        groups = np.column_stack([np.cumsum(lengths) - lengths, np.cumsum(lengths), *limits]).astype(np.int64)
        return cls(matrices, np.flatnonzero(free)[np.argsort(owners[free], kind="stable")], groups)

    @property
    def states(self) -> int:
        """About how many nodes the diagram of the largest group would have."""
        sizes, (fewest, most) = self.groups[:, 1] - self.groups[:, 0], self.groups[:, 2:].T
        return int((np.where(most < sizes, most * (sizes - most), 0) + fewest * (sizes - fewest)).max())

    @property
    def work(self) -> float:
        """Work units for one sample."""
        return 1e-8 * len(self.items)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        """For each item: its cost's position, what multiplies that cost, and its known cost."""
        usage = self.matrices.usage
        positions, factors = np.zeros(usage.shape[1], dtype=int), np.zeros(usage.shape[1])
        positions[usage.indices], factors[usage.indices] = np.flatnonzero(np.diff(usage.indptr)), usage.data
        return positions[self.items], factors[self.items], self.matrices.known[self.items]

    def _priced(self, costs: Array) -> Array:
        return floats(costs.take(self._terms[0], axis=1) * self._terms[1])

    def _choose(self, costs: Array, rule: tuple[float, ...], second: Array, second_known: Array) -> Array:
        chosen, room = np.zeros((len(costs), len(self.items))), np.empty(len(self.items), np.uint32)
        kernels.choose(self.groups, self._priced(costs), self._terms[2], rule, second, second_known, room, chosen)
        decisions = np.tile(self.matrices.bounds[0], (len(costs), 1))
        decisions[:, self.items] = chosen
        return decisions

    def _by_usage(self, costs: Array, rule: tuple[float, ...]) -> Array:
        positions, factors, known = self._terms
        decisions = np.empty((len(costs), len(self.matrices.known)))
        # As tie-breaking costs, these prefer a large usage of the first cost, then of the second, and so on.
        ranks = np.sign(factors) * (positions - costs.shape[1])
        for batch in batches(len(costs), len(self.items)):
            decisions[batch] = self._choose(costs[batch], rule, floats(ranks[None]), 0 * known)
        return decisions

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value, with no allowance for ties."""
        return self._by_usage(costs, NO_TIES)

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions; among ties, that with the lexicographically largest usage."""
        return self._by_usage(costs, kernel_rule(ROUNDING))

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        regret = np.empty(len(predicted))
        for batch in batches(len(predicted), len(self.items)):
            truth = observed[batch]
            worst = self._choose(predicted[batch], kernel_rule(ROUNDING), -self._priced(truth), -self._terms[2])
            regret[batch] = compare(self.matrices, truth, worst, self.best(truth), ROUNDING).excess
        return regret
