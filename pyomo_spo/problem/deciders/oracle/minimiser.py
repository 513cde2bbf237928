"""The best, the chosen and the worst tied decision of one sample, found by a solver."""

from __future__ import annotations

from itertools import chain

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.oracle.near_ties import Contest, worst_near_tie
from pyomo_spo.problem.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE, tie_tolerance

# The share of the observed objective that is first mixed into the predicted one. It is large enough for the
# solver to see, and small enough that it seldom outweighs a real difference.
_TILT = 1e-4
# A tie that is not exact stays hidden if it loses less than its gap over the tilt. Down to this share of the first
# tilt, that is about 1e-4 of the observed objective's range at most.
_TRUSTED_TILT = 0.1


class Minimiser:
    """Each method takes one sample's (d,) costs, and returns a (variables,) decision."""

    def __init__(self, matrices: Matrices) -> None:
        self._matrices = matrices
        self._prices = matrices.usage.T.tocsr()
        self._solver = VertexSolver(matrices)

    def __reduce__(self) -> tuple[type[Minimiser], tuple[Matrices]]:
        return Minimiser, (self._matrices,)

    def load(self, matrices: Matrices) -> None:
        """Turn to another sample's ``matrices``, which have the same sparsity."""
        if matrices.usage is not self._matrices.usage:
            self._prices = matrices.usage.T.tocsr()
        self._matrices = matrices
        self._solver.load(matrices)

    @property
    def _open_ended(self) -> bool:
        """Only then can the known terms be unbounded above, as a penalty on a slack is."""
        return bool(self._matrices.known[np.isinf(self._matrices.bounds).any(axis=0)].any())

    def best(self, costs: Array) -> Array:
        """A decision of least value."""
        return self._solver.minimise(self._objective(costs))

    def decide(self, costs: Array) -> Array:
        """A decision of least value that no earlier solve can influence.

        For an LP it has the lexicographically largest usage. For a MILP that would take a search for each
        cost, so it is the one that the solver finds from a cold start.
        """
        self._solver.forget()
        if self._matrices.integer.any():
            return self.best(costs)
        usage = self._matrices.usage
        larger = (-usage[[i]].toarray()[0] for i in range(len(costs)))
        return self._solver.minimise_in_turn(chain([self._objective(costs)], larger))

    def worst(self, predicted: Array, observed: Array) -> Array:
        """The decision that is worst under ``observed`` among those that ``predicted`` makes optimal.

        It minimises ``predicted - tilt · observed``: if the result ties, no exact tie is worse. A row that
        held the predicted value near its optimum would instead let the solver slide off the vertex, as far as
        its tolerance allows, and report regret where there is no tie. Only where a near miss
        forces the tilt down, so that it no longer makes up for the gap of an inexact tie, does a search follow.
        """
        guess, truth = self._objective(predicted), self._objective(observed)
        if not guess.any():
            return self._solver.minimise(-truth)
        best = self._solver.minimise(guess)
        if not truth.any():
            return best
        tilt = _TILT * abs(guess).max() / abs(truth).max()
        if self._open_ended:
            # The known terms must keep their sign.
            tilt = min(tilt, 0.5)
        spread, trusted = None, _TRUSTED_TILT * tilt
        while True:
            rival = self._solver.minimise(guess - tilt * truth)
            gap, loss = guess @ (rival - best), truth @ (rival - best)
            size = abs(rival) + abs(best)
            if loss <= SOLVER_NOISE * (abs(truth) @ size):
                rival = best
                break
            if gap <= SOLVER_NOISE * (abs(guess) @ size):
                break
            if spread is None:
                farthest = self._solver.minimise(self._objective(-predicted) if self._open_ended else -guess)
                spread = guess @ (farthest - best)
            tolerance, extent = float(tie_tolerance(spread, abs(guess) @ size)), size.max()
            if gap <= tolerance:
                break
            # Below gap / loss, this rival is no longer preferred to the best.
            tilt = min(tilt, gap / loss) / 2
        if tilt >= trusted:
            return rival
        return worst_near_tie(self._matrices, Contest(guess, truth, guess @ best + tolerance, tolerance, extent), rival)

    def _objective(self, costs: Array) -> Array:
        return self._prices @ costs + self._matrices.known
