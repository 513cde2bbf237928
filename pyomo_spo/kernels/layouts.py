"""The forms in which kernels take their arrays.

A kernel is compiled again for each new type of argument, so its callers keep to these.
"""

from __future__ import annotations

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Array = np.ndarray
Table = tuple[Array, Array, Array]
"""The row starts, places and values of a sparse matrix."""

ANY_TIE, WORST_TIE, LARGEST_USAGE, ROUGHLY = range(4)
"""Which optimum is wanted: any, the worst under second costs, or that with the lexicographically largest usage.

The last is for a search. It takes any, and does not check that a tiny reduced cost hides no gain.
"""

LANES = 32
"""The samples that a pass over a diagram takes at once."""


class Record(np.void):  # type: ignore[misc]
    """In plain Python too, the fields of a record are attributes. NumPy's own record takes ten times as long."""


def _set_field(name: str, record: Any, value: Any) -> None:
    record[name] = value


def record(**fields: str) -> np.dtype:
    """A type of record, from the names of its fields for each type of number."""
    layout = np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)
    for name in layout.names or ():
        setattr(Record, name, property(itemgetter(name), partial(_set_field, name)))
    return np.dtype((Record, layout))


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
