"""Cross-validation of the candidates within a time limit, and the average of those that do best.

A candidate is fitted on every fold and on all samples before the next one begins. So whenever time runs out, what has
been compared is ready to use. Nothing that is fitted on a fold depends on the costs that it holds out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.estimators.candidates import BASE, LEAST_SQUARES, POWER_LAW, QUANTILE, SPO_PLUS, Candidates
from pyomo_spo.estimators.power_law import head_start
from pyomo_spo.estimators.shares import shares_of
from pyomo_spo.training.method import Settings
from pyomo_spo.training.polishing import polished
from pyomo_spo.training.regularised import BATCH
from pyomo_spo.training.task import Task

# Shares of the time: for the candidates, at least for one of them out of what is left, and for scoring one.
_WORKING, _TURN, _SCORING = 0.9, 0.25, 0.04
# Once a candidate has proved too slow, those that follow must not miss their turn too.
_LONG_TURN = 0.6
# A candidate that is under way when its turn is up is given up at this multiple of the turn.
_OVERRUN = 1.5
# Fewer held-out samples than this tell less than all of them do on the LP relaxation.
_FEW_SCORED = 100
# In what one regret for each sample takes: the least that SPO+ needs, and what a descent should get for its batch.
_SPO_PLUS_PASSES, _BATCH_PASSES, _LEAST_BATCH = 3, 40, 8
# The standard errors by which the user's own forecast starts ahead.
_BASE_AHEAD = 1.0
# All folds are held at once, so each keeps about this many numbers at most, but at least so many samples.
_FOLD_NUMBERS, _FOLD_SAMPLES = 2_000_000, 200
# A disaster is this many times the largest held-out regret of the first candidate.
_DISASTER = 3.0
_INFEASIBLE = (
    f"Some held-out forecasts left no plan or no recourse, and counted as {_DISASTER:g} times the largest regret. New "
    "samples may fail too: add a penalised slack to the model."
)

Split = tuple[Task, Array, Array]
"""A task on all samples, the rows to train on, and the rows to hold out."""


@dataclass(frozen=True)
class Choice:
    """The ``shares`` of the candidates in the average, and those in the ``anchor`` from which they start."""

    shares: dict[str, float]
    anchor: dict[str, float] = field(default_factory=lambda: {LEAST_SQUARES: 1.0})
    regrets: dict[str, float] = field(default_factory=dict)
    """The mean held-out regret of each candidate, and of the average."""
    notes: tuple[str, ...] = ()
    cut_short: bool = False
    """Whether time left nothing that is trained on decisions."""

    @property
    def cautions(self) -> tuple[str, ...]:
        """The note to warn of, if nothing was trained on decisions."""
        return self.notes[-1:] if self.cut_short or not self.regrets else ()

    @property
    def name(self) -> str:
        """In words, what was chosen."""
        parts = "; ".join(f"{share:.0%} {name}" for name, share in self.shares.items())
        return next(iter(self.shares)) if len(self.shares) == 1 else f"average of {parts}"


def _pace(task: Task, weights: Array, seconds: float) -> float:
    """The seconds for one sample's regret, from a trial of about ``seconds``. Infinite if one takes longer."""
    trial = task.candidate(weights)
    trial.probe(seconds)
    if trial.done:
        trial.finish()  # This refuses a model in which a sample has no recourse.
    return trial.seconds_for_all / len(task.samples)


