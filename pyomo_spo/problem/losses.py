"""Losses that stand in for the regret and have a gradient in the predictions. They need only a ``Decider``.

Those for costs rest on the optimal value V, which is concave, and whose gradient is the best decision's usage.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.batches import batches
from pyomo_spo.problem.deciders.decider import Decider, value_of
from pyomo_spo.problem.deciders.recourse.decider import RecourseDecider

# An observed value below this share of its sample's mean size is a zero, and says nothing of its own scale.
_NEGLIGIBLE = 1e-9


def spo_plus(
    decider: Decider, predicted: Array, observed: Array, optimal: Array | None = None, samples: Array | None = None
) -> tuple[Array, Array]:
    """The (M,) SPO+ losses of Elmachtoub and Grigas, and their (M, d) subgradients.

    A loss is the regret of the truly best decision under the costs ``2 × predicted − observed``. ``optimal`` holds
    the images of those decisions, if they are at hand.
    """
    if optimal is None:
        optimal = decider.images(decider.optima(observed, samples), samples)
    mirrored = 2 * predicted - observed
    excess = optimal - decider.images(decider.best(mirrored, samples), samples)
    return np.maximum(value_of(excess, mirrored), 0.0), 2 * excess[:, :-1]


def smoothed_regret(decider: Decider, predicted: Array, observed: Array, width: float) -> tuple[Array, Array]:
    """The (N,) mean regret of ``(predicted + t × observed) / (1 + t)`` for t within ±``width``, and its gradients.

    Along that path the slope of ``(1 + t) V`` is what the decision really costs, so the mean is a difference of two
    optimal values (Gupta and Huang, 2024).
    """
    optimal = decider.images(decider.optima(observed))
    towards, away = (decider.images(decider.best((predicted + t * observed) / (1 + t))) for t in (width, -width))
    slopes = (towards - away) / (2 * width)
    losses = value_of(slopes, predicted) + value_of((towards + away) / 2 - optimal, observed)
    return np.maximum(losses, 0.0), slopes[:, :-1]


def interpolated_regret(
    decider: RecourseDecider, predicted: Array, observed: Array, width: float
) -> tuple[Array, Array]:
    """For predicted right-hand sides: the (N,) regret, interpolated on a grid, and its (N, d) gradients.

    A sample's grid passes through its observed values, in steps of ``width`` times them. A forecast lies in a simplex
    of d + 1 grid points (Kuhn, 1960), whose regrets are mixed linearly. So there is a slope even where plans jump.
    """
    losses, gradients, size = np.empty(len(observed)), np.empty(observed.shape), observed.shape[1]
    usual = abs(observed).mean(axis=1, keepdims=True)
    steps = width * np.where(abs(observed) > _NEGLIGIBLE * usual, abs(observed), np.where(usual > 0, usual, 1.0))
    cells, parts = np.divmod((predicted - observed) / steps, 1.0)
    for rows in (np.arange(len(observed))[own] for own in batches(len(observed), size * (size + 1))):
        ranks = np.argsort(np.argsort(-parts[rows], axis=1, kind="stable"), axis=1)
        raised = ranks[:, None] < np.arange(size + 1)[:, None]
        corners, each = observed[rows, None] + (cells[rows, None] + raised) * steps[rows, None], rows.repeat(size + 1)
        regrets = decider.regret(corners.reshape(-1, size), observed[each], each, strict=False).reshape(len(rows), -1)
        if (cut := np.isinf(regrets).any(axis=1)).any():
            # A grid point without a plan or a recourse counts as the worst of the others. The forecast must have both.
            own = decider.regret(predicted[rows[cut]], observed[rows[cut]], rows[cut])
            worst = regrets[cut].max(axis=1, where=np.isfinite(regrets[cut]), initial=-np.inf)
            regrets[cut] = np.minimum(regrets[cut], np.where(np.isfinite(worst), worst, own)[:, None])
        rises = np.take_along_axis(np.diff(regrets, axis=1), ranks, axis=1)
        losses[rows], gradients[rows] = regrets[:, 0] + (rises * parts[rows]).sum(axis=1), rises / steps[rows]
    return np.maximum(losses, 0.0), gradients
