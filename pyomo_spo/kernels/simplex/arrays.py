"""The arrays on which the simplex method works, for ``A x + s = 0`` with bounds on x and s.

The n variables and then the m slacks are the *quantities*. A slack is minus its row's value.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pyomo_spo.kernels.layouts import Array, record

UNKNOWN, BASIC, AT_LOWER, AT_UPPER = range(4)
"""The basis status of a quantity. A basis is saved as one for each. A nonbasic quantity without bounds is at 0."""

SOLVED, DOUBTFUL, TOO_LONG, INFEASIBLE, CUT_OFF = range(5)
"""How a solve ends. It is doubtful where a check fails, or where rounding could decide between a tie and none."""

# ``alpha`` is the entry in the pivot row. ``rise`` and ``fall`` are 1 where a nonbasic quantity may move that way.
# Its column is ``matrix[start:stop]``. ``waiting`` marks it while a factorisation or a pivot row has it in hand.
QUANTITY = record(f8="value reduced_cost rise fall alpha lower upper", u4="start stop", i1="side waiting integer")
# ``basic`` is the quantity that the row holds, and ``count`` how many of its columns a factorisation has yet to take.
ROW = record(u4="basic start stop", i4="count")
ENTRY = record(f8="value", u4="place source")
# One factor of the basis's inverse: a pivot on ``row`` with the column ``fill[start:stop]``.
ETA = record(f8="inverse", u4="row start stop")
# ``terms`` sums the absolute terms in a quantity's cost, and ``least`` is the smallest that is not 0.
PRICE = record(f8="cost terms least")
# ``scale`` is the largest ``terms`` among the basic quantities. ``fresh`` is the fill of the last factorisation, and
# ``waste`` the work that later etas have added since. A unit of work is about a nanosecond.
STATE = record(f8="objective scale work budget waste", i8="etas filled fresh pivots aim")
# A change of bounds that can be undone. If ``open``, the other side of that branch is still to be searched.
CHANGE = record(f8="lower upper value bound", u4="place", i1="open up")
# Per integer variable and direction: the summed gains in the bound for a unit of rounding, and their number.
PSEUDOCOST = record(f8="gain count")

# The etas may hold this many times the matrix, and a search may be this many times as deep as it has integers.
_FILL, _DEPTH = 12, 4


class Simplex(NamedTuple):
    """The state of one thread's solver."""

    quantities: Array
    rows: Array
    matrix: Array
    """The entries of [A I], by columns and then again by rows."""
    etas: Array
    fill: Array
    vectors: Array
    """(2, m) the work vectors of ``ftran`` and ``btran``."""
    places: Array
    """Workspace for lists of quantities or rows."""
    prices: Array
    """(2, quantities) the objective and the tie-breaking objective. The state's ``aim`` says which is in use."""
    state: Array


class Tree(NamedTuple):
    """The state of one thread's branch and bound."""

    integers: Array
    trail: Array
    pseudocosts: Array
    """(n + 1, 2). The last row sums all the others."""


def allocate(rows: sparse.csr_array, integer: Array) -> tuple[Simplex, Tree]:
    """The arrays for programs with the sparsity of ``rows`` (m, n), and the flags ``integer`` (n,)."""
    (count, width), slacks = rows.shape, np.arange(rows.shape[0])
    owners = np.r_[np.repeat(slacks, np.diff(rows.indptr)), slacks]
    columns, size = np.r_[rows.indices, width + slacks], len(owners)
    quantities, heads, matrix = np.zeros(width + count, QUANTITY), np.zeros(count, ROW), np.zeros(2 * size, ENTRY)
    for lines, keys, places, offset in ((quantities, columns, owners, 0), (heads, owners, columns, size)):
        order, lengths = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=len(lines))
        lines["stop"] = offset + np.cumsum(lengths)
        lines["start"] = lines["stop"] - lengths
        matrix["place"][offset : offset + size], matrix["source"][offset : offset + size] = places[order], order
    quantities["integer"][:width] = integer
    integers = np.flatnonzero(integer).astype(np.uint32)
    simplex = Simplex(
        quantities,
        heads,
        matrix,
        np.empty(2 * count + 200, ETA),
        np.empty(_FILL * size + min(count, 1000) ** 2 + 2 * count, ENTRY),
        np.zeros((2, count)),
        np.empty(2 * size + 1, np.uint32),
        np.zeros((2, len(quantities)), PRICE),
        np.zeros(1, STATE),
    )
    trail = np.empty(_DEPTH * len(integers) + 200, CHANGE)
    return simplex, Tree(integers, trail, np.zeros((width + 1, 2), PSEUDOCOST))
