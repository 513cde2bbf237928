"""A regret with slopes everywhere, from any Decider: interpolated between the regrets on a grid."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.decider import Decider

# An observed value below this share of its sample's mean size is a zero, and says nothing of its own scale.
_NEGLIGIBLE = 1e-9


def interpolated_regret(
    decider: Decider, forecasts: Array, observed: Array, width: float, samples: Array
) -> tuple[Array, Array]:
    """The (N,) regret, interpolated on a grid, and its (N, d) gradients.

    A sample's grid passes through its observed values, in steps of ``width`` times them. A forecast lies in a simplex
    of d + 1 grid points (Kuhn, 1960), whose regrets are mixed linearly. So there is a slope even where plans jump.
    """
    losses, gradients, size = np.empty(len(observed)), np.empty(observed.shape), observed.shape[1]
    usual = abs(observed).mean(axis=1, keepdims=True)
    steps = width * np.where(abs(observed) > _NEGLIGIBLE * usual, abs(observed), np.where(usual > 0, usual, 1.0))
    cells, parts = np.divmod((forecasts - observed) / steps, 1.0)
    for rows in (np.arange(len(observed))[part] for part in batches(len(observed), size + 1)):
        ranks = np.argsort(np.argsort(-parts[rows], axis=1, kind="stable"), axis=1)
        regrets = np.empty((len(rows), size + 1))
        for part in batches(regrets.size, size):
            places, corners = np.divmod(np.arange(regrets.size)[part], size + 1)
            each, raised = rows[places], ranks[places] < corners[:, None]
            grid_points = observed[each] + (cells[each] + raised) * steps[each]
            regrets[places, corners] = decider.regret(grid_points, observed[each], samples[each])
        if (cut := np.isinf(regrets).any(axis=1)).any():
            # A grid point without a plan or a recourse counts as the worst of the others. The forecast must have both.
            exact = decider.take(samples[rows[cut]]).checked_regret(
                forecasts[rows[cut]], observed[rows[cut]], worst_tie=False
            )
            worst = regrets[cut].max(axis=1, where=np.isfinite(regrets[cut]), initial=-np.inf)
            regrets[cut] = np.minimum(regrets[cut], np.where(np.isfinite(worst), worst, exact)[:, None])
        rises = np.take_along_axis(np.diff(regrets, axis=1), ranks, axis=1)
        losses[rows], gradients[rows] = regrets[:, 0] + (rises * parts[rows]).sum(axis=1), rises / steps[rows]
    return np.maximum(losses, 0.0), gradients
