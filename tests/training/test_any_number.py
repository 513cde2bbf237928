"""Training where rows are hard, and where prices and quantities are predicted together."""

import itertools
import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo


def covering(whole=False):
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(mutable=True)
    m.order = pyo.Var(within=pyo.NonNegativeIntegers if whole else pyo.NonNegativeReals)
    m.need = pyo.Constraint(expr=m.order >= m.demand)
    m.cost = pyo.Objective(expr=3 * m.order)
    return m


def sales(seed, count=200):
    random = np.random.default_rng(seed)
    features = random.uniform(0, 1, (count, 1))
    return features, 20 + 10 * features + random.normal(size=(count, 1)) * (1 + 2 * features)


def least_cover(features, demand):
    design = np.c_[features, np.ones(len(features))]
    return 3 * (linprog(design.mean(axis=0), -design, -demand[:, 0], bounds=(None, None)).fun - demand.mean())


@pytest.mark.usefixtures("steady_clock")
@pytest.mark.parametrize("seed", range(3))
def test_an_order_that_must_cover_the_demand_reaches_the_covering_lp(seed):
    m, (features, demand) = covering(), sales(seed)
    result = spo.fit(spo.Problem(m, uncertain=m.demand, commit=m.order), features, demand, time_limit=8)
    assert result.regret == pytest.approx(least_cover(features, demand), rel=1e-4)
    assert "new samples may still fail" in result.message


@pytest.mark.usefixtures("steady_clock")
def test_whole_orders_and_the_estimator_cover_every_training_sample():
    m, (features, demand) = covering(whole=True), sales(0, 60)
    problem = spo.Problem(m, uncertain=m.demand, commit=m.order)
    estimator = spo.SPORegressor(problem, cv=2, time_limit=10).fit(features, demand)
    for model in (estimator, spo.fit(problem, features, demand, time_limit=8).predictor):
        assert (problem.decide(model.predict(features)) >= demand).all()
        assert problem.regret(model.predict(features), demand).mean() < least_cover(features, demand) + 3
    assert any("may still fail" in note for note in estimator.notes_)


@pytest.mark.usefixtures("steady_clock")
def test_a_hard_row_on_a_sum_of_orders_needs_no_start():
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(range(3), mutable=True, within=pyo.NonNegativeReals)
    m.make, m.stock = pyo.Var(range(3), bounds=(0, 40)), pyo.Var(range(3), within=pyo.NonNegativeReals)
    m.flow = pyo.Constraint(
        range(3), rule=lambda m, t: m.stock[t] == (m.stock[t - 1] if t else 0) + m.make[t] - m.demand[t]
    )
    m.cost = pyo.Objective(expr=sum((2 + t) * m.make[t] + 0.3 * m.stock[t] for t in range(3)))
    random = np.random.default_rng(0)
    features = random.uniform(0, 1, (40, 1))
    demand = 12 + 8 * features + random.uniform(-4, 4, (40, 3))
    problem = spo.Problem(m, uncertain=m.demand, commit=m.make)
    plans = problem.decide(spo.fit(problem, features, demand, time_limit=8).predictor.predict(features))
    assert ((plans[:, :3] - demand).cumsum(axis=1) >= -1e-9).all()


def trader():
    """Buy ahead at a price that is not known, or later at 4, for a demand that is not known either."""
    m = pyo.ConcreteModel()
    m.price, m.demand = pyo.Param(mutable=True), pyo.Param(mutable=True, within=pyo.NonNegativeReals)
    m.ahead, m.later = pyo.Var(bounds=(0, 10)), pyo.Var(within=pyo.NonNegativeReals)
    m.need = pyo.Constraint(expr=m.ahead + m.later >= m.demand)
    m.cost = pyo.Objective(expr=m.price * m.ahead + 4 * m.later)
    return m


def least_regret_of_the_trader(observed):
    """Without features, every sample has one plan. Each amount is that of some forecast, and the best is at a kink."""
    price, demand = observed.T
    costs = (price * ahead + 4 * np.maximum(demand - ahead, 0) for ahead in (0, 10, *demand))
    return min(cost.mean() for cost in costs) - (np.minimum(price, 4) * demand).mean()


