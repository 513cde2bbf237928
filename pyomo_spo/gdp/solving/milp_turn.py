"""The MILP solver's turn in ``spo.solve``: it gets a relaxed copy of the whole model, with a start, bounds and cuts."""

from __future__ import annotations

import math
from contextlib import suppress

from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.gdp.decisions import is_constrained
from pyomo_spo.gdp.milp.handover import BLURRED, Handover
from pyomo_spo.gdp.milp.single_level import SingleLevel
from pyomo_spo.gdp.solving.copying import Copy
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.trainings import Trainings
from pyomo_spo.gdp.solving.upper_level import Solution
from pyomo_spo.gdp.verification import (
    ONLY_A_BOUND,
    broken_row,
    is_overcharged,
    overcharge_message,
    recomputed_objective,
)
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.training.result import closes
from pyomo_spo.training.turns import Step

# The share of an objective that a solver's tolerances may take.
_LEAKED = 1e-4
_PENALTY = "The regret was traded against the penalty by a search, and the bound counts each at its least."
_FORCED = (
    "The model restricts the disjuncts of the dominance formulation, which only bound the regret, so the MILP solver "
    "proved nothing about the regret itself. Transform with formulation='tree', and constrain spo.decision."
)


class MilpTurn(Step[State]):
    """``step`` solves, and ``finish`` hands the state what the solver has found and proved."""

    def __init__(self, handover: Handover) -> None:
        self._handover = handover
        self._started: tuple[Copy, SingleLevel] | None = None

    def is_needed(self, state: State, budget: Budget) -> bool:
        return not state.is_settled

    def enforced(self, state: State, budget: Budget) -> Budget:
        # A solver that is cut short loses its solution.
        return state.budget.overtime()

    def step(self, state: State, budget: Budget) -> None:
        """Give the single-level model to the solver, or say why not."""
        handover, upper, trainings = self._handover, state.upper, state.trainings
        cause = f"The built-in search cannot take {listing(upper.needs_milp)}. " if upper.needs_milp else ""
        needed, is_wanted = handover.seconds_needed(upper.blocks), bool(cause) or handover.is_asked_for
        state.lacks_time = budget.left > needed or (is_wanted and needed < math.inf)
        if budget.left <= needed:
            state.message = self._why_unused(state, cause, budget) if is_wanted else ""
            return
        copy = _strengthened_copy(state, budget)
        if state.recorder is not None:
            state.recorder.say(f"{cause}{handover.solver.name} takes over the single-level model.")
        # A solver looks at the time only between steps, each about as long as writing the rows.
        solving = budget.less(sum(block.record.build_seconds for block in upper.blocks))
        milp = SingleLevel(copy.model, handover.solver, handover.relaxation or "bigm", state.settings.gap, solving)
        self._started = copy, milp
        starts = [trainings.weights(), trainings.weights([group.task.least_squares() for group in trainings.groups])]
        milp.optimise(starts if state.best is None else [state.best.weights, *starts], state.bound)

    def _why_unused(self, state: State, cause: str, budget: Budget) -> str:
        name, blocks = self._handover.solver.name, state.upper.blocks
        if implicit := [block.name for block in blocks if not block.record.formulation.has_rows]:
            unused = f"{name} was not used, since the formulation of {listing(implicit)} is 'implicit'."
            return _PENALTY if cause else unused
        needed = math.ceil(max(self._handover.seconds_needed(blocks), 3 * budget.left))
        return (
            f"{cause}{name} was not used, since the single-level model needs about {needed} s of its own. "
            "Raise time_limit, or use fewer samples."
        )

    def finish(self, state: State, budget: Budget) -> None:
        """Raises InputError if the model is unbounded, or if its optimum needs more regret than there is."""
        if self._started is None:
            return
        (copy, milp), upper = self._started, state.upper
        outcome = milp.outcome
        if outcome.stop == "unbounded":
            cause = ONLY_A_BOUND if upper.rewards_regret else "Bound the variables that it uses."
            raise InputError(f"The objective {upper.objective.name} is unbounded for a MILP solver. {cause}")
        state.solver = self._handover.solver.name if milp.ran else None
        refusal = "" if milp.best is None else _take_solution(state, copy, milp)
        if not upper.forces_charges:
            state.prove(milp.bound)
        is_trusted = not upper.forces_charges and all(block.record.formulation.proof_holds for block in copy.blocks)
        if is_trusted:
            restricted = math.inf if outcome.stop == "infeasible" else upper.sense * outcome.bound
            state.restricted = max(state.restricted, restricted)
        is_proved = milp.best is None if state.best is None else _is_within_tolerance(state)
        claims_a_proof = outcome.stop in ("optimal", "infeasible")
        if refusal and not is_proved and (claims_a_proof or state.best is None):
            raise InputError(refusal)
        if claims_a_proof and not (is_trusted and is_proved):
            state.stop, state.message = "error", _FORCED if upper.forces_charges else BLURRED
        else:
            state.stop, state.message = outcome.stop, outcome.message if outcome.stop == "error" else ""
        if state.best is not None and milp.best is not None and upper.only_regret and not budget.is_cancelled:
            _polish(state, state.best.weights, budget)


