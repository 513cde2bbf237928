"""What the tables of ``spo.compare`` and ``spo.backtest`` share: rows by name, and figures by column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import listing

T = TypeVar("T")


@dataclass(frozen=True, repr=False, eq=False)
class NamedRows(Versioned, Mapping[Any, T]):
    """A mapping from the name of each ``_NOUN`` to its row."""

    _NOUN: ClassVar[str]

    _rows: dict[Any, T]

    def __getitem__(self, name: Any) -> T:
        if name not in self._rows:
            raise KeyError(f"There is no {self._NOUN} {name!r}. Choose one of {', '.join(map(repr, self))}.")
        return self._rows[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def figure(row: Any, column: str, columns: Sequence[str]) -> Any:
    """The attribute ``column`` of ``row``, which must be one of ``columns``."""
    if column not in columns:
        raise KeyError(f"There is no column {column!r}. Choose one of {listing(columns)}.")
    return getattr(row, column)
