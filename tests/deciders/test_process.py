"""A Problem beside the rest of the user's process: threads, and other users of HiGHS."""

from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pyomo_spo as spo
from pyomo_spo.core.threads import one_thread
from pyomo_spo.lp.highs import LinearModel


@pytest.mark.parametrize("route", ["table", "diagram", "oracle"])
def test_threads_can_share_a_problem(route):
    m, rng = spo.library.grid_shortest_path(4), np.random.default_rng(0)
    shared, alone = (spo.Problem(m, cost=m.cost, route=route) for _ in range(2))

    def answers(problem, costs):
        return np.c_[problem.decide(costs), problem.regret(costs.round(), costs), problem.optimal_value(costs)]

    batches = rng.uniform(1, 4, (8, 60, 24))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda costs: answers(shared, costs), batches))
    assert np.allclose(together, [answers(alone, costs) for costs in batches])


def test_threads_can_train_on_one_problem():
    m, data = spo.library.grid_shortest_path(3), spo.library.grid_data(15, degree=4, noise=0.25)
    problem = spo.Problem(m, cost=m.cost)
    with ThreadPoolExecutor(3) as pool:
        regrets = list(pool.map(lambda _: spo.fit(problem, data.features, data.observed).regret, range(3)))
    assert regrets == pytest.approx([spo.fit(problem, data.features, data.observed).regret] * 3)


def test_limits_that_overlap_leave_blas_as_it_was():
    with threadpool_limits(2, "blas"):
        before, first, second = threadpool_info(), one_thread(), one_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
        second.__exit__(None, None, None)
        assert threadpool_info() == before


def test_the_users_highs_may_ask_for_any_threads_before_and_after():
    def own_solve(threads):
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", threads)
        highs.addVar(0, 1)
        return highs.run()

    def in_turn():
        m = spo.library.battery()
        for threads in (4, 4, 3):
            yield spo.Problem(m, cost=m.price, route="oracle").optimal_value([0.0] * 24), own_solve(threads)

    # The scheduler belongs to the thread, so this one leaves the other tests alone.
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(list, in_turn()).result() == [(0, highspy.HighsStatus.kOk)] * 3


def test_ctrl_c_in_the_middle_of_a_solve_leaves_the_problem_right(monkeypatch, only_highs):
    m = spo.library.battery()
    problem, prices = spo.Problem(m, cost=m.price, route="oracle"), np.random.default_rng(0).integers(1, 4, (2, 24))
    set_bounds = LinearModel.set_bounds

    def interrupted(self, lower, upper, columns):
        set_bounds(self, lower, upper, columns)
        if len(columns):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LinearModel, "set_bounds", interrupted)
        problem.regret(prices[0], prices[1])
    assert problem.optimal_value(-prices) == pytest.approx(spo.Problem(m, cost=m.price).optimal_value(-prices))
