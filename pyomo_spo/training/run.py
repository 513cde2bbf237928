"""One run of training on one independent problem, in which trainers and provers take turns.

Turns go by the work units that each step reports, and not by time. Their order therefore depends only on the seed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.incumbent import SAME_REGRET, Incumbent
from pyomo_spo.training.pace import Pace

# Once only cells too thin to judge are left, the provers get this many work units on top of as many as the proof
# has taken. They rarely decide those cells, and would otherwise try until the time limit.
_LAST_CHANCE = 0.3
# The search gains while the last three quarters of its work took this share off the regret. A prover gains while the
# last half of its work took this share off the gap.
_SEARCH_GAIN, _PROOF_GAIN = 1e-3, 0.01
# Neither counts as stalled before it has had so many work units.
_FAIR_CHANCE = 3.0
# The search's share of the work: at first, where others search, where only the proof gains, and at most.
_FIRST_SHARE, _ELSEWHERE_SHARE, _STALLED_SHARE, _MOST_SHARE = 0.35, 0.05, 0.15, 0.97


class Worker(ABC):
    """A search or a prover. It is made when its kind first has a turn, if it accepts the run."""

    works_on: ClassVar[type] = Instance
    """What it needs to know of the decisions: an ``Instance`` that lists them, a ``Pool``, or only ``Forecasts``."""

    def __init__(self, run: Run) -> None:
        self.run, self.spent = run, 0.0

    @classmethod
    def accepts(cls, run: Run) -> bool:
        """Whether it can work on ``run``."""
        return isinstance(run.decisions, cls.works_on)

    @abstractmethod
    def step(self) -> float:
        """Do a little. Returns the work, in work units."""

    @property
    def done(self) -> bool:
        """Whether it has nothing left to try."""
        return False


class Trainer(Worker):
    """Offers points to the run's incumbent."""

    @property
    def due(self) -> float:
        """Among the trainers, that with the least goes next."""
        return self.spent


class Rounds(Trainer):
    """A search that is written as a generator, which yields the work of each step."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._steps: Iterator[float] = iter(())

    @abstractmethod
    def rounds(self) -> Iterator[float]:
        """Search without end."""

    def step(self) -> float:
        if (work := next(self._steps, None)) is None:
            # At first, and when the run is resumed after an exception has ended the generator.
            self._steps = self.rounds()
            work = next(self._steps)
        return work


class Prover(Worker):
    """Raises a bound on the regret of every point. The prover with the best forecast *leads*."""

    head_start = 0.0
    """The work units for which it goes before the other provers."""
    trial = 0.1
    """The work units for which it counts as gaining and as leading, whatever it proves."""
    patience = 8.0
    """While another prover leads, it gets one turn for this many."""
    gains_late = False
    """Whether its bound stays low for long, and then closes quickly."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.pace = Pace(0.0)

    @property
    @abstractmethod
    def bound(self) -> float:
        """No point has a lower regret."""

    @property
    def restricted_bound(self) -> float:
        """The same, but for cells so thin that they could be neither entered nor proved empty."""
        return self.bound

    @property
    def level(self) -> float:
        """The figure by whose growth it is judged."""
        return self.bound

    @property
    def waits(self) -> bool:
        """Whether it is not done, but has no use for a turn now."""
        return False


