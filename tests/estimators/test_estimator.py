"""SPORegressor and regret_scorer, as scikit-learn uses them."""

import pickle
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from brute_force import choice_of
from helpers import choice, task_of
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyomo_spo as spo
from pyomo_spo.estimators import candidates
from pyomo_spo.estimators.power_law import head_start, invented_task
from pyomo_spo.estimators.shares import shares_of


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 2))
    return features, np.exp(features @ rng.normal(size=(2, 3))) + rng.uniform(size=(30, 3))


def mean_regret(predicted, observed):
    return np.mean(list(map(choice_of(3).regret, predicted, observed)))


def test_it_says_what_it_picked_and_scores_by_regret(problem, data):
    features, observed = data
    # Only a fit that the clock never presses is repeatable, and a busy machine can pause for a second.
    fitted = spo.SPORegressor(problem, cv=TimeSeriesSplit(2), time_limit=3600).fit(features, observed)
    assert fitted.method_ in fitted.cv_regret_
    assert {"least squares", "SPO+", candidates.POWER_LAW} < set(fitted.cv_regret_)
    assert sum(fitted.shares_.values()) == pytest.approx(1) and fitted.notes_ == ()
    assert fitted.method_ in str(fitted) and "The forecast is" not in str(clone(fitted))
    held_out = [
        mean_regret(LinearRegression().fit(features[a], observed[a]).predict(features[b]), observed[b])
        for a, b in TimeSeriesSplit(2).split(features)
    ]
    assert fitted.cv_regret_["least squares"] == pytest.approx(np.mean(held_out))
    assert fitted.score(features, observed) == pytest.approx(-mean_regret(fitted.predict(features), observed))
    assert (fitted.decide(features).argmax(axis=1) == fitted.predict(features).argmin(axis=1)).all()
    assert (pickle.loads(pickle.dumps(fitted)).predict(features) == fitted.predict(features)).all()
    assert (clone(fitted).fit(features, observed).coef_ == fitted.coef_).all()


def test_where_no_candidate_clearly_wins_it_is_their_average(problem, data):
    features, observed = data[0], data[1] + 2 * np.random.default_rng(1).normal(size=(30, 3))
    fitted = spo.SPORegressor(problem, cv=2, warm_start=True, time_limit=3600).fit(features, observed)
    shares, method = fitted.shares_, fitted.method_
    assert len(shares) > 1 and f"a least squares fit ({shares['least squares']:.0%})" in method and "pull" not in method
    assert method in fitted.cv_regret_ and fitted.fit(features[1:], observed[1:]).shares_ == shares


def test_a_share_falls_with_the_standard_errors_that_a_candidate_is_behind():
    # The differences have a standard error of 0.1.
    best, noise = np.full(100, 5.0), np.tile([1.0, -1.0], 50)
    shares = shares_of({"near": 5.075 + noise, "best": best, "far": 6 + noise, "surely worse": best + 0.01})
    assert shares == pytest.approx({"best": np.e / (np.e + 1), "near": 1 / (np.e + 1)})
    assert shares_of({"best": best, "one disaster": best + 1e4 * (np.arange(100) == 0)}) == {"best": 1}
    assert shares_of({"best": best, "trusted": 5.15 + noise}, {"trusted": 1.5})["best"] == pytest.approx(0.5)


def test_the_power_law_is_trusted_as_far_as_it_explains_how_the_costs_differ(problem):
    rng = np.random.default_rng(0)
    features, noise = rng.normal(size=(2000, 3)), rng.normal(size=(2000, 3))

    def trust(hidden):
        return head_start(task_of(problem, features, np.exp(hidden)))

    assert trust(features + noise / 2) == pytest.approx(1 + np.log(5), abs=0.1)
    assert trust(features) == 4
    assert trust(9 * features[:, :1] + noise) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("route", ["table", "diagram", "selection", "oracle"])
def test_it_leaves_least_squares_where_that_decides_badly(route):
    """The first feature foretells rare, huge losses, which dominate the squared error. The second ranks the rest."""
    rng, model = np.random.default_rng(0), spo.library.knapsack([1] * 6, 2)
    features = rng.normal(size=(400, 6, 2))
    observed = 2 + features[..., 1] + 0.1 * rng.normal(size=(400, 6)) - 30 * (features[..., 0] > 1.8)
    problem = spo.Problem(model, cost=model.value, route=route)
    fitted = spo.SPORegressor(problem, cv=2, time_limit=3600).fit(features[:200], observed[:200])
    plain = spo.fit(problem, features[:200], observed[:200], method="two-stage").predictor
    ours, theirs = (problem.regret(own.predict(features[200:]), observed[200:]).mean() for own in (fitted, plain))
    assert ours < 0.9 * theirs


