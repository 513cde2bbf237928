"""Checked numbers with a row per sample, and the labels of their rows and columns."""

from __future__ import annotations

import datetime
import math
import numbers
import re
import sys
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import Marks, mark

Array = NDArray[Any]

LARGEST = 1e50
"""The largest size of a value in the user's data, so that sums of squares of features times costs stay finite."""


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Join ``items`` for a message, abridged past ``limit``."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row of ``cells``: its name to the left, and its figures to the right of their columns."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]) for name, *figures in cells]


def label_faults(missing: Sequence[Hashable], unknown: Sequence[Hashable]) -> str:
    """For a message, such as "lacks 'a' and has the unknown 'b'". Empty if there is no fault."""
    faults = {"lacks": missing, "has the unknown": unknown}
    return " and ".join(f"{words} {listing(map(repr, labels))}" for words, labels in faults.items() if labels)


def values_by_name(data: Mapping[Any, Any], names: Collection[str], what: str, remedy: str) -> dict[str, Any]:
    """``data`` in the order of ``names``, which must be exactly its keys."""
    if faults := label_faults([name for name in names if name not in data], [key for key in data if key not in names]):
        raise InputError(f"{what} {faults}. {remedy}")
    return {name: data[name] for name in names}


def plain_label(label: Hashable) -> Hashable:
    """Replace NumPy scalars, which pandas hands out, by Python's own."""
    if isinstance(label, tuple):
        return tuple(plain_label(item) for item in label)
    return label.item() if isinstance(label, np.generic) else label


def _loose(label: Hashable) -> str:
    """A tuple, or any text of it, without its brackets, quotes and spaces."""
    text = ",".join(map(str, label)) if isinstance(label, tuple) else str(label).strip("(){}[]")
    return ",".join(part.strip(" '\"") for part in text.split(","))


@dataclass(frozen=True)
class Columns:
    """The columns that a table must have. Each is found by its label, the label's text, or its name."""

    labels: tuple[Hashable, ...]
    names: tuple[str, ...]
    optional: frozenset[int] = frozenset()
    """The positions of columns that nothing depends on. A labelled table may leave them out, and they then hold 0."""
    sets: tuple[str, ...] = field(default=(), compare=False)
    """The names of the Pyomo sets that the labels come from, where they are known."""
    families: tuple[tuple[str, Any], ...] = field(default=(), compare=False, repr=False)
    """The name and the CostFamily of each Pyomo component among them, where a dict of tables may stand for a table."""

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

    @cached_property
    def _loose_positions(self) -> dict[str, int | None]:
        """The position of each tuple by its spellings as text, such as a,3 and a_3. None if a spelling fits two."""
        found: dict[str, int | None] = {}
        for i, label in enumerate(self.labels):
            for text in {_loose(label), "_".join(map(str, label))} if isinstance(label, tuple) else ():
                found[text] = None if text in found else i
        return found

    @cached_property
    def factors(self) -> tuple[Columns, ...]:
        """If the labels are tuples of one length, the values that occur in each place."""
        indices = [label for label in self.labels if isinstance(label, tuple)]
        if len(indices) < len(self) or len(set(map(len, indices))) != 1 or len(indices[0]) < 2:
            return ()
        sets = [(name,) for name in self.sets] if len(self.sets) == len(indices[0]) else [()] * len(indices[0])
        values = (Columns.of(dict.fromkeys(place)) for place in zip(*indices, strict=True))
        return tuple(Columns(part.labels, part.names, sets=name) for part, name in zip(values, sets, strict=True))

    @property
    def is_product(self) -> bool:
        """Whether the labels are the full product of their factors, in order."""
        whole = bool(self.factors) and math.prod(map(len, self.factors)) == len(self)
        return whole and tuple(product(*(factor.labels for factor in self.factors))) == self.labels

    def find(self, label: Hashable) -> int | None:
        """The position of ``label``, or None."""
        label = plain_label(label)
        position = self._positions.get(label, self._positions.get(str(label)))
        return self._loose_positions.get(_loose(label)) if position is None and self._loose_positions else position

    def permutation(self, found: Sequence[Hashable]) -> list[int] | None:
        """Where each column stands among ``found``, if those are the same labels in some order."""
        if len(found) != len(self):
            return None
        places = {self.find(label): place for place, label in enumerate(found)}
        return [places[i] for i in range(len(self))] if len(places) == len(self) and None not in places else None

    def order(self, found: Sequence[Hashable], what: str, *, allow_others: bool = False) -> list[int]:
        """For each column, where it stands among the labels ``found`` in the user's table; -1 if it is left out."""
        places: dict[int, int] = {}
        others = []
        for place, label in enumerate(found):
            position = self.find(label)
            if position is None:
                others.append(label)
            elif places.setdefault(position, place) != place:
                raise InputError(f"{what} has the column {label!r} twice. Keep one of them.")
        missing = [label for i, label in enumerate(self.labels) if i not in places and i not in self.optional]
        if missing or (others and not allow_others):
            raise InputError(
                f"The columns of {what} are matched by label, and it {label_faults(missing, others)}. Label them "
                f"{listing(map(repr, self.labels))}, or pass a plain array in that order."
            )
        return [places.get(i, -1) for i in range(len(self))]


