"""Expectations over the paths of a diagram, each weighted by exp(-energy), and their gradients."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.paths.graph import BinaryDiagram

# Odds beyond exp(±this) are lost in rounding anyway, and exp is slow or overflows far out.
_LOG_ODDS = 40.0


@dataclass(frozen=True)
class Gibbs:
    """The Gibbs distribution over a diagram's paths. Arcs are numbered as in ``forks.targets.ravel()``."""

    forks: BinaryDiagram
    arrivals: list[sparse.csr_array]
    """For each level, (its nodes, arcs): the arcs into each node."""
    carriers: sparse.csr_array
    """(labels, arcs): the arcs with each label."""

    @classmethod
    def of(cls, graph: BinaryDiagram) -> Gibbs:
        """Index the arcs of ``graph``."""

        def grouped(keys: Array, count: int) -> sparse.csr_array:
            return sparse.csr_array((np.ones(keys.size), (keys.ravel(), np.arange(keys.size))), (count, keys.size))

        arrivals = grouped(graph.targets, len(graph))
        return cls(graph, [arrivals[level] for level in graph.levels], grouped(graph.labels, graph.steps.shape[0]))

    def expectation(self, energies: Array, lengths: Array) -> tuple[Array, Array]:
        """The (N,) expected length of a path, and its (labels, N) gradient in ``energies``. Both are (labels, N)."""
        graph, count = self.forks, energies.shape[1]
        # Per node: -log of the total weight below it, the mean length below it, the chance of its first arc,
        # and the rate at which that mean falls with the energy of the first arc.
        free, mean, chance, slope = np.empty((4, len(graph), count))
        free[0] = mean[0] = 0.0
        for level in graph.levels:
            first, second = graph.arc_totals(level, energies, free)
            odds = np.subtract(first, second)
            np.exp(odds.clip(-_LOG_ODDS, _LOG_ODDS, out=odds), out=odds)
            total = odds + 1.0
            np.divide(1.0, total, out=chance[level])
            first -= np.log(total, out=total)
            # Where the odds were clipped from above, the second arc has all the weight.
            np.minimum(first, second, out=free[level])
            first, second = graph.arc_totals(level, lengths, mean)
            first -= second
            first *= chance[level]
            np.add(first, second, out=mean[level])
            odds *= chance[level]
            np.multiply(first, odds, out=slope[level])

        # Per arc: the chance that the path takes it, and the derivative in its energy.
        taken, rates = np.empty((2, 2, len(graph), count))
        taken[:, 0] = rates[:, 0] = 0.0
        for level, arrivals in zip(reversed(graph.levels), reversed(self.arrivals), strict=True):
            mass, rate = arrivals @ taken.reshape(-1, count), arrivals @ rates.reshape(-1, count)
            if level.stop == len(graph):
                mass += 1.0
            np.multiply(mass, chance[level], out=taken[0, level])
            np.subtract(mass, taken[0, level], out=taken[1, level])
            mass *= slope[level]
            first = np.multiply(rate, chance[level], out=rates[0, level])
            first -= mass
            np.subtract(rate, first, out=rates[1, level])
        return mean[-1], self.carriers @ rates.reshape(-1, count)
