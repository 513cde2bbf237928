import pickle
from dataclasses import replace
from fractions import Fraction
from functools import partial

import pytest
from case_calculus.variable_elimination import eliminated_decisions
from casetree import programs
from casetree.programs import BINARY, FREE, POSITIVE, build
from casetree.reference import (
    decide,
    feasible,
    has_interior,
    highs_optimum,
    image,
    integer_points,
    random_program,
    some_costs,
    value,
)

from pyomo_spo.casetree import Solution, derive
from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.casetree.simplex import feasible_tableau
from pyomo_spo.casetree.vertices import branching, enumeration
from pyomo_spo.casetree.vertices.envelope import Objective, probe, vertices
from pyomo_spo.core.budget import Budget, OutOfTime, enforcing
from pyomo_spo.core.errors import InputError, TooLargeError


def decisions(program):
    return [tuple(case.decision.values()) for case in derive(program).cases]


def assert_optimal(program, solution, count=4):
    for costs in some_costs(program, count):
        decision = decide(solution, costs)
        assert feasible(program, decision)
        optimum = highs_optimum(program, costs)
        assert float(value(program, decision, costs)) == pytest.approx(optimum, rel=1e-5, abs=2e-3)


def test_worked_example_of_the_paper():
    solution = derive(programs.worked_example())
    assert [str(case) for case in solution.cases] == [
        "if c1 <= c2 and c1 <= 0: x1 = 2, x2 = 0",
        "if c1 > c2 and c1 <= 0: x1 = 1, x2 = 1",
        "if c1 > 0 and c2 <= 0: x1 = 0, x2 = 1",
        "if c1 > 0 and c2 > 0: x1 = 0, x2 = 0",
    ]
    assert decide(solution, [-1, 0]) == (2, 0)


@pytest.mark.parametrize("seed", range(40))
def test_integer_programs_match_brute_force(seed):
    program = random_program(seed, integer_share=1, span=2)
    images = {image(program, point) for point in integer_points(program)}
    expected = [
        point
        for point in images
        if len(images) == 1
        or has_interior([[a - b for a, b in zip(point, other, strict=True)] for other in images - {point}])
    ]
    assert sorted(image(program, decision) for decision in decisions(program)) == sorted(expected)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_match_highs(seed):
    program = random_program(seed, size=5, floats=seed % 2 == 1, span=(3, 3, 40)[seed % 3])
    solution = derive(program)
    assert_optimal(program, solution)
    assert Solution.from_dict(solution.to_dict()) == solution


@pytest.mark.parametrize("seed", range(60))
def test_every_method_agrees_with_elimination(seed):
    program = random_program(seed, size=3, integer_share=(0, 0.5, 1)[seed % 3], floats=seed % 4 == 0, span=2)
    program = replace(program, rows=tuple(row for row in program.rows if row.terms))
    work_limit = WorkLimit.for_cases()
    expected = vertices(Objective(program), eliminated_decisions(program, work_limit), work_limit)
    suitable = [enumeration.by_probing, enumeration.by_enumeration, enumeration.by_corners]
    for method in suitable + [enumeration.by_layers] * all(v.integer for v in program.variables):
        found = method(program, work_limit)
        if found is not None:
            assert all(feasible(program, decision) for decision in [*found, *expected])
            assert sorted(image(program, d) for d in found) == sorted(image(program, d) for d in expected)


@pytest.mark.parametrize(
    ("program", "counts"),
    [
        (programs.classes(5), [5]),
        (programs.grid(4), [20]),
        (programs.grid(5, BINARY), [70]),
        (programs.assignment(4, POSITIVE), [24]),
        (programs.energy(), [7, 8]),
        (programs.location(3, 4, medians=2), [45]),
        (programs.location(4, 8, site_costs=True), [15]),
        (programs.transport([35, 50], [45, 20, 10], (0, None, True)), None),
        (programs.battery(3), None),
        (programs.lot_sizing([20, 50, 10, 50]), None),
        (programs.diet(30, 6, costs=2), None),
        (programs.knapsack(24, costs=2), None),
    ],
)
def test_typical_models(program, counts):
    solution = derive(program)
    assert counts is None or [len(part.decisions) for part in solution.parts] == counts
    if all(row.upper is not None for row in program.rows) or counts or len(program.costs) == 2:
        assert_optimal(program, solution)
    for part in solution.parts:
        usages = [
            image(
                program,
                dict.fromkeys(range(len(program.variables)), 0) | dict(zip(part.variables, d, strict=True)),
            )[:-1]
            for d in part.decisions
        ]
        assert usages == sorted(set(usages), reverse=True)


def test_variables_without_bounds():
    variables = {"order": (0, 10, True), "short": (0, None, True), "over": POSITIVE, "net": FREE}
    variables |= {"peak": FREE, "slack": POSITIVE, "idle": (None, None, True)}
    rows = [
        ({"order": 1, "short": 1, "over": -1}, 6, 6),
        ({"net": 1, "order": -2}, 1, 1),
        ({"peak": 1, "net": -1}, 0, None),
        ({"slack": 1, "order": -1}, 0, None),
    ]
    program = build(variables, rows, [{"order": 1}], {"short": 5, "over": 1, "peak": 0.5})
    assert [decision[:5] for decision in decisions(program)] == [
        (10, 0, 4, 21, 21),
        (6, 0, 0, 13, 13),
        (0, 6, 0, 1, 1),
    ]


