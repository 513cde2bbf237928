"""IntOpt (Mandi and Guns): descend on the true cost of an interior point of the relaxation.

For ``min c·x, Ax = b, x ≥ 0``, the central path of the homogeneous self-dual form is

    Ax − bτ = μ(A1 − b),    Aᵀy + t − cτ = μ(1 − c),    b·y − c·x − κ = −μ(c·1 + 1),    x∘t = μ,    τκ = μ.

It starts at μ = 1 with y = 0 and all else 1. It is followed until μ reaches the threshold λ, and the solution is x / τ.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.adam import Slopes
from pyomo_spo.training.baselines.dense_steps import dense_step
from pyomo_spo.training.baselines.halving import search
from pyomo_spo.training.baselines.relaxation import Relaxations
from pyomo_spo.training.baselines.standard_form import StandardForm, standard_form
from pyomo_spo.training.baselines.surrogate import Best, Surrogate

# The thresholds λ, and the extremes of the dampings, that Jeong et al. select.
_THRESHOLDS, _DAMPINGS = (0.1, 0.01, 0.001), (1e-6, 1e-2)
# Each Newton step aims at this share of the present μ, and goes at most this share of the way to the boundary.
_CENTRING, _STEP = 0.1, 0.95
_MOST_ITERATIONS = 50
# How closely the products x∘t match λ, relatively. A minibatch's gradient is far noisier than this.
_ACCURACY = 0.05
# Keeps the normal equations regular on the way, relative to their diagonal, without moving the path.
_REGULARITY = 1e-12


def _newton(
    rows: Array, b: Array, c: Array, ratios: Array, first: Array, second: Array, damping: float
) -> tuple[Array, Array]:
    """(dx, dτ) and dy, with ``ratios`` = (x / t, τ / κ), where

    −(t / x) dx + Aᵀdy − c dτ = first[:, :-1],    A dx − b dτ = second,    b·dy − c·dx + (κ / τ) dτ = first[:, -1].
    """
    weights, columns = ratios[:, :-1], rows.swapaxes(1, 2)
    normal = (rows * weights[:, None, :]) @ columns
    diagonal = np.einsum("bii->bi", normal)
    diagonal += _REGULARITY * diagonal + damping
    pulls = np.stack([first[:, :-1], c], axis=2)
    sides = rows @ (weights[..., None] * pulls)
    sides[..., 0] += second
    sides[..., 1] += b
    duals = np.linalg.solve(normal, sides)
    primals = weights[..., None] * (columns @ duals - pulls)
    gaps = (b[:, None, :] @ duals - c[:, None, :] @ primals)[:, 0]
    step = (first[:, -1:] - gaps[:, :1]) / (1 / ratios[:, -1:] + gaps[:, 1:])
    return np.hstack([primals[..., 0] + step * primals[..., 1], step]), duals[..., 0] + step * duals[..., 1]


def solve(batch: StandardForm, c: Array, threshold: float, budget: Budget, accuracy: float) -> tuple[Array, Array]:
    """(x, τ) and (t, κ), each (B, n + 1), where the central path has μ = ``threshold``."""
    rows, b = batch.rows, batch.sides
    primal, slack = np.ones((2, len(c), c.shape[1] + 1))
    # The linear equations hold throughout with the factor ``reached`` in place of μ, so y itself is never needed.
    dual_start, primal_start = np.hstack([1 - c, -1 - c.sum(axis=1, keepdims=True)]), rows.sum(axis=2) - b
    reached, signs = np.ones((len(c), 1)), np.r_[-np.ones(c.shape[1]), 1.0]
    for _ in range(_MOST_ITERATIONS):
        products = primal * slack
        if max(abs(products - threshold).max(), abs(reached - threshold).max()) <= accuracy * threshold:
            break
        target = np.maximum(_CENTRING * reached, threshold)
        change, centring = target - reached, (target - products) / primal
        first = change * dual_start + signs * centring
        step = partial(_newton, rows, b, c, primal / slack, first, change * primal_start, 0.0)
        move = dense_step(step, rows.shape[1], budget)[0]
        slack_move = centring - slack / primal * move
        shrinking = np.maximum(-move / primal, -slack_move / slack).max(axis=1, keepdims=True)
        length = _STEP / np.maximum(shrinking, _STEP)
        primal, slack, reached = primal + length * move, slack + length * slack_move, reached + length * change
    return primal, slack


def gradient(
    batch: StandardForm,
    predicted: Array,
    true: Array,
    *,
    threshold: float,
    damping: float,
    budget: Budget,
    accuracy: float = _ACCURACY,
) -> Array:
    """(B, n) gradient of ``true · x / τ`` in the ``predicted`` objective; ``damping`` steadies its linear system."""
    # A sample whose path breaks down in rounding adds nothing to the gradient.
    with np.errstate(all="ignore"):
        primal, slack = solve(batch, predicted, threshold, budget, accuracy)
        x, tau = primal[:, :-1], primal[:, -1:]
        pull = np.hstack([true, -(true * x).sum(axis=1, keepdims=True) / tau]) / tau
        # The transpose of the Newton system is the same system with −b for b.
        step = partial(_newton, batch.rows, -batch.sides, predicted, primal / slack, pull, 0 * batch.sides, damping)
        adjoint = dense_step(step, batch.rows.shape[1], budget)[0]
        slopes = (tau - threshold) * adjoint[:, :-1] + (x - threshold) * adjoint[:, -1:]
    return np.where(np.isfinite(slopes).all(axis=1, keepdims=True), slopes, 0.0)


def train_intopt(surrogate: Surrogate, starts: list[Array], best: Best, budget: Budget, seed: int) -> None:
    """Leave in ``best`` the weights of least regret over every threshold, damping, learning rate and epoch tried."""
    relaxations = Relaxations(surrogate, standard_form, budget)
    variants: list[Slopes] = [
        partial(relaxations.slopes, partial(gradient, threshold=threshold, damping=damping, budget=budget))
        for damping in _DAMPINGS
        for threshold in _THRESHOLDS
    ]
    search(surrogate, variants, starts, best, budget, seed)
