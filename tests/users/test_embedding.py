"""Training inside the user's own model. Enumeration gives each optimum, and no bound may pass it."""

import itertools
import math
import pickle
import re
import subprocess

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, exact, fill_choice, history, require, solve_by_hand, switch
from pyomo.gdp import Disjunction
from scipy.optimize import linprog

import pyomo_spo as spo

JUDGE = choice_of(3)
FEATURES, OBSERVED = history()
DESIGNS = designs(FEATURES, 3, True)
LEAST = JUDGE.least_regret(DESIGNS, OBSERVED)
# Shared weights on three features. With a known toll on each option, their scale is fixed.
RNG = np.random.default_rng(5)
WIDE, TOLLS = RNG.integers(-3, 4, (5, 3, 3)).astype(float), np.array([0.0, 1.0, 2.0])
WIDE_OBSERVED = WIDE @ [2.0, -1.5, 0.0] + RNG.uniform(-1, 1, (5, 3))
# The margin keeps a solution this far from an infimum that only a tie attains.
NEAR = 0.02
# Where only a MILP solver closes the gap.
WITHIN_MARGIN = "optimal_within_margin"


def check(result, least, slack=1e-6, status="optimal"):
    """``result`` reaches ``least``, and claims no more than is true."""
    assert result.status == status
    assert least - 1e-6 <= result.objective <= least + slack
    assert result.lower_bound <= least + 1e-6
    assert result.lower_bound <= result.restricted_bound <= result.objective
    assert (result.status == "optimal") == (result.gap <= 1e-4)


def mean_regret(predictor, features=FEATURES, observed=OBSERVED):
    return np.mean(
        [JUDGE.regret(*pair) for pair in zip(np.asarray(predictor.predict(features)), observed, strict=True)]
    )


def minimising_regret(features=FEATURES, observed=OBSERVED, **options):
    model = exact(choice(), features, observed, objective=False, **options)
    model.goal = pyo.Objective(expr=model.spo.regret)
    return model


@pytest.fixture(scope="module")
def cells():
    """For every assignment of options that some weights induce beside TOLLS: its regret, and their least L1 norm."""
    found = []
    for picks in itertools.product(range(3), repeat=len(WIDE)):
        rows = np.vstack([WIDE[n, k] - np.delete(WIDE[n], k, axis=0) for n, k in enumerate(picks)])
        sides = np.concatenate([np.delete(TOLLS, k) - TOLLS[k] for k in picks]) - 1e-6
        best = linprog(np.ones(6), A_ub=np.hstack([rows, -rows]), b_ub=sides)
        if best.success:
            found.append(((WIDE_OBSERVED[range(5), picks] - WIDE_OBSERVED.min(axis=1)).mean(), best.fun))
    return found


@pytest.fixture
def at_a_fixed_scale():
    model = exact(choice(), WIDE, WIDE_OBSERVED, objective=False, intercept="per_cost")
    for intercept, toll in zip(model.spo.intercept.values(), TOLLS, strict=True):
        intercept.fix(toll)
    model.size = pyo.Var(range(3), within=pyo.NonNegativeReals)
    model.sizes = pyo.Constraint(range(3), [-1, 1], rule=lambda m, j, sign: sign * m.spo.theta[j] <= m.size[j])
    return model


def with_switches(model):
    """Add ``used[j]``, which must be 1 for weight j to be nonzero."""
    theta = model.spo.theta
    model.used = pyo.Var(range(3), within=pyo.Binary)
    model.off = pyo.Constraint(range(3), [-1, 1], rule=lambda m, j, sign: sign * theta[j] <= 10 * m.used[j])
    return model


def least_with(count):
    subsets = itertools.combinations(range(3), count)
    return min(JUDGE.least_regret(designs(WIDE[..., list(kept)], 3, False), WIDE_OBSERVED) for kept in subsets)


@pytest.mark.parametrize("as_rows", [False, True])
def test_signs(as_rows):
    model = minimising_regret(WIDE, WIDE_OBSERVED, intercept=False)
    if as_rows:
        model.signs = pyo.Constraint(range(3), rule=lambda m, j: m.spo.theta[j] >= 0)
    else:
        model.spo.theta.setlb(0)
    least = JUDGE.least_regret(designs(WIDE, 3, False), WIDE_OBSERVED, [(0, np.inf)] * 3)
    assert least > least_with(3)
    check(spo.solve(model), least)


@pytest.mark.parametrize("budget", [0.1, 0.45, 1.3])
def test_a_budget(at_a_fixed_scale, cells, budget):
    model = at_a_fixed_scale
    model.budget = pyo.Constraint(expr=sum(model.size.values()) <= budget)
    model.goal = pyo.Objective(expr=model.spo.regret)
    result = spo.solve(model)
    check(result, min(regret for regret, norm in cells if norm <= budget))
    assert abs(result.blocks["spo"].predictor.coef).sum() <= budget + 1e-6


