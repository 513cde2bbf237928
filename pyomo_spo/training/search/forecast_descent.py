"""Descent on the cost after recourse, for predicted right-hand sides, and the quantile regression that it starts from.

Noise of a *temperature*, in spreads, is added to the forecasts, which smooths the regret. An LP has slopes there, from
the bases of its two solves. A MILP's plans jump, so its slopes are the difference between two opposite draws.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pyomo_spo.clock import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.recourse.decider import RecourseDecider
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.weights.space import push

Slopes = Callable[[Array, Array, float], Array]
"""From (M, d) forecasts, their samples and a temperature, the (M, d) slopes of each sample's loss."""

# The memory of the direction and of the mean position.
_MOMENTUM, _AVERAGING = 0.8, 0.8
# A sample without a plan or a recourse pulls towards its observed values by this multiple of the usual slope.
_REPULSION = 3.0
# The probes for the prices of errors have about so many rows and variables in all. They take at least and at most so
# many samples, and move the entries in no fewer groups.
_PROBED_VALUES, _PROBED_SAMPLES, _FEWEST_GROUPS = 400_000, (4, 100), 4
# Starts are compared on so many samples.
_COMPARED = 32
# No quantile is nearer to an end than this.
_EXTREME = 0.02
# Quantile regression: its steps, the values in a batch, and the first and last length of a step in spreads.
_QUANTILE_STEPS, _QUANTILE_VALUES, _QUANTILE_RATES = 300, 50_000, (0.3, 1e-3)


class ForecastDescent:
    """One descent from ``point`` along ``slopes``. Moves that vary among the samples by a spread cost ``pull``."""

    def __init__(
        self, forecasts: Forecasts, slopes: Slopes, point: Array, random: np.random.Generator, pull: float = 0.0
    ) -> None:
        self._forecasts, self._slopes, self._random, self._pull = forecasts, slopes, random, pull
        self._space, self._shares = forecasts.space, forecasts.samples.shares
        self._position = self._start = self.point = forecasts.normalised(point)
        self._direction, self._power, self._steps = np.zeros(len(point)), 0.0, 0
        self._waiting = np.zeros(0, dtype=int)

    def step(self, temperature: float, batch: int, rate: float) -> None:
        """Take one step, of ``rate`` times the temperature, on the next ``batch`` samples."""
        enforced().check()
        if len(self._waiting) < batch:
            self._waiting = self._random.permutation(np.flatnonzero(self._shares))
        rows, self._waiting = np.sort(self._waiting[:batch]), self._waiting[batch:]
        space, spreads, across = self._space.take(rows), self._forecasts.spreads, self._forecasts.multiplier
        values = partial(self._forecasts.values, space=space)
        slopes = self._slopes(values(self._position) * spreads, rows, temperature) * spreads
        if self._pull:
            moves = values(self._position - self._start)
            slopes = slopes + 2 * self._pull / len(spreads) * (moves - moves.mean(axis=0))
        gradient = space.pullback(
            np.pad(slopes * (self._shares[rows] / self._shares[rows].sum())[:, None], [(0, 0), (0, 1)])
        )
        gradient -= across * (across @ gradient / (across @ across))
        self._steps += 1
        self._direction = _MOMENTUM * self._direction + (1 - _MOMENTUM) * gradient
        self._power += max(0.05, 1 / self._steps) * (np.mean(values(gradient) ** 2) - self._power)
        position = self._position - rate * temperature * self._direction / (np.sqrt(self._power) or 1.0)
        walls = self._forecasts.walls
        position = push(walls, push(walls, position))
        if across @ position > 0:
            self._position = position / (across @ position)
        self.point = _AVERAGING * self.point + (1 - _AVERAGING) * self._position


def _repelled(forecasts: Forecasts, slopes: Array, errors: Array, failed: Array) -> Array:
    """``slopes``, where those of the ``failed`` samples lead towards the observed values."""
    if failed.any():
        usual = np.sqrt(np.mean((slopes[~failed] * forecasts.spreads) ** 2)) if not failed.all() else 1.0
        ways = errors[failed] / forecasts.spreads
        lengths = np.sqrt(np.mean(ways**2, axis=1, keepdims=True))
        slopes[failed] = _REPULSION * usual * ways / np.where(lengths > 0, lengths, 1.0) / forecasts.spreads
    return slopes


def _by_bases(
    forecasts: Forecasts, decider: RecourseDecider, random: np.random.Generator, values: Array, rows: Array, heat: float
) -> Array:
    observed, noisy = (
        forecasts.samples.observed[rows],
        values + heat * forecasts.spreads * random.normal(size=values.shape),
    )
    costs, slopes = decider.realised(noisy, observed, rows, slopes=True)
    forecasts.charge(decider, 3 * len(rows))
    return _repelled(forecasts, slopes, noisy - observed, np.isinf(costs))


