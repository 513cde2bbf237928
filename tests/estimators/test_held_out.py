"""Nothing that the estimator fits on a fold depends on the costs that the fold holds out."""

import numpy as np
import pytest
from helpers import choice
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from two_stage import newsvendor, problem_of

import pyomo_spo as spo
from pyomo_spo.estimators.candidates import Candidates

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(24, 2))
OBSERVED = np.exp(FEATURES @ RNG.normal(size=(2, 2))) + RNG.uniform(1, 3, (24, 2))


def pick(route=None):
    model = choice("ab")
    return spo.Problem(model, cost=model.price, route=route)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (pick, {"cv": KFold(3), "base": KNeighborsRegressor(2)}),
        (pick, {"cv": TimeSeriesSplit(2), "base": LinearRegression(), "prediction_bounds": (1, 6)}),
        (lambda: pick("oracle"), {"cv": KFold(2), "coef_bounds": (-1, 1)}),
        (lambda: problem_of(newsvendor()), {"cv": KFold(2)}),
    ],
    ids=["stack", "time series", "oracle", "demand"],
)
def test_the_weights_of_a_fold_do_not_change_with_its_held_out_costs(make, options, monkeypatch):
    train, test = list(options["cv"].split(FEATURES))[-1]
    fit, fits = Candidates.fit, []

    def spy(self, name, budget):
        assert fit(self, name, budget)
        if np.isin(self.task.samples.observed, OBSERVED[train]).all():
            fits[-1][name] = np.r_[self.fitted[name], self.task.layout.features.ravel()]
        return True

    monkeypatch.setattr(Candidates, "fit", spy)
    changed = OBSERVED.copy()
    changed[test] = 3 * changed[test, ::-1]
    for observed in (OBSERVED, changed):
        fits.append({})
        spo.SPORegressor(make(), time_limit=3600, **options).fit(FEATURES, observed)
    assert fits[0].keys() == fits[1].keys() and len(fits[0]) >= 4
    for name, weights in fits[0].items():
        assert fits[1][name] == pytest.approx(weights), name


def test_a_fold_judges_by_its_own_samples_whether_the_features_are_a_forecast(monkeypatch):
    forecast, folds, fit_all = OBSERVED + RNG.normal(size=OBSERVED.shape) / 10, [], Candidates.fit_all

    def spy(self, *arguments):
        fit_all(self, *arguments)
        if np.array_equal(self.task.samples.observed, OBSERVED[:12]):
            folds.append(self.fitted)

    monkeypatch.setattr(Candidates, "fit_all", spy)
    # Over all samples, the features err more than the mean once the held-out costs are constant.
    for observed in (OBSERVED, np.r_[OBSERVED[:12], OBSERVED[12:] * 0 + OBSERVED[:12].mean(axis=0)]):
        spo.SPORegressor(pick(), cv=[(range(12), range(12, 24))]).fit(forecast, observed)
    assert folds[0].keys() == folds[1].keys() and "the features as they are" in folds[1]
    assert all(folds[1][name] == pytest.approx(weights) for name, weights in folds[0].items())


def test_the_figure_of_the_average_does_not_see_the_held_out_costs():
    """With the two costs swapped, the same decisions lose exactly where they did not lose before."""
    noisy = OBSERVED + np.random.default_rng(2).normal(0, 3, OBSERVED.shape)
    swapped = np.r_[noisy[:12], noisy[12:, ::-1]]
    fits = [spo.SPORegressor(pick(), cv=[(range(12), range(12, 24))]).fit(FEATURES, y) for y in (noisy, swapped)]
    assert all(len(fitted.shares_) > 1 for fitted in fits)
    assert sum(fitted.cv_regret_[fitted.method_] for fitted in fits) == pytest.approx(np.ptp(noisy[12:], axis=1).mean())


@pytest.mark.parametrize(("cv", "folds"), [(None, 4), (2, 2)])
def test_the_default_folds_keep_groups_whole(cv, folds):
    problem, groups = pick(), np.arange(24) % 4
    observed = OBSERVED + 3 * np.eye(2)[groups % 2]
    fitted = spo.SPORegressor(problem, cv=cv).fit(FEATURES, observed, groups=groups)
    by_hand = [
        problem.regret(LinearRegression().fit(FEATURES[train], observed[train]).predict(FEATURES[test]), observed[test])
        for train, test in GroupKFold(folds).split(FEATURES, groups=groups)
    ]
    assert fitted.cv_regret_["least squares"] == pytest.approx(np.mean(by_hand))
