"""Dense linear algebra that outlasts the time limit is left behind."""

import threading

import daqp
import numpy as np
import pytest

import pyomo_spo as spo
from pyomo_spo.core import budget
from pyomo_spo.training.baselines import dense_steps


@pytest.fixture
def grid():
    """Large enough for a step to be run in a thread."""
    m = spo.library.grid_shortest_path(25)
    return spo.Problem(m, cost=m.cost), *spo.library.grid_data(3, size=25, degree=6, noise=0.5, features=1)[:2]


@pytest.mark.parametrize(
    ("method", "module", "name"),
    [
        ("intopt", np.linalg, "qr"),
        ("intopt", np.linalg, "solve"),
        ("qptl", np.linalg, "solve"),
        ("qptl", daqp, "solve"),
    ],
)
def test_training_returns_while_a_long_step_is_still_under_way(grid, monkeypatch, method, module, name):
    problem, features, observed = grid
    original, returned, events = getattr(module, name), threading.Event(), []

    def endless(*arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            events.append("begun")
            budget.exclude_seconds(-600.0)
            returned.wait(60)
            events.append("ended")
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, endless)
    result = spo.fit(problem, features, observed, method=method, time_limit=600)
    assert events == ["begun"]
    budget.exclude_seconds(600.0)
    returned.set()
    assert result.regret == pytest.approx(problem.regret(result.predictor.predict(features), observed).mean())


def test_a_long_step_gives_its_result_and_keeps_the_callers_handling_of_overflow():
    with np.errstate(over="raise"):
        assert dense_steps.dense_step(lambda: np.float64(3) * 2, 10_000, budget.Budget()) == 6
        with pytest.raises(FloatingPointError):
            dense_steps.dense_step(lambda: np.float64(1e300) * 1e300, 10_000, budget.Budget())