@dataclass(frozen=True)
class Table:
    """Checked numbers with one row per sample, and what is needed to answer in the same form."""

    values: Array
    single: bool = False
    index: Any = None
    """The row labels: a pandas index where pandas came in, else an array of them, or None. A Series has its name."""
    dimension: Hashable = None
    """What the user calls the axis of the samples."""
    coordinates: tuple[Any, ...] = ()
    """Further labels of the rows: other coordinates in xarray, and the indexes of the tables aligned with this one."""
    columns: Columns | None = None
    """What the columns were matched to."""
    places: tuple[int, ...] | None = None
    """Where each column stood in the user's table, if its labels came in another order. -1 for one left out."""
    is_unlabelled: bool = False
    """Whether the columns were read by position from an array that this package did not make."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_pandas(self) -> bool:
        """Whether it came as a pandas object."""
        return self.index is not None and not isinstance(self.index, np.ndarray)

    @property
    def row_labels(self) -> tuple[Any, ...]:
        """Every sequence of labels that the rows have."""
        return () if self.single else (*([] if self.index is None else [self.index]), *self.coordinates)

    def in_users_order(self, values: Array) -> tuple[Array, Columns]:
        """(N, columns) ``values`` and their labels, with the columns that the user's table had, in its order."""
        assert self.columns is not None
        if self.places is None:
            return values, self.columns
        order = np.argsort(self.places)[self.places.count(-1) :]
        return values[:, order], Columns.of(self.columns.labels[i] for i in order)

    def as_array(self, values: Array, marks: Marks | None) -> Array:
        """(N, columns) ``values`` as an array, or as one vector, that remembers its labels."""
        return mark(values[0], marks) if self.single else mark(values, marks).name_rows(self.index)

    def answer(self, values: Array, columns: Columns | None = None) -> Any:
        """Return ``values``, (N,) or (N, columns), in the form in which this table came: vector, array or pandas."""
        if columns is None and (self.single or not self.is_pandas):
            return float(values[0]) if self.single else values
        if columns is None:
            return sys.modules["pandas"].Series(values, index=self.index)
        if not self.is_pandas:
            return self.as_array(values, Marks(columns.labels))
        pandas = sys.modules["pandas"]
        labels = pandas.Index(list(columns.labels))
        if self.single:
            return pandas.Series(values[0], index=labels, name=self.index[0])
        return pandas.DataFrame(values, index=self.index, columns=labels)


def is_instance(data: object, library: str, kind: str) -> bool:
    """Whether ``data`` is a ``kind`` of an optional ``library``, which is never imported here."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, getattr(module, kind))


def is_pandas(data: object, kind: str) -> bool:
    """Whether ``data`` is a pandas ``kind``."""
    return is_instance(data, "pandas", kind)


def _fits_a_float(cell: Any) -> bool:
    try:
        return isinstance(cell, numbers.Real | Decimal | np.bool_) and math.isfinite(cell)
    except (OverflowError, ValueError):
        return False


def cells_of(data: Any, what: str) -> Array:
    """``data`` as an array, which holds the user's own objects unless they are all numbers."""
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        cells = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    except ValueError as error:
        raise InputError(f"The rows of {what} differ in length. Give every sample every column.") from error
    if cells.dtype.kind in "mM":
        # As objects, NumPy's finest times would pass for whole numbers.
        return cells.astype(str).astype(object)
    return cells if cells.dtype.kind in "biuf" else np.asarray(data, dtype=object)


