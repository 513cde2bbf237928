"""Exact branch and bound, on single variables and on the thin directions of the integer lattice."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Mapping
from fractions import Fraction
from math import ceil, floor

from pyomo_spo.casetree.limits import WorkLimit, integer_work
from pyomo_spo.casetree.simplex import FRACTION_WORK, OBJECTIVE, Tableau, Unbounded
from pyomo_spo.casetree.vectors import Decision, dot, unit

PLAIN_NODES = 12
"""Nodes that branch on single variables, which is cheap and usually enough, before lattice directions."""

MAX_LATTICE = 12
"""Lattice reduction is too slow for more integer variables than this."""

FAR = 2**40
"""The length given to a direction in which the region is open."""

RESOLUTION = 1000
"""Widths are rounded to this many steps per unit. They only guide the choice of a direction."""


def branch_and_bound(
    root: Tableau, objective: Mapping[int, int], below: Fraction | None, plain_nodes: int = PLAIN_NODES
) -> Decision | None:
    """An optimal mixed-integer point, or None if no point has a value under ``below``.

    Integer variables must have integer bounds. ``root`` keeps the optimum of the relaxation, as a warm start.
    """
    root.minimise(objective)
    integers = [j for j, variable in enumerate(root.variables) if variable.integer]
    wide = [j for j in integers if (span := root.span(j)) is None or span > 1]
    # Among equal bounds the newest node goes first, which dives to an integer point.
    age = itertools.count(0, -1)
    queue = [(root.value(objective), next(age), root)]
    for visited in itertools.count():
        if not queue or (below is not None and queue[0][0] >= below):
            break
        bound, _, node = heapq.heappop(queue)
        fractional = [j for j in integers if node.values[j].denominator != 1]
        root.work_limit.spend(FRACTION_WORK * (10 + 5 * len(fractional)))
        if not fractional:
            return node.point()
        j = min(fractional, key=lambda j: (j in wide, abs(2 * (node.values[j] % 1) - 1)))
        if visited >= plain_nodes and j in wide and 1 < len(wide) <= MAX_LATTICE:
            # Rounding every variable changes the objective by about the sum of its coefficients.
            gap = Fraction(sum(map(abs, objective.values())))
            direction = _thin_direction(node, wide, gap if below is None else min(gap, below - bound))
            node = node.copy()
            j = node.add_row(direction)
        down, up = node.copy(), node.copy()
        down.upper[j], up.lower[j] = Fraction(floor(node.values[j])), Fraction(ceil(node.values[j]))
        # The child nearer to zero is the newer, so that a dive does not run off along an open direction.
        for child in (up, down) if node.values[j] > 0 else (down, up):
            if child.make_feasible():
                heapq.heappush(queue, (child.value(objective), next(age), child))
    return None


def _thin_direction(node: Tableau, integers: list[int], gap: Fraction) -> dict[int, int]:
    """A direction to branch on: an integer combination of the variables that is fractional here, and varies little.

    Its width is measured over the points within ``gap`` of the node's optimum. Branching on single variables crosses
    a long face without integer points one unit at a time; a combination that is constant on it cuts it off at once.
    """
    rows = [node.rows.get(j, (1, {j: 1})) for j in integers]
    scale, reduced = node.rows[OBJECTIVE]
    lengths = {}
    for k in sorted({k for _, row in rows for k in row}):
        lengths[k] = _range_of(node, k)
        if k in reduced:
            lengths[k] = min(lengths[k], gap * scale / abs(reduced[k]))
    basis = [
        [*unit(len(rows), i), *[round(RESOLUTION * far * row.get(k, 0) / d) for k, far in lengths.items()]]
        for i, (d, row) in enumerate(rows)
    ]
    shortest_first = sorted(_lll_reduce(basis, node.work_limit), key=lambda vector: dot(vector, vector))
    directions = ({j: a for j, a in zip(integers, vector, strict=False) if a} for vector in shortest_first)
    # The directions are a basis of the lattice, so they cannot all be integers at a fractional point.
    return next(direction for direction in directions if node.value(direction).denominator != 1)


def _range_of(node: Tableau, k: int) -> Fraction:
    """How far a nonbasic variable can move from where it is."""
    trial = node.copy()
    try:
        trial.minimise({k: 1 if node.values[k] == node.upper[k] else -1})
    except Unbounded:
        return Fraction(FAR)
    return abs(trial.values[k] - node.values[k])


def _lll_reduce(basis: list[list[int]], work_limit: WorkLimit) -> list[list[int]]:
    """Lenstra-Lenstra-Lovász reduction in integers.

    ``volume[k]`` is the Gram determinant of the first k vectors, and ``overlap[k][j] / volume[j + 1]`` is the
    Gram-Schmidt coefficient of vector k on vector j.
    """
    count = len(basis)
    volume, overlap = [1] * (count + 1), [[0] * count for _ in basis]
    k = 0
    while k < count:
        for j in range(k + 1):
            product = dot(basis[k], basis[j])
            for i in range(j):
                product = (volume[i + 1] * product - overlap[k][i] * overlap[j][i]) // volume[i]
            overlap[k][j] = product
        volume[k + 1] = overlap[k][k]
        work_limit.spend(2 * (k + 1) * (5 + len(basis[k])) * integer_work(volume[k + 1]))
        for j in reversed(range(k)):
            if times := (2 * overlap[k][j] + volume[j + 1]) // (2 * volume[j + 1]):
                basis[k] = [a - times * b for a, b in zip(basis[k], basis[j], strict=True)]
                for i in range(j + 1):
                    overlap[k][i] -= times * overlap[j][i]
        if k and 4 * (volume[k + 1] * volume[k - 1] + overlap[k][k - 1] ** 2) < 3 * volume[k] ** 2:
            basis[k - 1], basis[k] = basis[k], basis[k - 1]
            k -= 1
        else:
            k += 1
    return basis
