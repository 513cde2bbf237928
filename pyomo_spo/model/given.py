"""The values of given Params as users pass them, checked against the samples that they go with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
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
    if not isinstance(given, Mapping):
        raise InputError(f"given is a {type(given).__name__}. {form}")
    given = values_by_name(given, names, "given=", form)
    titled = {f"given[{param.name!r}]": param for param in params}
    tables = {what: read_table(given[param.name], param.columns, what) for what, param in titled.items()}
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
