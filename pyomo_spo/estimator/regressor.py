"""The scikit-learn estimator, tuned for data that it has not seen."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from pyomo_spo import options
from pyomo_spo.clock import Clock, enforcing
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.errors import InputError, SPOError
from pyomo_spo.estimator.folds import Folds, read_folds
from pyomo_spo.estimator.forecaster import as_features
from pyomo_spo.estimator.given import by_param, explaining_folds
from pyomo_spo.estimator.scorer import regret_scorer
from pyomo_spo.estimator.selection import Choice, Selection
from pyomo_spo.estimator.stacking import Stack, base_alone, complete_columns, stacked
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.threads import one_thread
from pyomo_spo.training.engine import Settings
from pyomo_spo.training.task import Task
from pyomo_spo.weights.layouts.layout import Layout
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.reading import read_history, read_start
from pyomo_spo.weights.restrictions import Restrictions

_FOLDS = 5
# The gap at which the search on the exact regret stops.
_GAP = 1e-4


class UnfittedError(SPOError, NotFittedError):
    """The estimator was used before ``fit``."""


class SPORegressor(RegressorMixin, BaseEstimator):
    """A predictor of costs for data that it has not seen: the average of candidates, by their cross-validated regret.

    The candidates are least squares, SPO+, their blend, regularised fits of a smoothed regret, and a short search on
    the exact regret. With ``uncertain`` they are least squares, quantile regression, and regularised descents.

    Parameters
    ----------
    problem : Problem
    base : regressor, optional
        Any of scikit-learn's, unfitted. Its out-of-fold forecasts become features of a linear layer, and the base
        alone is a candidate. Without one, the predictor is linear.
    cv : int or splitter, optional
        Any of scikit-learn's, such as ``TimeSeriesSplit``. By default five folds, not shuffled.
    time_limit : float
        Seconds for one ``fit``. The effort shrinks to fit them, and candidates for which no time is left drop out.
    intercept, coef_bounds, intercept_bounds, prediction_bounds, seed
        As in ``spo.fit``. With a base they are about the layer.
    warm_start : bool
        For rolling retraining: a later ``fit`` keeps the choice, skips the comparison, and starts from the
        last predictor.

    Attributes
    ----------
    predictor_ : Predictor
        With a base, the layer alone: it takes ``layer_features(X)``, and its ``save`` does not store the base.
        Pickle the estimator to keep both.
    coef_, intercept_ : ndarray
    base_ : regressor
        The base, fitted on all samples; for families, a dict of one for each. Only where there is a base.
    method_ : str
        What was chosen.
    shares_ : dict
        The share of each candidate in it.
    cv_regret_ : dict
        The mean held-out regret of each candidate, and of what was chosen.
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

    predictor_: Predictor
    method_: str
    cv_regret_: dict[str, float]
    n_features_in_: int

    # What the pickles of the first release lack.
    base = intercept_bounds = prediction_bounds = None
    _stack: Stack | None = None
    _choice: Choice | None = None

    # Nothing can be decided without the given values, so scikit-learn routes them here unasked.
    __metadata_request__fit: ClassVar = {"given": True}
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
    ) -> None:
        self.problem, self.cv, self.time_limit, self.intercept = problem, cv, time_limit, intercept
        self.coef_bounds, self.warm_start, self.seed = coef_bounds, warm_start, seed
        self.base, self.intercept_bounds, self.prediction_bounds = base, intercept_bounds, prediction_bounds

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        chosen = [f"chosen: {self.method_}", *self.notes_] if hasattr(self, "method_") else []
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
        return dict(self._earlier().shares)

    @property
    def notes_(self) -> tuple[str, ...]:
        """What was left out or simplified for lack of time."""
        return self._earlier().notes

    @property
    def base_(self) -> Any:
        """The fitted base, or a dict with one for each family."""
        if self._stack is None:
            raise AttributeError("base_ exists only after a fit with base=.")
        models = self._stack.forecasters[0].models
        return models.get("", models)

    def _earlier(self) -> Choice:
        """The choice of the last fit."""
        if self._choice is not None and self._choice.name == self.method_:
            return self._choice
        return replace(self._choice or Choice({}), shares={self.method_: 1.0}, regrets=self.cv_regret_)

    def _folds(self, layout: Layout, samples: Samples, groups: Any) -> Folds:
        counting = np.flatnonzero(samples.shares)
        if self.cv is None and len(counting) < 2:
            return []
        if self.cv is None or isinstance(self.cv, Integral):
            cv, observed = min(_FOLDS, len(counting)) if self.cv is None else self.cv, samples.observed[counting]
            return [(counting[train], counting[test]) for train, test in read_folds(cv, observed, observed, None)]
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
        clock, problem = Clock(options.number("time_limit", self.time_limit, closed=True)), check_problem(self.problem)
        level, settings = problem._level, Settings.read(_GAP, self.seed)
        numbers = X if self.base is None else complete_columns(X)
        raw, samples = read_history(level.costs, numbers, y, self.intercept, sample_weight, level.families)
        folds, layout, stack = self._folds(raw, samples, groups), raw, None
        restrictions = Restrictions(self.coef_bounds, self.intercept_bounds, self.prediction_bounds)
        with enforcing(grace := clock.with_grace()), explaining_folds(problem, given, len(samples)):
            decider = problem._bind(by_param(problem, given), samples, clock.route_deadline())
        if self.base is None:
            region, base = restrictions.region(raw, samples), None
        else:
            frame = None if numbers is X else X
            stack, deployed, held_out = stacked(self.base, raw, frame, samples, folds, settings.seed, clock)
            # Forecasts of samples that the base has seen would flatter it, so without others nothing is compared.
            layout, clock = (deployed, Clock(0.0)) if held_out is None else (held_out, clock)
            region, base = restrictions.region(layout, samples, [deployed]), base_alone(layout)
            base = base if region.contains(base) else None
        with enforcing(grace), one_thread():
            choice, weights = self._chosen(Task(decider, samples, layout, region), settings, base, folds, clock)
        if choice.cut_short:
            remedy = "Raise it" + ", or pass a quicker base or fewer folds" * (self.base is not None)
            note = (
                f"time_limit={self.time_limit:g} left only {choice.name}: nothing was trained on decisions. {remedy}."
            )
            choice = replace(choice, notes=(*choice.notes, note))
        if choice.cut_short or not choice.regrets:
            warnings.warn(choice.notes[-1], stacklevel=2)
        predictor, widths = layout.predictor(weights), sum(own.features.shape[-1] for own, _ in raw.parts().values())
        # In one step, which Ctrl-C cannot split.
        self.__dict__.update(
            predictor_=predictor,
            method_=choice.name,
            cv_regret_=choice.regrets,
            coef_=predictor.coef,
            intercept_=predictor.intercept,
            n_features_in_=widths if numbers is X else X.shape[1],
            _stack=stack,
            _choice=choice,
        )
        return self

    def _chosen(
        self, task: Task, settings: Settings, base: Array | None, folds: Folds, clock: Clock
    ) -> tuple[Choice, Array]:
        starts = []
        if self.warm_start and hasattr(self, "predictor_"):
            # With other features, or another base, there is nothing to start from.
            with suppress(InputError):
                starts = [read_start(task.layout, self.predictor_)]
        selection = Selection(task, settings, base, clock, starts)
        choice = (selection.repeated(self._earlier()) if starts else None) or selection.cross_validated(folds)
        return choice, selection.finished(choice)

    def _check(self, X: Any) -> None:
        if not hasattr(self, "predictor_"):
            raise UnfittedError("This SPORegressor is not fitted yet. Call fit(features, observed) first.")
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
        form, inputs, _ = self._stack.read(X)
        return as_features(inputs, form.index if form.is_pandas else None)

    def predict(self, X: Any) -> Any:
        """The (N, d) predicted costs."""
        self._check(X)
        if self._stack is None:
            return self.predictor_.predict(X)
        form, inputs, trust = self._stack.read(X)
        return self.predictor_._answer(form, {name: own.values for name, own in inputs.items()}, trust)

    def decide(self, X: Any, *, given: Any = None) -> Any:
        """The (N, variables) decisions that the predictions lead to."""
        return self.problem.decide(self.predict(X), given=by_param(self.problem, given))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, given: Any = None) -> float:
        """Minus the mean regret, so that more is better."""
        return regret_scorer(self.problem)(self, X, y, sample_weight=sample_weight, given=given)
