"""``given=`` in the forms that scikit-learn slices with its folds: it does so only with what has a row per sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from typing import Any

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import collected
from pyomo_spo.data.dates import ordered_dates
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.model.given import GivenParam
from pyomo_spo.problem import Problem


def _sliceable_forms(params: Sequence[GivenParam]) -> str:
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


def by_param(problem: Problem, given: Any) -> Any:
    """``given`` as the mapping that a Problem takes."""
    params = problem._level.given
    if given is None or not params:
        return given
    if isinstance(given, Mapping):
        return {name: collected(values) for name, values in given.items()}
    names = [param.name for param in params]
    if isinstance(given, Sequence) and all(isinstance(row, Mapping) and set(row) == set(names) for row in given):
        return {name: [row[name] for row in given] for name in names}
    parts = {param.name: _columns_of(given, param) for param in params}
    if not (lacking := [name for name, part in parts.items() if part is None]):
        return parts
    if len(params) == 1:
        return {names[0]: given}
    raise InputError(f"given is a {type(given).__name__} that lacks {listing(lacking)}. {_sliceable_forms(params)}")


def dates_in_order(problem: Problem, samples: Samples, given: Any) -> list[Array]:
    """The ``ordered_dates`` among the labels of the samples, and of the tables in the checked mapping ``given``."""
    tables = [read_table(given[param.name], param.columns, "given") for param in problem._level.given]
    return ordered_dates([*samples.row_labels, *(labels for table in tables for labels in table.row_labels)])


@contextmanager
def explaining_folds(problem: Problem, given: Any, count: int) -> Iterator[None]:
    """Where ``given`` does not fit ``count`` samples, add to the refusal how a cross-validation brings that about."""
    try:
        yield
    except InputError as error:
        params, tables = problem._level.given, given.values() if isinstance(given, Mapping) else ()
        if not params or "given" not in str(error):
            raise
        if given is None:
            raise InputError(
                f"{error} A cross-validation hands it to the scorer only after "
                "sklearn.set_config(enable_metadata_routing=True)."
            ) from None
        if any(isinstance(table, Sized) and getattr(table, "ndim", 1) and len(table) > count for table in tables):
            raise InputError(
                f"{error} scikit-learn does not slice a dict with its folds. {_sliceable_forms(params)}"
            ) from None
        raise
