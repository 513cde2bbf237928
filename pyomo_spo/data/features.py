"""Reading features, (N, p) or (N, d, p), for training and for predicting."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.axes import Axis, Labelled
from pyomo_spo.data.containers import labelled
from pyomo_spo.data.matching import (
    Role,
    as_column,
    as_row,
    as_table,
    gather,
    locate,
    lost_labels,
    match_table,
    select,
    stem,
)
from pyomo_spo.data.tables import Columns, Table, is_count, is_pandas, numbers_of

CUBE_LEVELS = ["cost", "feature"]
"""The names of the column levels by which a DataFrame stands for (N, d, p) features."""

FROM_LONG = "pyomo_spo.from_long"
"""The key in ``attrs`` that marks features from a long table where no feature differed between the costs."""

_WHAT, _NAMES = "features", ("feature",)


def _has_cost_level(labels: Any, costs: Columns) -> bool:
    """Whether the levels of the pandas index ``labels`` hold, in any order, the features and the costs."""
    names = [stem(name) for name in labels.names]
    if any(sorted(names) == sorted(map(stem, ["feature", *others])) for others in (["cost"], costs.sets) if others):
        return True
    if len(names) < 3 or names.count("feature") != 1 or len(costs.factors) != len(names) - 1 or not len(labels):
        return False
    first = labels.droplevel(names.index("feature"))[0]
    return any(costs.find(entry) is not None for entry in permutations(first))


def is_plain_frame(data: Any, costs: Columns) -> bool:
    """Whether ``data`` is a pandas DataFrame with one set of features for each sample."""
    return is_pandas(data, "DataFrame") and not _has_cost_level(data.columns, costs)


def _feature_level(labels: Any) -> int:
    return [stem(name) for name in labels.names].index("feature")


def feature_of_each_column(frame: Any, costs: Columns) -> Any:
    """The labels of a DataFrame's columns, without their costs if they have any."""
    labels = frame.columns
    return labels.get_level_values(_feature_level(labels)) if _has_cost_level(labels, costs) else labels


def check_sizes(frame: Any) -> None:
    """Refuse a number that is too large, in a DataFrame whose text and gaps are for the user's regressor to judge."""
    numbers = frame.select_dtypes("floating")
    cells = np.nan_to_num(numbers.to_numpy(float, na_value=np.nan), posinf=0.0, neginf=0.0)
    numbers_of(cells, _WHAT, (numbers.index, numbers.columns))


def _read_features(data: Any, costs: Columns, only: Columns | None = None) -> Labelled:
    """``data``. A MultiIndex over costs and features is split into an axis for each."""
    labels = data.columns if is_pandas(data, "DataFrame") else data.index if is_pandas(data, "Series") else None
    if labels is None or not _has_cost_level(labels, costs):
        return labelled(data, _WHAT, only)
    level = _feature_level(labels)
    entries = labels.droplevel(level)
    pairs = Axis(list(zip(entries, labels.get_level_values(level), strict=True)))
    found = labelled(data, _WHAT).ending_in(pairs).split(_WHAT)
    # The costs keep the names of their levels, which are read as those of the observed costs are.
    axes = Axis(entries.unique(), "cost"), replace(found.axes[-1], name="feature")
    return replace(found, axes=(*found.axes[:-2], *axes)) if found.cells.ndim > data.ndim else found


def _samples_first(found: Labelled, observed: Table) -> Labelled:
    """``found`` with the dimension first that is most like the rows of ``observed``."""
    first = found.axes[0].labels
    first_is_text = first is not None and all(isinstance(label, str) for label in first)

    def likeness(i: int) -> tuple[bool, ...]:
        axis = found.axes[i]
        same_length = found.cells.shape[i] == len(observed)
        labels = None if is_count(axis.labels) else axis.labels
        same_labels = labels is not None and observed.index is not None and set(labels) == set(observed.index)
        is_default_name = str(axis.name).startswith("dim_")
        same_name = axis.name in (observed.dimension, "sample") and (same_length or not is_default_name)
        return axis.name not in CUBE_LEVELS, same_labels, same_name, same_length and first_is_text

    best = max(range(len(found.axes)), key=likeness)
    return found.transpose([best, *(i for i in range(len(found.axes)) if i != best)])


