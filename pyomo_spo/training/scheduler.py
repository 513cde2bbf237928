"""``train``: give each method its turn, keep the best weights and bounds, and report on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyomo_spo.core.budget import Budget, StopReason
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.decider import UNPROVED_TIES
from pyomo_spo.training import messages
from pyomo_spo.training.measuring import Candidate, best_of, measure_side_by_side
from pyomo_spo.training.method import Method, Settings
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.task import Task
from pyomo_spo.training.turns import Turn, take_turns

# Where passes are slow, the shares of the time left: the most that is kept for measuring, and what is kept where that
# would not be enough.
_MEASURING, _COMPARING = 0.75, 0.15
# A pass may take this many times as long as its first samples suggest.
_CAUTION = 1.25

Methods = Sequence["Method | Turn[Training]"]
Report = Callable[[float, float], None]
"""Is told the regret and the bound as they change."""


def train(
    task: Task,
    methods: Methods,
    budget: Budget,
    *,
    settings: Settings,
    starts: Sequence[Array] = (),
    report: Report | None = None,
    measure: bool = True,
) -> Trained:
    """Run the ``methods`` that accept ``task`` one after another, from the ``starts``, within ``budget``.

    With ``measure``, time is kept back to recompute the regret of the result.
    """
    return Training(task, settings, report).run(methods, budget, starts, measure=measure)


class Training:
    """What the methods share. ``run`` may be called again, and goes on from where it stopped.

    Attributes
    ----------
    candidates : list of Candidate
        The allowed weights so far. Until they are measured, a later one counts as better.
    reference : Candidate or None
        Least squares. Its measurement shows how long a pass over the samples takes.
    bound, restricted_bound : float
        On the regret: of all allowed weights, and of those outside the cells that are too thin to judge.
    solver_bound : float
        A MILP solver's, which holds only within its box and margin. Other weights may beat it.
    has_failed : bool
        Whether a MILP solver that the user asked for has failed.
    has_stalled, was_cut_short : bool
        Whether the search has ended by itself, and whether time has ended a MILP solver.
    """

    def __init__(self, task: Task, settings: Settings, report: Report | None = None) -> None:
        self.task, self.settings, self.report = task, settings, report or (lambda regret, bound: None)
        task.decider.n_jobs = settings.n_jobs
        self.candidates: list[Candidate] = []
        self.reference: Candidate | None = None
        self.bound = self.restricted_bound = self.solver_bound = self.pass_seconds = 0.0
        self.notes: list[str] = []
        self.obstacle, self.has_failed = messages.NO_TIME_FOR_A_PROOF, False
        self.solver: str | None = None
        self.has_stalled = self.was_cut_short = False
        self._measures = True

    @property
    def best(self) -> Candidate:
        """The candidate of least regret, as far as that is known."""
        return best_of(self.candidates)

    @property
    def regret(self) -> float:
        """The least regret that has been recomputed, or infinity."""
        return min((each.regret for each in self.candidates if each.regret is not None), default=math.inf)

    @property
    def has_quick_passes(self) -> bool:
        """Whether there is time to recompute the regret of every gain."""
        return self.reference is not None and (self.reference.done or self.task.table is not None)

    @property
    def is_settled(self) -> bool:
        """Whether the gap is closed, or the bound shows that the caller has better."""
        bound = min(max(self.restricted_bound, self.solver_bound), self.regret)
        return self.bound >= self.settings.cutoff or (
            self.regret < math.inf and closes(self.regret, bound, self.settings.gap)
        )

    def offer(self, weights: Array) -> Candidate:
        """Add allowed ``weights``, to be measured when there is time."""
        self.candidates.append(candidate := self.task.candidate(weights))
        return candidate

    def adopt(self, weights: Array) -> None:
        """Make ``weights`` the result whatever their regret, for a method that has another criterion."""
        if self.reference is not None and (self.reference.weights == weights).all():
            self.candidates = [self.reference]
        else:
            self.candidates = [self.task.candidate(weights)]

    def measured(self, weights: Array) -> Candidate:
        """``weights`` with their regret, from one pass over the samples. Raises OutOfTime."""
        candidate = self.task.candidate(self.task.with_pessimistic_ties(weights))
        candidate.measure_at_once()
        self.pass_seconds = candidate.seconds
        return candidate

    def keep(self, candidate: Candidate) -> None:
        """Add a ``measured`` candidate, in place of any that were offered in case there was no time for it."""
        self.candidates = [*(each for each in self.candidates if each.done and each is not candidate), candidate]

    def prove(self, bound: float, restricted_bound: float) -> None:
        """Raise the bounds to these."""
        self.bound = max(self.bound, bound)
        self.restricted_bound = max(self.restricted_bound, restricted_bound, bound)

    def run(self, methods: Methods, budget: Budget, starts: Sequence[Array] = (), *, measure: bool = True) -> Trained:
        """As ``train``."""
        self.notes, self.has_stalled, self.was_cut_short = [], False, False
        for weights in starts:
            self.offer(self.task.allowed(weights))
        self._measures = measure
        turns = [each if isinstance(each, Turn) else Turn(each) for each in methods]
        accepted = [(turn, m) for turn in turns if isinstance(m := turn.method, Method) and m.accepts(self.task)]
        if (is_exact := any(method.is_exact for _, method in accepted)) and budget.left:
            self.task.announce_search()
        take_turns(self, [turn for turn, _ in accepted], budget)
        if not self.candidates:
            # Only Ctrl-C can have come before the first weights.
            raise KeyboardInterrupt
        if measure:
            measure_side_by_side(self.candidates, budget)
            self._refuse_if_infeasible()
        return self._result(budget, exact=is_exact)

    def time_for_turns(self, whole: Budget) -> Budget:
        """What is left of ``whole``, less the time for polishing and measuring the result."""
        return whole.less(self._reserve(whole.left) if self._measures else 0.0)

    def _reserve(self, left: float) -> float:
        if (reference := self.reference) is None:
            return 0.0
        if self.has_quick_passes:
            return 1.5 * self.pass_seconds + min(0.02 * left, 0.5) + self.task.polishing_seconds
        # The reference pays for the true optima too, which the other candidates find ready.
        one_pass = _CAUTION * reference.seconds_for_all
        options = one_pass * (1 + len(self.candidates) / 2), one_pass + 0.1 * left
        measuring = next((seconds for seconds in options if seconds <= _MEASURING * left), _COMPARING * left)
        return measuring + self.task.polishing_seconds

    def after_turn(self) -> None:
        """Measure the new candidates, if that is quick."""
        if not (self._measures and self.has_quick_passes):
            return
        for position, candidate in enumerate(self.candidates):
            if not candidate.done:
                self.candidates[position] = self.measured(candidate.weights)
                if candidate is self.reference:
                    self.reference = self.candidates[position]
        self._refuse_if_infeasible()
        self.report(self.regret, self.bound)

    def _refuse_if_infeasible(self) -> None:
        if self.best.regret == math.inf:
            self.best.finish()

    def _stop_reason(self, budget: Budget) -> StopReason:
        if budget.is_cancelled:
            return "interrupted"
        if self.has_failed:
            return "error"
        return "stalled" if self.has_stalled and not self.was_cut_short else "time_limit"

    def _result(self, budget: Budget, *, exact: bool) -> Trained:
        best, reference, notes = self.best, self.reference, list(self.notes)
        compared = min(candidate.count for candidate in self.candidates)
        if len(self.candidates) > 1 and not self.has_quick_passes and compared < len(self.task.samples):
            notes.append(f"There was time to compare the result with least squares on {compared} of the samples only.")
        if self.task.decider.has_unproved_ties:
            notes.append(UNPROVED_TIES)
        if self.task.has_feasibility_cuts:
            notes.append(messages.KEPT_FEASIBLE)
        trained = Trained(
            best,
            stop=self._stop_reason(budget),
            is_exact=exact,
            has_unproved_ties=self.task.decider.has_unproved_ties,
            note=" ".join(filter(None, dict.fromkeys(notes))),
            solver=self.solver,
            no_gain=reference is not None and best.is_no_better_than(reference),
            obstacle=self.obstacle,
        )
        return trained.at_least(self.bound, max(self.restricted_bound, min(self.solver_bound, trained.upper_bound)))
