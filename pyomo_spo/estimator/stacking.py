"""``base=``: the forecasts of the user's regressor as features of a linear *layer*, which is trained on decisions."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, Table, listing
from pyomo_spo.errors import InputError
from pyomo_spo.estimator.folds import Folds
from pyomo_spo.estimator.forecaster import (
    Forecaster,
    Inputs,
    InputsByFamily,
    as_it_is,
    check_regressor,
    is_plain_frame,
    take,
    weight_keyword,
)
from pyomo_spo.weights.layouts.families import Families
from pyomo_spo.weights.layouts.layout import Layout
from pyomo_spo.weights.layouts.shared import Shared
from pyomo_spo.weights.predictor import Predictor

# The share of the time that the forecasts may take.
_FORECASTING = 0.85
# The penalties among which the linear forecast chooses, on standardised features.
_RIDGES = np.geomspace(1e-2, 1e4, 13)
# With fewer samples it cannot choose, and is their mean.
_RIDGE_SAMPLES = 3


def _seeded(base: Any, seed: int) -> Any:
    """A copy in which ``seed`` stands in for each ``random_state`` that was left open."""
    base = clone(base, safe=False)
    params = base.get_params() if hasattr(base, "get_params") else {}
    for name, value in params.items():
        if name.split("__")[-1] == "random_state" and value is None:
            base.set_params(**{name: seed})
    return base


def _layer_inputs(inputs: InputsByFamily, forecasts: list[Array]) -> dict[str, Inputs]:
    """Each cost's own features, or else its linear forecast; and last its forecast by the base."""
    layer = {}
    for name, own in inputs.items():
        if own.by_cost:
            first, labels = own.values, list(own.labels.labels if own.labels else range(own.values.shape[2]))
        else:
            first, labels = forecasts[1][:, own.positions, None], ["linear forecast"]
        label = "base forecast"
        while label in labels:
            label += "_"
        values = np.concatenate([first, forecasts[0][:, own.positions, None]], axis=2)
        layer[name] = replace(own, values=values, labels=Columns.of([*labels, label]))
    return layer


def complete_columns(features: Any) -> Any:
    """Of a DataFrame with text or gaps, which only the base can take, the other columns. Else ``features`` itself."""
    if not is_plain_frame(features):
        return features
    numbers = features.select_dtypes(["number", "bool"]).dropna(axis=1)
    return features if numbers.shape == features.shape else numbers


@dataclass(frozen=True)
class _Raw:
    """The user's features: those that are ``numbers``, and ``all`` that the base gets."""

    numbers: InputsByFamily
    all: InputsByFamily

    @classmethod
    def of(cls, numbers: InputsByFamily, frame: Any) -> _Raw:
        return cls(numbers, numbers if frame is None else as_it_is(frame, numbers[""].costs))

    def take(self, rows: Array) -> _Raw:
        return _Raw(take(self.numbers, rows), take(self.all, rows))


def _forecasters(base: Any, raw: _Raw, samples: Samples, rows: Array) -> list[Forecaster]:
    """The base and, where costs have no features of their own, a ridge regression: on the ``rows`` that count."""
    rows = rows[samples.shares[rows] > 0]
    raw, samples = raw.take(rows), samples.take(rows)
    forecasters = [Forecaster.fitted(base, raw.all, samples.observed, samples.importance)]
    if not all(own.by_cost for own in raw.numbers.values()):
        enough = len(rows) >= _RIDGE_SAMPLES and all(own.values.shape[-1] for own in raw.numbers.values())
        linear = make_pipeline(StandardScaler(), RidgeCV(_RIDGES)) if enough else DummyRegressor()
        importance = None if samples.importance is None else samples.shares * len(rows)
        forecasters.append(Forecaster.fitted(linear, raw.numbers, samples.observed, importance))
    return forecasters


def _forecasts(forecasters: list[Forecaster], raw: _Raw) -> list[Array]:
    return [own.predict(inputs) for own, inputs in zip(forecasters, (raw.all, raw.numbers), strict=False)]


