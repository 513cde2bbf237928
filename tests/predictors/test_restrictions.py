"""Bounds on intercepts and on predictions, against brute force and other solvers."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import SmallProgram, designs, least_regret
from helpers import choice, exact, history
from scipy.optimize import LinearConstraint, linprog, minimize

import pyomo_spo as spo

INF = np.inf


def case(seed):
    """A small program, samples, the options, and the same as rows on the weights."""
    rng = np.random.default_rng(seed)
    program = SmallProgram.random(rng, size=2, costs=2, integers=seed % 3, known=seed % 2, sense=(-1) ** (seed // 2))
    features = rng.integers(-4, 5, (6, 2, 1) if seed % 4 == 3 else (6, 1)).astype(float)
    observed, matrices = rng.uniform(-5, 5, (6, 2)).round(2), designs(features, 2, True)
    low, high = [(0, INF), (1, 3), (-INF, -1), (-2, 0.5), (2, INF)][seed % 5]
    options = {"prediction_bounds": tuple(None if np.isinf(side) else side for side in (low, high))}
    rows = [(row, low, high) for design in matrices for row in design]
    if seed % 5 in (0, 4):
        options["intercept_bounds"] = (None, 3)
        rows += [(row, -INF, 3) for row in np.eye(matrices[0].shape[1])[-1 if features.ndim == 3 else -2 :]]
    return program, features, observed, options, matrices, rows


def meets(predictor, rows):
    weights = np.r_[predictor.coef.ravel(), predictor.intercept]
    return all(low - 1e-8 <= row @ weights <= high + 1e-8 for row, low, high in rows)


@pytest.mark.parametrize("seed", range(20))
def test_fit_and_the_transformation_reach_the_optimum_within_the_bounds(seed):
    program, features, observed, options, matrices, rows = case(seed)
    model, judge = program.model(), program.judge()
    best = least_regret([(judge, design, costs, 1 / 6) for design, costs in zip(matrices, observed, strict=True)], rows)
    result = spo.fit(spo.Problem(model, cost=model.c), features, observed, **options)
    assert (result.status, result.regret) == ("optimal", pytest.approx(best))
    assert meets(result.predictor, rows) and "prediction_bounds" in result.covers
    if seed < 8:
        t = exact(model, features, observed, cost=model.c, **options)
        assert spo.solve(t).blocks["spo"].regret == pytest.approx(best)
        assert meets(t.spo.predictor(), rows)


@pytest.mark.parametrize("seed", range(10))
def test_the_baselines_are_the_best_within_the_bounds(seed):
    program, features, observed, options, matrices, rows = case(seed)
    model, judge = program.model(), program.judge()
    problem, (matrix, low, high) = spo.Problem(model, cost=model.c), map(np.array, zip(*rows, strict=True))
    fits = {
        method: spo.fit(problem, features, observed, method=method, time_limit=limit, **options).predictor
        for method, limit in (("two-stage", 60), ("spo+", 60), ("qptl", 0.1))
    }
    assert all(meets(predictor, rows) for predictor in fits.values())

    def error(weights):
        return ((np.array(matrices) @ weights - observed) ** 2).sum()

    least = minimize(error, np.zeros(matrix.shape[1]), constraints=LinearConstraint(matrix, low, high), tol=1e-12).fun
    assert ((fits["two-stage"].predict(features) - observed) ** 2).sum() == pytest.approx(least, rel=1e-6)

    # The LP of SPO+ has the weights, and then a loss for each sample.
    left, right = [np.r_[s * row, np.zeros(6)] for row in matrix for s in (1, -1)], list(np.c_[high, -low].ravel())
    usage, known = judge.usage.astype(float), judge.known.astype(float)
    for n, (design, costs) in enumerate(zip(matrices, observed, strict=True)):
        best = (usage @ costs + known).argmin()
        left += [np.r_[2 * way @ design, -np.eye(6)[n]] for way in usage[best] - usage]
        right += list((usage[best] - usage) @ costs - (known[best] - known))
    closed, cost = np.isfinite(right), np.r_[np.zeros(matrix.shape[1]), np.ones(6)]
    least = linprog(cost, np.array(left)[closed], np.array(right)[closed], bounds=(None, None)).fun
    assert problem.loss(fits["spo+"].predict(features), observed)[0].sum() == pytest.approx(least, abs=1e-5)


def test_a_plain_solver_has_room_for_a_level_that_changes_no_decision():
    model, (features, observed) = choice(), history()
    t = exact(model, features, observed, prediction_bounds=(1000, None))
    pyo.TransformationFactory("gdp.bigm").apply_to(t)
    pyo.SolverFactory("highs").solve(t)
    predicted, problem = t.spo.predictor().predict(features), spo.Problem(model, cost=model.price)
    assert predicted.min() >= 1000 - 1e-6
    assert problem.regret(predicted, observed).mean() == pytest.approx(spo.fit(problem, features, observed).regret)


@pytest.mark.parametrize(
    "options", [{"max_features": 1}, {"trust_region": 0.5}, {"solver": "highs", "relaxation": "bigm"}]
)
def test_they_hold_beside_the_other_options(options):
    model, rng = choice(), np.random.default_rng(0)
    features, observed = rng.normal(size=(12, 2)), rng.normal(size=(12, 3))
    bounds = {"a": (0, None), "b": (None, 0.5)}
    result = spo.fit(spo.Problem(model, cost=model.price), features, observed, prediction_bounds=bounds, **options)
    predicted = result.predictor.predict(features)
    assert predicted[:, 0].min() >= -1e-12 and predicted[:, 1].max() <= 0.5 + 1e-12


@pytest.mark.parametrize("shape", [(200, 3), (60, 3, 2), (40, 7), (50, 3, 0)])
def test_the_corners_of_the_features_stand_for_all_samples(shape):
    model, rng = choice(), np.random.default_rng(0)
    features = rng.normal(size=shape) * 1e4 + 1e6
    features = np.concatenate([features, 2 * features[..., :1], np.ones_like(features[..., :1])], axis=-1)
    observed = rng.normal(size=(shape[0], 3)) + features[..., :1].reshape(shape[0], -1).sum(axis=1, keepdims=True) / 1e4
    middle = np.median(observed)
    options = {"prediction_bounds": (middle + 0.1, middle + 1), "method": "two-stage"}
    predicted = spo.fit(spo.Problem(model, cost=model.price), features, observed, **options).predictor.predict(features)
    assert predicted.min() == pytest.approx(middle + 0.1, abs=1e-6) and predicted.max() <= middle + 1 + 1e-6


def test_misuse_is_named():
    model, (features, observed) = choice(), history()
    problem = spo.Problem(model, cost=model.price)
    for options, words in [
        ({"prediction_bounds": (2, 1)}, "no number satisfies"),
        ({"prediction_bounds": 0}, r"Pass \(lower, upper\)"),
        ({"prediction_bounds": {"z": (0, 1)}}, "no cost"),
        ({"prediction_bounds": (0, 1), "coef_bounds": (5, None)}, "cannot all hold.*coef_bounds"),
        ({"prediction_bounds": (1, None), "intercept": False}, "cannot all hold.*prediction_bounds"),
        ({"intercept_bounds": (1, None), "intercept": False}, "intercept is False"),
    ]:
        with pytest.raises(spo.SPOError, match=words):
            spo.fit(problem, features, observed, **options)
    large, wide = choice(range(100)), np.random.default_rng(0).normal(size=(400, 6))
    with pytest.raises(spo.SPOError, match="40,000 rows on 700 weights"):
        spo.fit(spo.Problem(large, cost=large.price), wide, np.ones((400, 100)), prediction_bounds=(0, None))
