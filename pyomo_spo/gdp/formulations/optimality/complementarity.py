"""The complementarity formulation: each sample's optimality conditions, with a disjunction for each bounded item.

A disjunction says that the item is on one of its facets, or else has no multiplier. Plain conditions would let a solver
choose among tied decisions, and zero weights would have no regret. So they are written at the perturbed costs ĉ − εc,
where c are the observed costs. If x′ is optimal there and x is optimal at ĉ, adding the two inequalities gives
c·x′ ≥ c·x. The regret of x′ thus bounds the pessimistic regret from above, and equals it for a small ε.

Rows on the decisions need x′ to be what is decided. They get a second set of multipliers on the same disjunctions, at ĉ
itself. With a ``tie_margin`` the two sets are perturbed in opposite, generic directions, which leaves no tie.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget, holding_ctrl_c
from pyomo_spo.core.tolerances import TIE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Decisions, Values, WithDecisions
from pyomo_spo.gdp.formulations.disjunctions import DISJUNCT_COST, check_size, select
from pyomo_spo.gdp.formulations.implicit import estimated_regret_unit
from pyomo_spo.gdp.formulations.optimality.conditions import Conditions, conditions_of
from pyomo_spo.gdp.formulations.optimality.integrality import check_integral
from pyomo_spo.gdp.formulations.optimality.rows import ENDS, side_labels, write_conditions, write_exact_duals
from pyomo_spo.gdp.frame import Frame
from pyomo_spo.gdp.weights import linear, position_of
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.propagation import System
from pyomo_spo.training.task import Task

# A level this near an end is on it, and a solver may leave rows off by the second share of their terms.
_ON_THE_END, _FEASIBILITY = 1e-8, 1e-6
# However that adds up, a regret is not understated by more than this share.
_MOST_LEAKED = 1e-3
# The least share of the perturbation that an LP resolves.
_LEAST_SHARE = 1e-3
# Coefficients for an item beside its disjuncts, and the passes of propagation for the bounds of ``decision``.
_ITEM_COST, _PASSES = 5, 10


def _size(matrices: Matrices, features: int) -> int:
    """The coefficients of one sample, if every bound were a facet."""
    bounds = np.hstack([matrices.bounds, matrices.row_bounds])
    facets = np.isfinite(bounds).sum(axis=0)[bounds[0] < bounds[1]]
    entries = 2 * matrices.rows.nnz + 2 * matrices.usage.nnz + matrices.usage.shape[0] * (features + 2)
    return int((facets + (facets > 0)).sum()) * DISJUNCT_COST + _ITEM_COST * len(facets) + entries


def _decision_bounds(matrices: Matrices) -> Array:
    declared = np.array(matrices.bounds)
    system = System(matrices.rows, np.array(matrices.row_bounds), matrices.integer)
    return np.where(np.isfinite(declared), declared, system.implied_bounds(declared, _PASSES, _FEASIBILITY))


class Complementarity(WithDecisions):
    """Raises NotIntegral or TooLargeError. A disjunction's key is (sample, item)."""

    name = "complementarity"
    proves = (
        "A MILP solver proves the least regret among the predictors in the box that separate decisions by the margin, "
        "and whose multipliers stay within their bounds."
    )

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task, margin)
        decider, layout, count = task.linear_decider, task.layout, len(task.samples)
        first = decider.matrices(0)
        if first.integer.any():
            check_integral(decider.program(0))
        self.size = count * _size(first, layout.coef_shape[-1])
        # The rows that link the weights to the point are dense.
        check_size(max(self.size, layout.size * min(layout.size, count * len(layout.costs))), self.name)
        groups: dict[bytes, list[int]] = defaultdict(list)
        for sample in range(count):
            groups[b"" if decider.given is None else decider.given.values[sample].tobytes()].append(sample)
        self._groups, bounds = list(groups.values()), np.empty((2, count, len(first.known)))
        for samples in self._groups:
            if samples[0] and first.integer.any():
                check_integral(decider.program(samples[0]))
            bounds[:, samples] = _decision_bounds(decider.matrices(samples[0]))[:, None]
        known = float(abs(first.known).max(initial=0.0)) or 1.0
        self.frame = Frame.of(task, task.span, known * decider.has_known_terms, margin)
        self.regret_unit = estimated_regret_unit(task)
        self.decisions = Decisions(decider.variables, bounds, first.integer)
        self.conditions: list[Conditions] = []
        """Per sample, once the rows are written."""

    def _solvers(self) -> Iterator[tuple[int, Conditions, Callable[[Array], tuple[Array, Array, Array]]]]:
        for samples in self._groups:
            solve = self.conditions[samples[0]].polytope.solver()
            yield from ((sample, self.conditions[sample], solve) for sample in samples)

    def write(self, block: Any, budget: Budget) -> Any:
        found: dict[int, Conditions] = {}
        for samples in self._groups:
            found.update(zip(samples, conditions_of(self.task, self.frame, samples, budget), strict=True))
        self.conditions = [found[sample] for sample in range(len(found))]
        write_conditions(block, self.conditions, self.decisions.names, budget)
        shares = self.task.samples.shares * [conditions.spread for conditions in self.conditions]
        return linear(shares, list(block.lower_level.loss.values()))

    def pin_decisions(self, block: Any) -> bool:
        if "exact" in block.record.written.duals:
            return False
        with holding_ctrl_c():
            write_exact_duals(block, self.conditions, self.frame.margin)
        return True

    def resting_on_the_box(self, block: Any) -> list[Any]:
        lower_level = block.lower_level
        duals = [lower_level.perturbed, lower_level.exact]
        guessed = any(conditions.polytope.is_guessed for conditions in self.conditions)
        ranges = [abs(conditions.observed @ conditions.polytope.images).sum() for conditions in self.conditions]
        # Where a solver's tolerance on the levels is worth more than a small mistake, they bound nothing safely.
        coarse = _FEASIBILITY * self.task.samples.mean(np.array(ranges)) > self.regret_unit * len(ranges)
        return [*duals, lower_level.decided, lower_level.lost, lower_level.primal] if guessed or coarse else duals

    def _levels(self, block: Any, sample: int) -> list[Any]:
        return [block.lower_level.level[sample, j] for j in range(len(self.conditions[sample].bounds))]

    def _loaded(self, block: Any, sample: int) -> Array:
        return np.array([level.value or 0.0 for level in self._levels(block, sample)], dtype=float)

    def _sides(self, block: Any, sample: int, levels: Array, tolerance: float = _ON_THE_END) -> Values:
        """An item that is on a facet takes that side, which leaves its multiplier free."""
        polytope, values = self.conditions[sample].polytope, []
        for item in np.flatnonzero(polytope.facets.any(axis=0)).tolist():
            labels, end = side_labels(polytope, item), round(min(max(levels[item], 0.0), 1.0))
            near = ENDS[end] in labels and (abs(levels[item] - end) <= tolerance or polytope.is_binary[item])
            binaries = [disjunct.binary_indicator_var for disjunct in block.lower_level.choice[sample, item].disjuncts]
            values += select(binaries, labels.index(ENDS[end] if near else "between"))
        return values

    def sides_at(self, block: Any, position: Array, share: float) -> Values:
        margin = max(share, _LEAST_SHARE) * self.frame.margin
        each = (
            (n, solve(conditions.price_rows @ position - margin * conditions.perturbation)[0])
            for n, conditions, solve in self._solvers()
        )
        return [pair for sample, levels in each for pair in self._sides(block, sample, levels)]

    def sides_off_ties(self, block: Any) -> Values:
        samples = range(len(self.conditions))
        return [pair for n in samples for pair in self._sides(block, n, self._loaded(block, n), _FEASIBILITY)]

    def _values(self, block: Any, position: Array, decisions: Array | None = None) -> Iterator[tuple[Values, bool]]:
        """Each sample's variables, and whether they are feasible. Without ``decisions``, it takes the optimal ones."""
        lower_level = block.lower_level
        systems = block.record.written.duals
        for sample, conditions, solve in self._solvers():
            polytope, values, feasible = conditions.polytope, [], True
            levels = None if decisions is None else polytope.levels(decisions[sample])
            for name, system in systems.items():
                margin = 0.0 if name == "exact" else self.frame.margin
                prices = conditions.price_rows @ position - margin * conditions.perturbation
                optimal, duals, multipliers = solve(prices)
                levels = optimal if levels is None else levels
                values += system[sample].values(conditions, prices, duals, multipliers)
                scaled = multipliers / conditions.bounds
                feasible &= bool((scaled <= 1).all() and (scaled * [levels, 1 - levels] <= _ON_THE_END).all())
            assert levels is not None
            feasible &= bool((abs(levels - 0.5) <= 0.5 + _ON_THE_END).all())
            loss = max((conditions.observed @ polytope.images @ levels - conditions.optimum) / conditions.spread, 0.0)
            decided = polytope.origin + polytope.to_decision @ levels if decisions is None else decisions[sample]
            decided = np.where(self.decisions.integer, decided.round(), decided).clip(*self.decisions.bounds[:, sample])
            variables = [*self._levels(block, sample), *(block.decision[sample, name] for name in self.decisions.names)]
            values += zip(
                [*variables, lower_level.loss[sample]], np.r_[levels.clip(0, 1), decided, loss].tolist(), strict=True
            )
            yield values + self._sides(block, sample, levels), feasible

    def values_at(self, block: Any, weights: Array) -> Values:
        position = self.frame.position(weights, block.radius.value)
        found = [pair for values, _ in self._values(block, position, self.worst_decisions(weights)) for pair in values]
        # The levels give the regrets only to the tolerance of an LP.
        regrets = self.task.decider.regret(self.task.layout.predict(weights), self.task.samples.observed)
        losses = regrets / [conditions.spread for conditions in self.conditions]
        return [*found, *zip(block.lower_level.loss.values(), losses.tolist(), strict=True)]

    def start_at(self, block: Any, position: Array) -> Values | None:
        found: Values = []
        for values, feasible in self._values(block, position):
            if not feasible:
                return None
            found += values
        return found

    def worst_decisions(self, weights: Array) -> Array:
        decider, observed = self.task.linear_decider, self.task.samples.observed
        predicted = self.task.layout.predict(weights)
        decisions, regrets = decider.plan(predicted), decider.regret(predicted, observed)
        lost = decider.value(decisions, observed) - decider.optimal_value(observed)
        solver = cache(lambda: VertexSolver(decider.matrices(0)))
        for sample in np.flatnonzero(lost < (1 - _ON_THE_END) * regrets).tolist():
            solver().load(decider.matrices(sample))
            decisions[sample] = solver().worst(predicted[sample], observed[sample])
        return decisions.clip(*self.decisions.bounds)

    def claimed_regret(self, block: Any) -> tuple[float, float]:
        claimed, leaked, rounding = np.zeros((3, len(self.conditions)))
        for sample, conditions in enumerate(self.conditions):
            levels, costs = self._loaded(block, sample), conditions.observed @ conditions.polytope.images
            distances = np.minimum(abs(levels), abs(1 - levels))
            leak = distances[distances <= SOLVER_TOLERANCE].max(initial=0.0)
            claimed[sample] = conditions.spread * max(block.lower_level.loss[sample].value or 0.0, 0.0)
            leaked[sample] = _FEASIBILITY * conditions.spread + leak * abs(costs).sum()
            rounding[sample] = TIE * abs(costs).sum()
        mean = self.task.samples.mean
        return mean(claimed), min(mean(leaked), _MOST_LEAKED * mean(claimed)) + mean(rounding)

    def _is_optimal(self, block: Any, margin: float, tolerance: float) -> bool:
        """Whether each loaded decision is optimal, but for a perturbation of ``margin`` and a ``tolerance``."""
        position = position_of(block)
        for sample, conditions, solve in self._solvers():
            prices = conditions.price_rows @ position
            excess = prices @ conditions.polytope.images @ (self._loaded(block, sample) - solve(prices)[0])
            if excess > margin * abs(
                conditions.perturbation @ conditions.polytope.images
            ).sum() + tolerance * conditions.bounds.max(initial=0.0):
                return False
        return True

    def disjuncts_hold(self, block: Any) -> bool:
        return self._is_optimal(block, self.frame.margin, SOLVER_TOLERANCE)

    def is_decided(self, block: Any) -> bool:
        return "exact" in block.record.written.duals or self._is_optimal(block, 0.0, _FEASIBILITY)
