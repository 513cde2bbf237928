"""set_costs and set_decision write all or nothing, and never clip."""

import pyomo.environ as pyo
import pytest
from helpers import choice, state

import pyomo_spo as spo


def test_a_copy_of_the_model_takes_costs_and_decisions():
    model = choice()
    problem, copy = spo.Problem(model, cost=model.price), model.clone()
    problem.set_costs(copy, {"c": 3, "a": -1, "b": 2})
    problem.set_decision(copy, [0, 0, 1])
    assert copy.price.extract_values() == {"a": -1, "b": 2, "c": 3}
    assert pyo.value(copy.total) == 3
    assert model.x["c"].value is None


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("rule", [{"within": pyo.NonNegativeReals}, {"validate": lambda m, value, *index: value >= 0}])
def test_a_cost_that_its_param_refuses_writes_nothing(rule, indexed):
    m = pyo.ConcreteModel()
    m.first = pyo.Param(mutable=True, initialize=1)
    m.second = pyo.Param(*[[1]] * indexed, mutable=True, initialize=1, **rule)
    m.x = pyo.Var(bounds=(0, 1))
    m.total = pyo.Objective(expr=(m.first + m.second[1 if indexed else None]) * m.x)
    problem, before = spo.Problem(m, cost=[m.first, m.second]), state(m)
    with pytest.raises(spo.SPOError, match=r"second.* does not accept -2.*within=Reals"):
        problem.set_costs(m, [5, -2])
    assert state(m) == before
    problem.set_costs(m, [5, 2])
    assert m.first.value == 5


@pytest.mark.parametrize(("decision", "culprit"), [([1, -1, 0], r"x\[b\]"), ([1, 0, 0.5], r"x\[c\]")])
def test_a_decision_outside_a_domain_writes_nothing(decision, culprit):
    model = choice()
    model.x["c"].domain = pyo.Binary
    problem, before = spo.Problem(model, cost=model.price), state(model)
    with pytest.raises(spo.SPOError, match=f"{culprit}.*Nothing was written"):
        problem.set_decision(model, decision)
    assert state(model) == before


def test_another_model_or_several_rows_are_refused():
    model, other = choice(), choice("ab")
    problem, before = spo.Problem(model, cost=model.price), state(other)
    with pytest.raises(spo.SPOError, match=r"no Param price\[c\]"):
        problem.set_costs(other, [1, 2, 3])
    assert state(other) == before
    with pytest.raises(spo.SPOError, match="single row"):
        problem.set_costs(model, [[1, 2, 3]] * 2)


def test_rewriting_the_coefficients_of_vars_does_not_grow_the_objective():
    model = choice()
    model.y = pyo.Var(bounds=(0, 1))
    model.total.expr = 4 * model.x["a"] + model.x["b"] - model.x["c"] + 2 * model.y + 1
    problem = spo.Problem(model, cost=model.x)
    problem.set_costs(model, [2, 3, 4])
    first = str(model.total.expr)
    for _ in range(5):
        problem.set_costs(model, [2, 3, 4])
    assert str(model.total.expr) == first


def test_a_zero_cost_on_a_var_leaves_it_in_the_objective():
    model = choice()
    model.total.expr = sum(model.x.values())
    spo.Problem(model, cost=model.x).set_costs(model, [0, 0, 0])
    assert spo.Problem(model, cost=model.x).decide([2, 1, 3]).tolist() == [0, 1, 0]


def test_a_validation_rule_gets_its_indices_as_pyomo_passes_them():
    m = pyo.ConcreteModel()
    m.price = pyo.Param([1], "ab", mutable=True, validate=lambda m, value, plant, market: value >= plant)
    m.fee = pyo.Param(mutable=True, validate=lambda m, value: value >= 0)
    m.x = pyo.Var([1], "ab", bounds=(0, 1))
    m.total = pyo.Objective(expr=sum((m.price[lane] + m.fee) * m.x[lane] for lane in m.x))
    problem = spo.Problem(m, cost=[m.price, m.fee])
    problem.set_costs(m, [1, 2, 3])
    for costs in ([5, 0.5, 5], [5, 5, -1]):
        with pytest.raises(spo.SPOError, match="validation rule"):
            problem.set_costs(m, costs)
    assert [entry.value for entry in (*m.price.values(), m.fee)] == [1, 2, 3]
