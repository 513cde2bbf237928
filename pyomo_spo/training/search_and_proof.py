"""Exact training: split a task into independent runs, and give turns to the searches and provers that accept each."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.threads import thread_count
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.predictors.calibration import calibrate
from pyomo_spo.training import messages
from pyomo_spo.training.decisions.cells import by_increasing_margin, centre_of
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.penalties import without_penalties
from pyomo_spo.training.decisions.per_sample import PerSampleInstance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.measuring import Candidate, best_of
from pyomo_spo.training.method import Method
from pyomo_spo.training.parallel import in_parallel
from pyomo_spo.training.polishing import ALWAYS_SPARE, Polishing, with_signs
from pyomo_spo.training.proof import branch_and_cut, simplices
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.common_plans import CommonPlans
from pyomo_spo.training.proof.subsets import Blocks, ConflictSubsets
from pyomo_spo.training.run import Run, Worker
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.search.annealing import Annealing
from pyomo_spo.training.search.forecast_rounds import ForecastRounds
from pyomo_spo.training.search.linear_plans import LinearPlans
from pyomo_spo.training.search.no_regret import NoRegret
from pyomo_spo.training.search.pool_descent import PoolDescent
from pyomo_spo.training.search.walk import Walking
from pyomo_spo.training.task import Task

SEARCHES: tuple[type[Worker], ...] = NoRegret, Annealing, Walking, PoolDescent, LinearPlans, ForecastRounds
PROVERS: tuple[type[Worker], ...] = (
    branch_and_cut.BranchAndCut,
    BoxSearch,
    Blocks,
    ConflictSubsets,
    simplices.SimplexSearch,
    CommonPlans,
)

# A version of the weights that loses less than this share is kept, when trying the next would pass the time limit.
_NEARLY_AS_GOOD = 1e-6
# The most cases in a part, where each sample has a table of its own.
_MAX_CASES_PER_SAMPLE = 200


@dataclass
class _Part:
    """The run of one independent problem, flags on its weights, and the work that it has had."""

    run: Run
    mask: Array
    spent: float = 0.0


def decision_tables(task: Task) -> list[tuple[DecisionTable, Array | slice]] | None:
    """The table that all samples share, or else each sample's own, with the samples; None if there are none."""
    if (table := task.table) is not None:
        return [(table, slice(None))]
    if not task.is_linear_in_costs or task.linear_decider.route is not None:
        return None
    tables = task.linear_decider.tables(_MAX_CASES_PER_SAMPLE)
    return None if tables is None else [(table, slice(n, n + 1)) for n, table in enumerate(tables)]


def independent_problems(
    task: Task, tables: list[DecisionTable] | None
) -> list[tuple[Instance | Pool | Forecasts, Array]]:
    """The independent problems in ``task``, each with flags on its weights."""
    every_weight = np.ones(task.region.size, dtype=bool)
    if tables is None:
        return [(Pool(task) if task.is_linear_in_costs else task.forecasts, every_weight)]
    if task.table is not None:
        return [
            (Instance.of(part, task if mask.all() else replace(task, region=task.region.around(mask))), mask)
            for part, mask in task.independent_parts(tables[0])
        ]
    if all(len(part) == 1 for table in tables for part in table.parts):
        return []
    return [(PerSampleInstance.of_tables(tables, task), every_weight)]


