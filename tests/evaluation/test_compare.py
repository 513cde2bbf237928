import importlib
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import pyomo_spo as spo

QUICK = ["two-stage", "exact"]


@pytest.fixture(scope="module")
def problem():
    m = spo.library.classification(3)
    return spo.Problem(m, cost=m.cost)


@pytest.fixture(scope="module")
def data():
    """Costs that one feature cannot explain, so that every linear predictor has regret."""
    rng = np.random.default_rng(0)
    return spo.library.Dataset(*(rng.normal(size=shape) for shape in [(10, 1), (10, 3), (30, 1), (30, 3)]))


@pytest.fixture(scope="module")
def table(problem, data):
    others = {"tree": DecisionTreeRegressor(random_state=0).fit(*data[:2]), "ols": LinearRegression().fit(*data[:2])}
    return spo.compare(problem, *data[:2], test=data[2:], others=others, methods=QUICK)


@pytest.fixture
def fits(monkeypatch):
    """The options of every fit that compare makes."""
    calls = []

    def recording(*arguments, **options):
        calls.append(options)
        return spo.fit(*arguments, **options)

    monkeypatch.setattr(importlib.import_module("pyomo_spo.evaluation.compare"), "fit", recording)
    return calls


def test_every_method_runs_and_exact_starts_from_the_best(problem, data, fits):
    table = spo.compare(problem, *data[:2], time_limit=1.5)
    *baselines, exact = table.results.values()
    assert list(table) == ["two-stage", "spo+", "qptl", "intopt", "exact"]
    best = min(baselines, key=lambda result: result.regret)
    assert fits[-1]["start"] is best.predictor
    assert exact.regret <= best.regret
    assert fits[0]["time_limit"] <= 1.5 / 7
    assert table["exact"].test_regret is None


def test_without_time_exact_is_still_above_no_baseline(problem, data):
    table = spo.compare(problem, *data[:2], methods=["exact", "spo+", "two-stage"], time_limit=0)
    assert list(table)[-1] == "exact"
    assert table["exact"].train_regret == min(row.train_regret for row in table.values())


def test_a_baseline_that_the_model_is_too_large_for_is_skipped():
    m = spo.library.classification(4000)
    problem, data = spo.Problem(m, cost=m.cost), (np.zeros((2, 0)), np.random.default_rng(0).normal(size=(2, 4000)))
    table = spo.compare(problem, *data, methods=["qptl", "two-stage"])
    assert list(table) == ["two-stage"]
    assert "qptl was skipped. The model has" in str(table)
    with pytest.raises(spo.SPOError, match="The model has"):
        spo.compare(problem, *data, methods=["qptl", "intopt"])


def test_the_figures_are_those_of_the_predictors(table, problem, data):
    assert table["exact"].status == "optimal"
    assert table.lower_bound == table.results["exact"].lower_bound > 0
    for name, result in table.results.items():
        train, test = (problem.regret(result.predictor.predict(x), c).mean() for x, c in (data[:2], data[2:]))
        assert (table[name].train_regret, table[name]["test_regret"]) == pytest.approx((train, test))
        assert table[name].above_bound == pytest.approx(train - table.lower_bound, abs=1e-8)
        assert table[name].gap == pytest.approx(1 - table.lower_bound / train, abs=1e-8)
    assert table["ols"].test_regret == pytest.approx(table["two-stage"].test_regret)


def test_a_nonlinear_model_may_beat_the_bound(table):
    assert table["tree"].train_regret == 0
    assert (table["tree"].above_bound, table["tree"].gap) == (-table.lower_bound, -math.inf)
    assert "tree beats the bound" in str(table)
    assert "ols beats" not in str(table)


