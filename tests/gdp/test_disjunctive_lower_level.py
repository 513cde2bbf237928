"""Lower levels that use pyomo.gdp or Piecewise themselves, against a list of their corners."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import Judge, designs
from helpers import exact, solve_by_hand
from pyomo.gdp import Disjunction

import pyomo_spo as spo


def either_box(relaxation=None):
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(2), mutable=True)
    m.x = pyo.Var(range(2), bounds=(0, 4))
    m.mode = Disjunction(expr=[[m.x[0] <= 1, m.x[1] <= 2], [m.x[0] >= 3, m.x[1] >= 1, m.x[1] <= 3]])
    fee = 2 * m.mode.disjuncts[1].binary_indicator_var
    m.total = pyo.Objective(expr=m.price[0] * m.x[0] + m.price[1] * m.x[1] + fee)
    if relaxation:
        pyo.TransformationFactory(relaxation).apply_to(m)
    corners = [(a, b) for a in (0, 1) for b in (0, 2)] + [(a, b) for a in (3, 4) for b in (1, 3)]
    return m, Judge(np.array(corners, dtype=object), np.repeat([0, 2], 4).astype(object))


def curve(form):
    points = [(0, 0), (1, 3), (2, 1), (3, 4), (4, 2)]
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(2), mutable=True)
    m.x = pyo.Var(range(2), bounds=(0, 4))
    inputs, outputs = map(list, zip(*points, strict=True))
    m.curve = pyo.Piecewise(m.x[1], m.x[0], pw_pts=inputs, f_rule=outputs, pw_constr_type="EQ", pw_repn=form)
    m.total = pyo.Objective(expr=m.price[0] * m.x[0] + m.price[1] * m.x[1])
    return m, Judge(np.array(points, dtype=object), np.zeros(5, dtype=object))


MODELS = [(either_box, name) for name in ("gdp.bigm", "gdp.hull")]
MODELS += [(curve, form) for form in ("INC", "CC", "DCC", "MC", "LOG", "DLOG")]


@pytest.mark.parametrize(("build", "form"), MODELS)
@pytest.mark.parametrize("route", [None, "oracle"])
def test_decisions_and_regret(build, form, route):
    m, judge = build(form)
    problem = spo.Problem(m, cost=m.price, route=route)
    predicted, observed = np.random.default_rng(0).integers(-3, 4, (2, 20, 2))
    assert problem.regret(predicted, observed) == pytest.approx(list(map(judge.regret, predicted, observed)), abs=1e-7)
    values = problem.value(problem.decide(observed), observed)
    assert values == pytest.approx([float(judge.values(costs).min()) for costs in observed], abs=1e-7)


@pytest.mark.parametrize(("build", "form"), MODELS[:4])
@pytest.mark.parametrize(("formulation", "relaxation"), [("dominance", "bigm"), ("tree", "hull")])
@pytest.mark.usefixtures("steady_clock")
def test_the_transformation(build, form, formulation, relaxation):
    m, judge = build(form)
    features, observed = np.arange(4.0)[:, None], np.array([[-3, 1], [2, 1], [-2, -3], [3, -1]])
    least = judge.least_regret(designs(features, 2, True), observed)
    t = exact(m, features, observed, formulation=formulation)
    result = spo.solve(t, relaxation=relaxation, time_limit=10)
    assert result.status == "optimal"
    assert result.blocks["spo"].regret == pytest.approx(least)
    assert pyo.value(solve_by_hand(t, relaxation=relaxation).spo.regret) == pytest.approx(least)


@pytest.mark.parametrize("relaxation", ["gdp.bigm", "gdp.hull"])
def test_a_given_param_may_sit_in_a_disjunct(relaxation):
    m = pyo.ConcreteModel()
    m.price, m.least = pyo.Param(mutable=True), pyo.Param(mutable=True, initialize=3)
    m.x = pyo.Var(bounds=(0, 9))
    m.mode = Disjunction(expr=[[m.x >= m.least], [m.x >= 6]])
    m.total = pyo.Objective(expr=m.price * m.x)
    options = {"bigM": 20} if relaxation == "gdp.bigm" else {}
    pyo.TransformationFactory(relaxation).apply_to(m, **options)
    problem = spo.Problem(m, cost=m.price, given=m.least)
    assert problem.optimal_value(np.ones(3), given={"least": [1, 5, 8]}) == pytest.approx([1, 5, 6])


def test_the_refusal_says_how_to_relax():
    for (m, _), remedy in ((either_box(), r"gdp\.bigm.*gdp\.hull"), (curve("SOS2"), "pw_repn='INC'")):
        with pytest.raises(spo.SPOError, match=remedy):
            spo.Problem(m, cost=m.price)
        with pytest.raises(spo.SPOError, match=remedy):
            exact(m, [[1.0]], [[1.0, 2.0]])
