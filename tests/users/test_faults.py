"""A failing solver costs neither the incumbent nor the truth, and no call leaves a trace."""

import importlib
import logging
import random
import tempfile
import warnings
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, exact, history, leave_to_the_milp_solver, require, state

import pyomo_spo as spo
from pyomo_spo.lp.solvers import find_solver
from pyomo_spo.lp.solvers.outcome import Answer
from pyomo_spo.training.search_and_proof import SearchAndProof

FEATURES, OBSERVED = history()
JUDGE = choice_of(3)
LEAST = JUDGE.least_regret(designs(FEATURES, 3, True), OBSERVED)


def crash(matrix, request):
    raise RuntimeError("segmentation fault")


def nothing_in_time(matrix, request):
    return Answer("time_limit", "No solution yet.")


def infeasible_point(matrix, request):
    return Answer("optimal", "Optimal.", np.full(len(matrix.cost), 0.5), 1e6)


FAULTS = {crash: "solver_error", nothing_in_time: "time_limit", infeasible_point: "solver_error"}


@pytest.fixture(params=FAULTS)
def status(request, monkeypatch):
    """Break the solver, and give the status that is then true of a run with an incumbent."""
    for module in ("fitting", "gdp.solving.solve"):
        monkeypatch.setattr(
            importlib.import_module(f"pyomo_spo.{module}"),
            "find_solver",
            lambda name: replace(find_solver(name), adapter=request.param),
        )
    return FAULTS[request.param]


@pytest.fixture
def no_proof(monkeypatch):
    """Stop the built-in search at its start, which leaves the gap to the solver."""
    monkeypatch.setattr(SearchAndProof, "step", lambda *_: None)


def mean_regret(predictor):
    return np.mean([JUDGE.regret(*pair) for pair in zip(predictor.predict(FEATURES), OBSERVED, strict=True)])


def with_flat_slopes():
    model = exact(choice(), FEATURES, OBSERVED)
    return leave_to_the_milp_solver(model, model.spo.theta.values())


def test_fit_keeps_its_incumbent(status, no_proof):
    model = choice()
    problem = spo.Problem(model, cost=model.price)
    result = spo.fit(problem, FEATURES, OBSERVED, relaxation="bigm")
    assert result.status == status
    assert result.regret == pytest.approx(mean_regret(result.predictor))
    assert result.regret <= spo.fit(problem, FEATURES, OBSERVED, method="two-stage").regret
    assert result.lower_bound <= result.restricted_bound <= LEAST


def test_solve_keeps_its_incumbent(status, no_proof):
    model = exact(choice(), FEATURES, OBSERVED, objective=False)
    model.goal = pyo.Objective(expr=model.spo.regret)
    result = spo.solve(model)
    assert result.status == status
    failure, no_gain, _ = result.message.partition("The predictor is no better than least squares.")
    assert bool(failure) == (status == "solver_error")
    plain = spo.fit(spo.Problem(m := choice(), cost=m.price), FEATURES, OBSERVED, method="two-stage").regret
    assert bool(no_gain) == (result.regret == pytest.approx(plain))
    assert result.objective == pyo.value(model.goal) == pytest.approx(mean_regret(model.spo.predictor()))
    assert result.lower_bound <= result.restricted_bound <= LEAST


def test_solve_without_an_incumbent_loads_nothing(status):
    model = exact(choice(), FEATURES, OBSERVED, formulation="tree")
    leave_to_the_milp_solver(model, [sum(model.spo.decision[:, "x[b]"]) - len(FEATURES)])
    before = state(model)
    result = spo.solve(model)
    assert result.status == {"time_limit": "no_solution"}.get(status, status)
    assert (result.objective, result.blocks) == (None, {})
    assert result.restricted_bound < np.inf and result.message
    assert state(model) == before


def test_a_point_that_meets_the_rows_but_claims_too_little_regret_is_not_believed():
    # Below the solver's tolerance, the margin lets all-zero weights pass for a perfect predictor.
    model = exact(choice(), FEATURES, OBSERVED, objective=False, margin=1e-12)
    leave_to_the_milp_solver(model, model.spo.theta.values())
    model.goal = pyo.Objective(expr=model.spo.regret)
    result, least = spo.solve(model), JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED)
    assert result.status == "solver_error" and "recomputation" in result.message
    assert result.restricted_bound <= least
    assert result.objective >= mean_regret(model.spo.predictor()) - 1e-9


def global_state():
    loggers = [logging.getLogger(name) for name in ("", "pyomo", "pyomo.core", "pyomo.gdp")]
    return (
        random.getstate(),
        repr(np.random.get_state()),  # noqa: NPY002
        np.geterr(),
        [(logger.level, logger.disabled, list(logger.handlers), list(logger.filters)) for logger in loggers],
        logging.root.manager.disable,
        list(warnings.filters),
    )


@pytest.mark.parametrize(
    ("solver", "relaxation"), [("highs", "mbigm"), ("cbc", "bigm"), ("glpk", "hull"), ("scip", "indicator")]
)
def test_a_whole_run_leaves_no_trace(solver, relaxation, no_proof, tmp_path, monkeypatch, capfd, caplog, recwarn):
    require(solver)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, model = global_state(), choice()
    problem = spo.Problem(model, cost=model.price)
    result = spo.fit(problem, FEATURES, OBSERVED, solver=solver, relaxation=relaxation)
    problem.set_costs(model, result.predictor.predict(FEATURES[0]))
    assert spo.solve(with_flat_slopes(), solver=solver, relaxation=relaxation).status == "optimal_within_margin"
    assert global_state() == before
    assert (list(tmp_path.iterdir()), capfd.readouterr(), caplog.text, recwarn.list) == ([], ("", ""), "", [])
