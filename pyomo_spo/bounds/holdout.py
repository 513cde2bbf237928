"""The empirical Bernstein bound, for one predictor on samples that played no part in choosing it."""

from __future__ import annotations

import math
from functools import partial

from pyomo_spo.bounds.constants import SAMPLING, shared
from pyomo_spo.bounds.inputs import Inputs
from pyomo_spo.bounds.report import BoundReport, Terms
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import amount, count


def _terms(variance: float, omega: float, delta: float, samples: int) -> Terms:
    risk = math.log(2 / delta)
    return {"variance": math.sqrt(2 * variance * risk / samples), "range": 7 * omega * risk / (3 * (samples - 1))}


def holdout_bound(empirical: float, *, samples: int, variance: float, omega: float, delta: float = 0.05) -> BoundReport:
    """``empirical + √(2 V log(2/δ) / N) + 7 ω log(2/δ) / (3 (N − 1))``, where V is the unbiased sample ``variance``.

    Examples
    --------
    >>> round(holdout_bound(0.1, samples=1000, variance=0.04, omega=1).value, 4)
    0.1258
    """
    empirical, samples, omega, delta = shared(empirical, count("samples", samples, 2), omega, delta)
    variance = amount("variance", variance)
    assumptions = (
        SAMPLING,
        "these samples played no part in training, tuning or choosing the predictor",
        "the predictor's regret is at most omega, on any possible sample",
    )
    terms = partial(_terms, variance, omega, delta)
    return BoundReport("holdout", empirical, samples, omega, delta, {"variance": variance}, terms, assumptions)


def holdout_report(inputs: Inputs) -> BoundReport:
    """The bound for the user's data."""
    regrets = inputs.regrets
    if len(regrets) < 2:
        raise InputError("kind='holdout' measures a variance, which one sample lacks. Pass at least two.")
    return holdout_bound(
        regrets.mean(), samples=len(regrets), variance=regrets.var(ddof=1), omega=inputs.omega, delta=inputs.delta
    )
