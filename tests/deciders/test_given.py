"""Known data that changes by sample, against a Problem made afresh with each sample's values frozen."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import state
from scipy.optimize import linprog

import pyomo_spo as spo
from pyomo_spo import library
from pyomo_spo.data.tables import Table


def plant(domain=pyo.NonNegativeReals, sense=pyo.minimize):
    """Given Params in every place that can hold one, none of them with a value."""
    m = pyo.ConcreteModel()
    m.c = pyo.Param(range(3), mutable=True)
    m.size = pyo.Param(range(3), mutable=True)
    m.room = pyo.Param(mutable=True)
    m.fee = pyo.Param(mutable=True)
    m.x = pyo.Var(range(3), within=domain, bounds=(0, 3))
    m.x[0].setub(pyo.sqrt(m.room**2) / 2)
    m.x[1].setlb(m.fee - 1)
    m.filled = pyo.Expression(expr=sum(m.size[j] * m.x[j] for j in range(3)))
    m.fits = pyo.Constraint(expr=m.filled <= m.room + 3)
    m.mix = pyo.Constraint(expr=(-m.room, (m.x[0] - m.x[2] + m.fee) / (1 + m.size[0]), 2))
    known = pyo.Expr_if(m.room >= 3, m.fee * m.x[2], -m.x[1]) + abs(m.fee - 1)
    varying = m.c[0] * (m.fee * m.x[0] + m.room)
    m.goal = pyo.Objective(expr=varying + m.c[1] * m.x[1] + m.c[2] * m.x[2] + known, sense=sense)
    return m


def draw(count, seed=0):
    rng = np.random.default_rng(seed)
    given = {
        "size": rng.integers(0, 3, (count, 3)),
        "room": rng.integers(1, 6, count),
        "fee": rng.integers(0, 3, count),
    }
    return *rng.integers(-2, 3, (2, count, 3)).astype(float), given


def problem_of(m, **options):
    return spo.Problem(m, cost=m.c, given=[m.size, m.room, m.fee], **options)


def row(given, n):
    return {name: values[n] for name, values in given.items()}


@pytest.mark.parametrize("route", [None, "table"])
@pytest.mark.parametrize(("domain", "sense"), [(pyo.NonNegativeReals, 1), (pyo.NonNegativeIntegers, -1)])
def test_every_answer_is_that_of_the_frozen_model(domain, sense, route):
    m = plant(domain, sense)
    problem = pickle.loads(pickle.dumps(problem_of(m, route=route)))
    assert not len(m.room)
    predicted, observed, given = draw(30)
    regret, optimum = problem.regret(predicted, observed, given=given), problem.optimal_value(observed, given=given)
    plans = problem.decide(observed, given=given)
    assert problem.value(plans, observed, given=given) == pytest.approx(optimum)
    assert problem.normalized_regret(predicted, observed, given=given) == pytest.approx(
        regret.sum() / abs(optimum).sum()
    )
    for n in range(30):
        problem.set_costs(m, observed[n], given=row(given, n))
        frozen = spo.Problem(m, cost=m.c)
        assert regret[n] == pytest.approx(frozen.regret(predicted[n], observed[n]))
        assert optimum[n] == pytest.approx(frozen.optimal_value(observed[n]))
        assert plans[n] == pytest.approx(problem.decide(observed[n], given=row(given, n)))
    assert len(problem.argmin(given=row(given, 29)).cases) == len(frozen.argmin().cases)


def test_transport_agrees_with_another_solver():
    m = library.transport()
    data, given, _ = library.transport_data(20, test_samples=0)
    found = spo.Problem(m, cost=m.cost, given=m.demand).optimal_value(data.observed, given=given)
    supply, demand = np.kron(np.eye(4), np.ones(6)), np.tile(np.eye(6), 4)
    for value, costs, needed in zip(found, data.observed, given["demand"], strict=True):
        assert value == pytest.approx(linprog(costs, supply, list(m.supply.values()), demand, needed).fun)


def test_a_decider_answers_alike_by_solver_and_by_tables():
    predicted, observed, given = draw(12)
    given = {name: np.r_[values[:6], values[:6]] for name, values in given.items()}
    decider = problem_of(plant())._bind(given, Table(observed))
    assert (decider.route, decider.name, decider.has_known_terms) == (None, "oracle", True)
    samples = np.array([7, 0, 7, 3])

    def answers():
        images = decider.images(decider.best(observed[:4], samples), samples)
        return [*decider.regret(predicted, observed), *((images[:, :-1] * observed[:4]).sum(axis=1) + images[:, -1])]

    solved = answers()
    assert decider.tables(1) is None
    tables = decider.tables(100)
    assert tables[0] is tables[6]
    assert answers() == pytest.approx(solved)


def test_processes_give_the_same_regret():
    predicted, observed, given = draw(12)
    problem = problem_of(plant())
    decider = problem._bind(given, Table(observed))
    decider.n_jobs = 2
    assert decider.regret(predicted, observed) == pytest.approx(problem.regret(predicted, observed, given=given))


@pytest.mark.parametrize("route", ["table", "diagram"])
def test_a_named_route_decides_for_every_group(route):
    m = library.knapsack([3, 5, 7, 4, 2], 10)
    costs, given = np.random.default_rng(0).random((5, 5)), {"capacity": [8, 12, 8, 3, 12]}
    named, oracle = (spo.Problem(m, cost=m.value, given=m.capacity, route=name) for name in (route, "oracle"))
    assert np.array_equal(named.decide(costs, given=given), oracle.decide(costs, given=given))


def test_large_groups_get_a_route_of_their_own():
    m = library.knapsack([3, 5, 7, 4, 2], 10)
    predicted, observed = np.random.default_rng(0).integers(0, 5, (2, 205, 5)).astype(float)
    given = {"capacity": np.r_[np.tile([8, 12], 100), 1:6]}
    decider = spo.Problem(m, cost=m.value, given=m.capacity)._bind(given, Table(observed))
    oracle = spo.Problem(m, cost=m.value, given=m.capacity, route="oracle")
    assert decider.name == "table"
    assert decider.regret(predicted, observed) == pytest.approx(oracle.regret(predicted, observed, given=given))


def test_directions_come_from_the_equalities():
    m = library.grid_shortest_path(10)
    costs = np.random.default_rng(0).random((30, 180))
    decider = spo.Problem(m, cost=m.cost)._bind(None, Table(costs))
    directions, usage = decider.directions(), decider.images(decider.best(costs))[:, :-1]
    assert len(directions) == np.linalg.matrix_rank(np.vstack([directions, usage - usage[0]])) == 81
    m = library.classification(3)
    next(m.component_data_objects(pyo.Objective)).expr += 5 * sum(m.x.values())
    assert not spo.Problem(m, cost=m.cost)._bind(None, Table(costs)).has_known_terms


def test_a_param_with_two_indices_takes_a_cube_and_pandas_goes_by_label():
    m = library.transport(plants=2, markets=3)
    m.limit = pyo.Param(m.plants, m.markets, mutable=True)
    for lane in m.x:
        m.x[lane].setub(m.limit[lane])
    problem = spo.Problem(m, cost=m.cost, given=m.limit)
    rng = np.random.default_rng(0)
    costs, limits = rng.random((4, 6)), rng.uniform(6, 9, (4, 2, 3))
    expected = problem.decide(costs, given={"limit": limits.reshape(4, 6)})
    frame = pd.DataFrame(limits.reshape(4, 6), columns=list(m.x)).iloc[:, ::-1]
    for values in (limits, frame):
        assert problem.decide(costs, given={"limit": values}) == pytest.approx(expected)
    assert problem.decide(costs[0], given={"limit": limits[0]}) == pytest.approx(expected[0])


DAYS = ["mon", "tue", "wed"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "given= is missing.*demand"),
        ([1, 2, 3], r"given\['demand'\] has shape \(3,\)"),
        ({"demnad": 1}, "lacks 'demand' and has the unknown 'demnad'"),
        ({"demand": np.ones((3, 3))}, r"given\['demand'\] has shape \(3, 3\)"),
        ({"demand": np.ones((2, 2))}, "3 rows and given.* has 2"),
        ({"demand": [[1, 1], [1, np.nan], [1, 1]]}, r"given\['demand'\] holds nan at row 1, column 1"),
        ({"demand": pd.DataFrame(np.ones((3, 2)), index=DAYS[::-1])}, "row indexes"),
        ({"demand": [[1, 1], [99, 1], [-1, 1]]}, "sample 1 .*'tue'.*infeasible.*meets_demand"),
    ],
)
def test_bad_values_are_refused_by_name(given, message):
    m = library.transport(plants=2, markets=2)
    costs = pd.DataFrame(np.ones((3, 4)), index=DAYS, columns=list(m.cost))
    with pytest.raises(spo.SPOError, match=message):
        spo.Problem(m, cost=m.cost, given=m.demand).decide(costs, given=given)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 0], "sample 1 .*unbounded"),
        ([1, -4], "sample 1 .*expression of a undefined"),
        ([1, 1, 7], "sample 2 .*infeasible.*small"),
        ([1, 16], "sample 1 .*bounds of y"),
    ],
)
def test_a_sample_that_cannot_be_solved_is_named(values, message):
    m = pyo.ConcreteModel()
    m.c, m.a = pyo.Param(mutable=True), pyo.Param(mutable=True)
    m.x, m.y = pyo.Var(within=pyo.NonNegativeReals), pyo.Var(bounds=(pyo.sqrt(m.a), 3))
    m.cap = pyo.Constraint(expr=m.a * m.x <= m.y)
    m.small = pyo.Constraint(expr=m.a <= 6)
    m.goal = pyo.Objective(expr=m.c * m.x)
    with pytest.raises(spo.SPOError, match=message):
        spo.Problem(m, cost=m.c, given=m.a).decide(np.ones(len(values)), given={"a": values})


def test_what_cannot_be_given_is_refused():
    m = library.transport()
    m.idle = pyo.Param(mutable=True)
    for given, message in [(m.x, "Var x"), (m.supply, "immutable"), (m.cost[0, 0], "both"), (m.idle, "never uses")]:
        with pytest.raises(spo.SPOError, match=message):
            spo.Problem(m, cost=m.cost, given=given)
    with pytest.raises(spo.SPOError, match="each sample has its own"):
        spo.Problem(m, cost=m.cost, given=m.demand).argmin()
    with pytest.raises(spo.SPOError, match="no given Params"):
        spo.Problem(m, cost=m.cost).decide(np.ones(24), given={"demand": np.ones(6)})


def test_a_refused_given_value_leaves_the_costs_unwritten():
    m = library.knapsack([1, 2], 2)
    before = state(m)
    with pytest.raises(spo.SPOError, match="capacity does not accept"):
        spo.Problem(m, cost=m.value, given=m.capacity).set_costs(m, [5, 6], given={"capacity": -1})
    assert state(m) == before
