"""Out-of-fold forecasts by the base, for the final layer and, nested, for the layer of each fold.

The layer of a fold trains on forecasts that were made within that fold's training samples. The inner folds are the
user's own, cut down to those samples, so they keep its groups, gaps and order of time. Five folds then share 15 fits.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyomo_spo.core.budget import Budget, OutOfTime, now
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.estimators.folds import Folds, numbered
from pyomo_spo.estimators.stacking import Base
from pyomo_spo.predictors.layouts.layout import Layout

# An inner fold that keeps less than this share of its training samples is left out.
_LEAST_KEPT = 1 / 3
# Once one fold is ready, the others may take this share of the time that is left.
_FURTHER_FOLDS = 0.5


class CrossFitting:
    """Fits ``base`` for ``folds`` within ``budget``. It begins no fit that would be late."""

    def __init__(self, base: Base, folds: Folds, groups: Array | None, budget: Budget) -> None:
        self._base, self._groups, self._budget, self._seconds = base, groups, budget, 0.0
        self._counts = base.samples.shares > 0
        self._trains, self._tests = np.zeros((2, len(folds), len(self._counts)), dtype=bool)
        for number, (train, test) in enumerate(folds):
            self._trains[number, train], self._tests[number, test] = self._counts[train], self._counts[test]
        self._made: dict[bytes, Array] = {}

    def _forecasts(self, train: Array, test: Array) -> Array | None:
        """(forecasters, test, d) by a fit on ``train``, if there is time. Both are flags on the samples."""
        # All that other folds may ask of this fit is forecast at once, so that no fitted model need be kept.
        asked = test | self._tests[self._trains[:, train].all(axis=1)].any(axis=0)
        if (key := np.packbits([train, asked]).tobytes()) not in self._made:
            if self._budget.left <= self._seconds:
                return None
            started = now()
            self._made[key] = self._base.forecasts(np.flatnonzero(train), np.flatnonzero(asked))
            self._seconds = now() - started
        return self._made[key][:, test[asked]]

    def _layer(self, folds: Folds) -> tuple[Layout, Array] | None:
        """The layer on each sample's forecasts by the first of ``folds`` that holds it out; and flags on those."""
        forecasts, done = np.zeros((2, *self._base.samples.observed.shape)), np.zeros_like(self._counts)
        for train, test in folds:
            if (waiting := test & ~done).any():
                if (found := self._forecasts(train, waiting)) is None:
                    return None
                forecasts[: len(found), waiting], done = found, done | waiting
        return self._base.layer(forecasts), done

    def _inner_folds(self, train: Array, test: Array) -> Folds:
        """Folds within ``train``, as flags. There may be none."""
        cut = [(other & train, held & train) for other, held in zip(self._trains, self._tests, strict=True)]
        least = _LEAST_KEPT * self._trains.sum(axis=1)
        if inner := [fold for fold, size in zip(cut, least, strict=True) if fold[0].sum() >= size and fold[1].any()]:
            return inner
        # The first fold of a time series, or one of only two, is cut in halves, and the first forecasts the second.
        rows = np.flatnonzero(train)
        gap, places = np.flatnonzero(test)[0] - rows[-1] - 1, np.arange(len(train))
        if gap < 0 and len(cut) > 2:
            return []  # The order of time, if there is one, is not that of the rows.
        if gap < 0 and self._groups is not None:
            places = numbered(self._groups)
        middle = np.median(np.unique(places[rows]))
        first, second = train & (places < middle), train & (places >= middle + max(gap, 0))
        return [(first, second)] if first.any() and second.any() else []

    def final(self) -> tuple[Layout, Array] | None:
        """The layer on out-of-fold forecasts, and the samples that have one: those that some fold holds out."""
        found = self._layer(list(zip(self._trains, self._tests, strict=True)))
        return None if found is None else (found[0], np.flatnonzero(found[1]))

    def folds(self) -> Iterator[tuple[Layout, Array, Array]]:
        """From the last fold back, as time allows: a layer free of its held-out costs, and its two sets of rows."""
        failure, ready = None, False
        for train, test in zip(self._trains[::-1], self._tests[::-1], strict=True):
            try:
                found = self._layer([(train, test), *self._inner_folds(train, test)])
            except ValueError as error:
                failure = error  # The base needs more samples than an inner fold has, as nearest neighbours may.
                continue
            if found is None:
                if ready:
                    return
                raise OutOfTime
            layer, done = found
            if (done & train).any():
                self._budget, ready = self._budget if ready else self._budget.share(_FURTHER_FOLDS), True
                yield layer, np.flatnonzero(done & train), np.flatnonzero(test)
        if failure is not None and not ready:
            raise InputError(
                f"The base cannot be cross-validated within the training samples of any fold: {failure} Pass more "
                "samples or more folds."
            ) from failure
