"""What else people's models hold is read rightly. The refusals are in test_refusals.py."""

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, history, solve_by_hand
from pyomo import dae, mpec, network
from pyomo.core.base import constraint
from pyomo.core.base.matrix_constraint import MatrixConstraint
from pyomo.repn.beta.matrix import compile_block_linear_constraints

import pyomo_spo as spo


def apply(name, model, **options):
    pyo.TransformationFactory(name).apply_to(model, **options)


def matrix(m):
    m.rows = MatrixConstraint([4.0, 1.0], [0, 1], [0, 1, 2, 2], [None, 1, -np.inf], [1, 1, 0], list(m.x.values()))
    m.rows[1].deactivate()


def matrix_of_arrays_in_a_block(m):
    m.part, m.y = pyo.Block(), pyo.Var(bounds=(0, 1))
    arrays = map(np.array, ([4.0, -1.0], [0, 1], [0, 2], [0.0], [0.0]))
    m.part.rows = MatrixConstraint(*arrays, [m.x["a"], m.y])


def compiled(m):
    plain(m)
    compile_block_linear_constraints(m, "rows")


def plain(m):
    m.cap = pyo.Constraint(expr=(-1, m.x["a"], 0.25))


def tank(m):
    m.t = dae.ContinuousSet(bounds=(0, 1))
    m.level = pyo.Var(m.t, bounds=(0, 0.25))
    m.rate = dae.DerivativeVar(m.level)
    m.fill = pyo.Constraint(m.t, rule=lambda m, t: m.rate[t] == m.x["a"])
    m.level[0].fix(0)


def differences(m):
    tank(m)
    apply("dae.finite_difference", m, nfe=3)


def collocation(m):
    tank(m)
    apply("dae.collocation", m, nfe=2, ncp=2)


def integral(m):
    m.t = dae.ContinuousSet(bounds=(0, 1))
    m.area = dae.Integral(m.t, wrt=m.t, rule=lambda m, t: 2 * t * m.x["a"])
    m.cap = pyo.Constraint(expr=m.area <= 0.25)
    apply("dae.finite_difference", m, nfe=2)


def piecewise(m):
    m.y = pyo.Var(bounds=(0, 0.5))
    m.x["a"].setub(1)
    points = {"pw_pts": [0, 0.25, 0.5, 1], "f_rule": [0, 0.5, 2, 2.1]}
    m.curve = pyo.Piecewise(m.y, m.x["a"], pw_constr_type="EQ", pw_repn="INC", **points)


def complementarity(m):
    m.y = pyo.Var(bounds=(1, 2))
    m.either = mpec.Complementarity(expr=mpec.complements(0.25 - m.x["a"] >= 0, m.y - 1 >= 0))
    apply("mpec.simple_disjunction", m)
    apply("gdp.bigm", m, bigM=5)


def arc(m):
    m.y = pyo.Var(bounds=(0, 0.25))
    m.outlet, m.inlet = network.Port(initialize={"flow": m.y}), network.Port(initialize={"flow": m.x["a"]})
    m.pipe = network.Arc(source=m.outlet, destination=m.inlet)
    apply("network.expand_arcs", m)


def external_function_of_a_param(m):
    m.square, m.side = pyo.ExternalFunction(lambda side: side**2), pyo.Param(mutable=True, initialize=0.5)
    m.cap = pyo.Constraint(expr=m.x["a"] <= m.square(m.side))


def units(m):
    m.y = pyo.Var(units=pyo.units.kg, bounds=(0, 250 * pyo.units.g))
    m.cap = pyo.Constraint(expr=m.x["a"] * pyo.units.kg <= m.y)


def references_and_suffixes(m):
    plain(m)
    m.same_row, m.same_objective, m.same_x = pyo.Reference(m.cap), pyo.Reference(m.total), pyo.Reference(m.x[:])
    m.dual, m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.IMPORT), pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.cap] = 100


def templates(m):
    m.limit = pyo.Param(m.options, initialize={"a": 0.25}, default=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constraint, "TEMPLATIZE_CONSTRAINTS", True)
        m.cap = pyo.Constraint(m.options, rule=lambda m, i: m.x[i] <= m.limit[i])


