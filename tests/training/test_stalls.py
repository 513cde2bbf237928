"""Time may run out at any moment, as when a machine is busy or sleeps. A call then still ends with a true result."""

import sys
import time
import traceback
from itertools import islice, product
from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of
from helpers import choice, exact, history

import pyomo_spo as spo

FEATURES, OBSERVED = history(8)


class Stalling:
    """A clock that gains 20 ms with each reading, and an hour with reading number `moment`."""

    def __init__(self):
        self.seconds, self.readings, self.moment, self.first_readings = time.monotonic(), 0, 0, {}

    def __call__(self):
        self.readings += 1
        self.seconds += 3600 if self.readings == self.moment else 0.02
        callers = islice(traceback.walk_stack(sys._getframe()), 6)
        self.first_readings.setdefault(tuple((frame.f_code, line) for frame, line in callers), self.readings)
        return self.seconds


def by_fit(model, params, given, **options):
    problem = spo.Problem(model, cost=model.price, given=params)
    return spo.fit(problem, FEATURES, OBSERVED, given=given, time_limit=5, **options)


def by_baseline(model, params, given):
    return by_fit(model, params, given, method="spo+")


def by_comparison(model, params, given):
    problem = spo.Problem(model, cost=model.price, given=params)
    table = spo.compare(problem, FEATURES, OBSERVED, given=given, methods=["two-stage", "exact"], time_limit=5)
    return table.results["exact"]


def by_transformation(model, params, given):
    result = spo.solve(exact(model, FEATURES, OBSERVED, given=given), time_limit=5)
    return SimpleNamespace(
        predictor=result.blocks["spo"].predictor, regret=result.regret, lower_bound=result.regret_bound
    )


def by_estimator(model, params, given):
    problem = spo.Problem(model, cost=model.price, given=params)
    return spo.SPORegressor(problem, cv=2, time_limit=5).fit(FEATURES, OBSERVED, given=given)


def stalled_runs(monkeypatch, train, fees):
    """What `train` returns for a stall at each place that reads the clock."""
    model, stalling = choice(), Stalling()
    if fees is not None:
        model.fee, model.paid = pyo.Param(mutable=True, initialize=0), pyo.Var(bounds=(0, 1))
        model.due = pyo.Constraint(expr=model.paid == model.fee)
    arguments = (model, None, None) if fees is None else (model, [model.fee], {"fee": np.resize(fees, len(FEATURES))})
    monkeypatch.setattr(time, "monotonic", stalling)
    monkeypatch.setattr("pyomo_spo.core.budget.exclude_seconds", lambda seconds: None)
    train(*arguments)
    for moment in list(stalling.first_readings.values()):
        stalling.readings, stalling.moment = 0, moment
        found = train(*arguments)
        stalling.moment = 0
        yield found


def regret_of(predicted):
    return np.mean(list(map(choice_of(3).regret, predicted, OBSERVED)))


FEES = [None, [0.5]]


@pytest.mark.parametrize(
    ("train", "fees"), [*product([by_fit, by_baseline, by_comparison, by_transformation], FEES), (by_fit, [0.25, 0.5])]
)
def test_a_stall_leaves_a_predictor_with_its_true_regret(monkeypatch, train, fees):
    results = list(stalled_runs(monkeypatch, train, fees))
    assert len(results) >= 10
    for result in results:
        assert result.regret == pytest.approx(regret_of(np.asarray(result.predictor.predict(FEATURES))))
    assert max(result.lower_bound for result in results) <= min(result.regret for result in results) + 1e-9


@pytest.mark.parametrize("fees", FEES, ids=str)
def test_a_stall_leaves_the_estimator_least_squares_at_worst(monkeypatch, fees):
    inputs = np.column_stack([FEATURES, np.ones(len(FEATURES))])
    plain = regret_of(inputs @ np.linalg.lstsq(inputs, OBSERVED, rcond=None)[0])
    fitted = [own for own in stalled_runs(monkeypatch, by_estimator, fees) if own.shares_ == {"least squares": 1}]
    assert len(fitted) >= 10
    assert [regret_of(own.predict(FEATURES)) for own in fitted] == pytest.approx([plain] * len(fitted))
