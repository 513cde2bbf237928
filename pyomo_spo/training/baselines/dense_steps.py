"""Steps of dense linear algebra. They cannot be cancelled, so a long one is left behind when time is up."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from pyomo_spo.core.budget import Budget, enforced

T = TypeVar("T")

# With up to this many variables and rows, a step takes a fraction of a second.
_QUICK = 600
_POLL_SECONDS = 0.05


def dense_step(step: Callable[[], T], size: int, budget: Budget) -> T:
    """The result of ``step``, on matrices of order ``size``, or OutOfTime. ``step`` must change nothing."""
    budget.check()
    if size <= _QUICK:
        return step()
    enforced().check()
    pool = ThreadPoolExecutor(1)
    running = pool.submit(np.errstate(**np.geterr())(step))
    pool.shutdown(wait=False)
    while not running.done():
        wait([running], _POLL_SECONDS)
        budget.check()
        enforced().check()
    return running.result()
