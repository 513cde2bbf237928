"""Spatial branch and bound on the weights, for few weights and many samples.

Only a point's direction matters, so the faces of the unit cube hold every predictor. Within a box, a group costs
at least the least regret among the decisions that no rival beats everywhere in it. Boxes around a point where
many hyperplanes meet never resolve, and are handed to branch and cut.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.proof.shadow import Shadow
from pyomo_spo.training.run import Prover, Run

MOST_ENTRIES = 150_000
"""With up to this many decisions of samples, one split of the whole cube stays within a fraction of a second."""

# Past this many coordinates the boxes multiply faster than they resolve.
_MAX_SIZE = 7
# A box is split into about this many, which are all tested at once.
_CHILDREN = 70
# Splits in a row that settle nothing, before a box is handed over.
_STALLS = 2
# A stalled box with more undecided entries than this is split further, since branch and cut would be slow on it. That
# ends soon if the hyperplanes meet in one point. So many stalled boxes of one kind show that they meet along a line.
_FEW_ENTRIES, _ZOOMS = 40, 400
# A box this narrow is not split, since rounding would blur its parts.
_NARROWEST = 1e-11
# The queue is not grown past this many boxes, which take about half a gigabyte.
_MAX_BOXES = 600_000


@dataclass(order=True, slots=True)
class _Box:
    bound: float
    number: int
    middle: Array = field(compare=False)
    half: Array = field(compare=False)
    entries: Array = field(compare=False)
    """The parent's undecided (sample, decision) pairs, as ``sample * K + decision``."""
    live: Array = field(compare=False)
    """Which of them may win here, packed into bits."""
    settled: float = field(compare=False)
    """The regret of the other groups."""
    stalls: int = field(compare=False)


