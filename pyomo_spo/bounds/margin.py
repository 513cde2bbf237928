"""The margin bound: a loss that also charges predictions near a change of decision, and so is Lipschitz."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from pyomo_spo.bounds.constants import BOUNDED, SAMPLING, confidence, limit, shared
from pyomo_spo.bounds.inputs import Inputs, Linear
from pyomo_spo.bounds.polytope import enumerated_decisions
from pyomo_spo.bounds.report import BoundReport, root_terms
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import amount, flag, number
from pyomo_spo.data.matching import numbers_like
from pyomo_spo.data.tables import Array, numbers_of

# The grid of γ has this many steps to a doubling. A finer one gains less than its union bound costs.
_STEPS = 4
# The line search reaches this many doublings below the largest margin, past which the complexity term is huge.
_DOUBLINGS = 40


def _losses(regrets: Any, margins: Any, omega: float) -> tuple[Array, Array]:
    losses, distances = numbers_of(regrets, "regrets"), numbers_of(margins, "margins")
    if losses.shape != distances.shape or not losses.size or min(losses.min(), distances.min()) < 0:
        raise InputError("regrets and margins must hold one number for each sample, and none that is negative.")
    limit("omega", omega, float(losses.max()), "a regret")
    return losses, distances


def margin_loss(regrets: Any, margins: Any, *, gamma: float, omega: float) -> Array:
    """The γ-margin loss: the regret where the margin passes ``gamma``, rising linearly to ``omega`` at margin 0.

    Examples
    --------
    >>> margin_loss([0.0, 0.0, 0.0], [0.0, 1.0, 3.0], gamma=2, omega=1)
    array([1. , 0.5, 0. ])
    """
    losses, distances = _losses(regrets, margins, omega)
    trust = np.minimum(distances / number("gamma", gamma), 1.0)
    return trust * losses + (1 - trust) * omega


def _vertices(vertices: Any) -> Array:
    points = numbers_of(vertices, "vertices")
    if points.ndim != 2 or not points.size or not np.ptp(points, axis=0).any():
        raise InputError(f"vertices has shape {points.shape}. Pass (vertices, costs), with two or more that differ.")
    return points


def distance_to_degeneracy(predicted: Any, vertices: Any, known: Any = 0.0) -> Array:
    """(N,) how far ``predicted`` (N, d) is from a tie, when minimising ``c · vertices[k] + known[k]``."""
    points, offsets = _vertices(vertices), numbers_of(known, "known")
    costs = np.atleast_2d(numbers_like(predicted, vertices, "predicted"))
    if costs.shape[1:] != points.shape[1:] or offsets.shape not in ((), points.shape[:1]):
        raise InputError(
            f"predicted has shape {costs.shape}, vertices {points.shape} and known {offsets.shape}. Pass "
            "(samples, costs), (vertices, costs) and (vertices,)."
        )
    values = costs @ points.T + offsets
    winners, margins = values.argmin(axis=1), np.empty(len(costs))
    for winner in np.unique(winners):
        rows, lengths = winners == winner, cdist(points[[winner]], points)[0]
        leads = values[rows][:, lengths > 0] - values[rows, winner][:, None]
        margins[rows] = (leads / lengths[lengths > 0]).min(axis=1)
    return margins


def polytope_mu(vertices: Any) -> float:
    """2 / diameter: the μ for which a polytope's oracle has the Lipschitz bound of a μ-strongly convex set."""
    return 2 / float(pdist(_vertices(vertices)).max())


def margin_lipschitz(*, omega: float, cost_radius: float, mu: float) -> float:
    """γ times the Lipschitz constant of the γ-margin loss, for costs of norm at most ``cost_radius``.

    On a polytope ``omega`` alone is enough.
    """
    return amount("omega", omega) + amount("cost_radius", cost_radius) / number("mu", mu)


def linear_complexity(features: Any, *, costs: int, weight_norm: float, intercept: bool = True) -> float:
    """A bound on the multivariate Rademacher complexity of linear predictors on ``features``, (N, p) or (N, d, p).

    All their weights together, intercepts included, have a Euclidean norm of at most ``weight_norm``.
    """
    values, width = numbers_of(features, "features"), number("costs", costs)
    if values.ndim not in (2, 3) or not len(values) or (values.ndim == 3 and values.shape[1] != width):
        raise InputError(
            f"features has shape {values.shape}. Pass (samples, features) or (samples, {costs}, features)."
        )
    squares = (values**2).sum() * (width if values.ndim == 2 else 1)
    if flag("intercept", intercept):
        squares += width * len(values)
    return amount("weight_norm", weight_norm) * math.sqrt(squares) / len(values)


