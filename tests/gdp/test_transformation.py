"""spo.exact as a Pyomo transformation: what it changes, what it leaves, and what it refuses."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, fill_choice, history, solve_by_hand, state
from pyomo.gdp import Disjunction

import pyomo_spo as spo

FEATURES, OBSERVED = history()


def apply_to(model, **options):
    pyo.TransformationFactory("spo.exact").apply_to(model, **{"features": FEATURES, "observed": OBSERVED, **options})


@pytest.fixture(scope="module")
def optimum():
    return spo.solve(exact(choice(), FEATURES, OBSERVED)).blocks["spo"].regret


@pytest.fixture
def host():
    m = pyo.ConcreteModel()
    m.site = pyo.Block([1, 2], rule=lambda block, _: fill_choice(block))
    return m


def test_create_using_leaves_the_model_and_apply_to_changes_it(optimum):
    model = choice()
    before = state(model)
    copy = exact(model, FEATURES, OBSERVED)
    assert state(model) == before
    apply_to(model, cost=model.price)
    for transformed in (copy, model):
        assert not transformed.one.active
        assert not transformed.total.active
        assert list(transformed.component_data_objects(Disjunction, active=True))
        assert pyo.value(solve_by_hand(transformed).spo.regret) == pytest.approx(optimum)


def test_a_block_is_transformed_directly_or_as_a_target(host, optimum):
    host.site[2].deactivate()
    copy = exact(host, FEATURES, OBSERVED, cost=host.site[1].price, targets=host.site[1])
    apply_to(host.site[1], cost=host.site[1].price)
    for model in (copy, host):
        assert spo.solve(model).blocks["site[1].spo"].regret == pytest.approx(optimum)


def test_two_blocks_under_the_users_objective(host, optimum):
    for i, site in host.site.items():
        apply_to(host, targets=[site], cost=site.price, observed=i * OBSERVED, objective=False)
    host.total = pyo.Objective(expr=10 - host.site[1].spo.regret - host.site[2].spo.regret, sense=pyo.maximize)
    result = spo.solve(host)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(10 - 3 * optimum)
    assert result.lower_bound >= result.objective
    assert result.blocks["site[2].spo"].regret == pytest.approx(2 * optimum)


def test_a_second_active_objective_or_an_outside_row_is_refused(host):
    site = host.site[1]
    with pytest.raises(spo.SPOError, match=r"site\[2\].total would stay active.*objective=False"):
        apply_to(site, cost=site.price)
    host.link = pyo.Constraint(expr=site.x["a"] <= host.site[2].x["a"])
    with pytest.raises(spo.SPOError, match=r"link, outside site\[1\].*Move it"):
        apply_to(site, cost=site.price, objective=False)
    assert site.one.active


def test_a_problem_lends_its_argmin_only_to_its_own_model(monkeypatch, optimum):
    model = choice()
    problem = spo.Problem(model, cost=model.price)
    problem.argmin()
    monkeypatch.setattr("pyomo_spo.deciders.factory.derive", None)
    assert spo.solve(exact(model.clone(), FEATURES, OBSERVED, problem=problem)).blocks["spo"].regret == optimum
    model.x["a"].setub(0.5)
    with pytest.raises(spo.SPOError, match=r"another model.*new spo\.Problem"):
        exact(model, FEATURES, OBSERVED, problem=problem)


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
@pytest.mark.parametrize("copy_of", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_keep_their_solution(formulation, copy_of, optimum):
    model = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
    copy = solve_by_hand(copy_of(model))
    assert pyo.value(copy.spo.regret) == pytest.approx(optimum)
    assert copy_of(copy).spo.predictor().coef == pytest.approx(copy.spo.predictor().coef)
    with pytest.raises(spo.SPOError, match="unsolved"):
        model.spo.predictor()


def test_transforming_twice_is_refused():
    model = exact(choice(), FEATURES, OBSERVED)
    before = state(model)
    with pytest.raises(spo.SPOError, match=r"already transformed.*original model"):
        apply_to(model, cost=model.price)
    assert state(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formulation": "best"}, "formulation is 'best'. Choose one of 'dominance', 'tree'"),
        ({"margin": 0}, "margin is 0. Pass"),
        ({"box": -1}, "box is -1. Pass"),
        ({"intercept": "yes"}, "intercept is 'yes'. Pass"),
        ({"objective": "no"}, "objective is 'no'. Pass"),
        ({"featurs": 1}, "no option featurs. Its options"),
        ({"problem": "mine"}, "problem is a str. Pass"),
        ({"features": None}, "features= is missing. Pass"),
        ({"features": FEATURES[:5]}, "5 rows.* 7.*one row per sample"),
        ({"features": np.ones((7, 2, 2))}, r"\(7, 2, 2\).*3 costs. Pass"),
        ({"observed": OBSERVED[:, :2]}, r"observed has shape \(7, 2\).*price\[a\].*Pass"),
        ({"features": FEATURES[:0], "observed": OBSERVED[:0]}, "no rows. Pass"),
        ({"features": [[0]] * 6 + [[np.nan]]}, "features holds nan at row 6, column 0.*fill in"),
        ({"observed": [[1, 2, np.inf]] * 7}, "observed holds inf at row 0, column 2.*fill in"),
    ],
)
def test_faulty_options_and_data_leave_the_model_unchanged(options, message):
    model = choice()
    before = state(model)
    with pytest.raises(spo.SPOError, match=message):
        apply_to(model, cost=model.price, **options)
    assert state(model) == before


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
def test_too_large_a_formulation_is_refused(formulation):
    grid, data = spo.library.grid_shortest_path(4), spo.library.grid_data(2000, size=4, test_samples=0)
    with pytest.raises(spo.SPOError, match=r"coefficients.*spo\.fit"):
        exact(grid, data.features, data.observed, cost=grid.cost, formulation=formulation)


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
def test_no_predictor_comes_from_an_unsolved_or_unrelaxed_model(formulation):
    model = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
    with pytest.raises(spo.SPOError, match=r"unsolved.*spo\.solve"):
        model.spo.predictor()
    pyo.SolverFactory("highs").solve(model)
    with pytest.raises(spo.SPOError, match=r"without being relaxed.*gdp\.bigm"):
        model.spo.predictor()


def test_an_unrelaxed_solve_that_keeps_its_indicators_is_told_to_relax():
    model = exact(choice(), FEATURES, OBSERVED)
    spo.solve(model)
    for variable in (*model.spo.scaled.values(), *model.spo.theta.values(), *model.spo.intercept.values()):
        variable.value = 0.0
    with pytest.raises(spo.SPOError, match=r"claims a mean regret.*without being relaxed.*gdp\.bigm"):
        model.spo.predictor()


def test_a_solution_that_claims_too_little_is_refused():
    model = solve_by_hand(exact(choice(), FEATURES, OBSERVED))
    for scaled in model.spo.scaled.values():
        scaled.value = -scaled.value
    with pytest.raises(spo.SPOError, match="claims a mean regret"):
        model.spo.predictor()


def test_an_unknown_solver_is_refused_with_those_available():
    model = choice()
    with pytest.raises(spo.SPOError, match=r"hihgs.*highs"):
        spo.solve(exact(model, FEATURES, OBSERVED), solver="hihgs")
    with pytest.raises(spo.SPOError, match=r"hihgs.*highs"):
        spo.fit(spo.Problem(model, cost=model.price), FEATURES, OBSERVED, solver="hihgs")
    with pytest.raises(spo.SPOError, match=r"no active spo block.*spo\.exact"):
        spo.solve(model)


@pytest.mark.parametrize("time_limit", [0, 0.2])
def test_a_time_out_returns_a_predictor_no_worse_than_least_squares(time_limit):
    grid, data = spo.library.grid_shortest_path(3), spo.library.grid_data(30, features=2, noise=0.9, test_samples=0)
    problem = spo.Problem(grid, cost=grid.cost)
    least_squares = spo.fit(problem, data.features, data.observed, method="two-stage")
    fitted = spo.fit(problem, data.features, data.observed, time_limit=time_limit)
    solved = spo.solve(exact(grid, data.features, data.observed, problem=problem), time_limit=time_limit)
    assert (fitted.status, solved.status) == ("time_limit", "time_limit")
    for result in (fitted, solved.blocks["spo"]):
        assert result.regret <= least_squares.regret
        predicted = result.predictor.predict(data.features)
        assert result.regret == pytest.approx(problem.regret(predicted, data.observed).mean())
