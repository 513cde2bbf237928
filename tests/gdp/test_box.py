"""For a plain solver, the box neither rules out what the user's rows allow nor hides their optimum."""

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import SOLVERS, choice, exact, require, solve_by_hand, state, switch
from pyomo.gdp import Disjunction

import pyomo_spo as spo

# The prediction θφ + b is right on all four samples if θ < 0 and it crosses zero between φ = 1 and φ = 2.
FEATURES, OBSERVED = np.arange(4.0), np.array([1.0, 2.0, -3.0, -4.0])


def transformed(features=FEATURES, **options):
    m = switch()
    t = exact(m, features, OBSERVED, cost=m.c, **options)
    # The cuts and the start exist before the user adds any row.
    list(t.component_data_objects(pyo.Constraint))
    return t, t.spo.theta["c", 0], t.spo.intercept["c"]


def faultless(t, features=FEATURES):
    """The slope and the intercept of a solution that claims no regret, and predicts the sign of every cost."""
    predictor = t.spo.predictor()
    assert (predictor.predict(features)[:, 0] * OBSERVED > 0).all()
    assert pyo.value(t.spo.regret) == pytest.approx(0, abs=1e-5)
    return predictor.coef.item(), predictor.intercept.item()


def an_inequality(t, slope, level, size):
    t.row = pyo.Constraint(expr=slope <= -size)


def an_equation(t, slope, level, size):
    t.row = pyo.Constraint(expr=slope == -size)


def a_prediction(t, slope, level, size):
    t.row = pyo.Constraint(expr=level + 0.5 * slope == 1.5 * size)
    t.steep = pyo.Constraint(expr=slope <= -size)


def a_chain(t, slope, level, size):
    t.u, t.v = pyo.Var(), pyo.Var(bounds=(size, 2 * size))
    t.rows = pyo.ConstraintList(rule=[slope == -t.u, t.u == t.v])


def an_integer(t, slope, level, size):
    t.n = pyo.Var(within=pyo.PositiveIntegers)
    t.row = pyo.Constraint(expr=slope == -size * t.n)


def a_binary(t, slope, level, size):
    t.on = pyo.Var(within=pyo.Binary)
    t.row = pyo.Constraint(expr=slope == -size * t.on)


def a_disjunction(t, slope, level, size):
    t.steep = pyo.Var(bounds=(-2 * size, -size))
    t.either = Disjunction(expr=[[slope == 0], [slope <= t.steep]])


def a_penalty(t, slope, level, size):
    t.miss = pyo.Var()
    t.rows = pyo.ConstraintList(rule=[t.miss >= sign * (slope / size + 1) for sign in (-1, 1)])
    t.spo.objective.deactivate()
    t.goal = pyo.Objective(expr=t.spo.regret + t.miss)


ROWS = [an_inequality, an_equation, a_prediction, a_chain, an_integer, a_binary, a_disjunction, a_penalty]


@pytest.mark.parametrize("size", [1e-4, 1e4])
@pytest.mark.parametrize(
    ("formulation", "relaxation"), [("dominance", "bigm"), ("tree", "hull"), ("complementarity", "bigm")]
)
@pytest.mark.parametrize("restrict", ROWS)
def test_weights_far_from_the_size_of_the_data(restrict, formulation, relaxation, size):
    t, slope, level = transformed(formulation=formulation)
    restrict(t, slope, level, size)
    assert faultless(solve_by_hand(t, relaxation=relaxation))[0] <= -size * (1 - 1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_row_that_comes_after_the_relaxation(solver):
    require(solver)
    t, slope, level = transformed()
    pyo.TransformationFactory("gdp.bigm").apply_to(t)
    an_equation(t, slope, level, 1e4)
    assert faultless(solve_by_hand(t, solver))[0] == pytest.approx(-1e4)


@pytest.mark.parametrize("name", ["highs", "appsi_highs"])
def test_a_persistent_solver_follows_a_param(name):
    t, slope, level = transformed()
    t.size, solver = pyo.Param(mutable=True), pyo.SolverFactory(name)
    an_equation(t, slope, level, t.size)
    pyo.TransformationFactory("gdp.bigm").apply_to(t)
    for size in (1.0, 1e4, 1e-3):
        t.size = size
        pyo.assert_optimal_termination(solver.solve(t))
        assert faultless(t)[0] == pytest.approx(-size)


@pytest.mark.parametrize("as_a_bound", [False, True])
def test_a_row_that_leaves_the_optimum_far_beyond_its_own_size(as_a_bound):
    """The prediction must cross zero between 0.001 and 0.002, so the slope is some 700 times the intercept."""
    features = np.array([0, 0.001, 0.002, 1])
    t, _, level = transformed(features)
    if as_a_bound:
        level.setlb(10)
    else:
        t.row = pyo.Constraint(expr=level >= 10)
    assert faultless(solve_by_hand(t), features)[1] >= 10 - 1e-6


def test_a_disjunction_that_is_relaxed_before_there_is_an_objective():
    t, slope, level = transformed(objective=False)
    a_disjunction(t, slope, level, 1e4)
    pyo.TransformationFactory("gdp.bigm").apply_to(t)
    t.goal = pyo.Objective(expr=t.spo.regret)
    assert faultless(solve_by_hand(t))[0] <= -1e4 + 1e-3


@pytest.mark.parametrize("relaxation", ["gdp.bigm", "gdp.hull"])
@pytest.mark.parametrize("solve", [spo.solve, solve_by_hand])
def test_a_row_beyond_the_ms_of_a_relaxed_disjunction_is_refused(solve, relaxation):
    t, slope, level = transformed()
    t.either = Disjunction(expr=[[slope == 0], [slope <= -1]])
    pyo.TransformationFactory(relaxation).apply_to(t)
    an_inequality(t, slope, level, 1e4)
    with pytest.raises(spo.SPOError, match=r"Ms of either.*Add them first"):
        solve(t)
    t.row.set_value(slope <= -2)
    solve(t)
    assert faultless(t)[0] <= -2 + 1e-6


def test_a_row_on_weights_that_change_no_decision():
    t = exact(choice("ab"), FEATURES, np.c_[OBSERVED, np.zeros(4)])
    t.row = pyo.Constraint(expr=sum(t.spo.intercept.values()) >= 1e5)
    predicted = solve_by_hand(t).spo.predictor().predict(FEATURES)
    assert predicted[0].sum() >= 1e5 - 1e-3 and (np.diff(predicted)[:, 0] * OBSERVED < 0).all()


def test_known_terms_beside_a_far_row():
    m = switch()
    m.total.expr += 5 * m.x
    t = exact(m, FEATURES, OBSERVED - 5, cost=m.c)
    an_inequality(t, t.spo.theta["c", 0], None, 1e4)
    predictor = solve_by_hand(t).spo.predictor()
    assert predictor.coef.item() <= -1e4 + 1e-3 and ((predictor.predict(FEATURES)[:, 0] + 5) * OBSERVED > 0).all()


def test_rows_that_contradict_each_other_stay_infeasible_and_printable():
    t, slope, _ = transformed()
    t.rows = pyo.ConstraintList(rule=[slope >= 1e4, slope <= 1e3])
    assert "rows" in state(t)
    pyo.TransformationFactory("gdp.bigm").apply_to(t)
    results = pyo.SolverFactory("highs").solve(t, load_solutions=False)
    assert results.solver.termination_condition == pyo.TerminationCondition.infeasible
