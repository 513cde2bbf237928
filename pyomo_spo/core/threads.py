"""Threads: those of ``n_jobs``, and one for BLAS, whose matrices are too small here to gain from more."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from pyomo_spo.core.budget import enforced, enforcing, now

T = TypeVar("T")
_lock, _limit, _inside = threading.Lock(), ExitStack(), 0


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def thread_count(n_jobs: int) -> int:
    """How many threads or processes ``n_jobs`` asks for, as joblib counts them."""
    if n_jobs == 1:
        return 1
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))


def in_threads(calls: Sequence[Callable[[], T]], n_jobs: int) -> list[T]:
    """The results of ``calls``, each within the enforced budget. If one fails, the others stop at their next check."""
    if (count := min(thread_count(n_jobs), len(calls))) <= 1:
        return [call() for call in calls]
    budget = replace(enforced(), cancellation=replace(enforced().cancellation))

    def within_budget(call: Callable[[], T]) -> T:
        with enforcing(budget):
            return call()

    pool = ThreadPoolExecutor(count)
    try:
        return list(pool.map(within_budget, calls))
    finally:
        budget.cancellation.deadline = now()
        pool.shutdown(wait=False, cancel_futures=True)


def as_they_come(calls: Iterable[Any], n_jobs: int | None, **options: Any) -> Generator[Any, None, None]:
    """The results of joblib's delayed ``calls``, in their order. They run while the caller goes on."""
    import joblib

    try:
        parallel = joblib.Parallel(n_jobs, return_as="generator", **options)
    except ValueError:
        # joblib refuses a back end that would make the caller wait, as "multiprocessing" does.
        parallel = joblib.Parallel(n_jobs, return_as="generator", backend="loky", **options)
    return parallel(calls)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS for the length of a ``with`` block. The limit is the process's, so the last to leave lifts it."""
    global _inside
    with _lock:
        if not _inside:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _limit.close()
