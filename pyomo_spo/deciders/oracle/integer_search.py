"""The optimum of a scaled MILP, and the worst among its ties, by HiGHS's search where that is accurate enough."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import highspy
import numpy as np

from pyomo_spo.core.tolerances import ORACLE_TOLERANCE, ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.objective import Objective, usual_step
from pyomo_spo.deciders.oracle.relaxation import (
    SCALE,
    Infeasible,
    Optimum,
    Relaxation,
    ScaledModel,
    SolverFailure,
    snapped,
)
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.violations import missed_rows

# Proving optimality takes a search anyway, and on repeated small solves HiGHS's heuristics only add to its time.
_HEURISTICS = [f"mip_heuristic_run_{name}" for name in ("feasibility_jump", "rins", "rens", "root_reduced_cost")]
_OPTIONS: dict[str, bool | int | float | str] = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": ORACLE_TOLERANCE,
    "presolve": "on",
    **{name: False for name in _HEURISTICS if hasattr(highspy.HighsOptions, name)},
}
# A dive gives up after rounding this many variables, by when it has cost about as much as a short search.
_DIVE_DEPTH = 50
# A quantity that cannot leave its side by more than this, in an optimum, stays on it.
_STUCK = 1e-7
RESOLUTION = 1e-7
"""HiGHS surely resolves differences of this share of what its search has to close."""
# HiGHS's search fails on values larger than this, so they are measured from a known point.
_FAR = 1e4
# Coefficients are taken apart, or replaced by reduced costs, where some are this many times larger than the others.
_APART = 1e4
# The first weight of the tie-breaking perturbation.
_FIRST_WEIGHT = 1e-4


class Unproved(SolverFailure):
    """HiGHS's search cannot prove the optimum. ``point`` is the best decision found, if any."""

    def __init__(self, point: Array | None) -> None:
        super().__init__("its search misses differences that matter")
        self.point = point


class BelowResolution(Unproved):
    """``point`` is optimal, but for differences that are too small for HiGHS to be sure of."""


def fractional(matrices: Matrices, point: Array) -> int | None:
    """Among the integer variables that are fractional, the one nearest to its ceiling."""
    parts = (point + ORACLE_TOLERANCE) % 1 * matrices.integer
    return int(parts.argmax()) if parts.max(initial=0.0) > 2 * ORACLE_TOLERANCE else None


def with_bounds(sides: Array, where: Array | int, lower: Array | float, upper: Array | float) -> Array:
    """A copy of ``sides`` with other bounds on the variables ``where``."""
    sides = sides.copy()
    sides[0, where], sides[1, where] = lower, upper
    return sides


