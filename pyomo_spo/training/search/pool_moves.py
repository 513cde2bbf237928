"""Local searches on the pool, which step over the narrow ridges at which a descent stops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.run import Run
from pyomo_spo.training.search.walk import Walk, heat

# Lines: the stretches in a first turn and their growth, the lines in each, and the points on a line.
_STRETCHES, _GROWTH, _LINES, _POINTS = 40, 1.6, 500, 64
# Their first and last temperature, their longest half length, and the share of that which the shortest has.
_HOT, _COLD, _RADIUS, _SHORTEST = 0.7, 0.2, 0.05, 0.15
# So many decisions of each sample count, and the slopes of all lines together are at most this many numbers.
_NEAREST, _SLOPES = 8, 4e6
# After a stretch, predictions that are perturbed by about this share bring out the rivals nearby.
_PERTURBATION = 0.01
# The walk: its steps between checks, and the checks in a row that may gain less than this share, in a first turn.
_WALK_STEPS, _WALK_FAILURES, _WALK_GAIN = 20, 6, 1e-3
# With more samples than this to a coordinate, single cells matter less, and the walk gives up sooner.
_FEW_SAMPLES = 1.5


def along_lines(run: Run, turn: int) -> Iterator[float]:
    """Simulated annealing along random lines, on each of which the pool's regret is known exactly. Yields the work."""
    pool, point, size, random = run.pool, run.incumbent.point, run.space.size, run.search_random
    stretches, hot = int(_STRETCHES * _GROWTH ** min(turn, 40)), _HOT * heat(len(pool.samples), size)
    for temperature in np.geomspace(hot, _COLD, stretches) * min(1.0, 3 / np.sqrt(size)):
        best, point, work = _stretch(pool, point, temperature, random)
        run.incumbent.offer(best)
        point = best if (admitted := run.space.admit(point)) is None else admitted
        pool.ask(point, _PERTURBATION * random.normal(size=len(pool.samples)))
        yield work


def _stretch(pool: Pool, point: Array, temperature: float, random: np.random.Generator) -> tuple[Array, Array, float]:
    """From ``point`` along some lines: the best point on any, the last one reached, and the work.

    ``temperature`` is in median losses of a sample that has one.
    """
    instance, geometry = pool.instance(), pool.geometry
    position, scores, every = geometry.position(point), instance.scores(point), np.arange(instance.count)
    chosen = scores.argmin(axis=0)
    loss = instance.regrets[chosen, every]
    # Copies of the first decision fill a short list, and are left out.
    scores[1:][~instance.usage[:, 1:].any(axis=2).T & (instance.known[1:] == 0)] = np.inf
    nearest = np.argsort(scores, axis=0)[:_NEAREST]
    nearest = np.take_along_axis(nearest, np.argsort(-instance.regrets[nearest, every], axis=0), axis=0)
    samples, places = np.nonzero(np.isfinite(scores[nearest, every]).T)
    rivals = nearest[places, samples]
    rows = np.vstack([instance.rows(samples, chosen[samples], rivals) @ geometry.metric, geometry.inequalities])

    count = max(1, min(_LINES, int(_SLOPES / len(rows))))
    ways = random.normal(size=(count, len(position)))
    ways -= np.outer(ways @ position, position)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + np.finfo(float).tiny
    spacings = 2 * _RADIUS / _POINTS * _SHORTEST ** random.random(count)
    temperatures = np.full(count, temperature * (np.median(loss[loss > 0]) if loss.any() else 1.0))
    lines, steps = np.column_stack([spacings, temperatures, random.random((count, 2))]), np.empty((count, 3))
    starts = indices(np.searchsorted(samples, np.arange(instance.count + 1)))
    regrets = floats(instance.regrets[rivals, samples])
    kernels.walk_lines(starts, regrets, rows @ position, ways @ rows.T, lines, np.empty(_POINTS), steps)

    line = int(steps[:, 2].argmin())
    best = position + steps[:line, 0] @ ways[:line] + steps[line, 1] * ways[line]
    row_work = 1e-8 * len(position) + count * (8e-9 + 1e-10 * len(position))
    work = 1e-3 + 5e-9 * instance.usage.size + len(rows) * row_work
    return geometry.metric @ best, geometry.metric @ (position + steps[:, 0] @ ways), work


def across_cells(run: Run, turn: int) -> Iterator[float]:
    """The LP walk on the pool, for as long as it gains. A gain that is not borne out teaches the pool."""
    incumbent, failures = run.incumbent, 0
    patience = _WALK_FAILURES * min(1.0, _FEW_SAMPLES * run.space.size / len(run.pool.samples)) * (1 + turn)
    while failures < patience:
        instance, regret = run.pool.instance(), incumbent.regret
        walk, found = Walk(instance, incumbent.point, run.search_random), Incumbent(instance, incumbent.point)
        before = found.regret
        for _ in range(_WALK_STEPS):
            yield walk.step(run.budget)
            found.offer(walk.point)
        if found.regret < before:
            incumbent.offer(found.point)
        failures = 0 if incumbent.regret < regret * (1 - _WALK_GAIN) else failures + 1
