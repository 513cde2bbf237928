"""Time limits and Ctrl-C where every solve is slow. The clock is simulated, so the machine's speed plays no part."""

import pickle
import time
from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice, exact

import pyomo_spo as spo
from pyomo_spo.casetree import presolve
from pyomo_spo.core import budget
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.deciders.oracle.worker import Worker

ITEMS = 8
USE = np.random.default_rng(3).integers(1, 30, (2, ITEMS))
PLANS = np.array([plan for plan in np.ndindex((2,) * ITEMS) if (2 * USE @ plan <= USE.sum(axis=1)).all()])


class Machine:
    """A MILP takes `per_solve` seconds and its relaxation a twentieth of that. Ctrl-C comes at `ctrl_c_at`."""

    def __init__(self, per_solve):
        self.per_solve, self.seconds, self.solves, self.ctrl_c_at = per_solve, 0.0, 0, np.inf
        self.per_reading, self._begun = 1e-4, time.monotonic()

    def monotonic(self):
        self.seconds += self.per_reading
        return self._begun + self.seconds

    def solve(self, integer):
        budget.enforced().check()
        self.seconds, self.solves = self.seconds + self.per_solve / (1 if integer else 20), self.solves + 1
        if self.seconds >= self.ctrl_c_at:
            self.ctrl_c_at = np.inf
            raise KeyboardInterrupt


@pytest.fixture
def machine(monkeypatch):
    simulated, solve = Machine(0.05), Worker.solve

    def slowly(worker, batch, rows):
        for _ in rows:
            simulated.solve(worker._programs.matrices(0).integer.any())
        solve(worker, batch, rows)

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=simulated.monotonic))
    monkeypatch.setattr(budget, "exclude_seconds", lambda seconds: None)
    monkeypatch.setattr(Worker, "solve", slowly)
    return simulated


def projects(count=200):
    m = pyo.ConcreteModel()
    m.value, m.take = pyo.Param(range(ITEMS), mutable=True), pyo.Var(range(ITEMS), within=pyo.Binary)
    m.budget = pyo.ConstraintList()
    for row in USE.tolist():
        m.budget.add(2 * sum(amount * m.take[i] for i, amount in enumerate(row)) <= sum(row))
    m.worth = pyo.Objective(expr=pyo.sum_product(m.value, m.take), sense=pyo.maximize)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(count, 3))
    observed = USE.mean(axis=0) * np.exp(features @ rng.binomial(1, 0.5, (3, ITEMS)))
    return spo.Problem(m, cost=m.value, route="oracle"), features, observed


def regret_of(predictor, features, observed):
    worth, scores = observed @ PLANS.T, np.asarray(predictor.predict(features)) @ PLANS.T
    tied = scores >= scores.max(axis=1, keepdims=True) - 1e-12 * abs(scores).max(axis=1, keepdims=True)
    return (worth.max(axis=1) - np.where(tied, worth, np.inf).min(axis=1)).mean()


def least_squares_regret(features, observed):
    inputs = np.column_stack([features, np.ones(len(features))])
    plain = SimpleNamespace(predict=lambda _: inputs @ np.linalg.lstsq(inputs, observed, rcond=None)[0])
    return regret_of(plain, features, observed)


OPTIONS = [{}, {"max_features": 2}, *({"method": name} for name in ("two-stage", "spo+", "qptl", "intopt"))]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_regret_that_does_not_fit_in_the_limit_is_computed_when_it_is_first_read(machine, options):
    problem, features, observed = projects()
    result = spo.fit(problem, features, observed, time_limit=5, **options)
    assert machine.seconds <= 5.5 + 2
    assert "computed when result.regret is first read" in result.message
    solves = machine.solves
    assert "not computed yet" in repr(result)
    assert machine.solves == solves
    expected = regret_of(result.predictor, features, observed)
    observed[:] = 0.0
    assert result.regret == pytest.approx(expected)
    assert (result.history[-1].regret, result.gap, result.lower_bound) == (result.regret, 1.0, 0.0)
    assert f"{result.regret:.8g}" in repr(result)


def test_a_slow_check_of_the_given_data_leaves_time_to_train(machine, monkeypatch):
    m, feasible, checked, machine.per_reading = choice(), VertexSolver.feasible, [], 5e-3
    m.fee, m.paid = pyo.Param(mutable=True), pyo.Var(bounds=(0, 1))
    m.due = pyo.Constraint(expr=m.paid >= m.fee)
    problem, rng = spo.Problem(m, cost=m.price, given=m.fee), np.random.default_rng(0)

    def slowly(solver):
        machine.seconds += 0.5
        checked.append(machine.seconds)
        return feasible(solver)

    monkeypatch.setattr(VertexSolver, "feasible", slowly)
    fees = {"fee": rng.uniform(size=40)}
    spo.fit(problem, rng.normal(size=(40, 2)), rng.uniform(size=(40, 3)), given=fees, time_limit=10)
    assert 0 < max(checked) <= 3.5
    assert machine.seconds <= 11 + 2


def test_a_pickle_holds_the_regret_itself(machine):
    problem, features, observed = projects()
    result = pickle.loads(pickle.dumps(spo.fit(problem, features, observed, time_limit=1)))
    solves = machine.solves
    assert result.regret == pytest.approx(regret_of(result.predictor, features, observed))
    assert machine.solves == solves


