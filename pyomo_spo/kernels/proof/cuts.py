"""The cuts of the master LP: how a conflict becomes one, and which are watched."""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.proof.arrays import Array, Basis, LiteralArrays, Program
from pyomo_spo.kernels.proof.basis import total
from pyomo_spo.kernels.running import kernel, routine, signed

# A cut of the pool is watched once it is violated by this much, and until it has this much slack.
_VIOLATED, _SLACK = 0.1, 0.4


@routine
def common_columns(
    literals: LiteralArrays, groups: Array, rows: Array, shares: Array, entries: Array
) -> tuple[int, int, float]:
    """Write into ``entries`` the columns that imply all of their group's literals among ``rows``.

    Returns how many they are, how many groups there are, and the share that those groups give to other columns.
    """
    starts, members, written, count, doubt = literals.starts, literals.members, 0, 0, 0.0
    for r in range(len(rows)):
        begin, end = starts[rows[r]], starts[rows[r] + 1]
        first, kept = written, signed(end) - signed(begin)
        if not kept:
            continue
        for k in range(kept):
            entries[first + k] = members[begin + k]
        for other in range(len(rows)):
            start, stop = starts[rows[other]], starts[rows[other] + 1]
            if other == r or start == stop or groups[members[start]] != groups[members[begin]]:
                continue
            if other < r:
                kept = -1
                break
            before, kept = kept, 0
            for k in range(first, first + before):
                while start < stop and members[start] < entries[k]:
                    start += np.uint32(1)
                entries[first + kept] = entries[k]
                kept += start < stop and members[start] == entries[k]
        if kept >= 0:
            written, count, doubt = first + kept, count + 1, doubt + 1
            for k in range(first, written):
                doubt -= shares[entries[k]]
    return written, count, doubt


@kernel
def write_cuts(
    program: tuple[Array, ...], literal_arrays: tuple[Array, ...], starts: Array, sets: Array, proved: Array, first: int
) -> None:
    """From the cut ``first`` on, write one for each ``proved`` conflict ``sets[starts[i]:starts[i + 1]]``.

    It says that at least one of the conflict's groups chooses a column that does not imply its literals.
    """
    lp, literals = Program(*program), LiteralArrays(*literal_arrays)
    for i in range(len(proved)):
        if proved[i]:
            cut, rows = lp.cuts[first], sets[starts[i] : starts[i + 1]]
            cut.start = lp.cuts[first - 1].stop if first else 0
            written, groups, _ = common_columns(literals, lp.groups, rows, lp.losses, lp.entries[cut.start :])
            cut.stop, cut.side, first = cut.start + written, groups - 1, first + 1


@kernel
def recall(program: tuple[Array, ...], arrays: tuple[Array, ...], pool: Array, most: int) -> int:
    """Stop watching the cuts with much slack, and watch violated ones of ``pool``, up to ``most`` in the LP.

    Returns how many were added.
    """
    lp, basis = Program(*program), Basis(*arrays)
    state, shares, kept = basis.state[0], basis.values[0], 0
    for place in range(state.watching):
        cut = basis.watched[place]
        if total(lp, cut, shares) > lp.cuts[cut].side - _SLACK:
            basis.watched[kept], kept = cut, kept + 1
    state.watching = kept
    for cut in pool:
        if total(lp, cut, shares) > lp.cuts[cut].side + _VIOLATED and state.watching + state.size < most:
            basis.watched[state.watching] = cut
            state.watching += 1
    return state.watching - kept
