"""The best, the chosen and the worst tied decision of one sample: from a solver, and checked in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from pyomo_spo.core.tolerances import DECISION_ABSOLUTE_ERROR
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.branching import MAX_NODES, Node
from pyomo_spo.deciders.oracle.compiled import largest_usage
from pyomo_spo.deciders.oracle.objective import Objective
from pyomo_spo.deciders.oracle.optimum import minimise
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.tightening import conditioned
from pyomo_spo.lp.units import Units
from pyomo_spo.lp.violations import missed_rows


class VertexSolver:
    """Solves one program, which HiGHS sees scaled and tightened, for one cost vector after another.

    Each method takes (d,) costs, and returns a (variables,) decision or raises SolverFailure. So does a MILP that
    HiGHS cannot be trusted with, if ``max_nodes`` of branch and bound do not prove its optimum.
    """

    def __init__(self, matrices: Matrices, max_nodes: int = MAX_NODES) -> None:
        self._matrices, self._units = matrices, Units.of(matrices)
        self._node = Node(conditioned(matrices, self._units), max_nodes)

    def __reduce__(self) -> tuple[type[VertexSolver], tuple[Matrices, int]]:
        return VertexSolver, (self._matrices, self._node.max_nodes)

    def load(self, matrices: Matrices) -> None:
        """Switch to another sample's ``matrices``, which have the same sparsity. The warm start is kept."""
        self._matrices, self._units = matrices, Units.of(matrices)
        self._node.load(conditioned(matrices, self._units))

    def best(self, costs: Array, *, is_mean: bool = False) -> Array:
        """A decision of least value. ``is_mean`` is as in ``Objective``."""
        return self._checked(lambda node: minimise(node, Objective(node.matrices, costs, is_mean=is_mean)))

    def dearest(self, costs: Array) -> Array:
        """A decision of greatest value."""
        return self._checked(lambda node: minimise(node, -Objective(node.matrices, costs)))

    def feasible(self) -> Array:
        """Any decision."""
        nothing = np.zeros_like(self._matrices.known)
        return self._checked(lambda node: minimise(node, Objective.linear(node.matrices, nothing)))

    def worst(self, predicted: Array, observed: Array) -> Array:
        """The decision that is worst under the observed costs among those that the predicted ones make optimal."""
        return self._checked(
            lambda node: minimise(node, Objective(node.matrices, predicted), -Objective(node.matrices, observed))
        )

    def decide(self, costs: Array) -> Array:
        """A decision of least value that no earlier solve can influence.

        For an LP it has the lexicographically largest usage. For a MILP that would take a search for each
        cost, so it is the one that the solver finds from a cold start.
        """
        self._node.relaxation.model.forget()
        if self._matrices.integer.any():
            return self.best(costs)

        def solve(node: Node) -> Array:
            optimum = node.relaxation.minimise(Objective(node.matrices, costs), node.sides)
            if optimum.is_unique:
                return optimum.point
            largest = largest_usage(node.matrices, optimum.face, optimum.point, node.relaxation.model.basis)
            return optimum.point if largest is None else largest

        return self._checked(solve)

    @property
    def basis(self) -> Array | None:
        """The basic quantities of the last solve, if it was that of an LP in its first units."""
        return None if self._matrices.integer.any() or self._units.coarser else self._node.relaxation.model.basis

    def _levels(self) -> Iterator[tuple[Units, Node]]:
        """The program in ever coarser units, which suit it where its largest numbers are not loose after all."""
        units, level = self._units, 0
        yield units, self._node
        while units.coarser:
            level += 1
            units = Units.of(self._matrices, level)
            yield units, Node(conditioned(self._matrices, units), self._node.max_nodes)

    def _checked(self, solve: Callable[[Node], Array]) -> Array:
        failures = []
        for units, node in self._levels():
            try:
                decision = solve(node) * units.variables
            except SolverFailure as failure:
                failures.append(failure)
                continue
            give = DECISION_ABSOLUTE_ERROR * self._units.variables
            missed = missed_rows(self._matrices, self._matrices.row_bounds, decision, give=give)
            if not missed.any():
                return decision
            failures.append(SolverFailure(f"its decision misses {self._matrices.name_rows(np.flatnonzero(missed))}"))
        raise failures[0]
