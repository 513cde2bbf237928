"""Compiling a kernel with Numba, once, into a cache on disk."""

from __future__ import annotations

import sys
import threading
import zlib
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

from pyomo_spo.core import budget, tolerances
from pyomo_spo.kernels.running import ROUTINES, calling, interpreter

# Kernels allocate nothing, so they do without Numba's reference counts, which cost more than their short loops.
_compiler: Any = partial(numba.njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
# Numba notices a change only in a kernel's file, and not in those of the routines and constants that it uses.
_SOURCES = [*sorted(Path(__file__).parent.rglob("*.py")), Path(tolerances.__file__)]
_VERSION = zlib.crc32(b"".join(file.read_bytes() for file in _SOURCES))
_COMPILE, _PASS = "numba:compile", "numba:run_pass"


class _NotCached(Exception):
    """The kernel would have to be compiled."""


class _Listener(event.Listener):
    """Stops a compilation unless it ``may_compile``, and announces the first on a terminal.

    Ctrl-C is held until the compiler's next pass, since it would be lost in one of LLVM's finalisers.
    """

    has_announced = False

    def __init__(self, holding: ExitStack, *, may_compile: bool) -> None:
        self._holding, self._may_compile, self._thread = holding, may_compile, threading.current_thread()

    def on_start(self, step: event.Event) -> None:
        if threading.current_thread() is not self._thread:
            return
        if not self._may_compile:
            raise _NotCached
        if budget.enforced().is_cancelled:
            raise budget.OutOfTime
        if not _Listener.has_announced and budget.is_watched():
            print("pyomo_spo is compiling its kernels. That takes some seconds, once.", file=sys.stderr, flush=True)
            _Listener.has_announced = True
        self._holding.close()
        self._holding.enter_context(budget.holding_ctrl_c())

    def on_end(self, step: event.Event) -> None:
        pass


@cache
def _routine(function: Any) -> Any:
    return _compiler(no_cpython_wrapper=True, **ROUTINES[function])(calling(function, _routine))


def _dispatcher(function: Any, *, afresh: bool) -> Any:
    """Numba's dispatcher, with a cache on disk if one can be written. ``afresh`` empties that cache."""
    copy = calling(function, _routine)
    copy.__qualname__ += f"_{_VERSION:x}"
    try:
        cached = _compiler(nogil=True, cache=True)(copy)
        if afresh:
            cached.recompile()
    except (RuntimeError, OSError):
        return _compiler(nogil=True)(copy)
    return cached


def _whatever_the_cache(function: Any, signature: tuple[Any, ...]) -> Any:
    """Loading from the cache may fail, and then saving to it."""
    for afresh in (False, True):
        dispatcher = _dispatcher(function, afresh=afresh)
        try:
            dispatcher.compile(signature)
        except (_NotCached, NumbaError):
            raise
        except Exception:  # Unpickling a damaged file can raise anything.
            # Where only saving failed, the compiled code is in memory.
            if signature not in dispatcher.signatures:
                continue
        break
    return dispatcher


def compiled(function: Any, arguments: tuple[Any, ...], *, may_compile: bool) -> Any:
    """The kernel ``function`` for the types of ``arguments``; or None if it is not cached and ``may_compile`` not."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return lambda *arguments: interpreter.run(function, arguments, float("inf"))
    with ExitStack() as stack:
        listener = _Listener(stack.enter_context(ExitStack()), may_compile=may_compile)
        for kind in (_COMPILE, _PASS):
            stack.enter_context(event.install_listener(kind, listener))
        try:
            return _whatever_the_cache(function, tuple(map(numba.typeof, arguments)))
        except _NotCached:
            return None


# The rest of Numba's imports, which it would leave to the first call, where Ctrl-C is not held.
cpu_target.target_context.refresh()
