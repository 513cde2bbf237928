"""One BLAS thread: the matrices here are small, and on a busy machine threads only wait for each other."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS for the length of a ``with`` block."""
    return _controller().limit(limits=1, user_api="blas")
