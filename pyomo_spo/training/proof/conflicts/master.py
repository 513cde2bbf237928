"""The master problem: the cheapest choice of decisions that breaks no known conflict.

It has no weights, no box and no margin, so its bound holds for every predictor.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import indices
from pyomo_spo.kernels.proof.arrays import CUT, FAILED, LiteralArrays, Program, empty_basis
from pyomo_spo.training.proof.conflicts.columns import Columns

# The most tight cuts, at which inverting the basis takes some tenths of a second, and the most others in the LP.
_MOST_TIGHT, _MOST_WATCHED = 1000, 400
# The pool is the cuts that are tested at every node: about so many, which were tight most recently.
_POOL = 3000
# The work of one solve, after which Python looks at the budget and at Ctrl-C.
_SLICE = 5e7
_NOTHING = indices([])


class Start(NamedTuple):
    """A saved basis, and the other cuts in its LP. Its ``era`` ends, and voids it, when all cuts are dropped."""

    basis: Array = _NOTHING
    watched: Array = _NOTHING
    era: int = -1


class Master:
    """An LP over the ``columns``, with a pool of cuts. Its figures leave out the instance's floor.

    When the cuts hold more than ``most_entries``, all are dropped.
    """

    def __init__(self, columns: Columns, most_entries: int = 30_000_000) -> None:
        self.columns, self._most_entries = columns, most_entries
        groups = len(columns.starts)
        cuts, entries = np.zeros(0, CUT), _NOTHING
        self._program = Program(columns.losses, columns.groups, indices([*columns.starts, len(columns)]), cuts, entries)
        most = min(len(columns) - groups + 1, _MOST_TIGHT)
        self._basis = empty_basis(len(columns), groups, most, most + _MOST_WATCHED)
        self._count, self._era, self._pool = 0, 0, _NOTHING
        self._start: Start | None = Start()
        self.work = 0.0

    @property
    def bound(self) -> float:
        """No choice among the columns of the last solve loses less, however that solve ended."""
        return float(self._basis.state["bound"][0])

    @property
    def shares(self) -> Array:
        """Each column's share of its group's choice."""
        return self._basis.values[0]

    @property
    def penalties(self) -> Array:
        """What choosing each column adds to the bound."""
        return self._basis.values[1]

    def tight_cuts(self) -> Iterator[tuple[Array, float, float]]:
        """Of each cut that the bound rests on: its columns, the most that their shares may sum to, its multiplier."""
        program, basis, size = self._program, self._basis, self._basis.state["size"][0]
        for cut, multiplier in zip(program.cuts[basis.tight[:size]], basis.vectors[0, :size].tolist(), strict=True):
            yield program.entries[cut["start"] : cut["stop"]], float(cut["side"]), multiplier

    def save(self) -> Start:
        """What ``restore`` takes, for the same columns or fewer."""
        basis, state = self._basis, self._basis.state[0]
        packed = np.concatenate([basis.keys, basis.basic[: state["size"]], basis.tight[: state["size"]]])
        return Start(packed, basis.watched[: state["watching"]].copy(), self._era)

    def restore(self, start: Start) -> None:
        """Let the next solve begin at ``start``. Otherwise it goes on, which needs the same columns or fewer."""
        self._start = start if start.era == self._era else Start()

    def solve(self, allowed: Array, cutoff: float) -> int:
        """Work for a while on the columns ``allowed``, of which each group has one. Returns how the kernel ended."""
        start, self._start = self._start, Start()
        saved, watched, _ = start or Start()
        arrays = tuple(self._program), tuple(self._basis)
        outcome: int = kernels.solve_master(*arrays, allowed, saved, watched, start is None, float(cutoff), _SLICE)
        self._start = Start() if outcome == FAILED else None
        self.work += 3e-5 + 1e-9 * float(self._basis.state["work"][0])
        return outcome

    def recall(self) -> int:
        """Bring back the pool's cuts that the shares violate. Returns how many."""
        self.work += 2e-5 + 2e-8 * len(self._pool)
        return int(kernels.recall(tuple(self._program), tuple(self._basis), self._pool, len(self._basis.watched)))

    def add(self, literals: LiteralArrays, starts: Array, sets: Array, proved: Array) -> None:
        """Add the cut of each ``proved`` conflict ``sets[starts[i]:starts[i + 1]]``."""
        count, state = int(np.count_nonzero(proved)), self._basis.state[0]
        self._make_room(count, int((literals.starts[sets + 1] - literals.starts[sets]).sum()))
        kernels.write_cuts(tuple(self._program), tuple(literals), starts, sets, proved, self._count)
        new = self._admit(count)[:_MOST_WATCHED]
        kept = min(state["watching"], len(self._basis.watched) - state["size"] - len(new))
        self._basis.watched[kept : kept + len(new)], state["watching"] = new, kept + len(new)
        self.work += 5e-5

    def _admit(self, count: int) -> Array:
        """Put so many cuts, which have just been written, into the pool. Returns their numbers."""
        new = np.arange(self._count, self._count + count, dtype=np.uint32)
        self._count += count
        used = self._program.cuts["used"][: self._count]
        used[new] = self._basis.state["solves"][0]
        self._pool = np.concatenate([new, self._pool])
        if len(self._pool) > 1.2 * _POOL:
            self._pool = indices(np.sort(np.argpartition(-used, _POOL)[:_POOL]))
        return new

    def _make_room(self, cuts: int, entries: int) -> None:
        program = self._program
        filled = int(program.cuts["stop"][self._count - 1]) if self._count else 0
        if filled > self._most_entries:
            self._basis.holds[:] = self._basis.state["size"] = self._basis.state["watching"] = 0
            self._count = filled = 0
            self._pool, self._start = _NOTHING, Start()
            self._era += 1
        if self._count + cuts > len(program.cuts):
            program = program._replace(cuts=np.resize(program.cuts, 2 * (self._count + cuts)))
        if filled + entries > len(program.entries):
            program = program._replace(entries=np.resize(program.entries, 2 * (filled + entries)))
        self._program = program
