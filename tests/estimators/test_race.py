"""The race among the candidates, its threads, and the display of progress."""

import numpy as np
import pytest
from helpers import choice
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from two_stage import newsvendor, problem_of

import pyomo_spo as spo


def picking(count, route=None):
    rng, model = np.random.default_rng(0), choice()
    features = rng.normal(size=(count, 1))
    observed = features * [1, -1, 0] + rng.normal(size=(count, 3))
    return spo.Problem(model, cost=model.price, route=route), features, observed


def ordering(count):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(count, 1))
    return problem_of(newsvendor(capacity=22)), features, 10 + features * [2, -1] + rng.uniform(0, 5, (count, 2))


def held_out(problem, features, observed, folds):
    fits = (LinearRegression().fit(features[a], observed[a]).predict(features[b]) for a, b in folds)
    return problem.regret(np.vstack(list(fits)), np.vstack([observed[b] for _, b in folds])).mean()


def test_with_many_samples_to_a_weight_the_last_fold_is_enough_unless_cv_is_named():
    problem, features, observed = picking(4800)
    folds = list(KFold(5).split(features))
    raced, whole = (spo.SPORegressor(problem, cv=cv).fit(features, observed) for cv in (None, 5))
    assert raced.cv_regret_["least squares"] == pytest.approx(held_out(problem, features, observed, folds[-1:]))
    assert whole.cv_regret_["least squares"] == pytest.approx(held_out(problem, features, observed, folds))
    assert raced.notes_ == whole.notes_ == ()


def test_a_candidate_that_is_clearly_behind_leaves_the_race():
    few, many = (spo.SPORegressor(problem).fit(*data) for problem, *data in map(picking, (40, 400)))
    assert few.cv_regret_["the mean"] > few.cv_regret_["least squares"]
    assert "the mean" not in many.cv_regret_ and {"least squares", "SPO+"} <= set(many.cv_regret_)


def test_where_the_features_tell_nothing_the_mean_counts_for_more_than_least_squares():
    rng, (problem, _, _) = np.random.default_rng(0), picking(1)
    fitted = spo.SPORegressor(problem).fit(rng.normal(size=(40, 12)), rng.normal([0, 0.7, 0.7], size=(40, 3)))
    assert fitted.shares_["the mean"] > fitted.shares_.get("least squares", 0)


@pytest.mark.parametrize("job", [picking(40), picking(40, "oracle"), ordering(40)], ids=["table", "oracle", "demand"])
def test_threads_do_not_change_the_result(job):
    problem, features, observed = job
    alone, threaded = (
        spo.SPORegressor(problem, cv=2, n_jobs=jobs, time_limit=3600).fit(features, observed) for jobs in (None, 3)
    )
    assert alone.cv_regret_ == threaded.cv_regret_
    assert np.array_equal(alone.predict(features), threaded.predict(features))


def test_a_bad_number_of_jobs_is_refused():
    problem, features, observed = picking(10)
    with pytest.raises(spo.SPOError, match="n_jobs"):
        spo.SPORegressor(problem, n_jobs=0).fit(features, observed)


def test_progress_is_shown_when_it_is_asked_for_or_watched(capsys, monkeypatch):
    problem, features, observed = picking(30)
    models = {"mean": DummyRegressor(), "ours": spo.SPORegressor(problem, cv=2)}
    models["ours"].fit(features, observed)
    assert capsys.readouterr() == ("", "")
    spo.SPORegressor(problem, cv=2, progress="log").fit(features, observed)
    assert [line.split(": ")[1][:6] for line in capsys.readouterr().out.splitlines()] == ["fold 1", "fold 2", "The fo"]
    spo.backtest(problem, models, features, observed, cv=2, progress="log")
    assert capsys.readouterr().out.count("in fold") == 4

    monkeypatch.setattr("pyomo_spo.training.progress.is_watched", lambda: True)
    spo.backtest(problem, models, features, observed, cv=2)
    assert "backtest" in (shown := capsys.readouterr().err) and "SPORegressor" not in shown
    spo.backtest(problem, models, features, observed, cv=2, progress=False)
    assert capsys.readouterr() == ("", "")
    models["ours"].fit(features, observed)
    assert "SPORegressor" in capsys.readouterr().err
