"""Branch and bound on accurate relaxations, for the MILPs whose numbers HiGHS's own search cannot be trusted with."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from pyomo_spo.core.tolerances import ORACLE_TOLERANCE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.integer_search import IntegerSearch, Unproved, fractional, with_bounds
from pyomo_spo.deciders.oracle.objective import LARGEST_M, Objective
from pyomo_spo.deciders.oracle.relaxation import Infeasible, Relaxation, SolverFailure, sides_of
from pyomo_spo.lp.matrices import Matrices, with_entries
from pyomo_spo.lp.tightening import tighten

MAX_NODES = 2000
"""About a second's work."""
# A node that needs a model of its own counts as this many.
_TIGHTENING_NODES = 5


class Node:
    """A scaled and tightened program. Its relaxation leaves out the rows whose M is still too large for HiGHS."""

    def __init__(self, matrices: Matrices, max_nodes: int = MAX_NODES) -> None:
        self.max_nodes = max_nodes
        """The most nodes in a tree that has this one as its root."""
        self.relaxation = Relaxation(self._without_huge_ms(matrices))

    def load(self, matrices: Matrices) -> None:
        """Switch to ``matrices``, which has the same sparsity."""
        self.relaxation.load(self._without_huge_ms(matrices))
        if "search" in vars(self):
            self.search.matrices = matrices

    def _without_huge_ms(self, matrices: Matrices) -> Matrices:
        rows = matrices.rows
        self.matrices, self.sides = matrices, sides_of(matrices)
        self.huge_ms = np.flatnonzero(matrices.integer[rows.indices] & (abs(rows.data) > LARGEST_M))
        """The positions of such Ms among the entries of the rows."""
        if not len(self.huge_ms):
            return matrices
        dropped = matrices.owners[self.huge_ms]
        self.sides[:, len(matrices.known) + dropped] = [[-np.inf], [np.inf]]
        values = np.where(np.isin(matrices.owners, dropped), 0.0, rows.data)
        return replace(matrices, rows=with_entries(rows, values))

    @cached_property
    def search(self) -> IntegerSearch:
        """HiGHS's search, if no M is too large."""
        return IntegerSearch(self.relaxation, self.matrices)


class Branching:
    """Minimises ``objective``, and among its ties ``tie_breaker``.

    An M that is too large goes when its integer is fixed, or when the incumbent's value bounds the row's other terms.
    """

    def __init__(self, root: Node, objective: Objective, tie_breaker: Objective | None, best: Array | None) -> None:
        self._root, self._objective, self._tie_breaker = root, objective, tie_breaker
        self.best = self._least = best
        """The decision so far. ``_least`` is the cheapest, which ties are measured from."""
        self._work = 0

    def run(self) -> bool:
        """Whether ``best`` was proved optimal, or the program infeasible, within the root's ``max_nodes``."""
        waiting, bounded = [(self._root, self._root.sides)], self.best is not None
        while waiting and self._work < self._root.max_nodes:
            with suppress(Infeasible):
                waiting += self._visit(*waiting.pop())
            if not bounded and self.best is not None and len(self._root.huge_ms):
                # With a value to beat, the whole program may tighten.
                waiting, bounded = [(self._root, self._root.sides)], True
        return not waiting

    def _offer(self, decision: Array) -> None:
        if self._least is None or self._objective.compare(decision, self._least).gap < 0:
            self._least = decision
        if self._tie_breaker is None or self.best is None or not self._ties(self.best) or self._improves(decision):
            self.best = self._least if self._tie_breaker is None else decision

    def _ties(self, decision: Array) -> bool:
        assert self._least is not None
        gap = self._objective.compare(decision, self._least)
        return bool(gap.gap <= gap.allowance)

    def _improves(self, point: Array) -> bool:
        """Whether ``point`` is better than the decision so far."""
        if self._least is None or self.best is None or self._objective.compare(self._least, point).excess:
            return True
        return (
            self._tie_breaker is not None
            and self._ties(point)
            and bool(self._tie_breaker.compare(self.best, point).excess)
        )

    def _tightened(self, node: Node, sides: Array) -> Node:
        self._work += _TIGHTENING_NODES
        cutoff, objective, least = None, self._objective, self._least
        if least is not None:
            value = objective.coefficients @ least + ORACLE_TOLERANCE * objective.sizes @ abs(least)
            cutoff = objective.coefficients, float(value)
        return Node(tighten(replace(node.matrices, bounds=tuple(sides[:, : len(objective.sizes)])), cutoff))

    def _visit(self, node: Node, sides: Array) -> list[tuple[Node, Array]]:
        """Close the node within ``sides``, or return its two children. Raises Infeasible."""
        self._work += 1
        objective, tie_breaker = self._objective, self._tie_breaker
        if len(node.huge_ms):
            node = self._tightened(node, sides)
            sides = node.sides
            if not len(node.huge_ms):
                try:
                    self._offer(node.search.minimise(objective, tie_breaker, sides))
                    return []
                except Unproved as unproved:
                    if unproved.point is not None:
                        self._offer(unproved.point)
        try:
            point = node.relaxation.vertex(objective, tie_breaker, sides)
            if not self._improves(point):
                return []
        except SolverFailure as failure:
            if isinstance(failure, Infeasible) or not len(node.huge_ms):
                raise
            # Without the rows of those Ms, the relaxation may be unbounded.
            point = np.zeros(len(objective.sizes)).clip(*node.matrices.bounds)
        if len(node.huge_ms):
            entry = node.huge_ms[abs(node.matrices.rows.data[node.huge_ms]).argmax()]
            j = int(node.matrices.rows.indices[entry])
            # The child that switches the row off is tried first, since it is the likelier to hold a decision.
            upper_side = np.isfinite(node.matrices.row_bounds[1][node.matrices.owners[entry]])
            return self._children(node, sides, j, point[j], (node.matrices.rows.data[entry] < 0) == upper_side)
        if (k := fractional(node.matrices, point)) is not None:
            return self._children(node, sides, k, point[k], point[k] % 1 > 0.5)
        with suppress(Infeasible):
            self._offer(node.search.complete(point, sides, objective, tie_breaker))
        # Rounding may have spoiled the point. Its integers are then fixed one by one.
        free = np.flatnonzero(node.matrices.integer & np.less(*sides[:, : len(point)]))
        if not len(free) or not self._improves(point):
            return []
        j = int(free[abs(point - point.round())[free].argmax()])
        return self._children(node, sides, j, point[j], True)

    @staticmethod
    def _children(node: Node, sides: Array, j: int, value: float, up_first: bool) -> list[tuple[Node, Array]]:
        lower, upper = sides[:, j]
        if lower >= upper:
            raise Infeasible("its bounds cross")
        below = min(max(math.floor(value), lower), upper - 1)
        children = [(node, with_bounds(sides, j, lower, below)), (node, with_bounds(sides, j, below + 1, upper))]
        return children if up_first else children[::-1]
