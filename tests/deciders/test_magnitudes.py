"""Numbers far apart in size, with answers worked by hand or taken from the same model in plain numbers."""

import itertools

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import pyomo_spo as spo
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.model import extraction

pytestmark = pytest.mark.filterwarnings("error")
PRICES = np.array([3.0, 2.0, 2.5])
ROUTES = ["table", "oracle", "diagram"]


def suppliers(penalty=0.0, unit=1.0, need=10, domain=pyo.Reals):
    """Buy from three suppliers, at most 6 from each. What is short costs the ``penalty``."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), mutable=True)
    m.buy, m.short = (
        pyo.Var(range(3), bounds=(0, 6), within=domain),
        pyo.Var(bounds=(0, 10 * bool(penalty)), within=domain),
    )
    m.need = pyo.Param(mutable=True, initialize=need)
    m.meet = pyo.Constraint(expr=unit * (sum(m.buy.values()) + m.short) == unit * m.need)
    m.spend = pyo.Objective(expr=pyo.sum_product(m.price, m.buy) + penalty * m.short)
    return m


def plants(big_m, demand=1.0, penalty=0.0, count=2):
    """Open plants at 50 each and make at least ``demand``. Nothing but M limits what an open plant makes."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(count), mutable=True)
    m.open, m.make = pyo.Var(range(count), within=pyo.Binary), pyo.Var(range(count), bounds=(0, None))
    m.short = pyo.Var(bounds=(0, None if penalty else 0))
    m.link = pyo.Constraint(range(count), rule=lambda m, i: m.make[i] <= big_m * m.open[i])
    m.meet = pyo.Constraint(expr=sum(m.make.values()) + m.short >= demand)
    m.spend = pyo.Objective(expr=pyo.sum_product(m.price, m.make) + 50 * sum(m.open.values()) + penalty * m.short)
    return m


def knapsack(items=14):
    weights = np.random.default_rng(0).integers(3, 30, items)
    m = pyo.ConcreteModel()
    m.price, m.take = pyo.Param(range(items), mutable=True), pyo.Var(range(items), within=pyo.Binary)
    m.room = pyo.Constraint(expr=sum(int(w) * m.take[i] for i, w in enumerate(weights)) <= weights.sum() // 2)
    m.gain = pyo.Objective(expr=pyo.sum_product(m.price, m.take), sense=pyo.maximize)
    packings = np.array(list(itertools.product((0, 1), repeat=items)))
    return m, packings[packings @ weights <= weights.sum() // 2]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("penalty", [1e6, 1e9, 1e13])
@pytest.mark.parametrize("as_cost", [False, True])
def test_an_unpaid_penalty_changes_nothing(route, penalty, as_cost):
    m = suppliers(penalty)
    m.price.store_values(1.0)
    problem = spo.Problem(m, cost=[m.buy, m.short] if as_cost else m.price, route=route)
    prices, close, tied = ([*row, penalty][: 3 + as_cost] for row in (PRICES, [3, 2, 2.999999], [3, 2, 3]))
    assert list(problem.decide(prices)) == [0, 6, 4, 0]
    assert problem.optimal_value(prices) == 22
    assert [problem.regret(guess, prices) for guess in (prices, close, tied)] == [0, 0, 2]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("penalty", [1e6, 1e12])
def test_a_penalty_that_all_pay_changes_no_regret(route, penalty):
    m = suppliers(penalty, need=12)
    m.limit = pyo.Constraint(expr=sum(m.buy.values()) <= 10)
    problem = spo.Problem(m, cost=m.price, route=route)
    assert list(problem.decide(PRICES)) == [0, 6, 4, 2]
    assert [problem.regret(guess, PRICES) for guess in ([3, 2, 2.9], [3, 2, 3])] == [0, 2]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("unit", [1e-11, np.pi * 1e-7, 1 / 7e9, 1e16])
@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers])
def test_a_row_holds_in_any_unit(route, unit, domain):
    m = suppliers(unit=unit, domain=domain)
    assert spo.Problem(m, cost=m.price, route=route).optimal_value(PRICES) == 22
    given = spo.Problem(m, cost=m.price, route=route, given=m.need)
    assert given.optimal_value([PRICES] * 2, given={"need": [10, 13]}) == pytest.approx([22, 30])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers])