class Run:
    """What the ``workers`` share while they work on the ``decisions``, from the points ``starts``."""

    head_start = 0.15
    """The work units for which search goes first, since a good incumbent shrinks the proof."""
    head_start_per_decision = 3e-5
    """Where decisions are enumerated, it is no more than this much for each decision of each sample."""

    def __init__(
        self,
        decisions: Instance | Pool | Forecasts,
        starts: Sequence[Array],
        workers: Sequence[type[Worker]],
        gap: float,
        seed: int,
        budget: Budget,
    ) -> None:
        self.decisions, self.space, self.workers = decisions, decisions.space, workers
        self.gap, self.seed, self.budget = gap, seed, budget
        self.search_random, self.proof_random = np.random.default_rng(seed).spawn(2)
        self.incumbent = Incumbent(decisions, starts[0])
        # A start on the boundary may tie everything. But a pool that has seen a far-off point misjudges the decisions.
        inside = isinstance(decisions, Instance) or self.space.is_one_ray or not self.space.expand(starts[0]).any()
        for point in starts[1:]:
            self.incumbent.offer(point)
        if len(self.space.inequalities) and inside:
            self.incumbent.offer(self.space.inner)
        self.trainers: list[Trainer] | None = None
        self.provers: list[Prover] | None = None
        self.restart: Array | None = None
        """A good point other than the incumbent, which one trainer leaves for another to start from."""
        self.searched_elsewhere = False
        """Whether others search, which leaves this run's time to the proof."""
        self._proof_budget, self._search = np.inf, Pace(-self.regret)
        enumerated = decisions.regrets.size if isinstance(decisions, Instance) else np.inf
        self._head_start = min(self.head_start, self.head_start_per_decision * enumerated)

    @property
    def instance(self) -> Instance:
        """The decisions, for a worker that accepts only enumerated ones."""
        assert isinstance(self.decisions, Instance)
        return self.decisions

    @property
    def pool(self) -> Pool:
        """The decisions, for a worker that accepts only pooled ones."""
        assert isinstance(self.decisions, Pool)
        return self.decisions

    @property
    def forecasts(self) -> Forecasts:
        """What stands for the decisions, for a worker that needs none of them."""
        assert isinstance(self.decisions, Forecasts)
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

    @property
    def has_stalled(self) -> bool:
        """Whether neither the search nor a proof is gaining, and each has had its chance."""
        if self.provers is None or self.is_search_young(_FAIR_CHANCE):
            return False
        ready = self._ready()
        if ready and _spent(self.provers) < _FAIR_CHANCE:
            return False
        return not any(prover.gains_late or self._proof_gains(prover) for prover in ready)

    def is_search_young(self, work: float) -> bool:
        """Whether there is a search, and it has had less than ``work`` or still gains."""
        searching = any(not trainer.done for trainer in self.trainers or ())
        return searching and (self._search.work < work or self._search_gains())

    def _search_gains(self) -> bool:
        return self._search.gain(0.75) > _SEARCH_GAIN * self.regret

    def _proof_gains(self, prover: Prover) -> bool:
        """A bound that still grows in step with its work is judged by what the search's work would make of it."""
        gain, steady = prover.pace.gain(), prover.spent and prover.pace.gain() > 0.4 * prover.pace.level
        gain *= max(1.0, self._search.work / prover.spent) if steady else 1.0
        return prover.spent < prover.trial or gain > _PROOF_GAIN * (self.regret - self.bound)

    def _ready(self) -> list[Prover]:
        return [prover for prover in self.provers or () if not (prover.done or prover.waits)]

    def _leader(self) -> Prover | None:
        """The prover whose bound would be highest if it got as much work again as all have had."""
        return max(self._ready(), key=lambda prover: prover.pace.forecast(_spent(self.provers)), default=None)

    def _search_share(self) -> float:
        """Where the bound is far off, time is better spent on the predictor; where it is near, on the proof.

        Whichever of the two has stopped gaining gives way.
        """
        if _spent(self.provers) < 0.5:
            return _FIRST_SHARE
        usual = float(np.interp(self.bound / self.regret, [0.1, 0.3, 0.55, 0.8], [0.92, 0.6, 0.25, 0.12]))
        if not any(map(self._proof_gains, self._ready())):
            return min(1.5 * usual, _MOST_SHARE)
        return usual if self._search_gains() else min(usual, _STALLED_SHARE)

    def step(self) -> float:
        """Give one worker a turn. Returns its work."""
        accepted = (worker for worker in self.workers if worker.accepts(self))
        if self.trainers is None:
            self.trainers = [worker(self) for worker in accepted if issubclass(worker, Trainer)]
            return 1e-3
        trainers = [trainer for trainer in self.trainers if not trainer.done]
        share = _ELSEWHERE_SHARE if self.searched_elsewhere or not trainers else self._search_share()
        behind = trainers and (self._search.work - self._head_start) * (1 - share) <= _spent(self.provers) * share
        if self.provers is None and not behind:
            self.provers = [worker(self) for worker in accepted if issubclass(worker, Prover)]
            return 1e-3
        if not behind and (provers := self._ready()):
            return self._prove(provers)
        if not trainers:
            return 1e-3
        trainer = min(trainers, key=lambda trainer: trainer.due)
        work = trainer.step()
        trainer.spent += work
        self._search.note(work, -self.regret)
        return work

    def _prove(self, provers: list[Prover]) -> float:
        leader = self._leader() if len(provers) > 1 else provers[0]

        def due(prover: Prover) -> float:
            leads = prover is leader or prover.spent < prover.trial
            return (prover.spent - prover.head_start) * (1 if leads else prover.patience)

        prover = min(provers, key=due)
        work = prover.step()
        prover.spent += work
        prover.pace.note(work, prover.level)
        if self.restricted_bound >= self.cutoff:
            self._proof_budget = min(self._proof_budget, 2 * _spent(self.provers) + _LAST_CHANCE)
        return work


def _spent(workers: Sequence[Worker] | None) -> float:
    return sum(worker.spent for worker in workers or ())
