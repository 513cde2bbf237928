"""Cells with labels along each axis: stacking them in alignment, and splitting an axis into its levels."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.tables import Array, listing, numbers_of, plain_label

# The levels of an index are split into axes only if at least this share of their combinations occurs.
_DENSITY = 0.01


@dataclass(frozen=True)
class Axis:
    """The labels along one dimension of the user's data."""

    labels: Any = None
    """A sequence or a pandas index. None where only position tells the entries apart."""
    name: Hashable = None
    trust: Trust = Trust.FIRM
    keyed: bool = False
    """Whether the labels are a mapping's keys, whose order says nothing."""
    nested: bool = False
    """Whether the labels are the outer keys of nested containers, which may be the rows or the columns of a matrix."""
    coordinates: tuple[Any, ...] = ()
    """In xarray, every coordinate along this axis."""
    places: tuple[int, ...] | None = None
    """Once matched by label: where each entry stood in the user's data, with -1 for one left out."""

    @property
    def user_labels(self) -> Any:
        """The labels, if the user gave them."""
        return self.labels if self.trust is Trust.FIRM else None


@dataclass(frozen=True)
class Labelled:
    """Cells that are not yet checked to be numbers, and an Axis for each of their dimensions."""

    cells: Array
    axes: tuple[Axis, ...]
    source: str = ""
    """Either "pandas", which gets pandas results, or "xarray", whose axes come in no fixed order; or empty."""
    name: Hashable = None
    """The row label of a single vector."""

    def transpose(self, order: Sequence[int]) -> Labelled:
        """The same data with its axes in ``order``."""
        return replace(self, cells=self.cells.transpose(order), axes=tuple(self.axes[i] for i in order))

    def ending_in(self, axis: Axis) -> Labelled:
        """With ``axis`` in place of the last one."""
        return Labelled(self.cells, (*self.axes[:-1], axis), self.source, self.name)

    def numbers(self, what: str) -> Array:
        """The cells as finite floats. A faulty one is named by its labels."""
        return numbers_of(self.cells, what, [axis.labels for axis in self.axes])

    def split(self, what: str) -> Labelled:
        """With an axis for each level of the last one, if that is labelled by tuples. Absent cells hold NaN."""
        labels = self.axes[-1].user_labels
        depths = {len(label) if isinstance(label, tuple) else 0 for label in (() if labels is None else labels)}
        if len(depths) != 1 or 0 in depths:
            return self
        levels = [_numbered(level) for level in zip(*labels, strict=True)]
        shape = tuple(map(len, levels))
        if len(labels) < _DENSITY * math.prod(shape):
            return self
        if len(_numbered(labels)) < len(labels):
            twice = Counter(labels).most_common(1)[0][0]
            raise InputError(f"{what} has the entry {plain_label(twice)!r} twice. Keep one of them.")
        places: Any = (..., *([level[label[i]] for label in labels] for i, level in enumerate(levels)))
        cells = np.full(self.cells.shape[:-1] + shape, np.nan, dtype=np.result_type(self.cells, float))
        cells[places] = self.cells
        names = getattr(labels, "names", [None] * len(levels))
        axes = (Axis(list(level), name) for level, name in zip(levels, names, strict=True))
        return replace(self, cells=cells, axes=(*self.axes[:-1], *axes))


def _numbered(labels: Any) -> dict[Hashable, int]:
    """The distinct labels, each with its number in the order of appearance."""
    return {label: i for i, label in enumerate(dict.fromkeys(labels))}


def _common_axis(axes: list[Axis], names: Sequence[Any], what: str, sort: bool) -> Axis:
    """The axis by which the parts ``names`` are aligned: that of the first with labels, unless they are sorted."""
    labelled = [axis for axis in axes if axis.labels is not None]
    firm = [axis for axis in labelled if axis.trust is Trust.FIRM]
    if not firm and (len(labelled) < len(axes) or any(set(a.labels) != set(axes[0].labels) for a in labelled)):
        return Axis(name=axes[0].name)
    first = firm[0] if firm else max(labelled, key=lambda axis: axis.trust is not Trust.SOFT)
    if all(axis.labels is first.labels or list(axis.labels) == list(first.labels) for axis in labelled):
        return first
    if len(labelled) < len(axes):
        unlabelled = next(name for name, axis in zip(names, axes, strict=True) if axis.labels is None)
        raise InputError(
            f"{what}[{unlabelled!r}] has no labels, and those of the other parts differ. Label every part."
        )
    with suppress(TypeError):
        return replace(first, labels=sorted(first.labels)) if sort else first
    return first


def _aligned(part: Labelled, axes: Sequence[Axis], what: str) -> Array:
    """The cells of ``part``, in the order of the labels of ``axes``."""
    cells = part.cells
    for number, (axis, common) in enumerate(zip(part.axes, axes, strict=True)):
        if axis.labels is None or common.labels is None or list(axis.labels) == list(common.labels):
            continue
        places = _numbered(axis.labels)
        lacking, extra = [label for label in common.labels if label not in places], set(places) - set(common.labels)
        if lacking or extra or not len(places) == len(axis.labels) == len(common.labels):
            fault = f"lacks {listing(map(repr, lacking))}" if lacking else f"also has {listing(map(repr, extra))}"
            raise InputError(
                f"The parts are aligned by label, and {what} {fault if lacking or extra else 'repeats a label'}, "
                "unlike the first. Give every part the same labels, once each."
            )
        cells = cells.take([places[label] for label in common.labels], axis=number)
    return cells


def stack(parts: list[Labelled], names: Sequence[Any], what: str, *, sort: bool = False) -> Labelled:
    """``parts`` along a new first axis, aligned by their labels. Where their orders differ, ``sort`` settles it."""
    if len({len(part.axes) for part in parts}) > 1:
        raise InputError(f"The rows of {what} differ in length. Give every sample every column.")
    dimensions = [axis.name for axis in parts[0].axes]
    for i, part in enumerate(parts):
        part_dimensions = [axis.name for axis in part.axes]
        if part.source == "xarray" and set(part_dimensions) == set(dimensions):
            parts[i] = part.transpose([part_dimensions.index(name) for name in dimensions])
    axes = [_common_axis(list(same), names, what, sort) for same in zip(*(part.axes for part in parts), strict=True)]
    cells = [_aligned(part, axes, f"{what}[{name!r}]") for name, part in zip(names, parts, strict=True)]
    if len({part.shape for part in cells}) > 1:
        raise InputError(f"The rows of {what} differ in length. Give every sample every column.")
    return Labelled(np.stack(cells), (Axis(), *axes), "xarray" if parts[0].source == "xarray" else "")
