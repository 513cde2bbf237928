"""The estimator and the scorer against scikit-learn's own checks, its metadata routing, and Ctrl-C."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import sklearn
from helpers import choice
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.validation import check_is_fitted

import pyomo_spo as spo
from pyomo_spo.training import polishing
from pyomo_spo.training.baselines.adam import Adam
from pyomo_spo.training.measuring import Measurement
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.task import Task

# Many of these tests need no more than least squares.
pytestmark = pytest.mark.filterwarnings("ignore:time_limit=0 left only")


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def switches(count):
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(count), mutable=True)
    m.x = pyo.Var(range(count), within=pyo.Binary)
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.x))
    return spo.Problem(m, cost=m.price)


OWN_WORDS = "It is refused by an SPOError that names the cell, in other words than scikit-learn's."
FOLDS_AND_STEPS = "Repeating a sample changes the random steps. It holds for least squares, and is checked below."
EXEMPT = {
    "check_all_zero_sample_weights_error": OWN_WORDS,
    "check_complex_data": OWN_WORDS,
    "check_dtype_object": "A cell that is no number raises a ValueError, as all bad input does, and not a TypeError.",
    "check_estimators_empty_data_messages": "No features is allowed: the intercepts are trained.",
    "check_fit1d": "A vector is accepted as one feature.",
    "check_fit2d_predict1d": "A vector is accepted as one sample.",
    "check_regressor_multioutput": "The problem fixes the number of outputs. It is checked below with five costs.",
    "check_sample_weight_equivalence_on_dense_data": FOLDS_AND_STEPS,
    "check_sample_weight_equivalence_on_sparse_data": FOLDS_AND_STEPS,
}


@estimator_checks.parametrize_with_checks(
    [spo.SPORegressor(switches(1), cv=2, time_limit=3600)], expected_failed_checks=lambda _: EXEMPT
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("costs", "name"),
    [
        (5, "check_regressor_multioutput"),
        (1, "check_sample_weight_equivalence_on_dense_data"),
        (1, "check_sample_weight_equivalence_on_sparse_data"),
    ],
)
def test_the_checks_that_need_another_estimator(costs, name):
    getattr(estimator_checks, name)("SPORegressor", spo.SPORegressor(switches(costs), time_limit=0))


def test_feature_names_follow_the_last_fit():
    rng, estimator = np.random.default_rng(0), spo.SPORegressor(switches(2), time_limit=0)
    features, observed = pd.DataFrame(rng.normal(size=(6, 3)), columns=["wind", "sun", "day"]), rng.normal(size=(6, 2))
    assert not hasattr(estimator, "feature_names_in_")
    names = estimator.fit(features, observed).feature_names_in_
    assert (names.tolist(), names.dtype, estimator.n_features_in_) == (["wind", "sun", "day"], object, 3)
    for unnamed in (features.to_numpy(), features.set_axis(range(3), axis=1), rng.normal(size=(6, 2, 3))):
        assert not hasattr(estimator.fit(unnamed, observed), "feature_names_in_")
        assert estimator.n_features_in_ == 3


# Metadata routing

_random = np.random.default_rng(0)
X = _random.normal(size=(12, 2))
C = 20 + X @ _random.normal(size=(2, 3)) + 2 * _random.normal(size=(12, 3))
CAP, NEED, WEIGHTS = _random.uniform(4, 8, (12, 3)), _random.uniform(5, 11, 12), _random.uniform(0, 3, 12)
FOLDS = KFold(3, shuffle=True, random_state=0)


def buying(*given, route=None):
    m = pyo.ConcreteModel()
    m.S = pyo.Set(initialize=list("abc"))
    m.price, m.cap = pyo.Param(m.S, mutable=True), pyo.Param(m.S, mutable=True, initialize=6)
    m.need = pyo.Param(mutable=True, initialize=10)
    m.buy = pyo.Var(m.S, bounds=lambda m, s: (0, m.cap[s]))
    m.meet = pyo.Constraint(expr=sum(m.buy.values()) == m.need)
    m.spend = pyo.Objective(expr=pyo.sum_product(m.price, m.buy))
    return spo.Problem(m, cost=m.price, given=[m.component(name) for name in given], route=route)


def spent(order, cap, need, prices):
    """What it costs to fill the need from the suppliers in ``order``."""
    return np.diff(np.minimum(np.cumsum(cap[order]), need), prepend=0) @ prices[order]


def scores_by_hand(given, weights, *, weighted_fit=True):
    caps, needs, scores = CAP if "cap" in given else 0 * CAP + 6, NEED if "need" in given else 0 * NEED + 10, []
    for train, test in FOLDS.split(X):
        model = LinearRegression().fit(X[train], C[train], weights[train] if weighted_fit else None)
        regrets = [
            spent(guess.argsort(), caps[n], needs[n], C[n]) - spent(C[n].argsort(), caps[n], needs[n], C[n])
            for n, guess in zip(test, model.predict(X[test]), strict=True)
        ]
        scores.append(-np.average(regrets, weights=weights[test]))
    assert min(scores) < 0
    return np.array(scores)


LEVELS = pd.MultiIndex.from_tuples([("cap", "a"), ("cap", "b"), ("cap", "c"), ("need", "")])
FORMS = {
    "array": (["cap"], CAP),
    "vector": (["need"], NEED),
    "labelled": (["cap"], pd.DataFrame(CAP, columns=list("abc"))[list("cab")]),
    "records": (["cap", "need"], [{"need": need, "cap": cap} for need, cap in zip(NEED, CAP, strict=True)]),
    "names": (["cap", "need"], pd.DataFrame(np.c_[NEED, CAP[:, ::-1]], columns=["need", "cap[c]", "cap[b]", "cap[a]"])),
    "levels": (["cap", "need"], pd.DataFrame(np.c_[CAP, NEED], columns=LEVELS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_given_values_and_weights_are_sliced_with_the_outer_folds(routing, form):
    names, given = FORMS[form]
    estimator = spo.SPORegressor(buying(*names), time_limit=0)
    estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    params = {"given": given, "sample_weight": WEIGHTS}
    found = cross_validate(estimator, X, C, cv=FOLDS, params=params, error_score="raise")
    assert found["test_score"] == pytest.approx(scores_by_hand(names, WEIGHTS))


def test_through_a_pipeline_a_search_and_the_scorer(routing):
    names, given = FORMS["records"]
    problem, expected = buying(*names), scores_by_hand(names, WEIGHTS).mean()
    estimator = spo.SPORegressor(problem, time_limit=0).set_fit_request(sample_weight=True)
    pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), estimator)
    scorer = pickle.loads(pickle.dumps(spo.regret_scorer(problem).set_score_request(sample_weight=True)))
    estimator.set_score_request(sample_weight=True)
    for model, scoring in ((pipeline, scorer), (estimator, None)):
        search = clone(GridSearchCV(model, {}, scoring=scoring, cv=FOLDS))
        assert search.fit(X, C, given=given, sample_weight=WEIGHTS).best_score_ == pytest.approx(expected)
    predicted = cross_val_predict(pipeline, X, C, cv=FOLDS, params={"given": given})
    assert predicted == pytest.approx(cross_val_predict(LinearRegression(), X, C, cv=FOLDS, params={}))


def test_the_scorer_of_another_regressor_takes_metadata_under_other_names(routing):
    scorer = spo.regret_scorer(buying("cap"))
    scorer.set_score_request(sample_weight="volume", given="capacities")
    scoring, params = {"regret": scorer, "r2": "r2"}, {"volume": WEIGHTS, "capacities": CAP}
    found = cross_validate(LinearRegression(), X, C, cv=FOLDS, scoring=scoring, params=params)
    assert found["test_regret"] == pytest.approx(scores_by_hand(["cap"], WEIGHTS, weighted_fit=False))


@pytest.mark.parametrize("form", ["polars", "pyarrow", "xarray", "named tuples", "list of Series"])
def test_another_regressor_is_scored_in_the_order_of_the_observed_table(form):
    table = pd.DataFrame(C, columns=list("abc"))[list("cab")]
    observed = {
        "polars": lambda: pytest.importorskip("polars").DataFrame(table.to_dict("list")),
        "pyarrow": lambda: pytest.importorskip("pyarrow").table(table.to_dict("list")),
        "xarray": lambda: pytest.importorskip("xarray").DataArray(table),
        "named tuples": lambda: list(table.itertuples(index=False)),
        "list of Series": lambda: [row for _, row in table.iterrows()],
    }[form]()
    problem, model = buying("cap"), LinearRegression().fit(X, table.to_numpy())
    expected = problem.regret(LinearRegression().fit(X, C).predict(X), C, given={"cap": CAP}).mean()
    assert spo.regret_scorer(problem)(model, X, observed, given=CAP) == pytest.approx(-expected)


def test_groups_reach_the_inner_folds(routing):
    estimator = spo.SPORegressor(buying(), cv=GroupKFold(2), time_limit=3600).set_fit_request(groups=True)
    groups = np.arange(12) % 2
    fitted = make_pipeline(estimator).fit(X, C, groups=groups)[-1]
    held_out = cross_val_predict(LinearRegression(), X, C, cv=GroupKFold(2), params={"groups": groups})
    assert fitted.cv_regret_["least squares"] == pytest.approx(fitted.problem.regret(held_out, C).mean())


def test_weights_are_never_dropped_in_silence(routing):
    regressor, scorer = LinearRegression().set_fit_request(sample_weight=True), spo.regret_scorer(buying())
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        cross_validate(regressor, X, C, scoring=scorer, params={"sample_weight": WEIGHTS})
    with pytest.raises(spo.SPOError, match="request for given"):
        scorer.set_score_request(given=CAP.tolist())


def test_a_search_with_several_scorers_takes_weights_without_routing():
    scoring = {"regret": spo.regret_scorer(buying()), "r2": "r2"}
    search = GridSearchCV(LinearRegression(), {}, scoring=scoring, refit="regret", cv=FOLDS)
    weighs_scores = hasattr(search, "_check_scorers_accept_sample_weight")
    found = search.fit(X, C, sample_weight=WEIGHTS).best_score_
    assert (found == pytest.approx(scores_by_hand([], WEIGHTS).mean())) == weighs_scores


def test_what_cannot_be_sliced_is_refused_with_what_can(routing):
    problem, options = buying("cap"), {"params": {"given": {"cap": CAP}}, "error_score": "raise"}
    for estimator in (spo.SPORegressor(problem), LinearRegression()):
        with pytest.raises(spo.SPOError, match=r"does not slice a dict.*the table of cap itself"):
            cross_validate(estimator, X, C, scoring=spo.regret_scorer(problem), **options)
    with pytest.raises(spo.SPOError, match=r"lacks cap, need.*a list with one \{'cap'"):
        spo.SPORegressor(buying("cap", "need")).fit(X, C, given=CAP)


def test_without_routing_the_refusal_says_how_to_turn_it_on():
    problem = buying("cap")
    with pytest.raises(spo.SPOError, match=r"given= is missing.*enable_metadata_routing"):
        cross_validate(spo.SPORegressor(problem, time_limit=0), X, C, params={"given": CAP}, error_score="raise")
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        spo.regret_scorer(problem).set_score_request(sample_weight=True)


def test_a_released_scorer_and_estimator_take_requests(routing):
    pytest.importorskip("numpy._core", reason="NumPy reads the pickles of NumPy 2 from version 1.26.1 on")
    search = pickle.loads((Path(__file__).parents[1] / "fixtures" / "pickles_v1" / "table_search.pickle").read_bytes())
    assert search.scoring.set_score_request(sample_weight=True).get_metadata_routing().score.requests["sample_weight"]
    assert search.best_estimator_.get_metadata_routing().fit.requests["given"]


@pytest.mark.parametrize("route", [None, "oracle"])
@pytest.mark.parametrize(
    "need",
    [np.full(12, 7.0), np.zeros(12), np.full(12, 18.0), np.repeat([0.0, 7.0], 6), np.r_[np.full(11, 7.0), 9.0]],
    ids=["equal", "nothing to buy", "no choice", "equal within each fold", "all but one"],
)
def test_degenerate_given_values(need, route):
    fitted = spo.SPORegressor(buying("need", route=route), cv=2, time_limit=3600).fit(X, C, given={"need": need})
    regrets = [
        spent(guess.argsort(), np.full(3, 6), own, prices) - spent(prices.argsort(), np.full(3, 6), own, prices)
        for guess, own, prices in zip(np.asarray(fitted.predict(X)), need, C, strict=True)
    ]
    assert "SPO+" in fitted.cv_regret_
    assert fitted.score(X, C, given=need) == pytest.approx(-np.mean(regrets))


# Ctrl-C


@pytest.mark.parametrize("fitted_before", [False, True])
@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (Task, "least_squares", 0),
        (Adam, "epoch", 0),
        (Smoothed, "descend", 1),
        (Measurement, "measure_at_once", 0),
        (polishing, "with_signs", 0),
    ],
)
def test_ctrl_c_ends_a_search_at_once_and_changes_nothing(monkeypatch, owner, name, call, fitted_before):
    model = choice()
    estimator = spo.SPORegressor(spo.Problem(model, cost=model.price), cv=2, time_limit=0)
    before = dict(vars((estimator.fit(X[:6], C[:6]) if fitted_before else estimator).set_params(time_limit=3600)))
    original, calls = getattr(owner, name), itertools.count()

    def interrupting(*args, **options):
        if next(calls) == call:
            raise KeyboardInterrupt
        return original(*args, **options)

    monkeypatch.setattr(owner, name, interrupting)
    for fit in (estimator.fit, GridSearchCV(estimator, {"seed": [0, 1]}, cv=KFold(6)).fit):
        calls = itertools.count()
        with pytest.raises(KeyboardInterrupt):
            fit(np.tile(X, (3, 1)), np.r_[C, C[::-1], C])
        assert next(calls) == call + 1
    assert vars(estimator).keys() == before.keys()
    assert all(getattr(estimator, key) is value for key, value in before.items())
    if not fitted_before:
        with pytest.raises(NotFittedError):
            check_is_fitted(estimator)


@pytest.mark.parametrize("method", ["spo+", "qptl", "intopt"])
def test_an_interrupted_baseline_says_so(monkeypatch, method):
    def interrupting(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(Adam, "epoch", interrupting)
    problem = buying()
    result = spo.fit(problem, X, C, method=method)
    assert result.status == "interrupted"
    assert result.regret == pytest.approx(problem.regret(result.predictor.predict(X), C).mean())
