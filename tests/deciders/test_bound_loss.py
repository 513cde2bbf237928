"""A loss that keeps its solves gives the values of one that does not, and its gradients lead somewhere."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import pyomo_spo as spo


def newsvendor(whole):
    """A unit that lacks costs 9, and one that is left over 1."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(range(2), mutable=True, within=pyo.NonNegativeReals)
    m.order = pyo.Var(range(2), within=pyo.NonNegativeIntegers if whole else pyo.NonNegativeReals)
    m.lacking, m.spare = (pyo.Var(range(2), within=pyo.NonNegativeReals) for _ in range(2))
    m.sold = pyo.Constraint(range(2), rule=lambda m, k: m.order[k] - m.spare[k] == m.demand[k] - m.lacking[k])
    m.cost = pyo.Objective(expr=9 * sum(m.lacking.values()) + sum(m.spare.values()))
    return spo.Problem(m, uncertain=m.demand, commit=m.order)


@pytest.mark.parametrize("kind", [None, "smooth"])
@pytest.mark.parametrize("route", ["table", "diagram", "oracle"])
def test_batches_in_any_order_give_what_loss_gives(route, kind):
    m, random = spo.library.grid_shortest_path(3), np.random.default_rng(0)
    problem, observed = spo.Problem(m, cost=m.cost, route=route), random.uniform(1, 2, (30, 12))
    bound = problem.bound_loss(observed, kind=kind)
    for rows in ([4, 2, 29], [2, 2, 0], slice(None)):
        predicted = random.uniform(1, 2, observed[rows].shape)
        for found, wanted in zip(
            bound(predicted, rows), problem.loss(predicted, observed[rows], kind=kind), strict=True
        ):
            assert found == pytest.approx(wanted)


def test_gradients_have_the_labels_and_the_order_of_the_forecast():
    m = spo.library.classification(3)
    problem, observed = spo.Problem(m, cost=m.cost), pd.DataFrame([[0.0, 5, 1]], ["monday"])
    losses, gradients = problem.bound_loss(observed)(pd.DataFrame([[3.0, 1, 2]], ["monday"], [2, 1, 0]))
    assert losses["monday"] == 7 and gradients.loc["monday"].to_dict() == {2: 0, 1: -2, 0: 2}


@pytest.mark.parametrize(
    ("samples", "message"), [([5], "positions"), ([0.5], "positions"), ([0, 1, 2], "rows|samples")]
)
def test_samples_that_do_not_fit_are_refused(samples, message):
    with pytest.raises(ValueError, match=message):
        newsvendor(False).bound_loss(np.ones((3, 2)))(np.ones((2, 2)), samples)


@pytest.mark.parametrize("whole", [False, True])
def test_gradients_are_seldom_zero_and_lead_to_the_critical_quantile(whole):
    observed = np.random.default_rng(0).normal(50, 10, (300, 2))
    bound, forecast = newsvendor(whole).bound_loss(observed, smoothing=0.1), np.array([40.0, 80.0])
    for step in range(60):
        gradients = bound(np.tile(forecast, (300, 1)))[1]
        assert np.mean(gradients == 0) < 0.1
        forecast -= gradients.mean(axis=0) * (2 if step < 40 else 0.5)
    assert forecast == pytest.approx(np.quantile(observed, 0.9, axis=0), abs=2)


def test_the_perturbed_loss_nears_the_regret_with_little_noise():
    random, problem = np.random.default_rng(0), newsvendor(False)
    predicted, observed = random.uniform(10, 30, (2, 50, 2))
    losses, gradients = problem.loss(predicted, observed, smoothing=1e-7)
    assert losses == pytest.approx(problem.regret(predicted, observed), abs=1e-3)
    assert gradients == pytest.approx(np.where(predicted > observed, 1, -9))
