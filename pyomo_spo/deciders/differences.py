"""The directions in which feasible decisions can differ, from the equalities alone and in exact arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import islice
from math import lcm

import numpy as np
from scipy import sparse

from pyomo_spo.casetree.presolve import is_fixed
from pyomo_spo.casetree.vectors import dependencies, independent, integral
from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.program import Affine, Program, Terms
from pyomo_spo.model.formula import Formula

# The least span takes cubic time to find and to use, and about half a second with this many costs.
_MANY_COSTS = 250


def _varies(forms: Iterable[Terms]) -> bool:
    return any(isinstance(value, Formula) for terms in forms for _, value in terms)


def _equalities(program: Program) -> list[Terms]:
    return [row.terms for row in program.rows if is_fixed(row)]


def _moves(program: Program, forms: Sequence[Affine]) -> Iterator[dict[int, int]]:
    """Changes in the values of ``forms`` that span those along all moves that keep the equalities without formulas."""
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
    for move in filter(None, dependencies(columns[j] for j in free)):
        enforced().check()
        change: dict[int, int] = defaultdict(int)
        for place, step in move.items():
            for i, effect in effects[free[place]]:
                change[i] += step * effect
        if any(change.values()):
            yield {i: value for i, value in change.items() if value}


def _changes(program: Program, forms: Sequence[Affine]) -> Array:
    """A basis of the ``_moves``."""
    basis = list(islice(independent(list(_moves(program, forms))), len(forms)))
    rows = np.zeros((len(basis), len(forms)))
    for row, change in zip(rows, basis, strict=True):
        size = max(map(abs, change.values()))
        row[list(change)] = [Fraction(value, size) for value in change.values()]
    return rows


def _sparse_directions(program: Program) -> sparse.csr_array:
    """Directions that heed only the equalities among variables with a cost of their own. No two end in one column."""
    variables, owners, used = program.variables, {}, []
    for i, form in enumerate(program.usage):
        terms = [(j, a) for j, a in form.terms if not is_fixed(variables[j])]
        if terms:
            used.append(i)
        if len(terms) == 1 and not _varies([form.terms]):
            owners[terms[0][0]] = i, terms[0][1]
    columns: dict[int, dict[int, int]] = defaultdict(dict)
    for r, row in enumerate(_equalities(program)):
        terms = [(j, a) for j, a in row if not is_fixed(variables[j])]
        if not _varies([row]) and all(j in owners for j, _ in terms):
            for (j, _), value in zip(terms, integral([a / owners[j][1] for j, a in terms]), strict=True):
                columns[owners[j][0]][r] = value
    starts, places, values = [0], [], []
    for last, move in enumerate(dependencies(columns[i] for i in used)):
        enforced().check()
        if move is not None:
            places += [used[place] for place in sorted(move)]
            values += [move[place] / move[last] for place in sorted(move)]
            starts.append(len(places))
    return sparse.csr_array((values, np.array(places, dtype=int), starts), shape=(len(starts) - 1, len(program.usage)))


def usage_directions(program: Program) -> Array | sparse.csr_array:
    """(m, d) independent rows whose span holds every difference of usage. ``program`` may hold formulas.

    With many costs they are sparse, and each ends in a 1 that is alone in its column.
    """
    if len(program.usage) > _MANY_COSTS:
        return _sparse_directions(program)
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
    return bool(terms) and (_varies([terms]) or next(_moves(program, [program.known]), None) is not None)
