"""The plain big-M model, without cuts or a start, reproduces optima that a separate prototype proved."""

import pytest
from helpers import exact, solve_by_hand

import pyomo_spo as spo


@pytest.mark.parametrize(
    ("samples", "degree", "noise", "percent"), [(30, 1, 0.25, 0.4867), (50, 2, 0, 0.0045), (50, 5, 0.25, 0.0093)]
)
def test_the_3x3_grid(samples, degree, noise, percent):
    grid, data = spo.library.grid_shortest_path(3), spo.library.grid_data(samples, degree=degree, noise=noise)
    problem = spo.Problem(grid, cost=grid.cost)
    model = solve_by_hand(exact(grid, data.features, data.observed, problem=problem, strengthen=False))
    assert not model.spo.lower_level.cuts
    predicted = model.spo.predictor().predict(data.features)
    assert round(100 * problem.normalized_regret(predicted, data.observed), 4) == percent