@pytest.mark.parametrize("penalty", [0.1, 2, 100])
def test_regret_plus_an_l1_penalty(at_a_fixed_scale, cells, penalty):
    model = at_a_fixed_scale
    model.goal = pyo.Objective(expr=model.spo.regret + penalty * sum(model.size.values()))
    result = spo.solve(model)
    check(result, min(regret + penalty * norm for regret, norm in cells), NEAR * penalty, WITHIN_MARGIN)
    predictor = result.blocks["spo"].predictor
    recomputed = mean_regret(predictor, WIDE, WIDE_OBSERVED) + penalty * abs(predictor.coef).sum()
    assert result.objective == pytest.approx(recomputed)


@pytest.mark.parametrize(("count", "status"), [(1, WITHIN_MARGIN), (2, "optimal")])
def test_cardinality(count, status):
    model = with_switches(minimising_regret(WIDE, WIDE_OBSERVED, intercept=False))
    model.few = pyo.Constraint(expr=sum(model.used.values()) <= count)
    result = spo.solve(model)
    check(result, least_with(count), status=status)
    assert np.count_nonzero(result.blocks["spo"].predictor.coef) <= count


@pytest.mark.parametrize("count", [1, 2])
def test_the_sparsest_predictor_within_a_regret(count):
    assert least_with(2) < least_with(1)
    model = with_switches(exact(choice(), WIDE, WIDE_OBSERVED, intercept=False, objective=False))
    model.good = pyo.Constraint(expr=model.spo.regret <= least_with(count) + 1e-6)
    model.goal = pyo.Objective(expr=sum(model.used.values()))
    result = spo.solve(model)
    check(result, count, status=WITHIN_MARGIN)
    assert mean_regret(result.blocks["spo"].predictor, WIDE, WIDE_OBSERVED) <= least_with(count) + 1e-6


def test_a_regret_that_no_predictor_reaches_is_infeasible():
    model = minimising_regret()
    model.good = pyo.Constraint(expr=model.spo.regret <= LEAST / 2)
    assert spo.solve(model).status == "infeasible"


@pytest.mark.parametrize("alpha", [1e-2, 1, 1e3])
def test_a_normalised_sum_of_weights_costs_no_regret(alpha):
    model = minimising_regret()
    total = sum(model.spo.theta.values())
    model.normalised = Disjunction(expr=[[total == alpha], [total == -alpha]])
    result = spo.solve(model)
    check(result, LEAST)
    assert abs(result.blocks["spo"].predictor.coef.sum()) == pytest.approx(alpha)


@pytest.mark.parametrize("relaxation", ["bigm", "hull"])
@pytest.mark.parametrize("through_a_variable", [False, True])
def test_a_disjunct_far_outside_the_box_is_never_proved_away(relaxation, through_a_variable):
    m = switch()
    model = exact(m, np.arange(4.0), [1.0, 2.0, -3.0, -4.0], cost=m.c)
    slope = model.spo.theta["c", 0]
    model.steep = pyo.Var(bounds=(-2e4, -1e4))
    model.either = Disjunction(expr=[[slope == 0], [slope <= (model.steep if through_a_variable else -1e4)]])
    result = spo.solve(model, relaxation=relaxation)
    assert result.lower_bound == 0
    assert (result.status == "optimal") == (result.objective == 0)
    assert through_a_variable or result.objective == 0


def test_fixed_intercepts_restrict_the_predictor(at_a_fixed_scale, cells):
    model = at_a_fixed_scale
    model.goal = pyo.Objective(expr=model.spo.regret)
    result = spo.solve(model)
    check(result, min(regret for regret, _ in cells))
    assert result.blocks["spo"].predictor.intercept.tolist() == TOLLS.tolist()


def test_a_maximised_objective_is_bounded_from_above():
    model = exact(choice(), FEATURES, OBSERVED, objective=False)
    model.goal = pyo.Objective(expr=10 - model.spo.regret, sense=pyo.maximize)
    result = spo.solve(model)
    assert result.status == "optimal"
    assert (result.objective, result.lower_bound) == pytest.approx((10 - LEAST, 10 - LEAST), rel=1e-4)


