"""A bound for many samples: the least regrets of disjoint subsets of them add up to one.

Each subset may have a point of its own, which loses something. But the work of a proof grows much faster than its
samples, so several small proofs get further than a large one.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.proof.boxes import MOST_ENTRIES, BoxSearch
from pyomo_spo.training.proof.branch_and_cut import MOST_COLUMNS, MOST_COORDINATES, BranchAndCut
from pyomo_spo.training.proof.splits import by_conflicts, by_nearest_rival
from pyomo_spo.training.run import Errand, Prover, Run

# A subset's proof ends at this gap, since the split loses more.
_GAP = 2e-3
# Up to this many proofs are kept under way side by side. More are run one by one, and again with more work.
_SIDE_BY_SIDE = 16
# The first blocks have up to this many samples, and the last up to this many, whose root takes some seconds.
_FIRST_BLOCK, _LAST_BLOCK = 250, 1300
# With up to this many coordinates, boxes solve a block of any size that they accept.
_FEW_COORDINATES = 5
# A subset gets about this many of the root's tight cuts. A tree with so many still moves quickly.
_TIGHT_CUTS = 110
# The whole is split by its conflicts once its tree has had this work, and is short of this share of the regret.
_TREE_WORK, _FAR = 1.0, 0.72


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
    lent: bool = False

    def step(self, budget: Budget) -> float:
        """Let its run, which must be there, do a little."""
        assert self.run is not None
        self.run.budget = budget
        work = 0.0 if self.run.done else self.run.step()
        self.bound, self.spent, tree = max(self.bound, self.run.bound), self.spent + work, _tree(self.run)
        if self.run.done or (self.spent >= self.allowance and tree is not None and tree.nodes):
            self.ended, self.run = True, None
        return work


def _prove_elsewhere(subsets: list[_Subset], work: float, seconds: float) -> list[_Subset]:
    budget = Budget(seconds)
    for subset in subsets:
        while work > 0 and budget.left and not subset.ended:
            work -= subset.step(budget)
    return subsets


class _Subsets(Prover):
    """Works through one split of the samples after another."""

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

    @property
    def waits(self) -> bool:
        return bool(self._open) and all(subset.lent for subset in self._open)

    def step(self) -> float:
        if not self._open:
            subsets = self._next_split()
            self.subsets, self._open, self._exhausted = subsets or self.subsets, subsets, not subsets
            return 1e-3 + 2e-7 * self.run.instance.regrets.size
        work = self._started(next(self._in_turn())).step(self.run.budget)
        self._add_up()
        return work + 1e-7 * len(self.subsets)

    def _in_turn(self) -> Iterator[_Subset]:
        """Proofs without an end take turns. The others are finished one by one, which keeps few in memory."""
        here = (subset for subset in self._open if not subset.lent)
        return iter(sorted(here, key=lambda own: own.spent if own.allowance == math.inf else own.run is None))

    def _started(self, subset: _Subset) -> _Subset:
        if subset.run is None:
            run = self.run
            methods = (BranchAndCut, BoxSearch) if run.space.deciding <= _FEW_COORDINATES else (BranchAndCut,)
            instance, gap = run.instance.subset(subset.samples), max(run.gap, _GAP)
            subset.run = Run(instance, [run.incumbent.point], methods, gap, run.seed, run.budget)
        return subset

    def _add_up(self) -> None:
        self._open = [subset for subset in self.subsets if not subset.ended]
        self._level = math.fsum(subset.bound for subset in self.subsets)
        self._bound = max(self._bound, self._level)

    def lend(self, work: float, seconds: float, helpers: int) -> Errand | None:
        here, spent = list(self._in_turn()), [subset.spent for subset in self.subsets if subset.ended]
        endless = not spent or any(subset.allowance == math.inf for subset in here)
        lent = here[1:][
            : 1 if endless else int(min(work / (np.mean(spent) + 1e-2), len(here) // (helpers + 1) - 1)) + 1
        ]
        if not lent:
            return None

        def settle(results: list[_Subset] | None) -> None:
            for subset, result in zip(lent, results or lent, strict=True):
                vars(subset).update(vars(result), lent=False)
            self._add_up()

        for subset in lent:
            self._started(subset).lent = True
        # A helper may be a thread that outlives an interruption, so it gets the runs for itself.
        copies = [replace(subset) for subset in lent]
        for subset in lent:
            subset.run = None
        return Errand(_prove_elsewhere, (copies, work, seconds), settle)

    def _again(self, allowance: float) -> list[_Subset]:
        """The same subsets, to be proved anew with more work."""
        allowance = math.inf if len(self.subsets) <= _SIDE_BY_SIDE else allowance
        return [_Subset(subset.samples, subset.bound, allowance) for subset in self.subsets]


class Blocks(_Subsets):
    """For more samples than one LP takes quickly: the roots of blocks, which double in size, and then their trees."""

    trial = 0.5

    @staticmethod
    def _sizes(run: Run) -> tuple[int, int]:
        """The most samples in the first blocks, and in the last."""
        decisions = len(run.instance.regrets)
        if run.space.deciding <= _FEW_COORDINATES:
            return MOST_ENTRIES // decisions, MOST_ENTRIES // decisions
        return min(_FIRST_BLOCK, MOST_COLUMNS // decisions), min(_LAST_BLOCK, MOST_COLUMNS // decisions)

    @classmethod
    def accepts(cls, run: Run) -> bool:
        if not super().accepts(run) or run.space.size > MOST_COORDINATES:
            return False
        first, last = cls._sizes(run)
        return first > 1 and run.instance.count > min(2 * first, last)

    def _next_split(self) -> list[_Subset]:
        run, count, (first, last) = self.run, self.run.instance.count, self._sizes(self.run)
        if not self.subsets:
            if run.space.deciding <= _FEW_COORDINATES:
                blocks = np.array_split(run.proof_random.permutation(count), math.ceil(count / first))
                allowance = math.inf if len(blocks) <= _SIDE_BY_SIDE else _TREE_WORK
            else:
                order = by_nearest_rival(run.instance, run.incumbent.point, run.proof_random)
                blocks, allowance = np.array_split(order, 2 ** math.ceil(math.log2(count / first))), 0.0
            return [_Subset(block, float(self.floors[block].sum()), allowance) for block in blocks]
        subsets, allowance = self.subsets, max(subset.allowance for subset in self.subsets)
        if not allowance and 2 * len(subsets[0].samples) <= last:
            pairs = zip(subsets[::2], subsets[1::2], strict=True)
            return [_Subset(np.r_[a.samples, b.samples], a.bound + b.bound, 0.0) for a, b in pairs if len(subsets) > 2]
        unsolved = any(subset.spent >= subset.allowance for subset in subsets)
        return self._again(4 * max(subset.spent for subset in subsets)) * unsolved


class ConflictSubsets(_Subsets):
    """Where the tree of the whole moves slowly: subsets that keep most of the conflicts that its root rests on."""

    trial = 0.5

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return BranchAndCut.accepts(run) and run.instance.count > 1

    @property
    def waits(self) -> bool:
        if self.subsets:
            return super().waits
        tree = _tree(self.run)
        return tree is not None and (
            not tree.root_conflicts or tree.spent < _TREE_WORK or self.run.bound > _FAR * self.run.regret
        )

    @property
    def done(self) -> bool:
        return super().done or (tree := _tree(self.run)) is None or (tree.done and not self.subsets)

    def _next_split(self) -> list[_Subset]:
        conflicts = [] if (tree := _tree(self.run)) is None else tree.root_conflicts or []
        # Once all are solved, half as many are tried.
        parts = len(self.subsets) // 2 if self.subsets else max(2, round(len(conflicts) / _TIGHT_CUTS))
        if parts < 2 or not conflicts:
            return []
        split = by_conflicts(self.run.instance.count, conflicts, parts, self.run.proof_random)
        return [_Subset(samples, float(self.floors[samples].sum()), math.inf) for samples in split]
