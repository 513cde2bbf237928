"""Demands far apart in size, outliers, and plans that a solver's tolerance has moved."""

import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.linear_model import QuantileRegressor
from two_stage import newsvendor, problem_of

import pyomo_spo as spo

pytestmark = pytest.mark.filterwarnings("error")


def two_goods(prices):
    """What is not ordered costs five times as much."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param([0, 1], mutable=True)
    m.order, m.late = (pyo.Var([0, 1], within=pyo.NonNegativeReals) for _ in range(2))
    m.serve = pyo.Constraint([0, 1], rule=lambda m, i: m.order[i] + m.late[i] >= m.demand[i])
    m.cost = pyo.Objective(expr=sum(prices[i] * (m.order[i] + 5 * m.late[i]) for i in (0, 1)))
    return problem_of(m)


@pytest.mark.parametrize(
    ("demands", "prices"),
    [([1e13, 1], [1e-12, 1]), ([1e13, 1], [1, 1]), ([1e17, 1e-3], [1, 1]), ([1, 1e-13], [1, 1e13])],
)
def test_a_small_demand_beside_a_large_one_counts(demands, prices):
    problem, demands = two_goods(prices), np.array(demands, dtype=float)
    assert problem.decide(demands)[:2] == pytest.approx(demands, rel=1e-12, abs=0)
    assert problem.optimal_value(demands) == pytest.approx(demands @ prices)
    assert problem.regret(demands * [1, 0.5], demands) == pytest.approx(2 * prices[1] * demands[1])


def test_what_rounding_has_left_of_a_zero_is_zero_unless_its_price_makes_it_count():
    assert two_goods([1, 1]).decide([100, 1e-17])[:2].tolist() == [100, 0]
    with pytest.raises(spo.SPOError, match=r"demand\[1\] is 1e-15 in sample 0.*smaller units"):
        two_goods([1, 1e15]).optimal_value([1, 1e-15])


@pytest.mark.parametrize("case", ["1e5", "1e9", "1e15", "several", "among zeros", "explained by a feature"])
def test_quantile_regression_withstands_outliers(case):
    random = np.random.default_rng(0)
    features = np.c_[random.normal(size=40), np.arange(40) % 20 == 5]
    demands = random.poisson(20 + 5 * features[:, :1], (40, 2)).astype(float)
    if case == "several":
        demands[[3, 7, 2], [0, 0, 1]] = 1e9, 1e7, 1e8
    elif case == "among zeros":
        demands[:, 0] = 1e9 * (np.arange(40) == 3)
    elif case == "explained by a feature":
        demands[:, 0] *= 1 + 99 * features[:, 1]
    else:
        demands[3, 0] = float(case)

    def profit(orders):
        return (np.minimum(orders.clip(0), demands) * [5, 4] - orders.clip(0) * [1, 2]).sum(axis=1).mean()

    found = spo.fit(problem_of(newsvendor([5, 4], [1, 2])), features, demands, method="quantile").predictor
    # Values above a quantile's fit can be lowered to near it without changing it.
    fits = (
        QuantileRegressor(quantile=q, alpha=0).fit(features, demands[:, i].clip(0, 1e4))
        for i, q in enumerate([0.8, 0.5])
    )
    best = profit(np.column_stack([fit.predict(features) for fit in fits]))
    assert profit(found.predict(features)) == pytest.approx(best, rel=0.01)


def plant(unit, must_serve, whole):
    m, goods = pyo.ConcreteModel(), range(2)
    m.demand = pyo.Param(goods, mutable=True, within=pyo.NonNegativeReals)
    m.on, m.make = pyo.Var(goods, within=pyo.Binary), pyo.Var(goods, within=pyo.NonNegativeReals)
    m.sell = pyo.Var(goods, within=pyo.NonNegativeIntegers if whole else pyo.NonNegativeReals)
    m.switch = pyo.Constraint(goods, rule=lambda m, i: m.make[i] <= 1e4 * unit * m.on[i])
    m.room = pyo.Constraint(expr=sum(m.make.values()) <= 60 * unit)
    m.stock = pyo.Constraint(goods, rule=lambda m, i: m.sell[i] <= m.make[i])
    m.market = pyo.Constraint(goods, rule=lambda m, i: (int(must_serve) * m.demand[i], m.sell[i], m.demand[i]))
    m.cost = pyo.Objective(expr=sum(10 * m.on[i] + (m.make[i] - 3 * m.sell[i]) / unit for i in goods))
    return spo.Problem(m, uncertain=m.demand, commit=[m.on, m.make])


@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize("must_serve", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_a_plan_that_is_off_by_a_solvers_tolerance_has_the_value_of_the_exact_one(unit, must_serve, whole):
    problem, random = plant(unit, must_serve, whole), np.random.default_rng(0)
    demands = np.repeat([[40.0, 20], [0, 0], [40, 0]], 4, axis=0)
    errors = np.tile([1e-12, 1e-9, 1e-7, 1e-6], 3)[:, None] * random.choice([-1, 1], (12, 6))
    plans = np.hstack([demands > 0, unit * demands, 0 * demands]) + errors
    assert problem.value(plans, unit * demands) == pytest.approx(np.repeat([-100, 0, -70], 4), abs=1e-5)
    with pytest.raises(spo.SPOError, match="no feasible recourse"):
        problem.value([0, 1, 1e-3 * unit, 20 * unit, 0, 0], [0, 20 * unit])
