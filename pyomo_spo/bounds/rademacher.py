"""The bound from the empirical Rademacher complexity of the regret itself."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pyomo_spo.bounds.constants import BOUNDED, EXACT_TIES, SAMPLING, confidence, shared
from pyomo_spo.bounds.inputs import Inputs, Linear
from pyomo_spo.bounds.losses import largest_regrets
from pyomo_spo.bounds.natarajan import log_patterns
from pyomo_spo.bounds.polytope import breaks_ties_in_order, enumerated_decisions
from pyomo_spo.bounds.report import BoundReport, root_terms
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.bounds.suprema import suprema
from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.core.options import amount, count, number

# The most (sample, decision) pairs. Far fewer already leave no draw proved, and these still fit in memory.
_MAX_PAIRS = 2_000_000


def rademacher_bound(
    empirical: float, *, samples: int, complexity: float, omega: float, delta: float = 0.05
) -> BoundReport:
    """``empirical + 2 complexity + 3ω √(log(2/δ) / 2N)``, given a bound on the empirical Rademacher ``complexity``."""
    empirical, samples, omega, delta = shared(empirical, samples, omega, delta)
    complexity = amount("complexity", complexity)
    for_one_sample = {"complexity": 2 * complexity * math.sqrt(samples), "confidence": confidence(omega, delta)}
    terms = partial(root_terms, for_one_sample)
    assumptions = SAMPLING, BOUNDED, "the features were chosen before the samples were seen"
    return BoundReport("rademacher", empirical, samples, omega, delta, {"complexity": complexity}, terms, assumptions)


def rademacher_report(
    inputs: Inputs, linear: Linear, draws: int = 20, time_limit: float = 10.0, seed: int = 0
) -> BoundReport:
    """The bound for the user's model and data. Half of delta pays for drawing only ``draws`` sets of signs."""
    lower, layout, observed = inputs.linear, linear.layout, inputs.observed
    half = inputs.delta / 2
    draws, budget = count("draws", draws), Budget(number("time_limit", time_limit, closed=True))
    random = np.random.default_rng(count("seed", seed, 0))
    if isinstance(lower, ConvexSet):
        raise InputError("kind='rademacher' trains on a Problem. For a ConvexSet use 'margin' or 'holdout'.")
    if not breaks_ties_in_order(lower):
        raise InputError(
            "kind='rademacher' needs a fixed order among ties, and here a MILP solver breaks them. Use "
            "Problem(route='table'), or kind='natarajan' or 'holdout'."
        )
    table = enumerated_decisions(lower, "rademacher")
    if len(observed) * sum(map(len, table.parts)) > _MAX_PAIRS:
        raise TooLargeError(
            f"kind='rademacher' takes at most {_MAX_PAIRS:,} pairs of a sample and a decision. Use kind='natarajan' "
            "or 'holdout'."
        )
    # Measuring each regret from the middle of its range keeps the expectation, and halves what a sign can change.
    middles = largest_regrets(table, observed) / (2 * len(observed))
    signs = random.choice([-1.0, 1.0], (draws, len(observed)))
    values, finished = suprema(table, layout, observed, signs, budget)
    mean = float((values - signs @ middles).mean())
    spread = float(np.linalg.norm(middles))
    error = spread * math.sqrt(2 * math.log(1 / half) / draws)
    counted = spread * math.sqrt(2 * log_patterns(len(observed), len(linear.weights), math.prod(map(len, table.parts))))
    notes = [EXACT_TIES]
    if finished < draws:
        notes.append(f"time ran out on {draws - finished} of {draws} draws, which loosens the bound: raise time_limit")
    if counted < mean + error:
        notes.append("the complexity comes from counting, since the draws proved less")
    elif layout.intercepts < len(layout.costs):
        notes.append("the complexity is that of a larger class, with an intercept for each cost")
    # The complexity is never negative, though a mean over few draws can be.
    complexity = min(max(mean + error, 0.0), counted)
    report = rademacher_bound(
        inputs.regrets.mean(), samples=len(observed), complexity=complexity, omega=inputs.omega, delta=half
    )
    return replace(report, delta=inputs.delta)._noting(*notes, draws=draws, mean_supremum=mean, monte_carlo_error=error)
