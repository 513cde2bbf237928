"""The steps from a predictor that change no decision: a positive scale, and the idle directions."""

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

# A step of natural size that moves the decisions, or breaks an equation, by less than this does so through rounding.
_NOISE = 1e-11
# Steps that predict nothing are held back by this share of the others' stiffness.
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
    """What is left free where decisions differ within ``span``. Known cost terms make the scale ``has_known_terms``."""

    layout: Layout
    samples: Samples
    region: Region
    span: Span
    has_known_terms: bool

    @property
    def unit(self) -> float:
        """The root mean square length of an observed cost vector."""
        return float(np.sqrt(self.samples.mean((self.samples.observed**2).sum(axis=1)))) or 1.0

    def all_steps(self, weights: Array) -> Steps:
        """Every step from ``weights``. It takes the cube of their number."""
        layout, shares, size = self.layout, self.samples.shares, self.layout.size
        # A feature far from 0, such as a date, is all but parallel to the intercept until it is centred.
        mean = layout.level(layout.features, shares)
        spread, axes = layout.features - mean, tuple(range(layout.features.ndim - 1))
        centred = replace(layout, features=spread * (abs(spread).max(axes) > RANK * abs(layout.features).max(axes)))
        shift = np.zeros((size, size))
        shift[layout.coef_size :] = layout.level_rows(mean)
        shift[:, layout.coef_size :] = 0.0
        sizes = centred.natural_sizes(self.samples.observed)
        reduction = centred.coordinates(self.span).reduction * sizes
        reduction /= np.linalg.norm(reduction, axis=1, keepdims=True)
        idle = linalg.null_space(np.vstack([reduction, np.zeros(size)]), _NOISE)
        own = (weights[:size] + shift @ weights[:size]) / sizes
        steps = np.column_stack([(own - idle @ (own @ idle)) * (not self.has_known_terms), idle]) * sizes[:, None]
        auxiliary = np.diag(self.region.scale[size:])
        stiffness = linalg.block_diag(steps.T @ centred.gram(shares) @ steps, 0 * auxiliary)
        directions = linalg.block_diag(steps - shift @ steps, auxiliary)
        return self._whitened(directions, np.eye(1, len(stiffness))[0] * (not self.has_known_terms), stiffness)

    def few_steps(self, weights: Array, others: Steps) -> Steps:
        """The scale of ``weights``, the size of their idle part, and ``others``. Each takes a pass over the samples."""
        layout, own = self.layout, weights[: self.layout.size]
        idle = layout.fit_idle(replace(self.samples, observed=layout.predict(own)), self.span)
        ours = np.column_stack([(own - idle) * (not self.has_known_terms), idle])
        directions = np.hstack([np.pad(ours, [(0, len(weights) - len(own)), (0, 0)]), others.directions])
        pulls = [layout.adjoint(layout.predict(step) * self.samples.shares[:, None]) for step in directions.T]
        rates = np.r_[not self.has_known_terms, 0.0, others.rates]
        return self._whitened(directions, rates, np.array(pulls) @ directions[: len(own)])

    def _whitened(self, directions: Array, rates: Array, stiffness: Array) -> Steps:
        """The mixes of ``directions`` that keep the region's equations, orthonormal under ``stiffness``."""
        mixes, region = np.eye(len(rates)), self.region
        if not region.is_free and len((interior := region.interior).free) <= region.size:
            homogeneous = np.vstack([directions, np.zeros(len(rates))])
            broken = (homogeneous - interior.subspace @ homogeneous[interior.free])[:-1] / region.scale[:, None]
            _, singular, axes = np.linalg.svd(broken)
            mixes = axes[(singular > _NOISE * max(singular[0], 1.0)).sum() :].T
        values, axes = np.linalg.eigh(mixes.T @ stiffness @ mixes / self.unit**2)
        mixes = mixes @ axes / np.sqrt(abs(values) + _RIDGE)
        return Steps(directions @ mixes, rates @ mixes)
