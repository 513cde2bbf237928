"""The constants that all bounds share, and their checks."""

from __future__ import annotations

import math

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import amount, count, number

SAMPLING = "the samples and future data are independent draws from one distribution"
BOUNDED = "no decision that could be taken has a regret above omega, on any possible sample"
EXACT_TIES = "the tie tolerance, 1e-9 of the predicted range, is taken as zero"

SLACK = 1e-9
"""A measured number may pass the limit that the user gave for it by this share, which is rounding."""


def shared(empirical: object, samples: object, omega: object, delta: object) -> tuple[float, int, float, float]:
    """The four constants of every bound, checked."""
    return (
        amount("empirical", empirical),
        count("samples", samples),
        amount("omega", omega),
        number("delta", delta, high=1),
    )


def limit(name: str, given: object, seen: float, what: str) -> float:
    """The user's limit, which must cover what was ``seen``."""
    value = amount(name, given)
    if seen > value * (1 + SLACK):
        raise InputError(
            f"{name} is {value:g}, but {what} reaches {seen:.10g}. Pass a limit that holds for all data, or leave "
            f"{name}= out to have it estimated."
        )
    return value


def confidence(omega: float, delta: float) -> float:
    """The confidence term of a bound with an empirical Rademacher complexity, times the root of the sample size."""
    return 3 * omega * math.sqrt(math.log(2 / delta) / 2)
