"""Training data, checked once, and the vector of weights that goes with its shape."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.data.tables import Array, Columns, Table, align, is_cube, is_pandas, numbers_of, read_cube, read_table
from pyomo_spo.errors import InputError, TooLargeError
from pyomo_spo.weights.predictor import Predictor

MAX_SAMPLES = 1_000_000
"""One pass of training over this many takes seconds, and cannot be interrupted."""

MAX_WEIGHTS = 10_000
"""Training keeps matrices with a row and a column for each weight: 800 MB each at this size."""

MAX_NUMBERS = 50_000_000
"""In the data, with a column for each intercept of shared weights. Training keeps several copies of 400 MB."""


@dataclass(frozen=True)
class Samples:
    """N samples of features, (N, p) or (N, d, p), and of observed costs (N, d).

    A predictor is handled as one vector of *weights*: its flattened ``coef``, then its free intercepts.
    """

    features: Array
    observed: Array
    costs: Columns
    feature_labels: Columns | None
    intercepts: int
    """How many intercepts are trained: 0, 1 or d."""
    index: Any = None
    importance: Array | None = None
    """(N,) how much each sample counts, in any unit. None where all count alike."""

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def shares(self) -> Array:
        """(N,) each sample's share in a mean."""
        importance = np.ones(len(self)) if self.importance is None else self.importance
        return importance / importance.sum()

    def mean(self, values: Array) -> float:
        """The mean of ``values`` (N,), each by its sample's importance."""
        return float(np.average(values, weights=self.importance))

    def take(self, rows: Array | list[int]) -> Samples:
        """The samples at ``rows``."""
        index, importance = (None if column is None else column[rows] for column in (self.index, self.importance))
        features, observed = self.features[rows], self.observed[rows]
        return replace(self, features=features, observed=observed, index=index, importance=importance)

    @property
    def shared(self) -> bool:
        """Whether all costs share the weights."""
        return self.features.ndim == 3

    @property
    def coef_shape(self) -> tuple[int, ...]:
        """(p,) or (d, p)."""
        return self.features.shape[2:] if self.shared else (len(self.costs), self.features.shape[1])

    @property
    def coef_size(self) -> int:
        """How many of the weights are ``coef``."""
        return int(np.prod(self.coef_shape))

    @property
    def size(self) -> int:
        """How many weights there are."""
        return self.coef_size + self.intercepts

    @property
    def feature_columns(self) -> Columns:
        """The features' labels, or else their positions."""
        return self.feature_labels or Columns.of(range(self.features.shape[-1]))

    def split(self, weights: Array) -> tuple[Array, Array]:
        """``coef`` and the free intercepts."""
        return weights[: self.coef_size].reshape(self.coef_shape), weights[self.coef_size :]

    def predictor(self, weights: Array) -> Predictor:
        """The predictor that has ``weights``."""
        coef, free = self.split(np.array(weights, dtype=float))
        intercept: Any = free if self.intercepts else np.zeros(len(self.costs))
        if self.shared and self.intercepts <= 1:
            intercept = float(intercept[0])
        return Predictor(coef, intercept, self.costs, self.feature_labels)

    def predict(self, weights: Array) -> Array:
        """The (N, d) costs, computed exactly as the user's ``predict`` will."""
        return self.predictor(weights)._apply(self.features)


def _read_features(features: Any, costs: Columns) -> tuple[Table, Columns | None]:
    if is_cube(features):
        return read_cube(features, costs, None)
    if is_pandas(features, "Series"):
        features = features.to_frame()
    if is_pandas(features, "DataFrame"):
        labels = Columns.of(features.columns)
        return read_table(features, labels, "features"), labels
    values = numbers_of(features, "features")
    if values.ndim not in (1, 2, 3):
        raise InputError(
            f"features has shape {values.shape}. Pass (samples, features), or (samples, costs, features) "
            "where each cost has features of its own."
        )
    return Table(values[:, None] if values.ndim == 1 else values), None


def _check_size(samples: Samples) -> None:
    inputs = samples.observed.size * samples.size if samples.shared else samples.features.size
    sharing = "" if samples.shared else ", or share the weights with features of shape (samples, costs, features)"
    for count, most, what, remedy in (
        (len(samples), MAX_SAMPLES, "samples", "Train on a random subset, or on the most recent"),
        (samples.size, MAX_WEIGHTS, "weights", f"Use fewer features{sharing}"),
        (inputs + samples.observed.size, MAX_NUMBERS, "numbers", "Use fewer samples or features"),
    ):
        if count > most:
            raise TooLargeError(f"These data come to {count:,} {what}; the limit is {most:,}. {remedy}.")


def read_samples(costs: Columns, features: Any, observed: Any, intercept: Any) -> Samples:
    """Check the user's training data against the ``costs`` of their problem."""
    for name, data in (("features", features), ("observed", observed)):
        if data is None:
            raise InputError(f"{name}= is missing. Pass the history of features and of observed costs.")
    per_cost = isinstance(intercept, str) and intercept == "per_cost"
    if not (per_cost or isinstance(intercept, bool | np.bool_)):
        raise InputError(f"intercept is {intercept!r}. Pass True, False or 'per_cost'.")
    inputs, labels = _read_features(features, costs)
    targets = read_table(observed, costs, "observed")
    form = align({"features": inputs, "observed": targets})
    shape = inputs.values.shape
    if not len(form):
        raise InputError("features and observed have no rows. Pass at least one sample.")
    if len(shape) == 3 and shape[1] != len(costs):
        raise InputError(
            f"features has shape {shape}, but the problem has {len(costs)} costs. "
            f"Pass (samples, {len(costs)}, features), or (samples, features)."
        )
    if not shape[-1] and not intercept:
        raise InputError("features has no columns and intercept is False: nothing is left to train. Add either.")
    intercepts = 0 if not intercept else len(costs) if per_cost or len(shape) == 2 else 1
    samples = Samples(inputs.values, targets.values, costs, labels, intercepts, None if form.single else form.index)
    _check_size(samples)
    return samples


def read_importance(samples: Samples, sample_weight: Any) -> Array | None:
    """Check ``sample_weight=`` against ``samples``."""
    if sample_weight is None:
        return None
    table = read_table(sample_weight, Columns.of(["sample_weight"]), "sample_weight")
    align({"features": Table(samples.observed, index=samples.index), "sample_weight": table})
    importance = table.values[:, 0]
    if importance.min() < 0 or not importance.any():
        row = int(importance.argmin())
        raise InputError(f"sample_weight is {importance[row]:g} at row {row}. None may be negative, and not all 0.")
    return importance
