"""Objectives on the forecasts themselves, which need nothing but a Decider.

Noise of a temperature, in spreads, is added to the forecasts, which smooths the settled cost. An LP has slopes there,
from the bases of its two solves. Where plans jump, the slopes are the difference between two opposite draws.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.predictors.space import push
from pyomo_spo.training.decisions.forecasts import Forecasts

Slopes = Callable[[Array, Array, float], Array]
"""From (M, d) forecasts, their samples and a temperature, the (M, d) slopes of each sample's loss."""

# A sample without a plan or a recourse pulls towards its observed values by this multiple of the usual slope.
_REPULSION = 3.0


class ForecastLoss:
    """An Objective with ``slopes``. Moves from ``point`` that vary among the samples by a spread cost ``pull``."""

    def __init__(self, forecasts: Forecasts, slopes: Slopes, point: Array, pull: float = 0.0) -> None:
        self._forecasts, self._slopes, self._pull = forecasts, slopes, pull
        self.start, self.shares = forecasts.normalised(point), forecasts.samples.shares

    def gradient(self, position: Array, rows: Array, temperature: float) -> tuple[Array, float]:
        forecasts = self._forecasts
        space, spreads, multiplier = forecasts.space.take(rows), forecasts.spreads, forecasts.multiplier
        slopes = self._slopes(forecasts.values(position, space) * spreads, rows, temperature) * spreads
        if self._pull:
            moves = forecasts.values(position - self.start, space)
            slopes = slopes + 2 * self._pull / len(spreads) * (moves - moves.mean(axis=0))
        slopes = slopes * (self.shares[rows] / self.shares[rows].sum())[:, None]
        gradient = space.pullback(np.pad(slopes, [(0, 0), (0, 1)]))
        gradient -= multiplier * (multiplier @ gradient / (multiplier @ multiplier))
        return gradient, float(np.mean(forecasts.values(gradient, space) ** 2))

    def allowed(self, position: Array) -> Array | None:
        inequalities = self._forecasts.inequalities
        position = push(inequalities, push(inequalities, position))
        return self._forecasts.normalised(position) if self._forecasts.multiplier @ position > 0 else None

    def point(self, position: Array) -> Array:
        return position


def _repelled(forecasts: Forecasts, slopes: Array, errors: Array, failed: Array) -> Array:
    """``slopes``, where those of the ``failed`` samples lead towards the observed values."""
    if failed.any():
        usual = np.sqrt(np.mean((slopes[~failed] * forecasts.spreads) ** 2)) if not failed.all() else 1.0
        ways = errors[failed] / forecasts.spreads
        lengths = np.sqrt(np.mean(ways**2, axis=1, keepdims=True))
        slopes[failed] = _REPULSION * usual * ways / np.where(lengths > 0, lengths, 1.0) / forecasts.spreads
    return slopes


def _by_bases(
    forecasts: Forecasts, decider: Decider, random: np.random.Generator, values: Array, rows: Array, temperature: float
) -> Array:
    """The entries that have no slopes are left alone."""
    observed = forecasts.samples.observed[rows]
    noisy = values + temperature * forecasts.spreads * random.normal(size=values.shape) * ~decider.without_slopes
    costs, slopes = decider.settled_cost(noisy, observed, rows, slopes=True)
    forecasts.charge(decider, 3 * len(rows))
    return _repelled(forecasts, slopes * ~decider.without_slopes, noisy - observed, np.isinf(costs))


def _groups(forecasts: Forecasts, decider: Decider) -> Array:
    """(groups, d) flags on the entries that a draw moves together.

    Each family of costs or coefficients is a group. So one that changes no plan gets no slopes from another's noise.
    """
    jumping, entries = decider.without_slopes, np.arange(len(forecasts.spreads))
    groups = [jumping & np.isin(entries, family.positions) for _, family in forecasts.layout.costs.families]
    groups += [] if decider.has_slopes else [~jumping]
    return np.array([group for group in groups if group.any()] or [entries >= 0])


def _by_differences(
    forecasts: Forecasts, decider: Decider, random: np.random.Generator, values: Array, rows: Array, temperature: float
) -> Array:
    """From two opposite draws of noise."""
    observed, draws = forecasts.samples.observed[rows], random.choice([-1.0, 1.0], values.shape)
    if forecasts.layout.shared and forecasts.space.size < values.shape[1]:
        # The weights can move a forecast in few directions, and noise in the others would hide the slopes.
        space, mixes = forecasts.space.take(rows), random.choice([-1.0, 1.0], (forecasts.space.size, len(rows), 1))
        ways = np.stack([space.costs(axis)[:, :-1] for axis in np.eye(space.size)], axis=2)
        draws = (np.linalg.qr(ways)[0] @ mixes.transpose(1, 0, 2))[..., 0] * np.sqrt(values.shape[1] / space.size)
    groups = _groups(forecasts, decider)
    moved = groups[random.integers(len(groups), size=len(rows))] if len(groups) > 1 else groups
    draws = draws * moved
    # Each draw's size is scattered, which smooths the kinks that one size would leave.
    move = temperature * forecasts.spreads * draws * random.uniform(0.3, 1.7, (len(rows), 1))
    # A cost at the end of its domain, such as a fee of 0, leaves ties. So its noise goes half the way there at most.
    room = (values - decider.domains.bounds[0]).clip(None, decider.domains.bounds[1] - values)
    reach = np.where(decider.without_slopes & (room > 0), room / 2, np.inf)
    move = move.clip(-reach, reach)
    up, down = (decider.settled_cost(values + sign * move, observed, rows)[0] for sign in (1, -1))
    forecasts.charge(decider, 4 * len(rows))
    failed = np.isinf(up) | np.isinf(down)
    rises = np.subtract(up, down, out=np.zeros(len(rows)), where=~failed)[:, None]
    slopes = len(groups) * rises * draws / (2 * temperature * forecasts.spreads * np.mean(draws**2, where=moved))
    return _repelled(forecasts, slopes, values - observed, failed)


def settled_cost(
    forecasts: Forecasts,
    decider: Decider,
    point: Array,
    random: np.random.Generator,
    pull: float = 0.0,
    *,
    differences: bool = False,
) -> ForecastLoss:
    """The smoothed cost of the settled plans of ``decider``, which may be that of the relaxation."""
    slopes = _by_bases if decider.has_some_slopes and not differences else _by_differences
    return ForecastLoss(forecasts, partial(slopes, forecasts, decider, random), point, pull)
