"""Walking through a model without making its training blocks write their rows. See ``gdp/lower_level.py``."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_left_unwritten: ContextVar[bool] = ContextVar("left unwritten", default=False)

is_left_unwritten = _left_unwritten.get


@contextmanager
def left_unwritten() -> Iterator[None]:
    """Within the block, a lower level that is not written yet looks empty."""
    token = _left_unwritten.set(True)
    try:
        yield
    finally:
        _left_unwritten.reset(token)
