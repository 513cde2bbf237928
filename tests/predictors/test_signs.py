"""Predictions keep the signs of the observed costs, wherever the scale and the idle directions allow it."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact, leave_to_the_milp_solver, task_of
from scipy.optimize import linprog, minimize

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.gdp.solving import schedule
from pyomo_spo.predictors.freedom import Freedom
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.signs import SignLimits, keep_signs
from pyomo_spo.training.polishing import polished, rescalings, with_signs


def suppliers(*, sense=1, fees=(0, 0, 0), markets=1):
    """In each market, buy 10 units from three suppliers, at most 6 from each."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3 * markets), mutable=True)
    m.buy = pyo.Var(range(3 * markets), bounds=(0, 6))
    m.meet = pyo.Constraint(range(markets), rule=lambda m, k: sum(m.buy[3 * k + i] for i in range(3)) == 10)
    m.spend = pyo.Objective(expr=sum((m.price[i] + fees[i % 3]) * m.buy[i] for i in m.buy), sense=sense)
    return m


def routes(nodes=6):
    """A shortest path among paths of unequal length, so that adding one number to every cost changes the decision."""
    arcs = [(a, b) for a in range(nodes) for b in range(a + 1, min(a + 4, nodes))]
    m = pyo.ConcreteModel()
    m.price, m.x = pyo.Param(arcs, mutable=True), pyo.Var(arcs, bounds=(0, 1))
    m.flow = pyo.ConstraintList()
    for v in range(nodes):
        m.flow.add(sum(((a == v) - (b == v)) * m.x[a, b] for a, b in arcs) == (v == 0) - (v == nodes - 1))
    m.length = pyo.Objective(expr=sum(m.price[arc] * m.x[arc] for arc in arcs))
    return m


def with_a_side_bet():
    """The last cost decides by its own sign, so nothing can change that."""
    m = choice("abcd")
    m.one.set_value(m.x["a"] + m.x["b"] + m.x["c"] == 1)
    m.x["d"].setub(1)
    return m


MODELS = {
    "suppliers": suppliers,
    "maximised": lambda: suppliers(sense=-1),
    "known terms": lambda: suppliers(fees=(1, 0, 3)),
    "two markets": lambda: suppliers(markets=2),
    "routes": routes,
}


def problem_of(model, **options):
    return spo.Problem(model, cost=model.price, **options)


