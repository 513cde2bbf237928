"""Converting long tables, which have one row per sample and cost entry, to features and observed costs."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import as_pandas
from pyomo_spo.data.features import CUBE_LEVELS, FROM_LONG
from pyomo_spo.data.tables import Array, listing, numbers_of, plain_label


def _column_names(table: Any, keyword: str, named: Any) -> list[Hashable]:
    names = list(named) if isinstance(named, list) or (isinstance(named, tuple) and named not in table) else [named]
    for name in names:
        if (count := list(table.columns).count(name)) != 1:
            fault = "does not have" if not count else "has more than once"
            raise InputError(f"{keyword}= names the column {name!r}, which the table {fault}: {listing(table, 20)}.")
    return names


def _factorize(table: Any, names: list[Hashable]) -> tuple[Array, Any]:
    """Each row's number among the distinct keys, and those keys, in the order of their first rows."""
    for name in names:
        if (missing := table[name].isna()).any():
            row = plain_label(table.index[missing.to_numpy().argmax()])
            raise InputError(f"The column {name!r} has no value at row {row!r}. Fill it in, or drop that row.")
    keys = table.set_index(names).index
    codes, distinct = keys.factorize()
    return codes, distinct.set_names(names)


def _pivot(table: Any, sample: Any, index: Any, columns: list[Hashable], drop: bool) -> tuple[Array, Any, Any]:
    """The (samples, entries, columns) values of the complete samples, and the labels of those and of the entries."""
    sample_of, samples = _factorize(table, _column_names(table, "sample", sample))
    entry_of, entries = _factorize(table, _column_names(table, "index", index))
    repeats = sys.modules["pandas"].Index(sample_of * len(entries) + entry_of).duplicated()
    if drop:
        # A day on which the clocks go back has an hour twice, or one that other days lack.
        is_rare = 2 * np.bincount(entry_of[~repeats]) < len(samples)
        too_long = np.isin(sample_of, sample_of[repeats | is_rare[entry_of]])
        if 0 < 2 * len(set(sample_of[too_long])) < len(samples) + 1 and not too_long.all():
            return _pivot(table[~too_long], sample, index, columns, drop)
    if repeats.any():
        row = int(repeats.argmax())
        raise InputError(
            f"Row {plain_label(table.index[row])!r} repeats the entry {plain_label(entries[entry_of[row]])!r} of "
            f"sample {plain_label(samples[sample_of[row]])!r}. Drop the duplicates, or add a column to sample= or "
            "index=. For a day on which the clocks go back, pass incomplete='drop', or average the two rows."
        )
    usable = ~table[columns].isna().any(axis=1).to_numpy() if drop else np.ones(len(table), dtype=bool)
    cube = np.full((len(samples), len(entries), len(columns)), np.nan)
    values = numbers_of(table.loc[usable, columns].to_numpy(dtype=object), "The table", (table.index[usable], columns))
    cube[sample_of[usable], entry_of[usable]] = values
    present = np.zeros(cube.shape[:2], dtype=bool)
    present[sample_of[usable], entry_of[usable]] = True
    complete = present.all(axis=1)
    if not (complete.any() if drop else complete.all()):
        first = int(complete.argmin())
        raise InputError(
            f"The sample {plain_label(samples[first])!r} lacks the entries "
            f"{listing(map(plain_label, entries[~present[first]]))}, and {int((~complete).sum())} of {len(samples)} "
            "samples are incomplete. Add the rows" + (", as none is left." if drop else ", or pass incomplete='drop'.")
        )
    return cube[complete], samples[complete], entries


def from_long(
    table: Any,
    *,
    sample: Any,
    index: Any,
    features: Any,
    cost: Hashable | None = None,
    incomplete: str = "raise",
    shared: bool | None = None,
) -> tuple[Any, Any]:
    """Turn a long table into the pandas ``(features, observed)`` that every call takes.

    Parameters
    ----------
    table : a data frame of any library, or records
        One row per sample and cost entry, in any order.
    sample, index : column, or list of columns
        What tells the samples apart, and what holds the index of the cost entry. Samples keep the order of their
        first rows.
    features : list of columns
    cost : column, optional
        Leave it out for rows whose costs are not known yet; ``observed`` is then None.
    incomplete : "raise" or "drop"
        What to do about a sample that lacks a row or a value, or has a row too many, as when the clocks change.
    shared : bool, optional
        Whether each entry has features of its own, under shared weights. By default they do if they differ within
        any sample; otherwise the sample has one set of features, and each entry its own weights. A predictor
        with shared weights takes either form.

    Examples
    --------
    >>> import pandas as pd, pyomo_spo as spo
    >>> rows = pd.DataFrame({"day": [1, 1, 2, 2], "hour": [0, 1, 1, 0], "wind": [3, 3, 5, 5], "price": [7, 8, 9, 6]})
    >>> features, observed = spo.from_long(rows, sample="day", index="hour", features=["wind"], cost="price")
    >>> observed.to_numpy()
    array([[7., 8.],
           [6., 9.]])
    """
    table = as_pandas(table, "from_long")
    if not len(table):
        raise InputError("from_long needs a table with at least one row. Check the file or the filter.")
    for name in table.index.names:
        if name is not None and name not in table.columns:
            table = table.assign(**{str(name): table.index.get_level_values(name)})
    drop = options.one_of("incomplete", incomplete, ("raise", "drop")) == "drop"
    inputs = _column_names(table, "features", features)
    columns = inputs + ([] if cost is None else _column_names(table, "cost", [cost]))
    if len(set(columns)) < len(columns):
        raise InputError(
            f"A column is named twice among the features and the cost: {listing(columns)}. Name each once."
        )
    cube, samples, entries = _pivot(table, sample, index, columns, drop)
    pandas = sys.modules["pandas"]
    by_entry = cube[..., : len(inputs)]
    differ = (by_entry != by_entry[:, :1]).any(axis=(0, 1))
    if shared is False and differ.any():
        raise InputError(f"{inputs[differ.argmax()]!r} differs within a sample. Leave it out, or pass shared=True.")
    observed = None if cost is None else pandas.DataFrame(cube[..., -1], index=samples, columns=entries)
    if shared or differ.any():
        if entries.nlevels == 1:
            levels = pandas.MultiIndex.from_tuples(list(product(entries, inputs)), names=CUBE_LEVELS)
        else:
            labels = [(*entry, name) for entry, name in product(entries, inputs)]
            levels = pandas.MultiIndex.from_tuples(labels, names=[*entries.names, "feature"])
        return pandas.DataFrame(by_entry.reshape(len(samples), -1), index=samples, columns=levels), observed
    wide = pandas.DataFrame(by_entry[:, 0], index=samples, columns=inputs)
    wide.attrs[FROM_LONG] = True
    return wide, observed
