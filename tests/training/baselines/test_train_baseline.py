"""What every method promises."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.training.baselines.adam import Adam

SMOOTHED = ["qptl", "intopt"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("grid", {}),
        ("grid", {"route": "diagram", "shared": True, "intercept": "per_cost"}),
        ("grid", {"route": "oracle", "intercept": False, "count": 10}),
        ("mixed", {"shared": True}),
        ("given", {"route": "table"}),
    ],
)
@pytest.mark.parametrize("method", SMOOTHED)
def test_it_silently_improves_on_least_squares(make, method, kind, options, capfd, recwarn):
    case = make(kind, **options)
    assert case.regret(case.train(method)) < case.regret(case.train("two-stage"))
    assert capfd.readouterr() == ("", "")
    assert not recwarn


@pytest.mark.parametrize("method", ["two-stage", "spo+", *SMOOTHED])
def test_limits_hold_exactly_even_for_a_start_outside_them(make, method):
    case, lower, upper = make(), np.full(24, -0.1), np.r_[-0.1, np.full(22, 0.3), np.inf]
    coef = case.train(method, limits=(lower, upper), start=case.train("spo+"))[:24]
    assert (lower <= coef).all()
    assert (coef <= upper).all()


@pytest.mark.parametrize("ridge", [0.0, 0.1])
@pytest.mark.parametrize("method", ["two-stage", "spo+", *SMOOTHED])
def test_units_do_not_matter(make, method, ridge):
    case = make()
    scaled = case.changed(features=case.layout.features * [2.0**20, 2.0**-9], observed=case.samples.observed / 2**20)
    regret = case.regret(case.train(method, ridge=ridge))
    assert scaled.regret(scaled.train(method, ridge=ridge)) * 2**20 == pytest.approx(regret)


@pytest.mark.parametrize("method", ["two-stage", "spo+", *SMOOTHED])
def test_a_seed_fixes_the_result(make, method):
    case = make(count=40)
    assert np.array_equal(case.train(method, seed=3), case.train(method, seed=3))


@pytest.mark.parametrize("method", ["two-stage", "spo+", *SMOOTHED])
def test_samples_without_a_share_do_not_count(make, method):
    case = make().changed(importance=np.arange(24.0) % 2)
    spoiled = case.changed(observed=case.samples.observed * np.where(case.samples.shares > 0, 1, -5)[:, None])
    assert case.regret(spoiled.train(method)) == pytest.approx(case.regret(case.train(method)))


@pytest.mark.parametrize("method", SMOOTHED)
def test_the_result_is_no_worse_than_the_start(make, method):
    case = make()
    start = case.train("qptl", seed=1)
    assert case.regret(case.train(method, start=start)) <= case.regret(start)


@pytest.mark.parametrize("method", ["two-stage", "spo+", *SMOOTHED])
def test_without_time_it_returns_least_squares(make, method):
    case = make()
    assert np.array_equal(case.train(method, Budget(0.0)), case.train("two-stage"))


@pytest.mark.parametrize("method", ["spo+", *SMOOTHED])
def test_ctrl_c_returns_the_best_so_far(make, method, monkeypatch):
    case, epoch, epochs = make(), Adam.epoch, iter(range(3 if method == "spo+" else 40))

    def interrupted(*arguments):
        if next(epochs, None) is None:
            raise KeyboardInterrupt
        epoch(*arguments)

    monkeypatch.setattr(Adam, "epoch", interrupted)
    measure = case.loss if method == "spo+" else case.regret
    assert measure(case.train(method)) < measure(case.train("two-stage"))


@pytest.mark.parametrize("upper", [0, 1], ids=["nothing to decide", "no constraints"])
@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize("method", ["two-stage", "spo+", *SMOOTHED])
def test_degenerate_problems(method, count, upper):
    m = pyo.ConcreteModel()
    m.cost = pyo.Param(mutable=True)
    m.x = pyo.Var(bounds=(0, upper))
    m.total = pyo.Objective(expr=m.cost * m.x)
    problem, rng = spo.Problem(m, cost=m.cost), np.random.default_rng(0)
    assert np.isfinite(spo.fit(problem, np.ones((count, 1)), rng.normal(size=(count, 1)), method=method).predictor.coef)


@pytest.mark.parametrize("method", SMOOTHED)
def test_a_model_too_large_for_dense_systems_is_refused(method):
    m = spo.library.classification(4000)
    costs = np.random.default_rng(0).normal(size=(2, 4000))
    with pytest.raises(TooLargeError, match=r"4001 variables and constraints.*Use method='spo\+'"):
        spo.fit(spo.Problem(m, cost=m.cost), np.zeros((2, 0)), costs, method=method)
