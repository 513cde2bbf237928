"""What the front end makes of solvers that misbehave, and of input that it cannot take."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_spo.core.errors import InputError
from pyomo_spo.lp.solvers import Solver, find_solver
from pyomo_spo.lp.solvers.outcome import Answer

OPTIONS = {"time_limit": 10, "gap": 0}


@pytest.fixture
def m():
    m = pyo.ConcreteModel()
    m.x = pyo.Var([0, 1], within=pyo.Binary, initialize={0: 0, 1: 1})
    m.one = pyo.Constraint(expr=m.x[0] + m.x[1] == 1)
    m.objective = pyo.Objective(expr=m.x[0] + 2 * m.x[1])
    return m


def mock(result):
    def adapter(milp, request):
        if isinstance(result, BaseException):
            raise result
        return result

    return Solver("mock", False, "highs", adapter)


@pytest.mark.parametrize(
    ("result", "stop"),
    [
        (RuntimeError("no licence"), "error"),
        (KeyboardInterrupt(), "interrupted"),
        (Answer("optimal", "fractional", np.array([0.5, 0.5]), 1), "error"),
        (Answer("optimal", "breaks a row", np.array([0.0, 0.0]), 0), "error"),
        (Answer("optimal", "not numbers", np.array([np.nan, 1.0]), 0), "error"),
        (Answer("time_limit", "fractional", np.array([0.5, 0.5]), math.nan), "time_limit"),
    ],
)
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failure_costs_neither_the_values_nor_the_start(m, result, stop, warm_start):
    outcome = mock(result).solve(m, warm_start=warm_start, **OPTIONS)
    assert (outcome.stop, outcome.objective, outcome.bound) == (stop, 2 if warm_start else None, -math.inf)
    assert [m.x[0].value, m.x[1].value] == [0, 1]


@pytest.mark.parametrize("answer", [Answer("infeasible", "no"), Answer("time_limit", "late", None, 3)])
def test_a_claim_that_the_start_disproves_is_withdrawn(m, answer):
    outcome = mock(answer).solve(m, warm_start=True, **OPTIONS)
    assert (outcome.stop, outcome.objective, outcome.bound) == ("error", 2, -math.inf)


def test_a_bound_above_the_solvers_own_solution_is_withdrawn(m):
    outcome = mock(Answer("optimal", "too good", np.array([1.0, 0.0]), 1e9)).solve(m, **OPTIONS)
    assert (outcome.stop, outcome.objective, outcome.bound) == ("error", 1, -math.inf)


def test_no_time_still_returns_a_feasible_start(m):
    outcome = find_solver().solve(m, time_limit=0, gap=0, warm_start=True)
    assert (outcome.stop, outcome.objective) == ("time_limit", 2)


def test_models_that_need_no_solver(m):
    m.x.fix()
    assert find_solver().solve(m, **OPTIONS).objective == 2
    m.x[0].fix(1)
    outcome = find_solver().solve(m, **OPTIONS)
    assert outcome.stop == "infeasible"
    assert outcome.message.startswith("one ")


def test_crossed_bounds_are_infeasible(m):
    m.x[0].bounds = (0.2, 0.8)
    outcome = find_solver().solve(m, **OPTIONS)
    assert outcome.stop == "infeasible"
    assert "x[0]" in outcome.message


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: pyo.Constraint(expr=m.x[0] * m.x[1] <= 1), "extra is not linear"),
        (lambda m: pyo.Constraint(expr=math.nan * m.x[0] <= 1), "extra holds NaN"),
        (lambda m: pyo.Objective(expr=m.x[0]), "objective, extra"),
        (lambda m: pyo.SOSConstraint(var=m.x, sos=1), "SOSConstraint extra"),
    ],
)
def test_what_is_not_a_linear_model_is_refused(m, build, message):
    m.extra = build(m)
    with pytest.raises(InputError, match=message):
        find_solver().solve(m, **OPTIONS)


@pytest.mark.parametrize("option", ["time_limit", "gap"])
@pytest.mark.parametrize("value", [-1, math.nan, "1", None])
def test_bad_options_are_refused(m, option, value):
    with pytest.raises(InputError, match=option):
        find_solver().solve(m, **{**OPTIONS, option: value})


@pytest.mark.parametrize("name", ["hihgs", "", None, 3])
def test_an_unknown_name_lists_what_is_installed(name, capfd, caplog):
    with pytest.raises(InputError, match="Available here: highs"):
        find_solver(name)
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


def test_a_missing_solver_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"'cbc' is not installed.*coinor-cbc"):
        find_solver("cbc")


def test_a_variant_keeps_its_name(m):
    solver = find_solver("appsi_highs")
    assert (solver.name, solver.solve(m, **OPTIONS).objective) == ("appsi_highs", 1)
