"""Flat disjunctions of linear rows on the scaled point, which both formulations are made of."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunct, Disjunction

from pyomo_spo.data.tables import Array
from pyomo_spo.errors import TooLargeError
from pyomo_spo.gdp.weights import linear

MAX_COEFFICIENTS = 5_000_000
"""Pyomo takes about a minute and a gigabyte to build, relax and hand over this many."""

BARELY = 1e-12
"""A strict row holds at a given point from this share of its size on: above rounding, and far below any margin."""

DISJUNCT_COST = 100
"""A Disjunct, with its indicator, takes Pyomo about as long as this many coefficients."""


@dataclass(frozen=True)
class Option:
    """One disjunct: ``rows @ (scaled, unit)`` is at least the margin if ``strict``, and else at least 0."""

    disjunct: Any
    label: Any
    rows: Array
    strict: bool


def options_of(block: Any) -> list[list[Option]]:
    """The sides of each of the block's disjunctions."""
    return list(block.lower_level._options.values())


def select(sides: list[Option], chosen: int) -> list[tuple[Any, float]]:
    """Each side's binary, with the value that it has where the side numbered ``chosen`` holds."""
    return [(side.disjunct.binary_indicator_var, int(number == chosen)) for number, side in enumerate(sides)]


def side_at(sides: list[Option], position: Array, margin: float, tolerance: float) -> int:
    """The first side that holds at ``position``, or else the nearest. A strict one needs ``margin`` to hold."""
    slack = [(side.rows @ position).min(initial=1.0) - (margin if side.strict else -tolerance) for side in sides]
    return int(np.argmax(np.minimum(slack, 0.0)))


def check_size(coefficients: int, formulation: str) -> None:
    """Refuse a model that would be too large, before any of it is built."""
    if coefficients > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"The {formulation} formulation would be as large as {coefficients:,} coefficients; the limit is "
            f"{MAX_COEFFICIENTS:,}. Use spo.fit, which does not build it, or fewer samples."
        )


def normalise(rows: Array, least_norm: float) -> Array:
    """Scale each row to reach at most 1 on the box, so that M is about 1."""
    return rows / np.maximum(abs(rows).sum(axis=1, keepdims=True), least_norm)


def declare_disjunctions(block: Any) -> None:
    """Add the empty components that ``add_disjunction`` fills. They are all in the block ``lower_level``."""
    block.margin = pyo.Param(initialize=block._cases.margin, mutable=True)
    block.tie_margin = pyo.Param(initialize=0.0, mutable=True)
    block.lower_level = pyo.Block()
    block.lower_level.case = Disjunct(pyo.Any)
    block.lower_level.choice = Disjunction(pyo.Any)
    block.lower_level.BigM = pyo.Suffix(direction=pyo.Suffix.LOCAL)
    block.lower_level._options = {}


def add_disjunction(block: Any, key: tuple[int, ...], sides: Sequence[tuple[Hashable, Array, bool]]) -> list[Any]:
    """Add one disjunction of (label, rows, strict) ``sides``, preferred in that order; return its binaries."""
    variables = [*block.scaled.values(), block.unit]
    options = []
    for label, rows, strict in sides:
        disjunct = block.lower_level.case[(*key, label)]
        disjunct.holds = pyo.ConstraintList()
        reach = abs(rows[:, :-1]).sum(axis=1) + np.maximum(-rows[:, -1], 0.0) + block._cases.margin
        for row, big_m in zip(rows, reach.tolist(), strict=True):
            constraint = disjunct.holds.add(
                (block.margin if strict else block.tie_margin, linear(row, variables), None)
            )
            block.lower_level.BigM[constraint] = (-big_m, None)
        options.append(Option(disjunct, label, rows, strict))
    block.lower_level.choice[key] = [option.disjunct for option in options]
    block.lower_level._options[key] = options
    return [option.disjunct.binary_indicator_var for option in options]
