"""Reading the user's scenarios and their weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import collected
from pyomo_spo.data.matching import is_by_component, read_table
from pyomo_spo.data.tables import Array, Columns, Table, align, is_pandas, numbers_of


def _has_three_axes(data: Any, columns: Columns) -> bool:
    """Whether ``data`` has scenarios for each of several samples. A grid over the costs' own sets is one sample's."""
    first = data[0] if isinstance(data, list | tuple) and len(data) else None
    shape = (
        (len(data), *np.shape(first))
        if first is not None and not isinstance(first, Mapping)
        else getattr(data, "shape", ())
    )
    return len(shape) > 2 and not (columns.is_product and shape[1:] == tuple(map(len, columns.factors)))


def read_scenarios(data: Any, weights: Any, columns: Columns) -> tuple[Table, Array, Array]:
    """The form of an answer, the (N, S, d) scenarios, and their (N, S) weights, which sum to 1 in each sample."""
    data, families = collected(data), dict(columns.families)
    each = [data]
    if isinstance(data, Mapping) and is_by_component(data, columns):
        if several := [
            len(part)
            for name, part in data.items()
            if name in families and _has_three_axes(part, families[name].columns)
        ]:
            if any(len(part) != several[0] for part in data.values()):
                raise InputError(
                    "The tables in scenarios differ in their samples. Give each (samples, scenarios, entries)."
                )
            each = [{name: part[n] for name, part in data.items()} for n in range(several[0])]
    elif _has_three_axes(data, columns):
        each = list(data)
    tables, is_one = [read_table(part, columns, "scenarios") for part in each], each and each[0] is data
    if not tables or len({len(table) for table in tables}) > 1 or not len(tables[0]):
        raise InputError(
            "scenarios must hold the same number for each sample, and at least one. Pad with the weight 0."
        )
    values = np.array([table.values for table in tables])
    shares = np.ones(values.shape[:2]) if weights is None else numbers_of(weights, "weights")
    if shares.shape not in (values.shape[:2], values.shape[1:2]):
        raise InputError(f"weights has shape {shares.shape}, for {values.shape[1]} scenarios. Pass one for each.")
    if is_one and is_pandas(weights, "Series"):
        align({"scenarios": replace(tables[0], columns=None), "weights": Table(shares, index=weights.index)})
    if (shares < 0).any() or not shares.sum(axis=-1).all():
        raise InputError("weights must not be negative, or all 0. Pass the scenarios' probabilities.")
    form = Table(values[:, 0], bool(is_one), [None] if is_one and tables[0].is_pandas else None)
    return form, values, np.broadcast_to(shares / shares.sum(axis=-1, keepdims=True), values.shape[:2])
