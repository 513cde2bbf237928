"""Read ``coef_bounds=`` and ``start=`` into terms of the weights."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.errors import InputError
from pyomo_spo.training.result import Result
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.space import Limits

_FORM = "Pass coef_bounds={feature: (lower, upper)}, with None for an open side."


def _pair(key: Hashable, pair: Any) -> tuple[float, float]:
    sides = pair.tolist() if isinstance(pair, np.ndarray) else pair
    two = isinstance(sides, tuple | list) and len(sides) == 2
    if not (two and all(side is None or isinstance(side, numbers.Real) for side in sides)):
        raise InputError(f"coef_bounds gives {pair!r} for {key!r}. {_FORM}")
    low, high = (end if side is None else float(side) for side, end in zip(sides, (-np.inf, np.inf), strict=True))
    if not (low <= high and low < np.inf and high > -np.inf):
        raise InputError(f"coef_bounds gives {pair!r} for {key!r}, which no number satisfies. {_FORM}")
    return low, high


def _place(samples: Samples, key: Hashable) -> tuple[Any, ...]:
    features = samples.feature_columns
    if (feature := features.find(key)) is not None:
        return ..., feature
    if isinstance(key, tuple) and len(key) > 1 and not samples.shared:
        cost, feature = samples.costs.find(key[0] if len(key) == 2 else key[:-1]), features.find(key[-1])
        if cost is not None and feature is not None:
            return cost, feature
    single = "" if samples.shared else "; or (cost, feature) for a single weight"
    raise InputError(f"coef_bounds names {key!r}, which is no feature. Name one of {listing(features.labels)}{single}.")


def read_limits(samples: Samples, coef_bounds: Any) -> Limits | None:
    """The limits that ``coef_bounds`` puts on the weights; None where it puts none."""
    if coef_bounds is None:
        return None
    lower, upper = np.full(samples.coef_shape, -np.inf), np.full(samples.coef_shape, np.inf)
    if not isinstance(coef_bounds, Mapping):
        lower[...], upper[...] = _pair("every feature", coef_bounds)
    for key, pair in coef_bounds.items() if isinstance(coef_bounds, Mapping) else ():
        (low, high), place = _pair(key, pair), _place(samples, key)
        lower[place], upper[place] = np.maximum(lower[place], low), np.minimum(upper[place], high)
        if (lower > upper).any():
            raise InputError(f"coef_bounds for {key!r} contradict those given before it. Widen one of them.")
    return (lower.ravel(), upper.ravel()) if np.isfinite([lower, upper]).any() else None


def read_start(samples: Samples, start: Any) -> Array:
    """The weights of the predictor ``start``, in the order of these samples' columns."""
    predictor = start.predictor if isinstance(start, Result) else start
    if not isinstance(predictor, Predictor):
        raise InputError(f"start is a {type(start).__name__}. Pass a Predictor, from spo.fit or spo.load.")
    if predictor.coef.shape != samples.coef_shape or len(predictor.costs) != len(samples.costs):
        raise InputError(
            f"start predicts {len(predictor.costs)} costs with weights of shape {predictor.coef.shape}, and this "
            f"training has {len(samples.costs)} and {samples.coef_shape}. Pass a predictor of the same kind."
        )
    costs = replace(samples.costs, optional=frozenset()).order(predictor.costs, "start's costs")
    coef = predictor.coef if samples.shared else predictor.coef[costs]
    if predictor.features is not None and samples.feature_labels is not None:
        coef = coef[..., samples.feature_labels.order(predictor.features, "start's features")]
    intercept = np.broadcast_to(predictor.intercept, len(costs))[costs]
    if samples.intercepts < len(costs) and (intercept != intercept[0] * samples.intercepts).any():
        raise InputError("start has intercepts that this training lacks. Pass the same intercept= as before.")
    return np.r_[coef.ravel(), intercept[: samples.intercepts]]
