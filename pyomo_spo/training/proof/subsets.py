"""A bound for many samples: the sum of the least regrets of disjoint subsets of them.

Each subset may have a point of its own, which loses something. But the work of a proof grows much faster than its
samples, so several small proofs get further than a large one.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.proof.boxes import MOST_ENTRIES, BoxSearch
from pyomo_spo.training.proof.branch_and_cut import MOST_COLUMNS, MOST_COORDINATES, BranchAndCut
from pyomo_spo.training.proof.splits import by_conflicts, by_nearest_rival
from pyomo_spo.training.run import Prover, Run


@dataclass(frozen=True)
class SubsetSettings:
    """The tuning of the provers that split the samples."""

    gap: float = 2e-3
    """A subset's proof ends at this gap, since the split loses more."""
    side_by_side: int = 16
    """Up to this many proofs take turns. More are run one by one, and again with more work."""
    first_block: int = 250
    last_block: int = 1300
    """The most samples in the first blocks, and in the last, whose root takes some seconds."""
    few_coordinates: int = 5
    box_entries: int = MOST_ENTRIES
    """With ``few_coordinates``, a block has up to this many (sample, decision) pairs, and the box search solves it."""
    tight_cuts: int = 110
    """A subset gets about this many of the root's tight cuts. A tree with so many still moves quickly."""
    tree_work: float = 1.0
    far: float = 0.72
    """The samples are split by conflicts once their tree has had that work, and is below this share of the regret."""


def _tree(run: Run) -> BranchAndCut | None:
    return next((prover for prover in run.provers or () if isinstance(prover, BranchAndCut)), None)


@dataclass
class _Subset:
    """Its proof ends when it has had its ``allowance`` of work, and has solved its root."""

    samples: Array
    bound: float
    allowance: float
    run: Run | None = None
    spent: float = 0.0
    ended: bool = False

    def step(self, budget: Budget) -> float:
        """Let its run, which must be there, do a little."""
        assert self.run is not None
        self.run.budget = budget
        work = 0.0 if self.run.done else self.run.step()
        self.bound = max(self.bound, self.run.bound)
        self.spent += work
        tree = _tree(self.run)
        if self.run.done or (self.spent >= self.allowance and tree is not None and tree.nodes):
            self.ended, self.run = True, None
        return work


class _Subsets(Prover):
    """Works through one split of the samples after another."""

    trial = 0.5
    settings = SubsetSettings()

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.subsets: list[_Subset] = []
        self.floors = run.instance.least(run.instance.regrets).sum(axis=0)
        self._level = self._bound = 0.0
        self._open: list[_Subset] = []
        self._exhausted = False

    @abstractmethod
    def _next_split(self) -> list[_Subset]:
        """What follows the present ``subsets``, which have all ended; nothing if no split would prove more."""

    @property
    def bound(self) -> float:
        return self._bound

    @property
    def level(self) -> float:
        return self._level

    @property
    def done(self) -> bool:
        return self._exhausted

    def step(self) -> float:
        if not self._open:
            self._open = self._next_split()
            self._exhausted = not self._open
            self.subsets = self._open or self.subsets
            return 1e-3 + 2e-7 * self.run.instance.regrets.size
        work = self._started(self._next_in_turn()).step(self.run.budget)
        self._open = [subset for subset in self.subsets if not subset.ended]
        self._level = math.fsum(subset.bound for subset in self.subsets)
        self._bound = max(self._bound, self._level)
        return work + 1e-7 * len(self.subsets)

    def _next_in_turn(self) -> _Subset:
        """Proofs without an allowance take turns. The others are finished one by one, which keeps few in memory."""
        if any(subset.allowance == math.inf for subset in self._open):
            return min(self._open, key=lambda subset: subset.spent)
        return min(self._open, key=lambda subset: subset.run is None)

    @classmethod
    def _uses_boxes(cls, run: Run) -> bool:
        return run.space.deciding <= cls.settings.few_coordinates

    def _started(self, subset: _Subset) -> _Subset:
        if subset.run is None:
            run = self.run
            methods = (BranchAndCut, BoxSearch) if self._uses_boxes(run) else (BranchAndCut,)
            instance, gap = run.instance.subset(subset.samples), max(run.gap, self.settings.gap)
            subset.run = Run(instance, [run.incumbent.point], methods, gap, run.seed, run.budget)
        return subset

    def _new(self, split: list[Array], allowance: float) -> list[_Subset]:
        return [_Subset(samples, float(self.floors[samples].sum()), allowance) for samples in split]


