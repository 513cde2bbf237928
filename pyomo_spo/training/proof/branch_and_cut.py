"""Branch and cut on the choice of decisions, with conflicts as the only rows."""

from __future__ import annotations

import heapq
import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.cells import centre
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.proof.certificate import Certifier
from pyomo_spo.training.proof.literals import literals_of
from pyomo_spo.training.proof.master import Master, Relaxation
from pyomo_spo.training.proof.separation import Conflict, Separator, conflict_of
from pyomo_spo.training.run import Prover, Run

# A choice this near 0 or 1 is whole.
_WHOLE = 1e-6
# Beside another prover it gets one turn for this many, unless it is ahead and has proved this share of the regret.
_PATIENCE, _LEAD = 8.0, 0.5
# The most cuts that one round takes back from the pool.
_RECALLED = 30
# The weight, in a split's score, of the side that makes a group err. It mostly gains anyway.
_DEARER_SIDE = 0.6


class _Effort(NamedTuple):
    """At least ``rounds`` of up to ``cuts`` each, and more while the bound grows by the share ``progress``."""

    rounds: int
    cuts: int
    progress: float


_ROOT, _BELOW_ROOT = _Effort(5, 40, 0.002), _Effort(2, 12, 0.01)


@dataclass(order=True)
class _Node:
    bound: float
    number: int
    allowed: Array = field(compare=False)
    """(K, N) flags, packed into bits."""
    origin: tuple[int, int, int, float, float] | None = field(default=None, compare=False)
    """The split that made it: side, level and sample, the share that it moved, and the parent's LP bound."""
    rounds: int = field(default=0, compare=False)
    value: float = field(default=0.0, compare=False)


