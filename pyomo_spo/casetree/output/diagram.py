"""A decision diagram of linear tests on the costs, whose leaves are the optimal decisions of one part.

In ``_search`` and ``_tournament``, a node stands for the set of vertices that can still be optimal. Its test
compares two of them, and each outcome rules out those that lose. Equal sets share a node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, islice

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.vectors import Vector, set_bits
from pyomo_spo.casetree.vertices.envelope import value_gap
from pyomo_spo.casetree.vertices.neighbours import Neighbours
from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.lp.program import Affine

MAX_NODES = 200_000
"""Enough for a tournament among 632 decisions, and far more than a MILP can use."""

SEARCH_WORK = 5_000_000
"""The work allowed for each order of tests that is tried."""

MAX_DECISIONS = 2000
"""With more decisions than this, finding all neighbours takes longer than a refusal should."""


@dataclass(frozen=True)
class Node:
    """A test and its two children. A child r ≥ 0 is an index into the nodes, and r < 0 is the decision ``~r``."""

    test: int
    if_true: int
    if_false: int


@dataclass(frozen=True)
class Diagram:
    """A directed acyclic graph of tests ``test(costs) ≤ 0``. Parents come before their children in ``nodes``."""

    tests: tuple[Affine, ...]
    nodes: tuple[Node, ...]
    root: int

    def decide(self, costs: Sequence[Fraction | float]) -> int:
        """The index of the first optimal decision."""
        reference = self.root
        while reference >= 0:
            node = self.nodes[reference]
            reference = node.if_true if evaluate(self.tests[node.test], costs) <= 0 else node.if_false
        return ~reference


def evaluate(form: Affine, values: Sequence[Fraction | float]) -> Fraction:
    """The exact value of a form. A float counts as the rational number that it is."""
    return sum((a * Fraction(values[i]) for i, a in form.terms), form.constant)


def as_affine(row: Vector, costs: Sequence[int]) -> Affine:
    """A form in a part's homogeneous costs, as a form in the costs of the program."""
    return Affine(tuple((i, Fraction(a)) for i, a in zip(costs, row, strict=False) if a), Fraction(row[-1]))


_Branches = dict[int, tuple[Vector, int, int]]
"""For each node, children first: its test, and the keys of its children. The key of leaf k is ``1 << k``."""


def build_diagram(
    neighbours: Neighbours, costs: Sequence[int], *, max_nodes: int = MAX_NODES, search_work: int = SEARCH_WORK
) -> Diagram:
    """The smallest of a decision list, a tournament, and the diagrams for a few orders of tests."""
    images, count = neighbours.images, len(neighbours.images)
    pairs = count * (count - 1) // 2
    list_sizes = accumulate(len(neighbours.of(k)) for k in range(count))
    if count > MAX_DECISIONS or (pairs > max_nodes and any(total > max_nodes for total in list_sizes)):
        raise TooLargeError(
            f"The decision diagram of a part with {count} decisions is too large: the limits are "
            f'{MAX_DECISIONS} decisions and {max_nodes} nodes. Use formulation="dominance", or `spo.fit`.'
        )
    best = _decision_list(neighbours)
    if len(best) > max_nodes or _size(best) > 2 * pairs:
        best = _tournament(images)
    losers = _losers(neighbours)
    for order in _orders(losers):
        with suppress(OutOfWork):
            facets = [(test, *losers[test]) for test in order]
            found = _search(images, facets, min(_size(best), max_nodes), search_work)
            best = min(found, best, key=_size)
    return _flatten(best, costs)


def _decision_list(neighbours: Neighbours) -> _Branches:
    """Each vertex in turn is compared with its neighbours, and the first to beat them all is optimal."""
    images = neighbours.images
    branches: _Branches = {}
    next_vertex = 1 << (len(images) - 1)
    for k in reversed(range(len(images) - 1)):
        won = 1 << k
        for j in neighbours.of(k):
            key = ~len(branches)
            if k < j:
                branches[key] = value_gap(images[k], images[j]), won, next_vertex
            else:
                branches[key] = value_gap(images[j], images[k]), next_vertex, won
            won = key
        next_vertex = won
    return branches


