"""What all formulations with rows share: flat disjunctions, and the limit on their size."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pyomo.environ as pyo

from pyomo_spo.errors import TooLargeError
from pyomo_spo.gdp.formulations.base import Values

MAX_COEFFICIENTS = 5_000_000
"""Pyomo takes about a minute and a gigabyte to build, relax and hand over this many."""

DISJUNCT_COST = 100
"""A Disjunct, with its indicator, takes Pyomo about as long as this many coefficients."""

Row = tuple[Any, Any, float]
"""A lower side, a body, and the most by which the body can fall short of that side."""


def check_size(coefficients: int, formulation: str) -> None:
    """Refuse a model that would be too large, before any of it is built."""
    if coefficients > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"The {formulation} formulation would be as large as {coefficients:,} coefficients; the limit is "
            f"{MAX_COEFFICIENTS:,}. Use fewer samples, or formulation='auto' or spo.fit, which need not build it."
        )


def add_disjunction(block: Any, key: tuple[int, ...], sides: Iterable[tuple[Hashable, Iterable[Row]]]) -> list[Any]:
    """Add one disjunction of (label, rows) ``sides``; return their binaries."""
    lower_level, disjuncts = block.lower_level, []
    for label, rows in sides:
        disjuncts.append(disjunct := lower_level.case[(*key, label)])
        disjunct.holds = pyo.ConstraintList()
        for side, body, big_m in rows:
            lower_level.BigM[disjunct.holds.add((side, body, None))] = (-big_m, None)
    lower_level.choice[key] = disjuncts
    return [disjunct.binary_indicator_var for disjunct in disjuncts]


def select(binaries: Sequence[Any], chosen: int) -> Values:
    """The ``binaries`` of a disjunction, with the values that they have where the side numbered ``chosen`` holds."""
    return [(binary, int(number == chosen)) for number, binary in enumerate(binaries)]
