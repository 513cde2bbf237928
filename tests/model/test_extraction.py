"""The models that users write are read as Pyomo evaluates them, and are left as they were."""

import pickle
from fractions import Fraction

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, state
from pyomo.gdp import Disjunction

import pyomo_spo as spo
from pyomo_spo.model.rational import rational


def matrix_of_costs(m):
    m.c = pyo.Param([1, 2], ["a", "b"], mutable=True)
    m.x = pyo.Var([1, 2], ["a", "b"], within=pyo.Binary)
    m.worker = pyo.Constraint([1, 2], rule=lambda m, i: sum(m.x[i, :]) == 1)
    m.job = pyo.Constraint(["a", "b"], rule=lambda m, j: sum(m.x[:, j]) == 1)
    m.goal = pyo.Objective(expr=sum(m.c[k] * m.x[k] for k in m.x))
    return m.c


def several_params_maximised(m):
    m.price, m.wage = pyo.Param([0, 1], mutable=True, default=1), pyo.Param(mutable=True)
    m.x, m.hours = pyo.Var([0, 1], within=pyo.NonNegativeIntegers, bounds=(0, 4)), pyo.Var(bounds=(0, 7.5))
    m.work = pyo.Constraint(expr=(-1, m.hours - 1.5 * m.x[0] - 2 * m.x[1], 0.1))
    m.goal = pyo.Objective(expr=pyo.sum_product(m.price, m.x) - m.wage * m.hours, sense=pyo.maximize)
    return [m.price, m.wage]


def some_entries(m):
    m.c = pyo.Param(range(3), mutable=True, initialize=0.7)
    m.x = pyo.Var(range(3), bounds=(0, 1))
    m.two = pyo.Constraint(expr=sum(m.x.values()) == 2)
    m.goal = pyo.Objective(expr=pyo.sum_product(m.c, m.x))
    return [m.c[2], m.c[0]]


def variables_as_the_cost(m):
    m.x, m.y = pyo.Var(range(2), bounds=(0, 3)), pyo.Var(within=pyo.Binary)
    m.opened = pyo.Constraint(expr=m.x[0] + m.x[1] <= 4 * m.y)
    m.goal = pyo.Objective(expr=2 * (3 * m.x[0] - m.x[1] + m.y) + 5, sense=pyo.maximize)
    return m.x


def one_variable_alone_in_the_objective(m):
    m.x = pyo.Var(bounds=(-1, 3))
    m.goal = pyo.Objective(expr=m.x)
    return m.x


def variables_as_the_cost_in_an_expression(m):
    m.x = pyo.Var(range(3), bounds=(0, 2))
    m.x[2].fix(1)
    m.spend = pyo.Expression(expr=4 * m.x[0] + 5 * m.x[1] + 6 * m.x[2])
    m.budget = pyo.Constraint(expr=m.spend <= 15)
    m.goal = pyo.Objective(expr=m.spend)
    return m.x


def costs_times_expressions(m):
    m.c = pyo.Param(range(2), mutable=True)
    m.x = pyo.Var(range(3), bounds=(-1, 2))
    m.net = pyo.Expression(expr=m.x[0] - 0.1 * m.x[1] + 3)
    m.tariff = pyo.Expression(expr=1.2 * m.c[0] + m.c[1] / 3 + 0.5)
    m.limit = pyo.Constraint(expr=m.net + m.x[2] <= 4)
    m.goal = pyo.Objective(expr=m.tariff * m.net + m.c[1] * (m.x[2] - m.x[1]) + m.c[0] + 471.4)
    return m.c


def fixed_variables_and_other_params(m):
    m.c, m.size = pyo.Param(range(2), mutable=True), pyo.Param(mutable=True, initialize=2.5)
    m.x, m.built = pyo.Var(range(2), bounds=(0, m.size)), pyo.Var(within=pyo.Binary)
    m.built.fix(1)
    m.limit = pyo.Constraint(expr=m.x[0] + m.built * m.x[1] <= m.size**2 / 2 * m.built)
    m.ignored = pyo.Constraint(expr=m.x[0] ** 2 <= 0)
    m.ignored.deactivate()
    m.goal = pyo.Objective(expr=m.built * pyo.sum_product(m.c, m.x) + m.size * m.built)
    return m.c


def sub_blocks(m):
    def plant(b, i):
        b.c = pyo.Param(mutable=True)
        b.x = pyo.Var(bounds=(0, i))

    m.plant = pyo.Block([1, 2, 3], rule=plant)
    m.demand = pyo.Constraint(expr=sum(m.plant[:].x) == 4)
    m.goal = pyo.Objective(expr=sum(b.c * b.x for b in m.plant.values()))
    return m.plant[:].c


def shortage_without_a_bound(m):
    m.c = pyo.Param(range(2), mutable=True)
    m.x, m.short, m.total = pyo.Var(range(2), bounds=(0, 3)), pyo.Var(within=pyo.NonNegativeReals), pyo.Var()
    m.sum = pyo.Constraint(expr=m.total == m.x[0] + m.x[1])
    m.demand = pyo.Constraint(expr=m.total + m.short >= 4)
    m.goal = pyo.Objective(expr=pyo.sum_product(m.c, m.x) + 1.5 * m.short)
    return m.c


def one_feasible_point_by_dependent_equalities(m):
    m.c = pyo.Param(range(2), mutable=True)
    m.x = pyo.Var(range(2))
    m.rows = pyo.ConstraintList()
    for a, b, side in [(1, 1, 0.3), (1, -1, 0.1), (2, 2, 0.1 + 0.2 + 0.3)]:
        m.rows.add(a * m.x[0] + b * m.x[1] == side)
    m.goal = pyo.Objective(expr=pyo.sum_product(m.c, m.x))
    return m.c


