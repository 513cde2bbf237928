"""Reading the user's scenarios, their weights, and the risk."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import number
from pyomo_spo.data.axes import Axis
from pyomo_spo.data.containers import collected, labelled
from pyomo_spo.data.matching import Role, is_by_component, read_table, stem
from pyomo_spo.data.tables import Array, Columns, Table, align, cells_of, is_instance, is_pandas


def read_risk(risk: object) -> float:
    """The share of the best outcomes that do not count."""
    if isinstance(risk, Real) and float(risk) >= 1 and not isinstance(risk, bool):
        raise InputError(
            f"risk is {risk}, which leaves no outcome. Pass a share below 1, such as 0.95; for the worst scenario, "
            "a number just below 1."
        )
    return number("risk", risk, high=1.0, closed=True)


def _sample_level(data: Any) -> int | None:
    """In a pandas table with a row for each sample and scenario: the level of its index that has the samples."""
    if not (is_pandas(data, "DataFrame") or is_pandas(data, "Series")) or data.index.nlevels != 2:
        return None
    first, second = map(stem, data.index.names)
    if first == "sample" or second == "scenario":
        return 0
    return 1 if second == "sample" or first == "scenario" else None


def _has_three_axes(data: Any, columns: Columns) -> bool:
    """Whether ``data`` has scenarios for each of several samples. A grid over the costs' own sets is one sample's."""
    if _sample_level(data) is not None:
        return True
    first = data[0] if isinstance(data, list | tuple) and len(data) else None
    is_list = first is not None and not isinstance(first, Mapping)
    shape = (len(data), *cells_of(first, "scenarios").shape) if is_list else getattr(data, "shape", ())
    return len(shape) > 2 and not (columns.is_product and shape[1:] == tuple(map(len, columns.factors)))


def _samples_first(data: Any, columns: Columns) -> Any:
    """A DataArray with the dimension first that is least like the scenarios or the costs. Else ``data`` itself."""
    if not is_instance(data, "xarray", "DataArray"):
        return data
    roles = [Role(each, ("cost", *each.sets)) for each in (columns, *columns.factors)]

    def unlikeness(name: Any) -> tuple[bool, ...]:
        axis = Axis(data.indexes.get(name), name)
        is_cost = any(any(role.evidence(axis, data.sizes[name])[:2]) for role in roles)
        return stem(name) != "sample", stem(name) == "scenario" or is_cost

    return data.transpose(min(data.dims, key=unlikeness), ...)


def _rows(count: int, labels: Any) -> Table:
    """So many rows with these ``labels``, if there are any."""
    return Table(np.empty((count, 0)), index=None if labels is None else np.fromiter(labels, object, count))


def _by_sample(data: Any, columns: Columns) -> tuple[list[Any], Table] | None:
    """The scenarios of each sample, and the samples' labels. None if ``data`` is those of one."""
    families = dict(columns.families)
    is_long = isinstance(data, Mapping) and any(_sample_level(part) is not None for part in data.values())
    if not (is_long or (isinstance(data, Mapping) and is_by_component(data, columns))):
        if not _has_three_axes(data, columns):
            return None
        if (level := _sample_level(data)) is not None:
            index = data.index.unique(level)
            return [data.xs(label, level=level) for label in index], Table(np.empty((len(index), 0)), index=index)
        data = _samples_first(data, columns)
        labels = data.indexes.get(data.dims[0]) if is_instance(data, "xarray", "DataArray") else None
        return list(data), _rows(len(data), labels)
    own = {name: families[name].columns if name in families else columns for name in data}
    if not any(_has_three_axes(part, own[name]) for name, part in data.items()):
        return None
    # The scenarios of a scalar need no axis for its one entry.
    parts = {name: _by_sample(part, own[name]) or _of_a_scalar(part, own[name]) for name, part in data.items()}
    samples = align({f"scenarios[{name!r}]": rows for name, (_, rows) in parts.items()})
    return [{name: each[n] for name, (each, _) in parts.items()} for n in range(len(samples))], samples


def _of_a_scalar(data: Any, columns: Columns) -> tuple[list[Any], Table]:
    found = labelled(_samples_first(data, columns), "scenarios")
    if len(found.axes) != 2:
        raise InputError("The tables in scenarios differ in their samples. Give each (samples, scenarios, entries).")
    return list(found.cells), _rows(len(found.cells), found.axes[0].user_labels)


def _read_weights(weights: Any, samples: Table, tables: list[Table], columns: Columns) -> tuple[Array, Table]:
    """For each sample's scenarios in ``tables``; and ``samples``, with the weights' labels if it has none."""
    found, count = labelled(_samples_first(weights, columns), "weights"), len(tables[0])
    shares = found.numbers("weights")
    if shares.shape not in ((len(samples), count), (count,)):
        raise InputError(f"weights has shape {shares.shape}, for {count} scenarios. Pass one for each.")
    *of_samples, of_scenarios = found.axes
    for table in tables:
        rows = _rows(count, None if table.single else table.index)
        align({"scenarios": rows, "weights": _rows(count, of_scenarios.user_labels)})
    for axis in of_samples:
        samples = align({"scenarios": samples, "weights": _rows(len(samples), axis.user_labels)})
    if (shares < 0).any() or not shares.sum(axis=-1).all():
        raise InputError("weights must not be negative, or all 0. Pass the scenarios' probabilities.")
    return shares, samples


def read_scenarios(data: Any, weights: Any, columns: Columns) -> tuple[Table, Array, Array]:
    """The form of an answer, the (N, S, d) scenarios, and their (N, S) weights, which sum to 1 in each sample."""
    several = _by_sample(data := collected(data), columns)
    each, samples = several or ([data], _rows(1, None))
    if not several and len(columns) == 1 and isinstance(data, np.ndarray) and data.shape[1:] > (1,):
        raise InputError(
            f"scenarios has shape {data.shape}. Pass (scenarios, 1), or for several samples (samples, scenarios, 1)."
        )
    names = [f"scenarios[{n}]" for n in range(len(each))] if several else ["scenarios"]
    tables = [read_table(part, columns, name) for part, name in zip(each, names, strict=True)]
    if not tables or len({len(table) for table in tables}) > 1 or not len(tables[0]):
        raise InputError(
            "scenarios must hold the same number for each sample, and at least one. Pad with the weight 0."
        )
    values = np.array([table.values for table in tables])
    shares = np.ones(values.shape[:2])
    if weights is not None:
        shares, samples = _read_weights(weights, samples, tables, columns)
    form = Table(values[:, 0], not several, samples.index if several else [None] if tables[0].is_pandas else None)
    return form, values, np.broadcast_to(shares / shares.sum(axis=-1, keepdims=True), values.shape[:2])
