"""Features with categories and gaps, in any of their shapes, as numbers for trees."""

from __future__ import annotations

import math
import sys
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.containers import as_pandas, by_name, collected, has_text_or_gaps
from pyomo_spo.data.families import by_family
from pyomo_spo.data.features import feature_of_each_column
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import LARGEST, Array, Columns, Table, is_instance, is_pandas, listing
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.predictors.record import OutsideTraining, Record

# The readers take only finite numbers, so a gap passes through them as this one.
_GAP = -LARGEST
_NEEDS_PANDAS = "A table with categories or gaps"

Categories = dict[str, dict[str, list[str]]]
"""By family and then by feature, the values of each one that is a category. All are text."""


def _text(value: Any) -> str:
    """pandas turns whole numbers into floats beside a gap or another float, and they are still the same category."""
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)


def _categories_of(table: Any, costs: Columns) -> dict[str, list[str]]:
    if not (is_pandas(table, "DataFrame") or has_text_or_gaps(table)):
        return {}
    table = as_pandas(table, _NEEDS_PANDAS)
    found = defaultdict[str, set[str]](set)
    for feature, (_, column) in zip(feature_of_each_column(table, costs), table.items(), strict=True):
        if column.dtype == "category" or (column.dtype.kind == "O" and any(isinstance(x, str) for x in column)):
            found[str(feature)].update(map(_text, column.dropna().unique()))
    return {feature: sorted(values) for feature, values in found.items()}


def _encoded(table: Any, categories: Mapping[str, list[str]], costs: Columns) -> Any:
    """``table`` with a number for each category, and for each gap. A new category is a gap."""
    codes = {feature: {value: code for code, value in enumerate(values)} for feature, values in categories.items()}

    def code(feature: Any, value: Any) -> Any:
        if _text(value) not in (known := codes[str(feature)]) and _encoded(value, {}, costs) != _GAP:
            caution = f"The feature {feature!r} is {value!r}, and was {listing(known)} in training. It counts as a gap."
            warnings.warn(caution, OutsideTraining, stacklevel=1)
        return known.get(_text(value), _GAP)

    if isinstance(table, dict) and not (codes and any(map(np.ndim, table.values()))):
        return {key: code(key, cell) if str(key) in codes else _encoded(cell, {}, costs) for key, cell in table.items()}
    if is_pandas(table, "Series"):
        return _encoded(table.to_frame().T, categories, costs).iloc[0] if codes else table.fillna(_GAP)
    if codes and isinstance(table, np.ndarray) and table.dtype.names is None:
        raise InputError("The features held categories in training. Pass a DataFrame with those columns.")
    if codes or is_pandas(table, "DataFrame") or has_text_or_gaps(table):
        table = as_pandas(table, _NEEDS_PANDAS).astype(object)
        for k, feature in enumerate(feature_of_each_column(table, costs)):
            if str(feature) in codes:
                table.isetitem(k, [code(feature, value) for value in table.iloc[:, k]])
        return table.where(table.notna(), _GAP).infer_objects()
    if isinstance(table, list):
        return [_encoded(row, {}, costs) for row in table]
    if is_instance(table, "xarray", "DataArray") or is_instance(table, "xarray", "Dataset"):
        return table.fillna(_GAP)
    if table is None or table is getattr(sys.modules.get("pandas"), "NA", None):
        return _GAP
    has_gaps = (
        isinstance(table, np.ndarray | np.floating | float)
        and np.asarray(table).dtype.kind == "f"
        and np.isnan(table).any()
    )
    return np.nan_to_num(np.asarray(table, dtype=float), nan=_GAP, posinf=np.inf, neginf=-np.inf) if has_gaps else table


def tables_by_family(features: Any, level: LowerLevel) -> dict[str, tuple[Any, Columns]]:
    """The table of each family in ``features``, and its costs. Without families, the one name is empty."""
    features = by_name(collected(features), level.families)
    if isinstance(features, Mapping) and set(features) <= set(level.families):
        return {name: (table, level.families[name].columns) for name, table in features.items()}
    return {"": (features, level.costs)}


