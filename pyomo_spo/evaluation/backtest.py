"""``spo.backtest``: what each model's decisions would have earned, on samples that came after its training."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from pyomo_spo.core import options
from pyomo_spo.core.budget import now
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.threads import as_they_come, one_thread
from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.arrays import Marks, Trust, mark
from pyomo_spo.data.containers import collected
from pyomo_spo.data.dates import ordered_dates
from pyomo_spo.data.features import check_sizes, is_plain_frame
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table, align
from pyomo_spo.deciders.recourse.decider import UNPROVED_TIES
from pyomo_spo.estimators.folds import Folds, read_folds, read_groups, rolling_folds
from pyomo_spo.estimators.forecaster import (
    Forecaster,
    Inputs,
    InputsByFamily,
    as_features,
    as_it_is,
    check_regressor,
    inner_regressor,
    take,
)
from pyomo_spo.estimators.given import dates_in_order
from pyomo_spo.estimators.regressor import SPORegressor
from pyomo_spo.estimators.scorer import RegretScorer
from pyomo_spo.evaluation.outcomes import Backtest, Outcome
from pyomo_spo.model.given import by_param
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.progress import counting, silenced


def _problem_of(estimator: Any) -> Problem | None:
    """The problem of an SPORegressor, also within a pipeline or a search; or of a search that scores by regret."""
    holders = inner_regressor(estimator), getattr(estimator, "scoring", None)
    return next((each.problem for each in holders if isinstance(each, SPORegressor | RegretScorer)), None)


def _features_for(problem: Problem, inputs: InputsByFamily) -> Any:
    """``inputs`` as ``features=``, with the features of each cost in the order of ``problem``."""
    arranged = dict(inputs)
    for name, part in inputs.items():
        if part.by_cost:
            costs = problem._level.families[name].columns if name else problem._level.costs
            order = costs.order(part.costs.labels, "the backtest's problem")
            arranged[name] = replace(part, values=part.values[:, order], costs=costs)
    return as_features(arranged)


def _cautions(fitted: Any) -> tuple[str, ...]:
    """What an SPORegressor warned of, also within a pipeline or a search. Another process may have hidden that."""
    if isinstance(fitted, SPORegressor):
        return fitted._choice.cautions
    inner = fitted[-1] if isinstance(fitted, Pipeline) else getattr(fitted, "best_estimator_", None)
    return () if inner is None else _cautions(inner)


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
        given, groups = (None if values is None else values[rows] for values in (self.given, self.groups))
        return _Data(self.problem, take(self.inputs, rows), self.observed[rows], given, groups, rows, self.index)

    def _records(self, given: Array) -> list[dict[str, Array]]:
        """``given`` in a form that a search can slice. It has labels, since a model may order them otherwise."""
        params = self.problem._level.given
        tables = np.split(given, np.cumsum([len(param.columns) for param in params])[:-1], axis=1)
        marked = {
            param.name: mark(table, Marks(param.columns.labels, Trust.FIRM))
            for param, table in zip(params, tables, strict=True)
        }
        return [{name: table[row] for name, table in marked.items()} for row in range(len(given))]

    def forecast(self, estimator: Any, later: InputsByFamily) -> tuple[Array, tuple[str, ...]]:
        """The (M, d) costs for ``later``, by a copy of ``estimator`` fitted on these samples; and its cautions."""
        if (problem := _problem_of(estimator)) is None:
            return Forecaster.fitted(estimator, self.inputs, self.observed).predict(later), ()
        order = problem._level.costs.order(self.problem.costs, "the backtest's problem")
        routed: dict[str, Any] = {}
        if problem._level.given and self.given is not None:
            routed["given"] = self._records(self.given)
        if self.groups is not None and get_routing_for_object(estimator).consumes("fit", ["groups"]):
            routed["groups"] = self.groups
        with sklearn.config_context(enable_metadata_routing=bool(routed) or None):
            fitted = clone(estimator).fit(_features_for(problem, self.inputs), self.observed[:, order], **routed)
        return np.asarray(fitted.predict(_features_for(problem, later)))[:, np.argsort(order)], _cautions(fitted)

    def outcome(self, predicted: Array) -> tuple[Array, tuple[str, ...]]:
        """(2, N) the objective, as a cost, of deciding on ``predicted``, and the regret; and cautions on those."""
        decider = self.problem._deciders.decider(len(predicted), None if self.given is None else Table(self.given))
        decider.name_samples(self.positions, self.index)
        with one_thread():
            paid = decider.value(decider.plan(predicted), self.observed)
            regrets = decider.checked_regret(predicted, self.observed, worst_tie=False)
        return np.array([paid, regrets]), (UNPROVED_TIES,) if decider.has_unproved_ties else ()


def _run(
    title: str, estimator: Any, train: _Data, test: _Data, config: dict[str, Any]
) -> tuple[Array, float, list[str]]:
    """One model on one fold, under the caller's ``config`` of scikit-learn: its outcome, seconds and cautions."""
    started = now()
    try:
        # sklearn.utils.parallel would pass the configuration on too, but it rewrites the warning filters in threads.
        with sklearn.config_context(**config), silenced():
            predicted, cautions = train.forecast(estimator, test.inputs)
    except Exception as error:  # The user's model may raise anything.
        raise InputError(f"{title} failed with {type(error).__name__}: {error}") from error
    seconds = now() - started
    try:
        figures, on_figures = test.outcome(predicted)
    except InputError as error:
        raise type(error)(f"{title}: {error}") from None
    return figures, seconds, [f"{title}: {caution}" for caution in (*cautions, *on_figures)]


