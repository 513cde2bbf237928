"""Training over listed decisions: search and proof take turns, by work and not by the clock."""

from __future__ import annotations

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.cells import centre
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.proof import boxes
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut, cutoff
from pyomo_spo.training.search.annealing import Search

# Search goes first for this many nominal seconds, since a good incumbent shrinks the proof.
_HEAD_START = 0.15
# Boxes get this many turns for each of branch and cut's, once the second has had its chance.
_BOX_PREFERENCE, _CUT_HEAD_START = 8.0, 0.1
# They share equally while branch and cut is ahead and has proved this share of the regret, as with few samples.
_LEAD = 0.5
# Once only cells too thin to judge are left, the other prover gets this many nominal seconds on top of as many as
# the proof has taken. It rarely decides them, and would otherwise try until the time limit.
_LAST_CHANCE = 0.3


def _search_for(instance: Instance, point: Array, seed: int, work: float, seconds: float) -> Array:
    """A search of its own, for another process."""
    clock, incumbent = Clock(seconds), Incumbent(instance, point)
    search = Search(incumbent, np.random.default_rng(seed), clock, first=4)
    while work > 0 and clock.left and incumbent.regret > instance.floor:
        work -= search.step()
    return incumbent.point


class ListedTraining:
    """The state of training on one instance."""

    def __init__(self, instance: Instance, starts: list[Array], gap: float, seed: int, clock: Clock) -> None:
        self.instance, self.gap, self.clock = instance, gap, clock
        self.search_random, self.proof_random = np.random.default_rng(seed).spawn(2)
        self.incumbent = Incumbent(instance, instance.space.point(starts[0]))
        for weights in starts[1:]:
            self.incumbent.offer(instance.space.point(weights))
        self.search: Search | None = None
        self.provers: list[BranchAndCut | boxes.BoxSearch] = []
        self.search_work, self.proof_work = 0.0, [0.0, 0.0]
        self.helped = False
        self.proof_budget = np.inf

    @property
    def regret(self) -> float:
        """The incumbent's."""
        return self.incumbent.regret

    @property
    def bound(self) -> float:
        """No predictor has a lower regret."""
        return max([self.instance.floor, *(prover.bound for prover in self.provers)])

    @property
    def restricted_bound(self) -> float:
        """The same, but for cells too thin to judge."""
        return max([self.instance.floor, *(prover.restricted_bound for prover in self.provers)])

    @property
    def done(self) -> bool:
        """Whether the gap is closed, or nothing is left that could close it."""
        enough = cutoff(self.incumbent, self.gap)
        spent = all(prover.done for prover in self.provers) or sum(self.proof_work) > self.proof_budget
        exhausted = spent and self.restricted_bound >= enough
        return self.bound >= enough or exhausted or not self.instance.space.size

    def _search_share(self) -> float:
        """Where the bound is far off, time is better spent on the predictor; where it is near, on the proof."""
        if self.helped:
            return 0.05
        if sum(self.proof_work) < 0.5:
            return 0.35
        return float(np.interp(self.bound / self.regret, [0.1, 0.3, 0.55, 0.8], [0.92, 0.6, 0.25, 0.12]))

    def step(self) -> float:
        """Do a little. Returns the work, in nominal seconds."""
        instance = self.instance
        if self.search is None:
            # If every group can have its best decision, one LP finds the point.
            cell = centre(instance, instance.winners(instance.regrets), self.incumbent.point, self.clock.share(0.25))
            if cell is not None:
                self.incumbent.offer(cell.point)
            self.search = Search(self.incumbent, self.search_random, self.clock)
            return 1e-3
        share = self._search_share()
        waiting = [number for number, prover in enumerate(self.provers) if not prover.done]
        behind = (self.search_work - _HEAD_START) * (1 - share) <= sum(self.proof_work) * share
        if behind or (self.provers and not waiting):
            work = self.search.step()
            self.search_work += work
            return work
        if not self.provers:
            self._start_proofs()
            return 1e-3
        cuts_lead = self.provers[0].bound > max(self.provers[-1].bound, _LEAD * self.regret)
        turns = [(self.proof_work[0] - _CUT_HEAD_START) * (1 if cuts_lead else _BOX_PREFERENCE), self.proof_work[1]]
        number = min(waiting, key=turns.__getitem__)
        work = self.provers[number].step(self.clock)
        self.proof_work[number] += work
        if self.restricted_bound >= cutoff(self.incumbent, self.gap):
            self.proof_budget = min(self.proof_budget, 2 * sum(self.proof_work) + _LAST_CHANCE)
        return work

    def _start_proofs(self) -> None:
        cuts = BranchAndCut(self.incumbent, self.gap, self.proof_random)
        cuts.push(np.ones(self.instance.regrets.shape, dtype=bool), self.instance.floor)
        self.provers.append(cuts)
        if boxes.suits(self.instance):
            self.provers.append(boxes.BoxSearch(self.incumbent, self.gap, self.proof_random))

    def errand(self, work: float) -> tuple[object, ...]:
        """A search that another process can run: a function and its arguments. It returns a point to ``offer``."""
        self.helped = self.bound > 0.3 * self.regret
        seed = int(self.search_random.integers(2**32))
        return _search_for, self.instance, self.incumbent.point, seed, work, self.clock.left

    def offer(self, point: Array) -> None:
        """Take the result of an errand."""
        self.incumbent.offer(point)

    def finish(self, clock: Clock) -> list[Array]:
        """The incumbent's weights, preceded by those of its cell's centre if that is no worse."""
        instance, point = self.instance, self.incumbent.point
        charged = instance.charged(point)
        choices = [(instance.winners(-charged), False)]
        if instance.generic and (charged >= 0).sum() > choices[0][0].size:
            # Merged duplicates are charged one decision, but on a tie each would get its own worst.
            nudge = instance.scores(instance.space.inner_point(np.random.default_rng(0)))
            choices.insert(0, (instance.winners(np.where(charged >= 0, nudge, np.inf)), True))
        for chosen, all_rivals in choices:
            cell = centre(instance, chosen, point, clock, all_rivals=all_rivals)
            middle = None if cell is None or cell.margin <= 0 else instance.space.admit(cell.point)
            if middle is not None and instance.regret(middle) <= self.regret:
                return [instance.space.weights(middle), instance.space.weights(point)]
        return [instance.space.weights(point)]
