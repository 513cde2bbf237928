"""Reading the user's arrays, lists, mappings and pandas objects: checked once, and matched by column label."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyomo_spo.errors import InputError

Array = NDArray[Any]

CUBE_LEVELS = ["cost", "feature"]
"""The names of the column levels by which a DataFrame stands for (N, d, p) features."""


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Join ``items`` for a message, abridged past ``limit``."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def plain_label(label: Hashable) -> Hashable:
    """Replace NumPy scalars, which pandas hands out, by Python's own."""
    if isinstance(label, tuple):
        return tuple(plain_label(item) for item in label)
    return label.item() if isinstance(label, np.generic) else label


@dataclass(frozen=True)
class Columns:
    """The columns that a table must have. Each is found by its label, the label's text, or its name."""

    labels: tuple[Hashable, ...]
    names: tuple[str, ...]
    optional: frozenset[int] = frozenset()
    """The positions of columns that nothing depends on. A labelled table may leave them out, and they then hold 0."""

    @classmethod
    def of(cls, labels: Iterable[Hashable]) -> Columns:
        """Columns that have no other name than their label."""
        plain = tuple(plain_label(label) for label in labels)
        return cls(plain, tuple(str(label) for label in plain))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        spellings = (self.names, [str(label) for label in self.labels], self.labels)
        return {label: i for spelling in spellings for i, label in enumerate(spelling)}

    def find(self, label: Hashable) -> int | None:
        """The position of ``label``, or None."""
        label = plain_label(label)
        return self._positions.get(label, self._positions.get(str(label)))

    def order(self, found: Sequence[Hashable], what: str, *, allow_others: bool = False) -> list[int]:
        """For each column, where it stands among the labels ``found`` in the user's table; -1 if it is left out."""
        places: dict[int, int] = {}
        others = []
        for place, label in enumerate(found):
            position = self.find(label)
            if position is None:
                others.append(repr(label))
            elif places.setdefault(position, place) != place:
                raise InputError(f"{what} has the column {label!r} twice. Keep one of them.")
        missing = [repr(label) for i, label in enumerate(self.labels) if i not in places and i not in self.optional]
        if missing or (others and not allow_others):
            faults = [f"lacks {listing(missing)}"] * bool(missing)
            faults += [f"has the unknown {listing(others)}"] * bool(others)
            raise InputError(
                f"The columns of {what} are matched by label, and it {' and '.join(faults)}. Label them "
                f"{listing(map(repr, self.labels))}, or pass a plain array in that order."
            )
        return [places.get(i, -1) for i in range(len(self))]


@dataclass(frozen=True)
class Table:
    """Checked numbers with one row per sample, and what is needed to answer in the same form."""

    values: Array
    single: bool = False
    index: Any = None
    """The pandas row index, where pandas came in."""

    def __len__(self) -> int:
        return len(self.values)

    def answer(self, values: Array, columns: Columns | None = None) -> Any:
        """Return ``values``, (N,) or (N, columns), in the form in which this table came: vector, array or pandas."""
        if self.single and columns is None:
            return float(values[0])
        if self.index is None:
            return values[0] if self.single else values
        pandas = sys.modules["pandas"]
        if columns is None:
            return pandas.Series(values, index=self.index)
        labels = pandas.Index(list(columns.labels))
        if self.single:
            return pandas.Series(values[0], index=labels, name=self.index[0])
        return pandas.DataFrame(values, index=self.index, columns=labels)


