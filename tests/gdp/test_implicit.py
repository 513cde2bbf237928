"""The block without rows: what ``spo.solve`` does with it, and what no other solver does."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import SOLVERS, choice, exact, history, pyomo_solver, require, state, switch
from pyomo.gdp import Disjunction

import pyomo_spo as spo
from pyomo_spo.core.budget import OutOfTime, enforced
from pyomo_spo.deciders.linear import UniformDecider

FEATURES, OBSERVED = history()
JUDGE = choice_of(3)
LEAST = JUDGE.least_regret(designs(FEATURES, 3, True), OBSERVED)
FLAT = JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED)


def implicit(**options):
    return exact(choice(), FEATURES, OBSERVED, formulation="implicit", **options)


def regret_of(predictor):
    return np.mean(list(map(JUDGE.regret, predictor.predict(FEATURES), OBSERVED)))


def with_penalty(model, price):
    model.size = pyo.Var(model.spo.theta.index_set())
    model.sizes = pyo.ConstraintList(rule=[s * w <= model.size[k] for k, w in model.spo.theta.items() for s in (-1, 1)])
    model.goal = pyo.Objective(expr=model.spo.regret + price * sum(model.size.values()))
    return model


def test_rows_and_bounds_are_met_and_the_regret_follows_the_weights():
    model = implicit()
    with pytest.raises(spo.SPOError, match=r"unsolved\. Call spo\.solve\(model\)\."):
        model.spo.predictor()
    model.spo.theta["a", 0].fix(2)
    model.same = pyo.ConstraintList(rule=[model.spo.theta[cost, 0] == model.spo.theta["a", 0] for cost in "bc"])
    pyo.assert_optimal_termination(pyo.SolverFactory("spo").solve(model))
    for copy in (model, model.clone(), pickle.loads(pickle.dumps(model))):
        assert copy.spo.predictor().coef.ravel() == pytest.approx([2, 2, 2])
        assert pyo.value(copy.spo.regret) == pytest.approx(FLAT)
    model.spo.intercept["a"].value = -1e6
    assert pyo.value(model.spo.regret) == pytest.approx((OBSERVED[:, 0] - OBSERVED.min(axis=1)).mean())


def test_an_unsolved_regret_has_no_value():
    model = implicit()
    model.spo.theta["a", 0].value = None
    assert pyo.value(model.spo.regret, exception=False) is None


@pytest.mark.parametrize("formulation", ["implicit", "dominance"])
def test_asking_for_decisions_names_the_formulations_that_have_them(formulation):
    with pytest.raises(AttributeError, match=f"{formulation} formulation has no variables.*'tree'.*'complementarity'"):
        _ = exact(choice(), FEATURES, OBSERVED, formulation=formulation).spo.decision


def test_it_prints():
    model = implicit()
    assert model.spo.formulation == "implicit" and "only spo.solve" in str(model.spo)
    assert "The implicit formulation" in state(model)


@pytest.mark.parametrize("solver", [*SOLVERS, "appsi_highs"])
def test_a_plain_solver_fails_with_the_remedy(solver):
    require(solver)
    model = implicit()
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    with pytest.raises(spo.SPOError, match=r"'implicit'.*spo\.solve"):
        (pyomo_solver(solver) if solver in SOLVERS else pyo.SolverFactory(solver)).solve(model)


@pytest.mark.parametrize("suffix", ["lp", "mps", "nl", "gms", "bar"])
def test_a_file_writer_fails_with_the_remedy(suffix, tmp_path):
    with pytest.raises(spo.SPOError, match=r"'implicit'.*spo\.solve"):
        implicit().write(str(tmp_path / f"training.{suffix}"))


@pytest.mark.parametrize(
    ("name", "add"),
    [
        ("mine", lambda m: pyo.Constraint(expr=m.spo.regret <= 1)),
        ("mine", lambda m: pyo.Constraint(expr=m.spo.theta["a", 0] <= 5 * m.on)),
        ("mine", lambda m: pyo.Constraint(expr=m.spo.theta["a", 0] ** 2 <= 1)),
        ("mine", lambda m: Disjunction(expr=[[m.spo.theta["a", 0] == 0], [m.spo.theta["a", 0] >= 1]])),
        ("mine", lambda m: pyo.Objective(expr=m.spo.regret + m.spo.theta["a", 0] ** 2)),
        ("mine", lambda m: pyo.Objective(expr=m.spo.regret, sense=pyo.maximize)),
    ],
)
def test_what_the_search_cannot_take_is_refused_by_name(name, add):
    model = implicit()
    model.on = pyo.Var(within=pyo.Binary)
    model.mine = add(model)
    if model.mine.ctype is pyo.Objective:
        model.spo.objective.deactivate()
    before = state(model)
    with pytest.raises(spo.SPOError, match=f"cannot take {name}, .*'implicit'"):
        spo.solve(model)
    assert state(model) == before


def test_a_penalty_costs_nothing_where_the_scale_is_free():
    result = spo.solve(with_penalty(implicit(objective=False), 1.0))
    assert result.regret == pytest.approx(LEAST) and result.objective == pytest.approx(LEAST, rel=1e-2)


@pytest.mark.parametrize("price", [0.1, 2.2, 4.8, 9])
def test_a_penalty_is_traded_against_the_regret(price):
    # 1 + θφ must be negative at φ = 2 and 3. From −1/3 on it is so at 3, and from −1/2 on at both.
    lower = switch()
    model = exact(lower, np.arange(4.0), [1.0, 2.0, -3.0, -4.0], cost=lower.c, formulation="implicit", objective=False)
    model.spo.intercept.fix(1)
    result = spo.solve(with_penalty(model, price))
    best = min(price / 2, 0.75 + price / 3, 1.75)
    assert result.lower_bound <= best <= result.objective <= 1.02 * best
    assert result.objective == pytest.approx(result.regret + price * abs(model.spo.theta["c", 0].value))


def test_an_unbounded_penalty_is_refused():
    model = implicit(objective=False)
    model.goal = pyo.Objective(expr=model.spo.regret + model.spo.theta["a", 0])
    with pytest.raises(spo.SPOError, match="goal is unbounded"):
        spo.solve(model)


def test_a_start_is_never_lost():
    lower = choice()
    best = spo.fit(spo.Problem(lower, cost=lower.price), FEATURES, OBSERVED).predictor
    assert spo.solve(implicit(), time_limit=0).regret > LEAST
    assert spo.solve(implicit(), time_limit=0, start=best).regret == pytest.approx(LEAST)


def test_beside_a_listed_block():
    host = pyo.ConcreteModel()
    host.north, host.south = implicit(objective=False), exact(choice(), FEATURES, OBSERVED, objective=False)
    host.same = pyo.Constraint(expr=host.north.spo.theta["a", 0] == host.south.spo.theta["a", 0])
    host.goal = pyo.Objective(expr=host.north.spo.regret + 2 * host.south.spo.regret)
    assert spo.solve(host, time_limit=5).objective == pytest.approx(3 * LEAST)


def test_a_regret_that_does_not_fit_in_the_time_is_computed_later(monkeypatch):
    regret = UniformDecider.regret

    def too_slow(self, *arguments):
        if enforced().left < np.inf:
            raise OutOfTime
        return regret(self, *arguments)

    monkeypatch.setattr(UniformDecider, "regret", too_slow)
    lower = choice()
    problem = spo.Problem(lower, cost=lower.price, route="oracle")
    model = exact(lower, FEATURES, OBSERVED, problem=problem, formulation="implicit", objective=False)
    model.goal = pyo.Objective(expr=3 - 2 * model.spo.regret, sense=pyo.maximize)
    result = spo.solve(model, time_limit=0.3)
    assert result.status == "time_limit" and "not computed yet" in repr(result)
    assert result.regret == pytest.approx(regret_of(model.spo.predictor()))
    assert result.objective == pytest.approx(3 - 2 * result.regret) and result.lower_bound >= 3 - 2 * LEAST
