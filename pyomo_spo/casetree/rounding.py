"""Repairing programs that are infeasible only because their data was rounded to floats."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.casetree.simplex import Infeasible, feasible_tableau
from pyomo_spo.casetree.vectors import Decision, integral, sparse
from pyomo_spo.casetree.vertices.branching import branch_and_bound
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.tolerances import DATA_ROUNDING
from pyomo_spo.data.tables import listing
from pyomo_spo.lp.program import Program, Row, Variable

NAMES_SHOWN = 5


def violates(row: Row, decision: Decision | dict[int, Fraction]) -> bool:
    """Whether a decision misses a row by more than rounding explains."""
    products = [a * decision[j] for j, a in row.terms if decision[j]]
    total = sum(products)
    if (row.lower is None or total >= row.lower) and (row.upper is None or total <= row.upper):
        return False
    slack = DATA_ROUNDING * max(_scale(row), sum(map(abs, products)))
    return (row.lower is not None and total < row.lower - slack) or (
        row.upper is not None and total > row.upper + slack
    )


def infeasible(what: str) -> InputError:
    return InputError(f"The lower level is infeasible: {what}. Correct the constraints or the bounds.")


def shift_rows(program: Program, work_limit: WorkLimit) -> Program:
    """Make an infeasible program feasible by the least total relative shift of its right-hand sides."""
    count = len(program.variables)
    elastic = [
        replace(row, terms=(*row.terms, (count + 2 * r, Fraction(1)), (count + 2 * r + 1, Fraction(-1))))
        for r, row in enumerate(program.rows)
    ]
    shifts = (Variable("", Fraction(0), None, False),) * (2 * len(elastic))
    penalties = integral([0] * count + [1 / _scale(row) for row in program.rows for _ in range(2)])
    point = branch_and_bound(feasible_tableau(program.variables + shifts, elastic, work_limit), sparse(penalties), None)
    if point is None:
        raise Infeasible
    if broken := [row for row in program.rows if violates(row, point)]:
        names = list(dict.fromkeys(program.variables[j].name for row in broken for j, _ in row.terms))
        raise infeasible(
            f"no values of {listing(names, NAMES_SHOWN)} satisfy {listing([row.name for row in broken], NAMES_SHOWN)} "
            "together with the other constraints"
        )
    rows = []
    for r, row in enumerate(program.rows):
        shift = point[count + 2 * r + 1] - point[count + 2 * r]
        lower, upper = (None if bound is None else bound + shift for bound in (row.lower, row.upper))
        rows.append(replace(row, lower=lower, upper=upper))
    return replace(program, rows=tuple(rows))


def _scale(row: Row) -> Fraction:
    # A constant row has lost the terms that cancelled in it, so it is measured against 1.
    largest = max((abs(a) for _, a in row.terms), default=Fraction(1))
    return max(largest, min((abs(b) for b in (row.lower, row.upper) if b is not None), default=largest))
