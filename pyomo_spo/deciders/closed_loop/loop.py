"""The closed loop: plan, settle, and hand the settled state to the next sample."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pyomo_spo.data.tables import Array, Table
from pyomo_spo.deciders.closed_loop.chain import Chain
from pyomo_spo.deciders.closed_loop.programs import LoopPrograms
from pyomo_spo.deciders.recourse.decider import RecourseDecider
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.deciders.recourse.templates import Templates
from pyomo_spo.kernels.layouts import LARGEST_USAGE, ROUGHLY


class Trajectory(NamedTuple):
    """N samples in order. One without a plan or a recourse has NaN and an infinite cost, and keeps its state."""

    plans: Array
    settled: Array
    """(N, variables) each."""
    states: Array
    """(N + 1, k) before each sample, and after the last."""
    costs: Array
    """(N,) as they are realised."""


class ClosedLoop:
    """N samples with their ``given`` values (N, entries) beside the states, which begin at ``first`` (k,).

    ``ends`` are the ``end_numbers`` of an end value, or None. Messages name a sample by its ``positions`` in ``index``.
    """

    def __init__(self, programs: LoopPrograms, given: Array, first: Array, positions: Array, index: Any) -> None:
        self.programs, self.given, self.first, self.positions, self._index = programs, given, first, positions, index
        self._chain = cache(self._new_chain)
        model, count = programs.with_end_value(0), len(first)
        # Where all is committed and only costs are predicted, settling changes nothing.
        has_sides = model.in_rows.any() or (model.linear >= count).any()
        self._settles = has_sides or bool(model.penalties) or len(model.committed) < programs.width

    def __len__(self) -> int:
        return len(self.given)

    def take(self, rows: Array, first: Array | None = None) -> ClosedLoop:
        """The run over the samples ``rows``, from the same ``first`` state or another."""
        first = self.first if first is None else first
        return ClosedLoop(self.programs, self.given[rows], first, self.positions[rows], self._index)

    @property
    def pass_work(self) -> float:
        """The work units of one run."""
        return len(self) * self.decider(None).solve_work * (1.5 if self._settles else 1.0)

    def _known(self, ends: Array | None) -> Array:
        return self.given if ends is None else np.hstack([ends.reshape(len(self), -1), self.given])

    def decider(self, ends: Array | None) -> RecourseDecider:
        """For the samples one by one. Its forecasts and observed values have the state first."""
        model, known = self.programs.with_end_value(0 if ends is None else ends.shape[2]), self._known(ends)
        decider = RecourseDecider(
            self.programs.level.program, model, len(self), Table(known) if known.size else None, None
        )
        decider.name_samples(self.positions, self._index)
        return decider

    def _new_chain(self, size: int) -> Chain:
        model = self.programs.with_end_value(size)
        templates, states = Templates.of(model), model.uncertain[: len(self.first)]
        onward, fixed = np.c_[self.programs.next_states, states], np.r_[states, model.committed]
        if self._settles:
            return Chain([templates.plan, templates.recourse], [np.c_[fixed, fixed], onward], states)
        return Chain([templates.plan], [onward], states)

    def run(self, forecasts: Array, observed: Array, ends: Array | None = None, *, roughly: bool = False) -> Trajectory:
        """Plan on ``forecasts`` (N, d). A search does that ``roughly``, and takes any of the tied decisions."""
        decider, first = self.decider(ends), np.tile(self.first, (len(self), 1))
        model, known, tie = decider.model, self._known(ends), ROUGHLY if roughly else LARGEST_USAGE
        templates, states = Templates.of(model), model.uncertain[: len(self.first)]
        values = [model.domains.nearest(np.hstack([first, forecasts])), np.hstack([first, observed])]
        numbers = [templates.plan.numbers(np.hstack([known, values[0]]))]
        if self._settles:
            numbers.append(
                templates.recourse.numbers(np.hstack([known, values[1], np.zeros((len(self), len(model.committed)))]))
            )

        def alone(sample: int, stage: int, fixed: Array) -> Array:
            rows, seen = np.array([sample]), np.r_[fixed[states], values[stage][sample, len(states) :]][None]
            solved = (
                decider.after(fixed[None, model.committed], seen, rows, tie)
                if stage
                else decider.planned(seen, rows, tie=tie)
            )
            return solved.points[0]

        points = self._chain(0 if ends is None else ends.shape[2]).solve(numbers, tie, alone)
        return self._trajectory(decider, points[:, 0], points[:, -1], observed)

    def costs_from(self, states: Array, forecasts: Array, observed: Array, ends: Array | None) -> Array:
        """For a search: the (N,) realised cost and end value of each sample alone, from its own ``states``, or NaN."""
        decider, everyone, values = self.decider(ends), np.arange(len(self)), np.hstack([states, observed])
        points = decider.planned(decider.domains.nearest(np.hstack([states, forecasts])), everyone, tie=ROUGHLY).points
        if self._settles:
            rows = np.flatnonzero(~np.isnan(points[:, 0]))
            points[rows] = decider.after(points[rows][:, decider.committed], values[rows], rows, ROUGHLY).points
        costs = self.realised_costs(decider, points, values)
        if ends is None:
            return costs
        prices = ends[..., (ends.shape[2] - 1) // 2 :].reshape(len(self), -1)
        return costs + (points[:, self.programs.next_states[-1] + 1 :][:, : prices.shape[1]] * prices).sum(axis=1)

    def follow(self, plan_of: Callable[[int, Array], Array], observed: Array, ends: Array | None = None) -> Trajectory:
        """Settle the plans that ``plan_of`` makes from a sample and its state. A plan of NaN is none."""
        decider, state = self.decider(ends), self.first
        plans, points = np.empty((len(self), self.programs.width)), np.empty((len(self), len(decider.outline.known)))
        for n in range(len(self)):
            plans[n] = plan_of(n, state)
            points[n] = decider.take(np.array([n])).recourse(plans[[n]], np.r_[state, observed[n]][None])[0][0]
            state = state if np.isnan(points[n, 0]) else points[n, self.programs.next_states]
        return self._trajectory(decider, plans, points, observed)

    def _trajectory(self, decider: RecourseDecider, plans: Array, points: Array, observed: Array) -> Trajectory:
        width, solved = self.programs.width, ~np.isnan(points[:, 0])
        latest = np.maximum.accumulate(np.r_[0, solved * np.arange(1, len(self) + 1)])
        states = np.vstack([self.first, points[:, self.programs.next_states]])[latest] + 0.0
        costs = self.realised_costs(decider, points, np.hstack([states[:-1], observed]))
        return Trajectory(plans[:, :width] + 0.0, points[:, :width] + 0.0, states, np.where(solved, costs, np.inf))

    def prices(self, values: Array) -> tuple[Array, Array]:
        """The realised cost of a unit of each variable and the constant, for states and observed ``values``."""
        template = self.programs.prices
        fields = {name: each[None] for name, each in template.outline.fields().items()}
        fields |= template.varying(template.numbers(np.hstack([self.given, values])))
        return fields["known"], fields["known_constant"][:, 0]

    def realised_costs(self, decider: RecourseDecider, points: Array, values: Array) -> Array:
        """(N,) for the ``points`` of ``decider``, which were settled at the states and observed ``values``."""
        (prices, constant), model = self.prices(values), decider.model
        costs = (points[:, : self.programs.width] * prices).sum(axis=1) + constant
        return costs + points[:, model.slacks] @ decider.outline.known[model.slacks]

    def failure(self, run: Trajectory, sample: int, forecast: Array | None, observed: Array) -> Unsolvable:
        """Why that ``sample`` of the ``run`` has no plan on its ``forecast``, or no recourse."""
        decider, state = self.decider(None).take(np.array([sample])), run.states[sample]
        plan = run.plans[sample] if forecast is None or not np.isnan(run.plans[sample, 0]) else None
        error = decider.failure(0, plan, None if forecast is None else np.r_[state, forecast], np.r_[state, observed])
        carried = ", ".join(f"{name} = {value:g}" for name, value in zip(self.programs.states[:6], state, strict=False))
        return Unsolvable(f"{error} It began at the state {carried}." if carried else str(error))

    def checked_run(self, forecasts: Array, observed: Array, ends: Array | None) -> Trajectory:
        """As ``run``, but the first sample that fails is refused."""
        run = self.run(forecasts, observed, ends)
        for sample in np.flatnonzero(np.isinf(run.costs)).tolist():
            raise self.failure(run, sample, forecasts[sample], observed[sample])
        return run
