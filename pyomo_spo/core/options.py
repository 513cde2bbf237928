"""Checks on scalar options."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Collection

import numpy as np

from pyomo_spo.core.errors import InputError


def number(name: str, value: object, *, low: float = 0.0, high: float = math.inf, closed: bool = False) -> float:
    """``value`` as a float between ``low`` and ``high``, which themselves count only if ``closed``."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        result = float(value)
        if low < result < high or (closed and result in (low, high)):
            return result
    span = f"{'at least' if closed else 'above'} {low:g}"
    if math.isfinite(high):
        span += f" and {'at most' if closed else 'below'} {high:g}"
    raise InputError(f"{name} is {value!r}. Pass a number that is {span}.")


def flag(name: str, value: object) -> bool:
    """``value``, which must be True or False: text such as "no" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}. Pass True or False.")
    return bool(value)


def whole(name: str, value: object, kind: str, suits: Callable[[int], bool]) -> int:
    """``value`` as an int, if it ``suits``; ``kind`` says in words which do."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or not suits(int(value)):
        raise InputError(f"{name} is {value!r}. Pass a whole number {kind}.")
    return int(value)


def count(name: str, value: object, least: int = 1) -> int:
    """``value`` as an int of at least ``least``."""
    return whole(name, value, f"of at least {least}", lambda n: n >= least)


def amount(name: str, value: object, most: float = math.inf) -> float:
    """``value`` as a finite float from 0 to ``most``."""
    result = number(name, value, high=most, closed=True)
    if math.isinf(result):
        raise InputError(f"{name} is {value!r}. Pass a finite number.")
    return result


def one_of(name: str, value: object, allowed: Collection[str]) -> str:
    """``value``, which must be among ``allowed``."""
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} is {value!r}. Choose one of {', '.join(map(repr, allowed))}.")
    return value