def test_a_common_price_makes_no_tie_and_hides_none(route, domain):
    m = suppliers(1e13, domain=domain)
    problem, steps = spo.Problem(m, cost=m.price, route=route), np.array([0.0, 1.0, 2.0])
    guesses = [np.ones(3), 1e10 + 0 * steps, 1e10 + steps, 1e10 + np.array([0, 1, 1]), 1e10 - steps]
    assert list(problem.regret(guesses, [1e10 + steps] * 5)) == [12, 12, 0, 4, 12]
    assert problem.regret(1e10 + steps / 1000, 1e10 + steps) == 0


@pytest.mark.parametrize("route", ["oracle", "diagram"])
def test_a_common_price_that_counts_is_settled_first(route):
    (m, packings), rng = knapsack(), np.random.default_rng(1)
    predicted, observed = rng.integers(0, 3, (4, 14)), rng.integers(0, 20, (4, 14))
    fullest = packings[packings.sum(axis=1) == packings.sum(axis=1).max()]
    guess, truth = predicted @ fullest.T, observed @ fullest.T
    regret = truth.max(axis=1) - np.where(guess == guess.max(axis=1, keepdims=True), truth, 1000).min(axis=1)
    assert list(spo.Problem(m, cost=m.price, route=route).regret(1e10 + predicted, 1e10 + observed)) == list(regret)


@pytest.mark.parametrize("route", ["table", "oracle"])
@pytest.mark.parametrize("big_m", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("penalty", [0.0, 1e13])
def test_a_large_m_opens_no_plant_for_free(route, big_m, penalty):
    m = plants(big_m, penalty=penalty)
    problem = spo.Problem(m, cost=m.price, route=route)
    assert list(problem.decide([2.0, 3.0])) == [1, 0, 1, 0, 0]
    assert problem.regret([2.0, 2.0], [2.0, 3.0]) == 1
    # At a negative price M is what limits the plant, so it must not have been tightened.
    assert problem.optimal_value([2.0, -1.0]) == 50 - big_m


def solver_of(m, max_nodes):
    return VertexSolver(spo.Problem(m, cost=m.price)._deciders.matrices, max_nodes)


def test_many_large_ms_are_tightened_by_the_first_decision():
    m, prices = plants(1e12, demand=7, count=40), np.random.default_rng(0).uniform(1, 9, 40)
    problem, least = spo.Problem(m, cost=m.price, route="oracle"), 50 + 7 * prices.min()
    assert problem.optimal_value(prices) == pytest.approx(least)
    assert problem.value(solver_of(m, max_nodes=400).best(prices), prices) == pytest.approx(least)


def test_a_search_that_runs_out_names_the_rows():
    with pytest.raises(spo.SPOError, match=r"numbers in link\[0\].*too far apart"):
        solver_of(plants(1e16), max_nodes=0).decide(np.array([2.0, 3.0]))


def test_a_decision_that_is_not_proved_is_refused():
    m, packings = knapsack()
    prices = np.where(np.arange(14) % 2, 1e13, np.sqrt(2) * 1e13) + 2.0 * np.arange(14)
    problem = spo.Problem(m, cost=m.price, route="oracle")
    assert problem.optimal_value(prices) == pytest.approx((packings @ prices).max(), abs=0.5)
    with pytest.raises(spo.SPOError, match="too far apart in size"):
        solver_of(m, max_nodes=0).decide(prices)


def test_a_decision_that_misses_a_row_is_never_returned(monkeypatch, only_highs):
    m = suppliers()
    problem = spo.Problem(m, cost=m.price, route="oracle")
    add_rows = LinearModel.add_rows
    monkeypatch.setattr(LinearModel, "add_rows", lambda self, rows, *_: add_rows(self, rows, -np.inf, np.inf))
    with pytest.raises(spo.SPOError, match="its decision misses meet"):
        problem.decide(PRICES)


def test_a_model_that_highs_refused_is_not_solved_without_its_rows():
    model = LinearModel(np.array([[1e16, 1e16]]), (1e16, np.inf), (0.0, 1.0), 1.0)
    assert model.solve() == "error"


@pytest.mark.parametrize("unit", [1e-11, 1.0, 1e16])
def test_an_infeasible_model_is_refused_in_any_unit(unit):
    m = suppliers(unit=unit, need=18.001)
    with pytest.raises(spo.SPOError, match=r"infeasible.*meet"):
        spo.Problem(m, cost=m.price)


def test_a_large_m_hides_no_infeasibility():
    m = plants(1e12)
    m.closed = pyo.Constraint(expr=sum(m.open.values()) <= 0.5)
    with pytest.raises(spo.SPOError, match="infeasible"):
        spo.Problem(m, cost=m.price)


def test_a_penalty_hides_no_unbounded_gain():
    m = plants(10, penalty=1e13)
    m.sell = pyo.Var(bounds=(0, None))
    m.spend.expr -= m.sell
    with pytest.raises(spo.SPOError, match=r"without limit with sell\."):
        spo.Problem(m, cost=m.price)


@pytest.mark.parametrize("route", ["table", "oracle"])
def test_what_rounding_left_of_a_zero_does_not_set_the_units(route):
    m = suppliers(unit=1e9)
    m.noise = pyo.Constraint(expr=m.buy[1] + np.cos(np.pi / 2) * m.buy[2] - m.buy[0] >= 0.1 + 0.2 - 0.3)
    assert spo.Problem(m, cost=m.price, route=route).optimal_value([1, 2, 3]) == pytest.approx(15)


def test_an_argmin_that_was_saved_with_the_numbers_as_read_still_fits(monkeypatch, tmp_path):
    m = suppliers(unit=np.pi * 1e-7)
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "in_proportion", lambda program: program)
        spo.Problem(m, cost=m.price).argmin().save(tmp_path / "argmin.json")
    assert spo.Problem(m, cost=m.price, argmin=tmp_path / "argmin.json").optimal_value(PRICES) == pytest.approx(22)


