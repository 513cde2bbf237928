"""Rounds of work in other processes, through joblib.

Rounds are synchronous and counted in work, so the result does not depend on which process is quicker.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.run import Errand, Run
from pyomo_spo.training.search.annealing import LateAnnealing
from pyomo_spo.training.search.walk import Walking


def _search(instance: Instance, point: Array, seed: int, work: float, seconds: float) -> Array:
    run = Run(instance, [point], (LateAnnealing, Walking), 0.0, seed, Budget(seconds))
    while work > 0 and run.budget.left and not run.done:
        work -= run.step()
    return run.incumbent.point


def _errands(run: Run, count: int, work: float, seconds: float) -> Iterator[Errand]:
    """The helpers search as far as the search's share of all cores goes, and the others prove if they can."""

    def settle(point: Array | None) -> None:
        if point is not None:
            run.incumbent.offer(point)

    searchers, leader = round(run.search_share() * (count + 1)), run.leader()
    run.searched_elsewhere = False
    for number in range(count):
        errand = None if number < searchers or leader is None else leader.lend(work, seconds, count - number)
        if errand is None:
            run.searched_elsewhere, seed = run.bound > 0.3 * run.regret, int(run.search_random.integers(2**32))
            errand = Errand(_search, (run.instance, run.incumbent.point, seed, work, seconds), settle)
        yield errand


def _started(errands: Sequence[Errand], helpers: int) -> Generator[Any, None, None]:
    """The results of ``errands``, which run while the caller goes on."""
    import joblib

    # Kernels write to their arrays, so those must not come as files that are mapped for reading.
    make = partial(joblib.Parallel, helpers + 1, return_as="generator", max_nbytes=None)
    try:
        parallel = make()
    except ValueError:
        # joblib refuses a back end that would make the caller wait, as "multiprocessing" does.
        parallel = make(backend="loky")
    return parallel([joblib.delayed(errand.function)(*errand.arguments) for errand in errands])


@contextmanager
def helped(runs: Sequence[Run], helpers: int, work: float, seconds: float) -> Iterator[None]:
    """During the block, each of the ``helpers`` does so much ``work`` on one of the ``runs``, within ``seconds``."""
    errands, results = list[Errand](), None
    try:
        for number, run in enumerate(runs[:helpers]):
            errands += _errands(run, len(range(number, helpers, len(runs))), work, seconds)
        results = _started(errands, helpers)
        yield
        for result in results:
            errands.pop(0).settle(result)
    except BaseException as error:
        if results is not None:
            # This stops the helpers and raises again. Closing the generator would also warn of their unused results.
            results.throw(error)
        raise
    finally:
        for errand in errands:
            errand.settle(None)