def test_the_table_prints_converts_and_pickles(table):
    header, *lines = str(table).splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["two-stage", "exact", "tree", "ols"]
    assert {line.rindex(" ") for line in lines[:4]} == {header.rindex(" ")}
    frame = table.to_pandas()
    assert frame.loc["exact", "test_regret"] == table["exact"].test_regret
    assert frame["seconds"].isna().tolist() == [False, False, True, True]
    assert str(pickle.loads(pickle.dumps(table))) == str(table)
    with pytest.raises(KeyError, match="'two-stage', 'exact'"):
        table["spo"]
    with pytest.raises(KeyError, match="train_regret"):
        table["exact"]["regret"]


def test_models_in_a_list_are_named_by_their_class(problem, data, table):
    models = [LinearRegression().fit(*data[:2]), LinearRegression().fit(*data[2:]), table.results["exact"].predictor]
    found = spo.compare(problem, *data[:2], others=models, methods="two-stage")
    assert list(found) == ["two-stage", "LinearRegression 1", "LinearRegression 2", "Predictor"]
    assert found["Predictor"].train_regret == pytest.approx(table["exact"].train_regret)
    assert found.lower_bound == 0


def test_scikit_learn_gets_features_per_cost_as_it_was_fitted_on_them():
    m = spo.library.energy_scheduling()
    problem, (features, prices, *_) = spo.Problem(m, cost=m.price), spo.library.energy_data(6, test_samples=0)
    others = {
        "by slot": LinearRegression().fit(features.reshape(-1, 4), prices.ravel()),
        "by day": LinearRegression().fit(features.reshape(6, -1), prices),
    }
    table = spo.compare(problem, features, prices, others=others, methods=["two-stage"])
    assert table["by slot"].train_regret == pytest.approx(table["two-stage"].train_regret)
    assert table["by day"].train_regret == 0 < table["by slot"].train_regret


def test_test_columns_are_matched_by_label(problem, data, table):
    features, observed, test_features, test_observed = map(pd.DataFrame, data)
    test = test_features, test_observed.iloc[:, ::-1]
    found = spo.compare(problem, features, observed, test=test, methods=["two-stage"])
    assert found["two-stage"].test_regret == pytest.approx(table["two-stage"].test_regret)


def test_each_split_has_its_own_given_data():
    m = spo.library.transport(plants=2, markets=2)
    problem = spo.Problem(m, cost=m.cost, given=[m.demand])
    data, given, test_given = spo.library.transport_data(8, plants=2, markets=2, features=1, test_samples=5)
    options = {"test": data[2:], "given": given, "methods": ["two-stage"]}
    table = spo.compare(problem, *data[:2], test_given=test_given, **options)
    predicted = table.results["two-stage"].predictor.predict(data.test_features)
    expected = problem.regret(predicted, data.test_observed, given=test_given).mean()
    assert table["two-stage"].test_regret == pytest.approx(expected)
    with pytest.raises(spo.SPOError, match="test_given"):
        spo.compare(problem, *data[:2], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["two-stage", "spo"]}, "'spo'"),
        ({"methods": []}, "empty"),
        ({"time_limit": -1}, "time_limit"),
        ({"test": np.ones((2, 1))}, "pair"),
        ({"test": (np.ones((4, 2)), np.ones((4, 3)))}, "test data.*shape"),
        ({"test": (np.ones((4, 1)), np.ones((5, 3)))}, "test data.*rows"),
        ({"test": (np.ones((0, 1)), np.ones((0, 3)))}, "no rows"),
        ({"test": (np.ones((4, 1)), np.full((4, 3), np.nan))}, "test data.*nan"),
        ({"test_given": {"demand": [1]}}, "test_given"),
        ({"others": LinearRegression()}, "list of models"),
        ({"others": {"mine": object()}}, "without predict"),
        ({"others": {"exact": LinearRegression()}}, "name 'exact'"),
        ({"others": {"mine": LinearRegression()}}, "mine.*NotFittedError"),
        ({"others": {"mine": LinearRegression().fit([[0], [1]], [0, 1])}}, "mine.*3 columns"),
    ],
)
def test_bad_input_is_refused_before_any_training(problem, data, fits, options, message):
    with pytest.raises(spo.SPOError, match=message):
        spo.compare(problem, *data[:2], **options)
    assert fits == []
