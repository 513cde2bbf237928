"""The stages of ``spo.solve``: the engine within the regions, a start for what does not fit, and the MILP solver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.placement import place
from pyomo_spo.gdp.solving.cuts import add_cuts
from pyomo_spo.gdp.solving.engines import Engines
from pyomo_spo.gdp.solving.handover import BEFORE_RELAXATION, Handover
from pyomo_spo.gdp.solving.relaxation import RELAXATIONS
from pyomo_spo.gdp.solving.single_level import SingleLevel
from pyomo_spo.gdp.solving.upper_level import Copy, Solution, UpperLevel
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.training.engine import Settings
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import BlockResult, SolveResult, closes, predictors_covered

# Loading a solution takes about this share of the time that building the blocks took.
_LOADING = 0.1
# A MILP solver looks at the clock only between steps, and can pass its deadline by about this multiple of it.
_OVERRUN = 1.0
# The single-level model is not begun with less than this share of the time that ``RELAXATIONS`` allows for it.
_LEAST_HANDOVER = 0.75


class Stages:
    """Keeps the best solution and the bounds, which are those of a minimisation. Raises EmptyRegion."""

    def __init__(self, upper: UpperLevel, settings: Settings, handover: Handover, recorder: Recorder) -> None:
        self.upper, self.handover, self.recorder, self.gap = upper, handover, recorder, settings.gap
        factors = np.maximum(upper.factors, 0.0)
        self.shares = factors / factors.sum() if factors.any() else np.full(len(factors), 1 / len(factors))
        self.settings = settings
        self.engines = Engines(upper.blocks, upper.groups, self.shares, self.settings)
        self.best: Solution | None = None
        self.bound = self.restricted = -math.inf
        self.stop, self.message, self.ran = "time_limit", "", False
        self.build_seconds = sum(block._build.seconds for block in upper.blocks)

    @property
    def value(self) -> float:
        """The best solution's."""
        return math.inf if self.best is None else self.best.value

    def _regrets(self) -> Array:
        """Each block's recomputed regret in the best solution, or zeros without one."""
        if self.best is None:
            return np.zeros(len(self.shares))
        return np.array([b._cases.regret(own) for b, own in zip(self.upper.blocks, self.best.weights, strict=True)])

    def _closed(self, bound: float) -> bool:
        return bound == math.inf or (self.best is not None and closes(self.value, min(bound, self.value), self.gap))

    @property
    def _over(self) -> bool:
        return self.engines.interrupted or self.stop != "time_limit" or self._closed(max(self.bound, self.restricted))

    def solve(self, starts: list[Array | None], whole: Clock) -> SolveResult:
        """Go through the stages until the gap closes, and load the best solution."""
        upper, engines, watch = self.upper, self.engines, Clock()
        try:
            self._take_stock(whole.share(0.3))
            # Taking stock and loading come once more at the end.
            clock = Clock(whole.limit - 1.5 * watch.elapsed - _LOADING * self.build_seconds, whole.start)
            if not upper.misfits and self.value < (1 - 1e-9) * upper.factors @ self._regrets():
                # A negative term makes the objective smaller than the regret, and so its gap larger.
                engines.close_fully()
            if any(start is not None for start in starts):
                weights = [
                    own if start is None else start for own, start in zip(engines.split()[0], starts, strict=True)
                ]
                self._consider(weights, clock)
                engines.offer(weights)
            if upper.misfits:
                milp = self._affordable(clock.share(0.8))
                self._train(self._turn_before_milp(clock) if milp else clock.share(BEFORE_RELAXATION), whole)
                if not self._over:
                    self._train_in_a_branch(self._turn_before_milp(clock) if milp else clock.share(0.7))
            else:
                share = self.handover.engine_share
                self._train(clock.share(share if self._affordable(clock.share(1 - share)) else 1.0), whole)
            if not self._over:
                self._hand_over(clock)
            if engines.open() and clock.left and self.stop in ("time_limit", "error") and not self._closed(self.bound):
                self._train(clock, whole)
        except KeyboardInterrupt:
            self.stop = "interrupted"
        return self._result(whole)

    def _consider(self, weights: list[Array], clock: Clock, auxiliary: Sequence[Array] = ()) -> None:
        found = self.upper.complete(weights, clock.share(0.3), () if self.upper.misfits else auxiliary)
        # Of equal solutions the later is kept, which is the engine's centred and calibrated one.
        if found is not None and (found.value <= self.value or closes(found.value, self.value, 0.0)):
            self.best = found

    def _take_stock(self, clock: Clock) -> None:
        """Turn the engines' weights into a solution, and their bounds into bounds on the objective."""
        upper, engines = self.upper, self.engines
        weights, auxiliary = engines.split()
        self._consider(weights, clock, auxiliary)
        bounds = np.array([(own.bound, own.restricted_bound) for own in engines.trained])
        if upper.only_regret:
            bound, restricted = (upper.constant + upper.factors.sum() * engines.totals @ bounds).tolist()
            self.bound, self.restricted = max(self.bound, bound), max(self.restricted, restricted)
        if not upper.only_regret or self.best is None:
            # A model that is not linear is refused by the MILP solver, if the engine cannot settle it.
            with suppress(InputError):
                self.bound = max(self.bound, upper.bound(engines.within, bounds[:, 0].tolist(), clock.share(0.3)))

    def _train(self, clock: Clock, whole: Clock) -> None:
        if self.bound < math.inf:
            self.engines.train(clock, self.recorder)
            self._take_stock(whole)

    def _train_in_a_branch(self, clock: Clock) -> None:
        """Look for a solution where the user's integer variables are fixed near the engine's weights."""
        with suppress(InputError):
            if (branch := self.upper.branch_near(self.engines.split()[0], clock.share(0.3))) is None:
                return
            self._consider(branch[1], clock)
            engines = Engines(self.upper.blocks, branch[0], self.shares, self.settings)
            engines.train(clock)
            self._consider(engines.split()[0], clock)
            self.stop = "interrupted" if engines.interrupted else self.stop

    def _needed(self) -> float:
        """The seconds that it takes to relax the single-level model and to hand it to a solver."""
        return _LEAST_HANDOVER * RELAXATIONS[self.handover.relaxation or "bigm"] * self.build_seconds

    def _affordable(self, clock: Clock) -> bool:
        return clock.left > self._needed()

    def _turn_before_milp(self, clock: Clock) -> Clock:
        """The engine's share of the time, short of what the MILP solver needs."""
        return clock.share(BEFORE_RELAXATION, at_most=max((clock.left - self._needed()) / 2, 0.09 * clock.left))

    def _hand_over(self, clock: Clock) -> None:
        upper, engines, solver = self.upper, self.engines, self.handover.solver
        if not self._affordable(clock):
            if upper.misfits or self.handover.engine_share < 1:
                cause = f"The engine cannot take {listing(upper.misfits)}. " * bool(upper.misfits)
                self.message = (
                    f"{cause}{solver.name} was not used, since the single-level model needs about "
                    f"{math.ceil(self._needed())} s beside the engine's time. Raise time_limit, or use fewer samples."
                )
            return
        self.recorder.say(
            f"{solver.name} takes the single-level model" + f", for {listing(upper.misfits)}" * bool(upper.misfits)
        )
        copy, trained = Copy(upper.model, whole=True), engines.split()[0]
        for block, centre in zip(
            copy.blocks, engines.split([g.region.interior.centre for g in upper.groups])[0], strict=True
        ):
            # Rows may ask for weights beyond the box that the data suggested.
            beyond = abs(block._cases.coordinates.reduce(centre)).max(initial=0.0) > block._cases.radius
            block._box.holding = centre if beyond else None
        for group, engine, own in zip(upper.groups, engines.engines, engines.trained, strict=True):
            for n in group.blocks:
                task, near = (engine.task, own.weights) if len(group.blocks) == 1 else (engines.tasks[n], trained[n])
                add_cuts(copy.blocks[n], task, near, clock.share(0.1 / len(copy.blocks)))
        copy.require(upper.groups, engines.within, [own.bound for own in engines.trained])
        working = Clock(clock.limit - _OVERRUN * self.build_seconds, clock.start)
        work = SingleLevel(copy.model, solver, self.handover.relaxation or "bigm", self.gap, working)
        fitted = engines.split([engine.task.least_squares() for engine in engines.engines])[0]
        outcome, self.bound = work.optimise([*([self.best.weights] if self.best else []), trained, fitted], self.bound)
        self.stop, self.ran, self.message = outcome.stop, work.ran, outcome.message * (outcome.stop == "error")
        self.restricted = max(
            self.restricted, math.inf if outcome.stop == "infeasible" else upper.sense * outcome.bound
        )
        if work.best is not None and work.value < self.value and not closes(work.value, self.value, 0.0):
            work.load(work.best)
            self.best = Solution(work.value, [solved_weights(block) for block in copy.blocks], copy)

    def _status(self) -> str:
        interrupted = self.stop == "interrupted" or self.engines.interrupted
        if self.best is None:
            infeasible = self.bound == math.inf or self.stop == "infeasible"
            return "infeasible" if infeasible else "solver_error" if self.stop == "error" else "no_solution"
        if self._closed(self.bound):
            return "optimal"
        if interrupted:
            return "interrupted"
        # With a solution in hand, "infeasible" says only that none clears the margin.
        if self.stop in ("optimal", "infeasible") or self._closed(self.restricted):
            return "optimal_within_margin"
        return "solver_error" if self.stop == "error" else "time_limit"

    def _result(self, clock: Clock) -> SolveResult:
        upper, engines, best, status = self.upper, self.engines, self.best, self._status()
        bound, restricted = min(self.bound, self.value), min(max(self.bound, self.restricted), self.value)
        value, *bounds = (upper.sense * figure + 0.0 for figure in (self.value, bound, restricted))
        names = self.handover.solver.name if self.ran else None, self.handover.solver.name
        covers = predictors_covered([task.layout for task in engines.tasks], upper.restrictions)
        if best is None:
            message = self.message or self._why_unsolved(status)
            return SolveResult(None, bounds[0], bounds[1], status, clock.elapsed, {}, message, *names, covers)
        best.copy.write_back()
        if best.copy.regrets:
            for block, weights in zip(upper.blocks, best.weights, strict=True):
                place(block, weights)
        regrets = self._regrets()
        regret, proved = float(self.shares @ regrets), float(engines.totals @ [own.bound for own in engines.trained])
        if upper.only_regret and upper.factors.any():
            proved = max(proved, (bound - upper.constant) / upper.factors.sum())
        blocks = {
            block.name: BlockResult(block.predictor(), float(r)) for block, r in zip(upper.blocks, regrets, strict=True)
        }
        message, value = self.message * (status != "optimal"), float(upper.objective())
        bounds = [upper.sense * min(upper.sense * figure, upper.sense * value) + 0.0 for figure in bounds]
        return SolveResult(
            value,
            bounds[0],
            bounds[1],
            status,
            clock.elapsed,
            blocks,
            message,
            *names,
            covers,
            regret,
            min(proved, regret),
        )

    def _why_unsolved(self, status: str) -> str:
        suspects = listing(self.upper.misfits) or "the constraints that use no weight"
        if self.bound == math.inf:
            return f"No predictor, with a regret that one can have, meets {suspects}. Remove or relax one of them."
        if status == "infeasible":
            return f"No predictor in the box meets {suspects} with the margin. Relax one of them, or lower margin=."
        cause = "Ctrl-C came" if self.stop == "interrupted" or self.engines.interrupted else "Time ran out"
        return f"{cause} before a predictor was found that meets {suspects}. Raise time_limit, or pass start=."
