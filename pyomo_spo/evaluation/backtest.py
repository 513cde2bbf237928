"""``spo.backtest``: what each model's decisions would have earned, on samples that came after its training."""

from __future__ import annotations

import numbers
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

from pyomo_spo import options
from pyomo_spo.clock import Clock
from pyomo_spo.data.containers import collected
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table, align
from pyomo_spo.errors import InputError
from pyomo_spo.estimator.folds import read_folds
from pyomo_spo.estimator.forecaster import (
    Forecaster,
    Inputs,
    InputsByFamily,
    as_features,
    as_it_is,
    check_regressor,
    inner_regressor,
    is_plain_frame,
    take,
)
from pyomo_spo.estimator.given import by_param
from pyomo_spo.estimator.regressor import SPORegressor
from pyomo_spo.estimator.scorer import RegretScorer
from pyomo_spo.evaluation.outcomes import Backtest, Outcome
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.problem.deciders.recourse.decider import RecourseDecider
from pyomo_spo.problem.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.problem.ties import SOLVER_NOISE
from pyomo_spo.threads import one_thread
from pyomo_spo.weights.reading import read_history

_FOLDS = 5
# How dates, times and periods of every library begin as text.
_DATE = re.compile(r"\d{4}(-\d\d|Q\d)")


def _problem_of(estimator: Any) -> Problem | None:
    """The problem of an SPORegressor, also within a pipeline or a search; or of a search that scores by regret."""
    own = inner_regressor(estimator), getattr(estimator, "scoring", None)
    return next((each.problem for each in own if isinstance(each, SPORegressor | RegretScorer)), None)


@dataclass(frozen=True)
class _Data:
    """Checked samples, with the (N, entries) values of the problem's given Params if it has any."""

    problem: Problem
    inputs: InputsByFamily
    observed: Array
    given: Array | None
    groups: Array | None
    positions: Array
    index: Any
    """For messages: the samples' places among all, and the labels of all."""

    def take(self, rows: Array) -> _Data:
        given, groups = (None if own is None else own[rows] for own in (self.given, self.groups))
        return _Data(self.problem, take(self.inputs, rows), self.observed[rows], given, groups, rows, self.index)

    def _records(self) -> list[dict[str, Array]]:
        """``given`` in a form that a search can slice."""
        params = self.problem._level.given
        ends, names = np.cumsum([len(param.columns) for param in params])[:-1], [param.name for param in params]
        return [
            dict(zip(names, np.split(row, ends), strict=True)) for row in (() if self.given is None else self.given)
        ]

    def forecast(self, estimator: Any, later: InputsByFamily) -> Array:
        """The (M, d) costs for ``later``, by a copy of ``estimator`` that is fitted on these samples."""
        if (problem := _problem_of(estimator)) is None:
            return Forecaster.fitted(estimator, self.inputs, self.observed).predict(later)
        order = problem._level.costs.order(self.problem.costs, "the backtest's problem")
        routed: dict[str, Any] = {"given": self._records()} if problem._level.given and self.given is not None else {}
        if isinstance(estimator, SPORegressor):
            routed["groups"] = self.groups
        with sklearn.config_context(enable_metadata_routing="given" in routed or None):
            fitted = clone(estimator).fit(as_features(self.inputs), self.observed[:, order], **routed)
        return np.asarray(fitted.predict(as_features(later)))[:, np.argsort(order)]

    def outcome(self, predicted: Array) -> Array:
        """(2, N) the objective, as a cost, of deciding on ``predicted``; and the regret."""
        decider = self.problem._bind_values(None if self.given is None else Table(self.given), len(predicted))
        if isinstance(decider, RecourseDecider):
            decider.call_them(self.positions, self.index)
        with one_thread():
            paid = decider.value(decider.decide(predicted), self.observed)
            return np.array([paid, decider.regret(predicted, self.observed)])


def _run(title: str, estimator: Any, train: _Data, test: _Data) -> tuple[Array, float, list[str]]:
    """One model on one fold: its outcome, its seconds, and its warnings, which another process would swallow."""
    watch = Clock()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            predicted = train.forecast(estimator, test.inputs)
        except Exception as error:  # The user's model may raise anything.
            raise InputError(f"{title} failed with {type(error).__name__}: {error}") from error
    seconds = watch.elapsed
    try:
        return test.outcome(predicted), seconds, [f"{title}: {own.message}" for own in caught]
    except Unsolvable as error:
        raise Unsolvable(f"{title}: {error}") from None


