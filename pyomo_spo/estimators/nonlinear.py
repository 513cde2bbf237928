"""What the boosted trees and the scenario planner share: reading their data, their folds, and an end value."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.data.containers import collected
from pyomo_spo.data.families import family_members
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.estimators.folds import Folds, check_in_order, default_folds, read_folds, read_groups, rolling_folds
from pyomo_spo.estimators.given import dates_in_order, explaining_folds
from pyomo_spo.estimators.in_order import Fold, compare_in_order, final_policy
from pyomo_spo.predictors.encoding import Encoding
from pyomo_spo.predictors.end_values import EndValuePredictor
from pyomo_spo.predictors.record import Record
from pyomo_spo.predictors.trees import no_margin, with_margin
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.closed_loop import Moves
from pyomo_spo.training.policies import MARGIN_NOISE, Runs

_FOLDS = 4
_NO_END_VALUE = "There was too little time or data to learn an end value. Raise time_limit, or add samples."


class UnfittedError(SPOError, NotFittedError):
    """The estimator was used before ``fit``."""


def check_fitted(estimator: Any, attribute: str) -> None:
    """Refuse an ``estimator`` that lacks the ``attribute`` which ``fit`` sets."""
    if not hasattr(estimator, attribute):
        raise UnfittedError(f"This {type(estimator).__name__} is not fitted yet. Call fit(features, observed) first.")


@dataclass(frozen=True)
class _Margins(Moves):
    """A shift and a stretch of the forecasts ``plain`` for each family. ``members`` (families, d) flags its entries."""

    plain: Array
    spreads: Array
    members: Array

    @property
    def sizes(self) -> tuple[int, int]:
        return 2 * len(self.members), 2 * len(self.members)

    def margin(self, factors: Array) -> Array:
        """(2, d) the factor on each forecast, and what is then added."""
        shift, stretch = MARGIN_NOISE * factors.reshape(2, -1) @ self.members
        stretch /= np.maximum(self.plain.std(axis=0) / self.spreads, 1.0)
        return np.array([1 + stretch, shift * self.spreads - stretch * self.plain.mean(axis=0)])

    def of(self, forecasts: Array, factors: Array) -> Array:
        """Other ``forecasts`` with that margin."""
        return with_margin(forecasts, self.margin(factors))

    def forecasts(self, factors: Array) -> Array:
        return self.of(self.plain, factors)


class InLoop(NamedTuple):
    """A (2, d) ``margin`` on the forecasts and the ``end_value``, with their held-out ``regret`` if it is known."""

    margin: Array
    end_value: EndValuePredictor | None
    regret: float | None
    notes: tuple[str, ...]

    def warn(self) -> None:
        """Tell the caller of ``fit`` if a state has got no end value."""
        if _NO_END_VALUE in self.notes:
            warnings.warn(_NO_END_VALUE, stacklevel=3)


@dataclass(frozen=True)
class Prepared:
    """The checked data of one ``fit``. ``inputs`` are the features of each family, with NaN for gaps."""

    problem: Problem
    encoding: Encoding
    inputs: dict[str, Array]
    samples: Samples
    given: Any
    decider: Decider
    folds: Folds
    runs: Runs | None

    @classmethod
    def of(
        cls, problem: Problem, features: Any, observed: Any, given: Any, weights: Any, groups: Any, cv: Any
    ) -> Prepared:
        """From the user's arguments. With a carried state, the default folds have a rolling origin."""
        level, features, observed, given = check_problem(problem)._level, *map(collected, (features, observed, given))
        runs = Runs.read(problem, features, observed, weights)
        of_costs = features if runs is None else runs.state_features.for_costs(features)
        encoding, layout, samples = Encoding.of(level, of_costs, observed, weights)
        groups, is_count = read_groups(groups, samples), cv is None or isinstance(cv, Integral)
        with explaining_folds(problem, given, len(samples)):
            decider = problem._bind_for_training(given, samples)
        if isinstance(cv, TimeSeriesSplit):
            dates_in_order(problem, samples, given)
        if not is_count:
            folds = read_folds(cv, layout.features, samples.observed, groups)
        elif runs is None:
            units = len(samples) if groups is None else len(set(groups.tolist()))
            folds = default_folds(cv or (_FOLDS if units >= _FOLDS else None), np.flatnonzero(samples.shares), groups)
        else:
            folds = rolling_folds(cv or _FOLDS, len(samples), [], groups)
        if runs is not None:
            check_in_order(folds)
        if not (folds := [fold for fold in folds if all(samples.shares[rows].any() for rows in fold)]):
            raise InputError("No fold has samples that count on both sides, so nothing can be held out. Add samples.")
        return cls(problem, encoding, encoding.inputs(layout), samples, given, decider, folds, runs)

    @property
    def held(self) -> Array:
        """The samples that each fold holds out, one fold after another."""
        return np.concatenate([test for _, test in self.folds])

    def in_closed_loop(self, forecasts: Array, budget: Budget, seed: int) -> InLoop:
        """From the ``forecasts`` of the ``held`` samples. Without a carried state, nothing is trained."""
        count, costs = forecasts.shape
        unchanged = no_margin(costs)
        if self.runs is None:
            return InLoop(unchanged, None, None, ())
        if count < 2:
            nothing = self.runs.history(self.given, self.samples, self.inputs).nothing
            return InLoop(unchanged, self.runs.end_value(nothing), None, (_NO_END_VALUE,))
        runs, order = self.runs, np.argsort(self.held)
        rows, forecasts, cut = self.held[order], forecasts[order], 2 * count // 3
        members = family_members(self.problem._level.costs)

        def part(among: slice) -> tuple[Any, _Margins]:
            inputs = self.encoding.without_gaps({name: values[rows[among]] for name, values in self.inputs.items()})
            errors = (forecasts[among] - self.samples.observed[rows[among]]).std(axis=0)
            moves = _Margins(forecasts[among], np.where(errors > 0, errors, errors.max() or 1.0), members)
            return runs.history(self.given, self.samples, inputs, rows[among]), moves

        (train, moves), (test, _), (history, final) = map(part, (slice(cut), slice(cut, None), slice(None)))
        verdict = compare_in_order(
            [Fold(train, test, {"": (moves, partial(moves.of, forecasts[cut:]))})], budget, seed, lambda _: None
        )
        policy, notes = final_policy(history, final, verdict, budget, seed)
        if verdict is None:
            return InLoop(unchanged, runs.end_value(policy.end), None, (_NO_END_VALUE,))
        return InLoop(final.margin(policy.factors), runs.end_value(policy.end), verdict.regret, notes)

    def encoding_after(self, regret: float | None, end_value: EndValuePredictor | None) -> Encoding:
        """With the record of this training."""
        inputs = self.inputs | ({} if self.runs is None else self.runs.own)
        record = Record.of(inputs, self.samples, self.decider.fingerprint, regret=regret, margin=None)
        return self.encoding.trained(record, end_value)
