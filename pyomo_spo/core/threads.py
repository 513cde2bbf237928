"""One BLAS thread: the matrices here are small, and on a busy machine threads only wait for each other."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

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
