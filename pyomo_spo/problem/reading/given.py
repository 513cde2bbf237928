"""The values of given Params as users pass them, checked against the samples that they go with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from pyomo_spo.data.tables import Array, Columns, Table, align, is_pandas, listing, numbers_of, plain_label, read_table
from pyomo_spo.errors import InputError
from pyomo_spo.problem.reading.components import Address, Entry, columns_of


@dataclass(frozen=True)
class GivenParam:
    """The entries of one Param that change from sample to sample."""

    name: str
    columns: Columns
    addresses: tuple[Address, ...]

    @classmethod
    def of(cls, entries: list[Entry]) -> GivenParam:
        """Describe ``entries``, which belong to one Param."""
        return cls(entries[0].component.name, columns_of(entries), tuple(entry.address for entry in entries))

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The shape of the entries, if their indices are a full product of several sets, in order."""
        indices = [label for label in self.columns.labels if isinstance(label, tuple)]
        if len(indices) < len(self.columns) or len(set(map(len, indices))) > 1:
            return None
        axes = [dict.fromkeys(axis) for axis in zip(*indices, strict=True)]
        shape = tuple(map(len, axes))
        return shape if np.prod(shape, dtype=float) == len(indices) and list(product(*axes)) == indices else None

    def read(self, data: Any) -> Table:
        """``data`` as (N, entries)."""
        what = f"given[{self.name!r}]"
        labelled = isinstance(data, Mapping) or is_pandas(data, "DataFrame") or is_pandas(data, "Series")
        if not labelled and (grid := self.grid) is not None:
            data = numbers_of(data, what)
            if grid in (data.shape, data.shape[1:]):
                return Table(data.reshape(-1, len(self.columns)), single=data.shape == grid)
        return read_table(data, self.columns, what)


def sample_name(position: int, index: Any) -> str:
    """How a message names a sample."""
    label = "" if index is None else f", labelled {plain_label(index[position])!r}"
    return f"sample {position} (counted from 0{label})"


def refuse_given(given: Any) -> None:
    """Refuse values for a problem that has no given Params."""
    if given is not None and not (isinstance(given, Mapping) and not given):
        raise InputError(
            "given= holds values, but the problem has no given Params. Name them when making it, as in "
            "spo.Problem(m, cost=m.price, given=[m.demand])."
        )


def read_given(params: Sequence[GivenParam], given: Any, count: int, index: Any) -> Table:
    """The (count, entries) values of ``params``, for samples that have the pandas row ``index`` or None."""
    names = [param.name for param in params]
    form = f"Pass given={{{', '.join(f'{name!r}: values' for name in names)}}}, with a row of values per sample."
    if given is None:
        raise InputError(f"given= is missing: the problem needs each sample's {listing(names)}. {form}")
    if not isinstance(given, Mapping):
        raise InputError(f"given is a {type(given).__name__}. {form}")
    faults = [f"lacks {listing(missing)}" for missing in [[repr(n) for n in names if n not in given]] if missing]
    faults += [f"has the unknown {listing(other)}" for other in [[repr(n) for n in given if n not in names]] if other]
    if faults:
        raise InputError(f"given= {' and '.join(faults)}. {form}")
    tables = {f"given[{param.name!r}]": param.read(given[param.name]) for param in params}
    # The index of a single vector is its name, which says nothing about its row.
    own = Table(np.empty((count, 0)), index=index if is_pandas(index, "Index") else None)
    first = align({"the cost table": own, **tables})
    values: Array = np.hstack([table.values for table in tables.values()])
    return Table(values, index=None if first.single else first.index)
