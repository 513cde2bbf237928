"""Rounds of search in other processes, through joblib, which leave this process to the proof.

Rounds are synchronous and counted in work, so the result does not depend on which process is quicker.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.threads import as_they_come
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.run import Run
from pyomo_spo.training.search.annealing import LateAnnealing
from pyomo_spo.training.search.walk import Walking

# Below this share of the regret, the bound is too far off for a process of its own.
_WORTH_PROVING = 0.3


def _search(instance: Instance, point: Array, seed: int, work: float, seconds: float) -> Array:
    run = Run(instance, [point], (LateAnnealing, Walking), 0.0, seed, Budget(seconds))
    while work > 0 and run.budget.left and not run.done:
        work -= run.step()
    return run.incumbent.point


@contextmanager
def in_parallel(runs: Sequence[Run], processes: int, work: float, seconds: float) -> Iterator[None]:
    """During the block, each of the ``processes`` does so much ``work`` on one of the ``runs``, within ``seconds``."""
    import joblib

    helped, calls = [runs[number % len(runs)] for number in range(processes)], []
    for run in helped:
        run.searched_elsewhere = run.bound > _WORTH_PROVING * run.regret
        seed = int(run.search_random.integers(2**32))
        calls.append(joblib.delayed(_search)(run.instance, run.incumbent.point, seed, work, seconds))
    # Kernels write to their arrays, so those must not come as files that are mapped for reading.
    points = as_they_come(calls, processes + 1, max_nbytes=None)
    try:
        yield
        for point, run in zip(points, helped, strict=True):
            run.incumbent.offer(point)
    except BaseException as error:
        # This stops the processes and raises again. Closing the generator would also warn of their unused results.
        points.throw(error)
        raise
