"""The transformation where each sample has a table of its own."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import exact, fill_choice, solve_by_hand

import pyomo_spo as spo
from pyomo_spo import library
from pyomo_spo.core.errors import TooLargeError

WEIGHTS = [2, 3, 4]


def history(seed):
    rng = np.random.default_rng(seed)
    features, observed = rng.integers(-4, 5, (6, 3, 2)).astype(float), rng.integers(1, 9, (6, 3)).astype(float)
    return features, observed, {"capacity": np.array([1, 3, 4, 5, 5, 7])}


def least_regret(features, observed, capacities):
    """Two shared weights act through their angle alone, and a fine sweep meets every cell of such small numbers."""
    plans = np.array(list(np.ndindex(2, 2, 2)))
    angles = np.linspace(0, 2 * np.pi, 5000) + 1e-5
    total = 0
    for own, values, capacity in zip(features, observed, capacities, strict=True):
        fitting = plans[plans @ WEIGHTS <= capacity]
        guess, truth = fitting @ own @ [np.cos(angles), np.sin(angles)], fitting @ values
        total += ((guess >= guess.max(axis=0) - 1e-12) * (truth.max() - truth)[:, None]).max(axis=0)
    return total.min() / len(features)


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_that_of_a_sweep(formulation, seed):
    m = library.knapsack(WEIGHTS, 5)
    features, observed, given = history(seed)
    problem = spo.Problem(m, cost=m.value, given=m.capacity)
    source = {"problem": problem} if seed else {"cost": m.value}
    t = solve_by_hand(exact(m, features, observed, given=given, formulation=formulation, intercept=False, **source))
    regret = problem.regret(t.spo.predictor().predict(features), observed, given=given).mean()
    assert regret == pytest.approx(pyo.value(t.spo.regret))
    assert regret == pytest.approx(least_regret(features, observed, given["capacity"]))


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
@pytest.mark.usefixtures("steady_clock")
def test_solve_takes_given_data(formulation):
    m = library.knapsack(WEIGHTS, 5)
    features, observed, given = history(0)
    t = exact(m, features, observed, cost=m.value, given=given, formulation=formulation, intercept=False)
    pickle.dumps(t.spo.record.formulation)
    t.own = pyo.Constraint(expr=sum(t.spo.theta.values()) <= 1e3)
    result = spo.solve(t, time_limit=10)
    assert result.status == "optimal"
    assert result.blocks["spo"].regret == pytest.approx(least_regret(features, observed, given["capacity"]))


def test_a_param_is_found_inside_the_target_block():
    m = pyo.ConcreteModel()
    m.shop = pyo.Block()
    fill_choice(m.shop)
    m.shop.stock = pyo.Param(mutable=True)
    m.shop.x["a"].setub(m.shop.stock)
    options = {"cost": m.shop.price, "targets": m.shop, "given": {"stock": [0, 1]}}
    t = solve_by_hand(exact(m, [0.0, 1.0], [[1, 2, 3], [1, 3, 2]], **options))
    assert pyo.value(t.shop.spo.regret) == pytest.approx(0)


def test_given_data_that_does_not_match_is_refused():
    m = library.knapsack(WEIGHTS, 5)
    features, observed, given = history(0)
    with pytest.raises(spo.SPOError, match="'room', which knapsack lacks"):
        exact(m, features, observed, cost=m.value, given={"room": given["capacity"]})
    problem = spo.Problem(m, cost=m.value, given=m.capacity)
    m.fits.set_value(m.fits.body <= 2 * m.capacity)
    with pytest.raises(spo.SPOError, match="another model"):
        exact(m, features, observed, problem=problem, given=given)


def test_a_model_that_would_be_too_large_is_refused_before_it_is_built():
    m = library.grid_shortest_path(4)
    data = library.grid_data(2000, size=4, test_samples=0)
    with pytest.raises(TooLargeError, match=r"max_cases=10 .*spo\.fit"):
        exact(
            m, data.features, data.observed, problem=spo.Problem(m, cost=m.cost, max_cases=10), formulation="dominance"
        )
    with pytest.raises(TooLargeError, match=r"spo\.fit"):
        exact(m, data.features, data.observed, cost=m.cost, formulation="dominance")
    m = library.transport(plants=3, markets=3)
    data, given, _ = library.transport_data(1500, plants=3, markets=3, features=20, test_samples=0)
    for formulation in ("dominance", "tree"):
        with pytest.raises(TooLargeError, match=r"spo\.fit"):
            pyo.TransformationFactory("spo.exact").apply_to(
                m, cost=m.cost, features=data.features, observed=data.observed, given=given, formulation=formulation
            )
    assert m.total_cost.active
    assert not hasattr(m, "spo")