def _by_cost(found: Labelled, costs: Columns, features: Columns | None) -> Labelled | None:
    """``found`` as ([samples], costs, features), with the costs in order."""
    what = "features.T (under shared weights, each row is a cost)" if len(found.axes) == 2 else _WHAT
    _check_every_cost(found, costs)
    matched = gather(found, replace(costs, optional=frozenset()), what, inner=Role(features, _NAMES))
    if matched is None:
        return None
    count = len(matched.axes)
    return matched.transpose([*range(count - 2), count - 1, count - 2])


def _check_every_cost(found: Labelled, costs: Columns) -> None:
    for axis in found.axes:
        absent = set(range(len(costs))) - set(map(costs.find, () if axis.labels is None else axis.labels))
        if absent and absent <= costs.optional:
            raise InputError(
                f"features lacks the cost {costs.names[min(absent)]}, and shared weights need every entry, even "
                "one that the objective never uses. List only the entries that you have in cost=."
            )


def training_features(data: Any, costs: Columns, observed: Table) -> tuple[Table, Columns | None]:
    """The features of the samples of ``observed``, and their labels if they have any."""
    if is_pandas(data, "Series"):
        data = data.to_frame()
    found = _read_features(data, costs)
    shape = found.cells.shape or found.numbers(_WHAT).shape
    if found.source == "xarray" and len(shape) > 1:
        found = _samples_first(found, observed)
    if len(shape) == 1 and found.axes[0].keyed:
        found = as_row(found)
    elif len(shape) == 1:
        found = as_column(found)
    elif len(shape) > 2 and isinstance(data, Mapping) and not found.source:
        raise InputError(
            "features maps names to whole tables. For families, key them by the Pyomo names of the cost components. "
            "Otherwise pass one table: for shared weights an array of shape (samples, costs, features), an xarray "
            "Dataset, or what spo.from_long returns."
        )
    elif len(shape) != 2:
        matched = _by_cost(found, costs, None)
        if matched is None or len(matched.axes) != 3:
            raise InputError(
                f"features has shape {shape}, but the problem has {len(costs)} costs. Pass (samples, {len(costs)}, "
                "features) where each cost has features of its own, or (samples, features)."
            )
        found = matched
    axis = found.axes[-1]
    if axis.user_labels is None or lost_labels(axis):
        return as_table(found, _WHAT), None
    labels = Columns.of(axis.labels)
    labels.order(list(axis.labels), _WHAT)  # This refuses a label that repeats.
    return as_table(found, _WHAT), labels


def plain_features(data: Any, features: Columns | None, count: int) -> Table:
    """(N, p) features for a predictor with ``count`` weights for each cost."""
    found = labelled(data, _WHAT, features)
    if features is not None:
        return match_table(found, features, _WHAT, allow_others=True)
    if found.axes and not found.axes[-1].keyed:
        # Without labels to match, features count by position. Only a mapping's keys have no order to go by.
        found = locate(found, [Role(None, _NAMES)], _WHAT)[0]
        found = replace(found.ending_in(Axis()), source=found.source if found.axes[1:] else "")
    return match_table(found, Columns.of(range(count)), _WHAT)


def shared_features(data: Any, costs: Columns, features: Columns | None, count: int) -> tuple[Table, Trust | None]:
    """(N, d, p) features for ``count`` shared weights, and how far labels put the costs in order."""
    if (is_pandas(data, "Series") or is_plain_frame(data, costs)) and FROM_LONG in data.attrs:
        # In these rows of a long table, no feature happened to differ between the costs.
        table = plain_features(data, features, count)
        return replace(table, values=np.repeat(table.values[:, None], len(costs), axis=1)), Trust.FIRM
    found = _read_features(data, costs, features)
    matched = _by_cost(found, costs, features)
    if matched is not None:
        if features is None and not matched.axes[-1].keyed:
            matched = matched.ending_in(Axis())
        matched = select(matched, features or Columns.of(range(count)), _WHAT, allow_others=features is not None)
    if matched is None:
        raise InputError(
            f"features has shape {found.cells.shape}, but this predictor takes {count} features for each of "
            f"{len(costs)} costs. Pass an array of shape (samples, {len(costs)}, {count})."
        )
    axis = matched.axes[-2]
    return as_table(matched, _WHAT, single=len(matched.axes) == 2), None if axis.labels is None else axis.trust
