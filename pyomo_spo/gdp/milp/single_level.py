"""Solve a relaxed single-level model, and keep the best solution that survives recomputation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.gdp import Disjunct

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import SolutionError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.block import checked_weights, training_blocks
from pyomo_spo.gdp.decisions import are_met_as_decided, is_constrained
from pyomo_spo.gdp.milp.relaxation import relax, relax_user_disjunctions
from pyomo_spo.gdp.milp.units import units_of
from pyomo_spo.gdp.weights import position_of, refit_box, solved_weights, update_link, weight_vars
from pyomo_spo.lp.solvers import Outcome, Solver
from pyomo_spo.lp.solvers.reading import active_objective
from pyomo_spo.training.result import closes

# No normalised row falls this low on the box, so with this margin no disjunct restricts the point.
_SLACK_MARGIN = -2.0
# Objectives that differ by less than this share are the same.
_SAME = 1e-9
# What a solver's tolerances can gain in the objective, as a share of it; a clean solution may give that back.
_LEAKED = 1e-5
# Shares of the time that is left: for trying starts, for the bound without the box, and for the search.
_OFFERING_SHARE, _UNRESTRICTED_SHARE, _SEARCH_SHARE = 0.1, 0.1, 0.95
# Rows on decisions leave more to check after a search.
_CHECKED_SHARE = 0.8
# A solution is moved this share of the margin off its ties.
_OFF_TIES = 0.1
# How often a box in which the model is infeasible is widened, and by what factor where the decisions grow with it.
_WIDENINGS, _GROWTH = 2, 30.0
_BY_A_TIE = "The solver's solution meets the rows on its decisions only through a tie."


@contextmanager
def _fixed(pairs: Iterable[tuple[Any, float]]) -> Iterator[None]:
    free = [(variable, value) for variable, value in pairs if not variable.fixed]
    try:
        for variable, value in free:
            variable.fix(value, skip_validation=True)
        yield
    finally:
        for variable, _ in free:
            variable.unfix()


@contextmanager
def _set(params: Sequence[Any], values: Sequence[float]) -> Iterator[None]:
    before = [param.value for param in params]
    try:
        for param, value in zip(params, values, strict=True):
            param.set_value(value)
        yield
    finally:
        for param, value in zip(params, before, strict=True):
            param.set_value(value)


def _overcharges(block: Any) -> bool:
    formulation = block.record.formulation
    return bool(formulation.claimed_regret(block)[0] > formulation.regret(solved_weights(block)) * (1 + _SAME))


class SingleLevel:
    """A model that is relaxed and solved in place. Values and bounds are those of a minimisation."""

    def __init__(self, model: Any, solver: Solver, relaxation: str, gap: float, budget: Budget) -> None:
        self.model, self.solver, self.gap, self.budget = model, solver, gap, budget
        self.blocks = training_blocks(model)
        self.constrained = [block for block in self.blocks if is_constrained(block)]
        self.search_share = _CHECKED_SHARE if self.constrained else _SEARCH_SHARE
        self.objective = active_objective(model)
        self.sense = int(self.objective.sense)
        self.boxed_rows = relax_user_disjunctions(model, self.blocks, relaxation)
        self.indicators = relax(model, self.blocks, relaxation, solver)
        for block in self.blocks:
            refit_box(block)
            update_link(block)
            # Here the outcome says whether there is a solution, so the solver is spared the marker.
            block.lower_level.loading.deactivate()
            block.lower_level.loaded.value, block.record.placed = 0.0, None
        self.variables = list(model.component_data_objects(pyo.Var, descend_into=(pyo.Block, Disjunct)))
        self.best: list[float | None] | None = None
        self.value = math.inf
        self.start: list[float | None] | None = None
        self.outcome = Outcome("time_limit", None, -self.sense * math.inf, "Time ran out before the solver started.")
        self.bound = -math.inf
        """``optimise`` leaves its outcome, and a bound for every predictor, here as it goes."""
        self.ran = False
        """Whether the solver has been called."""
        self.refused: list[Any] = []
        """The binaries that were 1 in the last solution, if its predictor's own decisions broke the user's rows."""

    def values(self) -> list[float | None]:
        """The values now in the model."""
        return [variable.value for variable in self.variables]

    def load(self, values: Sequence[float | None]) -> None:
        """Put ``values``, such as ``best``, into the model."""
        for variable, value in zip(self.variables, values, strict=True):
            if not variable.fixed:
                variable.set_value(value, skip_validation=True)

    def _run(self, share: float, *, warm_start: bool = False) -> Outcome:
        if not self.budget.is_open:
            return Outcome("time_limit", None, -self.sense * math.inf, "Time ran out before the solver started.")
        self.ran = True
        outcome = self.solver.solve(
            self.model,
            time_limit=share * self.budget.left,
            gap=self.gap,
            warm_start=warm_start,
            indicators=self.indicators,
            units=units_of(self.blocks),
        )
        if outcome.stop == "interrupted":
            self.budget.cancel()
        return outcome

    def _is_true(self) -> bool:
        """Whether the loaded solution claims no less regret than its predictors have."""
        try:
            for block in self.blocks:
                checked_weights(block)
        except SolutionError:
            return False
        return True

    def _keep(self, outcome: Outcome, slack: float = _SAME) -> bool:
        """Whether the loaded solution is real. If it is no worse than the best, it becomes the best."""
        self.refused = []
        if outcome.objective is None or not self._is_true():
            return False
        if not are_met_as_decided(self.constrained):
            values = self.values()
            chosen = [y for b in self.constrained for sides in b.lower_level.sides() for y in sides if y.value > 0.5]
            outcome = self._off_ties()
            if outcome.objective is None or not (self._is_true() and are_met_as_decided(self.constrained)):
                self.load(values)
                self.refused = chosen
                return False
        assert outcome.objective is not None
        value = self.sense * outcome.objective
        if value <= self.value + slack * abs(value):
            self.value, self.best = value, self.values()
        return True

    def _complete(self, positions: Sequence[Array], share: float, *, pinned: bool = False) -> bool:
        """Take the disjuncts that hold by ``share`` of the margin at ``positions``, and solve for the rest.

        If ``pinned``, the point stays where it is and need not clear the margin.
        """
        pairs: list[tuple[Any, float]] = []
        for block, position in zip(self.blocks, positions, strict=True):
            pairs += block.record.formulation.sides_at(block, position, share)
            if pinned:
                if abs(position).max() > 1:
                    return False
                pairs += zip(block.scaled.values(), position[:-1].tolist(), strict=True)
        margins = [block.margin for block in self.blocks if pinned]
        with _fixed(pairs), _set(margins, [0.0] * len(margins)):
            outcome = self._run(0.5)
        return self._keep(outcome)

    def offer(self, weights: Sequence[Array], *, strictly: bool = False) -> bool:
        """Make a solution and a warm start out of ``weights``, one vector a block, if the user's rows allow.

        Unless ``strictly``, the solution need not clear the margin.
        """
        positions = [
            b.record.formulation.frame.outermost(w, b.radius.value) for b, w in zip(self.blocks, weights, strict=True)
        ]
        if not self._complete(positions, 0.0):
            if not strictly:
                self._complete(positions, 0.0, pinned=True)
            nowhere = [np.r_[0 * position[:-1], position[-1]] for position in positions]
            if not (self._complete(positions, 1.0) or self._complete(nowhere, 1.0)):
                return False
        self.start = self.best if strictly else self.values()
        return True

    def solve(self, share: float, *, tighten: bool = True) -> Outcome:
        """Run the solver for ``share`` of the time left. A solution that fails its check is an error.

        With ``tighten``, a solution is charged its true regret even where it does not clear the margin.
        """
        if self.start is not None:
            self.load(self.start)
        outcome = self._run(share, warm_start=self.start is not None)
        if outcome.objective is None:
            return outcome
        sound, refused = self._keep(outcome), self.refused
        if not sound or (tighten and any(map(_overcharges, self.blocks))):
            self._complete(list(map(position_of, self.blocks)), 0.0, pinned=True)
        if sound or closes(self.value, min(self.value, self.sense * outcome.objective), _LEAKED):
            return outcome
        self.refused = refused
        cause = _BY_A_TIE if refused else "The solver's solution failed recomputation."
        return Outcome("error", None, -self.sense * math.inf, cause)

    def clean(self) -> None:
        """Solve again with the integers fixed, so that a weight which the user's binary switches off is exactly 0."""
        ours = ComponentSet(y for block in self.blocks for sides in block.lower_level.sides() for y in sides)
        # Fixing a weight would resize the box.
        weights = ComponentSet(weight for block in self.blocks for weight in weight_vars(block))
        integers = [v for v in self.variables if v.is_integer() and v not in weights]
        if self.best is None or not self.budget.left or all(v in ours for v in integers):
            return
        self.load(self.best)
        with _fixed((v, v.value) for v in integers if v.value is not None):
            self._keep(self._run(0.5), _LEAKED)

    def _off_ties(self) -> Outcome:
        """Move the loaded solution off its ties with its decisions kept, so that ``decision`` is what is decided."""
        blocks = [block for block in self.blocks if block.record.formulation.decisions is not None]
        sides = [pair for block in blocks for pair in block.record.formulation.sides_off_ties(block)]
        margins = [block.record.formulation.frame.margin * _OFF_TIES for block in blocks]
        with _fixed(sides), _set([block.tie_margin for block in blocks], margins):
            return self._run(0.5)

    def break_ties(self) -> None:
        """Move the best solution off its ties where that costs nothing."""
        if self.best is not None and any(block.record.formulation.decisions is not None for block in self.blocks):
            self.load(self.best)
            self._keep(self._off_ties())

    def _solve_without_ties(self) -> Outcome:
        """Solve again and again, until a solution meets the rows on its decisions without the help of a tie."""
        margins = [block.record.formulation.frame.margin for block in self.constrained]
        refused = self.blocks[0].lower_level.refused = pyo.ConstraintList()
        with _set([block.tie_margin for block in self.constrained], margins):
            while (outcome := self.solve(self.search_share)).message == _BY_A_TIE and self.budget.is_open:
                refused.add(sum(self.refused) <= len(self.refused) - 1)
        refused.deactivate()
        return replace(outcome, stop="time_limit") if outcome.message == _BY_A_TIE else outcome

    def solve_unrestricted(self, share: float) -> Outcome:
        """Solve without the box and the rows that rest on it, which bounds the objective for every predictor."""
        margins = [param for block in self.blocks for param in (block.margin, block.tie_margin)]
        with ExitStack() as stack:
            stack.enter_context(_set(margins, [_SLACK_MARGIN] * len(margins)))
            stack.enter_context(_set([block.reach for block in self.blocks], [math.inf] * len(self.blocks)))
            links = [row for block in self.blocks for row in block.lower_level.link.values() if row.active]
            boxed = [rows for block in self.blocks for rows in block.record.formulation.resting_on_the_box(block)]
            for rows in (*links, *boxed, *self.boxed_rows):
                rows.deactivate()
                stack.callback(rows.activate)
            return self._run(share)

    def optimise(self, starts: Iterable[Sequence[Array]], bound: float) -> None:
        """Solve from the first of ``starts`` that is allowed. ``bound`` is known to hold for every predictor."""
        offering = self.budget.share(_OFFERING_SHARE)
        for weights in starts:
            if not offering.is_open or self.offer(weights):
                break
        free = self.solve_unrestricted(_UNRESTRICTED_SHARE)
        if free.stop == "infeasible" and self.best is None:
            self.outcome, self.bound = free, math.inf
            return
        self.bound = bound if free.stop == "infeasible" else max(bound, self.sense * free.bound)
        values = self.values()
        if self.best is not None and closes(self.value, min(self.bound, self.value), self.gap):
            self.outcome = replace(free, stop="optimal", bound=self.sense * self.bound)
        else:
            self.outcome = self.solve(self.search_share)
        for _ in range(_WIDENINGS):
            if self.outcome.stop == "infeasible" and free.objective is not None and self.best is None:
                # The user's rows may ask for weights outside the box that the data suggested.
                self.load(values)
                self.outcome = self.solve(self.search_share) if self.widen_boxes() else self.outcome
        if self.outcome.message == _BY_A_TIE:
            self.outcome = self._solve_without_ties()
        self.clean()
        self.break_ties()

    def widen_boxes(self) -> bool:
        """Grow each box to hold the weights now in the model; say whether any grew."""
        before = [block.radius.value for block in self.blocks]
        for block in self.blocks:
            block.record.box.holding = np.array([weight.value or 0.0 for weight in weight_vars(block)])
            if block in self.constrained and block.record.formulation.usual_decisions is not None:
                block.record.box.narrowest = _GROWTH * block.radius.value
            refit_box(block)
        return before != [block.radius.value for block in self.blocks]