class IntegerSearch:
    """A search by HiGHS has a high fixed cost, and a limited resolution. So the relaxation does what it can first.

    A dive often meets the relaxation's bound. Otherwise reduced-cost fixing with the dive's gap takes penalties and
    common prices out of the objective that HiGHS sees.
    """

    def __init__(self, relaxation: Relaxation, matrices: Matrices, resolution: float = RESOLUTION) -> None:
        self._relaxation, self.matrices, self._integers = relaxation, matrices, np.flatnonzero(matrices.integer)
        self._resolution = resolution

    @cached_property
    def _milp(self) -> ScaledModel:
        return ScaledModel(self.matrices, self.matrices.integer, **_OPTIONS)

    def minimise(
        self, objective: Objective, tie_breaker: Objective | None, sides: Array, start: Array | None = None
    ) -> Array:
        """The optimum within ``sides`` that is best for ``tie_breaker``. ``start`` is any decision there."""
        root = self._relaxation.minimise(objective, sides)
        best: Array | None = root.point
        # The range of the objective in the last search. HiGHS resolves a fixed share of it.
        searched = math.inf
        if (root.point % 1)[self._integers].any():
            root = self._repriced(objective, root, sides)
            best = self._dive(objective, root.point, sides)
            if start is not None and (best is None or objective.compare(start, best).gap < 0):
                best = start
        if best is None:
            costs, _, searched = self._narrow(objective, root, sides, math.inf)
            best = self._search(costs, sides, None, objective, None, root.point)
        while best is not root.point:
            difference = objective.compare(best, root.point)
            if not difference.excess:
                break
            costs, narrowed, reach = self._narrow(objective, root, sides, float(difference.gap + difference.allowance))
            if searched < math.inf and self._resolution * searched < objective.cost_step:
                # The last search was fine enough to tell the usual differences apart.
                return best if tie_breaker is None else self._worst_tie(objective, tie_breaker, costs, narrowed, best)
            if 2 * reach > searched:
                # Another would be hardly any finer.
                raise BelowResolution(best)
            found, searched = self._search(costs, narrowed, best, objective, None), reach
            if objective.compare(found, best).gap < 0:
                best = found
        # The relaxation's bound is met, so the ties are the integer points of its optimal face.
        return best if tie_breaker is None or root.is_unique else self.minimise(tie_breaker, None, root.face, best)

    def _repriced(self, objective: Objective, root: Optimum, sides: Array) -> Optimum:
        """``root``, the last optimum of the relaxation, with reduced costs that can stand in for the objective."""
        priced, fine = np.flatnonzero(root.reduced_costs), min(objective.cost_step, abs(root.reduced_costs).max())
        if len(priced) and objective.sizes.max() > _APART * fine:
            root.reduced_costs[priced] = self._relaxation.price(objective, priced, sides).gap
        return root

    def _narrow(self, objective: Objective, root: Optimum, sides: Array, gap: float) -> tuple[Array, Array, float]:
        """Reduced-cost fixing, for the decisions that cost at most ``gap`` more than ``root``.

        Returns equivalent (variables,) costs for HiGHS, the narrower sides, and the range that a search must resolve.
        """
        width, priced = len(root.point), np.flatnonzero(root.reduced_costs)
        reach = gap * (1 + 1e-4) / abs(root.reduced_costs[priced])
        whole = np.r_[self.matrices.integer, np.zeros(sides.shape[1] - width, dtype=bool)][priced]
        # Continuous quantities get no new bound, which would make a vertex.
        reach = np.where(whole, np.floor(reach), np.where(reach < _STUCK, 0.0, np.inf))
        sides = with_bounds(
            sides,
            priced,
            np.maximum(sides[0, priced], root.face[0, priced] - reach),
            np.minimum(sides[1, priced], root.face[1, priced] + reach),
        )
        free = sides[0] < sides[1]
        costs, reduced = objective.coefficients * free[:width], root.reduced_costs * free
        if _APART * abs(reduced).max() < objective.sizes.max(where=free[:width], initial=0.0):
            costs = self._relaxation.in_variables(reduced) * free[:width]
        largest = float(abs(costs).max())
        if largest:
            # A penalty that is left must not push the differences that matter under HiGHS's tolerances.
            costs = costs * np.clip(max(1 / gap, 1e-3 / objective.cost_step), SCALE / largest, SCALE**2 / largest)
        return costs, sides, min(gap, largest)

    def _search(
        self,
        costs: Array,
        sides: Array,
        start: Array | None,
        objective: Objective,
        tie_breaker: Objective | None,
        near: Array | None = None,
    ) -> Array:
        """HiGHS's optimum of ``costs``, with its integers rounded and its continuous variables solved for again."""
        milp, width = self._milp, len(costs)
        origin = start if near is None else near
        assert origin is not None
        origin = np.where(abs(origin) > _FAR, origin.round(), 0.0)
        # The rounding in the rows' values at the origin must cut nothing off.
        give = np.r_[np.zeros(width), ROUNDING * (self.matrices.row_sizes @ abs(origin))] * [[-1], [1]]
        milp.load(self.matrices)
        milp.model.forget()
        milp.restrict(sides - np.r_[origin, self.matrices.rows @ origin] + give)
        milp.model.set_cost(costs)
        if start is not None:
            milp.model.set_start(start.clip(*sides[:, :width]) - origin)
        if (stop := milp.solve()) != "optimal":
            if stop == "infeasible" and start is None:
                raise Infeasible(f"it reports '{milp.model.status}'")
            raise Unproved(start)
        claimed = milp.model.values + origin
        try:
            found = self.complete(claimed, sides, objective, tie_breaker)
        except Infeasible:
            raise Unproved(start) from None
        if tie_breaker is None and costs @ (found - claimed) > 100 * ORACLE_TOLERANCE * (1 + abs(costs) @ abs(found)):
            # HiGHS has gained something from its tolerances, and may have passed over the true optimum for that.
            raise Unproved(found if start is None or objective.compare(found, start).gap < 0 else start)
        return found

    def complete(self, point: Array, sides: Array, objective: Objective, tie_breaker: Objective | None) -> Array:
        """The best decision with the integers of ``point``. Raises Infeasible."""
        whole = point[self._integers].round() + 0.0
        if len(whole) < len(point):
            whole = self._relaxation.vertex(objective, tie_breaker, with_bounds(sides, self._integers, whole, whole))
        if missed_rows(self.matrices, sides[:, len(whole) :], whole).any():
            raise Infeasible("its decision misses a row")
        return whole

    def _worst_tie(
        self, objective: Objective, tie_breaker: Objective, costs: Array, sides: Array, best: Array
    ) -> Array:
        """Minimise ``objective + ε · tie_breaker``: if the result ties, no tie beats it. Else ε is lowered.

        A row that held the objective at its optimum would instead let continuous variables slide off their vertex.
        """
        chosen = self.complete(best, sides, objective, tie_breaker)
        for perturbation, assumed in self._perturbations(tie_breaker, sides):
            perturbation = perturbation * (SCALE / abs(perturbation).max())
            weight = _FIRST_WEIGHT
            while True:
                rival = self._search(costs + weight * perturbation, sides, chosen, objective, tie_breaker)
                gap, gain = objective.compare(rival, best), tie_breaker.compare(chosen, rival).excess
                if gap.gap <= gap.allowance:
                    chosen = rival if gain else chosen
                    break
                if (improvement := perturbation @ (chosen - rival)) > 0:
                    # Below this weight, the rival is no longer preferred.
                    weight = min(weight, max(costs @ (rival - best), 0.0) / improvement)
                weight /= 2
                if weight < self._resolution / 100:
                    raise BelowResolution(chosen)
            values = np.r_[chosen, self.matrices.rows @ chosen]
            if (abs(values - assumed) > _STUCK).any():
                raise BelowResolution(chosen)
        return chosen

    def _perturbations(self, tie_breaker: Objective, sides: Array) -> Iterator[tuple[Array, Array]]:
        """``tie_breaker`` as (variables,) coefficients, and then again and again without the largest ones.

        Each comes with the (quantities,) values at which the terms left out vanish, and NaN for those kept.
        """
        free = sides[0] < sides[1]
        width, nothing = len(tie_breaker.sizes), np.full(len(free), np.nan)
        if not (perturbation := tie_breaker.coefficients * free[:width]).any():
            return
        try:
            root = self._repriced(-tie_breaker, self._relaxation.minimise(-tie_breaker, sides), sides)
        except SolverFailure:
            # A direction among plans may be bounded by the first objective alone.
            yield perturbation, nothing
            return
        reduced, largest = root.reduced_costs, abs(perturbation).max()
        if 10 * self._resolution * largest <= tie_breaker.cost_step and largest <= _APART * abs(reduced).max():
            yield perturbation, nothing
            return
        cost_step = min(tie_breaker.cost_step, usual_step(reduced))
        while (perturbation := -self._relaxation.in_variables(reduced) * free[:width]).any():
            yield perturbation, np.where(reduced != root.reduced_costs, root.face[0], np.nan)
            largest = abs(reduced).max()
            reduced = np.where(abs(reduced) * _APART < largest, reduced, 0.0)
            if largest <= _APART * cost_step or abs(reduced).max() * _APART < cost_step:
                return

    def _dive(self, objective: Objective, point: Array, sides: Array) -> Array | None:
        """A decision, if rounding one variable after another to its cheaper side finds one."""
        relaxation, model = self._relaxation, self._relaxation.model

        def value(trial: Array) -> float:
            relaxation.restrict(trial)
            return model.objective if relaxation.solve() == "optimal" else math.inf

        within, before = sides, value(sides)
        for _ in range(_DIVE_DEPTH):
            if (j := fractional(self.matrices, point)) is None:
                try:
                    return self.complete(point, sides, objective, None)
                except Infeasible:
                    return None
            up = with_bounds(within, j, math.ceil(point[j]), within[1, j])
            down = with_bounds(within, j, within[0, j], math.floor(point[j]))
            within, after = up, value(up)
            if after > before + 10 * ORACLE_TOLERANCE:
                if (other := value(down)) < after:
                    within, after = down, other
                elif math.isinf(after) or math.isinf(value(up)):
                    return None
            before, point = after, snapped(model.values, within)
        return None