def test_a_milp_with_given_data_is_trained_on_decisions():
    model = spo.library.knapsack(range(3, 11), 20)
    model.room = pyo.Param(mutable=True, initialize=3)
    model.few = pyo.Constraint(expr=sum(next(model.component_objects(pyo.Var)).values()) <= model.room)
    problem, ours, plain = spo.Problem(model, cost=model.value, given=[model.room], route="oracle"), 0, 0
    for rng in map(np.random.default_rng, range(3)):
        features, room = rng.normal(size=(260, 1)), rng.uniform(2, 5, 260)
        observed = np.exp(features * rng.normal(0, 1.5, 8)) * rng.uniform(0.9, 1.1, (260, 8))
        train, test = ((features[a], observed[a], {"room": room[a]}) for a in (slice(60), slice(60, None)))
        fitted = spo.SPORegressor(problem, cv=2, time_limit=3600).fit(*train[:2], given=train[2])
        assert "least squares" not in fitted.shares_
        ours -= fitted.score(*test[:2], given=test[2])
        plain += problem.regret(LinearRegression().fit(*train[:2]).predict(test[0]), test[1], given=test[2]).mean()
    assert ours < 0.5 * plain


def test_invented_samples_follow_an_exact_power_law(problem, data):
    features = data[0]
    truth = np.array([[1.0, 0.5, -1.0], [0.3, -1.0, 0.2]])
    task = task_of(problem, features, (features @ truth + 9) ** 4, True)
    invented = invented_task(task, 4000, seed=0)
    assert invented.samples.observed == pytest.approx((invented.layout.features @ truth + 9) ** 4)
    assert np.cov(invented.layout.features.T) == pytest.approx(np.cov(features.T, bias=True), abs=0.08)


def test_in_a_pipeline_and_a_grid_search(problem, data):
    pipeline = make_pipeline(StandardScaler(), spo.SPORegressor(problem, cv=2))
    search = GridSearchCV(pipeline, {"sporegressor__intercept": [True, False]}, cv=2, error_score="raise").fit(*data)
    assert search.score(*data) == pytest.approx(-mean_regret(search.predict(data[0]), data[1]))


def test_the_scorer_follows_the_labels_of_the_table(problem, data):
    features, observed = data
    shuffled = pd.DataFrame(observed, columns=list("abc"))[list("cab")]
    scorer = spo.regret_scorer(problem)
    plain = cross_val_score(LinearRegression(), features, observed, scoring=scorer, cv=3)
    assert cross_val_score(LinearRegression(), features, shuffled, scoring=scorer, cv=3) == pytest.approx(plain)
    fitted = make_pipeline(StandardScaler(), spo.SPORegressor(problem, cv=2)).fit(features, shuffled)
    assert scorer(fitted, features, shuffled) == pytest.approx(
        -mean_regret(fitted.predict(features), shuffled.to_numpy())
    )


def test_every_candidate_keeps_the_bounds_and_a_warm_start_keeps_the_choice(problem, data):
    features, observed = data
    rolling = spo.SPORegressor(problem, cv=2, coef_bounds={0: (0, None)}, warm_start=True).fit(
        features[:20], observed[:20]
    )
    scores = rolling.cv_regret_
    for shares in [rolling.shares_, *[{name: 1.0} for name in scores if name != rolling.method_]]:
        rolling._choice = replace(rolling._choice, shares=shares)
        assert rolling.fit(features, observed).coef_[:, 0].min() >= 0
        assert (rolling.shares_, rolling.cv_regret_) == (shares, scores)


def test_held_out_regret_is_the_weighted_mean_of_the_samples_that_are_held_out(problem, data):
    (features, observed), weights = data, 0.9 ** np.arange(30)[::-1]
    fitted = spo.SPORegressor(problem, cv=TimeSeriesSplit(2)).fit(features, observed, sample_weight=weights)
    fits = [
        LinearRegression().fit(features[:n], observed[:n], weights[:n]).predict(features[n : n + 10]) for n in (10, 20)
    ]
    by_hand = np.average(problem.regret(np.vstack(fits), observed[10:]), weights=weights[10:])
    assert fitted.cv_regret_["least squares"] == pytest.approx(by_hand) and by_hand > 0


