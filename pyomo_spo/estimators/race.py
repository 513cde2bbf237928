"""The race among the candidates: fold after fold, until more folds would hardly change the choice.

Nothing that is fitted on a fold depends on the values that it holds out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.data.tables import Array
from pyomo_spo.estimators.candidates import SPO_PLUS, Candidates
from pyomo_spo.estimators.shares import lags_of, shares_of
from pyomo_spo.training.regularised import BATCH, LEAST_BATCH
from pyomo_spo.training.task import Task

# Shares of the time left: for the fits on one fold, and for scoring one candidate there.
_FOLD, _SCORING = 0.4, 0.04
# The next fold is begun if this many times the seconds of the last are left, which also covers the final fits.
_FOLDS_AHEAD = 2.5
# From so many held-out samples on, a candidate that is so many standard errors behind is dropped.
_FEW_TO_DROP, _CLEARLY_BEHIND = 50, 2.5
# The held-out samples from which the worse half of the candidates is dropped after each fold.
_ENOUGH_TO_HALVE = 100
# The held-out samples from which a clear lead ends the race.
_ENOUGH = 200
# So many held-out samples for each weight end it in any case.
_ENOUGH_PER_WEIGHT = 25
# Until the fits have taken so many work units, all those counts are so many times higher.
_ENOUGH_WORK, _WHERE_CHEAP = 1.5, 4
# The pace is taken from so many samples. Fewer held-out samples than the second tell less than all on the relaxation.
_PROBED, _FEW_SCORED = 32, 100
# In what one regret for each sample takes: the least that SPO+ needs, and what a descent should get for its batch.
_SPO_PLUS_PASSES, _BATCH_PASSES = 3, 8
# Each fold keeps about this many numbers at most, but at least so many samples.
_FOLD_NUMBERS, _FOLD_SAMPLES = 2_000_000, 200
# A disaster is this many times the largest held-out regret of the first candidate.
_DISASTER = 3.0
_INFEASIBLE = (
    f"Some held-out forecasts left no plan or no recourse, and counted as {_DISASTER:g} times the largest regret. New "
    "samples may fail too: add a penalised slack, in the model or with penalty=."
)

Split = tuple[Task, Array, Array]
"""A task on all samples, the rows to train on, and the rows to hold out."""


@dataclass(frozen=True)
class Fold:
    """The ``candidates`` as fitted on the rows ``train``, and the task ``held`` on the rows ``test``."""

    candidates: Candidates
    held: Task
    train: Array
    test: Array


def _pace(task: Task, weights: Array, seconds: float, samples: float) -> float:
    """The seconds for one sample's regret, from a trial of about ``seconds``. Infinite if one takes longer."""
    trial = task.candidate(weights)
    trial.probe(seconds, until=samples)
    if trial.done:
        trial.finish()  # This refuses a model in which a sample has no recourse.
    return trial.seconds_for_all / len(task.samples)


def _pace_without_ties(task: Task, weights: Array) -> float:
    """The same without the search for the worst tied plan, which a descent does not make."""
    rows, started = np.arange(min(len(task.samples), _PROBED)), now()
    task.decider.settled_cost(task.layout.take(rows).predict(weights), task.samples.observed[rows], rows)
    return 2 * (now() - started) / len(rows)


