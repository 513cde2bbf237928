"""The table, the diagram and the oracle, against each other and against independent references."""

import math
import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from deciders.programs import Instance, battery, grid, knapsack, model, route_of
from scipy import optimize

import pyomo_spo as spo
from pyomo_spo.casetree.limits import MAX_CASES
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.deciders import routes
from pyomo_spo.deciders.diagram import layering
from pyomo_spo.deciders.oracle import route as oracle
from pyomo_spo.deciders.routes import ROUTES
from pyomo_spo.lp.highs import LinearModel

# Those that take any small integer program.
GENERAL = ("table", "diagram", "oracle")


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("kind", ["integer", "mixed", "linear"])
@pytest.mark.parametrize("seed", range(12))
def test_routes_agree_with_brute_force(seed, kind, compiled, request):
    if not compiled:
        request.getfixturevalue("only_highs")
    unit = (1.0, 1e-6, 1e6)[seed // 4 % 3]
    case = Instance(seed, kind, unit)
    guess, truth = case.values(case.predicted), case.values(case.observed)
    tied = guess <= guess.min(axis=1, keepdims=True) + 1e-9 * unit
    regret = np.where(tied, truth, -np.inf).max(axis=1) - truth.min(axis=1)
    for name in GENERAL if kind == "integer" else ("table", "oracle"):
        problem = case.problem(name)
        assert route_of(problem).name == name
        found = problem.regret(case.predicted, case.observed)
        assert found == pytest.approx(regret, abs=1e-10 * unit)
        assert (found >= 0).all()
        assert not problem.regret(case.observed, case.observed).any()
        assert case.sense * problem.optimal_value(case.observed) == pytest.approx(truth.min(axis=1), abs=1e-10 * unit)
        for decision, flags in zip(problem.decide(case.predicted), tied, strict=True):
            point = abs(case.points - decision).sum(axis=1).argmin()
            assert decision == pytest.approx(case.points[point], abs=1e-9)
            assert flags[point]
            if name != "oracle" or kind == "linear":
                assert tuple(case.usage[point].round(9)) == max(map(tuple, case.usage[flags].round(9)))


@pytest.mark.parametrize("name", ROUTES)
@pytest.mark.parametrize(("lead", "regret"), [(0.0, 5.0), (1e-15, 5.0), (1e-12, 5.0), (1e-11, 0.0), (1e-6, 0.0)])
@pytest.mark.parametrize("third", [2.0, 1e13])
def test_a_tie_is_a_share_of_the_terms_that_differ(name, lead, regret, third):
    m = spo.library.classification(3)
    problem = spo.Problem(m, cost=m.cost, route=name)
    assert problem.regret([1.0, 1.0 + lead, third], [0.0, 5.0, 9.0]) == regret


@pytest.mark.parametrize("name", GENERAL)
def test_rounding_does_not_break_a_tie_of_all_decisions(name):
    m = grid(4)
    problem = spo.Problem(m, cost=m.c, route=name)
    observed = np.random.default_rng(0).uniform(size=24)
    potentials = np.random.default_rng(1).uniform(size=16)
    predicted = [potentials[head] - potentials[tail] for tail, head in m.c]
    spread = -problem.optimal_value(-observed) - problem.optimal_value(observed)
    assert problem.regret(predicted, observed) == pytest.approx(spread)


@pytest.mark.parametrize("name", ["table", "oracle"])
def test_known_terms_may_be_unbounded_above(name):
    m = pyo.ConcreteModel()
    m.c = pyo.Param(range(2), mutable=True, initialize=1.0)
    m.x, m.short = pyo.Var(range(2), bounds=(0, 1)), pyo.Var(within=pyo.NonNegativeReals)
    m.demand = pyo.Constraint(expr=m.x[0] + m.x[1] + m.short >= 1.5)
    m.total = pyo.Objective(expr=m.c[0] * m.x[0] + m.c[1] * m.x[1] + 2 * m.short)
    problem = spo.Problem(m, cost=m.c, route=name)
    predicted, observed = [[1, 1], [1, 1 + 1e-7], [1e6, 1e6]], [[0.5, 1.5], [0.5, 1.5], [2, 2]]
    assert problem.regret(predicted, observed) == pytest.approx([0.5, 0, 0])


@pytest.mark.parametrize("seed", range(8))
def test_a_diagram_counts_every_decision(seed):
    case = Instance(seed, "integer")
    assert route_of(case.problem("diagram")).count == len(case.points)


def test_a_diagram_with_one_decision():
    m = model([[-1, -1]], [-2], [1, 1])
    route, costs = route_of(spo.Problem(m, cost=m.c, route="diagram")), np.array([[1.0, 2.0]])
    assert route.count == 1
    assert route.decide(costs).tolist() == [[1, 1]]
    assert route.regret(costs, -costs) == 0


def test_a_large_knapsack_matches_dynamic_programming():
    m, weights = knapsack()
    problem = spo.Problem(m, cost=m.c)
    predicted, observed = np.random.default_rng(1).normal(1, 1, (2, 600, 48))
    best = np.zeros((600, 121))
    for weight, value in zip(weights, observed.T, strict=True):
        best[:, weight:] = np.maximum(best[:, weight:], best[:, :-weight] + value[:, None])
    assert problem.optimal_value(observed) == pytest.approx(best[:, -1])
    assert route_of(problem).name == "diagram"
    tying = predicted[:8].round()
    solved = spo.Problem(m, cost=m.c, route="oracle").regret(tying, observed[:8])
    assert solved == pytest.approx(problem.regret(tying, observed[:8]))


@pytest.mark.parametrize("seed", [None, 0])
def test_a_large_grid_is_as_small_as_its_edges_in_any_order(seed):
    m = grid(10, seed)
    problem = spo.Problem(m, cost=m.c)
    route = route_of(problem)
    assert (route.name, route.count) == ("diagram", math.comb(18, 9))
    assert route.graph.targets.size <= 180
    predicted, observed = np.random.default_rng(2).normal(size=(2, 20, 180))
    distance = {0: np.zeros(20)}
    for (tail, head), cost in sorted(zip(m.c, observed.T, strict=True), key=lambda pair: pair[0]):
        distance[head] = np.minimum(distance.get(head, np.inf), distance[tail] + cost)
    assert problem.optimal_value(observed) == pytest.approx(distance[99])
    solved, tying = spo.Problem(m, cost=m.c, route="oracle"), predicted.round()
    assert solved.regret(tying, observed) == pytest.approx(problem.regret(tying, observed))
    assert solved.decide(tying) == pytest.approx(problem.decide(tying))


def test_an_odd_cycle_is_not_taken_for_a_network():
    m = model([[1, 1, 0], [0, 1, 1], [1, 0, 1]], [1, 1, 1], [1, 1, 1], integer=False)
    with pytest.raises(InputError, match=r"route='diagram'.*x\[0\].*fractional"):
        spo.Problem(m, cost=m.c, route="diagram").decide([-1, -1, -1])


def test_a_battery_matches_a_fresh_solver():
    m = battery()
    problem = spo.Problem(m, cost=m.c)
    assert route_of(problem).name == "oracle"
    arrays = problem._deciders.matrices
    predicted, observed = np.random.default_rng(3).normal(50, 20, (2, 20, 24))

    def solve(costs):
        bounds = np.transpose(arrays.bounds)
        return optimize.linprog(costs @ arrays.usage, A_eq=arrays.rows, b_eq=arrays.row_bounds[0], bounds=bounds).x

    taken, best = (arrays.value(np.array([solve(c) for c in costs]), observed) for costs in (predicted, observed))
    assert problem.optimal_value(observed) == pytest.approx(best, rel=1e-11)
    assert problem.regret(predicted, observed) == pytest.approx(taken - best, rel=1e-11)
    assert not problem.regret(3 * observed, observed).any()


@pytest.mark.parametrize("seed", range(4))
def test_a_larger_milp_matches_a_fresh_solver(seed):
    rng = np.random.default_rng(seed)
    rows, upper, integer = rng.integers(-3, 9, (5, 16)), rng.integers(1, 5, 16), np.arange(16) >= 3 * seed
    sides = rows @ upper // 3
    m = model(rows, sides, upper, integer=integer)
    costs = rng.normal(-1, 1, (6, 16))
    program = {"constraints": (rows, -np.inf, sides), "bounds": (0, upper), "integrality": integer}
    least = [optimize.milp(c, **program, options={"mip_rel_gap": 0}).fun for c in costs]
    assert spo.Problem(m, cost=m.c, route="oracle").optimal_value(costs) == pytest.approx(least)


@pytest.mark.parametrize("build", [battery, lambda: knapsack(24, 40)[0]])
def test_the_oracle_decides_each_sample_on_its_own(build):
    m = build()
    problem, fresh = (spo.Problem(m, cost=m.c, route="oracle") for _ in range(2))
    costs = np.random.default_rng(4).integers(0, 3, (15, 24)).astype(float)
    problem.regret(costs[::-1], costs)
    assert np.array_equal(problem.decide(costs), fresh.decide(costs[::-1])[::-1])


def test_threads_give_the_same_answers():
    m = battery()
    serial, spread = (route_of(spo.Problem(m, cost=m.c, route="oracle")).for_samples(7) for _ in range(2))
    spread.n_jobs = 2
    predicted, observed = np.random.default_rng(5).normal(50, 20, (2, 7, 24))
    assert spread.regret(predicted, observed) == pytest.approx(serial.regret(predicted, observed))
    assert np.array_equal(spread.decide(predicted), serial.decide(predicted))


def test_the_oracle_remembers_within_bounds(monkeypatch):
    m = battery()
    programs, cache = oracle.Programs(spo.Problem(m, cost=m.c)._deciders.matrices), oracle.OptimaCache(capacity=1000)

    def for_samples(count):
        return oracle.Oracle(programs, np.zeros(count, dtype=int), cache=cache)

    costs = np.random.default_rng(6).normal(50, 20, (30, 24))
    best = for_samples(30).optima(costs)
    solved, solve = [], oracle.Oracle.best
    monkeypatch.setattr(oracle.Oracle, "best", lambda self, rows, at: solved.extend(rows) or solve(self, rows, at))
    assert np.array_equal(for_samples(3).optima(costs[:3].copy()), best[:3])
    assert not solved
    assert for_samples(30).optima(costs) == pytest.approx(best)
    assert 0 < (len(costs) - len(solved)) * best.shape[1] <= 1000


@pytest.mark.parametrize("given", [False, True])
def test_a_solver_failure_names_the_sample(given, monkeypatch, only_highs):
    m = battery()
    m.room = pyo.Param(mutable=True, initialize=4.0)
    m.level[0].setub(m.room)
    problem = spo.Problem(m, cost=m.c, given=m.room if given else None, route="oracle")
    costs = pd.DataFrame(np.random.default_rng(7).normal(50, 20, (2, 24)) * [[0], [1]], index=["mon", "tue"])
    solve = LinearModel.solve

    def without_pivots(self, *arguments):
        if any(self.highs.getLp().col_cost_):
            self.set_options(simplex_iteration_limit=0, ipm_iteration_limit=0)
        return solve(self, *arguments)

    monkeypatch.setattr(LinearModel, "solve", without_pivots)
    with pytest.raises(spo.SPOError, match=rf"sample 1.*{'tue' * given}.*Iteration limit"):
        problem.optimal_value(costs, given={"room": [4, 3]} if given else None)


@pytest.mark.parametrize("name", GENERAL)
def test_a_used_problem_pickles(name):
    case = Instance(1, "integer")
    problem = case.problem(name)
    decisions = problem.decide(case.predicted)
    assert np.array_equal(pickle.loads(pickle.dumps(problem)).decide(case.predicted), decisions)


def test_the_table_serves_what_is_small_or_already_derived():
    for m, cost in ((grid(4), "c"), (spo.library.energy_scheduling(), "price"), (battery(2), "c")):
        problem = spo.Problem(m, cost=getattr(m, cost))
        assert repr(problem)
        assert problem._deciders._route is None
        assert route_of(problem) is problem.argmin()._table
    m = grid(4)
    assert route_of(spo.Problem(m, cost=m.c, max_cases=5)).name == "diagram"
    assert route_of(spo.Problem(m, cost=m.c, max_cases=5, argmin=spo.Problem(m, cost=m.c).argmin())).name == "table"


def test_a_route_that_cannot_apply_says_why():
    m, _ = knapsack()
    with pytest.raises(InputError, match="Choose one of 'table', 'diagram', 'selection', 'oracle'"):
        spo.Problem(m, cost=m.c, route="fast")
    with pytest.raises(TooLargeError, match=r"route='table'.*too many decisions"):
        spo.Problem(m, cost=m.c, route="table").decide(np.ones(48))


def test_a_large_lp_reaches_the_oracle_without_hopeless_trials(monkeypatch):
    m = spo.library.transport(plants=50, markets=100)
    problem = spo.Problem(m, cost=m.cost)
    for module, name in ((routes, "drop_implied_rows"), (routes, "find_vertices"), (layering, "extents")):
        monkeypatch.setattr(module, name, lambda *_, name=name: pytest.fail(f"{name} was tried"))
    assert route_of(problem).name == "oracle"
    costs = np.random.default_rng(8).integers(1, 20, 5000).astype(float)
    value = problem.value(problem.decide(costs), costs)
    problem.set_costs(m, costs)
    pyo.SolverFactory("highs").solve(m)
    assert value == pytest.approx(pyo.value(next(m.component_data_objects(pyo.Objective))))


def test_many_costs_that_move_together_are_decided_together():
    count = MAX_CASES + 1
    m = pyo.ConcreteModel()
    m.c, m.x = pyo.Param(range(count), mutable=True, initialize=1.0), pyo.Var(range(count), within=pyo.Binary)
    m.same = pyo.Constraint(range(1, count), rule=lambda m, j: m.x[j] == m.x[j - 1])
    m.total = pyo.Objective(expr=pyo.sum_product(m.c, m.x))
    problem = spo.Problem(m, cost=m.c)
    cheap = np.r_[-count, np.ones(count - 1)]
    assert problem.decide([cheap, -cheap]).tolist() == [[1] * count, [0] * count]
    assert problem.regret(-cheap, cheap) == pytest.approx(1)