class Selection:
    """Fits the candidates on ``task`` within ``budget``. ``base`` is as in ``Candidates``."""

    def __init__(
        self, task: Task, settings: Settings, base: Array | None, budget: Budget, starts: Sequence[Array] = ()
    ) -> None:
        self._task, self._settings, self._base, self._budget = task, settings, base, budget
        self._working = Budget(max(_WORKING * budget.left - task.polishing_seconds, 0.0))
        self._final = Candidates(task, settings, base, starts)
        self._plain = self._final.untrained
        for name in self._plain:
            self._final.fit(name, budget)
        self._folds: list[tuple[Candidates, Task]] = []
        self._rows: list[tuple[Array, Array]] = []
        self._notes: list[str] = []
        self._too_slow: list[str] = []
        self._scoring = self._disaster = 0.0

    def _fallback(self) -> Choice:
        return Choice({self._plain[0]: 1.0}, cut_short=True)

    def choose(self, folds: Iterable[Split], tested: int, earlier: Choice | None = None) -> Choice:
        """Weigh the candidates by their regret on the ``tested`` held-out samples, or repeat an ``earlier`` choice."""
        names: list[str] = []
        regrets: dict[str, Array] = {}
        has_folds, is_repeated = tested > 0, earlier is not None and bool(earlier.regrets) and not earlier.cut_short
        with self._working.attempt():
            self._working.check()
            names = self._final.offered()
            if earlier is not None and is_repeated and {*earlier.shares, *earlier.anchor} <= set(names):
                self._fit_again(earlier, names)
            elif has_folds:
                is_repeated = False
                self._prepare(folds, tested)
                if has_folds := bool(self._folds):
                    self._compare(names, regrets)
        if earlier is not None and is_repeated:
            return self._as_far_as_fitted(earlier)
        if not has_folds:
            note = (
                f"No fold has enough samples that count on both sides, so only {self._plain[0]} is left. Add samples."
            )
            return Choice({self._plain[0]: 1.0}, notes=(note,))
        if not regrets:
            return self._fallback()
        if late := [name for name in names if name not in regrets]:
            self._notes.append(f"There was no time for {len(late)} of {len(names)} candidates.")
        return self._weighed(regrets)

    def _compare(self, names: list[str], regrets: dict[str, Array]) -> None:
        """Fill in the held-out ``regrets`` of one candidate after another. Raises OutOfTime."""
        for name, turn in self._turns([name for name in names if name not in self._too_slow]):
            if not self._fit_everywhere(name, turn):
                self._forget(name)
                self._too_slow.append(name)
                continue
            regrets[name] = self._held_out(lambda candidates: candidates.fitted[name])  # noqa: B023
            if name in (*self._plain, SPO_PLUS, QUANTILE):
                # These regrets hold each fold's own costs, so only the final candidates may start from the best.
                self._final.anchor = shares_of(regrets)
                for candidates, _ in self._folds:
                    candidates.anchor = dict.fromkeys(regrets, 1 / len(regrets))

    def _all(self) -> list[Candidates]:
        return [candidates for candidates, _ in self._folds] + [self._final]

    def _forget(self, name: str) -> None:
        for candidates in self._all():
            candidates.fitted.pop(name, None)

    def _turns(self, names: list[str]) -> Iterator[tuple[str, Budget]]:
        """Where time is short, the first candidates get enough of it and the last get none."""
        for number, name in enumerate(names):
            least = _LONG_TURN if self._too_slow else _TURN
            share = 1.0 if name in self._plain else max(1 / (len(names) - number), least)
            yield name, Budget(share * max(self._working.left - self._scoring, 0.0))

    def _prepare(self, folds: Iterable[Split], tested: int) -> None:
        """Make the folds, with an effort that fits the time."""
        task, relaxed, weights = self._task, self._final.relaxed, self._final.fitted[LEAST_SQUARES]
        count, seconds, random = len(task.samples), _SCORING * self._working.left, np.random.default_rng(0)
        pace = _pace(task, weights, seconds)
        relaxed_pace = pace if relaxed is task else _pace(relaxed, weights, seconds)
        relaxing = relaxed is not task and pace * min(count, _FEW_SCORED) > seconds
        if relaxing:
            pace = relaxed_pace
            self._notes.append("The MILP is slow, so the held-out regrets are those of its LP relaxation.")
        most = max(_FOLD_SAMPLES, _FOLD_NUMBERS // (task.layout.features[0].size + len(task.layout.costs)))
        scored = seconds / (pace * tested) if pace * tested > seconds else 1.0

        def some(whole: Task, rows: Array, size: float) -> Array:
            if len(rows) <= size:
                return rows
            return np.sort(random.permutation(rows[whole.samples.shares[rows] > 0])[: math.ceil(size) or 1])

        for whole, train, test in folds:
            fitted, test = some(whole, train, most), some(whole, test, min(most, scored * len(test)))
            held = whole.take(test)
            held = held.relaxed() if relaxing else held
            self._folds.append((Candidates(whole.take(fitted), self._settings, self._base), held))
            self._rows.append((train, test))
        each_fit = _TURN * self._working.left / (len(self._folds) + 1)
        if SPO_PLUS in self._final.offered() and _SPO_PLUS_PASSES * relaxed_pace * count > each_fit:
            self._too_slow.append(SPO_PLUS)
        if (kept := sum(len(held.samples) for _, held in self._folds)) < tested:
            self._notes.append(f"The candidates were compared on {kept:,} of {tested:,} held-out samples.")
        if _BATCH_PASSES * relaxed_pace * BATCH > each_fit:
            for candidates in self._all():
                candidates.batch = max(int(each_fit / (_BATCH_PASSES * relaxed_pace)), _LEAST_BATCH)

    def _fit_everywhere(self, name: str, turn: Budget) -> bool:
        """Fit the candidate on every fold and on all samples. Says whether there was time for that."""
        waiting = [candidates for candidates in self._all() if name not in candidates.fitted]
        fitting, overrun = Budget(max(turn.left - self._scoring, turn.left / 2)), Budget(_OVERRUN * turn.limit)
        sizes = [len(candidates.task.samples) for candidates in waiting]
        for number, candidates in enumerate(waiting):
            self._working.check()
            # A candidate that is behind goes on in its overrun, rather than lose the fits that it has made.
            seconds = max(fitting.left, (min(overrun.left, self._working.left) - self._scoring) / 3)
            if not candidates.fit(name, Budget(seconds * sizes[number] / sum(sizes[number:]))):
                return False
        return True

    def _held_out(self, weights: Callable[[Candidates], Array]) -> Array:
        """The regret of each held-out sample, times how much it counts."""
        started, regrets, importance = now(), [], []
        for candidates, held in self._folds:
            regrets.append(held.decider.regret(held.layout.predict(weights(candidates)), held.samples.observed))
            importance.append(
                np.ones(len(held.samples)) if held.samples.importance is None else held.samples.importance
            )
        self._scoring, counts = now() - started, np.concatenate(importance)
        return self._finite(np.concatenate(regrets)) * (counts / counts.mean())

    def _finite(self, regrets: Array) -> Array:
        """A held-out sample without a plan or a recourse has no regret. It is not dropped, but a disaster."""
        failed = np.isinf(regrets)
        self._disaster = self._disaster or _DISASTER * float(regrets.max(where=~failed, initial=0.0))
        if failed.any() and _INFEASIBLE not in self._notes:
            self._notes.append(_INFEASIBLE)
        return np.where(failed, self._disaster or 1.0, regrets)

    def _weighed(self, regrets: dict[str, Array]) -> Choice:
        means = {name: float(values.mean()) for name, values in regrets.items()}
        head_starts = {BASE: _BASE_AHEAD, POWER_LAW: POWER_LAW in regrets and head_start(self._task)}
        shares = shares_of(regrets, head_starts)
        choice = Choice(shares, self._final.anchor, means, tuple(self._notes), set(regrets) <= set(self._plain))
        tested = np.concatenate([test for _, test in self._rows])
        trained = {candidates: train for (candidates, _), (train, _) in zip(self._folds, self._rows, strict=True)}

        def average(candidates: Candidates) -> Array:
            """Shares that were chosen on a fold would flatter it, so each gets those that its training samples give."""
            if not (known := np.isin(tested, trained[candidates])).any():
                return candidates.average(dict.fromkeys(regrets, 1 / len(regrets)))
            return candidates.average(shares_of({name: row[known] for name, row in regrets.items()}, head_starts))

        if len(shares) > 1:
            with self._budget.share(0.7).attempt():
                means[choice.name] = float(self._held_out(average).mean())
        return choice if choice.name in means else replace(choice, shares={next(iter(shares)): 1.0})

    def _fit_again(self, earlier: Choice, names: list[str]) -> None:
        final, needed = self._final, {*earlier.shares, *earlier.anchor} - set(self._plain)
        for name, turn in self._turns([name for name in names if name in needed]):
            if set(earlier.anchor) <= set(final.fitted):
                final.anchor = earlier.anchor
            final.fit(name, turn)

    def _as_far_as_fitted(self, earlier: Choice) -> Choice:
        final = self._final
        if not (late := [name for name in earlier.shares if name not in final.fitted]):
            return earlier
        if not (kept := {name: share for name, share in earlier.shares.items() if name not in late}):
            return self._fallback()
        shares = {name: share / sum(kept.values()) for name, share in kept.items()}
        notes = (f"There was no time for {listing(late)}.",)
        return replace(earlier, shares=shares, notes=notes, cut_short=set(kept) <= set(self._plain))

    def finished(self, choice: Choice) -> Array:
        """The weights of ``choice``, calibrated to look like costs unless that changes their regret."""
        task, budget, fitted = self._task, self._budget, choice.name == LEAST_SQUARES
        weights = self._final.average(choice.shares)
        # Least squares is what is left when time has run out, and recomputing a regret can take long.
        if choice.name == BASE or (fitted and not budget.left and task.table is None):
            return weights
        return polished(task, weights, budget, fitted=fitted)
