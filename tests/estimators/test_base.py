"""``SPORegressor(base=...)``: out-of-fold forecasts, the layer on them, and what is kept."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import choice
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.svm import SVR

import pyomo_spo as spo


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


def curved(shape, seed=0):
    """Costs that are squares of the features, which no linear predictor ranks."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=shape)
    return features, (features**2).reshape(shape[0], 3, -1).sum(axis=2) + 0.05 * rng.normal(size=(shape[0], 3))


def quadratic():
    return make_pipeline(PolynomialFeatures(2), LinearRegression())


class Spy(RegressorMixin, BaseEstimator):
    """Notes the first feature of the rows that each copy is fitted on and asked about."""

    calls: ClassVar = []

    def fit(self, X, y):
        self.seen_, self.mean_ = set(X[:, 0]), y.mean()
        return self

    def predict(self, X):
        self.calls.append((self.seen_, set(X[:, 0])))
        return np.full(len(X), self.mean_)


@pytest.mark.parametrize("shape", [(60, 3), (60, 3, 2)])
def test_the_base_brings_what_a_linear_predictor_lacks(problem, shape):
    (features, observed), later, base = curved(shape), curved(shape, seed=1), quadratic()
    fitted = spo.SPORegressor(problem, base=base, cv=3).fit(features, observed)
    assert fitted.score(*later) > 0.05 * spo.SPORegressor(problem, cv=3).fit(features, observed).score(*later)
    assert not hasattr(base[-1], "coef_") and fitted.n_features_in_ == shape[-1]

    def forecast(train, test):
        rows = (features[train].reshape(-1, shape[-1]), observed[train].reshape(-1, 3 if len(shape) == 2 else 1))
        return quadratic().fit(*rows).predict(test.reshape(-1, shape[-1])).reshape(-1, 3)

    by_hand = [problem.regret(forecast(a, features[b]), observed[b]) for a, b in KFold(3).split(features)]
    assert fitted.cv_regret_["base alone"] == pytest.approx(np.mean(by_hand))
    layer = fitted.layer_features(later[0])
    assert layer.xs("base forecast", axis=1, level="feature").to_numpy() == pytest.approx(forecast(..., later[0]))
    assert (fitted.decide(later[0]).argmax(axis=1) == fitted.predict(later[0]).argmin(axis=1)).all()
    assert fitted.predict(later[0][0]) == pytest.approx(np.asarray(fitted.predict(later[0]))[0])


def spied(problem, monkeypatch, cv, count=20, **options):
    """The rows that each copy of the base was fitted on, and those that it was asked about."""
    monkeypatch.setattr(Spy, "calls", [])
    features, observed = curved((count, 3, 2))
    features[..., 0] = np.arange(count)[:, None]
    fitted = spo.SPORegressor(problem, base=Spy(), cv=cv).fit(features, observed, **options)
    assert fitted.base_.seen_ == set(range(count)) and fitted.notes_ == ()
    return Spy.calls


def test_five_folds_share_fifteen_fits_that_never_forecast_their_own_samples(problem, monkeypatch):
    calls = spied(problem, monkeypatch, None)
    assert sorted(len(seen) for seen, _ in calls) == [12] * 10 + [16] * 5
    assert not any(seen & asked for seen, asked in calls)


@pytest.mark.parametrize(
    ("cv", "gap"),
    [
        (TimeSeriesSplit(3), 0),
        (TimeSeriesSplit(2, gap=2), 2),
        (TimeSeriesSplit(3, max_train_size=6), 0),
        ([(range(14), range(14, 20))], 0),
    ],
)
def test_in_a_time_series_nothing_is_forecast_from_its_future(problem, monkeypatch, cv, gap):
    assert all(max(seen) + gap < min(asked) for seen, asked in spied(problem, monkeypatch, cv))


@pytest.mark.parametrize("cv", [None, 2])
def test_no_group_is_forecast_from_itself(problem, monkeypatch, cv):
    calls = spied(problem, monkeypatch, cv, groups=list("abcd") * 5)
    assert not any({row % 4 for row in seen} & {row % 4 for row in asked} for seen, asked in calls)


