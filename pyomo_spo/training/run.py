"""One run of training on one independent problem, in which trainers and provers take turns.

Turns go by *work*, the nominal seconds that each step reports, and not by the clock. Their order therefore depends
only on the seed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.incumbent import SAME_REGRET, Incumbent

# Search goes first for this many nominal seconds, since a good incumbent shrinks the proof.
_HEAD_START = 0.15
# Once only cells too thin to judge are left, the provers get this many nominal seconds on top of as many as the proof
# has taken. They rarely decide those cells, and would otherwise try until the time limit.
_LAST_CHANCE = 0.3


class Method(ABC):
    """A trainer or a prover. It is made when its kind first has a turn, if it accepts the run."""

    def __init__(self, run: Run) -> None:
        self.run, self.spent = run, 0.0

    @classmethod
    def accepts(cls, run: Run) -> bool:
        """Whether it can work on ``run``. By default, where the decisions are listed."""
        return isinstance(run.decisions, Instance)

    @abstractmethod
    def step(self) -> float:
        """Do a little. Returns the work, in nominal seconds."""

    @property
    def due(self) -> float:
        """Among the methods of one kind, that with the least goes next."""
        return self.spent

    @property
    def done(self) -> bool:
        """Whether it has nothing left to try."""
        return False


class Trainer(Method):
    """Offers points to the run's incumbent."""


class Prover(Method):
    """Raises a bound on the regret of every point."""

    @property
    @abstractmethod
    def bound(self) -> float:
        """No point has a lower regret."""

    @property
    def restricted_bound(self) -> float:
        """The same, but for cells so thin that they could be neither entered nor proved empty."""
        return self.bound


class Run:
    """What the ``methods`` share while they work on the listed or pooled ``decisions``, from the points ``starts``."""

    def __init__(
        self,
        decisions: Instance | Pool,
        starts: Sequence[Array],
        methods: Sequence[type[Method]],
        gap: float,
        seed: int,
        clock: Clock,
    ) -> None:
        self.decisions, self.space, self.methods = decisions, decisions.space, methods
        self.gap, self.seed, self.clock = gap, seed, clock
        self.search_random, self.proof_random = np.random.default_rng(seed).spawn(2)
        self.incumbent = Incumbent(decisions, starts[0])
        # A start on the walls may tie everything. But a pool that has seen a far-off point misjudges the decisions.
        inside = isinstance(decisions, Instance) or self.space.is_one_ray or not self.space.expand(starts[0]).any()
        for point in [*starts[1:], *[self.space.inner] * bool(len(self.space.walls) and inside)]:
            self.incumbent.offer(point)
        self.trainers: list[Trainer] | None = None
        self.provers: list[Prover] | None = None
        self.restart: Array | None = None
        """A good point other than the incumbent, which one trainer leaves for another to start from."""
        self.searched_elsewhere = False
        """Whether others search, which leaves this run's time to the proof."""
        self._proof_budget = np.inf

    @property
    def instance(self) -> Instance:
        """The decisions, for a method that accepts only listed ones."""
        assert isinstance(self.decisions, Instance)
        return self.decisions

    @property
    def pool(self) -> Pool:
        """The decisions, for a method that accepts only pooled ones."""
        assert isinstance(self.decisions, Pool)
        return self.decisions

    @property
    def regret(self) -> float:
        """The incumbent's."""
        return self.incumbent.regret

    @property
    def cutoff(self) -> float:
        """A region whose bound reaches this needs no more work."""
        return self.regret * (1 - max(0.9 * self.gap, SAME_REGRET))

    @property
    def bound(self) -> float:
        """No allowed predictor has a lower regret."""
        floor = self.regret if self.space.is_one_ray else self.decisions.floor
        return max([floor, *(prover.bound for prover in self.provers or ())])

    @property
    def restricted_bound(self) -> float:
        """The same, but for cells too thin to judge."""
        return max([self.bound, *(prover.restricted_bound for prover in self.provers or ())])

    @property
    def done(self) -> bool:
        """Whether the gap is closed, or nothing is left that could close it."""
        spent = all(prover.done for prover in self.provers or ()) or _spent(self.provers) > self._proof_budget
        idle = self.provers is not None and all(trainer.done for trainer in self.trainers or ())
        return self.bound >= self.cutoff or (spent and (idle or self.restricted_bound >= self.cutoff))

    def _search_share(self) -> float:
        """Where the bound is far off, time is better spent on the predictor; where it is near, on the proof."""
        if self.searched_elsewhere:
            return 0.05
        if _spent(self.provers) < 0.5:
            return 0.35
        return float(np.interp(self.bound / self.regret, [0.1, 0.3, 0.55, 0.8], [0.92, 0.6, 0.25, 0.12]))

    def step(self) -> float:
        """Give one method a turn. Returns its work."""
        accepted = (method for method in self.methods if method.accepts(self))
        if self.trainers is None:
            self.trainers = [method(self) for method in accepted if issubclass(method, Trainer)]
            return 1e-3
        share, trainers = self._search_share(), [trainer for trainer in self.trainers if not trainer.done]
        behind = trainers and (_spent(self.trainers) - _HEAD_START) * (1 - share) <= _spent(self.provers) * share
        if self.provers is None and not behind:
            self.provers = [method(self) for method in accepted if issubclass(method, Prover)]
            return 1e-3
        provers = [] if behind else [prover for prover in self.provers or () if not prover.done]
        waiting: Sequence[Method] = provers or trainers
        method = min(waiting, key=lambda method: method.due)
        work = method.step()
        method.spent += work
        if provers and self.restricted_bound >= self.cutoff:
            self._proof_budget = min(self._proof_budget, 2 * _spent(self.provers) + _LAST_CHANCE)
        return work


def _spent(methods: Sequence[Method] | None) -> float:
    return sum(method.spent for method in methods or ())
