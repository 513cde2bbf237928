"""The route for programs whose decisions are too many to list, but form the paths of a small diagram."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.paths.gibbs import Gibbs
from pyomo_spo.problem.deciders.paths.graph import BinaryDiagram
from pyomo_spo.problem.deciders.paths.layering import LayeredPart
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import ROUNDING, TIE, compare, tie_tolerance


@dataclass(frozen=True, eq=False)
class DiagramRoute:
    """Dynamic programming over the feasible integer points, for all samples at once."""

    name: ClassVar[str] = "diagram"
    matrices: Matrices
    forks: BinaryDiagram
    """The diagram. Pickles hold it under this name."""
    terms: sparse.csr_array
    """(labels, d + 1): what each label adds to the usage, and last to the known terms."""

    @classmethod
    def of(cls, parts: Sequence[LayeredPart], matrices: Matrices) -> DiagramRoute:
        """The route over the paths of ``parts``."""
        graph = BinaryDiagram.of(parts, len(matrices.known))
        objective = sparse.vstack([matrices.usage, sparse.csr_array(matrices.known[None])])
        return cls(matrices, graph, sparse.csr_array(graph.steps @ objective.T))

    @cached_property
    def count(self) -> int:
        """The number of decisions: the feasible integer points, whether or not some cost makes them optimal."""
        return self.forks.count()

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value, with no allowance for ties."""
        decisions = np.empty((len(costs), len(self.forks.start)))
        for batch in self.forks.batches(len(costs)):
            decisions[batch] = self._shortest(self._lengths(costs[batch]))
        return decisions

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions; among ties, that with the lexicographically largest usage."""
        decisions = np.empty((len(costs), len(self.forks.start)))
        for batch in self.forks.batches(len(costs)):
            forbidden = self._losing_arcs(costs[batch])
            self._break_ties(forbidden)
            decisions[batch] = self.forks.decisions(*self.forks.trace(forbidden[0]))
        return decisions

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        worst = np.empty((len(predicted), len(self.forks.start)))
        for batch in self.forks.batches(len(predicted)):
            worst[batch] = self._shortest(-self._lengths(observed[batch]), self._losing_arcs(predicted[batch]))
        return compare(self.matrices, observed, worst, self.best(observed), ROUNDING).excess

    def k_best(self, costs: Array, k: int) -> tuple[Array, Array]:
        """The (N, k) least values in order, and their (N, k, variables) decisions; inf and nan past the last."""
        values, decisions = np.empty((len(costs), k)), np.empty((len(costs), k, len(self.forks.start)))
        for batch in self.forks.batches(len(costs), k):
            values[batch], decisions[batch] = self.forks.k_shortest(self._lengths(costs[batch]), k)
        return values + self._start_value(costs)[:, None], decisions

    def softmin(
        self, predicted: Array, observed: Array, temperature: Array | float, known_weight: float = 1.0
    ) -> tuple[Array, Array, Array]:
        """The (N,) expected observed objective of a softmin decision, and its gradients.

        Decision x has a chance proportional to ``exp(-(predicted · usage(x) + known_weight · known(x)) / T)``,
        for a positive ``temperature`` T that is one number or one per sample. The gradients are (N, d) in
        ``predicted`` and (N,) in ``known_weight``.
        """
        inverse_temperature = 1 / np.broadcast_to(temperature, len(predicted))
        expected, gradient = np.empty(len(predicted)), np.empty((len(predicted), self.terms.shape[1]))
        for batch in self.forks.batches(len(predicted)):
            energies = self._lengths(predicted[batch], known_weight) * inverse_temperature[batch]
            expected[batch], rates = self._gibbs.expectation(energies, self._lengths(observed[batch]))
            gradient[batch] = (self.terms.T @ rates * inverse_temperature[batch]).T
        return expected + self._start_value(observed), gradient[:, :-1], gradient[:, -1]

    @cached_property
    def _gibbs(self) -> Gibbs:
        return Gibbs.of(self.forks)

    @cached_property
    def _reach(self) -> Array:
        """(d + 1,): for each column of ``terms``, the largest sum of its sizes along a path."""
        sizes = sparse.csc_array(abs(self.terms))
        batches = self.forks.batches(sizes.shape[1])
        return -np.concatenate([self.forks.shortest(-sizes[:, batch].toarray(order="C"))[0] for batch in batches])

    def _lengths(self, costs: Array, known_weight: float = 1.0) -> Array:
        """(labels, N): what each label adds to the objective."""
        return self.terms @ np.vstack([costs.T, np.full(len(costs), known_weight)])

    def _start_value(self, costs: Array) -> Array:
        return self.matrices.value(self.forks.start[None], costs)

    def _shortest(self, lengths: Array, forbidden: Array | None = None) -> Array:
        return self.forks.decisions(*self.forks.trace(self.forks.shortest(lengths, forbidden)[1] > 0))

    def _losing_arcs(self, costs: Array) -> Array:
        """(2, nodes, N) flags on the arcs that lose more than a tie allows."""
        savings, sizes = (
            self.forks.shortest(self._lengths(costs))[1],
            np.column_stack([abs(costs), np.ones(len(costs))]),
        )
        rounding = ROUNDING * max(1.0, math.sqrt(len(self.forks.levels)) / 4)
        near = (savings != 0) & (abs(savings) <= 2 * (2 * TIE + rounding) * (sizes @ self._reach))
        if len(samples := np.flatnonzero(near.any(axis=0))):
            own, sizes = savings[:, samples], sizes[samples].T
            # What a path takes at one node it gives up at another, so its two arcs hold about half of what differs.
            tolerance = tie_tolerance(2 * (self._parting @ sizes[:-1]))
            tolerance += rounding * self.forks.totals_of_shortest(own > 0, abs(self.terms) @ sizes)
            savings[:, samples] = own * (abs(own) > tolerance)
        return np.array([savings > 0, savings < 0])

    @cached_property
    def _parting(self) -> sparse.csr_array:
        """(nodes, d): by how much the usage of each node's two arcs differs."""
        first, second = self.forks.labels
        return abs(self.terms[first] - self.terms[second])[:, :-1]

    def _break_ties(self, forbidden: Array) -> None:
        """Forbid more arcs, to maximise one usage after another, until each sample has one path or no usage is left."""
        samples = np.arange(forbidden.shape[2])
        for i in range(self.terms.shape[1] - 1):
            left = forbidden[:, :, samples]
            nodes = self.forks.trace(left[0])[1]
            tied = ((nodes > 0) & ~np.take_along_axis(left[0] | left[1], nodes, axis=0)).any(axis=0)
            samples = samples[tied]
            if not len(samples):
                return
            lengths = np.repeat(-self.terms[:, [i]].toarray(), len(samples), axis=1)
            savings = self.forks.shortest(lengths, left[:, :, tied])[1]
            noise = ROUNDING * self._reach[i]
            forbidden[:, :, samples] = savings > noise, savings < -noise
