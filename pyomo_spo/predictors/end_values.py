"""The part of a predictor that gives the end value of a carried state, and the features that it takes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data import files
from pyomo_spo.data.containers import by_name, collected
from pyomo_spo.data.families import naming
from pyomo_spo.data.features import plain_features, training_features
from pyomo_spo.data.tables import Array, Columns, Table, align
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.model.lower_level import LowerLevel


def summary(features: Array) -> Array:
    """(N, p) features as they are. Of those that each cost has, the mean and the last cost's."""
    return features if features.ndim == 2 else np.hstack([features.mean(axis=1), features[:, -1]])


@dataclass(frozen=True)
class StateFeatures:
    """Which of the user's features are for the end value. It holds plain data."""

    carried: list[str]
    own: dict[str, list[Any]]
    """For each carried Param that has a family: the number of its features, and their labels if they have any."""
    only_cost: str | None
    """The name of the one component that is predicted, whose features may stand under it."""

    @classmethod
    def of(cls, level: LowerLevel, features: Any, observed: Table) -> StateFeatures:
        """From the ``features`` of the training samples."""
        carried, own = [param.name for param in level.carried], {}
        for name, data in cls(carried, {}, None).families(features).items():
            with naming(name):
                table, labels = training_features(data, Columns.of([name]), observed)
                if table.values.ndim != 2:
                    raise InputError(f"features has shape {table.values.shape}. For a state, pass (samples, features).")
            own[name] = [table.values.shape[1], None if labels is None else files.encode_columns(labels)]
        return cls(carried, own, next(iter(level.families)) if len(level.families) == 1 else None)

    def _named(self, features: Any) -> Any:
        return by_name(collected(features), [*self.carried, self.only_cost or ""])

    def families(self, features: Any) -> dict[str, Any]:
        """The tables among ``features`` that are named after a carried Param."""
        named = self._named(features)
        return {name: named[name] for name in self.carried if isinstance(named, Mapping) and name in named}

    def for_costs(self, features: Any) -> Any:
        """``features`` without the families of the states."""
        if not isinstance(named := self._named(features), Mapping) or not {*self.carried, self.only_cost} & set(named):
            return features
        rest = {name: table for name, table in named.items() if name not in self.carried}
        return rest[self.only_cost] if list(rest) == [self.only_cost] else rest

    def labels(self) -> dict[str, Columns]:
        """Those of the ``own`` features, or their positions."""
        return {
            name: Columns.of(range(count)) if found is None else files.decode_columns(found)
            for name, (count, found) in self.own.items()
        }

    def read(self, features: Any, form: Table) -> dict[str, Array]:
        """The ``own`` features of the samples of ``form``."""
        families, tables = self.families(features), {}
        for name, (count, found) in self.own.items():
            if name not in families:
                raise InputError(f"features lacks {name!r}, from which the end value is made. Pass it as in training.")
            with naming(name):
                tables[name] = plain_features(families[name], found and files.decode_columns(found), count)
        align(
            {
                "features": Table(np.empty((len(form), 0)), form.single, form.index),
                **{f"features[{name!r}]": table for name, table in tables.items()},
            }
        )
        return {name: table.values for name, table in tables.items()}

    def inputs(self, own: Mapping[str, Array], of_costs: Collection[Array]) -> Array:
        """(N, q) what the end value is linear in. The costs' features count if some state has none of its own."""
        others = [] if len(own) == len(self.carried) > 0 else map(summary, of_costs)
        return np.hstack([*own.values(), *others])


class EndWeights(NamedTuple):
    """For k states and S segments: what a unit costs in each is linear in q inputs, and then put in rising order."""

    coef: Array
    """(k, S, q)"""
    intercept: Array
    breaks: Array
    """(k, S + 1)"""

    @classmethod
    def nothing(cls, states: int, inputs: int) -> EndWeights:
        """Those of the model as it is written."""
        return cls(np.zeros((states, 1, inputs)), np.zeros((states, 1)), np.tile([0.0, 1.0], (states, 1)))

    @property
    def is_nothing(self) -> bool:
        """Whether no state is worth anything."""
        return not (self.coef.any() or self.intercept.any())

    def costs(self, inputs: Array) -> Array:
        """(N, k, S)"""
        return np.sort(np.tensordot(inputs, self.coef, (1, 2)) + self.intercept, axis=2)


@dataclass(frozen=True)
class EndValuePredictor:
    """Gives the end value of the ``states``, for an objective of this ``sense``."""

    features: StateFeatures
    states: list[str]
    sense: int
    weights: EndWeights

    def predict(self, inputs: Array, form: Table) -> EndValue:
        """For the (N, q) ``inputs`` of the samples of ``form``."""
        slopes = self.sense * self.weights.costs(inputs) + 0.0
        return EndValue(
            list(self.states), self.weights.breaks.copy(), *((slopes[0], None) if form.single else (slopes, form.index))
        )

    def content(self) -> dict[str, Any]:
        """As plain data."""
        return {
            **vars(self),
            "features": vars(self.features),
            "weights": [[[*each.shape], each.ravel().tolist()] for each in self.weights],
        }

    @classmethod
    def read(cls, content: Mapping[str, Any] | None) -> EndValuePredictor | None:
        """The inverse of ``content``."""
        if content is None:
            return None
        weights = EndWeights(*(np.reshape(values, shape).astype(float) for shape, values in content["weights"]))
        return cls(StateFeatures(**content["features"]), content["states"], content["sense"], weights)
