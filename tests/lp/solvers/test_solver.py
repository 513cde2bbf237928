"""One set of checks, run on every installed solver."""

import dataclasses
import itertools
import logging
import math
import os
import signal
import sys
import tempfile
import threading
from functools import partial

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError
from pyomo_spo.lp.solvers import Indicator, Solver, find_solver
from pyomo_spo.lp.solvers.adapters import generic
from pyomo_spo.lp.solvers.outcome import Request
from pyomo_spo.lp.solvers.reading import read_model

EXACT = {"time_limit": 20, "gap": 0}


OWN = ["highs", "scip", "scip program", "cbc", "glpk", "gurobi", "cplex", "xpress"]
GENERIC = [f"generic {name}" for name in ("cbc", "appsi_highs", "scip", "cplex_direct", "xpress_persistent")]


def installed(name):
    if name.startswith("generic"):
        name = name.split()[-1]
        if not generic.is_available(name):
            pytest.skip(f"{name} is not installed")
        return Solver(name, False, name, partial(generic.solve, name))
    try:
        with pytest.MonkeyPatch.context() as patch:
            if name == "scip program":
                patch.setitem(sys.modules, "pyscipopt", None)
            return find_solver(name.split()[0])
    except InputError:
        pytest.skip(f"{name} is not installed")


@pytest.fixture(params=OWN)
def native(request):
    return installed(request.param)


@pytest.fixture(params=OWN + GENERIC)
def solver(request):
    return installed(request.param)


@pytest.fixture(params=[name for name in OWN if name not in ("highs", "glpk")])
def switching(request):
    return installed(request.param)


def knapsack(seed, sense=pyo.maximize, items=10):
    """Return a model with a constant in its objective, and its optimum by enumeration."""
    rng = np.random.default_rng(seed)
    weight, value = rng.uniform(1, 9, (2, items))
    m = pyo.ConcreteModel()
    m.capacity = pyo.Param(initialize=weight.sum() / 2, mutable=True)
    m.x = pyo.Var(range(items), within=pyo.Binary)
    m.fits = pyo.Constraint(expr=(2, sum(weight[i] * m.x[i] for i in m.x), m.capacity))
    m.objective = pyo.Objective(expr=-int(sense) * (sum(value[i] * m.x[i] for i in m.x) - 7), sense=sense)
    points = np.array(list(itertools.product([0, 1], repeat=items)))
    return m, -int(sense) * ((points[points @ weight <= weight.sum() / 2] @ value).max() - 7)


def market_split(*, slack):
    """Return equations with a planted solution that no solver finds in seconds, and that solution."""
    rng = np.random.default_rng(0)
    rows, planted = rng.integers(0, 100, (7, 60)), rng.integers(0, 2, 60)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(60), within=pyo.Binary)
    m.miss = pyo.Var(range(7), [-1, 1], bounds=(0, None if slack else 0))
    m.rows = pyo.ConstraintList()
    for r, row in enumerate(rows):
        m.rows.add(sum(int(row[i]) * m.x[i] for i in m.x) + m.miss[r, 1] - m.miss[r, -1] == int(row @ planted))
    m.objective = pyo.Objective(expr=5 - sum(m.miss.values()), sense=pyo.maximize)
    return m, planted


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_the_optimum_matches_enumeration(solver, sense):
    for seed in range(3):
        m, best = knapsack(seed, sense)
        outcome = solver.solve(m, **EXACT)
        assert outcome.stop == "optimal", outcome
        assert [outcome.objective, outcome.bound, m.objective()] == pytest.approx([best] * 3, rel=2e-4)
        assert {x.value for x in m.x.values()} == {0, 1}


def test_stopping_on_the_gap_gives_a_true_bound(native):
    for seed in range(6):
        m, best = knapsack(seed, items=13)
        for x in m.x.values():
            x.value = int(x.index() < 4)
        outcome = native.solve(m, time_limit=20, gap=0.3, warm_start=seed % 2 == 0)
        assert outcome.stop == "optimal", outcome
        assert outcome.objective - 1e-9 <= best <= outcome.bound + 1e-9
        assert outcome.bound - outcome.objective <= 0.3 / 0.7 * outcome.objective + 1e-6


def test_an_lp_with_every_kind_of_bound_keeps_full_precision(native):
    class Weight(pyo.Var):
        pass

    m = pyo.ConcreteModel()
    m.top = pyo.Param(initialize=1.0, mutable=True)
    m.free, m.negative, m.fixed = pyo.Var(), Weight([0], bounds=(None, -m.top)), pyo.Var(initialize=2)
    m.unused = pyo.Var()
    m.fixed.fix()
    m.row = pyo.Constraint(expr=3 * m.free == m.negative[0] + m.fixed * m.top)
    m.objective = pyo.Objective(expr=m.free + 1, sense=pyo.maximize)
    m.top = -1 / 7
    outcome = native.solve(m, time_limit=math.inf, gap=0)
    assert outcome.stop == "optimal", outcome
    assert [outcome.objective, outcome.bound] == pytest.approx([20 / 21] * 2, abs=1e-12)
    assert m.unused.value is None