@pytest.mark.parametrize("base", [KNeighborsRegressor(), LinearRegression()])
def test_a_level_that_moves_between_folds_does_not_reverse_the_decisions(problem, base):
    rng = np.random.default_rng(1)

    def draw(count):
        features = rng.normal(size=(count, 1))
        lead = 0.3 * features + np.repeat([-2, 2, 0, 1, -1], count // 5)[:, None]
        return features, 10 + lead * [1, -1, 0]

    (features, observed), later = draw(100), draw(2000)
    fitted = spo.SPORegressor(problem, base=base).fit(features, observed)
    assert fitted.coef_.min() >= 0
    assert -fitted.score(*later) <= 1.05 * problem.regret(fitted.base_.predict(later[0]), later[1]).mean()


def test_a_base_that_needs_more_samples_than_an_inner_fold_has(problem):
    features, observed = curved((24, 3))
    fitted = spo.SPORegressor(problem, base=KNeighborsRegressor(5), cv=TimeSeriesSplit(3)).fit(features, observed)
    assert fitted.notes_ == ("The candidates were compared on 12 of 18 held-out samples.",)
    with pytest.raises(spo.SPOError, match="more samples or more folds"):
        spo.SPORegressor(problem, base=KNeighborsRegressor(10), cv=2).fit(features, observed)


@pytest.mark.parametrize("gap_in_training", [False, True])
def test_a_gap_in_any_column_reaches_a_base_that_takes_gaps(problem, gap_in_training):
    features, observed = curved((30, 3))
    table = pd.DataFrame(features, columns=["wind", "sun", "load"])
    complete = table.copy()
    table.loc[3, "wind"] = np.nan if gap_in_training else 0.0
    base = make_pipeline(SimpleImputer(strategy="constant", fill_value=7.0), LinearRegression())
    fitted = spo.SPORegressor(problem, base=base, cv=2).fit(table, observed)
    later = complete[:2].assign(sun=[np.nan, 1.0])
    layer = fitted.layer_features(later)
    by_hand = clone(base).fit(table, observed).predict(later)
    assert layer.xs("base forecast", axis=1, level="feature").to_numpy() == pytest.approx(by_hand)
    at_the_mean = fitted.layer_features(later.fillna(table.mean()))
    assert layer["price[a]", "linear forecast"].tolist() == pytest.approx(at_the_mean["price[a]", "linear forecast"])
    with pytest.raises(spo.SPOError, match="nan at row 0, column 'sun'"):
        spo.SPORegressor(problem, base=LinearRegression(), cv=2).fit(complete, observed).predict(later)


def test_a_base_that_memorises_is_not_believed(problem):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 3, 4))
    observed = features[..., 0] + rng.normal(size=(80, 3))
    fitted = spo.SPORegressor(problem, base=KNeighborsRegressor(1), cv=2).fit(features, observed)
    assert fitted.cv_regret_["base alone"] > fitted.cv_regret_["least squares"] > 0
    assert abs(fitted.coef_[-1]) < 0.5 * fitted.coef_[0]


def test_save_holds_the_layer_and_a_pickle_holds_all(problem, tmp_path):
    features, observed = curved((30, 3, 2))
    fitted = spo.SPORegressor(problem, base=ExtraTreesRegressor(3), cv=2).fit(features, observed)
    predicted = fitted.predict(features)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(features), predicted)
    assert np.array_equal(clone(fitted).fit(features, observed).predict(features), predicted)
    fitted.predictor_.save(tmp_path / "layer.json")
    layer = spo.load(tmp_path / "layer.json")
    assert layer.features == [0, 1, "base forecast"] and isinstance(fitted.base_, ExtraTreesRegressor)
    assert layer.predict(fitted.layer_features(features)).to_numpy() == pytest.approx(np.asarray(predicted))
    with pytest.raises(spo.SPOError, match="3 features"):
        layer.predict(features)


def test_the_base_gets_the_labels_and_may_have_one_output(problem):
    features, observed = curved((30, 3))
    table = pd.DataFrame(features, columns=["wind", "sun", "load"], index=range(100, 130))
    base = make_pipeline(make_column_transformer(("passthrough", ["sun", "wind"])), SVR())
    fitted = spo.SPORegressor(problem, base=base, cv=2).fit(table, observed)
    predicted = fitted.predict(table[["load", "wind", "sun"]])
    assert predicted.equals(fitted.predict(table)) and predicted.index.equals(table.index)
    assert fitted.feature_names_in_.tolist() == ["wind", "sun", "load"]


