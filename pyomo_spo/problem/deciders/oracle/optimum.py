"""The optimum of a scaled program, by the cheapest means that its numbers allow."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.oracle.branching import Branching, Node
from pyomo_spo.problem.deciders.oracle.integer_search import Doubt, IntegerSearch
from pyomo_spo.problem.deciders.oracle.objective import Objective
from pyomo_spo.problem.deciders.oracle.relaxation import Infeasible, Relaxation, SolverFailure, sides_of

# A common price is looked for among the coefficients within this factor of the largest.
_MULTIPLES = 1e3


def minimise(node: Node, objective: Objective, then: Objective | None = None, *, levels: bool = True) -> Array:
    """A decision that is optimal for ``objective``, and among its ties for ``then``. Raises SolverFailure."""
    if not node.matrices.integer.any():
        optimum = node.relaxation.minimise(objective, node.sides)
        return (optimum if then is None or optimum.single else node.relaxation.minimise(then, optimum.face)).point
    start = None
    if not len(node.wide):
        try:
            return node.search.minimise(objective, then, node.sides)
        except Doubt as doubt:
            start = doubt.point
        if levels and (level := _best_level(node, objective)) is not None:
            return minimise(level, objective, then, levels=False)
    branching = Branching(node, objective, then, start)
    if not branching.run():
        return _unproved(node, objective, then, branching.best)
    if branching.best is None:
        raise Infeasible("it reports 'Infeasible'")
    return branching.best


def _best_level(node: Node, objective: Objective) -> Node | None:
    """Where whole multiples of one huge price outweigh all else: the program with their count held at its best."""
    matrices, coefficients = node.matrices, objective.coefficients
    price = abs(coefficients).min(where=_MULTIPLES * abs(coefficients) > abs(coefficients).max(), initial=np.inf)
    counts = np.round(coefficients / price) * matrices.integer
    if not counts.any():
        return None
    rest = abs(coefficients - price * counts)
    if not rest[rest > 0] @ np.ptp(matrices.bounds, axis=0)[rest > 0] < price / 2:
        return None
    level = counts @ minimise(node, Objective.linear(matrices, counts), levels=False)
    rows = sparse.csr_array(sparse.vstack([matrices.rows, sparse.csr_array(counts[None])]))
    sides = tuple(np.r_[side, level] for side in matrices.row_bounds)
    return Node(replace(matrices, rows=rows, row_bounds=sides))


def _unproved(node: Node, objective: Objective, then: Objective | None, start: Array | None) -> Array:
    """What HiGHS's search makes of it, with a warning."""
    search = IntegerSearch(Relaxation(node.matrices), node.matrices, strict=False)
    try:
        decision = search.minimise(objective, then, sides_of(node.matrices), start)
    except SolverFailure:
        rows = node.matrices.name_rows(np.unique(node.matrices.owners[node.wide]))
        raise SolverFailure(f"the numbers in {rows or 'the model'} are too far apart in size for its search") from None
    warnings.warn(
        "The numbers of this MILP are so far apart in size that decisions and their ties are only as HiGHS finds them, "
        "to about 1e-7 of the largest cost term. Lower its largest penalties and Ms, or bound their variables.",
        stacklevel=1,
    )
    return decision