def skewed(costs, seed, *, samples=16, shared=False):
    """Costs above 5 with a long tail, which a straight line follows below 0."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(samples, costs, 2) if shared else (samples, 2))
    slopes = 2 * rng.choice([-1, 1], 2 if shared else (2, costs)) * rng.uniform(0.5, 1, 2 if shared else (2, costs))
    return features, 5 + np.exp(features @ slopes) + rng.uniform(size=(samples, costs))


def family(task, weights):
    """From a list of all decisions: the predictions as a matrix on (weights, scale), and the rows that keep them."""
    layout, decisions = task.layout, [part for part in task.table.parts if len(part) > 1]
    design = np.stack([layout.predict(unit) for unit in np.eye(layout.size)], axis=-1)
    values = np.concatenate([(part.usage[1:] - part.usage[0]) @ design[:, part.costs] for part in decisions], axis=1)
    values = values.reshape(-1, layout.size)
    return np.pad(design, [(0, 0), (0, 0), (0, 1)]), np.column_stack([values, -values @ weights])


@pytest.mark.parametrize("name", MODELS)
def test_the_signs_are_kept_whenever_an_lp_finds_that_possible(name):
    problem, outcomes = problem_of(MODELS[name]()), set()
    for seed in range(40):
        rng, costs = np.random.default_rng([seed, 1]), len(problem.costs)
        features, observed = skewed(costs, seed, samples=8, shared=seed % 2)
        wanted = [np.ones(costs), -np.ones(costs), rng.choice([-1, 1], costs)][seed % 3]
        intercept = [True, True, "per_cost", False][rng.integers(4)]
        bounds = [None, {0: (0, None)}, (-3, 3), {0: (1, 1)}][rng.integers(4)]
        task = task_of(problem, features, observed * wanted, intercept, coef_bounds=bounds)
        weights = task.least_squares()
        signed, (design, same) = with_signs(task, weights), family(task, weights)
        inequalities, scales = (design * wanted[:, None]).reshape(-1, len(weights) + 1), (0.05, None)
        limits = [*task.region.bounds.T, (1, 1) if name == "known terms" else scales]
        found = linprog(
            0 * inequalities[0], -inequalities, np.full(len(inequalities), -0.01), same, 0 * same[:, 0], limits
        )
        assert found.status != 0 or (task.layout.predict(signed) * wanted).min() > 0
        assert task.regret(signed) == pytest.approx(task.regret(weights))
        assert task.region.contains(signed)
        outcomes.add((found.status == 0, signed is weights))
    assert (True, False) in outcomes


@pytest.mark.parametrize("name", ["suppliers", "known terms"])
def test_no_predictor_with_the_signs_and_the_same_decisions_is_nearer_to_the_costs(name):
    task = task_of(problem_of(MODELS[name]()), *skewed(3, 0))
    weights, observed = task.least_squares(), task.samples.observed.ravel()
    design, same = family(task, weights)
    design, same = design.reshape(len(observed), -1), np.linalg.svd(same)[2][: np.linalg.matrix_rank(same)]
    rows = [{"type": "ineq", "fun": lambda w: design @ w}, {"type": "eq", "fun": lambda w: same @ w}]
    limits = [(None, None)] * len(weights) + [(1, 1) if name == "known terms" else (0, None)]
    size = observed @ observed
    best = minimize(
        lambda w: np.sum((design @ w - observed) ** 2) / size,
        np.r_[weights, 1],
        bounds=limits,
        constraints=rows,
        tol=1e-12,
    )
    assert task.layout.predict(weights).min() < 0
    assert task.layout.predict(with_signs(task, weights)).ravel() == pytest.approx(design @ best.x, abs=0.01)


def test_units_and_idle_features_do_not_matter():
    problem, (features, observed) = problem_of(routes()), skewed(12, 1)
    plain = task_of(problem, features, observed)
    dates = np.column_stack([1e9 + 1e3 * features, np.full(16, 0.3), 2 * (1e9 + 1e3 * features[:, 0])])
    scaled = task_of(problem, dates, 1e-6 * observed)
    first, second = (task.layout.predict(with_signs(task, task.least_squares())) for task in (plain, scaled))
    assert second.min() > 0
    assert 1e6 * second == pytest.approx(first, abs=1e-3)


def test_a_cost_that_cannot_keep_its_sign_does_not_stop_the_others():
    features = np.arange(8.0)
    observed = np.exp(np.outer(features, [1, 0.9, -0.5, 1]))
    task = task_of(problem_of(with_a_side_bet()), features, observed)
    before, after = (task.layout.predict(w) for w in (task.least_squares(), with_signs(task, task.least_squares())))
    assert before[:, :3].min() < 0 < after[:, :3].min()
    assert (np.sign(after[:, 3]) == np.sign(before[:, 3])).all() and before[:, 3].min() < 0


def test_a_sample_without_weight_has_no_say():
    features, observed = skewed(3, 0)
    task = task_of(problem_of(suppliers()), np.r_[features, [[50, 50]]], np.r_[observed, [[-1, -1, -1]]])
    task = replace(task, samples=replace(task.samples, importance=np.r_[np.ones(16), 0]))
    alone = task.take(np.arange(16))
    assert with_signs(task, task.least_squares()) == pytest.approx(with_signs(alone, alone.least_squares()), rel=1e-4)


@pytest.mark.parametrize("limits", [SignLimits(weights=20), SignLimits(weights=2), SignLimits(multiplications=3000)])
def test_large_predictors_get_their_signs_from_a_few_steps(limits):
    problem = problem_of(suppliers(markets=4) if limits.weights == 2 else routes())
    task = task_of(problem, *skewed(12, 2))
    weights = task.least_squares()
    freedom = Freedom(task.layout, task.samples, task.region, Span.of(task.table, 12), has_known_terms=False)
    signed = keep_signs(freedom, weights, limits)
    assert task.layout.predict(weights).min() < 0 < task.layout.predict(signed).min()
    assert task.regret(signed) == pytest.approx(task.regret(weights))


@pytest.mark.parametrize(
    "options",
    [{}, {"coef_bounds": {0: (None, 9)}}, {"max_features": 1}, {"min_separation": 0.01}],
    ids=lambda options: "".join(options),
)
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("name", ["suppliers", "maximised", "known terms", "two markets"])
def test_fit(name, shared, options):
    problem = problem_of(MODELS[name]())
    features, observed = skewed(len(problem.costs), 3, samples=7, shared=shared)
    result = spo.fit(problem, features, observed, time_limit=1, **options)
    predicted = result.predictor.predict(features)
    assert predicted.min() > 0
    assert problem.regret(predicted, observed).mean() == pytest.approx(result.regret)


def test_least_squares_gets_its_signs_where_it_is_optimal_and_keeps_its_own_as_a_baseline():
    problem, features = problem_of(suppliers()), np.arange(8.0)
    observed = np.exp(features)[:, None] + [1, 2, 3]
    result = spo.fit(problem, features, observed)
    assert result.regret == 0 and result.predictor.predict(features).min() > 0
    assert spo.fit(problem, features, observed, method="two-stage").predictor.predict(features).min() < 0


def with_a_shortfall(penalty, *, at_least=False, fees=(0, 0, 0)):
    m = suppliers(fees=fees)
    m.need, m.short = pyo.Param(mutable=True, initialize=10), pyo.Var(bounds=(0, 30))
    bought = sum(m.buy.values()) + m.short
    m.meet[0].set_value(bought >= m.need if at_least else bought == m.need)
    m.spend.expr += penalty * m.short
    return m


@pytest.mark.parametrize("kind", ["table", "oracle", "at least", "fees", "forced", "estimator", "solve"])
@pytest.mark.parametrize(("penalty", "shared"), [(100, False), (1e4, True)])
def test_a_penalty_that_no_prediction_incurs_takes_no_freedom_away(penalty, shared, kind):
    model = with_a_shortfall(penalty, at_least=kind == "at least", fees=(1, 0, 3) if kind == "fees" else (0, 0, 0))
    features, observed = skewed(3, 3, samples=10, shared=shared)
    observed = np.minimum(observed, 90)
    given = {"need": np.resize([10, 8, 20], 10)} if kind == "forced" else None
    problem = problem_of(model, route="oracle" if kind == "oracle" else None, given=given and model.need)
    if kind == "estimator":
        predicted = spo.SPORegressor(problem, cv=2).fit(features, observed).predict(features)
    else:
        if kind == "solve":
            result = spo.solve(exact(model, features, observed), time_limit=5).blocks["spo"]
        else:
            result = spo.fit(problem, features, observed, given=given, time_limit=2)
        predicted = result.predictor.predict(features)
        assert problem.regret(predicted, observed, given=given).mean() == pytest.approx(result.regret)
    assert predicted.min() > 0
    assert kind == "fees" or np.linalg.norm(predicted - observed) < 0.8 * np.linalg.norm(observed)


def test_a_step_that_leaves_the_face_is_not_taken():
    """A straight line overshoots the penalty in the last sample, where least squares would then pay it."""
    observed = np.add.outer([0, 16, 16, 16], [1.0, 2, 3])
    task = task_of(problem_of(with_a_shortfall(20)), np.arange(4.0), observed)
    weights = np.array([0.0, 0, 0, -11, -10, -9])
    assert task.regret(next(rescalings(task, weights))) > task.regret(weights)
    finished = polished(task, weights, Budget())
    assert task.regret(finished) == pytest.approx(task.regret(weights))
    assert task.layout.predict(finished).min() > 0


def test_without_time_for_a_required_separation():
    features, observed = skewed(3, 0)
    result = spo.fit(problem_of(suppliers()), features, observed, min_separation=0.01, time_limit=0)
    assert result.predictor.predict(features).min() > 0


def test_on_the_oracle_route():
    features, observed = skewed(3, 3)
    result = spo.fit(problem_of(suppliers(), route="oracle"), features, -observed, time_limit=1)
    assert result.predictor.predict(features).max() < 0


def test_every_candidate_of_the_estimator():
    features, observed = skewed(3, 3)
    estimator = spo.SPORegressor(problem_of(suppliers()), cv=2, warm_start=True).fit(features, observed)
    for name in estimator.cv_regret_:
        estimator.method_ = name
        assert estimator.fit(features, observed).predict(features).min() > 0


@pytest.mark.parametrize("finder", ["engine", "solver", "solver, with integers"])
def test_solve(monkeypatch, finder):
    features, observed = skewed(3, 5, samples=7)
    model = exact(suppliers(), features, observed)
    theta = model.spo.theta
    if "integers" in finder:
        leave_to_the_milp_solver(model, [theta[0, 0] - theta[1, 1]])
    else:
        model.equal = pyo.Constraint(expr=theta[0, 0] == theta[1, 1])
    if finder != "engine":
        monkeypatch.setattr(schedule, "train", lambda *_: None)
        monkeypatch.setattr(schedule, "searches", lambda _: [])
    result = spo.solve(model)
    assert (result.solver is None) == (finder == "engine")
    assert model.spo.predictor().predict(features).min() > 0
    assert theta[0, 0].value == pytest.approx(theta[1, 1].value)
