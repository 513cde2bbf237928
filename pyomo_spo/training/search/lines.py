"""Annealing along random lines, on the few decisions of each sample that are nearest to winning.

The regret on a whole line is known exactly, so the walk steps over the narrow ridges at which a descent stops.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.training.decisions.per_sample import PerSampleInstance
from pyomo_spo.training.search.smoothing import Smoothed

# Each sample's decisions that count, and the points on a line.
_NEAREST, _POINTS = 8, 64
# The length of a line is scattered down to this share of the radius.
_SHORTEST = 0.15
# The slopes of all lines together are at most this many numbers.
_SLOPES = 4e6


def walk_lines(
    instance: PerSampleInstance,
    geometry: Smoothed,
    point: Array,
    count: int,
    radius: float,
    temperature: float,
    random: np.random.Generator,
) -> tuple[Array, Array, float]:
    """From ``point`` along ``count`` lines: the best point on any, the last one reached, and the work.

    ``radius`` is a length in the ``geometry``. ``temperature`` is in median losses of a sample that has one.
    """
    position, scores, every = geometry.position(point), instance.scores(point), np.arange(instance.count)
    chosen = scores.argmin(axis=0)
    loss = instance.regrets[chosen, every]
    # Copies of the first decision fill a short list, and are left out.
    scores[1:][~instance.usage[:, 1:].any(axis=2).T & (instance.known[1:] == 0)] = np.inf
    nearest = np.argsort(scores, axis=0)[:_NEAREST]
    nearest = np.take_along_axis(nearest, np.argsort(-instance.regrets[nearest, every], axis=0), axis=0)
    samples, places = np.nonzero(np.isfinite(scores[nearest, every]).T)
    rivals = nearest[places, samples]
    rows = np.vstack([instance.rows(samples, chosen[samples], rivals) @ geometry.metric, geometry.walls])

    count = max(1, min(count, int(_SLOPES / len(rows))))
    ways = random.normal(size=(count, len(position)))
    ways -= np.outer(ways @ position, position)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + np.finfo(float).tiny
    spacings = 2 * radius / _POINTS * _SHORTEST ** random.random(count)
    heat = temperature * (np.median(loss[loss > 0]) if loss.any() else 1.0)
    lines, steps = np.column_stack([spacings, np.full(count, heat), random.random((count, 2))]), np.empty((count, 3))
    starts = np.searchsorted(samples, np.arange(instance.count + 1))
    regrets = floats(instance.regrets[rivals, samples])
    kernels.walk_lines(indices(starts), regrets, rows @ position, ways @ rows.T, lines, np.empty(_POINTS), steps)

    line = int(steps[:, 2].argmin())
    best = position + steps[:line, 0] @ ways[:line] + steps[line, 1] * ways[line]
    work = (
        1e-3 + 5e-9 * instance.usage.size + len(rows) * (1e-8 * len(position) + count * (8e-9 + 1e-10 * len(position)))
    )
    return geometry.metric @ best, geometry.metric @ (position + steps[:, 0] @ ways), work
