"""Ties within the tolerance, beside decisions that only just miss it."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import SmallProgram
from helpers import choice

import pyomo_spo as spo


@pytest.mark.parametrize("whole", ["", "ab", "abcd"])
@pytest.mark.parametrize(("gap", "regret"), [(0.0, 1.0), (8e-10, 1.0), (1.5e-9, 0.0)])
@pytest.mark.parametrize("miss", [2e-9, 1e-7])
def test_a_near_miss_does_not_hide_a_tie(whole, gap, regret, miss):
    m = choice("abcd")
    for label in whole:
        m.x[label].domain = pyo.Binary
    problem = spo.Problem(m, cost=m.price, route="oracle")
    assert problem.regret([0, gap, miss, 1], [0, 1, 200, 0]) == pytest.approx(regret)


@pytest.mark.parametrize("integers", [0, 1, 3])
def test_regret_is_never_below_that_of_enumeration(integers):
    rng = np.random.default_rng(integers)
    for _ in range(8):
        program = SmallProgram.random(rng, integers=integers)
        m, usage = program.model(), program.judge().usage.astype(float)
        predicted = rng.integers(-1, 2, (25, 3)) + rng.normal(size=(25, 3)) * 10.0 ** rng.uniform(-10, -8, (25, 3))
        observed = rng.integers(-9, 10, (25, 3))
        guess, truth = (
            costs @ usage.T - (costs @ usage.T).min(axis=1, keepdims=True) for costs in (predicted, observed)
        )
        tied = guess <= 0.99e-9 * guess.max(axis=1, keepdims=True)
        found = spo.Problem(m, cost=m.c, route="oracle").regret(predicted, observed)
        assert (found >= (truth * tied).max(axis=1) - 1e-6).all()
