"""The MILP behind ``spo.solve`` and ``spo.fit``, where the search cannot finish alone."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from brute_force import choice_of, designs
from helpers import SOLVERS, choice, exact, history, leave_to_the_milp_solver, require

import pyomo_spo as spo
from pyomo_spo.lp.solvers import find_solver
from pyomo_spo.training.run import Run

FEATURES, OBSERVED = history()
LEAST = choice_of(3).least_regret(designs(FEATURES, 3, True), OBSERVED)
LEAST_CONSTANT = choice_of(3).least_regret(designs(0 * FEATURES, 3, True), OBSERVED)
PAIRS = [(solver, relaxation) for solver in SOLVERS for relaxation in ("bigm", "hull", "mbigm")]
PAIRS += [("scip", "indicator"), ("gurobi", "indicator")]
PAIRS += [(solver, relaxation) for solver in ("cplex", "xpress") for relaxation in ("bigm", "mbigm", "indicator")]


@pytest.fixture
def problem_left_open(monkeypatch):
    """A problem on which the search stops at its start."""
    monkeypatch.setattr(Run, "done", True)
    model = choice()
    return spo.Problem(model, cost=model.price)


@pytest.mark.parametrize("formulation", ["dominance", "tree", "complementarity"])
@pytest.mark.parametrize(("solver", "relaxation"), PAIRS)
def test_solve_under_a_binding_constraint(solver, relaxation, formulation):
    require(solver)
    model = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
    theta = model.spo.theta
    leave_to_the_milp_solver(model, [theta[cost, 0] - theta["a", 0] for cost in "bc"])
    result = spo.solve(model, solver=solver, relaxation=relaxation)
    assert LEAST_CONSTANT > LEAST and (result.solver, result.status) == (solver, "optimal_within_margin")
    assert result.blocks["spo"].regret == pytest.approx(LEAST_CONSTANT)


@pytest.mark.parametrize("formulation", ["dominance", "tree", "complementarity"])
@pytest.mark.parametrize("seed", range(4))
def test_conflict_rows_keep_the_optimum_where_the_user_forces_ties(seed, formulation):
    features, observed = history(6, seed)
    model = exact(choice(), features, observed, formulation=formulation)
    block = model.spo
    leave_to_the_milp_solver(
        model, [block.theta["a", 0] - block.theta["b", 0], block.intercept["a"] - block.intercept["b"]]
    )
    tied = [matrix[[0, 0, 2]] for matrix in designs(features, 3, True)]
    result = spo.solve(model)
    assert result.status == "optimal_within_margin"
    assert result.blocks["spo"].regret == pytest.approx(choice_of(3).least_regret(tied, observed))


@pytest.mark.parametrize(("solver", "relaxation"), [("highs", "hull"), ("cbc", None), ("scip", "indicator")])
def test_fit_hands_an_open_gap_to_the_named_solver(problem_left_open, solver, relaxation):
    require(solver)
    result = spo.fit(problem_left_open, FEATURES, OBSERVED, solver=solver, relaxation=relaxation)
    # The presolve's floor is the optimum here, so the solver's predictor closes the true gap.
    assert (result.solver, result.status) == (solver, "optimal")
    assert result.regret == pytest.approx(LEAST)
    assert result.lower_bound <= LEAST * (1 + 1e-9)


def test_a_crashing_solver_costs_neither_the_incumbent_nor_the_truth(problem_left_open, monkeypatch):
    def crash(*_, **__):
        raise RuntimeError("out of licences")

    start = spo.fit(problem_left_open, FEATURES, OBSERVED)
    monkeypatch.setattr(
        sys.modules["pyomo_spo.fitting"], "find_solver", lambda name: replace(find_solver(name), adapter=crash)
    )
    result = spo.fit(problem_left_open, FEATURES, OBSERVED, relaxation="bigm")
    assert result.status == "solver_error" and "out of licences" in result.message
    assert result.regret == pytest.approx(start.regret) and result.lower_bound <= LEAST
    assert np.isfinite(result.restricted_bound) and result.restricted_bound <= LEAST