@pytest.mark.parametrize("base", [None, quadratic()])
def test_families_and_bounds(base):
    model = choice()
    model.fee = pyo.Param(mutable=True)
    model.total.expr += model.fee * model.x["a"]
    problem, (prices, observed), rng = (
        spo.Problem(model, cost=[model.price, model.fee]),
        curved((40, 3, 1)),
        np.random.default_rng(0),
    )
    features = {"price": prices, "fee": rng.normal(size=(40, 2))}
    observed = np.column_stack([observed, features["fee"][:, 0]])
    options = {"prediction_bounds": {"price": (0.5, 2)}, "intercept_bounds": {"fee": (1, None)}}
    fitted = spo.SPORegressor(problem, base=base, cv=2, **options).fit(features, observed)
    predicted = fitted.predict(features)
    assert predicted[:, :3].min() >= 0.5 - 1e-9 and predicted[:, :3].max() <= 2 + 1e-9
    assert fitted.intercept_["fee"] >= 1 and "base alone" not in fitted.cv_regret_
    assert np.asarray(fitted.predictor_.predict(fitted.layer_features(features))) == pytest.approx(
        np.asarray(predicted)
    )
    assert fitted.score(features, observed) == pytest.approx(-problem.regret(predicted, observed).mean())


def test_text_and_gaps_go_to_the_base_alone(problem):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": list("abc") * 10, "gaps": [np.nan, 1.0] * 15, "wind": rng.normal(size=30)})
    observed = 5 - 3 * np.tile(np.eye(3), (10, 1)) + rng.normal(0, 0.1, (30, 3))
    base = make_pipeline(make_column_transformer((OneHotEncoder(sparse_output=False), ["kind"])), LinearRegression())
    for own in (table, table[["kind"]]):
        fitted = spo.SPORegressor(problem, base=base, cv=2).fit(own, observed)
        assert fitted.predict(own.iloc[:3, ::-1]).idxmin(axis=1).tolist() == list("abc")
        assert fitted.feature_names_in_.tolist() == list(own) and fitted.n_features_in_ == own.shape[1]
        assert fitted.layer_features(own[5:]).index.equals(own.index[5:])
    with pytest.raises(spo.SPOError, match="DataFrame of kind"):
        fitted.predict(table[["wind"]])


@pytest.mark.parametrize("shape", [(40, 3), (40, 3, 2)])
@pytest.mark.parametrize("base", [None, quadratic()])
def test_what_counts_for_nothing_does_not_move_the_predictions(problem, base, shape):
    (features, observed), weights = curved(shape), np.repeat([1e-12, 1.0], 20)
    observed[:20] += 999
    fitted = spo.SPORegressor(problem, base=base, cv=KFold(2, shuffle=True, random_state=0))
    predicted = fitted.fit(features, observed, sample_weight=weights).predict(features[20:])
    assert predicted.mean() == pytest.approx(observed[20:].mean(), rel=0.5)


def test_a_warm_start_begins_anew_where_there_is_nothing_to_keep(problem):
    features, observed = curved((20, 3))
    with pytest.warns(UserWarning, match="only least squares is left"):
        rolling = spo.SPORegressor(problem, warm_start=True).fit(features[:1], observed[:1])
    assert "SPO+" in rolling.set_params(cv=2).fit(features, observed).cv_regret_
    assert "base alone" in rolling.set_params(base=quadratic()).fit(features, observed).cv_regret_


def test_without_time_it_is_the_base_and_says_so(problem):
    features, observed = curved((20, 3))
    with pytest.warns(UserWarning, match="left only base alone"):
        fitted = spo.SPORegressor(problem, base=quadratic(), time_limit=0).fit(features, observed)
    assert fitted.method_ == "The forecast is that of the base alone."
    assert fitted.predict(features) == pytest.approx(quadratic().fit(features, observed).predict(features))


def test_weights_reach_the_base_or_are_refused(problem):
    (features, observed), weights = curved((20, 3, 1)), np.arange(20.0)
    fitted = spo.SPORegressor(problem, base=LinearRegression(), cv=2).fit(features, observed, sample_weight=weights)
    by_hand = LinearRegression().fit(features.reshape(-1, 1), observed.ravel(), weights.repeat(3))
    assert fitted.base_.coef_ == pytest.approx(by_hand.coef_)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        spo.SPORegressor(problem, base=KNeighborsRegressor(2), cv=2).fit(features, observed, sample_weight=weights)


@pytest.mark.parametrize(("base", "words"), [(LinearRegression, "Pass an instance"), ("boosting", "fit and predict")])
def test_misuse_is_named(problem, base, words):
    with pytest.raises(spo.SPOError, match=words):
        spo.SPORegressor(problem, base=base).fit(*curved((6, 3)))