def _losers(neighbours: Neighbours) -> dict[Vector, tuple[int, int]]:
    """For each facet, the vertices that it rules out when its test is true, and when it is false."""
    losers: dict[Vector, tuple[int, int]] = {}
    for k, image in enumerate(neighbours.images):
        for j in neighbours.of(k):
            if j > k:
                test = value_gap(image, neighbours.images[j])
                if_true, if_false = losers.get(test, (0, 0))
                losers[test] = if_true | 1 << j, if_false | 1 << k
    return losers


def _orders(losers: dict[Vector, tuple[int, int]]) -> Iterator[list[Vector]]:
    """Three orders of the tests: by cost position from either end, and by how many vertices a test rules out."""
    support = {test: [i for i, a in enumerate(test[:-1]) if a] for test in losers}
    keys: list[Callable[[Vector], tuple[int, int]]] = [
        lambda test: (support[test][-1], -support[test][0]),
        lambda test: (-support[test][0], support[test][-1]),
        lambda test: (-losers[test][0].bit_count(), support[test][-1]),
    ]
    return (sorted(losers, key=key) for key in keys)


def _search(images: Sequence[Vector], facets: list[tuple[Vector, int, int]], max_nodes: int, work: int) -> _Branches:
    """The diagram that always tests the first facet with candidates on both sides.

    Raises OutOfWork once it has about ``max_nodes``, or has taken so much ``work``.
    """
    work_limit = WorkLimit(work)
    node_work = max(30, work // (max_nodes + 1))
    branches: _Branches = {}
    stack = [((1 << len(images)) - 1, facets)]
    while stack:
        alive, facets = stack.pop()
        if alive in branches or alive.bit_count() == 1:
            continue
        work_limit.spend(max(node_work, len(facets)))
        facets = [facet for facet in facets if facet[1] & alive and facet[2] & alive]
        if facets:
            test, if_true, if_false = facets[0]
        else:
            k, j = islice(set_bits(alive), 2)
            test, if_true, if_false = value_gap(images[k], images[j]), 1 << j, 1 << k
        branches[alive] = test, alive & ~if_true, alive & ~if_false
        # A vertex is on one side of a facet only, so neither outcome leaves the set empty.
        stack += [(alive & ~if_true, facets), (alive & ~if_false, facets)]
    return {alive: branches[alive] for alive in sorted(branches, key=int.bit_count)}


def _tournament(images: Sequence[Vector]) -> _Branches:
    """The best vertex so far meets each later one in turn."""
    branches: _Branches = {}
    for j in reversed(range(1, len(images))):
        waiting = (1 << len(images)) - (1 << j)
        for k in range(j):
            branches[waiting | 1 << k] = value_gap(images[k], images[j]), waiting ^ 1 << j | 1 << k, waiting
    return branches


def _size(branches: _Branches) -> int:
    return len(branches) + len({test for test, _, _ in branches.values()})


def _flatten(branches: _Branches, costs: Sequence[int]) -> Diagram:
    """Number the nodes, merging those that are alike."""
    tests: dict[Vector, int] = {}
    nodes: dict[tuple[int, int, int], int] = {}
    references: dict[int, int] = {}
    for key, (test, *sides) in branches.items():
        if_true, if_false = (references.get(side, -side.bit_length()) for side in sides)
        references[key] = nodes.setdefault((tests.setdefault(test, len(tests)), if_true, if_false), len(nodes))

    def flipped(reference: int) -> int:
        return reference if reference < 0 else len(nodes) - 1 - reference

    return Diagram(
        tuple(as_affine(test, costs) for test in tests),
        tuple(Node(test, flipped(a), flipped(b)) for test, a, b in reversed(nodes)),
        0 if nodes else ~0,
    )