def _read_samples(problem: Problem, features: Any, observed: Any) -> tuple[InputsByFamily, Samples]:
    level, features = problem._level, collected(features)
    if not is_plain_frame(features):
        layout, samples = read_history(level.costs, features, observed, True, families=level.families)
        return Inputs.of(layout), samples
    # The models get this table as it is, since theirs may take text or gaps.
    targets = problem._read_costs(observed, "observed")
    form = align({"features": Table(np.empty((len(features), 0)), index=features.index), "observed": targets})
    return as_it_is(features, level.costs), Samples(targets.values, form.index)


def _read_splitter(cv: Any, index: Any) -> Any:
    if cv is None or isinstance(cv, numbers.Integral):
        cv = TimeSeriesSplit(options.whole("cv", _FOLDS if cv is None else cv, "of at least 2", lambda n: n >= 2))
    labels = [] if index is None else list(index)
    dated = all(_DATE.match(str(label)) for label in labels) and len(set(map(type, labels))) == 1
    if isinstance(cv, TimeSeriesSplit) and dated and labels != sorted(labels):
        raise InputError("The dates are not in order, so a model would train on its future. Sort them, oldest first.")
    return cv


def backtest(
    problem: Problem,
    estimators: Mapping[Any, Any],
    features: Any,
    observed: Any,
    *,
    cv: Any = None,
    given: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> Backtest:
    """Fit each model on the past, decide on its forecasts for what follows, and value those plans at the true costs.

    Parameters
    ----------
    problem, features, observed, given
        As in ``spo.fit``, with the oldest sample first.
    estimators : mapping
        Unfitted regressors by name, which are copied. The first is the reference. A scikit-learn regressor gets a row
        per sample for (N, p) features, and a row per cost for (N, d, p).
    cv : int, splitter or list of (train, test), optional
        By default five folds with a rolling origin: each trains on all that came before it. A number is that many.
    groups : array, optional
        For a splitter that needs them, here or in an SPORegressor.
    n_jobs : int, optional
        The fits that run at a time, through joblib.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(120, degree=2)
    >>> models = {"mean": DummyRegressor(), "linear": LinearRegression()}
    >>> table = spo.backtest(spo.Problem(m, cost=m.cost), models, data.features, data.observed)
    >>> table["linear"].interval[0] > 0
    True
    """
    check_problem(problem)
    if not (isinstance(estimators, Mapping) and estimators):
        raise InputError("estimators must map names to regressors. Pass {'mine': regressor, ...}, the reference first.")
    for name, estimator in estimators.items():
        check_regressor(f"estimators[{name!r}]", estimator)
    jobs = None if n_jobs is None else options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool)
    inputs, samples = _read_samples(problem, features, observed)
    values = problem._bind(by_param(problem, given), samples).given
    groups = None if groups is None else np.asarray(groups)
    known, everyone = None if values is None else values.values, np.arange(len(samples))
    data = _Data(problem, inputs, samples.observed, known, groups, everyone, samples.index)
    folds = read_folds(_read_splitter(cv, samples.index), next(iter(inputs.values())).values, data.observed, groups)
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError("cv makes no folds, or one without training or test samples. Choose another cv.")
    if any(np.isin(test, train).any() for train, test in folds):
        raise InputError("cv has a fold that trains on its own test samples, which would flatter. Choose another cv.")
    runs = joblib.Parallel(jobs)(
        joblib.delayed(_run)(f"estimators[{name!r}], in fold {number}", estimator, data.take(train), data.take(test))
        for name, estimator in estimators.items()
        for number, (train, test) in enumerate(folds, 1)
    )
    for caution in dict.fromkeys(own for _, _, cautions in runs for own in cautions):
        warnings.warn(caution, stacklevel=2)
    tested = np.concatenate([test for _, test in folds])
    order, rows, reference = np.argsort(tested, kind="stable"), {}, None
    for number, name in enumerate(estimators):
        figures, seconds, _ = zip(*runs[number * len(folds) : (number + 1) * len(folds)], strict=True)
        paid, regrets = np.hstack(figures)[:, order]
        reference = paid if reference is None else reference
        # Rounding that leans one way would give an interval that is clear of 0.
        gains = np.where(abs(reference - paid) > SOLVER_NOISE * abs(paid), reference - paid, 0.0)
        rows[name] = Outcome.of(tested[order], problem._level.sense * paid, regrets, gains, sum(seconds))
    return Backtest(rows, tested[order], samples.take(tested[order]).index, len(folds))
