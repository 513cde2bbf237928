"""Any scikit-learn regressor as a forecaster of costs: on a row per sample or per cost, as the features require."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.features import CUBE_LEVELS, check_sizes, is_plain_frame
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.predictors.encoding import Encoding, tables_by_family
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.problem import Problem


def check_regressor(name: str, regressor: Any, otherwise: str = "") -> None:
    """Refuse what cannot be fitted and asked to predict."""
    if isinstance(regressor, type):
        raise InputError(f"{name} is the class {regressor.__name__}. Pass an instance: {regressor.__name__}().")
    if not all(callable(getattr(regressor, method, None)) for method in ("fit", "predict")):
        raise InputError(
            f"{name} is a {type(regressor).__name__}. Pass a scikit-learn regressor, with fit and predict.{otherwise}"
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
        return {name: cls(family.features, family.feature_labels, family.costs, at) for name, (family, at) in parts}

    @property
    def by_cost(self) -> bool:
        """Whether each cost has features of its own."""
        return bool(self.values.ndim == 3)

    def take(self, rows: Array) -> Inputs:
        """Those of the samples at ``rows``."""
        return replace(self, values=getattr(self.values, "iloc", self.values)[rows])

    def table(self, index: Any = None, *, flat: bool = False) -> Any:
        """An array, or a DataFrame if there are labels. If ``flat``, each cost's own features are a row."""
        values = self.values.reshape(-1, self.values.shape[2]) if flat and self.by_cost else self.values
        if self.labels is None or importlib.util.find_spec("pandas") is None:
            return values
        import pandas

        if values.ndim == 2:
            # scikit-learn refuses labels of which only some are text.
            texts = all(isinstance(label, str) for label in self.labels.labels)
            return (
                pandas.DataFrame(values, index, list(self.labels.labels)).infer_objects()
                if texts or not flat
                else values
            )
        pairs = [(cost, label) for cost in self.costs.names for label in self.labels.labels]
        columns = pandas.MultiIndex.from_tuples(pairs, names=CUBE_LEVELS)
        return pandas.DataFrame(values.reshape(len(values), len(pairs)), index, columns).infer_objects()


InputsByFamily = Mapping[str, Inputs]
"""Features without families have one entry."""


def as_it_is(frame: Any, costs: Columns) -> dict[str, Inputs]:
    """A DataFrame with a row per sample, for a regressor that may take text or gaps."""
    return {"": Inputs(frame, None, costs, np.arange(len(costs)))}


def read_inputs(problem: Problem, features: Any, observed: Any) -> tuple[InputsByFamily, Samples]:
    """With their text and gaps, which a model may take. A DataFrame with a row for each sample stays as it is."""
    tables = tables_by_family(features, problem._level)
    frames = {name: table for name, (table, costs) in tables.items() if is_plain_frame(table, costs)}
    for frame in frames.values():
        check_sizes(frame)
    rest = {name: table.iloc[:, :0] if name in frames else table for name, (table, _) in tables.items()}
    encoding, layout, samples = Encoding.of(problem._level, rest.get("", rest), observed, None)
    values = encoding.inputs(layout)
    return {
        name: replace(each, values=frames[name], labels=None)
        if name in frames
        else replace(each, values=encoding.decoded(name, values[name]))
        for name, each in Inputs.of(layout).items()
    }, samples


def take(inputs: InputsByFamily, rows: Array) -> dict[str, Inputs]:
    """``inputs`` for the samples at ``rows``."""
    return {name: family.take(rows) for name, family in inputs.items()}


def as_features(inputs: InputsByFamily, index: Any = None) -> Any:
    """``inputs`` in a form that ``features=`` takes. DataFrames get the row labels ``index``."""
    return inputs[""].table(index) if "" in inputs else {name: family.table(index) for name, family in inputs.items()}


def inner_regressor(regressor: Any) -> Any:
    """What ends a pipeline or is tuned by a search, however they are nested; else ``regressor`` itself."""
    if isinstance(regressor, Pipeline):
        return inner_regressor(regressor[-1])
    searches = hasattr(regressor, "estimator") and hasattr(regressor, "refit")
    return inner_regressor(regressor.estimator) if searches else regressor


def weight_keyword(regressor: Any) -> str | None:
    """The argument of ``fit`` by which the samples' weights reach the regressor, if there is one."""
    if isinstance(regressor, Pipeline):
        return (keyword := weight_keyword(regressor[-1])) and f"{regressor.steps[-1][0]}__{keyword}"
    if inner_regressor(regressor) is not regressor:
        return weight_keyword(regressor.estimator)
    return "sample_weight" if has_fit_parameter(regressor, "sample_weight") else None


def _fitted(regressor: Any, inputs: Inputs, observed: Array, importance: Array | None) -> Any:
    model, targets, inner = clone(regressor, safe=False), observed[:, inputs.positions], inner_regressor(regressor)
    if inputs.by_cost or targets.shape[1] == 1:
        importance, targets = None if importance is None else importance.repeat(targets.shape[1]), targets.ravel()
    elif hasattr(inner, "__sklearn_tags__") and not get_tags(inner).target_tags.multi_output:
        model = MultiOutputRegressor(model)
    weights = {keyword: importance} if importance is not None and (keyword := weight_keyword(regressor)) else {}
    with sklearn.config_context(enable_metadata_routing=False):
        model.fit(inputs.table(flat=True), targets, **weights)
    return model


@dataclass(frozen=True)
class Forecaster:
    """A fitted copy of a regressor for each family. One that has a single output is copied for each cost if need be."""

    models: dict[str, Any]

    @classmethod
    def fitted(
        cls, regressor: Any, inputs: InputsByFamily, observed: Array, importance: Array | None = None
    ) -> Forecaster:
        """Fit copies of ``regressor`` to the ``observed`` costs (N, d)."""
        return cls({name: _fitted(regressor, family, observed, importance) for name, family in inputs.items()})

    def predict(self, inputs: InputsByFamily) -> Array:
        """The (N, d) costs."""
        count, width = len(next(iter(inputs.values())).values), sum(len(family.costs) for family in inputs.values())
        costs = np.empty((count, width))
        for name, family in inputs.items() if count else ():
            found = np.asarray(self.models[name].predict(family.table(flat=True)), dtype=float)
            if found.size != count * len(family.costs) or not np.isfinite(found).all():
                raise InputError(
                    f"{type(self.models[name]).__name__} must predict {len(family.costs)} finite costs for each of "
                    f"{count} samples, and gave shape {found.shape} with {(~np.isfinite(found)).sum()} NaN or infinite."
                )
            costs[:, family.positions] = found.reshape(count, len(family.costs))
        return costs
