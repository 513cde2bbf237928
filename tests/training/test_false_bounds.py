"""A bound that the recomputed regret disproves is never passed off as a proof."""

import pytest
from helpers import choice, history

import pyomo_spo as spo
from pyomo_spo.training.run import Run


def test_a_bound_above_the_regret_is_dropped_and_logged(monkeypatch, caplog):
    m, (features, observed) = choice(), history(12)
    problem = spo.Problem(m, cost=m.price)
    honest = spo.fit(problem, features, observed)
    assert honest.status == "optimal"
    assert honest.regret > 0
    monkeypatch.setattr(Run, "bound", property(lambda run: 100.0))
    result = spo.fit(problem, features, observed)
    assert (result.lower_bound, result.restricted_bound) == (0, 0)
    assert not result.status.startswith("optimal")
    assert max(entry.lower_bound for entry in result.history) == 0
    assert "is false and was dropped" in result.message
    assert result.regret == pytest.approx(problem.regret(result.predictor.predict(features), observed).mean())
    assert "passes the recomputed regret" in caplog.text
    caplog.clear()
