"""``spo.exact`` with ``uncertain=``, against brute force over the vertices of the regret."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import require, solve_by_hand, state
from two_stage import Random, must_serve, newsvendor, problem_of

import pyomo_spo as spo

PRICES, COSTS, ROOM = np.array([5.0, 4.0]), np.array([2.0, 3.0]), 7.0


def exact(m, features, observed, **options):
    roles = {"uncertain": m.demand, "commit": m.order}
    return pyo.TransformationFactory("spo.exact").create_using(
        m, features=features, observed=observed, **roles, **options
    )


def history(seed, count=3):
    random = np.random.default_rng(seed)
    return np.linspace(-1, 1, count)[:, None], random.uniform(0, 7, (count, 2)).round(1)


def orders(forecasts, first=0):
    """The item ``first`` gets all that is wanted of it, and the other what room is left."""
    found = np.clip(forecasts, 0, ROOM)
    found[..., 1 - first] = np.minimum(found[..., 1 - first], ROOM - found[..., first])
    return found


def mean_regret(forecasts, observed, costs=COSTS, firsts=(0,)):
    def profit(order):
        return np.minimum(order, observed) @ PRICES - order @ costs

    return (profit(orders(observed)) - np.min([profit(orders(forecasts, own)) for own in firsts], axis=0)).mean(axis=-1)


def vertices(features, observed):
    """(vertices, N, 2) the forecasts at which four of the regret's kinks meet."""
    planes = []
    for row, (first, second) in zip(np.c_[features, np.ones(len(features))], observed, strict=True):
        kinks = [((1, 0), side) for side in (0, first, ROOM, ROOM - second)]
        kinks += [((0, 1), 0), ((0, 1), second), ((0, 1), ROOM), ((1, 1), ROOM)]
        planes += [np.r_[np.kron(normal, row), side] for normal, side in kinks]
    systems = np.array(planes)[np.array(list(itertools.combinations(range(len(planes)), 4)))]
    systems = systems[abs(np.linalg.det(systems[..., :4])) > 1e-9]
    weights = np.linalg.solve(systems[..., :4], systems[..., 4:]).reshape(-1, 2, 2)
    return np.c_[features, np.ones(len(features))] @ weights.transpose(0, 2, 1)


def least_regret(features, observed):
    return mean_regret(vertices(features, observed), observed).min()


@pytest.mark.parametrize("seed", range(8))
def test_a_plain_solver_finds_what_brute_force_does(seed):
    m, (features, observed) = newsvendor(capacity=ROOM), history(seed, 3 + seed % 2)
    before, t = state(m), exact(m, features, observed, strengthen=False)
    assert (state(m), t.spo.formulation) == (before, "complementarity")
    solve_by_hand(t)
    least, forecasts = least_regret(features, observed), t.spo.predictor().predict(features)
    assert pyo.value(t.spo.regret) == pytest.approx(least, abs=1e-4)
    assert mean_regret(np.array(forecasts), observed) == pytest.approx(least, abs=1e-4)
    decided = [[t.spo.decision[n, f"order[{i}]"].value for i in (0, 1)] for n in range(len(features))]
    assert decided == pytest.approx(orders(np.array(forecasts)), abs=1e-4)


@pytest.mark.parametrize(
    ("solver", "relaxation"),
    [
        ("highs", "bigm"),
        ("highs", "hull"),
        ("highs", "mbigm"),
        ("cbc", "bigm"),
        ("glpk", "bigm"),
        ("scip", "indicator"),
    ],
)
def test_solve_proves_it_within_the_margin(solver, relaxation):
    require(solver)
    features, observed = history(1)
    t, least = exact(newsvendor(capacity=ROOM), features, observed), least_regret(features, observed)
    result = spo.solve(t, solver=solver, relaxation=relaxation)
    assert (result.status, result.solver) == ("optimal_within_margin", solver)
    assert [result.regret, pyo.value(t.spo.regret), result.regret_bound] == pytest.approx([least, least, 0], rel=1e-3)


