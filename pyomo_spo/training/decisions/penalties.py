"""Leaving out the decisions that pay a huge penalty, whose size would swamp the search and the proof.

A predictor that takes one of them on any sample is worse than least squares. Every other predictor has the same regret
with them as without, so a bound that is proved without them holds for all.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable, PartTable

# A penalty is this many times larger than every regret below it.
_APART = 1e4


def without_penalties(
    tables: Sequence[tuple[DecisionTable, Array | slice]],
    observed: Array,
    predicted: Array,
    shares: Array,
    beaten: float,
) -> list[DecisionTable] | None:
    """Each table, for its samples, without such decisions; or None if there is none.

    ``predicted`` (N, d) has the mean regret ``beaten``. A decision stays unless it looks as ruinous there, since that
    shows that the weights can keep clear of it.
    """
    ranges = [[_range(part, observed[rows], shares[rows]) for part in table.parts] for table, rows in tables]
    lows, highs = np.hstack([extremes for each in ranges for extremes in each])
    ordinary = beaten
    while (larger := highs[lows <= _APART * ordinary].max(initial=0.0)) > ordinary:
        ordinary = larger
    if not (lows > _APART * ordinary).any():
        return None
    reduced = []
    for (table, rows), each in zip(tables, ranges, strict=True):
        parts = [
            part.take(np.minimum(extremes[0], 10 * _range(part, predicted[rows], shares[rows])[0]) <= _APART * ordinary)
            for part, extremes in zip(table.parts, each, strict=True)
        ]
        reduced.append(DecisionTable(parts, table.width))
    return reduced


def _range(part: PartTable, costs: Array, shares: Array) -> Array:
    """(2, K) the least and the most that each decision adds to the mean regret, over the samples."""
    regrets = part.regrets(costs) * shares[:, None]
    return np.array([regrets.min(axis=0), regrets.max(axis=0)])
