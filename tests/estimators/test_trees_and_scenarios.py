"""The boosted trees and the scenario planner: what they learn, and the data that they take."""

import json
import pickle
import sys

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.stats import norm
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from two_stage import must_serve, problem_of

import pyomo_spo as spo

BOTH = pytest.mark.parametrize("kind", [spo.SPOBoostingRegressor, spo.ScenarioPlanner])


def bakery(products=1, oven=None, given=False, kinds=("rye", "spelt")):
    """A loaf that lacks costs 9, and one that is left over 1."""
    m, kinds = pyo.ConcreteModel(), kinds[:products]
    m.demand = pyo.Param(kinds, mutable=True, within=pyo.NonNegativeReals)
    m.oven = pyo.Param(initialize=oven or 1e4, mutable=True)
    m.bake, m.lacking, m.spare = (pyo.Var(kinds, within=pyo.NonNegativeReals) for _ in range(3))
    m.sold = pyo.Constraint(kinds, rule=lambda m, k: m.bake[k] - m.spare[k] == m.demand[k] - m.lacking[k])
    m.fits = pyo.Constraint(expr=sum(m.bake.values()) <= m.oven)
    m.cost = pyo.Objective(expr=9 * sum(m.lacking.values()) + sum(m.spare.values()))
    return spo.Problem(m, uncertain=m.demand, commit=[m.bake], given=[m.oven] if given else None)


