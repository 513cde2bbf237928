"""The directions in which feasible decisions can differ, from the equalities alone and in exact arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import islice
from math import lcm

import numpy as np

from pyomo_spo.casetree import Affine, Program
from pyomo_spo.casetree.presolve import is_fixed
from pyomo_spo.casetree.program import Terms
from pyomo_spo.casetree.vectors import dependencies, independent, integral
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.reading.formula import Formula


def _varies(forms: Iterable[Terms]) -> bool:
    return any(isinstance(value, Formula) for terms in forms for _, value in terms)


def _equalities(program: Program) -> list[Terms]:
    return [row.terms for row in program.rows if is_fixed(row)]


def _changes(program: Program, forms: Sequence[Affine]) -> Array:
    """A basis of the changes in the values of ``forms`` along moves that keep the equalities without formulas."""
    free = [j for j, v in enumerate(program.variables) if not is_fixed(v)]
    columns: dict[int, dict[int, int]] = defaultdict(dict)
    for r, terms in enumerate(terms for terms in _equalities(program) if not _varies([terms])):
        for (j, _), value in zip(terms, integral([value for _, value in terms]), strict=True):
            columns[j][r] = value
    scale = lcm(*(value.denominator for form in forms for _, value in form.terms))
    effects = defaultdict(list)
    for i, form in enumerate(forms):
        for j, coefficient in form.terms:
            effects[j].append((i, int(coefficient * scale)))
    changes = []
    for move in filter(None, dependencies(columns[j] for j in free)):
        change: dict[int, int] = defaultdict(int)
        for place, step in move.items():
            for i, effect in effects[free[place]]:
                change[i] += step * effect
        changes.append({i: value for i, value in change.items() if value})
    basis = list(islice(independent(changes), len(forms)))
    rows = np.zeros((len(basis), len(forms)))
    for row, change in zip(rows, basis, strict=True):
        size = max(map(abs, change.values()))
        row[list(change)] = [Fraction(value, size) for value in change.values()]
    return rows


def usage_directions(program: Program) -> Array:
    """(m, d) independent rows whose span holds every difference of usage. ``program`` may hold formulas."""
    identity = np.eye(len(program.usage))
    if _varies([*_equalities(program), *(form.terms for form in program.usage)]):
        return identity
    rows = _changes(program, program.usage)
    used = rows.any(axis=0)
    # An exact basis can be very ill-conditioned as floats, so axes stand in wherever they span the same.
    return identity[used] if len(rows) == used.sum() else rows


def known_terms_differ(program: Program) -> bool:
    """Whether the known terms can differ between two decisions. ``program`` may hold formulas."""
    terms = program.known.terms
    return bool(terms) and (_varies([terms]) or len(_changes(program, [program.known])) > 0)
