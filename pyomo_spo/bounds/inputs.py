"""The problem, predictor and data that a bound is about, checked once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.bounds.losses import Lower
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.data.axes import Labelled
from pyomo_spo.data.containers import labelled
from pyomo_spo.data.matching import read_table, select
from pyomo_spo.data.tables import Array, Columns, Table, align, is_count
from pyomo_spo.deciders.linear import LinearDecider, as_linear
from pyomo_spo.model.given import read_given
from pyomo_spo.predictors.family_predictor import FamilyPredictor
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.problem import Problem


@dataclass(frozen=True)
class Inputs:
    """(N, d) costs, and the (N,) regrets of deciding on the predicted ones."""

    lower: Lower
    predicted: Array
    observed: Array
    regrets: Array
    omega: float
    delta: float

    @property
    def linear(self) -> LinearDecider | ConvexSet:
        """``lower``, for the bounds that take only one that is linear in the costs."""
        return self.lower if isinstance(self.lower, ConvexSet) else as_linear(self.lower)


@dataclass(frozen=True)
class Linear:
    """A class of linear predictors as a ``layout``, and the ``weights`` of one of them."""

    layout: Layout
    weights: Array


def linear_predictor(coef: Any, intercept: Any = 0.0, *, costs: Any = None) -> Predictor:
    """The Predictor with (d, p) weights ``coef``, however they were found. For a Problem pass ``problem.costs``.

    A labelled ``coef`` has a row per cost and a column per feature.
    """
    weights, offsets = labelled(coef, "coef"), labelled(intercept, "intercept")
    shape = weights.cells.shape
    if len(shape) != 2 or offsets.cells.shape not in ((), shape[:1]):
        raise InputError(
            f"coef has shape {shape} and intercept {offsets.cells.shape}. Pass (costs, features) and (costs,)."
        )
    rows, features = (None if is_count(axis.user_labels) else axis.user_labels for axis in weights.axes)
    columns = Columns.of(next(labels for labels in (costs, rows, range(shape[0])) if labels is not None))
    if len(columns) != shape[0]:
        raise InputError(f"coef has {shape[0]} rows, and costs has {len(columns)} labels. Pass one for each row.")

    def in_order(found: Labelled, what: str) -> Array:
        """``found``, whose last axis runs over the costs."""
        if found.axes and not is_count(found.axes[-1].labels) and (costs is not None or rows is not None):
            found = select(found, columns, what) or found
        return found.numbers(what)

    intercepts = np.zeros(shape[0]) + in_order(offsets, "intercept")
    named = None if features is None else Columns.of(features)
    return Predictor(in_order(weights.transpose([1, 0]), "coef.T").T, intercepts, columns, named)


def _columns(problem: Problem | ConvexSet, model: Any) -> Columns:
    if isinstance(problem, Problem):
        problem._level.refuse_runs("the generalisation bounds", "Use spo.backtest, whose interval allows for that.")
        return problem._level.costs
    if isinstance(model, Predictor) and len(model.costs) == problem.dimension:
        return model._costs
    return Columns.of(range(problem.dimension))


def _arranged(costs: Columns, predictor: Predictor) -> Predictor:
    whole = replace(costs, optional=frozenset())
    return predictor._arranged(costs, whole.order(predictor.costs, "the predictor's output"))


def _predictions(costs: Columns, model: Any, features: Any) -> Table:
    if isinstance(model, Predictor):
        return _arranged(costs, model)._table(features)
    try:
        predicted = model.predict(features)
    except SPOError:
        raise
    except Exception as error:  # The user's predict may raise anything.
        raise InputError(
            f"The predictor's predict failed: {error}. Pass a fitted model, and features in the form that it takes."
        ) from error
    return read_table(predicted, costs, "the prediction")


def read_costs(
    problem: Problem | ConvexSet, model: Any, features: Any, observed: Any, given: Any
) -> tuple[Lower, Array, Array]:
    """The lower level for these samples, and their (N, d) predicted and observed costs."""
    costs = _columns(problem, model)
    guess, truth = _predictions(costs, model, features), read_table(observed, costs, "observed")
    form = align({"the prediction": guess, "observed": truth})
    if not len(form):
        raise InputError("features and observed have no rows. Pass at least one sample.")
    if isinstance(problem, ConvexSet):
        read_given((), given, len(form), None)  # A ConvexSet has no given Params, so this refuses any values.
        return problem, guess.values, truth.values
    decider = problem._bind(given, form)
    decider.check_totals(truth.values, "observed costs")
    decider.check_totals(guess.values, "predicted costs")
    return decider, guess.values, truth.values


def read_linear(
    problem: Problem | ConvexSet, predictor: Predictor, features: Any, observed: Array, intercept: Any
) -> Linear:
    """The class that ``intercept`` names; if that is None, the one with the intercepts that ``predictor`` holds."""
    if isinstance(predictor, FamilyPredictor):
        raise InputError("This kind of bound takes no families of features. Use kind='holdout'.")
    costs = _columns(problem, predictor)
    predictor = _arranged(costs, predictor)
    values = predictor._read(features)[0].values
    if intercept is None:
        intercept = "per_cost" if np.ndim(predictor.intercept) else True
    layout = read_history(costs, values, observed, intercept)[0]
    offsets = np.broadcast_to(predictor.intercept, len(costs))
    weights = np.r_[predictor.coef.ravel(), offsets[: layout.intercepts]]
    if (layout.predictor(weights).intercept != offsets).any():
        raise InputError(f"The predictor has intercepts that intercept={intercept!r} rules out. Leave intercept= out.")
    return Linear(layout, weights)