def a_relaxed_disjunction(m):
    m.c = pyo.Param(range(2), mutable=True)
    m.x = pyo.Var(range(2), bounds=(0, 4))
    m.either = Disjunction(expr=[[m.x[0] == 0], [m.x[1] <= 1, m.x[0] >= 2]])
    m.goal = pyo.Objective(expr=pyo.sum_product(m.c, m.x))
    pyo.TransformationFactory("gdp.bigm").apply_to(m)
    return m.c


def a_piecewise_cost(m):
    m.c = pyo.Param(mutable=True)
    m.x, m.y = pyo.Var(bounds=(0, 3)), pyo.Var()
    m.curve = pyo.Piecewise(m.y, m.x, pw_pts=[0, 1, 2, 3], f_rule=[0, 2, 2.5, 5], pw_constr_type="EQ", pw_repn="INC")
    m.goal = pyo.Objective(expr=m.c * m.x + m.y)
    return m.c


def a_sparse_param_with_tuples_of_mixed_length(m):
    m.arcs = pyo.Set(initialize=[("a",), ("a", 1), ("b", 2, 3)], dimen=None)
    m.c = pyo.Param(m.arcs, mutable=True)
    m.x = pyo.Var(m.arcs, within=pyo.Binary)
    m.few = pyo.Constraint(expr=sum(m.x.values()) <= 2)
    m.goal = pyo.Objective(expr=sum(m.c[a] * m.x[a] for a in m.arcs))
    return m.c


def units(m):
    pytest.importorskip("pint")
    m.c = pyo.Param(range(2), mutable=True, units=pyo.units.m / pyo.units.kg)
    m.x = pyo.Var(range(2), bounds=(0, 2), units=pyo.units.kg)
    m.limit = pyo.Constraint(expr=m.x[0] + m.x[1] <= pyo.units.convert(3000 * pyo.units.g, pyo.units.kg))
    m.goal = pyo.Objective(expr=pyo.sum_product(m.c, m.x))
    return m.c


MODELS = [
    matrix_of_costs,
    several_params_maximised,
    some_entries,
    variables_as_the_cost,
    one_variable_alone_in_the_objective,
    variables_as_the_cost_in_an_expression,
    costs_times_expressions,
    fixed_variables_and_other_params,
    sub_blocks,
    shortage_without_a_bound,
    one_feasible_point_by_dependent_equalities,
    a_relaxed_disjunction,
    a_piecewise_cost,
    a_sparse_param_with_tuples_of_mixed_length,
    units,
]


@pytest.mark.parametrize("fill", MODELS)
def test_the_problem_agrees_with_solving_the_model(fill):
    model = pyo.ConcreteModel()
    cost = fill(model)
    before = state(model)
    problem = pickle.loads(pickle.dumps(spo.Problem(model, cost=cost)))
    assert state(model) == before
    for costs in 2 * np.random.default_rng(0).normal(size=(5, len(problem.costs))):
        problem.set_costs(model, costs)
        pyo.SolverFactory("highs").solve(model)
        assert problem.optimal_value(costs) == pytest.approx(pyo.value(model.goal), abs=1e-6)
        problem.set_decision(model, problem.decide(costs))
        assert problem.optimal_value(costs) == pytest.approx(pyo.value(model.goal), abs=1e-6)
        rows = list(model.component_data_objects(pyo.Constraint, active=True))
        assert all(min(row.lslack(), row.uslack()) > -1e-9 for row in rows)


@pytest.mark.parametrize("fill", MODELS)
def test_both_formulations_and_fit_agree(fill):
    model = pyo.ConcreteModel()
    problem = spo.Problem(model, cost=fill(model))
    rng = np.random.default_rng(1)
    features, observed = np.arange(4.0), rng.integers(-4, 5, (4, len(problem.costs)))
    expected = spo.fit(problem, features, observed).regret
    for formulation in ("dominance", "tree"):
        result = spo.solve(exact(model, features, observed, problem=problem, formulation=formulation))
        assert result.blocks["spo"].regret == pytest.approx(expected)


def test_cost_columns_follow_the_order_given():
    for fill, labels in [
        (matrix_of_costs, [(1, "a"), (1, "b"), (2, "a"), (2, "b")]),
        (several_params_maximised, ["price[0]", "price[1]", "wage"]),
        (some_entries, [2, 0]),
    ]:
        model = pyo.ConcreteModel()
        assert spo.Problem(model, cost=fill(model)).costs == labels


def test_other_params_are_frozen_and_printed():
    model = pyo.ConcreteModel()
    problem = spo.Problem(model, cost=fixed_variables_and_other_params(model))
    model.size = 100
    assert problem.decide([-1, 1]).tolist() == [2.5, 0, 1]
    assert "frozen Params: size" in str(problem)
    assert "known terms: 2.5" in str(problem)


@pytest.mark.parametrize("key", ["x", "x[a]"])
def test_variable_bounds_cap_what_the_model_leaves_open(key):
    model = choice("a")
    model.one.deactivate()
    assert spo.Problem(model, cost=model.price, variable_bounds={key: (None, 7)}).decide([-1]).tolist() == [7]
    assert model.x["a"].ub is None


@pytest.mark.parametrize(
    ("value", "meant"),
    [(0.1 + 0.2, "3/10"), (471.4, "2357/5"), (1 / 3, "1/3"), (1e-12, "1e-12"), (1 + 1e-13, "1.0000000000001")],
)
def test_floats_are_read_as_they_were_meant(value, meant):
    assert rational(value) == Fraction(meant)
