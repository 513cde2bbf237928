"""A model that cannot be used is refused with the culprit's name and a remedy, and is left as it was."""

import gc

import pyomo.environ as pyo
import pytest
from helpers import choice, history, state
from pyomo import dae, kernel, mpec, network
from pyomo.core.expr import MaxExpression
from pyomo.gdp import Disjunction

import pyomo_spo as spo


def adding(make):
    def change(m):
        m.culprit = make(m)

    return change


def as_cost(make):
    def change(m):
        m.culprit = make(m)
        return m.culprit

    return change


def in_objective(term):
    def change(m):
        m.total.expr += term(m)

    return change


def second_row(expression):
    return adding(lambda m: pyo.Constraint(expr=expression(m)))


def open_variable(term, **declaration):
    def change(m):
        m.culprit = pyo.Var(**declaration)
        m.total.expr += term(m)

    return change


def unset_param(m):
    m.culprit = pyo.Param(mutable=True)
    m.row = pyo.Constraint(expr=m.x["a"] <= m.culprit)


def nan_param(m):
    m.limit = pyo.Param(mutable=True, initialize=float("nan"))
    m.culprit = pyo.Constraint(expr=m.x["a"] <= m.limit)


def division_by_zero(m):
    m.size = pyo.Param(mutable=True, initialize=0)
    m.culprit = pyo.Constraint(expr=m.x["a"] <= 1 / m.size)


def bound_that_divides_by_zero(m):
    m.size = pyo.Param(mutable=True, initialize=1)
    m.x["a"].setub(1 / m.size)
    m.size = 0


def logic(m):
    m.flag = pyo.BooleanVar([1, 2])
    m.culprit = pyo.LogicalConstraint(expr=m.flag[1].implies(m.flag[2]))


def no_whole_solution(m):
    m.x.domain = pyo.Binary
    m.culprit = pyo.Constraint(expr=m.x["a"] + m.x["b"] == 0.5)


def fixed_against_a_row(m):
    m.x.fix(1)


def row_with(make, term=lambda m: m.culprit):
    def change(m):
        m.culprit = make(m)
        m.row = pyo.Constraint(expr=m.x["a"] <= term(m))

    return change


def in_time(make, term):
    def change(m):
        m.t = dae.ContinuousSet(bounds=(0, 1))
        m.level = pyo.Var(m.t, bounds=(0, 1))
        row_with(make, term)(m)

    return change


def complementarity(*transformations):
    def change(m):
        m.culprit = mpec.Complementarity(expr=mpec.complements(m.x["a"] >= 0, m.x["b"] >= 0))
        for name in transformations:
            pyo.TransformationFactory(name).apply_to(m)

    return change


def sos_by_suffix(m):
    m.sosno = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.sosno[m.x] = 1


def arc(m):
    m.outlet, m.inlet = (network.Port(initialize={"flow": m.x[i]}) for i in "ab")
    m.culprit = network.Arc(source=m.outlet, destination=m.inlet)


def variable_index(m):
    m.which, m.table = pyo.Var(within=pyo.Binary), pyo.Param([0, 1], initialize=1)
    m.culprit = pyo.Constraint(expr=m.x["a"] <= m.table[m.which])


def failing_function(m):
    m.key = pyo.Param(mutable=True, initialize=1)
    row_with(lambda m: pyo.ExternalFunction(lambda key: {}[key]), lambda m: m.culprit(m.key))(m)


def deleted_variable(m):
    row_with(lambda m: pyo.Var([1], bounds=(0, 1)), lambda m: m.culprit[1])(m)
    m.del_component("culprit")
    gc.collect()


OTHER = choice()
DISCRETISE = "culprit of a DAE model that is not discretised.*dae.finite_difference"

