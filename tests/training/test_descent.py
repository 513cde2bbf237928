"""How the clock bears on a descent."""

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.training.search.descent import progress


def test_time_that_was_spent_before_a_descent_does_not_hasten_it(steady_clock):
    assert list(progress(4, Budget(100.0, now() - 60))) == [0.25, 0.5, 0.75, 1.0]


def test_a_descent_that_would_run_out_of_time_is_hastened(steady_clock):
    assert 3 <= len(list(progress(1000, Budget(0.1), fewest=3))) < 50