def test_fit_hands_a_tiny_lp_to_highs():
    features, observed = history(2, 4)
    result = spo.fit(problem_of(newsvendor(capacity=ROOM)), features, observed)
    assert (result.status, result.solver, result.lower_bound) == ("optimal_within_margin", "highs", 0)
    assert [result.regret, result.restricted_bound] == pytest.approx([least_regret(features, observed)] * 2, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_worst_of_tied_plans_is_charged(seed):
    (features, observed), costs = history(seed), PRICES - 2
    t = exact(newsvendor(costs=costs.tolist(), capacity=ROOM), features, observed + 1, strengthen=False)
    solve_by_hand(t)
    found = np.array(t.spo.predictor().predict(features))
    worst = mean_regret(found, observed + 1, costs, (0, 1))
    assert pyo.value(t.spo.regret) == pytest.approx(worst, abs=1e-4)
    assert worst <= mean_regret(vertices(features, observed + 1), observed + 1, costs, (0, 1)).min() + 1e-4


@pytest.mark.parametrize("seed", [0, 3, 9])
def test_no_predictor_of_a_random_model_beats_the_solution(seed):
    drawn, random = Random.draw(seed), np.random.default_rng(seed)
    m, features, observed = drawn.model(pyo.maximize), np.array([[-1.0], [0.2], [1.0]]), drawn.samples(3, seed)[1]
    solve_by_hand(t := exact(m, features, observed, strengthen=False))
    found = t.spo.predictor().predict(features)
    assert np.mean([max(drawn.regrets(*pair)) for pair in zip(found, observed, strict=True)]) == pytest.approx(
        pyo.value(t.spo.regret), abs=1e-4
    )
    moves = random.normal(size=(3000, 2, observed.shape[1])) * np.geomspace(1e-3, 3, 3000)[:, None, None]
    others = (np.array(found) + np.c_[features, np.ones(3)] @ moves).reshape(-1, observed.shape[1])
    regrets = problem_of(m).regret(others, np.tile(observed, (3000, 1))).reshape(-1, 3).mean(axis=1)
    assert regrets.min() >= pyo.value(t.spo.regret) - 1e-3


@pytest.mark.parametrize(("unit", "price"), [(1e-5, 1.0), (1e7, 1e-4), (1.0, 1e6)])
def test_units_do_not_matter(unit, price):
    features, observed = history(1)
    m = newsvendor((price * PRICES).tolist(), (price * COSTS).tolist(), ROOM * unit)
    solve_by_hand(t := exact(m, 100 * features, unit * observed, strengthen=False))
    regret = problem_of(m).regret(t.spo.predictor().predict(100 * features), unit * observed).mean()
    assert regret / unit / price == pytest.approx(least_regret(features, observed), rel=1e-3)


@pytest.mark.parametrize("solve", [spo.solve, solve_by_hand])
def test_rows_on_the_weights_hold(solve):
    features, observed = history(4)
    t = exact(newsvendor(capacity=ROOM), features, observed)
    t.flat = pyo.Constraint([0, 1], rule=lambda t, i: t.spo.theta[i, 0] == 0)
    solve(t)
    levels = np.stack(np.meshgrid(*[np.arange(0, 7.01, 0.1)] * 2), axis=-1).reshape(-1, 1, 2)
    assert t.spo.predictor().coef == pytest.approx(0, abs=1e-7)
    assert pyo.value(t.spo.regret) == pytest.approx(mean_regret(levels.repeat(3, 1), observed).min(), rel=1e-3)


def test_the_box_grows_to_hold_a_fixed_weight():
    features, observed = history(4)
    t = exact(newsvendor(capacity=ROOM), features, observed, strengthen=False)
    t.spo.theta[0, 0].fix(0)
    t.spo.intercept[0].fix(-1000)
    solve_by_hand(t)
    candidates = vertices(features, observed) * [0, 1]
    assert pyo.value(t.spo.regret) == pytest.approx(mean_regret(candidates, observed).min(), rel=1e-3)


@pytest.mark.parametrize("solve", [spo.solve, solve_by_hand])
def test_rows_on_the_decisions_hold_for_what_is_decided(solve):
    m, (features, observed) = newsvendor(capacity=ROOM), history(4)
    t = exact(m, features, observed)
    t.least = pyo.Constraint(range(3), rule=lambda t, n: t.spo.decision[n, "order[1]"] >= 3)
    solve(t)
    assert problem_of(m).decide(t.spo.predictor().predict(features))[:, 1].min() >= 3 - 1e-5
    assert pyo.value(t.spo.regret) > least_regret(features, observed) + 0.5


def test_given_data_and_a_problem_are_taken():
    m, (features, observed) = newsvendor(), history(5)
    m.limit = pyo.Param(mutable=True)
    m.room = pyo.Constraint(expr=sum(m.order.values()) <= m.limit)
    problem, given = problem_of(m, given=m.limit), {"limit": [3.0, 9.0, 6.0]}
    options = {"problem": problem, "features": features, "observed": observed, "given": given}
    solve_by_hand(t := pyo.TransformationFactory("spo.exact").create_using(m, **options))
    regret = problem.regret(t.spo.predictor().predict(features), observed, given=given).mean()
    assert pyo.value(t.spo.regret) == pytest.approx(regret, abs=1e-4)
    with pytest.raises(spo.SPOError, match="another model"):
        pyo.TransformationFactory("spo.exact").create_using(m, commit=m.sell, **options)


def test_the_solution_leaves_every_sample_a_plan():
    m, features = must_serve(capacity=10, slack=None), np.arange(4.0)[:, None]
    m.spare = pyo.Var([0, 1], within=pyo.NonNegativeReals)
    m.serve.deactivate()
    m.met = pyo.Constraint([0, 1], rule=lambda m, i: m.order[i] + m.spare[i] >= m.demand[i])
    m.bought = pyo.Constraint(expr=m.demand[0] + m.demand[1] <= 10)
    m.cost.set_value(m.cost.expr + 9 * sum(m.spare.values()))
    observed = np.array([[0.0, 1], [5, 4], [6, 4], [5, 5]])
    result = spo.solve(exact(m, features, observed))
    forecasts = result.blocks["spo"].predictor.predict(features)
    assert forecasts.sum(axis=1).max() == pytest.approx(10, abs=1e-4)
    assert problem_of(m).regret(forecasts, observed).mean() == pytest.approx(result.regret)


def test_rows_between_two_blocks_go_to_the_solver():
    m, (features, observed) = pyo.ConcreteModel(), history(1)
    for name in ("north", "south"):
        m.add_component(name, block := newsvendor(capacity=ROOM))
        pyo.TransformationFactory("spo.exact").apply_to(
            block, uncertain=block.demand, commit=block.order, features=features, observed=observed, objective=False
        )
    m.alike = pyo.Constraint(expr=m.north.spo.theta[0, 0] == m.south.spo.theta[0, 0])
    m.total = pyo.Objective(expr=m.north.spo.regret + m.south.spo.regret)
    assert spo.solve(m).objective == pytest.approx(2 * least_regret(features, observed), rel=1e-3)


def test_a_milp_gets_the_implicit_block_and_other_formulations_are_refused():
    m, (features, observed) = newsvendor(capacity=ROOM, whole=True), history(1)
    t = exact(m, features, observed)
    result = spo.solve(t, time_limit=1)
    assert t.spo.formulation == "implicit"
    assert result.regret == pytest.approx(problem_of(m).regret(t.spo.predictor().predict(features), observed).mean())
    with pytest.raises(spo.SPOError, match="needs an LP"):
        exact(m, features, observed, formulation="complementarity")
    with pytest.raises(spo.SPOError, match="formulation='tree' exists only for predicted costs"):
        exact(m, features, observed, formulation="tree")


@pytest.mark.parametrize("penalty", [1e2, 1e4, 1e6, 1e9])
@pytest.mark.parametrize("seed", range(2))
def test_a_large_penalty_brings_no_false_proof(seed, penalty):
    m, random = pyo.ConcreteModel(), np.random.default_rng(seed)
    m.demand = pyo.Param(mutable=True, within=pyo.NonNegativeReals)
    m.order, m.short = pyo.Var(bounds=(0, 33)), pyo.Var(within=pyo.NonNegativeReals)
    m.serve = pyo.Constraint(expr=m.order + m.short >= m.demand)
    m.cost = pyo.Objective(expr=m.order + penalty * m.short)
    features, observed = random.normal(size=4), random.uniform(20, 38, 4)
    kinks = [(x, y) for x, own in zip(features, observed, strict=True) for y in (0, own, 33)]
    lines = [b + (d - b) * (features - a) / (c - a) for (a, b), (c, d) in itertools.combinations(kinks, 2) if a != c]
    errors = np.clip(lines, 0, 33).round(11) - np.minimum(observed, 33).round(11)
    least = np.maximum(errors, (1 - penalty) * errors).mean(axis=1).min()
    result = spo.solve(exact(m, features[:, None], observed[:, None]), time_limit=8)
    assert result.regret == pytest.approx(least, rel=1e-3, abs=1e-3)
    if least > 1e-3:
        assert result.status == ("optimal_within_margin" if penalty <= 1e6 else "solver_error")


def test_maximising_the_regret_is_refused_with_its_cause():
    t = exact(newsvendor(capacity=ROOM), *history(1), objective=False, box=5)
    t.worst = pyo.Objective(expr=t.spo.regret, sense=pyo.maximize)
    with pytest.raises(spo.SPOError, match="only an upper bound on the regret"):
        spo.solve(t)


def with_a_floor(floor, standing_order=0):
    """A newsvendor whose every order must reach ``floor``, far above the demand."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(mutable=True, within=pyo.NonNegativeReals)
    m.order, m.short = pyo.Var(within=pyo.NonNegativeReals), pyo.Var(within=pyo.NonNegativeReals)
    m.serve = pyo.Constraint(expr=m.order + m.short >= m.demand + standing_order)
    m.cost = pyo.Objective(expr=m.order + 4 * m.short)
    t = exact(m, np.arange(4.0)[:, None], np.array([[10.0], [14], [13], [20]]), strengthen=False)
    t.level = pyo.Var(bounds=(standing_order + floor, None))
    t.floor = pyo.Constraint(range(4), rule=lambda t, n: t.spo.decision[n, "order"] >= t.level)
    return t


@pytest.mark.parametrize("solve", [spo.solve, solve_by_hand])
@pytest.mark.parametrize("floor", [200, 1e5])
def test_the_box_grows_for_rows_on_the_decisions(solve, floor):
    solve(t := with_a_floor(floor))
    assert pyo.value(t.spo.regret) == pytest.approx(floor - 14.25, rel=1e-4)
    assert t.spo.predictor().predict(np.arange(4.0)[:, None]).min() >= floor * (1 - 1e-6)


@pytest.mark.parametrize("solve", [spo.solve, solve_by_hand])
@pytest.mark.parametrize("standing_order", [5000, 1e6])
def test_the_box_grows_where_the_decisions_have_a_large_constant_part(solve, standing_order):
    solve(t := with_a_floor(1000, standing_order))
    assert pyo.value(t.spo.regret) == pytest.approx(1000 - 14.25, rel=1e-4)


def test_a_decision_that_no_forecast_leads_to_names_the_box_and_not_the_margin():
    t = with_a_floor(0)
    t.never = pyo.Constraint(expr=t.spo.decision[0, "short"] >= 1)
    result = spo.solve(t)
    assert result.status == "infeasible" and "meet floor, never. " in result.message.replace(
        "never, floor", "floor, never"
    )
    assert "box=" in result.message and "margin" not in result.message
