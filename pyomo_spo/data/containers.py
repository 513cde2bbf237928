"""Reading any container of the user's data into cells and labels, without importing an optional library."""

from __future__ import annotations

import sys
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import MarkedArray, Trust
from pyomo_spo.data.axes import Axis, Labelled, stack
from pyomo_spo.data.tables import Columns, cells_of, is_count, is_instance, is_pandas, listing


def _is_batch(data: object) -> bool:
    """Whether ``data`` is an Arrow record batch, which narwhals cannot read."""
    return is_instance(data, "pyarrow", "RecordBatch")


def _narwhals(data: Any) -> Any:
    """``data`` as a frame or a series of narwhals, or else as it is."""
    plain = isinstance(data, np.ndarray | list | tuple | Mapping | float | int) or _is_batch(data)
    return data if plain else nw.from_native(data, pass_through=True, allow_series=True)


def has_text_or_gaps(data: Any) -> bool:
    """Whether ``data`` is a data frame, of any library, that holds more than numbers and flags."""
    if not isinstance(frame := _narwhals(data), nw.DataFrame):
        return False
    is_text = any(kind in (nw.String, nw.Categorical, nw.Enum) for kind in frame.schema.values())
    return is_text or any(column.null_count() for column in frame.iter_columns())


def _is_pair(data: Any) -> bool:
    """Whether ``data`` is two DataFrames with the same rows and other columns, or one and None."""
    if not (type(data) is tuple and len(data) == 2 and is_pandas(data[0], "DataFrame")):
        return False
    first, second = data
    return second is None or (
        is_pandas(second, "DataFrame") and first.index.equals(second.index) and set(first) != set(second)
    )


def collected(data: Any) -> Any:
    """``data`` in a form that can be read twice: an iterator as a list, and a lazy frame computed.

    What ``from_long`` returns for rows without costs stands for its features.
    """
    if _is_pair(data) and data[1] is None:
        return data[0]
    if isinstance(data, Iterator):
        return list(data)
    frame = data if is_pandas(data, "DataFrame") else _narwhals(data)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else data


def by_name(data: Any, names: Collection[str]) -> Any:
    """A dict of the tables that ``pd.concat`` has joined under some of ``names``, along either axis. Else ``data``."""
    for axis, labels in reversed(
        list(enumerate(data.axes if is_pandas(data, "DataFrame") or is_pandas(data, "Series") else ()))
    ):
        if (
            labels.nlevels > 1
            and len(labels)
            and "feature" not in labels.names[1:2]
            and set(labels.get_level_values(0)) <= set(names)
        ):
            parts = {name: data.xs(name, axis=axis, level=0) for name in labels.unique(0)}
            is_stacked = axis == 0 and data.ndim == 2
            return {name: part.dropna(axis=1, how="all") for name, part in parts.items()} if is_stacked else parts
    return data


def _wanted(labels: Sequence[Hashable], only: Columns | None) -> list[int]:
    """The places of the columns to read. If none is among ``only``, these may lie along another axis."""
    places = [] if only is None else [i for i, label in enumerate(labels) if only.find(label) is not None]
    return places or list(range(len(labels)))


def _column_of(series: Any) -> Any:
    return series.to_numpy() if series.dtype.is_numeric() else series.to_list()


def _fields(data: Any) -> list[tuple[Hashable, Any]] | None:
    """The (label, content) pairs of anything that names its parts, or None."""
    if isinstance(data, np.ndarray | np.void):
        return None if data.dtype.names is None else [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, nw.DataFrame):
        return [(name, _column_of(data.get_column(name))) for name in data.columns]
    if _is_batch(data):
        return list(data.to_pydict().items())
    if hasattr(data, "_fields"):
        return list(zip(data._fields, data, strict=True))
    if hasattr(data, "extract_values"):  # A Pyomo Param or Var.
        return list(data.extract_values().items())
    if isinstance(data, Mapping | Sequence) and hasattr(data, "keys") and not hasattr(data, "toarray"):
        return [(key, data[key]) for key in data.keys()]  # noqa: SIM118 (a database row iterates over its values)
    return None


