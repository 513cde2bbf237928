"""``SPORegressor`` where the samples run in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.estimators.candidates import BASE
from pyomo_spo.estimators.in_order import AS_WRITTEN, Fold, compare_in_order, final_policy, in_words, training_regret
from pyomo_spo.estimators.race import Split
from pyomo_spo.estimators.selection import IN_WORDS, Choice
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.training.policies import LinearMoves, Runs, forecast_starts
from pyomo_spo.training.task import Task
from pyomo_spo.training.value_iteration import History


@dataclass(frozen=True)
class LinearInOrder:
    """For all ``samples`` with their ``given`` values. ``base`` is as in ``Candidates``."""

    runs: Runs
    samples: Samples
    given: Any
    base: Array | None

    def _starts(self, task: Task) -> dict[str, Array]:
        return ({} if self.base is None else {BASE: task.allowed(self.base)}) | forecast_starts(task)

    def _history(self, task: Task, rows: Array) -> History:
        return self.runs.history(self.given, self.samples, task.layout.inputs(), rows)

    def _fold(self, whole: Task, train: Array, test: Array) -> Fold:
        fitted, held = whole.take(train), whole.take(test)
        moves = {name: LinearMoves(fitted, weights) for name, weights in self._starts(fitted).items()}
        later = {
            name: partial(lambda each, factors: held.layout.predict(each.weights(factors)), each)
            for name, each in moves.items()
        }
        return Fold(
            self._history(fitted, train),
            self._history(held, test),
            {name: (moves[name], later[name]) for name in moves},
        )

    def fit(
        self, task: Task, rows: Array, splits: Iterable[Split], budget: Budget, seed: int, report: Callable[[str], None]
    ) -> tuple[Choice, Predictor]:
        """``task`` is that of the samples at ``rows``."""
        history, starts, folds = self._history(task, rows), self._starts(task), list[Fold]()
        with budget.share(0.5).attempt():
            folds.extend(self._fold(*split) for split in splits)
        verdict = compare_in_order(folds, budget, seed, report)
        start = verdict.start if verdict is not None and verdict.start in starts else next(iter(starts))
        shares, moves = {AS_WRITTEN: 1.0} if verdict is None else verdict.shares, LinearMoves(task, starts[start])
        policy, notes = final_policy(history, moves, verdict, budget.share(0.85), seed)
        choice = Choice(
            shares, sentence=in_words(IN_WORDS.get(start, start), shares, policy), cut_short=verdict is None
        )
        if verdict is not None:
            choice = replace(choice, regrets=verdict.regrets | {choice.name: verdict.regret}, notes=notes)
        regret = training_regret(history, moves.forecasts(policy.factors), policy, budget)
        return choice, self.runs.predictor(task, self.samples, moves.weights(policy.factors), policy.end, regret)
