"""How kernels are compiled: once, into a cache on disk, and outside the time limit."""

from __future__ import annotations

import sys
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

from pyomo_spo.core import budget, tolerances

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without Numba's reference counts, which cost more than their short loops.
_compiler: Any = partial(numba.njit, error_model="numpy", _nrt=False)
# Numba notices a change only in a kernel's file, and not in those of the routines and constants that it uses.
_SOURCES = [*sorted(Path(__file__).parent.rglob("*.py")), Path(tolerances.__file__)]
_VERSION = zlib.crc32(b"".join(file.read_bytes() for file in _SOURCES))
_COMPILE, _PASS = "numba:compile", "numba:run_pass"

signed: Any = np.int64
"""Within a kernel: an index with a sign. A mix of signed and unsigned ones would become a float."""
flag: Any = np.bool_
"""Within a kernel: a constant for which the routine that takes it is not compiled once more."""


def _dispatcher(function: Callable[..., Any], *, afresh: bool = False) -> Any:
    """Numba's dispatcher, with a cache on disk if one can be written. ``afresh`` empties that cache."""
    try:
        cached = _compiler(nogil=True, cache=True)(function)
        if afresh:
            cached.recompile()
    except (RuntimeError, OSError):
        return _compiler(nogil=True)(function)
    return cached


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and runs whatever state its cache is in."""
    function.__qualname__ += f"_{_VERSION:x}"
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        # Compiled code overflows and divides by zero without a word, and kernels count on that.
        return np.errstate(all="ignore")(function)
    compiled = _dispatcher(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal compiled
        # Loading from the cache may fail, and then saving to it. Either happens before the kernel starts.
        for _ in range(2):
            try:
                return compiled(*arguments)
            except (budget.OutOfTime, NumbaError):
                raise
            except Exception:  # Unpickling a damaged file can raise anything.
                # Where only saving failed, the compiled code is in memory.
                if tuple(map(numba.typeof, arguments)) not in compiled.signatures:
                    compiled = _dispatcher(function, afresh=True)
        return compiled(*arguments)

    return cast(Function, run)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _compiler(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Function) -> Function:
    """A routine so short that a call would cost as much as its work."""
    return _compiler(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)


def vectorised(function: Function) -> Function:
    """A short routine whose sums may be taken in any order."""
    options = {"forceinline": True, "fastmath": {"reassoc", "contract"}}
    return _compiler(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)


def pasted(function: Function) -> Function:
    """A long routine with one caller. Compiled apart, it and all that it calls would be compiled once more."""
    return _compiler(inline="always")(function)


class _CompilationListener(event.Listener):
    """Announces the first compilation on a terminal, and takes each off the time limit. Numba runs one at a time.

    Ctrl-C is held until the compiler's next pass, since it would be lost in one of LLVM's finalisers.
    """

    def __init__(self) -> None:
        self._begun, self._announced = 0.0, False
        self._holding: ExitStack | None = None

    @staticmethod
    def _is_kernel(step: event.Event) -> bool:
        return step.kind == _COMPILE and step.data["dispatcher"].py_func.__qualname__.endswith(f"_{_VERSION:x}")

    def on_start(self, step: event.Event) -> None:
        if self._is_kernel(step):
            self._begun, self._holding = time.monotonic(), ExitStack()
            if budget.enforced().is_cancelled:
                raise budget.OutOfTime
            if not self._announced and budget.is_watched():
                print("pyomo_spo is compiling its kernels. That takes some seconds, once.", file=sys.stderr, flush=True)
                self._announced = True
        if self._holding is not None:
            self._holding.close()
            self._holding.enter_context(budget.holding_ctrl_c())

    def on_end(self, step: event.Event) -> None:
        if self._is_kernel(step) and (holding := self._holding) is not None:
            budget.exclude_seconds(time.monotonic() - self._begun)
            self._holding = None
            holding.close()


_listener = _CompilationListener()
event.register(_COMPILE, _listener)
event.register(_PASS, _listener)
# The rest of Numba's imports, which it would leave to the first call, where Ctrl-C is not held.
cpu_target.target_context.refresh()