class BranchAndCut(Prover):
    """Bounds all choices if ``whole``, and else those given to ``push``. Each step solves one LP and acts on it."""

    head_start = 0.1
    """The nominal seconds for which it goes before the other provers."""

    def __init__(self, run: Run, *, whole: bool = True) -> None:
        super().__init__(run)
        incumbent, instance = self.incumbent, self.instance = run.incumbent, run.instance
        self.certifier = Certifier(literals_of(instance))
        self.separator = Separator(self.certifier, run.proof_random)
        losses = instance.regrets - instance.least(instance.regrets)[instance.part_of]
        self.master = Master(
            instance, instance.usable & (instance.floor + losses <= incumbent.regret), incumbent.regret
        )
        self.order = np.vstack([p.start + np.argsort(losses[p], axis=0, kind="stable") for p in instance.parts])
        self.samples = np.arange(instance.count)
        self.open: list[_Node] = []
        self.current: _Node | None = None
        self.numbers = itertools.count()
        self.pruned = self.undecided = math.inf
        self.gains, self.trials = np.zeros((2, 2, *losses.shape))
        self.nodes, self.work = 0, 0.0
        if whole:
            self.push(np.ones(losses.shape, dtype=bool), instance.floor)

    @property
    def due(self) -> float:
        others = [prover.bound for prover in self.run.provers or () if prover is not self]
        leads = self.bound > max([_LEAD * self.incumbent.regret, *others])
        return (self.spent - self.head_start) * (1 if leads else _PATIENCE)

    @property
    def restricted_bound(self) -> float:
        waiting = [node.bound for node in (self.current, *self.open[:1]) if node is not None]
        return min(self.incumbent.regret, self.pruned, *waiting)

    @property
    def bound(self) -> float:
        return min(self.restricted_bound, self.undecided)

    @property
    def done(self) -> bool:
        return self.current is None and not self.open

    def push(self, allowed: Array, bound: float, origin: tuple[int, int, int, float, float] | None = None) -> None:
        """Add the region in which only the decisions ``allowed`` (K, N) are chosen."""
        packed = np.packbits(self.instance.stand_ins(allowed))
        heapq.heappush(self.open, _Node(bound, next(self.numbers), packed, origin))

    def step(self) -> float:
        before = self._work()
        self._advance(self.run.clock)
        return self._work() - before

    def _work(self) -> float:
        return self.work + self.master.work + self.separator.work + self.certifier.work

    def _advance(self, clock: Clock) -> None:
        instance, master = self.instance, self.master
        if self.current is None:
            self.current = self.open[0]
            heapq.heappop(self.open)
        node = self.current
        shape = instance.regrets.shape
        allowed = np.unpackbits(node.allowed, count=instance.regrets.size).reshape(shape).astype(bool)
        allowed &= (master.column >= 0) | master.is_default | ~master.included
        self.work += 2e-4
        if node.bound >= self.run.cutoff or not np.logical_or.reduceat(allowed, instance.starts).all():
            return self._close(node.bound if node.bound >= self.run.cutoff else math.inf)
        master.rescale(self.incumbent.regret)
        master.retire()
        master.restrict(allowed)
        relaxed = master.solve(self.incumbent.regret, clock)
        if relaxed is None:
            node.rounds += 1
            return self._give_up(node, thin=False) if clock.left and node.rounds > 3 else None
        progress, node.value = relaxed.bound - node.value, relaxed.bound
        node.bound = max(node.bound, relaxed.bound)
        if node.bound >= self.run.cutoff:
            self._learn(node)
            return self._close(node.bound)
        allowed &= relaxed.bound + relaxed.penalty < self.incumbent.regret
        node.allowed = np.packbits(allowed)
        node.rounds += 1
        if (abs(relaxed.choice - np.round(relaxed.choice)) < _WHOLE).all():
            return self._settle(node, relaxed, allowed, clock)
        if not self._cut(node, relaxed, progress, clock):
            self._learn(node)
            self._branch(node, relaxed, allowed)
        return None

    def _close(self, bound: float) -> None:
        self.pruned = min(self.pruned, bound)
        self.current = None
        self.nodes += 1

    def _give_up(self, node: _Node, *, thin: bool) -> None:
        self.undecided = min(self.undecided, node.bound)
        self._close(math.inf if thin else node.bound)

    def _separate(self, relaxed: Relaxation, most: int, clock: Clock) -> bool:
        scale = self.incumbent.regret / self.instance.count
        conflicts = self.separator.separate(relaxed.choice, self.incumbent.point, scale, most, clock)
        if self.separator.point is not None:
            self.incumbent.offer(self.separator.point)
        self._add(conflicts)
        return bool(conflicts)

    def _add(self, conflicts: list[Conflict]) -> None:
        if conflicts:
            self.master.add(conflicts)

    def _cut(self, node: _Node, relaxed: Relaxation, progress: float, clock: Clock) -> bool:
        """Tighten the node, if that still pays."""
        effort = _ROOT if not self.nodes else _BELOW_ROOT
        if node.rounds > effort.rounds and progress < effort.progress * node.value:
            return False
        recalled = self.master.recall(relaxed.choice, _RECALLED)
        return recalled >= _RECALLED // 3 or self._separate(relaxed, effort.cuts, clock) or recalled > 0

    def _settle(self, node: _Node, relaxed: Relaxation, allowed: Array, clock: Clock) -> None:
        """A whole choice is realised by a point, or cut off, or split off as undecidable."""
        instance = self.instance
        if self.master.recall(relaxed.choice, _RECALLED) or self._separate(relaxed, _BELOW_ROOT.cuts, clock):
            return None
        if not self.master.included.all():
            return self._give_up(node, thin=False)
        chosen = instance.winners(-relaxed.choice)
        cell = centre(instance, chosen, self.incumbent.point, clock, all_rivals=instance.generic)
        if cell is not None:
            self.work += cell.work
            cost = float(instance.regrets[chosen, self.samples].sum())
            if self.incumbent.offer(cell.point) <= cost * (1 + SAME_REGRET) and node.bound >= self.run.cutoff:
                return self._close(node.bound)
            conflict = conflict_of(self.certifier, cell.rows, cell.walls)
            if conflict is not None:
                return self._add([conflict])
        if not clock.left:
            return None
        groups = [] if cell is None else cell.rows[:2].T.tolist()
        for sample, decision in groups:
            part = instance.parts[instance.part_of[decision]]
            if allowed[decision, sample] and allowed[part, sample].sum() > 1:
                alone = allowed.copy()
                alone[part, sample], alone[decision, sample], allowed[decision, sample] = False, True, False
                self.push(alone, node.bound)
                self.push(allowed, node.bound)
                return self._close(math.inf)
        return self._give_up(node, thin=cell is not None)

    def _learn(self, node: _Node) -> None:
        if node.origin is not None:
            side, level, sample, moved, before = node.origin
            self.gains[side, level, sample] += max(min(node.value, self.incumbent.regret) - before, 0.0) / moved
            self.trials[side, level, sample] += 1

    def _branch(self, node: _Node, relaxed: Relaxation, allowed: Array) -> None:
        """Split one group's decisions into those up to some regret and those above, by pseudo-costs."""
        instance = self.instance
        shares = relaxed.choice[self.order, self.samples]
        below = np.cumsum(shares, axis=0) - instance.part_of[:, None]
        levels, samples = np.nonzero((below > _WHOLE) & (below < 1 - _WHOLE) & (shares > 0))
        if not len(levels):
            return self._give_up(node, thin=False)
        moved = np.array([1 - below[levels, samples], below[levels, samples]])
        ranked = np.where(allowed, self.master.losses, np.inf)[self.order, self.samples]
        prior = np.minimum(ranked[levels + 1, samples], self.incumbent.regret)
        gains = (self.gains[:, levels, samples] + prior) / (self.trials[:, levels, samples] + 1)
        gains = gains * moved + 1e-6 * self.incumbent.regret
        best = int(np.argmax(gains[0] * gains[1] ** _DEARER_SIDE))
        level, sample = int(levels[best]), int(samples[best])
        part = instance.parts[instance.part_of[level]]
        for side, dropped in enumerate((slice(level + 1, part.stop), slice(part.start, level + 1))):
            child = allowed.copy()
            child[self.order[dropped, sample], sample] = False
            self.push(child, node.bound, (side, level, sample, float(moved[side, best]), node.value))
        self.work += 3e-4 + 3e-8 * allowed.size
        return self._close(math.inf)
