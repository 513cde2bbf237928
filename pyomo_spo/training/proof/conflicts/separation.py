"""Find conflicts that the master's fractional choice violates, certify them, and add their cuts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import indices
from pyomo_spo.kernels.proof.arrays import empty_tableau
from pyomo_spo.training.proof.conflicts.certificate import Certifier
from pyomo_spo.training.proof.conflicts.flats import FlatFinder, Levels
from pyomo_spo.training.proof.conflicts.master import Master
from pyomo_spo.training.proof.conflicts.store import LiteralStore


class _Effort(NamedTuple):
    """In each flat, up to so many ``conflicts``, and so many ``failures`` to find one."""

    conflicts: int
    failures: int


# For the lines, the planes and the whole space. Each kind is tried only if those before it gave too few cuts.
_EFFORTS, _ENOUGH = (_Effort(6, 4), _Effort(3, 1), _Effort(8, 2)), 3
# The most conflicts of one round.
_MOST_CONFLICTS = 150
# The most coefficients of literals in the LP. The store's first literals are taken.
_MOST_COEFFICIENTS = 150_000


class Separator:
    """Supplies the ``master`` with cuts."""

    def __init__(self, certifier: Certifier, master: Master, random: np.random.Generator) -> None:
        self.certifier, self.master, self.random = certifier, master, random
        self.store = LiteralStore(certifier, master.columns)
        self.point: Array | None = None
        """After a search of the whole space: the LP's dual solution, which is a candidate for the incumbent."""
        self._finder, self._work = FlatFinder(self.store), 0.0
        self._levels: tuple[Array, Levels] | None = None
        size, columns = certifier.instance.space.size, master.columns
        width = len(self.store) + _MOST_COEFFICIENTS // size + size
        self._tableau = empty_tableau(size, width, int(random.integers(2**63)))
        self._entries = np.empty(len(columns) + int((columns.stops - columns.starts).max()), np.uint32)

    @property
    def work(self) -> float:
        """Work units so far."""
        return self._work + self.store.work + self._finder.work + self.certifier.work

    def separate(self, near: Array, regret: float) -> int:
        """One round. ``near`` is a good point, which has this ``regret``. Returns the number of cuts."""
        self.store.cover(self.master.shares, near)
        if self._levels is None or self._levels[0] is not self.store.lines:
            self._levels = self.store.lines, self._finder.levels()
        levels, found, self.point = self._levels[1], 0, None
        for flats, effort in zip(levels.numbers, _EFFORTS, strict=True):
            if found < _ENOUGH and len(flats):
                found += self._search(levels, flats, effort, regret / self.certifier.instance.count)
        return found

    def add(self, rows: Array, inequalities: Array) -> bool:
        """Add the cut of the literals ``rows`` (3, m), if they provably conflict, given the ``inequalities``."""
        proved = self.certifier.certify(rows, inequalities)
        if proved is None or len(numbers := self.store.numbers(proved)) < proved.shape[1]:
            return False
        self.master.add(self.store.arrays, indices([0, len(numbers)]), numbers, np.ones(1, dtype=bool))
        return True

    def _search(self, levels: Levels, flats: Array, effort: _Effort, scale: float) -> int:
        store, master, size = self.store, self.master, self.certifier.instance.space.size
        most, arrays = min(effort.conflicts * len(flats), _MOST_CONFLICTS), store.arrays
        starts, sets, owners = (np.zeros(count, np.uint32) for count in (most + 1, most * (size + 1), most))
        point, whole = np.zeros(size), flats is levels.numbers[-1]
        count, work = kernels.find_conflicts(
            tuple(self._tableau),
            tuple(arrays),
            tuple(levels.flats),
            self.random.permutation(flats),
            (master.columns.groups, master.shares),
            (min(effort.conflicts, 1 + most // len(flats)), effort.failures, float(scale)),
            (starts, sets, owners, self._entries, point),
        )
        self._work += 1e-4 + 1e-9 * work
        self.point = point if whole and point.any() else None
        if not count:
            return 0
        starts, sets = starts[: count + 1], sets[: starts[count]]
        sure = self.certifier.have_sure_signs(arrays.vectors, arrays.errors, starts, sets)
        proved, exact = sure & (np.diff(starts) > levels.ranks[owners[:count]]), 0
        for i in np.flatnonzero(~proved).tolist():
            numbers = sets[starts[i] : starts[i + 1]]
            is_literal = store.lines[numbers] >= 0
            rows, inequalities = store.rows[:, numbers[is_literal]], numbers[~is_literal].astype(int)
            if sure[i] and self.certifier.are_dependent(rows, inequalities):
                proved[i] = True
            elif self.add(rows, inequalities):
                exact += 1
        master.add(arrays, starts, sets, proved)
        return exact + int(proved.sum())
