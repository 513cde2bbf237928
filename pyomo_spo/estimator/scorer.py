"""A scikit-learn scorer: minus the mean regret of any regressor's predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.data.samples import read_importance
from pyomo_spo.data.tables import Table
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.weights.predictor import Predictor


@dataclass(frozen=True)
class RegretScorer:
    """What ``regret_scorer`` returns. It is a class so that a fitted search pickles."""

    problem: Problem

    def __call__(self, estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, given: Any = None) -> float:
        predicted = estimator.predict(X)
        if not hasattr(predicted, "columns") and hasattr(y, "columns") and not _orders_costs(estimator):
            # Any other regressor predicts its columns in the order of the table that it was trained on.
            predicted = type(y)(np.reshape(predicted, y.shape), index=y.index, columns=y.columns)
        regrets = self.problem.regret(predicted, y, given=given)
        rows = Table(np.atleast_1d(regrets), index=getattr(regrets, "index", None))
        return -float(np.average(rows.values, weights=read_importance(rows, sample_weight))) + 0.0


def _orders_costs(estimator: Any) -> bool:
    """Whether its predictions come in the problem's order of costs, also from inside a pipeline or a search."""
    inner = estimator.steps[-1][1] if hasattr(estimator, "steps") else getattr(estimator, "best_estimator_", None)
    own = getattr(estimator, "predictor_", estimator)
    return isinstance(own, Predictor) if inner is None else _orders_costs(inner)


def regret_scorer(problem: Problem) -> RegretScorer:
    """A scorer for any regressor, as ``scoring=`` takes it: minus the mean regret of its predictions."""
    return RegretScorer(check_problem(problem))
