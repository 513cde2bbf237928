"""With Vars as the cost, the prediction replaces their coefficients in the objective and nowhere else."""

import warnings

import pyomo.environ as pyo
import pytest
from helpers import state
from pyomo.core.base.matrix_constraint import MatrixConstraint
from pyomo.gdp import Disjunct

import pyomo_spo as spo


def shop(prices=(2, 3, 7), sense=1):
    m = pyo.ConcreteModel()
    m.buy = pyo.Var(range(len(prices)), bounds=(0, 6), initialize=lambda m, i: i + 1)
    m.spend = pyo.Objective(expr=total(m, prices), sense=sense)
    m.meet = pyo.Constraint(expr=sum(m.buy.values()) >= 1)
    return m


def total(m, factors):
    return sum(factor * m.buy[i] for i, factor in enumerate(factors))


def direct(m):
    m.budget = pyo.Constraint(expr=m.spend <= 25)
    return m.budget


def ranged(m):
    m.budget = pyo.Constraint([1], rule=lambda m, _: (1, m.spend, 25))
    return m.budget[1]


def through_expressions(m):
    m.same = pyo.Expression(expr=m.spend)
    m.half = pyo.Expression([1], rule=lambda m, _: m.same / 2)
    m.budget = pyo.Constraint(expr=m.half[1] + m.spend / 2 <= 25)
    return m.budget


def through_another_objective(m):
    m.other = pyo.Objective(expr=m.spend + 1)
    m.other.deactivate()
    m.budget = pyo.Constraint(expr=m.other - 1 <= 25)
    return m.budget


def in_a_deactivated_block(m):
    m.part = pyo.Block()
    m.part.budget = pyo.Constraint(expr=m.spend == 25)
    m.part.deactivate()
    return m.part.budget


def in_a_disjunct(m):
    m.case = Disjunct()
    m.case.budget = pyo.Constraint(expr=m.spend <= 25)
    return m.case.budget


@pytest.mark.parametrize(
    "place", [direct, ranged, through_expressions, through_another_objective, in_a_deactivated_block, in_a_disjunct]
)
def test_a_row_that_holds_the_objective_keeps_its_meaning(place):
    model = shop()
    problem, row = spo.Problem(model, cost=model.buy), place(model)
    model.report = pyo.Expression(expr=2 * model.spend)
    model.rows = MatrixConstraint([1.0], [0], [0, 1], [0], [9], [model.buy[0]])
    before = row.lb, row.ub, row.equality, row.active
    for costs, value in (([5, 1, 0], 7), ([1, 1, 1], 6)):
        problem.set_costs(model, costs)
        assert (row(), pyo.value(model.spend), pyo.value(model.report)) == (29, value, 2 * value)
        assert (row.lb, row.ub, row.equality, row.active) == before


def test_a_logical_constraint_keeps_its_meaning_too():
    model = shop()
    problem, model.flag = spo.Problem(model, cost=model.buy), pyo.BooleanVar(initialize=True)
    model.rule = pyo.LogicalConstraint(expr=model.flag.implies(model.spend >= 25))
    problem.set_costs(model, [0, 0, 0])
    assert pyo.value(model.rule.expr)


def test_a_refusal_leaves_such_a_row_as_it_was():
    model = shop()
    model.need = pyo.Param(mutable=True, initialize=1, within=pyo.NonNegativeReals)
    model.meet.set_value(sum(model.buy.values()) >= model.need)
    problem = spo.Problem(model, cost=model.buy, given=model.need)
    row = direct(model)
    before, expression = state(model), row.expr
    with pytest.raises(spo.SPOError, match="need does not accept"):
        problem.set_costs(model, [1, 1, 1], given={"need": -1})
    assert state(model) == before and row.expr is expression


@pytest.mark.parametrize(
    ("prices", "factors", "warned"),
    [
        ((2, 3, 7), (2, 3, 7), True),
        ((2, 3, 7), (-2, -3, -7), True),
        ((2.1, 3.3, 7.7), (1.19 * 2.1, 1.19 * 3.3, 1.19 * 7.7), True),
        ((2, 3, 7), (2, 3, 0), True),
        ((2, 3, 7, 9), (20, 30, 70, 0), True),
        ((1, 2), (1, 2), True),
        ((5, 5, 5), (5, 5, 5), True),
        ((5,), (5,), True),
        ((1, 1, 1), (1, 1, 1), False),
        ((5, 5, 5), (1, 1, 1), False),
        ((1, 1, 1), (4, 4, 4), False),
        ((1, -1, 1), (1, -1, 1), False),
        ((2, 3, 7), (1, 1, 1), False),
        ((2, 3, 7), (2, 3, 8), False),
        ((2, 3, 7), (2, -3, 7), False),
        ((2, 3, 7), (2, 0, 0), False),
        ((2, 4, 7), (1, 2, 0), False),
        ((1, 2, 7), (1, 2, 0), False),
    ],
)
@pytest.mark.parametrize("sense", [1, -1])
def test_a_row_with_the_same_coefficients_is_warned_of(prices, factors, warned, sense):
    model = shop(prices, sense)
    model.spare = pyo.Var(bounds=(0, 1))
    model.budget = pyo.Constraint(expr=total(model, factors) + 11 * model.spare <= 90)
    assert cautions(model) == ["budget"] * warned


def cautions(model, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        spo.Problem(model, **{"cost": model.buy, **options})
    return [str(each.message).partition("also stand in ")[2].partition(". They stay frozen")[0] for each in caught]


def test_unit_costs_are_warned_of_where_the_row_takes_them_from_the_same_source():
    model = shop((1, 1, 1))
    direct(model)
    assert cautions(model) == ["budget"]
    model.price = pyo.Param(range(3), mutable=True, initialize=1)
    model.spend.set_value(total(model, model.price.values()))
    model.budget.set_value(total(model, model.price.values()) <= 25)
    assert cautions(model) == ["budget"]
    assert cautions(model, given=model.price) == ["budget"]


def test_each_named_var_is_judged_apart():
    model = shop()
    model.hire = pyo.Var(bounds=(0, 1))
    model.spend.expr += 9 * model.hire
    model.budget = pyo.Constraint(expr=total(model, (4, 6, 14)) - 5 * model.hire <= 25)
    assert cautions(model, cost=[model.buy, model.hire]) == ["budget"]
    assert cautions(model, cost=model.hire) == []
