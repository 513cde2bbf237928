"""Calibration changes no decision, and makes predictions look like costs."""

import numpy as np
import pytest
from training.small_cases import Case

import pyomo_spo as spo
from pyomo_spo.predictors.calibration import calibrate


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("seed", range(36))
def test_decisions_are_ranked_as_before(seed, bounded):
    case = Case.random(seed, bounded=bounded)
    task, scalable = case.task(), not case.program.known.any()
    weights = task.allowed(np.random.default_rng(seed).normal(size=task.layout.size))
    calibrated = calibrate(task.space, task.samples, task.layout, weights)
    differences = (case.judge.usage - case.judge.usage[0]).astype(float)
    before, after = (task.layout.predict(w) @ differences.T for w in (weights, calibrated))
    scale = np.linalg.norm(after) / np.linalg.norm(before) if scalable and abs(before).max() > 1e-9 else 1.0
    assert scale > 1e-6
    assert after == pytest.approx(scale * before, abs=1e-9)
    assert task.region.contains(calibrated)


@pytest.mark.parametrize("shared", [False, True])
def test_a_true_linear_model_is_recovered(shared):
    rng, model = np.random.default_rng(0), spo.library.grid_shortest_path()
    costs = len(model.cost)
    features = rng.normal(size=(60, costs, 2) if shared else (60, 2))
    truth = features @ rng.normal(size=2 if shared else (2, costs)) + 50
    result = spo.fit(spo.Problem(model, cost=model.cost), features, truth + 0.2 * rng.normal(size=truth.shape))
    assert np.linalg.norm(result.predictor.predict(features) - truth) < 0.3 * np.linalg.norm(truth - 50)
