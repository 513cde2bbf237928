"""The scikit-learn estimator, tuned for data that it has not seen."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import Tags

from pyomo_spo import options
from pyomo_spo.clock import Clock, OutOfTime, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.errors import InputError, SPOError
from pyomo_spo.estimator.candidates import BLEND, LEAST_SQUARES, POWER_LAW, SPO_PLUS, Candidates
from pyomo_spo.estimator.given import by_param, explaining_folds
from pyomo_spo.estimator.scorer import regret_scorer
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.threads import one_thread
from pyomo_spo.training.engine import Settings
from pyomo_spo.training.task import Task
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.reading import read_history, read_region, read_start

_FOLDS = 5
# Standard errors by which a candidate must win. The flexible ones are many, so one of them often wins by chance.
_BASELINE_ERRORS, _FLEXIBLE_ERRORS = 1.0, 2.0
# The gap at which the exact candidate stops.
_GAP = 1e-4
# A candidate that is under way when its fold's time is up is given up at this multiple of that time.
_OVERRUN = 1.5


class UnfittedError(SPOError, NotFittedError):
    """The estimator was used before ``fit``."""


def _held_out_regrets(
    task: Task, settings: Settings, folds: list[tuple[Array, Array]], offered: Collection[str], clock: Clock
) -> dict[str, Array]:
    """Each held-out sample's weighted regret, for the candidates that finished on every fold."""
    regrets: dict[str, list[Array]] = {}
    for number, (train, test) in enumerate(folds):
        # The final fit takes as long as a fold.
        turn = clock.share(1 / (len(folds) - number + 1))
        if number and all(len(parts) < number for parts in regrets.values()):
            break
        with suppress(OutOfTime), enforcing(Clock(_OVERRUN * turn.limit)):
            candidates, held = Candidates(task.take(train), settings, turn), task.take(test)
            for name in candidates.offered:
                if name in offered and len(regrets.setdefault(name, [])) == number:
                    turn.check()
                    own = held.decider.regret(held.layout.predict(candidates.recipes[name]()), held.samples.observed)
                    regrets[name].append(own * task.samples.shares[test] * len(task.samples))
    return {name: np.concatenate(parts) for name, parts in regrets.items() if len(parts) == len(folds)}


def _choose(regrets: dict[str, Array]) -> str:
    """The better of the blend and the power-law fit, unless another beats it by more than the noise."""

    def mean(name: str) -> float:
        return float(regrets[name].mean())

    steady = [name for name in (BLEND, POWER_LAW) if name in regrets]
    if not steady:
        return min(regrets, key=mean, default=LEAST_SQUARES)
    default = min(steady, key=mean)

    def at_worst(name: str) -> float:
        errors = _BASELINE_ERRORS if name in (LEAST_SQUARES, SPO_PLUS) else _FLEXIBLE_ERRORS
        return mean(name) + errors * _standard_error(regrets[name] - regrets[default])

    return min([default, *regrets], key=at_worst)


def _standard_error(values: Array) -> float:
    return float(values.std() / np.sqrt(len(values)))


