"""Linear predictors for samples that run in order: where their training starts, and how it moves their weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.predictors.end_values import EndValuePredictor, EndWeights, StateFeatures
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.record import Record
from pyomo_spo.problem import Problem
from pyomo_spo.training.closed_loop import Moves
from pyomo_spo.training.safety_margin import margin_directions
from pyomo_spo.training.task import Task
from pyomo_spo.training.value_iteration import History

LEAST_SQUARES, ROBUST, AS_GIVEN = "least squares", "least squares without outliers", "the features as they are"
# The noise, in spreads, on a family's shift and stretch; and on each direction of the weights, if they are this few.
MARGIN_NOISE, _WEIGHT_NOISE, _FEW_WEIGHTS = 0.1, 0.04, 24


def features_as_forecast(task: Task) -> Array | None:
    """With one feature for each cost, the weights that pass them on; if they then err less than the mean does."""
    costs, observed = len(task.layout.costs), task.samples.observed
    if task.layout.coef_shape != (costs, costs):
        return None
    weights = np.r_[np.eye(costs).ravel(), np.zeros(task.region.size - costs**2)]
    errors = abs(task.layout.predict(weights) - observed).sum()
    return weights if errors < abs(observed - observed.mean(axis=0)).sum() else None


def forecast_starts(task: Task) -> dict[str, Array]:
    """The weights of plain forecasts, by name."""
    starts = {LEAST_SQUARES: task.least_squares()}
    if ((clipped := task.forecasts.clipped) != task.samples.observed).any():
        starts[ROBUST] = task.with_plans(least_squares(task.layout, clipped, task.samples.shares, task.region))
    if (weights := features_as_forecast(task)) is not None:
        starts[AS_GIVEN] = task.allowed(weights)
    return starts


@dataclass(frozen=True)
class LinearMoves(Moves):
    """Moves of the weights ``start``: a safety margin for each family, and then any direction if there are few."""

    task: Task
    start: Array

    @cached_property
    def _directions(self) -> tuple[Array, int]:
        task, size = self.task, self.task.layout.size
        margins = [MARGIN_NOISE * way for way in margin_directions(task, self.start)]
        others = []
        if size <= _FEW_WEIGHTS:
            units = task.layout.natural_sizes(task.samples.observed)
            values, axes = np.linalg.eigh(task.layout.gram(task.samples.shares) * np.outer(units, units))
            for way in axes.T[values > 1e-12 * values.max()] * units:
                length = np.sqrt(np.mean((task.layout.predict(way) / task.forecasts.spreads) ** 2))
                others.append(np.pad(_WEIGHT_NOISE * way / length, (0, len(self.start) - size)))
        return np.reshape([*margins, *others], (-1, len(self.start))), len(margins)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self._directions[0]), self._directions[1]

    def weights(self, factors: Array) -> Array:
        """The allowed weights that the ``factors`` lead to."""
        return self.task.region.repair(self.start + factors @ self._directions[0]) if factors.any() else self.start

    def forecasts(self, factors: Array) -> Array:
        return self.task.layout.predict(self.weights(factors))


@dataclass(frozen=True)
class Runs:
    """The user's data for a ``problem`` that carries a state. ``own`` are the features that are for the states."""

    problem: Problem
    state_features: StateFeatures
    own: dict[str, Array]

    @classmethod
    def read(cls, problem: Problem, features: Any, observed: Any, sample_weight: Any = None) -> Runs | None:
        """None if the problem's samples stand alone."""
        if problem._level.carry is None or features is None or observed is None:
            return None
        if sample_weight is not None:
            problem._level.refuse_runs("sample_weight", "Leave it out, or train on the most recent samples.")
        targets = problem._read_costs(observed, "observed")
        state_features = StateFeatures.of(problem._level, features, targets)
        return cls(
            problem,
            state_features,
            state_features.read(features, Table(targets.values, index=None if targets.single else targets.index)),
        )

    def history(
        self, given: Any, samples: Samples, of_costs: dict[str, Array], rows: Array | slice = slice(None)
    ) -> History:
        """That of the ``samples`` at ``rows``, for which the costs have the features ``of_costs``."""
        loop, own = self.problem._loop(given, samples), {name: values[rows] for name, values in self.own.items()}
        inputs = self.state_features.inputs(own, of_costs.values())
        return History(loop.take(np.arange(len(samples))[rows]), samples.observed[rows], inputs)

    def end_value(self, weights: EndWeights) -> EndValuePredictor:
        """The part of a predictor that has these ``weights``."""
        level = self.problem._level
        assert level.carry is not None
        return EndValuePredictor(self.state_features, list(level.carry.forms.costs), level.sense, weights)

    def predictor(
        self, task: Task, samples: Samples, weights: Array, end: EndWeights, regret: float | None
    ) -> Predictor:
        """As a user gets it."""
        record = Record.of(
            task.layout.inputs() | self.own, samples, self.problem._deciders.fingerprint, regret=regret, margin=None
        )
        return replace(task.layout.predictor(weights), _record=record, _end_value=self.end_value(end))
