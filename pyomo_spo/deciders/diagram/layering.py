"""Building the layered graph of each part: the range of each variable, and a good order of the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.presolve import Parts, minus
from pyomo_spo.casetree.simplex import Infeasible
from pyomo_spo.casetree.vertices.layers import Layers, build_layers
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.data.tables import listing
from pyomo_spo.deciders.diagram.network import flow_order, has_integral_vertices
from pyomo_spo.lp.extents import extents
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program

# A bound from an LP is widened by this share before rounding, which is well above the LP's own error.
_BOUND_SLACK = 1e-6
# The work of one warm-started LP, before that of its entries, in the units of a WorkLimit.
_LP_WORK = 1000


@dataclass(frozen=True)
class LayeredPart:
    """An independent part. Layer k sets the variable at position ``variables[k]`` of the whole program."""

    variables: list[int]
    layers: Layers


def layered_parts(presolve: Callable[[], Parts], work_limit: WorkLimit, foresight: float = 0.0) -> list[LayeredPart]:
    """The layered graph of each part that ``presolve`` gives. Raises InputError, with the reason, if there is none.

    With ``foresight`` it gives up as soon as ``work_limit`` looks too small, without seeking a better reason.
    """
    found = []
    try:
        parts = presolve()
        if foresight and sum(_narrowing_work(part) for _, part in parts) > work_limit.work:
            raise OutOfWork
        for _, part in parts:
            if not has_integral_vertices(part):
                names = listing(v.name for v in part.variables if not v.integer)
                raise InputError(f"{names} may take fractional values")
        for group, part in parts:
            order, layers = _smallest_layers(part, _domains(part, work_limit), work_limit, foresight)
            found.append(LayeredPart([group[j] for j in order], layers))
    except OutOfWork:
        raise TooLargeError("its diagram would be too large") from None
    except Infeasible:
        raise InputError("its constraints hold only to within rounding") from None
    return found


def _wide(part: Program) -> list[int]:
    """The variables that may take more than two whole values."""
    spans = (minus(v.upper, v.lower) for v in part.variables)
    return [j for j, span in enumerate(spans) if span is None or span > 1]


def _narrowing_work(part: Program) -> float:
    return 2 * len(_wide(part)) * (_LP_WORK + sum(len(row.terms) for row in part.rows))


def _domains(part: Program, work_limit: WorkLimit) -> list[tuple[int, int]]:
    """The range of each variable. Wide and open ranges are narrowed to those of the linear relaxation."""
    matrices = Matrices.of(part)
    lower, upper = (side.copy() for side in matrices.bounds)
    if wide := _wide(part):
        work_limit.spend(_narrowing_work(part))
        ranges = extents(matrices, sparse.eye(len(lower), format="csr")[wide]) * [1, -1]
        least = np.ceil(ranges - _BOUND_SLACK * (1 + abs(ranges)))
        lower[wide], upper[wide] = np.maximum(lower[wide], least[:, 0]), np.minimum(upper[wide], -least[:, 1])
    for j in np.flatnonzero(np.isinf(upper - lower)):
        raise InputError(f"{part.variables[j].name} is unbounded")
    return [(int(low), int(high)) for low, high in zip(lower, upper, strict=True)]


def _orders(part: Program) -> Iterator[list[int]]:
    """Orders of the variables that tend to keep few rows open at once."""
    declared = list(range(len(part.variables)))
    if len(part.rows) == 1:
        # With the large terms first, few partial sums arise early and few matter late.
        yield [j for j, _ in sorted(part.rows[0].terms, key=lambda term: -abs(term[1]))]
        return
    if (order := flow_order(part)) is not None:
        yield order
    yield declared
    if part.rows:
        rows = Matrices.of(part).rows
        graph = sparse.csr_matrix(sparse.bmat([[None, rows.T], [rows, None]]))
        yield [j for j in reverse_cuthill_mckee(graph, symmetric_mode=True).tolist() if j < len(declared)]


def _smallest_layers(
    part: Program, domains: list[tuple[int, int]], work_limit: WorkLimit, foresight: float
) -> tuple[tuple[int, ...], Layers]:
    """The order whose layers take the least work. Only that work is charged to ``work_limit``."""
    found, allowed = None, work_limit.work
    for order in dict.fromkeys(map(tuple, _orders(part))):
        place = {j: k for k, j in enumerate(order)}
        rows = [replace(row, terms=tuple(sorted((place[j], a) for j, a in row.terms))) for row in part.rows]
        attempt = WorkLimit(allowed)
        try:
            found = order, build_layers([domains[j] for j in order], rows, attempt, foresight)
            allowed -= attempt.work
        except OutOfWork:
            # Where one order fails most do, so each failure halves what is risked on the next.
            allowed /= 1 if found else 2
    if found is None:
        raise OutOfWork
    work_limit.spend(allowed)
    return found
