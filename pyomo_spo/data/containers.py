"""Whatever holds the user's data, as cells with the labels of each axis. No optional library is imported here."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np

from pyomo_spo.data.arrays import MarkedArray, Trust
from pyomo_spo.data.tables import Array, Columns, cells_of, is_count, is_pandas, listing, numbers_of, plain_label
from pyomo_spo.errors import InputError

# The levels of an index are split into axes only if at least this share of their combinations occurs.
_DENSITY = 0.01


@dataclass(frozen=True)
class Axis:
    """One direction of the user's data."""

    labels: Any = None
    """A sequence or a pandas index. None where only position tells the entries apart."""
    name: Hashable = None
    trust: Trust = Trust.FIRM
    keyed: bool = False
    """Whether the labels are a mapping's keys, whose order says nothing."""

    @property
    def own_labels(self) -> Any:
        """The labels, if the user gave them."""
        return self.labels if self.trust is Trust.FIRM else None


@dataclass(frozen=True)
class Labelled:
    """Cells that are not yet checked to be numbers, and an Axis for each of their dimensions."""

    cells: Array
    axes: tuple[Axis, ...]
    source: str = ""
    """The library, if that is pandas, which is answered in kind, or xarray, whose axes come in no fixed order."""
    name: Hashable = None
    """The row label of a single vector."""

    def transpose(self, order: Sequence[int]) -> Labelled:
        """The same data with its axes in ``order``."""
        return replace(self, cells=self.cells.transpose(order), axes=tuple(self.axes[i] for i in order))

    def numbers(self, what: str) -> Array:
        """The cells as finite floats. A faulty one is named by its labels."""
        return numbers_of(self.cells, what, [axis.labels for axis in self.axes])

    def split(self, what: str) -> Labelled:
        """With an axis for each level of the last one, if that is labelled by tuples. Absent cells hold NaN."""
        labels = self.axes[-1].own_labels
        depths = {len(label) if isinstance(label, tuple) else 0 for label in (() if labels is None else labels)}
        if len(depths) != 1 or 0 in depths:
            return self
        levels = [_numbered(level) for level in zip(*labels, strict=True)]
        shape = tuple(map(len, levels))
        if len(labels) < _DENSITY * math.prod(shape):
            return self
        if len(_numbered(labels)) < len(labels):
            twice = Counter(labels).most_common(1)[0][0]
            raise InputError(f"{what} has the entry {plain_label(twice)!r} twice. Keep one of them.")
        places: Any = (..., *([level[label[i]] for label in labels] for i, level in enumerate(levels)))
        cells = np.full(self.cells.shape[:-1] + shape, np.nan, dtype=np.result_type(self.cells, float))
        cells[places] = self.cells
        names = getattr(labels, "names", [None] * len(levels))
        axes = (Axis(list(level), name) for level, name in zip(levels, names, strict=True))
        return replace(self, cells=cells, axes=(*self.axes[:-1], *axes))


def _numbered(labels: Any) -> dict[Hashable, int]:
    """The distinct labels, each with its number in the order of appearance."""
    return {label: i for i, label in enumerate(dict.fromkeys(labels))}


def _is_xarray(data: object, kind: str) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, getattr(xarray, kind))


def _narwhals(data: Any) -> Any:
    """``data`` as a frame or a series of narwhals, or else as it is."""
    plain = isinstance(data, np.ndarray | list | tuple | Mapping | float | int)
    return data if plain else nw.from_native(data, pass_through=True, allow_series=True)


def collected(data: Any) -> Any:
    """``data`` in a form that can be read twice: an iterator as a list, and a lazy frame computed."""
    if isinstance(data, Iterator):
        return list(data)
    frame = _narwhals(data)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else data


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
    if hasattr(data, "to_pydict"):  # An Arrow record batch, which narwhals does not know.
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


def _common_axis(axes: list[Axis], names: Sequence[Any], what: str) -> Axis:
    """The axis by which the parts ``names`` are aligned: that of the first one with labels."""
    labelled = [axis for axis in axes if axis.labels is not None]
    firm = [axis for axis in labelled if axis.trust is Trust.FIRM]
    if not firm and (len(labelled) < len(axes) or any(set(a.labels) != set(axes[0].labels) for a in labelled)):
        return Axis(name=axes[0].name)
    first = firm[0] if firm else max(labelled, key=lambda axis: axis.trust is not Trust.SOFT)
    if len(labelled) < len(axes) and any(list(axis.labels) != list(first.labels) for axis in labelled):
        bare = next(name for name, axis in zip(names, axes, strict=True) if axis.labels is None)
        raise InputError(f"{what}[{bare!r}] has no labels, and those of the other parts differ. Label every part.")
    return first


def _aligned(part: Labelled, axes: Sequence[Axis], what: str) -> Array:
    """The cells of ``part``, in the order of the labels of ``axes``."""
    cells = part.cells
    for number, (own, common) in enumerate(zip(part.axes, axes, strict=True)):
        if own.labels is None or common.labels is None or (mine := list(own.labels)) == list(common.labels):
            continue
        places = _numbered(mine)
        lacking, extra = [label for label in common.labels if label not in places], set(places) - set(common.labels)
        if lacking or extra or not len(places) == len(mine) == len(common.labels):
            fault = f"lacks {listing(map(repr, lacking))}" if lacking else f"also has {listing(map(repr, extra))}"
            raise InputError(
                f"The parts are aligned by label, and {what} {fault if lacking or extra else 'repeats a label'}, "
                "unlike the first. Give every part the same labels, once each."
            )
        cells = cells.take([places[label] for label in common.labels], axis=number)
    return cells


