"""Least squares: the predictor that ignores the decision."""

from __future__ import annotations

import numpy as np
from scipy.optimize import lsq_linear

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array

# A spread or a direction that is this small beside the numbers it comes from is rounding noise.
RANK = 1e-12


def centre(samples: Samples, values: Array) -> Array:
    """The part of ``values``, the features or the costs, that the intercepts can absorb."""
    mean = np.tensordot(samples.shares, values, axes=1)
    return (mean.mean(axis=0) if samples.shared and samples.intercepts == 1 else mean) * bool(samples.intercepts)


def _regress(inputs: Array, targets: Array, magnitude: Array) -> Array:
    scale = np.linalg.norm(inputs, axis=0)
    scale[scale <= RANK * magnitude] = np.inf
    return (np.linalg.lstsq(inputs / scale, targets, rcond=RANK)[0].T / scale).T


def _regress_within(inputs: Array, target: Array, lower: Array, upper: Array) -> Array:
    free, coef = lower < upper, np.where(lower < upper, 0.0, lower)
    rest = target - inputs @ coef
    if free.any():
        sizes = np.linalg.norm(inputs[:, free], axis=0)
        sizes[sizes == 0] = 1.0
        unit = np.linalg.norm(rest) or 1.0
        bounds = lower[free] * sizes / unit, upper[free] * sizes / unit
        coef[free] = lsq_linear(inputs[:, free] / sizes, rest / unit, bounds, method="bvls").x * unit / sizes
    return np.clip(coef, lower, upper)


def least_squares(
    samples: Samples, targets: Array | None = None, limits: tuple[Array, Array] | None = None, *, ridge: float = 0.0
) -> Array:
    """The weights that fit ``targets`` (N, d), by default the observed costs, with ``coef`` within ``limits``.

    Each regression minimises its mean squared error plus ``ridge`` × Σ (coefficient × its feature's spread)².
    """
    inputs, targets = samples.features, samples.observed if targets is None else targets
    input_mean, target_mean = centre(samples, inputs), centre(samples, targets)
    roots = np.sqrt(
        np.repeat(samples.shares, targets.shape[1]) / targets.shape[1] if samples.shared else samples.shares
    )
    flat = (len(roots), inputs.shape[-1])
    centred = (inputs - input_mean).reshape(flat) * roots[:, None]
    residual = (targets - target_mean).reshape(len(roots), -1) * roots[:, None]
    magnitude = np.linalg.norm(inputs.reshape(flat) * roots[:, None], axis=0)
    if ridge:
        centred = np.vstack([centred, np.diag(np.sqrt(ridge) * np.linalg.norm(centred, axis=0))])
        residual = np.vstack([residual, np.zeros((flat[1], residual.shape[1]))])
    if limits is None:
        coef = _regress(centred, residual, magnitude)
    else:
        # A constant feature is left as rounding noise by centring, and must not be fitted as if it were a signal.
        centred[:, np.linalg.norm(centred, axis=0) <= RANK * magnitude] = 0.0
        lower, upper = (side.reshape(residual.shape[1], -1) for side in limits)
        coef = np.column_stack([_regress_within(centred, *each) for each in zip(residual.T, lower, upper, strict=True)])
    coef = coef[:, 0] if samples.shared else coef
    intercept = np.atleast_1d(target_mean - input_mean @ coef)
    return np.r_[coef.T.ravel(), intercept[: samples.intercepts]]