@pytest.mark.parametrize("most", [0, 1, 2])
def test_a_quota_on_the_induced_decisions(most):
    features, observed = np.arange(5.0), np.array([-2.0, 1.0, -3.0, -4.0, -1.0])
    m = switch()
    model = exact(m, features, observed, cost=m.c, formulation="tree", objective=False)
    model.quota = pyo.Constraint(expr=sum(model.spo.decision[:, "x"]) <= most)
    model.goal = pyo.Objective(expr=model.spo.regret)
    status = WITHIN_MARGIN if most else "optimal"
    # A line switches on the samples on one side of a threshold.
    plans = [plan for k in range(most + 1) for plan in (features < k, features > 4 - k)]
    result = spo.solve(model)
    check(result, min((observed * plan - np.minimum(observed, 0)).mean() for plan in plans), status=status)
    decided = spo.Problem(m, cost=m.c).decide(result.blocks["spo"].predictor.predict(features))
    assert decided[:, 0] == pytest.approx([x.value for x in model.spo.decision.values()])


@pytest.mark.parametrize("relaxation", ["bigm", "hull"])
def test_indexed_and_nested_blocks_share_one_predictor(relaxation):
    host = pyo.ConcreteModel()
    host.region = pyo.Block(["north", "south east"])
    for region, rows in zip(host.region.values(), (slice(0, 3), slice(3, 7)), strict=True):
        region.shop = pyo.Block([1], rule=lambda shop, _: fill_choice(shop))
        data = {"features": FEATURES[rows], "observed": OBSERVED[rows], "objective": False}
        pyo.TransformationFactory("spo.exact").apply_to(host, targets=region.shop[1], cost=region.shop[1].price, **data)
    north, south = host.region[:].shop[1].spo
    host.same = pyo.ConstraintList()
    for name in ("theta", "intercept"):
        for key, weight in north.component(name).items():
            host.same.add(weight == south.component(name)[key])
    host.goal = pyo.Objective(expr=(3 * north.regret + 4 * south.regret) / 7)
    result = spo.solve(host, relaxation=relaxation)
    check(result, LEAST)
    assert list(result.blocks) == [north.name, south.name]
    assert [mean_regret(block.predictor) for block in result.blocks.values()] == pytest.approx([LEAST] * 2)


@pytest.mark.parametrize("relaxation", ["bigm", "hull", "mbigm"])
@pytest.mark.parametrize("fee", [0.01, 10])
def test_a_host_decides_whether_to_buy_the_feature(fee, relaxation):
    host = pyo.ConcreteModel()
    host.shop = choice()
    data = {"features": FEATURES, "observed": OBSERVED, "objective": False}
    pyo.TransformationFactory("spo.exact").apply_to(host.shop, cost=host.shop.price, **data)
    host.paid = pyo.Var(bounds=(0, fee))
    host.buy = Disjunction(expr=[[host.paid == fee], [weight == 0 for weight in host.shop.spo.theta.values()]])
    host.goal = pyo.Objective(expr=host.shop.spo.regret + host.paid)
    without = JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED)
    check(spo.solve(host, relaxation=relaxation), min(LEAST + fee, without), status=WITHIN_MARGIN)
    assert host.buy.active and host.buy.disjuncts[0].indicator_var.value == (LEAST + fee < without)


@pytest.mark.parametrize("relaxation", ["bigm", "hull"])
def test_logic_over_the_users_disjunctions_selects_features(relaxation):
    model = minimising_regret(WIDE, WIDE_OBSERVED, intercept=False)
    model.use = Disjunction(range(3), rule=lambda m, j: [[m.spo.theta[j] == 0], []])
    model.few = pyo.LogicalConstraint(
        expr=pyo.atmost(1, [use.disjuncts[1].indicator_var for use in model.use.values()])
    )
    result = spo.solve(model, relaxation=relaxation)
    check(result, least_with(1), status=WITHIN_MARGIN)
    assert np.count_nonzero(result.blocks["spo"].predictor.coef) == 1


def test_the_hull_of_the_users_disjunctions_leaves_the_box_alone():
    model = minimising_regret(WIDE, WIDE_OBSERVED, intercept=False)
    model.use = Disjunction(range(3), rule=lambda m, j: [[m.spo.theta[j] == 0], [m.spo.theta[j] >= 0]])
    before = [weight.bounds for weight in model.spo.theta.values()]
    solve_by_hand(model, relaxation="hull")
    assert [weight.bounds for weight in model.spo.theta.values()] == before
    least = JUDGE.least_regret(designs(WIDE, 3, False), WIDE_OBSERVED, [(0, np.inf)] * 3)
    assert mean_regret(model.spo.predictor(), WIDE, WIDE_OBSERVED) == pytest.approx(least)


