"""``given=`` in the forms that scikit-learn slices with its folds: it does so only with what has a row per sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.dates import ordered_dates
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.model.given import by_param, sliceable_forms
from pyomo_spo.problem import Problem


def dates_in_order(problem: Problem, samples: Samples, given: Any) -> list[Array]:
    """The ``ordered_dates`` among the labels of the samples, and of the tables in ``given``."""
    params = problem._level.given
    parts = by_param(params, given) or {}
    tables = [read_table(parts[param.name], param.columns, "given") for param in params if param.name in parts]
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
                f"{error} scikit-learn does not slice a dict with its folds. {sliceable_forms(params)}"
            ) from None
        raise
