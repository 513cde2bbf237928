"""Training through a diagram or an oracle, and with data that differs by sample."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import task_of, trained_until
from scipy.optimize import linprog

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import Training


def knapsack(weights, capacity, bonus=0.0):
    m = pyo.ConcreteModel()
    m.value = pyo.Param(range(len(weights)), mutable=True)
    m.capacity = pyo.Param(mutable=True, initialize=capacity)
    m.x = pyo.Var(range(len(weights)), within=pyo.Binary)
    m.fits = pyo.Constraint(expr=sum(int(w) * m.x[i] for i, w in enumerate(weights)) <= m.capacity)
    m.worth = pyo.Objective(expr=pyo.sum_product(m.value, m.x) + bonus * m.x[0], sense=pyo.maximize)
    return m


def least_regret(weights, capacities, bonus, designs, observed):
    """Try the assignments of packings in order of regret, until an LP finds weights for one."""
    options = []
    for capacity, design, values in zip(capacities, designs, observed, strict=True):
        packings = np.array([x for x in itertools.product((0, 1), repeat=len(weights)) if x @ weights <= capacity])
        worth = packings @ values + bonus * packings[:, 0]
        scores = np.column_stack([packings @ design, bonus * packings[:, 0]])
        options.append([(worth.max() - w, scores[worth < w - 1e-12] - s) for w, s in zip(worth, scores, strict=True)])
    for choice in sorted(itertools.product(*options), key=lambda choice: sum(regret for regret, _ in choice)):
        rows = np.vstack([np.zeros((0, designs.shape[2] + 1)), *(rows for _, rows in choice)])
        bounds = [(None, None)] * designs.shape[2] + [(1, None)]
        if not len(rows) or linprog(np.zeros(rows.shape[1]), rows, -np.ones(len(rows)), bounds=bounds).success:
            return sum(regret for regret, _ in choice) / len(observed)
    raise AssertionError("the worst decisions need no rows")


def instance(seed):
    rng = np.random.default_rng(seed)
    features, observed = rng.integers(-3, 4, (4, 3, 2)).astype(float), rng.integers(-2, 6, (4, 3)).astype(float)
    return rng.integers(1, 4, 3), 1.5 * (seed % 2), features, observed


@pytest.mark.parametrize("route", ["table", "diagram", "oracle"])
@pytest.mark.parametrize("seed", range(6))
def test_every_route_reaches_the_optimum_of_exhaustive_search(route, seed):
    weights, bonus, features, observed = instance(seed)
    expected = least_regret(weights, [4] * 4, bonus, features, observed)
    m = knapsack(weights, 4, bonus)
    task = task_of(spo.Problem(m, cost=m.value, route=route), features, observed, False)
    # Whole numbers make the ties of several samples meet, where a bound from solver calls alone may stay short.
    trained = trained_until(task, expected, work=np.inf if route == "table" else 0.2)
    assert task.decider.name == route
    assert trained.best.regret == pytest.approx(expected)
    if route != "table":
        assert trained.bound <= expected + 1e-9
    else:
        assert trained.status(1e-4) == "optimal" and trained.bound == pytest.approx(expected, rel=1e-4)


def test_with_few_samples_the_search_on_a_pool_nears_the_proved_optimum():
    """Descents and lines alone end some 45% above it. It takes the LP walk to come nearer."""
    m, ratios = spo.library.grid_shortest_path(), []
    for seed in range(6):
        data = spo.library.grid_data(50, degree=1 + seed % 2, noise=0.25, seed=seed)
        proved = spo.fit(spo.Problem(m, cost=m.cost, route="table"), data.features, data.observed)
        task = task_of(spo.Problem(m, cost=m.cost, route="diagram"), data.features, data.observed)
        searched = Training(task, Settings()).run(exact_methods(), Budget(work=1.5))
        assert proved.status == "optimal"
        ratios.append(searched.best.regret / proved.regret)
    assert min(ratios) > 1 - 1e-3 and np.median(ratios) < 1.2


@pytest.mark.parametrize("seed", range(10))
def test_with_a_capacity_for_each_sample(seed):
    weights, bonus, features, observed = instance(seed)
    given = {"capacity": np.random.default_rng(seed).integers(0, 6, 4)}
    m = knapsack(weights, 4, bonus)
    problem = spo.Problem(m, cost=m.value, given=[m.capacity])
    result = spo.fit(problem, features, observed, intercept=False, given=given)
    assert result.status == "optimal"
    assert result.regret == pytest.approx(least_regret(weights, given["capacity"], bonus, features, observed))


@pytest.mark.usefixtures("steady_clock")
def test_a_large_model_beats_least_squares_within_its_bounds():
    m = spo.library.grid_shortest_path(9)
    problem, data = spo.Problem(m, cost=m.cost), spo.library.grid_data(40, size=9, degree=6, noise=0.25, test_samples=0)
    options = {"coef_bounds": {0: (0, None), 1: (-0.5, 0.5)}}
    plain = spo.fit(problem, data.features, data.observed, method="two-stage", **options)
    result = spo.fit(problem, data.features, data.observed, time_limit=4, **options)
    assert result.route == "diagram"
    assert result.regret < plain.regret
    assert result.regret == problem.regret(result.predictor.predict(data.features), data.observed).mean()
    assert result.predictor.coef[:, 0].min() >= 0
    assert abs(result.predictor.coef[:, 1]).max() <= 0.5
