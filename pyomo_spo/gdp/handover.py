"""``fit`` on the single-level GDP, for a MILP solver that the user named or a margin that they require."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.errors import TooLargeError
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.cuts import add_cuts
from pyomo_spo.gdp.relaxation import RELAXATIONS
from pyomo_spo.gdp.setting import MARGIN, Setting
from pyomo_spo.gdp.single_level import SingleLevel
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.problem import Problem
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.solvers import Solver
from pyomo_spo.training.calibration import calibrate
from pyomo_spo.training.engine import Settings, Trained, train
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import closes
from pyomo_spo.weights.space import clip

# The tuned path's share of the time before a MILP solver takes over: when a relaxation or a margin was asked for,
# and when only a solver was named.
_BEFORE_RELAXATION, _BEFORE_SOLVER = 0.25, 0.7
# Seconds to centre and calibrate what the solver found, even when the time is up.
_FINISHING = 0.3


@dataclass(frozen=True)
class Job:
    """One exact training problem, and how the user wants it solved."""

    problem: Problem
    bound: Decider
    samples: Samples
    settings: Settings
    solver: Solver
    relaxation: str | None
    separation: float | None
    recorder: Recorder | None

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions."""
        return self.samples.mean(self.bound.regret(self.samples.predict(weights), self.samples.observed))

    def tuned(self, clock: Clock, start: Array | None, earlier: Trained | None = None) -> Trained:
        """The tuned path. What an ``earlier`` run proved still holds."""
        trained = train(self.problem, self.samples, self.settings, clock, start, self.recorder, bound=self.bound)
        if earlier is None:
            return trained
        return replace(trained, bound=min(max(trained.bound, earlier.bound), trained.regret))


def _single_level(job: Job, earlier: Trained, starts: list[Array], clock: Clock) -> Trained:
    """Solve the dominance GDP with conflict cuts. Without a solution, the weights are the first start's."""
    relaxation, model, limits = job.relaxation or "bigm", pyo.ConcreteModel(), job.settings.limits
    setting = Setting.of(job.problem, job.samples, job.separation or MARGIN, job.bound)
    block = model.spo = build_block(setting, "dominance", clock.share(1 / RELAXATIONS[relaxation]))
    if limits is not None:
        for weight, low, high in zip(block.theta.values(), *limits, strict=True):
            weight.bounds = float(low), float(high)
    add_cuts(block, earlier.weights, clock.share(0.1))
    work = SingleLevel(model, job.solver, relaxation, job.settings.gap, clock)
    for weights in starts:
        work.offer([weights], strictly=job.separation is not None)
    outcome = work.solve(0.9, tighten=job.separation is None)
    weights = starts[0]
    if work.best is not None:
        work.load(work.best)
        span, scalable = setting.coordinates.span, not setting.has_known_terms
        weights = clip(calibrate(job.samples, span, solved_weights(block), limits, scalable=scalable), limits)
        weights = min(weights, solved_weights(block), key=job.regret)
    regret, failure = job.regret(weights), outcome.message if outcome.stop in ("error", "infeasible") else ""
    restricted = float(np.clip(outcome.bound * block._regret_unit, min(earlier.bound, regret), regret))
    if job.separation is not None and outcome.stop != "optimal":
        # The solver's bound counts a narrow call as wrong, and says nothing of a regret that does not.
        restricted = min(earlier.bound, regret)
    return Trained(weights, regret, min(earlier.bound, regret), restricted, outcome.stop == "interrupted", failure)


def _separated(job: Job, clock: Clock, start: Array | None) -> Trained:
    plain = replace(job, recorder=None).tuned(Clock(0.0), start)
    best = replace(job, recorder=None).tuned(clock.share(_BEFORE_RELAXATION / 2), start)
    try:
        return _single_level(job, best, [plain.weights, best.weights], clock)
    except KeyboardInterrupt:
        return replace(plain, interrupted=True)
    except OutOfTime:
        return replace(plain, note="The time was too short to build the model that min_separation needs.")


def train_exactly(job: Job, clock: Clock, start: Array | None) -> Trained:
    """The tuned path, and then the user's solver if they named one and the gap is still open."""
    if job.separation is not None:
        return _separated(job, clock, start)
    if job.relaxation is None and job.solver.pyomo_name == "highs":
        return job.tuned(clock, start)
    unused = f"The single-level model is too large for the time or the memory, so {job.solver.name} was not used."
    if job.bound.route is not None and job.bound.name != "table":
        return replace(job.tuned(clock, start), note=unused)
    first = job.tuned(clock.share(_BEFORE_SOLVER if job.relaxation is None else _BEFORE_RELAXATION), start)
    if first.interrupted or closes(first.regret, first.restricted_bound, job.settings.gap):
        return first
    try:
        solved = _single_level(job, first, [first.weights], clock)
    except KeyboardInterrupt:
        return replace(first, interrupted=True)
    except (OutOfTime, TooLargeError):
        return replace(job.tuned(clock, first.weights, first), note=unused)
    best = job.tuned(Clock(_FINISHING), solved.weights, first) if solved.regret < first.regret else first
    restricted = min(max(solved.restricted_bound, best.bound), best.regret)
    return replace(best, restricted_bound=restricted, interrupted=solved.interrupted, failure=solved.failure)
