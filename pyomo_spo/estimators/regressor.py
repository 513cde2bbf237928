"""The scikit-learn estimator, tuned for data that it has not seen."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import Tags

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.containers import collected
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.estimators.cross_fitting import CrossFitting
from pyomo_spo.estimators.folds import Folds, check_in_order, default_folds, read_folds, read_groups, rolling_folds
from pyomo_spo.estimators.forecaster import Forecaster, as_features
from pyomo_spo.estimators.given import dates_in_order, explaining_folds
from pyomo_spo.estimators.linear_in_order import LinearInOrder
from pyomo_spo.estimators.nonlinear import check_fitted
from pyomo_spo.estimators.race import Split
from pyomo_spo.estimators.scorer import in_order_of_y, regret_scorer
from pyomo_spo.estimators.selection import Choice, Selection
from pyomo_spo.estimators.stacking import Base, Stack, base_alone, complete_columns
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.reading import read_history, read_start
from pyomo_spo.predictors.record import Record
from pyomo_spo.predictors.region import Region
from pyomo_spo.predictors.restrictions import Restrictions
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.messages import KEPT_FEASIBLE
from pyomo_spo.training.method import Settings
from pyomo_spo.training.policies import Runs
from pyomo_spo.training.progress import counting
from pyomo_spo.training.task import Task

# The share of the time that the forecasts of a base may take.
_FORECASTING = 0.85


class SPORegressor(Versioned, RegressorMixin, BaseEstimator):
    """A predictor of costs for data that it has not seen: the average of candidates, by their cross-validated regret.

    The candidates are least squares, SPO+, and regularised fits of a smoothed regret.
    With a recourse they are least squares, quantile regression, a safety margin, and regularised descents. With
    ``carry`` an end value is trained too, and later samples judge it. A forecast is a number to plan on, and not an
    expected value.

    Parameters
    ----------
    problem : Problem
    base : regressor, optional
        Any of scikit-learn's, unfitted. Its out-of-fold forecasts become features of a linear layer, and the base
        alone is a candidate. Without one, the predictor is linear.
    cv : int or splitter, optional
        Any of scikit-learn's, such as ``TimeSeriesSplit``. By default up to five folds, not shuffled, which keep
        any ``groups`` whole.
    time_limit : float
        Seconds for one ``fit``. The effort shrinks to fit them, and candidates for which no time is left drop out.
    intercept, coef_bounds, intercept_bounds, prediction_bounds, seed
        As in ``spo.fit``. With a base they are about the layer.
    warm_start : bool
        For rolling retraining: a later ``fit`` keeps the choice, skips the comparison, and starts from the
        last predictor.
    n_jobs : int, optional
        The candidates that are fitted at a time, in threads. It does not change the result.
    progress : bool or "log", optional
        As in ``spo.fit``.

    Attributes
    ----------
    predictor_ : Predictor
        With a base, the layer alone: it takes ``layer_features(X)``, and its ``save`` does not store the base.
        Pickle the estimator to keep both.
    coef_, intercept_ : ndarray
        Those of ``predictor_``. Where they have a row for each cost, the rows follow the columns of ``y``.
    base_ : regressor
        The base, fitted on all samples; for families, a dict of one for each. Only where there is a base.
    method_ : str
        What was chosen, as a sentence.
    shares_ : dict
        The share of each candidate in it.
    cv_regret_ : dict
        The mean held-out regret of each candidate that stayed in the race, and of what was chosen.
    notes_ : tuple of str
        What was left out or simplified for lack of time.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only where the features had labels, all of them text.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(40, degree=5, test_samples=3)
    >>> estimator = spo.SPORegressor(spo.Problem(m, cost=m.cost), cv=2).fit(data.features, data.observed)
    >>> estimator.decide(data.test_features).shape
    (3, 12)
    """

    _judges_forecasts = True
    predictor_: Predictor
    method_: str
    cv_regret_: dict[str, float]
    n_features_in_: int

    _stack: Stack | None
    _choice: Choice
    _columns: Array | None
    """The position among the problem's costs of each column of ``y``, unless they came in that order."""

    # Nothing can be decided without the given values, so scikit-learn routes them here unasked. It does so
    # with the groups of any splitter that uses them.
    __metadata_request__fit: ClassVar = {"given": True, "groups": True}
    __metadata_request__score: ClassVar = {"given": True}

    def __init__(
        self,
        problem: Problem,
        *,
        base: Any = None,
        cv: Any = None,
        time_limit: float = 50,
        intercept: bool | str = True,
        coef_bounds: Any = None,
        intercept_bounds: Any = None,
        prediction_bounds: Any = None,
        warm_start: bool = False,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> None:
        self.n_jobs, self.progress = n_jobs, progress
        self.problem, self.cv, self.time_limit, self.intercept = problem, cv, time_limit, intercept
        self.coef_bounds, self.warm_start, self.seed = coef_bounds, warm_start, seed
        self.base, self.intercept_bounds, self.prediction_bounds = base, intercept_bounds, prediction_bounds

    def _to_plain(self) -> dict[str, Any]:
        plain = dict(vars(self))
        if "_choice" in plain:
            plain["_choice"] = asdict(self._choice)
        if (stack := plain.get("_stack")) is not None:
            plain["_stack"] = {**vars(stack), "forecasters": [forecaster.models for forecaster in stack.forecasters]}
        return plain

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        self.__dict__.update(plain)
        if "_choice" in plain:
            self._choice = Choice(**plain["_choice"])
        if (stack := plain.get("_stack")) is not None:
            self._stack = Stack(**{**stack, "forecasters": list(map(Forecaster, stack["forecasters"]))})

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        chosen = [self.method_, *self.notes_] if hasattr(self, "method_") else []
        return "\n".join([super().__repr__(N_CHAR_MAX), *chosen])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.sparse = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        # The score is minus a regret, and never reaches the R² that is expected of others.
        tags.regressor_tags.poor_score = True
        return tags

    @property
    def feature_names_in_(self) -> Array:
        """The labels of the features in training."""
        stack = self._stack
        labels = self.predictor_.features if stack is None else stack.columns or stack.reader.features
        if not (labels and isinstance(labels, list)) or not all(isinstance(label, str) for label in labels):
            raise AttributeError("feature_names_in_ exists only after a fit on features that are labelled with text.")
        return np.array(labels, dtype=object)

    @property
    def shares_(self) -> dict[str, float]:
        """The share of each candidate in ``method_``."""
        return dict(self._choice.shares)

    @property
    def notes_(self) -> tuple[str, ...]:
        """What was left out or simplified for lack of time."""
        return self._choice.notes

    @property
    def base_(self) -> Any:
        """The fitted base, or a dict with one for each family."""
        if self._stack is None:
            raise AttributeError("base_ exists only after a fit with base=.")
        models = self._stack.forecasters[0].models
        return models.get("", models)

    def _folds(self, layout: Layout, samples: Samples, groups: Array | None) -> Folds:
        is_count = self.cv is None or isinstance(self.cv, Integral)
        if self.problem._level.carry is not None and is_count:
            # The last of three stretches is the test.
            return rolling_folds(self.cv or 2, len(samples), [], groups) if self.cv or len(samples) > 2 else []
        if self.problem._level.carry is not None:
            check_in_order(folds := read_folds(self.cv, layout.features, samples.observed, groups))
            return folds
        if is_count:
            return default_folds(self.cv, np.flatnonzero(samples.shares), groups)
        shares, folds = samples.shares, read_folds(self.cv, layout.features, samples.observed, groups)
        return [(train, test) for train, test in folds if shares[train].any() and shares[test].any()]

    def fit(self, X: Any, y: Any, *, given: Any = None, sample_weight: Any = None, groups: Any = None) -> SPORegressor:
        """Train on features ``X``, as in ``spo.fit``, and observed costs ``y`` (N, d).

        ``given`` is a mapping as in ``spo.fit``, or one of the forms that an outer cross-validation can slice: a list
        with a mapping for each sample, the table of the only given Param, or one DataFrame for all of them.
        Ctrl-C is raised, and leaves the estimator as it was.
        """
        if y is None:
            raise InputError("SPORegressor requires y to be passed, but the target y is None. Pass the observed costs.")
        budget = Budget(options.number("time_limit", self.time_limit, closed=True))
        problem = check_problem(self.problem)
        level, settings = problem._level, Settings.read(0.0, self.seed, 1 if self.n_jobs is None else self.n_jobs)
        runs = Runs.read(problem, X := collected(X), y := collected(y), sample_weight)
        X = X if runs is None else runs.state_features.for_costs(X)
        numbers = X if self.base is None else complete_columns(X, level.costs)
        raw, samples = read_history(level.costs, numbers, y, self.intercept, sample_weight, level.families)
        groups = read_groups(groups, samples)
        folds, stack, base = self._folds(raw, samples, groups), None, None
        with enforcing(grace := budget.with_grace()), explaining_folds(problem, given, len(samples)):
            decider = problem._bind_for_training(given := collected(given), samples)
        if isinstance(self.cv, TimeSeriesSplit):
            dates_in_order(problem, samples, given)
        if self.base is None:
            task = Task(decider, samples, raw, self._region(raw, samples))
            splits: Iterable[Split] = (
                (replace(task, region=self._region(raw.take(train), samples.take(train))), train, test)
                for train, test in reversed(folds)
            )
        else:
            regressor = Base(self.base, raw, None if numbers is X else X, samples, settings.seed)
            stack, task, splits, budget = self._stacked(regressor, decider, folds, groups, budget)
            base = base_alone(task.layout) if task.region.contains(base_alone(task.layout)) else None
        with enforcing(grace), one_thread(), counting("SPORegressor", len(folds) + 1, self.progress) as report:
            if runs is None:
                choice, predictor = self._select(
                    task, samples, folds, splits, Selection(task, settings, base, budget, self._starts(task), report)
                )
            else:
                rows = (
                    np.arange(len(samples))
                    if len(task.samples) == len(samples)
                    else np.sort(np.hstack([test for _, test in folds]))
                )
                splits = islice(splits, 1 if self.cv is None else None)
                choice, predictor = LinearInOrder(runs, samples, given, base).fit(
                    task, rows, splits, budget, settings.seed, report
                )
            report(choice.name)
        if choice.cut_short:
            remedy = "Raise it" if self.base is None else "Raise it, or pass a quicker base or fewer folds"
            left = f"time_limit={self.time_limit:g} left only {listing(choice.shares)}"
            choice = replace(choice, notes=(*choice.notes, f"{left}: nothing was trained on decisions. {remedy}."))
        if task.has_feasibility_cuts and KEPT_FEASIBLE not in choice.notes:
            choice = replace(choice, notes=(KEPT_FEASIBLE, *choice.notes))
        for caution in choice.cautions:
            warnings.warn(caution, stacklevel=2)
        intercept = predictor.intercept
        widths = sum(part.features.shape[-1] for part, _ in raw.parts().values())
        columns = samples.order_of_columns
        # In one step, which Ctrl-C cannot split.
        self.__dict__.update(
            predictor_=predictor,
            method_=choice.name,
            cv_regret_=choice.regrets,
            coef_=predictor.coef[columns] if columns is not None and np.ndim(predictor.coef) == 2 else predictor.coef,
            intercept_=intercept[columns] if columns is not None and np.ndim(intercept) else intercept,
            n_features_in_=widths if numbers is X else X.shape[1],
            _stack=stack,
            _choice=choice,
            _columns=columns,
        )
        return self

    def _select(
        self, task: Task, samples: Samples, folds: Folds, splits: Iterable[Split], selection: Selection
    ) -> tuple[Choice, Predictor]:
        tested, earlier = sum(len(test) for _, test in folds), self._choice if self._starts(task) else None
        choice = selection.choose(splits, tested, earlier, may_end_early=self.cv is None)
        best = selection.finished(choice)
        record = Record.of(task.layout.inputs(), samples, task.decider.fingerprint, regret=best.regret, margin=None)
        return choice, replace(task.layout.predictor(best.weights), _record=record)

    def _region(self, layout: Layout, samples: Samples, others: Sequence[Layout] = ()) -> Region:
        restrictions = Restrictions(self.coef_bounds, self.intercept_bounds, self.prediction_bounds)
        return restrictions.region(layout, samples, others)

    def _stacked(
        self, base: Base, decider: Decider, folds: Folds, groups: Array | None, budget: Budget
    ) -> tuple[Stack, Task, Iterable[Split], Budget]:
        """What is deployed below the layer, the task of the layer, its folds, and the time for them."""
        samples, turn = base.samples, budget.share(_FORECASTING)

        def task_of(layer: Layout, rows: Array, others: Sequence[Layout] = ()) -> Task:
            seen = layer.take(rows), samples.take(rows)
            return Task(decider, samples, layer, base.without_negative_weights(self._region(*seen, others), *seen))

        stack, fitting = base.stack(), CrossFitting(base, folds, groups, turn)
        needed = turn.elapsed * sum(len(train) for train, _ in folds) / len(samples)
        if folds and turn.left > needed and (final := fitting.final()) is not None:
            layer, rows = final
            deployed = [] if self.prediction_bounds is None else [base.deployed_layer(stack)]
            splits = ((task_of(layout, train), train, test) for layout, train, test in fitting.folds())
            return stack, task_of(layer, rows, deployed).take(rows), splits, budget
        # Forecasts of samples that the base has seen would flatter it, so without others nothing is compared.
        return stack, task_of(base.deployed_layer(stack), np.arange(len(samples))), (), Budget(0.0)

    def _starts(self, task: Task) -> list[Array]:
        if self.warm_start and hasattr(self, "predictor_"):
            # With other features, or another base, there is nothing to start from.
            with suppress(InputError):
                return [read_start(task.layout, self.predictor_)]
        return []

    def _check(self, X: Any) -> None:
        check_fitted(self, "predictor_")
        table = type(X) is np.ndarray and X.ndim == 2 and not X.dtype.names and not isinstance(self.coef_, dict)
        if table and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but SPORegressor is expecting {self.n_features_in_} features as input. "
                "Pass the same columns as in training."
            )

    def layer_features(self, X: Any) -> Any:
        """What ``predictor_`` takes for the raw features ``X``. With a base, the last feature is its forecast."""
        self._check(X)
        if self._stack is None:
            return X
        form, inputs, _ = self._stack.read(self.predictor_._for_costs(X))
        layer, end = as_features(inputs, form.index if form.is_pandas else None), self.predictor_._end_value
        if end is None or not end.features.own:
            return layer
        return ({end.features.only_cost: layer} if "" in inputs else layer) | end.features.families(X)

    def predict(self, X: Any) -> Any:
        """The (N, d) predicted costs, in the order of the columns of ``y``. They keep their labels."""
        self._check(X := collected(X))
        X = self.predictor_._for_costs(X)
        if self._stack is None:
            form, inputs, trust = self.predictor_._read_each(X)
            self.predictor_._check_ranges(inputs)
        else:
            form, layer, trust = self._stack.read(X)
            inputs = {name: part.values for name, part in layer.items()}
        if self._columns is None:
            return self.predictor_._answer(form, inputs, trust)
        return in_order_of_y(form, self.predictor_._joined(inputs), self.predictor_.costs, self._columns)

    def end_value(self, X: Any) -> EndValue:
        """With ``carry``: what the state is worth after each sample, as ``Problem.simulate`` takes it."""
        layer = self.layer_features(X)
        return self.predictor_.end_value(layer)

    def decide(self, X: Any, *, given: Any = None) -> Any:
        """The (N, variables) decisions that the predictions lead to, with the end value if a state is carried."""
        predicted = self.predict(X := collected(X))
        end = None if self.predictor_._end_value is None else self.end_value(X)
        return self.problem.decide(predicted, given=given, end_value=end)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, given: Any = None) -> float:
        """Minus the mean regret, so that more is better."""
        return regret_scorer(self.problem)(self, X, y, sample_weight=sample_weight, given=given)
