"""The oracle against enumeration and against other solvers, on small random programs."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import SmallProgram
from helpers import SOLVERS, choice, history, pyomo_solver, require

import pyomo_spo as spo


def program_for(seed):
    rng = np.random.default_rng(seed)
    kind = {"integers": seed % 4, "known": seed % 3 == 0, "sense": (-1) ** (seed // 4), "costs": 2 + (seed % 5 < 3)}
    return SmallProgram.random(rng, **kind), rng


@pytest.mark.parametrize("seed", range(60))
def test_regret_and_values_match_enumeration_with_exact_ties(seed):
    program, rng = program_for(seed)
    model, judge = program.model(), program.judge()
    problem = spo.Problem(model, cost=model.c)
    predicted, observed = rng.integers(-2, 3, (2, 25, len(program.usage)))
    predicted[0] = 0

    expected = [judge.regret(p, c) for p, c in zip(predicted, observed, strict=True)]
    assert problem.regret(predicted, observed) == pytest.approx(expected)
    best = [program.sense * float(judge.values(c).min()) for c in predicted]
    assert problem.optimal_value(predicted) == pytest.approx(best)
    decisions = problem.decide(predicted)
    assert problem.value(decisions, predicted) == pytest.approx(best)
    assert (decisions @ program.rows.T <= program.sides + 1e-9).all()


@pytest.mark.parametrize("seed", range(12))
def test_exactly_one_case_holds_and_it_is_optimal_by_highs(seed):
    program, rng = program_for(seed)
    model = program.model()
    problem = spo.Problem(model, cost=model.c)
    for costs in rng.integers(-1, 2, (6, len(program.usage))).tolist():
        (case,) = (case for case in problem.argmin().cases if case.holds(costs))
        assert list(map(float, case.decision.values())) == pytest.approx(problem.argmin()(costs))
        problem.set_costs(model, costs)
        pyo.SolverFactory("highs").solve(model)
        assert problem.value(dict(case.decision), costs) == pytest.approx(pyo.value(model.goal), abs=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_deploying_with_another_solver_gives_no_more_regret_than_reported(solver):
    require(solver)
    model, (features, observed) = choice(), history()
    problem = spo.Problem(model, cost=model.price)
    result = spo.fit(problem, features, observed)
    regrets = []
    for predicted, actual in zip(result.predictor.predict(features), observed, strict=True):
        problem.set_costs(model, predicted)
        pyomo_solver(solver).solve(model)
        regrets.append(actual @ [x.value for x in model.x.values()] - actual.min())
    assert np.mean(regrets) <= result.regret + 1e-9


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_rounding_is_a_tie_in_any_unit(unit):
    model = choice()
    problem = spo.Problem(model, cost=model.price)
    assert problem.regret(unit * np.array([1, 1 + 1e-14, 2]), [0, 5, 9]) == 5
    assert problem.regret(unit * np.array([1, 1 + 1e-10, 2]), [0, 5, 9]) == 0


def test_normalised_regret():
    model = choice()
    problem = spo.Problem(model, cost=model.price)
    assert problem.normalized_regret([[1, 0, 1], [0, 1, 1]], [[2, 5, 3], [-4, 0, 0]]) == 0.5
    assert problem.normalized_regret([1, 0, 1], [0, 5, 3]) == np.inf
    assert problem.normalized_regret([0, 1, 1], [0, 5, 3]) == 0
