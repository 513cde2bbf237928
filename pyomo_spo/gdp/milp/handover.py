"""When a MILP solver gets a turn, in ``spo.fit`` and in ``spo.solve``; and that turn as a method of ``spo.fit``."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp import MARGIN
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.formulations.base import TOO_LARGE
from pyomo_spo.gdp.formulations.choice import preferred
from pyomo_spo.gdp.hooks import without_hooks
from pyomo_spo.gdp.milp.relaxation import RELAXATIONS
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.gdp.weights import restrict, solved_weights
from pyomo_spo.lp.solvers import Solver
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Method
from pyomo_spo.training.polishing import polished
from pyomo_spo.training.scheduler import Methods, Training, train
from pyomo_spo.training.task import Task
from pyomo_spo.training.turns import Turn

BEFORE_RELAXATION, BEFORE_SOLVER = 0.25, 0.7
"""The search's share of the time before a MILP solver takes over: where the single-level model is asked for or
needed, and where only a solver is named."""

BLURRED = "The MILP solver's tolerances blur this model, so it proved nothing. Lower the largest penalties."

# Where only optimality conditions can prove anything, and all samples have up to so many rows and variables, HiGHS
# takes over unasked: after this work of the search, and for this share of the time.
_TINY, _TINY_WORK, _TINY_SHARE = 250, 0.5, 0.6
# The single-level model is not begun with less than this share of the time that ``RELAXATIONS`` allows for it.
_LEAST_HANDOVER = 0.75
# Where the search only finds a start, it gets at most this many times what handing over the model takes.
_STARTING = 3.0


@dataclass(frozen=True)
class Handover:
    """What the user asked of the single-level model."""

    solver: Solver
    relaxation: str | None = None
    separation: float | None = None

    @property
    def is_asked_for(self) -> bool:
        """Whether the user named a relaxation, or a solver other than HiGHS."""
        return self.relaxation is not None or self.solver.pyomo_name != "highs"

    @property
    def search_share(self) -> float:
        """The built-in search does better than HiGHS on big-M, so by default it keeps all the time."""
        if self.relaxation is not None:
            return BEFORE_RELAXATION
        return BEFORE_SOLVER if self.is_asked_for else 1.0

    def seconds_needed(self, blocks: list[Any]) -> float:
        """The least time in which the training ``blocks`` of a model are worth relaxing and handing over."""
        if not all(block.record.formulation.has_rows for block in blocks):
            return math.inf
        writing = sum(block.record.build_seconds for block in blocks)
        return float(_LEAST_HANDOVER * RELAXATIONS[self.relaxation or "bigm"] * writing)

    def search_limits(self, blocks: list[Any], left: float, *, is_required: bool) -> tuple[float, float] | None:
        """For ``spo.solve``: the share of the time, and the most seconds, for each search before the solver's turn.

        None if no time is kept for the solver. It ``is_required`` where the model has what no search can prove.
        """
        needed, share, most = self.seconds_needed(blocks), self.search_share, math.inf
        if any(block.record.formulation.is_the_only_proof for block in blocks):
            share, most = BEFORE_RELAXATION, max(_STARTING * needed, 0.5)
        if not is_required:
            return (share, most) if (1 - share) * left > needed else None
        # Up to three searches share what the solver can spare.
        return (BEFORE_RELAXATION, min((left - needed) / 3, most)) if 0.8 * left > needed else None

    def methods(self, task: Task) -> Methods:
        """For ``spo.fit``: exact training, with the solver's turn if it gets one. The search centres its result."""
        least_squares, minibatch, search = exact_methods()
        if self.separation is not None:
            return least_squares, SeparatingSolver(self)
        if not self.is_asked_for and _is_tiny(task):
            first = Turn(search, BEFORE_RELAXATION, _TINY_WORK)
            return least_squares, minibatch, first, Turn(MilpSolver(self, is_asked=False), _TINY_SHARE), search
        if not self.is_asked_for:
            return least_squares, minibatch, search
        if _obstacle(task):
            return least_squares, minibatch, search, MilpSolver(self)
        return least_squares, minibatch, Turn(search, self.search_share), MilpSolver(self), search


