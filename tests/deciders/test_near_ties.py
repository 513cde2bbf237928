"""Ties within the tolerance, beside decisions that only just miss it."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import SmallProgram
from helpers import choice

import pyomo_spo as spo


@pytest.mark.parametrize("whole", ["", "ab", "abcd"])
@pytest.mark.parametrize(("gap", "regret"), [(0.0, 1.0), (1.5e-12, 1.0), (3e-12, 0.0)])
@pytest.mark.parametrize("miss", [4e-12, 2e-9, 1e-7])
def test_a_near_miss_does_not_hide_a_tie(whole, gap, regret, miss):
    m = choice("abcd")
    for label in whole:
        m.x[label].domain = pyo.Binary
    problem = spo.Problem(m, cost=m.price, route="oracle")
    assert problem.regret([1, 1 + gap, 1 + miss, 2], [0, 1, 200, 0]) == pytest.approx(regret)


@pytest.mark.parametrize("integers", [0, 1, 3])
def test_regret_is_that_of_enumeration(integers):
    rng = np.random.default_rng(integers)
    for _ in range(8):
        program = SmallProgram.random(rng, integers=integers)
        m, judge = program.model(), program.judge()
        exact = rng.integers(-1, 2, (25, 3))
        # Each cost is off by less than a tie, or by far more.
        predicted = exact * (1 + rng.uniform(-1, 1, (25, 3)) * rng.choice([1e-13, 1e-13, 1e-9], (25, 3)))
        observed = rng.integers(-9, 10, (25, 3))
        found = spo.Problem(m, cost=m.c, route="oracle").regret(predicted, observed)
        for guess, truth, regret in zip(predicted, observed, found, strict=True):
            values = judge.values(guess)
            sizes = abs(judge.usage - judge.usage[values.argmin()]) @ abs(guess)
            regrets = judge.values(truth) - judge.values(truth).min()
            surely, perhaps = (values - values.min() <= share * sizes for share in (2e-13, 5e-12))
            assert regrets[surely].max() - 1e-9 <= regret <= regrets[perhaps].max() + 1e-9
