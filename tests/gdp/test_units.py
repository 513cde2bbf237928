"""Units change no decision, on any solver."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import Judge, designs
from helpers import SOLVERS, choice, exact, history, require, solve_by_hand

import pyomo_spo as spo

UNITS = [(1e6, 1e-6), (1e-6, 1e6), (1e-6, 1e-6)]


@pytest.fixture(scope="module")
def grid():
    model, data = spo.library.grid_shortest_path(3), spo.library.grid_data(6, features=1, noise=0.5, test_samples=0)
    problem = spo.Problem(model, cost=model.cost)
    return model, problem, data, spo.fit(problem, data.features, data.observed).regret


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("feature_unit", "cost_unit"), UNITS)
def test_the_grid_in_extreme_units(grid, solver, feature_unit, cost_unit):
    require(solver)
    lower, problem, data, expected = grid
    features = data.features * feature_unit
    model = exact(lower, features, data.observed * cost_unit, problem=problem)
    result = spo.solve(model, solver=solver)
    assert result.status == "optimal"
    assert result.blocks["spo"].regret / cost_unit == pytest.approx(expected)
    predicted = solve_by_hand(model, solver).spo.predictor().predict(features)
    assert problem.regret(predicted, data.observed).mean() == pytest.approx(expected)


@pytest.mark.parametrize(("feature_unit", "cost_unit"), [*UNITS, (1e-9, 1e9), (1e9, 1e-9)])
def test_the_tree_and_fit_in_extreme_units(feature_unit, cost_unit):
    model, (features, observed) = choice(), history()
    problem = spo.Problem(model, cost=model.price)
    expected = spo.fit(problem, features, observed).regret
    features, observed = features * feature_unit, observed * cost_unit
    assert spo.fit(problem, features, observed).regret / cost_unit == pytest.approx(expected)
    result = spo.solve(exact(model, features, observed, formulation="tree"))
    assert result.blocks["spo"].regret / cost_unit == pytest.approx(expected)


def test_huge_weights_are_loaded_and_obey_a_row_added_later():
    features, observed = history()
    model = exact(choice(), features, observed * 1e7)
    theta = model.spo.theta
    coef = spo.solve(model).blocks["spo"].predictor.coef
    assert [weight.value for weight in theta.values()] == pytest.approx(coef.ravel())
    model.flat = pyo.Constraint(["b", "c"], rule=lambda _, cost: theta[cost, 0] == theta["a", 0])
    constant = observed.mean(axis=0).min() - observed.min(axis=1).mean()
    assert spo.solve(model).blocks["spo"].regret == pytest.approx(1e7 * constant)


@pytest.mark.parametrize("formulation", ["dominance", "tree", "complementarity"])
@pytest.mark.parametrize("unit", [1e5, 1e7, 1e9])
def test_known_terms_still_count_beside_huge_weights(formulation, unit):
    lower, (features, observed) = choice(), history()
    lower.total.expr += unit * (2 * lower.x["a"] - lower.x["b"])
    judge = Judge(np.eye(3, dtype=int).astype(object), np.array([2, -1, 0], dtype=object))
    model = solve_by_hand(exact(lower, features, observed * unit, formulation=formulation, intercept=False))
    least = judge.least_regret(designs(features, 3, False), observed)
    predicted = model.spo.predictor().predict(features) / unit
    assert np.mean(list(map(judge.regret, predicted, observed))) == pytest.approx(least)
    assert pyo.value(model.spo.regret) / unit == pytest.approx(least, rel=1e-5)


def test_glpk_finds_tiny_weights_on_many_features(grid):
    require("glpk")
    lower, problem, _, _ = grid
    data = spo.library.grid_data(10, degree=2)
    features = data.features * 1e6
    predictor = solve_by_hand(exact(lower, features, data.observed * 1e-6, problem=problem), "glpk").spo.predictor()
    assert problem.regret(predictor.predict(features), data.observed).max() == 0
