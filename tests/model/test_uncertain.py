"""What ``uncertain=`` accepts and refuses, domains, infeasibility, and writing back."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import state
from two_stage import by_pyomo, must_serve, newsvendor, problem_of

import pyomo_spo as spo


def add_row(m, row):
    m.c = pyo.Constraint(expr=row)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: add_row(m, m.demand[1] * m.sell[0] <= 9),
        lambda m: m.profit.set_value(m.profit.expr + m.demand[0] * m.sell[1] / 9),
        lambda m: add_row(m, m.order[0] <= m.demand[0] ** 2 / 4),
        lambda m: add_row(m, m.order[0] <= m.demand[0] * m.demand[1] / 9),
        lambda m: add_row(m, m.sell[0] <= 8 / m.demand[0]),
        lambda m: m.order[0].setub(pyo.sqrt(m.demand[0])),
        lambda m: m.profit.set_value(m.profit.expr + abs(m.demand[0] - 3)),
        lambda m: add_row(m, m.order[0] <= pyo.ceil(m.demand[0] / 2)),
    ],
)
def test_any_expression_of_the_params_is_taken(change):
    (m := newsvendor()).demand.store_values(1.0)
    change(m)
    problem, forecast, observed = problem_of(m), [3.5, 4.0], [4.5, 5.0]
    value, optimal = by_pyomo(m, forecast, observed)
    assert problem.regret(forecast, observed) == pytest.approx(optimal - value)


def test_a_plan_that_is_always_unbounded_is_refused_by_name():
    (m := newsvendor()).profit.set_value(m.order[0])
    before = state(m)
    with pytest.raises(spo.SPOError, match=r"unbounded.*order\[0\]"):
        problem_of(m)
    assert state(m) == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda m: {"uncertain": m.demand, "commit": m.order, "cost": m.demand}, "both cost= and uncertain="),
        (lambda m: {"uncertain": m.demand}, "commit= names nothing"),
        (lambda m: {"uncertain": [], "commit": m.order}, "uncertain= names nothing"),
        (lambda m: {"uncertain": m.order, "commit": m.order}, "uncertain= names the Var order"),
        (lambda m: {"uncertain": m.demand, "commit": m.demand}, "commit= names the Param demand. Name a Var"),
        (lambda m: {"uncertain": m.demand, "commit": "order"}, "commit= is a str"),
        (lambda m: {"uncertain": m.demand, "commit": newsvendor().order}, "commit= names order, which the model never"),
        (lambda m: {"uncertain": [m.demand, m.idle], "commit": m.order}, "uncertain= names idle"),
        (lambda m: {"uncertain": m.frozen, "commit": m.order}, "immutable"),
        (lambda m: {"uncertain": m.demand, "commit": m.order, "given": m.demand[0]}, "both uncertain= and given="),
        (lambda m: {"uncertain": m.demand, "commit": m.order, "route": "table"}, "route='table' exists only for"),
    ],
)
def test_bad_arguments_are_named(options, words):
    m = newsvendor()
    m.idle, m.frozen = pyo.Param(mutable=True), pyo.Param([0], initialize=1)
    with pytest.raises(spo.SPOError, match=words):
        spo.Problem(m, **options(m))


def test_what_exists_only_for_costs_is_refused_by_name():
    problem = problem_of(newsvendor())
    with pytest.raises(spo.SPOError, match="argmin exists only for predicted costs"):
        problem.argmin()
    with pytest.raises(spo.SPOError, match=r"kind='spo\+' exists only.*kind='smooth'"):
        problem.loss([1, 1], [2, 2], kind="spo+")


def test_printing_shows_what_was_understood():
    text = repr(problem_of(newsvendor()))
    assert "uncertain: 2 (demand[0], demand[1])" in text
    assert "committed: 2 (order[0], order[1])" in text


@pytest.mark.parametrize(
    ("domain", "forecast", "moved"),
    [
        (pyo.NonNegativeReals, [-2, 1.5], [0, 1.5]),
        (pyo.PositiveReals, [-2, 1.5], [0, 1.5]),
        (pyo.PercentFraction, [-2, 1.5], [0, 1]),
        (pyo.NonNegativeIntegers, [-0.7, 2.6], [0, 3]),
        (pyo.PositiveIntegers, [0.2, 2.4], [1, 2]),
        (pyo.Binary, [0.4, 7], [0, 1]),
        ([1, 5, 12], [2.9, 9], [1, 12]),
        (range(0, 50, 10), [14, 99], [10, 40]),
    ],
)
def test_a_forecast_is_moved_into_the_domain(domain, forecast, moved):
    m = newsvendor(domain=domain)
    problem = problem_of(m)
    assert problem.decide(forecast)[:2].tolist() == moved
    assert problem.regret(forecast, moved) == 0
    problem.set_costs(m, forecast)
    assert [m.demand[i].value for i in (0, 1)] == pytest.approx(moved)


def test_a_forecast_without_a_plan_names_its_sample_and_rows():
    problem, forecasts = problem_of(must_serve()), pd.DataFrame([[1, 1], [6, 7]], ["mon", "tue"])
    words = r"forecast of sample 1 \(counted from 0, labelled 'tue'\) leaves no plan.*serve\[0\], serve\[1\], room"
    with pytest.raises(spo.SPOError, match=words):
        problem.decide(forecasts)
    with pytest.raises(spo.SPOError, match=words):
        problem.regret(forecasts, forecasts * 0)
    with pytest.raises(spo.SPOError, match=r"sample 0 .*wanted\[1\].*NonNegativeReals"):
        problem_of(newsvendor(domain=pyo.Reals)).decide([1, -1])


@pytest.mark.parametrize("solver", ["kernel", "highs"])
def test_a_plan_without_recourse_names_its_sample_its_row_and_the_remedy(solver, request):
    if solver == "highs":
        request.getfixturevalue("only_highs")
    problem, forecasts, observed = problem_of(must_serve()), [[3, 3], [3, 3], [3, 3]], [[1, 1], [1, 1], [2, 4]]
    words = r"plan of sample 2 .* no feasible recourse.* satisfies serve\[1\] at .*penalised slack"
    with pytest.raises(spo.SPOError, match=words):
        problem.regret(forecasts, observed)
    with pytest.raises(spo.SPOError, match=words):
        problem.value(problem.decide(forecasts), observed)
    with pytest.raises(spo.SPOError, match=words):
        problem.loss(forecasts, np.array(observed) * [1, 2], kind="smooth")
    assert problem_of(must_serve(slack=10)).regret(forecasts, observed).tolist() == [6, 6, 9]


def test_an_uncertain_bound_on_a_committed_variable_holds_at_the_observed_values_too():
    m = newsvendor()
    m.order[0].setub(m.demand[0])
    with pytest.raises(spo.SPOError, match=r"no feasible recourse.*the bounds of order\[0\]"):
        problem_of(m).regret([5, 5], [4, 5])


def test_observed_values_that_no_plan_can_meet_are_named():
    with pytest.raises(spo.SPOError, match=r"observed values of sample 1 .*perfect information.*room.*slack"):
        problem_of(must_serve()).regret([[1, 1], [1, 1]], [[1, 1], [8, 8]])


def test_a_plan_from_elsewhere_may_be_rounded_but_not_infeasible():
    problem = problem_of(newsvendor(capacity=10, whole=False))
    assert problem.value([4.000001, 6, 0, 0], [7, 6]) == pytest.approx(18, abs=1e-4)
    with pytest.raises(spo.SPOError, match="satisfies room"):
        problem.value([4.1, 6, 0, 0], [7, 6])
    with pytest.raises(spo.SPOError, match=r"sample 1 .*the bounds of order\[1\]"):
        problem.value([[4, 6, 0, 0], [4, -1, 0, 0]], [7, 6])
    with pytest.raises(spo.SPOError, match=r"integer domain of order\[0\]"):
        problem_of(newsvendor(whole=True)).value([4.5, 6, 0, 0], [7, 6])


@pytest.mark.parametrize(("room", "words"), [(-1.0, r"bounds of order\[0\]"), (0.0, "undefined")])
def test_given_values_that_cannot_be_used_name_their_sample(room, words):
    m = newsvendor()
    m.room = pyo.Param(mutable=True)
    m.order[0].setub(1 / m.room)
    with pytest.raises(spo.SPOError, match=f"given values of sample 1 .*{words}"):
        problem_of(m, given=m.room).decide([[1, 1], [1, 1]], given={"room": [1.0, room]})


def test_a_forecast_and_a_plan_are_written_into_the_model():
    m = newsvendor(capacity=9)
    m.sell[0].setub(m.demand[0])
    problem = problem_of(m)
    # The demand that bounds sell[0] has no value yet.
    problem.set_decision(m, plan := problem.decide([4, 6]))
    assert [v.value for v in (*m.order.values(), *m.sell.values())] == plan.tolist() == [4, 5, 4, 5]
    problem.set_costs(m, [4, 6])
    pyo.SolverFactory("highs").solve(m)
    assert pyo.value(m.profit) == problem.optimal_value([4, 6]) == 17
    with pytest.raises(spo.SPOError, match=r"sell\[0\]"):
        problem.set_decision(m, [4, 5, -1, 5])
