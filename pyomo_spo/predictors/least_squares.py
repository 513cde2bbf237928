"""Least squares: the predictor that ignores the decision."""

from __future__ import annotations

import numpy as np
from scipy.optimize import lsq_linear

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.region import Region

# A spread or a singular value below this share of the numbers that it comes from is rounding noise.
RANK = 1e-12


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
    layout: Layout, targets: Array, shares: Array, region: Region | None = None, *, ridge: float = 0.0
) -> Array:
    """The weights in ``region`` that fit ``targets`` (N, d) best, where each sample counts by its share.

    Each regression minimises its mean squared error plus ``ridge`` × Σ (coefficient × its feature's spread)².
    """
    inputs = layout.features
    input_mean, target_mean = layout.absorbed_mean(inputs, shares), layout.absorbed_mean(targets, shares)
    repeats = int(np.prod(inputs.shape[1:-1]))
    roots = np.sqrt(np.repeat(shares, repeats) / repeats)
    flat = (len(roots), inputs.shape[-1])
    centred = (inputs - input_mean).reshape(flat) * roots[:, None]
    residual = (targets - target_mean).reshape(len(roots), -1) * roots[:, None]
    magnitude = np.linalg.norm(inputs.reshape(flat) * roots[:, None], axis=0)
    if ridge:
        centred = np.vstack([centred, np.diag(np.sqrt(ridge) * np.linalg.norm(centred, axis=0))])
        residual = np.vstack([residual, np.zeros((flat[1], residual.shape[1]))])
    # Bounds on ``coef`` alone leave one small regression for each cost, however many weights there are.
    separable = region is not None and region.bounds_only(layout.coef_size)
    if region is not None and separable and not region.is_free:
        # A constant feature is left as rounding noise by centring, and must not be fitted as if it were a signal.
        centred[:, np.linalg.norm(centred, axis=0) <= RANK * magnitude] = 0.0
        lower, upper = (side[: layout.coef_size].reshape(residual.shape[1], -1) for side in region.bounds)
        coef = np.column_stack([_regress_within(centred, *each) for each in zip(residual.T, lower, upper, strict=True)])
    else:
        coef = _regress(centred, residual, magnitude)
    coef = coef.T.reshape(layout.coef_shape)
    weights = np.r_[coef.ravel(), (target_mean - input_mean @ coef.T)[layout.first_costs]]
    return weights if region is None or separable else region.project(weights, lambda: layout.gram(shares))
