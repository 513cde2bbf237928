"""The folds of any scikit-learn splitter, and the default ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table, align, is_pandas

_FOLDS = 5

Folds = list[tuple[Array, Array]]
"""The positions of the training samples and of the held-out ones, for each fold."""


def read_folds(cv: Any, features: Any, observed: Array, groups: Any) -> Folds:
    """The folds that ``cv`` makes."""
    rows = np.arange(len(observed))
    try:
        pairs = check_cv(cv).split(features, observed, groups)
        return [(rows[train] if len(train) else rows[:0], rows[test]) for train, test in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv={cv!r} cannot split {len(rows)} samples: {error} Choose another cv.") from error


def read_groups(groups: Any, samples: Samples) -> Array | None:
    """(N,) ``groups``, checked against the number and the index of the samples."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape not in ((len(samples),), (len(samples), 1)):
        raise InputError(f"groups has shape {labels.shape}. Pass one label for each of the {len(samples)} samples.")
    index = groups.index if is_pandas(groups, "Series") else None
    align({"features": Table(samples.observed, index=samples.index), "groups": Table(labels, index=index)})
    return labels.ravel()


def numbered(groups: Array) -> Array:
    """(N,) the number of each sample's group, in the order in which the groups first appear."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in groups.tolist()])


def default_folds(count: Any, rows: Array, groups: Array | None) -> Folds:
    """``count`` folds of ``rows``, not shuffled, that keep each group whole. By default, up to five."""
    units = rows if groups is None else numbered(groups[rows])
    if count is None and (count := min(_FOLDS, len(np.unique(units)))) < 2:
        return []
    options.count("cv", count, least=2)
    splitter, labels = (KFold(count), None) if groups is None else (GroupKFold(count), units)
    return [(rows[train], rows[test]) for train, test in read_folds(splitter, rows, rows, labels)]


def check_in_order(folds: Folds) -> None:
    """Refuse folds in which samples that depend on each other would not run in order, and after their training."""
    for train, test in folds:
        if (
            any((np.diff(rows) != 1).any() for rows in (train, test, np.sort(np.concatenate([t for _, t in folds]))))
            or train.max(initial=-1) >= test[0]
        ):
            raise InputError(
                "With carry= or counted= the samples depend on each other, which rules out shuffled folds: each must "
                "test an unbroken stretch, after training on an earlier one. Leave cv= out, or pass TimeSeriesSplit()."
            )


def rolling_folds(count: Any, size: int, dates: Sequence[Array], groups: Array | None) -> Folds:
    """``count`` folds that each train on all earlier samples, as in ``TimeSeriesSplit``; by default five.

    No fold ends within a date or a group.
    """
    rows = np.arange(size)
    begins = np.ones(size, dtype=bool)
    if changes := [change for times in dates if (change := times[1:] != times[:-1]).any()]:
        begins[1:] = np.any(changes, axis=0)
    if groups is not None:
        numbers, last = numbered(groups), np.zeros(size, dtype=int)
        np.maximum.at(last, numbers, rows)
        begins[1:] &= np.maximum.accumulate(last[numbers])[:-1] < rows[1:]
    starts = np.r_[rows[begins], size]
    stretches = len(starts) - 1
    if count is None:
        count = _FOLDS if stretches == size else int(np.clip(stretches - 1, 1, _FOLDS))
    else:
        options.count("cv", count, least=2)
    if stretches <= count:
        remedy = "Pass more samples, or another cv."
        if stretches < size:
            remedy = (
                f"No fold may end within a date or a group, which leaves {stretches - 1} places to cut. Pass "
                "cv=GroupKFold() to hold out groups, or cv=TimeSeriesSplit() to cut anywhere."
            )
        raise InputError(f"A rolling origin cannot split {size} samples into {count} folds. {remedy}")
    ends = starts[stretches - stretches // (count + 1) * np.arange(count, -1, -1)]
    return [(rows[:start], rows[start:end]) for start, end in pairwise(ends)]
