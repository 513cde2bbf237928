"""A change to the lower level after the transformation is refused, since training would ignore it."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import exact, solve_by_hand
from pyomo.gdp import Disjunction

import pyomo_spo as spo

FEATURES, OBSERVED = np.arange(3.0), np.array([[-1.0, -2], [-5, -1], [-1, -2]])


def transformed(**options):
    m = pyo.ConcreteModel()
    m.price, m.cap = pyo.Param([0, 1], mutable=True), pyo.Param(mutable=True, initialize=2)
    m.most = pyo.Param(mutable=True, initialize=1)
    m.x, m.taken = pyo.Var([0, 1], within=pyo.Integers, bounds=(0, m.most)), pyo.Var()
    m.taken.fix(0)
    m.used = pyo.Expression(expr=m.x[0] + m.x[1])
    m.rows = pyo.ConstraintList(rule=[m.used + m.taken <= m.cap])
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.x))
    return exact(m, FEATURES, OBSERVED, **options)


def in_a_block(t):
    t.extra = pyo.Block()
    t.extra.one = pyo.Constraint(expr=t.x[0] + t.x[1] <= 1)


def in_the_objective(t):
    t.spo.objective.deactivate()
    t.goal = pyo.Objective(expr=t.spo.regret + 5 * t.x[0])


CHANGES = {
    "one uses x": lambda t: t.add_component("one", pyo.Constraint(expr=t.used <= 1)),
    "extra.one uses x": in_a_block,
    "goal uses x": in_the_objective,
    "(either|_pyomo_gdp).* uses x": lambda t: t.add_component(
        "either", Disjunction(expr=[[t.x[0] == 0], [t.x[1] == 0]])
    ),
    "rows has changed": lambda t: t.rows.add(t.x[0] == 0),
    r"rows\[1\] has changed": lambda t: t.rows[1].set_value(t.used <= 1),
    "rows(\\[1\\])? has changed": lambda t: t.del_component("rows"),
    "used has changed": lambda t: t.used.set_value(2 * t.x[0] + t.x[1]),
    "total has changed": lambda t: t.total.set_sense(pyo.maximize),
    "cap has changed": lambda t: t.cap.set_value(1),
    "most has changed": lambda t: t.most.set_value(2),
    "taken has changed": lambda t: t.taken.fix(1),
    r"x\[0\] has changed": lambda t: t.x[0].fix(0),
    r"x\[1\] has changed": lambda t: t.x[1].setlb(1),
}


@pytest.mark.parametrize("words", CHANGES)
def test_a_later_change_is_refused(words):
    t = transformed()
    CHANGES[words](t)
    for solve in (spo.solve, pyo.SolverFactory("spo").solve, lambda t: solve_by_hand(t).spo.predictor()):
        with pytest.raises(spo.SPOError, match=f"{words}.*transform that again"):
            solve(t)


@pytest.mark.parametrize("copy_of", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_no_change_and_nor_are_costs_or_values(copy_of):
    t = copy_of(transformed())
    t.price[0], t.x[0].value = 3, 1
    assert spo.solve(t).regret == 0
    t.cap = 1
    with pytest.raises(spo.SPOError, match="cap has changed"):
        t.spo.predictor()


@pytest.mark.parametrize("as_a_row", [False, True])
def test_a_variable_of_the_host_that_stands_in_the_blocks_rows(as_a_row):
    host = pyo.ConcreteModel()
    host.cap, host.shop = pyo.Var(bounds=(1, 2), within=pyo.Integers), pyo.Block()
    shop = host.shop
    shop.price, shop.x = pyo.Param([0, 1], mutable=True), pyo.Var([0, 1], within=pyo.Binary)
    shop.row = pyo.Constraint(expr=shop.x[0] + shop.x[1] <= host.cap)
    shop.total = pyo.Objective(expr=pyo.sum_product(shop.price, shop.x))
    pyo.TransformationFactory("spo.exact").apply_to(shop, cost=shop.price, features=FEATURES, observed=OBSERVED)
    if as_a_row:
        host.budget = pyo.Constraint(expr=host.cap <= 1)
    else:
        host.cap.fix(1)
    with pytest.raises(spo.SPOError, match="budget uses cap" if as_a_row else "cap has changed"):
        spo.solve(host)
