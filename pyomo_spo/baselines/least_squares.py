"""Least squares: the predictor that ignores the decision."""

from __future__ import annotations

import numpy as np

from pyomo_spo.samples import Samples
from pyomo_spo.tables import Array

# Directions of the standardised features that are smaller than this are rounding noise.
_RANK = 1e-12


def _regress(inputs: Array, targets: Array, magnitude: Array) -> Array:
    scale = np.linalg.norm(inputs, axis=0)
    scale[scale <= _RANK * magnitude] = np.inf
    return (np.linalg.lstsq(inputs / scale, targets, rcond=_RANK)[0].T / scale).T


def least_squares(samples: Samples, targets: Array | None = None) -> Array:
    """The weights that fit ``targets`` (N, d), by default the observed costs."""
    inputs, targets = samples.features, samples.observed if targets is None else targets
    axes = (0, 1) if samples.shared and samples.intercepts == 1 else (0,)
    input_mean, target_mean = (v.mean(axis=axes) * bool(samples.intercepts) for v in (inputs, targets))
    flat = (targets.size if samples.shared else len(targets), inputs.shape[-1])
    residual = targets - target_mean
    coef = _regress(
        (inputs - input_mean).reshape(flat),
        residual.ravel() if samples.shared else residual,
        np.linalg.norm(inputs.reshape(flat), axis=0),
    )
    intercept = np.atleast_1d(target_mean - input_mean @ coef)
    return np.r_[coef.T.ravel(), intercept[: samples.intercepts]]