def _may_have_labels(items: Sequence[Any]) -> bool:
    """False where ``items`` holds nothing but numbers and plain arrays, in however many lists."""
    kinds = set(map(type, items))
    if kinds and kinds <= {list, tuple}:
        return _may_have_labels(list(chain.from_iterable(items)))
    if kinds == {np.ndarray}:
        return any(item.dtype.names for item in items)
    return not all(issubclass(kind, int | float | str | np.number | np.bool_ | None) for kind in kinds)


def _unlabelled(data: Any, what: str) -> Labelled:
    cells = cells_of(data, what)
    return Labelled(cells, (Axis(),) * cells.ndim)


def _are_made_up(names: Sequence[Hashable]) -> bool:
    """Whether ``names`` are those that polars gives to columns without any."""
    return list(names) == [f"column_{i}" for i in range(len(names))]


def _series_name(item: Any) -> Hashable:
    """The name of a DataArray, or of a series of another library than pandas."""
    item = _narwhals(item)
    has_name = isinstance(item, nw.Series) or is_instance(item, "xarray", "DataArray")
    return item.name if has_name and item.name != "" else None


def _from_items(items: Sequence[Any], what: str, only: Columns | None) -> Labelled:
    """A list whose items are rows."""
    if not _may_have_labels(items):
        return _unlabelled(items, what)
    parts = [labelled(item, what, only) for item in items]
    for i, (item, part) in enumerate(zip(items, parts, strict=True)):
        if is_pandas(item, "Series") and is_pandas(item.index, "RangeIndex") and is_count(item.index):
            parts[i] = replace(part, axes=(Axis(item.index, trust=Trust.SOFT),))
    whole = stack(parts, range(len(parts)), what)
    if whole.axes[1:] and whole.axes[-1].labels is not None and any(p.axes[-1].labels is None for p in parts):
        raise InputError(f"Some rows of {what} have labels and some have none. Label all of them, or none.")
    titles = [None if part.source == "pandas" else _series_name(item) for item, part in zip(items, parts, strict=True)]
    for names in (titles, [part.name for part in parts]):
        # Series that all bear one name are named after what they hold.
        if all(name is not None for name in names) and len(set(names)) > 1 and not _are_made_up(names):
            return replace(whole, axes=(Axis(names), *whole.axes[1:]))
    return whole


def _from_fields(data: Any, fields: list[tuple[Hashable, Any]], what: str, only: Columns | None) -> Labelled:
    """A mapping, a record or a frame: each field is a column."""
    # itertuples() and to_records() put the row labels in a first field of this name.
    field = "Index" if isinstance(data, tuple) else "index" if isinstance(data, np.recarray) else None
    rows = None
    if field and len(fields) > 1 and fields[0][0] == field and (only is None or only.find(field) is None):
        (_, rows), *fields = fields
    made_up = _are_made_up([label for label, _ in fields])
    fields = [fields[i] for i in _wanted([label for label, _ in fields], only)]
    labels, contents = [label for label, _ in fields], [content for _, content in fields]
    if _may_have_labels(contents):
        # As in pandas, so that the order of the fields does not decide that of the rows.
        whole = stack([labelled(content, what) for content in contents], labels, what, sort=True)
    else:
        whole = _unlabelled(contents, what)
    trust = Trust.SOFT if made_up and isinstance(data, nw.DataFrame) else Trust.FIRM
    nested = len(whole.axes) > 1 and isinstance(data, Mapping | tuple) and not is_instance(data, "xarray", "Dataset")
    axes = [Axis(labels, trust=trust, keyed=isinstance(data, Mapping), nested=nested), *whole.axes[1:]]
    if rows is not None and len(axes) > 1:
        axes[1], rows = Axis(list(rows)), None
    return Labelled(np.moveaxis(whole.cells, 0, -1), (*axes[1:], axes[0]), whole.source, rows)


