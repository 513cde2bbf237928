"""Branch and cut on which decision each sample takes.

The only cuts are *conflicts*: sets of choices that no predictor makes together.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.proof.arrays import CUT_OFF, FAILED, FULL, UNFINISHED
from pyomo_spo.training.decisions.cells import centre
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.proof.conflicts.certificate import Certifier
from pyomo_spo.training.proof.conflicts.columns import Columns, within_reach
from pyomo_spo.training.proof.conflicts.literals import literals_of
from pyomo_spo.training.proof.conflicts.master import Master, Start
from pyomo_spo.training.proof.conflicts.separation import Separator
from pyomo_spo.training.run import Prover, Run

MOST_COLUMNS = 200_000
"""Past this many decisions of samples, a pivot is too slow for a tree."""
MOST_COORDINATES = 1000
"""Past this many coordinates, the LP that finds conflicts is too slow."""

# A share this near 0 or 1 is integral.
_INTEGRAL = 1e-6


@dataclass(frozen=True)
class _Effort:
    """At least ``rounds`` of cuts, and more while the bound grows by this share of the incumbent's regret."""

    rounds: int
    progress: float


_AT_ROOT, _BELOW_ROOT = _Effort(5, 1e-4), _Effort(2, 0.01)


@dataclass(frozen=True)
class TreeSettings:
    """The tuning of branch and cut."""

    at_root: _Effort = _AT_ROOT
    below_root: _Effort = _BELOW_ROOT
    enough_recalled: int = 25
    """With this many cuts back from the pool, a round seeks no new ones."""
    dearer_side: float = 0.6
    """The exponent, in a split's score, of the side with the higher regrets. That side mostly gains anyway."""
    step_work: float = 3e-3
    memory: float = 4e8
    """Once the open nodes take this many bytes, the search goes depth first."""
    most_failures: int = 30
    """A node is given up after this many solves that failed, or that ended unfinished without a gain."""


class _Split(NamedTuple):
    """For pseudo-costs: the ``side`` taken after a ``column``, the share ``moved``, and the parent's ``value``."""

    side: int
    column: int
    moved: float
    value: float


@dataclass(order=True, slots=True)
class _Node:
    bound: float
    number: int
    allowed: Array = field(compare=False)
    """Flags on the columns, packed into bits."""
    start: Start = field(compare=False)
    origin: _Split | None = field(compare=False)
    rounds: int = field(default=0, compare=False)
    failures: int = field(default=0, compare=False)
    value: float = field(default=0.0, compare=False)


