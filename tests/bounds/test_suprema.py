"""Each draw's supremum, against weights on a grid of whole numbers, where ties abound."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, task_of

import pyomo_spo as spo
from pyomo_spo.bounds.suprema import suprema
from pyomo_spo.core.budget import Budget


def switches(sense=pyo.minimize):
    """Two independent parts, with known terms."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param([0, 1], mutable=True)
    m.x = pyo.Var([0, 1], within=pyo.Binary)
    m.total = pyo.Objective(expr=(m.price[0] + 1) * m.x[0] + (m.price[1] - 2) * m.x[1], sense=sense)
    return m


def brute_force(problem, task, signs, values):
    grid = np.array(list(itertools.product(*values)), dtype=float)
    predicted = np.vstack([task.layout.predict(weights) for weights in grid])
    observed = np.tile(task.samples.observed, (len(grid), 1))
    regrets = abs(problem.value(problem.decide(predicted), observed) - problem.optimal_value(observed))
    return (regrets.reshape(len(grid), -1) @ signs.T).max(axis=0) / len(task.samples)


def setting(model, features, intercept):
    problem, random = spo.Problem(model, cost=model.price), np.random.default_rng(0)
    observed = random.integers(-4, 5, (len(features), len(problem.costs)))
    task = task_of(problem, features, observed, intercept)
    return problem, task, random.choice([-1.0, 1.0], (4, len(features)))


LINE, STEPS = [[-1], [0], [0], [1], [2]], range(-4, 5)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (choice(), [[0], STEPS, STEPS, [0], STEPS, STEPS]),
        (switches(), [range(-2, 3)] * 2 + [range(-5, 6)] * 2),
        (switches(pyo.maximize), [range(-2, 3)] * 2 + [range(-5, 6)] * 2),
    ],
)
def test_the_supremum_is_exact_with_an_intercept_for_each_cost(model, values):
    problem, task, signs = setting(model, LINE, True)
    proved, reached = (
        suprema(problem.argmin()._table, task.layout, task.samples.observed, signs, Budget())[0],
        brute_force(problem, task, signs, values),
    )
    assert (proved >= reached - 1e-12).all()
    assert proved == pytest.approx(reached, abs=0.01)
    assert (
        suprema(problem.argmin()._table, task.layout, task.samples.observed, signs, Budget(0))[0] >= reached - 1e-12
    ).all()


@pytest.mark.parametrize(
    ("features", "intercept", "weights"),
    [
        (LINE, False, 3),
        (np.random.default_rng(1).integers(0, 2, (6, 3, 1)), False, 1),
        (np.random.default_rng(2).integers(0, 2, (6, 3, 2)), True, 3),
    ],
)
def test_ties_are_covered_where_the_class_cannot_break_them(features, intercept, weights):
    problem, task, signs = setting(choice(), features, intercept)
    reached = brute_force(problem, task, signs, [range(-2, 3)] * weights)
    assert (
        suprema(problem.argmin()._table, task.layout, task.samples.observed, signs, Budget())[0] >= reached - 1e-12
    ).all()


def test_the_report_covers_the_mean_over_all_signs():
    problem, task, _ = setting(choice(), LINE, False)
    every = np.array(list(itertools.product([-1.0, 1.0], repeat=5)))
    exact = brute_force(problem, task, every, [range(-2, 3)] * 3).mean()
    predictor = task.layout.predictor(np.ones(3))
    report = spo.generalization_bound(
        problem, predictor, LINE, task.samples.observed, kind="rademacher", intercept=False, draws=6
    )
    constants = report.constants
    assert exact <= constants["complexity"] == constants["mean_supremum"] + constants["monte_carlo_error"]
    assert "larger class" in report.assumptions[-1]
    assert report.terms["confidence"] == pytest.approx(3 * report.omega * np.sqrt(np.log(4 / 0.05) / 10))


def test_counting_stands_in_for_draws_that_prove_nothing():
    m, features = choice("ab"), np.random.default_rng(0).normal(size=(400, 1))
    problem = spo.Problem(m, cost=m.price)
    arguments = (
        problem,
        spo.bounds.linear_predictor([[1], [0]], costs=problem.costs),
        features,
        np.tile([0, 1], (400, 1)),
    )
    report = spo.generalization_bound(*arguments, kind="rademacher", time_limit=0)
    assert "time ran out on 20 of 20 draws" in str(report)
    assert report.terms["complexity"] == pytest.approx(
        spo.generalization_bound(*arguments, kind="natarajan").terms["complexity"] / 2
    )
