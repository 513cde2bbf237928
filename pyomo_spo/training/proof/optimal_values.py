"""A cache of the lower level's solutions at the corners of the simplices.

With ĉ the predicted costs at a point and c the observed ones, *rung* l holds V(2^l ĉ + c), where V is the optimal
value. Each sample's predictions are scaled so that the same rungs suit all. Values are relative to each sample's best
decision, and are multiplied by the sample's share.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.pool import Pool

RUNGS = 20
"""On higher rungs, the observed costs would be lost in a solver's tolerance."""
PLAIN = -1
"""In place of a rung: the decisions at the point itself."""

# A solver's optimal value may be too high by this share of its terms, which is its tolerance. That is taken off.
_SOLVER_ERROR = 1e-7
# Costs are divided by the multiplier of the known terms, so a smaller one gives no usable value.
_LEAST_MULTIPLIER = 1e-3
# The bytes for the slopes and the values together, and the most points.
_MEMORY, _MOST_POINTS = 5e8, 200_000
# The rows of values that are reserved for each point.
_ROWS = 6
# An LP's sweep takes this share of the time of its warm solves. Any solve costs at least so many work units.
_SWEEP_SHARE, _LEAST_WORK = 0.2, 1e-6
# The work units for which the lower level is solved at a time.
_STEP = 0.03


def solve_work(pool: Pool) -> float:
    """The work units of one solve among many."""
    sweeps = not pool.has_quick_route and pool.decider.route is not None and not pool.decider.matrices(0).integer.any()
    return pool.sample_work * (_SWEEP_SHARE if sweeps else 1.0) + _LEAST_WORK + 3e-8 * pool.truth.shape[1]


def _cost_maps(pool: Pool, axes: Array) -> Array:
    """(N, q, d + 1) each sample's predicted costs along the ``axes``, scaled to about the size of the observed ones."""
    space, span = pool.space, pool.space.coordinates.span
    (count, width), size = pool.truth.shape, len(axes)
    maps = np.empty((count, size, width))
    for k, costs in enumerate(map(space.costs, axes)):
        maps[:, k] = np.column_stack([span.lift(costs[:, :-1].T).T * space.unit, costs[:, -1]])
    predicted = np.sqrt(sum((span.within(maps[:, k, :-1]) ** 2).sum(axis=1) for k in range(size)) / size)
    observed = np.linalg.norm(span.within(pool.samples.observed), axis=1)
    nonzero = (predicted > 0) & (observed > 0)
    ratios = predicted[nonzero] / observed[nonzero]
    typical = float(np.median(ratios)) if len(ratios) else 1.0
    scales = np.ones(count)
    scales[nonzero] = np.sqrt(ratios / typical)
    maps /= typical * scales[:, None, None]
    return maps


