"""The scikit-learn estimator of boosted trees that are trained on decisions."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.core.threads import one_thread, thread_count
from pyomo_spo.data.containers import collected
from pyomo_spo.data.files import PathLike
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array
from pyomo_spo.estimators.nonlinear import InLoop, Prepared, check_fitted
from pyomo_spo.estimators.scorer import in_order_of_y, regret_scorer
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.predictors.trees import TreePredictor, lightgbm, no_margin, with_margin
from pyomo_spo.problem import Problem
from pyomo_spo.training.boosting import Boosting, Ensemble, Family, Recipe, is_clear
from pyomo_spo.training.measuring import Measurement
from pyomo_spo.training.messages import KEPT_FEASIBLE
from pyomo_spo.training.method import Settings
from pyomo_spo.training.progress import counting

# The shares of the time left for: each start; the trees on decisions; the margin; with a state, all trees.
_START, _DECISIONS, _MARGIN, _TREES = 0.25, 0.4, 0.5, 0.5
# So many samples show whether plans tie. If they do, each of these ``Recipe.safety`` is tried.
_PROBED, _SAFETIES = 10, (1.0, 0.5, 0.0)
_NO_TIME = "There was no time for all trees. Raise time_limit."

Report = Callable[[str], None]


def _first_trees(boosting: Boosting, data: Prepared, budget: Budget, report: Report) -> tuple[Recipe, Array]:
    """The recipe of least held-out regret among those without trees on decisions, and its held-out forecasts."""
    first, tried = Ensemble(boosting, *data.folds[-1], Recipe(is_linear=False)), {}
    some = first.held[:_PROBED]
    data.decider.regret(first.held_out[:_PROBED], data.samples.observed[some], some)

    def grown(start: Recipe) -> Recipe:
        ensembles = [boosting.grown(start, *fold) for fold in data.folds]
        rounds, *found = boosting.stopped(ensembles, 0, budget.share(_START))
        tried[recipe := start._replace(rounds=(rounds, 0))] = found
        report(f"{rounds} trees from a {'linear' if start.is_linear else 'constant'} forecast")
        return recipe

    # Beyond a shared capacity all plans tie, and a high quantile then leaves the allocation to chance.
    may_overshoot = data.decider.has_ties and boosting.levels is not None and boosting.stand_alone
    safeties = _SAFETIES if may_overshoot else _SAFETIES[:1]
    constant = min((grown(Recipe(False, safety=each)) for each in safeties), key=lambda each: tried[each][0].sum())
    linear = grown(Recipe(True, safety=constant.safety))
    # Where regret does not tell the two starts apart, their errors do.
    gains = tried[constant][0] - tried[linear][0]
    if not (is_clear(gains) or is_clear(-gains)):
        gains = np.subtract(*(boosting.errors_of(tried[each][1], data.held) for each in (constant, linear)))
    recipe = linear if gains.sum() > 0 else constant
    return recipe, tried[recipe][1]


def _choose(boosting: Boosting, data: Prepared, budget: Budget, report: Report) -> tuple[Recipe, Array | None]:
    """The recipe, and its held-out forecasts without the margin; None if there is no time for any."""
    recipe, forecasts = Recipe(is_linear=True), None
    # With a state, the prices of errors come from samples that no fold holds out.
    earliest = min((train for train, _ in data.folds), key=lambda rows: rows[-1])
    with budget.attempt():
        boosting.price_errors(earliest if data.runs else np.flatnonzero(data.samples.shares))
        recipe, forecasts = _first_trees(boosting, data, budget, report)
        boosting.keep_plans(forecasts, data.held)
        if boosting.stand_alone:
            with (turn := budget.share(_DECISIONS)).attempt():
                ensembles = [boosting.grown(recipe, *fold) for fold in data.folds]
                rounds, _, forecasts = boosting.stopped(ensembles, 1, turn.share(0.95))
                recipe = recipe._replace(rounds=(recipe.rounds[0], rounds))
            boosting.tune_margin(forecasts, data.held, budget.share(_MARGIN))
    return recipe, forecasts


def _trained(
    boosting: Boosting, data: Prepared, budget: Budget, report: Report
) -> tuple[TreePredictor, Recipe, InLoop]:
    """The predictor and its recipe; and the held-out regret and the notes, also without a state."""
    samples, turn = data.samples, budget.share(1.0 if boosting.stand_alone else _TREES)
    recipe, forecasts = _choose(boosting, data, turn, report)
    # More samples bear more trees.
    first = recipe.rounds[0] * int(np.count_nonzero(samples.shares)) // max(len(train) for train, _ in data.folds)
    trees, is_complete = boosting.final(recipe := recipe._replace(rounds=(first, recipe.rounds[1])), turn)
    notes = [] if is_complete and forecasts is not None else [_NO_TIME]
    held_out = samples.observed[:0] if forecasts is None else with_margin(forecasts, boosting.margin)
    found = data.in_closed_loop(held_out, budget, boosting.seed)
    own = TreePredictor(data.encoding, trees, no_margin(len(boosting.costs)))._joined(data.inputs)
    everyone, regret, held_regret = np.arange(len(samples)), None, found.regret
    if boosting.stand_alone:
        with enforcing(budget.with_grace()):
            boosting.keep_plans(own, everyone)
    margin = np.array([boosting.margin[0] * found.margin[0], with_margin(boosting.margin[1], found.margin)])
    if boosting.stand_alone and forecasts is not None:
        regret, held_regret = (
            Measurement(data.decider.take(rows), samples.take(rows), values).measure(
                budget.share(0.5), hopeless=budget.left / 2
            )
            for rows, values in ((everyone, with_margin(own, margin)), (data.held, held_out))
        )
    predictor = TreePredictor(data.encoding_after(regret, found.end_value), trees, margin)
    notes += [KEPT_FEASIBLE] * boosting.has_failures
    return predictor, recipe, found._replace(regret=held_regret, notes=(*notes, *found.notes))


def _in_words(boosting: Boosting, recipe: Recipe, has_end_value: bool) -> str:
    start = "linear" if recipe.is_linear else "constant"
    aim = "mean" if boosting.levels is None else "quantile"
    first, later = recipe.rounds
    end = " It has a safety margin." * bool((boosting.margin != no_margin(len(boosting.costs))).any())
    end += " The end value is what the state was worth in the history." * has_end_value
    return f"The forecast starts {start}, and has {first} trees towards the {aim} and {later} on the decisions.{end}"


class SPOBoostingRegressor(Versioned, RegressorMixin, BaseEstimator):
    """Boosted trees that are trained on decisions, and stopped by their held-out regret. It needs LightGBM.

    It takes every shape of features, with gaps, and in a DataFrame with categories. A forecast is a number to plan on,
    and not an expected value.

    Parameters
    ----------
    problem : Problem
    cv : int or splitter, optional
        As in ``SPORegressor``. By default four folds.
    time_limit, seed, n_jobs, progress
        As in ``SPORegressor``.

    Attributes
    ----------
    predictor_ : TreePredictor
        It has ``predict``, ``end_value``, ``training`` and ``save``, as a Predictor does.
    method_ : str
        What was chosen, as a sentence.
    cv_regret_ : dict
        The mean held-out regret of that, if there was time for it. The trees were stopped on the same samples.
    notes_ : tuple of str
    n_features_in_ : int
    """

    _judges_forecasts = True
    __metadata_request__fit: ClassVar = {"given": True, "groups": True}
    __metadata_request__score: ClassVar = {"given": True}

    predictor_: TreePredictor
    _columns: Array | None

    def __init__(
        self,
        problem: Problem,
        *,
        cv: Any = None,
        time_limit: float = 50,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> None:
        self.problem, self.cv, self.time_limit = problem, cv, time_limit
        self.seed, self.n_jobs, self.progress = seed, n_jobs, progress

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.target_tags.multi_output = tags.regressor_tags.poor_score = True
        return tags

    def fit(
        self, X: Any, y: Any, *, given: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> SPOBoostingRegressor:
        """As ``SPORegressor.fit``."""
        lightgbm()
        budget = Budget(options.number("time_limit", self.time_limit, closed=True))
        settings = Settings.read(0.0, self.seed, 1 if self.n_jobs is None else self.n_jobs)
        data = Prepared.of(self.problem, X, y, given, sample_weight, groups, self.cv)
        encoding, threads = data.encoding, thread_count(settings.n_jobs)
        families = {
            name: Family(data.inputs[name], at, encoding.categorical(name))
            for name, (_, at) in encoding.reader._parts().items()
        }
        costs, stand_alone = self.problem._level.costs, data.runs is None
        boosting = Boosting(data.decider, data.samples, costs, families, settings.seed, threads, stand_alone)
        with one_thread(), counting("SPOBoostingRegressor", 3, self.progress) as report:
            predictor, recipe, found = _trained(boosting, data, budget, report)
        method = _in_words(boosting, recipe, found.end_value is not None and not found.end_value.weights.is_nothing)
        if _NO_TIME in found.notes:
            warnings.warn(_NO_TIME, stacklevel=2)
        found.warn()
        # In one step, which Ctrl-C cannot split.
        self.__dict__.update(
            predictor_=predictor,
            method_=method,
            cv_regret_={} if found.regret is None else {method: found.regret},
            notes_=found.notes,
            n_features_in_=sum(values.shape[-1] for values in data.inputs.values()),
            _columns=data.samples.order_of_columns,
        )
        return self

    def predict(self, X: Any) -> Any:
        """The (N, d) predicted costs, in the order of the columns of ``y``. They keep their labels."""
        check_fitted(self, "predictor_")
        if self._columns is None:
            return self.predictor_.predict(X)
        form, inputs, _ = (encoding := self.predictor_._encoding).read(X)
        encoding.reader._check_ranges(inputs)
        return in_order_of_y(form, self.predictor_._joined(inputs), self.predictor_.costs, self._columns)

    def end_value(self, X: Any) -> EndValue:
        """As ``SPORegressor.end_value``."""
        check_fitted(self, "predictor_")
        return self.predictor_.end_value(X)

    def decide(self, X: Any, *, given: Any = None) -> Any:
        """As ``SPORegressor.decide``."""
        predicted = self.predict(X := collected(X))
        return self.problem.decide(predicted, given=given, end_value=self.predictor_._end_value and self.end_value(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, given: Any = None) -> float:
        """Minus the mean regret, so that more is better."""
        return regret_scorer(self.problem)(self, X, y, sample_weight=sample_weight, given=given)

    def save(self, path: PathLike) -> None:
        """Write ``predictor_`` as JSON, for ``spo.load``."""
        check_fitted(self, "predictor_")
        self.predictor_.save(path)
