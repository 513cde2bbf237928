"""``spo.compare``: every method, and the user's own models, in one table."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget, enforcing, now
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.core.later import Later, changed, is_pending, unread
from pyomo_spo.data.arrays import mark
from pyomo_spo.data.containers import collected
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, align, is_instance, is_pandas, listing
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.estimators.scorer import end_value_of
from pyomo_spo.evaluation.comparison import Comparison, Row
from pyomo_spo.evaluation.scoring import SampleScoring, Scoring, TestRun
from pyomo_spo.fitting import METHOD_NAMES, check_method, fit, methods_for
from pyomo_spo.model.given import by_param
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.predictors.region import Region
from pyomo_spo.predictors.trees import TreePredictor
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.method import Settings
from pyomo_spo.training.policies import Runs
from pyomo_spo.training.result import Result
from pyomo_spo.training.task import Task

METHODS = ("two-stage", "spo+", "qptl", "intopt", "exact")
"""The default, which stands for every method that suits the problem."""

# Exact training gets as much time as this many baselines, and whatever they leave.
_EXACT_SHARES = 3
# Scoring gets this share of the time at first: of all of it for the user's models, and of its measurement for a method.
_SCORING = 0.3
# The seconds by which a method may pass its turn.
_GRACE = 0.25


@dataclass(frozen=True)
class _Split:
    """Checked samples on which models are scored. ``features`` are as the user passed them."""

    name: str
    problem: Problem
    features: Any
    observed: Any
    inputs: Array
    """The numbers of ``features``, in the order of training."""
    labels: list[Any] | None
    """Those of the features in training."""
    decider: Decider
    run: TestRun | None = None
    """Where the samples run in order."""

    def measurement(self, model: Any) -> Scoring:
        costs = self.problem._level.costs
        if isinstance(model, Predictor) and (order := costs.permutation(model.costs)) is not None:
            predicted = model._arranged(costs, order)._table(self.features)
        else:
            predicted = self.problem._read_costs(self._predict(model), "the prediction")
        observed = self.problem._read_costs(self.observed, "observed")
        align({"predicted": predicted, "observed": observed})
        if self.run is not None:
            return self.run.scoring(predicted.values, end_value_of(model, self.features))
        return SampleScoring(self.decider, Samples(observed.values), predicted.values)

    @property
    def of_costs(self) -> Any:
        """The features without those of the states."""
        runs = Runs.read(self.problem, self.features, self.observed)
        return self.features if runs is None else runs.state_features.for_costs(self.features)

    def _predict(self, model: Any) -> Any:
        """scikit-learn takes only tables, so (N, d, p) features go to it in the rows that it was fitted on."""
        try:
            return model.predict(
                self.features
                if hasattr(model, "problem") or isinstance(model, Predictor | TreePredictor)
                else self.of_costs
            )
        except ValueError:
            width = getattr(model, "n_features_in_", None)
            if width is None or self.inputs.ndim != 3:
                raise
        if width != self.inputs.shape[2]:
            return model.predict(np.reshape(np.asarray(self.of_costs), (len(self.inputs), -1)))
        rows = self.inputs.reshape(-1, width)
        if self.labels is not None and (names := getattr(model, "feature_names_in_", None)) is not None:
            order = Columns.of(names).order(self.labels, "features")
            rows = sys.modules["pandas"].DataFrame(rows[:, order], columns=names)
        # These follow the problem's order of costs, whatever that of the observed table.
        return mark(np.reshape(model.predict(rows), self.inputs.shape[:2]), None)


def _arranged_like(features: Any, training: Any) -> Any:
    """Test ``features`` with their labels in the order of those of ``training``, since models may go by position."""
    if is_pandas(features, "DataFrame") and is_pandas(training, "DataFrame"):
        names = list(training.columns.names)
        if len(set(names)) > 1 and set(names) == set(features.columns.names):
            features = features.reorder_levels(names, axis=1)
        same = set(features.columns) == set(training.columns) and training.columns.is_unique
        return features.reindex(columns=training.columns) if same else features
    if is_instance(features, "xarray", "DataArray") and is_instance(training, "xarray", "DataArray"):
        shared = {name: labels for name, labels in list(training.indexes.items()) if name in training.dims[1:]}
        if set(features.dims) == set(training.dims) and all(
            set(features.indexes.get(name, ())) == set(labels) for name, labels in shared.items()
        ):
            return features.transpose(*training.dims).sel(shared)
    return features


def _read_test(training: _Split, blank: Predictor, test: Any, given: Any) -> _Split:
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise InputError("test must be a pair. Pass test=(features, observed).")
    problem, (features, observed) = training.problem, map(collected, test)
    try:
        runs = Runs.read(problem, features, observed)
        inputs = blank._read_each(features if runs is None else runs.state_features.for_costs(features))[0]
        form = align({"features": inputs, "observed": problem._read_costs(observed, "observed")})
        if not len(form):
            raise InputError("it has no rows. Leave test= out, or pass at least one sample.")
        samples = Samples(
            problem._read_costs(observed).values, None if form.single else form.index, None, form.coordinates
        )
        features, decider = _arranged_like(features, training.features), problem._bind_for_training(given, samples)
        run = TestRun.of(problem, given, samples)
        return _Split("test", problem, features, observed, inputs.values, training.labels, decider, run)
    except InputError as error:
        raise InputError(f"In the test data (test= and test_given=): {error}") from error


def _read_methods(task: Task, methods: Any) -> list[str]:
    methods = methods_for(task) if methods is METHODS else methods
    named = [methods] if isinstance(methods, str) or not isinstance(methods, Iterable) else list(methods)
    names = [options.one_of("A method", name, METHOD_NAMES) for name in named]
    for name in names:
        check_method(task, "A method", name)
    if not names:
        raise InputError(f"methods is empty. Name some of {listing(methods_for(task))}.")
    return sorted(dict.fromkeys(names), key=lambda name: name == "exact")


def _read_others(others: Any, methods: list[str]) -> dict[str, Any]:
    if isinstance(others, list | tuple):
        kinds = [type(model).__name__ for model in others]
        names = [
            f"{kind} {kinds[: i + 1].count(kind)}" if kinds.count(kind) > 1 else kind for i, kind in enumerate(kinds)
        ]
        others = dict(zip(names, others, strict=True))
    if not isinstance(others, Mapping):
        raise InputError(f"others is a {type(others).__name__}. Pass {{name: fitted model}}, or a list of models.")
    models = {name: model.predictor if isinstance(model, Result) else model for name, model in others.items()}
    for name, model in models.items():
        if not isinstance(name, str) or name in methods:
            raise InputError(f"others has the name {name!r}. Use text that is not the name of a method in the table.")
        if not callable(getattr(model, "predict", None)):
            raise InputError(f"others[{name!r}] is a {type(model).__name__} without predict. Pass a fitted model.")
    return models


def _refuse_if_seen(name: str, model: Any, training: _Split, test: _Split) -> None:
    """Refuse a model of this package that has had test samples which the methods do not get to train on."""
    predictor = getattr(model, "predictor_", model)
    if not isinstance(predictor, Predictor | TreePredictor) or predictor._record is None:
        return
    features = model.layer_features(test.features) if hasattr(model, "layer_features") else test.features
    history, observed = (split.problem._read_costs(split.observed).values for split in (training, test))
    seen = predictor._record.seen(Samples(observed), predictor._inputs(features))
    if seen is not None and seen.any() and not set(map(bytes, history)).issuperset(map(bytes, observed[seen])):
        raise InputError(
            f"others[{name!r}] was trained on {seen.sum():,} of the test samples, which would flatter it. Train it "
            "without them, or leave them out of test=."
        )


def _measure_other(name: str, model: Any, split: _Split) -> Scoring:
    try:
        return split.measurement(model)
    except Exception as error:  # The user's predict may raise anything.
        raise InputError(
            f"others[{name!r}] must be fitted, and predict a row of costs for each {split.name} sample. "
            f"It failed with {type(error).__name__}: {error}"
        ) from error


def _measure(measurements: Iterable[Scoring], budget: Budget) -> None:
    for measurement in measurements:
        measurement.measure(budget)


class _Turns:
    """Trains the methods one after another and scores them, within ``budget``.

    Attributes
    ----------
    measurements : dict
        For each method, that on the test samples if there are any. For each of the user's models, those on all splits.
    """

    def __init__(self, splits: list[_Split], common: dict[str, Any], budget: Budget) -> None:
        self._splits, self._common, self._budget = splits, common, budget
        self.results: dict[str, Result] = {}
        self.skipped: dict[str, str] = {}
        self.measurements: dict[str, list[Scoring]] = {}

    def run(self, names: list[str], supplied: dict[str, list[Scoring]]) -> None:
        """Train the methods ``names``, and measure them and the ``supplied`` models as far as there is time."""
        budget, scoring = self._budget, 0.0
        shares = [_EXACT_SHARES if name == "exact" else 1 for name in names]
        _measure(chain(*supplied.values()), budget.share(_SCORING))
        for position, name in enumerate(names):
            spare = max(0.0, budget.left - scoring * (len(names) - position))
            seconds = spare * shares[position] / sum(shares[position:])
            try:
                self._train(name, seconds)
            except TooLargeError as error:
                if name == "exact" or len(self.skipped) + 1 == len(names):
                    raise
                self.skipped[name] = str(error)
                continue
            started = now()
            self.measurements[name] = [split.measurement(self.results[name].predictor) for split in self._splits[1:]]
            _measure(self.measurements[name], Budget(_SCORING * seconds))
            scoring = now() - started
        self.measurements |= supplied
        _measure(chain(*self.measurements.values()), budget.with_grace())

    def regrets(self, name: str) -> list[float | Later]:
        """Those of a method or a model, on each split."""
        trained = [unread(self.results[name], "regret")] if name in self.results else []
        measured = zip(self.measurements[name], self._splits[len(trained) :], strict=True)
        return trained + [m.reported(f"predicted {s.name} costs", f"observed {s.name} costs") for m, s in measured]

    def _train(self, name: str, seconds: float) -> None:
        """After Ctrl-C a method gets no time, and so ends where it would have started."""
        measured = [result for result in self.results.values() if not is_pending(result, "regret")]
        best = min(measured, key=lambda result: result.regret, default=None)
        split, start = self._splits[0], best.predictor if name == "exact" and best else None
        train = partial(fit, split.problem, split.features, split.observed, method=name, start=start, **self._common)
        if not self._budget.is_cancelled:
            with Budget(seconds + _GRACE).attempt():
                self.results[name] = train(time_limit=seconds)
        if name not in self.results:
            self.results[name] = train(time_limit=0)


def compare(
    problem: Problem,
    features: Any,
    observed: Any,
    *,
    test: Any = None,
    others: Any = None,
    given: Any = None,
    test_given: Any = None,
    methods: Iterable[str] = METHODS,
    time_limit: float = 60,
    intercept: bool | str = True,
    seed: int = 0,
    n_jobs: int = 1,
) -> Comparison:
    """Train every method, and measure how far each, and each of your own models, is from the best linear predictor.

    Exact training comes last and starts from the best baseline, so its training regret is never above one.
    Ctrl-C ends the comparison: the method under way keeps its best predictor so far, and later ones their starts.

    Parameters
    ----------
    problem, features, observed, given, intercept, seed, n_jobs
        As in ``spo.fit``.
    test : (features, observed), optional
        Samples that no method trains on.
    others : mapping or list, optional
        Fitted models by name, whose ``predict(features)`` gives (N, d) costs. In a list, their classes name them.
    test_given : mapping, optional
        As ``given``, for the test samples.
    methods : list of str
        Which of "two-stage", "spo+", "qptl", "intopt" and "exact" to train. With ``uncertain`` they are
        "two-stage", "quantile" and "exact". By default, all.
    time_limit : float
        Seconds, for all methods together. A regret that does not fit is computed when it is first read.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(20, degree=2)
    >>> table = spo.compare(spo.Problem(m, cost=m.cost), *data[:2], test=data[2:], methods=["two-stage", "exact"])
    >>> table["exact"].train_regret, table["exact"]["status"]
    (0.0, 'optimal')
    """
    budget = Budget.catching_ctrl_c(options.number("time_limit", time_limit, closed=True))
    check_problem(problem)
    features, observed = collected(features), collected(observed)
    given = by_param(problem._level.not_carried or problem._level.given, given)
    of_costs = (
        features
        if (runs := Runs.read(problem, features, observed)) is None
        else runs.state_features.for_costs(features)
    )
    layout, samples = read_history(problem._level.costs, of_costs, observed, intercept, None, problem._level.families)
    if test is None and test_given is not None:
        raise InputError("test_given= has no samples to go with. Pass test=(features, observed) too.")
    with enforcing(budget.with_grace()):
        decider = problem._bind_for_training(given, samples)
        names = _read_methods(Task(decider, samples, layout, Region.free(layout.size)), methods)
        models = _read_others({} if others is None else others, names)
        blank = layout.predictor(np.zeros(layout.size))
        labels = None if blank._parts().keys() != {""} else blank.features
        splits = [
            _Split(
                "training",
                problem,
                features,
                observed,
                layout.features,
                labels,
                decider,
                TestRun.of(problem, given, samples),
            )
        ]
        if test is not None:
            splits.append(_read_test(splits[0], blank, test, test_given))
        supplied = {name: [_measure_other(name, model, split) for split in splits] for name, model in models.items()}
        if test is not None:
            for name, model in models.items():
                _refuse_if_seen(name, model, *splits)
        for split in splits:
            split.decider.n_jobs = Settings.read(0.0, seed, n_jobs).n_jobs
        turns = _Turns(splits, {"given": given, "intercept": intercept, "seed": seed, "n_jobs": n_jobs}, budget)
        turns.run(names, supplied)
    lower_bound = max(result.lower_bound for result in turns.results.values())
    rows = {name: Row.of(turns.regrets(name), lower_bound, turns.results.get(name)) for name in turns.measurements}
    for name, each in turns.measurements.items():
        if failed := [scoring for scoring in each if len(scoring.failures)]:
            rows[name] = changed(rows[name], failures=failed[-1].failures, cause=failed[-1].cause)
            warnings.warn(f"{name} fails on {len(failed[-1].failures):,} samples. {failed[-1].cause}", stacklevel=2)
    return Comparison(rows, lower_bound, turns.results, turns.skipped)