FAULTS = {
    "derivative": (in_time(lambda m: dae.DerivativeVar(m.level), lambda m: m.culprit[1]), DISCRETISE),
    "integral": (
        in_time(lambda m: dae.Integral(m.t, wrt=m.t, rule=lambda m, t: m.level[t]), lambda m: m.culprit),
        DISCRETISE,
    ),
    "complementarity": (complementarity(), "Complementarity culprit.*simple_disjunction"),
    "complementarity in standard form": (complementarity("mpec.standard_form"), "Complementarity culprit"),
    "complementarity for ampl": (complementarity("mpec.nl"), "Complementarity culprit"),
    "sos by suffix": (sos_by_suffix, "SOSConstraint sosno.*binary variables"),
    "arc": (arc, "Arc culprit.*expand_arcs"),
    "variable index": (variable_index, r"culprit uses table\[which\].*binary variables"),
    "maximum": (second_row(lambda m: MaxExpression((m.x["a"], m.x["b"])) <= 1), "culprit.*max.*linearise"),
    "range of variables": (second_row(lambda m: pyo.inequality(m.x["b"], m.x["a"], 1)), "culprit.*two constraints"),
    "kernel row": (adding(lambda m: kernel.constraint(m.x["a"] <= 0)), "culprit is a pyomo.kernel.*pyomo.environ"),
    "kernel variable": (row_with(lambda m: kernel.variable(lb=0)), "row uses a pyomo.kernel variable.*pyomo.environ"),
    "kernel cost": (lambda m: kernel.parameter(1), "cost= names a pyomo.kernel.*pyomo.environ"),
    "empty expression": (row_with(lambda m: pyo.Expression()), "Expression culprit, which is empty. Give"),
    "text": (row_with(lambda m: pyo.Param(mutable=True, initialize="big", within=pyo.Any)), "culprit.*'big'. Give"),
    "function of a variable": (
        row_with(lambda m: pyo.ExternalFunction(abs), lambda m: m.culprit(m.x["b"])),
        "row.*culprit.*linearise",
    ),
    "failing function": (failing_function, "row cannot be evaluated: KeyError.*ExternalFunction"),
    "infinite coefficient": (second_row(lambda m: float("inf") * m.x["a"] <= 1), "culprit holds the number inf"),
    "another model's variable": (second_row(lambda m: m.x["a"] <= OTHER.x["a"]), r"culprit uses x\[a\] of another"),
    "deleted variable": (deleted_variable, "row uses an entry of a Var that was deleted"),
    "semi-continuous": (
        open_variable(lambda m: m.culprit, within=pyo.RangeSet(0, 0) | pyo.RangeSet(2, 3, 0)),
        "culprit.*binary",
    ),
    "immutable": (as_cost(lambda m: pyo.Param(m.options, initialize=1)), "culprit is immutable.*mutable=True.*Vars"),
    "unused": (as_cost(lambda m: pyo.Param(m.options, mutable=True)), "never uses culprit. Name"),
    "not a component": (lambda m: {"a": 1}, "cost= is a dict. Name"),
    "a set": (lambda m: m.options, "options. Name a mutable Param"),
    "no cost": (lambda m: [], "names nothing. Name"),
    "twice": (lambda m: [m.price, m.price["a"]], r"price\[a\] twice. List"),
    "another model's": (lambda m: choice().price, "never uses price. Name this model's own"),
    "var and its param": (lambda m: [m.price, m.x], r"both x\[a\] and its coefficient.*only one"),
    "cost in a row": (second_row(lambda m: m.price["a"] * m.x["a"] <= 3), r"price\[a\].*culprit.*Param of its own"),
    "cost in a side": (second_row(lambda m: m.x["a"] <= m.price["b"]), r"price\[b\].*culprit.*Param of its own"),
    "cost in a bound": (lambda m: m.x["a"].setub(m.price["b"]), r"price\[b\].*bounds of x\[a\].*Param of its own"),
    "product in a row": (second_row(lambda m: m.x["a"] * m.x["b"] <= 1), r"culprit.*x\[a\]\*x\[b\].*linearise"),
    "exponential": (second_row(lambda m: pyo.exp(m.x["a"]) <= 2), "culprit.*exp.*linearise"),
    "square": (in_objective(lambda m: m.x["a"] ** 2), r"total.*x\[a\].*linearise"),
    "cost squared": (in_objective(lambda m: m.price["a"] ** 2 * m.x["a"]), r"total.*price\[a\].*affine"),
    "cost divides": (in_objective(lambda m: m.x["a"] / m.price["a"]), r"total.*price\[a\].*affine"),
    "absolute cost": (in_objective(lambda m: abs(m.price["a"]) * m.x["a"]), r"total.*price\[a\].*affine"),
    "infeasible": (second_row(lambda m: m.x["a"] + m.x["b"] >= 2), "infeasible.*culprit.*Loosen"),
    "no whole solution": (no_whole_solution, "infeasible.*culprit.*Loosen"),
    "fixed against a row": (fixed_against_a_row, "infeasible.*constraint one.*Check"),
    "crossed bounds": (lambda m: m.x["a"].setub(-1), r"infeasible.*x\[a\]. Widen"),
    "unbounded": (lambda m: m.one.deactivate(), r"unbounded.*x\[a\].*variable_bounds"),
    "unbounded known term": (open_variable(lambda m: m.culprit), "unbounded.*culprit.*Bound them"),
    "discrete domain": (open_variable(lambda m: m.culprit, within=pyo.RangeSet(0, 6, 3)), "culprit.*binary"),
    "no objective": (lambda m: m.total.deactivate(), "no active objective. Add"),
    "two objectives": (adding(lambda m: pyo.Objective(expr=m.x["a"])), "total, culprit. Deactivate"),
    "sos": (adding(lambda m: pyo.SOSConstraint(var=m.x, sos=1)), "culprit.*binary variables"),
    "logic": (logic, "culprit.*logical_to_linear"),
    "disjunction": (adding(lambda m: Disjunction(expr=[[m.x["a"] == 0], [m.x["b"] == 0]])), "culprit.*gdp.bigm"),
    "unset param": (unset_param, "culprit in the constraint row has no value. Set it"),
    "nan": (nan_param, "culprit holds the number nan. Give"),
    "division by zero": (division_by_zero, "culprit cannot be evaluated.*Check"),
    "bound that divides by zero": (bound_that_divides_by_zero, r"x\[a\] cannot be evaluated.*Check"),
    "fixed without a value": (lambda m: m.x["a"].fix(), r"x\[a\] is fixed.*Give"),
    "deactivated": (lambda m: m.deactivate(), "deactivated.*activate"),
}


