"""One wall clock for a whole call. It stands still while kernels are compiled."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

PROMPTLY = 1.0
"""The seconds that a call may still take after Ctrl-C, or after its limit and a twentieth of that."""

# Choosing a route may take this share of the time, or this many seconds if that is more.
_ROUTE_SHARE, _ROUTE_SECONDS = 0.5, 0.7

_stopped = 0.0


def now() -> float:
    """Seconds since some fixed moment, without those that ``forgive`` was told of."""
    return time.monotonic() - _stopped


def forgive(seconds: float) -> None:
    """Take the last ``seconds`` off every clock."""
    global _stopped
    _stopped += seconds


class OutOfTime(Exception):
    """A step was abandoned because it could not end by the deadline."""


@dataclass(frozen=True)
class Clock:
    """Counts from its creation towards ``limit`` seconds."""

    limit: float = float("inf")
    start: float = field(default_factory=now)
    after_ctrl_c: bool = False
    """Whether this is the little time that Ctrl-C leaves, in which no kernel is compiled."""

    @property
    def elapsed(self) -> float:
        """Seconds so far."""
        return max(0.0, now() - self.start)

    @property
    def left(self) -> float:
        """Seconds to go, never negative."""
        return max(0.0, self.limit - self.elapsed)

    def share(self, fraction: float, at_most: float = float("inf")) -> Clock:
        """A clock for ``fraction`` of the time that is left."""
        return Clock(min(fraction * self.left, at_most))

    def with_grace(self) -> Clock:
        """The clock that a call enforces, which leaves a little room for its last steps."""
        return Clock(1.05 * self.limit + PROMPTLY, self.start)

    def route_deadline(self) -> float:
        """The value of ``time.monotonic()`` by which a route must be chosen."""
        return time.monotonic() + min(max(_ROUTE_SHARE * self.left, _ROUTE_SECONDS), enforced().left)

    def check(self, needed: float = 0.0) -> None:
        """Raise unless more than ``needed`` seconds are left."""
        if self.left <= needed:
            raise OutOfTime


_enforced: ContextVar[Clock | None] = ContextVar("enforced clock", default=None)


def enforced() -> Clock:
    """The clock that long loops check. Outside ``enforcing`` it never runs out."""
    return _enforced.get() or Clock()


@contextmanager
def enforcing(clock: Clock) -> Iterator[None]:
    """Within the block, a pass over the samples or a solver raises OutOfTime once ``clock``, or an outer one, is up."""
    outer = enforced()
    first = min(clock, outer, key=lambda own: own.start + own.limit)
    token = _enforced.set(Clock(first.limit, first.start, clock.after_ctrl_c or outer.after_ctrl_c))
    try:
        yield
    finally:
        _enforced.reset(token)


def route_deadline_now(deadline: float, *, named: bool = False) -> float:
    """A ``route_deadline``, brought forward if Ctrl-C has been pressed since. If none was set, the enforced clock's.

    A route that is ``named``, and so needs no choosing, may take all the time that is left.
    """
    own = enforced()
    if named:
        return time.monotonic() + own.left
    deadline = own.route_deadline() if deadline == float("inf") else deadline
    return min(deadline, time.monotonic() + _ROUTE_SHARE * own.left) if own.after_ctrl_c else deadline


@contextmanager
def holding_ctrl_c() -> Iterator[None]:
    """Ctrl-C takes effect only at the end of the block. It is for a short step that could not be begun again."""
    handler, pressed = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


def is_watched() -> bool:
    """Whether someone is waiting at a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())
