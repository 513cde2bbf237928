"""A bound on the regret within each of some simplices of points, from optimal values at their corners.

``training.proof.simplices`` gives the concave bound of one sample, for any decision x₀ and any factor s (a *rung*).
Each sample takes the decision of any corner and any rung, or else the bound 0. The least value of their sum at a corner
is a bound, and so is that of an average of such sums. Multiplicative weights on the corners seek a good choice: each
round, every sample maximises its weighted bound, and the corners that come out low gain weight.
"""

from __future__ import annotations

import math

from pyomo_spo.kernels.dense import add, clear, scale
from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import inlined, kernel, routine

_ROUNDS = 4


@inlined
def _keep_lower(offered: Array, least: Array, places: Array, place: float) -> None:
    for n in range(len(offered)):
        lower = offered[n] < least[n]
        least[n], places[n] = offered[n] if lower else least[n], place if lower else places[n]


@routine
def _best_response(
    scores: Array, values: Array, rows: Array, factors: Array, weights: Array, room: Array, sums: Array
) -> float:
    """Write into ``sums`` the bound at each corner, when every sample maximises its bound under the ``weights``.

    Returns how far the rungs that they take lie above the middle one, as a mean weighted by their bounds.
    """
    mixed, least, decisions, losses, rungs = room[0], room[1], room[2], room[3], room[4]
    count, size = len(mixed), len(weights)
    for n in range(count):
        least[n], losses[n], decisions[n], rungs[n] = math.inf, 0.0, 0.0, -1.0
    for decision in range(len(scores)):
        clear(mixed, count)
        for i in range(size):
            add(mixed, weights[i], scores[decision, i], count)
        _keep_lower(mixed, least, decisions, float(decision))
    for rung in range(len(factors)):
        scale(mixed, factors[rung], least, count)
        for i in range(size):
            add(mixed, -weights[i], values[rows[i, rung]], count)
        _keep_lower(mixed, losses, rungs, float(rung))
    clear(sums, size)
    total = tilt = 0.0
    for n in range(count):
        rung, decision = int(rungs[n]), int(decisions[n])
        total, tilt = total + losses[n], tilt + losses[n] * (rung - (len(factors) - 1) / 2)
        for i in range(size if rung >= 0 else 0):
            sums[i] += values[rows[i, rung], n] - factors[rung] * scores[decision, i, n]
    return tilt / total if total else 0.0


@routine
def _mix_in(best: Array, sums: Array) -> float:
    """Move ``best`` towards ``sums`` as far as raises its least entry most. Returns that entry."""
    chosen, highest = 0.0, -math.inf
    for share in (0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0):
        least = math.inf
        for i in range(len(best)):
            least = min(least, best[i] + share * (sums[i] - best[i]))
        chosen, highest = (share, least) if least > highest else (chosen, highest)
    for i in range(len(best)):
        best[i] += chosen * (sums[i] - best[i])
    return highest


@kernel
def bound_simplices(
    known: tuple[Array, ...], simplices: tuple[Array, ...], room: tuple[Array, ...], bounds: Array, tilts: Array
) -> None:
    """Write each simplex's bound into ``bounds``, and into ``tilts`` whether it would gain from higher rungs or lower.

    Parameters
    ----------
    known
        The (V, q) points; (V, q, N) the slopes of the score of each one's decisions; and (rows, N) optimal values.
    simplices
        (S, q) the corners; (S, q, L) the row of values for each corner and rung; and (S, L) what the scores are
        multiplied by on each rung.
    room
        Workspace of shapes (q, q, N), (5, N) and (3, q).
    """
    points, slopes, values = known
    corners, rows, factors = simplices
    scores, by_sample, by_corner = room
    size, count = slopes.shape[1:]
    weights, sums, best = by_corner[0], by_corner[1], by_corner[2]
    for s in range(len(bounds)):
        for i in range(size):
            weights[i] = 1 / size
            for decision in range(size):
                clear(scores[decision, i], count)
                for k in range(size):
                    add(scores[decision, i], points[corners[s, i], k], slopes[corners[s, decision], k], count)
        for turn in range(_ROUNDS):
            tilts[s] = _best_response(scores, values, rows[s], factors[s], weights, by_sample, sums)
            if turn == 0:
                scale(best, 1.0, sums, size)
            bounds[s] = _mix_in(best, sums)
            low, high, total = math.inf, -math.inf, 0.0
            for i in range(size):
                low, high = min(low, sums[i]), max(high, sums[i])
            for i in range(size):
                weights[i] *= math.exp(2 * (low - sums[i]) / (high - low + 1e-300) / (1 + turn) ** 0.7)
                total += weights[i]
            scale(weights, 1 / total, weights, size)
