"""Least squares: the predictor that ignores the decision."""

from __future__ import annotations

import numpy as np
from scipy.optimize import lsq_linear

from pyomo_spo.samples import Samples
from pyomo_spo.tables import Array

# Directions of the standardised features that are smaller than this are rounding noise.
_RANK = 1e-12


def _regress(inputs: Array, targets: Array, magnitude: Array) -> Array:
    scale = np.linalg.norm(inputs, axis=0)
    scale[scale <= _RANK * magnitude] = np.inf
    return (np.linalg.lstsq(inputs / scale, targets, rcond=_RANK)[0].T / scale).T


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


def least_squares(samples: Samples, targets: Array | None = None, limits: tuple[Array, Array] | None = None) -> Array:
    """The weights that fit ``targets`` (N, d), by default the observed costs, with ``coef`` within ``limits``."""
    inputs, targets = samples.features, samples.observed if targets is None else targets
    axes = (0, 1) if samples.shared and samples.intercepts == 1 else (0,)
    input_mean, target_mean = (v.mean(axis=axes) * bool(samples.intercepts) for v in (inputs, targets))
    flat = (targets.size if samples.shared else len(targets), inputs.shape[-1])
    centred, residual = (inputs - input_mean).reshape(flat), (targets - target_mean).reshape(flat[0], -1)
    if limits is None:
        coef = _regress(centred, residual, np.linalg.norm(inputs.reshape(flat), axis=0))
    else:
        lower, upper = (side.reshape(residual.shape[1], -1) for side in limits)
        coef = np.column_stack([_regress_within(centred, *each) for each in zip(residual.T, lower, upper, strict=True)])
    coef = coef[:, 0] if samples.shared else coef
    intercept = np.atleast_1d(target_mean - input_mean @ coef)
    return np.r_[coef.T.ravel(), intercept[: samples.intercepts]]
