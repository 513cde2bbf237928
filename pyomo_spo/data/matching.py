"""Finding the wanted columns in the user's data: by label wherever it has labels, and else by position."""

from __future__ import annotations

import numbers
import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import MarkedArray, Trust
from pyomo_spo.data.axes import Axis, Labelled
from pyomo_spo.data.containers import by_name, labelled
from pyomo_spo.data.tables import Array, Columns, Table, align, is_count, is_pandas, listing, values_by_name

Evidence = tuple[int, int, int]
"""How many axes are recognised by their name, by labels that are text, and by labels that are whole numbers."""
Places = tuple[int, ...]
"""For each role, the position of the axis that plays it."""


def stem(name: Hashable) -> str:
    """A name without its case and its plural. Single letters mean too many things to be matched loosely."""
    return str(name).casefold().removesuffix("s") if len(str(name)) > 1 else str(name)


@dataclass(frozen=True)
class Role:
    """An axis that is looked for, such as that of the costs: its ``columns``, if known, and its possible ``names``."""

    columns: Columns | None
    names: tuple[str, ...]

    def fits(self, axis: Axis) -> bool:
        """Whether the labels of ``axis`` are just these columns."""
        if self.columns is None or axis.labels is None or len(axis.labels) > len(self.columns):
            return False
        enough = len(axis.labels) >= len(self.columns) - len(self.columns.optional)
        return enough and axis.name != "sample" and all(self.columns.find(label) is not None for label in axis.labels)

    def evidence(self, axis: Axis, length: int) -> Evidence:
        """The signs that ``axis``, which has this ``length``, is the one that is looked for."""
        named = axis.name is not None and stem(axis.name) in map(stem, self.names)
        if axis.name == "sample":
            return 0 if named else -1, 0, 0
        if self.columns is None:
            return named, 0, 0
        if axis.labels is None or length > 2 * len(self.columns):
            return named and length == len(self.columns), 0, 0
        known = [self.columns.labels[i] for i in map(self.columns.find, axis.labels) if i is not None]
        text = not all(isinstance(label, numbers.Number) for label in known)
        return named and bool(known), text, not text and self.fits(axis)


def _choose_by_numbers(found: Labelled, best: Places, default: Places, what: str) -> Places:
    """Choose between two orders of the axes, where only labels that stand for whole numbers favour ``best``.

    Samples and features are often numbered as the costs are, so these are weak grounds for a swap.
    """
    moved, displaced = next((found.axes[i], found.axes[j]) for i, j in zip(best, default, strict=True) if i != j)
    if displaced.labels is None and moved.labels is not None and all(isinstance(a, str) for a in moved.labels):
        # No library numbers its rows in text, so such labels are the user's names for the columns.
        return best
    same_shape = [found.cells.shape[i] for i in best] == [found.cells.shape[i] for i in default]
    if found.source != "xarray" or (same_shape and is_count(moved.labels)):
        return default
    if same_shape:
        raise InputError(
            f"The dimension {moved.name!r} of {what} is numbered as the columns are, but another stands in their "
            "place. Call the dimensions 'sample', 'cost' and 'feature', or give coordinates to all of them."
        )
    return best


def locate(found: Labelled, roles: Sequence[Role], what: str) -> tuple[Labelled, Evidence]:
    """``found`` with the axes of ``roles`` last. An axis is moved only if its name or its labels call for that."""
    count, shape = len(found.axes), found.cells.shape
    if count == 1 or all(axis.user_labels is None and axis.name is None for axis in found.axes):
        return found, (0, 0, 0)
    table = [list(map(role.evidence, found.axes, shape)) for role in roles]

    def evidence(places: Places) -> Any:
        return tuple(map(sum, zip(*(row[i] for row, i in zip(table, places, strict=True)), strict=True)))

    def fits(places: Places) -> bool:
        return all(role.columns is None or role.fits(found.axes[i]) for role, i in zip(roles, places, strict=True))

    orders = sorted(permutations(range(count), len(roles)), key=lambda places: places[::-1], reverse=True)
    usual = orders[0]
    best = max(orders, key=evidence)
    if best != usual and fits(usual):
        best = max(filter(fits, orders), key=evidence)
    known = sum(role.columns is not None for role in roles)
    same_axes = (places for places in orders if {*places} == {*usual} and places[known:] == usual[known:])
    default = max(same_axes, key=lambda places: (evidence(places), fits(places)))
    if best != default and evidence(best)[:2] == evidence(default)[:2]:
        best = _choose_by_numbers(found, best, default, what)
    return found.transpose([*(i for i in range(count) if i not in best), *best]), evidence(best)


