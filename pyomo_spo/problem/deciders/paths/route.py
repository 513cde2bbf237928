"""The route for programs whose decisions are too many to list, but form the paths of a small diagram."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from pyomo_spo import kernels
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import ANY_TIE, LANES, LARGEST_USAGE, WEIGHT, WORST_TIE, Table, floats, indices, table
from pyomo_spo.problem.deciders.batches import batches
from pyomo_spo.problem.deciders.paths.graph import BinaryDiagram
from pyomo_spo.problem.deciders.paths.layering import LayeredPart
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import ROUNDING, compare, kernel_rule

# A kernel reuses its room for the nodes, so they count for little in the size of a batch.
_NODES_PER_VALUE = 100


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

    @property
    def work(self) -> float:
        """Nominal seconds for one sample."""
        return 1e-9 * (len(self.forks) + 4 * self.terms.nnz) + 1e-8 * len(self.forks.start)

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value, with no allowance for ties."""
        return self._shortest(costs, costs, ANY_TIE)

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions; among ties, that with the lexicographically largest usage."""
        return self._shortest(costs, costs, LARGEST_USAGE)

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        regret = np.empty(len(predicted))
        for batch in batches(len(predicted), len(self.forks.start), LANES):
            truth = observed[batch]
            worst = self._shortest(predicted[batch], truth, WORST_TIE)
            regret[batch] = compare(self.matrices, truth, worst, self.best(truth), ROUNDING).excess
        return regret

    def k_best(self, costs: Array, k: int) -> tuple[Array, Array]:
        """The (N, k) least values in order, and their (N, k, variables) decisions; inf and nan past the last."""
        values, decisions = np.empty((len(costs), k)), np.empty((len(costs), k, len(self.forks.start)))
        for batch in batches(len(costs), len(self.forks) * k // 4):
            lengths = self.terms @ np.vstack([costs[batch].T, np.ones(len(costs[batch]))])
            values[batch], decisions[batch] = self.forks.k_shortest(lengths, k)
        return values + self._start_value(costs)[:, None], decisions

    def softmin(
        self, predicted: Array, observed: Array, temperature: Array | float, known_weight: float = 1.0
    ) -> tuple[Array, Array, Array]:
        """The (N,) expected observed objective of a softmin decision, and its gradients.

        Decision x has a chance proportional to ``exp(-(predicted · usage(x) + known_weight · known(x)) / T)``,
        for a positive ``temperature`` T that is one number or one per sample. The gradients are (N, d) in
        ``predicted`` and (N,) in ``known_weight``.
        """
        (count, costs), coldness = predicted.shape, 1 / np.broadcast_to(temperature, len(predicted))
        means, gradient = np.empty(count), np.empty((count, costs + 1))
        room = np.empty(len(self.forks), WEIGHT), np.empty(self.terms.shape[0], WEIGHT)
        for batch in batches(count, max(costs, len(self.forks) // _NODES_PER_VALUE), LANES):
            size = len(coldness[batch])
            energies, lengths = np.zeros((2, costs + 1, size + -size % LANES))
            energies[:-1, :size], energies[-1, :size] = (
                predicted[batch].T * coldness[batch],
                known_weight * coldness[batch],
            )
            lengths[:-1, :size], lengths[-1], own = observed[batch].T, 1.0, np.empty(lengths.shape[1])
            kernels.mean_lengths(*self._graph, self._tables[0], energies, lengths, *room, own)
            means[batch], gradient[batch] = own[:size], (energies[:, :size] * coldness[batch]).T
        return means + self._start_value(observed), gradient[:, :-1], gradient[:, -1]

    @cached_property
    def _graph(self) -> tuple[Array, Array]:
        return indices(self.forks.targets), indices(self.forks.labels)

    @cached_property
    def _tables(self) -> tuple[Table, ...]:
        first, second = self.forks.labels
        parting = abs(self.terms[first] - self.terms[second])[:, :-1]
        return table(self.terms), table(self.terms.T), table(self.forks.steps), table(parting)

    def _start_value(self, costs: Array) -> Array:
        images = self.matrices.images(self.forks.start[None])[0]
        return costs @ images[:-1] + images[-1]

    def _shortest(self, costs: Array, second: Array, tie: int) -> Array:
        nodes, labels, decisions = len(self.forks), self.terms.shape[0], np.tile(self.forks.start, (len(costs), 1))
        rule = kernel_rule(ROUNDING * max(1.0, math.sqrt(len(self.forks.levels)) / 4))
        room = (
            np.empty((labels, LANES)),
            np.zeros((nodes, LANES)),
            np.empty(labels),
            np.empty(nodes),
            np.empty(nodes, "i1"),
        )
        for batch in batches(len(costs), nodes // _NODES_PER_VALUE, LANES):
            own = floats(costs[batch]), floats(second[batch])
            kernels.shortest_paths(*self._graph, self._tables, *own, tie, rule, room, decisions[batch])
        return decisions
