"""Many samples of given data on the oracle, in programs that need scaling or tightening, against enumeration."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import pyomo_spo as spo

pytestmark = pytest.mark.filterwarnings("error")

FEES, ROOM = np.array([7.0, 3.0, 5.0, 4.0]), np.array([9.0, 6.0, 8.0, 5.0])
WEIGHTS = np.array([4, 6, 2, 8, 6, 10])


def plants(big_m, unit):
    m = pyo.ConcreteModel()
    m.price, m.demand = pyo.Param(range(4), mutable=True), pyo.Param(mutable=True)
    m.make, m.open = pyo.Var(range(4), within=pyo.NonNegativeReals), pyo.Var(range(4), within=pyo.Binary)
    m.room = pyo.Constraint(range(4), rule=lambda m, i: m.make[i] <= ROOM[i])
    m.linked = pyo.Constraint(range(4), rule=lambda m, i: m.make[i] <= big_m * m.open[i])
    m.served = pyo.Constraint(expr=unit * sum(m.make.values()) == unit * m.demand)
    m.spend = pyo.Objective(expr=sum(m.price[i] * m.make[i] + FEES[i] * m.open[i] for i in range(4)))
    return spo.Problem(m, cost=m.price, given=m.demand)


def cheapest_plan(prices, demand):
    """Fill the cheapest of each set of open plants first. Returns the amounts and the fees."""
    plans = []
    for opened in np.array(list(itertools.product([0, 1], repeat=4))):
        if opened @ ROOM >= demand:
            order, made = np.argsort(prices), np.zeros(4)
            made[order] = np.diff(np.minimum(np.cumsum((opened * ROOM)[order]), demand), prepend=0)
            plans.append((made, opened @ FEES))
    return min(plans, key=lambda plan: plan[0] @ prices + plan[1])


@pytest.mark.parametrize(("big_m", "unit"), [(10, 1), (1e6, 1), (1e12, 1), (1e9, 1e-9), (10, 1e12)])
def test_a_large_m_and_odd_units_change_no_regret(big_m, unit):
    rng, problem = np.random.default_rng(0), plants(big_m, unit)
    (predicted, observed), demands = rng.uniform(0, 3, (2, 60, 4)), rng.uniform(0.01, 25, 60)
    chosen, best = (
        np.array(
            [
                made @ truth + fees
                for (made, fees), truth in zip(map(cheapest_plan, values, demands), observed, strict=True)
            ]
        )
        for values in (predicted, observed)
    )
    assert problem.optimal_value(observed, given={"demand": demands}) == pytest.approx(best)
    assert problem.regret(predicted, observed, given={"demand": demands}) == pytest.approx(chosen - best, abs=1e-7)


@pytest.mark.parametrize("big_m", [10, 1e9])
def test_a_tied_decision_does_not_depend_on_the_other_samples(big_m):
    rng = np.random.default_rng(1)
    prices, demands = rng.integers(0, 2, (60, 4)), rng.integers(1, 25, 60)
    together = plants(big_m, 1).decide(prices, given={"demand": demands})
    problem = plants(big_m, 1)
    for n in reversed(range(0, 60, 5)):
        assert problem.decide(prices[n], given={"demand": demands[n]}) == pytest.approx(together[n])


@pytest.mark.parametrize("big_m", [10, 1e9])
def test_the_one_infeasible_sample_among_many_is_named(big_m):
    demands = np.random.default_rng(2).uniform(1, 25, 80)
    demands[57] = ROOM.sum() + 0.01
    with pytest.raises(spo.SPOError, match=r"(?s)57.*infeasible|infeasible.*57"):
        plants(big_m, 1).optimal_value(np.ones((80, 4)), given={"demand": demands})


def test_sides_between_the_values_of_an_integer_row_admit_the_same_decisions():
    m = pyo.ConcreteModel()
    m.value, m.take = pyo.Param(range(6), mutable=True), pyo.Var(range(6), within=pyo.Binary)
    m.least, m.most = pyo.Param(mutable=True), pyo.Param(mutable=True)
    m.carried = pyo.Constraint(expr=(m.least, sum(int(w) * m.take[i] for i, w in enumerate(WEIGHTS)), m.most))
    m.worth = pyo.Objective(expr=pyo.sum_product(m.value, m.take), sense=pyo.maximize)
    rng, plans = np.random.default_rng(3), np.array(list(itertools.product([0, 1], repeat=6)))
    least = rng.integers(-2, 20, 70) + rng.choice([0, 1e-3, 0.5, 0.999], 70)
    most = least + rng.integers(4, 9, 70) + rng.choice([0, 0.25], 70)
    predicted, observed = rng.integers(-3, 4, (2, 70, 6))
    allowed = (plans @ WEIGHTS >= least[:, None]) & (plans @ WEIGHTS <= most[:, None])
    scores, worth = (np.where(allowed, values @ plans.T, -np.inf) for values in (predicted, observed))
    worst = np.where(scores == scores.max(axis=1, keepdims=True), worth, np.inf).min(axis=1)
    problem = spo.Problem(m, cost=m.value, given=[m.least, m.most])
    found = problem.regret(predicted, observed, given={"least": least, "most": most})
    assert found == pytest.approx(worth.max(axis=1) - worst)


@pytest.mark.parametrize("unit", [1, 1e8])
def test_many_samples_with_the_same_given_coefficients_are_solved_with_them(unit):
    rng = np.random.default_rng(4)
    m = pyo.ConcreteModel()
    m.price, m.use = pyo.Param(range(12), mutable=True), pyo.Param(range(4), range(12), mutable=True, initialize=1)
    m.x = pyo.Var(range(12), bounds=(0, 1))
    m.fits = pyo.Constraint(range(4), rule=lambda m, r: sum(m.use[r, j] * m.x[j] for j in range(12)) <= 9 * unit)
    m.spend = pyo.Objective(expr=pyo.sum_product(m.price, m.x))
    use, prices = rng.uniform(1, 5, (4, 12)), rng.normal(size=(40, 12))
    problem = spo.Problem(m, cost=m.price, given=m.use, route="oracle")
    found = problem.optimal_value(prices, given={"use": np.tile(use * unit, (40, 1, 1))})
    assert found == pytest.approx([linprog(values, use, [9] * 4, bounds=(0, 1)).fun for values in prices])
