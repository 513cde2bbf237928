"""The user's features, costs, ``coef_bounds=``, ``trust_region=`` and ``start=``, checked once, at the door."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.data.features import training_features
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.samples import Samples, read_importance
from pyomo_spo.data.tables import Array, Columns, Table, align, is_pandas, listing
from pyomo_spo.errors import InputError, TooLargeError
from pyomo_spo.weights.layout import Layout
from pyomo_spo.weights.per_cost import PerCost
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.region import Region
from pyomo_spo.weights.shared import Shared

MAX_SAMPLES = 1_000_000
"""One pass of training over this many takes seconds, and cannot be interrupted."""

MAX_WEIGHTS = 10_000
"""Training keeps matrices with a row and a column for each weight: 800 MB each at this size."""

MAX_NUMBERS = 50_000_000
"""In the features and the costs together. Training keeps several copies of 400 MB."""

_FORM = "Pass coef_bounds={feature: (lower, upper)}, with None for an open side."
_SIDES = ("lower", "upper")


def _check_size(layout: Layout, samples: Samples) -> None:
    sharing = "" if layout.shared else ", or share the weights with features of shape (samples, costs, features)"
    for count, most, what, remedy in (
        (len(samples), MAX_SAMPLES, "samples", "Train on a random subset, or on the most recent"),
        (layout.size, MAX_WEIGHTS, "weights", f"Use fewer features{sharing}"),
        (layout.features.size + samples.observed.size, MAX_NUMBERS, "numbers", "Use fewer samples or features"),
    ):
        if count > most:
            raise TooLargeError(f"These data come to {count:,} {what}; the limit is {most:,}. {remedy}.")


def read_history(
    costs: Columns, features: Any, observed: Any, intercept: Any, sample_weight: Any = None
) -> tuple[Layout, Samples]:
    """Check the user's training data against the ``costs`` of their problem."""
    for name, data in (("features", features), ("observed", observed)):
        if data is None:
            raise InputError(f"{name}= is missing. Pass the history of features and of observed costs.")
    per_cost = isinstance(intercept, str) and intercept == "per_cost"
    if not (per_cost or isinstance(intercept, bool | np.bool_)):
        raise InputError(f"intercept is {intercept!r}. Pass True, False or 'per_cost'.")
    targets = read_table(observed, costs, "observed")
    inputs, labels = training_features(features, costs, targets)
    form = align({"features": inputs, "observed": targets})
    shape = inputs.values.shape
    if not len(form):
        raise InputError("features and observed have no rows. Pass at least one sample.")
    if not shape[-1] and not intercept:
        raise InputError("features has no columns and intercept is False: nothing is left to train. Add either.")
    intercepts = 0 if not intercept else len(costs) if per_cost or len(shape) == 2 else 1
    layout = (PerCost if len(shape) == 2 else Shared)(inputs.values, costs, labels, intercepts)
    rows = Table(targets.values, index=None if form.single else form.index)
    samples = Samples(rows.values, rows.index, read_importance(rows, sample_weight))
    _check_size(layout, samples)
    return layout, samples


def _named(data: Any) -> Mapping[Any, Any]:
    """The parts of a mapping, a Series or a named tuple, by label. Other things have none."""
    if hasattr(data, "_asdict"):
        return data._asdict()
    return dict(data.items()) if isinstance(data, Mapping) or is_pandas(data, "Series") else {}


def _pair(key: Hashable, pair: Any) -> tuple[float, float]:
    sides = pair.tolist() if isinstance(pair, np.ndarray) else pair
    if (named := _named(pair)).keys() == set(_SIDES):
        sides = [named[side] for side in _SIDES]
    two = isinstance(sides, tuple | list) and len(sides) == 2
    if not (two and all(side is None or isinstance(side, numbers.Real) for side in sides)):
        raise InputError(f"coef_bounds gives {pair!r} for {key!r}. {_FORM}")
    low, high = (end if side is None else float(side) for side, end in zip(sides, (-np.inf, np.inf), strict=True))
    if not (low <= high and low < np.inf and high > -np.inf):
        raise InputError(f"coef_bounds gives {pair!r} for {key!r}, which no number satisfies. {_FORM}")
    return low, high


def _feature(layout: Layout, key: Hashable) -> int | None:
    """A feature by its label or, unless the labels are numbers themselves, by its position."""
    features = layout.feature_columns
    if isinstance(key, numbers.Integral) and not any(isinstance(label, numbers.Number) for label in features.labels):
        features = features if features.find(key) is not None else Columns.of(range(len(features)))
    return features.find(key)


