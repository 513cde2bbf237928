"""The regret of a forecast of right-hand sides, against a plain Pyomo loop, brute force and values worked by hand."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import state
from sklearn.dummy import DummyRegressor
from two_stage import Random, by_pyomo, newsvendor, problem_of, roster

import pyomo_spo as spo


def test_a_newsvendor_worked_by_hand():
    m = newsvendor()
    before, problem = state(m), problem_of(m)
    assert problem.variables == ["order[0]", "order[1]", "sell[0]", "sell[1]"]
    assert problem.committed == ["order[0]", "order[1]"]
    assert problem.decide([4, 6]).tolist() == [4, 6, 4, 6]
    # Three too few of the first lose 3 each; two too many of the second cost 3 each.
    assert problem.regret([4, 6], [7, 4]) == 15
    assert problem.optimal_value([7, 4]) == 25
    assert problem.value(problem.decide([4, 6]), [7, 4]) == 10
    assert problem.normalized_regret([[4, 6], [1, 1]], [[7, 4], [1, 1]]) == 15 / 29
    assert state(m) == before


def check_against_pyomo(seed, integers):
    drawn, sense = Random.draw(seed, integers=integers), (pyo.minimize, pyo.maximize)[seed % 2]
    m, (forecasts, observed) = drawn.model(sense), drawn.samples(3, seed)
    problem = problem_of(m)
    values, optimal = np.transpose([by_pyomo(m, *pair) for pair in zip(forecasts, observed, strict=True)])
    assert problem.regret(forecasts, observed) == pytest.approx(int(sense) * (values - optimal), abs=1e-5)
    assert problem.optimal_value(observed) == pytest.approx(optimal, abs=1e-5)
    assert problem.value(problem.decide(forecasts), observed) == pytest.approx(values, abs=1e-5)


@pytest.mark.parametrize("integers", ["none", "orders", "later", "all"])
@pytest.mark.parametrize("seed", range(8))
def test_regret_agrees_with_a_loop_that_solves_fixes_and_solves_again(seed, integers):
    check_against_pyomo(seed, integers)


@pytest.mark.usefixtures("only_highs")
@pytest.mark.parametrize("integers", ["none", "all"])
@pytest.mark.parametrize("seed", range(3))
def test_so_it_does_on_highs_alone(seed, integers):
    check_against_pyomo(seed, integers)


@pytest.mark.parametrize("integers", ["none", "orders", "all"])
def test_the_worst_tied_plan_counts(integers):
    mattered = 0
    for seed in range(12):
        drawn = Random.draw(seed, ties=True, integers=integers)
        forecasts, observed = drawn.samples(2, seed)
        every = [drawn.regrets(*pair) for pair in zip(forecasts, observed, strict=True)]
        mattered += sum(np.ptp(row) > 1e-3 for row in every)
        assert problem_of(drawn.model()).regret(forecasts, observed) == pytest.approx(list(map(max, every)), abs=1e-4)
    assert mattered >= 3


def test_of_equal_margins_the_order_that_sells_least_counts():
    problem = problem_of(newsvendor([5] * 5, [2] * 5, capacity=8))
    # Any 8 of the 20 tie. The worst are the last two items, of which 1 sells: a profit of 5 − 16, against 24.
    assert problem.regret([4] * 5, [4, 4, 4, 1, 0]) == pytest.approx(35)
    assert problem.decide([4] * 5)[:5].tolist() == [4, 4, 0, 0, 0]


def free_reserves(hours, linked):
    """A reserve of 1 to 3 costs nothing, and covers demand above the order at 2 and not 10."""
    m = pyo.ConcreteModel()
    m.hours = pyo.RangeSet(0, hours - 1)
    m.demand = pyo.Param(m.hours, mutable=True)
    m.order = pyo.Var(m.hours, ["energy", "reserve"], bounds=lambda m, t, kind: (0, 9) if kind == "energy" else (1, 3))
    m.called, m.short = (pyo.Var(m.hours, within=pyo.NonNegativeReals) for _ in range(2))
    m.cover = pyo.Constraint(m.hours, rule=lambda m, t: m.order[t, "energy"] + m.called[t] + m.short[t] >= m.demand[t])
    m.held = pyo.Constraint(m.hours, rule=lambda m, t: m.called[t] <= m.order[t, "reserve"])
    if linked:
        m.fuel = pyo.Constraint(expr=sum(m.called.values()) <= 1000)
    m.cost = pyo.Objective(expr=sum(m.order[t, "energy"] + 2 * m.called[t] + 10 * m.short[t] for t in m.hours))
    return problem_of(m)


@pytest.mark.filterwarnings("error")
def test_ties_in_independent_hours_are_settled_one_by_one():
    assert free_reserves(24, linked=False).regret([2] * 24, [5] * 24) == pytest.approx(24 * (2 + 2 + 20 - 5))


def gap_before_a_fine():
    """Any order from 0 to 10 is free. At a demand of 1, one between 3.3 and 3.8 is fined."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(mutable=True)
    m.order = pyo.Var(bounds=(0, 10))
    m.low, m.high, m.fine = (pyo.Var(within=pyo.Binary) for _ in range(3))
    m.below = pyo.Constraint(expr=m.order <= 3.3 + 10 * (1 - m.low))
    m.above = pyo.Constraint(expr=m.order >= 3.8 * m.high)
    m.one = pyo.Constraint(expr=m.low + m.high + m.fine >= m.demand)
    m.cost = pyo.Objective(expr=100 * m.fine)
    return problem_of(m)