def test_a_constant_objective_finds_a_feasible_point(solver):
    m, _ = knapsack(0)
    m.objective.expr = 3
    outcome = solver.solve(m, **EXACT)
    assert (outcome.stop, outcome.objective) == ("optimal", 3)
    assert m.fits.slack() >= 0


@pytest.mark.parametrize("right", [3, 50])
def test_infeasible_leaves_the_values(solver, right):
    m, _ = knapsack(0)
    m.never = pyo.Constraint(expr=2 * sum(m.x.values()) == right)
    m.x[0].value = 1
    outcome = solver.solve(m, warm_start=True, **EXACT)
    assert (outcome.stop, outcome.objective, outcome.bound) == ("infeasible", None, math.inf), outcome
    assert [x.value for x in m.x.values()] == [1] + [None] * 9


@pytest.mark.parametrize(("right", "stop"), [(4, "unbounded"), (3, "infeasible")])
def test_a_ray_means_unbounded_only_when_feasible(native, right, stop):
    m, _ = knapsack(0)
    m.ray = pyo.Var(bounds=(0, None))
    m.parity = pyo.Constraint(expr=2 * sum(m.x.values()) == right)
    m.objective.expr += m.ray
    outcome = native.solve(m, **EXACT)
    assert (outcome.stop, outcome.objective) == (stop, None), outcome


@pytest.mark.parametrize("slack", [True, False])
def test_a_time_out_loads_only_a_real_solution(native, slack):
    m, _ = market_split(slack=slack)
    outcome = native.solve(m, time_limit=1, gap=0)
    assert outcome.stop == "time_limit", outcome
    assert outcome.bound >= 5 - 1e-9
    if slack:
        assert outcome.objective == pytest.approx(m.objective())
        assert outcome.bound == pytest.approx(5, abs=1e-2)
    else:
        assert outcome.objective is None
        assert all(x.value is None for x in m.x.values())


def test_a_solver_that_never_began_claims_no_false_bound(native):
    milp = read_model(market_split(slack=True)[0], [], Budget()).milp
    answer = native.adapter(milp, Request(Budget(0), 0))
    assert (answer.stop, answer.bound <= -5 + 1e-9) == ("time_limit", True), answer


def test_a_partial_start_is_honoured(native):
    m, planted = market_split(slack=True)
    for i in range(55):
        m.x[i].value = int(planted[i])
    outcome = native.solve(m, time_limit=1, gap=1e-4, warm_start=True)
    assert outcome.objective == pytest.approx(5)
    assert outcome.stop == ("time_limit" if native.name == "glpk" else "optimal"), outcome


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_returns_the_incumbent(native, capfd):
    m, _ = market_split(slack=True)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.6, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        outcome = native.solve(m, **EXACT)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert outcome.stop == "interrupted", outcome
    assert native.name == "glpk" or outcome.objective == pytest.approx(m.objective())
    assert capfd.readouterr() == ("", "")


def test_a_solve_leaves_no_trace(solver, capfd, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    m, _ = knapsack(0)
    m.x[0].value = 1
    logger = logging.getLogger("pyomo")

    def state():
        return [c.name for c in m.component_objects()], logger.level, list(logger.handlers), logger.propagate

    before = state()
    assert solver.solve(m, warm_start=True, **EXACT).stop == "optimal"
    assert state() == before
    assert (capfd.readouterr(), caplog.text, list(tmp_path.iterdir())) == (("", ""), "", [])


@pytest.mark.parametrize("relaxation", ["bigm", "hull", "mbigm"])
def test_relaxed_disjunctions(native, relaxation):
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 10)), pyo.Var(bounds=(0, 10))
    m.either = Disjunction(expr=[[m.x + m.y <= 3, m.x - m.y >= 1], [m.x - m.y >= 8, m.x + m.y <= 9]])
    m.objective = pyo.Objective(expr=m.x - 0.5 * m.y, sense=pyo.maximize)
    with pytest.raises(InputError, match=r"either.*Relax"):
        native.solve(m, **EXACT)
    options = {"solver": native.pyomo_solver()} if relaxation == "mbigm" else {}
    pyo.TransformationFactory(f"gdp.{relaxation}").apply_to(m, **options)
    assert native.solve(m, **EXACT).objective == pytest.approx(9)


def switched_model(seed):
    """Return a model with random indicator rows of every kind, and its indicators."""
    rng = np.random.default_rng(seed)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(-4, 4))
    m.z = pyo.Var(range(5), within=pyo.Binary)
    m.off = pyo.Block()
    m.off.rows = pyo.ConstraintList()
    indicators = []
    for k in range(10):
        body, side = sum(a * x for a, x in zip(rng.normal(size=3), m.x.values(), strict=True)), rng.normal()
        kinds = [body <= side, body >= side, body == side, (side, body, side + 1)]
        indicators.append(Indicator(m.z[k % 5], m.off.rows.add(kinds[k % 4])))
    m.off.deactivate()
    m.objective = pyo.Objective(expr=0.3 * m.x[0] - sum(rng.uniform(1, 2) * z for z in m.z.values()))
    return m, indicators


