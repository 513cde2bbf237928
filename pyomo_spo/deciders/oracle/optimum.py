"""The optimum of a scaled program, by the cheapest means that its numbers allow."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.branching import Branching, Node
from pyomo_spo.deciders.oracle.integer_search import BelowResolution, IntegerSearch, Unproved
from pyomo_spo.deciders.oracle.objective import Objective
from pyomo_spo.deciders.oracle.relaxation import Infeasible, SolverFailure
from pyomo_spo.lp.matrices import Matrices

# A common price is looked for among the coefficients within this factor of the largest.
_MULTIPLES = 1e3
# Coefficients that are this many times larger than all the others are optimised first.
_TIER = 100.0
# The share of its range that HiGHS usually resolves, though not always.
_USUAL_RESOLUTION = 1e-10


def minimise(
    node: Node, objective: Objective, tie_breaker: Objective | None = None, held: Array | float = 0.0
) -> Array:
    """A decision that is optimal for ``objective``, and among its ties for ``tie_breaker``. Raises SolverFailure.

    ``held`` (variables,) is the part of the objective's coefficients whose value the rows hold constant.
    """
    if not node.matrices.integer.any():
        return node.relaxation.vertex(objective, tie_breaker, node.sides)
    start = None
    if not len(node.huge_ms):
        try:
            return node.search.minimise(objective, tie_breaker, node.sides)
        except BelowResolution as unproved:
            start = unproved.point
            decision = None if start is None else _by_tiers(node, objective, tie_breaker, held, start)
            if decision is not None:
                return decision
        except Unproved as unproved:
            start = unproved.point
    branching = Branching(node, objective, tie_breaker, start)
    if not branching.run():
        rows = node.matrices.name_rows(np.unique(node.matrices.owners[node.huge_ms]))
        raise SolverFailure(f"the numbers in {rows or 'the model'} are too far apart in size for its search")
    if branching.best is None:
        raise Infeasible("it reports 'Infeasible'")
    return branching.best


def _by_tiers(
    node: Node, objective: Objective, tie_breaker: Objective | None, held: Array | float, start: Array
) -> Array | None:
    """Improve HiGHS's optimum ``start`` by optimising the large costs and then the small ones. None if that fails."""
    matrices, large = node.matrices, _large_part(node.matrices, objective.coefficients - held)
    to_bound = objective.compare(start, node.relaxation.minimise(objective, node.sides).point).gap
    # Where the relaxation has the large part at its optimum already, what is unproved comes from ``tie_breaker``.
    if large.any() and to_bound > _TIER**2 * objective.cost_step:
        # The large part is held at its best value, and so drops out of the objective.
        row = large / abs(large[large != 0]).min()
        with suppress(SolverFailure):
            least = row @ node.search.minimise(Objective.linear(matrices, row), None, node.sides, start)
            level = Node(matrices.with_row(row, least, least), node.max_nodes)
            decision = start if len(level.huge_ms) else minimise(level, objective, tie_breaker, held + large)
            # If it is dearer, the small part outweighs a step of the large one.
            if decision is not start and (gap := objective.compare(decision, start)).gap <= gap.allowance:
                return decision
    trusting = IntegerSearch(node.relaxation, matrices, _USUAL_RESOLUTION)
    with suppress(Unproved):
        return trusting.minimise(objective, tie_breaker, node.sides, start)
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
