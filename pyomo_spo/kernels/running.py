"""How a kernel runs: as plain Python while a job is small, and compiled once it is not. Both give the same bits.

This module does not import Numba.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial, update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from pyomo_spo.core import budget
from pyomo_spo.core.memory import without_collection

Function = TypeVar("Function", bound=Callable[..., Any])

# The seconds of plain Python after which a kernel is loaded from the cache; and if it is not there, compiled.
_BEFORE_LOADING, _BEFORE_COMPILING = 0.1, 2.5
# Plain Python may go on taking this share of the time, so a program that decides now and then never compiles.
_TOLERATED = 0.1
# Plain Python takes at least this many seconds for a work unit.
_SLOWDOWN = 300

signed: Any = np.int64
"""Within a kernel: an index with a sign. A mix of signed and unsigned ones would become a float."""
flag: Any = np.bool_
"""Within a kernel: a constant for which the routine that takes it is not compiled once more."""

ROUTINES: dict[Any, dict[str, Any]] = {}
"""Numba's options for each function that only kernels call."""


def _routine(function: Function, **options: Any) -> Function:
    ROUTINES[function] = options
    return function


def routine(function: Function) -> Function:
    """A function that only kernels call."""
    return _routine(function)


def inlined(function: Function) -> Function:
    """A routine so short that a call would cost as much as its work."""
    return _routine(function, forceinline=True)


def pasted(function: Function) -> Function:
    """A long routine with one caller. Compiled apart, it and all that it calls would be compiled once more."""
    return _routine(function, inline="always")


def calling(function: Any, version_of: Callable[[Any], Any], **names: Any) -> Any:
    """A copy of ``function`` that calls the ``version_of`` each routine, and sees these other ``names``."""
    used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    routines = {name: version_of(f) for name, f in used.items() if isinstance(f, FunctionType) and f in ROUTINES}
    return FunctionType(function.__code__, function.__globals__ | routines | names)


_lock = threading.Lock()


@contextmanager
def _outside_the_time_limit() -> Iterator[None]:
    """One thread at a time, so that no second is taken off twice."""
    with _lock:
        begun = time.perf_counter()
        try:
            yield
        finally:
            budget.exclude_seconds(time.perf_counter() - begun)


class _TooSlow(Exception):
    """A kernel has had its time as plain Python."""


def _arrays(arguments: Iterable[Any]) -> Iterator[np.ndarray]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _arrays(argument)
        elif isinstance(argument, np.ndarray) and argument.flags.writeable:
            yield argument


class Interpreter:
    """Runs kernels as plain Python, one at a time and outside the time limit, and counts their seconds."""

    def __init__(self) -> None:
        self._deadline = math.inf
        self._spent, self._noted = 0.0, budget.now()
        self._plain: Any = cache(partial(calling, version_of=lambda each: self._plain(each), range=self._range))

    def _range(self, *arguments: int) -> range:
        if time.perf_counter() > self._deadline:
            raise _TooSlow
        return range(*arguments)

    def expect(self, work: float) -> None:
        """Take note that so many work units are coming. If they would take too long, none is begun as plain Python."""
        if _SLOWDOWN * work > _BEFORE_COMPILING:
            self._spent, self._noted = 2 * _BEFORE_COMPILING, budget.now()

    def run(self, function: Any, arguments: tuple[Any, ...], patience: float) -> Any:
        """The kernel's result. If it fails, or its ``patience`` in seconds runs out, its arrays stay as they were."""
        with _outside_the_time_limit():
            self._spent = max(self._spent - _TOLERATED * (budget.now() - self._noted), 0.0)
            self._noted, begun = budget.now(), time.perf_counter()
            if self._spent >= patience:
                raise _TooSlow
            self._deadline = begun + patience - self._spent
            saved = [(array, array.copy()) for array in _arrays(arguments)]
            try:
                # Compiled code overflows and divides by zero without a word, and kernels count on that.
                with np.errstate(all="ignore"):
                    return self._plain(function)(*arguments)
            except BaseException:
                for array, before in saved:
                    array[...] = before
                raise
            finally:
                self._spent += time.perf_counter() - begun


interpreter = Interpreter()


class Kernel:
    """A function that Python calls. It has a variant for each choice of the arguments that are None."""

    patience = _BEFORE_LOADING, _BEFORE_COMPILING

    def __init__(self, function: Any) -> None:
        update_wrapper(self, function)
        self.function = function
        self._compiled: dict[tuple[bool, ...], Any] = {}
        """By variant. None stands for one that is not in the cache."""

    def __call__(self, *arguments: Any) -> Any:
        variant = tuple(argument is None for argument in arguments)
        while (compiled := self._compiled.get(variant)) is None:
            is_missing = variant in self._compiled
            try:
                return interpreter.run(self.function, arguments, self.patience[is_missing])
            except (_TooSlow, ArithmeticError, ValueError):
                # Python's own numbers raise where those of compiled code go on.
                self._compiled[variant] = _load(self.function, arguments, may_compile=is_missing)
        return compiled(*arguments)


def _load(function: Any, arguments: tuple[Any, ...], *, may_compile: bool) -> Any:
    with _outside_the_time_limit(), without_collection():
        # Training goes on after Ctrl-C, and Numba stays broken if its import is cut short.
        with budget.holding_ctrl_c():
            from pyomo_spo.kernels.compiling import compiled

        return compiled(function, arguments, may_compile=may_compile)


def kernel(function: Function) -> Function:
    """Make ``function`` a Kernel. Compiled, it releases the GIL."""
    return cast(Function, Kernel(function))


@contextmanager
def patience(seconds: float) -> Iterator[None]:
    """Within the block, plain Python gets so many ``seconds`` before a kernel is loaded or compiled."""
    before, Kernel.patience = Kernel.patience, (seconds, seconds)
    try:
        yield
    finally:
        Kernel.patience = before