@pytest.mark.parametrize("call", ["regret", "normalized_regret"])
def test_a_worst_tie_that_is_out_of_reach_is_refused(call):
    with pytest.raises(spo.SPOError, match=r"sample 0.*worst regret is not known.*distinct costs"):
        getattr(free_reserves(24, linked=True), call)([2] * 24, [5] * 24)
    with pytest.raises(spo.SPOError, match="integer recourse"):
        getattr(gap_before_a_fine(), call)([0.0], [1.0])


def test_training_goes_on_with_the_plan_that_decide_makes_and_says_so():
    problem, random = free_reserves(12, linked=True), np.random.default_rng(0)
    features, observed = random.normal(size=(3, 1)), random.uniform(2, 7, (3, 12))
    with pytest.warns(UserWarning, match=r"that of the plan which decide\(\) makes"):
        result = spo.fit(problem, features, observed, method="two-stage")
    plans = problem.decide(result.predictor.predict(features))
    assert result.regret == pytest.approx(np.mean(problem.value(plans, observed) - problem.optimal_value(observed)))
    assert "decide()" in result.message


def test_a_backtest_and_a_score_go_on_with_the_plan_that_decide_makes_and_say_so():
    problem, features, observed = gap_before_a_fine(), np.zeros((4, 1)), np.ones((4, 1))
    nothing = DummyRegressor(strategy="constant", constant=[0.0]).fit(features, observed)
    regret = problem.value(problem.decide([0.0]), [1.0]) - problem.optimal_value([1.0])
    with pytest.warns(UserWarning, match="decide") as caught:
        assert spo.backtest(problem, {"none": nothing}, features, observed, cv=2)["none"].regret == regret
    assert any("estimators['none'], in fold 1" in str(warning.message) for warning in caught)
    with pytest.warns(UserWarning, match="decide"):
        assert spo.regret_scorer(problem)(nothing, features, observed) == -regret


def test_with_an_integer_recourse_a_tied_plan_between_the_vertices_can_be_the_worst():
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(mutable=True)
    m.order, m.pairs = pyo.Var(within=pyo.Integers, bounds=(0, 2)), pyo.Var(within=pyo.NonNegativeIntegers)
    m.odd, m.paid = pyo.Var(within=pyo.Binary), pyo.Var(within=pyo.NonNegativeReals)
    m.split = pyo.Constraint(expr=m.order == 2 * m.pairs + m.odd)
    m.charge = pyo.Constraint(expr=m.paid >= m.demand + 5 * (m.odd - 1))
    m.cost = pyo.Objective(expr=m.paid)
    assert problem_of(m).regret([0.0], [4.0]) == 4


@pytest.mark.parametrize("unit", [1e-7, 1e-3, 1e6, 1e10])
@pytest.mark.parametrize("ties", [False, True])
def test_units_do_not_matter(unit, ties):
    for seed in range(6):
        drawn = Random.draw(seed, ties=ties)
        forecasts, observed = drawn.samples(12, seed)
        plain = problem_of(drawn.model()).regret(forecasts, observed)
        scaled = problem_of(drawn.model(unit=unit)).regret(unit * forecasts, unit * observed)
        assert scaled / unit == pytest.approx(plain, abs=1e-6)


