"""How kernels are compiled: once, into a cache on disk, and off the clock."""

from __future__ import annotations

import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from pyomo_spo import clock

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without Numba's reference counts, which cost more than their short loops.
_compiler: Any = partial(numba.njit, error_model="numpy", _nrt=False)
# Numba notices a change only in a kernel's own file, and not in those of the routines that it calls.
_VERSION = zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))))

signed: Any = np.int64
"""Within a kernel: an index with a sign. A mix of signed and unsigned ones would become a float."""
flag: Any = np.bool_
"""Within a kernel: a constant for which the routine that takes it is not compiled once more."""


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{_VERSION:x}"
    try:
        return _compiler(nogil=True, cache=True)(function)
    except RuntimeError:
        # Neither the package's folder nor the user's cache can be written to.
        return _compiler(nogil=True)(function)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _compiler(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Function) -> Function:
    """A routine so short that a call would cost as much as its work."""
    return _compiler(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)


def pasted(function: Function) -> Function:
    """A long routine with one caller. Compiled apart, it and all that it calls would be compiled once more."""
    return _compiler(inline="always")(function)


class _Watch(event.Listener):
    """Announces the first compilation on a terminal, and stops the clocks for each. Numba runs one at a time."""

    def __init__(self) -> None:
        self._begun, self._announced = 0.0, False

    @staticmethod
    def _is_kernel(compilation: event.Event) -> bool:
        return compilation.data["dispatcher"].py_func.__qualname__.endswith(f"_{_VERSION:x}")

    def on_start(self, compilation: event.Event) -> None:
        if self._is_kernel(compilation):
            self._begun = time.monotonic()
            if not self._announced and clock.is_watched():
                print("pyomo_spo is compiling its kernels. That takes some seconds, once.", file=sys.stderr, flush=True)
                self._announced = True

    def on_end(self, compilation: event.Event) -> None:
        if self._is_kernel(compilation):
            clock.forgive(time.monotonic() - self._begun)


event.register("numba:compile", _Watch())
