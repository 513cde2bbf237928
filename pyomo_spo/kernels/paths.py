"""Shortest paths in a binary decision diagram, with their ties.

A *graph* is the (2, nodes) targets and labels of the arcs. Paths lead from the last node to node 0, and every arc to a
lower node. A *table* is the row starts, places and values of a sparse matrix.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.layouts import LANES, LARGEST_USAGE, WORST_TIE, Array, Table
from pyomo_spo.kernels.running import inlined, kernel, routine, signed

_FIRST, _SECOND, _BOTH = 1, 2, 3
_Rule = tuple[float, ...]
_Room = tuple[Array, ...]


@inlined
def _dot(table: Table, row: int, costs: Array, absolute: bool) -> float:
    """The product of a row with ``costs`` and a final 1, which multiplies the known terms."""
    starts, places, values = table
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        term = values[k] * (costs[places[k]] if places[k] < len(costs) else 1.0)
        total += abs(term) if absolute else term
    return total


@routine
def _narrow(targets: Array, labels: Array, lengths: Array, noise: float, below: Array, allowed: Array) -> None:
    """Among the ``allowed`` arcs, keep those on the paths that are shortest in ``lengths``, to within ``noise``."""
    below[0] = 0.0
    for node in range(1, len(allowed)):
        if allowed[node]:
            first = lengths[labels[0, node]] + below[targets[0, node]] if allowed[node] & _FIRST else np.inf
            second = lengths[labels[1, node]] + below[targets[1, node]] if allowed[node] & _SECOND else np.inf
            below[node] = min(first, second)
            allowed[node] = _SECOND if first - second > noise else _FIRST if second - first > noise else _BOTH


@inlined
def _has_tie(targets: Array, allowed: Array) -> bool:
    node = signed(len(allowed) - 1)
    while node and allowed[node] != _BOTH:
        node = signed(targets[allowed[node] - 1, node])
    return node > 0


@inlined
def _allow_ties(
    targets: Array, labels: Array, parting: Table, costs: Array, lane: int, near: float, rule: _Rule, room: _Room
) -> None:
    """Allow the shorter arc of each node, or both where they tie. ``amounts`` holds the size of each label's terms."""
    lengths, values, amounts, below, allowed = room
    tolerance, least, most, rounding = rule
    below[0] = 0.0
    for node in range(1, len(values)):
        saving = _saving(targets, labels, lengths, values, node, lane)
        first_size = amounts[labels[0, node]] + below[targets[0, node]]
        other_size = amounts[labels[1, node]] + below[targets[1, node]]
        below[node], allowed[node] = (other_size, _SECOND) if saving > 0 else (first_size, _FIRST)
        if abs(saving) <= near:
            # What a path takes at one node it gives up at another, so its arcs hold half of what differs.
            size = 2 * _dot(parting, node, costs, True)
            if abs(saving) <= min(max(tolerance, least * size), most * size) + rounding * (first_size + other_size):
                allowed[node] = _BOTH


@inlined
def _narrow_by_usage(targets: Array, labels: Array, by_cost: Table, count: int, rounding: float, room: _Room) -> None:
    """Keep the allowed paths with the lexicographically largest usage of ``count`` costs. ``amounts`` must be 0."""
    starts, places, usage = by_cost
    _, _, amounts, below, allowed = room
    for i in range(count):
        if not _has_tie(targets, allowed):
            break
        noise = 0.0
        for k in range(starts[i], starts[i + 1]):
            amounts[places[k]] = -usage[k]
            noise += rounding * abs(usage[k])
        _narrow(targets, labels, amounts, noise, below, allowed)
        for k in range(starts[i], starts[i + 1]):
            amounts[places[k]] = 0.0


@kernel
def shortest_paths(
    targets: Array,
    labels: Array,
    tables: tuple[Table, ...],
    costs: Array,
    second: Array,
    tie: int,
    rule: tuple[float, ...],
    room: tuple[Array, ...],
    decisions: Array,
) -> None:
    """Add to each of ``decisions`` (N, variables) the steps on a shortest path under ``costs`` (N, d).

    Parameters
    ----------
    tables
        The (labels, d + 1) usage and known terms, their transpose, the (labels, variables) steps, and the (nodes, d)
        sizes of the difference in usage between a node's arcs.
    second : (N, d)
        The costs under which the worst tie is worst.
    rule
        The tolerance for ties, its least and its largest share of the terms that differ, and the share of a path's
        terms that is rounding.
    room
        Workspace of (labels, LANES), (nodes, LANES), (labels,), (nodes,) and (nodes,) bytes.
    """
    terms, by_cost, steps, parting = tables
    lengths, values, amounts, below, allowed = room
    _, _, most, rounding = rule
    nodes = len(values)
    for begin in range(0, len(costs), LANES):
        lanes = min(LANES, len(costs) - begin)
        for label in range(len(lengths)):
            for lane in range(lanes):
                lengths[label, lane] = _dot(terms, label, costs[begin + lane], False)
        for node in range(1, nodes):
            current, first, other = values[node], values[targets[0, node]], values[targets[1, node]]
            first_length, other_length = lengths[labels[0, node]], lengths[labels[1, node]]
            for lane in range(lanes):
                current[lane] = min(first[lane] + first_length[lane], other[lane] + other_length[lane])
        for lane in range(lanes):
            n, near, tied = begin + lane, -1.0, False
            if tie in (WORST_TIE, LARGEST_USAGE):
                near = 0.0
                for label in range(len(lengths)):
                    amounts[label] = _dot(terms, label, costs[n], True)
                    near += 2 * (2 * most + rounding) * amounts[label]
            node = signed(nodes - 1)
            while node:
                saving = _saving(targets, labels, lengths, values, node, lane)
                allowed[node], tied = _SECOND if saving > 0 else _FIRST, tied or abs(saving) <= near
                node = signed(targets[allowed[node] - 1, node])
            if tied:
                _allow_ties(targets, labels, parting, costs[n], lane, near, rule, room)
                for label in range(len(amounts)):
                    amounts[label] = -_dot(terms, label, second[n], False) if tie == WORST_TIE else 0.0
                if tie == WORST_TIE:
                    _narrow(targets, labels, amounts, 0.0, below, allowed)
                else:
                    _narrow_by_usage(targets, labels, by_cost, costs.shape[1], rounding, room)
            node = signed(nodes - 1)
            while node:
                side = 1 if allowed[node] == _SECOND else 0
                for k in range(steps[0][labels[side, node]], steps[0][labels[side, node] + 1]):
                    decisions[n, steps[1][k]] += steps[2][k]
                node = signed(targets[side, node])


@inlined
def _saving(targets: Array, labels: Array, lengths: Array, values: Array, node: int, lane: int) -> float:
    """By how much a node's second arc beats its first."""
    first = values[targets[0, node], lane] + lengths[labels[0, node], lane]
    return first - (values[targets[1, node], lane] + lengths[labels[1, node], lane])
