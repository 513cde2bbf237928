from math import inf

import pytest
from casetree import programs
from casetree.programs import BINARY, build
from casetree.reference import decide, dense, has_interior, image, random_program, some_costs, value

from pyomo_spo.casetree import derive
from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.casetree.output.diagram import build_diagram
from pyomo_spo.casetree.vectors import dot
from pyomo_spo.casetree.vertices import envelope
from pyomo_spo.casetree.vertices.neighbours import Neighbours
from pyomo_spo.casetree.vertices.separation import strict_point
from pyomo_spo.core.errors import TooLargeError

EXAMPLES = [random_program(seed) for seed in range(100, 130)] + [programs.grid(3), programs.knapsack(4)]


@pytest.mark.parametrize("program", EXAMPLES)
def test_cases_and_diagrams_pick_the_first_optimal_decision(program):
    solution = derive(program)
    cases = list(solution.cases)
    ordered = sorted((tuple(case.decision.values()) for case in cases), key=lambda d: image(program, d))[::-1]
    for costs in some_costs(program, 20):
        first = min(ordered, key=lambda decision: value(program, decision, costs))
        assert [tuple(case.decision.values()) for case in cases if case.holds(costs)] == [first]
        assert decide(solution, costs) == first


@pytest.mark.parametrize("program", EXAMPLES[::2])
def test_no_case_is_empty_and_no_condition_redundant(program):
    for case in derive(program).cases:
        facets = [
            [-a if c.strict else a for a in (*dense(c.test.terms, len(program.costs)), c.test.constant)]
            for c in case.conditions
        ]
        assert not facets or has_interior(facets)
        for k, facet in enumerate(facets):
            assert has_interior([*facets[:k], [-a for a in facet], *facets[k + 1 :]])


@pytest.mark.parametrize("program", [programs.battery(3), programs.lot_sizing([20, 50, 10]), programs.diet(5, 3)])
def test_separation_agrees_with_the_double_description(program):
    (part,) = derive(program).parts
    with_cones, without = Neighbours(part.images), Neighbours(part.images, cone_failures=0)
    assert all(with_cones.of(k) == without.of(k) for k in range(len(part.decisions)))
    midpoints = [
        tuple(a * q[-1] + b * p[-1] for a, b in zip(p, q, strict=True))
        for p, q in zip(part.images, part.images[1:], strict=False)
    ]
    images = sorted([*part.images, *midpoints], key=lambda v: tuple(envelope.coordinates(v)))
    assert set(envelope.vertices_by_separation(images, [], WorkLimit(inf))) == set(part.images)


def test_separation_is_exact_beyond_floats():
    big = 10**30
    rows = [(big, big + 1), (-big - 1, -big - 2)]
    point = strict_point(rows, WorkLimit(inf))
    assert all(dot(row, point) > 0 for row in rows)
    assert strict_point([*rows, (1, 1)], WorkLimit(inf)) is None


def test_shared_costs_rule_out_combinations():
    solution = derive(build(dict.fromkeys("ab", BINARY), [], [{"a": 1, "b": 1}], {"a": -1, "b": -2}))
    assert [str(case) for case in solution.cases] == [
        "if c1 <= 1: a = 1, b = 1",
        "if c1 > 1 and c1 <= 2: a = 0, b = 1",
        "if c1 > 2: a = 0, b = 0",
    ]


def test_independent_parts_are_not_multiplied_out():
    cases = derive(build(dict.fromkeys(range(30), BINARY), [])).cases
    assert len(cases) == 2**30
    assert cases[-1].holds([1] * 30) and not any(cases[-1].decision.values())
    with pytest.raises(IndexError):
        cases[2**30]
    usage = [{j: 1} for j in range(70)] + [dict.fromkeys(range(70), 1)]
    cases = derive(build(dict.fromkeys(range(70), BINARY), [], usage)).cases
    assert cases.size == 2**70 and len(cases[:2]) == 2
    with pytest.raises(TooLargeError, match="size"):
        len(cases)


def test_the_small_grid_has_a_smaller_diagram_than_the_papers():
    found = derive(programs.grid(3)).parts[0].diagram
    assert len(found.nodes) + 6 <= 57 and len(found.tests) <= 11
    for n, node in enumerate(found.nodes):
        assert all(child < 0 or child > n for child in (node.if_true, node.if_false))


@pytest.mark.parametrize("program", [programs.classes(5), programs.battery(2), programs.knapsack(4)])
def test_the_fallback_diagrams_agree_and_have_a_limit(program):
    (part,) = derive(program).parts
    fallback = build_diagram(Neighbours(part.images), part.costs, search_work=0)
    assert all(fallback.decide(costs) == part.diagram.decide(costs) for costs in some_costs(program, 40))
    with pytest.raises(TooLargeError, match="dominance"):
        build_diagram(Neighbours(part.images), part.costs, max_nodes=5)
