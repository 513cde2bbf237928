"""Pyomo's other transformations on a transformed model give the true optimum, or a refusal with the remedy."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, exact, history, solve_by_hand

import pyomo_spo as spo

FEATURES, OBSERVED = history()
JUDGE = choice_of(3)
LEAST = JUDGE.least_regret(designs(FEATURES, 3, True), OBSERVED)
FLAT = JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED)
T = pyo.TransformationFactory


def regret_of(predictor):
    return np.mean(list(map(JUDGE.regret, predictor.predict(FEATURES), OBSERVED)))


def with_factors(formulation="dominance", relaxed=True):
    """A model with a far row that costs no regret, and with factors on the weights, that row and the objective."""
    t = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
    t.far = pyo.Constraint(expr=t.spo.intercept["a"] + t.spo.intercept["b"] >= 1000)
    if relaxed:
        T("gdp.bigm").apply_to(t)
    t.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    t.scaling_factor.update([(t.spo.theta, 10), (t.spo.intercept, 0.01), (t.far, 0.1), (t.spo.objective, 3)])
    return t


@pytest.mark.parametrize("rename", [True, False])
@pytest.mark.parametrize("formulation", ["dominance", "tree", "complementarity"])
def test_a_scaled_model_gives_the_original_its_optimum(formulation, rename):
    t = with_factors(formulation)
    scaled = T("core.scale_model").create_using(t, rename=rename)
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(scaled))
    with pytest.raises(spo.SPOError, match=r"scale_model.*propagate_solution"):
        scaled.spo.predictor()
    T("core.scale_model").propagate_solution(scaled, t)
    predictor = t.spo.predictor()
    assert regret_of(predictor) == pytest.approx(LEAST) and predictor.intercept[:2].sum() >= 1000 - 1e-4


@pytest.mark.parametrize("rename", [True, False])
def test_scaled_weights_may_be_relaxed_later(rename):
    scaled = T("core.scale_model").create_using(with_factors(relaxed=False), rename=rename)
    assert pyo.value(solve_by_hand(scaled).spo.regret) == pytest.approx(LEAST)


@pytest.mark.parametrize("rename", [True, False])
def test_scaled_variables_of_the_disjunctions_may_not(rename):
    t = with_factors(relaxed=False)
    t.scaling_factor[t.spo.scaled] = 10
    scaled = T("core.scale_model").create_using(t, rename=rename)
    with pytest.raises(spo.SPOError, match="Relax the original model first"):
        T("gdp.bigm").apply_to(scaled)


@pytest.mark.parametrize("rename", [True, False])
@pytest.mark.parametrize("relaxed", [True, False])
def test_solve_refuses_a_scaled_model(relaxed, rename):
    scaled = T("core.scale_model").create_using(with_factors(relaxed=relaxed), rename=rename)
    for model in (scaled, scaled.clone()):
        with pytest.raises(spo.SPOError, match=r"scale_model.*original model"):
            spo.solve(model)


def with_equal_slopes():
    t = exact(choice(), FEATURES, OBSERVED)
    t.same = pyo.ConstraintList(rule=[t.spo.theta[cost, 0] == t.spo.theta["a", 0] for cost in "bc"])
    T("gdp.bigm").apply_to(t)
    return t


def test_aggregated_weights_are_refused():
    t = with_equal_slopes()
    T("contrib.aggregate_vars").apply_to(t)
    with pytest.raises(spo.SPOError, match=r"aggregate_vars.*without that transformation"):
        spo.solve(t)
    assert pyo.value(solve_by_hand(t).spo.regret) == pytest.approx(FLAT)
    with pytest.raises(spo.SPOError, match="aggregate_vars"):
        t.spo.predictor()


@pytest.mark.parametrize(
    "name",
    ["detect_fixed_vars", "constraints_to_var_bounds", "remove_zero_terms", "propagate_eq_var_bounds", "pickle"],
)
def test_what_keeps_the_variables_keeps_the_optimum(name):
    t = with_equal_slopes()
    t = pickle.loads(pickle.dumps(t)) if name == "pickle" else T(f"contrib.{name}").create_using(t)
    assert regret_of(spo.solve(t.clone()).blocks["spo"].predictor) == pytest.approx(FLAT)
    assert regret_of(solve_by_hand(t).spo.predictor()) == pytest.approx(FLAT)


def test_relaxed_integers_give_a_bound_and_no_predictor():
    t = with_equal_slopes()
    T("core.relax_integer_vars").apply_to(t)
    assert pyo.value(solve_by_hand(t).spo.regret) < FLAT
    with pytest.raises(spo.SPOError, match="fractional"):
        t.spo.predictor()
