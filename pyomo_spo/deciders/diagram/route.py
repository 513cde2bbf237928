"""The route for programs whose decisions are too many to enumerate, but form the paths of a small diagram."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from pyomo_spo import kernels
from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.diagram.graph import BinaryDiagram
from pyomo_spo.deciders.diagram.layering import LayeredPart
from pyomo_spo.kernels.layouts import ANY_TIE, LANES, LARGEST_USAGE, WORST_TIE, Table, floats, indices, table
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import compare, kernel_rule

# A kernel reuses its workspace for the nodes, so they count for little in the size of a batch.
_NODES_PER_VALUE = 100


@dataclass(frozen=True, eq=False)
class DiagramRoute:
    """Dynamic programming over the feasible integer points, for all samples at once."""

    name: ClassVar[str] = "diagram"
    matrices: Matrices
    graph: BinaryDiagram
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
        return self.graph.count()

    @property
    def work(self) -> float:
        """Work units for one sample."""
        return 1e-9 * (len(self.graph) + 4 * self.terms.nnz) + 1e-8 * len(self.graph.start)

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value, with no allowance for ties."""
        return self._shortest(costs, costs, ANY_TIE)

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions; among ties, that with the lexicographically largest usage."""
        return self._shortest(costs, costs, LARGEST_USAGE)

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        regret = np.empty(len(predicted))
        for batch in batches(len(predicted), len(self.graph.start), LANES):
            truth = observed[batch]
            worst = self._shortest(predicted[batch], truth, WORST_TIE)
            regret[batch] = compare(self.matrices, truth, worst, self.best(truth), ROUNDING).excess
        return regret

    @cached_property
    def _graph(self) -> tuple[Array, Array]:
        return indices(self.graph.targets), indices(self.graph.labels)

    @cached_property
    def _tables(self) -> tuple[Table, ...]:
        first, second = self.graph.labels
        parting = abs(self.terms[first] - self.terms[second])[:, :-1]
        return table(self.terms), table(self.terms.T), table(self.graph.steps), table(parting)

    def _shortest(self, costs: Array, second: Array, tie: int) -> Array:
        nodes, labels, decisions = len(self.graph), self.terms.shape[0], np.tile(self.graph.start, (len(costs), 1))
        rule = kernel_rule(ROUNDING * max(1.0, math.sqrt(len(self.graph.levels)) / 4))
        room = (
            np.empty((labels, LANES)),
            np.zeros((nodes, LANES)),
            np.empty(labels),
            np.empty(nodes),
            np.empty(nodes, "i1"),
        )
        for batch in batches(len(costs), nodes // _NODES_PER_VALUE, LANES):
            both = floats(costs[batch]), floats(second[batch])
            kernels.shortest_paths(*self._graph, self._tables, *both, tie, rule, room, decisions[batch])
        return decisions
