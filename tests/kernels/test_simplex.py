"""The compiled simplex method on its own, so that no fallback to HiGHS hides a fault, and then behind its checks."""

import numpy as np
import pyomo.environ as pyo
import pytest
from deciders.programs import Instance, battery, model
from scipy import optimize

import pyomo_spo as spo
from pyomo_spo.deciders.oracle.compiled import CompiledSolver, Requests
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.deciders.oracle.tableau import guess_bases, sweep
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, WORST_TIE
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, BASIC, SOLVED, TOO_LONG


def by_kernel(matrices, costs, second, tie, bases=None, budget=1e9):
    stack, solver = Stack.of(matrices), CompiledSolver(matrices)
    requests = Requests.blank(stack, np.zeros(len(costs), dtype=np.int64))._replace(costs=costs, second=second)
    if bases is not None:
        requests.bases[:] = bases
    waiting = np.arange(len(costs))
    while len(waiting):
        waiting = waiting[solver.solve(stack, requests, waiting, tie, budget) :]
    return requests


def by_highs(matrices, predicted, observed):
    """The least predicted value, and the largest observed value among the decisions that have it."""
    first, second = (costs @ matrices.usage + matrices.known for costs in (predicted, observed))
    rows = optimize.LinearConstraint(matrices.rows.toarray(), *matrices.row_bounds)
    common = {"bounds": matrices.bounds, "integrality": matrices.integer, "options": {"mip_rel_gap": 0}}
    least = optimize.milp(first, constraints=rows, **common).fun
    tied = optimize.LinearConstraint(first[None], -np.inf, least + 1e-9)
    return least, -optimize.milp(-second, constraints=[rows, tied], **common).fun


def degenerate(seed, integers=0):
    """Many rows pass through one whole point, one is repeated, some are equations, and some variables are free."""
    rng = np.random.default_rng(seed)
    width, count = rng.integers(4, 16), rng.integers(3, 14)
    rows, point = rng.integers(-2, 3, (count, width)) * (rng.random((count, width)) < 0.6), rng.integers(0, 3, width)
    rows[:, 0] += ~rows.any(axis=1)
    rows[-1] = 2 * rows[0]
    sides = rows @ point + rng.integers(0, 3, count) * (rng.random(count) < 0.4)
    known = rng.integers(-1, 2, width) if seed % 2 else None
    m = model(rows, sides, np.full(width, 2), integer=np.arange(width) < integers, known=known)
    m.equal = pyo.Constraint(expr=m.x[0] + m.x[1] - m.x[2] == int(point[0] + point[1] - point[2]))
    if seed % 3 == 0:
        m.x[2].bounds = None, None
    # Small whole costs tie often.
    predicted = np.vstack([np.zeros(width), rng.integers(-1, 2, (5, width)), rng.normal(size=(2, width))])
    return spo.Problem(m, cost=m.c)._deciders.matrices, predicted, rng.normal(size=predicted.shape)


def assert_feasible(matrices, decisions):
    for values, (low, high) in ((decisions, matrices.bounds), (decisions @ matrices.rows.T, matrices.row_bounds)):
        assert ((values >= low - 1e-9) & (values <= high + 1e-9)).all()
    assert not (decisions[:, matrices.integer] % 1).any()


@pytest.mark.parametrize("integers", [0, 3, 99])
@pytest.mark.parametrize("seeds", np.arange(30).reshape(3, 10))
def test_optima_and_worst_ties_agree_with_highs_on_degenerate_programs(seeds, integers):
    solved = []
    for seed in seeds:
        matrices, predicted, observed = degenerate(seed, integers)
        least, worst = np.transpose([by_highs(matrices, *pair) for pair in zip(predicted, observed, strict=True)])
        cold = by_kernel(matrices, predicted, predicted, ANY_TIE)
        # Each sample starts from another's basis.
        warm = by_kernel(matrices, predicted, observed, WORST_TIE, cold.bases[::-1])
        for found in (cold, warm, by_kernel(matrices, predicted, predicted, LARGEST_USAGE)):
            solved.append(mask := found.outcomes == SOLVED)
            assert_feasible(matrices, found.decisions[mask])
            assert matrices.value(found.decisions, predicted)[mask] == pytest.approx(least[mask], abs=1e-5)
        assert matrices.value(warm.decisions, observed)[solved[-2]] == pytest.approx(worst[solved[-2]], abs=1e-4)
    assert np.mean(solved) > 0.97


@pytest.mark.parametrize("kind", ["integer", "mixed", "linear"])
def test_the_worst_tie_agrees_with_brute_force(kind):
    solved = []
    for seed in range(20):
        case = Instance(seed, kind)
        guess, truth, matrices = (
            case.values(case.predicted),
            case.values(case.observed),
            case.problem(None)._deciders.matrices,
        )
        worst = np.where(guess <= guess.min(axis=1, keepdims=True) + 1e-9, truth, -np.inf).max(axis=1)
        found = by_kernel(matrices, case.predicted, case.observed, WORST_TIE)
        solved.append(mask := found.outcomes == SOLVED)
        assert matrices.value(found.decisions, case.observed)[mask] == pytest.approx(worst[mask], abs=1e-10)
    assert np.mean(solved) > 0.97