def _by_differences(
    forecasts: Forecasts, decider: RecourseDecider, random: np.random.Generator, values: Array, rows: Array, heat: float
) -> Array:
    observed, draws = forecasts.samples.observed[rows], random.choice([-1.0, 1.0], values.shape)
    if forecasts.layout.shared and forecasts.space.size < values.shape[1]:
        # The weights can move a forecast in few directions, and noise in the others would hide the slopes.
        space, mixes = forecasts.space.take(rows), random.choice([-1.0, 1.0], (forecasts.space.size, len(rows), 1))
        ways = np.stack([space.costs(axis)[:, :-1] for axis in np.eye(space.size)], axis=2)
        draws = (np.linalg.qr(ways)[0] @ mixes.transpose(1, 0, 2))[..., 0] * np.sqrt(values.shape[1] / space.size)
    # Each draw's size is scattered, which smooths the kinks that one size would leave.
    move = heat * forecasts.spreads * draws * random.uniform(0.3, 1.7, (len(rows), 1))
    up, down = (decider.realised(values + sign * move, observed, rows)[0] for sign in (1, -1))
    forecasts.charge(decider, 4 * len(rows))
    failed = np.isinf(up) | np.isinf(down)
    rises = np.subtract(up, down, out=np.zeros(len(rows)), where=~failed)[:, None]
    slopes = rises * draws / (2 * heat * forecasts.spreads * np.mean(draws**2))
    return _repelled(forecasts, slopes, values - observed, failed)


def descent_on(
    forecasts: Forecasts,
    decider: RecourseDecider,
    point: Array,
    random: np.random.Generator,
    pull: float = 0.0,
    *,
    differences: bool = False,
) -> ForecastDescent:
    """A descent on the cost after recourse by ``decider``, which may be that of the relaxation."""
    slopes = _by_bases if decider.is_linear and not differences else _by_differences
    return ForecastDescent(forecasts, partial(slopes, forecasts, decider, random), point, random, pull)


def _error_prices(forecasts: Forecasts, decider: RecourseDecider, random: np.random.Generator) -> Array:
    """(2, d) what it costs to forecast one entry too low, and too high, for each unit of a spread's error.

    In a large model, one probe moves several entries that lie far apart. Their slopes then share out what it loses.
    """
    joint, spreads, shares = decider.model.joint, forecasts.spreads, forecasts.samples.shares
    pairs = _PROBED_VALUES / (len(joint.rows) + len(joint.variables)) / 2
    count = int(np.clip(pairs / len(spreads), *_PROBED_SAMPLES))
    groups = min(max(int(pairs / count), _FEWEST_GROUPS), len(spreads))
    moves = spreads * (np.arange(len(spreads)) % groups == np.arange(groups)[:, None])
    moves = np.vstack([0 * spreads, -moves, moves])
    rows = np.tile(random.choice(len(shares), count, p=shares), len(moves))
    observed = forecasts.samples.observed[rows]
    probes = decider.model.domains.nearest(observed + moves.repeat(count, axis=0))
    costs, slopes = decider.realised(probes, observed, rows, slopes=True)
    forecasts.charge(decider, 3 * len(rows))
    costs, errors = costs.reshape(-1, count), (probes - observed).reshape(len(moves), count, -1)
    known = np.isfinite(costs) & np.isfinite(costs[0])
    losses = np.subtract(costs, costs[0], out=np.zeros(costs.shape), where=known).clip(0.0)
    errors = errors * known[..., None] * (moves != 0)[:, None]
    blame = (slopes.reshape(errors.shape) * errors).clip(0.0)
    blame = np.where(blame.any(axis=2, keepdims=True), blame, abs(errors) / spreads)
    blame /= np.maximum(blame.sum(axis=2, keepdims=True), np.finfo(float).tiny)
    lost, erred = (own[1:].reshape(2, -1, len(spreads)).sum(axis=1) for own in (losses[..., None] * blame, abs(errors)))
    return np.divide(lost, erred, out=np.zeros(lost.shape), where=erred > 0)


def quantile_point(forecasts: Forecasts, decider: RecourseDecider, point: Array, random: np.random.Generator) -> Array:
    """From ``point``, the quantile regression of each entry at ``under / (under + over)``, the prices of its errors.

    The ``decider`` is that of an LP or of a relaxation.
    """
    under, over = _error_prices(forecasts, decider, random)
    levels = np.divide(under, under + over, out=np.full(len(under), 0.5), where=under + over > 0)
    levels, observed = levels.clip(_EXTREME, 1 - _EXTREME), forecasts.samples.observed
    # With weights of its own, an entry's price changes only its pace.
    prices = under + over if forecasts.layout.shared else (under + over > 0) / forecasts.spreads

    def pinball(values: Array, rows: Array, heat: float) -> Array:
        return ((values > observed[rows]) - levels) * prices

    descent = ForecastDescent(forecasts, pinball, forecasts.without_outliers(point), random)
    for rate in np.geomspace(*_QUANTILE_RATES, _QUANTILE_STEPS).tolist():
        descent.step(rate, max(_QUANTILE_VALUES // len(levels), 50), 1.0)
    return descent.point


def better_start(forecasts: Forecasts, decider: RecourseDecider, point: Array, random: np.random.Generator) -> Array:
    """The best on a batch among ``point``, its quantile regression and the point between them.

    Where a stock lets errors make up for each other, a margin on every entry is too much.
    """
    rows = np.sort(random.permutation(np.flatnonzero(forecasts.samples.shares))[:_COMPARED])
    point, quantile = forecasts.normalised(point), quantile_point(forecasts, decider, point, random)
    space, observed = forecasts.space.take(rows), forecasts.samples.observed[rows]

    def cost(own: Array) -> float:
        costs = decider.realised(forecasts.values(own, space) * forecasts.spreads, observed, rows)[0]
        return float(forecasts.samples.shares[rows] @ costs)

    return min((point, (point + quantile) / 2, quantile), key=cost)
