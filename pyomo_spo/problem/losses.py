"""Losses that stand in for the regret and have a gradient in the predicted costs. They need only a ``Decider``.

Both rest on the optimal value V, which is concave in the costs and whose gradient is the usage of the best decision.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider, value_of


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