def test_it_does_not_cycle_on_the_example_of_beale():
    m = model([[0.25, -8, -1, 9], [0.5, -12, -0.5, 3]], [0, 0], [50, 50, 1, 50], integer=False)
    costs = np.array([[-0.75, 20, -0.5, 6]])
    found = by_kernel(spo.Problem(m, cost=m.c)._deciders.matrices, costs, costs, ANY_TIE)
    assert found.outcomes.tolist() == [SOLVED]
    assert found.decisions[0] == pytest.approx([1, 0, 1, 0])


def test_a_singular_basis_is_replaced():
    m, costs = model([[1, 1, 1], [2, 2, 1]], [2, 3], [5, 5, 5], integer=False), np.array([[-3.0, -2, -2]])
    found = by_kernel(spo.Problem(m, cost=m.c)._deciders.matrices, costs, costs, ANY_TIE, [BASIC] * 2 + [AT_LOWER] * 3)
    assert found.outcomes.tolist() == [SOLVED]
    assert found.decisions[0] == pytest.approx([1, 0, 1])


@pytest.mark.parametrize("rounded", [False, True])
def test_the_tableau_finds_bases_that_need_no_more_pivots(rounded):
    m = battery(12)
    matrices, costs = spo.Problem(m, cost=m.c)._deciders.matrices, np.random.default_rng(0).normal(5, 2, (30, 12))
    costs = costs.round() if rounded else costs
    bases = guess_bases(Stack.of(matrices), costs, by_kernel(matrices, costs[:1], costs[:1], ANY_TIE).bases[0])
    found = by_kernel(matrices, costs, costs, ANY_TIE, bases)
    assert np.array_equal(found.bases, bases)
    assert matrices.value(found.decisions, costs) == pytest.approx([by_highs(matrices, c, c)[0] for c in costs])


def test_what_the_kernel_gives_up_goes_to_highs(monkeypatch):
    matrices, predicted, _ = degenerate(4, 99)
    assert TOO_LONG in by_kernel(matrices, predicted, predicted, ANY_TIE, budget=10).outcomes
    solve = CompiledSolver.solve
    monkeypatch.setattr(CompiledSolver, "solve", lambda *arguments: solve(*arguments[:-1], work_limit=10))
    case = Instance(1, "mixed")
    regret = case.problem("oracle").regret(case.predicted, case.observed)
    assert regret == pytest.approx(case.problem("table").regret(case.predicted, case.observed))


@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers])
def test_given_data_in_every_place_agrees_with_highs(domain, monkeypatch):
    m = pyo.ConcreteModel()
    m.c, m.g = (pyo.Param(range(count), mutable=True, initialize=1.0) for count in (4, 5))
    m.x = pyo.Var(range(4), within=domain, bounds=(0, 3))
    m.x[0].setub(m.g[0])
    m.room = pyo.Constraint(expr=m.g[1] * m.x[0] + m.x[1] + 2 * m.x[2] + m.x[3] <= 2 + m.g[2])
    m.least = pyo.Constraint(expr=m.x[1] + m.x[3] >= 1)
    m.total = pyo.Objective(expr=sum(m.c[j] * m.x[j] for j in range(3)) + m.g[3] * m.c[3] * m.x[3] + m.g[4] * m.x[1])
    rng = np.random.default_rng(0)
    given, predicted, observed = rng.integers(0, 4, (40, 5)), rng.integers(-2, 2, (40, 4)), rng.normal(size=(40, 4))
    expected = []
    for values, guess, truth in zip(given, predicted, observed, strict=True):
        m.g.store_values(dict(enumerate(values.tolist())))
        matrices = spo.Problem(m, cost=m.c)._deciders.matrices
        expected.append(by_highs(matrices, guess, truth)[1] - by_highs(matrices, truth, truth)[0])
    problem = spo.Problem(m, cost=m.c, given=m.g, route="oracle")
    for method in ("best", "worst"):
        monkeypatch.setattr(VertexSolver, method, lambda *_: pytest.fail("the kernel gave up"))
    assert problem.regret(predicted, observed, given={"g": given}) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("rounded", [False, True])
def test_a_sweep_of_the_tableau_gives_checked_optima(rounded):
    m = battery(12)
    matrices, costs = spo.Problem(m, cost=m.c)._deciders.matrices, np.random.default_rng(0).normal(5, 2, (300, 12))
    costs = costs.round() if rounded else costs
    found = sweep(Stack.of(matrices), costs, by_kernel(matrices, costs[:1], costs[:1], ANY_TIE).bases[0])
    assert not np.isnan(found).any()
    assert matrices.value(found, costs)[::10] == pytest.approx([by_highs(matrices, c, c)[0] for c in costs[::10]])
