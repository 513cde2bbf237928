"""One program on HiGHS, minimised to a gap of zero for one objective after another."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from highspy import HighsBasisStatus

from pyomo_spo.data.tables import Array
from pyomo_spo.errors import SPOError
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE
from pyomo_spo.solvers.linear import LinearModel

# The tolerances of HiGHS are absolute. With this as the largest coefficient, they lie far below a tie.
SCALE = 1e4
# How far a solution may miss a row, integrality or optimality: near the least that HiGHS accepts.
_TOLERANCE = 1e-9
# A reduced cost, or a gap to the bound, that is smaller than this is zero.
_NEGLIGIBLE = SOLVER_NOISE * SCALE
# A dive gives up after rounding this many variables, by when it has cost about as much as a short search.
_DIVE_DEPTH = 50

_OPTIONS: dict[str, bool | int | float | str] = {
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
    # It would spoil the warm start of an LP.
    "presolve": "off",
}
_INTEGER_OPTIONS: dict[str, bool | int | float | str] = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": _TOLERANCE,
    # The proof takes a search anyway, and on repeated small solves these only add to its time.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class SolverFailure(SPOError):
    """HiGHS ended without an optimum. The message is its status."""


class VertexSolver:
    """Persistent models of a program and of its linear relaxation. Objectives are (variables,) coefficients."""

    def __init__(self, matrices: Matrices, *, presolve: bool = True) -> None:
        self._matrices, self._presolve = matrices, presolve
        self._integers = np.flatnonzero(matrices.integer)
        self._relaxation = LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, 0.0, None, **_OPTIONS)

    def load(self, matrices: Matrices) -> None:
        """Change the data to that of ``matrices``, which has the same sparsity. The warm start is kept."""
        before, self._matrices = self._matrices, matrices
        sides = np.array(matrices.row_bounds)
        rows = np.flatnonzero((sides != before.row_bounds).any(axis=0)).tolist()
        entries = np.flatnonzero(matrices.rows.data != before.rows.data)
        owners = np.searchsorted(matrices.rows.indptr, entries, side="right") - 1
        changes = owners.tolist(), matrices.rows.indices[entries].tolist(), matrices.rows.data[entries].tolist()
        for model in filter(None, (self._relaxation, vars(self).get("_milp"))):
            if matrices.bounds is not before.bounds:
                model.set_bounds(*matrices.bounds)
            for row in rows:
                model.highs.changeRowBounds(row, sides[0, row], sides[1, row])
            for change in zip(*changes, strict=True):
                model.highs.changeCoeff(*change)

    def forget(self) -> None:
        """Drop the warm start, so that earlier solves cannot influence the next."""
        self._relaxation.highs.clearSolver()

    def minimise(self, objective: Array) -> Array:
        """An optimal vertex."""
        if objective.any():
            objective = objective / abs(objective).max() * SCALE
        self._relaxation.set_cost(objective)
        decision = _solve(self._relaxation)
        if self._fractional(decision) is not None:
            decision = self._integer_optimum(objective, decision)
        decision[self._integers] = decision[self._integers].round()
        return decision.clip(*self._matrices.bounds) + 0.0

    def reduced_costs(self, objective: Array) -> Array:
        """For an LP, the reduced cost of each variable at the optimum, and then the dual value of each row."""
        self.minimise(objective)
        solution = self._relaxation.highs.getSolution()
        return np.r_[solution.col_dual, solution.row_dual] * abs(objective).max() / SCALE

    def minimise_lexicographically(self, objectives: Iterable[Array]) -> Array:
        """For an LP, the lexicographic optimum: minimise each objective over the optimal face of those before."""
        bounds, row_bounds = np.array(self._matrices.bounds), np.array(self._matrices.row_bounds)
        restricted = False
        try:
            for objective in objectives:
                decision = self.minimise(objective)
                if self._keep_optimal_face(bounds, row_bounds):
                    break
                restricted = True
                self._restrict(bounds, row_bounds)
        finally:
            if restricted:
                self._restrict(np.array(self._matrices.bounds), np.array(self._matrices.row_bounds))
        return decision

    @cached_property
    def _milp(self) -> LinearModel:
        matrices = self._matrices
        options = _OPTIONS | _INTEGER_OPTIONS | {"presolve": "on" if self._presolve else "off"}
        return LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, 0.0, matrices.integer, **options)

    def _fractional(self, point: Array) -> int | None:
        """Among the integer variables that are fractional, the one nearest to its ceiling."""
        parts = (point[self._integers] + _TOLERANCE) % 1
        return int(self._integers[parts.argmax()]) if parts.max(initial=0.0) > 2 * _TOLERANCE else None

    def _integer_optimum(self, objective: Array, relaxed: Array) -> Array:
        """The integer optimum, given the relaxation just solved.

        A search by HiGHS has a high fixed cost. A dive often meets the relaxation's bound, which makes the search
        needless, and otherwise its gap limits how far the reduced costs let each variable move.
        """
        reduced = np.array(self._relaxation.highs.getSolution().col_dual)
        lower, upper = np.array(self._matrices.bounds)
        start = self._dive(relaxed)
        if start is not None:
            gap = objective @ (start - relaxed)
            if gap <= _NEGLIGIBLE:
                return start
            priced = self._integers[abs(reduced[self._integers]) > _NEGLIGIBLE]
            reach = (gap + _TOLERANCE * SCALE) / abs(reduced[priced])
            lower[priced] = np.maximum(lower[priced], np.ceil(relaxed[priced] - reach))
            upper[priced] = np.minimum(upper[priced], np.floor(relaxed[priced] + reach))
        search = self._milp
        search.highs.clearSolver()
        search.set_cost(objective)
        search.set_bounds(lower, upper)
        if start is not None:
            search.highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        decision = _solve(search)
        return decision if len(self._integers) == len(decision) else self._completed(decision)

    def _dive(self, point: Array) -> Array | None:
        """A feasible decision, if rounding one variable after another to its cheaper side finds one."""
        model, (lower, upper) = self._relaxation, np.array(self._matrices.bounds)

        def value(j: int, sides: tuple[float, float]) -> float:
            model.set_bounds(*sides, [j])
            return model.objective if sides[0] <= sides[1] and model.solve() == "optimal" else math.inf

        try:
            for _ in range(_DIVE_DEPTH):
                if (j := self._fractional(point)) is None:
                    return point
                before, up, down = model.objective, (math.ceil(point[j]), upper[j]), (lower[j], math.floor(point[j]))
                sides, after = up, value(j, up)
                if after > before + _NEGLIGIBLE:
                    if value(j, down) < after:
                        sides = down
                    elif math.isinf(after) or math.isinf(value(j, up)):
                        return None
                (lower[j], upper[j]), point = sides, model.values
            return None
        finally:
            model.set_bounds(*self._matrices.bounds)

    def _completed(self, decision: Array) -> Array:
        """``decision`` with its continuous variables at a vertex, which a search reaches only within tolerance."""
        whole = decision[self._integers].round()
        self._relaxation.set_bounds(whole, whole, self._integers)
        if self._relaxation.solve() == "optimal":
            decision = self._relaxation.values
        self._relaxation.set_bounds(*self._matrices.bounds)
        return decision

    def _keep_optimal_face(self, bounds: Array, row_bounds: Array) -> bool:
        """Narrow both (2, count) arrays to the optimal face of the last LP. Says whether that is surely one point."""
        solution, basis = self._relaxation.highs.getSolution(), self._relaxation.highs.getBasis()
        single = True
        for sides, duals, statuses in (
            (bounds, np.array(solution.col_dual), basis.col_status),
            (row_bounds, np.array(solution.row_dual), basis.row_status),
        ):
            at_lower, at_upper = duals > _NEGLIGIBLE, duals < -_NEGLIGIBLE
            sides[1, at_lower], sides[0, at_upper] = sides[0, at_lower], sides[1, at_upper]
            single &= all(statuses[k] == HighsBasisStatus.kBasic for k in np.flatnonzero(sides[0] < sides[1]))
        return single

    def _restrict(self, bounds: Array, row_bounds: Array) -> None:
        self._relaxation.set_bounds(bounds[0], bounds[1])
        for row in np.flatnonzero(np.less(*self._matrices.row_bounds)).tolist():
            self._relaxation.highs.changeRowBounds(row, *row_bounds[:, row])


def _solve(model: LinearModel) -> Array:
    if model.solve() != "optimal":
        # A basis left by another objective can be too ill-conditioned to continue from.
        model.highs.clearSolver()
        if model.solve() != "optimal":
            raise SolverFailure(model.highs.modelStatusToString(model.highs.getModelStatus()))
    return model.values