@pytest.mark.parametrize("seed", range(4))
def test_a_plain_solver_proves_predicted_costs_and_sides(seed):
    m, observed = trader(), np.random.default_rng(seed).uniform([0.5, 1], [5.5, 9], (3, 2))
    t = pyo.TransformationFactory("spo.exact").create_using(
        m, cost=m.price, uncertain=m.demand, commit=m.ahead, features=np.zeros((3, 0)), observed=observed
    )
    pyo.TransformationFactory("gdp.bigm").apply_to(t)
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(t))
    problem = spo.Problem(m, cost=m.price, uncertain=m.demand, commit=m.ahead)
    regret = problem.regret(t.spo.predictor().predict(np.zeros((3, 0))), observed).mean()
    assert regret == pytest.approx(least_regret_of_the_trader(observed), abs=1e-3)
    assert pyo.value(t.spo.regret) == pytest.approx(regret, abs=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_the_transformation_with_a_feature_is_no_worse_than_a_grid_of_weights(seed):
    m, observed = trader(), np.random.default_rng(seed).uniform([0.5, 1], [7, 9], (3, 2))
    roles, features = {"cost": m.price, "uncertain": m.demand, "commit": m.ahead}, np.array([[-1.0], [0.0], [1.0]])
    t = pyo.TransformationFactory("spo.exact").create_using(m, features=features, observed=observed, **roles)
    result, least = spo.solve(t, time_limit=20), np.inf
    lines = [middle + slope * features[:, 0] for middle in np.arange(0, 10, 0.05) for slope in np.arange(-6, 6, 0.05)]
    # A line of prices can switch buying ahead on for any run of samples at either end.
    for buys in set(itertools.product((0, 1), repeat=3)) - {(1, 0, 1), (0, 1, 0)}:
        ahead = np.clip(lines, 0, 10) * buys
        costs = observed[:, 0] * ahead + 4 * np.maximum(observed[:, 1] - ahead, 0)
        least = min(least, (costs - observed[:, 0].clip(None, 4) * observed[:, 1]).mean(axis=1).min())
    assert result.regret_bound <= least + 1e-6
    assert result.regret <= least + 1e-3


@pytest.mark.usefixtures("steady_clock")
def test_a_predicted_coefficient_gets_the_implicit_block():
    m, harvests = spo.library.farmer(), np.outer([0.8, 1.0, 1.2], [2.5, 3.0, 20.0])
    options = {"uncertain": m.harvest, "commit": m.acres, "features": np.zeros((3, 0)), "observed": harvests}
    transformation = pyo.TransformationFactory("spo.exact")
    with pytest.raises(spo.SPOError, match=r"coefficient of a row.*formulation='auto'"):
        transformation.create_using(m, formulation="complementarity", **options)
    result = spo.solve(transformation.create_using(m, **options), time_limit=20)
    assert result.regret_bound == pytest.approx(115_405.56 - 108_390, abs=0.01)
    assert result.regret < 115_405.56 - 107_240


@pytest.mark.usefixtures("steady_clock")
def test_prices_and_wind_go_through_every_call(tmp_path):
    m, random = spo.library.wind_farm(slots=3), np.random.default_rng(0)
    m.short_fee.store_values(15.0)
    problem = spo.Problem(m, cost=m.spot, uncertain=m.wind, commit=m.bid)
    features = {"spot": random.normal(size=(80, 3, 1)), "wind": random.uniform(0.3, 0.7, (80, 3, 1))}
    observed = {
        "wind": features["wind"][..., 0] + random.uniform(-0.3, 0.3, (80, 3)),
        "spot": 40 + 10 * features["spot"][..., 0] + random.normal(size=(80, 3)),
    }
    table = spo.compare(problem, features, observed, test=(features, observed), time_limit=30)
    assert table["exact"].test_regret < 0.85 * table["two-stage"].test_regret

    predictor = table.results["exact"].predictor
    predictor.save(tmp_path / "p.json")
    forecast = spo.load(tmp_path / "p.json").predict(features)
    assert problem.regret(forecast, observed).mean() == pytest.approx(table["exact"].train_regret)
    assert problem.loss(forecast, observed, kind="smooth")[1].any(axis=0).all()

    estimator = spo.SPORegressor(problem, base=LinearRegression(), cv=2, time_limit=20)
    restored = pickle.loads(pickle.dumps(estimator.fit(features, observed)))
    assert -restored.score(features, observed) < table["two-stage"].train_regret
    assert spo.backtest(problem, {"a": LinearRegression(), "b": estimator}, features, observed, cv=2)["b"].gain > 0
