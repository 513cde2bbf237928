"""What all formulations with rows share: flat disjunctions, and the limit on their size."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr.numeric_expr import LinearExpression
from scipy import sparse

from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.gdp.formulations.base import Values
from pyomo_spo.gdp.weights import linear

MAX_COEFFICIENTS = 5_000_000
"""Pyomo takes about a minute and a gigabyte to build, relax and hand over this many."""

DISJUNCT_COST = 100
"""A Disjunct, with its indicator, takes Pyomo about as long as this many coefficients."""

Row = tuple[Any, Any, float]
"""A lower side, a LinearExpression, and the most by which that can fall short of the side."""


def check_size(coefficients: int, formulation: str) -> None:
    """Refuse a model that would be too large, before any of it is built."""
    if coefficients > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"The {formulation} formulation would be as large as {coefficients:,} coefficients; the limit is "
            f"{MAX_COEFFICIENTS:,}. Use spo.fit or formulation='auto', which need not build it, or fewer samples."
        )


def big_m_of(row: Any, shortfall: float) -> tuple[float | None, float | None]:
    """The M of a disjunct's ``row`` that can miss its one side by ``shortfall``, as Pyomo takes it."""
    return (None, shortfall) if row.lower is None else (-shortfall, None)


def linear_rows(matrix: sparse.sparray, variables: list[Any]) -> list[Any]:
    """``matrix @ variables``."""
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.eliminate_zeros()
    values, places, starts = matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()
    return [
        LinearExpression(linear_coefs=values[first:last], linear_vars=[variables[j] for j in places[first:last]])
        if last > first
        else 0.0
        for first, last in pairwise(starts)
    ]


def at_most_zero(variable: Any) -> Row:
    """The row that sets a ``variable`` in [0, 1] to 0."""
    return 0.0, linear(-np.ones(1), [variable]), 1.0


def add_disjunction(block: Any, key: tuple[int, ...], sides: Iterable[tuple[Hashable, Iterable[Row]]]) -> list[Any]:
    """Add one disjunction of (label, rows) ``sides``; return their binaries."""
    lower_level, disjuncts = block.lower_level, []
    for label, rows in sides:
        disjuncts.append(disjunct := lower_level.case[(*key, label)])
        disjunct.holds = pyo.ConstraintList()
        for side, body, big_m in rows:
            # gdp.mbigm reads a row of one variable as a bound, and overlooks a negative coefficient.
            flipped = len(body.args) == 1 and body.linear_coefs[0] < 0
            row = disjunct.holds.add((None, -body.args[0], -side) if flipped else (side, body, None))
            lower_level.BigM[row] = big_m_of(row, big_m)
    lower_level.choice[key] = disjuncts
    return [disjunct.binary_indicator_var for disjunct in disjuncts]


def select(binaries: Sequence[Any], chosen: int) -> Values:
    """The ``binaries`` of a disjunction, with the values that they have where the side numbered ``chosen`` holds."""
    return [(binary, int(number == chosen)) for number, binary in enumerate(binaries)]