def _from_xarray(array: Any, what: str) -> Labelled:
    axes = []
    for name in array.dims:
        along = [coordinate for coordinate in array.coords.values() if coordinate.dims == (name,)]
        labels = array.indexes.get(name, along[0].to_index() if len(along) == 1 else None)
        axes.append(Axis(labels, name, coordinates=tuple(coordinate.to_index() for coordinate in along)))
    # A slice keeps the coordinate at which it was taken.
    taken = [point.expand_dims("at").to_index()[0] for point in array.coords.values() if not point.dims]
    return Labelled(cells_of(array.to_numpy(), what), tuple(axes), "xarray", taken[0] if len(taken) == 1 else None)


def labelled(data: Any, what: str, only: Columns | None = None) -> Labelled:
    """The cells and labels of ``data``. Columns that are not among ``only`` may hold anything."""
    if _is_pair(data):
        raise InputError(
            f"{what} is the pair that from_long returns. Unpack it, as in features, observed = from_long()."
        )
    if isinstance(data, MarkedArray) and data.ndim:
        marks, found = data.marks, _unlabelled(data, what)
        if marks is not None and marks.trust is Trust.MIXED:
            raise InputError(
                f"{what} combines arrays that have the labels {listing(marks.labels)} in different orders. NumPy "
                "pairs columns by position, so it mixed them up. Put the arrays in one order first, or combine "
                "DataFrames: pd.DataFrame(predicted, columns=predictor.costs)."
            )
        found = replace(found, axes=(Axis(data.rows), found.axes[1])) if data.ndim == 2 else found
        return found if marks is None else found.ending_in(Axis(marks.labels, trust=marks.trust))
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        return _unlabelled(data, what)
    if is_pandas(data, "DataFrame"):
        data = data if only is None else data.iloc[:, _wanted(data.columns, only)]
        axes = (Axis(data.index, data.index.name), Axis(data.columns, data.columns.name))
        return Labelled(cells_of(data, what), axes, "pandas")
    if is_pandas(data, "Series"):
        return Labelled(cells_of(data, what), (Axis(data.index, data.index.name),), "pandas", data.name)
    if is_instance(data, "xarray", "Dataset") and data.data_vars:
        names = list(data.data_vars)
        (whole,) = sys.modules["xarray"].broadcast(data[[names[i] for i in _wanted(names, only)]])
        found = _from_fields(whole, list(whole.items()), what, None)
        return found.ending_in(replace(found.axes[-1], name="feature"))
    if is_instance(data, "xarray", "DataArray"):
        return _from_xarray(data, what)
    if isinstance(data := _narwhals(collected(data)), nw.Series):
        data = _column_of(data)
    if (fields := _fields(data)) is not None:
        return _from_fields(data, fields, what, only)
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _from_items(data, what, only)
    return _unlabelled(data, what)


def as_pandas(table: Any, user: str) -> Any:
    """A table of named columns of any type, as a pandas DataFrame. The function ``user`` needs that library."""
    if is_pandas(table, "DataFrame"):
        return table
    if is_instance(table, "xarray", "Dataset"):
        return table.to_dataframe().reset_index()
    try:
        import pandas
    except ImportError as error:
        raise InputError(f"{user} needs pandas. Install that library with: pip install pandas") from error
    table = _narwhals(collected(table))
    if (fields := _fields(table)) is None and isinstance(table, list):
        rows = [_fields(row) for row in table]
        if None not in rows:
            return pandas.DataFrame([dict(row or ()) for row in rows])
    lengths = {len(c) if isinstance(c, Sized) and not isinstance(c, str) else None for _, c in fields or ()}
    if fields is None or len(lengths) != 1 or None in lengths:
        raise InputError(
            f"{user} needs a table with named columns of one length, and has a {type(table).__name__}. Pass a "
            "DataFrame, a list of records or a dict of columns. Read a file with pandas first."
        )
    return pandas.DataFrame(dict(fields))
