"""``spo.fit`` against exhaustive search."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, fill_choice, switch
from training.small_cases import Case

import pyomo_spo as spo

pytestmark = pytest.mark.filterwarnings("error")


def check(case, least):
    result = case.fit()
    assert result.status == "optimal"
    assert result.regret == pytest.approx(least, rel=1e-4, abs=0)
    assert result.lower_bound <= least * (1 + 1e-9)
    recomputed = case.problem.regret(result.predictor.predict(case.features), case.observed)
    assert result.regret == pytest.approx(recomputed.mean(), rel=1e-12, abs=0)
    return result


@pytest.mark.parametrize("seed", range(18))
def test_free_weights(seed):
    case = Case.random(seed)
    check(case, case.least_regret)


@pytest.mark.parametrize("seed", range(18))
def test_bounded_weights(seed):
    case = Case.random(seed, bounded=True)
    coef = check(case, case.least_regret).predictor.coef
    assert (case.bounds[..., 0] <= coef).all() and (coef <= case.bounds[..., 1]).all()


@pytest.mark.parametrize("seed", [43, 70, 79])
def test_shared_weights_with_no_feature_columns(seed):
    case = Case.random(seed)
    assert case.features.shape[2:] == (0,)
    check(case, case.least_regret)


def test_ties_that_fixed_weights_force_are_proved():
    case = Case.random(67, bounded=True)
    check(case, case.least_regret)


def test_a_part_whose_scores_cancel_is_charged_its_worst_decision():
    case = Case.random(120)
    assert case.instance().floor == pytest.approx(case.least_regret)


@pytest.mark.parametrize("seed", [36, 45])
@pytest.mark.parametrize(("feature_unit", "cost_unit"), [(1e6, 1e-6), (1e-6, 1e6)])
def test_units_do_not_matter(seed, feature_unit, cost_unit):
    case = Case.random(seed)
    case = replace(case, program=replace(case.program, known=0 * case.program.known))
    scaled = replace(case, features=case.features * feature_unit, observed=case.observed * cost_unit)
    check(scaled, case.least_regret * cost_unit)


@pytest.mark.parametrize("seed", [36, 45])
def test_an_intercept_absorbs_a_large_offset(seed):
    case = replace(Case.random(seed), intercept=True)
    check(replace(case, features=case.features + 1e9), case.least_regret)


@pytest.mark.parametrize("seed", [19, 41])
def test_huge_known_terms(seed):
    case = Case.random(seed)
    assert case.program.known.any()
    case = replace(case, program=replace(case.program, known=case.program.known * 10**6))
    check(case, case.least_regret)


@pytest.mark.parametrize("distance", [1e-5, 1e-7, 1e-9, 1e-10])
@pytest.mark.parametrize("seed", [0, 1])
def test_nearly_parallel_rows_never_raise_the_bound(distance, seed):
    # On one feature each option wins on an interval, so only the samples' order matters.
    rng, model = np.random.default_rng(seed), choice()
    features, observed = np.cumsum([1, distance, 1, 1, distance, 1])[:, None], rng.integers(1, 10, (6, 3))
    least = choice_of(3).least_regret(designs(np.arange(6)[:, None], 3, True), observed)
    result = spo.fit(spo.Problem(model, cost=model.price), features, observed)
    assert result.lower_bound <= least * (1 + 1e-9) <= result.regret * (1 + 2e-9)
    assert result.status == ("optimal_within_margin" if (seed, distance) == (0, 1e-10) else "optimal")


@pytest.mark.parametrize("coef_bounds", [None, (0, None), (-1, 0)])
def test_duplicates_with_opposite_costs_are_not_left_on_a_tie(coef_bounds):
    model = switch()
    problem = spo.Problem(model, cost=model.c)
    result = spo.fit(problem, [1, 1], [[1], [-1]], intercept=False, coef_bounds=coef_bounds)
    assert (result.status, result.regret) == ("optimal", 0.5)


def test_an_outlier_does_not_hide_the_perfect_predictor():
    model = switch()
    result = spo.fit(spo.Problem(model, cost=model.c), [0, 1, 2, 3, 1e6], [[1], [1], [-1], [-1], [-1]])
    assert (result.status, result.regret, result.lower_bound) == ("optimal", 0, 0)


def test_a_single_decision_has_no_regret():
    model = choice("a")
    result = spo.fit(spo.Problem(model, cost=model.price), [0, 1, 2], [[3], [-1], [2]])
    assert (result.status, result.regret) == ("optimal", 0)


def test_separable_parts_add_up():
    model, rng = pyo.ConcreteModel(), np.random.default_rng(0)
    model.part = pyo.Block([0, 1], rule=lambda block, _: fill_choice(block).total.deactivate())
    model.total = pyo.Objective(expr=sum(part.total.expr for part in model.part.values()))
    features, observed = rng.integers(-4, 5, (6, 1)), rng.integers(1, 10, (6, 6))
    least = sum(choice_of(3).least_regret(designs(features, 3, True), half) for half in np.hsplit(observed, 2))
    result = spo.fit(spo.Problem(model, cost=[part.price for part in model.part.values()]), features, observed)
    assert result.status == "optimal"
    assert result.regret == pytest.approx(least)
