"""A scikit-learn scorer: minus the mean regret of any regressor's predictions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.data.arrays import Marks, Trust, mark
from pyomo_spo.data.containers import labelled
from pyomo_spo.data.matching import is_by_component, match_table
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.samples import read_importance
from pyomo_spo.data.tables import Array, Columns, Table
from pyomo_spo.estimators.given import explaining_folds
from pyomo_spo.problem import Problem, check_problem

Request = bool | str | None
"""As in scikit-learn: whether metadata is wanted, the name under which it comes, or None to raise if it is passed."""


class RoutingError(SPOError, RuntimeError):
    """Metadata was requested while scikit-learn's routing is off."""


@dataclass(unsafe_hash=True)
class RegretScorer(Versioned):
    """What ``regret_scorer`` returns. It is a class so that a fitted search pickles."""

    _judges_forecasts: ClassVar = True
    problem: Problem
    sample_weight: Request = field(default=None, compare=False, repr=False)
    given: Request = field(default=True, compare=False, repr=False)

    def __call__(self, estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, given: Any = None) -> float:
        predicted = estimator.predict(X)
        if type(predicted) in (np.ndarray, list) and not is_by_component(y, self.problem._level.costs):
            # A regressor predicts its columns in the order of the table that it was trained on.
            predicted = _in_order(predicted, y, self.problem._level.costs)
        if self.problem._level.carry is not None:
            if sample_weight is not None:
                self.problem._level.refuse_runs("sample_weight", "Leave it out.")
            return -self.problem.simulate(predicted, y, given=given, end_value=end_value_of(estimator, X)).regret + 0.0
        with explaining_folds(self.problem, given, len(predicted)):
            regrets = self.problem._regret(predicted, y, given, worst_tie=False)
        rows = Table(np.atleast_1d(regrets), index=getattr(regrets, "index", None))
        return -float(np.average(rows.values, weights=read_importance(rows, sample_weight))) + 0.0

    def set_score_request(self, *, sample_weight: Request = UNCHANGED, given: Request = UNCHANGED) -> RegretScorer:
        """Say what a cross-validation should route here, as on scikit-learn's scorers. ``given`` is on by default."""
        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RoutingError("Requests need routing. Call sklearn.set_config(enable_metadata_routing=True) first.")
        requests = {"sample_weight": sample_weight, "given": given}
        changed = {name: request for name, request in requests.items() if request != UNCHANGED}
        for name, request in changed.items():
            if not (isinstance(request, bool | None) or (isinstance(request, str) and request.isidentifier())):
                raise InputError(f"The request for {name} is {request!r}. Pass True, False, None or another name.")
        vars(self).update(changed)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """The requests, for scikit-learn."""
        requests = MetadataRequest(owner="regret_scorer")
        requests.score.add_request(param="sample_weight", alias=self.sample_weight)
        requests.score.add_request(param="given", alias=self.given)
        return requests

    def _accept_sample_weight(self) -> bool:
        """Without routing, a search with several scorers asks this of each."""
        return True


def in_order_of_y(form: Table, costs: Array, labels: list[Any], order: Array) -> Any:
    """The predicted ``costs``, which have these ``labels``, with the columns at ``order`` and in the ``form`` of X."""
    columns = Columns.of(labels[i] for i in order)
    if form.is_pandas:
        return form.answer(costs[:, order], columns)
    # Only firm labels may leave out the costs that the objective never uses.
    trust = Trust.SOFT if len(columns) == costs.shape[1] else Trust.FIRM
    return form.as_array(costs[:, order], Marks(columns.labels, trust))


def end_value_of(model: Any, features: Any) -> Any:
    """The end value that a fitted ``model`` has for ``features``, also within a pipeline or a search; or None."""
    if isinstance(model, Pipeline):
        return end_value_of(model[-1], model[:-1].transform(features) if len(model) > 1 else features)
    if hasattr(model, "best_estimator_"):
        return end_value_of(model.best_estimator_, features)
    # A model of the user's has one if it has the method.
    has_one = getattr(getattr(model, "predictor_", model), "_end_value", getattr(model, "end_value", None))
    return model.end_value(features) if has_one and callable(model.end_value) else None


def _in_order(predicted: Any, y: Any, costs: Columns) -> Any:
    """The bare array ``predicted``, whose columns stand as those of ``y`` do, in the order of ``costs``."""
    truth = labelled(y, "observed")
    match_table(truth, costs, "observed")  # So that faulty labels are reported as those of ``y``.
    # The keys of a mapping have no order that a regressor could have followed.
    if np.size(predicted) != truth.cells.size or any(axis.keyed for axis in truth.axes):
        return predicted
    table = match_table(replace(truth, cells=np.reshape(predicted, truth.cells.shape)), costs, "predicted")
    return mark(table.values, Marks(costs.labels))


def regret_scorer(problem: Problem) -> RegretScorer:
    """A scorer for any regressor, as ``scoring=`` takes it: minus the mean regret of its predictions.

    With scikit-learn's metadata routing it receives ``given``, and ``sample_weight`` after ``set_score_request``.
    """
    return RegretScorer(check_problem(problem))
