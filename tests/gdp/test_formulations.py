"""The formulations reach the optimum of a search through every assignment, however they are solved."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import SmallProgram, choice_of, designs
from helpers import SOLVERS, choice, exact, history, require, solve_by_hand, switch

import pyomo_spo as spo

pytestmark = pytest.mark.parametrize("formulation", ["dominance", "tree", "complementarity"])


@pytest.fixture(scope="module")
def optimum():
    features, observed = history()
    least = choice_of(3).least_regret(designs(features, 3, True), observed)
    assert least > 0
    return least


def regret_of(predictor, features, observed):
    return np.mean(list(map(choice_of(3).regret, predictor.predict(features), observed)))


@pytest.mark.parametrize("relaxation", ["bigm", "hull", "mbigm"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_with_plain_pyomo(formulation, relaxation, solver, optimum):
    require(solver)
    model = solve_by_hand(exact(choice(), *history(), formulation=formulation), solver, relaxation)
    assert pyo.value(model.spo.regret) == pytest.approx(optimum, abs=1e-5)
    assert regret_of(model.spo.predictor(), *history()) == pytest.approx(optimum)


@pytest.mark.parametrize("relaxation", ["bigm", "hull", "mbigm", "indicator"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_with_spo_solve(formulation, relaxation, solver, optimum):
    require(solver)
    model = exact(choice(), *history(), formulation=formulation)
    if relaxation == "indicator" and solver in ("highs", "glpk"):
        with pytest.raises(spo.SPOError, match=f"{solver}.* no indicator.*'scip'"):
            spo.solve(model, solver=solver, relaxation=relaxation)
        return
    result = spo.solve(model, solver=solver, relaxation=relaxation)
    assert result.status == "optimal"
    assert result.blocks["spo"].regret == pytest.approx(optimum)
    assert regret_of(model.spo.predictor(), *history()) == pytest.approx(optimum)


@pytest.mark.parametrize("seed", range(18))
def test_random_programs_with_ties_and_contradictory_samples(formulation, seed):
    rng = np.random.default_rng(seed)
    kind = {
        "integers": seed % 3 * (formulation != "complementarity"),
        "known": seed % 4 == 0,
        "sense": (-1) ** (seed // 2),
    }
    program = SmallProgram.random(rng, size=2, costs=2, reach=2, **kind)
    shared, intercept = seed % 2, [True, False, "per_cost"][seed // 3 % 3]
    features, observed = rng.integers(-2, 3, (4, 2, 2) if shared else (4, 1)), rng.integers(-3, 4, (4, 2))
    features[3], observed[3] = features[0], -observed[0]
    expected = program.judge().least_regret(designs(features, 2, intercept), observed)

    model = program.model()
    problem = spo.Problem(model, cost=model.c)
    result = spo.solve(exact(model, features, observed, problem=problem, formulation=formulation, intercept=intercept))
    assert result.status == "optimal"
    assert result.blocks["spo"].regret == pytest.approx(expected)
    if formulation == "dominance":
        fitted = spo.fit(problem, features, observed, intercept=intercept)
        assert fitted.status == "optimal"
        assert fitted.regret == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shared", "intercept", "coef", "offset"),
    [
        (0, True, (3, 2), (3,)),
        (0, False, (3, 2), (3,)),
        (1, True, (2,), ()),
        (1, False, (2,), ()),
        (1, "per_cost", (2,), (3,)),
    ],
)
def test_theta_and_intercept_are_the_predictor(formulation, shared, intercept, coef, offset):
    rng = np.random.default_rng(0)
    features, observed = rng.normal(size=(4, 3, 2) if shared else (4, 2)), rng.normal(size=(4, 3))
    block = solve_by_hand(exact(choice(), features, observed, formulation=formulation, intercept=intercept)).spo
    predictor = block.predictor()
    assert (predictor.coef.shape, np.shape(predictor.intercept)) == (coef, offset)
    assert predictor.coef.ravel() == pytest.approx([weight.value for weight in block.theta.values()])
    assert np.ravel(predictor.intercept) == pytest.approx([weight.value for weight in block.intercept.values()])
    assert intercept or not np.any(predictor.intercept)
    expected = choice_of(3).least_regret(designs(features, 3, intercept), observed)
    assert regret_of(predictor, features, observed) == pytest.approx(expected)


def test_a_margin_never_passes_for_a_full_proof(formulation):
    model = switch()
    result = spo.solve(exact(model, [0, 1, 2, 3, 1e6], [1, 1, -1, -1, -1], cost=model.c, formulation=formulation))
    assert result.lower_bound == 0
    assert result.status == ("optimal" if result.blocks["spo"].regret == 0 else "optimal_within_margin")


@pytest.mark.parametrize(
    ("features", "observed", "regret"),
    [
        ([[1.0]], [[3, 1, 2]], 0),
        ([[1.0], [2.0]], [[0, 0, 0], [4, 4, 4]], 0),
        ([[0.0], [0.0]], [[1, 2, 9], [4, 1, 9]], 0.5),
        ([[1, 2, 5], [2, 4, 5]], [[1, 2, 9], [4, 1, 9]], 0),
        (np.zeros((2, 0)), [[1, 2, 9], [4, 1, 9]], 0.5),
    ],
    ids=["one sample", "all decisions tie", "zero features", "dependent features", "no features"],
)
def test_degenerate_data(formulation, features, observed, regret):
    model = exact(choice(), features, observed, formulation=formulation)
    assert spo.solve(model).blocks["spo"].regret == regret
    assert regret_of(solve_by_hand(model).spo.predictor(), features, observed) == regret
