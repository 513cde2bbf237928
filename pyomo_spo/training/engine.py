"""The engine: split a task, give turns to the trainers and provers that accept it, and finish the predictor."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo import options
from pyomo_spo.clock import PROMPTLY, Clock, OutOfTime, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.problem.deciders.table import DecisionTable
from pyomo_spo.threads import thread_count
from pyomo_spo.training.decisions.cells import centre_of, ever_wider
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.penalties import without_penalties
from pyomo_spo.training.decisions.per_sample import PerSampleInstance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.finishing import ALWAYS_SPARE, bolder_versions, in_time, with_signs
from pyomo_spo.training.helpers import helped
from pyomo_spo.training.hurried import Hurried
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.measuring import Measurement
from pyomo_spo.training.messages import STALLED, obstacle, obstacle_for_forecasts
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.proof.common_plans import CommonPlans
from pyomo_spo.training.proof.k_best import KBest
from pyomo_spo.training.proof.simplices import SimplexSearch
from pyomo_spo.training.proof.subsets import Blocks, ConflictSubsets
from pyomo_spo.training.result import Trained
from pyomo_spo.training.run import Method, Run
from pyomo_spo.training.search.annealing import Annealing
from pyomo_spo.training.search.forecast_rounds import ForecastRounds
from pyomo_spo.training.search.no_regret import NoRegret
from pyomo_spo.training.search.pool_descent import PoolDescent
from pyomo_spo.training.search.walk import Walking
from pyomo_spo.training.task import Task
from pyomo_spo.weights.calibration import calibrate

METHODS: tuple[type[Method], ...] = (
    *(NoRegret, Annealing, Walking, PoolDescent, ForecastRounds),
    *(BranchAndCut, BoxSearch, Blocks, ConflictSubsets, KBest, SimplexSearch, CommonPlans),
)
"""The trainers and the provers. Each says which runs it accepts."""

# With other processes, the nominal seconds that are run alone first, and those of each round after that.
_ALONE, _ROUND = 1.0, 3.0
# A search that checks every gain needs passes of at most this share of the time, or of at most this many seconds.
_PASS_SHARE, _QUICK_PASS = 0.08, 0.2
# A version of the weights that loses less than this share is kept, when trying the next would pass the time limit.
_NO_TIME_TO_CHOOSE = 1e-6
# The most cases in a part, where each sample has a table of its own.
_MAX_OWN_CASES = 200

Report = Callable[[float, float], None]
"""Is told the regret and the bound after every step."""


@dataclass(frozen=True)
class Settings:
    """The options of the engine."""

    gap: float
    seed: int = 0
    n_jobs: int = 1
    work: float = math.inf
    """Nominal seconds after which to stop."""
    enough: float = math.inf
    """A bound at which to stop, because the caller has a predictor that good."""
    catches_ctrl_c: bool = True
    """Whether Ctrl-C returns the best predictor so far. If not, it is raised at once."""

    @classmethod
    def read(cls, gap: Any, seed: Any, n_jobs: Any = 1) -> Settings:
        """Check the user's options."""
        return cls(
            options.number("gap", gap, high=1.0, closed=True),
            options.whole("seed", seed, "of at least 0", lambda value: value >= 0),
            options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool),
        )


def _listed(task: Task) -> list[tuple[DecisionTable, Array | slice]] | None:
    """The table that all samples share, or else each sample's own, with the samples; None if they are not listed."""
    if (table := task.table) is not None:
        return [(table, slice(None))]
    tables = task.decider.tables(_MAX_OWN_CASES) if task.decider.route is None else None
    return None if tables is None else [(own, slice(n, n + 1)) for n, own in enumerate(tables)]


