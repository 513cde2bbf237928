"""The Decider with a recourse: it settles a plan by solving for the variables that are not committed."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.core.tolerances import LEFT_OVER, ORACLE_TOLERANCE, SOLVER_NOISE, SOLVER_TOLERANCE
from pyomo_spo.data.tables import Array, Table, listing
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.route import OracleRoute
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.deciders.recourse import infeasibility
from pyomo_spo.deciders.recourse.inexact_plans import are_inexact, settled_within_tolerance
from pyomo_spo.deciders.recourse.interpolation import interpolated_regret
from pyomo_spo.deciders.recourse.stage import Solved, Stage
from pyomo_spo.deciders.recourse.templates import Templates
from pyomo_spo.deciders.recourse.tied_plans import COST, FARTHEST, Parts, answered, differ, worst_plan
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, ROUGHLY, WORST_TIE
from pyomo_spo.lp.matrices import Matrices, with_one_plan
from pyomo_spo.lp.program import Program
from pyomo_spo.lp.violations import faults
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.formula import Formula
from pyomo_spo.model.two_stage import TwoStage

_ONE_PLAN = "Give the committed Vars distinct costs, however slightly, which leaves one plan."
UNPROVED_TIES = (
    "Some forecasts leave tied plans whose worst is out of reach. There the regret is that of the plan which decide() "
    f"makes, and another solver's plan may do worse. {_ONE_PLAN}"
)
# Where plans tie, a search's solves are perturbed towards the worse ones by this share of the recourse's slopes.
_PERTURBATION = 1e-6
# An uncertain value is read as 0 if it is below a solver's tolerance, below the first share of its sample's largest
# value, and its price times itself is below the second share of the largest such product.
_TINY_SHARE, _WORTHLESS = 2e-13, 1e-9
# Solvers take values not far above this for infinite.
_LARGEST = 1e18
_PLAN, _RECOURSE = range(2)


class UnprovedTies(UserWarning):
    """A regret is that of the plan which ``decide`` makes, and not of the worst tied one."""


def _excess(solved: Solved, values: Array, sizes: Array) -> Array:
    """By how much ``solved`` costs more than ``values``, where that is more than rounding."""
    gaps = solved.values - values
    return np.where(gaps > SOLVER_NOISE * (solved.sizes + sizes + abs(values)), gaps, 0.0)


class RecourseDecider(Decider):
    """Forecasts are moved into their domains, and observed values are taken as they are.

    ``plan``, ``settle`` and ``checked_regret`` raise Unsolvable for a sample without a plan or a recourse.
    """

    def __init__(self, program: Program, model: TwoStage, count: int, given: Table | None, index: Any) -> None:
        super().__init__(count, program, given)
        self.model, self._is_relaxed = model, False
        self._index = index
        self._known = np.empty((count, 0)) if given is None else given.values
        self._observed = np.full((count, len(model.in_rows)), np.nan)
        self._optimal_values, self._optimal_points = np.zeros(count), np.zeros((count, len(model.joint.variables)))
        self._slopes = np.zeros((count, len(model.committed)))
        self._cuts: list[tuple[Array, float]] = []

    @cached_property
    def _solvers(self) -> tuple[Stage, Stage]:
        templates = self._templates
        plan, recourse = (templates.plan, templates.recourse) if self.has_slopes else templates.searched
        stage = partial(Stage, positions=self._positions, index=self._index, relaxed=self._is_relaxed)
        return stage(plan), stage(recourse)

    @property
    def _templates(self) -> Templates:
        return Templates.of(self.model)

    def _values(self, samples: Array, *fixed: Array) -> Array:
        """What a stage takes for ``samples``, with their uncertain values and perhaps their plans ``fixed``."""
        values = np.hstack(fixed)
        for row in np.flatnonzero(abs(values).max(axis=1) > _LARGEST).tolist():
            raise InputError(
                f"The values of {self.sample_name(samples[row])} hold {abs(values[row]).max():g}, which solvers take "
                "for infinite. Correct them, or use larger units."
            )
        sizes = abs(values) * self._templates.is_fixed_by_bounds[: values.shape[1]]
        largest = sizes.max(axis=1, keepdims=True)
        if (tiny := (sizes > 0) & (sizes < np.minimum(_TINY_SHARE * largest, SOLVER_TOLERANCE))).any():
            worth = sizes * self._templates.worth[: sizes.shape[1]]
            counts = worth > _WORTHLESS * worth.max(axis=1, keepdims=True)
            for row, column in np.argwhere(
                tiny & counts & (sizes <= np.minimum(LEFT_OVER * largest, ORACLE_TOLERANCE))
            ):
                place = np.count_nonzero(self._templates.is_fixed_by_bounds[:column])
                name = self.model.joint.variables[np.r_[self.model.uncertain, self.model.committed][place]].name
                raise InputError(
                    f"{name} is {values[row, column]:g} in {self.sample_name(samples[row])}, which a solver reads as 0 "
                    f"beside {largest[row, 0]:g}, though its price makes it count. Measure it in smaller units."
                )
            values = np.where(tiny & ~counts, 0.0, values)
        return np.hstack([self._known[samples], values])

    def _stage(self, number: int) -> Stage:
        self._solvers[number].n_jobs = self.n_jobs
        return self._solvers[number]

    @property
    def name(self) -> str:
        return OracleRoute.name

    @property
    def committed(self) -> Array:
        return self.model.committed

    @property
    def domains(self) -> Domains:
        return self.model.domains

    @property
    def outline(self) -> Matrices:
        return self._stage(_PLAN).outline

    @property
    def may_fail(self) -> bool:
        return not (self._templates.always_has_a_plan and self._templates.always_has_a_recourse)

    @property
    def has_slopes(self) -> bool:
        return self._is_relaxed or not self._templates.plan.outline.integer.any()

    @property
    def without_slopes(self) -> Array:
        return self.model.in_formulas

    @property
    def why_no_conditions(self) -> str:
        causes = {
            "The model has integers": not self.has_slopes,
            "A predicted Param has a discrete domain": not self.model.domains.are_intervals,
            "A predicted number is a coefficient of a row, or enters one other than affinely": self.model.in_rows.any(),
            "A predicted number enters a cost other than affinely": not self.model.has_affine_costs,
        }
        return next((cause for cause, holds in causes.items() if holds), "")

    @property
    def has_conditions(self) -> bool:
        return not self.why_no_conditions

    def take(self, samples: Array) -> RecourseDecider:
        taken = copy.copy(self)
        taken._count = len(samples)
        taken.given = None if self.given is None else Table(self.given.values[samples])
        for name in ("_positions", "_known", "_observed", "_optimal_values", "_optimal_points", "_slopes"):
            setattr(taken, name, getattr(self, name)[samples])
        return taken

    def relaxed(self) -> RecourseDecider | None:
        if self.has_slopes:
            return None
        relaxed = self.take(np.arange(len(self)))
        vars(relaxed).pop("_parts", None)
        relaxed._is_relaxed, relaxed._observed = True, np.full_like(self._observed, np.nan)
        return relaxed

    def matrices(self, sample: int, values: Array | None = None, plan: Array | None = None) -> Matrices:
        """One sample's joint program, with the uncertain entries at ``values`` or 0, and perhaps a ``plan`` fixed."""
        values = np.zeros(len(self.model.in_rows)) if values is None else values
        fixed = values if plan is None else np.r_[values, plan]
        template = self._templates.plan if plan is None else self._templates.recourse
        numbers = template.numbers(self._values(np.array([sample]), fixed[None]))[0]
        return replace(template.matrices(numbers), integer=self.outline.integer)

    def scenario(self, sample: int, observed: Array) -> Matrices:
        return self.matrices(sample, observed)

    def varying(self, sample: int, scenarios: Array) -> dict[str, Array]:
        template = self._templates.plan
        return template.varying(template.numbers(self._values(np.full(len(scenarios), sample), scenarios)))

    def prices(self, observed: Array) -> Array:
        template = self._templates.plan
        known = template.varying(template.numbers(np.hstack([self._known, observed])), "known").get(
            "known", template.outline.known
        )
        return known[..., : len(self._program.variables)]

    def _rows(self, count: int, samples: Array | None) -> list[tuple[slice, Array]]:
        """Batches of ``count`` rows, each with its samples."""
        samples = np.arange(count) if samples is None else np.asarray(samples, dtype=int)
        return [(part, samples[part]) for part in batches(count, len(self.model.joint.variables) // 2)]

    def planned(self, values: Array, samples: Array, **tie: Any) -> Solved:
        """The optima at the uncertain ``values`` (M, d), as they are."""
        return self._stage(_PLAN).solve(self._values(samples, values), samples, **tie)

    def after(self, plans: Array, values: Array, samples: Array, tie: int = ANY_TIE) -> Solved:
        """The optima at the uncertain ``values`` after committing to ``plans`` (M, committed)."""
        return self._stage(_RECOURSE).solve(self._values(samples, values, plans), samples, tie)

    def rates(self, recourse: Solved) -> Array:
        """(M, committed) the slopes of the value of ``recourse``, or of its relaxation, in what was committed."""
        return self._stage(_RECOURSE).rates(recourse)[:, self.model.committed]

    def plan(self, forecasts: Array) -> Array:
        moved = self.domains.nearest(forecasts)
        decisions = np.empty((len(moved), len(self._program.variables)))
        for part, samples in self._rows(len(forecasts), None):
            solved = self.planned(moved[part], samples, tie=LARGEST_USAGE)
            for row in np.flatnonzero(np.isinf(solved.values)):
                raise infeasibility.no_plan(
                    self.matrices(samples[row], moved[part][row]), self.sample_name(samples[row])
                )
            decisions[part] = solved.points[:, : decisions.shape[1]]
        return decisions

    def _optima(self, observed: Array, samples: Array) -> tuple[Array, Array]:
        """The (M,) values with perfect information, and their points. They are remembered."""
        if (new := (self._observed[samples] != observed).any(axis=1)).any():
            fresh, first = np.unique(samples[new], return_index=True)
            truth = observed[new][first]
            solved = self.planned(truth, fresh)
            for row in np.flatnonzero(np.isinf(solved.values)):
                raise infeasibility.no_optimum(self.matrices(fresh[row], truth[row]), self.sample_name(fresh[row]))
            self._optimal_values[fresh], self._optimal_points[fresh] = solved.values, solved.points
            self._observed[fresh] = truth
        return self._optimal_values[samples], self._optimal_points[samples]

    def optimal_value(self, observed: Array) -> Array:
        batched = self._rows(len(observed), None)
        return np.concatenate([[], *(self._optima(observed[part], samples)[0] for part, samples in batched)])

    def settle(self, plans: Array, observed: Array) -> Array:
        return self.checked_recourse(plans, observed, LARGEST_USAGE)[0][:, : len(self._program.variables)]

    def value(self, plans: Array, observed: Array) -> Array:
        return self.checked_recourse(plans, observed, ANY_TIE)[1]

    def outcome(self, plans: Array, observed: Array) -> tuple[Array, Array]:
        points, values = self.recourse(plans, observed)
        return points[:, : len(self._program.variables)], values

    def recourse(self, plans: Array, observed: Array, tie: int = LARGEST_USAGE) -> tuple[Array, Array]:
        """The points of the joint program after the recourse, and their values; or NaN and infinity."""
        committed, integer = self.model.committed, self.outline.integer
        plans = np.broadcast_to(plans[:, committed], (len(self), len(committed)))
        observed, usable = np.broadcast_to(observed, (len(self), observed.shape[1])), np.isfinite(plans.sum(axis=1))
        usable[[sample for sample, _ in self._out_of_bounds(plans)]] = False
        plans = np.where(integer[committed], plans.round(), plans)
        points, values = np.full((len(self), len(integer)), np.nan), np.full(len(self), np.inf)
        inexact = are_inexact(plans, observed, integer_recourse=bool(np.delete(integer, committed).any()))
        exact = np.flatnonzero(usable & ~inexact)
        for _, samples in self._rows(len(exact), exact):
            points[samples], values[samples], *_ = self.after(plans[samples], observed[samples], samples, tie)
        for sample in np.flatnonzero(np.isinf(values) & usable).tolist():
            matrices = self.matrices(sample, observed[sample])
            if (point := settled_within_tolerance(matrices, committed, plans[sample])) is not None:
                points[sample], values[sample] = point, point @ matrices.known + matrices.known_constant
        return points, values

    def checked_recourse(self, plans: Array, observed: Array, tie: int) -> tuple[Array, Array]:
        """The same, but the first sample without one is refused."""
        points, values = self.recourse(plans, observed, tie)
        for sample in np.flatnonzero(np.isinf(values)).tolist():
            raise self.failure(sample, plans[sample % len(plans)], None, observed[sample % len(observed)])
        return points, values

    def failure(self, sample: int, plan: Array | None, forecast: Array | None, observed: Array) -> InputError:
        name = self.sample_name(sample)
        if plan is None or np.isnan(plan[self.committed]).any():
            if forecast is None:
                return infeasibility.Unsolvable(f"There is no plan for {name}.")
            return infeasibility.no_plan(self.matrices(sample, self.domains.nearest(forecast[None])[0]), name)
        for _, missed in self.take(np.array([sample]))._out_of_bounds(plan[None, self.committed]):
            return InputError(
                f"The plan of {name} misses {listing(missed)}, so it has no value. Pass one from decide()."
            )
        if np.isinf(self.planned(observed[None], np.array([sample])).values[0]):
            return infeasibility.no_optimum(self.matrices(sample, observed), name)
        return infeasibility.no_recourse(self.matrices(sample, observed, plan[self.committed]), name, tied=False)

    def _out_of_bounds(self, plans: Array) -> Iterator[tuple[int, list[str]]]:
        """The recourse fixes the committed variables, and so does not see their own bounds and domains."""
        committed, variables = self.model.committed, self._program.variables
        program = Program(tuple(variables[j] for j in committed), (), (), (), self._program.known)
        joint = (self.model.joint.variables[j] for j in committed)
        varies = any(isinstance(end, Formula) for x in joint for end in (x.lower, x.upper))
        for sample in range(len(self) if varies else min(len(self), 1)):
            checked, bounds = plans[[sample]] if varies else plans, self.matrices(sample).of_variables(committed)
            yield from ((sample + row, missed) for row, missed in faults(program, bounds, checked))

    def best_tied_cost(self, forecasts: Array, observed: Array) -> Array:
        """Where plans tie, one program has both stages, and holds the first to its optimal value."""
        moved, costs = self.domains.nearest(forecasts), self.settled_cost(forecasts, observed, np.arange(len(self)))[0]
        for part, samples in self._rows(len(self), None):
            first, _, tied = self._extreme_plans(moved[part], samples)
            for sample, point in zip(samples[tied].tolist(), first.points[tied], strict=True):
                plan, real = self.matrices(sample, moved[sample]), self.matrices(sample, observed[sample])
                optimal = plan.with_row(
                    plan.known, -np.inf, point @ plan.known + SOLVER_NOISE * abs(point) @ abs(plan.known)
                )
                whole = with_one_plan([optimal, real], np.array([0.0, 1.0]), self.committed)
                with suppress(SolverFailure):
                    costs[sample] = whole.known @ VertexSolver(whole).best(np.zeros(0)) + real.known_constant
        return costs

    def _extreme_plans(self, moved: Array, samples: Array) -> tuple[Solved, Array, Array]:
        """The tied optima that lie farthest in a random direction, the plans in the opposite one, and flags on ties.

        The effects are the linear forms of a plan that the recourse depends on. Ties matter only in those.
        """
        committed, effects = self.model.committed, self._templates.effects
        generic = np.tile(np.random.default_rng(0).uniform(1, 2, effects.shape[0]) @ effects, (len(samples), 1))
        first = self.planned(moved, samples, tie=WORST_TIE, second=generic)
        other = self.planned(moved, samples, tie=WORST_TIE, second=-generic).points[:, committed]
        return first, other, np.asarray(differ(first.points[:, committed] @ effects.T, other @ effects.T).any(axis=1))

    def worst_plans(
        self, forecasts: Array, observed: Array, samples: Array, *, proved: bool = False
    ) -> tuple[Array, Array]:
        """The (M, committed) tied plans that end worst, with NaN where there is none; and flags where ties matter.

        Where the worst is out of reach, that of ``decide`` stands in for it, unless it must be ``proved``.
        """
        committed, moved = self.model.committed, self.domains.nearest(forecasts)
        first, other, tied = self._extreme_plans(moved, samples)
        plans = first.points[:, committed]
        if not tied.any():
            return plans, tied

        def answer(kind: int, rows: Array, vectors: Array) -> Array:
            return np.concatenate([ask(kind, rows[part], vectors[part]) for part, _ in self._rows(len(rows), rows)])

        def ask(kind: int, rows: Array, vectors: Array) -> Array:
            if kind == FARTHEST:
                return self.planned(moved[rows], samples[rows], tie=WORST_TIE, second=vectors).points[:, committed]
            if kind == COST:
                return self.after(vectors, observed[rows], samples[rows]).values
            return _excess(self.after(vectors, moved[rows], samples[rows]), first.values[rows], first.sizes[rows])

        pairs = np.stack([plans, other], axis=1)
        searches = [worst_plan(row, pairs[row], self._parts) for row in np.flatnonzero(tied).tolist()]
        self.has_ties = True
        unreached = []
        for row, worst in zip(np.flatnonzero(tied).tolist(), answered(searches, answer), strict=True):
            if worst is not None:
                plans[row] = worst
            elif proved:
                raise TooLargeError(
                    f"The forecast of {self.sample_name(samples[row])} leaves tied plans that are too many to "
                    "search, or that differ in continuous Vars before an integer recourse, so their worst regret is "
                    f"not known. {_ONE_PLAN} Or judge the plan that decide() makes, with value() and "
                    "optimal_value()."
                )
            else:
                unreached.append(row)
        if unreached:
            decided = self.planned(moved[unreached], samples[unreached], tie=LARGEST_USAGE)
            plans[unreached] = decided.points[:, committed]
            if not self.has_unproved_ties:
                self.has_unproved_ties = True
                warnings.warn(UNPROVED_TIES, UnprovedTies, stacklevel=1)
        return plans, tied

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.outline, self.model.committed, self.model.uncertain, self._templates.effects)

    def regret(self, forecasts: Array, observed: Array, samples: Array | None = None) -> Array:
        return self._regret(forecasts, observed, samples, strict=False, proved=False)

    def checked_regret(self, forecasts: Array, observed: Array, *, worst_tie: bool = True) -> Array:
        return self._regret(forecasts, observed, None, strict=True, proved=worst_tie)

    def smoothed_regret(
        self, forecasts: Array, observed: Array, width: float, samples: Array | None = None
    ) -> tuple[Array, Array]:
        return interpolated_regret(
            self, forecasts, observed, width, np.arange(len(self)) if samples is None else samples
        )

    def _regret(self, forecasts: Array, observed: Array, samples: Array | None, *, strict: bool, proved: bool) -> Array:
        regrets = np.full(len(forecasts), np.inf)
        for part, batch in self._rows(len(forecasts), samples):
            truth, optima = observed[part], self._optima(observed[part], batch)[1]
            plans, tied = self.worst_plans(forecasts[part], truth, batch, proved=proved)
            exist = ~np.isnan(plans[:, 0])
            settled = self.after(plans[exist], truth[exist], batch[exist])
            regrets[part][exist] = self._stage(_RECOURSE).excess(settled, optima[exist])
            for row in np.flatnonzero(np.isinf(regrets[part]) & strict):
                if not exist[row]:
                    forecast = self.domains.nearest(forecasts[part][[row]])[0]
                    raise infeasibility.no_plan(self.matrices(batch[row], forecast), self.sample_name(batch[row]))
                matrices = self.matrices(batch[row], truth[row], plans[row])
                raise infeasibility.no_recourse(matrices, self.sample_name(batch[row]), tied=tied[row])
        return regrets

    def settled_cost(
        self, forecasts: Array, observed: Array, samples: Array, *, slopes: bool = False
    ) -> tuple[Array, Array]:
        """The slopes are the committed variables' reduced costs in the recourse, taken through the plan's basis."""
        model, committed, moved = self.model, self.model.committed, self.domains.nearest(forecasts)
        costs, gradients = np.full(len(moved), np.inf), np.zeros(moved.shape)
        for part, batch in self._rows(len(moved), samples):
            towards_worse = -_PERTURBATION * self._slopes[batch] if self.has_ties else None
            plan = self.planned(moved[part], batch, tie=ROUGHLY, costs=towards_worse)
            exist, rates = np.isfinite(plan.values), np.zeros(plan.points.shape)
            recourse = self.after(plan.points[exist][:, committed], observed[part][exist], batch[exist], ROUGHLY)
            costs[part][exist] = recourse.values
            if slopes or self.has_ties:
                self._slopes[batch[exist]] = rates[np.ix_(exist, committed)] = self.rates(recourse)
            if slopes:
                gradients[part, model.linear] = self._stage(_PLAN).rates(plan, rates)[:, model.uncertain]
        # A forecast that was moved to a bound of its domain has no effect on the plan.
        return costs, np.where(forecasts == np.clip(forecasts, *self.domains.bounds), gradients, 0.0)

    def has_plan(self, forecasts: Array, samples: Array) -> Array:
        if self._templates.always_has_a_plan:
            return super().has_plan(forecasts, samples)
        each = (self.planned(forecasts[part], rows).values for part, rows in self._rows(len(forecasts), samples))
        return np.isfinite(np.concatenate([[], *each]))

    def feasibility_cut(self, sample: int, forecast: Array, scale: Array) -> tuple[Array, float] | None:
        cut = next(((normal, side) for normal, side in self._cuts if normal @ forecast > side), None)
        if cut is not None or self.model.in_rows.any():
            return cut
        model, normal = self.model, np.zeros(len(forecast))
        if (
            found := infeasibility.nearest_feasible(
                self.matrices(sample, forecast), model.uncertain, scale[model.linear]
            )
        ) is None:
            return None
        normal[model.linear] = found[0]
        # Without given data, one cut serves every sample.
        if self.given is None:
            self._cuts.append((normal, found[1]))
        return normal, found[1]

    def recourse_cut(self, sample: int, forecast: Array, observed: Array, scale: Array) -> tuple[Array, float] | None:
        committed = self.model.committed
        plan = self.planned(forecast[None], np.array([sample]), tie=ROUGHLY).points[0, committed]
        sizes = np.maximum(abs(plan), abs(self._optima(observed[None], np.array([sample]))[1][0, committed]))
        matrices = self.matrices(sample, observed, plan)
        if (
            cut := infeasibility.nearest_feasible(matrices, committed, np.where(sizes > 0, sizes, sizes.max() or 1.0))
        ) is None:
            return None

        def excess(forecasts: Array) -> Array:
            """By how much each forecast's plan passes the cut, or NaN where there is no plan."""
            found = []
            for part, rows in self._rows(len(forecasts), np.full(len(forecasts), sample)):
                moved, farthest = self.domains.nearest(forecasts[part]), np.tile(cut[0], (len(rows), 1))
                found.append(self.planned(moved, rows, tie=WORST_TIE, second=farthest).points[:, committed] @ cut[0])
            return np.concatenate(found) - cut[1]

        return infeasibility.cut_on_forecasts(excess, forecast, observed, scale)


def with_stages(decider: Decider) -> RecourseDecider:
    """``decider``, for code that has asked whether it ``has_conditions``. They are those of its two stages."""
    assert isinstance(decider, RecourseDecider)
    return decider
