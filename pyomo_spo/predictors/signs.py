"""Give each cost's predictions the sign that all its observations have, by the least step that changes no decision.

That is a projection on a polyhedron with an inequality for each sample and cost. Few of those matter, so they are
generated in rounds: each adds the most violated one of each cost, and drops those that no longer bind.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.freedom import Freedom, Steps
from pyomo_spo.predictors.layouts.per_cost import PerCost
from pyomo_spo.predictors.region import Region

# Predictions are put this share of their cost's size on the right side of 0, so that rounding leaves them there.
_MARGIN = 1e-6
# A relative change below this, from a move of length 1, is rounding noise.
_NOISE = 1e-9
# The least scale, as a share of the present one; and the same where a region leaves no other way.
_LEAST_SCALES = 1e-2, 1e-4
# A sign is not worth a move that is this many times as long as the costs themselves.
_LONGEST = 100.0
_ROUNDS = 100


@dataclass(frozen=True)
class SignLimits:
    """All directions are tried up to this many ``weights`` and ``multiplications``, which takes under a second."""

    weights: int = 700
    multiplications: float = 5e8


_DEFAULT_LIMITS = SignLimits()


def signs_of(samples: Samples) -> Array:
    """(d,) the sign that each cost always has, or 0. A cost that is always 0 follows the others, if they agree."""
    observed = samples.observed[samples.shares > 0]
    above, below = (observed > 0).any(axis=0), (observed < 0).any(axis=0)
    common = float(above.any()) - float(below.any())
    return np.select([above & below, above, below], [0.0, 1.0, -1.0], default=common)


def count_wrong_signs(samples: Samples, predicted: Array) -> int:
    """How many of ``predicted`` (N, d) have a sign that their cost never has."""
    return int((predicted * signs_of(samples) < 0)[samples.shares > 0].sum())


def keep_signs(freedom: Freedom, weights: Array, limits: SignLimits = _DEFAULT_LIMITS) -> Array:
    """The allowed weights nearest to ``weights`` that decide alike, with the right sign on the costs that allow it."""
    region, signs = freedom.region, signs_of(freedom.samples)
    if not count_wrong_signs(freedom.samples, freedom.layout.predict(weights)):
        return weights
    directions, rates = np.zeros((region.size, 2)), np.zeros(2)
    if region.size <= limits.weights:
        steps = freedom.all_steps(weights)
        move, done = _least_move(freedom, weights, steps, signs, limits.multiplications)
        if done:
            return region.repair(weights + steps.directions @ move) if move.any() else weights
        directions[:, 0], rates[0] = steps.directions @ move, steps.rates @ move
    directions[: freedom.layout.size, 1] = _towards_signs(freedom, signs, limits)
    steps = freedom.few_steps(weights, Steps(directions, rates))
    move, done = _least_move(freedom, weights, steps, signs, limits.multiplications)
    return region.repair(weights + steps.directions @ move) if done and move.any() else weights


def _towards_signs(freedom: Freedom, signs: Array, limits: SignLimits) -> Array:
    """Idle weights that move the predictions of every sample towards ``signs``, as far as such are found."""
    layout, samples, wanted = freedom.layout, freedom.samples, signs * freedom.unit / np.sqrt(len(signs))
    if layout.intercepts != len(signs) or len(signs) > limits.weights:
        return layout.fit_idle(replace(samples, observed=np.broadcast_to(wanted, samples.observed.shape)), freedom.span)
    # Each cost has an intercept, so solve the small problem of correcting intercepts that all have the wrong sign.
    intercepts = PerCost(np.zeros((1, 0)), layout.costs, None, len(signs))
    alone = Freedom(intercepts, Samples(wanted[None]), Region.free(intercepts.size), freedom.span, has_known_terms=True)
    steps = alone.all_steps(-wanted)
    return np.r_[np.zeros(layout.coef_size), steps.directions @ _least_move(alone, -wanted, steps, signs, np.inf)[0]]


def _shortest(inequalities: Array) -> tuple[Array | None, Array]:
    """The shortest z with ``inequalities @ (z, 1) ≥ 0`` and flags on the binding rows; or None, and conflicting rows.

    This is least distance programming as in Lawson and Hanson, Solving Least Squares Problems, chapter 23.
    """
    rows = inequalities / np.linalg.norm(inequalities, axis=1, keepdims=True)
    target = -np.eye(inequalities.shape[1])[-1]
    multipliers = nnls(rows.T, target, maxiter=30 * len(rows))[0]
    residual = multipliers @ rows - target
    if residual[-1] * (1 + _LONGEST**2) < 1:
        return None, multipliers > multipliers.max() / _LONGEST**2
    return residual[:-1] / residual[-1], multipliers > 0


def _least_move(freedom: Freedom, weights: Array, steps: Steps, signs: Array, work: float) -> tuple[Array, bool]:
    """The shortest move within the region that gives the ``signs``, and whether the ``work`` was enough to find it.

    Costs whose signs cannot all be had are left as they come.
    """
    layout, samples, region, unit = freedom.layout, freedom.samples, freedom.region, freedom.unit
    signs, costs = signs.copy(), np.arange(len(signs))
    margins = np.maximum(_MARGIN * np.sqrt(samples.shares @ samples.observed**2), _NOISE * unit)
    # A move, followed by a 1, leads to the weights and to the scale.
    to_weights, to_scale = np.column_stack([steps.directions, weights]), np.r_[steps.rates, 1.0]
    region_rows = _region_rows(region, to_weights)
    move, scales = np.zeros(len(steps.rates)), list(_LEAST_SCALES)
    # The rows so far, and the cost whose sign each one asks for. A row of the region has -1.
    inequalities, owners = region_rows[:0], costs[:0]
    for _ in range(_ROUNDS):
        signed = layout.predict(to_weights @ np.r_[move, 1.0]) * signs
        signed[samples.shares == 0] = 0.0
        wrong = costs[signed.min(axis=0) < 0]
        outside = region_rows[region_rows @ np.r_[move, 1.0] < -_NOISE / 1000]
        if not len(wrong) and not len(outside):
            return move, True
        new = layout.entries(signed[:, wrong].argmin(axis=0), wrong) @ to_weights[: layout.size] * signs[wrong, None]
        # A prediction that can only be scaled keeps its sign.
        signs[wrong[np.linalg.norm(new - new[:, -1:] * to_scale, axis=1) <= _NOISE * unit]] = 0.0
        new[:, -1] -= margins[wrong]
        inequalities, owners = np.vstack([inequalities, new, outside]), np.r_[owners, wrong, np.full(len(outside), -1)]
        while True:
            kept = (owners < 0) | (signs[owners] != 0)
            inequalities, owners = inequalities[kept], owners[kept]
            work -= len(inequalities) * len(move) * min(len(inequalities), len(move))
            if work < 0:
                return move, False
            try:
                found, binding = _shortest(np.vstack([inequalities, np.r_[steps.rates, 1 - scales[0]]]))
            except (RuntimeError, np.linalg.LinAlgError):
                # SciPy gives up on inequalities that are all but dependent.
                return move, False
            if found is not None:
                break
            if binding[-1] and not region.is_free and len(scales) > 1:
                del scales[0]
            elif len(culprits := owners[binding[:-1] & (owners >= 0)]):
                signs[culprits] = 0.0
            else:
                return move, False
        move, inequalities, owners = found, inequalities[binding[:-1]], owners[binding[:-1]]
    return move, False


def _region_rows(region: Region, to_weights: Array) -> Array:
    """The region's inequalities as unit rows on (move, 1), without those that no move affects."""
    if region.is_free:
        return to_weights[:0]
    on_weights = region.interior.inequalities
    inequalities = on_weights @ np.vstack([to_weights, np.eye(to_weights.shape[1])[-1]])
    inequalities[:, -1] = np.maximum(inequalities[:, -1], 0.0)
    lengths = np.linalg.norm(inequalities[:, :-1], axis=1)
    moved = lengths > _NOISE * (abs(on_weights) @ np.r_[region.scale, 0.0])
    return inequalities[moved] / lengths[moved, None]
