"""No predictor breaks the user's rows, and no bound that a solution disproves is reported."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, exact, history, leave_to_the_milp_solver, solve_by_hand

import pyomo_spo as spo
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.training.scheduler import Training

FEATURES, OBSERVED = history()
JUDGE = choice_of(3)
LEAST = JUDGE.least_regret(designs(FEATURES, 3, True), OBSERVED)
FLAT = JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED)


def regret_of(predictor):
    return np.mean(list(map(JUDGE.regret, predictor.predict(FEATURES), OBSERVED)))


def overcharged():
    """The fixed weights have the least regret, and dominance may charge them the worst decisions."""
    model = exact(choice(), FEATURES, OBSERVED)
    spo.solve(model)
    model.spo.theta.fix()
    model.spo.intercept.fix()
    return model


def test_a_floor_that_only_the_charged_regret_meets_is_refused():
    model = overcharged()
    model.floor = pyo.Constraint(expr=model.spo.regret >= LEAST + 1)
    with pytest.raises(spo.SPOError, match=r"breaks floor.*upper bound"):
        spo.solve(model)
    assert pyo.value(model.spo.regret) == pytest.approx(LEAST)
    with pytest.raises(spo.SPOError, match=r"breaks floor.*upper bound"):
        solve_by_hand(model).spo.predictor()


def test_a_variable_that_follows_an_overcharged_regret_breaks_nothing():
    model = overcharged()
    model.paid, model.bonus = pyo.Var(), pyo.Var(bounds=(0, 1))
    model.pay = pyo.Constraint(expr=model.paid == model.spo.regret)
    model.spo.objective.sense = pyo.maximize
    assert solve_by_hand(model).paid.value > LEAST + 1
    model.spo.objective.deactivate()
    model.bonus.value, model.goal = 0, pyo.Objective(expr=model.bonus)
    assert regret_of(model.spo.predictor()) == pytest.approx(LEAST)


def two_groups(formulation, goal):
    """For every allowed weight, group a has a regret of 0 and group b one of 2."""
    host = pyo.ConcreteModel()
    for name, observed in [("a", [[1, 5], [9, 3]]), ("b", [[5, 1], [9, 3]])]:
        block = exact(choice("xy"), [[[1], [2]], [[3], [1]]], observed, objective=False, formulation=formulation)
        block.spo.theta[0].bounds = 1, 2
        host.add_component(name, block)
    host.z, host.rows = pyo.Var(), pyo.ConstraintList()
    goal(host, host.a.spo.regret, host.b.spo.regret)
    return host


def fairness(host, a, b):
    host.rows.add(host.z >= a - b)
    host.rows.add(host.z >= b - a)
    host.goal = pyo.Objective(expr=a + b + 3 * host.z)


def worst_case(host, a, b):
    host.goal = pyo.Objective(expr=a, sense=pyo.maximize)


def difference(host, a, b):
    host.goal = pyo.Objective(expr=b - a)


def difference_through_a_variable(host, a, b):
    host.rows.add(host.z == b - a)
    host.goal = pyo.Objective(expr=host.z)


GAINING = [(fairness, 8), (worst_case, 0), (difference, 2), (difference_through_a_variable, 2)]


@pytest.mark.parametrize("formulation", ["tree", "complementarity"])
@pytest.mark.parametrize(("goal", "right"), GAINING)
def test_a_model_that_gains_from_regret_is_solved_where_that_is_charged_exactly(goal, right, formulation):
    host = two_groups(formulation, goal)
    result = spo.solve(host)
    assert result.status.startswith("optimal") and result.objective == pytest.approx(right) == pyo.value(host.goal)
    solve_by_hand(host).a.spo.predictor()
    assert pyo.value(host.goal) == pytest.approx(right)


@pytest.mark.parametrize("goal", dict(GAINING))
def test_a_model_that_gains_from_regret_is_refused_where_that_is_only_bounded(goal):
    host = two_groups("dominance", goal)
    with pytest.raises(spo.SPOError, match=r"upper bound.*formulation='tree'"):
        spo.solve(host)
    with pytest.raises(spo.SPOError, match=r"upper bound.*formulation='tree'"):
        solve_by_hand(host).a.spo.predictor()


def test_the_larger_of_two_regrets_is_minimised_on_any_formulation():
    def minimax(host, a, b):
        host.rows.add(host.z >= a)
        host.rows.add(host.z >= b)
        host.goal = pyo.Objective(expr=host.z)

    host = two_groups("dominance", minimax)
    assert spo.solve(host).objective == pytest.approx(2) == pyo.value(solve_by_hand(host).goal)
    host.a.spo.predictor()


@pytest.mark.parametrize("solve", [spo.solve, solve_by_hand])
def test_a_row_that_came_after_the_solution_is_checked(solve):
    model = exact(choice(), FEATURES, OBSERVED)
    solve(model)
    model.same = pyo.Constraint("bc", rule=lambda m, cost: m.spo.theta[cost, 0] == m.spo.theta["a", 0])
    with pytest.raises(spo.SPOError, match=r"breaks same.*spo\.solve"):
        model.spo.predictor()


def test_a_weight_that_leaks_through_a_large_m_is_refused():
    model = solve_by_hand(exact(choice(), FEATURES, OBSERVED))
    # A solver takes 1e-7 for 0.
    model.used = pyo.Var(within=pyo.Binary)
    model.used.set_value(1e-7, skip_validation=True)
    model.off = pyo.Constraint("abc", [-1, 1], rule=lambda m, cost, sign: sign * m.spo.theta[cost, 0] <= 1e10 * m.used)
    model.none = pyo.Constraint(expr=model.used <= 0.5)
    with pytest.raises(spo.SPOError, match="breaks off"):
        model.spo.predictor()


def test_a_false_bound_of_the_milp_solver_is_dropped(monkeypatch, caplog):
    optimise = SingleLevel.optimise

    def overreaching(milp, *arguments):
        optimise(milp, *arguments)
        milp.bound = 1.01 * milp.value

    monkeypatch.setattr(SingleLevel, "optimise", overreaching)
    model = exact(choice(), FEATURES, OBSERVED)
    result = spo.solve(leave_to_the_milp_solver(model, model.spo.theta.values()))
    assert result.regret == pytest.approx(FLAT)
    assert (result.status, result.lower_bound, result.restricted_bound) == ("solver_error", 0, 0)
    assert result.regret_bound == 0 and "no bound is claimed" in result.message
    assert "passes the recomputed value" in caplog.text
    caplog.clear()


def test_a_bound_of_the_search_that_a_start_disproves_is_dropped(monkeypatch, caplog):
    best = spo.solve(exact(choice(), FEATURES, OBSERVED)).blocks["spo"].predictor
    run = Training.run

    def stuck(training, *arguments):
        zero = training.measured(np.zeros(training.task.layout.size))
        return replace(run(training, *arguments), best=zero, bound=zero.regret, restricted_bound=zero.regret)

    monkeypatch.setattr(Training, "run", stuck)
    result = spo.solve(exact(choice(), FEATURES, OBSERVED), start=best)
    assert result.regret == pytest.approx(LEAST)
    assert (result.status, result.lower_bound, result.regret_bound) == ("solver_error", 0, 0)
    assert "no bound is claimed" in result.message
    assert "passes the recomputed value" in caplog.text
    caplog.clear()
