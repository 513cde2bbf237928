"""Make predictions look like costs, using only the freedom that changes no decision."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.weights.coordinates import Span, coordinates_for
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.space import Limits

# The scale never falls below this share of the one that would match the costs' spread, so it stays positive.
_LEAST_SCALE = 0.1
# Directions of unit-scaled weights that move the decisions, or the predictions, by less than this move nothing.
_FREE = 1e-11


def _fit_along(samples: Samples, directions: Array, targets: Array) -> Array:
    """The mix of ``directions`` (m, weights) whose predictions are nearest to ``targets`` (N, d).

    With dependent features, some mixes predict nothing but rounding noise. Scaled up to fit, they would change
    decisions, so each is judged beside the size of its terms.
    """
    sizes = np.array([np.linalg.norm(samples.predict(unit)) or 1.0 for unit in np.eye(directions.shape[1])])
    directions = np.linalg.qr((directions * sizes).T)[0].T / sizes
    effects = np.zeros((targets.size, len(directions)))
    for number, direction in enumerate(directions):
        effects[:, number] = samples.predict(direction).ravel()
    left, singular, right = np.linalg.svd(effects, full_matrices=False)
    real = singular > _FREE
    return (targets.ravel() @ left)[real] / singular[real] @ right[real] @ directions


def _fit_freely(samples: Samples, span: Span, free: Array, targets: Array) -> Array:
    """The weights nearest to ``targets`` (N, d) among those that decide nothing and use only ``free`` features."""
    narrow = replace(samples, features=samples.features[..., free])
    count = narrow.coef_size + narrow.intercepts
    if not count:
        return np.zeros(samples.coef_size)
    if samples.shared:
        reduction = coordinates_for(narrow, span).reduction
        sizes = np.linalg.norm(reduction, axis=0)
        sizes[sizes == 0] = 1.0
        idle = linalg.null_space(np.vstack([reduction / sizes, np.zeros(count)]), _FREE).T / sizes
        fitted = _fit_along(narrow, idle, targets)
    else:
        deciding = np.linalg.qr((span.basis / abs(span.basis).max(axis=1, keepdims=True, initial=0.0)).T)[0]
        fitted = least_squares(narrow, targets - targets @ deciding @ deciding.T)
    coef = np.zeros(samples.coef_shape)
    coef[..., free], intercepts = narrow.split(fitted)
    return np.r_[coef.ravel(), intercepts]


def _scales_within(coef: Array, limits: Limits | None) -> tuple[float, float]:
    if limits is None:
        return 0.0, np.inf
    ratios = np.sort(np.array(limits)[:, coef != 0] / coef[coef != 0], axis=0)
    return float(ratios[0].max(initial=0.0)), float(ratios[1].min(initial=np.inf))


def calibrate(samples: Samples, span: Span, weights: Array, limits: Limits | None, *, scalable: bool) -> Array:
    """The least-squares predictor among those that rank all decisions as ``weights`` do.

    Unless ``scalable``, known cost terms have fixed the scale. Features with ``limits`` are only rescaled.
    """
    free: Any = np.ones(samples.coef_shape[-1], dtype=bool)
    if limits is not None:
        free = ~np.isfinite(limits).reshape(-1, len(free)).any(axis=0)
    deciding = weights - _fit_freely(samples, span, free, samples.predict(weights))
    offset = _fit_freely(samples, span, free, samples.observed)
    predicted, wanted = samples.predict(deciding).ravel(), (samples.observed - samples.predict(offset)).ravel()
    size, scale = np.linalg.norm(predicted), 1.0
    if scalable and size and wanted.any():
        scale = max(predicted @ wanted / size**2, _LEAST_SCALE * np.linalg.norm(wanted) / size)
        scale = float(np.clip(scale, *_scales_within(deciding[: samples.coef_size], limits)))
    return scale * deciding + offset
