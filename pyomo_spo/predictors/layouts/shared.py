"""The layout in which all costs share the weights, and each has features of its own: (N, d, p)."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import linalg

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Coordinates, Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.shared_coordinates import Levelled, Slopes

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
    def _levelled(self) -> bool:
        """Whether each of several costs has an intercept of its own."""
        return self.intercepts == len(self.costs) > 1

    def coordinates(self, span: Span) -> Coordinates:
        coordinates = Levelled(self, span) if self._levelled else Slopes(self, span)
        slopes = coordinates.slopes if isinstance(coordinates, Levelled) else coordinates
        self._reductions[id(span)] = span, slopes.reduction
        return coordinates

    @cached_property
    def _reductions(self) -> dict[int, tuple[Span, Array]]:
        """For each span so far, how ``coef`` and common intercepts move the decisions. That takes many passes."""
        return {}

    def fit_idle(self, samples: Samples, span: Span) -> Array:
        if self._reductions.get(id(span), [None])[0] is not span:
            self.coordinates(span)
        reduction, levelled = self._reductions[id(span)][1], self._levelled
        sizes, width = np.linalg.norm(reduction, axis=0), reduction.shape[1]
        sizes[sizes == 0] = 1.0
        # Older versions of SciPy take no empty matrix.
        padded = np.vstack([reduction / sizes, np.zeros(width)])
        idle = linalg.null_space(padded, _IDLE).T / sizes if width else np.zeros((0, 0))

        def predict(own: Array) -> Array:
            return self.predict(np.pad(own, (0, self.size - width)))

        # With dependent features, some idle directions predict nothing but rounding noise. Scaled up to fit, they
        # would change decisions, so each is judged beside the size of its terms.
        sizes = np.array([np.linalg.norm(predict(unit)) or 1.0 for unit in np.eye(width)])
        directions = np.linalg.qr((idle * sizes).T)[0].T / sizes
        effects, shares = np.zeros((samples.observed.size, len(directions))), samples.shares
        roots = np.sqrt(shares * len(shares))[:, None]
        for number, direction in enumerate(directions):
            effect = predict(direction)
            effects[:, number] = (roots * (effect - levelled * shares @ effect)).ravel()
        left, singular, right = np.linalg.svd(effects, full_matrices=False)
        real, mean = singular > _IDLE, levelled * shares @ samples.observed
        fitted = ((roots * (samples.observed - mean)).ravel() @ left)[real] / singular[real] @ right[real] @ directions
        if not levelled:
            return fitted
        return np.r_[fitted, mean - span.within(mean[None])[0] - shares @ predict(fitted)]
