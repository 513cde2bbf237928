"""A scaled program's linear relaxation on HiGHS, solved more accurately than HiGHS's tolerances allow.

The variables and then the rows' values are the *quantities*, and *sides* are their (2, quantities) bounds. HiGHS
resolves reduced costs down to a share of the largest coefficient, which may be a penalty. Smaller ones are computed
again from the edge along which the optimum would move, so that only the terms on that edge count.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyomo_spo.core.budget import OutOfTime, enforced
from pyomo_spo.core.errors import SPOError
from pyomo_spo.core.tolerances import ORACLE_TOLERANCE, ROUNDING, SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.objective import Objective
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import Difference, difference_along

SCALE = 1e4
"""The largest coefficient of an objective as HiGHS sees it."""
OPTIONS: dict[str, bool | int | float | str] = {
    "primal_feasibility_tolerance": ORACLE_TOLERANCE,
    "dual_feasibility_tolerance": ORACLE_TOLERANCE,
    "small_matrix_value": 1e-12,
    # It would spoil the warm start of an LP.
    "presolve": "off",
}

# Options to try after a failure, each with its usual value. The simplex method can fail to undo its perturbation of
# costs that are nearly equal, and it takes a step of 1e12 for an endless one.
_REMEDIES: list[tuple[str, float | str, float | str]] = [
    ("dual_simplex_cost_perturbation_multiplier", 0.0, 1.0),
    ("presolve", "on", "off"),
    ("solver", "ipm", "choose"),
]
# As shares of the largest coefficient: a reduced cost whose sign is sure, and one that no refinement can change.
_CLEAR, _SETTLED = 1e-10, 1e-7
# Leaving out the settled coefficients is worth a solve if the others are this many times smaller.
_SMALLER = 1e3
# Where reduced costs or values are this much smaller than the largest cost or value, the point is refined too.
_CANCELLED = 1e-5
# Each round of refinement resolves reduced costs this many times smaller than the largest of the wrong sign.
_ROUND, _MAX_ROUNDS = 1e6, 12
# An entry of an edge within this many times its rounding is 0.
_SPILL = 500.0
# Edges are priced in batches of about this many values.
_BATCH_VALUES = 1 << 17


class SolverFailure(SPOError):
    """HiGHS ended without a true optimum. The message says how."""


class Unbounded(SolverFailure):
    """The objective improves without limit."""


class Infeasible(SolverFailure):
    """No point lies within the sides."""


@dataclass(frozen=True)
class Optimum:
    """An optimal vertex. The tied points form the ``face``, where each quantity with a reduced cost is fixed."""

    point: Array
    reduced_costs: Array
    """(quantities,), 0 where a move is a tie."""
    sides: Array
    is_unique: bool
    """Whether the face is surely one point."""

    @cached_property
    def face(self) -> Array:
        """(2, quantities) sides."""
        return _fixed_by(self.sides, self.reduced_costs)


def sides_of(matrices: Matrices) -> Array:
    """(2, quantities)"""
    return np.hstack([matrices.bounds, matrices.row_bounds])


def snapped(point: Array, sides: Array) -> Array:
    """``point``, with each value within rounding of 0 or of a bound put on it, since a penalty would see the rest."""
    lower, upper = sides[:, : len(point)]
    noise = 0.1 * ORACLE_TOLERANCE + ROUNDING * abs(point).max(initial=0.0)
    point = np.where(abs(point) <= noise, 0.0, point)
    return np.where(point <= lower + noise, lower, np.where(point >= upper - noise, upper, point)) + 0.0


class ScaledModel:
    """A persistent HiGHS model of scaled ``matrices``, whose sides change from solve to solve."""

    def __init__(self, matrices: Matrices, integer: Array | None = None, **options: bool | int | float | str) -> None:
        self.matrices, self._entries, self._sides = matrices, matrices.rows.data, sides_of(matrices)
        self.model = LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, 0.0, integer, **OPTIONS | options)

    def load(self, matrices: Matrices) -> None:
        """Change the coefficients to those of ``matrices``, which has the same sparsity. The warm start is kept."""
        rows, before = matrices.rows, self._entries
        if rows.data is not before:
            # Until the change is whole nothing counts as known, so that it is made up for after Ctrl-C.
            self._entries = np.full_like(before, np.nan)
            for entry in np.flatnonzero(rows.data != before).tolist():
                self.model.set_coefficient(matrices.owners[entry], rows.indices[entry], rows.data[entry])
        self.matrices, self._entries = matrices, rows.data

    def restrict(self, sides: Array) -> None:
        """Change the sides. The caller must not write to ``sides`` afterwards."""
        if sides is self._sides:
            return
        width, changed = len(self.matrices.known), np.flatnonzero((sides != self._sides).any(axis=0))
        columns, self._sides = changed[changed < width], np.full_like(sides, np.nan)
        self.model.set_bounds(sides[0, columns], sides[1, columns], columns)
        for k in changed[changed >= width].tolist():
            self.model.set_row_bounds(k - width, sides[0, k], sides[1, k])
        self._sides = sides

    def solve(self) -> str:
        """How HiGHS ends. Raises OutOfTime when the enforced budget runs out."""
        if (stop := self.model.solve(enforced().left)) == "time_limit":
            raise OutOfTime
        return stop

    def run(self, cost: Array, sides: Array) -> None:
        """Solve, or raise SolverFailure."""
        self.restrict(sides)
        self.model.set_cost(cost)
        stop = self.solve()
        for name, value, usual in _REMEDIES:
            if stop in ("optimal", "infeasible"):
                break
            # A basis left by another objective can also be too ill-conditioned to continue from.
            self.model.forget()
            try:
                self.model.set_options(**{name: value})
                stop = self.solve()
            finally:
                self.model.set_options(**{name: usual})
            if stop == "optimal":
                # Presolve leaves no factorisation of its basis.
                stop = self.solve()
        if stop != "optimal":
            raise {"infeasible": Infeasible, "unbounded": Unbounded}.get(stop, SolverFailure)(
                f"it reports '{self.model.status}'"
            )


class Relaxation(ScaledModel):
    """The program without its integrality."""

    def minimise(self, objective: Objective, sides: Array) -> Optimum:
        """The optimum within ``sides``. Raises SolverFailure."""
        width = len(objective.sizes)
        of_fixed = np.zeros(sides.shape[1])
        for _ in range(_MAX_ROUNDS):
            free = sides[0] < sides[1]
            sizes = objective.sizes * free[:width]
            scale = sizes.max(initial=0.0) or 1.0
            self.run(objective.coefficients * free[:width] * (SCALE / scale), sides)
            solution = self.model.highs.getSolution()
            values = np.array(solution.col_value + solution.row_value)
            nonbasic = np.ones_like(free)
            nonbasic[self.model.basis] = False
            movable = free & nonbasic
            reduced = np.where(movable, solution.col_dual + solution.row_dual, 0.0) * (scale / SCALE)
            unclear = movable & (abs(reduced) <= _CLEAR * scale)
            if not (unclear.any() and sizes.any()):
                break
            settled = abs(reduced) > _SETTLED * scale
            if 0 < _SMALLER * sizes.max(where=~settled[:width], initial=0.0) < scale:
                # The large coefficients are all on variables that stay at a bound, so they can be left out.
                large = np.where(settled, reduced, 0.0)
                sides, of_fixed = _fixed_by(sides, large), of_fixed + large
                continue
            terms = np.r_[sizes, abs(objective.matrices.known) * free[:width]]
            if objective.is_mean or _CANCELLED * scale <= terms.min(where=terms > 0, initial=objective.cost_step):
                # Among costs of one size, with no common price, a reduced cost this small is rounding.
                reduced[abs(reduced) <= ROUNDING * scale] = 0.0
                unclear &= reduced != 0
            if not unclear.any() or self._reprice(objective, sides, values, reduced, unclear):
                break
        else:
            raise SolverFailure("its reduced costs do not settle")
        point = values[:width]
        cancelled = _CANCELLED * scale > abs(reduced).min(where=reduced != 0, initial=scale)
        if cancelled or self.matrices.integer.any() or _CANCELLED * abs(point).max() > 1:
            # Large costs multiply the rounding in the point, and Ms and large values spill theirs into small ones.
            point = point + self.model.correction((values[width:] - self.matrices.rows @ point) * nonbasic[width:])
        if self.model.refused:
            raise SolverFailure("it gives no basis")
        is_unique = not (movable & (reduced == 0)).any()
        return Optimum(snapped(point, sides), reduced + of_fixed, sides, is_unique)

    def _reprice(self, objective: Objective, sides: Array, values: Array, reduced: Array, unclear: Array) -> bool:
        """Overwrite the ``unclear`` reduced costs from their edges. If one has the wrong sign, pivot and say False."""
        exact = self.price(objective, np.flatnonzero(unclear), sides)
        reduced[unclear] = exact.gap
        real = np.ones(len(reduced), dtype=bool)
        real[unclear] = abs(exact.gap) > exact.noise
        nearer_lower = values - sides[0] < sides[1] - values
        wrong = real & (reduced != 0) & (np.isinf(sides).all(axis=0) | ((reduced > 0) != nearer_lower))
        if not wrong.any():
            reduced[unclear] = np.where(abs(exact.gap) > exact.allowance, exact.gap, 0.0)
            return True
        # With the reduced costs as the objective, HiGHS sees the small ones. The next round starts from that basis.
        limit = _ROUND * abs(reduced[wrong]).max()
        self.run(self.in_variables(np.where(real, reduced, 0.0).clip(-limit, limit)) * (SCALE / limit), sides)
        return False

    def vertex(self, objective: Objective, tie_breaker: Objective | None, sides: Array) -> Array:
        """A vertex that is optimal for ``objective``, and among its ties for ``tie_breaker``."""
        optimum = self.minimise(objective, sides)
        return (optimum if tie_breaker is None or optimum.is_unique else self.minimise(tie_breaker, optimum.face)).point

    def in_variables(self, reduced: Array) -> Array:
        """(variables,) the objective that has these ``reduced`` costs."""
        width = len(self.matrices.known)
        return reduced[:width] + reduced[width:] @ self.matrices.rows

    def price(self, objective: Objective, quantities: Array, sides: Array) -> Difference:
        """The reduced costs of the nonbasic ``quantities`` at the last optimum, from their edges.

        A variable that ``sides`` fix may be basic, and so move on an edge. Its cost is a constant, and does not count.
        """
        found, free = [], np.less(*sides[:, : len(objective.sizes)])
        for batch in np.array_split(quantities, 1 + len(quantities) * len(objective.sizes) // _BATCH_VALUES):
            edges = self.model.edges(batch)
            # The quantity itself moves by 1, and its rounding reaches every variable.
            noise = ROUNDING * abs(edges).max(axis=1, keepdims=True, initial=1.0)
            edges *= free & (abs(edges) > _SPILL * noise)
            errors = SOLVER_NOISE * abs(edges) + noise * (edges != 0)
            found.append(difference_along(objective.matrices, objective.costs[None], edges, errors))
        return Difference(*np.hstack(found))


def _fixed_by(sides: Array, reduced: Array) -> Array:
    """``sides`` with each quantity that has a reduced cost fixed at its cheaper side."""
    return np.where(reduced > 0, sides[0], np.where(reduced < 0, sides[1], sides))
