"""Rows on ``decision`` are met by what the returned predictor really decides."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, history, solve_by_hand

import pyomo_spo as spo

pytestmark = pytest.mark.parametrize("formulation", ["tree", "complementarity"])


def decided(model, features):
    lower = choice()
    return spo.Problem(lower, cost=lower.price).decide(model.spo.predictor().predict(features))


def least_with_quota(features, observed, least, most):
    """On one feature each class takes an interval, and without ties equal features are decided alike."""
    levels, regrets = np.unique(features, return_inverse=True)[1].ravel(), observed - observed.min(axis=1)[:, None]
    best = np.inf
    for order in itertools.permutations(range(3)):
        for cuts in itertools.combinations_with_replacement(range(levels.max() + 2), 2):
            picked = np.array(order)[np.searchsorted(cuts, levels, side="right")]
            if least <= (picked == 0).sum() <= most:
                best = min(best, regrets[np.arange(len(picked)), picked].mean())
    return best


@pytest.mark.parametrize(("least", "most"), [(0, 1), (3, 4)])
@pytest.mark.parametrize("seed", range(6))
def test_a_quota(formulation, seed, least, most):
    features, observed = history(6, seed)
    model = exact(choice(), features, observed, formulation=formulation)
    model.quota = pyo.Constraint(expr=(least, sum(model.spo.decision[:, "x[a]"]), most))
    result = spo.solve(model)
    assert least <= decided(model, features)[:, 0].sum() <= most
    # A tie can meet the quota by the rule of decide, but is charged as the worst decision.
    assert result.lower_bound <= result.objective * (1 + 1e-9)
    assert result.regret <= least_with_quota(features, observed, least, most) + 1e-9


@pytest.mark.parametrize("observed", [[[5, 1, 9], [1, 5, 9]], [[1, 1, 9], [1, 1, 9]]])
def test_a_tie_cannot_split_equal_samples(formulation, observed):
    model = exact(choice(), [1.0, 1.0], observed, formulation=formulation)
    model.once = pyo.Constraint(expr=sum(model.spo.decision[:, "x[a]"]) == 1)
    result = spo.solve(model)
    assert (result.status, result.objective) == ("infeasible", None) and "once" in result.message


def test_a_plain_solver_that_splits_a_tie_gets_no_predictor(formulation):
    model = exact(choice(), [1.0, 1.0], [[5, 1, 9], [1, 5, 9]], formulation=formulation)
    model.once = pyo.Constraint(expr=sum(model.spo.decision[:, "x[a]"]) == 1)
    with pytest.raises(spo.SPOError, match=r"through a tie.*spo\.solve"):
        solve_by_hand(model).spo.predictor()


def test_a_tie_wins_no_reward_in_the_objective(formulation):
    """Equal samples decide alike, so only a tie could take a in the first and avoid it in the second."""
    model = exact(choice(), [1.0, 1.0], [[5, 1, 9], [1, 5, 9]], formulation=formulation, objective=False)
    decision = model.spo.decision
    model.goal = pyo.Objective(expr=model.spo.regret + 100 * (decision[1, "x[a]"] - decision[0, "x[a]"]))
    assert spo.solve(model.clone(), time_limit=5).objective == pytest.approx(2)
    with pytest.raises(spo.SPOError, match="through a tie"):
        solve_by_hand(model).spo.predictor()


def test_a_floor_on_the_regret_holds_for_the_predictor_or_is_refused(formulation):
    model = exact(choice(), *history(), formulation=formulation)
    model.floor = pyo.Constraint(expr=model.spo.regret >= 3)
    if formulation == "complementarity":
        # On a tie it can charge any regret between those of two decisions.
        with pytest.raises(spo.SPOError, match=r"breaks floor.*upper bound"):
            spo.solve(model, time_limit=20)
        return
    result = spo.solve(model, time_limit=20)
    assert (pyo.value(model.spo.regret), result.regret) == pytest.approx((3, 3))
    assert result.objective == pytest.approx(pyo.value(model.spo.objective))


def test_a_fixed_decision(formulation):
    features, observed = history()
    model = exact(choice(), features, observed, formulation=formulation)
    worst = observed[0].argmax()
    model.spo.decision[0, f"x[{'abc'[worst]}]"].fix(1)
    assert spo.solve(model).solver == "highs" and decided(model, features)[0, worst] == 1


def test_an_objective_on_decisions(formulation):
    features, observed = history()
    model = exact(choice(), features, observed, formulation=formulation, objective=False)
    model.goal = pyo.Objective(expr=model.spo.regret + 100 * sum(model.spo.decision[:, "x[a]"]))
    result = spo.solve(model)
    assert not decided(model, features)[:, 0].any()
    assert result.objective == pytest.approx(least_with_quota(features, observed, 0, 0))


def test_a_plain_solver_decides_optimally(formulation):
    features, observed = history()
    model = exact(choice(), features, observed, formulation=formulation)
    model.often = pyo.Constraint(expr=sum(model.spo.decision[:, "x[c]"]) >= 6)
    predicted = solve_by_hand(model).spo.predictor().predict(features)
    decisions = np.reshape([x.value for x in model.spo.decision.values()], (-1, 3))
    assert (decisions * predicted).sum(axis=1) == pytest.approx(predicted.min(axis=1), abs=1e-6)


def test_rows_that_come_after_the_relaxation(formulation):
    features, observed = history()
    model = exact(choice(), features, observed, formulation=formulation)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    model.quota = pyo.Constraint(expr=sum(model.spo.decision[:, "x[a]"]) >= 5)
    assert spo.solve(model).regret == pytest.approx(least_with_quota(features, observed, 5, 7))
    assert decided(model, features)[:, 0].sum() >= 5


def test_a_quota_is_met_without_a_milp_solver(formulation):
    grid, data = spo.library.grid_shortest_path(3), spo.library.grid_data(30, features=2, degree=4, test_samples=0)
    model = exact(grid, data.features, data.observed, cost=grid.cost, formulation=formulation)
    model.spo.record.build_seconds = 1.0
    problem = spo.Problem(grid, cost=grid.cost)
    most = problem.decide(data.observed)[:, 0].sum() // 2
    model.quota = pyo.Constraint(expr=sum(model.spo.decision[:, "x[0,1]"]) <= most)
    result = spo.solve(model, time_limit=4)
    predicted = result.blocks["spo"].predictor.predict(data.features)
    assert result.solver is None and 0 < problem.decide(predicted)[:, 0].sum() <= most
