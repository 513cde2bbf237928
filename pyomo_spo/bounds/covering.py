"""The leading terms of the bound that covers a compact convex set by a grid."""

from __future__ import annotations

import math
from functools import partial

from pyomo_spo.bounds.constants import BOUNDED, SAMPLING, confidence, shared
from pyomo_spo.bounds.inputs import Inputs, Linear
from pyomo_spo.bounds.polytope import usage_radius
from pyomo_spo.bounds.report import BoundReport, Terms
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import amount, count


def _terms(dimension: int, features: int, radius: float, omega: float, delta: float, samples: int) -> Terms:
    grid = math.log(2 * samples * radius * dimension)
    return {
        "complexity": 4 * dimension * omega * math.sqrt(2 * features * grid / samples),
        "confidence": confidence(omega, delta) / math.sqrt(samples),
    }


def covering_bound(
    empirical: float, *, samples: int, dimension: int, features: int, radius: float, omega: float, delta: float = 0.05
) -> BoundReport:
    """``empirical + 4dω √(2p log(2Nρd) / N) + 3ω √(log(2/δ) / 2N)``: leading terms, not a certificate.

    A ``radius`` ρ below 1 counts as 1, which keeps the logarithm positive.
    """
    empirical, samples, omega, delta = shared(empirical, samples, omega, delta)
    dimension, features = count("dimension", dimension), count("features", features)
    radius = max(amount("radius", radius), 1.0)
    assumptions = SAMPLING, BOUNDED, "a remainder whose constant is not known is left out"
    constants = {"dimension": dimension, "features": features, "radius": radius}
    terms = partial(_terms, dimension, features, radius, omega, delta)
    return BoundReport("covering", empirical, samples, omega, delta, constants, terms, assumptions, complete=False)


def covering_report(inputs: Inputs, linear: Linear) -> BoundReport:
    """The leading terms for the user's set and data."""
    lower, layout = inputs.linear, linear.layout
    if not isinstance(lower, ConvexSet) and lower.has_known_terms:
        raise InputError("kind='covering' has no form for known cost terms. Use kind='natarajan', which does.")
    return covering_bound(
        inputs.regrets.mean(),
        samples=len(inputs.regrets),
        dimension=len(layout.costs),
        # Shared weights are a special case of a weight for each cost on the features of all costs.
        features=layout.features[0].size + bool(layout.intercepts),
        radius=lower.radius if isinstance(lower, ConvexSet) else usage_radius(lower),
        omega=inputs.omega,
        delta=inputs.delta,
    )
