"""Floats as the fractions that the modeller meant: 0.1 is 1/10, and so is 0.3 - 0.2."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache

# A few arithmetic steps on the user's side leave this much noise, as in 0.1 + 0.2.
_NOISE_ULPS = 4
# Up to these sizes, a match within the noise is almost never a coincidence.
_DECIMAL_DIGITS = 12
_DENOMINATOR = 10_000


@lru_cache(1 << 16)
def rational(value: float) -> Fraction:
    """The short decimal or small fraction within rounding noise of ``value``, else the decimal it prints as."""
    value = float(value)
    if value.is_integer():
        return Fraction(int(value))
    noise = _NOISE_ULPS * math.ulp(value)
    short = f"{value:.{_DECIMAL_DIGITS}g}"
    if abs(float(short) - value) <= noise:
        return Fraction(short)
    small = Fraction(value).limit_denominator(_DENOMINATOR)
    return small if abs(float(small) - value) <= noise else Fraction(repr(value))