def _by_level_name(labels: Any, columns: Columns) -> list[Hashable]:
    """``labels``, with their levels in the order of the Pyomo sets if they are named after those."""
    names, sets = [stem(name) for name in getattr(labels, "names", ())], [stem(name) for name in columns.sets]
    if len(set(sets)) == len(sets) > 1 and sorted(names) == sorted(sets):
        return list(labels.reorder_levels([names.index(name) for name in sets]))
    return list(labels)


def _order(axis: Axis, columns: Columns, what: str, allow_others: bool) -> list[int] | None:
    """Where each of ``columns`` stands along ``axis``, with -1 for one left out; None to go by position."""
    if axis.labels is None:
        return None
    if axis.trust is Trust.FIRM:
        try:
            return columns.order(_by_level_name(axis.labels, columns), what, allow_others=allow_others)
        except InputError as error:
            if not lost_labels(axis):
                raise
            raise InputError(
                f"{error} Fields such as _1 stand for labels that a named tuple cannot hold: pass the DataFrame "
                "itself, or its to_dict('records')."
            ) from None
    order = columns.permutation(axis.labels)
    if order is None or order == sorted(order) or axis.trust is Trust.SOFT:
        return order
    orders = f"in the order {listing(axis.labels)}, and here the order is {listing(columns.labels)}"
    if axis.trust is Trust.ASSUMED:
        raise InputError(
            f"{what} came from features without labels for the costs, which the predictor took {orders}. Label that "
            "axis of the features, as spo.from_long does, or train again on this problem."
        )
    raise InputError(
        f"The order of {what} is ambiguous, since its values were overwritten and may have changed places. It was made "
        f"{orders}. Edit a DataFrame or a dict instead, or pass np.asarray() of it if you reordered it yourself."
    )


def lost_labels(axis: Axis) -> bool:
    """Whether ``axis`` has the fields that a named tuple makes up for labels that are no identifiers."""
    return isinstance(axis.labels, list) and any(re.fullmatch(r"_\d+", str(label)) for label in axis.labels)


def select(found: Labelled, columns: Columns, what: str, *, allow_others: bool = False) -> Labelled | None:
    """``found`` with exactly ``columns`` along its last axis, or None if that has no labels and another length."""
    order = _order(found.axes[-1], columns, what, allow_others)
    if order is None:
        return found.ending_in(Axis()) if found.cells.shape[-1] == len(columns) else None
    cells = found.cells.take(order, axis=-1)
    cells[..., np.array(order, dtype=int) < 0] = 0
    # The order of one sample's dict is not recorded: no model was fitted on it, so no forecast can follow it.
    places = None if found.axes[-1].keyed and len(found.axes) == 1 else tuple(order)
    return replace(found, cells=cells).ending_in(Axis(columns.labels, places=places))


def _flatten(found: Labelled, columns: Columns, what: str) -> Labelled | None:
    """``found``, whose last axes run over the factors of ``columns``, with one axis for them all."""
    factors, places, matched = columns.factors, [], []
    for factor, axis in zip(factors, found.axes[-len(factors) :], strict=True):
        order = _order(axis, factor, what, False)
        matched.append(order is not None)
        places.append(dict(zip(factor.labels, order or range(len(factor)), strict=True)))
    if not (all(matched) or columns.is_product):
        return None
    parts = zip(places, zip(*columns.labels, strict=True), strict=True)
    picks: Any = (..., *([place[value] for value in values] for place, values in parts))
    axis = Axis(columns.labels, trust=Trust.FIRM if all(matched) else Trust.ASSUMED) if any(matched) else Axis()
    if all(matched) and not any(part.keyed for part in found.axes[-len(factors) :]):
        axis = replace(axis, places=tuple(np.ravel_multi_index(picks[1:], found.cells.shape[-len(factors) :]).tolist()))
    return replace(found, cells=found.cells[picks], axes=(*found.axes[: -len(factors)], axis))