class BoxSearch(Prover):
    """Best-first branch and bound over boxes of the deciding coordinates. Each step splits one."""

    patience, gains_late = 1.0, True

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return super().accepts(run) and run.space.deciding <= _MAX_SIZE and run.instance.regrets.size <= MOST_ENTRIES

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.incumbent, instance = run.incumbent, run.instance
        self.instance, self.shadow = instance, Shadow(run.space)
        size, everything = run.space.deciding, np.arange(instance.regrets.size)
        scores = [instance.scores(axis).T.ravel() for axis in np.eye(size, run.space.size)]
        self.vectors, self.regrets = floats(np.column_stack(scores)), floats(instance.regrets.T.ravel())
        self.widest = max(part.stop - part.start for part in instance.parts)
        samples, decisions = np.divmod(everything, len(instance.regrets))
        self.groups = samples * len(instance.parts) + instance.part_of[decisions]
        error = instance.space.error[samples] * instance.reach
        self.noise = size * (error + ROUNDING * run.space.amplification * abs(self.vectors).sum(axis=1))
        self.pieces = 2 ** max(1, int(math.log2(_CHILDREN) / max(size - 1, 1)))
        steps = (2 * np.arange(self.pieces) + 1) / self.pieces - 1
        self.offsets = np.array(list(itertools.product(steps, repeat=size - 1)))
        self.made = 2 * size
        self.open: list[_Box] = []
        for number, (axis, sign) in enumerate(itertools.product(np.eye(size), (1, -1))):
            live = np.packbits(np.ones(len(everything), dtype=bool))
            self.open.append(_Box(instance.floor, number, sign * axis, 1 - axis, everything, live, 0.0, 0))
        self.pruned = self.splitting = math.inf
        """The least bound of the closed boxes, and that of the box under way, which Ctrl-C must not lose."""
        self.finisher: BranchAndCut | None = None
        self.stalled: Counter[tuple[int, float]] = Counter()
        self.handed: set[bytes] = set()

    @property
    def restricted_bound(self) -> float:
        waiting = [box.bound for box in self.open[:1]]
        if self.finisher is not None:
            waiting.append(self.finisher.restricted_bound)
        return min(self.incumbent.regret, self.pruned, self.splitting, *waiting)

    @property
    def bound(self) -> float:
        return min(self.restricted_bound, math.inf if self.finisher is None else self.finisher.bound)

    @property
    def done(self) -> bool:
        return len(self.open) > _MAX_BOXES or not (self.open or (self.finisher and not self.finisher.done))

    def _undecided(self, box: _Box) -> tuple[Array, float]:
        """The entries of the groups whose regret may vary within ``box``, and the regret of all other groups."""
        entries = box.entries[np.unpackbits(box.live, count=len(box.entries)).view(bool)]
        groups, regrets = self.groups[entries], self.regrets[entries]
        starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
        least = np.minimum.reduceat(regrets, starts)
        varies = np.maximum.reduceat(regrets, starts) > least
        sizes = np.diff(starts, append=len(entries))
        return entries[np.repeat(varies, sizes)], box.settled + float(least[~varies].sum())

    def _bound(self, entries: Array, middles: Array, half: Array) -> tuple[Array, Array]:
        """Flags (entries, boxes) on what may win, and (2, boxes) their least regret and that at the middle."""
        live, totals = np.empty((len(entries), len(middles)), dtype=bool), np.empty((2, len(middles)))
        table, room = (self.vectors, self.noise, self.regrets, self.groups), np.empty((self.widest + 2, len(middles)))
        kernels.bound_boxes(table, entries, floats(middles.T), half, room, live, totals)
        return live, totals

    def step(self) -> float:
        finisher = self.finisher
        if finisher and not finisher.done and (not self.open or finisher.restricted_bound <= self.open[0].bound):
            return finisher.step()
        self.splitting = self.open[0].bound
        box = heapq.heappop(self.open)
        work = 1e-5
        if box.bound >= self.run.cutoff:
            self.pruned, self.open = min(self.pruned, box.bound), []
        else:
            work = self._split(box)
        self.splitting = math.inf
        return work

    def _offer(self, middle: Array) -> float:
        point = self.shadow.point_above(middle)
        return math.inf if point is None else self.incumbent.offer(point)

    def _split(self, box: _Box) -> float:
        if not self.shadow.meets(box.middle[None], box.half)[0]:
            return 1e-5
        entries, settled = self._undecided(box)
        if not len(entries):
            return self._close_constant(box, settled)
        if box.half.max() < _NARROWEST:
            return self._hand_over(box)
        stalls = box.stalls + 1 if len(entries) == len(box.entries) else 0
        if stalls >= _STALLS:
            self.stalled[len(entries), settled] += 1
            if len(entries) <= _FEW_ENTRIES or self.stalled[len(entries), settled] > _ZOOMS:
                return self._hand_over(box)
        half, middles = box.half / self.pieces, np.tile(box.middle, (len(self.offsets), 1))
        middles[:, box.half > 0] += self.offsets * box.half[box.half > 0]
        middles = middles[self.shadow.meets(middles, half)]
        if not len(middles):
            return 1e-4
        live, totals = self._bound(entries, middles, half)
        bounds, regrets = settled + totals
        promising = bounds < self.run.cutoff
        self.pruned = min(self.pruned, bounds[~promising].min(initial=math.inf))
        regrets[~self.shadow.meets(middles, 0 * half)] = math.inf
        if regrets.min() < self.incumbent.regret * (1 - 1e-12):
            self._offer(middles[regrets.argmin()])
        masks = np.packbits(live.T[promising], axis=1)
        for middle, bound, mask in zip(middles[promising], bounds[promising].tolist(), masks, strict=True):
            self.made += 1
            child = _Box(max(box.bound, bound), self.made, middle, half, entries, mask, settled, stalls)
            heapq.heappush(self.open, child)
        return 2e-4 + 6e-9 * live.size + 3e-6 * promising.sum()

    def _close_constant(self, box: _Box, regret: float) -> float:
        """Close a box in which every point has the same ``regret``, if its middle bears that out."""
        if self._offer(box.middle) * (1 - self.run.gap / 2) <= regret:
            self.pruned = min(self.pruned, regret)
        # The offer may have found an inequality that cuts the box off.
        elif self.shadow.meets(box.middle[None], box.half)[0]:
            return self._hand_over(box)
        return 1e-4

    def _hand_over(self, box: _Box) -> float:
        """Give branch and cut the decisions that may win in ``box``, in every group."""
        entries = np.arange(len(self.regrets))
        while not (live := self._bound(entries, box.middle[None], box.half)[0][:, 0]).all():
            entries = entries[live]
        allowed = np.zeros(self.instance.regrets.T.shape, dtype=bool)
        allowed.flat[entries] = True
        if (signature := np.packbits(allowed).tobytes()) not in self.handed:
            self.handed.add(signature)
            self.finisher = self.finisher or BranchAndCut(self.run, whole=False)
            self.finisher.push(allowed.T, box.bound)
        return 3e-4 + 4e-7 * len(self.regrets)
