"""The formulation: each sample's ``System`` as Pyomo rows, with a disjunction for each of its pairs."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.decider import with_stages
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Decisions, Values, WithDecisions
from pyomo_spo.gdp.formulations.disjunctions import (
    DISJUNCT_COST,
    add_disjunction,
    at_most_zero,
    check_size,
    linear_rows,
    select,
)
from pyomo_spo.gdp.formulations.implicit import estimated_regret_unit
from pyomo_spo.gdp.formulations.recourse.perturbations import deciding_direction, tie_directions
from pyomo_spo.gdp.formulations.recourse.standard_form import StandardForm
from pyomo_spo.gdp.formulations.recourse.system import Plan, System, usual_cost
from pyomo_spo.gdp.frame import Frame
from pyomo_spo.gdp.weights import linear
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.training.task import Task

# Where plans tie, costs are perturbed by this many margins, and at most by the second share.
_PERTURBATION, _MOST_PERTURBATION = 30.0, 0.1
# The forecasts at which a sample is probed: for ties, and of those for the bounds.
_PROBES, _BOUND_PROBES = 96, 24
# A solver's tolerances may take this share off a regret, and the second share of the costs' usual size.
_LEAKED = 1e-3, 1e-5
# Where a cost is this many times the usual ones, a solver's tolerances are worth more than the gap.
_WIDEST_COSTS = 2e6
_SIDES = ("tight", "loose")


class RecourseComplementarity(WithDecisions):
    """Raises TooLargeError. A disjunction's key is (sample, pair)."""

    name = "complementarity"
    proves = (
        "A MILP solver proves the least regret among the predictors in the box whose slacks and multipliers stay "
        "within their bounds."
    )
    widening = "a larger box="
    is_the_only_proof = True

    @classmethod
    def accepts(cls, task: Task) -> bool:
        return task.decider.has_conditions

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task, margin)
        self._decider, observed, layout = with_stages(task.decider), task.samples.observed, task.layout
        count, width = len(observed), len(self._decider.variables)
        first = self._decider.matrices(0)
        inequalities = int(np.isfinite(np.hstack([first.row_bounds, first.bounds])).sum())
        self.size = count * (
            2 * DISJUNCT_COST * inequalities + 3 * first.rows.nnz + observed.shape[1] * layout.coef_shape[-1]
        )
        check_size(max(self.size, layout.size * min(layout.size, observed.size)), self.name)
        sizes = abs(observed).mean(axis=0)
        self._sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        span = Span(np.arange(len(sizes)), 1 / self._sizes, np.diag(1 / self._sizes))
        self.frame, self.regret_unit = Frame.of(task, span, 1.0, margin), estimated_regret_unit(task)
        bounds = [np.array(self._decider.matrices(n).bounds)[:, :width] for n in range(count)]
        self.decisions = Decisions(self._decider.variables, np.stack(bounds, axis=1), first.integer[:width])
        self._systems: list[System] = []

    @cached_property
    def usual_decisions(self) -> tuple[Array, Array]:
        decider, observed = self._decider, self.task.samples.observed
        plans, zeros = decider.plan(observed), decider.domains.nearest(np.zeros(observed.shape))
        origins = decider.plan(zeros) if decider.has_plan(zeros, np.arange(len(zeros))).all() else np.zeros(plans.shape)
        sizes = abs(plans - origins).max(axis=0)
        return origins, np.broadcast_to(np.where(sizes > 0, sizes, sizes.max() or 1.0), plans.shape)

    def _probes(self, truth: Array, raw: Array, random: np.random.Generator) -> Array:
        """Forecasts from near ``truth`` to the edge of the box. The first few are corners of it."""
        corners = random.choice([-1.0, 1.0], (_BOUND_PROBES // 2, raw.shape[1])) @ raw.T
        scales = np.geomspace(3.0, 0.02, _PROBES - len(corners))[:, None]
        return np.vstack([corners, truth + scales * self._sizes * random.normal(size=(len(scales), len(truth)))])

    def _cost_slopes(self, sample: int, form: StandardForm) -> Array:
        """(width, d) how the costs of ``form``, which are those at the usual values, change with each entry."""
        slopes = np.zeros((form.width, len(self._sizes)))
        for entry in np.flatnonzero(self._decider.model.in_costs).tolist():
            doubled = self._decider.matrices(sample, self._sizes * (1 + (np.arange(len(self._sizes)) == entry)))
            change = doubled.known[: form.width] * form.units[: form.width] - form.costs[: form.width]
            slopes[:, entry] = change / self._sizes[entry]
        return slopes

    def _plan_costs(self, form: StandardForm, costs: Array, directions: list[Array] | None) -> list[Array]:
        """The ``costs`` as each plan has them."""
        committed, found = self._decider.model.committed, []
        size = min(_PERTURBATION * self.frame.margin, _MOST_PERTURBATION) * usual_cost(costs)
        deciding = deciding_direction(len(committed))
        if self._decider.model.in_costs.any():
            # A predicted cost can be put on any tie, so a plan on either side of it has to be charged.
            directions = [-deciding, *(directions or ())]
        for direction in [] if directions is None else [deciding, *directions]:
            perturbed, scaled = costs.copy(), direction * form.units[committed]
            perturbed[committed] -= size * scaled / (abs(scaled).max() or 1.0)
            found.append(perturbed)
        return found or [costs]

    def _build(self, budget: Budget) -> list[System]:
        decider, model, observed, systems = self._decider, self._decider.model, self.task.samples.observed, []
        eye, random, optimal = np.diag(self._sizes), np.random.default_rng(0), decider.optimal_value(observed)
        raws = [self.frame.radius * self.frame.coordinates.rows(n, eye) for n in range(len(observed))]
        reach = np.max([abs(raw).sum(axis=1) for raw in raws], axis=0)
        box, known = np.array([-reach, reach]).clip(*model.domains.bounds), dict[bytes, Plan]()
        for n, (truth, raw) in enumerate(zip(observed, raws, strict=True)):
            budget.check()
            matrices, probes = decider.matrices(n, self._sizes), model.domains.nearest(self._probes(truth, raw, random))
            form, plans = StandardForm.of(matrices, model.linear, self._sizes), []
            seen, slopes = np.vstack([observed[:_BOUND_PROBES], probes[:_BOUND_PROBES]]), self._cost_slopes(n, form)
            usual_costs = form.costs[: form.width] if slopes.any() else form.milder(seen)
            unit = usual_cost(usual_costs)
            for costs in self._plan_costs(form, usual_costs, tie_directions(decider, n, probes, truth)):
                key = costs.tobytes() + (b"" if decider.given is None else decider.given.values[n].tobytes())
                if key not in known:
                    prices = (costs - slopes @ self._sizes) / unit, slopes / unit
                    known[key] = Plan(*prices, *form.limits(*prices, box, seen, budget))
                plans.append(known[key])
            real = decider.matrices(n, truth)
            least = optimal[n] - real.known_constant - real.known[form.width :] @ truth[model.linear]
            settled = replace(form, costs=real.known[: form.width] * form.units[: form.width])
            systems.append(System(settled, plans, raw, model.domains.bounds, model.committed, truth, least))
        check_size(sum(2 * DISJUNCT_COST * len(system.pairs) + system.steady.nnz for system in systems), self.name)
        return systems

    def _variables(self, block: Any, sample: int) -> list[Any]:
        """Those of a sample's system."""
        first, lower_level = len(block.scaled) + 1, block.lower_level
        levels = (lower_level.level[sample, j] for j in range(self._systems[sample].bounds.shape[1] - first))
        return [*block.scaled.values(), lower_level.loss[sample], *levels]

    def write(self, block: Any, budget: Budget) -> Any:
        self._systems, lower_level = self._build(budget), block.lower_level
        lower_level.level = pyo.Var(pyo.Any, dense=False)
        lower_level.loss = pyo.Var(range(len(self._systems)), within=pyo.NonNegativeReals)
        lower_level.planning, lower_level.recourse, lower_level.decided = (pyo.ConstraintList() for _ in range(3))
        for sample, system in enumerate(self._systems):
            budget.check()
            self._write_sample(block, sample, system)
        return linear(
            self.task.samples.shares * [system.spread for system in self._systems], list(lower_level.loss.values())
        )

    def _write_sample(self, block: Any, sample: int, system: System) -> None:
        lower_level, variables, first = block.lower_level, self._variables(block, sample), len(block.scaled) + 1
        for variable, bounds in zip(variables[first:], system.bounds.T[first:].tolist(), strict=True):
            variable.bounds = bounds
        growth = block.radius / self.frame.radius
        bodies = zip(linear_rows(system.steady, variables), linear_rows(system.growing, variables), strict=True)
        for (steady, growing), (low, high), boxed in zip(bodies, system.sides.T.tolist(), system.boxed, strict=True):
            # A row without variables holds, since the observed values are feasible and the plans bounded.
            if not isinstance(body := steady if isinstance(growing, float) else steady + growth * growing, float):
                rows = lower_level.planning if boxed else lower_level.recourse
                rows.add(body == low if low == high else (low, body, high))
        for name, j, unit in zip(self.decisions.names, system.decided, system.form.units.tolist(), strict=False):
            lower_level.decided.add(block.decision[sample, name] - unit * variables[j] == 0)
        for number, pair in enumerate(system.pairs.tolist()):
            sides = [(label, [at_most_zero(variables[j])]) for label, j in zip(_SIDES, pair, strict=True)]
            add_disjunction(block, (sample, number), sides)

    def resting_on_the_box(self, block: Any) -> list[Any]:
        return [block.lower_level.planning]

    def _sides(self, block: Any, sample: int, zeros: Array) -> Values:
        choices = (block.lower_level.choice[sample, number] for number in range(len(zeros)))
        each = ([disjunct.binary_indicator_var for disjunct in choice.disjuncts] for choice in choices)
        return [pair for binaries, zero in zip(each, zeros.tolist(), strict=True) for pair in select(binaries, zero)]

    def sides_at(self, block: Any, position: Array, share: float) -> Values:
        each = (system.zeros_at(position[:-1] / position[-1]) for system in self._systems)
        return [pair for sample, zeros in enumerate(each) for pair in self._sides(block, sample, zeros)]

    def _values(self, block: Any, sample: int, position: Array, decision: Array | None) -> Values | None:
        """One sample's variables. With a ``decision``, they take that if they can, and need not keep their bounds."""
        system, scaled, growth = self._systems[sample], position[:-1], 1 / position[-1]
        zeros = system.zeros_at(scaled * growth)
        found = None if decision is None else system.values_at(scaled, growth, zeros, decision, boxed=False)
        found = system.values_at(scaled, growth, zeros, None, boxed=decision is None) if found is None else found
        if found is None:
            return None
        width = len(self.decisions.names)
        decided = found[system.decided[:width]] * system.form.units[:width] if decision is None else decision
        variables = [*self._variables(block, sample), *(block.decision[sample, name] for name in self.decisions.names)]
        values = np.r_[found, decided.clip(*self.decisions.bounds[:, sample])].tolist()
        return [*list(zip(variables, values, strict=True))[len(scaled) :], *self._sides(block, sample, zeros)]

    def values_at(self, block: Any, weights: Array) -> Values:
        position, values = self.frame.position(weights, block.radius.value), Values()
        regrets = self._decider.regret(self.task.layout.predict(weights), self.task.samples.observed)
        for sample, decision in enumerate(self.worst_decisions(weights)):
            values += self._values(block, sample, position, decision) or []
            values.append((block.lower_level.loss[sample], regrets[sample] / self._systems[sample].spread))
        return values

    def start_at(self, block: Any, position: Array) -> Values | None:
        values = Values()
        for sample in range(len(self._systems)):
            if (found := self._values(block, sample, position, None)) is None:
                return None
            values += found
        return values

    def worst_decisions(self, weights: Array) -> Array:
        return self._decider.plan(self.task.layout.predict(weights)).clip(*self.decisions.bounds)

    def claimed_regret(self, block: Any) -> tuple[float, float]:
        spreads, mean = np.array([system.spread for system in self._systems]), self.task.samples.mean
        claimed = mean(spreads * [max(loss.value or 0.0, 0.0) for loss in block.lower_level.loss.values()])
        return claimed, _LEAKED[0] * claimed + min(_LEAKED[1] * mean(spreads), self.regret_unit * len(spreads))

    def disjuncts_hold(self, block: Any) -> bool:
        for sample, system in enumerate(self._systems):
            values = np.array([variable.value or 0.0 for variable in self._variables(block, sample)], dtype=float)
            if values[system.pairs].min(axis=1, initial=np.inf).max(initial=0.0) > SOLVER_TOLERANCE:
                return False
        return True

    @property
    def proof_holds(self) -> bool:
        every = [abs(system.form.costs[: system.form.width]) / system.spread for system in self._systems]
        return bool(np.max(every, initial=0.0) <= _WIDEST_COSTS)