@pytest.mark.parametrize("penalty", [1e7, 1e13])
@pytest.mark.parametrize("how", ["fit", "solve", "bigm"])
def test_training_proves_the_optimum_without_the_penalty(penalty, how):
    rng, plain, m = np.random.default_rng(3), suppliers(), suppliers(penalty)
    features, observed = rng.integers(-3, 4, (7, 1)), rng.integers(1, 9, (7, 3))
    least = spo.fit(spo.Problem(plain, cost=plain.price), features, observed, gap=0).regret
    assert least > 0
    if how == "fit":
        result = spo.fit(spo.Problem(m, cost=m.price), features, observed)
        assert (result.status, result.regret) == ("optimal", pytest.approx(least))
        return
    model = pyo.TransformationFactory("spo.exact").create_using(m, cost=m.price, features=features, observed=observed)
    if how == "solve":
        assert spo.solve(model).status == "optimal"
    else:
        pyo.TransformationFactory("gdp.bigm").apply_to(model)
        pyo.SolverFactory("highs").solve(model)
    predicted = model.spo.predictor().predict(features)
    assert spo.Problem(plain, cost=plain.price).regret(predicted, observed).mean() == pytest.approx(least)


@pytest.mark.parametrize("unit", [1e-11, 1.0, 1e16])
@pytest.mark.parametrize(
    ("plan", "missed"),
    [([0, 6, 3.99, 0], "meet"), ([0, 7, 3, 0], r"the bounds of buy\[1\]"), ([0.5, 6, 3.5, 0], r"domain of buy\[0\]")],
)
def test_valuing_an_infeasible_plan_warns(unit, plan, missed):
    m = suppliers(unit=unit, domain=pyo.Integers)
    problem = spo.Problem(m, cost=m.price)
    with pytest.warns(UserWarning, match=missed):
        assert problem.value(plan, PRICES) == pytest.approx(plan[:3] @ PRICES)
    # What another solver's tolerances leave is no fault.
    assert problem.value([1e-7, 6 + 1e-6, 4 - 1e-6, 0], PRICES) == pytest.approx(22)


def test_a_large_m_excuses_no_plan():
    m = plants(1e12)
    with pytest.warns(UserWarning, match=r"link\[0\]"):
        spo.Problem(m, cost=m.price).value([1e-12, 0, 1, 0, 0], [2, 3])


def test_the_warning_names_the_sample_whose_given_data_the_plan_misses():
    m = suppliers()
    problem, costs = spo.Problem(m, cost=m.price, given=m.need), pd.DataFrame([PRICES] * 2, index=["mon", "tue"])
    with pytest.warns(UserWarning, match="tue.*meet"):
        problem.value([0, 6, 4, 0], costs, given={"need": [10, 11]})


