"""The best, the chosen and the worst tied decision of one sample, found by a solver."""

from __future__ import annotations

from itertools import chain

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.oracle.near_ties import TieSearch, worst_near_tie
from pyomo_spo.problem.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.ties import SOLVER_NOISE, tie_tolerance

# The share of the observed objective that is first mixed into the predicted one. It is large enough for the
# solver to see, and small enough that it seldom outweighs a real difference.
_PERTURBATION = 1e-4
# An inexact tie stays hidden if it loses less than its gap divided by epsilon. Down to this share of the first
# epsilon, that is about 1e-4 of the observed objective's range at most.
_TRUSTED_SHARE = 0.1


class Minimiser:
    """Solves one sample with HiGHS. Each method takes (d,) costs, and returns a (variables,) decision."""

    def __init__(self, matrices: Matrices) -> None:
        self._matrices = matrices
        self._usage_transposed = matrices.usage.T.tocsr()
        self._solver = VertexSolver(matrices)

    def __reduce__(self) -> tuple[type[Minimiser], tuple[Matrices]]:
        return Minimiser, (self._matrices,)

    def load(self, matrices: Matrices) -> None:
        """Switch to another sample's ``matrices``, which have the same sparsity."""
        if matrices.usage is not self._matrices.usage:
            self._usage_transposed = matrices.usage.T.tocsr()
        self._matrices = matrices
        self._solver.load(matrices)

    @property
    def _known_may_be_unbounded(self) -> bool:
        """Whether a known term is on an unbounded variable, as a penalty on a slack is."""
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
        return self._solver.minimise_lexicographically(chain([self._objective(costs)], larger))

    def worst(self, predicted_costs: Array, observed_costs: Array) -> Array:
        """The decision that is worst under the observed costs among those that the predicted ones make optimal.

        It minimises the perturbed objective ``predicted - epsilon · observed``: if the result ties, no exact tie is
        worse. A constraint that held the predicted value near its optimum would instead let the solver move off the
        vertex within its tolerance, and report regret where there is no tie. Where a near miss forces epsilon so low
        that it could hide an inexact tie, ``worst_near_tie`` takes over.
        """
        predicted, observed = self._objective(predicted_costs), self._objective(observed_costs)
        if not predicted.any():
            return self._solver.minimise(-observed)
        best = self._solver.minimise(predicted)
        if not observed.any():
            return best
        epsilon = _PERTURBATION * abs(predicted).max() / abs(observed).max()
        if self._known_may_be_unbounded:
            # The known terms must keep their sign.
            epsilon = min(epsilon, 0.5)
        spread, trusted = None, _TRUSTED_SHARE * epsilon
        while True:
            rival = self._solver.minimise(predicted - epsilon * observed)
            gap, loss = predicted @ (rival - best), observed @ (rival - best)
            size = abs(rival) + abs(best)
            if loss <= SOLVER_NOISE * (abs(observed) @ size):
                rival = best
                break
            if gap <= SOLVER_NOISE * (abs(predicted) @ size):
                break
            if spread is None:
                opposite = self._objective(-predicted_costs) if self._known_may_be_unbounded else -predicted
                spread = predicted @ (self._solver.minimise(opposite) - best)
            tolerance, extent = float(tie_tolerance(spread, abs(predicted) @ size)), size.max()
            if gap <= tolerance:
                break
            # Below gap / loss, this rival is no longer preferred to the best.
            epsilon = min(epsilon, gap / loss) / 2
        if epsilon >= trusted:
            return rival
        search = TieSearch(predicted, observed, predicted @ best + tolerance, tolerance, extent)
        return worst_near_tie(self._matrices, search, rival)

    def _objective(self, costs: Array) -> Array:
        return self._usage_transposed @ costs + self._matrices.known
