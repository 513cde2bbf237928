"""Bounded integer programs as a layered graph whose paths are the feasible decisions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import ceil, floor, lcm
from typing import Any

import numpy as np

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit, integer_work
from pyomo_spo.casetree.simplex import Infeasible
from pyomo_spo.casetree.vectors import Decision
from pyomo_spo.casetree.vertices.envelope import Objective
from pyomo_spo.lp.program import Row

Arc = tuple[int, int, int]
"""The state before, the value of the layer's variable, and the state after."""

Prefix = tuple[Any, ...]
"""A linked list of values, last first, which lets paths share their beginnings."""


@dataclass(frozen=True)
class Layers:
    """A layered graph, in which ``arcs[j]`` sets variable j. Every arc is on a path from first state 0 to last 0."""

    arcs: list[list[Arc]]

    def count(self) -> int:
        """The number of paths."""
        paths = {0: 1}
        for layer in self.arcs:
            reached: dict[int, int] = {}
            for before, _, after in layer:
                reached[after] = reached.get(after, 0) + paths[before]
            paths = reached
        return paths[0]

    def best(self, objective: dict[int, int], below: Fraction | None, work_limit: WorkLimit) -> Decision | None:
        """A shortest path, if it is shorter than ``below``."""
        longest = sum((1 + abs(objective.get(j, 0))) * (1 + largest) for j, largest in enumerate(self._largest_values))
        # Python's own integers take over where a length could overflow.
        kind, cost = (np.int64, 0.05) if longest < 2**63 else (object, 2 * integer_work(longest))
        work_limit.spend(sum(100 + cost * len(layer) for layer in self.arcs))
        lengths, totals = np.zeros(1, dtype=kind), []
        for j, (before, values, starts) in enumerate(self._arrays):
            totals.append(lengths[before] + objective.get(j, 0) * values.astype(kind))
            lengths = np.minimum.reduceat(totals[-1], starts[:-1])
        if below is not None and int(lengths[0]) >= below:
            return None
        state, decision = 0, []
        for (before, values, starts), total in zip(reversed(self._arrays), reversed(totals), strict=True):
            arc = starts[state] + total[starts[state] : starts[state + 1]].argmin()
            state = before[arc]
            decision.append(Fraction(int(values[arc])))
        return tuple(reversed(decision))

    @cached_property
    def _largest_values(self) -> list[int]:
        return [max(abs(value) for _, value, _ in layer) for layer in self.arcs]

    @cached_property
    def _arrays(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Per layer, in runs of arcs into one state: the states before, the values, the run starts."""
        arrays, states = [], np.zeros(1, dtype=int)
        for layer, largest in zip(self.arcs, self._largest_values, strict=True):
            before, values, after = zip(*sorted(layer, key=lambda arc: arc[2]), strict=True)
            sources = np.searchsorted(states, before)
            states, starts = np.unique(after, return_index=True)
            kind = np.int64 if largest < 2**63 else object
            arrays.append((sources, np.array(values, dtype=kind), np.append(starts, len(layer))))
        return arrays

    def distinct(self, objective: Objective, work_limit: WorkLimit) -> Iterator[Decision]:
        """For each usage that occurs, a decision with the least known cost."""
        # A usage vector is packed into one integer, with a field wide enough for each entry.
        steps, shift = [0] * len(self.arcs), 0
        for form in objective.forms[:-1]:
            for j, a in form:
                steps[j] += a << shift
            shift += sum(abs(a) * self._largest_values[j] for j, a in form).bit_length() + 1
        known = dict(objective.forms[-1])
        labels: dict[int, dict[int, tuple[int, Prefix]]] = {0: {0: (0, ())}}
        for j, layer in enumerate(self.arcs):
            work_limit.spend(sum(len(labels[before]) for before, _, _ in layer) * (8 + shift / 200))
            reached: dict[int, dict[int, tuple[int, Prefix]]] = {}
            for before, value, after in layer:
                step, cost, target = steps[j] * value, known.get(j, 0) * value, reached.setdefault(after, {})
                for usage, (total, prefix) in labels[before].items():
                    old = target.get(usage + step)
                    if old is None or total + cost < old[0]:
                        target[usage + step] = total + cost, (value, prefix)
            labels = reached
        work_limit.spend(6 * len(labels[0]) * len(self.arcs))
        return (_decision_of(prefix) for _, prefix in labels[0].values())

    def paths(self, work_limit: WorkLimit) -> list[Decision]:
        """All the feasible decisions."""
        work_limit.spend(min(self.count(), work_limit.work + 1) * (10 + 10 * len(self.arcs)))
        prefixes: dict[int, list[Prefix]] = {0: [()]}
        for layer in self.arcs:
            reached: dict[int, list[Prefix]] = {}
            for before, value, after in layer:
                reached.setdefault(after, []).extend((value, prefix) for prefix in prefixes[before])
            prefixes = reached
        return [_decision_of(prefix) for prefix in prefixes[0]]


def build_layers(
    domains: Sequence[tuple[int, int]], rows: Sequence[Row], work_limit: WorkLimit, foresight: float = 0.0
) -> Layers:
    """The graph of an integer program. A state holds the partial sums of the rows that can still be violated.

    With ``foresight``, it gives up early: when that share of the remaining layers, each as costly as the last one,
    would pass the limit.
    """
    checks = _row_terms(domains, rows)
    states: dict[frozenset[tuple[int, int]], int] = {frozenset(): 0}
    arcs: list[list[Arc]] = []
    for (first, last), touched in zip(domains, checks, strict=True):
        reached: dict[frozenset[tuple[int, int]], int] = {}
        layer, left = [], work_limit.work
        work = 15 + sum(6 * integer_work(check.a) for check in touched)
        for state, before in states.items():
            sums = dict(state)
            live = [(c, 0 if c.opens else sums.pop(c.row)) for c in touched if c.opens or c.row in sums]
            low, high = first, last
            for check, total in live:
                least, most = check.least - total, check.most - total
                if check.a < 0:
                    least, most = most, least
                low, high = max(low, -(-least // check.a)), min(high, most // check.a)
            work_limit.spend((1 + max(0, min(high - low + 1, work_limit.work))) * (work + len(state)))
            for value in range(low, high + 1):
                pending = [
                    (c.row, t) for c, total in live if not c.safe_from <= (t := total + c.a * value) <= c.safe_to
                ]
                after = reached.setdefault(frozenset([*sums.items(), *pending]), len(reached))
                layer.append((before, value, after))
        if not reached:
            raise Infeasible
        arcs.append(layer)
        if foresight and foresight * (len(domains) - len(arcs)) * (left - work_limit.work) > work_limit.work:
            raise OutOfWork
        states = reached
    alive = {0}
    for j in reversed(range(len(arcs))):
        arcs[j] = [arc for arc in arcs[j] if arc[2] in alive]
        alive = {arc[0] for arc in arcs[j]}
    return Layers(arcs)


@dataclass(frozen=True)
class _RowTerm:
    """The term ``a · x`` of a row, and the limits on the row's partial sum once that term is added.

    Outside [least, most] the row can no longer hold, and within [safe_from, safe_to] it can no longer fail.
    ``opens`` marks the row's first term.
    """

    row: int
    a: int
    opens: bool
    least: int
    most: int
    safe_from: int
    safe_to: int


def _row_terms(domains: Sequence[tuple[int, int]], rows: Sequence[Row]) -> list[list[_RowTerm]]:
    checks: list[list[_RowTerm]] = [[] for _ in domains]
    for r, row in enumerate(rows):
        scale = lcm(*[a.denominator for _, a in row.terms])
        terms = [(j, int(a * scale)) for j, a in row.terms]
        spans = [sorted((a * domains[j][0], a * domains[j][1])) for j, a in terms]
        least, most = sum(span[0] for span in spans), sum(span[1] for span in spans)
        lower = least if row.lower is None else ceil(row.lower * scale)
        upper = most if row.upper is None else floor(row.upper * scale)
        for k, ((j, a), span) in enumerate(zip(terms, spans, strict=True)):
            least, most = least - span[0], most - span[1]
            checks[j].append(_RowTerm(r, a, k == 0, lower - most, upper - least, lower - least, upper - most))
    return checks


_SMALL = {0: Fraction(0), 1: Fraction(1)}


def _decision_of(prefix: Prefix) -> Decision:
    values = []
    while prefix:
        value, prefix = prefix
        values.append(_SMALL[value] if value in _SMALL else Fraction(value))
    return tuple(reversed(values))
