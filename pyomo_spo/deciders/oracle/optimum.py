"""The optimum of a scaled program, by the cheapest means that its numbers allow."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.branching import Branching, Node
from pyomo_spo.deciders.oracle.integer_search import Doubt, IntegerSearch, Unresolved
from pyomo_spo.deciders.oracle.objective import Objective
from pyomo_spo.deciders.oracle.relaxation import Infeasible, SolverFailure
from pyomo_spo.lp.matrices import Matrices

# A common price is looked for among the coefficients within this factor of the largest.
_MULTIPLES = 1e3
# Coefficients that are this many times larger than all the others are settled first.
_TIER = 100.0
# What HiGHS resolves as a rule, though not surely.
_USUAL_RESOLUTION = 1e-10


def minimise(node: Node, objective: Objective, then: Objective | None = None, held: Array | float = 0.0) -> Array:
    """A decision that is optimal for ``objective``, and among its ties for ``then``. Raises SolverFailure.

    ``held`` (variables,) is the part of the objective's coefficients whose value the rows hold constant.
    """
    if not node.matrices.integer.any():
        return node.relaxation.vertex(objective, then, node.sides)
    start = None
    if not len(node.wide):
        try:
            return node.search.minimise(objective, then, node.sides)
        except Unresolved as doubt:
            start = doubt.point
            if start is not None and (decision := _resolved(node, objective, then, held, start)) is not None:
                return decision
        except Doubt as doubt:
            start = doubt.point
    branching = Branching(node, objective, then, start)
    if not branching.run():
        rows = node.matrices.name_rows(np.unique(node.matrices.owners[node.wide]))
        raise SolverFailure(f"the numbers in {rows or 'the model'} are too far apart in size for its search")
    if branching.best is None:
        raise Infeasible("it reports 'Infeasible'")
    return branching.best


def _resolved(
    node: Node, objective: Objective, then: Objective | None, held: Array | float, start: Array
) -> Array | None:
    """Settle the small differences that HiGHS may have missed at its optimum ``start``, if that can be done."""
    matrices, large = node.matrices, _large_part(node.matrices, objective.coefficients - held)
    to_bound = objective.compare(start, node.relaxation.minimise(objective, node.sides).point).gap
    # Where the relaxation has settled the large part already, the doubt came from ``then``.
    if large.any() and to_bound > _TIER**2 * objective.grain:
        # The large part is held at its best value, and so drops out of the objective.
        row = large / abs(large[large != 0]).min()
        rows = sparse.csr_array(sparse.vstack([matrices.rows, sparse.csr_array(row[None])]))
        with suppress(SolverFailure):
            least = row @ node.search.minimise(Objective.linear(matrices, row), None, node.sides, start)
            level = Node(replace(matrices, rows=rows, row_bounds=tuple(np.r_[s, least] for s in matrices.row_bounds)))
            decision = start if len(level.wide) else minimise(level, objective, then, held + large)
            # If it is dearer, the small part outweighs a step of the large one.
            if decision is not start and (gap := objective.compare(decision, start)).gap <= gap.allowance:
                return decision
    with suppress(Doubt):
        return IntegerSearch(node.relaxation, matrices, _USUAL_RESOLUTION).minimise(objective, then, node.sides, start)
    return None


def _large_part(matrices: Matrices, coefficients: Array) -> Array:
    """(variables,) the whole multiples of a huge common price, or the coefficients far above the rest, or zeros."""
    sizes = abs(coefficients) * np.less(*matrices.bounds)
    if not sizes.any():
        return sizes
    price = sizes.min(where=_MULTIPLES * sizes > sizes.max(), initial=np.inf)
    multiples = price * np.round(coefficients / price) * (sizes > 0)
    if 0 < _MULTIPLES * _TIER * abs(coefficients - multiples)[sizes > 0].max() < price:
        return multiples
    steps = np.unique(sizes[sizes > 0])
    tiers = np.flatnonzero(steps[1:] > _TIER * steps[:-1])
    return coefficients * (sizes > steps[tiers[-1]]) if len(tiers) else 0 * sizes