def means_of(features: Array) -> Array:
    """(p,) those of the (..., p) ``features`` without their gaps."""
    flat = features.reshape(math.prod(features.shape[:-1]), features.shape[-1])
    return np.asarray(np.nansum(flat, axis=0) / np.maximum((~np.isnan(flat)).sum(axis=0), 1))


def _with_gaps(inputs: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.where(values == _GAP, np.nan, values) for name, values in inputs.items()}


@dataclass(frozen=True)
class Encoding:
    """``reader`` has no weights. It checks the features, and keeps the record of training and any end value."""

    reader: Predictor
    categories: Categories
    means: dict[str, list[float]]
    """Those of each family's features, which fill its gaps for the end value."""

    @classmethod
    def of(cls, level: LowerLevel, features: Any, observed: Any, weights: Any) -> tuple[Encoding, Layout, Samples]:
        """From the training data. The layout's features have NaN for gaps."""
        tables = tables_by_family(features, level)
        categories = {name: found for name, pair in tables.items() if (found := _categories_of(*pair))}
        numbers = {name: _encoded(table, categories.get(name, {}), costs) for name, (table, costs) in tables.items()}
        layout, samples = read_history(level.costs, numbers.get("", numbers), observed, True, weights, level.families)
        means = {name: means_of(values).tolist() for name, values in cls.inputs(layout).items()}
        return cls(layout.predictor(np.zeros(layout.size)), categories, means), layout, samples

    @staticmethod
    def inputs(layout: Layout) -> dict[str, Array]:
        """The features of each family in the ``layout`` of training, with NaN for gaps."""
        return _with_gaps(layout.inputs())

    def categorical(self, family: str) -> list[int]:
        """The positions of the categories among that family's features."""
        labels = self.reader._feature_labels()[family].labels
        return [k for k, label in enumerate(labels) if str(label) in self.categories.get(family, ())]

    def decoded(self, family: str, features: Array) -> Array:
        """Those ``features`` of that ``family``, with the text of each category in place of its number."""
        labels, cells = self.reader._feature_labels()[family].labels, features
        for k in self.categorical(family):
            texts, cells = np.array([*self.categories[family][str(labels[k])], None]), cells.astype(object)
            cells[..., k] = texts[np.nan_to_num(features[..., k], nan=-1).astype(int)]
        return cells

    def without_gaps(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The features of each family, with its mean in each gap."""
        return {name: np.where(np.isnan(values), self.means[name], values) for name, values in inputs.items()}

    def trained(self, record: Record, end_value: Any) -> Encoding:
        """With the ``record`` of training, in which no category has a range to keep to, and the ``end_value``."""
        ranges = {
            name: [
                [low, high, varies and k not in (self.categorical(name) if name in self.categories else ())]
                for k, (low, high, varies) in enumerate(rows)
            ]
            for name, rows in record.ranges.items()
        }
        return replace(self, reader=replace(self.reader, _record=replace(record, ranges=ranges), _end_value=end_value))

    def read(self, features: Any) -> tuple[Table, dict[str, Array], Trust | None]:
        """As ``Predictor._read_each``, with NaN for gaps."""
        parts = self.reader._parts()
        features = by_name(self.reader._for_costs(features), parts)
        if "" in parts or not isinstance(features, Mapping):
            numbers = _encoded(features, self.categories.get("", {}), self.reader._costs)
        else:
            numbers = {
                name: _encoded(table, self.categories.get(name, {}), parts[name][0]._costs)
                for name, table in by_family(features, parts).items()
            }
        form, inputs, trust = self.reader._read_each(numbers)
        return form, _with_gaps(inputs), trust

    def end_value(self, features: Any) -> EndValue:
        """As ``Predictor.end_value``."""
        form, inputs, _ = self.read(features)
        return self.reader._end_value_for(features, form, self.without_gaps(inputs).values())
