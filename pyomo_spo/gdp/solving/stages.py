"""The stages of ``spo.solve``: the engine within the regions, a start for what does not fit, and the MILP solver."""

from __future__ import annotations

import math
from contextlib import suppress

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.milp.cuts import add_cuts
from pyomo_spo.gdp.milp.handover import BEFORE_RELAXATION, Handover
from pyomo_spo.gdp.milp.relaxation import RELAXATIONS
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.gdp.solving.copying import Copy
from pyomo_spo.gdp.solving.engines import Engines
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import Solution
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import closes

# As multiples of the time that building the blocks took: loading a solution, and how far a MILP solver can pass its
# deadline, since it looks at the clock only between steps.
_LOADING, _OVERRUN = 0.1, 1.0
# The single-level model is not begun with less than this share of the time that ``RELAXATIONS`` allows for it.
_LEAST_HANDOVER = 0.75


class Stages:
    """Improves ``state`` until its gap closes or the time is up."""

    def __init__(self, state: State, handover: Handover, recorder: Recorder) -> None:
        self.state, self.upper, self.engines = state, state.upper, state.engines
        self.solver, self.relaxation = handover.solver, handover.relaxation or "bigm"
        self.engine_share, self.recorder = handover.engine_share, recorder
        self.build_seconds = sum(block._build.seconds for block in self.upper.blocks)
        self.milp_seconds = _LEAST_HANDOVER * RELAXATIONS[self.relaxation] * self.build_seconds

    def run(self, starts: list[Array | None], whole: Clock) -> None:
        """Go through the stages, from least squares and from each block's weights in ``starts``."""
        state, upper, engines, watch = self.state, self.upper, self.engines, Clock()
        state.update(whole)
        # That update and the loading come once more at the end.
        clock = Clock(whole.limit - 1.5 * watch.elapsed - _LOADING * self.build_seconds, whole.start)
        if not upper.misfits and state.value < (1 - 1e-9) * upper.factors @ state.regrets():
            # A negative term makes the objective smaller than the regret, and so its gap larger.
            engines.close_fully()
        if any(start is not None for start in starts):
            weights = [own if start is None else start for own, start in zip(engines.split()[0], starts, strict=True)]
            state.offer(weights, clock)
            engines.offer(weights)
        if upper.misfits:
            milp = 0.8 * clock.left > self.milp_seconds
            self._train(self._turn_before_milp(clock) if milp else clock.share(BEFORE_RELAXATION), whole)
            if not state.settled:
                self._train_in_a_branch(self._turn_before_milp(clock) if milp else clock.share(0.7))
        else:
            milp = (1 - self.engine_share) * clock.left > self.milp_seconds
            self._train(clock.share(self.engine_share if milp else 1.0), whole)
        if not state.settled:
            self._hand_over(clock)
        if not state.settled and engines.open() and clock.left:
            self._train(clock, whole)

    def _turn_before_milp(self, clock: Clock) -> Clock:
        """The engine's share of the time, short of what the MILP solver needs."""
        return clock.share(BEFORE_RELAXATION, at_most=max((clock.left - self.milp_seconds) / 2, 0.09 * clock.left))

    def _train(self, clock: Clock, whole: Clock) -> None:
        if self.state.bound < math.inf:
            self.engines.train(clock, self.recorder)
            self.state.update(whole)

    def _train_in_a_branch(self, clock: Clock) -> None:
        """Look for a solution where the user's integer variables are fixed near the engine's weights."""
        state = self.state
        with suppress(InputError):
            if (branch := self.upper.branch_near(self.engines.split()[0], clock.share(0.3))) is None:
                return
            groups, nearest = branch
            state.offer(nearest, clock)
            if not groups:
                return
            engines = Engines(self.upper.blocks, groups, state.shares, state.settings)
            engines.train(clock)
            state.offer(engines.split()[0], clock)
            state.stop = "interrupted" if engines.interrupted else state.stop

    def _hand_over(self, clock: Clock) -> None:
        """Give the single-level model to the MILP solver, or say why not."""
        state, engines, name = self.state, self.engines, self.solver.name
        cause = f"The engine cannot take {listing(self.upper.misfits)}. " * bool(self.upper.misfits)
        if clock.left <= self.milp_seconds:
            if cause or self.engine_share < 1:
                state.message = (
                    f"{cause}{name} was not used, since the single-level model needs about "
                    f"{math.ceil(self.milp_seconds)} s of its own. Raise time_limit, or use fewer samples."
                )
            return
        self.recorder.say(f"{cause}{name} takes over the single-level model.")
        copy = self._strengthened(clock)
        working = Clock(clock.limit - _OVERRUN * self.build_seconds, clock.start)
        work = SingleLevel(copy.model, self.solver, self.relaxation, state.settings.gap, working)
        fitted = engines.split([engine.task.least_squares() for engine in engines.engines])[0]
        starts = [*([state.best.weights] if state.best else []), engines.split()[0], fitted]
        outcome, bound = work.optimise(starts, state.bound)
        state.bound = bound if state.best is None or bound < math.inf else state.bound
        state.stop, state.message = outcome.stop, outcome.message * (outcome.stop == "error")
        state.solver = name if work.ran else None
        restricted = math.inf if outcome.stop == "infeasible" else self.upper.sense * outcome.bound
        state.restricted = max(state.restricted, restricted)
        if work.best is not None and work.value < state.value and not closes(work.value, state.value, 0.0):
            work.load(work.best)
            state.best = Solution(work.value, [solved_weights(block) for block in copy.blocks], copy)
            if self.upper.only_regret and not state.interrupted:
                self._polish(state.best.weights, clock)

    def _polish(self, weights: list[Array], clock: Clock) -> None:
        """Make a MILP solver's ``weights`` look like costs, with the user's integer variables left as they are."""
        state, engines = self.state, self.engines
        with suppress(InputError):
            branch = self.upper.branch_near(weights, clock.share(0.3)) if self.upper.misfits and clock.left else None
            if branch is not None and branch[0]:
                engines = Engines(self.upper.blocks, branch[0], state.shares, state.settings)
            state.offer(engines.polished(weights, clock), clock)

    def _strengthened(self, clock: Clock) -> Copy:
        """A copy of the whole model, with the engines' bounds and with conflict cuts."""
        groups, engines, copy = self.upper.groups, self.engines, Copy(self.upper.model, whole=True)
        centres, trained = engines.split([group.region.interior.centre for group in groups])[0], engines.split()[0]
        for group, engine, own in zip(groups, engines.engines, engines.trained, strict=True):
            for n, block in ((n, copy.blocks[n]) for n in group.blocks):
                # Rows may ask for weights beyond the box that the data suggested.
                beyond = abs(block._cases.coordinates.reduce(centres[n])).max(initial=0.0) > block._cases.radius
                block._box.holding = centres[n] if beyond else None
                task, near = (engine.task, own.weights) if len(group.blocks) == 1 else (engines.tasks[n], trained[n])
                add_cuts(block, task, near, clock.share(0.1 / len(copy.blocks)))
        copy.require(groups, engines.within, [own.bound for own in engines.trained])
        return copy
