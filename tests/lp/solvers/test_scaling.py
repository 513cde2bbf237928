"""Changes of units, and looser Ms, change no answer. Where a solver cannot cope, the outcome is an error."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_spo.core.budget import Budget
from pyomo_spo.lp.solvers import Solver, find_solver
from pyomo_spo.lp.solvers.adapters import highs
from pyomo_spo.lp.solvers.outcome import Answer, Request
from pyomo_spo.lp.solvers.reading import read_model
from pyomo_spo.lp.solvers.scaling import scale

EXACT = {"time_limit": 20, "gap": 0}


def random_milp(seed, rows=0, columns=0, objective=0, big_m=0):
    """Return a model, and its objective's unit. Each keyword that is 1 changes one kind of unit."""
    rng, m = np.random.default_rng(seed), pyo.ConcreteModel()
    m.x, m.z, m.rows = pyo.Var(range(4)), pyo.Var(range(3), within=pyo.Binary), pyo.ConstraintList()
    column_unit, unit = 10 ** (columns * rng.uniform(-10, 10)), 10 ** (objective * rng.uniform(-12, 12))
    plain = [*(x / column_unit for x in m.x.values()), *m.z.values()]

    def add(lower, body, upper):
        factor = 10 ** (rows * rng.uniform(-11, 16))
        m.rows.add((None if lower is None else factor * lower, factor * body, factor * upper))

    for j, (lower, upper) in enumerate(zip(rng.choice([0, -3], 4), rng.integers(2, 9, 4), strict=True)):
        if j % 2:
            add(lower, plain[j], upper)
        else:
            m.x[j].bounds = lower * column_unit, upper * column_unit
    for coefficients, side in zip(rng.integers(-4, 5, (5, 7)), rng.integers(-4, 8, 5), strict=True):
        add(
            side if rng.random() < 0.2 else None,
            sum(a * term for a, term in zip(coefficients.tolist(), plain, strict=True)),
            side,
        )
    for j in range(2):
        add(None, plain[j] - 10 ** (1 + big_m * rng.uniform(0, 18)) * m.z[j], 0)
    m.cost = pyo.Objective(expr=unit * (1 + sum(int(rng.integers(-5, 6)) * term for term in plain)))
    return m, unit


@pytest.mark.parametrize("kinds", ["rows", "columns", "objective", "big_m", "rows columns objective big_m"])
def test_units_change_no_answer(kinds):
    solver = find_solver()
    for seed in range(30):
        # The adapter alone, so that the reference is not scaled.
        expected = highs.solve(read_model(random_milp(seed)[0], [], Budget()).milp, Request(Budget(), 0))
        model, unit = random_milp(seed, **dict.fromkeys(kinds.split(), 1))
        outcome = solver.solve(model, **EXACT)
        assert outcome.stop == expected.stop, seed
        if outcome.stop == "optimal":
            assert [model.cost() / unit, outcome.bound / unit] == pytest.approx([expected.bound] * 2, abs=1e-4), seed


@pytest.fixture
def m():
    """The optimum is 12, where z is 1."""
    m = pyo.ConcreteModel()
    m.x, m.z = pyo.Var(bounds=(0, None)), pyo.Var(within=pyo.Binary)
    m.need, m.switch = pyo.Constraint(expr=m.x >= 2), pyo.Constraint(expr=m.x <= 1e7 * m.z)
    m.cost = pyo.Objective(expr=m.x + 10 * m.z)
    return m


def returning(*point, bound):
    return Solver("mock", False, "highs", lambda *_: Answer("optimal", "done", np.array(point), bound))


def test_a_model_of_ordinary_size_reaches_the_solver_as_it_is(m):
    reading = read_model(m, [], Budget())
    scaled = scale(reading.milp, reading.sizes)
    assert (scaled.columns.tolist(), scaled.objective) == ([1, 1], 1)
    assert scaled.milp.rows.coefficients.toarray().tolist() == [[1, 0], [1, -1e7]]


def test_a_binary_that_is_almost_zero_switches_nothing_on(m):
    outcome = returning(2, 2e-7, bound=2).solve(m, **EXACT)
    assert (outcome.stop, outcome.objective) == ("error", None)


@pytest.mark.parametrize(("bound", "stop"), [(12, "optimal"), (11.9, "error")])
def test_a_point_that_misses_a_row_is_repaired_and_judged_by_the_bound(m, bound, stop):
    outcome = returning(1.9, 1, bound=bound).solve(m, **EXACT)
    assert (outcome.stop, outcome.objective, outcome.bound, m.x.value) == (stop, 12, bound, 2)


@pytest.mark.parametrize("big_m", [1e9, 1e13])
def test_a_fixed_binary_cancels_its_m(m, big_m):
    m.z.fix(1)
    m.switch.set_value(m.x <= 1.5 + big_m * (1 - m.z))
    assert find_solver().solve(m, **EXACT).stop == "infeasible"
    m.x.fix(2)
    assert find_solver().solve(m, **EXACT).message.startswith("switch ")


def test_a_difference_of_fixed_values_may_be_round_off(m):
    m.a, m.b, m.gap = pyo.Var(), pyo.Var(), pyo.Var(bounds=(0, None))
    m.a.fix(0.3)
    m.b.fix(0.1 + 0.2)
    m.ordered = pyo.Constraint(expr=m.gap == m.a - m.b)
    m.switch.set_value(m.x <= 10 * m.z)
    assert find_solver().solve(m, **EXACT).objective == 12


def test_a_coefficient_below_what_highs_keeps_still_counts():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, None)), pyo.Var(bounds=(0, 0.5))
    m.need = pyo.Constraint(expr=1e-12 * m.x + m.y >= 1)
    m.cost = pyo.Objective(expr=m.x)
    assert find_solver().solve(m, **EXACT).objective == pytest.approx(5e11)


def test_a_dropped_coefficient_that_no_scaling_saves_voids_the_proof():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 1e12)), pyo.Var(bounds=(0, 1))
    m.rows = pyo.ConstraintList(rule=[m.y <= 1e-12 * m.x, m.x + m.y >= 1])
    m.gain = pyo.Objective(expr=m.y, sense=pyo.maximize)
    outcome = find_solver().solve(m, **EXACT)
    assert (outcome.stop, outcome.bound) == ("error", math.inf)
    assert "too far apart" in outcome.message


def test_a_required_value_that_highs_reads_as_infinite_is_scaled():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(3e20, 1e30))
    m.cost = pyo.Objective(expr=1e21 * m.x)
    outcome = find_solver().solve(m, **EXACT)
    assert (outcome.stop, m.x.value) == ("optimal", 3e20)


def test_a_bound_that_highs_reads_as_infinite_does_not_make_the_model_unbounded():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 1e21))
    m.gain = pyo.Objective(expr=m.x, sense=pyo.maximize)
    outcome = find_solver().solve(m, **EXACT)
    assert (outcome.stop, "1e20" in outcome.message) == ("error", True)


def test_what_highs_refuses_is_raised(m):
    milp = read_model(m, [], Budget()).milp
    with pytest.raises(RuntimeError, match="mip_rel_gap"):
        highs.solve(milp, Request(Budget(), -1))
    milp.rows.coefficients.data[-1] = 1e16
    with pytest.raises(RuntimeError, match="refused the model"):
        highs.solve(milp, Request(Budget(), 0))