class Race:
    """Compares the candidates of ``final``, which are to be fitted on all samples, within ``budget``.

    ``head_starts`` are the standard errors by which some candidates count as better than their regrets say.

    Attributes
    ----------
    folds : list of Fold
        Those that have been scored.
    regrets : dict
        For each candidate that is still in the race: its regret on each held-out sample, times how much that counts.
    late : list of str
        The candidates that left it for lack of time.
    """

    def __init__(self, final: Candidates, budget: Budget, head_starts: dict[str, float]) -> None:
        self._final, self._budget, self._head_starts = final, budget, head_starts
        self.folds: list[Fold] = []
        self.regrets: dict[str, Array] = {}
        self.late: list[str] = []
        self.notes: list[str] = []
        self._raw: dict[str, Array] = {}
        self._scored, self._is_relaxed, self._disaster = math.inf, False, 0.0
        self._random = np.random.default_rng(0)

    def run(self, splits: Iterable[Split], *, may_end_early: bool, report: Callable[[str], None]) -> None:
        """Take the ``splits`` in turn. Raises OutOfTime."""
        self._fit_effort_to_time()
        names = [name for name in self._final.offered() if name not in self.late]
        for whole, train, test in splits:
            begun, fold = now(), self._fold(whole, train, test)
            fold.candidates.fit_all(names, self._budget.share(_FOLD))
            late = [name for name in names if name not in fold.candidates.fitted]
            if late and self.folds:
                return
            self.late += late
            self._score(fold, [name for name in names if name not in late])
            report(f"fold {len(self.folds)}")
            self._drop_losers(halving=may_end_early and self._has_enough(_ENOUGH_TO_HALVE))
            names = list(self.regrets)
            if may_end_early and self._is_decided():
                return
            if self._budget.left < _FOLDS_AHEAD * (now() - begun):
                return

    @property
    def held_out(self) -> int:
        """How many samples have been scored."""
        return sum(len(fold.test) for fold in self.folds)

    def _has_enough(self, samples: int) -> bool:
        """Whether so many ``samples`` have been held out; or where the fits were cheap, many times more."""
        is_cheap = sum(fold.candidates.work for fold in self.folds) < _ENOUGH_WORK
        return self.held_out >= samples * (_WHERE_CHEAP if is_cheap else 1)

    def _is_decided(self) -> bool:
        plenty = max(_ENOUGH, _ENOUGH_PER_WEIGHT * self._final.task.layout.size)
        return self._has_enough(plenty) or (
            self._has_enough(_ENOUGH) and len(shares_of(self.regrets, self._head_starts)) == 1
        )

    def is_short_of(self, tested: int, *, may_end_early: bool) -> bool:
        """Whether fewer than the ``tested`` samples were scored, though more would have been of use."""
        return self.held_out < tested and not (may_end_early and self._is_decided())

    def _drop_losers(self, *, halving: bool) -> None:
        """Drop those clearly behind and, when ``halving``, the worse half. The baselines stay, as starts."""
        if not self._has_enough(_FEW_TO_DROP):
            return
        lags, baselines = lags_of(self.regrets, self._head_starts), self._final.baselines
        others = sorted((name for name in lags if name not in baselines), key=lambda name: lags[name])
        close = [name for name in others if lags[name] <= _CLEARLY_BEHIND]
        for name in set(others) - set(close[: (len(close) + 1) // 2] if halving else close):
            del self.regrets[name], self._raw[name]

    def _fit_effort_to_time(self) -> None:
        """Only where time is short: score fewer samples or the relaxation, and descend on smaller batches."""
        final, seconds = self._final, _SCORING * self._budget.left
        task, relaxed, weights = final.task, final.relaxed, final.least_squares
        pace = relaxed_pace = _pace(relaxed, weights, seconds, math.inf if relaxed is task else BATCH)
        if relaxed is not task:
            pace = _pace(task, weights, seconds, _PROBED)
        if relaxed is not task and pace * min(len(task.samples), _FEW_SCORED) > seconds:
            pace, self._is_relaxed = relaxed_pace, True
            self.notes.append("The MILP is slow, so the held-out regrets are those of its LP relaxation.")
        self._scored = seconds / pace if pace else math.inf
        each_fit = _FOLD * self._budget.left / len(final.offered())
        if SPO_PLUS in final.offered() and _SPO_PLUS_PASSES * relaxed_pace * len(task.samples) > 2 * each_fit:
            self.late.append(SPO_PLUS)
        if relaxed.decider.has_ties:
            relaxed_pace = min(relaxed_pace, _pace_without_ties(relaxed, weights))
        if _BATCH_PASSES * relaxed_pace * BATCH > each_fit:
            final.batch = max(int(each_fit / (_BATCH_PASSES * relaxed_pace)), LEAST_BATCH)
            self.notes.append(f"The model is slow, so the descents took {final.batch} samples at a time.")

    def _fold(self, whole: Task, train: Array, test: Array) -> Fold:
        most = max(_FOLD_SAMPLES, _FOLD_NUMBERS // (whole.layout.features[0].size + len(whole.layout.costs)))

        def some(rows: Array, size: float) -> Array:
            if len(rows) <= size:
                return rows
            return np.sort(self._random.permutation(rows[whole.samples.shares[rows] > 0])[: math.ceil(size) or 1])

        fitted, test = some(train, most), some(test, min(most, self._scored))
        held = whole.take(test).relaxed() if self._is_relaxed else whole.take(test)
        return Fold(self._final.on_a_fold(whole.take(fitted)), held, train, test)

    def _score(self, fold: Fold, names: list[str]) -> None:
        found = {name: self._regret(fold, fold.candidates.fitted[name]) for name in names}
        self._raw = {name: np.r_[self._raw.get(name, []), regrets] for name, regrets in found.items()}
        self.folds.append(fold)
        self.regrets = {name: self._counted(regrets) for name, regrets in self._raw.items()}

    def regrets_of(self, weights: Callable[[Fold], Array]) -> Array:
        """As those in ``regrets``, for other ``weights`` on each fold."""
        return self._counted(np.concatenate([self._regret(fold, weights(fold)) for fold in self.folds]))

    @staticmethod
    def _regret(fold: Fold, weights: Array) -> Array:
        return fold.held.decider.regret(fold.held.layout.predict(weights), fold.held.samples.observed)

    def _counted(self, regrets: Array) -> Array:
        """A held-out sample without a plan or a recourse has no regret. It is not dropped, but a disaster."""
        failed = np.isinf(regrets)
        self._disaster = self._disaster or _DISASTER * float(regrets.max(where=~failed, initial=0.0))
        if failed.any() and _INFEASIBLE not in self.notes:
            self.notes.append(_INFEASIBLE)
        held = [fold.held.samples for fold in self.folds]
        counts = np.concatenate([np.ones(len(each)) if each.importance is None else each.importance for each in held])
        return np.where(failed, self._disaster or 1.0, regrets) * (counts / counts.mean())
