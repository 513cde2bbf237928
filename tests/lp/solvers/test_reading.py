"""Models that Pyomo's standard-form compiler would refuse or misread if it were given them as they are."""

import math

import pyomo.environ as pyo
import pytest

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError
from pyomo_spo.lp.solvers import Indicator, find_solver
from pyomo_spo.lp.solvers.reading import read_model


def solve(model, time_limit=10):
    return find_solver().solve(model, time_limit=time_limit, gap=0)


@pytest.fixture
def m():
    m = pyo.ConcreteModel()
    m.x = pyo.Var([0, 1], bounds=(0, 10))
    m.x[1].fix(2)
    m.known = pyo.Var()
    m.known.fix(0.1)
    m.objective = pyo.Objective(expr=m.x[0] + 1, sense=pyo.maximize)
    return m


def test_a_product_with_a_fixed_variable_is_linear(m):
    m.row = pyo.Constraint(expr=m.x[0] * m.x[1] <= 6)
    m.objective.expr = m.x[0] * m.x[1] ** 2
    assert solve(m).objective == 12


@pytest.mark.parametrize(("side", "stop"), [(0.3, "optimal"), (0.31, "infeasible")])
def test_a_constant_row_may_miss_by_round_off(m, side, stop):
    m.row = pyo.Constraint(expr=3 * m.known == side)
    outcome = solve(m)
    assert outcome.stop == stop
    assert stop == "optimal" or outcome.message.startswith("row ")


def test_a_wide_range_keeps_both_sides(m):
    m.row = pyo.Constraint(expr=(1, m.x[0], 1e18))
    m.objective.sense = pyo.minimize
    assert solve(m).objective == 2


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["row", "objective"])
def test_a_parameter_that_is_not_finite_is_traced_to_its_component(m, name, value):
    m.p = pyo.Param(initialize=value, mutable=True)
    m.row = pyo.Constraint(expr=m.x[0] <= 1)
    m.component(name).set_value(m.p * m.x[0] if name == "objective" else m.x[0] + m.p <= 1)
    with pytest.raises(InputError, match=f"{name} holds NaN or infinity"):
        solve(m)


def test_a_block_may_use_outside_variables_and_carry_suffixes(m, caplog):
    m.part = pyo.Block()
    m.part.row = pyo.Constraint(expr=m.x[0] <= 4)
    m.part.objective = pyo.Objective(expr=-m.x[0])
    m.part.priority = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.part.priority[m.part.row] = 1
    assert (solve(m.part).objective, caplog.text) == (-4, "")


def test_a_binary_that_only_switches_has_a_column(m):
    m.z = pyo.Var(within=pyo.Binary)
    m.row = pyo.Constraint(expr=m.x[0] == 3)
    m.row.deactivate()
    reading = read_model(m, [Indicator(m.z, m.row)], Budget())
    assert [reading.variables[column].name for column in reading.milp.switches] == ["z", "z"]
    assert reading.milp.switched.upper.tolist() == [3, -3]
    assert not m.row.active


def test_reading_stops_at_the_deadline(m):
    m.rows = pyo.Constraint(range(600), rule=lambda m, k: m.x[0] <= k)
    outcome = solve(m, time_limit=0)
    assert (outcome.stop, outcome.message) == ("time_limit", "Time ran out while reading the model.")


def test_deleted_variables_are_traced_to_their_component(m):
    m.y = pyo.Var([0, 1])
    m.row = pyo.Constraint(expr=m.y[0] + m.y[1] <= 1)
    del m.y[0], m.y[1]
    with pytest.raises(InputError, match="row uses a variable that was deleted"):
        solve(m)
