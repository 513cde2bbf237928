"""The values of given Params as users pass them, checked against the samples that they go with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import by_name, collected
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.tables import Array, Columns, Table, align, listing, plain_label, values_by_name
from pyomo_spo.model.components import Address, Entry, columns_of
from pyomo_spo.model.template import Template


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


def sample_name(position: int, index: Any) -> str:
    """How a message names a sample."""
    label = "" if index is None else f", labelled {plain_label(index[position])!r}"
    return f"sample {position} (counted from 0{label})"


def sliceable_forms(params: Sequence[GivenParam]) -> str:
    """For a message: the forms of ``given=`` that have a row for each sample."""
    record = ", ".join(f"{param.name!r}: ..." for param in params)
    table = f"the table of {params[0].name} itself" if len(params) == 1 else "one DataFrame with all their columns"
    return f"Pass {table}, or a list with one {{{record}}} for each sample."


def _columns_of(table: Any, param: GivenParam) -> Any:
    """The part of a data frame that stands under the name of ``param``, or under those of its entries; or None."""
    if not hasattr(table, "columns"):
        return None
    if param.name in table:
        return table[param.name]
    return table[list(param.columns.names)] if all(name in table for name in param.columns.names) else None


def by_param(params: Sequence[GivenParam], given: Any) -> Any:
    """``given`` in any of its forms, as a mapping by the names of ``params``."""
    if given is None or not params:
        return given
    if isinstance(given := by_name(collected(given), [param.name for param in params]), Mapping):
        return {name: collected(values) for name, values in given.items()}
    names = [param.name for param in params]
    if isinstance(given, Sequence) and all(isinstance(row, Mapping) and set(row) == set(names) for row in given):
        return {name: [row[name] for row in given] for name in names}
    parts = {param.name: _columns_of(given, param) for param in params}
    if not (lacking := [name for name, part in parts.items() if part is None]):
        return parts
    if len(params) == 1:
        return {names[0]: given}
    raise InputError(f"given is a {type(given).__name__} that lacks {listing(lacking)}. {sliceable_forms(params)}")


def read_given(params: Sequence[GivenParam], given: Any, count: int, index: Any) -> Table | None:
    """The (count, entries) values of ``params``, for samples with the row labels ``index``. None without ``params``."""
    if not params:
        if given is None or (isinstance(given, Mapping) and not given):
            return None
        raise InputError(
            "given= holds values, but the problem has no given Params. Name them when making it, as in "
            "spo.Problem(m, cost=m.price, given=[m.demand])."
        )
    names = [param.name for param in params]
    form = f"Pass given={{{', '.join(f'{name!r}: values' for name in names)}}}, with a row of values per sample."
    if given is None:
        raise InputError(f"given= is missing: the problem needs each sample's {listing(names)}. {form}")
    given = values_by_name(by_param(params, given), names, "given=", form)
    titled = {f"given[{param.name!r}]": param for param in params}
    tables = {what: read_table(given[param.name], param.columns, what) for what, param in titled.items()}
    for what, table in tables.items():
        if count == 1 < len(table):
            raise InputError(
                f"{what} has {len(table)} rows, but there is one sample. Pass one row per sample: it holds in each of "
                "that sample's scenarios too."
            )
        if count != 1 and len(table) == 1 and (table.single or table.index is None):
            # It holds for every sample.
            tables[what] = Table(table.values.repeat(count, axis=0))
    # The index of a single vector is its name, which says nothing about its row.
    samples = Table(np.empty((count, 0)), index=None if isinstance(index, list) else index)
    first = align({"the cost table": samples, **tables})
    values: Array = np.hstack([table.values for table in tables.values()])
    return Table(values, index=None if first.single else first.index)


def check_defined(params: Sequence[GivenParam], template: Template, numbers: Array, index: Any) -> None:
    """Refuse the first sample whose ``numbers`` (N, formulas), which follow from its given values, are not finite."""
    for sample, k in np.argwhere(~np.isfinite(numbers)):
        names = [name for param in params for name in param.columns.names]
        used = listing(names[entry] for entry in sorted(list(template.formulas)[k].entries()))
        raise InputError(
            f"The given values of {sample_name(sample, index)} make an expression of {used} undefined: it "
            f"comes to {numbers[sample, k]}. Correct them, or drop that sample."
        )