def find_weights(layout: Layout, key: Hashable, what: str) -> tuple[Any, ...]:
    """The index into ``coef`` of a feature's weights, or of the one weight that ``(cost, feature)`` names."""
    if (feature := _feature(layout, key)) is not None:
        return ..., feature
    if isinstance(key, tuple) and len(key) > 1 and not layout.shared:
        cost, feature = layout.costs.find(key[0] if len(key) == 2 else key[:-1]), _feature(layout, key[-1])
        if cost is not None and feature is not None:
            return cost, feature
    single = "" if layout.shared else "; or (cost, feature) for a single weight"
    known = listing(layout.feature_columns.labels)
    raise InputError(f"{what} names {key!r}, which is no feature. Name one of {known}{single}.")


def read_region(layout: Layout, samples: Samples, coef_bounds: Any) -> Region:
    """The weights that ``coef_bounds`` allows."""
    free = Region.free(layout.size)
    if coef_bounds is None:
        return free
    lower, upper = (layout.split(side)[0] for side in free.bounds)
    named = _named(coef_bounds)
    if not isinstance(coef_bounds, Mapping) and all(np.ndim(pair) == 0 for pair in named.values()):
        named, (lower[...], upper[...]) = {}, _pair("every feature", coef_bounds)
    for key, pair in named.items():
        (low, high), place = _pair(key, pair), find_weights(layout, key, "coef_bounds")
        lower[place], upper[place] = np.maximum(lower[place], low), np.minimum(upper[place], high)
        if (lower > upper).any():
            raise InputError(f"coef_bounds for {key!r} contradict those given before it. Widen one of them.")
    return Region.box(free.bounds, layout.natural_sizes(samples.observed))


def within_trust_region(layout: Layout, samples: Samples, region: Region, start: Array, radius: float) -> Region:
    """The part of a box where each standardised weight is within ``radius`` times their typical size of ``start``.

    The intercepts are standardised too, as the predictions at the features' mean, and so get rows and not bounds.
    """
    coef = layout.split(start)[0]
    means = layout.level(layout.features, np.full(len(samples), 1 / len(samples)))
    spread = np.sqrt(((layout.features - means) ** 2).mean(axis=tuple(range(layout.features.ndim - 1))))
    # Slopes of zero have no size of their own, and then the costs' spread stands in.
    reach = radius * (np.sqrt(np.mean((coef * spread) ** 2)) if coef.any() else samples.observed.std())
    widths = np.broadcast_to(np.divide(reach, spread, out=np.zeros(len(spread)), where=spread > 0), coef.shape)
    widths = np.r_[widths.ravel(), np.full(layout.intercepts, np.inf)]
    bounds = np.array([np.maximum(start - widths, region.bounds[0]), np.minimum(start + widths, region.bounds[1])])
    if (bounds[0] > bounds[1]).any():
        raise InputError("No predictor within trust_region of start meets coef_bounds. Widen either.")
    features = np.broadcast_to(means, (layout.intercepts, *layout.features.shape[1:]))
    rows = replace(layout, features=features).gradients(np.eye(layout.intercepts, len(layout.costs)))
    sides = rows @ start + [[-reach], [reach]]
    return Region(bounds, sparse.csr_array(rows), sides, layout.natural_sizes(samples.observed))


def read_start(layout: Layout, start: Any) -> Array:
    """The weights of the predictor ``start``, in the order of this layout's columns."""
    predictor = getattr(start, "predictor", start)
    if not isinstance(predictor, Predictor):
        raise InputError(f"start is a {type(start).__name__}. Pass a Predictor, from spo.fit or spo.load.")
    if predictor.coef.shape != layout.coef_shape or len(predictor.costs) != len(layout.costs):
        raise InputError(
            f"start predicts {len(predictor.costs)} costs with weights of shape {predictor.coef.shape}, and this "
            f"training has {len(layout.costs)} and {layout.coef_shape}. Pass a predictor of the same kind."
        )
    costs = replace(layout.costs, optional=frozenset())
    predictor = predictor._arranged(costs, costs.order(predictor.costs, "start's costs"))
    coef, intercept = predictor.coef, np.broadcast_to(predictor.intercept, len(costs))
    if predictor.features is not None and layout.feature_labels is not None:
        coef = coef[..., layout.feature_labels.order(predictor.features, "start's features")]
    if layout.intercepts < len(costs) and (intercept != intercept[0] * layout.intercepts).any():
        raise InputError("start has intercepts that this training lacks. Pass the same intercept= as before.")
    return np.r_[coef.ravel(), intercept[: layout.intercepts]]
