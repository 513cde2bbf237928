"""The changes to a predictor that change no decision: a positive scale, and the *idle* directions of the weights.

A direction is idle if it adds the same amount to the predicted cost of every decision.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import RANK
from pyomo_spo.predictors.region import Region

# A step of natural size that changes a reduced cost, or violates an equation, by less than this is rounding noise.
_NOISE = 1e-11
# Added to the Gram matrix, so that steps which change no prediction have a length too.
_RIDGE = 1e-8


@dataclass(frozen=True)
class Steps:
    """A *move* z (m,) adds ``directions @ z`` to the weights, and ``rates @ z`` to the scale of what decides.

    Its length is the root mean square change of a prediction vector, as a share of a typical cost vector's length.
    """

    directions: Array
    rates: Array


@dataclass(frozen=True)
class Freedom:
    """The changes that keep all decisions, where those differ only within ``span``. Known cost terms fix the scale."""

    layout: Layout
    samples: Samples
    region: Region
    span: Span
    has_known_terms: bool

    @property
    def unit(self) -> float:
        """The root mean square length of an observed cost vector."""
        return float(np.sqrt(self.samples.mean((self.samples.observed**2).sum(axis=1)))) or 1.0

    @property
    def _scale_rate(self) -> float:
        return 0.0 if self.has_known_terms else 1.0

    def all_steps(self, weights: Array) -> Steps:
        """A basis of all such changes to ``weights``. The time grows with the cube of the number of weights."""
        layout, shares, size = self.layout, self.samples.shares, self.layout.size
        # A feature far from 0, such as a date, is all but parallel to the intercept until it is centred.
        mean = layout.absorbed_mean(layout.features, shares)
        spread, axes = layout.features - mean, tuple(range(layout.features.ndim - 1))
        centred = replace(layout, features=spread * (abs(spread).max(axes) > RANK * abs(layout.features).max(axes)))
        shift = np.zeros((size, size))
        shift[layout.coef_size :] = layout.intercept_rows(mean)
        shift[:, layout.coef_size :] = 0.0
        sizes = centred.natural_sizes(self.samples.observed)
        reduction = centred.coordinates(self.span).reduction * sizes
        reduction /= np.linalg.norm(reduction, axis=1, keepdims=True)
        idle = linalg.null_space(np.vstack([reduction, np.zeros(size)]), _NOISE)
        scaled = (weights[:size] + shift @ weights[:size]) / sizes
        deciding = scaled - idle @ (scaled @ idle)
        steps = np.column_stack([self._scale_rate * deciding, idle]) * sizes[:, None]
        auxiliary = np.diag(self.region.scale[size:])
        gram = linalg.block_diag(steps.T @ centred.gram(shares) @ steps, 0 * auxiliary)
        directions = linalg.block_diag(steps - shift @ steps, auxiliary)
        return self._orthonormal(directions, self._scale_rate * np.eye(1, len(gram))[0], gram)

    def few_steps(self, weights: Array, others: Steps) -> Steps:
        """Only these changes: to the scale of ``weights``, to the size of their idle part, and ``others``."""
        layout, trained = self.layout, weights[: self.layout.size]
        idle = layout.fit_idle(replace(self.samples, observed=layout.predict(trained)), self.span)
        ours = np.column_stack([self._scale_rate * (trained - idle), idle])
        directions = np.hstack([np.pad(ours, [(0, len(weights) - len(trained)), (0, 0)]), others.directions])
        products = [layout.adjoint(layout.predict(step) * self.samples.shares[:, None]) for step in directions.T]
        rates = np.r_[self._scale_rate, 0.0, others.rates]
        return self._orthonormal(directions, rates, np.array(products) @ directions[: len(trained)])

    def _orthonormal(self, directions: Array, rates: Array, gram: Array) -> Steps:
        """The combinations of ``directions`` that keep the region's equations, orthonormal under ``gram``."""
        combinations, region = np.eye(len(rates)), self.region
        if not region.is_free and region.interior.has_equations:
            interior = region.interior
            homogeneous = np.vstack([directions, np.zeros(len(rates))])
            violations = (homogeneous - interior.subspace @ homogeneous[interior.free])[:-1] / region.scale[:, None]
            _, singular, axes = np.linalg.svd(violations)
            combinations = axes[(singular > _NOISE * max(singular[0], 1.0)).sum() :].T
        values, axes = np.linalg.eigh(combinations.T @ gram @ combinations / self.unit**2)
        combinations = combinations @ axes / np.sqrt(abs(values) + _RIDGE)
        return Steps(directions @ combinations, rates @ combinations)