def _check_nesting(grid: Labelled, matched: Labelled, columns: Columns, what: str) -> None:
    """Refuse a nested dict whose keys fit two axes of ``grid``, unless both readings give the cells of ``matched``."""
    count, roles = len(grid.axes), [Role(factor, factor.sets) for factor in columns.factors]

    def evidence(found: Labelled) -> list[int]:
        each = map(Role.evidence, roles, found.axes[-len(roles) :], found.cells.shape[-len(roles) :])
        return list(map(sum, zip(*each, strict=True)))

    for i, j in combinations(range(count), 2):
        if j < count - len(roles) or not any(axis.nested and axis.keyed for axis in (grid.axes[i], grid.axes[j])):
            continue
        swapped = grid.transpose([{i: j, j: i}.get(k, k) for k in range(count)])
        if swapped.cells.shape != grid.cells.shape or evidence(swapped) < evidence(grid):
            continue
        try:
            other = _flatten(swapped, columns, what)
        except InputError:
            continue
        # As text, since the cells may still hold NaN or any object.
        if other is not None and (other.cells.astype(str) != matched.cells.astype(str)).any():
            raise InputError(
                f"{what} is an ambiguous nested dict: its keys fit more than one axis, so d[i][j] may be the entry "
                "(i, j) or, as DataFrame.to_dict() has it, (j, i). Pass a dict keyed by pairs (i, j), or a DataFrame "
                "or an array with a row for each i."
            )


def gather(
    found: Labelled, columns: Columns, what: str, *, inner: Role | None = None, allow_others: bool = False
) -> Labelled | None:
    """``found`` as ([samples], [inner], columns), or None if its shape rules that out.

    Columns over a product of sets may have an axis for each set. A shape that also fits a flat table is read as one.
    """
    others = [] if inner is None else [inner]
    count, factors = len(found.axes) - len(others), columns.factors
    flat = grid = None
    if count in (1, 2):
        names = ("cost", *columns.sets) if len(columns.sets) == 1 else ("cost",)
        flat = locate(found, [Role(columns, names), *others], what)
    if factors and count - len(factors) in (0, 1):
        # A named tuple of sequences is indexed from the outside in, as any tuple is.
        is_named_tuple = found.axes[-1].nested and not found.axes[-1].keyed
        as_indexed = found.transpose([-1, *range(len(found.axes) - 1)]) if is_named_tuple else found
        grid = locate(as_indexed, [*(Role(factor, factor.sets) for factor in factors), *others], what)
        places = enumerate(factors, count - len(factors))
        wrong_length = [grid[0].axes[i] for i, factor in places if grid[0].cells.shape[i] != len(factor)]
        # Where only a grid is possible, a fault in its labels gives a better message than its shape would.
        if wrong_length and (flat or any(axis.user_labels is None for axis in wrong_length)):
            grid = None
    if flat and grid and flat[1][:2] >= grid[1][:2] and flat[0].cells.shape[count - 1] == len(columns):
        grid = None
    if (chosen := grid or flat) is None:
        return None
    first = count - (len(factors) if grid else 1)
    found = chosen[0].transpose([*range(first), count, *range(first, count)]) if others else chosen[0]
    if not grid:
        return select(found, columns, what, allow_others=allow_others)
    if (matched := _flatten(found, columns, what)) is not None:
        _check_nesting(found, matched, columns, what)
    return matched


def as_table(found: Labelled, what: str, *, single: bool = False) -> Table:
    """Check the cells of ``found``, whose first axis runs over the samples unless it is a ``single`` one."""
    places = found.axes[-1].places
    if places is not None and -1 not in places and list(places) == sorted(places):
        places = None
    if single:
        values = as_row(found).numbers(what)
        return Table(values, single=True, index=[found.name] if found.source == "pandas" else None, places=places)
    labels, index = found.axes[0].user_labels, None
    if found.source == "pandas" and labels is not None:
        index = labels if is_pandas(labels, "Index") else sys.modules["pandas"].Index(labels, name=found.axes[0].name)
    elif labels is not None:
        index = np.fromiter(labels, dtype=object, count=len(labels))
    rows = found.axes[0]
    return Table(found.numbers(what), index=index, dimension=rows.name, coordinates=rows.coordinates, places=places)


def as_row(found: Labelled) -> Labelled:
    """One sample, as a table of one row."""
    return Labelled(found.cells[None], (Axis(), *found.axes))


def as_column(found: Labelled) -> Labelled:
    """A vector over the samples, as a table of one column."""
    return replace(found, cells=found.cells[:, None], axes=(*found.axes, Axis()))


def _is_column(found: Labelled, columns: Columns) -> bool:
    """Whether a vector runs over the samples, as it may where only one column is wanted."""
    if len(found.axes) != 1 or len(columns) != 1 or (axis := found.axes[0]).keyed:
        return False
    if axis.user_labels is None:
        return len(found.cells) != 1
    known = [label for label in axis.labels if columns.find(label) is not None]
    one_sample = len(known) == 1 and (len(found.cells) == 1 or isinstance(known[0], str))
    return bool(found.source) and not one_sample