def with_given_data():
    """Given Params stand in a coefficient, a price, a side, a bound and beside the demand. So does the demand."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(["a", "b"], mutable=True, within=pyo.NonNegativeReals)
    m.share, m.price, m.room = (pyo.Param(mutable=True) for _ in range(3))
    m.order = pyo.Var(["a", "b"], bounds=(0, m.room))
    m.sell = pyo.Var(["a", "b"], within=pyo.NonNegativeReals, bounds=lambda m, i: (0, m.share * m.demand[i] + 1))
    m.extra = pyo.Var(within=pyo.NonNegativeIntegers, bounds=(m.demand["a"] / 4 - 1, 9))
    m.stock = pyo.Constraint(["a", "b"], rule=lambda m, i: m.sell[i] <= m.share * m.order[i])
    m.both = pyo.Constraint(expr=(m.demand["b"] / 10, m.extra + 0.1 * m.sell["b"], 20 + m.demand["a"]))
    m.total = pyo.Constraint(expr=sum(m.order.values()) <= m.room + 1)
    unmet = m.price * (m.demand["a"] - m.sell["a"]) + 7 * (m.demand["b"] - m.sell["b"])
    m.cost = pyo.Objective(expr=m.order["a"] + 1.3 * m.order["b"] + 0.01 * m.extra + unmet)
    return m


def test_given_data_and_uncertain_bounds_agree_with_pyomo():
    m, random = with_given_data(), np.random.default_rng(1)
    problem = pickle.loads(pickle.dumps(problem_of(m, given=[m.share, m.price, m.room])))
    forecasts, observed = random.uniform(0, 9, (2, 8, 2))
    given = dict(zip(["share", "price", "room"], random.uniform([0.5, 3, 4], [1, 9, 12], (8, 3)).T, strict=True))
    each = [{name: values[n] for name, values in given.items()} for n in range(8)]
    values, optimal = np.transpose([by_pyomo(m, *row) for row in zip(forecasts, observed, each, strict=True)])
    assert problem.regret(forecasts, observed, given=given) == pytest.approx(values - optimal, abs=1e-6)
    assert problem.value(problem.decide(forecasts, given=given), observed, given=given) == pytest.approx(values)


def test_some_entries_are_uncertain_and_some_committed():
    m = newsvendor()
    m.demand[1] = 6
    problem = spo.Problem(m, uncertain=[m.demand[0]], commit=m.order[0])
    assert (problem.costs, problem.regret([4], [7]), problem.optimal_value([7])) == ([0], 9, 27)
    # The second order waits for the truth.
    assert spo.Problem(m, uncertain=m.demand, commit=m.order[0]).regret([4, 0], [7, 4]) == 9


def test_tables_are_matched_by_label_and_a_plan_needs_only_its_committed_columns():
    problem, days = problem_of(newsvendor()), pd.Index(["mon", "tue"])
    forecasts, observed = pd.DataFrame({1: [6, 1], 0: [4, 1]}, days), pd.DataFrame({0: [7, 1], 1: [4, 1]}, days)
    assert problem.regret(forecasts, observed).to_dict() == {"mon": 15, "tue": 0}
    assert problem.value(problem.decide(forecasts)[problem.committed], observed).to_dict() == {"mon": 10, "tue": 4}
    assert problem.value({"order[1]": 6, "order[0]": 4}, observed).to_dict() == {"mon": 10, "tue": -17}


def test_no_samples_give_no_figures():
    problem, nothing = problem_of(newsvendor()), np.empty((0, 2))
    assert problem.decide(nothing).shape == (0, 4)
    assert problem.regret(nothing, nothing).shape == problem.optimal_value(nothing).shape == (0,)


def test_a_plan_does_not_depend_on_the_other_samples():
    drawn = Random.draw(3, ties=True, integers="orders")
    problem, forecasts = problem_of(drawn.model()), drawn.samples(30)[0]
    assert problem.decide(forecasts).tolist() == [problem.decide(row).tolist() for row in forecasts]


@pytest.mark.parametrize("whole", [False, True])
def test_the_smooth_loss_has_the_gradient_that_it_reports(whole):
    problem, random = problem_of(newsvendor([5, 4, 9], [2, 3, 1], 14, whole=whole)), np.random.default_rng(0)
    forecasts, observed = random.uniform(-1, 9, (20, 3)), random.uniform(1, 9, (20, 3))
    losses, gradients = problem.loss(forecasts, observed, kind="smooth")
    for i, step in enumerate(1e-7 * np.eye(3)):
        moved = problem.loss(forecasts + step, observed, kind="smooth")[0]
        assert (moved - losses) / 1e-7 == pytest.approx(gradients[:, i], abs=1e-4)
    assert np.count_nonzero(gradients) > 20
    sharp = problem.loss(forecasts, observed, kind="smooth", smoothing=1e-7)[0]
    assert sharp == pytest.approx(problem.regret(forecasts, observed), abs=1e-4)


def test_the_smooth_loss_of_a_newsvendor_is_the_pinball_loss():
    losses, gradients = problem_of(newsvendor()).loss([[4.2, 6.1]], [[7, 4]], kind="smooth")
    assert losses == pytest.approx([3 * 2.8 + 3 * 2.1])
    assert gradients[0] == pytest.approx([-3, 3])


def test_ties_that_the_recourse_cannot_see_need_no_search():
    m, routes = pyo.ConcreteModel(), [(plant, shop) for plant in range(5) for shop in range(10)]
    m.demand = pyo.Param(range(10), mutable=True, within=pyo.NonNegativeReals)
    m.order, m.short = pyo.Var(routes, bounds=(0, None)), pyo.Var(range(10), bounds=(0, None))
    m.supply = pyo.Constraint(range(5), rule=lambda m, plant: sum(m.order[plant, :]) <= 20)
    m.serve = pyo.Constraint(range(10), rule=lambda m, shop: sum(m.order[:, shop]) + m.short[shop] >= m.demand[shop])
    m.cost = pyo.Objective(expr=2 * sum(m.order.values()) + 9 * sum(m.short.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert problem_of(m).regret([4] * 10, [5] * 5 + [3] * 5) == pytest.approx(5 * 7 + 5 * 2)


@pytest.mark.parametrize("solver", ["kernel", "highs"])
def test_tied_rosters_agree_with_brute_force(solver, request):
    if solver == "highs":
        request.getfixturevalue("only_highs")
    problem, random = problem_of(roster(5, 2)), np.random.default_rng(0)
    plans = np.array(list(itertools.product(range(5), repeat=5)))

    def costs(demand):
        return 2 * plans.sum(axis=1) + 5 * (np.ceil(demand) - plans - np.roll(plans, 1, axis=1)).clip(0).sum(axis=1)

    for forecast, observed in random.uniform(0, 4, (6, 2, 5)):
        worst = costs(observed)[costs(forecast) == costs(forecast).min()].max()
        assert problem.regret(forecast, observed) == pytest.approx(worst - costs(observed).min())


@pytest.mark.parametrize("tiny", 10.0 ** -np.arange(9, 17))
def test_a_demand_that_is_almost_nothing_is_taken(tiny):
    m = pyo.ConcreteModel()
    m.demand = pyo.Param([0, 1], mutable=True)
    m.order, m.made = pyo.Var([0, 1], bounds=(0, None)), pyo.Var([0, 1], [0, 1], bounds=(0, None))
    m.short = pyo.Var([0, 1], bounds=(0, None))
    m.within = pyo.Constraint([0, 1], [0, 1], rule=lambda m, g, t: m.made[g, t] <= m.order[g])
    m.serve = pyo.Constraint([0, 1], rule=lambda m, t: sum(m.made[:, t]) + m.short[t] == m.demand[t])
    running = 3 * sum(m.made[0, :]) + 33 * sum(m.made[1, :])
    m.cost = pyo.Objective(expr=60 * m.order[0] + 11 * m.order[1] + running + 500 * sum(m.short.values()))
    assert problem_of(m).regret([tiny, 33], [tiny, 30]) == pytest.approx(33)


def test_a_forecast_that_solvers_take_for_infinite_is_refused():
    with pytest.raises(spo.SPOError, match=r"sample 1 .*1e\+30"):
        problem_of(newsvendor()).regret([[1, 1], [1, 1e30]], [[1, 1], [1, 1]])