def _is_tiny(task: Task) -> bool:
    decider = task.decider
    return (
        decider.has_conditions and len(task.samples) * (decider.outline.rows.shape[0] + len(decider.variables)) <= _TINY
    )


def _obstacle(task: Task) -> str:
    """Why no single-level model is worth trying, if that can be seen at a glance."""
    kinds = preferred(task)
    return kinds[0].obstacle(task) if kinds else task.decider.why_no_conditions


def _model(task: Task, margin: float, budget: Budget) -> pyo.ConcreteModel:
    """A model with the block ``spo`` for ``task``, and its region as bounds and rows."""
    model = pyo.ConcreteModel()
    model.spo = build_block(preferred(task)[0](task, margin), budget)
    restrict(model.spo, task.region, "region")
    return model


class MilpSolver(Method):
    """Solves the GDP from the best candidate, with conflict cuts where it has any.

    Unless it ``is_asked`` for by the user, its failure is no error.
    """

    is_exact = True

    def __init__(self, handover: Handover, *, is_asked: bool = True) -> None:
        self._handover, self._is_asked = handover, is_asked
        self._found: Array | None = None

    def step(self, training: Training, budget: Budget) -> None:
        if not _obstacle(training.task) and training.has_quick_passes:
            with suppress(TooLargeError):
                self._solve(training, [training.best.weights], budget)

    @without_hooks()
    def _solve(self, training: Training, starts: list[Array], budget: Budget) -> None:
        """The last of ``starts`` steers the cuts."""
        task, solver, separation = training.task, self._handover.solver, self._handover.separation
        relaxation = self._handover.relaxation or "bigm"
        model = _model(task, separation or MARGIN, budget.share(1 / RELAXATIONS[relaxation]))
        formulation = model.spo.record.formulation
        formulation.strengthen(model.spo, task, starts[-1], budget.share(0.1))
        milp = SingleLevel(model, solver, relaxation, training.settings.gap, budget)
        for weights in starts:
            milp.offer([weights], strictly=separation is not None)
        outcome = milp.solve(0.9, tighten=separation is None)
        if milp.best is not None:
            milp.load(milp.best)
            self._found = task.region.repair(solved_weights(model.spo))
        training.solver = solver.name if milp.ran else None
        training.was_cut_short = outcome.stop == "time_limit"
        failure = outcome.message if outcome.stop in ("error", "infeasible") else ""
        if not formulation.proof_holds:
            failure = BLURRED
        elif separation is None or outcome.stop == "optimal":
            # Short of its optimum, a bound that counts a narrow call as wrong says nothing of the regret.
            training.solver_bound = max(training.solver_bound, outcome.bound * formulation.regret_unit)
        if failure and self._is_asked:
            training.has_failed = True
            training.notes.append(failure)

    def finish(self, training: Training, budget: Budget) -> None:
        obstacle, was_unused = _obstacle(training.task), self._is_asked and training.solver is None
        if self._found is not None:
            training.offer(polished(training.task, self._found))
        elif was_unused and not budget.is_cancelled and (obstacle or not training.is_settled):
            training.notes.append(f"{obstacle or TOO_LARGE}, so {self._handover.solver.name} was not used.")


class SeparatingSolver(MilpSolver):
    """For ``min_separation``: the solver's predictor stands, though one that misses the margin may have less regret."""

    def is_needed(self, training: Training, budget: Budget) -> bool:
        return budget.is_open

    def step(self, training: Training, budget: Budget) -> None:
        # The search ignores the separation, so its regrets are kept out of the history.
        task, start = training.task, training.best.weights
        searched = train(
            task, exact_methods(), budget.share(BEFORE_RELAXATION / 2), settings=training.settings, starts=[start]
        )
        training.prove(searched.bound, searched.bound)
        training.obstacle = searched.obstacle
        if budget.is_open:
            self._solve(training, [polished(task, start, fitted=True), searched.weights], budget)

    def finish(self, training: Training, budget: Budget) -> None:
        if self._found is not None:
            training.adopt(polished(training.task, self._found))
            return
        training.adopt(polished(training.task, training.best.weights, fitted=True))
        if training.solver is None and not budget.is_cancelled:
            training.notes.append("The time was too short to build the model that min_separation needs.")
