"""The smoothed solutions of QPTL and IntOpt, and their gradients."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

from pyomo_spo.core.budget import Budget
from pyomo_spo.training.baselines import intopt, qptl
from pyomo_spo.training.baselines.relaxation import Relaxation, Relaxations, stack
from pyomo_spo.training.baselines.scaling import Scaling
from pyomo_spo.training.baselines.standard_form import standard_form
from pyomo_spo.training.baselines.surrogate import Surrogate

KINDS = ["grid", "mixed", "given"]
ACCURACY = 1e-11


def projection(batch, objectives, tau):
    return qptl.solve(batch, objectives, tau, Budget())[0]


def interior(batch, objectives, threshold, accuracy=ACCURACY):
    primal = intopt.solve(batch, objectives, threshold, Budget(), accuracy)[0]
    return primal[:, :-1] / primal[:, -1:]


def check_gradient(case, reform, solution, gradient):
    """Compare with central differences along random directions, from the weights through to the mean true value."""
    scaling, rows = Scaling.of(case), np.arange(len(case.samples))
    task = Surrogate.of(case.decider, scaling, 0.0, epochs=1)
    relaxations, point = Relaxations(task, reform, Budget()), scaling.point(case.train("two-stage"))

    def value(at):
        values = []

        def record(batch, predicted, true):
            values.append((true * solution(batch, predicted)).sum())
            return np.zeros(true.shape)

        relaxations.slopes(record, scaling.predict(at, rows), rows)
        return task.unit * sum(values)

    slope = scaling.pullback(relaxations.slopes(gradient, scaling.predict(point, rows), rows), rows)
    assert abs(slope).max() > 1e-3
    for step in 1e-6 * np.random.default_rng(0).normal(size=(3, len(point))):
        assert slope @ step == pytest.approx((value(point + step) - value(point - step)) / 2, rel=1e-4)


@pytest.mark.parametrize("tau", [0.3, 1.0])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_of_qptl(make, kind, shared, tau):
    gradient = partial(qptl.gradient, tau=tau, budget=Budget())
    check_gradient(make(kind, shared=shared), lambda same: same, partial(projection, tau=tau), gradient)


@pytest.mark.parametrize("threshold", [0.1, 0.01])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_of_intopt(make, kind, shared, threshold):
    gradient = partial(intopt.gradient, threshold=threshold, damping=0.0, budget=Budget(), accuracy=ACCURACY)
    check_gradient(make(kind, shared=shared), standard_form, partial(interior, threshold=threshold), gradient)


@pytest.mark.parametrize(
    ("reform", "solution"),
    [
        (lambda same: same, partial(projection, tau=1e5)),
        (standard_form, partial(interior, threshold=1e-8, accuracy=0.1)),
    ],
    ids=["qptl", "intopt"],
)
@pytest.mark.parametrize("kind", ["grid", "mixed"])
def test_without_smoothing_they_solve_the_relaxation(make, kind, reform, solution):
    case = make(kind)
    arrays, costs = case.decider.matrices(0), case.samples.observed[:6]
    form = reform(Relaxation.of(arrays, np.linspace(1, 2, len(arrays.known)), 1.0))
    ours = solution(stack([form]), costs @ form.usage + form.known) @ form.usage.T
    rows = LinearConstraint(arrays.rows.toarray(), *arrays.row_bounds)
    exact = np.array([milp(c @ arrays.usage + arrays.known, constraints=rows, bounds=arrays.bounds).x for c in costs])
    # The forms drop constants, so only differences between solutions compare.
    assert ours - ours[0] == pytest.approx((exact - exact[0]) @ arrays.usage.T, abs=1e-3)