def _read_samples(problem: Problem, features: Any, observed: Any) -> tuple[InputsByFamily, Samples]:
    level, features = problem._level, collected(features)
    if not is_plain_frame(features, level.costs):
        layout, samples = read_history(level.costs, features, observed, True, families=level.families)
        return Inputs.of(layout), samples
    # The models get this table as it is, since theirs may take text or gaps.
    check_sizes(features)
    targets = problem._read_costs(observed, "observed")
    form = align({"features": Table(np.empty((len(features), 0)), index=features.index), "observed": targets})
    return as_it_is(features, level.costs), Samples(targets.values, form.index, row_labels=form.coordinates)


def _read_folds(cv: Any, data: _Data, samples: Samples, given: Any) -> Folds:
    if cv is None or isinstance(cv, numbers.Integral):
        dates = dates_in_order(data.problem, samples, given)
        if data.groups is not None and data.groups.dtype.kind not in "iuf":
            ordered_dates([data.groups])
        return rolling_folds(cv, len(samples), dates, data.groups)
    if isinstance(cv, TimeSeriesSplit):
        dates_in_order(data.problem, samples, given)
    folds = read_folds(cv, next(iter(data.inputs.values())).values, data.observed, data.groups)
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError("cv makes no folds, or one without training or test samples. Choose another cv.")
    if any(np.isin(test, train).any() for train, test in folds):
        raise InputError("cv has a fold that trains on its own test samples, which would flatter. Choose another cv.")
    return folds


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
    progress: bool | str | None = None,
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
        The default folds keep each group whole. They also reach a splitter, and an SPORegressor.
    n_jobs : int, optional
        The fits that run at a time, through joblib.
    progress : bool or "log", optional
        As in ``spo.fit``.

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
    given = by_param(problem._level.given, given)
    values = problem._bind(given, samples).given
    known, everyone = None if values is None else values.values, np.arange(len(samples))
    data = _Data(problem, inputs, samples.observed, known, read_groups(groups, samples), everyone, samples.index)
    folds, config = _read_folds(cv, data, samples, given), sklearn.get_config()
    fits = {
        f"estimators[{name!r}], in fold {number}": (model, *fold)
        for name, model in estimators.items()
        for number, fold in enumerate(folds, 1)
    }
    calls = (joblib.delayed(_run)(title, m, data.take(a), data.take(b), config) for title, (m, a, b) in fits.items())
    runs = []
    with counting("backtest", len(fits), progress) as report:
        for run, title in zip(as_they_come(calls, jobs), fits, strict=True):
            runs.append(run)
            report(title)
    for caution in dict.fromkeys(text for _, _, cautions in runs for text in cautions):
        warnings.warn(caution, stacklevel=2)
    tested = np.concatenate([test for _, test in folds])
    order, rows, reference = np.argsort(tested, kind="stable"), {}, None
    for number, name in enumerate(estimators):
        figures, seconds, _ = zip(*runs[number * len(folds) : (number + 1) * len(folds)], strict=True)
        paid, regrets = np.hstack(figures)[:, order]
        reference = paid if reference is None else reference
        # Rounding that errs one way would give an interval that is clear of 0.
        gains = np.where(abs(reference - paid) > SOLVER_NOISE * abs(paid), reference - paid, 0.0)
        rows[name] = Outcome.of(
            tested[order], problem._level.sense * paid, regrets, gains if number else None, sum(seconds)
        )
    return Backtest(rows, tested[order], samples.take(tested[order]).index, len(folds))
