"""Checks on the arguments that the library's functions take."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real

from pyomo_spo.core.errors import InputError


def check_count(name: str, value: object, *, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_amount(name: str, value: object, *, most: float = math.inf) -> None:
    """Refuse anything but a finite number from zero to `most`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and 0 <= number <= most):
        allowed = "of at least 0" if math.isinf(most) else f"from 0 to {most:g}"
        raise InputError(f"{name} must be a finite number {allowed}, not {value!r}.")


def check_path(path: object) -> None:
    """Refuse anything but the name of a file."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {path!r}.")


def as_list(name: str, values: Iterable) -> list:
    """`values` as a list, which must not be empty."""
    listed = list(values) if isinstance(values, Iterable) else []
    if not listed:
        raise InputError(f"{name} must be a list with at least one entry, not {values!r}.")
    return listed