class OptimalValues:
    """For points whose coordinates go along the ``axes`` (q, size) of the pool's space.

    Attributes
    ----------
    points : (V, q)
    slopes : (V, q, N)
        A point times these is what it predicts for the decisions at point v.
    totals : (V, q)
        Their sums over the samples.
    regrets : (V,)
        The mean regret of those decisions.
    values : (rows, N)
        No more than the optimal values.
    rows : (V, RUNGS + 1)
        The row of ``values`` for each point and rung, or -1. The last column says whether the decisions are known.
    """

    def __init__(self, pool: Pool, axes: Array) -> None:
        self.pool = pool
        count, size = len(pool.truth), len(axes)
        self._best = pool.images[:, 0]
        self._truth = np.column_stack([pool.samples.observed, np.ones(count)])
        self._maps = _cost_maps(pool, axes)
        self._reach = abs(pool.images - self._best[:, None]).max(axis=1)
        most = int(min(_MEMORY / (8 * count * (size + _ROWS)), _MOST_POINTS)) + 4 * size
        self.points, self.totals, self.regrets = np.empty((most, size)), np.empty((most, size)), np.empty(most)
        self.slopes, self.values = np.empty((most, size, count)), np.empty((_ROWS * most, count))
        self.rows = np.empty((most, RUNGS + 1), dtype=np.int32)
        self._numbers: dict[bytes, int] = {}
        self._filled = 0

    def has_room(self, points: int, rows: int) -> bool:
        """Whether so many more fit."""
        return len(self._numbers) + points <= len(self.points) and self._filled + rows <= len(self.values)

    def numbers(self, points: Array) -> Array:
        """The number of each of the ``points`` (m, q). New ones are added."""
        known = self._numbers
        # Adding 0 turns -0.0 into 0.0, whose bytes differ.
        keys = [point.tobytes() for point in points + 0.0]
        for key, point in zip(keys, points, strict=True):
            if key not in known:
                self.points[len(known)], self.rows[len(known)] = point, -1
                known[key] = len(known)
        return np.array([known[key] for key in keys], dtype=int)

    def missing(self, numbers: Array, rungs: Array) -> Array:
        """(m, 2) the distinct pairs of ``numbers`` and ``rungs`` that have not been solved."""
        numbers, rungs = np.broadcast_arrays(numbers, rungs)
        absent = self.rows[numbers, rungs] < 0
        points, places = np.divmod(np.unique(numbers[absent] * (RUNGS + 1) + rungs[absent] + 1), RUNGS + 1)
        return np.column_stack([points, places - 1])

    def solve(self, pairs: Array) -> Iterator[float]:
        """Solve every sample for the ``pairs`` of a number and a rung. Yields the work, a little at a time."""
        if not len(pairs):
            return
        pool, (count, size, width) = self.pool, self._maps.shape
        numbers, rungs = pairs.T
        plain = rungs == PLAIN
        mixes = np.column_stack([self.points[numbers] * 2.0 ** rungs[:, None], ~plain])
        work = solve_work(pool) * len(pairs)
        values = np.empty((len(pairs), count))
        slopes, regrets = np.empty((count, size, plain.sum())), np.empty((count, plain.sum()))
        step = int(_STEP / work) + 1
        for part in (slice(begin, begin + step) for begin in range(0, count, step)):
            maps = np.concatenate([self._maps[part], self._truth[part, None]], axis=1)
            costs = mixes @ maps
            usable = costs[..., -1] >= _LEAST_MULTIPLIER
            changes = self._changes(costs, np.arange(count)[part])
            reach = self._reach[part] = np.maximum(self._reach[part], abs(changes).max(axis=1))
            # A solver's error goes with the whole value, of which the known terms may be mostly a constant.
            sizes = abs(maps) @ (reach + abs(self._best[part]) * (np.arange(width) < width - 1))[..., None]
            found = np.einsum("nmd,nmd->nm", costs, changes) - _SOLVER_ERROR * sizes[..., 0] @ abs(mixes).T
            values[:, part] = np.where(usable, found, -1e100).T
            priced = maps @ changes[:, plain].swapaxes(1, 2)
            slopes[part], regrets[part] = priced[:, :-1], priced[:, -1]
            yield 5e-4 + work * len(maps)
        shares, rows = pool.samples.shares, self._filled + np.arange(np.count_nonzero(~plain))
        self.values[rows] = values[~plain] * shares
        self._filled += len(rows)
        self.slopes[numbers[plain]], self.totals[numbers[plain]] = slopes.T * shares, slopes.T @ shares
        self.regrets[numbers[plain]] = shares @ regrets
        self.rows[numbers[~plain], rungs[~plain]], self.rows[numbers[plain], PLAIN] = rows, 0

    def _changes(self, costs: Array, samples: Array) -> Array:
        """(n, m, d + 1) how the optima of ``costs`` differ from the best. The last cost multiplies the known terms."""
        pool, owners = self.pool, np.repeat(samples, costs.shape[1])
        enforced().check()
        flat = costs.reshape(len(owners), -1)
        decisions = pool.decider.sweep(flat[:, :-1] / np.maximum(flat[:, -1:], _LEAST_MULTIPLIER), owners)
        return pool.decider.images(decisions, owners).reshape(costs.shape) - self._best[samples, None]
