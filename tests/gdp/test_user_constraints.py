"""theta and decision are the user's: bounds, fixed values and rows on them are met, at any scale."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, exact, history, solve_by_hand, switch
from pyomo.gdp import Disjunction

import pyomo_spo as spo

# The prediction θφ + b is right on all four samples if θ < 0 and it crosses zero between φ = 1 and φ = 2.
FEATURES, OBSERVED = np.arange(4.0), np.array([1.0, 2.0, -3.0, -4.0])


def solve_with_spo(model):
    assert spo.solve(model).status == "optimal"


@pytest.fixture(params=["dominance", "tree", "complementarity"])
def model(request):
    m = switch()
    return exact(m, FEATURES, OBSERVED, cost=m.c, formulation=request.param)


def outcome(model):
    """The slope, the intercept and the mean regret, with ties counted as mistakes."""
    predictor = model.spo.predictor()
    wrong = predictor.predict(FEATURES)[:, 0] * OBSERVED <= 0
    return predictor.coef.item(), predictor.intercept.item(), (abs(OBSERVED) * wrong).mean()


@pytest.mark.parametrize("solve", [solve_with_spo, solve_by_hand])
@pytest.mark.parametrize("size", [1e-3, 1, 1e6])
class TestAtAnyScale:
    def test_a_fixed_weight(self, model, solve, size):
        model.spo.theta["c", 0].fix(-size)
        solve(model)
        slope, _, regret = outcome(model)
        assert (slope, regret) == (-size, 0)

    def test_a_fixed_intercept(self, model, solve, size):
        model.spo.intercept["c"].fix(size)
        solve(model)
        assert outcome(model)[1:] == (size, 0)

    def test_a_bound_that_costs_regret(self, model, solve, size):
        model.spo.theta["c", 0].setlb(size)
        solve(model)
        slope, _, regret = outcome(model)
        assert slope >= size
        assert regret == 0.75

    def test_bounds_on_everything(self, model, solve, size):
        model.spo.theta["c", 0].bounds = -size, size
        model.spo.intercept["c"].bounds = 2.5 * size, 2.75 * size
        solve(model)
        assert outcome(model)[2] == 0.75


@pytest.mark.parametrize("size", [1e-3, 1, 10, 1e6])
def test_a_row_on_theta_at_any_scale(model, size):
    model.steep = pyo.Constraint(expr=model.spo.theta["c", 0] <= -size)
    solve_with_spo(model)
    slope, _, regret = outcome(model)
    assert slope <= -size * (1 - 1e-6)
    assert regret == 0


def test_a_weight_fixed_after_relaxing(model):
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    model.spo.theta["c", 0].fix(-1e5)
    pyo.SolverFactory("highs").solve(model)
    assert outcome(model)[::2] == (-1e5, 0)


def test_all_weights_fixed_at_zero_are_the_worst_predictor(model):
    model.spo.theta.fix(0)
    model.spo.intercept.fix(0)
    assert spo.solve(model).blocks["spo"].regret == 2.5


def test_a_domain_and_a_model_solved_twice(model):
    assert spo.solve(model).blocks["spo"].regret == 0
    model.spo.theta.domain = pyo.NonNegativeReals
    assert spo.solve(model).blocks["spo"].regret == 0.75


def test_integer_weights(model):
    model.spo.theta.domain = model.spo.intercept.domain = pyo.Integers
    solve_with_spo(model)
    slope, intercept, regret = outcome(model)
    assert (slope, intercept, regret) == pytest.approx((round(slope), round(intercept), 0))


def test_contradictory_rows_are_infeasible(model):
    model.up = pyo.Constraint(expr=model.spo.theta["c", 0] >= 1)
    model.down = pyo.Constraint(expr=model.spo.theta["c", 0] <= -1)
    result = spo.solve(model)
    assert (result.status, result.objective, result.blocks) == ("infeasible", None, {})


def test_the_users_own_disjunction(model):
    slope = model.spo.theta["c", 0]
    model.either = Disjunction(expr=[[slope == 0], [slope >= 1]])
    assert spo.solve(model).blocks["spo"].regret == 0.75


@pytest.mark.parametrize("inside_a_disjunct", [False, True])
@pytest.mark.parametrize(
    "logic",
    [
        lambda y, weight: y.implies(weight >= 1),
        lambda y, weight: pyo.lor(weight >= 1, weight <= -1),
        lambda y, weight: y.equivalent_to(weight == 1),
        lambda y, weight: pyo.atleast(1, y, pyo.inequality(0, weight, 1)),
    ],
)
def test_a_relation_inside_logic_is_refused(model, logic, inside_a_disjunct):
    model.y, model.either = pyo.BooleanVar(), Disjunction(expr=[[], []])
    parent = model.either.disjuncts[0] if inside_a_disjunct else model
    parent.sign = pyo.LogicalConstraint(expr=logic(model.y, model.spo.theta["c", 0]))
    with pytest.raises(spo.SPOError, match=r"sign holds the relation .*theta.*Disjunct"):
        spo.solve(model)


def test_the_box_bounds_every_weight():
    m = switch()
    model = solve_by_hand(exact(m, FEATURES, OBSERVED, cost=m.c, box=0.01))
    slope, intercept, regret = outcome(model)
    assert max(abs(slope), abs(intercept)) <= 0.01
    assert regret == 0


def test_maximising_keeps_the_users_signs():
    m = switch()
    m.total.sense = pyo.maximize
    slope, intercept, regret = outcome(solve_by_hand(exact(m, FEATURES, OBSERVED, cost=m.c)))
    assert slope < 0 < intercept
    assert regret == 0


@pytest.mark.parametrize("solve", [solve_with_spo, solve_by_hand])
def test_a_row_on_the_decisions(solve):
    features, observed = history()
    model = exact(choice(), features, observed, formulation="tree")
    model.never = pyo.Constraint(expr=sum(model.spo.decision[:, "x[a]"]) == 0)
    solve(model)
    decisions = np.reshape([x.value for x in model.spo.decision.values()], (-1, 3))
    predicted = model.spo.predictor().predict(features)
    assert (decisions * predicted).sum(axis=1) == pytest.approx(predicted.min(axis=1), abs=1e-6)
    without = choice_of(2).least_regret(designs(features, 2, True), observed[:, 1:])
    forgone = (observed[:, 1:].min(axis=1) - observed.min(axis=1)).mean()
    assert pyo.value(model.spo.regret) == pytest.approx(without + forgone)
    if solve is solve_with_spo:
        lower = choice()
        assert spo.Problem(lower, cost=lower.price).decide(predicted) == pytest.approx(decisions)


def test_equal_intercepts_on_a_grid_restrict_nothing():
    grid, data = spo.library.grid_shortest_path(3), spo.library.grid_data(5, features=2, noise=0.5, test_samples=0)
    model = exact(grid, data.features, data.observed, cost=grid.cost)
    model.spo.intercept.fix(0.1)
    without = spo.fit(spo.Problem(grid, cost=grid.cost), data.features, data.observed, intercept=False)
    assert spo.solve(model).blocks["spo"].regret == pytest.approx(without.regret)
