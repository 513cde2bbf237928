"""The user's own rows, variables and objective mean the same in any units."""

from functools import cache

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, history
from pyomo.gdp import Disjunction

import pyomo_spo as spo

FEATURES, OBSERVED = history()
COST_UNITS = [1e-12, 1e-6, 1e9]


@pytest.fixture(scope="module")
def least():
    model = choice()
    return spo.fit(spo.Problem(model, cost=model.price), FEATURES, OBSERVED).regret


def directly(t, limit, unit):
    t.cap = pyo.Constraint(expr=t.spo.regret <= limit)


def in_other_units(t, limit, unit):
    t.cap = pyo.Constraint(expr=1e-11 * t.spo.regret <= 1e-11 * limit)


def through_a_bound(t, limit, unit):
    t.x = pyo.Var(bounds=(0, limit))
    t.cap = pyo.Constraint(expr=t.spo.regret <= t.x)


def through_a_chain(t, limit, unit):
    t.x, t.y = pyo.Var(), pyo.Var(bounds=(0, 1e6 * unit))
    t.cap = pyo.ConstraintList(rule=[t.spo.regret == t.x, t.x <= t.y, 3 * t.y <= 3 * limit])


def through_a_fixed_variable(t, limit, unit):
    t.x = pyo.Var(initialize=limit)
    t.x.fix()
    t.cap = pyo.Constraint(expr=t.spo.regret <= t.x)


def behind_a_large_m(t, limit, unit):
    t.off = pyo.Var(within=pyo.Binary)
    t.cap = pyo.ConstraintList(rule=[t.spo.regret <= limit + 1e10 * unit * t.off, 2 * t.off <= 1])


def in_a_disjunction(t, limit, unit):
    t.x = pyo.Var(bounds=(0, 100 * unit))
    t.cap = pyo.Constraint(expr=t.spo.regret <= t.x)
    t.either = Disjunction(expr=[[t.x <= limit], [t.x <= limit / 2]])


CAPS = [
    directly,
    in_other_units,
    through_a_bound,
    through_a_chain,
    through_a_fixed_variable,
    behind_a_large_m,
    in_a_disjunction,
]


@pytest.mark.parametrize("unit", COST_UNITS)
@pytest.mark.parametrize("cap", CAPS)
def test_a_cap_on_the_regret_is_met_or_proved_impossible(least, cap, unit):
    for share, status in [(0.999, "infeasible"), (1.0, "optimal")]:
        model = exact(choice(), FEATURES, OBSERVED * unit)
        cap(model, share * least * unit, unit)
        result = spo.solve(model)
        assert result.status == status
    assert result.regret / unit == pytest.approx(least)


def penalised(unit):
    t = exact(choice(), FEATURES, OBSERVED * unit, objective=False)
    for intercept, value in zip(t.spo.intercept.values(), [1, 2, 3], strict=True):
        intercept.fix(value * unit)
    t.size = pyo.Var(t.spo.theta.index_set(), within=pyo.NonNegativeReals)
    t.sizes = pyo.ConstraintList(rule=[s * w <= t.size[key] for key, w in t.spo.theta.items() for s in (-1, 1)])
    t.goal = pyo.Objective(expr=t.spo.regret + 0.1 * sum(t.size.values()))
    return t


def sparse(unit, big_m=100):
    t = exact(choice(), FEATURES, OBSERVED * unit, objective=False)
    for intercept, value in zip(t.spo.intercept.values(), [1, 2, 3], strict=True):
        intercept.fix(value * unit)
    t.used = pyo.Var(t.spo.theta.index_set(), within=pyo.Binary)
    rows = [s * w <= big_m * unit * t.used[key] for key, w in t.spo.theta.items() for s in (-1, 1)]
    t.switch = pyo.ConstraintList(rule=rows)
    t.goal = pyo.Objective(expr=t.spo.regret + 0.2 * unit * sum(t.used.values()))
    return t


@cache
def in_plain_units(build):
    return spo.solve(build(1.0))


@pytest.mark.parametrize("unit", COST_UNITS)
@pytest.mark.parametrize("build", [penalised, sparse])
def test_a_penalty_has_the_same_optimum(build, unit):
    expected, result = in_plain_units(build), spo.solve(build(unit))
    assert result.status == expected.status
    assert result.objective / unit == pytest.approx(expected.objective, rel=1e-3)
    assert result.lower_bound / unit == pytest.approx(expected.lower_bound, rel=1e-3)


@pytest.mark.parametrize("big_m", [1e7, 1e12, 1e18])
def test_a_large_m_lets_no_weight_through(big_m):
    model = sparse(1.0, big_m)
    assert spo.solve(model).objective == pytest.approx(in_plain_units(sparse).objective)
    assert all(model.used[key].value == 1 for key, weight in model.spo.theta.items() if abs(weight.value) > 1e-9)


@pytest.mark.parametrize("unit", [1e-10, 1.0, 1e16])
def test_a_row_without_free_variables_is_judged_by_its_terms(unit):
    model = exact(choice(), FEATURES, OBSERVED)
    model.stock = pyo.Var(initialize=0.1)
    model.stock.fix()
    model.enough = pyo.Constraint(expr=3 * unit * model.stock == 0.3 * unit)
    assert spo.solve(model).status == "optimal"
    model.stock.fix(0.1001)
    result = spo.solve(model)
    assert (result.status, "enough" in result.message) == ("infeasible", True)


@pytest.mark.parametrize("unit", [1e-10, 1e16])
def test_a_row_on_the_decisions_holds(unit):
    results = []
    for factor in (1.0, unit):
        model = exact(choice(), FEATURES, OBSERVED, formulation="tree")
        model.quota = pyo.Constraint(expr=factor * sum(model.spo.decision[:, "x[a]"]) >= factor * 6)
        results.append(spo.solve(model).regret)
        assert np.sum(pyo.value(model.spo.decision[:, "x[a]"])) >= 6 - 1e-6
    assert results[1] == pytest.approx(results[0])
