"""Flow networks recognised in the rows of a program."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from pyomo_spo.lp.program import Program, Terms

Ends = dict[int, list[tuple[int, bool]]]
"""For each variable, its rows, each with whether the variable leaves it."""


def _oriented(rows: Sequence[Terms]) -> Ends | None:
    """Negate some rows so that each variable leaves at most one and enters at most one, if that can be done."""
    ends: Ends = {}
    for r, terms in enumerate(rows):
        for j, a in terms:
            ends.setdefault(j, []).append((r, a > 0))
    if any(len(pair) > 2 for pair in ends.values()):
        return None
    negated: dict[int, bool] = {}
    for first in range(len(rows)):
        waiting = [] if first in negated else [first]
        negated.setdefault(first, False)
        while waiting:
            r = waiting.pop()
            for j, a in rows[r]:
                for other, positive in ends[j]:
                    needed = negated[r] ^ (positive == (a > 0))
                    if other not in negated:
                        negated[other] = needed
                        waiting.append(other)
                    elif other != r and negated[other] != needed:
                        return None
    return {j: [(r, positive ^ negated[r]) for r, positive in pair] for j, pair in ends.items()}


def has_integral_vertices(program: Program) -> bool:
    """Whether every vertex is provably integral.

    With the integer variables fixed, the others must form a network with integer data, whose matrix is totally
    unimodular (Heller and Tompkins, 1956).
    """
    continuous = {j for j, v in enumerate(program.variables) if not v.integer}
    numbers = [side for j in continuous for side in (program.variables[j].lower, program.variables[j].upper)]
    rows = []
    for row in program.rows:
        if terms := tuple(term for term in row.terms if term[0] in continuous):
            unit = abs(terms[0][1])
            if any(abs(a) != unit for _, a in terms):
                return False
            numbers += [a / unit for a in (row.lower, row.upper, *(a for _, a in row.terms)) if a is not None]
            rows.append(terms)
    return all(a is None or a.denominator == 1 for a in numbers) and _oriented(rows) is not None


def flow_order(program: Program) -> list[int] | None:
    """The variables from source to sink, if the equalities are the balances of a network without cycles."""
    rows = [row.terms for row in program.rows if row.lower == row.upper]
    ends = _oriented(rows)
    if not ends:
        return None
    nodes: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(rows)), ()))
    for pair in ends.values():
        nodes.add(*(r for r, _ in sorted(pair, key=lambda end: end[1])))
    try:
        rank = {r: place for place, r in enumerate(nodes.static_order())}
    except CycleError:
        return None
    return sorted(range(len(program.variables)), key=lambda j: min((rank[r] for r, _ in ends.get(j, ())), default=-1))
