"""What users bring is accepted, and what passes a documented limit is refused before any work."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import choice, exact, switch, task_of
from two_stage import newsvendor, problem_of

import pyomo_spo as spo
from pyomo_spo.casetree import MAX_CASES
from pyomo_spo.gdp.formulations.disjunctions import MAX_COEFFICIENTS
from pyomo_spo.predictors.reading import MAX_NUMBERS, MAX_SAMPLES, MAX_WEIGHTS, read_history


def ones(*shape):
    return np.broadcast_to(1.0, shape)


def fit(model, features, observed, **options):
    return spo.fit(spo.Problem(model, cost=model.price), features, observed, **options)


@pytest.mark.parametrize("train", [fit, exact])
@pytest.mark.parametrize(
    ("costs", "shape", "message"),
    [
        (3, (MAX_SAMPLES + 1, 1), "1,000,001 samples; the limit is 1,000,000. Train on a random subset"),
        (3, (2, MAX_WEIGHTS // 3), "10,002 weights; the limit is 10,000. Use fewer features, or share"),
        (200, (1300, 200, 200), "numbers; the limit is 50,000,000. Use fewer samples"),
    ],
)
def test_too_much_data_is_refused_with_a_remedy(train, costs, shape, message):
    with pytest.raises(spo.SPOError, match=message):
        train(choice(range(costs)), ones(*shape), ones(shape[0], costs), intercept="per_cost")


@pytest.mark.parametrize(("size", "count", "features"), [(3, 100_000, 5), (10, 5000, 5), (10, 5000, 50)])
def test_large_grids_are_accepted(size, count, features):
    grid = spo.library.grid_shortest_path(size)
    costs = spo.Problem(grid, cost=grid.cost)._level.costs
    assert len(read_history(costs, ones(count, features), ones(count, len(costs)), True)[1]) == count


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
def test_many_small_disjunctions_count_towards_the_size_of_the_transformation(formulation):
    m = switch()
    with pytest.raises(spo.SPOError, match=r"Use spo\.fit"):
        exact(m, np.arange(50_000.0), ones(50_000), cost=m.c, formulation=formulation)


def test_many_weights_count_towards_the_size_of_the_transformation():
    features = np.random.default_rng(0).normal(size=(100, 900))
    with pytest.raises(spo.SPOError, match=r"Use spo\.fit"):
        exact(choice(range(11)), features, ones(100, 11), formulation="dominance")


def test_thousands_of_weights_are_trained():
    rng = np.random.default_rng(0)
    features, observed = rng.normal(size=(150, 110)), rng.uniform(size=(150, 20))
    baseline = fit(choice(range(20)), features, observed, method="two-stage")
    assert fit(choice(range(20)), features, observed, time_limit=1).regret <= baseline.regret


def test_too_many_cases_stop_the_transformation_but_not_fit():
    model, costs = choice(range(6)), np.arange(12.0).reshape(2, 6)
    problem = spo.Problem(model, cost=model.price, max_cases=5)
    with pytest.raises(spo.SPOError, match=r"max_cases=5.*spo\.fit"):
        exact(model, [0, 1], costs, problem=problem, formulation="dominance")
    assert spo.fit(problem, [0, 1], costs).regret == 0


@pytest.mark.parametrize("limit", [MAX_SAMPLES, MAX_WEIGHTS, MAX_NUMBERS, MAX_CASES, MAX_COEFFICIENTS])
def test_the_manual_states_each_limit(limit):
    assert f"| {limit:,} |" in (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")


def test_memory_is_linear_in_the_uncertain_entries():
    """One dense square over the 3,000 demands would take 72 MB."""
    items, rng = 3000, np.random.default_rng(0)
    problem = problem_of(newsvendor([5.0] * items, [2.0] * items))
    task = task_of(problem, rng.normal(size=(3, items, 1)), rng.uniform(5, 15, (3, items)))
    weights = task.least_squares()
    tracemalloc.start()
    try:
        assert task.space.weights(task.space.point(weights)) == pytest.approx(weights)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