def rows_that_say_nothing(m):
    plain(m)
    m.size = pyo.Param(mutable=True, initialize=1)
    m.constant, m.open = pyo.Constraint(expr=m.size <= 2), pyo.Constraint(expr=m.x["b"] <= np.inf)
    m.empty = pyo.Constraint(rule=lambda m: pyo.Constraint.Skip)


def a_set_as_a_domain(m):
    m.allowed = pyo.Set(initialize=[1, 0])
    m.y = pyo.Var(within=m.allowed)
    m.cap = pyo.Constraint(expr=4 * m.x["a"] <= m.y)


def deactivated_block(m):
    m.part = pyo.Block()
    m.part.y, m.part.none = pyo.Var(bounds=(0, 0.25)), pyo.Constraint(expr=m.x["a"] <= 0)
    m.part.sos, m.part.aim = pyo.SOSConstraint(var=m.x, sos=1), pyo.Objective(expr=m.part.y)
    m.part.deactivate()
    m.cap = pyo.Constraint(expr=m.x["a"] <= m.part.y)


# Each is a way to say that at most a quarter may be of the first option.
WAYS = [
    *(plain, matrix, matrix_of_arrays_in_a_block, compiled, differences, collocation, integral, piecewise),
    *(complementarity, arc, external_function_of_a_param, units, references_and_suffixes, templates),
    *(rows_that_say_nothing, a_set_as_a_domain, deactivated_block),
]


def capped(way):
    model = choice()
    way(model)
    return model


@pytest.mark.parametrize("way", WAYS)
def test_a_problem_reads_and_writes_it(way):
    model = capped(way)
    problem = spo.Problem(model, cost=model.price)
    assert problem.optimal_value([[1, 2, 3], [2, 3, 1]]) == pytest.approx([1.75, 1])
    problem.set_costs(model, [1, 2, 3])
    problem.set_decision(model, problem.decide([1, 2, 3]))
    assert pyo.value(model.total) == pytest.approx(1.75)


@pytest.fixture(scope="module")
def least_regret():
    return spo.solve(exact(capped(plain), *history(5))).objective


@pytest.mark.parametrize("way", WAYS[1:])
def test_the_transformation_trains_on_it(way, least_regret):
    model, (features, observed) = capped(way), history(5)
    copy = exact(model, features, observed)
    apply("spo.exact", model, cost=model.price, features=features, observed=observed)
    assert [spo.solve(each).objective for each in (copy, model)] == pytest.approx([least_regret] * 2)


def test_a_matrix_constraint_is_copied_as_ordinary_rows(least_regret):
    model = capped(matrix)
    copy = exact(model, *history(5))
    assert isinstance(model.rows, MatrixConstraint) and model.rows[0].active
    copy.x["a"].value = 2
    assert (copy.rows[0](), copy.rows[0].ub, copy.rows[0].active) == (8, 1, False)
    assert pyo.value(solve_by_hand(copy).spo.objective) == pytest.approx(least_regret)


@pytest.mark.parametrize("kind", ["row", "sos", "logic"])
def test_a_restriction_outside_the_block_is_not_ignored_in_silence(kind):
    model = pyo.ConcreteModel()
    model.inner, model.flag = choice(), pyo.BooleanVar()
    x = model.inner.x
    x.domain = pyo.Binary
    model.flag.associate_binary_var(x["a"])
    model.outer = {
        "row": lambda: pyo.Constraint(expr=x["a"] <= 0),
        "sos": lambda: pyo.SOSConstraint(var=x, sos=1),
        "logic": lambda: pyo.LogicalConstraint(expr=~model.flag),
    }[kind]()
    with pytest.warns(UserWarning, match="ignore outer, outside inner"):
        problem = spo.Problem(model.inner, cost=model.inner.price)
    with pytest.raises(spo.SPOError, match=r"outer, outside inner, uses inner.x\[a\]"):
        exact(model, *history(), problem=problem, targets=model.inner)
