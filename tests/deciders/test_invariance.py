"""Changes of units, penalties, Ms, offsets and orders that cannot alter the answer, on random small programs."""

import invariance_unbounded
import numpy as np
import pytest
from brute_force import designs
from invariance import CHANGES, draw, faults

import pyomo_spo as spo

pytestmark = pytest.mark.filterwarnings("error")

HARD = [84, 492, 11352, 11568, 13280, 14807, 14830, 30075, 33182, 33330, 41368, 100349, 100700, 701964]
# Branch and bound meets a node whose bound is blurred by a huge cost.
PENALTY_IN_THE_BASIS = [201238, 203102, 203388, 203765]
# HiGHS's point on the untouched program gains from rounding alone, which must raise no alarm.
ROUNDING_IN_A_SLACK = [300404, 300874, 301057, 301202]


@pytest.mark.parametrize("seed", [*range(60), *HARD, *PENALTY_IN_THE_BASIS, *ROUNDING_IN_A_SLACK])
def test_every_route_agrees_with_enumeration(seed):
    assert faults(seed) == []


@pytest.mark.parametrize("seed", range(100, 125))
def test_all_changes_at_once(seed):
    assert faults(seed, CHANGES) == []


# The values of one sample lie over twelve digits apart in these.
FAR_APART = [262, 730, 1263, 1467]
# An equation is written as two inequalities, whose numbers rounding has tilted against each other.
TILTED = [401136]


@pytest.mark.parametrize("seed", [*range(80), *FAR_APART, *TILTED])
def test_unbounded_variables_beside_integers_agree_with_enumeration(seed):
    assert invariance_unbounded.faults(seed) == []


@pytest.mark.parametrize("seed", range(200, 220))
def test_fit_proves_the_optimum_of_the_plain_program(seed):
    written, count = draw(seed, CHANGES), 4
    costs = len(written.plain.usage)
    features, observed = written.rng.integers(-3, 4, (count, 1)), written.rng.integers(-9, 10, (count, costs))
    least = written.plain.judge().least_regret(designs(features, costs, True), observed)
    problem, table, data = written.problem(), written.table(observed), written.data(count)
    result = spo.fit(problem, features, table, gap=0, **data)
    assert result.status == "optimal"
    assert result.regret == pytest.approx(least, abs=1e-7)
    assert np.mean(problem.regret(result.predictor.predict(features), table, **data)) == pytest.approx(least, abs=1e-7)
