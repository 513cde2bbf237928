import numpy as np
import pytest

from pyomo_spo.weights.least_squares import least_squares


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_it_solves_the_weighted_normal_equations(make, ridge):
    samples = make().changed(importance=np.arange(24.0)).samples
    shares = samples.shares
    inputs, targets = (v - shares @ v for v in (samples.features, samples.observed))
    gram = inputs.T * shares @ inputs
    expected = np.linalg.solve(gram + ridge * np.diag(gram.diagonal()), inputs.T * shares @ targets).T
    weights = least_squares(samples, ridge=ridge)
    assert samples.split(weights)[0] == pytest.approx(expected)
    assert shares @ samples.predict(weights) == pytest.approx(shares @ samples.observed)


@pytest.mark.parametrize("intercept", [True, False, "per_cost"])
@pytest.mark.parametrize("shared", [False, True])
def test_a_weight_counts_as_repetition(make, shared, intercept):
    case, repeats = make(shared=shared, intercept=intercept), np.arange(24) % 3
    rows = np.repeat(np.arange(24), repeats)
    repeated = case.changed(features=case.samples.features[rows], observed=case.samples.observed[rows]).samples
    weighted = case.changed(importance=repeats.astype(float)).samples
    assert least_squares(weighted, ridge=0.1) == pytest.approx(least_squares(repeated, ridge=0.1))


def test_open_limits_change_nothing_even_with_a_constant_feature(make):
    case = make()
    samples = case.changed(features=np.column_stack([case.samples.features, np.full(24, 0.1)])).samples
    limits = np.full(36, -np.inf), np.full(36, np.inf)
    assert least_squares(samples, limits=limits, ridge=0.2) == pytest.approx(least_squares(samples, ridge=0.2))
