"""The optimum of a scaled MILP, and the worst among its ties, by HiGHS's search where that can be believed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import highspy
import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.objective import Objective, usual_step
from pyomo_spo.deciders.oracle.relaxation import (
    MISS,
    SCALE,
    TOLERANCE,
    Infeasible,
    Optimum,
    Relaxation,
    ScaledModel,
    SolverFailure,
    snapped,
)
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import ROUNDING
from pyomo_spo.lp.violations import missed_rows

# The proof takes a search anyway, and on repeated small solves these only add to its time.
_HEURISTICS = [f"mip_heuristic_run_{name}" for name in ("feasibility_jump", "rins", "rens", "root_reduced_cost")]
_OPTIONS: dict[str, bool | int | float | str] = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": TOLERANCE,
    "presolve": "on",
    **{name: False for name in _HEURISTICS if hasattr(highspy.HighsOptions, name)},
}
# A dive gives up after rounding this many variables, by when it has cost about as much as a short search.
_DIVE_DEPTH = 50
# A quantity that cannot leave its side by more than this, in an optimum, stays on it.
_STUCK = 1e-7
RESOLUTION = 1e-7
"""HiGHS surely resolves differences of this share of what its search has to close."""
# HiGHS loses its way among values larger than this, so they are measured from a known point.
_FAR = 1e4
# Coefficients are taken apart, or replaced by rates, where some are this many times larger than the others.
_APART = 1e4
# The share of the second objective that is first mixed into the first, and the least that HiGHS still sees.
_LEAN, _LEAST_LEAN = 1e-4, 1e-12


class Doubt(SolverFailure):
    """HiGHS's search cannot settle it. ``point`` is the best decision found, if any."""

    def __init__(self, point: Array | None) -> None:
        super().__init__("its search misses differences that matter")
        self.point = point


class Unresolved(Doubt):
    """``point`` is optimal, but for differences that are too small for HiGHS to be sure of."""


def fractional(matrices: Matrices, point: Array) -> int | None:
    """Among the integer variables that are fractional, the one nearest to its ceiling."""
    parts = (point + TOLERANCE) % 1 * matrices.integer
    return int(parts.argmax()) if parts.max(initial=0.0) > 2 * TOLERANCE else None


def with_bounds(sides: Array, where: Array | int, lower: Array | float, upper: Array | float) -> Array:
    """A copy of ``sides`` with other bounds on the variables ``where``."""
    sides = sides.copy()
    sides[0, where], sides[1, where] = lower, upper
    return sides


