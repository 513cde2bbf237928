"""Features with categories and gaps, in any of their shapes, as numbers for trees."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.containers import by_name, collected
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import LARGEST, Array, Table, is_instance, is_pandas
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.predictors.record import Record

# The readers take only finite numbers, so a gap passes through them as this one.
_GAP = -LARGEST

Categories = dict[str, dict[str, list[str]]]
"""By family and then by column, the values of each feature that is a category. All are text."""


def _categories_of(table: Any) -> dict[str, list[str]]:
    if not is_pandas(table, "DataFrame"):
        return {}
    found = {}
    for label, column in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz", "timedelta"]).items():
        values = column.dropna().unique()
        if column.dtype == "category" or any(isinstance(value, str) for value in values):
            found[str(label)] = sorted(map(str, values))
    return found


def _encoded(table: Any, categories: Mapping[str, list[str]]) -> Any:
    """``table`` with a number for each category, and for each gap. A new category is a gap."""
    if is_pandas(table, "Series") and categories:
        return _encoded(table.to_frame().T, categories).iloc[0]
    if is_pandas(table, "DataFrame") or is_pandas(table, "Series"):
        table = table.astype(object)
        for label in (label for label in getattr(table, "columns", ()) if str(label) in categories):
            codes = {value: code for code, value in enumerate(categories[str(label)])}
            table[label] = table[label].map(lambda value, codes=codes: codes.get(str(value), _GAP))
        return table.where(table.notna(), _GAP).infer_objects()
    if isinstance(table, dict):
        return {
            label: _encoded(cell, {}) if str(label) not in categories else _code(cell, categories[str(label)])
            for label, cell in table.items()
        }
    if categories:
        raise InputError("The features held categories in training. Pass a DataFrame with those columns.")
    if isinstance(table, list):
        return [_encoded(row, {}) for row in table]
    if is_instance(table, "xarray", "DataArray") or is_instance(table, "xarray", "Dataset"):
        return table.fillna(_GAP)
    has_gaps = table is None or (
        np.asarray(table).dtype.kind == "f" and isinstance(table, np.ndarray | float) and np.isnan(table).any()
    )
    return np.nan_to_num(np.asarray(table, dtype=float), nan=_GAP, posinf=np.inf, neginf=-np.inf) if has_gaps else table


def _code(value: Any, values: list[str]) -> float:
    return float(values.index(str(value))) if str(value) in values else _GAP


def _with_gaps(inputs: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.where(values == _GAP, np.nan, values) for name, values in inputs.items()}


@dataclass(frozen=True)
class Encoding:
    """``reader`` has no weights. It checks the features, and keeps the record of training and any end value."""

    reader: Predictor
    categories: Categories

    @classmethod
    def of(cls, level: LowerLevel, features: Any, observed: Any, weights: Any) -> tuple[Encoding, Layout, Samples]:
        """From the training data. The layout's features have NaN for gaps."""
        features = by_name(collected(features), level.families)
        is_split = isinstance(features, Mapping) and set(features) <= set(level.families)
        tables = features if is_split else {"": features}
        categories = {name: found for name, table in tables.items() if (found := _categories_of(table))}
        numbers = {name: _encoded(table, categories.get(name, {})) for name, table in tables.items()}
        layout, samples = read_history(
            level.costs, numbers if is_split else numbers[""], observed, True, weights, level.families
        )
        return cls(layout.predictor(np.zeros(layout.size)), categories), layout, samples

    @staticmethod
    def inputs(layout: Layout) -> dict[str, Array]:
        """The features of each family in the ``layout`` of training, with NaN for gaps."""
        return _with_gaps(layout.inputs())

    def categorical(self, family: str) -> list[int]:
        """The positions of the categories among that family's features."""
        labels = self.reader._feature_labels()[family].labels
        return [k for k, label in enumerate(labels) if str(label) in self.categories.get(family, ())]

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
            numbers = _encoded(features, self.categories.get("", {}))
        else:
            numbers = {name: _encoded(table, self.categories.get(name, {})) for name, table in features.items()}
        form, inputs, trust = self.reader._read_each(numbers)
        return form, _with_gaps(inputs), trust

    def end_value(self, features: Any) -> EndValue:
        """As ``Predictor.end_value``. A gap counts as 0."""
        form, inputs, _ = self.read(features)
        return self.reader._end_value_for(features, form, [np.nan_to_num(values) for values in inputs.values()])