def days(count, seed=0):
    """Demand is high on market days and in mild weather, and unknown weather is a sign of a storm."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"day": random.choice(["market", "quiet", "usual"], count), "warmth": random.normal(size=count)}
    )
    is_storm = random.random(count) < 0.2
    mean = table.day.map({"market": 90, "quiet": 40, "usual": 60}) + np.where(
        is_storm, -20, 15 * (abs(table.warmth) < 0.7)
    )
    table.loc[is_storm, "warmth"] = np.nan
    return table, pd.DataFrame({"rye": mean + random.normal(0, 4, count)})


@pytest.fixture(scope="module", params=[spo.SPOBoostingRegressor, spo.ScenarioPlanner])
def fitted(request):
    return request.param(bakery()).fit(*days(600))


def test_categories_gaps_and_a_bump_are_learned_nearly_as_well_as_is_possible(fitted):
    least = 10 * 4 * norm.pdf(norm.ppf(0.9))
    assert 0.8 * least < -fitted.score(*days(200, seed=1)) < 1.4 * least
    assert fitted.method_.endswith(".") and fitted.cv_regret_


def test_the_score_is_that_of_its_plans(fitted):
    features, demand = days(20, seed=1)
    baked = fitted.decide(features)["bake[rye]"]
    assert fitted.score(features, demand) == pytest.approx(
        -np.maximum(9 * (demand.rye - baked), baked - demand.rye).mean()
    )


def test_a_day_is_decided_alike_in_any_form_and_company(fitted):
    features = days(6, seed=1)[0]
    plans = fitted.decide(features)
    pd.testing.assert_frame_equal(fitted.decide(features.iloc[::-1, ::-1]), plans.iloc[::-1])
    pd.testing.assert_frame_equal(fitted.decide(features.astype({"day": "category"})), plans)
    assert np.asarray(fitted.decide(features.iloc[3])) == pytest.approx(plans.iloc[3].to_numpy())
    with pytest.warns(UserWarning, match="'day' is 'Quiet', and was market, quiet, usual"):
        unknown = fitted.decide(features.assign(day="Quiet"))
    pd.testing.assert_frame_equal(unknown, fitted.decide(features.assign(day=np.nan)))
    with pytest.raises(ValueError, match="warmth"):
        fitted.decide(features[["day"]])


def test_a_pickle_and_a_clone_decide_the_same(fitted):
    features = days(10, seed=1)[0]
    for other in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(*days(600))):
        pd.testing.assert_frame_equal(other.decide(features), fitted.decide(features))


def test_trees_are_saved_as_json_and_refused_on_their_own_samples(tmp_path):
    features, demand = days(100)
    trees = spo.SPOBoostingRegressor(bakery()).fit(features, demand)
    trees.save(tmp_path / "trees.json")
    loaded = spo.load(tmp_path / "trees.json")
    pd.testing.assert_frame_equal(loaded.predict(features), trees.predict(features))
    assert json.loads((tmp_path / "trees.json").read_text())["kind"] == "trees"
    assert loaded.training["samples"] == 100
    assert loaded.training["regret"] == pytest.approx(-trees.score(features, demand))
    with pytest.raises(ValueError, match="trained on"):
        spo.backtest(trees.problem, {"saved": loaded}, features, demand)
    assert spo.backtest(trees.problem, {"saved": loaded}, *days(100, seed=1))["saved"].regret < 30


def test_without_lightgbm_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(ImportError, match="pip install lightgbm"):
        spo.SPOBoostingRegressor(bakery()).fit(*days(30))


@BOTH
def test_a_shared_oven_is_not_given_to_one_product(kind):
    random, problem = np.random.default_rng(0), bakery(2, oven=110)
    features, demand = random.normal(size=(260, 1)), random.normal([60, 40], [15, 10], (260, 2)).clip(0)
    best = problem.value(problem.decide_on(demand[:160]), demand[160:]).mean()
    plans = kind(problem).fit(features[:160], demand[:160]).decide(features[160:])
    assert problem.value(plans, demand[160:]).mean() < 1.2 * best


@BOTH
@pytest.mark.parametrize("shape", ["table", "by cost", "families", "one column", "none"])
def test_every_shape_of_features(kind, shape):
    m, random = spo.library.classification(3), np.random.default_rng(0)
    m.fee = pyo.Param(mutable=True, initialize=0.0)
    next(m.component_data_objects(pyo.Objective)).expr += m.fee * m.x[0]
    problem, cube = spo.Problem(m, cost=[m.cost, m.fee]), random.uniform(size=(300, 4, 1))
    cube[:, 1:] = [[0.5], [1.0], [0.0]]
    features = {
        "table": cube[..., 0],
        "by cost": cube,
        "families": {"cost": cube[:, :3], "fee": cube[:, 3]},
        "one column": cube[:, 0, 0],
        "none": cube[:, 0, :0],
    }[shape]
    observed = (cube[..., 0] + random.normal(0, 0.02, (300, 4))) * [1, 1, 1, 0.1]
    regret = -kind(problem).fit(features, observed).score(features, observed)
    assert regret == pytest.approx(0.125, abs=0.03) if shape == "none" else regret < 0.01


@BOTH
def test_given_data_and_weights_reach_the_plans(kind):
    demand, problem = np.tile([[10.0], [50.0]], (30, 1)), bakery(given=True)
    features, given = np.zeros((60, 1)), {"oven": np.full(60, 100.0)}
    model = kind(problem).fit(features, demand, given=given)
    assert model.decide(features[:2], given={"oven": [100, 20]})[:, 0] == pytest.approx([50, 20], abs=1)
    model.fit(features, demand, given=given, sample_weight=np.tile([1, 0], 30))
    assert model.decide(features[:1], given={"oven": 100})[0, 0] == pytest.approx(10, abs=1)


@pytest.mark.parametrize("kind", [spo.SPOBoostingRegressor, spo.ScenarioPlanner, spo.SPORegressor])
def test_a_carried_state_gets_an_end_value_in_the_backtest(kind):
    m = pyo.ConcreteModel()
    m.price, m.initial = pyo.Param(mutable=True), pyo.Param(mutable=True, initialize=0.0)
    m.trade, m.level = pyo.Var(bounds=(-1, 1)), pyo.Var(bounds=(0, 3))
    m.balance = pyo.Constraint(expr=m.level == m.initial + m.trade)
    m.profit = pyo.Objective(expr=-m.price * m.trade, sense=pyo.maximize)
    problem, phase = spo.Problem(m, cost=m.price, carry=[(m.initial, m.level)]), np.arange(180)[:, None] % 6
    prices = np.where(phase < 3, 30, 50) + np.random.default_rng(0).normal(size=phase.shape)
    models = {"as written": prices, "learned": kind(problem)}
    table = spo.backtest(problem, models, phase, prices, cv=[(range(120), range(120, 180))])
    assert table["as written"].value == 0 and table["learned"].value > 9
    model = kind(problem).fit(phase[:120], prices[:120])
    assert model.score(phase[120:], prices[120:]) == pytest.approx(-table["learned"].regret)
    assert model.decide([[0], [4]], given={"initial": [0, 3]})[:, 0] == pytest.approx([1, -1])
    if kind is spo.SPORegressor:
        assert spo.fit(problem, phase, prices).regret < 1
    with pytest.raises(ValueError, match="shuffled folds"):
        kind(problem, cv=KFold(3, shuffle=True, random_state=0)).fit(phase, prices)


@BOTH
def test_a_grid_search_takes_it(kind):
    search = GridSearchCV(kind(bakery()), {"seed": [0, 1]}, cv=TimeSeriesSplit(2), error_score="raise").fit(*days(60))
    assert search.best_score_ < 0


@BOTH
@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_few_samples_are_enough(kind, count):
    features, demand = days(count)
    assert np.isfinite(kind(bakery()).fit(features, demand).score(features, demand))


@BOTH
def test_bad_input_is_refused_and_nothing_is_fitted(kind):
    (features, demand), model = days(30), kind(bakery())
    for pair in ((features, demand * np.nan), (features[:9], demand), (features.assign(warmth=np.inf), demand)):
        with pytest.raises(ValueError):
            model.fit(*pair)
    with pytest.raises(NotFittedError, match="Call fit"):
        model.decide(features)


def test_trees_without_time_say_so():
    with pytest.warns(UserWarning, match="time_limit"):
        trees = spo.SPOBoostingRegressor(bakery(), time_limit=0).fit(*days(100))
    assert np.isfinite(trees.predict(days(5)[0]).to_numpy()).all()


def test_scenarios_keep_the_dependence_among_entries():
    random = np.random.default_rng(0)
    features, swing = random.uniform(size=(200, 1)), random.normal(0, 5, (200, 1))
    planner = spo.ScenarioPlanner(bakery(2), base=LinearRegression(), scenarios=40)
    scenarios = planner.fit(features, 50 + 10 * features + swing * [1, -1]).scenarios(features[:3])
    assert scenarios.shape == (3, 40, 2) and planner.scenarios(features[0]).shape[-2:] == (40, 2)
    assert max(np.corrcoef(each.T)[0, 1] for each in scenarios) < -0.9
    assert planner.decide(features[:3]) == pytest.approx(planner.problem.decide_on(scenarios))


def test_the_forest_is_chosen_where_the_spread_depends_on_the_features():
    random = np.random.default_rng(0)
    features = random.integers(2, size=(600, 1))
    demand = 100 + np.where(features, 25, 0.5) * random.normal(size=features.shape)
    planner = spo.ScenarioPlanner(bakery(), base=DummyRegressor()).fit(features, demand.clip(0))
    assert "half" not in planner.method_ and "forest" in planner.method_
    assert planner.decide([[0], [1]])[:, 0] == pytest.approx([100.6, 132], abs=6)


def test_risk_gives_up_some_mean_for_the_worst_tenth():
    random, problem = np.random.default_rng(0), bakery()
    features, demand = np.zeros((600, 1)), random.lognormal(3, 0.7, (600, 1))
    models = {"mean": spo.ScenarioPlanner(problem), "careful": spo.ScenarioPlanner(problem, risk=0.9)}
    table = spo.backtest(problem, models, features, demand, cv=[(range(300), range(300, 600))]).to_pandas(full=True)
    assert table.value["careful"] > table.value["mean"] and table.worst_tenth["careful"] < table.worst_tenth["mean"]


def test_the_number_of_scenarios_is_a_parameter_beside_the_method():
    planner = clone(spo.ScenarioPlanner(bakery(), scenarios=7))
    assert planner.get_params()["scenarios"] == 7 and "scenarios=7" in repr(planner)
    assert planner.set_params(scenarios=5).fit(*days(30)).scenarios(days(2)[0]).shape == (2, 5, 1)


@BOTH
def test_one_weekday_stands_out_among_few_samples_in_whatever_type_it_comes(kind):
    random = np.random.default_rng(0)
    features = pd.DataFrame({"day": pd.Categorical(np.arange(210) % 7), "warmth": random.normal(size=210)})
    model = kind(bakery()).fit(features, np.where(features.day == 5, 200, 40) + random.normal(size=210))
    as_floats = features.iloc[4:6].astype(float)
    for week in (features.iloc[4:6], as_floats, as_floats.to_dict("list"), as_floats.to_dict("records")):
        assert np.asarray(model.decide(week))[:, 0] == pytest.approx([41, 201], abs=4)
    for day in (features.iloc[5], {"day": 5, "warmth": pd.NA}):
        assert np.asarray(model.decide(day))[0] == pytest.approx(201, abs=4)
    assert model.decide(features.iloc[:0]).shape == (0, 3)


@BOTH
def test_a_polars_frame_may_hold_text_and_gaps(kind):
    polars, (features, demand) = pytest.importorskip("polars"), days(60)
    frame = polars.DataFrame(features.to_dict("list"), nan_to_null=True).fill_nan(None)
    expected = kind(bakery()).fit(features, demand).decide(features)
    assert np.asarray(kind(bakery()).fit(frame, demand).decide(frame)) == pytest.approx(expected.to_numpy())


def test_a_base_with_categories_takes_one_day_as_a_dict():
    features, demand = days(100)
    base = HistGradientBoostingRegressor(max_iter=10, categorical_features="from_dtype")
    planner = spo.ScenarioPlanner(bakery(), base=base).fit(features := features.astype({"day": "category"}), demand)
    assert planner.decide(features.iloc[0].to_dict()) == pytest.approx(planner.decide(features).iloc[0].to_numpy())


@BOTH
@pytest.mark.parametrize("form", ["array", "by name", "by cost"])
def test_a_backtest_passes_on_gaps_and_categories(kind, form):
    table, demand = days(90)
    features = {
        "array": table[["warmth"]],
        "by name": table,
        "by cost": pd.concat({"rye": table}, axis=1, names=["cost", "feature"]),
    }[form]

    def part(rows):
        some = features.iloc[rows]
        return some.to_numpy() if form == "array" else {"demand": some} if form == "by name" else some

    model = kind(bakery()).fit(part(slice(60)), demand[:60])
    found = spo.backtest(model.problem, {"it": model}, part(slice(None)), demand, cv=[(range(60), range(60, 90))])
    assert found["it"].regret == pytest.approx(-model.score(part(slice(60, None)), demand[60:]))


def test_trees_serve_every_training_sample_under_a_hard_row():
    random = np.random.default_rng(0)
    features = random.uniform(size=(150, 1))
    demand = 20 + 10 * features + random.normal(size=(150, 2))
    trees = spo.SPOBoostingRegressor(problem_of(must_serve(capacity=900))).fit(features, demand)
    assert (trees.decide(features)[:, :2] >= demand - 1e-9).all()
    assert (trees.predict(features) - demand).mean() < 5
    assert "new samples may still fail" in trees.notes_[0]


def test_trees_get_a_margin_where_one_plan_covers_several_entries():
    """An entry alone is seldom the largest, so the prices of its errors call for too low a quantile."""
    m, random = pyo.ConcreteModel(), np.random.default_rng(0)
    m.calls, m.staff = pyo.Param(range(6), mutable=True), pyo.Var(bounds=(0, 99))
    m.missed = pyo.Var(range(6), within=pyo.NonNegativeReals)
    m.seen = pyo.Constraint(range(6), rule=lambda m, t: m.staff + m.missed[t] >= m.calls[t])
    m.cost = pyo.Objective(expr=m.staff + 2 * sum(m.missed.values()))
    problem, calls = spo.Problem(m, uncertain=m.calls, commit=[m.staff]), random.normal(30, 5, (300, 6))
    trees, best = spo.SPOBoostingRegressor(problem).fit(np.zeros((300, 1)), calls), problem.decide_on(calls)
    assert problem.value(trees.decide([0]), calls).mean() < 1.005 * problem.value(best, calls).mean()
    assert "safety margin" in trees.method_


def test_scenarios_remember_their_labels():
    planner = spo.ScenarioPlanner(bakery(2)).fit(np.zeros((20, 1)), np.tile([10.0, 50.0], (20, 1)))
    other = bakery(2, kinds=["spelt", "rye"])
    assert other.decide_on(planner.scenarios([[0], [0]]))[:, :2] == pytest.approx(np.tile([50, 10], (2, 1)))