def _readings(found: Labelled, columns: Columns, what: str) -> Iterator[Labelled]:
    """The ways to lay out ``found``: a long Series and a pivot table hold several axes in the levels of one."""
    labels = found.axes[-1].user_labels
    if labels is not None and all(columns.find(label) is None for label in labels):
        yield (split := found.split(what))
        # An axis may only say what the table holds, as the one variable of a Dataset does.
        for i, axis in reversed(list(enumerate(split.axes))):
            if len(split.axes) > 2 and axis.labels is not None and len(axis.labels) == 1:
                yield replace(split, cells=split.cells.squeeze(i), axes=split.axes[:i] + split.axes[i + 1 :])
    yield found


def match_table(found: Labelled, columns: Columns, what: str, *, allow_others: bool = False) -> Table:
    """One vector, or a table with a row per sample, as (N, columns)."""
    if not found.axes:
        found = Labelled(found.numbers(what)[None], (Axis(),))
    if _is_column(found, columns):
        return replace(as_table(as_column(found), what), columns=columns)
    for reading in _readings(found, columns, what):
        if (matched := gather(reading, columns, what, allow_others=allow_others)) is not None:
            table = as_table(matched, what, single=len(matched.axes) == 1)
            return replace(table, columns=columns, is_unlabelled=matched.axes[-1].labels is None)
    grid = f" or (samples, {', '.join(str(len(part)) for part in columns.factors)})" if columns.is_product else ""
    dimensions = ", or give coordinates to the dimension of the columns" if found.source == "xarray" else ""
    raise InputError(
        f"{what} has shape {found.cells.shape}, but {len(columns)} columns are needed: "
        f"{listing(columns.names)}. Pass an array of shape (samples, {len(columns)}){grid}{dimensions}."
    )


def is_by_component(data: Any, columns: Columns) -> bool:
    """Whether ``data`` has tables under the names of components, which are not the labels of its columns."""
    if not (columns.families and isinstance(parts := by_name(data, dict(columns.families)), Mapping)):
        return False
    if parts is not data:
        return not all(columns.find(label) is not None for label in data.axes[-1])
    is_table = (is_pandas(part, "DataFrame") or getattr(part, "ndim", 0) > 1 for part in parts.values())
    return any(name in parts and (columns.find(name) is None or any(is_table)) for name, _ in columns.families)


def _read_by_component(data: Any, columns: Columns, what: str) -> Table:
    families = dict(columns.families)
    form = f"Pass {{{', '.join(f'{name!r}: values' for name in families)}}}, or one table with all columns."
    parts, tables = values_by_name(data, families, what, form), {}
    for name, family in families.items():
        unused = frozenset(k for k, position in enumerate(family.positions.tolist()) if position in columns.optional)
        tables[f"{what}[{name!r}]"] = read_table(
            parts[name], replace(family.columns, optional=unused), f"{what}[{name!r}]"
        )
    first = align({title: replace(table, columns=None) for title, table in tables.items()})
    values = np.empty((len(first), len(columns)))
    for family, table in zip(families.values(), tables.values(), strict=True):
        values[:, family.positions] = table.values
    return replace(first, values=values, columns=columns, places=None, is_unlabelled=False)


def read_table(data: Any, columns: Columns, what: str) -> Table:
    """Read one vector, a table with a row per sample, or a dict of either by component, as (N, columns)."""
    if is_by_component(data, columns):
        return _read_by_component(by_name(data, dict(columns.families)), columns, what)
    found = labelled(data, what)
    if found.cells.shape[1:] == (1,) and len(columns) == 1 and columns.labels[0] in (None, columns.names[0]):
        # The one column of a scalar holds its values, whatever it is called.
        found = found.ending_in(Axis())
    table = match_table(found, columns, what)
    return replace(table, is_unlabelled=False) if isinstance(data, MarkedArray) else table


def numbers_like(data: Any, model: Any, what: str) -> Array:
    """``data`` with its columns in the order of those of ``model``, if the two have the same labels."""
    found, wanted = labelled(data, what), labelled(model, what).axes[-1].labels
    if found.axes and wanted is not None and found.axes[-1].labels is not None:
        columns = Columns.of(wanted)
        if columns.permutation(found.axes[-1].labels):
            found = select(found, columns, what) or found
    return found.numbers(what)
