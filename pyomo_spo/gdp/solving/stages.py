"""The stages of ``spo.solve``: the engine within the regions, a start for what does not fit, and the MILP solver."""

from __future__ import annotations

import math
from contextlib import suppress

from pyomo_spo.core.budget import Budget, OutOfTime, enforcing
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.gdp.milp.handover import BEFORE_RELAXATION, BLURRED, Handover
from pyomo_spo.gdp.milp.relaxation import RELAXATIONS
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.gdp.solving.copying import Copy
from pyomo_spo.gdp.solving.engines import Engines
from pyomo_spo.gdp.solving.heuristics import search
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import Solution
from pyomo_spo.gdp.verification import (
    ONLY_A_BOUND,
    broken_row,
    is_overcharged,
    overcharge_message,
    recomputed_objective,
)
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import closes

# As multiples of the time that building the blocks took: loading a solution, and how far a MILP solver can pass its
# deadline, since it looks at the budget only between steps.
_LOADING, _OVERRUN = 0.1, 1.0
# The single-level model is not begun with less than this share of the time that ``RELAXATIONS`` allows for it.
_LEAST_HANDOVER = 0.75
# Where writing its rows takes more than this share of the time left, there is too little for the rest.
_WRITING_SHARE = 0.3
# Less than this share of the time is what an engine leaves over, and not worth another turn.
_WORTH_A_TURN = 0.1
# Where the engine only finds a start, it gets at most this many times what handing over the single-level model takes.
_STARTING = 3.0
# The share of an objective that a solver's tolerances may take.
_LEAKED = 1e-4
_PENALTY = "The regret was traded against the penalty by a search, and the bound counts each at its least."