def _strengthened_copy(state: State, budget: Budget) -> Copy:
    """A copy of the whole model, with the trainings' bounds and cuts."""
    upper, trainings, copy = state.upper, state.trainings, Copy(state.upper.model, whole=True)
    centres, trained = trainings.weights([group.region.interior.centre for group in upper.groups]), trainings.weights()
    for group in trainings.groups:
        for n in group.blocks:
            block, formulation = copy.blocks[n], copy.blocks[n].record.formulation
            # Rows may ask for weights beyond the box that the data suggested.
            is_beyond = formulation.frame.radius_for(centres[n]) > formulation.frame.radius
            block.record.box.holding = centres[n] if is_beyond else None
            if is_constrained(block):
                formulation.pin_decisions(block)
            is_alone = len(group.blocks) == 1
            task, near = (group.task, group.trained.weights) if is_alone else (formulation.task, trained[n])
            formulation.strengthen(block, task, near, budget.share(0.1 / len(copy.blocks)))
    upper.make_room_for_decisions(copy.blocks, budget.share(0.1))
    copy.require(upper.groups, trainings.within, trainings.figures()[:, 1].tolist())
    return copy


def _take_solution(state: State, copy: Copy, milp: SingleLevel) -> str:
    """Offer the solver's solution at its recomputed regrets. If it may have gained from larger ones, say so."""
    assert milp.best is not None
    milp.load(milp.best)
    weights = [solved_weights(block) for block in copy.blocks]
    state.offer(weights)
    solved = list(zip(copy.blocks, weights, strict=True))
    row, value = broken_row(copy.model, solved), recomputed_objective(copy.objective, solved)
    # The offer fails where the user's rows hold only to the solver's tolerance, or reach into the lower level.
    if row is None and value < state.value and not closes(value, state.value, _LEAKED):
        state.best = Solution(value, weights, copy)
    return overcharge_message(row, copy.objective) if state.upper.rewards_regret and is_overcharged(solved) else ""


def _is_within_tolerance(state: State) -> bool:
    """Whether the restricted bound closes the gap of the best solution, but for the solver's tolerances."""
    return closes(state.value, min(state.restricted + state.tolerance, state.value), state.settings.gap + _LEAKED)


def _polish(state: State, weights: list[Array], budget: Budget) -> None:
    """Calibrate a MILP solver's ``weights``, with the user's integer variables left as they are."""
    upper, trainings = state.upper, state.trainings
    with suppress(InputError), enforcing(state.budget.with_grace()):
        branch = upper.branch_near(weights, budget.share(0.3)) if upper.needs_milp and budget.left else None
        if branch is not None and branch[0]:
            trainings = Trainings(upper.blocks, branch[0], state.shares, state.settings)
        state.offer(trainings.polished(weights, budget))
