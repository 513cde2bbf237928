"""The bound for polytopes, from counting the ways in which linear predictors can decide on the samples."""

from __future__ import annotations

import math
from functools import partial

from pyomo_spo.bounds.constants import BOUNDED, EXACT_TIES, SAMPLING, shared
from pyomo_spo.bounds.inputs import Inputs, Linear
from pyomo_spo.bounds.polytope import breaks_ties_in_order, vertex_count
from pyomo_spo.bounds.report import BoundReport, Terms
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import count


def log_patterns(samples: int, weights: int, vertices: int) -> float:
    """An upper bound on the logarithm of the number of ways to rank the vertices in all samples, ties included."""
    return weights * math.log(samples * vertices**2)


def _terms(weights: int, vertices: int, omega: float, delta: float, samples: int) -> Terms:
    return {
        "complexity": 2 * omega * math.sqrt(2 * log_patterns(samples, weights, vertices) / samples),
        "confidence": omega * math.sqrt(math.log(1 / delta) / (2 * samples)),
    }


def natarajan_bound(
    empirical: float, *, samples: int, weights: int, vertices: int, omega: float, delta: float = 0.05
) -> BoundReport:
    """``empirical + 2ω √(2 D log(N K²) / N) + ω √(log(1/δ) / 2N)``, for D ``weights`` and K ``vertices``."""
    empirical, samples, omega, delta = shared(empirical, samples, omega, delta)
    weights, vertices = count("weights", weights), count("vertices", vertices)
    assumptions = SAMPLING, BOUNDED, "the features were chosen before the samples were seen"
    constants, terms = {"weights": weights, "vertices": vertices}, partial(_terms, weights, vertices, omega, delta)
    return BoundReport("natarajan", empirical, samples, omega, delta, constants, terms, assumptions)


def natarajan_report(inputs: Inputs, linear: Linear, vertices: int | None = None) -> BoundReport:
    """The bound for the user's model and data."""
    lower, regrets = inputs.linear, inputs.regrets
    if isinstance(lower, ConvexSet):
        raise InputError(
            "kind='natarajan' counts the vertices of a Problem. For a ConvexSet use 'margin' or 'holdout'."
        )
    source = "the model has no more vertices than given"
    if vertices is None:
        vertices, source = vertex_count(lower)
    notes = [EXACT_TIES, source]
    if not breaks_ties_in_order(lower):
        regrets = lower.regret(inputs.predicted, inputs.observed)
        notes.append("a MILP solver breaks ties, so the empirical term charges the worst tied decision")
    return natarajan_bound(
        regrets.mean(),
        samples=len(regrets),
        weights=len(linear.weights),
        vertices=vertices,
        omega=inputs.omega,
        delta=inputs.delta,
    )._noting(*notes)
