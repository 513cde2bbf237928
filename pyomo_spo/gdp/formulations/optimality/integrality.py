"""Whether the relaxation of an integer program is known to have whole vertices, so that it can stand in for it.

That is so where the sides are whole and the matrix is totally unimodular. After rows and columns that cannot spoil that
are taken out, three kinds of matrix are recognised: those of networks, their transposes, and interval matrices. A small
program that is none of these has its relaxation's vertices enumerated instead.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.casetree.presolve import simplified, simplified_parts
from pyomo_spo.casetree.simplex import Infeasible, Unbounded
from pyomo_spo.casetree.vertices.enumeration import find_vertices
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program

# The work for listing a relaxation's vertices, in the units of a WorkLimit: about a tenth of a second.
_LISTING_WORK = 3e5


class NotIntegral(InputError):
    """The relaxation of the lower level cannot stand in for it."""


def relaxation(program: Program) -> Program:
    """``program`` with the sides of its integer rows rounded, and without rows that bounds replace."""
    with suppress(Infeasible):
        return simplified(program)
    # It is feasible only within rounding, which a solver's tolerance covers.
    return program


def _distinct_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Without rows of one entry, and without repeats up to their sign."""
    matrix.sort_indices()
    first: dict[bytes, int] = {}
    for row in np.flatnonzero(np.diff(matrix.indptr) > 1).tolist():
        span = slice(*matrix.indptr[row : row + 2])
        first.setdefault(
            (np.sign(matrix.data[span][0]) * matrix.data[span] * (matrix.indices[span] + 1)).tobytes(), row
        )
    return matrix[np.array(list(first.values()), dtype=int)]


def _is_network(columns: sparse.csr_array) -> bool:
    """Whether flipping the signs of some rows leaves a 1 and a −1 in each of the ``columns`` (Heller and Tompkins)."""
    if (np.diff(columns.indptr) != 2).any():
        return False
    count, ends, signs = columns.shape[1], columns.indices.reshape(-1, 2), columns.data.reshape(-1, 2)
    # Each row has a node for either sign. The two must not end up joined.
    other = ends[:, 1] + count * (signs[:, 0] == signs[:, 1])
    links = np.r_[ends[:, 0], ends[:, 0] + count], np.r_[other, (other + count) % (2 * count)]
    labels = connected_components(sparse.csr_matrix((np.ones(len(links[0])), links), (2 * count, 2 * count)))[1]
    return bool((labels[:count] != labels[count:]).all())


def _is_interval(rows: sparse.csr_array) -> bool:
    """Whether each of the ``rows`` is one run of equal entries."""
    rows.sort_indices()
    inside = np.ones(rows.nnz, dtype=bool)
    inside[rows.indptr[:-1]] = False
    return bool(((np.diff(rows.indices) == 1) & (np.diff(rows.data) == 0))[inside[1:]].all())


def _is_unimodular(matrix: sparse.csr_array) -> bool:
    shape = None
    while matrix.nnz and matrix.shape != shape:
        shape = matrix.shape
        matrix = sparse.csr_array(_distinct_rows(sparse.csr_array(_distinct_rows(matrix).T)).T)
    return not matrix.nnz or any(
        test(sparse.csr_array(side)) for side in (matrix, matrix.T) for test in (_is_network, _is_interval)
    )


def has_whole_vertices(part: Program) -> bool:
    """Whether the sides of the simplified, connected ``part`` are whole and its matrix is known to be unimodular."""
    sides = [end for variable in part.variables for end in (variable.lower, variable.upper) if end is not None]
    for row in part.rows:
        if len(sizes := {abs(value) for _, value in row.terms}) > 1:
            return False
        sides += [end / min(sizes) for end in (row.lower, row.upper) if end is not None]
    return all(side.denominator == 1 for side in sides) and _is_unimodular(Matrices.of(part).rows.sign())


def _has_whole_cases(part: Program, work_limit: WorkLimit) -> bool:
    relaxed = replace(part, variables=tuple(replace(variable, integer=False) for variable in part.variables))
    with suppress(TooLargeError, Infeasible, Unbounded):
        pairs = (zip(part.variables, decision, strict=True) for decision in find_vertices(relaxed, work_limit))
        return all(value.denominator == 1 for vertex in pairs for variable, value in vertex if variable.integer)
    return False


def check_integral(program: Program) -> None:
    """Raise NotIntegral unless every cost has an optimum of the relaxation that is whole where it must be."""
    if not any(variable.integer for variable in program.variables):
        return
    work_limit, parts = WorkLimit(_LISTING_WORK), [program]
    with suppress(Infeasible):
        parts = [part for _, part in simplified_parts(program)]
    for part in parts:
        whole = next((variable.name for variable in part.variables if variable.integer), None)
        if whole is not None and not (has_whole_vertices(part) or _has_whole_cases(part, work_limit)):
            raise NotIntegral(
                f"formulation='complementarity' needs an LP, or a relaxation whose vertices are known to be whole, "
                f"and {whole} may be fractional in this one. Use formulation='auto' or 'implicit', or make the "
                "integer variables continuous if the relaxation will do."
            )