def is_pandas(data: object, kind: str) -> bool:
    """Whether ``data`` is a pandas ``kind``. pandas is optional, so it is never imported here."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, getattr(pandas, kind))


def _fits_a_float(cell: Any) -> bool:
    try:
        return isinstance(cell, numbers.Real | Decimal | np.bool_) and math.isfinite(cell)
    except (OverflowError, ValueError):
        return False


def numbers_of(data: Any, what: str, axes: Sequence[Sequence[Hashable] | None] = ()) -> Array:
    """``data`` as finite floats. ``axes`` holds the labels by which a faulty cell is named."""
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        cells = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    except ValueError as error:
        raise InputError(f"The rows of {what} differ in length. Give every sample every column.") from error

    def refuse(place: Sequence[int], cell: object) -> InputError:
        words = ("row", "column") if len(place) < 3 else ("row", "cost", *["feature"] * len(place))
        where = []
        for axis, position in enumerate(place):
            labels = axes[axis] if axis < len(axes) else None
            where.append(f"{words[axis]} {int(position) if labels is None else plain_label(labels[position])!r}")
        return InputError(
            f"{what} holds {plain_label(cell)!r} at {', '.join(where) or 'the top level'}, where a finite "
            "number is needed (no NaN, infinity or text). Correct or fill in the value, or drop that sample."
        )

    if cells.dtype.kind not in "biuf":
        cells = np.asarray(data, dtype=object)
        for place, cell in np.ndenumerate(cells):
            if not _fits_a_float(cell):
                raise refuse(place, cell)
    values = cells.astype(float)
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0])
        raise refuse(place, values[place])
    return values


def _with_zero_columns(values: Array, present: Array) -> Array:
    """``values`` with columns of zeros wherever ``present`` is false."""
    if present.all():
        return values
    whole = np.zeros((*values.shape[:-1], len(present)))
    whole[..., present] = values
    return whole


def is_cube(data: object) -> bool:
    """Whether ``data`` is a DataFrame that stands for (N, d, p) features."""
    return is_pandas(data, "DataFrame") and list(data.columns.names) == CUBE_LEVELS  # type: ignore[attr-defined]


def read_cube(data: Any, costs: Columns, features: Columns | None) -> tuple[Table, Columns]:
    """Read (N, d, p) features from a DataFrame with (cost, feature) columns, and return the features' labels too."""
    entries, names = (list(dict.fromkeys(pair[level] for pair in data.columns)) for level in (0, 1))
    features = Columns.of(names) if features is None else features
    cost_order = costs.order(entries, "features")
    if -1 in cost_order:
        raise InputError(
            f"features lacks the cost {costs.names[cost_order.index(-1)]}, and shared weights need every entry, even "
            "one that the objective never uses. List only the entries that you have in cost=."
        )
    feature_order = features.order(names, "features", allow_others=True)
    pairs = Columns.of((entries[i], names[j]) for i in cost_order for j in feature_order)
    flat = read_table(data, pairs, "features", allow_others=True)
    return Table(flat.values.reshape(len(flat), len(costs), len(features)), index=flat.index), features


def read_table(data: Any, columns: Columns, what: str, *, allow_others: bool = False) -> Table:
    """Read one vector, or a table with a row per sample, as (N, columns)."""
    if is_pandas(data, "DataFrame"):
        order = np.array(columns.order(list(data.columns), what, allow_others=allow_others), dtype=int)
        chosen = data.iloc[:, order[order >= 0]]
        return Table(
            _with_zero_columns(numbers_of(chosen, what, (data.index, chosen.columns)), order >= 0), index=data.index
        )
    series = is_pandas(data, "Series")
    if series and len(columns) == 1 and not (len(data) == 1 and columns.find(data.index[0]) == 0):
        return Table(numbers_of(data, what, (data.index,))[:, None], index=data.index)
    if series or isinstance(data, Mapping):
        items = list(data.items())
        places = columns.order([label for label, _ in items], what, allow_others=allow_others)
        present, order = np.array(places) >= 0, np.array([place for place in places if place >= 0], dtype=int)
        values = numbers_of([[items[place][1] for place in order]], what, (None, [items[place][0] for place in order]))
        if values.ndim == 2:
            return Table(_with_zero_columns(values, present), single=True, index=[data.name] if series else None)
        return Table(_with_zero_columns(values[0].T, present))
    values = numbers_of(data, what)
    if values.ndim < 2 and values.size == len(columns):
        return Table(values.reshape(1, -1), single=True)
    if values.ndim == 1 and len(columns) == 1:
        return Table(values[:, None])
    if values.ndim != 2 or values.shape[1] != len(columns):
        raise InputError(
            f"{what} has shape {values.shape}, but {len(columns)} columns are needed: "
            f"{listing(columns.names)}. Pass an array of shape (samples, {len(columns)})."
        )
    return Table(values)


def align(tables: Mapping[str, Table]) -> Table:
    """Check that the tables describe the same samples; return the one whose form the answer takes."""
    (name, first), *others = sorted(tables.items(), key=lambda item: (item[1].single, item[1].index is None))
    for other_name, other in others:
        if len(other) != len(first):
            raise InputError(
                f"{name} has {len(first)} rows and {other_name} has {len(other)}: their shapes do not match. "
                "Give both one row per sample."
            )
        if other.index is not None and not other.single and not first.index.equals(other.index):
            row = next((i for i in range(len(first)) if first.index[i] != other.index[i]), 0)
            raise InputError(
                f"The row indexes of {name} and {other_name} disagree: row {row} is {first.index[row]!r} in "
                f"one and {other.index[row]!r} in the other. Align them, for example with reindex()."
            )
    return first