def numbers_of(data: Any, what: str, axes: Sequence[Sequence[Hashable] | None] = (), largest: float = LARGEST) -> Array:
    """``data`` as finite floats within ±``largest``. ``axes`` holds the labels by which a faulty cell is named."""
    cells = cells_of(data, what)

    def refuse(place: Sequence[int], cell: object) -> InputError:
        words = ("row", "column") if len(place) < 3 else ("row", "cost", *["feature"] * len(place))
        where = []
        for axis, position in enumerate(place):
            labels = axes[axis] if axis < len(axes) else None
            where.append(f"{words[axis]} {int(position) if labels is None else plain_label(labels[position])!r}")
        fault = "where a finite number is needed (no NaN, infinity or text). Correct or fill in the value"
        if _fits_a_float(cell):
            fault = f"which is too large to compute with: the limit is {largest:g}. Correct or rescale the value"
        name = ", ".join(where) or "the top level"
        if what.startswith("features") and isinstance(cell, datetime.date):
            return InputError(
                f"{what} holds the date {cell} at {name}. Make that column the index, and take features such as the "
                "weekday or the month from it."
            )
        column = cells[..., place[-1]].ravel() if len(place) > 1 else ()
        if (
            what.startswith("features")
            and len(column)
            and all(isinstance(x, str) and not re.search(r"^\W*\d|^\W*$", x) for x in column)
        ):
            return InputError(
                f"{what} holds the category {cell!r} at {name}. Encode that column as numbers, as pd.get_dummies does."
            )
        return InputError(f"{what} holds {plain_label(cell)!r} at {name}, {fault}, or drop that sample.")

    if cells.dtype == object:
        for place, cell in np.ndenumerate(cells):
            if not _fits_a_float(cell):
                raise refuse(place, cell)
    values = cells.astype(float)
    if not (usable := abs(values) <= largest).all():
        place = tuple(np.argwhere(~usable)[0])
        raise refuse(place, values[place])
    return values


def is_count(labels: Any) -> bool:
    """Whether ``labels`` are 0, 1, 2 and so on, which libraries make up where the user gave none."""
    return labels is not None and all(isinstance(a, numbers.Integral) and a == i for i, a in enumerate(labels))


def _first_difference(one: Table, other: Table) -> int | None:
    """The first row whose labels disagree."""
    if one.is_pandas and other.is_pandas:
        if one.index.equals(other.index):
            return None
        return next((i for i in range(len(one)) if one.index[i] != other.index[i]), 0)
    # A default index 0, 1, 2, ... does not contradict the dates or names that another library holds.
    for made_up, labels in ((one.index, other.index), (other.index, one.index)):
        if is_count(made_up) and not any(isinstance(label, numbers.Number) for label in labels):
            return None
    return next((i for i, (a, b) in enumerate(zip(one.index, other.index, strict=True)) if a != b), None)


def _check_forecast_order(name: str, forecast: Table, other_name: str, other: Table) -> None:
    """Refuse an unlabelled forecast beside a reordered table: scikit-learn's models predict in that table's order."""
    if not forecast.is_unlabelled or other.places is None or other.columns is None or forecast.columns != other.columns:
        return
    if -1 not in other.places:
        raise InputError(
            f"{name} has no column labels, and {other_name} has its columns in another order than the problem's, "
            f"{listing(other.columns.labels)}. It is ambiguous which of the two orders {name} follows. Label it, as in "
            "pd.DataFrame(predicted, columns=...), or put the table in the order of problem.costs before fitting."
        )


def align(tables: Mapping[str, Table]) -> Table:
    """Check that the tables describe the same samples; return the one whose form the answer takes.

    Of two tables with the same columns, the first is the forecast.
    """
    for earlier, later in combinations(tables.items(), 2):
        _check_forecast_order(*earlier, *later)
    # The answer takes the form of a table before that of a vector, and of pandas before other row labels.
    ranked = sorted(tables.items(), key=lambda item: (item[1].single, not item[1].is_pandas, item[1].index is None))
    for (name, first), (other_name, other) in combinations(ranked, 2):
        if len(other) != len(first):
            raise InputError(
                f"{name} has {len(first)} rows and {other_name} has {len(other)}: their shapes do not match. "
                "Give both one row per sample."
            )
        if other.index is not None and not other.single and (row := _first_difference(first, other)) is not None:
            raise InputError(
                f"The row indexes of {name} and {other_name} disagree: row {row} is {first.index[row]!r} in "
                f"one and {other.index[row]!r} in the other. Align them, for example with reindex()."
            )
    return replace(ranked[0][1], coordinates=tuple(labels for table in tables.values() for labels in table.row_labels))
