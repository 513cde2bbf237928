"""The linear map from a vector of weights to the predicted costs of the samples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.predictors.predictor import Predictor

if TYPE_CHECKING:
    from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span


@dataclass(frozen=True)
class Layout(ABC):
    """The samples' features, and how the weights act on them.

    The *weights* are one vector: the predictor's flattened ``coef``, then its trained intercepts. Any entries after
    those are a region's auxiliary variables, and predict nothing.
    """

    shared: ClassVar[bool]
    """Whether all costs share the weights."""

    features: Array
    costs: Columns
    feature_labels: Columns | None
    intercepts: int
    """How many intercepts are trained: 0, 1 or d; or, for families, the sum of theirs."""

    @property
    @abstractmethod
    def coef_shape(self) -> tuple[int, ...]:
        """The shape of the predictor's ``coef``. Its last axis runs over the features."""

    @abstractmethod
    def adjoint(self, slopes: Array) -> Array:
        """The (size,) gradient of ``Σ slopes · predict(weights)``, for ``slopes`` (N, d)."""

    @abstractmethod
    def gradients(self, slopes: Array) -> Array:
        """(N, size) each sample's term in ``adjoint``."""

    @abstractmethod
    def _terms(self, samples: Array, costs: Array) -> tuple[Array, Array]:
        """(m, p) the features of each of ``costs`` in its sample, and (m,) where the weights on them begin."""

    @abstractmethod
    def gram(self, shares: Array) -> Array:
        """The (size, size) matrix of the quadratic form ``Σ shares · ‖predict(weights)‖²``."""

    @abstractmethod
    def coordinates(self, span: Span) -> Coordinates:
        """Well-scaled coordinates for the directions of the weights that change a cost within ``span``."""

    @abstractmethod
    def fit_idle(self, samples: Samples, span: Span) -> Array:
        """The least-squares weights among those that change no cost within ``span``, and so no decision."""

    @property
    def owners(self) -> Array | None:
        """(size,) the one cost that each weight predicts, or None if weights predict several."""
        return None

    @property
    def intercept_of(self) -> Array:
        """(d,) the number of each cost's intercept, or of the one that it would have."""
        if self.shared and self.intercepts <= 1:
            return np.zeros(len(self.costs), dtype=int)
        return np.arange(len(self.costs))

    @property
    def first_costs(self) -> Array:
        """(intercepts,) the first cost that has each trained intercept."""
        return np.unique(self.intercept_of, return_index=True)[1][: self.intercepts]

    @property
    def intercept_labels(self) -> list[Hashable] | None:
        """The label of each intercept, trained or not. None where all costs have the same."""
        return None if self.shared and self.intercepts <= 1 else list(self.costs.labels)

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

    def take(self, rows: Array | list[int]) -> Layout:
        """The layout of the samples at ``rows``."""
        return replace(self, features=self.features[rows])

    def with_intercepts(self) -> Layout:
        """The same, with the usual intercepts if it has none."""
        return replace(self, intercepts=int(self.intercept_of.max()) + 1)

    def parts(self) -> dict[str, tuple[Layout, Array]]:
        """The layout of each family alone, and the positions of its costs. Without families, the name is empty."""
        return {"": (self, np.arange(len(self.costs)))}

    def inputs(self) -> dict[str, Array]:
        """The features of each of ``parts``."""
        return {name: part.features for name, (part, _) in self.parts().items()}

    def split(self, weights: Array) -> tuple[Array, Array]:
        """``coef`` and the trained intercepts."""
        return weights[: self.coef_size].reshape(self.coef_shape), weights[self.coef_size : self.size]

    def predictor(self, weights: Array) -> Predictor:
        """The predictor that has ``weights``."""
        coef, trained = self.split(np.array(weights, dtype=float))
        intercept: Any = trained if self.intercepts else np.zeros(len(self.costs))
        if self.shared and self.intercepts <= 1:
            intercept = float(intercept[0])
        return Predictor(coef, intercept, self.costs, self.feature_labels)

    def predict(self, weights: Array) -> Array:
        """The (N, d) costs, computed exactly as the user's ``predict`` will."""
        return self.predictor(weights)._apply(self.features)

    def entries(self, samples: Array, costs: Array) -> sparse.csr_array:
        """(m, size) rows whose product with the weights is ``predict(weights)[samples, costs]``."""
        values, first = self._terms(samples, costs)
        columns = first[:, None] + np.arange(values.shape[1])
        if self.intercepts:
            values = np.column_stack([values, np.ones(len(costs))])
            columns = np.column_stack([columns, self.coef_size + self.intercept_of[costs]])
        starts = np.arange(len(costs) + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(costs), self.size))

    def absorbed_mean(self, values: Array, shares: Array) -> Array:
        """The mean of ``values``, the features or the costs, as far as the intercepts can absorb it."""
        mean = np.tensordot(shares, values, axes=1)
        if self.shared and 0 < self.intercepts < len(self.costs):
            members = self.intercept_of == np.arange(self.intercepts)[:, None]
            return (members / members.sum(axis=1, keepdims=True) @ mean)[self.intercept_of]
        return mean if self.intercepts else np.zeros_like(mean)

    def intercept_rows(self, features: Array) -> Array:
        """(intercepts, size) rows that give the predictions for the ``first_costs``, at one sample's ``features``."""
        return replace(self, features=features[None]).entries(0 * self.first_costs, self.first_costs).toarray()

    def natural_sizes(self, observed: Array) -> Array:
        """(size,) the value at which each weight alone would predict costs about as large as ``observed``."""
        squares = replace(self, features=self.features**2).adjoint(np.ones(observed.shape)) / len(observed)
        return (np.sqrt(np.mean(observed**2)) or 1.0) / np.sqrt(np.where(squares > 0, squares, 1.0))

    def _intercept_slopes(self, slopes: Array) -> Array:
        if self.intercepts in (0, len(self.costs)):
            return slopes[:, : self.intercepts]
        if self.intercepts == 1:
            return slopes.sum(axis=1, keepdims=True)
        return np.column_stack([slopes[:, self.intercept_of == k].sum(axis=1) for k in range(self.intercepts)])
