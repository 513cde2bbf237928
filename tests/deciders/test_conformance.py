"""What every Decider promises. Each is judged by a plain Pyomo loop that solves, fixes and solves again."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget, OutOfTime, enforcing
from pyomo_spo.data.tables import Table
from pyomo_spo.deciders.linear import LinearDecider, value_of
from pyomo_spo.deciders.stacked import stack_deciders

COUNT = 6
RNG = np.random.default_rng(0)
FORECASTS, OBSERVED = RNG.uniform(0.5, 4, (2, COUNT, 3))
ROOMS = RNG.integers(1, 3, COUNT).astype(float)
EVERYONE = np.arange(COUNT)


def picking(domain):
    m = pyo.ConcreteModel()
    m.unknown, m.room = pyo.Param(range(3), mutable=True), pyo.Param(mutable=True, initialize=2)
    m.x = pyo.Var(range(3), within=domain)
    m.fits = pyo.Constraint(expr=sum(m.x.values()) <= m.room)
    m.goal = pyo.Objective(expr=1.5 * m.x[0] - pyo.sum_product(m.unknown, m.x))
    return m


def ordering(domain):
    m = pyo.ConcreteModel()
    m.unknown, m.room = pyo.Param(range(3), mutable=True), pyo.Param(mutable=True, initialize=2)
    m.x, m.short = pyo.Var(range(3), within=domain), pyo.Var(range(3), within=pyo.NonNegativeReals)
    m.fits = pyo.Constraint(expr=sum(m.x.values()) <= 3 * m.room)
    m.need = pyo.Constraint(range(3), rule=lambda m, i: m.x[i] + m.short[i] >= m.unknown[i])
    m.goal = pyo.Objective(expr=sum((1 + i / 7) * m.x[i] + (3 + i) * m.short[i] for i in range(3)))
    return m


def blending(domain):
    """The first entry is a price, the second a coefficient, and the third a right-hand side."""
    m = ordering(domain)
    m.need[1].set_value(m.unknown[1] * m.x[1] + m.short[1] >= 3)
    m.need[0].set_value(m.x[0] + m.short[0] >= 2)
    m.goal.expr += m.unknown[0] * m.x[0]
    return m


KINDS = {
    **{route: (picking, pyo.Binary, {"route": route}, False) for route in ("table", "diagram", "selection", "oracle")},
    "given data": (picking, pyo.UnitInterval, {}, True),
    "stacked": (picking, pyo.Binary, {}, True),
    "linear recourse": (ordering, pyo.NonNegativeReals, {}, False),
    "any number": (blending, pyo.NonNegativeReals, {}, False),
    "integer recourse, given data": (ordering, pyo.NonNegativeIntegers, {}, True),
}


class Case:
    def __init__(self, kind):
        build, domain, options, has_given = KINDS[kind]
        self.model = m = build(domain)
        roles = {"cost": m.unknown} if build is picking else {"uncertain": m.unknown, "commit": m.x}
        self.rooms, problem = (
            ROOMS if has_given else np.full(COUNT, 2.0),
            spo.Problem(m, **roles, **options, given=m.room if has_given else None),
        )
        self.decider = problem._bind({"room": ROOMS} if has_given else None, Table(OBSERVED))
        if kind == "stacked":
            self.decider = stack_deciders([self.decider.take(EVERYONE[:2]), self.decider.take(EVERYONE[2:])])

    def solve(self, sample, values, plan=None):
        m = self.model.clone()
        m.unknown.store_values(dict(enumerate(values)))
        m.room = self.rooms[sample]
        for i, value in enumerate(() if plan is None else plan):
            m.x[i].setlb(value), m.x[i].setub(value)
        pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
        return pyo.value(m.goal), [x.value for x in m.x.values()]


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    return Case(request.param)


def test_plan_settle_and_regret_are_those_of_the_written_model(case):
    decider = case.decider
    plans = [case.solve(n, FORECASTS[n])[1] for n in EVERYONE]
    settled = np.array([case.solve(n, OBSERVED[n], plans[n])[0] for n in EVERYONE])
    optimal = np.array([case.solve(n, OBSERVED[n])[0] for n in EVERYONE])
    planned = decider.plan(FORECASTS)
    assert (settled > optimal + 1e-3).any()
    assert planned[:, decider.committed] == pytest.approx(np.array(plans), abs=1e-5)
    assert decider.value(planned, OBSERVED) == pytest.approx(settled)
    assert decider.settled_cost(FORECASTS, OBSERVED, EVERYONE)[0] == pytest.approx(settled)
    assert decider.optimal_value(OBSERVED) == pytest.approx(optimal)
    for regret in (decider.regret, decider.checked_regret):
        assert regret(FORECASTS, OBSERVED) == pytest.approx(settled - optimal, abs=1e-5)
    assert decider.regret_of_plans(planned, OBSERVED) == pytest.approx(settled - optimal, abs=1e-5)


def test_a_perfect_forecast_has_a_plan_and_no_regret(case):
    assert case.decider.has_plan(OBSERVED, EVERYONE).all()
    assert case.decider.regret(OBSERVED, OBSERVED) == pytest.approx(0, abs=1e-9)


def test_a_sample_is_the_same_alone_among_others_and_in_a_copy(case):
    decider, rows = case.decider, np.array([1, 3, 4])
    regrets = decider.regret(FORECASTS, OBSERVED)
    assert decider.regret(FORECASTS[rows], OBSERVED[rows], rows) == pytest.approx(regrets[rows])
    assert decider.take(rows).regret(FORECASTS[rows], OBSERVED[rows]) == pytest.approx(regrets[rows])
    assert pickle.loads(pickle.dumps(decider)).regret(FORECASTS, OBSERVED) == pytest.approx(regrets)


def test_a_scenario_is_the_program_at_the_observed_values(case):
    scenario = case.decider.scenario(2, OBSERVED[2])
    limits = LinearConstraint(scenario.rows.toarray(), *scenario.row_bounds)
    found = milp(scenario.known, constraints=limits, bounds=Bounds(*scenario.bounds), integrality=scenario.integer)
    assert found.fun + scenario.known_constant == pytest.approx(case.solve(2, OBSERVED[2])[0])


def test_the_relaxation_has_no_integers_and_costs_no_more(case):
    if (relaxed := case.decider.relaxed()) is None:
        assert case.decider.name != "oracle" or not case.decider.outline.integer.any() or len(set(case.rooms)) > 1
        return
    assert relaxed.relaxed() is None
    assert (relaxed.optimal_value(OBSERVED) <= case.decider.optimal_value(OBSERVED) + 1e-9).all()


def test_the_smoothed_regret_has_its_gradient(case):
    shift = 1e-7 * RNG.normal(size=FORECASTS.shape)
    losses, gradients = case.decider.smoothed_regret(FORECASTS, OBSERVED, 0.8)
    change = case.decider.smoothed_regret(FORECASTS + shift, OBSERVED, 0.8)[0] - losses
    assert gradients.any()
    assert change == pytest.approx((gradients * shift).sum(axis=1), abs=1e-9)


def test_slopes_are_those_of_the_settled_cost(case):
    decider, shift = case.decider.relaxed() or case.decider, 1e-5 * RNG.normal(size=FORECASTS.shape)
    costs, slopes = decider.settled_cost(FORECASTS, OBSERVED, EVERYONE, slopes=True)
    assert slopes.any() == decider.has_slopes
    shift[:, decider.without_slopes & decider.has_slopes] = 0.0
    change = decider.settled_cost(FORECASTS + shift, OBSERVED, EVERYONE)[0] - costs
    assert change == pytest.approx((slopes * shift).sum(axis=1), abs=1e-8)


def test_images_give_the_value_where_the_objective_is_linear_in_the_forecast(case):
    if not isinstance(decider := case.decider, LinearDecider):
        pytest.skip("it lacks that capability")
    images = decider.images(decider.best(FORECASTS))
    assert value_of(images, FORECASTS) == pytest.approx([case.solve(n, FORECASTS[n])[0] for n in EVERYONE])


def test_a_solver_stops_with_the_budget(case):
    if case.decider.name != "oracle":
        pytest.skip("a batch of this route is one short step")
    with pytest.raises(OutOfTime), enforcing(Budget(0.0)):
        case.decider.regret(FORECASTS + 1, OBSERVED + 1)
