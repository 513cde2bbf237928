"""Predicted costs, sides, bounds and coefficients together, against a plain Pyomo loop and the textbook."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from any_number import PLACES, by_loop, random_model, solve
from two_stage import must_serve

import pyomo_spo as spo

UNITS = [(1.0, 1.0), (1e-4, 1e3), (1e5, 1e-2)]
USUAL = np.array([2.5, 3.0, 20.0])


@pytest.mark.parametrize("integers", [False, True])
@pytest.mark.parametrize("seed", range(18))
def test_plans_values_and_regrets_are_those_of_a_pyomo_loop(seed, integers):
    random, (money, amount) = np.random.default_rng(seed), UNITS[seed % 3]
    plain, m = random_model(seed, integers=integers), random_model(seed, integers=integers, money=money, amount=amount)
    roles = dict(zip(PLACES, random.choice(["predicted", "given", "frozen"], 7, p=[0.7, 0.2, 0.1]), strict=True))
    roles[PLACES[seed % 7]] = "predicted"
    named = {role: [name for name in PLACES if roles[name] == role] for role in ("predicted", "given")}
    costs = [name for name in named["predicted"] if name == "later_price"]
    problem = spo.Problem(
        m,
        cost=[m.component(name) for name in costs] or None,
        uncertain=[m.component(name) for name in named["predicted"] if name not in costs] or None,
        commit=m.x,
        given=[m.component(name) for name in named["given"]] or None,
    )
    forecast, observed, given = (
        {name: random.uniform(0.4, 1.8, (3, len(m.component(name)))) for name in named[role]}
        for role in ("predicted", "predicted", "given")
    )
    plans = problem.decide(forecast, given=given)
    values, regrets = problem.value(plans, observed, given=given), problem.regret(forecast, observed, given=given)
    settled = problem.settle(plans, observed, given=given)
    for n in range(3):
        planned_on, truth = (
            {name: table[n] for name, table in (each | given).items()} for each in (forecast, observed)
        )
        plan, value, best = by_loop(plain, planned_on, truth)
        assert plans[n, : len(plan)] / (1 if integers else amount) == pytest.approx(plan, abs=1e-6)
        assert values[n] / money == pytest.approx(value, abs=1e-6)
        assert regrets[n] / money == pytest.approx(abs(value - best), abs=1e-6)
        today = {name: table[n] for name, table in given.items()}
        problem.set_costs(m, {name: table[n] for name, table in observed.items()}, given=today)
        problem.set_decision(m, settled[n])
        assert pyo.value(m.objective) / money == pytest.approx(value, abs=1e-6)
        assert all(row.slack() > -1e-6 * amount for row in m.cover.values())


@pytest.fixture
def farm():
    m = spo.library.farmer()
    return m, spo.Problem(m, uncertain=m.harvest, commit=[m.acres])


def test_the_farmer_of_the_textbook(farm):
    (_, problem), seasons = farm, np.outer([0.8, 1.0, 1.2], USUAL)
    plan = problem.decide(USUAL)
    assert plan[:3] == pytest.approx([120, 80, 300])
    assert problem.value(plan, seasons).mean() == pytest.approx(107_240)
    assert problem.value(dict(zip(problem.committed, [170, 80, 250], strict=True)), seasons).mean() == pytest.approx(
        108_390
    )
    assert problem.optimal_value(seasons).mean() == pytest.approx(115_405.56, abs=0.01)


def test_settling_keeps_the_plan_and_the_form_of_the_table(farm):
    m, problem = farm
    poor = pd.DataFrame([0.8 * USUAL], index=["dry"], columns=list(m.crops))
    settled = problem.settle(problem.decide(USUAL), poor)
    assert settled.loc["dry", ["acres[corn]", "bought[corn]", "sold[beets]"]].tolist() == pytest.approx([80, 48, 4800])


def test_settling_predicted_costs_changes_nothing():
    m = spo.library.classification(3)
    assert spo.Problem(m, cost=m.cost).settle([0, 1, 0], [[1, 2, 3], [3, 2, 1]]).tolist() == [[0, 1, 0]] * 2


def test_costs_come_first_and_dicts_equal_tables():
    m = spo.library.wind_farm(slots=2)
    problem = spo.Problem(m, uncertain=m.wind, cost=[m.spot, m.over_fee], commit=[m.bid])
    assert problem.costs == ["spot[0]", "spot[1]", "over_fee[0]", "over_fee[1]", "wind[0]", "wind[1]"]
    by_name = problem.decide({"wind": [0.2, 0.7], "over_fee": {1: 4, 0: 3}, "spot": [10, 50]})
    assert by_name.tolist() == problem.decide([10, 50, 3, 4, 0.2, 0.7]).tolist()
    with pytest.raises(spo.SPOError, match="lacks 'over_fee'"):
        problem.decide({"wind": [0.2, 0.7], "spot": [10, 50]})


@pytest.mark.parametrize("price", [11, {0: 11, 1: 3}, [11, 3]], ids=str)
def test_a_penalty_is_a_slack_that_the_model_never_gets(price):
    hard, soft = must_serve(), must_serve(slack=11)
    if price != 11:
        soft.cost.expr -= 8 * soft.short[1]
    problem = spo.Problem(hard, uncertain=hard.demand, commit=hard.order, penalty={"serve": price})
    reference = spo.Problem(soft, uncertain=soft.demand, commit=soft.order)
    forecast, observed = np.random.default_rng(0).uniform(0, 8, (2, 20, 2))
    for copy in (problem, pickle.loads(pickle.dumps(problem))):
        assert copy.regret(forecast, observed) == pytest.approx(reference.regret(forecast, observed))
    assert problem.variables == reference.variables
    assert len(list(hard.component_objects())) == len(list(must_serve().component_objects()))


def test_a_penalised_equation_may_be_missed_either_way():
    m = pyo.ConcreteModel()
    m.make = pyo.Var(bounds=(0, 10))
    m.need = pyo.Constraint(expr=2 * m.make == 8)
    m.cost = pyo.Objective(expr=m.make)
    problem = spo.Problem(m, uncertain=m.need, commit=m.make, penalty={"need": 5})
    assert problem.value([4.0], [[6.0], [11.0]]).tolist() == pytest.approx([4 + 2 * 5, 4 + 3 * 5])


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        ({"absent": 1}, "no Constraint"),
        ({"serve": -1}, "positive price"),
        ({"serve": [1, 2, 3]}, "2 columns"),
        (3, "is a int"),
    ],
)
def test_a_bad_penalty_is_named(penalty, message):
    m = must_serve()
    with pytest.raises(spo.SPOError, match=message):
        spo.Problem(m, uncertain=m.demand, commit=m.order, penalty=penalty)


def test_a_forecast_that_leaves_the_plan_unbounded_has_none():
    m = pyo.ConcreteModel()
    m.price, m.demand = pyo.Param(mutable=True), pyo.Param(mutable=True)
    m.order, m.late = pyo.Var(within=pyo.NonNegativeReals), pyo.Var(within=pyo.NonNegativeReals)
    m.need = pyo.Constraint(expr=m.order + m.late >= m.demand)
    m.cost = pyo.Objective(expr=m.price * m.order + 5 * m.late)
    problem = spo.Problem(m, cost=m.price, uncertain=m.demand, commit=m.order)
    with pytest.raises(spo.SPOError, match=r"sample 1.*leaves no plan.*unbounded"):
        problem.decide([[1, 3], [-1, 3]])

    features = np.linspace(0, 4, 30)[:, None]
    observed = np.c_[0.05 + 4 * np.exp(-3 * features), 10 + np.sin(7 * features)]
    assert np.polyval(np.polyfit(features[:, 0], observed[:, 0], 1), 4) < 0
    result = spo.fit(problem, features, observed, time_limit=1)
    assert result.predictor.predict(features)[:, 0].min() >= 0
    assert "new samples may still fail" in result.message


def test_a_right_hand_side_is_written_back():
    m = pyo.ConcreteModel()
    m.x, m.rate = pyo.Var([0, 1], bounds=(0, 9)), pyo.Param(mutable=True, initialize=2)
    m.need = pyo.Constraint(expr=m.rate * m.x[0] + 1 >= 4 - m.x[1])
    m.cost = pyo.Objective(expr=3 * m.x[0] + 2 * m.x[1])
    problem = spo.Problem(m, uncertain=m.need, commit=m.x[0])
    assert "need = 3" in repr(problem)
    problem.set_costs(m, [8.0])
    assert solve(m) == pytest.approx(12) == problem.optimal_value([8.0])
    m.rate = 4
    assert solve(m) == pytest.approx(6)


def test_a_history_of_the_other_sign_is_refused_with_both():
    m = pyo.ConcreteModel()
    m.x = pyo.Var([0, 1], bounds=(0, 99))
    m.balance = pyo.Constraint(expr=20 - m.x[0] - m.x[1] == 0)
    m.cost = pyo.Objective(expr=m.x[0] + 2 * m.x[1])
    with pytest.raises(spo.SPOError, match=r"opposite sign.*balance = -20.*means are 15"):
        spo.fit(spo.Problem(m, uncertain=m.balance, commit=m.x[0]), [[0], [1]], [[10], [20]])


def test_an_immutable_param_leads_to_its_rows():
    m = pyo.ConcreteModel()
    m.demand, m.x = pyo.Param([0, 1], initialize={0: 3, 1: 4}), pyo.Var([0, 1], bounds=(0, 9))
    m.need = pyo.Constraint([0, 1], rule=lambda m, i: m.x[i] >= m.demand[i])
    m.room = pyo.Constraint([0, 1], rule=lambda m, i: 2 * m.x[i] <= 17)
    m.cost = pyo.Objective(expr=sum(m.x.values()))
    with pytest.raises(spo.SPOError, match=r"immutable.*stand in need: pass that"):
        spo.Problem(m, uncertain=m.demand, commit=m.x)


def with_solar():
    m = pyo.ConcreteModel()
    m.solar, m.buy, m.rush = (pyo.Var(bounds=(0, 99)) for _ in range(3))
    m.supply = pyo.Expression(expr=m.solar + m.buy)
    m.need = pyo.Constraint(expr=m.supply + m.rush >= 28)
    m.cost = pyo.Objective(expr=m.buy + 5 * m.rush)
    m.solar.fix(3)
    return m


def test_a_fixed_var_stays_on_the_left_of_a_predicted_row():
    m = with_solar()
    problem = spo.Problem(m, uncertain=m.need, commit=m.buy)
    assert "need = 28" in repr(problem)
    assert problem.decide([30.0]).tolist() == pytest.approx([3, 27, 0])
    m.buy.fix(27)
    problem.set_costs(m, [35.0])
    assert solve(m) == pytest.approx(27 + 5 * 5) == problem.value([3, 27, 0], [35.0])
    m.buy.unfix()
    m.solar.fix(10)
    assert solve(m) == pytest.approx(25)
    m.supply.expr = 2 * m.buy
    assert solve(m) == pytest.approx(17.5)


def test_a_fixed_var_in_place_of_a_constant_is_ambiguous():
    m = with_solar()
    m.need.set_value(m.buy + m.rush == m.solar)
    with pytest.raises(spo.SPOError, match=r"fixed Var solar.*Name the Var"):
        spo.Problem(m, uncertain=m.need, commit=m.buy)


def test_a_plan_without_a_recourse_has_an_infinite_loss_that_leads_back():
    m = must_serve(capacity=900)
    problem = spo.Problem(m, uncertain=m.demand, commit=m.order)
    losses, gradients = problem.loss([[5, 5], [10, 10], [90, 90]], np.full((3, 2), 20.0), smoothing=0.05)
    assert np.isinf(losses).tolist() == [True, True, False]
    assert (np.sign(gradients).T == [-1, -1, 1]).all()
