"""Training an end value with the forecast, deploying it, and judging it in the closed loop."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from any_number import solve
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit

import pyomo_spo as spo
from pyomo_spo.evaluation.interval import reaches


def store(kept=1.0):
    m = pyo.ConcreteModel()
    m.price, m.initial = pyo.Param(mutable=True), pyo.Param(mutable=True, initialize=0.0)
    m.trade, m.level = pyo.Var(bounds=(-1, 1)), pyo.Var(bounds=(0, 3))
    m.balance = pyo.Constraint(expr=m.level == m.initial + m.trade)
    m.profit = pyo.Objective(expr=-m.price * m.trade, sense=pyo.maximize)
    return m, spo.Problem(m, cost=m.price, carry=[(m.initial, kept * m.level)])


def market(count, seed=0):
    """Three cheap days and three dear ones, around a level that moves."""
    random, index = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=count)
    level = 40 + 15 * np.sin(np.arange(count) / 25)
    forecast = level * np.where(np.arange(count) % 6 < 3, 0.7, 1.3)
    features = {"price": pd.DataFrame({"forecast": forecast}, index), "initial": pd.DataFrame({"level": level}, index)}
    return features, pd.Series(forecast + random.normal(size=count), index)


def part(data, rows):
    return {name: table.iloc[rows] for name, table in data[0].items()}, data[1].iloc[rows]


DATA = market(150)
TRAIN, TEST = part(DATA, slice(90)), part(DATA, slice(90, None))


def run(problem, model, features, observed):
    return problem.simulate(model.predict(features), observed, end_value=model.end_value(features))


@pytest.fixture(scope="module")
def fitted():
    return spo.SPORegressor(store()[1]).fit(*TRAIN)


def test_the_estimator_nears_foresight_where_the_model_as_written_earns_nothing(fitted):
    problem = fitted.problem
    learned, written = run(problem, fitted, *TEST), problem.simulate(fitted.predict(TEST[0]), TEST[1])
    assert written.values.mean() == 0 and learned.regret < 0.1 * written.regret
    assert fitted.score(*TEST) == pytest.approx(-learned.regret)
    assert fitted.cv_regret_[fitted.method_] < 0.3 * fitted.cv_regret_["the model as written"]
    assert (np.diff(fitted.end_value(TEST[0]).slopes) <= 0).all()


def test_deployment_gives_the_plans_of_the_run(fitted, tmp_path):
    (m, problem), expected = store(), run(fitted.problem, fitted, *TEST)
    fitted.predictor_.save(tmp_path / "p.json")
    loaded, restored = spo.load(tmp_path / "p.json"), pickle.loads(pickle.dumps(fitted))
    assert loaded.training == fitted.predictor_.training and set(loaded.training["ranges"]) == {"forecast", "initial"}
    for n in range(1, 7):
        today, given = (
            {name: table.iloc[n] for name, table in TEST[0].items()},
            {"initial": expected.states.iloc[n - 1, 0]},
        )
        assert restored.decide(today, given=given).tolist() == pytest.approx(expected.plans.iloc[n].tolist())
        problem.set_costs(m, loaded.predict(today), given=given)
        problem.set_end_value(m, loaded.end_value(today))
        solve(m)
        assert m.trade.value == pytest.approx(expected.plans["trade"].iloc[n])
    with pytest.raises(spo.SPOError, match="lacks 'initial'"):
        loaded.end_value({"price": TEST[0]["price"]})


def test_without_a_family_the_end_value_comes_from_the_other_features():
    problem, (train, test) = store()[1], ((pd.concat(list(X.values()), axis=1), y) for X, y in (TRAIN, TEST))
    assert run(problem, spo.SPORegressor(problem, cv=TimeSeriesSplit(2)).fit(*train), *test).values.mean() > 5


def test_on_top_of_a_base():
    problem = store()[1]
    estimator = spo.SPORegressor(problem, base=LinearRegression()).fit(*TRAIN)
    assert run(problem, estimator, *TEST).values.mean() > 5
    assert estimator.predictor_.predict(estimator.layer_features(TEST[0])).equals(estimator.predict(TEST[0]))


def test_a_state_that_is_worth_nothing_costs_nothing():
    problem = store(kept=0.0)[1]
    estimator = spo.SPORegressor(problem).fit(*TRAIN)
    assert estimator.shares_ == {"the model as written": 1.0} and run(problem, estimator, *TEST).regret == 0


def test_fit_reports_the_regret_of_its_run():
    problem = store()[1]
    plain, exact = (spo.fit(problem, *TRAIN, method=method) for method in ("two-stage", "exact"))
    for result in (plain, exact):
        assert result.regret == pytest.approx(run(problem, result.predictor, *TRAIN).regret, abs=1e-9)
    assert (plain.status, exact.status, exact.lower_bound) == (
        "approximate",
        "stalled" if exact.regret else "optimal",
        0,
    )
    assert exact.regret < 0.1 * plain.regret
    assert spo.fit(problem, *TRAIN, start=exact.predictor, time_limit=0.5).regret <= exact.regret + 1e-9
    assert spo.fit(problem, *TRAIN, time_limit=0).regret == pytest.approx(plain.regret)


def test_several_stocks_with_one_delivery():
    m, random = spo.library.stockroom(["a", "b"]), np.random.default_rng(0)
    problem = spo.Problem(m, uncertain=m.demand, commit=[m.order, m.delivered], carry=[(m.stock, m.kept)])
    features = random.uniform(size=(160, 1))
    demand = random.poisson([4, 8] * (1 + features)).astype(float)
    estimator = spo.SPORegressor(problem, time_limit=6).fit(features[:100], demand[:100])
    written = problem.simulate(
        LinearRegression().fit(features[:100], demand[:100]).predict(features[100:]), demand[100:]
    )
    assert run(problem, estimator, features[100:], demand[100:]).values.mean() < 0.95 * written.values.mean()


class BuyBelowTheLevel:
    def fit(self, features, observed):
        return self

    def decide(self, features, given):
        initial = np.ravel(given["initial"])
        wanted = np.sign(features["initial"]["level"] - features["price"]["forecast"]).to_numpy()
        level = np.clip(initial + wanted, 0, 3)
        return np.c_[level - initial, level]


def test_a_backtest_runs_on_across_its_folds(fitted):
    problem, (features, prices) = fitted.problem, DATA
    folds = [(np.arange(start), np.arange(start, end)) for start, end in ((91, 120), (120, 150))]
    later = part(DATA, slice(91, None))
    expected = run(problem, fitted, *later)
    models = {
        "plain": LinearRegression(),
        "fitted": fitted.predictor_,
        "plans": spo.Plans(expected.plans),
        "rule": BuyBelowTheLevel(),
        "new": spo.SPORegressor(problem),
    }
    table = spo.backtest(problem, models, features, prices, cv=folds)
    assert table["plain"].value == 0
    for name in ("fitted", "plans"):
        assert table[name].values == pytest.approx(expected.values.to_numpy())
        assert table[name].regret == pytest.approx(expected.regret)
    levels = np.r_[0, table["rule"].states["initial"]]
    assert table["rule"].values == pytest.approx(-np.diff(levels) * later[1].to_numpy()) and levels.max() == 3
    assert table["new"].interval[0] > 0
    assert table.changes("new")["gain"].sum() == pytest.approx(table["new"].gain)
    pytest.importorskip("matplotlib").use("agg")
    assert spo.plot.states(table).lines[-1].get_ydata() == pytest.approx(table.foresight["initial"].to_numpy())


def test_compare_in_the_closed_loop():
    problem = store()[1]
    table = spo.compare(problem, *TRAIN, test=TEST, methods=["two-stage", "exact"], time_limit=4)
    for name, result in table.results.items():
        assert table[name].test_regret == pytest.approx(run(problem, result.predictor, *TEST).regret)
    assert table["exact"].test_regret < table["two-stage"].test_regret


def test_the_interval_allows_for_money_that_the_state_moves_between_samples():
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        worth = np.zeros(201)
        for n, shock in enumerate(random.normal(size=200)):
            worth[n + 1] = 0.9 * worth[n] + 10 * shock
        gains = random.normal(size=200) + np.diff(worth)
        below, above = reaches(gains)
        covered += gains.mean() - below <= 0 <= gains.mean() + above
    assert covered >= 0.93 * 400


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, p: spo.SPORegressor(p, cv=KFold(3, shuffle=True)).fit(*TRAIN), "shuffled folds"),
        (lambda m, p: spo.backtest(p, {"a": LinearRegression()}, *TRAIN, cv=KFold(3)), "shuffled folds"),
        (lambda m, p: spo.SPORegressor(p).fit(*TRAIN, sample_weight=np.ones(90)), "sample_weight"),
        (lambda m, p: spo.fit(p, *TRAIN, max_features=1), "max_features"),
        (lambda m, p: spo.fit(p, *part(TRAIN, slice(None, None, -1))), "not in order"),
        (
            lambda m, p: spo.generalization_bound(p, spo.fit(p, *TRAIN, time_limit=0), *TEST, kind="holdout", omega=9),
            "generalisation bounds",
        ),
        (
            lambda m, p: pyo.TransformationFactory("spo.exact").create_using(
                m, problem=p, features=TRAIN[0], observed=TRAIN[1]
            ),
            "formulations",
        ),
    ],
)
def test_what_needs_independent_samples_is_refused_by_name(call, words):
    with pytest.raises(spo.SPOError, match=words):
        call(*store())


@pytest.mark.parametrize("kind", [spo.SPOBoostingRegressor, spo.ScenarioPlanner])
def test_a_gap_counts_as_its_mean_in_the_end_value(kind):
    features = pd.concat(TRAIN[0].values(), axis=1)
    model, day = kind(store()[1]).fit(features, TRAIN[1]), features.iloc[0].to_dict()
    slopes = model.end_value(day | {"level": features.level.mean()}).slopes
    assert slopes.any() and model.end_value(day | {"level": np.nan}).slopes == pytest.approx(slopes)


@pytest.mark.parametrize("kind", [spo.SPOBoostingRegressor, spo.ScenarioPlanner])
def test_without_time_for_an_end_value_it_warns(kind):
    with pytest.warns(UserWarning) as caught:
        kind(store()[1], time_limit=0).fit(*TRAIN)
    assert any("to learn an end value" in str(warning.message) for warning in caught)


def test_an_infeasible_plan_is_a_failure_and_a_rounded_one_is_not():
    problem, plans = store()[1], pd.DataFrame({"trade": 1.0, "level": np.arange(1, 61)}, TEST[1].index)
    assert problem.value([1, 3], 10, given={"initial": 2 + 1e-8}) == pytest.approx(-10)
    with pytest.raises(spo.SPOError, match="balance"):
        problem.value([1, 1], 10, given={"initial": 2})
    with pytest.warns(UserWarning, match="fails on"):
        table = spo.backtest(problem, {"plans": spo.Plans(plans.clip(upper=3))}, *TEST, cv=[([], range(60))])
    assert table["plans"].failures[0] == 3


def test_the_end_value_of_a_rule_guides_its_recourse():
    m = store()[0]
    m.bid = pyo.Var(bounds=(0, 0))
    m.profit.expr += m.bid
    problem = spo.Problem(m, cost=m.price, commit=[m.bid], carry=[(m.initial, m.level)])
    worth = spo.EndValue(["initial"], [[0, 3]], [[40]])

    class Rule:
        def fit(self, features, observed):
            pass

        def end_value(self, features):
            return worth

        def decide(self, features):
            return pd.DataFrame({"bid": [0.0]})

    value = spo.backtest(problem, {"rule": Rule()}, *DATA, cv=[(range(90), range(90, 150))])["rule"].value
    assert value == pytest.approx(problem.simulate(TEST[1], TEST[1], end_value=worth).values.mean()) != 0


def test_a_named_expression_outlasts_the_end_value():
    m = store()[0]
    m.fees = pyo.Expression(expr=0 * m.trade)
    m.profit.expr -= m.fees
    problem = spo.Problem(m, cost=m.price, carry=[(m.initial, m.level)])
    for worth in (spo.EndValue(["initial"], [[0, 3]], [[40]]), None):
        problem.set_end_value(m, worth)
    m.price, m.trade.value, m.fees.expr = 2, 1, 5 * m.trade
    assert pyo.value(m.profit) == -7


def test_days_without_any_trade_are_not_taken_for_failures():
    """Their quick solves leave values such as 1e-32 in a plan that is otherwise all 0."""
    m, random = spo.library.long_storage(), np.random.default_rng(0)
    problem = spo.Problem(m, cost=m.price, carry=[(m.initial, m.charge[23])])
    prices = 30 + random.normal(size=(200, 24)).cumsum(axis=1) * random.uniform(size=(200, 1))
    assert spo.fit(problem, prices, prices, method="two-stage").predictor.coef == pytest.approx(np.eye(24), abs=1e-11)
