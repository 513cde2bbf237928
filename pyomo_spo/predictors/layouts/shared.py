"""The layout in which all costs share the weights, and each has features of its own: (N, d, p)."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import linalg

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.shared_coordinates import Slopes, WithCostIntercepts

# Directions of unit-scaled weights that move the decisions, or the predictions, by less than this move nothing.
_IDLE = 1e-11


class Shared(Layout):
    """Cost i of sample n is ``coef · features[n, i]``, plus the common intercept or its own."""

    shared = True

    @property
    def coef_shape(self) -> tuple[int, ...]:
        return self.features.shape[2:]

    def adjoint(self, slopes: Array) -> Array:
        return np.r_[np.tensordot(slopes, self.features, axes=2), self._intercept_slopes(slopes).sum(axis=0)]

    def gradients(self, slopes: Array) -> Array:
        return np.hstack([(slopes[:, None, :] @ self.features)[:, 0], self._intercept_slopes(slopes)])

    def _terms(self, samples: Array, costs: Array) -> tuple[Array, Array]:
        return self.features[samples, costs], np.zeros_like(costs)

    def gram(self, shares: Array) -> Array:
        weighted = self.features * shares[:, None, None]
        mixed = self._intercept_slopes(weighted.sum(axis=0).T)
        slopes = np.tensordot(weighted, self.features, axes=([0, 1], [0, 1]))
        levels = self._intercept_slopes(np.full((1, len(self.costs)), shares.sum()))
        return np.block([[slopes, mixed], [mixed.T, np.diag(levels[0])]])

    @property
    def _has_cost_intercepts(self) -> bool:
        """Whether each of several costs has an intercept of its own."""
        return self.intercepts == len(self.costs) > 1

    def coordinates(self, span: Span) -> Coordinates:
        coordinates = WithCostIntercepts(self, span) if self._has_cost_intercepts else Slopes(self, span)
        slopes = coordinates.slopes if isinstance(coordinates, WithCostIntercepts) else coordinates
        self._reductions[id(span)] = span, slopes.reduction
        return coordinates

    @cached_property
    def _reductions(self) -> dict[int, tuple[Span, Array]]:
        """A cache of ``Slopes.reduction`` with its span, by the id of that. Computing it takes many passes."""
        return {}

    def _idle_directions(self, span: Span) -> Array:
        """Rows that span the changes to ``coef`` and to common intercepts that change no cost within ``span``."""
        # In a copy of this layout, an id may belong to another span.
        if self._reductions.get(id(span), [None])[0] is not span:
            self.coordinates(span)
        reduction = self._reductions[id(span)][1]
        sizes, width = np.linalg.norm(reduction, axis=0), reduction.shape[1]
        sizes[sizes == 0] = 1.0
        # Older versions of SciPy take no empty matrix.
        padded = np.vstack([reduction / sizes, np.zeros(width)])
        return linalg.null_space(padded, _IDLE).T / sizes if width else np.zeros((0, 0))

    def fit_idle(self, samples: Samples, span: Span) -> Array:
        idle, shares = self._idle_directions(span), samples.shares
        roots = np.sqrt(shares * len(shares))[:, None]

        def predict(weights: Array) -> Array:
            return self.predict(np.pad(weights, (0, self.size - len(weights))))

        def to_fit(costs: Array) -> Array:
            """``costs`` (N, d) as one weighted vector, without the means that the costs' intercepts will fit."""
            return (roots * (costs - shares @ costs if self._has_cost_intercepts else costs)).ravel()

        # With dependent features, some idle directions predict nothing but rounding noise. Scaled up to fit, they
        # would change decisions, so each is judged beside the size of its terms.
        sizes = np.array([np.linalg.norm(predict(unit)) or 1.0 for unit in np.eye(idle.shape[1])])
        directions = np.linalg.qr((idle * sizes).T)[0].T / sizes
        effects = np.zeros((samples.observed.size, len(directions)))
        for number, direction in enumerate(directions):
            effects[:, number] = to_fit(predict(direction))
        left, singular, right = np.linalg.svd(effects, full_matrices=False)
        real = singular > _IDLE
        fitted = (to_fit(samples.observed) @ left)[real] / singular[real] @ right[real] @ directions
        if not self._has_cost_intercepts:
            return fitted
        mean = shares @ samples.observed
        return np.r_[fitted, mean - span.within(mean[None])[0] - shares @ predict(fitted)]
