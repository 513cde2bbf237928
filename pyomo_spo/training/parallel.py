"""Rounds of work in other processes, through joblib.

Rounds are synchronous and counted in work, so the result does not depend on which process is quicker.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.threads import as_they_come
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.run import Job, Run
from pyomo_spo.training.search.annealing import LateAnnealing
from pyomo_spo.training.search.walk import Walking


def _search(instance: Instance, point: Array, seed: int, work: float, seconds: float) -> Array:
    run = Run(instance, [point], (LateAnnealing, Walking), 0.0, seed, Budget(seconds))
    while work > 0 and run.budget.left and not run.done:
        work -= run.step()
    return run.incumbent.point


def _jobs(run: Run, count: int, work: float, seconds: float) -> Iterator[Job]:
    """The search gets its share of all cores. The other processes prove if they can, and else search too."""

    def collect(point: Array | None) -> None:
        if point is not None:
            run.incumbent.offer(point)

    searchers, leader = round(run.search_share() * (count + 1)), run.leader()
    run.searched_elsewhere = False
    for number in range(count):
        job = None if number < searchers or leader is None else leader.delegate(work, seconds, count - number)
        if job is None:
            run.searched_elsewhere, seed = run.bound > 0.3 * run.regret, int(run.search_random.integers(2**32))
            job = Job(_search, (run.instance, run.incumbent.point, seed, work, seconds), collect)
        yield job


def _started(jobs: Sequence[Job], processes: int) -> Generator[Any, None, None]:
    """The results of ``jobs``, which run while the caller goes on."""
    import joblib

    # Kernels write to their arrays, so those must not come as files that are mapped for reading.
    return as_they_come([joblib.delayed(job.function)(*job.arguments) for job in jobs], processes + 1, max_nbytes=None)


@contextmanager
def in_parallel(runs: Sequence[Run], processes: int, work: float, seconds: float) -> Iterator[None]:
    """During the block, each of the ``processes`` does so much ``work`` on one of the ``runs``, within ``seconds``."""
    jobs, results = list[Job](), None
    try:
        for number, run in enumerate(runs[:processes]):
            jobs += _jobs(run, len(range(number, processes, len(runs))), work, seconds)
        results = _started(jobs, processes)
        yield
        for result in results:
            jobs.pop(0).collect(result)
    except BaseException as error:
        if results is not None:
            # This stops the processes and raises again. Closing the generator would also warn of their unused results.
            results.throw(error)
        raise
    finally:
        for job in jobs:
            job.collect(None)
