"""What a predictor shows and remembers, and that it survives being written down."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import pyomo_spo as spo

FIXTURES, RANDOM = Path(__file__).parents[1] / "fixtures", np.random.default_rng(0)
FEATURES = pd.DataFrame(
    {"euros": np.linspace(20, 50, 30), "flag": np.arange(30) % 2, "year": 2024}, pd.date_range("2024-01-01", periods=30)
)
COSTS = pd.DataFrame(RANDOM.uniform(size=(30, 3)), FEATURES.index)


@pytest.fixture(scope="module")
def problem():
    m = spo.library.classification(3)
    return spo.Problem(m, cost=m.cost)


@pytest.fixture(scope="module")
def result(problem):
    return spo.fit(problem, FEATURES, COSTS, method="two-stage")


def test_the_record_is_saved(problem, result, tmp_path):
    training = result.predictor.training
    assert (training["samples"], training["first"][:10], training["last"][:10]) == (30, "2024-01-01", "2024-01-30")
    assert training["regret"] == problem.regret(result.predictor.predict(FEATURES), COSTS).mean()
    assert training["ranges"] == {"euros": (20, 50), "flag": (0, 1), "year": (2024, 2024)}
    result.predictor.save(tmp_path / "p.json")
    assert (
        spo.load(tmp_path / "p.json").training == training
        and json.loads((tmp_path / "p.json").read_text())["version"] == 3
    )


def test_the_fingerprint_follows_the_model():
    def fingerprint(capacity):
        m = spo.library.knapsack([1, 2, 3], capacity)
        return spo.fit(spo.Problem(m, cost=m.value), FEATURES, COSTS, method="two-stage").predictor.training["model"]

    assert fingerprint(3) == fingerprint(3) != fingerprint(4)


def test_the_files_of_each_version():
    assert [spo.load(FIXTURES / f"predictor_v{version}.json").training for version in (1, 2)] == [None, None]
    predictor, features = spo.load(FIXTURES / "predictor_v3.json"), {"price": [[[30.0]] * 24], "initial": [[40.0]]}
    answers = json.loads((FIXTURES / "predictor_v3_answers.json").read_text())
    assert predictor.predict(features) == pytest.approx(np.array(answers["predicted"]))
    assert predictor.end_value(features).slopes == pytest.approx(np.array(answers["slopes"]))
    assert predictor.training["samples"] == 20


@pytest.mark.parametrize("base", [None, Ridge()], ids=str)
def test_cents_for_euros_are_named(problem, base):
    estimator = spo.SPORegressor(problem, base=base, cv=2).fit(FEATURES, COSTS)
    with pytest.warns(UserWarning, match=r"feature 'euros' is 5000 \(was 20 to 50\)\. "):
        estimator.predict(FEATURES.assign(euros=100 * FEATURES["euros"]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "np.find_common_type is deprecated")  # pandas 2.0 causes it.
        estimator.predict(FEATURES.assign(euros=79.0, flag=3, year=2030))
    assert estimator.predictor_.training["samples"] == 30


def test_the_weights_are_shown_with_their_labels(problem, result):
    frame = result.predictor.to_pandas()
    assert list(frame.columns) == [*FEATURES, "intercept"] and list(frame.index) == problem.costs
    assert FEATURES.assign(intercept=1).to_numpy() @ frame.T.to_numpy() == pytest.approx(
        result.predictor.predict(FEATURES).to_numpy()
    )
    assert "euros" in repr(result.predictor) and f"{frame.loc[2, 'intercept']:.4g}" in repr(result.predictor)
    shared = spo.fit(problem, RANDOM.normal(size=(30, 3, 20)), COSTS, method="two-stage").predictor
    assert shared.to_pandas().shape == (1, 21) and "to_pandas()" in repr(shared)
    families = spo.load(FIXTURES / "predictor_v2.json")
    assert set(families.to_pandas().index.get_level_values(0)) == set(families.families)


@pytest.mark.parametrize("route", ["table", "diagram"])
def test_the_margin_is_the_move_at_which_a_worse_decision_ties(route):
    m, data = spo.library.grid_shortest_path(), spo.library.grid_data(60, degree=4, test_samples=0)
    problem = spo.Problem(m, cost=m.cost, route=route)
    result = spo.fit(problem, data.features, data.observed, method="two-stage")
    forecasts = np.asarray(result.predictor.predict(data.features))
    against = 2 * np.asarray(problem.decide(forecasts)) - 1
    just_inside, just_outside = (
        problem.regret(forecasts + share * result.margin * against, data.observed) for share in (0.99, 1.01)
    )
    regrets = problem.regret(forecasts, data.observed)
    assert (just_inside <= regrets + 1e-12).all() and (just_outside > regrets).any()
    assert "margin" in str(result) and result.predictor.training["margin"] == result.margin


def test_the_optimum_of_a_noiseless_grid_survives_rounding():
    m, data = spo.library.grid_shortest_path(), spo.library.grid_data(200, degree=10, test_samples=0)
    problem = spo.Problem(m, cost=m.cost)
    result = spo.fit(problem, data.features, data.observed)
    forecasts = np.asarray(result.predictor.predict(data.features))
    for written in (forecasts.astype(np.float32), forecasts.round(4)):
        assert problem.regret(written, data.observed).mean() == pytest.approx(result.regret)
    assert result.status == "optimal" and forecasts.min() >= 0