class Stages:
    """Improves ``state`` until its gap closes or the time is up."""

    def __init__(self, state: State, handover: Handover, recorder: Recorder) -> None:
        self.state, self.upper, self.engines = state, state.upper, state.engines
        self.solver, self.relaxation = handover.solver, handover.relaxation or "bigm"
        self.search_share, self.recorder = handover.search_share, recorder
        blocks, self._grace = self.upper.blocks, Budget()
        self.build_seconds = sum(block._build.seconds for block in blocks)
        self.loading_seconds = _LOADING * sum(block._build.seconds for block in blocks if block.lower_level.is_written)
        self.milp_seconds = _LEAST_HANDOVER * RELAXATIONS[self.relaxation] * self.build_seconds
        self.implicit = [block.name for block in blocks if not block._formulation.has_rows]
        if self.implicit:
            self.milp_seconds = math.inf
        self.engine_seconds = math.inf
        if not self.implicit and any(not task.is_linear_in_costs for task in self.engines.tasks):
            # The engine proves next to nothing of predicted right-hand sides, so the MILP solver always gets a turn.
            self.search_share, self.engine_seconds = BEFORE_RELAXATION, max(_STARTING * self.milp_seconds, 0.5)

    def run(self, starts: list[Array | None], whole: Budget) -> None:
        """Go through the stages, from least squares and from each block's weights in ``starts``."""
        state, upper, engines = self.state, self.upper, self.engines
        self._grace, reading, watch = whole.with_grace(), whole.elapsed, Budget()
        if engines.measured:
            state.update(whole)
        # An update and the loading come at the end.
        updating = 1.5 * (watch.elapsed if engines.measured else min(reading, 0.1 * whole.limit))
        budget = Budget(whole.limit - updating - self.loading_seconds, whole.start)
        rest = upper.constant if state.best is None else state.value - (1 - 1e-9) * upper.factors @ state.regrets()
        if not upper.misfits and rest < 0:
            # A negative term makes the objective smaller than the regret, and so its gap larger.
            engines.close_fully()
        if any(start is not None for start in starts):
            weights = [own if start is None else start for own, start in zip(engines.split()[0], starts, strict=True)]
            if engines.measured or upper.misfits:
                self._offer(weights, budget)
            engines.offer(weights)
        if upper.misfits:
            milp = 0.8 * budget.left > self.milp_seconds
            self._train(self._turn_before_milp(budget) if milp else budget.share(BEFORE_RELAXATION), whole)
            if not state.settled:
                self._search(budget, milp)
        else:
            milp = (1 - self.search_share) * budget.left > self.milp_seconds
            self._train(budget.share(self.search_share, self.engine_seconds) if milp else budget.share(1.0), whole)
        if not state.settled:
            self._hand_over(budget)
        if not state.settled and engines.open() and budget.left > _WORTH_A_TURN * budget.limit:
            self._train(budget, whole)

    def _turn_before_milp(self, budget: Budget) -> Budget:
        """The engine's share of the time, short of what the MILP solver needs."""
        seconds = max((budget.left - self.milp_seconds) / 2, 0.09 * budget.left)
        return budget.share(BEFORE_RELAXATION, at_most=min(seconds, self.engine_seconds))

    def _offer(self, weights: list[Array], budget: Budget) -> None:
        with suppress(OutOfTime), enforcing(self._grace):
            self.state.offer(weights, budget)

    def _train(self, budget: Budget, whole: Budget) -> None:
        if self.state.bound < math.inf:
            with suppress(OutOfTime), enforcing(self._grace):
                self.engines.train(budget, self.recorder)
                self.state.update(whole)

    def _search(self, budget: Budget, before_milp: bool) -> None:
        """Look for a solution that also meets what fits no region."""

        def turn(share: float) -> Budget:
            return self._turn_before_milp(budget) if before_milp else budget.share(share)

        with suppress(OutOfTime), enforcing(self._grace):
            search(self.state, turn)

    def _hand_over(self, budget: Budget) -> None:
        """Give the single-level model to the MILP solver, or say why not."""
        state, engines, name = self.state, self.engines, self.solver.name
        cause = f"The engine cannot take {listing(self.upper.misfits)}. " * bool(self.upper.misfits)
        if self.implicit:
            unused = f"{name} was not used, since the formulation of {listing(self.implicit)} is 'implicit'."
            state.message = _PENALTY if cause else unused * (self.search_share < 1)
            return
        copy = None
        if budget.left > self.milp_seconds:
            with suppress(OutOfTime):
                copy = self._strengthened(budget)
        if copy is None:
            if cause or self.search_share < 1:
                needed = math.ceil(max(self.milp_seconds, 3 * budget.left))
                state.message = (
                    f"{cause}{name} was not used, since the single-level model needs "
                    f"about {needed} s of its own. Raise time_limit, or use fewer samples."
                )
            return
        self.recorder.say(f"{cause}{name} takes over the single-level model.")
        working = Budget(budget.limit - _OVERRUN * self.build_seconds, budget.start)
        work = SingleLevel(copy.model, self.solver, self.relaxation, state.settings.gap, working)
        fitted = engines.split([engine.task.least_squares() for engine in engines.engines])[0]
        starts = [*([state.best.weights] if state.best else []), engines.split()[0], fitted]
        outcome, bound = work.optimise(starts, state.bound)
        if outcome.stop == "unbounded":
            cause = ONLY_A_BOUND if self.upper.rewards_regret else "Bound the variables that it uses."
            raise InputError(f"The objective {self.upper.objective.name} is unbounded for a MILP solver. {cause}")
        state.bound = bound if state.best is None or bound < math.inf else state.bound
        state.stop, state.message = outcome.stop, outcome.message * (outcome.stop == "error")
        state.solver = name if work.ran else None
        restricted = math.inf if outcome.stop == "infeasible" else self.upper.sense * outcome.bound
        if trusted := all(block._formulation.proof_holds for block in copy.blocks):
            state.restricted = max(state.restricted, restricted)
        refusal = ""
        if work.best is not None:
            work.load(work.best)
            refusal = self._take_recomputed(copy, budget)
        least = min(state.restricted + state.tolerance, state.value)
        proved = work.best is None if state.best is None else closes(state.value, least, state.settings.gap + _LEAKED)
        claims_a_proof = state.stop in ("optimal", "infeasible")
        if refusal and not proved and (claims_a_proof or state.best is None):
            raise InputError(refusal)
        if claims_a_proof and not (trusted and proved):
            state.stop, state.message = "error", BLURRED
        if state.best is not None and work.best is not None and self.upper.only_regret and not state.interrupted:
            self._polish(state.best.weights, budget)

    def _take_recomputed(self, copy: Copy, budget: Budget) -> str:
        """Offer the solution in ``copy`` at its recomputed regrets. If it gained from larger ones, say so."""
        state, weights = self.state, [solved_weights(block) for block in copy.blocks]
        self._offer(weights, budget)
        solved = list(zip(copy.blocks, weights, strict=True))
        row, value = broken_row(copy.model, solved), recomputed_objective(copy.objective, solved)
        # The user's rows may hold only to the solver's tolerance, or reach into the lower level.
        if row is None and value < state.value and not closes(value, state.value, _LEAKED):
            state.best = Solution(value, weights, copy)
        return overcharge_message(row, copy.objective) if self.upper.rewards_regret and is_overcharged(solved) else ""

    def _polish(self, weights: list[Array], budget: Budget) -> None:
        """Make a MILP solver's ``weights`` look like costs, with the user's integer variables left as they are."""
        state, engines = self.state, self.engines
        with suppress(InputError, OutOfTime), enforcing(self._grace):
            branch = self.upper.branch_near(weights, budget.share(0.3)) if self.upper.misfits and budget.left else None
            if branch is not None and branch[0]:
                engines = Engines(self.upper.blocks, branch[0], state.shares, state.settings)
            state.offer(engines.polished(weights, budget), budget)

    def _strengthened(self, budget: Budget) -> Copy:
        """A copy of the whole model, with its rows written, the engines' bounds and cuts. Raises OutOfTime."""
        groups, engines, copy = self.upper.groups, self.engines, Copy(self.upper.model, whole=True)
        centres, trained = engines.split([group.region.interior.centre for group in groups])[0], engines.split()[0]
        for group, engine, own in zip(groups, engines.engines, engines.trained, strict=True):
            for n, block in ((n, copy.blocks[n]) for n in group.blocks):
                # Rows may ask for weights beyond the box that the data suggested.
                frame = block._formulation.frame
                beyond = abs(frame.coordinates.reduce(centres[n])).max(initial=0.0) > frame.radius
                block._box.holding = centres[n] if beyond else None
                task, near = (engine.task, own.weights) if len(group.blocks) == 1 else (engines.tasks[n], trained[n])
                block._write(budget.share(_WRITING_SHARE))
                block._formulation.strengthen(block, task, near, budget.share(0.1 / len(copy.blocks)))
        self.upper.make_room_for_decisions(copy.blocks, budget.share(0.1))
        copy.require(groups, engines.within, [own.bound for own in engines.trained])
        return copy
