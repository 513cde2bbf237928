"""A binary decision diagram of the feasible decisions, and shortest paths in it for many samples at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.diagram.layering import LayeredPart

Arc = tuple[int, int]
"""A label, and the node that it leads to."""


@dataclass(frozen=True)
class BinaryDiagram:
    """A graph with two arcs out of each node, whose paths from the last node to node 0 are the feasible decisions.

    Each arc has a *label*: a row of ``steps`` (labels, variables), which holds the values that the arc sets. A
    decision is ``start`` plus the steps on its path. Arrays over nodes keep the samples in their last axis, so that
    following an arc copies one contiguous row.
    """

    targets: Array
    """(2, nodes): where each node's arcs lead. Those of node 0 lead back to it, with the empty label."""
    labels: Array
    """(2, nodes): the row of ``steps`` on each arc."""
    levels: list[slice]
    """Runs of nodes, from node 1 up, whose arcs all lead to earlier runs."""
    steps: sparse.csr_array
    start: Array

    @classmethod
    def of(cls, parts: Sequence[LayeredPart], width: int) -> BinaryDiagram:
        """Join ``parts`` end to end, merge states with equal futures, and skip states that offer no choice."""
        # Label k > 0 is the k-th of these: a variable, its value, and the label that follows.
        links: dict[tuple[int, int, int], int] = {}
        nodes: dict[tuple[Arc, Arc], int] = {}
        arcs: dict[int, Arc] = {0: (0, 0)}
        for part in reversed(parts):
            for j, layer in zip(reversed(part.variables), reversed(part.layers.arcs), strict=True):
                options: dict[int, list[Arc]] = {}
                for before, value, after in layer:
                    label, node = arcs[after]
                    if value:
                        label = links.setdefault((j, value, label), len(links) + 1)
                    options.setdefault(before, []).append((label, node))
                arcs = {state: _binary_tree(choices, nodes) for state, choices in options.items()}
        heights = [0]
        for (_, first), (_, second) in nodes:
            heights.append(1 + max(heights[first], heights[second]))
        order = np.argsort(heights, kind="stable")
        labels, targets = np.array([((0, 0), (0, 0)), *nodes])[order].T
        used, labels = np.unique(labels, return_inverse=True)
        steps = _label_steps([*used.tolist(), arcs[0][0]], list(links), width)
        ends = np.cumsum(np.bincount(heights)).tolist()
        levels = list(map(slice, ends, ends[1:]))
        return cls(np.argsort(order)[targets], labels.reshape(2, -1), levels, steps[:-1], steps[-1:].toarray()[0])

    def __len__(self) -> int:
        return self.targets.shape[1]

    def count(self) -> int:
        """The number of paths."""
        paths = np.ones(len(self), dtype=object)
        for level in self.levels:
            paths[level] = paths[self.targets[:, level]].sum(axis=0)
        return int(paths[-1])


def _binary_tree(arcs: list[Arc], nodes: dict[tuple[Arc, Arc], int]) -> Arc:
    """One arc that leads to all of ``arcs``, through a balanced tree of new ``nodes``."""
    if len(arcs) == 1:
        return arcs[0]
    half = len(arcs) // 2
    pair = _binary_tree(arcs[:half], nodes), _binary_tree(arcs[half:], nodes)
    return 0, nodes.setdefault(pair, len(nodes) + 1)


def _label_steps(labels: list[int], links: list[tuple[int, int, int]], width: int) -> sparse.csr_array:
    """(labels, variables): the values that each label sets."""
    values, places, starts = [], [], [0]
    for label in labels:
        while label:
            j, value, label = links[label - 1]
            places.append(j)
            values.append(float(value))
        starts.append(len(places))
    return sparse.csr_array((np.array(values), np.array(places, dtype=int), starts), shape=(len(labels), width))