@dataclass(frozen=True)
class Stack:
    """What turns raw features into the layer's."""

    forecasters: list[Forecaster]
    reader: Predictor
    """It takes the raw features that are numbers, and serves only to check them."""
    columns: list[Any] | None
    """All that the base takes, where those are more."""

    def read(self, features: Any) -> tuple[Table, dict[str, Inputs], Trust | None]:
        """For the user's raw ``features``: the form of an answer, the layer's features, and the labels' trust."""
        frame = None
        if self.columns is not None:
            if not (is_plain_frame(features) and set(self.columns) <= set(features.columns)):
                raise InputError(f"The base was fitted on a DataFrame of {listing(self.columns)}. Pass one with those.")
            frame, features = features[self.columns], features[self.reader.features or []]
        form, values, trust = self.reader._read_each(features)
        parts = self.reader._parts().items()
        inputs = {name: Inputs(values[name], own._features, own._costs, at) for name, (own, at) in parts}
        return form, _layer_inputs(inputs, _forecasts(self.forecasters, _Raw.of(inputs, frame))), trust


def _layer(layout: Layout, forecasts: list[Array]) -> Layout:
    """The layer's layout for the samples of ``layout``. It has the same intercepts."""
    inputs = _layer_inputs(Inputs.of(layout), forecasts)
    parts: dict[str, tuple[Layout, Array]] = {
        name: (Shared(inputs[name].values, own.costs, inputs[name].labels, own.intercepts), at)
        for name, (own, at) in layout.parts().items()
    }
    return Families.of(layout.costs, parts) if isinstance(layout, Families) else parts[""][0]


def base_alone(layer: Layout) -> Array:
    """The weights with which ``layer`` passes the base's forecast on as it is."""
    weights = np.zeros(layer.size)
    weights[np.cumsum([own.coef_size for own, _ in layer.parts().values()]) - 1] = 1.0
    return weights


def _out_of_fold(base: Any, raw: _Raw, samples: Samples, folds: Folds, clock: Clock) -> list[Array]:
    """Each sample's forecasts by the first fold that holds it out. Raises OutOfTime before a fit that would be late.

    The samples that no fold holds out, such as the first in a series, are forecast from all the others.
    """
    waiting, everything = np.ones(len(samples), dtype=bool), np.arange(len(samples))
    never = np.setdiff1d(everything, np.concatenate([test for _, test in folds]))
    forecasts, seconds = np.zeros((2, *samples.observed.shape)), 0.0
    for train, test in [*folds, (np.setdiff1d(everything, never), never)]:
        if len(rows := test[waiting[test]]):
            clock.check(seconds)
            watch = Clock()
            found = _forecasts(_forecasters(base, raw, samples, train), raw.take(rows))
            forecasts[: len(found), rows], waiting[rows], seconds = found, False, watch.elapsed
    return list(forecasts)


def stacked(
    base: Any, layout: Layout, frame: Any, samples: Samples, folds: Folds, seed: int, clock: Clock
) -> tuple[Stack, Layout, Layout | None]:
    """The fitted stack, the layer on its forecasts, and the layer on out-of-fold ones if there is time for those.

    ``frame`` is the user's DataFrame if ``layout`` holds only its ``complete_columns``, and else None.
    """
    check_regressor("base", base)
    if samples.importance is not None and np.ptp(samples.importance) and not weight_keyword(base):
        warnings.warn(f"The base, a {type(base).__name__}, takes no sample_weight. Only the layer does.", stacklevel=3)
    base, raw, turn = _seeded(base, seed), _Raw.of(Inputs.of(layout), frame), clock.share(_FORECASTING)
    forecasters, held_out = _forecasters(base, raw, samples, np.arange(len(samples))), None
    needed = turn.elapsed * sum(len(train) for train, _ in folds) / len(samples)
    deployed = _layer(layout, _forecasts(forecasters, raw))
    if folds and needed < turn.left:
        with suppress(OutOfTime):
            held_out = _layer(layout, _out_of_fold(base, raw, samples, folds, turn))
    reader = layout.predictor(np.zeros(layout.size))
    return Stack(forecasters, reader, None if frame is None else list(frame.columns)), deployed, held_out
