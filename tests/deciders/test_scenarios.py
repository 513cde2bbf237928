"""One plan for several scenarios, against the textbook and an extensive form written by hand."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from any_number import PLACES, random_model, solve, write

import pyomo_spo as spo

SEASONS = np.outer([0.8, 1.0, 1.2], [2.5, 3.0, 20.0])
UNITS = [(1.0, 1.0), (1e-4, 1e3), (1e5, 1e-2)]


def by_hand(m, scenarios, weights, risk):
    """The best mean, or mean of the worst 1 − risk, with a copy of the model for each scenario."""
    whole, sense, costs = pyo.ConcreteModel(), int(m.objective.sense), []
    whole.same, whole.over = pyo.ConstraintList(), pyo.ConstraintList()
    whole.threshold, whole.excess = pyo.Var(), pyo.Var(range(len(weights)), within=pyo.NonNegativeReals)
    for s in range(len(weights)):
        whole.add_component(f"copy{s}", copy := m.clone())
        write(copy, {name: table[s] for name, table in scenarios.items()})
        copy.objective.deactivate()
        costs.append(sense * copy.objective.expr)
        whole.over.add(whole.excess[s] >= costs[s] - whole.threshold)
        for j in copy.x if s else ():
            whole.same.add(copy.x[j] == whole.copy0.x[j])
    tail = whole.threshold + sum(w * excess for w, excess in zip(weights, whole.excess.values(), strict=True)) / (
        1 - risk
    )
    whole.objective = pyo.Objective(
        expr=tail if risk else sum(w * cost for w, cost in zip(weights, costs, strict=True))
    )
    return solve(whole)


def mean_of_the_worst(costs, weights, risk):
    return min(level + weights @ (costs - level).clip(0) / (1 - risk) for level in costs)


@pytest.fixture
def farm():
    m = spo.library.farmer()
    return spo.Problem(m, uncertain=m.harvest, commit=[m.acres])


def test_the_farmer_of_the_textbook(farm):
    plan = farm.decide_on(SEASONS)
    assert plan[:3] == pytest.approx([170, 80, 250])
    assert farm.value(plan, SEASONS).mean() == pytest.approx(108_390)
    assert plan == pytest.approx(farm.settle(plan, SEASONS.mean(axis=0)))


def test_a_farmer_who_fears_the_worst_season_plans_for_it(farm):
    assert farm.decide_on(SEASONS, risk=0.9)[:3] == pytest.approx([100, 25, 375])


@pytest.mark.parametrize("risk", [0.0, 0.6])
@pytest.mark.parametrize("integers", [False, True])
@pytest.mark.parametrize("seed", range(14))
def test_a_plan_is_as_good_as_that_of_an_extensive_form(seed, integers, risk):
    random, (money, amount) = np.random.default_rng(seed), UNITS[seed % 3]
    plain, m = random_model(seed, integers=integers), random_model(seed, integers=integers, money=money, amount=amount)
    predicted = [name for name in PLACES if name == PLACES[seed % 7] or random.random() < 0.5]
    known = [name for name in PLACES if name not in predicted][:1]
    problem = spo.Problem(
        m,
        uncertain=[m.component(name) for name in predicted],
        commit=m.x,
        given=[m.component(name) for name in known] or None,
    )
    # Few distinct values, so that scenarios share parts of their recourse.
    scenarios = {name: random.choice([0.4, 1.0, 1.8], (5, len(m.component(name)))) for name in predicted}
    given = {name: random.uniform(0.4, 1.8, len(m.component(name))) for name in known}
    weights = random.dirichlet(np.ones(5))
    plan = problem.decide_on(scenarios, weights=3 * weights, risk=risk, given=given)
    costs = int(m.objective.sense) * problem.value(plan, scenarios, given=given) / money
    write(plain, given)
    assert mean_of_the_worst(costs, weights, risk) == pytest.approx(by_hand(plain, scenarios, weights, risk), abs=1e-6)


@pytest.mark.parametrize("route", ["table", "oracle"])
def test_predicted_costs_decide_on_their_mean_unless_there_is_risk(route):
    m = spo.library.classification(3)
    problem, scenarios = spo.Problem(m, cost=m.cost, route=route), [[0, 3, 9], [0, 3, 9], [8, 3, 0]]
    assert problem.decide_on(scenarios) == pytest.approx([1, 0, 0])
    assert problem.decide_on(scenarios, weights=[1, 1, 8]) == pytest.approx([0, 0, 1])
    assert problem.decide_on(scenarios, risk=0.5) == pytest.approx([0, 1, 0])


def test_each_sample_has_its_own_scenarios_and_weights(farm):
    scenarios, weights = np.stack([SEASONS, SEASONS, 1.1 * SEASONS]), [[1, 1, 1], [1, 0, 0], [0, 1, 0]]
    plans = farm.decide_on(scenarios, weights=weights)
    assert plans == pytest.approx(np.array([farm.decide_on(SEASONS), *farm.decide([SEASONS[0], 1.1 * SEASONS[1]])]))
    assert farm.decide_on({"harvest": scenarios}, weights=weights) == pytest.approx(plans)
    assert farm.decide_on(scenarios.tolist(), weights=weights) == pytest.approx(plans)


def test_labelled_scenarios_give_a_labelled_plan(farm):
    table = pd.DataFrame(SEASONS, ["bad", "usual", "good"], farm.costs).iloc[:, ::-1]
    plan = farm.decide_on(table, weights=pd.Series([1.0, 1.0, 1.0], table.index))
    assert plan[farm.committed].tolist() == pytest.approx([170, 80, 250])
    with pytest.raises(ValueError):
        farm.decide_on(table, weights=pd.Series([1.0, 0.0, 0.0], table.index[::-1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 1]}, "one for each"),
        ({"weights": [1, -1, 1]}, "not be negative"),
        ({"weights": [0, 0, 0]}, "all 0"),
        ({"weights": [1, np.nan, 0]}, "weights"),
        ({"risk": 1}, "just below"),
        ({"risk": -0.1}, "risk"),
        ({"risk": 95}, "risk"),
    ],
)
def test_bad_options_are_refused(farm, options, message):
    with pytest.raises(ValueError, match=message):
        farm.decide_on(SEASONS, **options)


def test_no_scenario_is_refused(farm):
    with pytest.raises(ValueError, match="at least one"):
        farm.decide_on(SEASONS[:0])


def test_a_hard_row_holds_in_every_scenario_that_has_a_weight():
    m = pyo.ConcreteModel()
    m.demand, m.order = pyo.Param(mutable=True), pyo.Var(bounds=(0, 10))
    m.need, m.cost = pyo.Constraint(expr=m.order >= m.demand), pyo.Objective(expr=m.order)
    problem = spo.Problem(m, uncertain=m.demand, commit=m.order)
    assert problem.decide_on([[2], [7], [12]], weights=[9, 1, 0]) == pytest.approx([7])
    with pytest.raises(ValueError, match=r"No plan serves all scenarios.*need.*penalty="):
        problem.decide_on([[2], [7], [12]])


def test_an_end_value_and_a_state_enter_every_scenario():
    m = spo.library.stockroom(["fish"], delivery=0.0, spoilage=0.0)
    problem = spo.Problem(m, uncertain=m.demand, commit=[m.order, m.delivered], carry=[(m.stock, m.kept)])
    scenarios, given = np.arange(1.0, 11)[:, None], {"stock": 1.0}
    # A unit costs 3 and a shortage 12. Its chance to be needed must exceed 3/12, or (3 − 2.5)/(12 − 2.5) if it keeps.
    assert problem.decide_on(scenarios, given=given)[0] == pytest.approx(8 - 1)
    worth = spo.EndValue(["stock[fish]"], [[0, 100]], [[-2.5]])
    assert problem.decide_on(scenarios, given=given, end_value=worth)[0] == pytest.approx(10 - 1)


def test_samples_and_scenarios_are_found_by_their_labels(farm):
    xarray = pytest.importorskip("xarray")
    values = np.multiply.outer([[0.8, 1.0, 1.2], [0.9, 1.0, 1.4]], [2.5, 3.0, 20.0])
    labels = {"day": ["mon", "tue"], "scenario": ["dry", "fair", "wet"]}
    scenarios = xarray.DataArray(values, labels, [*labels, "cost"])
    weights = pd.DataFrame([[1, 0, 0], [0, 1, 3]], *labels.values())
    expected = farm.decide_on(values, weights=weights.to_numpy())
    for each in (scenarios, scenarios.transpose("scenario", "cost", "day"), {"harvest": scenarios}):
        assert farm.decide_on(each, weights=weights) == pytest.approx(expected)
        for shuffled in (weights.iloc[::-1], weights.iloc[:, ::-1]):
            with pytest.raises(spo.SPOError, match="disagree"):
                farm.decide_on(each, weights=shuffled)
    with pytest.raises(spo.SPOError, match="differ in length"):
        farm.decide_on([[[1, 2, 3], [1, 2]]])


def shop(*, given=False):
    m = pyo.ConcreteModel()
    m.demand, m.room = pyo.Param(mutable=True, within=pyo.NonNegativeReals), pyo.Param(mutable=True, initialize=100)
    m.order, m.sell = pyo.Var(bounds=(0, m.room)), pyo.Var(bounds=(0, m.demand))
    m.stock, m.profit = pyo.Constraint(expr=m.sell <= m.order), pyo.Objective(expr=m.order - 5 * m.sell)
    return spo.Problem(m, uncertain=m.demand, commit=[m.order], given=m.room if given else None)


def test_the_weights_must_agree_with_the_scenarios_of_every_sample():
    scenarios = pd.DataFrame({"demand": [1.0, 5, 9]}, ["low", "middle", "high"])
    weights = pd.Series([0.9, 0.05, 0.05], scenarios.index)
    assert shop().decide_on([scenarios, scenarios], weights=weights)[:, 0].tolist() == [1, 1]
    with pytest.raises(spo.SPOError, match="disagree"):
        shop().decide_on([scenarios, scenarios[::-1]], weights=weights)


def test_the_samples_of_the_weights_must_agree_with_the_given_ones():
    problem, scenarios = shop(given=True), np.array([[[1.0], [9]]] * 2)
    weights, room = pd.DataFrame(np.eye(2), ["Monday", "Tuesday"]), pd.Series([100, 3], ["Tuesday", "Monday"])
    assert problem.decide_on(scenarios, weights=weights, given={"room": room[::-1]})[:, 0].tolist() == [1, 9]
    with pytest.raises(spo.SPOError, match="disagree"):
        problem.decide_on(scenarios, weights=weights, given={"room": room})


def test_given_values_belong_to_a_sample_and_not_to_its_scenarios():
    with pytest.raises(spo.SPOError, match="3 rows, but there is one sample"):
        shop(given=True).decide_on([[1.0], [5], [9]], given={"room": [[2], [4], [6]]})


@pytest.mark.parametrize("names", [("sample", "scenario"), ("day", "Scenarios"), ("sample", None)])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_row_for_each_sample_and_scenario_gives_a_plan_for_each_sample(names, swapped):
    index = pd.MultiIndex.from_product([["Tuesday", "Monday"], [0, 1]], names=names)
    scenarios = pd.DataFrame({"demand": [1.0, 2, 11, 12]}, index.swaplevel() if swapped else index)
    for data in (scenarios, {"demand": scenarios["demand"]}):
        assert shop().decide_on(data)["order"].to_dict() == {"Tuesday": 2, "Monday": 12}
    assert shop().decide_on(scenarios.rename_axis(["year", "week"]))["order"] == 12


@pytest.mark.parametrize(
    ("scenarios", "risk", "message"),
    [
        (np.where(np.arange(60) == 53, np.nan, 1).reshape(20, 3, 1), 0, r"scenarios\[17\]"),
        (np.ones((2, 3)), 0, r"\(samples, scenarios, 1\)"),
        ([[1]], 95, "below 1, such as 0.95"),
    ],
)
def test_a_refusal_says_where_the_fault_is(scenarios, risk, message):
    with pytest.raises(spo.SPOError, match=message):
        shop().decide_on(scenarios, risk=risk)
