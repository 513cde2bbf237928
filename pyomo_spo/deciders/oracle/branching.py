"""Branch and bound on accurate relaxations, for the MILPs whose numbers HiGHS's own search cannot be trusted with."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.integer_search import Doubt, IntegerSearch, fractional, with_bounds
from pyomo_spo.deciders.oracle.objective import Objective
from pyomo_spo.deciders.oracle.relaxation import TOLERANCE, Infeasible, Relaxation, SolverFailure, sides_of
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.tightening import tighten

# An integer with a larger scaled coefficient can open its row while it is within HiGHS's tolerance of a whole number.
_WIDE = 1e6
# About a second's work, in nodes. A node that needs a model of its own counts as several.
_MAX_NODES, _OWN_MODEL = 2000, 5


class Node:
    """A scaled and tightened program. Its relaxation leaves out the *wide* rows, whose M is still too large."""

    def __init__(self, matrices: Matrices) -> None:
        self.relaxation = Relaxation(self._take(matrices))

    def load(self, matrices: Matrices) -> None:
        """Switch to ``matrices``, which has the same sparsity."""
        self.relaxation.load(self._take(matrices))
        if "search" in vars(self):
            self.search.matrices = matrices

    def _take(self, matrices: Matrices) -> Matrices:
        rows = matrices.rows
        self.matrices, self.sides = matrices, sides_of(matrices)
        self.wide = np.flatnonzero(matrices.integer[rows.indices] & (abs(rows.data) > _WIDE))
        """The positions of such Ms among the entries of the rows."""
        if not len(self.wide):
            return matrices
        dropped = matrices.owners[self.wide]
        self.sides[:, len(matrices.known) + dropped] = [[-np.inf], [np.inf]]
        values = np.where(np.isin(matrices.owners, dropped), 0.0, rows.data)
        return replace(matrices, rows=sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape))

    @cached_property
    def search(self) -> IntegerSearch:
        """HiGHS's search, if no row is wide."""
        return IntegerSearch(self.relaxation, self.matrices)


class Branching:
    """Minimises ``objective``, and among its ties ``then``.

    A wide row is settled by fixing its integers, or by the bounds that the best value so far puts on its other terms.
    """

    def __init__(self, root: Node, objective: Objective, then: Objective | None, best: Array | None) -> None:
        self._root, self._objective, self._then = root, objective, then
        self.best = self._least = best
        """The decision so far. ``_least`` is the cheapest, which ties are measured from."""
        self._work = 0

    def run(self) -> bool:
        """Whether ``best`` was proved optimal, or the program infeasible, within the work allowed."""
        waiting, bounded = [(self._root, self._root.sides)], self.best is not None
        while waiting and self._work < _MAX_NODES:
            with suppress(Infeasible):
                waiting += self._visit(*waiting.pop())
            if not bounded and self.best is not None and len(self._root.wide):
                # With a value to beat, the whole program may tighten.
                waiting, bounded = [(self._root, self._root.sides)], True
        return not waiting

    def _offer(self, decision: Array) -> None:
        if self._least is None or self._objective.compare(decision, self._least).gap < 0:
            self._least = decision
        if self._then is None or self.best is None or not self._ties(self.best) or self._promises(decision):
            self.best = self._least if self._then is None else decision

    def _ties(self, decision: Array) -> bool:
        assert self._least is not None
        gap = self._objective.compare(decision, self._least)
        return bool(gap.gap <= gap.allowance)

    def _promises(self, point: Array) -> bool:
        """Whether ``point`` is better than the decision so far."""
        if self._least is None or self.best is None or self._objective.compare(self._least, point).excess:
            return True
        return self._then is not None and self._ties(point) and bool(self._then.compare(self.best, point).excess)

    def _tightened(self, node: Node, sides: Array) -> Node:
        self._work += _OWN_MODEL
        cutoff, objective, least = None, self._objective, self._least
        if least is not None:
            value = objective.coefficients @ least + TOLERANCE * objective.sizes @ abs(least)
            cutoff = objective.coefficients, float(value)
        return Node(tighten(replace(node.matrices, bounds=tuple(sides[:, : len(objective.sizes)])), cutoff))

    def _visit(self, node: Node, sides: Array) -> list[tuple[Node, Array]]:
        """Settle the decisions within ``sides``, or return the two halves. Raises Infeasible."""
        self._work += 1
        objective, then = self._objective, self._then
        if len(node.wide):
            node = self._tightened(node, sides)
            sides = node.sides
            if not len(node.wide):
                try:
                    self._offer(node.search.minimise(objective, then, sides))
                    return []
                except Doubt as doubt:
                    if doubt.point is not None:
                        self._offer(doubt.point)
        try:
            point = node.relaxation.vertex(objective, then, sides)
            if not self._promises(point):
                return []
        except SolverFailure as failure:
            if isinstance(failure, Infeasible) or not len(node.wide):
                raise
            # Without its wide rows the relaxation may be unbounded.
            point = np.zeros(len(objective.sizes)).clip(*node.matrices.bounds)
        if len(node.wide):
            entry = node.wide[abs(node.matrices.rows.data[node.wide]).argmax()]
            j = int(node.matrices.rows.indices[entry])
            # The half that switches the row off is tried first, since it is the likelier to hold a decision.
            upper_side = np.isfinite(node.matrices.row_bounds[1][node.matrices.owners[entry]])
            return self._halves(node, sides, j, point[j], (node.matrices.rows.data[entry] < 0) == upper_side)
        if (k := fractional(node.matrices, point)) is not None:
            return self._halves(node, sides, k, point[k], point[k] % 1 > 0.5)
        with suppress(Infeasible):
            self._offer(node.search.complete(point, sides, objective, then))
        # Rounding may have spoiled the point. Its integers are then fixed one by one.
        free = np.flatnonzero(node.matrices.integer & np.less(*sides[:, : len(point)]))
        if not len(free) or not self._promises(point):
            return []
        j = int(free[abs(point - point.round())[free].argmax()])
        return self._halves(node, sides, j, point[j], True)

    @staticmethod
    def _halves(node: Node, sides: Array, j: int, value: float, up_first: bool) -> list[tuple[Node, Array]]:
        lower, upper = sides[:, j]
        if lower >= upper:
            raise Infeasible("its bounds cross")
        below = min(max(math.floor(value), lower), upper - 1)
        halves = [(node, with_bounds(sides, j, lower, below)), (node, with_bounds(sides, j, below + 1, upper))]
        return halves if up_first else halves[::-1]