def test_wide_integers():
    program = build({"x": (0, 10**9, True), "y": (0, None, True)}, [({"x": 2, "y": 2}, None, 10**9 + 1)])
    assert decisions(program) == [(5 * 10**8, 0), (0, 5 * 10**8), (0, 0)]


def test_single_points_share_one_part():
    variables = {"a": FREE, "b": FREE, "c": (3, 3, True), "d": BINARY}
    solution = derive(build(variables, [({"a": 1, "b": 1}, 2, 2), ({"a": 1, "b": -1}, 1, 1)]))
    assert [(part.variables, len(part.decisions)) for part in solution.parts] == [((3,), 2), ((0, 1, 2), 1)]
    assert solution.parts[1].diagram.root == ~0


@pytest.mark.parametrize(
    "program",
    [
        programs.transport([0.1 + 0.2, 0.7], [0.4, 0.6], balanced=True),
        programs.transport([0.3, 0.7], [0.1 + 0.2, 0.7000000000000001]),
        build(dict.fromkeys("abc", BINARY), [(dict.fromkeys("abc", 1 / 3), 1, 1)]),
    ],
)
def test_infeasibility_by_rounding_is_repaired(program):
    solution = derive(program)
    assert Solution.from_dict(solution.to_dict()) == solution
    costs = list(range(len(program.costs)))
    assert float(value(program, decide(solution, costs), costs)) == pytest.approx(highs_optimum(program, costs))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (programs.transport([1, 1], [1, 1.000001]), "infeasible.*satisfy r"),
        (build({"x": (0.2, 0.8, True)}, []), "infeasible.* x "),
        (build({"x": BINARY}, [({}, 1, None)]), "infeasible.*r0"),
        (build(dict.fromkeys("xyz", (0, 9, True)), [(dict.fromkeys("xyz", 2), 3, 3)]), "infeasible.*x, y, z"),
        (build({"x": POSITIVE}, []), "unbounded.* x "),
        (build(dict.fromkeys("xy", (0, None, True)), [({"x": 1, "y": -1}, None, 1)]), "unbounded.*y"),
        (
            build({"x": BINARY, "y": FREE}, [({"x": 1, "y": 1}, None, 1)], [{"x": 1}], {"y": 1}),
            "unbounded.*y",
        ),
    ],
)
def test_bad_programs_are_named(program, message):
    with pytest.raises(InputError, match=message):
        derive(program)


def test_the_limit_on_cases_is_exact_and_per_part():
    assert len(derive(programs.energy(), max_cases=8).cases) == 56
    with pytest.raises(TooLargeError, match=r"max_cases=7.*spo\.Problem.*spo\.fit"):
        derive(programs.energy(), max_cases=7)


@pytest.mark.parametrize("program", [programs.knapsack(48), programs.battery(24)])
def test_large_programs_are_refused(program):
    with pytest.raises(TooLargeError, match="max_cases"):
        derive(program)


def test_a_passed_deadline_stops_the_work():
    with pytest.raises(OutOfTime), enforcing(Budget(0.0)):
        derive(programs.grid(3))


def test_a_long_chain_needs_no_recursion():
    rows = [({j: 1, j + 1: -1}, None, 0) for j in range(2999)]
    solution = derive(build(dict.fromkeys(range(3000), BINARY), rows, [{0: 1}, {2999: 1}]))
    assert [(d[0], d[-1]) for d in solution.parts[0].decisions] == [(1, 1), (0, 1), (0, 0)]


def test_a_used_solution_pickles():
    solution = derive(programs.grid(3))
    cases, costs = list(solution.cases), [Fraction(k % 5) for k in range(12)]
    decision = decide(solution, costs)
    twin = pickle.loads(pickle.dumps(solution))
    assert (twin, list(twin.cases), decide(twin, costs)) == (solution, cases, decision)


@pytest.mark.parametrize("seed", range(20))
def test_lattice_branching_finds_the_same_vertices(seed):
    program = random_program(seed, integer_share=0.8, floats=seed % 2 == 0, span=6)
    program = replace(program, rows=tuple(row for row in program.rows if row.terms))
    work_limit = WorkLimit.for_cases()
    root = feasible_tableau(program.variables, program.rows, work_limit)
    probed = probe(Objective(program), partial(branching.branch_and_bound, root, plain_nodes=0), work_limit)
    enumerated = enumeration.by_enumeration(program, WorkLimit.for_cases())
    assert sorted(image(program, d) for d in probed) == sorted(image(program, d) for d in enumerated)


def test_a_long_face_without_integer_points():
    variables = {"x": (0, 10**6, True), "y": (0, 10**6, True), "slack": POSITIVE}
    program = build(variables, [({"x": 2, "y": -2, "slack": 1}, 1, 1)], [{"x": 1, "y": -1}])
    assert [x - y for x, y, _ in decisions(program)] == [0, -(10**6)]


@pytest.mark.parametrize(
    "program",
    [random_program(seed, size=6, integer_share=0, floats=seed % 3 == 0) for seed in range(60)]
    + [
        programs.battery(3),
        programs.grid(3),
        programs.assignment(3, POSITIVE),
        programs.diet(12, 4, costs=3),
    ],
)
def test_walking_finds_the_same_vertices_as_probing(program):
    walked, probed = (
        method(program, WorkLimit.for_cases()) for method in (enumeration.by_walking, enumeration.by_probing)
    )
    assert all(feasible(program, decision) for decision in walked)
    assert sorted(image(program, d) for d in walked) == sorted(image(program, d) for d in probed)
