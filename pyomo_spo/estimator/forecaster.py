"""Any scikit-learn regressor as a forecaster of costs: on a row per sample or per cost, as the features require."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from pyomo_spo.data.features import CUBE_LEVELS
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.errors import InputError
from pyomo_spo.weights.layout import Layout


def check_regressor(name: str, regressor: Any) -> None:
    """Refuse what cannot be fitted and asked to predict."""
    if isinstance(regressor, type):
        raise InputError(f"{name} is the class {regressor.__name__}. Pass an instance: {regressor.__name__}().")
    if not all(callable(getattr(regressor, method, None)) for method in ("fit", "predict")):
        raise InputError(
            f"{name} is a {type(regressor).__name__}. Pass a scikit-learn regressor, with fit and predict."
        )


@dataclass(frozen=True)
class Inputs:
    """The features of one family of ``costs``, which stand at ``positions`` among all."""

    values: Any
    """(N, p) or (N, d, p) numbers; or the user's own DataFrame, with a row per sample."""
    labels: Columns | None
    costs: Columns
    positions: Array

    @classmethod
    def of(cls, layout: Layout) -> dict[str, Inputs]:
        """Those of each family in ``layout``."""
        parts = layout.parts().items()
        return {name: cls(own.features, own.feature_labels, own.costs, at) for name, (own, at) in parts}

    @property
    def by_cost(self) -> bool:
        """Whether each cost has features of its own."""
        return bool(self.values.ndim == 3)

    def take(self, rows: Array) -> Inputs:
        """Those of the samples at ``rows``."""
        return replace(self, values=getattr(self.values, "iloc", self.values)[rows])

    def table(self, *, flat: bool = False) -> Any:
        """An array, or a DataFrame if there are labels. If ``flat``, each cost's own features are a row."""
        values = self.values.reshape(-1, self.values.shape[2]) if flat and self.by_cost else self.values
        if self.labels is None or importlib.util.find_spec("pandas") is None:
            return values
        import pandas

        if values.ndim == 2:
            # scikit-learn refuses labels of which only some are text.
            texts = all(isinstance(label, str) for label in self.labels.labels)
            return pandas.DataFrame(values, columns=list(self.labels.labels)) if texts or not flat else values
        pairs = [(cost, label) for cost in self.costs.names for label in self.labels.labels]
        columns = pandas.MultiIndex.from_tuples(pairs, names=CUBE_LEVELS)
        return pandas.DataFrame(values.reshape(len(values), len(pairs)), columns=columns)


Families = Mapping[str, Inputs]
"""By family. Features without families have one entry."""


def take(inputs: Families, rows: Array) -> dict[str, Inputs]:
    """``inputs`` for the samples at ``rows``."""
    return {name: own.take(rows) for name, own in inputs.items()}


def as_features(inputs: Families) -> Any:
    """``inputs`` in a form that ``features=`` takes."""
    return inputs[""].table() if "" in inputs else {name: own.table() for name, own in inputs.items()}


def _fitted(regressor: Any, inputs: Inputs, observed: Array, importance: Array | None) -> Any:
    model, targets = clone(regressor, safe=False), observed[:, inputs.positions]
    if inputs.by_cost or targets.shape[1] == 1:
        importance, targets = None if importance is None else importance.repeat(targets.shape[1]), targets.ravel()
    elif hasattr(model, "__sklearn_tags__") and not get_tags(model).target_tags.multi_output:
        model = MultiOutputRegressor(model)
    model.fit(inputs.table(flat=True), targets, **{} if importance is None else {"sample_weight": importance})
    return model


@dataclass(frozen=True)
class Forecaster:
    """A fitted copy of a regressor for each family. One that has a single output is copied for each cost if need be."""

    models: dict[str, Any]

    @classmethod
    def fitted(cls, regressor: Any, inputs: Families, observed: Array, importance: Array | None = None) -> Forecaster:
        """Fit copies of ``regressor`` to the ``observed`` costs (N, d)."""
        return cls({name: _fitted(regressor, own, observed, importance) for name, own in inputs.items()})

    def predict(self, inputs: Families) -> Array:
        """The (N, d) costs."""
        count, width = len(next(iter(inputs.values())).values), sum(len(own.costs) for own in inputs.values())
        costs = np.empty((count, width))
        for name, own in inputs.items() if count else ():
            found = np.asarray(self.models[name].predict(own.table(flat=True)), dtype=float)
            if found.size != count * len(own.costs) or not np.isfinite(found).all():
                raise InputError(
                    f"{type(self.models[name]).__name__} must predict {len(own.costs)} finite costs for each of "
                    f"{count} samples, and gave shape {found.shape} with {(~np.isfinite(found)).sum()} NaN or infinite."
                )
            costs[:, own.positions] = found.reshape(count, len(own.costs))
        return costs