@dataclass(eq=False)
class SearchAndProof(Method):
    """Recomputes the regret of every gain, so it needs quick passes and least squares before it.

    With several processes, it works ``alone`` for so many work units, and then in rounds of ``round_work``.
    """

    workers: Sequence[type[Worker]] = (*SEARCHES, *PROVERS)
    alone: float = 1.0
    round_work: float = 3.0

    is_exact = True

    def __post_init__(self) -> None:
        self._parts: list[_Part] = []
        self._seen: list[Candidate] = []
        self._lacks_penalties = self._has_news = False
        self._cut_short: Budget | None = None
        """That of the last step, unless the step ran to its end."""

    @property
    def _regret(self) -> float:
        """As the runs count it. The result's is recomputed."""
        return sum(part.run.regret for part in self._parts)

    @property
    def _bound(self) -> float:
        return sum(part.run.bound for part in self._parts)

    def step(self, training: Training, budget: Budget) -> None:
        if not training.has_quick_passes:
            return
        self._has_news, self._cut_short = True, budget
        if not self._parts:
            _offer_the_mean(training)
            self._start(training, budget, drop_penalties=True)
        self._take_turns(training, budget)
        if self._lacks_penalties and budget.left and self._pays_a_penalty(training, budget):
            self._start(training, budget, drop_penalties=False)
            self._take_turns(training, budget)
        self._cut_short = None

    def _start(self, training: Training, budget: Budget, *, drop_penalties: bool) -> None:
        task, settings, first = training.task, training.settings, training.candidates[0]
        tables, reduced = decision_tables(task), None
        if tables is not None and drop_penalties and first.regret is not None:
            observed, shares = task.samples.observed, task.samples.shares
            reduced = without_penalties(tables, observed, task.layout.predict(first.weights), shares, first.regret)
        parts = []
        for decisions, mask in independent_problems(
            task, None if tables is None else reduced or [table for table, _ in tables]
        ):
            points = [decisions.space.point(candidate.weights) for candidate in training.candidates]
            parts.append(_Part(Run(decisions, points, self.workers, settings.gap, settings.seed, budget), mask))
        self._parts, self._seen, self._lacks_penalties = parts, list(training.candidates), reduced is not None

    def _pays_a_penalty(self, training: Training, budget: Budget) -> bool:
        """Whether the best weights take a decision that was left out, so that the search needs those after all."""
        return not self._keep_best_version(training, budget).is_within(self._regret, _NEARLY_AS_GOOD)

    def _take_candidates(self, training: Training) -> None:
        """Offer the runs what other methods have found."""
        for candidate in training.candidates:
            if candidate not in self._seen:
                self._seen.append(candidate)
                self._has_news = True
                for part in self._parts:
                    part.run.incumbent.offer(part.run.space.point(candidate.weights))

    def _waiting(self, training: Training) -> list[_Part]:
        """The parts that are neither done nor given up, the one that has had the least work first."""
        if self._bound >= training.settings.cutoff:
            return []
        stops = training.settings.stops_when_stalled
        going = (part for part in self._parts if not (part.run.done or (stops and part.run.has_stalled)))
        return sorted(going, key=lambda part: part.spent)

    def _work_for(self, work: float, training: Training, budget: Budget) -> None:
        while work > 0 and budget.is_open and (waiting := self._waiting(training)):
            done = waiting[0].run.step()
            waiting[0].spent += done
            work -= done
            training.report(self._regret, self._bound)

    def _take_turns(self, training: Training, budget: Budget) -> None:
        for part in self._parts:
            part.run.budget = budget
        self._take_candidates(training)
        processes = thread_count(training.settings.n_jobs) - 1
        if processes and budget.work == math.inf and all(isinstance(p.run.decisions, Instance) for p in self._parts):
            self._work_for(self.alone, training, budget)
            while budget.is_open and budget.left > self.round_work and (waiting := self._waiting(training)):
                with in_parallel([part.run for part in waiting], processes, self.round_work, budget.left):
                    self._work_for(self.round_work, training, budget)
        self._work_for(budget.work, training, budget)

    def _incumbent(self, training: Training) -> Array:
        """The weights of all runs' best points. Those that no run has are as in the first candidate."""
        weights = training.candidates[0].weights.copy()
        for part in self._parts:
            weights[part.mask] = part.run.space.weights(part.run.incumbent.point)[part.mask]
        return weights

    def finish(self, training: Training, budget: Budget) -> None:
        self._report_bounds(training, budget)
        self._take_candidates(training)
        if not self._has_news:
            return
        self._has_news, chosen = False, None
        try:
            if self._parts:
                chosen = self._keep_best_version(training, budget)
            # Without a search, and with regret left, there was no time for more.
            if training.task.is_linear_in_costs and (self._parts or training.regret == 0):
                Polishing(calibrates=False, signs=training.best is not chosen).finish(training, budget)
        finally:
            self._seen = list(training.candidates)

    def _report_bounds(self, training: Training, budget: Budget) -> None:
        runs = [part.run for part in self._parts]
        training.prove(self._bound, sum(run.restricted_bound for run in runs))
        training.obstacle = _obstacle(training.task, max(runs, key=lambda run: run.regret - run.bound, default=None))
        training.has_stalled = bool(runs) and self._cut_short is None and not self._waiting(training)
        if self._cut_short is not None and self._cut_short.is_open and self._cut_short.left > 0.1 * budget.limit:
            training.notes.append(messages.ENDED_EARLY)

    def _versions(self, training: Training, budget: Budget) -> list[Array]:
        """The runs' weights, the best looking first: with signs, calibrated, centred in their cells, and as found."""
        task, found = training.task, self._incumbent(training)
        if not task.is_linear_in_costs:
            return [found]
        centred, calibrated = found.copy(), found.copy()
        for part in self._parts:
            run, (regret, point) = part.run, part.run.incumbent.best
            assert not isinstance(run.decisions, Forecasts)
            # A start can be as short as rounding noise, and its decisions would then tie beside the other runs'.
            middle = run.space.weights(centre_of(run.decisions, point / (np.linalg.norm(point) or 1.0), regret, budget))
            centred[part.mask] = middle[part.mask]
            calibrated[part.mask] = calibrate(run.space, task.samples, task.layout, middle)[part.mask]
        signed = with_signs(task, calibrated)
        return [calibrated, centred, found] if signed is calibrated else [signed, calibrated, centred, found]

    def _keep_best_version(self, training: Training, budget: Budget) -> Candidate:
        """Hand over the first version whose recomputed regret bears out that of the runs."""
        gains = self._regret < training.regret
        if gains:
            training.offer(self._incumbent(training))
        spare = np.clip(budget.left - 2 * training.pass_seconds, ALWAYS_SPARE, 1 + 0.05 * budget.elapsed)
        versions = self._versions(training, Budget(ALWAYS_SPARE if budget.is_cancelled else float(spare)))
        if gains:
            training.offer(versions[0])
        tried = []
        for weights in versions:
            tried.append(training.measured(weights))
            tolerance = SAME_REGRET if budget.left > training.pass_seconds else _NEARLY_AS_GOOD
            if tried[-1].is_within(self._regret, tolerance):
                break
        training.keep(chosen := best_of(tried[::-1]))
        return chosen

    def by_increasing_margin(self, training: Training, budget: Budget) -> Iterator[Array]:
        """After training, weights that separate the decisions by ever more, for ever more regret."""

        def of(part: _Part) -> Iterator[tuple[float, Array, Array]]:
            if not isinstance(decisions := part.run.decisions, Forecasts):
                for margin, point in by_increasing_margin(decisions, part.run.incumbent.point, budget):
                    yield margin, part.mask, part.run.space.weights(point)

        weights = training.best.weights
        for _, mask, found in heapq.merge(*map(of, self._parts), key=lambda entry: entry[0]):
            yield (weights := np.where(mask, found, weights))


def _offer_the_mean(training: Training) -> None:
    """Where least squares predicts costs that no sample had, it can decide worse than a constant forecast does."""
    task = training.task
    if task.table is None and (mean := training.measured(task.constant_forecast())).is_within(training.regret, -0.01):
        training.keep(mean)


def _obstacle(task: Task, widest: Run | None) -> str:
    """Why the bound is weak, in case it is. ``widest`` is the run with the largest gap, if any was begun."""
    if not task.is_linear_in_costs:
        return messages.only_equal_samples(has_conditions=task.decider.has_conditions)
    space = vars(task).get("space") if widest is None else widest.space
    if space is None:
        return messages.NO_TIME_FOR_A_PROOF
    enumerated = widest is not None and isinstance(widest.decisions, Instance)
    most = branch_and_cut.MOST_COORDINATES if enumerated else simplices.MOST_COORDINATES
    if space.deciding > most:
        return messages.too_many_weights(space.deciding, most, enumerated=enumerated)
    return messages.too_little_time(space.deciding, len(task.samples))
