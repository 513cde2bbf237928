"""Deriving the symbolic argmin: presolve, split into independent parts, and enumerate the vertices of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from pyomo_spo.casetree.limits import MAX_CASES, WorkLimit
from pyomo_spo.casetree.part import make_parts
from pyomo_spo.casetree.presolve import Parts, drop_implied_rows, simplify, split, tightened
from pyomo_spo.casetree.rounding import NAMES_SHOWN, infeasible, shift_rows, violates
from pyomo_spo.casetree.simplex import Infeasible, Unbounded
from pyomo_spo.casetree.solution import Solution
from pyomo_spo.casetree.vectors import Decision
from pyomo_spo.casetree.vertices.enumeration import find_vertices
from pyomo_spo.casetree.vertices.envelope import Objective, coordinates
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import listing
from pyomo_spo.lp.program import Program, Variable

Piece = tuple[list[int], list[Decision]]
"""Positions of variables, and their values at each vertex."""


def derive(program: Program, *, max_cases: int = MAX_CASES) -> Solution:
    """The exact argmin of a program, for all costs at once.

    ``max_cases`` limits the cases of each independent part and the work spent on it. Past either, it raises
    TooLargeError. It raises InputError if the program is infeasible, or unbounded for some cost.
    """
    for row in program.rows:
        crossed = row.lower is not None and row.upper is not None and row.lower > row.upper
        if crossed or (not row.terms and violates(row, ())):
            raise infeasible(f"nothing satisfies {row.name}")
    pieces: list[Piece] = []
    for group, component in _components(program):
        try:
            try:
                found = list(_enumerate_parts(component, max_cases))
            except Infeasible:
                shifted = shift_rows(component, WorkLimit.for_cases(max_cases))
                found = list(_enumerate_parts(shifted, max_cases))
        except Unbounded as error:
            raise InputError(
                f"The lower level is unbounded for some costs: {listing(error.args, NAMES_SHOWN)} can move without "
                "limit. Add bounds or constraints that stop it."
            ) from None
        pieces += [([group[j] for j in local], decisions) for local, decisions in found]
    # Parts with one decision are constants, and one part holds them all.
    constant = sorted(
        pair for group, decisions in pieces if len(decisions) == 1 for pair in zip(group, decisions[0], strict=True)
    )
    pieces = sorted(piece for piece in pieces if len(piece[1]) > 1)
    if constant:
        pieces.append(([j for j, _ in constant], [tuple(value for _, value in constant)]))
    return Solution(program, make_parts(program, pieces))


def independent_parts(program: Program, max_cases: int) -> Iterator[Program]:
    """The parts whose cases ``derive`` would enumerate. Raises Infeasible where it would shift a row for rounding."""
    for _, component in _components(program):
        yield from (part for _, part in _parts(component, WorkLimit.for_cases(max_cases)))


def _components(program: Program) -> Parts:
    return split(replace(program, variables=tuple(map(_with_rounded_bounds, program.variables))))


def _parts(component: Program, work_limit: WorkLimit) -> Parts:
    """A connected program can fall apart once its redundant rows are dropped."""
    return split(drop_implied_rows(simplify(component, work_limit), work_limit.share(0.03)))


def _with_rounded_bounds(variable: Variable) -> Variable:
    try:
        return tightened(variable, Fraction(1), None, None)
    except Infeasible:
        raise infeasible(f"no value of {variable.name} lies within its bounds") from None


def _enumerate_parts(component: Program, max_cases: int) -> Iterator[Piece]:
    """The vertices of a connected program, in parts."""
    work_limit = WorkLimit.for_cases(max_cases)
    for group, part in _parts(component, work_limit):
        decisions = find_vertices(part, WorkLimit.for_cases(max_cases))
        work_limit.check_cases(len(decisions))
        objective = Objective(part)
        yield group, sorted(decisions, key=lambda d: coordinates(objective.image(d)), reverse=True)
