"""Branching on the point itself, for few weights and many samples.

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

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.ties import ROUNDING
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.proof.shadow import Shadow
from pyomo_spo.training.run import Prover, Run

# Past this many coordinates the boxes multiply faster than they resolve.
_MAX_SIZE = 7
# One split of the whole cube must stay within a fraction of a second.
_MAX_ENTRIES = 150_000
# A box is split into about this many, which are all tested by one matrix product.
_CHILDREN = 70
# Each decision is tested against this many of its group's best.
_RIVALS = 6
# Splits in a row that settle nothing, before a box is handed over.
_STALLS = 2
# A stalled box with more undecided entries than this is split on, since branch and cut would be slow on it. Around
# a single point that ends after a few boxes for each scale; many more show a whole line of such points.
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

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return super().accepts(run) and run.space.deciding <= _MAX_SIZE and run.instance.regrets.size <= _MAX_ENTRIES

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.incumbent, instance = run.incumbent, run.instance
        self.instance, self.shadow = instance, Shadow(run.space)
        size, everything = run.space.deciding, np.arange(instance.regrets.size)
        self.vectors = np.column_stack([instance.scores(axis).T.ravel() for axis in np.eye(size, run.space.size)])
        self.regrets = instance.regrets.T.ravel()
        samples, decisions = np.divmod(everything, len(instance.regrets))
        self.groups = samples * len(instance.parts) + instance.part_of[decisions]
        error = instance.space.error[samples] * instance.reach
        self.noise = size * (error + ROUNDING * run.space.amplification * abs(self.vectors).sum(axis=1))
        self.pieces = 2 ** max(1, int(math.log2(_CHILDREN) / max(size - 1, 1)))
        steps = (2 * np.arange(self.pieces) + 1) / self.pieces - 1
        self.offsets = np.array(list(itertools.product(steps, repeat=size - 1)))
        self.numbers = itertools.count()
        self.open: list[_Box] = []
        for axis, sign in itertools.product(np.eye(size), (1, -1)):
            live = np.packbits(everything >= 0)
            self.open.append(_Box(instance.floor, next(self.numbers), sign * axis, 1 - axis, everything, live, 0.0, 0))
        self.pruned = self.splitting = math.inf
        self.finisher: BranchAndCut | None = None
        self.stalled: Counter[tuple[int, float]] = Counter()
        self.handed: set[bytes] = set()

    @property
    def restricted_bound(self) -> float:
        waiting = [box.bound for box in self.open[:1]]
        waiting += [] if self.finisher is None else [self.finisher.restricted_bound]
        return min(self.incumbent.regret, self.pruned, self.splitting, *waiting)

    @property
    def bound(self) -> float:
        return min(self.restricted_bound, math.inf if self.finisher is None else self.finisher.bound)

    @property
    def done(self) -> bool:
        return len(self.open) > _MAX_BOXES or not (self.open or (self.finisher and not self.finisher.done))

    def _runs(self, entries: Array) -> tuple[Array, Array]:
        groups = self.groups[entries]
        starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
        return starts, np.diff(starts, append=len(entries))

    def _beaten(self, entries: Array, middles: Array, half: Array) -> Array:
        """(entries, boxes) whether a rival scores lower everywhere in the box."""
        vectors, noise = self.vectors[entries], self.noise[entries]
        starts, counts = self._runs(entries)
        first, sizes = np.repeat(starts, counts), np.repeat(counts, counts)
        own = np.arange(len(entries)) - first
        ranked = np.lexsort((vectors @ middles.mean(axis=0), first)) if counts.max() > _RIVALS + 1 else None
        beaten = np.zeros((len(entries), len(middles)), dtype=bool)
        for turn in range(min(counts.max() - 1, _RIVALS)):
            some = np.flatnonzero(sizes > turn + 1)
            rivals = first[some] + (own[some] + turn + 1) % sizes[some]
            if ranked is not None:
                rivals = np.where(sizes[some] > _RIVALS + 1, ranked[first[some] + turn], rivals)
            rows = vectors[some] - vectors[rivals]
            beaten[some] |= rows @ middles.T > (abs(rows) @ half + noise[some] + noise[rivals])[:, None]
        return beaten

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
        entries = box.entries[np.unpackbits(box.live, count=len(box.entries)).view(bool)]
        starts, counts = self._runs(entries)
        regrets = self.regrets[entries]
        least = np.minimum.reduceat(regrets, starts)
        undecided = np.maximum.reduceat(regrets, starts) > least
        entries, settled = entries[np.repeat(undecided, counts)], box.settled + float(least[~undecided].sum())
        stalls = box.stalls + 1 if len(entries) == len(box.entries) else 0
        if not len(entries) and self._offer(box.middle) * (1 - self.run.gap / 2) <= settled:
            self.pruned = min(self.pruned, settled)
            return 1e-4
        if len(entries) and box.half.max() < _NARROWEST:
            return self._hand_over(box)
        if stalls >= _STALLS:
            self.stalled[len(entries), settled] += 1
        endless = stalls >= _STALLS and (len(entries) <= _FEW_ENTRIES or self.stalled[len(entries), settled] > _ZOOMS)
        if not (len(entries) or self.shadow.meets(box.middle[None], box.half)[0]):
            return 1e-4
        if endless or not len(entries):
            return self._hand_over(box)
        half, middles = box.half / self.pieces, np.tile(box.middle, (len(self.offsets), 1))
        middles[:, box.half > 0] += self.offsets * box.half[box.half > 0]
        middles = middles[self.shadow.meets(middles, half)]
        if not len(middles):
            return 1e-4
        beaten, starts = self._beaten(entries, middles, half), self._runs(entries)[0]
        bounds = settled + np.minimum.reduceat(np.where(beaten, np.inf, self.regrets[entries, None]), starts).sum(
            axis=0
        )
        promising = bounds < self.run.cutoff
        self.pruned = min(self.pruned, bounds[~promising].min(initial=math.inf))
        if (inside := promising & self.shadow.meets(middles, 0 * half)).any():
            self._try_middles(entries, middles[inside], settled)
        for child in np.flatnonzero(promising).tolist():
            bound, live = max(box.bound, float(bounds[child])), np.packbits(~beaten[:, child])
            heapq.heappush(
                self.open, _Box(bound, next(self.numbers), middles[child], half, entries, live, settled, stalls)
            )
        return 3e-4 + 2e-8 * beaten.size + 1e-5 * promising.sum()

    def _try_middles(self, entries: Array, middles: Array, settled: float) -> None:
        starts, counts = self._runs(entries)
        scores = self.vectors[entries] @ middles.T
        wins = scores <= np.repeat(np.minimum.reduceat(scores, starts), counts, axis=0)
        regrets = settled + self.regrets[entries] @ wins
        if regrets.min() < self.incumbent.regret * (1 - 1e-12):
            self._offer(middles[regrets.argmin()])

    def _hand_over(self, box: _Box) -> float:
        """Give branch and cut the decisions that may win in ``box``, in every group."""
        entries = np.arange(len(self.regrets))
        while not (live := ~self._beaten(entries, box.middle[None], box.half)[:, 0]).all():
            entries = entries[live]
        allowed = np.zeros(self.instance.regrets.T.shape, dtype=bool)
        allowed.flat[entries] = True
        if (signature := np.packbits(allowed).tobytes()) not in self.handed:
            self.handed.add(signature)
            self.finisher = self.finisher or BranchAndCut(self.run, whole=False)
            self.finisher.push(allowed.T, box.bound)
        return 3e-4 + 4e-7 * len(self.regrets)