def transform(model, *, cost):
    features, observed = history()
    pyo.TransformationFactory("spo.exact").apply_to(model, cost=cost, features=features, observed=observed)


@pytest.mark.parametrize("door", [spo.Problem, transform])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_model_is_refused_and_unchanged(fault, door):
    change, message = FAULTS[fault]
    model = choice()
    cost = change(model)
    before = None if "zero" in fault else state(model)
    with pytest.raises(spo.SPOError, match=message) as caught:
        door(model, cost=model.price if cost is None else cost)
    assert isinstance(caught.value, ValueError)
    assert not hasattr(model, "spo")
    assert before is None or state(model) == before


@pytest.mark.parametrize("door", [spo.Problem, transform])
def test_an_abstract_model_is_refused(door):
    model = pyo.AbstractModel()
    model.price = pyo.Param(mutable=True)
    with pytest.raises(spo.SPOError, match=r"abstract.*create_instance"):
        door(model, cost=model.price)


@pytest.mark.parametrize("door", [spo.Problem, transform])
def test_a_kernel_model_is_refused(door):
    model = kernel.block()
    model.price = kernel.parameter(1)
    with pytest.raises(spo.SPOError, match=r"pyomo\.kernel is not supported.*pyomo\.environ"):
        door(model, cost=model.price)


@pytest.mark.parametrize(
    "caps", [[0, 1], {"nothing": (0, 1)}, {"x": 3}, {"x": (0, "many")}, {"x[": (0, 1)}, {"x": (0, float("nan"))}]
)
def test_faulty_variable_bounds_are_refused(caps):
    model = choice()
    with pytest.raises(spo.SPOError, match=r"variable_bounds.*Pass variable_bounds="):
        spo.Problem(model, cost=model.price, variable_bounds=caps)
