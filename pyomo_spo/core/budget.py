"""The budget of a call: its seconds, its counted work, and Ctrl-C. Time stands still while kernels are compiled."""

from __future__ import annotations

import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Literal

StopReason = Literal["stalled", "optimal", "infeasible", "unbounded", "time_limit", "interrupted", "error"]
"""Why a method or a solver stopped. "stalled" means that it ended by itself, without a proof."""

GRACE_SECONDS = 1.0
"""What a call may still take after Ctrl-C, or after its limit and a twentieth of that."""

_compiling_seconds = 0.0


def now() -> float:
    """Seconds since some fixed moment, without those spent on compiling."""
    return time.monotonic() - _compiling_seconds


def exclude_seconds(seconds: float) -> None:
    """Take the last ``seconds`` off every budget."""
    global _compiling_seconds
    _compiling_seconds += seconds


class OutOfTime(BaseException):
    """A step was abandoned because it could not end within its budget. Like Ctrl-C, it passes ``except Exception``."""


@dataclass(eq=False)
class Cancellation:
    """Ctrl-C, as all the budgets of one call see it."""

    is_caught: bool = False
    """Whether the call then returns its best result so far. If not, KeyboardInterrupt is raised as usual."""
    deadline: float = math.inf
    """Finite once Ctrl-C has been pressed."""


@dataclass(frozen=True)
class Budget:
    """``limit`` seconds from ``start``, and so many ``work`` units. It shares Ctrl-C with the enforced budget.

    A work unit is about a second on an ordinary machine. Work is counted and not timed, so it is repeatable.
    """

    limit: float = math.inf
    start: float = field(default_factory=now)
    work: float = math.inf
    cancellation: Cancellation = field(default_factory=lambda: enforced().cancellation)

    @classmethod
    def catching_ctrl_c(cls, limit: float) -> Budget:
        """The budget of a call that returns its best result after Ctrl-C. Calls within it see the same Ctrl-C."""
        outer = enforced().cancellation
        return cls(limit, cancellation=outer if outer.is_caught else Cancellation(is_caught=True))

    @property
    def elapsed(self) -> float:
        """Seconds so far."""
        return max(0.0, now() - self.start)

    @property
    def left(self) -> float:
        """Seconds to go, never negative."""
        return max(0.0, min(self.start + self.limit, self.cancellation.deadline) - now())

    @property
    def is_cancelled(self) -> bool:
        """Whether Ctrl-C was pressed. The little time that is then left is for handing over a result."""
        return self.cancellation.deadline < math.inf

    @property
    def is_open(self) -> bool:
        """Whether new work may begin."""
        return self.left > 0 and not self.is_cancelled

    def share(self, fraction: float, at_most: float = math.inf) -> Budget:
        """A budget for ``fraction`` of the time that is left."""
        return replace(self, limit=min(fraction * self.left, at_most), start=now())

    def less(self, seconds: float) -> Budget:
        """A budget that ends so many ``seconds`` sooner."""
        return replace(self, limit=max(self.left - seconds, 0.0), start=now())

    def with_grace(self) -> Budget:
        """The budget that a call enforces, which leaves a little room for its last steps."""
        return replace(self, limit=1.05 * self.limit + GRACE_SECONDS)

    def overtime(self) -> Budget:
        """A budget that only Ctrl-C and the enforced budget end. It is for handing over what was found in this one."""
        return replace(self, limit=math.inf)

    def check(self, needed: float = 0.0) -> None:
        """Raise OutOfTime unless more than ``needed`` seconds are left."""
        if self.left <= needed:
            raise OutOfTime

    def cancel(self) -> None:
        """Take note of Ctrl-C, or raise it if this call does not catch it."""
        if not self.cancellation.is_caught:
            raise KeyboardInterrupt
        self.cancellation.deadline = min(self.cancellation.deadline, now() + GRACE_SECONDS)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Enforce this budget on a block. Running out of time ends only the block, as does a Ctrl-C that is caught."""
        try:
            with enforcing(self):
                yield
        except OutOfTime:
            pass
        except KeyboardInterrupt:
            if not self.cancellation.is_caught:
                raise
            self.cancel()


_UNLIMITED = Budget(cancellation=Cancellation())
_enforced: ContextVar[Budget] = ContextVar("enforced budget", default=_UNLIMITED)


def enforced() -> Budget:
    """The budget that long loops check. Outside ``enforcing`` it never runs out."""
    return _enforced.get()


@contextmanager
def enforcing(budget: Budget) -> Iterator[None]:
    """Within the block, a pass or a solver raises OutOfTime once ``budget``, or an outer one, is up."""
    first = min(budget, enforced(), key=lambda each: each.start + each.limit)
    token = _enforced.set(replace(budget, limit=first.limit, start=first.start))
    try:
        yield
    finally:
        _enforced.reset(token)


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