def best_by_enumeration(m, indicators):
    highs, values = find_solver("highs"), []
    for setting in itertools.product([0, 1], repeat=len(m.z)):
        for z, value in zip(m.z.values(), setting, strict=True):
            z.fix(value)
        milp = read_model(m, indicators, Budget()).milp
        answer = highs.adapter(milp, Request(Budget(), 0))
        values += [answer.bound] if answer.stop == "optimal" else []
    return min(values)


@pytest.mark.parametrize("warm_start", [False, True])
def test_indicators_match_enumeration(switching, warm_start):
    for seed in range(3):
        m, indicators = switched_model(seed)
        for z in m.z.values():
            z.value = int(z.index() == 0)
        outcome = switching.solve(m, indicators=indicators, warm_start=warm_start, **EXACT)
        assert outcome.stop == "optimal", outcome
        assert all(i.constraint.slack() >= -1e-6 for i in indicators if i.binary.value)
        assert all(x.value is not None for x in m.x.values())
        best = best_by_enumeration(*switched_model(seed))
        assert [outcome.objective, outcome.bound] == pytest.approx([best] * 2, abs=1e-6)


def test_indicators_with_fixed_binaries_and_constant_rows(switching):
    m = pyo.ConcreteModel()
    m.x, m.known, m.z = pyo.Var(), pyo.Var(initialize=1), pyo.Var(range(4), within=pyo.Binary)
    m.known.fix()
    m.z[0].fix(1)
    m.z[1].fix(0)
    m.rows = pyo.ConstraintList()
    rows = [m.rows.add(row) for row in (m.x <= 2, m.x <= 1, m.known <= 0, m.known >= 0)]
    m.rows.deactivate()
    m.objective = pyo.Objective(expr=m.x + 10 * m.z[2] + m.z[3], sense=pyo.maximize)
    outcome = switching.solve(m, indicators=list(map(Indicator, m.z.values(), rows)), **EXACT)
    assert outcome.objective == pytest.approx(3)


@pytest.mark.parametrize("name", ["highs", "glpk"])
def test_other_solvers_refuse_indicators(name):
    m, indicators = switched_model(0)
    with pytest.raises(InputError, match=r"scip.*gurobi.*cbc"):
        installed(name).solve(m, indicators=indicators, **EXACT)


def test_highs_coexists_with_other_thread_counts():
    def users_own_solve():
        m, best = knapsack(1)
        pyo.SolverFactory("highs").solve(m, options={"threads": 2})
        results.append(m.objective() == pytest.approx(best))

    def alternate():
        for _ in range(2):
            results.append(find_solver("highs").solve(knapsack(0)[0], **EXACT).stop == "optimal")
            users_own_solve()

    # On a thread of its own, so that this test's thread count does not outlive it.
    results = []
    thread = threading.Thread(target=alternate)
    thread.start()
    thread.join()
    assert results == [True] * 4


@pytest.mark.parametrize(("name", "words"), [("gurobi", "license"), ("cplex", "size limits"), ("xpress", "too many")])
def test_a_licence_refusal_is_an_outcome(name, words, capfd):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(5500), within=pyo.Binary)
    m.objective = pyo.Objective(expr=sum(m.x.values()))
    outcome = installed(name).solve(m, **EXACT)
    assert outcome.stop == "optimal" or (outcome.stop == "error" and words in outcome.message), outcome
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name",
    ["cplex_direct", "cplex_persistent", "appsi_cplex", "xpress_direct", "xpress_persistent", "xpress_persistent_v2"],
)
def test_every_spelling_runs_the_same_adapter(name):
    expected = installed(name.removeprefix("appsi_").partition("_")[0])
    assert find_solver(name) == dataclasses.replace(expected, name=name)


@pytest.mark.parametrize("name", GENERIC[2:])
def test_the_limit_and_the_gap_reach_a_solver_behind_pyomo(name):
    solver, (m, _) = installed(name), market_split(slack=True)
    assert solver.solve(m, time_limit=1, gap=0).stop == "time_limit"
    m.objective.expr += 1e6
    outcome = solver.solve(m, time_limit=20, gap=0.1)
    assert outcome.stop == "optimal", outcome
    assert outcome.objective < 1e6 + 4 < outcome.bound <= 1.1 * outcome.objective


@pytest.mark.skipif(os.name != "posix", reason="uses a shell script as the solver")
@pytest.mark.parametrize(("name", "program"), [("cbc", "cbc"), ("glpk", "glpsol")])
def test_a_program_that_crashes_is_an_outcome(name, program, tmp_path, monkeypatch):
    (tmp_path / program).write_text("#!/bin/sh\necho out of memory\nexit 3\n")
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = find_solver(name).solve(knapsack(0)[0], **EXACT)
    assert dataclasses.astuple(outcome) == ("error", None, math.inf, "Exit code 3. out of memory")