def test_params_with_units():
    pytest.importorskip("pint")
    units, m = pyo.units, pyo.ConcreteModel()
    m.price = pyo.Param(list("abc"), mutable=True, units=units.J / units.kg)
    m.need = pyo.Param(initialize=2000, mutable=True, units=units.g)
    m.x = pyo.Var(list("abc"), bounds=(0 * units.kg, None), units=units.kg)
    m.meet = pyo.Constraint(expr=sum(m.x.values()) == units.convert(m.need, units.kg))
    m.total = pyo.Objective(expr=units.convert(sum(m.price[i] * m.x[i] for i in "abc"), units.kJ))
    result = spo.solve(exact(m, FEATURES, OBSERVED))
    assert result.blocks["spo"].regret == pytest.approx(2 * LEAST / 1000)
    spo.Problem(m, cost=m.price).set_costs(m, [3, 1, 2])
    pyo.SolverFactory("highs").solve(m)
    assert pyo.value(m.total) == pytest.approx(0.002)


def test_an_instance_of_an_abstract_model(tmp_path):
    abstract = pyo.AbstractModel()
    abstract.options = pyo.Set()
    abstract.price = pyo.Param(abstract.options)
    abstract.need = pyo.Param()
    abstract.x = pyo.Var(abstract.options, within=pyo.NonNegativeReals)
    abstract.meet = pyo.Constraint(rule=lambda m: pyo.summation(m.x) == m.need)
    abstract.total = pyo.Objective(rule=lambda m: pyo.summation(m.price, m.x))
    (tmp_path / "shop.dat").write_text("param: options: price := a 1 b 0 c 3;\nparam need := 4;\n")
    instance = abstract.create_instance(str(tmp_path / "shop.dat"))
    result = spo.solve(exact(instance, FEATURES, OBSERVED, cost=instance.x))
    assert result.blocks["spo"].regret == pytest.approx(4 * LEAST)


@pytest.mark.parametrize("copy_of", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("relaxed", [False, True])
def test_a_copy_with_the_users_rows_solves_alone(copy_of, relaxed):
    model = minimising_regret()
    model.flat = pyo.ConstraintList(rule=[weight == 0 for weight in model.spo.theta.values()])
    if relaxed:
        pyo.TransformationFactory("gdp.bigm").apply_to(model)
    copy, before = copy_of(model), model.spo.intercept.get_values()
    check(spo.solve(copy), JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED))
    assert model.spo.intercept.get_values() == before != copy.spo.intercept.get_values()


AWKWARD = ["a b", "a_b", "é/ß [1]"]


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize(("labels", "symbolic"), [("abc", True), (AWKWARD, False), (["a b", "2e+3", "c:[1]"], True)])
def test_cbc_solves_the_written_file(tmp_path, formulation, suffix, labels, symbolic):
    require("cbc")
    features = pd.DataFrame(FEATURES, columns=["wind (m/s)"])
    model = exact(choice(labels), features, OBSERVED, formulation=formulation, objective=False)
    model.goal = pyo.Objective(expr=model.spo.regret)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    path = tmp_path / f"training.{suffix}"
    # CBC takes an MPS file with names as short as Pyomo's x1 for the fixed-column format.
    numbered = pyo.NumericLabeler("number_")
    model.write(str(path), io_options={"symbolic_solver_labels": True} if symbolic else {"labeler": numbered})
    log = subprocess.run(["cbc", path, "solve"], capture_output=True, text=True, check=True).stdout
    assert "Optimal solution found" in log
    assert float(re.search(r"Objective value: +(\S+)", log)[1]) == pytest.approx(LEAST)


def test_the_users_rows_hold_under_plain_pyomo(at_a_fixed_scale, cells):
    model = at_a_fixed_scale
    model.goal = pyo.Objective(expr=model.spo.regret + sum(model.size.values()))
    assert pyo.value(solve_by_hand(model).goal) == pytest.approx(min(map(sum, cells)), abs=NEAR)


def test_a_rolling_backtest_pays_what_regret_says():
    require("glpk")
    rng, model = np.random.default_rng(0), choice()
    features, observed = rng.normal(size=(11, 1)), rng.uniform(1, 9, (11, 3))
    problem, predictor = spo.Problem(model, cost=model.price), None
    for day in range(6, 11):
        window = slice(day - 6, day)
        result = spo.fit(problem, features[window], observed[window], start=predictor)
        assert math.isclose(result.regret, JUDGE.least_regret(designs(features[window], 3, True), observed[window]))
        predictor = result.predictor
        forecast = predictor.predict(features[day])
        problem.set_costs(model, forecast)
        pyo.SolverFactory("glpk").solve(model)
        problem.set_costs(model, observed[day])
        assert pyo.value(model.total) == pytest.approx(problem.value(problem.decide(forecast), observed[day]))
        assert pyo.value(model.total) - observed[day].min() == pytest.approx(problem.regret(forecast, observed[day]))
