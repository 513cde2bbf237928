"""Objectives that reach the costs through totals defined by equalities."""

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import exact, solve_by_hand
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

COSTS = np.array([[3.0, -1.0, 2.0], [-2.0, 4.0, -3.0], [1.0, 2.0, 5.0]])


def buying(prices=None, **domain):
    """Buy between 1 and 2 of three items; the last also has a known fee of 0.5."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), mutable=True) if prices is None else pyo.Param(range(3), initialize=prices)
    m.x = pyo.Var(range(3), within=pyo.Binary)
    m.count = pyo.Constraint(expr=(1, sum(m.x.values()), 2))
    m.goods, m.fees, m.total = pyo.Var(**domain), pyo.Var(), pyo.Var(**domain)
    m.sum_total = pyo.Constraint(expr=2 * m.total - 2 * m.fees == 2 * m.goods)
    m.sum_goods = pyo.Constraint(expr=m.goods == pyo.sum_product(m.price, m.x))
    m.sum_fees = pyo.Constraint(expr=m.fees == 0.5 * m.x[2])
    m.spend = pyo.Objective(expr=m.total)
    return m


def test_a_chain_of_totals_is_substituted():
    m = buying()
    problem = spo.Problem(m, cost=m.price)
    assert problem.optimal_value(COSTS) == pytest.approx([-1, -4.5, 1])
    assert "totals substituted: total, goods" in repr(problem)
    assert m.spend.expr is m.total


def by_highs(problem, m, costs, **given):
    """The optimum of the model as it is written."""
    problem.set_costs(m, costs, **given)
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    return pyo.value(next(m.component_data_objects(pyo.Objective)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
@pytest.mark.parametrize("domain", [pyo.NonNegativeReals, pyo.NonPositiveReals])
@pytest.mark.parametrize("given", [None, {"fee": 2.0}])
def test_a_sign_bound_gives_the_answer_of_the_written_model_or_is_refused(sense, domain, given):
    m = buying()
    m.goods.domain, m.spend.sense, m.fee = domain, sense, pyo.Param(mutable=True, initialize=1)
    m.sum_goods.set_value(m.goods == m.fee * pyo.sum_product(m.price, m.x))
    problem, answered = spo.Problem(m, cost=m.price, given=given and m.fee), []
    levels = np.repeat([[-3], [3]], 6, axis=0)
    for costs in levels + np.random.default_rng(0).uniform(-5, 5, (12, 3)):
        try:
            value = problem.optimal_value(costs, given=given)
        except spo.SPOError as error:
            assert "sign bound of the total goods" in str(error)
            answered.append(False)
        else:
            assert value == pytest.approx(by_highs(problem, m, costs, given=given))
            answered.append(True)
    assert set(answered) == {False, True}


@pytest.mark.filterwarnings("error")
def test_every_call_refuses_a_decision_that_breaks_a_sign_bound():
    m = buying(within=pyo.NonNegativeReals)
    problem, fine, broken = spo.Problem(m, cost=m.price), COSTS[2], COSTS[0]
    assert problem.regret(fine[::-1], fine) == 4.5
    features = np.arange(4.0)[:, None]
    # The line through these prices is below 0 at the first sample.
    steep = np.array([[1.0, 2, 3], [1, 2, 3], [1, 2, 3], [90, 90, 90]])
    line = LinearRegression().fit(features, steep)
    negative = exact(m, features, steep)
    negative.spo.theta.fix(0)
    for item, intercept in negative.spo.intercept.items():
        intercept.fix(item - 1.5)
    for call in (
        lambda: spo.solve(negative.clone()),
        lambda: solve_by_hand(negative).spo.predictor(),
        lambda: problem.decide(broken),
        lambda: problem.regret(broken, fine),
        lambda: problem.normalized_regret(fine, broken),
        lambda: problem.loss(fine, broken),
        lambda: problem.argmin(),
        lambda: spo.fit(problem, features[:3], COSTS),
        lambda: spo.SPORegressor(problem).fit(features[:3], COSTS),
        lambda: spo.backtest(problem, {"line": LinearRegression()}, features, steep, cv=[([2, 3], [0, 1])]),
        lambda: spo.compare(problem, features, [fine] * 4, test=(features[:3], COSTS), methods=["two-stage"]),
        lambda: spo.generalization_bound(problem, line, features, steep, kind="holdout"),
        lambda: spo.fit(problem, features, steep, method="two-stage"),
    ):
        with pytest.raises(spo.SPOError, match="sign bound of the total"):
            call()
    assert spo.fit(problem, features, steep, prediction_bounds=(0, None)).regret == 0


def test_named_vars_behind_a_total_can_be_deployed_again_and_again():
    m = buying(prices={0: 1.0, 1: 2.0, 2: 3.0})
    problem = spo.Problem(m, cost=m.x)
    for costs, best in zip(COSTS, [-1, -5, 1], strict=True):
        assert problem.optimal_value(costs) == pytest.approx(best)
        problem.set_costs(m, costs)
        pyo.SolverFactory("highs").solve(m)
        assert pyo.value(m.spend) == pytest.approx(best)


def test_a_shortage_is_no_total():
    m = buying(prices={0: 1.0, 1: 2.0, 2: 3.0})
    m.short = pyo.Var(within=pyo.NonNegativeReals)
    m.demand = pyo.Constraint(expr=m.x[0] + m.x[1] + m.short == 1)
    m.spend.set_value(m.total + 10 * m.short)
    assert spo.Problem(m, cost=m.x).optimal_value([-1, -2, 1]) == pytest.approx(-2)


def test_a_total_that_only_reports_is_ignored():
    m = buying()
    m.first = pyo.Var()
    m.sum_first = pyo.Constraint(expr=m.first == m.price[0] * m.x[0])
    assert spo.Problem(m, cost=m.price).optimal_value(COSTS) == pytest.approx([-1, -4.5, 1])


@pytest.mark.parametrize("budget", ["row", "bound", "slack", "valued slack"])
def test_a_budget_on_the_costs_is_refused(budget):
    m = buying()
    if budget == "row":
        m.budget = pyo.Constraint(expr=m.goods <= 4)
    elif budget == "bound":
        m.total.setub(4)
    else:
        m.left = pyo.Var(within=pyo.NonNegativeReals)
        m.budget = pyo.Constraint(expr=m.left == 4 - pyo.sum_product(m.price, m.x))
    if budget == "valued slack":
        m.spend.set_value(m.total - 0.1 * m.left)
    with pytest.raises(spo.SPOError, match=r"price\[0\] appears in the constraint"):
        spo.Problem(m, cost=m.price)


def test_a_written_decision_brings_its_totals():
    m = buying()
    problem = spo.Problem(m, cost=m.price)
    problem.set_decision(m, problem.decide(COSTS[1]))
    assert m.total.value is None
    problem.set_costs(m, COSTS[1])
    problem.set_decision(m, problem.decide(COSTS[1]))
    assert (m.goods.value, pyo.value(m.spend)) == pytest.approx((-5, -4.5))


@pytest.mark.parametrize(("fee", "value"), [(0.01, None), (2.0, 7 + 3)])
def test_cost_vars_with_a_small_fee_beside_their_total_are_ambiguous(fee, value):
    m = buying({0: 3.0, 1: 4.0, 2: 5.0})
    m.spend.expr = m.goods + fee * sum(m.x.values())
    m.sum_total.deactivate()
    m.sum_fees.deactivate()
    if value is None:
        with pytest.raises(spo.SPOError, match=r"ambiguous what cost=x predicts.*total goods.*mutable Param"):
            spo.Problem(m, cost=m.x)
    else:
        assert spo.Problem(m, cost=m.x).optimal_value([7, 8, 9]) == pytest.approx(value)