def margin_bound(
    empirical: float,
    *,
    samples: int,
    gamma: float,
    complexity: float,
    lipschitz: float,
    omega: float,
    delta: float = 0.05,
) -> BoundReport:
    """``empirical + 2√2 lipschitz · complexity / γ + 3ω √(log(2/δ) / 2N)``, for a ``gamma`` fixed in advance.

    ``empirical`` is the mean of ``margin_loss``, and ``lipschitz / gamma`` is that loss's Lipschitz constant.
    """
    empirical, samples, omega, delta = shared(empirical, samples, omega, delta)
    gamma = number("gamma", gamma)
    complexity = amount("complexity", complexity)
    lipschitz = amount("lipschitz", lipschitz)
    unit = {"complexity": 2 * math.sqrt(2 * samples) * lipschitz * complexity / gamma}
    terms = partial(root_terms, {**unit, "confidence": confidence(omega, delta)})
    constants = {"gamma": gamma, "complexity": complexity, "lipschitz": lipschitz}
    assumptions = SAMPLING, BOUNDED, "gamma and the class of predictors were chosen before the samples were seen"
    return BoundReport("margin", empirical, samples, omega, delta, constants, terms, assumptions)


def uniform_margin_bound(
    regrets: Any,
    margins: Any,
    *,
    complexity: float,
    lipschitz: float,
    omega: float,
    delta: float = 0.05,
    unit: float = 1.0,
) -> BoundReport:
    """The least margin bound over γ = ``unit`` × 2^(j/4), which holds for all whole j at once.

    Step j has the share 2 / (3 (|j| + 1) (|j| + 2)) of ``delta``. ``unit`` must be fixed in advance.
    """
    losses, distances = _losses(regrets, margins, omega)
    delta, unit = number("delta", delta, high=1), number("unit", unit)

    def at(step: int) -> BoundReport:
        gamma, share = unit * 2 ** (step / _STEPS), 2 / (3 * (abs(step) + 1) * (abs(step) + 2))
        return margin_bound(
            margin_loss(losses, distances, gamma=gamma, omega=omega).mean(),
            samples=losses.size,
            gamma=gamma,
            complexity=complexity,
            lipschitz=lipschitz,
            omega=omega,
            delta=delta * share,
        )

    # Past the largest margin, loss plus complexity is monotone in γ and tends to omega, which says nothing.
    top = math.ceil(_STEPS * math.log2((distances.max() or unit) / unit))
    best = min(map(at, range(top - _STEPS * _DOUBLINGS, top + 1)), key=lambda report: report.value)
    assumptions = SAMPLING, BOUNDED, "the class of predictors was chosen before the samples were seen"
    return replace(best, delta=delta, assumptions=assumptions)


def _margins(inputs: Inputs) -> Array:
    lower, predicted = inputs.linear, inputs.predicted
    if isinstance(lower, ConvexSet):
        return np.linalg.norm(predicted, axis=1)
    parts = [part for part in enumerated_decisions(lower, "margin").parts if len(part) > 1]
    if not parts:
        raise InputError("The costs change no decision of this model, so it has no margin, and its regret is always 0.")
    return np.min([distance_to_degeneracy(predicted[:, p.costs], p.usage, p.known) for p in parts], axis=0)


def margin_report(
    inputs: Inputs,
    linear: Linear,
    gamma: float | None = None,
    weight_norm: float | None = None,
    cost_radius: float | None = None,
) -> BoundReport:
    """The bound for the user's set and data: at ``gamma``, or else at the best γ."""
    lower, omega, layout = inputs.linear, inputs.omega, linear.layout
    lipschitz, estimated, constants = omega, [], {}
    if isinstance(lower, ConvexSet):
        if not lower.mu:
            raise InputError("kind='margin' needs a strongly convex set. Give the ConvexSet its mu, or use 'holdout'.")
        if cost_radius is None:
            cost_radius = float(np.linalg.norm(inputs.observed, axis=1).max())
            estimated.append("cost_radius")
        lipschitz = margin_lipschitz(omega=omega, cost_radius=cost_radius, mu=lower.mu)
        constants = {"mu": lower.mu, "cost_radius": cost_radius}
    norm = float(np.linalg.norm(linear.weights))
    if weight_norm is not None:
        norm = limit("weight_norm", weight_norm, norm, "the norm of the predictor's weights")
    elif gamma is not None or (not isinstance(lower, ConvexSet) and lower.has_known_terms):
        # Otherwise the weights divided by their norm decide alike, and the bound is that of the unit ball.
        estimated.append("weight_norm")
    complexity = linear_complexity(
        layout.features, costs=len(layout.costs), weight_norm=norm, intercept=bool(layout.intercepts)
    )
    regrets, margins = inputs.regrets, _margins(inputs)
    common = {"complexity": complexity, "lipschitz": lipschitz, "omega": omega, "delta": inputs.delta}
    if gamma is None:
        report = uniform_margin_bound(regrets, margins, unit=norm or 1.0, **common)
    else:
        empirical = margin_loss(regrets, margins, gamma=gamma, omega=omega).mean()
        report = margin_bound(empirical, samples=len(inputs.regrets), gamma=gamma, **common)
    return report._noting(estimated=estimated, weight_norm=norm, **constants)