def _decisions(
    task: Task, tables: list[DecisionTable] | None, clock: Clock
) -> list[tuple[Instance | Pool | Forecasts, Array]]:
    """The independent problems in ``task``, each with flags on its weights."""
    if task.forecasts is not None:
        return [(task.forecasts, np.ones(task.region.size, dtype=bool))]
    if tables is not None and task.table is not None:
        return [
            (Instance.of(part, task if own.all() else replace(task, region=task.region.around(own))), own)
            for part, own in task.independent_parts(tables[0])
        ]
    if tables is not None and all(len(part) == 1 for own in tables for part in own.parts):
        return []
    decisions = Pool(task, clock) if tables is None else PerSampleInstance.of_tables(tables, task)
    return [(decisions, np.ones(task.region.size, dtype=bool))]


class Engine:
    """Trains on one ``task``. Each call of ``train`` goes on from where the last one stopped."""

    def __init__(self, task: Task, settings: Settings, report: Report | None = None) -> None:
        self.task, self.settings, self.report = task, settings, report or (lambda regret, bound: None)
        task.decider.n_jobs = settings.n_jobs
        self._runs: list[Run] = []
        self._weights_of_runs: list[Array] = []
        self._spent: list[float] = []
        self._candidates: list[tuple[float, Array]] = []
        self._recomputing, self._reduced, self._ctrl_c = 0.0, False, CtrlC(settings.catches_ctrl_c)

    def train(self, clock: Clock, starts: Sequence[Array] = ()) -> Trained:
        """Search and prove until the gap closes, ``clock`` runs out, or Ctrl-C. No allowed start does better.

        With no time on the clock, it only weighs least squares and the ``starts``.
        """
        task, note = self.task, ""
        starts = [task.allowed(weights) for weights in starts]
        if not self._candidates:
            plain, first = self._least_squares(clock, starts)
            if first is not None and not self._candidates:
                hurried = Hurried(task, [plain, *starts], first, self.settings.seed, self._ctrl_c).train(clock)
                return replace(hurried, obstacle=self._obstacle())
        self._candidates += [self._recomputed(weights) for weights in starts]
        least = min(regret for regret, _ in self._candidates)
        self.report(least, 0.0)
        # Finishing centres the point, calibrates it, and recomputes its regret.
        reserve = 1.5 * self._recomputing + min(0.02 * clock.left, 0.5)
        working = Clock(clock.limit - reserve - task.finishing_seconds, clock.start)
        try:
            with self._ctrl_c, enforcing(working.with_grace() if task.table is not None else working):
                if self._runs or (self._candidates[0][0] > 0 and working.left and not self._ctrl_c.pressed):
                    self._start_runs(starts, working)
                    self._take_turns(working)
        except OutOfTime:
            note = "It stopped early, since one more pass over the samples would not have ended in time."
        regret, weights = self._finish(clock)
        note *= clock.left > 0.1 * clock.limit
        if task.forecasts is not None and any(run.done and run.bound < run.cutoff for run in self._runs):
            note = STALLED
        trained = Trained(weights, regret, interrupted=self._ctrl_c.pressed, note=note).beside(self._candidates[0][0])
        bounds = sum(run.bound for run in self._runs), sum(run.restricted_bound for run in self._runs)
        claimed = sum(run.regret for run in self._runs) * (1 + _NO_TIME_TO_CHOOSE)
        if self._reduced and self._runs and math.inf > regret > claimed and working.left and not self._ctrl_c.pressed:
            # The best weights without the penalties run into one, so the search needs them after all.
            self._runs = []
            trained = self.train(clock)
        return replace(trained, obstacle=self._obstacle()).at_least(*bounds)

    def _obstacle(self) -> str:
        if self.task.forecasts is not None:
            return obstacle_for_forecasts(linear=self.task.forecasts.decider.has_conditions)
        widest = max(self._runs, key=lambda run: run.regret - run.bound, default=None)
        space = vars(self.task).get("space") if widest is None else widest.space
        listed = widest is not None and isinstance(widest.decisions, Instance)
        return obstacle(space, len(self.task.samples), listed=listed)

    def ever_wider(self, clock: Clock) -> Iterator[Array]:
        """After training, weights that separate the decisions by ever more, for ever more regret."""

        def of(run: Run, own: Array) -> Iterator[tuple[float, Array, Array]]:
            assert not isinstance(run.decisions, Forecasts)
            for margin, point in ever_wider(run.decisions, run.incumbent.point, clock):
                yield margin, own, run.space.weights(point)

        if self.task.forecasts is not None:
            return
        weights = self._candidates[-1][1] if self._runs else np.zeros(0)
        with suppress(OutOfTime):
            for _, own, found in heapq.merge(*map(of, self._runs, self._weights_of_runs), key=lambda each: each[0]):
                yield (weights := np.where(own, found, weights))

    def _least_squares(self, clock: Clock, starts: list[Array]) -> tuple[Array, Measurement | None]:
        """Its weights, which become the first candidate unless their measurement shows that passes are slow."""
        task = self.task
        weights = self._despite_ctrl_c(task.least_squares)
        if self._despite_ctrl_c(lambda: task.table) is not None:
            self._candidates.append(self._recomputed(weights))
            return weights, None
        with suppress(OutOfTime):
            weights = self._despite_ctrl_c(task.without_lucky_ties, weights)
        first, seconds = task.measurement(weights), max(_PASS_SHARE * clock.left, _QUICK_PASS)
        try:
            with self._ctrl_c:
                if not self._ctrl_c.pressed and first.within(seconds, max(seconds, PROMPTLY)):
                    self._candidates.append((first.regret, weights))
                    self._recomputing = first.seconds / 2
        except Unsolvable:
            # It has no regret, but training can go on from a start that has one.
            if all(self._recomputed(own)[0] == math.inf for own in starts):
                raise
            self._candidates.append((math.inf, weights))
        return weights, first

    def _despite_ctrl_c(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Without these steps there is no result to return. After Ctrl-C they raise OutOfTime unless they are short."""
        if not self._ctrl_c.pressed:
            with self._ctrl_c:
                return step(*arguments)
        with enforcing(self._ctrl_c.clock):
            return step(*arguments)

    def _recomputed(self, weights: Array) -> tuple[float, Array]:
        """The regret, which is infinite if it has none or there is no time to measure it; and the weights."""
        watch, regret = Clock(), math.inf
        with suppress(OutOfTime, Unsolvable):
            weights = self._despite_ctrl_c(self.task.without_lucky_ties, weights)
            regret = self._despite_ctrl_c(self.task.regret, weights)
        self._recomputing = watch.elapsed
        return regret, weights

    def _start_runs(self, starts: list[Array], clock: Clock) -> None:
        for run in self._runs:
            run.clock = clock
            if isinstance(run.decisions, Pool):
                run.pool.clock = clock
            for weights in starts:
                run.incumbent.offer(run.space.point(weights))
        if not self._runs:
            gap, seed, found = self.settings.gap, self.settings.seed, _decisions(self.task, self._tables(), clock)
            points = [[own.space.point(weights) for _, weights in self._candidates] for own, _ in found]
            self._weights_of_runs, self._spent = [own for _, own in found], [0.0] * len(found)
            self._runs = [Run(own, at, METHODS, gap, seed, clock) for (own, _), at in zip(found, points, strict=True)]

    def _tables(self) -> list[DecisionTable] | None:
        """The listed decisions, at first without those that pay a penalty."""
        task, (regret, weights), listed = self.task, self._candidates[0], _listed(self.task)
        if listed is None:
            return None
        reduced = None
        if not self._reduced:
            samples = task.samples
            reduced = without_penalties(listed, samples.observed, task.layout.predict(weights), samples.shares, regret)
        self._reduced = reduced is not None
        return reduced or [table for table, _ in listed]

    def _waiting(self) -> list[int]:
        """The runs that are not done, the one that has had the least work first."""
        if sum(run.bound for run in self._runs) >= self.settings.enough:
            return []
        return sorted((n for n, run in enumerate(self._runs) if not run.done), key=self._spent.__getitem__)

    def _work_for(self, seconds: float, clock: Clock) -> None:
        while seconds > 0 and clock.left and (waiting := self._waiting()):
            work = self._runs[waiting[0]].step()
            self._spent[waiting[0]] += work
            seconds -= work
            self.report(sum(run.regret for run in self._runs), sum(run.bound for run in self._runs))

    def _take_turns(self, clock: Clock) -> None:
        listed = all(isinstance(run.decisions, Instance) for run in self._runs)
        helpers = (thread_count(self.settings.n_jobs) - 1) * listed
        self._work_for(_ALONE if helpers else self.settings.work, clock)
        while helpers and clock.left > _ROUND and (waiting := self._waiting()):
            with helped([self._runs[n] for n in waiting], helpers, _ROUND, clock.left):
                self._work_for(_ROUND, clock)
        self._work_for(math.inf if helpers else 0.0, clock)

    def _versions(self, run: Run, clock: Clock) -> Array:
        """(3, size) the run's weights: centred in their cell and calibrated, only centred, and as they were found."""
        regret, point = run.incumbent.best
        if isinstance(run.decisions, Forecasts):
            return np.array([run.space.weights(point)] * 3)
        # A start can be as short as rounding noise, and its decisions would then tie beside those of the other runs.
        point = point / (np.linalg.norm(point) or 1.0)
        centred = run.space.weights(centre_of(run.decisions, point, regret, clock))
        calibrated = calibrate(run.space, self.task.samples, self.task.layout, centred)
        return np.array([calibrated, centred, run.space.weights(point)])

    def _signed_first(self, calibrated: Array, *others: Array) -> list[Array]:
        signed = with_signs(self.task, calibrated)
        return [signed] * (signed is not calibrated) + [calibrated, *others]

    def _first_as_good(self, versions: Iterable[Array], best: tuple[float, Array]) -> tuple[float, Array]:
        pairs = (self._recomputed(weights) for weights in versions if weights is not best[1])
        return next((pair for pair in pairs if pair[0] <= best[0] * (1 + SAME_REGRET)), best)

    def _finish(self, clock: Clock) -> tuple[float, Array]:
        """The recomputed regret and the weights of the most polished version that is as good as any."""
        spare = float(np.clip(clock.left - 2 * self._recomputing, ALWAYS_SPARE, 1 + 0.05 * clock.elapsed))
        versions = np.array([self._candidates[0][1]] * 3)
        finishing = Clock(ALWAYS_SPARE if self._ctrl_c.pressed else spare)
        for run, own in zip(self._runs, self._weights_of_runs, strict=False):
            versions[:, own] = run.space.weights(run.incumbent.point)[own]
            with suppress(OutOfTime):
                versions[:, own] = self._despite_ctrl_c(self._versions, run, finishing)[:, own]
        claimed, polished = sum(run.regret for run in self._runs), []
        with self._ctrl_c, suppress(OutOfTime):
            for weights in self._signed_first(*versions) if self._runs else ():
                polished.append(self._recomputed(weights))
                tolerance = SAME_REGRET if clock.left > self._recomputing else _NO_TIME_TO_CHOOSE
                if polished[-1][0] <= claimed * (1 + tolerance):
                    break
        least = min(regret for regret, _ in polished + self._candidates)
        best = next(pair for pair in polished + self._candidates if pair[0] <= least * (1 + SAME_REGRET))
        if self._runs and claimed < least and all(regret == math.inf for regret, _ in polished):
            # The search's best could not be measured in time.
            return math.inf, versions[0]
        # Without a search, and with regret left, there was no time for more.
        if self._runs or not least:
            with self._ctrl_c, suppress(OutOfTime):
                # Least squares or a start can win too.
                if not any(best is pair for pair in polished):
                    best = self._first_as_good([with_signs(self.task, best[1])], best)
                if not self._ctrl_c.pressed:
                    bolder = in_time(bolder_versions(self.task, best[1]), clock, self._recomputing)
                    best = self._first_as_good(bolder, best)
        self._candidates.append(best)
        return best
