"""``base=``: the forecasts of the user's regressor as features of a linear *layer*, which is trained on decisions."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.features import check_sizes, is_plain_frame
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, Table, listing
from pyomo_spo.estimators.forecaster import (
    Forecaster,
    Inputs,
    InputsByFamily,
    as_it_is,
    check_regressor,
    take,
    weight_keyword,
)
from pyomo_spo.predictors.layouts.families import Families
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.per_cost import PerCost
from pyomo_spo.predictors.layouts.shared import Shared
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.record import Record
from pyomo_spo.predictors.region import Region

# The penalties among which the linear forecast chooses, on standardised features.
_RIDGES = np.geomspace(1e-2, 1e4, 13)
# With fewer samples it cannot choose, and is their mean.
_RIDGE_SAMPLES = 3


def seeded(base: Any, seed: int) -> Any:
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
    for name, family in inputs.items():
        if family.by_cost:
            first = family.values
            labels = list(family.labels.labels if family.labels else range(family.values.shape[2]))
        else:
            first, labels = forecasts[1][:, family.positions, None], ["linear forecast"]
        label = "base forecast"
        while label in labels:
            label += "_"
        values = np.concatenate([first, forecasts[0][:, family.positions, None]], axis=2)
        layer[name] = replace(family, values=values, labels=Columns.of([*labels, label]))
    return layer


def complete_columns(features: Any, costs: Columns) -> Any:
    """Of a DataFrame with text or gaps, which only the base can take, the other columns. Else ``features`` itself."""
    if not is_plain_frame(features, costs):
        return features
    check_sizes(features)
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
    if not all(family.by_cost for family in raw.numbers.values()):
        enough = len(rows) >= _RIDGE_SAMPLES and all(family.values.shape[-1] for family in raw.numbers.values())
        linear = make_pipeline(StandardScaler(), RidgeCV(_RIDGES)) if enough else DummyRegressor()
        importance = None if samples.importance is None else samples.shares * len(rows)
        forecasters.append(Forecaster.fitted(linear, raw.numbers, samples.observed, importance))
    return forecasters


def _forecasts(forecasters: list[Forecaster], raw: _Raw) -> list[Array]:
    return [forecaster.predict(inputs) for forecaster, inputs in zip(forecasters, (raw.all, raw.numbers), strict=False)]


@dataclass(frozen=True)
class Stack:
    """What turns raw features into the layer's."""

    forecasters: list[Forecaster]
    reader: Predictor
    """It takes the raw features that are numbers, and serves only to check them."""
    columns: list[Any] | None
    """All that the base takes, where those are more."""
    means: Array | None = None
    """(p,) of the features that are numbers, which fill gaps for the linear forecast. None unless those are (N, p)."""

    def read(self, features: Any) -> tuple[Table, dict[str, Inputs], Trust | None]:
        """For the user's raw ``features``: the form of an answer, the layer's features, and the labels' trust."""
        frame, is_frame = None, is_plain_frame(features, self.reader._costs)
        if self.columns is not None:
            if not (is_frame and set(self.columns) <= set(features.columns)):
                raise InputError(f"The base was fitted on a DataFrame of {listing(self.columns)}. Pass one with those.")
            frame, features = features[self.columns], features[self.reader.features or []]
            check_sizes(frame)
        if is_frame and self.means is not None and features.isna().any(axis=None):
            return self._read_with_gaps(features, frame, self.means)
        form, values, trust = self.reader._read_each(features)
        self.reader._check_ranges(values)
        inputs = self._inputs(values)
        return form, _layer_inputs(inputs, _forecasts(self.forecasters, _Raw.of(inputs, frame))), trust

    def _inputs(self, values: dict[str, Array]) -> dict[str, Inputs]:
        parts = self.reader._parts().items()
        return {name: Inputs(values[name], part._features, part._costs, at) for name, (part, at) in parts}

    def _read_with_gaps(self, features: Any, frame: Any, means: Array) -> tuple[Table, dict[str, Inputs], Trust | None]:
        form, trust = self.reader._read(features.astype(object).where(features.notna(), 0.0))
        gaps = self.reader._read(features.isna())[0].values > 0
        filled, with_gaps = (self._inputs({"": np.where(gaps, fill, form.values)}) for fill in (means, np.nan))
        try:
            forecasts = _forecasts(self.forecasters, _Raw(filled, _Raw.of(with_gaps, frame).all))
        except ValueError:
            self.reader._read(features)  # The base takes no gaps, so this names the first.
            raise
        return form, _layer_inputs(filled, forecasts), trust


