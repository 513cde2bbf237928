import numpy as np
import pytest


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_it_solves_the_weighted_normal_equations(make, ridge):
    case = make().changed(importance=np.arange(24.0))
    samples, layout = case.samples, case.layout
    shares = samples.shares
    inputs, targets = (v - shares @ v for v in (layout.features, samples.observed))
    gram = inputs.T * shares @ inputs
    expected = np.linalg.solve(gram + ridge * np.diag(gram.diagonal()), inputs.T * shares @ targets).T
    weights = case.least_squares(ridge)
    assert layout.split(weights)[0] == pytest.approx(expected)
    assert shares @ layout.predict(weights) == pytest.approx(shares @ samples.observed)


@pytest.mark.parametrize("intercept", [True, False, "per_cost"])
@pytest.mark.parametrize("shared", [False, True])
def test_a_weight_counts_as_repetition(make, shared, intercept):
    case, repeats = make(shared=shared, intercept=intercept), np.arange(24) % 3
    rows = np.repeat(np.arange(24), repeats)
    repeated = case.changed(features=case.layout.features[rows], observed=case.samples.observed[rows])
    weighted = case.changed(importance=repeats.astype(float))
    assert weighted.least_squares(0.1) == pytest.approx(repeated.least_squares(0.1))


def test_slack_limits_change_nothing_even_with_a_constant_feature(make):
    case = make()
    case = case.changed(features=np.column_stack([case.layout.features, np.full(24, 0.1)]))
    limits = np.full(36, -1e9), np.full(36, np.inf)
    assert case.within(limits).least_squares(0.2) == pytest.approx(case.least_squares(0.2))
