"""The user's features, costs and ``start=``, checked once and turned into a Layout, Samples and weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.data.containers import collected
from pyomo_spo.data.families import CostFamily, are_families, by_family, naming
from pyomo_spo.data.features import training_features
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.samples import Samples, read_importance
from pyomo_spo.data.tables import Array, Columns, Table, align, listing
from pyomo_spo.predictors.family_predictor import FamilyPredictor
from pyomo_spo.predictors.layouts.families import Families
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.per_cost import PerCost
from pyomo_spo.predictors.layouts.shared import Shared
from pyomo_spo.predictors.predictor import Predictor

MAX_SAMPLES = 1_000_000
"""One pass of training over this many takes seconds, and cannot be interrupted."""

MAX_WEIGHTS = 10_000
"""Training keeps matrices with a row and a column for each weight: 800 MB each at this size."""

MAX_NUMBERS = 50_000_000
"""In the features and the costs together. Training keeps several copies of 400 MB."""


def _check_size(layouts: list[Layout], samples: Samples, joined: bool) -> None:
    """Families are ``joined`` into one array, with a number for every sample, cost and weight."""
    sharing = ""
    if not all(layout.shared for layout in layouts):
        sharing = ", or share the weights with features of shape (samples, costs, features)"
    inputs = sum(samples.observed.size * layout.coef_size if joined else layout.features.size for layout in layouts)
    fewer_numbers = "Use fewer samples or features" + (sharing if joined else "")
    for count, most, what, remedy in (
        (len(samples), MAX_SAMPLES, "samples", "Train on a random subset, or on the most recent"),
        (sum(layout.size for layout in layouts), MAX_WEIGHTS, "weights", f"Use fewer features{sharing}"),
        (inputs + samples.observed.size, MAX_NUMBERS, "numbers", fewer_numbers),
    ):
        if count > most:
            raise TooLargeError(f"These data come to {count:,} {what}; the limit is {most:,}. {remedy}.")


def _read_layout(features: Any, costs: Columns, targets: Table, intercept: Any) -> tuple[Layout, Table]:
    inputs, labels = training_features(features, costs, targets)
    shape = inputs.values.shape
    if not shape[-1] and not intercept:
        raise InputError("features has no columns and intercept is False: nothing is left to train. Add either.")
    if len(shape) == 2:
        return PerCost(inputs.values, costs, labels, len(costs) if intercept else 0), inputs
    return Shared(inputs.values, costs, labels, len(costs) if intercept == "per_cost" else int(intercept)), inputs


def read_history(
    costs: Columns,
    features: Any,
    observed: Any,
    intercept: Any,
    sample_weight: Any = None,
    families: Mapping[str, CostFamily] | None = None,
) -> tuple[Layout, Samples]:
    """Check the user's training data against the ``costs`` of their problem, which may come in ``families``."""
    for name, data in (("features", features), ("observed", observed)):
        if data is None:
            raise InputError(f"{name}= is missing. Pass the history of features and of observed costs.")
    if not (intercept == "per_cost" if isinstance(intercept, str) else isinstance(intercept, bool | np.bool_)):
        raise InputError(f"intercept is {intercept!r}. Pass True, False or 'per_cost'.")
    features = collected(features)
    targets, inputs, parts = read_table(observed, costs, "observed"), {}, {}
    if families and are_families(features, families):
        for name, data in by_family(features, families).items():
            with naming(name):
                layout, inputs[f"features[{name!r}]"] = _read_layout(data, families[name].columns, targets, intercept)
            parts[name] = layout, families[name].positions
    else:
        layout, inputs["features"] = _read_layout(features, costs, targets, intercept)
    form = align({**inputs, "observed": targets})
    if not len(form):
        raise InputError("features and observed have no rows. Pass at least one sample.")
    rows = Table(targets.values, index=None if form.single else form.index)
    samples = Samples(rows.values, rows.index, read_importance(rows, sample_weight), form.coordinates, targets.places)
    _check_size([part for part, _ in parts.values()] or [layout], samples, joined=bool(parts))
    return Families.of(costs, parts) if parts else layout, samples


def _family_start(layout: Layout, predictor: Predictor) -> Array:
    ours, theirs = (list(getattr(side, "families", ())) for side in (layout, predictor))
    if set(ours) != set(theirs):
        raise InputError(
            f"start has features by family for {listing(theirs) or 'no costs'}, and this training for "
            f"{listing(ours) or 'none'}. Pass a predictor of the same kind."
        )
    assert isinstance(layout, Families)
    assert isinstance(predictor, FamilyPredictor)
    weights = np.empty(layout.size)
    for name, family in layout.families.items():
        with naming(name):
            weights[layout.places(family)] = read_start(family.layout, predictor.families[name])
    return weights


def read_start(layout: Layout, start: Any) -> Array:
    """The weights of the predictor ``start``, in the order of this layout's columns."""
    predictor = getattr(start, "predictor", start)
    if not isinstance(predictor, Predictor):
        raise InputError(f"start is a {type(start).__name__}. Pass a Predictor, from spo.fit or spo.load.")
    if isinstance(layout, Families) or isinstance(predictor, FamilyPredictor):
        return _family_start(layout, predictor)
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
