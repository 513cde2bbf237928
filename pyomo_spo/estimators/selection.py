"""The choice among the candidates within a time limit: the average of those that do best in the race."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.estimators.candidates import BASE, LEAST_SQUARES, MARGIN, MEAN, POWER_LAW, QUANTILE, SPO_PLUS, Candidates
from pyomo_spo.estimators.power_law import head_start
from pyomo_spo.estimators.race import Fold, Race, Split
from pyomo_spo.estimators.shares import shares_of
from pyomo_spo.training.measuring import Candidate
from pyomo_spo.training.method import Settings
from pyomo_spo.training.policies import AS_GIVEN
from pyomo_spo.training.polishing import polished
from pyomo_spo.training.task import Task

# The share of the time for the candidates. The rest is for polishing.
_WORKING = 0.9
# The standard errors by which the user's own forecast starts ahead.
_BASE_AHEAD = 1.0
IN_WORDS = {
    BASE: "that of the base alone",
    LEAST_SQUARES: "a least squares fit",
    AS_GIVEN: AS_GIVEN,
    MEAN: "the mean of the history",
    SPO_PLUS: "an SPO+ fit",
    QUANTILE: "a quantile regression",
    MARGIN: "a plain forecast with a safety margin",
}


@dataclass(frozen=True)
class Choice:
    """The ``shares`` of the candidates in the average, and those in the ``anchor`` from which they start."""

    shares: dict[str, float]
    anchor: dict[str, float] = field(default_factory=lambda: {LEAST_SQUARES: 1.0})
    regrets: dict[str, float] = field(default_factory=dict)
    """The mean held-out regret of each candidate that stayed in the race, and of the average."""
    notes: tuple[str, ...] = ()
    cut_short: bool = False
    """Whether time left nothing that is trained on decisions."""
    sentence: str = ""
    """In place of the one that ``shares`` give."""

    @property
    def cautions(self) -> tuple[str, ...]:
        """The note to warn of, if nothing was trained on decisions."""
        return self.notes[-1:] if self.cut_short or not self.regrets else ()

    @property
    def name(self) -> str:
        """What was chosen, as a sentence."""
        if self.sentence:
            return self.sentence
        shares: dict[str, float] = defaultdict(float)
        for name, share in self.shares.items():
            shares[IN_WORDS.get(name, "a fit to the decisions")] += share
        *others, last = (f"{words} ({share:.0%})" for words, share in sorted(shares.items(), key=lambda pair: -pair[1]))
        return (
            f"The forecast is the average of {', '.join(others)} and {last}."
            if others
            else f"The forecast is {next(iter(shares))}."
        )


class Selection:
    """Fits the candidates on ``task`` within ``budget``. ``base`` is as in ``Candidates``.

    ``report`` is told of each fold that is done.
    """

    def __init__(
        self,
        task: Task,
        settings: Settings,
        base: Array | None,
        budget: Budget,
        starts: Sequence[Array],
        report: Callable[[str], None],
    ) -> None:
        self._task, self._budget, self._report = task, budget, report
        self._working = Budget(max(_WORKING * budget.left - task.polishing_seconds, 0.0))
        self._final = Candidates(task, settings, base, starts)
        for name in self._final.untrained:
            self._final.fit(name, budget)
        self._head_starts = {BASE: _BASE_AHEAD, AS_GIVEN: _BASE_AHEAD}
        self._race = Race(self._final, self._working, self._head_starts)
        self._choice = Choice({self._final.untrained[0]: 1.0}, cut_short=True)

    def choose(self, splits: Iterable[Split], tested: int, earlier: Choice | None, *, may_end_early: bool) -> Choice:
        """Weigh the candidates by their regret on the ``tested`` held-out samples, or repeat an ``earlier`` choice."""
        with self._working.attempt():
            self._working.check()
            self._final.prepare_averages()
            if earlier is not None and self._can_repeat(earlier):
                self._choice = replace(earlier, notes=())
            elif tested:
                self._task.announce_search()
                self._compare(splits, tested, may_end_early=may_end_early)
            if not self._choice.regrets:
                return self._without_folds()
            self._final.fit_all([*self._choice.anchor, *self._choice.shares], self._working, self._choice.anchor)
        return self._as_far_as_fitted(self._choice)

    def _can_repeat(self, earlier: Choice) -> bool:
        is_offered = {*earlier.shares, *earlier.anchor} <= set(self._final.offered())
        return bool(earlier.regrets) and not earlier.cut_short and is_offered

    def _without_folds(self) -> Choice:
        (name,) = self._choice.shares
        note = f"No fold has enough samples that count on both sides, so only {name} is left. Add samples."
        return Choice({name: 1.0}, notes=(note,))

    def _compare(self, splits: Iterable[Split], tested: int, *, may_end_early: bool) -> None:
        race, offered = self._race, self._final.offered()
        if POWER_LAW in offered:
            self._head_starts[POWER_LAW] = head_start(self._task)
        try:
            race.run(splits, may_end_early=may_end_early, report=self._report)
        finally:
            if race.folds:
                notes = list(race.notes)
                if race.is_short_of(tested, may_end_early=may_end_early):
                    notes.append(f"The candidates were compared on {race.held_out:,} of {tested:,} held-out samples.")
                if race.late:
                    notes.append(f"There was no time for {len(race.late)} of {len(offered)} candidates.")
                self._choose_average(tuple(notes))

    def _choose_average(self, notes: tuple[str, ...]) -> None:
        """The best candidate stands until the average has been scored too."""
        race, regrets = self._race, self._race.regrets
        means = {name: float(values.mean()) for name, values in regrets.items()}
        # These regrets hold each fold's own values, so only the final candidates may start from the best baseline.
        anchor = shares_of({name: regrets[name] for name in self._final.baselines if name in regrets})
        if MEAN in means and means[MEAN] >= min(means[name] for name in anchor):
            # Even a small share of it can undo what a trained forecast gains.
            regrets = {name: values for name, values in regrets.items() if name != MEAN}
        shares, is_untrained = shares_of(regrets, self._head_starts), set(regrets) <= set(self._final.untrained)
        self._choice = Choice({next(iter(shares)): 1.0}, anchor, means, notes, is_untrained)
        means[self._choice.name] = means[next(iter(shares))]
        tested = np.concatenate([fold.test for fold in race.folds])

        def average(fold: Fold) -> Array:
            """Shares that were chosen on a fold would flatter it, so each gets those that its training samples give."""
            if not (known := np.isin(tested, fold.train)).any():
                return fold.candidates.average(dict.fromkeys(regrets, 1 / len(regrets)))
            known_regrets = {name: row[known] for name, row in regrets.items()}
            return fold.candidates.average(shares_of(known_regrets, self._head_starts))

        if len(shares) > 1 and self._working.left:
            choice = replace(self._choice, shares=shares)
            regret = float(race.regrets_of(average).mean())
            del means[self._choice.name]
            means[choice.name] = regret
            self._choice = choice

    def _as_far_as_fitted(self, choice: Choice) -> Choice:
        """A candidate that there was no time to fit on all samples stands as on the first fold, or is left out."""
        final, folds = self._final, self._race.folds
        if not (late := [name for name in choice.shares if name not in final.fitted]):
            return choice
        if folds:
            final.fitted.update({name: self._task.allowed(folds[0].candidates.fitted[name]) for name in late})
            return replace(choice, notes=(*choice.notes, f"There was no time to fit {listing(late)} on all samples."))
        if not (kept := {name: share for name, share in choice.shares.items() if name not in late}):
            return Choice({final.untrained[0]: 1.0}, cut_short=True)
        shares = {name: share / sum(kept.values()) for name, share in kept.items()}
        notes = (f"There was no time for {listing(late)}.",)
        return replace(choice, shares=shares, notes=notes, cut_short=set(kept) <= set(final.untrained))

    def finished(self, choice: Choice) -> Candidate:
        """The weights of ``choice``, calibrated unless that changes their regret; and that, if there is time."""
        task, budget, fitted = self._task, self._budget, set(choice.shares) == {LEAST_SQUARES}
        weights = self._final.average(choice.shares)
        # Least squares is what is left when time has run out, and recomputing a regret can take long.
        if not (set(choice.shares) == {BASE} or (fitted and not budget.left and task.table is None)):
            weights = polished(task, weights, budget, fitted=fitted)
        candidate = task.candidate(weights)
        candidate.measure(budget, hopeless=budget.left)
        return candidate