class SPORegressor(RegressorMixin, BaseEstimator):
    """A linear predictor of costs, chosen by cross-validated regret.

    The candidates are least squares, SPO+, their blend, fits of a smoothed regret that are pulled towards those or
    trained on samples from a power-law fit, and an exact fit within a trust region.

    Parameters
    ----------
    problem : Problem
    cv : int or splitter, optional
        Any of scikit-learn's, such as ``TimeSeriesSplit``. By default five folds, not shuffled.
    time_limit : float
        Seconds for one ``fit``. Candidates that do not finish on every fold are left out.
    intercept, coef_bounds, seed
        As in ``spo.fit``.
    warm_start : bool
        For rolling retraining: a later ``fit`` keeps the choice, skips the cross-validation, and starts from the
        last predictor.

    Attributes
    ----------
    predictor_ : Predictor
    coef_, intercept_ : ndarray
    method_ : str
        What was picked.
    cv_regret_ : dict
        The mean held-out regret of each candidate.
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

    # Nothing can be decided without the given values, so scikit-learn routes them here unasked.
    __metadata_request__fit: ClassVar = {"given": True}
    __metadata_request__score: ClassVar = {"given": True}

    def __init__(
        self,
        problem: Problem,
        *,
        cv: Any = None,
        time_limit: float = 18,
        intercept: bool | str = True,
        coef_bounds: Any = None,
        warm_start: bool = False,
        seed: int = 0,
    ) -> None:
        self.problem, self.cv, self.time_limit, self.intercept = problem, cv, time_limit, intercept
        self.coef_bounds, self.warm_start, self.seed = coef_bounds, warm_start, seed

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
        labels = self.predictor_.features
        if not labels or not all(isinstance(label, str) for label in labels):
            raise AttributeError("feature_names_in_ exists only after a fit on features that are labelled with text.")
        return np.array(labels, dtype=object)

    def _folds(self, task: Task, groups: Any) -> list[tuple[Array, Array]]:
        count = len(task.samples)
        if self.cv is None and count < 2:
            return []
        try:
            splitter = KFold(min(_FOLDS, count)) if self.cv is None else check_cv(self.cv)
            splits = list(splitter.split(task.layout.features, task.samples.observed, groups))
        except (TypeError, ValueError) as error:
            raise InputError(f"cv={self.cv!r} cannot split {count} samples: {error} Choose another cv.") from error
        rows, shares = np.arange(count), task.samples.shares
        return [(rows[train], rows[test]) for train, test in splits if shares[train].any() and shares[test].any()]

    def fit(self, X: Any, y: Any, *, given: Any = None, sample_weight: Any = None, groups: Any = None) -> SPORegressor:
        """Train on features ``X``, (N, p) or (N, d, p), and observed costs ``y`` (N, d).

        ``given`` is a mapping as in ``spo.fit``, or one of the forms that an outer cross-validation can slice: a list
        with a mapping for each sample, the table of the only given Param, or one DataFrame for all of them.
        Ctrl-C is raised, and leaves the estimator as it was.
        """
        if y is None:
            raise InputError("SPORegressor requires y to be passed, but the target y is None. Pass the observed costs.")
        clock, problem = Clock(options.number("time_limit", self.time_limit, closed=True)), check_problem(self.problem)
        layout, samples = read_history(problem._level.costs, X, y, self.intercept, sample_weight)
        settings, region = Settings.read(_GAP, self.seed), read_region(layout, samples, self.coef_bounds)
        values = by_param(problem, given)
        with enforcing(clock.with_grace()), one_thread():
            with explaining_folds(problem, given, len(samples)):
                task = Task(problem._bind(values, samples, clock.route_deadline()), samples, layout, region)
            offered = Candidates(task, settings, clock).offered
            if self.warm_start and getattr(self, "method_", None) in offered:
                starts, method, scores = [read_start(layout, self.predictor_)], self.method_, self.cv_regret_
            else:
                regrets = _held_out_regrets(task, settings, self._folds(task, groups), offered, clock)
                starts, method, scores = [], _choose(regrets), {name: float(r.mean()) for name, r in regrets.items()}
            try:
                weights = Candidates(task, settings, clock.share(0.8), starts).finished(method)
            except OutOfTime:
                method = LEAST_SQUARES
                weights = Candidates(task, settings, clock).finished(method)
        predictor = layout.predictor(weights)
        # In one step, which Ctrl-C cannot split.
        self.__dict__.update(
            predictor_=predictor,
            method_=method,
            cv_regret_=scores,
            coef_=predictor.coef,
            intercept_=predictor.intercept,
            n_features_in_=layout.features.shape[-1],
        )
        return self

    def predict(self, X: Any) -> Any:
        """The (N, d) predicted costs."""
        if not hasattr(self, "predictor_"):
            raise UnfittedError("This SPORegressor is not fitted yet. Call fit(features, observed) first.")
        if type(X) is np.ndarray and X.ndim == 2 and not X.dtype.names and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but SPORegressor is expecting {self.n_features_in_} features as input. "
                "Pass the same columns as in training."
            )
        return self.predictor_.predict(X)

    def decide(self, X: Any, *, given: Any = None) -> Any:
        """The (N, variables) decisions that the predictions lead to."""
        return self.problem.decide(self.predict(X), given=by_param(self.problem, given))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, given: Any = None) -> float:
        """Minus the mean regret, so that more is better."""
        return regret_scorer(self.problem)(self, X, y, sample_weight=sample_weight, given=given)
