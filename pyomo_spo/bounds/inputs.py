"""The problem, predictor and data that a bound is about, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.bounds.losses import Lower
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.data.tables import Array, Columns, Table, align, numbers_of, read_table
from pyomo_spo.errors import InputError, SPOError
from pyomo_spo.problem import Problem
from pyomo_spo.problem.reading.given import refuse_given
from pyomo_spo.weights.layout import Layout
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.reading import read_history


@dataclass(frozen=True)
class Inputs:
    """(N, d) costs, and the (N,) regrets of deciding on the predicted ones."""

    lower: Lower
    predicted: Array
    observed: Array
    regrets: Array
    omega: float
    delta: float


@dataclass(frozen=True)
class Linear:
    """A class of linear predictors as a ``layout``, and the ``weights`` of one of them."""

    layout: Layout
    weights: Array


def linear_predictor(coef: Any, intercept: Any = 0.0, *, costs: Any = None) -> Predictor:
    """The Predictor with (d, p) weights ``coef``, however they were found. For a Problem pass ``problem.costs``."""
    weights, offsets = numbers_of(coef, "coef"), numbers_of(intercept, "intercept")
    if weights.ndim != 2 or offsets.shape not in ((), weights.shape[:1]):
        raise InputError(
            f"coef has shape {weights.shape} and intercept {offsets.shape}. Pass (costs, features) and (costs,)."
        )
    columns = Columns.of(range(len(weights)) if costs is None else costs)
    if len(columns) != len(weights):
        raise InputError(f"coef has {len(weights)} rows, and costs has {len(columns)} labels. Pass one for each row.")
    return Predictor(weights, np.zeros(len(weights)) + offsets, columns)


def _columns(problem: Problem | ConvexSet, model: Any) -> Columns:
    if isinstance(problem, Problem):
        return problem._level.costs
    if isinstance(model, Predictor) and len(model.costs) == problem.dimension:
        return model._costs
    return Columns.of(range(problem.dimension))


def _order(costs: Columns, predictor: Predictor) -> list[int]:
    return costs.order(predictor.costs, "the predictor's output")


def _predictions(costs: Columns, model: Any, features: Any) -> Table:
    if isinstance(model, Predictor):
        table = model._read(features)
        return Table(model._apply(table.values)[:, _order(costs, model)], table.single, table.index)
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
    form = align({"features": guess, "observed": truth})
    if not len(form):
        raise InputError("features and observed have no rows. Pass at least one sample.")
    if isinstance(problem, ConvexSet):
        refuse_given(given)
        return problem, guess.values, truth.values
    return problem._bind(given, form), guess.values, truth.values


def read_linear(
    problem: Problem | ConvexSet, predictor: Predictor, features: Any, observed: Array, intercept: Any
) -> Linear:
    """The class that ``intercept`` names; if that is None, the one with the intercepts that ``predictor`` holds."""
    costs = _columns(problem, predictor)
    order, values, coef = _order(costs, predictor), predictor._read(features).values, predictor.coef
    values, coef = (values[:, order], coef) if coef.ndim == 1 else (values, coef[order])
    if intercept is None:
        intercept = "per_cost" if np.ndim(predictor.intercept) else True
    layout = read_history(costs, values, observed, intercept)[0]
    offsets = np.broadcast_to(predictor.intercept, len(costs))[order]
    weights = np.r_[coef.ravel(), offsets[: layout.intercepts]]
    if (layout.predictor(weights).intercept != offsets).any():
        raise InputError(f"The predictor has intercepts that intercept={intercept!r} rules out. Leave intercept= out.")
    return Linear(layout, weights)
