"""Features that come as a table for each family of costs. A *family* is the costs of one Pyomo component."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import by_name, labelled
from pyomo_spo.data.tables import Array, Columns, is_instance, values_by_name


class CostFamily(NamedTuple):
    """The ``columns`` of a family, labelled by their index, and their ``positions`` among all costs."""

    columns: Columns
    positions: Array


def family_members(costs: Columns) -> Array:
    """(families, d) flags on the entries of each."""
    return np.array([np.isin(np.arange(len(costs)), family.positions) for _, family in costs.families])


def _is_mapping(features: Any) -> bool:
    """A Dataset of xarray and a sparse matrix of SciPy can be mappings too, but each is one table."""
    whole = is_instance(features, "xarray", "Dataset") or hasattr(features, "toarray")
    return isinstance(features, Mapping) and not whole


def are_families(features: Any, names: Collection[str]) -> bool:
    """Whether ``features`` is meant as a table for each of ``names``, and not as a dict of columns."""
    features = by_name(features, names)
    if not (_is_mapping(features) and (set(features) <= set(names) or len(features) == len(names))):
        return False
    if len(names) > 1 and set(features) == set(names):
        return True
    shapes = {labelled(table, "features").cells.shape for table in features.values()}
    return any(len(shape) > 1 for shape in shapes) and (set(features) <= set(names) or len(shapes) > 1)


def by_family(features: Any, names: Collection[str]) -> dict[str, Any]:
    """The table of each of ``names``, in their order."""
    form = f"Pass features={{{', '.join(f'{name!r}: table' for name in names)}}}, a table for each family of costs."
    if not _is_mapping(features := by_name(features, names)):
        raise InputError(f"features is a {type(features).__name__}. {form}")
    return values_by_name(features, names, "features", form)


@contextmanager
def naming(family: str) -> Iterator[None]:
    """Prefix the message of an InputError with the name of the ``family``."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"In the family {family!r}: {error}") from error