class Base:
    """The user's ``regressor`` with the training data, to be fitted on any of the samples.

    ``frame`` is the user's DataFrame if ``layout`` holds only its ``complete_columns``, and else None.
    """

    def __init__(self, regressor: Any, layout: Layout, frame: Any, samples: Samples, seed: int) -> None:
        check_regressor("base", regressor)
        if np.ptp(samples.shares[samples.shares > 0]) and not weight_keyword(regressor):
            name = type(regressor).__name__
            warnings.warn(f"The base, a {name}, takes no sample_weight. Only the layer does.", stacklevel=3)
        self.samples, self._layout, self._frame = samples, layout, frame
        self._regressor, self._raw = seeded(regressor, seed), _Raw.of(Inputs.of(layout), frame)

    def stack(self) -> Stack:
        """What is deployed: the base as fitted on all samples."""
        layout, samples = self._layout, self.samples
        forecasters = _forecasters(self._regressor, self._raw, samples, np.arange(len(samples)))
        columns = None if self._frame is None else list(self._frame.columns)
        means = samples.shares @ layout.features if isinstance(layout, PerCost) else None
        reader = replace(layout.predictor(np.zeros(layout.size)), _record=Record.of(layout.inputs(), samples, ""))
        return Stack(forecasters, reader, columns, means)

    def forecasts(self, train: Array, rows: Array) -> Array:
        """(forecasters, rows, d) for the samples at ``rows``, after fitting on those at ``train``."""
        forecasters = _forecasters(self._regressor, self._raw, self.samples, train)
        return np.array(_forecasts(forecasters, self._raw.take(rows)))

    def deployed_layer(self, stack: Stack) -> Layout:
        """The layer on what ``stack`` forecasts for the samples that it was fitted on."""
        return self.layer(_forecasts(stack.forecasters, self._raw))

    def layer(self, forecasts: Any) -> Layout:
        """The layer's layout on ``forecasts`` (forecasters, N, d). It has the same intercepts as the raw features'."""
        layout, inputs = self._layout, _layer_inputs(self._raw.numbers, forecasts)
        parts: dict[str, tuple[Layout, Array]] = {
            name: (Shared(inputs[name].values, part.costs, inputs[name].labels, part.intercepts), at)
            for name, (part, at) in layout.parts().items()
        }
        return Families.of(layout.costs, parts) if isinstance(layout, Families) else parts[""][0]

    def without_negative_weights(self, region: Region, layer: Layout, samples: Samples) -> Region:
        """``region``, with no weight on a forecast below 0 unless the user's bounds ask for that.

        A fold whose costs are high lowers the forecasts for itself, by its absence from their training. A negative
        weight would learn that, and reverse the decisions on new samples.
        """
        on_forecast = base_alone(layer) > 0
        for place, (part, _) in zip(np.flatnonzero(on_forecast), self._layout.parts().values(), strict=True):
            if not part.shared:
                on_forecast[place - 1] = True
        lower, upper = region.bounds
        lower = np.where(on_forecast & np.isinf(lower) & (upper > 0), 0.0, lower)
        return replace(region, bounds=np.array([lower, upper]), scale=layer.natural_sizes(samples.observed))


def base_alone(layer: Layout) -> Array:
    """The weights with which ``layer`` passes the base's forecast on as it is."""
    weights = np.zeros(layer.size)
    weights[np.cumsum([part.coef_size for part, _ in layer.parts().values()]) - 1] = 1.0
    return weights
