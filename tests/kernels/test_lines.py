"""The walk along lines, against the regret at every point of each line."""

import itertools

import numpy as np
import pytest

from pyomo_spo import kernels
from pyomo_spo.kernels.layouts import indices

POINTS = 16


@pytest.mark.parametrize("seed", range(10))
def test_it_finds_the_best_point_within_the_inequalities_of_each_line(seed):
    rng = np.random.default_rng(seed)
    starts = np.r_[0, np.cumsum(rng.integers(1, 7, 12))]
    # Whole slopes are often equal, and each sample's last decision scores as its first does.
    scores = np.r_[rng.normal(size=starts[-1]), rng.random(seed % 3)]
    slopes = rng.integers(-2, 3, (20, len(scores))).astype(float)
    scores[starts[1:] - 1], slopes[:, starts[1:] - 1] = scores[starts[:-1]], slopes[:, starts[:-1]]
    regrets, steps = rng.random(starts[-1]), np.empty((20, 3))
    lines = np.column_stack([rng.uniform(0.05, 0.3, 20), np.resize([1e-9, 1.0], 20), rng.random((20, 2))])
    kernels.walk_lines(indices(starts), regrets, moved := scores.copy(), slopes, lines, np.empty(POINTS), steps)

    for rates, (spacing, temperature, place, draw), (taken, best, least) in zip(slopes, lines, steps, strict=True):
        grid = (np.arange(POINTS) - int(place * POINTS)) * spacing
        grid = grid[((scores + np.outer(grid, rates))[:, starts[-1] :] >= 0).all(axis=1)]
        values = scores + np.outer(grid, rates)
        totals = sum(regrets[a + values[:, a:b].argmin(axis=1)] for a, b in itertools.pairwise(starts))
        assert least == pytest.approx(totals.min()) == totals[abs(grid - best).argmin()]
        if temperature == 1:
            masses = np.cumsum(np.exp(-totals))
            assert taken == pytest.approx(grid[np.searchsorted(masses, draw * masses[-1])])
        else:
            assert totals[abs(grid - taken).argmin()] == pytest.approx(least)
        scores = scores + taken * rates
    assert moved == pytest.approx(scores)
