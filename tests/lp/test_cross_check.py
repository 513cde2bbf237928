"""A rewriting that loses decisions is caught by solving the first samples on the model as it is written."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_spo as spo
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.lp.propagation import System


def trucks(tonne):
    """Book 24 t trucks at 1,000 each. What does not fit goes at 100 a tonne. A ``tonne`` is so many units."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(mutable=True, initialize=96 * tonne, within=pyo.NonNegativeReals)
    m.price = pyo.Param(mutable=True, initialize=1000)
    m.booked = pyo.Var(within=pyo.NonNegativeIntegers, bounds=(0, 10))
    m.shipped, m.spot = pyo.Var(within=pyo.NonNegativeReals), pyo.Var(within=pyo.NonNegativeReals)
    m.serve = pyo.Constraint(expr=m.shipped >= m.demand)
    m.room = pyo.Constraint(expr=m.shipped <= 24 * tonne * m.booked + m.spot)
    m.cost = pyo.Objective(expr=m.price * m.booked + 100 / tonne * m.spot)
    return m


def first_decisions(tonne):
    """Calls that each book four trucks, with predicted costs, given data and an uncertain demand."""
    m, load = trucks(tonne), 96.0 * tonne
    costs, given = spo.Problem(m, cost=m.price, route="oracle"), spo.Problem(m, cost=m.price, given=m.demand)
    uncertain = spo.Problem(m, uncertain=m.demand, commit=[m.booked])
    return [
        lambda: costs.decide([1000.0]),
        lambda: given.decide([1000.0], given={"demand": load}),
        lambda: uncertain.decide([load]),
    ]


@pytest.mark.parametrize("tonne", [1e-6, 1, 1e3, 1e6])
def test_an_integer_keeps_its_coefficient_beside_an_unbounded_variable(tonne):
    assert [decide()[0] for decide in first_decisions(tonne)] == [4, 4, 4]


def test_a_tightening_that_loses_decisions_is_refused_every_time(monkeypatch):
    def shrinking(system, bounds, least=0.0):
        rows = system.rows.copy()
        rows.data[system.integer[rows.indices]] /= 1024
        return replace(system, rows=rows)

    monkeypatch.setattr(System, "with_lower_ms", shrinking)
    for decide in first_decisions(1e3) * 5:
        with pytest.raises(spo.SPOError, match="as it is written, HiGHS finds a decision that is better by 5600"):
            decide()


def test_a_rewriting_that_leaves_no_plan_does_not_blame_the_forecast(monkeypatch):
    def impossible(system, bounds, least=0.0):
        return replace(system, sides=system.sides + 1e9 * np.isfinite(system.sides) * [[1], [-1]])

    m = trucks(1e3)
    m.shipped.setub(1e6)
    problem = spo.Problem(m, uncertain=m.demand, commit=[m.booked])
    monkeypatch.setattr(System, "with_lower_ms", impossible)
    with pytest.raises(spo.SPOError, match="a decision where pyomo_spo finds none"):
        problem.decide([96e3])


def test_a_table_that_lacks_decisions_is_refused(monkeypatch):
    whole = DecisionTable.of

    def first_only(solution):
        table = whole(solution)
        return replace(table, parts=[part.take(np.arange(len(part)) == 0) for part in table.parts])

    monkeypatch.setattr(DecisionTable, "of", first_only)
    m = spo.library.grid_shortest_path()
    with pytest.raises(spo.SPOError, match="a decision that is better"):
        spo.Problem(m, cost=m.cost).decide(np.ones(12))