@pytest.mark.parametrize(("limit", "measured"), [(10, False), (90, True)])
def test_where_passes_are_slow_small_batches_still_beat_least_squares(machine, limit, measured):
    problem, features, observed = projects()
    result = spo.fit(problem, features, observed, time_limit=limit)
    assert machine.seconds <= 1.1 * limit + 2
    assert "small batches" in result.message
    assert ("first read" not in result.message) == measured
    assert result.regret == pytest.approx(regret_of(result.predictor, features, observed))
    assert result.regret < 0.7 * least_squares_regret(features, observed)


@pytest.mark.parametrize("moment", [0.2, 3, 12])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_ctrl_c_returns_a_predictor_at_once(machine, options, moment):
    problem, features, observed = projects()
    machine.ctrl_c_at = moment
    result = spo.fit(problem, features, observed, time_limit=600, **options)
    assert machine.seconds <= moment + 2
    assert result.status == "interrupted"
    assert result.regret == pytest.approx(regret_of(result.predictor, features, observed))


@pytest.mark.parametrize(("limit", "moment"), [(5, np.inf), (600, 3), (600, 30)])
def test_a_comparison_ends_on_time_and_computes_its_other_regrets_when_they_are_read(machine, limit, moment):
    problem, features, observed = projects(400)
    machine.ctrl_c_at, test = moment, (features[200:], observed[200:])
    table = spo.compare(problem, features[:200], observed[:200], test=test, time_limit=limit)
    assert machine.seconds <= min(1.1 * limit, moment) + 2
    solves = machine.solves
    assert "?" in repr(table)
    assert machine.solves == solves
    assert table["exact"].status == ("time_limit" if moment > limit else "interrupted")
    for name, result in table.results.items():
        assert table[name].train_regret == pytest.approx(regret_of(result.predictor, features[:200], observed[:200]))
        assert table[name].test_regret == pytest.approx(regret_of(result.predictor, *test))


@pytest.mark.parametrize("limit", [1, 5, 30])
def test_the_estimator_ends_on_time(machine, limit):
    problem, features, observed = projects()
    fitted = spo.SPORegressor(problem, time_limit=limit).fit(features, observed)
    assert machine.seconds <= 1.1 * limit + 2
    assert regret_of(fitted, features, observed) <= 1.2 * least_squares_regret(features, observed)


def test_the_message_says_what_would_help_where_least_squares_is_not_beaten():
    """With a constant feature, every predictor makes one choice for both samples, and the mean is the best guide."""
    features, observed = np.ones((2, 1)), np.array([[1.0, 2, 9], [4, 2, 9]])
    m = choice()
    problem = spo.Problem(m, cost=m.price)
    for result in (spo.fit(problem, features, observed), spo.solve(exact(choice(), features, observed))):
        assert result.regret == pytest.approx(0.5)
        assert "no better than least squares" in result.message
        assert "more telling features" in result.message
    assert "Raise time_limit" in spo.fit(*projects(20), time_limit=0).message
    assert not spo.fit(problem, np.eye(2), observed).message


def many_rows():
    m, rng = choice(), np.random.default_rng(0)
    m.mix = pyo.Var(range(2), bounds=(0, 1))
    m.many = pyo.Constraint(range(1, 40), rule=lambda m, k: k * m.mix[0] + (40 - k) * m.mix[1] <= 30)
    return spo.Problem(m, cost=m.price), rng.normal(size=(10, 2)), rng.uniform(size=(10, 3))


def simulate_choosing(monkeypatch, simulated, activity):
    monkeypatch.setattr(presolve, "activity", activity)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=simulated.monotonic))
    monkeypatch.setattr(budget, "exclude_seconds", lambda seconds: None)


def test_simplifying_a_large_model_stops_on_time_and_is_not_begun_again_with_less(monkeypatch):
    simulated, activity, moments = Machine(0.0), presolve.activity, []

    def slowly(terms, variables):
        simulated.seconds += 0.5
        moments.append(simulated.seconds)
        return activity(terms, variables)

    problem, features, observed = many_rows()
    simulate_choosing(monkeypatch, simulated, slowly)
    table = spo.compare(problem, features, observed, methods=["two-stage"], time_limit=10)
    assert table.results["two-stage"].route == "oracle"
    assert 0 < max(moments) <= 5 + 1.5
    assert spo.fit(problem, features, observed, method="two-stage", time_limit=1000).route != "oracle"


@pytest.mark.parametrize("options", OPTIONS[:1] + OPTIONS[2:], ids=str)
def test_ctrl_c_while_a_route_is_chosen_leaves_the_oracle_to_stand_in(monkeypatch, options):
    simulated, activity = Machine(0.0), presolve.activity
    problem, features, observed = many_rows()

    def slowly(terms, variables):
        simulated.seconds += 0.2
        if simulated.seconds >= simulated.ctrl_c_at:
            simulated.ctrl_c_at = np.inf
            raise KeyboardInterrupt
        return activity(terms, variables)

    simulate_choosing(monkeypatch, simulated, slowly)
    simulated.ctrl_c_at = 3
    result = spo.fit(problem, features, observed, time_limit=600, **options)
    assert (result.status, result.route) == ("interrupted", "oracle")
    assert simulated.seconds <= 3 + 2
