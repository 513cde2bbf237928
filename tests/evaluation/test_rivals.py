"""A backtest against what the user runs today, and what it says. The values come from loops by hand."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from two_stage import must_serve, newsvendor, problem_of

import pyomo_spo as spo

PRICES, COSTS, ROOM = np.array([5.0, 4.0]), np.array([2.0, 1.5]), 60
RANDOM, INDEX = np.random.default_rng(0), pd.date_range("2024-01-01", periods=120)
FEATURES = pd.DataFrame({"sun": RANDOM.uniform(size=120)}, INDEX)
DEMAND = pd.DataFrame(RANDOM.poisson(15 + 10 * FEATURES.to_numpy(), (120, 2)).astype(float), INDEX)
FORECAST = DEMAND + RANDOM.uniform(-4, 4, (120, 2))
LATER = [(np.arange(60), np.arange(60, 120))]


@pytest.fixture(scope="module")
def problem():
    return problem_of(newsvendor(PRICES.tolist(), COSTS.tolist(), capacity=90))


def profit(orders, rows=slice(60, None)):
    orders = np.asarray(orders)
    return np.minimum(orders, DEMAND.to_numpy()[rows]) @ PRICES - orders @ COSTS


def backtest(problem, models, **options):
    return spo.backtest(problem, models, FEATURES, DEMAND, **{"cv": LATER} | options)


class LastMean:
    def fit(self, features, observed):
        self.mean = observed.iloc[-7:].mean().to_numpy()

    def decide(self, features):
        return pd.DataFrame([self.mean] * len(features), columns=["order[0]", "order[1]"])


def test_forecasts_plans_predictors_and_planners_earn_what_a_loop_says(problem):
    predictor = spo.fit(problem, FEATURES[:60], DEMAND[:60], method="two-stage").predictor
    plans = pd.DataFrame({"order[1]": 18.0, "order[0]": 22.0}, INDEX)
    table = backtest(problem, {"forecast": FORECAST, "plans": spo.Plans(plans), "saved": predictor, "rule": LastMean()})
    orders = {
        "forecast": FORECAST[60:],
        "plans": [22, 18],
        "saved": predictor.predict(FEATURES[60:]),
        "rule": DEMAND[53:60].mean(),
    }
    for name, ordered in orders.items():
        assert table[name].values == pytest.approx(profit(ordered))
        assert table[name].regrets == pytest.approx(profit(DEMAND[60:]) - profit(ordered))
        assert table[name].plans.iloc[:, :2].to_numpy() == pytest.approx(np.broadcast_to(ordered, (60, 2)))
        assert table[name].worst_tenth == pytest.approx(np.sort(profit(ordered))[:6].mean())
        assert table.changes(name)["gain"].sum() == pytest.approx(table[name].gain)
    changes, more = table.changes("plans"), ([22, 18] - FORECAST[60:]).to_numpy()
    expected = [more.sum(axis=1).mean(), abs(more).sum(axis=1).mean(), -(more @ COSTS).mean()]
    assert changes.loc["order", ["difference", "moved", "gain"]].tolist() == pytest.approx(expected)
    assert table.to_pandas(full=True)["failures"].tolist() == [0] * 4

    pytest.importorskip("matplotlib").use("agg")
    order, _ = spo.plot.plans(table, "plans", sample="2024-03-05")
    assert [bar.get_height() for bar in order.patches] == pytest.approx([*FORECAST.loc["2024-03-05"], 22, 18])


FORMS = {
    "shuffled": FORECAST.sample(frac=1, random_state=0)[[1, 0]],
    "only the test": FORECAST[60:],
    "longer": pd.concat([FORECAST, FORECAST.shift(200, freq="D")]),
    "dates as text": FORECAST.set_axis(INDEX.strftime("%Y-%m-%d")),
    "gaps before the test": FORECAST[60:].reindex(INDEX),
    "array": FORECAST[60:].reindex(INDEX).to_numpy(),
    "list": FORECAST.to_numpy().tolist(),
    "by name": {"demand": FORECAST[::-1]},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_is_matched_by_label(problem, form):
    assert backtest(problem, {"f": FORMS[form]})["f"].values == pytest.approx(profit(FORECAST[60:]))


def test_tables_need_neither_features_nor_training_but_every_test_sample(problem):
    table = spo.backtest(problem, {"f": FORECAST}, None, DEMAND, cv=[([], range(120))])
    assert table["f"].values == pytest.approx(profit(FORECAST, slice(None)))
    with pytest.raises(spo.SPOError, match=r"no row for the test samples.*2024-04-29"):
        backtest(problem, {"f": FORECAST[:-1]})
    with pytest.raises(spo.SPOError, match="without training"):
        backtest(problem, {"f": LinearRegression()}, cv=[([], range(120))])


@pytest.mark.parametrize("form", [lambda table: table, np.asarray, lambda table: table.reset_index(drop=True)])
def test_a_predictor_is_refused_on_its_own_samples(problem, form, tmp_path):
    features, demand = form(FEATURES), form(DEMAND)
    spo.fit(problem, features[:70], demand[:70], method="two-stage").predictor.save(tmp_path / "p.json")
    models = {"saved": spo.load(tmp_path / "p.json")}
    with pytest.raises(spo.SPOError, match=r"trained on 10 of the test samples.*sample 69"):
        spo.backtest(problem, models, features, demand, cv=LATER)
    assert len(spo.backtest(problem, models, form(FEATURES[70:]), form(DEMAND[70:])).samples) == 40


def test_a_predictor_from_the_future_is_refused(problem):
    predictor = spo.fit(problem, FEATURES[90:], DEMAND[90:], method="two-stage").predictor
    with pytest.raises(spo.SPOError, match="or on later ones"):
        spo.backtest(problem, {"saved": predictor}, FEATURES[:80], DEMAND[:80])


def test_failures_are_counted_and_no_mean_hides_them():
    problem, short = problem_of(must_serve(capacity=80)), DEMAND + 2
    short.iloc[[70, 75]], short.iloc[80] = 1.0, 50.0
    with pytest.warns(UserWarning, match=r"'short'\] fails on 3 samples.*sample 70 .*2024-03-11.*serve"):
        table = backtest(problem, {"ample": DEMAND + 3, "short": short})
    row = table["short"]
    assert row.failures.tolist() == [70, 75, 80] and not len(table["ample"].failures)
    assert (row.value, row.regret, row.gain, row.interval) == (np.inf, np.inf, -np.inf, (-np.inf, np.inf))
    assert "failures" in str(table) and "On the 57 samples on which neither fails, it gains +3" in str(table)
    assert table.to_pandas()["failures"].tolist() == [0, 3]


@pytest.mark.parametrize("has_recourse", [False, True])
def test_plans_that_break_a_row_are_named(problem, has_recourse):
    m, plans = spo.library.classification(2), np.tile([1.0, 0.0], (120, 1))
    plans[65] = 50 if has_recourse else 1
    if has_recourse:
        plans = pd.DataFrame(plans, INDEX, problem.committed)
    with pytest.warns(UserWarning, match=r"sample 65.*(room|misses \w+)"):
        table = backtest(problem if has_recourse else spo.Problem(m, cost=m.cost), {"plans": spo.Plans(plans)})
    assert table["plans"].failures.tolist() == [65]


def test_compare_counts_the_failures_of_a_test():
    problem, test = problem_of(must_serve(capacity=900)), DEMAND[:20].copy()
    test.iloc[3] = 90.0
    with pytest.warns(UserWarning, match="two-stage fails on 1 samples"):
        table = spo.compare(problem, FEATURES[:20], DEMAND[:20], test=(FEATURES[:20], test), methods=["two-stage"])
    assert table["two-stage"].failures.tolist() == [3] and table["two-stage"].test_regret == np.inf
    assert "sample 3" in str(table) and table.to_pandas()["failures"].tolist() == [1]


def test_the_table_says_when_ties_decide():
    problem, demand = problem_of(newsvendor([5, 5], [2, 2], capacity=30)), DEMAND.to_numpy()[60:]
    table = backtest(problem, {"too much": DEMAND * 0 + 25, "scaled": DEMAND * 0 + 15})
    values = np.array([5 * np.minimum([first, 30 - first], demand).sum(axis=1) - 60 for first in range(5, 26)])
    row = table["too much"]
    assert row.value_range == pytest.approx((values.min(axis=0).mean(), values.max(axis=0).mean()))
    assert (row.tied, table["scaled"].tied) == (np.count_nonzero(np.ptp(values, axis=0)), 0)
    assert table["scaled"].interval[0] > 0 and "Ties decide how scaled compares with too much" in str(table)


def test_tied_costs_have_a_range_too():
    m, costs = spo.library.classification(2), DEMAND.to_numpy()[60:]
    table = backtest(spo.Problem(m, cost=m.cost), {"flat": DEMAND * 0 + 7, "true": DEMAND + np.array([0, 0.5])})
    assert table["flat"].value_range == pytest.approx((costs.min(axis=1).mean(), costs.max(axis=1).mean()))
    assert (table["flat"].tied, table["true"].tied) == (np.count_nonzero(np.ptp(costs, axis=1)), 0)


def test_the_prices_of_a_penalty_are_a_part_of_the_gain():
    problem = problem_of(must_serve(capacity=80), penalty={"serve": 9})
    table = backtest(problem, {"low": DEMAND - 1, "true": DEMAND})
    assert table.changes("true")["gain"].to_dict() == pytest.approx({"order": -3, "short": 0, "other terms": 18})


def test_a_rule_may_have_any_attributes(problem):
    rule = LastMean()
    rule.predictor, rule._record, rule._choice = LinearRegression(), None, None
    assert backtest(problem, {"rule": rule})["rule"].values == pytest.approx(profit(DEMAND[53:60].mean()))


@pytest.mark.parametrize("has_dates", [True, False])
def test_a_predictor_is_refused_on_samples_that_it_had_in_another_order(problem, has_dates):
    features = FEATURES.round(1) if has_dates else FEATURES.assign(rain=np.sin(np.arange(120) + 0.5))
    tables = [table if has_dates else table.to_numpy() for table in (features, DEMAND)]
    rows = np.r_[0, np.random.default_rng(0).permutation(np.arange(2, 120))[:80], 1]
    predictor = spo.fit(problem, *(table.take(rows, axis=0) for table in tables), method="two-stage").predictor
    with pytest.raises(spo.SPOError, match="was trained on"):
        spo.backtest(problem, {"saved": predictor}, *tables, cv=LATER)


def test_where_samples_cannot_be_told_apart_it_warns(problem):
    features, demand = np.zeros((120, 1)), np.ones((120, 2))
    predictor = spo.fit(problem, features, demand, method="two-stage").predictor
    with pytest.warns(UserWarning, match="does not say what it was trained on"):
        spo.backtest(problem, {"saved": predictor}, features, demand)


@pytest.mark.parametrize(
    "trained",
    [
        lambda problem, *data: spo.fit(problem, *data, method="two-stage"),
        lambda problem, *data: spo.SPORegressor(problem, cv=2).fit(*data),
        lambda problem, *data: spo.SPORegressor(problem, base=LinearRegression(), cv=2).fit(*data),
    ],
    ids=["a result", "an estimator", "on a base"],
)
def test_compare_refuses_a_model_that_has_had_the_test(problem, trained):
    history, test = (FEATURES[:90], DEMAND[:90]), (FEATURES[90:], DEMAND[90:])
    compare = partial(spo.compare, problem, *history, test=test, methods=["two-stage"])
    with pytest.raises(spo.SPOError, match="trained on 30 of the test samples"):
        compare(others={"saved": trained(problem, FEATURES, DEMAND)})
    assert compare(others={"saved": trained(problem, *history)})["saved"].test_regret > 0


def test_the_plans_of_one_committed_variable_may_be_a_series():
    m = newsvendor([5.0], [2.0])
    table = spo.backtest(problem_of(m), {"plans": spo.Plans(DEMAND[0] - 1)}, None, DEMAND[[0]], cv=LATER)
    assert table["plans"].regrets == pytest.approx(np.full(60, 3))
