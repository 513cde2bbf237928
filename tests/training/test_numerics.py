"""The certificate and the smoothed gradient, each against an independent computation."""

from fractions import Fraction

import numpy as np
import pytest
from helpers import switch, task_of
from training.small_cases import Case

import pyomo_spo as spo
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.proof.conflicts.certificate import Certifier, exact_multipliers
from pyomo_spo.training.proof.conflicts.literals import Literals


def conflicts(features, choices):
    """Whether it is certified that no affine function of ``features`` makes these choices between two decisions."""
    model = switch()
    problem = spo.Problem(model, cost=model.c)
    task = task_of(problem, features, np.ones((len(choices), 1)))
    certifier = Certifier(Literals(Instance.of(task.table, task)))
    rows = np.array([range(len(choices)), choices, 1 - np.array(choices)])
    return certifier.certify(rows, np.zeros(0, dtype=int)) is not None


@pytest.mark.parametrize("distance", [1, 1e-5, 1e-10, 1e-13])
def test_the_certificate_tells_conflicts_from_near_misses(distance):
    assert conflicts([0, 1, 1 + distance], [0, 1, 0])
    assert not conflicts([0, 1, 1 + distance], [0, 0, 1])
    assert not conflicts([1, 1 + distance], [0, 1])
    assert conflicts([[0, 0], [1, 1], [2, 2], [5, 0]], [0, 1, 0, 0])
    assert not conflicts([[0, 0], [1, 1 + distance], [2, 2]], [0, 1, 0])


def test_exact_multipliers_sum_the_rows_to_zero():
    rng = np.random.default_rng(0)
    for size in range(1, 7):
        rows = rng.integers(-9, 10, (size, size)).astype(object) * Fraction(1, 7)
        last = -rng.integers(1, 5, size) @ rows
        multipliers = exact_multipliers([*rows, last])
        assert min(multipliers) > 0 and not (np.array(multipliers) @ np.vstack([rows, last])).any()
        assert exact_multipliers([*rows, -last]) is None


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("seed", [9, 19, 28, 37, 41, 45])
def test_the_smoothed_gradient_matches_finite_differences(seed, bounded):
    smoothed = Case.random(seed, bounded=bounded).instance().smoothed()
    position = abs(np.random.default_rng(seed).normal(size=smoothed.space.size))
    # The value is in single precision, so the step is large.
    steps = 5e-3 * np.eye(len(position))
    slopes = [(smoothed.evaluate(position + h, 0.7)[0] - smoothed.evaluate(position - h, 0.7)[0]) / 1e-2 for h in steps]
    assert smoothed.evaluate(position, 0.7)[1] == pytest.approx(slopes, rel=1e-2, abs=1e-3)
