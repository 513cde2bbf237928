"""One program on HiGHS, minimised for one objective after another."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from highspy import HighsBasisStatus

from pyomo_spo.errors import SPOError
from pyomo_spo.linear import LinearModel
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE, tie_tolerance
from pyomo_spo.tables import Array

# The tolerances of HiGHS are absolute. With this as the largest coefficient, they lie far below a tie.
_SCALE = 1e4
# How far a solution may miss a row, a whole number or optimality: near the least that HiGHS accepts.
_TOLERANCE = 1e-9
# The share of the observed objective that is first mixed into the predicted one. It is large enough for the
# solver to see, and small enough that it seldom outweighs a real difference.
_TILT = 1e-4

_OPTIONS: dict[str, bool | int | float | str] = {
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
    # On small models that are solved again and again, it costs more than it saves.
    "presolve": "off",
}
_INTEGER_OPTIONS: dict[str, bool | int | float | str] = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": _TOLERANCE,
    # The proof takes a search anyway, and these double its time.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class SolverFailure(SPOError):
    """HiGHS ended without an optimum. The message is its status."""


class Minimiser:
    """Persistent models of a program and its relaxation. Each method takes one sample's (d,) costs."""

    def __init__(self, matrices: Matrices) -> None:
        self._matrices = matrices
        self._prices = matrices.usage.T.tocsr()
        self._integers = np.flatnonzero(matrices.integer)
        self._relaxation = LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, 0.0, None, **_OPTIONS)
        # Only then can the known terms be unbounded above, as a penalty on a slack is.
        self._open_ended = bool(matrices.known[np.isinf(matrices.bounds).any(axis=0)].any())

    def __reduce__(self) -> tuple[type[Minimiser], tuple[Matrices]]:
        return Minimiser, (self._matrices,)

    def best(self, costs: Array) -> Array:
        """A decision of least value."""
        return self._minimise(self._objective(costs))

    def decide(self, costs: Array) -> Array:
        """A decision of least value that no earlier solve can influence.

        For an LP it has the lexicographically largest usage. For a MILP that would take a search for each
        cost, so it is the one that HiGHS finds from a cold start.
        """
        self._relaxation.highs.clearSolver()
        decision = self.best(costs)
        if len(self._integers) or not len(decision):
            return decision
        bounds, row_bounds = np.array(self._matrices.bounds), np.array(self._matrices.row_bounds)
        if self._keep_optimal_face(bounds, row_bounds):
            return decision
        try:
            for i in range(len(costs)):
                self._restrict(bounds, row_bounds)
                decision = self._minimise(-self._matrices.usage[[i]].toarray()[0])
                if self._keep_optimal_face(bounds, row_bounds):
                    break
        finally:
            self._restrict(np.array(self._matrices.bounds), np.array(self._matrices.row_bounds))
        return decision

    def worst(self, predicted: Array, observed: Array) -> Array:
        """The decision that is worst under ``observed`` among those that ``predicted`` makes optimal.

        It minimises ``predicted - tilt · observed``: if the result ties, no exact tie is worse. A row that
        held the predicted value near its optimum would instead let the solver slide off the vertex, as far as
        its tolerance allows, and report regret where there is no tie.
        """
        guess, truth = self._objective(predicted), self._objective(observed)
        if not guess.any():
            return self._minimise(-truth)
        best = self._minimise(guess)
        if not truth.any():
            return best
        tilt = _TILT * abs(guess).max() / abs(truth).max()
        if self._open_ended:
            # The known terms must keep their sign.
            tilt = min(tilt, 0.5)
        spread = None
        while True:
            rival = self._minimise(guess - tilt * truth)
            gap, loss = guess @ (rival - best), truth @ (rival - best)
            size = abs(rival) + abs(best)
            if loss <= SOLVER_NOISE * (abs(truth) @ size):
                return best
            if gap <= SOLVER_NOISE * (abs(guess) @ size):
                return rival
            if spread is None:
                farthest = self._minimise(self._objective(-predicted) if self._open_ended else -guess)
                spread = guess @ (farthest - best)
            if gap <= tie_tolerance(spread, abs(guess) @ size):
                return rival
            # Below gap / loss, this rival is no longer preferred to the best.
            tilt = min(tilt, gap / loss) / 2

    @cached_property
    def _search(self) -> LinearModel:
        matrices, options = self._matrices, _OPTIONS | _INTEGER_OPTIONS
        return LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, 0.0, matrices.integer, **options)

    def _objective(self, costs: Array) -> Array:
        return self._prices @ costs + self._matrices.known

    def _minimise(self, objective: Array) -> Array:
        """An optimal vertex for (variables,) coefficients."""
        if objective.any():
            objective = objective / abs(objective).max() * _SCALE
        self._relaxation.set_cost(objective)
        decision, integers = _solve(self._relaxation), self._integers
        if abs(decision[integers] - decision[integers].round()).max(initial=0.0) > _TOLERANCE:
            self._search.highs.clearSolver()
            self._search.set_cost(objective)
            decision = _solve(self._search)
            if len(integers) < len(decision):
                decision = self._completed(decision)
        decision[integers] = decision[integers].round()
        return decision.clip(*self._matrices.bounds) + 0.0

    def _completed(self, decision: Array) -> Array:
        """``decision`` with its continuous variables at a vertex, which a search reaches only within tolerance."""
        whole, (lower, upper) = decision[self._integers].round(), self._matrices.bounds
        self._relaxation.set_bounds(whole, whole, self._integers)
        if self._relaxation.solve() == "optimal":
            decision = self._relaxation.values
        self._relaxation.set_bounds(lower, upper)
        return decision

    def _keep_optimal_face(self, bounds: Array, row_bounds: Array) -> bool:
        """Narrow both (2, count) arrays to the optimal face of the last LP. Says whether that is surely one point."""
        solution, basis = self._relaxation.highs.getSolution(), self._relaxation.highs.getBasis()
        single = True
        for sides, duals, statuses in (
            (bounds, np.array(solution.col_dual), basis.col_status),
            (row_bounds, np.array(solution.row_dual), basis.row_status),
        ):
            at_lower, at_upper = duals > SOLVER_NOISE * _SCALE, duals < -SOLVER_NOISE * _SCALE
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