class IntegerSearch:
    """A search by HiGHS has a high fixed cost, and a limited resolution. So the relaxation does what it can first.

    A dive often meets the relaxation's bound. Otherwise its gap limits how far each quantity can move, which takes
    penalties and common prices out of the objective that HiGHS sees.
    """

    def __init__(self, relaxation: Relaxation, matrices: Matrices, resolution: float = RESOLUTION) -> None:
        self._relaxation, self.matrices, self._integers = relaxation, matrices, np.flatnonzero(matrices.integer)
        self._resolution = resolution

    @cached_property
    def _milp(self) -> ScaledModel:
        return ScaledModel(self.matrices, self.matrices.integer, **_OPTIONS)

    def minimise(self, objective: Objective, then: Objective | None, sides: Array, start: Array | None = None) -> Array:
        """An optimum of ``objective``; among its ties, one of ``then``. ``start`` is any decision within ``sides``."""
        root = self._relaxation.minimise(objective, sides)
        best: Array | None = root.point
        searched = math.inf
        if (root.point % 1)[self._integers].any():
            root = self._with_exact_rates(objective, root, sides)
            best = self._dive(objective, root.point, sides)
            if start is not None and (best is None or objective.compare(start, best).gap < 0):
                best = start
        if best is None:
            guide, _, searched = self._narrow(objective, root, sides, math.inf)
            best = self._search(guide, sides, None, objective, None, root.point)
        while best is not root.point and (gap := objective.compare(best, root.point)).excess:
            guide, narrowed, reach = self._narrow(objective, root, sides, float(gap.gap + gap.allowance))
            resolved = searched < math.inf and self._resolution * searched < objective.grain
            if resolved or 2 * reach > searched:
                if not resolved:
                    raise Unresolved(best)
                return best if then is None else self._worst_tie(objective, then, guide, narrowed, best)
            found, searched = self._search(guide, narrowed, best, objective, None), reach
            best = found if objective.compare(found, best).gap < 0 else best
        # The relaxation's bound is met, so the ties are the integer points of its optimal face.
        return best if then is None or root.single else self.minimise(then, None, root.face, best)

    def _with_exact_rates(self, objective: Objective, root: Optimum, sides: Array) -> Optimum:
        """``root``, the last optimum of the relaxation, with rates that can stand in for the objective."""
        priced, fine = np.flatnonzero(root.rates), min(objective.grain, abs(root.rates).max())
        if len(priced) and objective.sizes.max() > _APART * fine:
            root.rates[priced] = self._relaxation.price(objective, priced, sides).gap
        return root

    def _narrow(self, objective: Objective, root: Optimum, sides: Array, budget: float) -> tuple[Array, Array, float]:
        """For the decisions that cost at most ``budget`` more than ``root``: an equivalent (variables,) objective
        for HiGHS, the sides that hold them, and the largest difference that a search among them meets.
        """
        width, priced = len(root.point), np.flatnonzero(root.rates)
        reach = budget * (1 + 1e-4) / abs(root.rates[priced])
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
        guide, rates = objective.coefficients * free[:width], root.rates * free
        if _APART * abs(rates).max() < objective.sizes.max(where=free[:width], initial=0.0):
            guide = self._relaxation.in_variables(rates) * free[:width]
        largest = float(abs(guide).max())
        if largest:
            # A penalty that is left must not push the differences that matter under HiGHS's tolerances.
            guide = guide * np.clip(max(1 / budget, 1e-3 / objective.grain), SCALE / largest, SCALE**2 / largest)
        return guide, sides, min(budget, largest)

    def _search(
        self,
        guide: Array,
        sides: Array,
        start: Array | None,
        objective: Objective,
        then: Objective | None,
        near: Array | None = None,
    ) -> Array:
        """HiGHS's optimum of ``guide``, with its integers rounded and its continuous variables solved for again."""
        milp, width, origin = self._milp, len(guide), start if near is None else near
        assert origin is not None
        origin = np.where(abs(origin) > _FAR, origin.round(), 0.0)
        # The rounding in the rows' values at the origin must cut nothing off.
        give = np.r_[np.zeros(width), ROUNDING * (self.matrices.row_sizes @ abs(origin))] * [[-1], [1]]
        milp.load(self.matrices)
        milp.model.forget()
        milp.restrict(sides - np.r_[origin, self.matrices.rows @ origin] + give)
        milp.model.set_cost(guide)
        if start is not None:
            milp.model.set_start(start.clip(*sides[:, :width]) - origin)
        if (stop := milp.solve()) != "optimal":
            raise (
                Infeasible(f"it reports '{milp.model.status}'")
                if stop == "infeasible" and start is None
                else Doubt(start)
            )
        claimed = milp.model.values + origin
        try:
            found = self.complete(claimed, sides, objective, then)
        except Infeasible:
            raise Doubt(start) from None
        if then is None and guide @ (found - claimed) > 100 * TOLERANCE * (1 + abs(guide) @ abs(found)):
            # HiGHS has gained something from its tolerances, and may have passed over the true optimum for that.
            raise Doubt(found if start is None or objective.compare(found, start).gap < 0 else start)
        return found

    def complete(self, point: Array, sides: Array, objective: Objective, then: Objective | None) -> Array:
        """The best decision with the integers of ``point``. Raises Infeasible."""
        whole = point[self._integers].round() + 0.0
        if len(whole) < len(point):
            whole = self._relaxation.vertex(objective, then, with_bounds(sides, self._integers, whole, whole))
        if missed_rows(self.matrices, sides[:, len(whole) :], whole, *MISS).any():
            raise Infeasible("its decision misses a row")
        return whole

    def _worst_tie(self, objective: Objective, then: Objective, guide: Array, sides: Array, best: Array) -> Array:
        """Minimise ``objective + ε · then``: if the result ties, no tie is better in ``then``. Else ε is lowered.

        A row that held the objective at its optimum would instead let continuous variables slide off their vertex.
        """
        chosen = self.complete(best, sides, objective, then)
        for lean, unseen in self._leans(then, sides):
            lean = lean * (SCALE / abs(lean).max())
            share = _LEAN
            while True:
                rival = self._search(guide + share * lean, sides, chosen, objective, then)
                gap, gain = objective.compare(rival, best), then.compare(chosen, rival).excess
                if gap.gap <= gap.allowance:
                    chosen = rival if gain else chosen
                    break
                if (seen := lean @ (chosen - rival)) > 0:
                    # Below this share, the rival is no longer preferred.
                    share = min(share, max(guide @ (rival - best), 0.0) / seen)
                share /= 2
                if share < self._resolution / 100:
                    raise Unresolved(chosen)
                if share < _LEAST_LEAN:
                    break
            values = np.r_[chosen, self.matrices.rows @ chosen]
            if self._resolution and (abs(values - unseen) > _STUCK).any():
                raise Unresolved(chosen)
        return chosen

    def _leans(self, then: Objective, sides: Array) -> Iterator[tuple[Array, Array]]:
        """``then`` as (variables,) coefficients, and next without those that are far larger than the rest.

        Each comes with the (quantities,) values at which the terms left out vanish, and NaN for those kept.
        """
        free = sides[0] < sides[1]
        width, nothing = len(then.sizes), np.full(len(free), np.nan)
        if not (lean := then.coefficients * free[:width]).any():
            return
        try:
            root = self._with_exact_rates(-then, self._relaxation.minimise(-then, sides), sides)
        except SolverFailure:
            # A direction among plans may be bounded by the first objective alone.
            yield lean, nothing
            return
        rates, largest = root.rates, abs(lean).max()
        if 10 * (self._resolution or RESOLUTION) * largest <= then.grain and largest <= _APART * abs(rates).max():
            yield lean, nothing
            return
        grain = min(then.grain, usual_step(rates))
        while (lean := -self._relaxation.in_variables(rates) * free[:width]).any():
            yield lean, np.where(rates != root.rates, root.face[0], np.nan)
            largest = abs(rates).max()
            rates = np.where(abs(rates) * _APART < largest, rates, 0.0)
            if largest <= _APART * grain or abs(rates).max() * _APART < grain:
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
            if after > before + 10 * TOLERANCE:
                if (other := value(down)) < after:
                    within, after = down, other
                elif math.isinf(after) or math.isinf(value(up)):
                    return None
            before, point = after, snapped(model.values, within)
        return None
