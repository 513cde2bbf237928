"""The methods of ``spo.solve`` that need no MILP solver.

Training within the regions also proves bounds. The other searches are for what fits no region, and prove nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.decisions import linear_rows_on
from pyomo_spo.gdp.solving.lagrangian import LagrangianHeuristic
from pyomo_spo.gdp.solving.penalty_trade_off import PenaltyTradeOff
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.trainings import Trainings
from pyomo_spo.training.turns import Step, Turn

# Less than this share of the time is what a training leaves over, and not worth another turn.
_WORTH_A_TURN = 0.1


@dataclass(frozen=True)
class Search(Step[State]):
    """A method that is one function."""

    function: Callable[[State, Budget], None]
    even_if_settled: bool = False

    def is_needed(self, state: State, budget: Budget) -> bool:
        return self.even_if_settled or not state.is_settled

    def enforced(self, state: State, budget: Budget) -> Budget:
        # The trainings within it keep their own time, and then have to measure their results.
        return state.budget.with_grace()

    def step(self, state: State, budget: Budget) -> None:
        self.function(state, budget)


def offer_starts(starts: Sequence[Array | None], state: State, budget: Budget) -> None:
    """Start from each block's weights in ``starts``, where it has any."""
    weights = [best if start is None else start for best, start in zip(state.trainings.weights(), starts, strict=True)]
    state.trainings.offer(weights)
    # Where a pass is slow, the training measures the start in its own time.
    if state.trainings.is_measured or state.upper.needs_milp:
        state.offer(weights)


def train(state: State, budget: Budget) -> None:
    """Train each group of blocks within its region."""
    if state.bound < math.inf:
        state.trainings.train(budget, state.recorder)
        state.update()


def train_again(state: State, budget: Budget) -> None:
    """Use the time that the other methods have left."""
    if budget.left > _WORTH_A_TURN * state.budget.limit and any(group.is_open for group in state.trainings.groups):
        train(state, budget)


def trade_against_penalty(state: State, budget: Budget) -> None:
    """Trade each group's regret against its part of the linear penalty in the objective."""
    upper, trainings, vectors = state.upper, state.trainings, state.trainings.vectors()
    for number, (group, penalty) in enumerate(zip(trainings.groups, upper.penalties or (), strict=True)):
        search = PenaltyTradeOff(group, float(upper.factors[group.blocks].sum()), penalty)
        if search.cheapest is None:
            raise InputError(f"The objective {upper.objective.name} is unbounded. Bound the variables that it uses.")
        for vector in search.improvements(budget.share(1 / (len(vectors) - number))):
            vectors[number] = vector
            state.offer(trainings.weights(vectors))


def price_decision_rows(state: State, budget: Budget) -> None:
    """Look for a solution that meets the rows on decisions, in each block that is trained alone."""
    upper, weights = state.upper, state.trainings.weights()
    alone = {group.blocks[0]: group.task for group in state.trainings.groups if len(group.blocks) == 1}
    priced = [n for n in alone if upper.blocks[n] in upper.constrained and LagrangianHeuristic.accepts(alone[n])]
    for turn, n in enumerate(priced):
        rows, sides = linear_rows_on(upper.blocks[n])
        if rows.shape[0]:
            with suppress(InputError):
                heuristic = LagrangianHeuristic(alone[n], rows, sides, state.settings)
                for found in heuristic.candidates(weights[n], budget.share(1 / (len(priced) - turn))):
                    weights[n] = found[: len(weights[n])]
                    state.offer(list(weights))


def train_with_integers_fixed(state: State, budget: Budget, near: list[Array] | None = None) -> None:
    """Train with the user's integer variables fixed as suits weights ``near`` these, or near the best so far."""
    if not budget.left and state.best is not None:
        return
    with suppress(InputError):
        if (branch := state.upper.branch_near(near or state.trainings.weights(), budget.share(0.3))) is None:
            return
        groups, nearest = branch
        state.offer(nearest)
        if groups:
            trainings = Trainings(state.upper.blocks, groups, state.shares, state.settings)
            trainings.train(budget)
            state.offer(trainings.weights())


def searches(state: State) -> list[Turn[State]]:
    """The turns that look for a solution which also meets what fits no region."""
    if state.upper.penalties is not None:
        return [Turn(Search(trade_against_penalty), 0.97)]
    if state.upper.needs_milp:
        return [Turn(Search(price_decision_rows), 0.9), Turn(Search(train_with_integers_fixed), 0.7)]
    return []
