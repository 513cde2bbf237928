"""Quantile regression at the levels that the prices of errors call for, which probes of the decider find."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.search.descent import Descent
from pyomo_spo.training.search.forecast_losses import ForecastLoss

# The probes for the prices of errors have about so many rows and variables in all. They take at least and at most so
# many samples, and move the entries in no fewer groups.
_PROBED_VALUES, _PROBED_SAMPLES, _FEWEST_GROUPS = 400_000, (4, 100), 4
# Starts are compared on so many samples.
_COMPARED = 32
# No quantile is nearer to an end than this. An error that leaves no plan or no recourse takes it there.
_EXTREME = 0.02
# Quantile regression: its steps, the values in a batch, and the first and last length of a step in spreads.
_QUANTILE_STEPS, _QUANTILE_VALUES, _QUANTILE_RATES = 300, 50_000, (0.3, 1e-3)


def _error_prices(decider: Decider, samples: Samples, spreads: Array, random: np.random.Generator) -> Array:
    """(2, d) what it costs to forecast one entry too low, and too high, for each unit of a spread's error.

    In a large model, one probe moves several entries that lie far apart. Their slopes then share out what it loses.
    """
    shares = samples.shares
    pairs = _PROBED_VALUES / sum(decider.outline.rows.shape) / 2
    count = int(np.clip(pairs / len(spreads), *_PROBED_SAMPLES))
    groups = min(max(int(pairs / count), _FEWEST_GROUPS), len(spreads))
    moves = spreads * (np.arange(len(spreads)) % groups == np.arange(groups)[:, None])
    moves = np.vstack([0 * spreads, -moves, moves])
    rows = np.tile(random.choice(len(shares), count, p=shares), len(moves))
    observed = samples.observed[rows]
    probes = decider.domains.nearest(observed + moves.repeat(count, axis=0))
    costs, slopes = decider.settled_cost(probes, observed, rows, slopes=True)
    costs, errors = costs.reshape(-1, count), (probes - observed).reshape(len(moves), count, -1)
    known = np.broadcast_to(np.isfinite(costs[0]), costs.shape)
    losses = np.subtract(costs, costs[0], out=np.zeros(costs.shape), where=known).clip(0.0)
    losses[np.isinf(losses)] = (losses.max(where=np.isfinite(losses), initial=0.0) or 1.0) / _EXTREME
    errors = errors * known[..., None] * (moves != 0)[:, None]
    blame = (slopes.reshape(errors.shape) * errors).clip(0.0)
    blame = np.where(blame.any(axis=2, keepdims=True), blame, abs(errors) / spreads)
    blame /= np.maximum(blame.sum(axis=2, keepdims=True), np.finfo(float).tiny)
    lost, erred = (
        sums[1:].reshape(2, -1, len(spreads)).sum(axis=1) for sums in (losses[..., None] * blame, abs(errors))
    )
    return np.divide(lost, erred, out=np.zeros(lost.shape), where=erred > 0)


def error_levels(
    decider: Decider, samples: Samples, spreads: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """(d,) the quantile ``under / (under + over)`` for each entry, by the prices of its errors; and their sum."""
    under, over = _error_prices(decider, samples, spreads, random)
    levels = np.divide(under, under + over, out=np.full(len(under), 0.5), where=under + over > 0)
    return levels.clip(_EXTREME, 1 - _EXTREME), under + over


def quantile_point(forecasts: Forecasts, decider: Decider, point: Array, random: np.random.Generator) -> Array:
    """From ``point``, the quantile regression of each entry at its ``error_levels``.

    The ``decider`` is that of an LP or of a relaxation.
    """
    levels, prices = error_levels(decider, forecasts.samples, forecasts.spreads, random)
    observed = forecasts.samples.observed
    # With weights of its own, an entry's price changes only its pace.
    prices = prices if forecasts.layout.shared else (prices > 0) / forecasts.spreads
    if decider.has_some_slopes:
        # Beside right-hand sides, costs keep their mean.
        prices = prices * ~decider.without_slopes

    def pinball(values: Array, rows: Array, temperature: float) -> Array:
        return ((values > observed[rows]) - levels) * prices

    descent = Descent(ForecastLoss(forecasts, pinball, forecasts.without_outliers(point)), random)
    for rate in np.geomspace(*_QUANTILE_RATES, _QUANTILE_STEPS).tolist():
        descent.step(rate, max(_QUANTILE_VALUES // len(levels), 50), 1.0)
    return descent.point


def better_start(forecasts: Forecasts, decider: Decider, point: Array, random: np.random.Generator) -> Array:
    """The best on a batch among ``point``, its quantile regression and the point between them.

    Where a stock lets errors make up for each other, a margin on every entry is too much.
    """
    rows = np.sort(random.permutation(np.flatnonzero(forecasts.samples.shares))[:_COMPARED])
    point, quantile = forecasts.normalised(point), quantile_point(forecasts, decider, point, random)
    space, observed = forecasts.space.take(rows), forecasts.samples.observed[rows]

    def cost(start: Array) -> float:
        costs = decider.settled_cost(forecasts.values(start, space) * forecasts.spreads, observed, rows)[0]
        return float(forecasts.samples.shares[rows] @ costs)

    return min((point, (point + quantile) / 2, quantile), key=cost)
