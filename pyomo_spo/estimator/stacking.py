"""``base=``: the forecasts of the user's regressor as features of a linear *layer*, which is trained on decisions."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, Table
from pyomo_spo.estimator.folds import Folds
from pyomo_spo.estimator.forecaster import Families, Forecaster, Inputs, take
from pyomo_spo.weights.families import Families as FamilyLayout
from pyomo_spo.weights.layout import Layout
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.shared import Shared

# The share of the time that the forecasts may take.
_FORECASTING = 0.85
# The penalties among which the linear forecast chooses, on standardised features.
_RIDGES = np.geomspace(1e-2, 1e4, 13)


def _seeded(base: Any, seed: int) -> Any:
    """A copy in which ``seed`` stands in for each ``random_state`` that was left open."""
    base = clone(base, safe=False)
    params = base.get_params() if hasattr(base, "get_params") else {}
    for name, value in params.items():
        if name.split("__")[-1] == "random_state" and value is None:
            base.set_params(**{name: seed})
    return base


def _layer_inputs(inputs: Families, forecasts: list[Array]) -> dict[str, Inputs]:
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


@dataclass(frozen=True)
class Stack:
    """The fitted base and, where costs have no features of their own, a ridge regression beside it."""

    forecasters: list[Forecaster]
    reader: Predictor
    """It takes the raw features, and serves only to check them."""

    @classmethod
    def fitted(cls, base: Any, layout: Layout, samples: Samples, seed: int, rows: Array | None = None) -> Stack:
        """Fit on the samples at ``rows``, by default all. Those that count for nothing are left out."""
        rows = np.arange(len(samples)) if rows is None else rows
        rows = rows[samples.shares[rows] > 0]
        inputs, samples = take(Inputs.of(layout), rows), samples.take(rows)
        importance = samples.importance if has_fit_parameter(base, "sample_weight") else None
        fit = partial(Forecaster.fitted, inputs=inputs, observed=samples.observed)
        forecasters = [fit(_seeded(base, seed), importance=importance)]
        if not all(own.by_cost for own in inputs.values()):
            forecasters.append(fit(make_pipeline(StandardScaler(), RidgeCV(_RIDGES))))
        return cls(forecasters, layout.predictor(np.zeros(layout.size)))

    def forecasts(self, inputs: Families) -> list[Array]:
        """The (N, d) costs by each forecaster."""
        return [own.predict(inputs) for own in self.forecasters]

    def read(self, features: Any) -> tuple[Table, dict[str, Inputs], Trust | None]:
        """For the user's raw ``features``: the form of an answer, the layer's features, and the labels' trust."""
        form, values, trust = self.reader._read_each(features)
        parts = self.reader._parts().items()
        inputs = {name: Inputs(values[name], own._features, own._costs, at) for name, (own, at) in parts}
        return form, _layer_inputs(inputs, self.forecasts(inputs)), trust


def _layer(layout: Layout, forecasts: list[Array]) -> Layout:
    """The layer's layout for the samples of ``layout``. It has the same intercepts."""
    inputs = _layer_inputs(Inputs.of(layout), forecasts)
    parts: dict[str, tuple[Layout, Array]] = {
        name: (Shared(inputs[name].values, own.costs, inputs[name].labels, own.intercepts), at)
        for name, (own, at) in layout.parts().items()
    }
    return FamilyLayout.of(layout.costs, parts) if isinstance(layout, FamilyLayout) else parts[""][0]


def base_alone(layer: Layout) -> Array:
    """The weights with which ``layer`` passes the base's forecast on as it is."""
    weights = np.zeros(layer.size)
    weights[np.cumsum([own.coef_size for own, _ in layer.parts().values()]) - 1] = 1.0
    return weights


def _out_of_fold(base: Any, layout: Layout, samples: Samples, folds: Folds, seed: int, clock: Clock) -> list[Array]:
    """Each sample's forecasts by the first fold that holds it out. Raises OutOfTime before a fit that would be late.

    The samples that no fold holds out, such as the first in a series, are forecast from all the others.
    """
    inputs, waiting, everything = Inputs.of(layout), np.ones(len(samples), dtype=bool), np.arange(len(samples))
    never = np.setdiff1d(everything, np.concatenate([test for _, test in folds]))
    forecasts, seconds = np.zeros((2, *samples.observed.shape)), 0.0
    for train, test in [*folds, (np.setdiff1d(everything, never), never)]:
        if len(rows := test[waiting[test]]):
            clock.check(seconds)
            watch = Clock()
            found = Stack.fitted(base, layout, samples, seed, train).forecasts(take(inputs, rows))
            forecasts[: len(found), rows], waiting[rows], seconds = found, False, watch.elapsed
    return list(forecasts)


def stacked(
    base: Any, layout: Layout, samples: Samples, folds: Folds, seed: int, clock: Clock
) -> tuple[Stack, Layout, Layout | None]:
    """The fitted stack, the layer on its forecasts, and the layer on out-of-fold ones if there is time for those."""
    if samples.importance is not None and np.ptp(samples.importance) and not has_fit_parameter(base, "sample_weight"):
        warnings.warn(
            f"The base, a {type(base).__name__}, takes no sample_weight. Only the layer uses it.", stacklevel=3
        )
    turn, stack, held_out = clock.share(_FORECASTING), Stack.fitted(base, layout, samples, seed), None
    needed = turn.elapsed * sum(len(train) for train, _ in folds) / len(samples)
    deployed = _layer(layout, stack.forecasts(Inputs.of(layout)))
    if folds and needed < turn.left:
        with suppress(OutOfTime):
            held_out = _layer(layout, _out_of_fold(base, layout, samples, folds, seed, turn))
    return stack, deployed, held_out
