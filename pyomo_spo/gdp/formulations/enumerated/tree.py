"""The tree formulation: per sample, one disjunction for each test of the argmin's diagram.

A unit of flow runs from the root along the sides that hold, and the leaf that it reaches is the decision.
For pessimistic ties the prediction ĉ is read as ĉ + δ(ĉ − c), with c the observed cost: a test
``a·ĉ + b ≤ 0`` that holds with equality goes to the side that −(a·c + b) is on. Only the other side needs the
margin, so exact ties stay feasible.

Two kinds of rows say what the paths leave unsaid. A decision settles the test on each facet of its case, whether its
path meets that test or not. And tests of different samples that share a hyperplane cannot end on opposite sides.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.casetree import Diagram, Part
from pyomo_spo.casetree.output.diagram import as_affine
from pyomo_spo.core.budget import Budget
from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.gdp.formulations.base import Decisions, Values, WithDecisions
from pyomo_spo.gdp.formulations.disjunctions import DISJUNCT_COST
from pyomo_spo.gdp.formulations.enumerated.cuts import Charged
from pyomo_spo.gdp.formulations.enumerated.formulation import BARELY, Enumerated, Option
from pyomo_spo.training.task import Task

# A node's two flows and three rows take Pyomo about as long as this many coefficients.
_NODE_COST = 30
# Rows that agree to this many decimals share a hyperplane, as far as any margin can tell.
_DECIMALS = 11

Key = tuple[int, ...]
"""(sample, part, test)"""


def _settled(part: Part) -> dict[tuple[int, bool], list[int]]:
    """By test and outcome, the decisions whose case has that test for a facet."""
    numbers, found = {test: number for number, test in enumerate(part.diagram.tests)}, defaultdict(list)
    for k in range(len(part.decisions)):
        for facet in part.facets(k):
            for holds, form in ((True, facet), (False, tuple(-value for value in facet))):
                if (number := numbers.get(as_affine(form, part.costs))) is not None:
                    found[number, holds].append(k)
    return found


class Tree(Enumerated, WithDecisions):
    """The sides of a disjunction are "holds" and "fails"."""

    name = "tree"

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task, margin)
        variables = task.linear_decider.variables
        bounds = np.zeros((2, len(task.samples), len(variables)))
        for sample in range(len(task.samples)):
            for part in self.cases.parts(sample):
                bounds[:, sample, part.variables] = part.decisions.min(axis=0), part.decisions.max(axis=0)
        self.decisions = Decisions(variables, bounds, np.zeros(len(variables), dtype=bool))

    def _least_weights(self, task: Task) -> int:
        return 0

    def _least_size(self, decisions: int, weights: int) -> int:
        return (decisions - 1) * _NODE_COST

    def _size(self, argmin: Argmin, weights: int) -> int:
        diagrams = (part.diagram for part in argmin._solution.parts)
        return sum(len(d.tests) * 2 * (weights + 1 + DISJUNCT_COST) + len(d.nodes) * _NODE_COST for d in diagrams)

    @cached_property
    def _parts(self) -> dict[tuple[int, int], Part]:
        return {
            (n, p): part for n, argmin in enumerate(self.cases.argmins) for p, part in enumerate(argmin._solution.parts)
        }

    def _directions(self, diagram: Diagram, usage: Array) -> tuple[Array, Array]:
        """The tests' reduced directions and constants, scaled like differences between the part's decisions."""
        tests = np.zeros((len(diagram.tests), len(self.task.layout.costs) + 1))
        for row, test in zip(tests, diagram.tests, strict=True):
            size = max(abs(value) for _, value in test.terms)
            for position, value in (*test.terms, (-1, test.constant)):
                row[position] = value / size
        directions = self.frame.coordinates.span.project(tests[:, :-1])
        sizes = abs(directions).max(axis=1, initial=0.0)
        factor = np.ptp(usage, axis=0).max(initial=0.0) / np.where(sizes > 0, sizes, 1.0)
        return directions * factor[:, None], tests[:, -1] * factor

    @cached_property
    def _tests(self) -> tuple[dict[Key, list[Option]], dict[Key, int]]:
        """The sides of the tests that depend on the point, and the outcomes of the others."""
        basis, costs = self.frame.coordinates.span.basis, self.task.samples.observed
        observed, magnitude = costs @ basis.T, abs(costs) @ abs(basis.T)
        options, fixed, shared = dict[Key, list[Option]](), dict[Key, int](), {}
        for (sample, number), part in self._parts.items():
            if id(part) not in shared:
                shared[id(part)] = self._directions(part.diagram, self.cases.usage[sample][number])
            directions, constants = shared[id(part)]
            noise = ROUNDING * (abs(directions) @ magnitude[sample] + abs(constants))
            tie_holds = (directions @ observed[sample] + constants >= -noise).tolist()
            for test, row in enumerate(self.cases.rows(sample, directions, constants)):
                key, on_tie = (sample, number, test), tie_holds[test]
                if row[:-1].any():
                    options[key] = [Option("holds", -row[None], not on_tie), Option("fails", row[None], on_tie)]
                else:
                    fixed[key] = int(on_tie if abs(row[-1]) < self.frame.margin else row[-1] < 0)
        return options, fixed

    @property
    def options(self) -> dict[Key, list[Option]]:
        return self._tests[0]

    def _charge(self, block: Any, binaries: dict[Key, list[Any]], budget: Budget) -> Charged:
        lower_level, taken, facets = block.lower_level, dict[tuple[int, int, int], Any](), {}
        lower_level.flow = pyo.Var(pyo.Any, dense=False, bounds=(0, 1))
        lower_level.routing, lower_level.decided = pyo.ConstraintList(), pyo.ConstraintList()
        lower_level.facets, lower_level.alike = pyo.ConstraintList(), pyo.ConstraintList()
        holds = self._tests[1] | {key: sides[0] for key, sides in binaries.items()}
        for (sample, number), part in self._parts.items():
            budget.check()
            tests = [holds[sample, number, test] for test in range(len(part.diagram.tests))]
            leaves, table = _route(lower_level, (sample, number), part.diagram, tests), self.cases.parts(sample)[number]
            taken.update({(sample, number, k): flow for k, flow in leaves.items()})
            for variable, values in zip(table.variables, table.decisions.T.tolist(), strict=True):
                total = sum(values[k] * flow for k, flow in leaves.items() if values[k])
                lower_level.decided.add(block.decision[sample, self.decisions.names[variable]] == total)
            if id(part) not in facets:
                facets[id(part)] = _settled(part)
            for (test, outcome), decisions in facets[id(part)].items():
                if (sample, number, test) in binaries:
                    side = binaries[sample, number, test][not outcome]
                    lower_level.facets.add(sum(leaves[k] for k in decisions) <= side)
        self._link_alike(lower_level.alike, binaries)
        return taken

    def _link_alike(self, rows: Any, binaries: dict[Key, list[Any]]) -> None:
        """Sides on one row: all strict ones hold together, and then so do the weak ones."""
        first: dict[bytes, list[Any]] = defaultdict(lambda: [None, None])
        for key, sides in self.options.items():
            forward = sides[0].rows[0, abs(sides[0].rows[0]).round(_DECIMALS).argmax()] > 0
            side, binary = sides[not forward], binaries[key][not forward]
            known = first[(side.rows.round(_DECIMALS) + 0.0).tobytes()]
            if known[side.strict] is not None:
                rows.add(binary == known[side.strict])
                continue
            known[side.strict] = binary
            if known[not side.strict] is not None:
                rows.add(known[True] <= known[False])

    def resting_on_the_box(self, block: Any) -> list[Any]:
        return [block.lower_level.alike]

    def _paths(self, chosen: Sequence[int]) -> dict[tuple[int, int], tuple[dict[int, int], int]]:
        """For each sample and part: the outcome at each node on the path, and the decision at its end."""
        holds, paths = self._tests[1] | {key: 1 - side for key, side in zip(self.options, chosen, strict=True)}, {}
        for key, part in self._parts.items():
            reached, path = part.diagram.root, {}
            while reached >= 0:
                node = part.diagram.nodes[reached]
                path[reached] = holds[(*key, node.test)]
                reached = node.if_true if path[reached] else node.if_false
            paths[key] = path, ~reached
        return paths

    def _true_sides(self, weights: Array) -> list[int]:
        frame = self.frame
        position = frame.position(weights, frame.radius)
        terms = (abs(frame.coordinates.reduction) @ abs(weights)).max(initial=0.0) / frame.radius
        noise = BARELY * max(terms, position[-1]) or BARELY
        return self._sides(position, noise, noise)

    def _decided(self, chosen: Sequence[int]) -> Array:
        decisions = np.zeros(self.decisions.bounds.shape[1:])
        for (sample, number), (_, k) in self._paths(chosen).items():
            part = self.cases.parts(sample)[number]
            decisions[sample, part.variables] = part.decisions[k]
        return decisions

    def worst_decisions(self, weights: Array) -> Array:
        return self._decided(self._true_sides(weights))

    def _values(self, block: Any, chosen: Sequence[int]) -> Values:
        values, flow = self._select(block, chosen), block.lower_level.flow
        for key, (path, _) in self._paths(chosen).items():
            places = range(len(self._parts[key].diagram.nodes))
            values += [(flow[(*key, place, way)], int(path.get(place) == way)) for place in places for way in (0, 1)]
        return values + list(zip(block.decision.values(), self._decided(chosen).ravel().tolist(), strict=True))

    def values_at(self, block: Any, weights: Array) -> Values:
        return self._values(block, self._true_sides(weights))

    @cached_property
    def _strict_rows(self) -> Array:
        rows = [side.rows for sides in self.options.values() for side in sides if side.strict]
        return np.vstack([np.zeros((0, self.frame.coordinates.size + 1)), *rows])

    def start_at(self, block: Any, position: Array) -> Values | None:
        values = self._strict_rows @ position
        if ((values > BARELY) & (values < self.frame.margin)).any():
            return None
        return self._values(block, self._sides(position, self.frame.margin, BARELY))


def _route(lower_level: Any, key: tuple[int, int], diagram: Diagram, holds: list[Any]) -> dict[int, Any]:
    """Add the flow through ``diagram``, given what is 1 where each test ``holds``; return the leaves' inflow."""
    inflow: dict[int, list[Any]] = defaultdict(list, {diagram.root: [1]})
    for number, node in enumerate(diagram.nodes):
        true, false = lower_level.flow[(*key, number, 1)], lower_level.flow[(*key, number, 0)]
        lower_level.routing.add(true + false == sum(inflow.pop(number, [])))
        lower_level.routing.add(true <= holds[node.test])
        lower_level.routing.add(false <= 1 - holds[node.test])
        inflow[node.if_true].append(true)
        inflow[node.if_false].append(false)
    return {~leaf: sum(flows) for leaf, flows in inflow.items()}
