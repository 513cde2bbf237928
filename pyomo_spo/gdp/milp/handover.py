"""A MILP solver on the single-level model as a method: for a solver that the user named, or a margin they require."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp import MARGIN
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.formulations.listed.dominance import Dominance
from pyomo_spo.gdp.formulations.recourse.formulation import RecourseComplementarity
from pyomo_spo.gdp.milp.relaxation import RELAXATIONS
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.gdp.refitting import without_refitting
from pyomo_spo.gdp.weights import restrict, solved_weights
from pyomo_spo.lp.solvers import Solver
from pyomo_spo.model.unwritten import left_unwritten
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Method, Turn
from pyomo_spo.training.polishing import polished
from pyomo_spo.training.scheduler import Methods, Training, train
from pyomo_spo.training.task import Task

BEFORE_RELAXATION, BEFORE_SOLVER = 0.25, 0.7
"""The search's share of the time before a MILP solver takes over: where the single-level model is asked for or
needed, and where only a solver is named."""

BLURRED = "The MILP solver's tolerances blur this model, so it proved nothing. Lower the largest penalties."

# Where only optimality conditions can prove anything, and all samples have up to so many rows and variables, HiGHS
# takes over unasked: after this work of the search, and for this share of the time.
_TINY, _TINY_WORK, _TINY_SHARE = 250, 0.5, 0.6


@dataclass(frozen=True)
class Handover:
    """What the user asked of the single-level model."""

    solver: Solver
    relaxation: str | None = None
    separation: float | None = None

    @property
    def search_share(self) -> float:
        """The built-in search does better than HiGHS on big-M, so by default it keeps all the time."""
        if self.relaxation is not None:
            return BEFORE_RELAXATION
        return 1.0 if self.solver.pyomo_name == "highs" else BEFORE_SOLVER

    def methods(self, task: Task) -> Methods:
        """Exact training, with the solver's turn if it gets one. The search then centres what the solver has found."""
        least_squares, minibatch, search = exact_methods()
        if self.separation is not None:
            return least_squares, SeparatingSolver(self)
        if self.search_share == 1 and _is_tiny(task):
            first = Turn(search, BEFORE_RELAXATION, _TINY_WORK)
            return least_squares, minibatch, first, Turn(MilpSolver(self, is_asked=False), _TINY_SHARE), search
        if self.search_share == 1:
            return least_squares, minibatch, search
        if not _has_rows(task):
            return least_squares, minibatch, search, MilpSolver(self)
        return least_squares, minibatch, Turn(search, self.search_share), MilpSolver(self), search


def _is_tiny(task: Task) -> bool:
    decider = task.decider
    return (
        decider.has_conditions and len(task.samples) * (decider.outline.rows.shape[0] + len(decider.variables)) <= _TINY
    )


def _has_rows(task: Task) -> bool:
    """Whether a single-level model may be small enough to write."""
    if not task.is_linear_in_costs:
        return task.decider.has_conditions
    return task.linear_decider.route is None or task.decider.name == "table"


@left_unwritten()
def _model(task: Task, margin: float, budget: Budget) -> pyo.ConcreteModel:
    """A model with the block ``spo`` for ``task``, and its region as bounds and rows."""
    model = pyo.ConcreteModel()
    model.spo = build_block((Dominance if task.is_linear_in_costs else RecourseComplementarity)(task, margin))
    model.spo._write(budget)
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
        if _has_rows(training.task) and training.has_quick_passes:
            with suppress(TooLargeError):
                self._solve(training, [training.best.weights], budget)

    @without_refitting()
    def _solve(self, training: Training, starts: list[Array], budget: Budget) -> None:
        """The last of ``starts`` steers the cuts."""
        task, solver, separation = training.task, self._handover.solver, self._handover.separation
        relaxation = self._handover.relaxation or "bigm"
        model = _model(task, separation or MARGIN, budget.share(1 / RELAXATIONS[relaxation]))
        formulation = model.spo._formulation
        formulation.strengthen(model.spo, task, starts[-1], budget.share(0.1))
        milp = SingleLevel(model, solver, relaxation, training.settings.gap, budget)
        for weights in starts:
            milp.offer([weights], strictly=separation is not None)
        outcome = milp.solve(0.9, tighten=separation is None)
        if milp.best is not None:
            milp.load(milp.best)
            self._found = task.region.repair(solved_weights(model.spo))
        training.solver = solver.name if milp.ran else None
        failure = outcome.message if outcome.stop in ("error", "infeasible") else ""
        if not (task.is_linear_in_costs or formulation.proof_holds):
            failure = BLURRED
        elif separation is None or outcome.stop == "optimal":
            # Short of its optimum, a bound that counts a narrow call as wrong says nothing of the regret.
            training.solver_bound = max(training.solver_bound, outcome.bound * formulation.regret_unit)
        if failure and self._is_asked:
            training.has_failed = True
            training.notes.append(failure)
        if outcome.stop == "interrupted":
            budget.cancel()

    def finish(self, training: Training, budget: Budget) -> None:
        task, name = training.task, self._handover.solver.name
        was_needless = _has_rows(task) and training.is_settled
        if self._found is not None:
            training.offer(polished(task, self._found))
        elif not (task.is_linear_in_costs or task.decider.has_conditions):
            training.notes.append(f"The model has integers, so {name} was not used.")
        elif self._is_asked and training.solver is None and not (budget.is_cancelled or was_needless):
            training.notes.append(
                f"The single-level model is too large for the time or the memory, so {name} was not used."
            )


class SeparatingSolver(MilpSolver):
    """For ``min_separation``: the solver's predictor stands, though one that misses the margin may have less regret."""

    is_needless_once_settled = False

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
