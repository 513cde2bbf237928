"""The tree formulation: per sample, one disjunction for each test of the argmin's diagram.

A unit of flow runs from the root along the sides that hold, and the leaf that it reaches is the decision.
For pessimistic ties the prediction ĉ is read as ĉ + δ(ĉ − c), with c the observed cost: a test
``a·ĉ + b ≤ 0`` that holds with equality goes to the side that −(a·c + b) is on. Only the other side needs the
margin, so exact ties stay feasible.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

from pyomo_spo.casetree import Diagram
from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.cases import Cases
from pyomo_spo.gdp.formulations.disjunctions import (
    BARELY,
    DISJUNCT_COST,
    add_disjunction,
    check_size,
    normalise,
    select,
    side_at,
)
from pyomo_spo.problem import Argmin
from pyomo_spo.problem.ties import ROUNDING
from pyomo_spo.training.task import Task

# A node's two flows and three rows take Pyomo about as long as this many coefficients.
_NODE_COST = 30


def _diagrams(argmin: Argmin) -> list[Diagram]:
    return [part.diagram for part in argmin._solution.parts]


def _size(argmin: Argmin, weights: int) -> int:
    return sum(len(d.tests) * 2 * (weights + 1 + DISJUNCT_COST) + len(d.nodes) * _NODE_COST for d in _diagrams(argmin))


def foresee(argmin: Argmin, task: Task) -> None:
    """Refuse at once if samples like that of ``argmin`` would be too large, with even no weights."""
    check_size(len(task.samples) * _size(argmin, 0), "tree")


def check(cases: Cases) -> None:
    """Refuse a model that would be too large."""
    check_size(sum(_size(argmin, cases.coordinates.size) for argmin in cases.argmins), "tree")


def _tests(diagram: Diagram, cases: Cases, usage: Array) -> tuple[Array, Array]:
    """The tests' reduced directions and constants, scaled like differences between the part's decisions."""
    tests = np.zeros((len(diagram.tests), len(cases.task.layout.costs) + 1))
    for row, test in zip(tests, diagram.tests, strict=True):
        size = max(abs(value) for _, value in test.terms)
        for position, value in (*test.terms, (-1, test.constant)):
            row[position] = value / size
    directions = cases.coordinates.span.project(tests[:, :-1])
    sizes = abs(directions).max(axis=1, initial=0.0)
    factor = np.ptp(usage, axis=0).max(initial=0.0) / np.where(sizes > 0, sizes, 1.0)
    return directions * factor[:, None], tests[:, -1] * factor


def _route(block: Any, key: tuple[int, int], diagram: Diagram, holds: list[Any]) -> dict[int, Any]:
    """Add the flow through ``diagram``, given what is 1 where each test ``holds``; return the leaves' inflow."""
    inflow: dict[int, list[Any]] = defaultdict(list, {diagram.root: [1]})
    for number, node in enumerate(diagram.nodes):
        true, false = block.lower_level.flow[(*key, number, 1)], block.lower_level.flow[(*key, number, 0)]
        block.lower_level.routing.add(true + false == sum(inflow.pop(number, [])))
        block.lower_level.routing.add(true <= holds[node.test])
        block.lower_level.routing.add(false <= 1 - holds[node.test])
        inflow[node.if_true].append(true)
        inflow[node.if_false].append(false)
    block.lower_level._routes.append((key, diagram, holds))
    return {~leaf: sum(flows) for leaf, flows in inflow.items()}


def add(block: Any, cases: Cases, clock: Clock) -> dict[tuple[int, int, int], Any]:
    """Add the disjunctions and ``decision``; return, by (sample, part, decision), what is 1 where it is taken."""
    samples, names = cases.task.samples, cases.variables
    block.lower_level.flow = pyo.Var(pyo.Any, dense=False, bounds=(0, 1))
    block.lower_level._routes = []
    block.lower_level.routing = pyo.ConstraintList()
    block.decision = pyo.Var(range(len(samples)), names)
    block.lower_level.decided = pyo.ConstraintList()
    observed = samples.observed @ cases.coordinates.span.basis.T
    magnitude = abs(samples.observed) @ abs(cases.coordinates.span.basis.T)
    tests: dict[tuple[Argmin, int], tuple[Array, Array]] = {}
    taken: dict[tuple[int, int, int], Any] = {}
    for sample, argmin in enumerate(cases.argmins):
        least_norm = cases.least_norm(sample)
        for number, (part, diagram) in enumerate(zip(cases.parts(sample), _diagrams(argmin), strict=True)):
            clock.check()
            if (argmin, number) not in tests:
                tests[argmin, number] = _tests(diagram, cases, cases.usage[sample][number])
            directions, constants = tests[argmin, number]
            noise = ROUNDING * (abs(directions) @ magnitude[sample] + abs(constants))
            tie_holds = directions @ observed[sample] + constants >= -noise
            holds: list[Any] = []
            for test, row in enumerate(normalise(cases.rows(sample, directions, constants), least_norm)):
                on_tie = bool(tie_holds[test])
                if not row[:-1].any():
                    holds.append(int(on_tie if abs(row[-1]) < cases.margin else row[-1] < 0))
                    continue
                sides = [("holds", -row[None], not on_tie), ("fails", row[None], on_tie)]
                holds.append(add_disjunction(block, (sample, number, test), sides)[0])
            leaves = _route(block, (sample, number), diagram, holds)
            taken.update({(sample, number, k): flow for k, flow in leaves.items()})
            for variable, values in zip(part.variables, part.decisions.T.tolist(), strict=True):
                decision = block.decision[sample, names[variable]]
                decision.bounds = min(values), max(values)
                block.lower_level.decided.add(
                    decision == sum(values[k] * flow for k, flow in leaves.items() if values[k])
                )
    return taken


def values_at(block: Any, weights: Array) -> list[tuple[Any, float]]:
    """The values of the indicators, the flows and the decisions for ``weights``."""
    cases, lower_level, reduction = block._cases, block.lower_level, block._cases.coordinates.reduction
    position = np.r_[reduction @ weights, cases.radius * cases.has_known_terms]
    noise = BARELY * max((abs(reduction) @ abs(weights)).max(initial=0.0), position[-1]) or BARELY
    position[-1] = cases.radius
    pairs = [
        pair
        for sides in lower_level._options.values()
        for pair in select(sides, side_at(sides, position, noise, noise))
    ]
    indicators = ComponentMap(pairs)
    for (sample, number), diagram, holds in lower_level._routes:
        reached = diagram.root
        for place, node in enumerate(diagram.nodes):
            test = holds[node.test]
            side = (test if isinstance(test, int) else indicators[test]) if place == reached else None
            pairs += [(lower_level.flow[sample, number, place, way], int(way == side)) for way in (0, 1)]
            if side is not None:
                reached = node.if_true if side else node.if_false
        part = cases.parts(sample)[number]
        decided = zip(part.variables, part.decisions[~reached].tolist(), strict=True)
        pairs += [(block.decision[sample, cases.variables[variable]], value) for variable, value in decided]
    return pairs