def test_samples_of_no_weight_take_no_fold_and_no_candidate_away(problem, data):
    (features, observed), weights = data, np.repeat([0.0, 1.0], 15)
    fitted = spo.SPORegressor(problem, cv=2).fit(features, observed * weights[:, None], sample_weight=weights)
    alone = spo.SPORegressor(problem, cv=2).fit(features[15:], observed[15:])
    assert fitted.cv_regret_["least squares"] == pytest.approx(alone.cv_regret_["least squares"])
    assert candidates.POWER_LAW in fitted.cv_regret_


def test_given_data_is_sliced_with_the_folds():
    model = spo.library.transport(plants=2, markets=2)
    problem = spo.Problem(model, cost=model.cost, given=[model.demand])
    (features, observed, _, _), given, _ = spo.library.transport_data(12, plants=2, markets=2, features=1, noise=0.9)
    fitted = spo.SPORegressor(problem, cv=2).fit(features, observed, given=given)
    halves = slice(6), slice(6, None)
    regrets = [
        problem.regret(
            LinearRegression().fit(features[a], observed[a]).predict(features[b]),
            observed[b],
            given={"demand": given["demand"][b]},
        )
        for a, b in (halves, halves[::-1])
    ]
    assert fitted.cv_regret_["least squares"] == pytest.approx(np.mean(regrets))
    assert np.mean(regrets) > 0


def test_on_a_model_too_large_to_list():
    model = spo.library.knapsack(range(1, 31), 100)
    problem, data = spo.Problem(model, cost=model.value), spo.library.knapsack_data(12, items=30, test_samples=0)
    fitted = spo.SPORegressor(problem, cv=2, time_limit=6).fit(data.features, data.observed)
    assert fitted.score(data.features, data.observed) == pytest.approx(
        -problem.regret(data.features @ fitted.coef_ + fitted.intercept_, data.observed).mean()
    )


def test_misuse_is_named(problem, data):
    with pytest.raises(NotFittedError, match="not fitted"):
        spo.SPORegressor(problem).predict(data[0])
    with pytest.raises(spo.SPOError, match="cannot split 30 samples"):
        spo.SPORegressor(problem, cv=31).fit(*data)
    with pytest.raises(spo.SPOError, match=r"spo\.Problem"):
        spo.regret_scorer(choice())


def test_the_weights_of_a_score_are_checked_against_its_rows(problem):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(6, 2)))
    observed = pd.DataFrame(rng.normal(size=(6, 3)), columns=problem.costs)
    fitted, weights = spo.SPORegressor(problem, cv=2).fit(features, observed), pd.Series(np.arange(6.0))
    regrets = problem.regret(fitted.predict(features), observed)
    assert fitted.score(features, observed, weights) == pytest.approx(-np.average(regrets, weights=weights))
    for faulty, words in ((weights[::-1], "disagree"), (weights - 1, "negative"), (0 * weights, "not all 0")):
        with pytest.raises(spo.SPOError, match=words):
            fitted.score(features, observed, faulty)


@pytest.mark.parametrize("time_limit", [0, np.inf])
def test_the_time_limit_may_be_zero_or_infinite_as_in_fit(problem, time_limit):
    rng = np.random.default_rng(0)
    features, observed = rng.normal(size=(6, 2)), rng.normal(size=(6, 3))
    with nullcontext() if time_limit else pytest.warns(UserWarning, match="left only least squares"):
        fitted = spo.SPORegressor(problem, cv=2, time_limit=time_limit).fit(features, observed)
    assert bool(fitted.cv_regret_) == bool(time_limit)
    if not time_limit:
        assert fitted.method_ == "The forecast is a least squares fit." and "nothing was trained on decisions" in str(
            fitted
        )
        assert fitted.predict(features) == pytest.approx(LinearRegression().fit(features, observed).predict(features))


def test_features_that_are_a_forecast_are_a_candidate():
    m, random = spo.library.classification(12), np.random.default_rng(0)
    forecast = random.uniform(1, 9, (260, 12))
    problem, observed = spo.Problem(m, cost=m.cost), forecast + random.normal(size=forecast.shape)
    fitted = spo.SPORegressor(problem).fit(forecast[:60], observed[:60])
    assert fitted.shares_["the features as they are"] > 0.5
    assert -fitted.score(forecast[60:], observed[60:]) < 1.1 * problem.regret(forecast[60:], observed[60:]).mean()
    assert "the features as they are" not in fitted.fit(forecast[:60, ::-1], observed[:60]).cv_regret_
