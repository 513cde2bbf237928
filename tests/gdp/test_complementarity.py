"""The optimality conditions reach the pessimistic optimum of a search through every assignment."""

import itertools
import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import Judge, SmallProgram, choice_of, designs
from helpers import SOLVERS, choice, exact, history, leave_to_the_milp_solver, require, solve_by_hand, switch
from scipy import sparse

import pyomo_spo as spo
from pyomo_spo.gdp.formulations.optimality.integrality import _is_unimodular

PAIRS = [(solver, relaxation) for solver in SOLVERS for relaxation in ("bigm", "hull")]


def conditions(model, features, observed, **options):
    return exact(model, features, observed, formulation="complementarity", **options)


def small_instance(seed, **kind):
    """Small whole numbers, which make for ties and degenerate vertices; and two samples that contradict each other."""
    rng = np.random.default_rng(seed)
    kind = {"size": 2 + seed % 5 // 3, "known": seed % 4 == 0, "sense": (-1) ** (seed // 2), **kind}
    program, intercept = SmallProgram.random(rng, costs=2, reach=2, **kind), [True, False, "per_cost"][seed // 3 % 3]
    features, observed = rng.integers(-2, 3, (4, 2, 2) if seed % 2 else (4, 1)), rng.integers(-3, 4, (4, 2))
    if seed % 3 == 0:
        features[3], observed[3] = features[0], -observed[0]
    return program, features, observed, intercept


def regret_of(judge, model, features, observed):
    return np.mean(list(map(judge.regret, model.spo.predictor().predict(features).round(11), observed)))


@pytest.mark.parametrize("formulation", ["complementarity", "dominance", "tree"])
@pytest.mark.parametrize("seed", [*range(20), 248])
def test_plain_solvers_agree_with_brute_force(formulation, seed):
    solver, relaxation = PAIRS[seed % len(PAIRS)]
    require(solver)
    program, features, observed, intercept = small_instance(seed)
    lower, judge = program.model(), program.judge()
    model = exact(lower, features, observed, cost=lower.c, formulation=formulation, intercept=intercept)
    solve_by_hand(model, solver, relaxation)
    least = judge.least_regret(designs(features, 2, intercept), observed)
    assert pyo.value(model.spo.regret) == pytest.approx(least, abs=1e-5)
    assert regret_of(judge, model, features, observed) == pytest.approx(least)


@pytest.mark.parametrize("formulation", ["complementarity", "dominance", "tree"])
def test_mbigm_reads_rows_of_one_variable_rightly(formulation):
    # Only the sign of the one weight matters. Above 0 the regret is (1 + 2 + 0) / 3, and below it (1 + 2 + 4) / 3.
    features, observed = np.array([[[1], [2], [3]]] * 3), [[2, 1, 3], [3, 1, 2], [1, 9, 5]]
    model = exact(choice(), features, observed, formulation=formulation, intercept=False, strengthen=False)
    assert pyo.value(solve_by_hand(model, relaxation="mbigm").spo.regret) == pytest.approx(1)


def test_zero_weights_have_the_worst_regret():
    lower = switch()
    model = conditions(lower, np.arange(4.0), [1.0, 2.0, -3.0, -4.0], cost=lower.c)
    model.spo.theta.fix(0)
    model.spo.intercept.fix(0)
    assert pyo.value(solve_by_hand(model).spo.regret) == pytest.approx(2.5)
    assert [x.value for x in model.spo.decision.values()] == pytest.approx([1, 1, 0, 0])


def with_shortfall(penalty, most=None, unit=1.0):
    """Make up to 2 a day against demands of 1 and 4, or pay for the shortfall. Stock and shortfall have no limit."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param([0, 1], mutable=True)
    m.make, m.stock, m.short = (pyo.Var([0, 1], bounds=(0, top)) for top in (2 * unit, most, most))
    m.first = pyo.Constraint(expr=m.stock[0] == m.make[0] + m.short[0] - unit)
    m.second = pyo.Constraint(expr=m.stock[1] == m.stock[0] + m.make[1] + m.short[1] - 2 * unit)
    m.total = pyo.Objective(expr=sum(m.price[t] * m.make[t] + m.stock[t] + penalty * m.short[t] for t in (0, 1)))
    return m


@pytest.mark.parametrize(("penalty", "most", "unit"), [(50, None, 1), (1e6, 1e9, 1), (50, None, 1e5), (50, None, 1e-4)])
def test_unbounded_decisions_penalties_and_units(penalty, most, unit):
    features, observed = np.arange(5.0)[:, None], np.array([[1, 5], [6, 2], [2, 7], [8, 3], [9, 4]])
    # While prices are positive and below the penalty, one makes (2, 1) and keeps 1 in stock, or makes (1, 2).
    judge = Judge(np.array([[2, 1], [1, 2]], dtype=object), np.array([1, 0], dtype=object))
    least = judge.least_regret(designs(features, 2, True), observed)
    model = solve_by_hand(conditions(with_shortfall(penalty, most, unit), features, observed))
    assert least > 0 and pyo.value(model.spo.regret) == pytest.approx(unit * least, rel=1e-5)
    model.spo.predictor()


@pytest.mark.parametrize("most", [1e3, 1e6, 1e9])
def test_a_bound_far_beyond_every_good_decision(most):
    m = pyo.ConcreteModel()
    m.price, m.buy = pyo.Param([0, 1], mutable=True), pyo.Var([0, 1], bounds=(0, most))
    m.enough = pyo.Constraint(expr=m.buy[0] + m.buy[1] >= 1)
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.buy))
    features, observed = np.arange(5.0), [[1, 5], [6, 2], [2, 7], [8, 3], [9, 4]]
    # A threshold on the feature errs once, at best on the second day, by 6 − 2.
    model = solve_by_hand(conditions(m, features, observed))
    predicted = model.spo.predictor().predict(features[:, None])
    assert spo.Problem(m, cost=m.price).regret(predicted, observed).mean() == pytest.approx(4 / 5)
    # With the first offer taken once at most, the third day is lost instead, by 7 − 2.
    model = conditions(m, features, observed)
    model.quota = pyo.Constraint(expr=sum(model.spo.decision[:, "buy[0]"]) <= 1)
    assert spo.solve(model, time_limit=10).regret == pytest.approx(5 / 5)


def test_a_guessed_bound_does_not_enter_the_lower_bound():
    features, observed = np.arange(3.0)[:, None], np.array([[1, 5], [6, 2], [2, 7]])
    model = conditions(with_shortfall(50), features, observed)
    # It takes a negative price to make more than is needed, and no prices buy a stock of 1,000.
    model.hoard = pyo.Constraint(expr=model.spo.decision[0, "stock[1]"] >= 1000)
    result = spo.solve(model, time_limit=5)
    assert result.objective is None and result.lower_bound < np.inf and "in the box" in result.message


@pytest.mark.parametrize("relaxation", ["bigm", "hull", "indicator"])
def test_two_blocks_that_a_solver_has_to_tie(relaxation):
    require("scip")
    (features, first), (_, second) = history(4, 1), history(4, 2)
    host = pyo.ConcreteModel()
    host.north, host.south = (conditions(choice(), features, own, objective=False) for own in (first, second))
    north, south = ([*own.spo.theta.values(), *own.spo.intercept.values()] for own in (host.north, host.south))
    leave_to_the_milp_solver(host, [a - b for a, b in zip(north, south, strict=True)])
    host.goal = pyo.Objective(expr=host.north.spo.regret + host.south.spo.regret)
    least = choice_of(3).least_regret(designs(np.vstack([features] * 2), 3, True), np.vstack([first, second]))
    assert least > 0
    assert spo.solve(host, solver="scip", relaxation=relaxation, time_limit=20).objective == pytest.approx(2 * least)


def test_given_data():
    lower = spo.library.transport(plants=2, markets=2)
    data, given, _ = spo.library.transport_data(5, plants=2, markets=2, features=1, noise=0.9, test_samples=0)
    problem = spo.Problem(lower, cost=lower.cost, given=lower.demand)
    least = spo.fit(problem, data.features, data.observed, given=given)
    model = solve_by_hand(conditions(lower, data.features, data.observed, cost=lower.cost, given=given))
    predicted = model.spo.predictor().predict(data.features)
    assert least.status == "optimal" and least.regret > 0
    assert problem.regret(predicted, data.observed, given=given).mean() == pytest.approx(least.regret)
    shipped = np.reshape([x.value for x in model.spo.decision.values()], (5, 2, 2)).sum(axis=1)
    assert shipped == pytest.approx(np.asarray(given["demand"]))


def test_the_size_is_linear():
    def rows(size, samples):
        grid, data = spo.library.grid_shortest_path(size), spo.library.grid_data(samples, size=size, test_samples=0)
        model = conditions(grid, data.features, data.observed, cost=grid.cost, strengthen=False)
        return len(model.spo.lower_level.choice) / samples / len(grid.cost)

    assert rows(4, 2) == rows(4, 6) <= 1 and rows(8, 2) <= 1


def test_the_bounds_on_multipliers_hold_at_every_corner_of_the_box():
    grid, data = spo.library.grid_shortest_path(3), spo.library.grid_data(3, features=1, test_samples=0)
    model = conditions(grid, data.features, data.observed, cost=grid.cost, strengthen=False)
    assert model.spo.lower_level.choice
    for own in model.spo.record.formulation.conditions:
        solve, corners = own.polytope.solver(), itertools.product((-1, 1), repeat=len(model.spo.scaled))
        largest = np.max([solve(own.price_rows @ [*corner, 0])[2].sum(axis=0) for corner in corners], axis=0)
        assert own.is_derived and (largest <= own.bounds).all()


def integer_model(rows, sides):
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(len(rows[0])), mutable=True)
    m.x = pyo.Var(m.price.index_set(), within=pyo.Binary)
    m.rows = pyo.ConstraintList(
        rule=[sum(a * m.x[j] for j, a in enumerate(row)) <= b for row, b in zip(rows, sides, strict=True)]
    )
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.x), sense=pyo.maximize)
    return m


@pytest.mark.parametrize(
    ("rows", "sides"),
    [
        ([[3, 3, 3]], [7]),
        ([[1, 1, 0], [0, 1, 1]], [1, 1.5]),
        ([[1, -1, 0], [1, 0, -1]], [0, 0]),
        ([[2, 1, 1], [1, 1, 1]], [4, 1]),
        ([[2, 1, 1]], [2]),
    ],
    ids=["equal weights", "a path", "precedence", "an implied row", "whole by chance"],
)
def test_integer_models_whose_relaxation_is_whole(rows, sides):
    features, observed = history(5)
    plans = np.array([x for x in itertools.product((0, 1), repeat=3) if (np.dot(rows, x) <= sides).all()], dtype=object)
    judge = Judge(-plans, np.zeros(len(plans), dtype=object))
    if rows == [[2, 1, 1]]:
        with pytest.raises(spo.SPOError, match=r"x\[0\] may be fractional.*'auto' or 'implicit'"):
            conditions(integer_model(rows, sides), features, observed - 3)
        return
    model = solve_by_hand(conditions(integer_model(rows, sides), features, observed - 3))
    least = judge.least_regret(designs(features, 3, True), observed - 3)
    assert regret_of(judge, model, features, observed - 3) == pytest.approx(least)


def test_a_matrix_is_called_unimodular_only_if_it_is():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        matrix = rng.choice([-1, 0, 1], (4, 4), p=[0.15, 0.45, 0.4])
        picks = (pick for k in (2, 3, 4) for pick in itertools.product(itertools.combinations(range(4), k), repeat=2))
        unimodular = all(abs(np.linalg.det(matrix[np.ix_(*pick)])) < 1.5 for pick in picks)
        found.append((_is_unimodular(sparse.csr_array(matrix.astype(float))), unimodular))
    assert (True, False) not in found and found.count((True, True)) > 4 * found.count((False, True))


def test_an_assignment_is_known_to_be_whole_at_any_size():
    m = pyo.ConcreteModel()
    m.price, m.x = pyo.Param(range(12), range(12), mutable=True), pyo.Var(range(12), range(12), within=pyo.Binary)
    m.jobs = pyo.Constraint(range(12), rule=lambda m, i: sum(m.x[i, :]) == 1)
    m.people = pyo.Constraint(range(12), rule=lambda m, j: sum(m.x[:, j]) <= 1)
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.x))
    model = exact(m, [0.0, 1.0], np.random.default_rng(0).uniform(size=(2, 144)))
    assert model.spo.formulation == "complementarity" and model.spo.decision[0, "x[0,0]"].is_integer()


def test_a_solved_model_pickles_with_values_that_meet_its_rows():
    lower = spo.library.battery(slots=12)
    data = spo.library.energy_data(6, slots=12, test_samples=0)
    model = conditions(lower, data.features, data.observed, cost=lower.price)
    regret = spo.solve(model, time_limit=0.5).regret
    model = pickle.loads(pickle.dumps(model))
    for row in model.component_data_objects(pyo.Constraint, active=True):
        assert min(row.lslack(), row.uslack()) >= -0.01, row.name  # The search needs no margin.
    assert pyo.value(model.spo.regret) == pytest.approx(regret)
    predicted = model.spo.predictor().predict(data.features)
    decided = np.reshape([x.value for x in model.spo.decision.values()], (6, -1))
    assert decided == pytest.approx(spo.Problem(lower, cost=lower.price).decide(predicted))