def _stack(parts: list[Labelled], names: Sequence[Any], what: str) -> Labelled:
    """``parts`` along a new first axis, aligned by their labels."""
    if len({len(part.axes) for part in parts}) > 1:
        raise InputError(f"The rows of {what} differ in length. Give every sample every column.")
    dimensions = [axis.name for axis in parts[0].axes]
    for i, part in enumerate(parts):
        own = [axis.name for axis in part.axes]
        if part.source == "xarray" and set(own) == set(dimensions):
            parts[i] = part.transpose([own.index(name) for name in dimensions])
    axes = [_common_axis(list(same), names, what) for same in zip(*(part.axes for part in parts), strict=True)]
    cells = [_aligned(part, axes, f"{what}[{name!r}]") for name, part in zip(names, parts, strict=True)]
    if len({part.shape for part in cells}) > 1:
        raise InputError(f"The rows of {what} differ in length. Give every sample every column.")
    return Labelled(np.stack(cells), (Axis(), *axes), "xarray" if parts[0].source == "xarray" else "")


def _from_items(items: Sequence[Any], what: str, only: Columns | None) -> Labelled:
    """A list whose items are rows."""
    if not _may_have_labels(items):
        return _unlabelled(items, what)
    parts = [labelled(item, what, only) for item in items]
    for i, (item, part) in enumerate(zip(items, parts, strict=True)):
        if is_pandas(item, "Series") and is_pandas(item.index, "RangeIndex") and is_count(item.index):
            parts[i] = replace(part, axes=(Axis(item.index, trust=Trust.SOFT),))
    whole = _stack(parts, range(len(parts)), what)
    if whole.axes[1:] and whole.axes[-1].labels is not None and any(p.axes[-1].labels is None for p in parts):
        raise InputError(f"Some rows of {what} have labels and some have none. Label all of them, or none.")
    names = [part.name for part in parts]
    # Series that all bear one name are named after what they hold.
    named = all(name is not None for name in names) and len(set(names)) > 1
    return replace(whole, axes=(Axis(names if named else None), *whole.axes[1:]))


def _from_fields(data: Any, fields: list[tuple[Hashable, Any]], what: str, only: Columns | None) -> Labelled:
    """A mapping, a record or a frame: each field is a column."""
    rows, field = None, "Index" if isinstance(data, tuple) else "index" if isinstance(data, np.recarray) else None
    # Where itertuples() and to_records() put the row labels.
    if field and len(fields) > 1 and fields[0][0] == field and (only is None or only.find(field) is None):
        (_, rows), *fields = fields
    made_up = [label for label, _ in fields] == [f"column_{i}" for i in range(len(fields))]
    fields = [fields[i] for i in _wanted([label for label, _ in fields], only)]
    labels, contents = [label for label, _ in fields], [content for _, content in fields]
    if _may_have_labels(contents):
        whole = _stack([labelled(content, what) for content in contents], labels, what)
    else:
        whole = _unlabelled(contents, what)
    trust = Trust.SOFT if made_up and isinstance(data, nw.DataFrame) else Trust.FIRM
    axes = [Axis(labels, trust=trust, keyed=isinstance(data, Mapping)), *whole.axes[1:]]
    if rows is not None and len(axes) > 1:
        axes[1], rows = Axis(list(rows)), None
    return Labelled(np.moveaxis(whole.cells, 0, -1), (*axes[1:], axes[0]), whole.source, rows)


def _from_xarray(array: Any, what: str) -> Labelled:
    axes = []
    for name in array.dims:
        along = [coordinate for coordinate in array.coords.values() if coordinate.dims == (name,)]
        labels = array.indexes.get(name, along[0].to_index() if len(along) == 1 else None)
        axes.append(Axis(labels, name))
    return Labelled(cells_of(array.to_numpy(), what), tuple(axes), "xarray")


def labelled(data: Any, what: str, only: Columns | None = None) -> Labelled:
    """Take ``data`` apart. Columns that are not among ``only`` need not be read, and may hold anything."""
    if is_pandas(data, "DataFrame"):
        data = data if only is None else data.iloc[:, _wanted(data.columns, only)]
        axes = (Axis(data.index, data.index.name), Axis(data.columns, data.columns.name))
        return Labelled(cells_of(data, what), axes, "pandas")
    if is_pandas(data, "Series"):
        return Labelled(cells_of(data, what), (Axis(data.index, data.index.name),), "pandas", data.name)
    if _is_xarray(data, "Dataset") and data.data_vars:
        names = list(data.data_vars)
        array = data[[names[i] for i in _wanted(names, only)]].to_array("feature").transpose(..., "feature")
        return _from_xarray(array, what)
    if _is_xarray(data, "DataArray"):
        return _from_xarray(data, what)
    if isinstance(data, MarkedArray) and (marks := data.marks) is not None:
        return Labelled(np.asarray(data), (*[Axis()] * (data.ndim - 1), Axis(marks.labels, trust=marks.trust)))
    data = collected(data)
    if isinstance(data := _narwhals(data), nw.Series):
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
    if _is_xarray(table, "Dataset"):
        return table.to_dataframe().reset_index()
    try:
        import pandas
    except ImportError as error:
        raise InputError(f"{user} returns pandas tables. Install that library with: pip install pandas") from error
    table = _narwhals(collected(table))
    if (fields := _fields(table)) is None and isinstance(table, list):
        rows = [_fields(row) for row in table]
        if None not in rows:
            return pandas.DataFrame([dict(row or ()) for row in rows])
    if fields is None or any(np.ndim(content) != 1 for _, content in fields) or len({len(c) for _, c in fields}) > 1:
        raise InputError(
            f"{user} needs a table with named columns of one length, and has a {type(table).__name__}. Pass a "
            "DataFrame, a list of records or a dict of columns. Read a file with pandas first."
        )
    return pandas.DataFrame(dict(fields))