def jobs(durations, big_m, first=0, domain=pyo.Reals, weight=1.0):
    """Jobs on one machine, from the time ``first``. Each start has its price, and the makespan the ``weight``."""
    m, pairs = pyo.ConcreteModel(), list(itertools.combinations(range(len(durations)), 2))
    m.price = pyo.Param(range(len(durations)), mutable=True)
    m.start = pyo.Var(m.price.index_set(), bounds=(first, first + 30), within=domain)
    m.before, m.end, m.rows = pyo.Var(pairs, within=pyo.Binary), pyo.Var(), pyo.ConstraintList()
    for i, j in pairs:
        m.rows.add(m.start[i] + durations[i] <= m.start[j] + big_m * (1 - m.before[i, j]))
        m.rows.add(m.start[j] + durations[j] <= m.start[i] + big_m * m.before[i, j])
    for i, duration in enumerate(durations):
        m.rows.add(m.start[i] + duration <= m.end)
    m.spend = pyo.Objective(expr=sum(m.price[i] * (m.start[i] - first) for i in m.start) + weight * (m.end - first))
    return m


@pytest.mark.parametrize("route", ["table", "oracle"])
@pytest.mark.parametrize("big_m", [100, 1e4, 1e6, 1e9, 1e12])
def test_a_decimal_that_is_added_to_m_keeps_its_ties(route, big_m):
    m = jobs([4.1, 2.3], big_m)
    regret = spo.Problem(m, cost=m.price, route=route).regret([[0, 0], [0, 0]], [[5, 0], [0, 5]])
    assert regret == pytest.approx([5 * 2.3, 5 * 4.1], abs=1e-9)


@pytest.mark.parametrize("first", [10**6, 17 * 10**8])
def test_large_integers_are_searched_from_nearby(first):
    prices = np.random.default_rng(0).normal(size=(30, 3)).round(2)
    near, far = (jobs([2, 2, 1], 100, start, pyo.Integers, 1e-4) for start in (0, first))
    right = spo.Problem(near, cost=near.price, route="table").optimal_value(prices)
    assert spo.Problem(far, cost=far.price, route="oracle").optimal_value(prices) == pytest.approx(right, abs=1e-5)


@pytest.mark.parametrize("route", ROUTES)
def test_one_unit_counts_in_a_budget_of_billions(route):
    m, _ = knapsack(3)
    m.room.set_value(sum((10**9 + 1 - i) * m.take[i] for i in range(3)) <= 2 * 10**9)
    problem = spo.Problem(m, cost=m.price, route=route)
    assert list(problem.decide([5, 4, 1])) == [1, 0, 1]
    with pytest.warns(UserWarning, match="room"):
        problem.value([1, 1, 0], [5, 4, 1])


def test_one_unit_counts_in_a_demand_of_a_billion():
    m = plants(1e9, demand=1e9 + 1)
    assert spo.Problem(m, cost=m.price, route="oracle").optimal_value([0, 1]) == 101


@pytest.mark.parametrize("route", ["table", "oracle"])
def test_an_equation_on_integers_holds_with_a_typed_third(route):
    m, _ = knapsack(4)
    m.room.set_value(0.3333333333 * sum(m.take.values()) == 1)
    assert spo.Problem(m, cost=m.price, route=route).optimal_value([1, 2, 3, 4]) == 9


@pytest.mark.parametrize("unit", [1e-4, 1e-9])
def test_tiny_prices_beside_known_costs_still_decide(unit):
    rng = np.random.default_rng(0)
    m = plants(7.0, demand=17, penalty=1000, count=12)
    problem, prices = spo.Problem(m, cost=m.price, route="oracle"), rng.uniform(1, 9, (5, 12))
    assert problem.decide(unit * prices)[:, 12:24] == pytest.approx(
        np.array([7, 7, 3] + [0] * 9)[prices.argsort().argsort()]
    )
    assert not problem.regret(unit * prices, prices / 100).any()


def test_units_do_not_drift_along_a_long_chain():
    def store(size):
        m, slots = pyo.ConcreteModel(), range(400)
        m.price, m.flow = pyo.Param(slots, mutable=True), pyo.Var(slots, bounds=(-size, size))
        m.level = pyo.Var(slots, bounds=(0, None))
        m.keep = pyo.Constraint(
            slots, rule=lambda m, t: m.level[t] == 0.1 * (m.level[t - 1] if t else size) + m.flow[t]
        )
        m.spend = pyo.Objective(expr=pyo.sum_product(m.price, m.flow))
        return spo.Problem(m, cost=m.price, route="oracle")

    prices = np.random.default_rng(0).normal(size=400)
    assert store(1e9).optimal_value(prices) == pytest.approx(1e9 * store(1).optimal_value(prices))
