"""``fit`` with the single-level GDP, for a MILP solver that the user named or a margin that they require."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pyomo.environ as pyo

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.errors import TooLargeError
from pyomo_spo.gdp import MARGIN
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.formulations.listed.dominance import Dominance
from pyomo_spo.gdp.formulations.recourse.formulation import RecourseComplementarity
from pyomo_spo.gdp.milp.relaxation import RELAXATIONS
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.gdp.refitting import without_refitting
from pyomo_spo.gdp.weights import restrict, solved_weights
from pyomo_spo.problem.reading.unwritten import left_unwritten
from pyomo_spo.solvers import Solver
from pyomo_spo.training.engine import Engine
from pyomo_spo.training.finishing import polished
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.task import Task

BEFORE_RELAXATION, BEFORE_SOLVER = 0.25, 0.7
"""The engine's share of the time before a MILP solver takes over: where the single-level model is asked for or
needed, and where only a solver is named."""

BLURRED = "The MILP solver's tolerances blur this model, so it proved nothing. Lower the largest penalties."

# With predicted right-hand sides and up to so many rows and variables in all samples, HiGHS takes over unasked: after
# these nominal seconds of the engine, and for this share of the time.
_TINY, _TINY_WORK, _TINY_SHARE = 250, 0.5, 0.6


@dataclass(frozen=True)
class Handover:
    """What the user asked of the single-level model."""

    solver: Solver
    relaxation: str | None = None
    separation: float | None = None

    @property
    def engine_share(self) -> float:
        """The engine does better than HiGHS on big-M, so by default it keeps all the time."""
        if self.relaxation is not None:
            return BEFORE_RELAXATION
        return 1.0 if self.solver.pyomo_name == "highs" else BEFORE_SOLVER

    def train(self, engine: Engine, clock: Clock, starts: list[Array]) -> Trained:
        """Run the engine, and then the solver if one was asked for and the gap is still open."""
        if self.separation is not None:
            return self._separated(engine, clock, starts)
        if self.engine_share == 1:
            return (
                self._searched_then_solved(engine, clock, starts)
                if _is_tiny(engine.task)
                else engine.train(clock, starts)
            )
        decider = engine.task.decider
        if decider.route is not None and decider.name != "table":
            return engine.train(clock, starts).noting(self._unused)
        if (forecasts := engine.task.forecasts) is not None and not forecasts.decider.has_conditions:
            return engine.train(clock, starts).noting(f"The model has integers, so {self.solver.name} was not used.")
        return self._after(engine, engine.train(clock.share(self.engine_share), starts), clock, 1.0)

    @property
    def _unused(self) -> str:
        return f"The single-level model is too large for the time or the memory, so {self.solver.name} was not used."

    def _after(self, engine: Engine, first: Trained, clock: Clock, share: float) -> Trained:
        """Give the solver a ``share`` of the time that the engine's ``first`` turn has left, unless that settled it."""
        if first.interrupted or closes(first.regret, first.restricted_bound, engine.settings.gap):
            return first
        try:
            solved = self._single_level(engine, first, [first.weights], clock if share == 1 else clock.share(share))
        except KeyboardInterrupt:
            return replace(first, interrupted=True)
        except (OutOfTime, TooLargeError):
            return engine.train(clock).noting(self._unused)
        # The engine centres what the solver found, and has any time that the solver has left without settling it.
        unsettled = solved.failure or (
            share < 1 and not closes(solved.regret, solved.restricted_bound, engine.settings.gap)
        )
        best = engine.train(clock if unsettled and not solved.interrupted else Clock(0.05), [solved.weights])
        # Where nobody asked for the solver, its failure is no error.
        failure = solved.failure if share == 1 else ""
        best = replace(best, interrupted=solved.interrupted or best.interrupted, failure=failure, solver=solved.solver)
        best = best if solved.note in best.note else best.noting(solved.note)
        return best.at_least(solved.bound, min(solved.restricted_bound, best.regret))

    def _searched_then_solved(self, engine: Engine, clock: Clock, starts: list[Array]) -> Trained:
        """For a tiny task with predicted right-hand sides, where the search is local and a MILP solver is quick."""
        settings, engine.settings = engine.settings, replace(engine.settings, work=_TINY_WORK)
        first = engine.train(clock.share(BEFORE_RELAXATION), starts)
        engine.settings = settings
        return self._after(engine, first, clock, _TINY_SHARE)

    def _separated(self, engine: Engine, clock: Clock, starts: list[Array]) -> Trained:
        # The engine's regrets ignore the separation, so they are kept out of the history.
        engine = Engine(engine.task, engine.settings)
        plain = engine.train(Clock(0.0), starts)
        if (signed := polished(engine.task, plain.weights, fitted=True)) is not plain.weights:
            plain = replace(plain, weights=signed, regret=engine.task.regret_in_time(signed))
        best = engine.train(clock.share(BEFORE_RELAXATION / 2))
        try:
            return self._single_level(engine, best, [plain.weights, best.weights], clock)
        except KeyboardInterrupt:
            return replace(plain, interrupted=True)
        except OutOfTime:
            return plain.noting("The time was too short to build the model that min_separation needs.")

    @without_refitting()
    def _single_level(self, engine: Engine, earlier: Trained, starts: list[Array], clock: Clock) -> Trained:
        """Solve the GDP, with conflict cuts where it has any. Without a solution, the weights are the first start's."""
        task, relaxation = engine.task, self.relaxation or "bigm"
        model = _model(task, self.separation or MARGIN, clock.share(1 / RELAXATIONS[relaxation]))
        model.spo._formulation.strengthen(model.spo, task, earlier.weights, clock.share(0.1))
        work = SingleLevel(model, self.solver, relaxation, engine.settings.gap, clock)
        for weights in starts:
            work.offer([weights], strictly=self.separation is not None)
        outcome, weights = work.solve(0.9, tighten=self.separation is None), starts[0]
        if work.best is not None:
            work.load(work.best)
            weights = polished(task, task.region.repair(solved_weights(model.spo)))
        regret, failure = (
            task.regret_in_time(weights),
            outcome.message if outcome.stop in ("error", "infeasible") else "",
        )
        # A predictor outside the box or within the margin may beat the solver's bound, which does not cover it.
        restricted = min(outcome.bound * model.spo._formulation.regret_unit, regret)
        if self.separation is not None and outcome.stop != "optimal":
            # The solver's bound counts a narrow call as wrong, and says nothing of a regret that does not.
            restricted = 0.0
        if task.forecasts is not None and not model.spo._formulation.proof_holds:
            restricted, failure = 0.0, BLURRED
        solver = self.solver.name if work.ran else None
        solved = Trained(weights, regret, interrupted=outcome.stop == "interrupted", failure=failure, solver=solver)
        return solved.at_least(earlier.bound, restricted)


def _is_tiny(task: Task) -> bool:
    if task.forecasts is None or not (decider := task.forecasts.decider).has_conditions:
        return False
    return len(task.samples) * (len(decider.model.joint.rows) + len(decider.variables)) <= _TINY


@left_unwritten()
def _model(task: Task, margin: float, clock: Clock) -> pyo.ConcreteModel:
    """A model with the block ``spo`` for ``task``, and its region as bounds and rows."""
    model = pyo.ConcreteModel()
    model.spo = build_block((Dominance if task.forecasts is None else RecourseComplementarity)(task, margin))
    model.spo._write(clock)
    restrict(model.spo, task.region, "region")
    return model
