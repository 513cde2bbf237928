"""The constants that all bounds share, and their checks."""

from __future__ import annotations

import math

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import number, whole

SAMPLING = "the samples and future data are independent draws from one distribution"
BOUNDED = "no decision that could be taken has a regret above omega, on any possible sample"
EXACT_TIES = "the tie tolerance, 1e-9 of the predicted range, is taken as zero"

SLACK = 1e-9
"""A measured number may pass the limit that the user gave for it by this share, which is rounding."""


def size(name: str, value: object) -> float:
    """``value`` as a finite float that is not negative."""
    result = number(name, value, closed=True)
    if math.isinf(result):
        raise InputError(f"{name} is {value!r}. Pass a finite number.")
    return result


def count(name: str, value: object, least: int = 1) -> int:
    """``value`` as an int of at least ``least``."""
    return whole(name, value, f"of at least {least}", lambda n: n >= least)


def shared(empirical: object, samples: object, omega: object, delta: object) -> tuple[float, int, float, float]:
    """The four constants of every bound, checked."""
    return size("empirical", empirical), count("samples", samples), size("omega", omega), number("delta", delta, high=1)


def limit(name: str, given: object, seen: float, what: str) -> float:
    """The user's limit, which must cover what was ``seen``."""
    value = size(name, given)
    if seen > value * (1 + SLACK):
        raise InputError(
            f"{name} is {value:g}, but {what} reaches {seen:.10g}. Pass a limit that holds for all data, or leave "
            f"{name}= out to have it estimated."
        )
    return value


def confidence(omega: float, delta: float) -> float:
    """For one sample, the term that goes with a complexity measured on the samples themselves."""
    return 3 * omega * math.sqrt(math.log(2 / delta) / 2)
