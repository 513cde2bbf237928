"""Training that ends by itself, and what a short limit gives."""

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import exact, task_of
from scipy.optimize import linprog
from two_stage import must_serve, newsvendor, problem_of, roster

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.training import result
from pyomo_spo.training.baselines.methods import LeastSquares
from pyomo_spo.training.method import Settings
from pyomo_spo.training.minibatch import MinibatchDescent
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.search.linear_plans import LinearPlans
from pyomo_spo.training.search_and_proof import SearchAndProof


def unprovable():
    """Too many weights for a proof on the oracle route, and so few features that regret is left."""
    rng, model = np.random.default_rng(0), spo.library.knapsack(range(2, 12), 20)
    features, observed = rng.normal(size=(30, 1)), rng.uniform(1, 5, (30, 10))
    return model, spo.Problem(model, cost=model.value, route="diagram"), features, observed


def test_without_a_limit_it_stops_when_nothing_gains_and_repeats_itself(monkeypatch):
    monkeypatch.setattr("pyomo_spo.training.method.LONGEST", 3600.0)
    _, problem, features, observed = unprovable()
    first, second = (spo.fit(problem, features, observed) for _ in range(2))
    assert first.status == "stalled" and first.seconds < 1000 and "stopped gaining" in repr(first)
    assert (
        first.regret
        == second.regret
        == pytest.approx(problem.regret(first.predictor.predict(features), observed).mean())
    )
    assert 0 < first.regret < spo.fit(problem, features, observed, method="two-stage").regret


def test_an_explicit_limit_is_used(steady_clock):
    _, problem, features, observed = unprovable()
    trained = spo.fit(problem, features, observed, time_limit=20)
    assert trained.status == "time_limit" and trained.seconds > 18


def test_solve_stalls_too(monkeypatch):
    monkeypatch.setattr("pyomo_spo.training.method.LONGEST", 3600.0)
    model, problem, features, observed = unprovable()
    transformed = exact(model, features, observed, cost=model.value, problem=problem, formulation="implicit")
    solver = pyo.SolverFactory("spo")
    assert solver.solve(transformed).solver.termination_condition == pyo.TerminationCondition.feasible
    assert solver.result.status == "stalled"


@pytest.mark.parametrize("seed", range(3))
def test_a_proof_that_takes_a_while_still_closes(seed):
    model, data = spo.library.grid_shortest_path(), spo.library.grid_data(120, degree=5, noise=0.25, seed=seed)
    assert spo.fit(spo.Problem(model, cost=model.cost), data.features, data.observed).status == "optimal"


def test_stalled_never_hides_a_proof_or_an_interruption():
    assert result.status_of(1.0, 1.0, 1.0, 1e-4, "stalled") == "optimal"
    assert result.status_of(1.0, 0.5, 1.0, 1e-4, "stalled") == "optimal_within_margin"
    assert result.status_of(1.0, 0.5, 0.5, 1e-4, "stalled") == "stalled"


def spare_parts():
    """A negative price would buy a thousand spares. Prices are positive, but least squares predicts some below 0."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), mutable=True)
    m.open, m.spare = pyo.Var(range(3), within=pyo.Binary), pyo.Var(range(3), bounds=(0, 1000))
    m.one = pyo.Constraint(expr=sum(m.open.values()) >= 1)
    m.stocked = pyo.Constraint(range(3), rule=lambda m, i: m.spare[i] >= 0.01 * m.open[i])
    m.total = pyo.Objective(expr=sum((50 + 9 * i) * m.open[i] + m.price[i] * m.spare[i] for i in range(3)))
    features = np.random.default_rng(0).normal(size=(16, 1))
    return spo.Problem(m, cost=m.price, route="oracle"), features, np.exp(2 * features * [1, -1, 1])


@pytest.mark.parametrize("passes", ["quick", "slow"])
def test_with_no_time_to_search_the_mean_replaces_least_squares_that_decides_badly(passes):
    problem, features, prices = spare_parts()
    assert spo.fit(problem, features, prices, method="two-stage").regret > 10
    methods = [LeastSquares(), SearchAndProof(workers=())]
    if passes == "slow":
        methods = [LeastSquares(quick_share=0.0, quick_seconds=0.0), MinibatchDescent()]
    task = task_of(problem, features, prices)
    trained = train(task, methods, Budget(1e-3 if passes == "slow" else 60, work=1e-3), settings=Settings())
    assert task.regret(trained.weights) == 0


@pytest.mark.parametrize("bounds", [None, {0: (None, 1.0)}])
def test_a_newsvendor_is_trained_by_one_lp(bounds):
    """It is the quantile regression at 1 − 2/5."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 2))
    demand = 30 + features @ [[3.0], [-1.0]] + rng.exponential(4, (60, 1))
    task = task_of(problem_of(newsvendor([5.0], [2.0])), features, demand, coef_bounds=bounds)
    methods = [LeastSquares(), SearchAndProof(workers=[LinearPlans])]
    by_hand = linprog(
        np.r_[np.zeros(3), np.full(60, 3 / 60), np.full(60, 2 / 60)],
        A_eq=np.c_[features, np.ones(60), np.eye(60), -np.eye(60)],
        b_eq=demand[:, 0],
        bounds=[(None, 1.0 if bounds else None), (None, None), (None, None), *[(0, None)] * 120],
    )
    assert train(task, methods, Budget(), settings=Settings()).upper_bound == pytest.approx(by_hand.fun, rel=1e-6)


def test_under_a_binding_capacity_the_plan_is_not_taken_for_linear():
    rng = np.random.default_rng(0)
    task = task_of(problem_of(newsvendor(capacity=20)), rng.normal(size=(30, 1)), rng.uniform(5, 15, (30, 2)))
    trained = train(task, [LeastSquares(), SearchAndProof(workers=[LinearPlans])], Budget(), settings=Settings())
    assert trained.upper_bound >= min(task.regret(task.least_squares()), task.regret(task.constant_forecast())) - 1e-9


@pytest.mark.parametrize(
    ("model", "may_lack"),
    [
        (newsvendor(), False),
        (newsvendor(domain=pyo.Reals), True),
        (must_serve(), True),
        (must_serve(slack=9.0), False),
        (roster(4, 2), True),
    ],
)
def test_forecasts_are_checked_for_a_plan_unless_the_rows_show_that_all_have_one(model, may_lack):
    problem = problem_of(model)
    width = len(problem.costs)
    decider = task_of(problem, np.ones((40, 1)), np.ones((40, width))).decider
    assert decider._templates.always_has_a_plan != may_lack
    if not may_lack:
        assert np.isfinite(decider.plan(np.random.default_rng(0).normal(0, 1e3, (40, width)))).all()