class Blocks(_Subsets):
    """For more samples than one LP takes quickly: the roots of blocks, which double in size, and then their trees."""

    @classmethod
    def _sizes(cls, run: Run) -> tuple[int, int]:
        """The most samples in the first blocks, and in the last."""
        settings, decisions = cls.settings, len(run.instance.regrets)
        if cls._uses_boxes(run):
            return settings.box_entries // decisions, settings.box_entries // decisions
        most = MOST_COLUMNS // decisions
        return min(settings.first_block, most), min(settings.last_block, most)

    @classmethod
    def accepts(cls, run: Run) -> bool:
        if not super().accepts(run) or run.space.size > MOST_COORDINATES:
            return False
        first, last = cls._sizes(run)
        return first > 1 and run.instance.count > min(2 * first, last)

    def _next_split(self) -> list[_Subset]:
        subsets, (first, last) = self.subsets, self._sizes(self.run)
        if not subsets:
            return self._first_split(first)
        solved_roots_only = not any(subset.allowance for subset in subsets)
        if solved_roots_only and 2 * len(subsets[0].samples) <= last:
            pairs = zip(subsets[::2], subsets[1::2], strict=True)
            merged = [_Subset(np.r_[a.samples, b.samples], a.bound + b.bound, 0.0) for a, b in pairs]
            # A single block would repeat the tree of all samples.
            return merged if len(merged) > 1 else []
        if all(subset.spent < subset.allowance for subset in subsets):
            return []
        allowance = self._allowance(len(subsets), 4 * max(subset.spent for subset in subsets))
        return [_Subset(subset.samples, subset.bound, allowance) for subset in subsets]

    def _first_split(self, size: int) -> list[_Subset]:
        run, count = self.run, self.run.instance.count
        if self._uses_boxes(run):
            blocks = np.array_split(run.proof_random.permutation(count), math.ceil(count / size))
            return self._new(blocks, self._allowance(len(blocks), self.settings.tree_work))
        order = by_nearest_rival(run.instance, run.incumbent.point, run.proof_random)
        return self._new(np.array_split(order, 2 ** math.ceil(math.log2(count / size))), 0.0)

    def _allowance(self, blocks: int, work: float) -> float:
        return math.inf if blocks <= self.settings.side_by_side else work


class ConflictSubsets(_Subsets):
    """Where the tree of the whole moves slowly: subsets that keep most of the conflicts that its root rests on."""

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return BranchAndCut.accepts(run) and run.instance.count > 1

    @property
    def waits(self) -> bool:
        if self.subsets or (tree := _tree(self.run)) is None:
            return False
        is_near = self.run.bound > self.settings.far * self.run.regret
        return is_near or not tree.root_conflicts or tree.spent < self.settings.tree_work

    @property
    def done(self) -> bool:
        tree = _tree(self.run)
        return super().done or tree is None or (tree.done and not self.subsets)

    def _next_split(self) -> list[_Subset]:
        tree = _tree(self.run)
        if tree is None or not tree.root_conflicts:
            return []
        conflicts = tree.root_conflicts
        # Once all are solved, half as many are tried.
        parts = len(self.subsets) // 2 if self.subsets else max(2, round(len(conflicts) / self.settings.tight_cuts))
        if parts < 2:
            return []
        split = by_conflicts(self.run.instance.count, conflicts, parts, self.run.proof_random)
        return self._new(split, math.inf)
