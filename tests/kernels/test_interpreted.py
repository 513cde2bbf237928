"""A kernel gives the same bits as plain Python and compiled, so no result depends on which of them ran."""

import copy
import math
import time
from collections import Counter

import numpy as np
import pytest

import pyomo_spo as spo
from pyomo_spo import kernels, precompile
from pyomo_spo.kernels import running
from pyomo_spo.kernels.running import Interpreter, Kernel, kernel, patience


def numbers(value):
    """Each plain array or number within ``value``."""
    if isinstance(value, tuple):
        return [each for part in value for each in numbers(part)]
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [value[name] for name in value.dtype.names]
    return [value]


@pytest.fixture
def compared(monkeypatch):
    """Calls of a kernel also run as plain Python, as long as that is quick. Counts those, by kernel and variant."""
    counts, seconds, call = Counter(), Counter(), Kernel.__call__

    def both(self, *arguments):
        key, plain = (self.__name__, *(argument is None for argument in arguments)), None
        if seconds[key] < 0.5:
            copies, begun = copy.deepcopy(arguments), time.perf_counter()
            try:
                plain = Interpreter().run(self.function, copies, 10 if not counts[key] else 1), copies
            except running._TooSlow:
                plain = None
            seconds[key] += time.perf_counter() - begun
        with patience(0.0):
            result = call(self, *arguments)
        if plain is not None:
            counts[key] += 1
            for ours, theirs in zip(numbers(plain), numbers((result, arguments)), strict=True):
                np.testing.assert_array_equal(ours, theirs, err_msg=self.__name__)
        return result

    monkeypatch.setattr(Kernel, "__call__", both)
    return counts, seconds


def test_the_jobs_that_precompile_use_every_kernel_and_agree_to_the_bit(compared):
    counts, seconds = compared
    for _, problem, features, observed in precompile.small_jobs():
        seconds.clear()
        precompile.run(problem, features, observed)
    assert {key[0] for key in counts} == set(kernels.__all__)
    assert sum(key[0] == "solve_samples" for key in counts) == 3


@pytest.mark.parametrize("route", ["diagram", "selection", "oracle"])
def test_ties_are_broken_alike(compared, route):
    model = spo.library.classification(4) if route == "selection" else spo.library.knapsack([3, 5, 7, 4, 6], 12)
    cost = model.cost if route == "selection" else model.value
    problem = spo.Problem(model, cost=cost, route=route)
    predicted, observed = np.random.default_rng(0).integers(1, 3, (2, 6, len(cost))).astype(float)
    problem.regret(predicted, observed)
    problem.decide(predicted)
    assert sum(compared[0].values()) >= 3


def count_up(values, steps):
    for _ in range(steps):
        for i in range(len(values)):
            values[i] += 1.0
    return values[0] / steps


@pytest.fixture
def counting(monkeypatch):
    """A kernel whose compiled form is its function, and the list of the times that this was asked for."""
    loads = []

    def load(function, arguments, *, may_compile):
        loads.append(may_compile)
        return function if may_compile else None

    monkeypatch.setattr(running, "_load", load)
    monkeypatch.setattr(running, "interpreter", Interpreter())
    return kernel(count_up), loads


def test_a_small_job_needs_neither_the_cache_nor_the_compiler(counting):
    counter, loads = counting
    with patience(math.inf):
        assert counter(np.zeros(2), 3) == 1.0
    assert not loads


def test_a_call_that_takes_too_long_is_undone_and_made_again(counting):
    (counter, loads), values = counting, np.zeros(3)
    with patience(1e-3):
        counter(values, 100_000)
    assert values.tolist() == [100_000] * 3
    assert loads == [False, True]


def test_announced_work_is_compiled_at_once(counting):
    counter, loads = counting
    running.interpreter.expect(1.0)
    counter(np.zeros(2), 1)
    assert loads == [False, True]


def test_ctrl_c_leaves_the_arrays_as_they_were(counting):
    def interrupted(values):
        values[0] = 1.0
        raise KeyboardInterrupt

    values = np.zeros(1)
    with pytest.raises(KeyboardInterrupt), patience(math.inf):
        kernel(interrupted)(values)
    assert values[0] == 0
