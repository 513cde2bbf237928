"""The forms in which kernels take their arrays. This module does not import Numba.

A kernel is compiled again for each new type of argument, so its callers keep to these.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Array = np.ndarray
Table = tuple[Array, Array, Array]
"""The row starts, places and values of a sparse matrix."""

ANY_TIE, WORST_TIE, LARGEST_USAGE = range(3)
"""Which optimum is wanted: any, the worst under second costs, or that with the lexicographically largest usage."""

LANES = 32
"""The samples that a pass over a diagram takes at once."""


def record(**fields: str) -> np.dtype:
    """A type of record, from the names of its fields for each type of number.

    With NUMBA_DISABLE_JIT, its fields are attributes too, but for those that NumPy's own hide, such as ``size``.
    """
    layout = np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)
    return np.dtype((np.record, layout))


def floats(values: Array) -> Array:
    """``values`` as a plain, contiguous and writable array of floats; a copy only if need be."""
    return np.require(values, float, ("C", "W", "A", "E"))


def indices(values: ArrayLike) -> Array:
    """``values`` without a sign, which spares a kernel the test for a negative index."""
    return np.array(values, dtype=np.uint32, order="C")


def table(matrix: sparse.sparray) -> Table:
    """``matrix`` by rows."""
    rows = sparse.csr_array(matrix)
    return indices(rows.indptr), indices(rows.indices), floats(rows.data)
