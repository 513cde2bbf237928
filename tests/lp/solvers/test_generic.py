"""Solvers that only Pyomo knows end "optimal" where their bound proves it, and nowhere else."""

import math

import pyomo.environ as pyo
import pytest
from helpers import choice, exact, history, leave_to_the_milp_solver
from pyomo.opt import TerminationCondition

import pyomo_spo as spo
from pyomo_spo.lp.solvers import find_solver


@pytest.fixture
def third_party():
    """Register a solver that runs HiGHS and lets `edit` rewrite its report. Return the list of its instances."""
    names, instances = [], []

    def register(name, edit=lambda results: None):
        class ThirdParty:
            def __init__(self, **_):
                self.options = {}

            def available(self, exception_flag):
                return True

            def solve(self, model, **keywords):
                instances.append(self)
                results = pyo.SolverFactory("appsi_highs").solve(model, options={"mip_rel_gap": 0}, **keywords)
                edit(results)
                return results

        pyo.SolverFactory.register(name)(ThirdParty)
        names.append(name)
        return instances

    yield register
    for name in names:
        pyo.SolverFactory.unregister(name)


@pytest.fixture
def m():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(within=pyo.NonNegativeIntegers)
    m.need = pyo.Constraint(expr=2 * m.x >= 19)
    m.cost = pyo.Objective(expr=m.x)
    return m


def reporting(condition, bound):
    def edit(results):
        results.solver.termination_condition = TerminationCondition(condition)
        results.problem.lower_bound = bound

    return edit


@pytest.mark.parametrize(
    ("condition", "bound", "stop"),
    [
        ("optimal", 10, "optimal"),
        ("optimal", 9.95, "optimal"),
        ("other", 9.95, "optimal"),
        ("optimal", 9.5, "error"),
        ("optimal", None, "error"),
        ("optimal", -1e30, "error"),
        ("maxTimeLimit", 9.5, "time_limit"),
        ("solverFailure", 10, "error"),
    ],
)
def test_the_bound_decides(third_party, m, condition, bound, stop):
    third_party("third_party", reporting(condition, bound))
    outcome = find_solver("third_party").solve(m, time_limit=10, gap=0.01)
    assert (outcome.stop, outcome.objective, outcome.bound) == (stop, 10, -math.inf if stop == "error" else bound)


def test_a_known_family_gets_its_own_options_and_so_needs_no_bound(third_party, m):
    instances = third_party("mosek_mock", reporting("optimal", None))
    outcome = find_solver("mosek_mock").solve(m, time_limit=1000, gap=0.01)
    assert outcome.stop == "optimal"
    assert 9.9 <= outcome.bound <= 9.95
    assert 0 < instances[0].options["dparam.optimizer_max_time"] <= 1000
    assert instances[0].options["iparam.num_threads"] == 1


def test_training_ends_optimal_on_such_a_solver(third_party):
    third_party("third_party")
    results = []
    for solver in ("highs", "third_party"):
        model = exact(choice(), *history())
        leave_to_the_milp_solver(model, [model.spo.theta[cost, 0] - model.spo.theta["a", 0] for cost in "bc"])
        results.append(spo.solve(model, solver=solver))
    assert (results[1].solver, results[1].status) == ("third_party", results[0].status)
    assert results[1].restricted_bound == pytest.approx(results[0].objective)