class BranchAndCut(Prover):
    """Bounds all choices if ``whole``, and else those given to ``push``. It takes the node of least bound first."""

    head_start = 0.1
    settings = TreeSettings()

    def __init__(self, run: Run, *, whole: bool = True) -> None:
        super().__init__(run)
        self.incumbent, self.instance = run.incumbent, run.instance
        columns = self.columns = Columns(self.instance, within_reach(self.instance, run.regret))
        self.master = Master(columns)
        self.separator = Separator(Certifier(literals_of(self.instance)), self.master, run.proof_random)
        self.open: list[_Node] = []
        self.diving: list[_Node] = []
        """Open nodes that go first. The last is under way."""
        self.pruned = self.undecided = math.inf
        """The least bound of the closed nodes, and of those that were given up."""
        self.gains, self.trials = np.zeros((2, 2, len(columns)))
        """For pseudo-costs, by side and column."""
        self.made, self.nodes, self.work = 0, 0, 0.0
        self.root_conflicts: list[tuple[Array, float]] | None = None
        """Once the root is solved: the samples of each cut that its bound rests on, and that cut's multiplier."""
        self._solving: _Node | None = None
        if whole:
            self.push(np.ones(self.instance.regrets.shape, dtype=bool), self.instance.floor)

    @classmethod
    def accepts(cls, run: Run) -> bool:
        small = super().accepts(run) and run.space.size <= MOST_COORDINATES
        return small and int(within_reach(run.instance, run.regret).sum()) <= MOST_COLUMNS

    @property
    def restricted_bound(self) -> float:
        waiting = self.diving + self.open[:1]
        return min(self.incumbent.regret, self.pruned, *(node.bound for node in waiting))

    @property
    def bound(self) -> float:
        return min(self.restricted_bound, self.undecided)

    @property
    def done(self) -> bool:
        return not (self.diving or self.open)

    def push(self, allowed: Array, bound: float) -> None:
        """Add the region in which only the decisions ``allowed`` (K, N) are chosen."""
        flags = self.instance.stand_ins(allowed)[self.columns.decisions, self.columns.samples]
        heapq.heappush(self.open, self._node(flags, bound, Start()))

    def _node(self, allowed: Array, bound: float, start: Start, origin: _Split | None = None) -> _Node:
        # Among equal bounds the latest goes first, since its basis is nearest.
        self.made += 1
        return _Node(bound, -self.made, np.packbits(allowed), start, origin)

    def step(self) -> float:
        before = self._work()
        self._advance()
        while self._work() - before < self.settings.step_work and not self.done and self.run.budget.left:
            self._advance()
        return self._work() - before

    def _work(self) -> float:
        return self.work + self.master.work + self.separator.work

    def _advance(self) -> None:
        """Solve one LP and act on it."""
        master, floor, cutoff = self.master, self.instance.floor, self.run.cutoff
        if not self.diving:
            self.diving.append(self.open[0])
            heapq.heappop(self.open)
        node = self.diving[-1]
        allowed = np.unpackbits(node.allowed, count=len(self.columns)).view(bool)
        self.work += 8e-5 + 1e-8 * len(allowed)
        if node.bound >= cutoff:
            return self._close(node.bound)
        if not np.logical_or.reduceat(allowed, self.columns.starts).all():
            return self._close(math.inf)
        if self._solving is not node:
            master.restore(node.start)
            self._solving = node
        outcome = master.solve(allowed, cutoff - floor)
        value = floor + master.bound
        if outcome == FAILED or (outcome == UNFINISHED and not value > node.bound):
            return self._note_failure(node)
        node.bound = max(node.bound, value)
        if outcome == UNFINISHED:
            return None
        progress = value - node.value
        node.value = value
        node.rounds += 1
        if outcome == CUT_OFF:
            self._record(node)
            return self._close(max(node.bound, cutoff))
        # Reduced-cost fixing.
        allowed &= value + master.penalties < self.incumbent.regret
        node.allowed = np.packbits(allowed)
        if outcome != FULL and (abs(master.shares - 0.5) > 0.5 - _INTEGRAL).all():
            return self._check_integral(node, allowed)
        if outcome == FULL or not self._cut(node, progress):
            self._record(node)
            self._branch(node, allowed)
        return None

    def _close(self, bound: float, *children: _Node) -> None:
        """End the node under way. It stays open until its children are, so Ctrl-C leaves the bound true."""
        self.pruned, self.nodes = min(self.pruned, bound), self.nodes + 1
        size = 500 + len(self.columns) / 8 + sum(child.start.basis.nbytes for child in children)
        if len(self.open) * size > self.settings.memory:
            self.diving[-1:] = children
            return
        for child in children:
            heapq.heappush(self.open, child)
        self.diving.pop()

    def _note_failure(self, node: _Node) -> None:
        node.failures += 1
        if node.failures > self.settings.most_failures:
            self._give_up(node, thin=False)

    def _give_up(self, node: _Node, *, thin: bool) -> None:
        """Close a node without proof. If its cell is too ``thin`` to judge, the restricted bound leaves it out."""
        self.undecided = min(self.undecided, node.bound)
        self._close(math.inf if thin else node.bound)

    def _separate(self) -> bool:
        found = self.separator.separate(self.incumbent.point, self.incumbent.regret)
        if self.separator.point is not None:
            self.incumbent.offer(self.separator.point)
            self.work += 5e-5 + 2e-8 * self.instance.regrets.size
        return found > 0

    def _cut(self, node: _Node, progress: float) -> bool:
        """Add cuts to the node, if they still raise its bound enough. Returns whether there were any."""
        effort = self.settings.below_root if self.nodes else self.settings.at_root
        if node.rounds > effort.rounds and progress < effort.progress * self.incumbent.regret:
            return False
        recalled = self.master.recall()
        return recalled >= self.settings.enough_recalled or self._separate() or recalled > 0

    def _check_integral(self, node: _Node, allowed: Array) -> None:
        """Find a point that makes the integral choice, or a cut against it. Failing both, branch on a part of it."""
        instance, columns, budget = self.instance, self.columns, self.run.budget
        if self.master.recall() or self._separate():
            return None
        taken = np.flatnonzero(self.master.shares > 0.5)
        chosen = columns.decisions[taken].reshape(instance.count, -1).T
        cell = centre(instance, chosen, self.incumbent.point, budget, all_rivals=instance.generic)
        if cell is not None:
            self.work += cell.work
            cost = instance.floor + float(columns.losses[taken].sum())
            if self.incumbent.offer(cell.point) <= cost * (1 + SAME_REGRET) and node.bound >= self.run.cutoff:
                return self._close(node.bound)
            if self.separator.add(cell.rows, cell.inequalities):
                return None
        if not budget.left:
            return None
        for column in [] if cell is None else columns.numbers[cell.rows[1], cell.rows[0]].tolist():
            if allowed[column] and allowed[columns.beside(column)].sum() > 1:
                chosen_only, start = allowed.copy(), self.master.save()
                chosen_only[columns.beside(column)] = False
                chosen_only[column] = True
                allowed[column] = False
                return self._close(math.inf, *(self._node(mask, node.bound, start) for mask in (chosen_only, allowed)))
        return self._give_up(node, thin=cell is not None)

    def _record(self, node: _Node) -> None:
        """Update the pseudo-costs, or at the root keep its conflicts."""
        if node.origin is not None:
            side, column, moved, before = node.origin
            self.gains[side, column] += max(min(node.value, self.incumbent.regret) - before, 0.0) / moved
            self.trials[side, column] += 1
        elif self.root_conflicts is None:
            samples, cuts = self.columns.samples, self.master.tight_cuts()
            self.root_conflicts = [(np.unique(samples[members]), multiplier) for members, _, multiplier in cuts]

    def _branch(self, node: _Node, allowed: Array) -> None:
        """Split one group's decisions into those up to some regret and those above, by pseudo-costs."""
        columns, regret = self.columns, self.incumbent.regret
        shares = np.maximum(self.master.shares, 0.0) * allowed
        taken = np.flatnonzero(shares > _INTEGRAL)
        pairs = np.flatnonzero(columns.groups[taken[:-1]] == columns.groups[taken[1:]])
        if not len(pairs):
            return self._split_any(node, allowed)
        after, sums = taken[pairs], np.concatenate([[0.0], np.cumsum(shares)])
        below = np.clip(sums[after + 1] - sums[columns.starts[columns.groups[after]]], _INTEGRAL, 1 - _INTEGRAL)
        moved = np.array([1 - below, below])
        prior = np.minimum(columns.losses[after + 1], regret)
        gains = (self.gains[:, after] + prior) / (self.trials[:, after] + 1) * moved + 1e-6 * regret
        best = int(np.argmax(gains[0] * gains[1] ** self.settings.dearer_side))
        return self._split(node, allowed, int(after[best]), moved[:, best].tolist())

    def _split_any(self, node: _Node, allowed: Array) -> None:
        """Split any group. It is for shares that suggest none, as after reduced-cost fixing."""
        left = np.flatnonzero(allowed)
        pairs = np.flatnonzero(self.columns.groups[left[:-1]] == self.columns.groups[left[1:]])
        if len(pairs):
            return self._split(node, allowed, int(left[pairs[0]]), [1.0, 1.0])
        return self._note_failure(node)

    def _split(self, node: _Node, allowed: Array, column: int, moved: list[float]) -> None:
        group, start, children = self.columns.beside(column), self.master.save(), []
        for side, dropped in enumerate((slice(column + 1, group.stop), slice(group.start, column + 1))):
            mask = allowed.copy()
            mask[dropped] = False
            children.append(self._node(mask, node.bound, start, _Split(side, column, moved[side], node.value)))
        self.work += 1.5e-4 + 2e-8 * len(allowed)
        self._close(math.inf, *children)
