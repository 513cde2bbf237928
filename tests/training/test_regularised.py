"""sample_weight, max_features, trust_region and min_separation."""

import itertools

import numpy as np
import pytest
from brute_force import choice_of, designs
from helpers import choice

import pyomo_spo as spo


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


def data(seed, shape):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape) + 3, rng.integers(0, 9, (shape[0], 3)).astype(float)


@pytest.mark.parametrize("seed", range(4))
def test_a_weight_counts_as_copies(problem, seed):
    (features, observed), copies = (
        data(seed, (5, 1)),
        np.random.default_rng(seed).integers(0, 3, 5) + np.eye(5, dtype=int)[0],
    )
    result = spo.fit(problem, features, observed, sample_weight=copies)
    repeated = spo.fit(problem, features.repeat(copies, axis=0), observed.repeat(copies, axis=0))
    assert result.status == "optimal"
    assert result.regret == pytest.approx(repeated.regret)
    regrets = list(map(choice_of(3).regret, result.predictor.predict(features), observed))
    assert result.regret == pytest.approx(np.average(regrets, weights=copies))


@pytest.mark.parametrize("seed", range(4))
def test_few_features_match_a_search_through_every_set(problem, seed):
    features, observed = data(seed, (5, 3, 3) if seed % 2 else (5, 3))
    most = 1 + seed % 2
    sets = itertools.combinations(range(3), most)
    expected = min(choice_of(3).least_regret(designs(features[..., list(s)], 3, True), observed) for s in sets)
    result = spo.fit(problem, features, observed, max_features=most)
    assert result.status == "optimal"
    assert result.regret == pytest.approx(expected)
    assert np.atleast_2d(result.predictor.coef).any(axis=0).sum() <= most


def test_a_bound_away_from_zero_forces_its_feature_in(problem):
    features, observed = data(0, (8, 3))
    coef = spo.fit(problem, features, observed, max_features=1, coef_bounds={2: (0.5, 2)}, time_limit=2).predictor.coef
    assert not coef[:, :2].any()
    assert coef[:, 2].min() >= 0.5


@pytest.mark.parametrize(
    ("shape", "intercept"), [((9, 2), True), ((9, 2), False), ((9, 3, 2), True), ((9, 3, 1), "per_cost")]
)
def test_a_trust_region_leads_from_the_start_to_the_optimum(problem, shape, intercept):
    features, observed = data(1, shape)
    start = spo.fit(problem, features, observed, method="two-stage", intercept=intercept)
    options = {"intercept": intercept, "start": start.predictor, "time_limit": 5}
    still, near, far = (spo.fit(problem, features, observed, trust_region=r, **options) for r in (0, 0.3, 1e3))
    assert still.predictor.predict(features) == pytest.approx(start.predictor.predict(features))
    assert start.regret >= near.regret >= far.regret
    assert far.regret == pytest.approx(spo.fit(problem, features, observed, intercept=intercept).regret)
    centred = features - (
        features.mean(axis=(0, 1) if len(shape) == 3 and intercept is True else 0) if intercept else 0
    )
    spread = np.sqrt((centred**2).reshape(-1, shape[-1]).mean(axis=0))
    size = np.sqrt(np.mean((start.predictor.coef * spread) ** 2))
    assert abs((near.predictor.coef - start.predictor.coef) * spread).max() <= 0.3 * size * (1 + 1e-9)


def test_a_required_separation_gives_up_a_narrow_call():
    model = spo.library.classification(2)
    problem = spo.Problem(model, cost=model.cost)
    # The last two samples can be told apart only by a threshold between them, and the cheaper one then gives way.
    features, observed = [[-1.0], [1.0], [0.0], [0.001]], [[0, 9], [9, 0], [0, 1], [3, 0]]
    assert spo.fit(problem, features, observed).regret == 0
    result = spo.fit(problem, features, observed, min_separation=0.1)
    assert (result.status, result.regret, result.lower_bound) == ("optimal_within_margin", 0.25, 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight is -1 at row 1"),
        ({"sample_weight": [1, 1]}, "sample_weight has 2"),
        ({"max_features": 1.5}, "max_features"),
        ({"max_features": 1, "coef_bounds": (1, 2)}, "away from 0"),
        ({"trust_region": -1}, "trust_region"),
        ({"trust_region": 1, "max_features": 1}, "do not combine"),
        ({"min_separation": 2}, "min_separation"),
        ({"method": "spo+", "trust_region": 1}, "does not apply"),
        ({"ridge": 1}, "does not apply"),
    ],
)
def test_bad_options_are_named(problem, options, words):
    with pytest.raises(spo.SPOError, match=words):
        spo.fit(problem, *data(0, (4, 2)), **options)


def test_a_sparse_start_is_never_lost(problem):
    features, observed = data(0, (8, 3))
    best = spo.fit(problem, features, observed, max_features=1)
    resumed = spo.fit(problem, features, observed, max_features=1, start=best.predictor, time_limit=0)
    assert resumed.regret == pytest.approx(best.regret)
    assert spo.fit(problem, features, observed, max_features=1, time_limit=0).regret > best.regret
