"""Searches for a solution where the model has what fits no region. Each calls the engine, and none proves anything."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pyomo_spo.core.budget import Budget, OutOfTime
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.decisions import linear_rows_on
from pyomo_spo.gdp.solving.engines import Engines
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.training.penalised import Penalised
from pyomo_spo.training.steering import Steering


def trade_against(penalties: list[Array], state: State, budget: Budget) -> None:
    """Trade each group's regret against its part of the objective's ``penalties``."""
    upper, engines = state.upper, state.engines
    vectors = [own.weights for own in engines.trained]
    for number, (group, penalty) in enumerate(zip(engines.groups, penalties, strict=True)):
        search = Penalised(
            engines.engines[number], partial(engines.resume, number), float(upper.factors[group.blocks].sum()), penalty
        )
        if search.cheapest is None:
            raise InputError(f"The objective {upper.objective.name} is unbounded. Bound the variables that it uses.")
        if not state.interrupted:
            search.train(
                vectors[number], engines.trained[number].upper_bound, budget.share(1 / (len(vectors) - number))
            )
            vectors[number] = search.best
    state.offer(engines.split(vectors)[0], budget)


def steer(state: State, budget: Budget) -> None:
    """Look for a solution that meets the rows on decisions, in each block that is trained alone."""
    upper, engines, weights = state.upper, state.engines, state.engines.split()[0]
    pairs = zip(engines.groups, engines.engines, strict=True)
    tasks = {group.blocks[0]: engine.task for group, engine in pairs if len(group.blocks) == 1}
    steered = [n for n in tasks if upper.blocks[n] in upper.constrained and tasks[n].is_linear_in_costs]
    for turn, n in enumerate(steered):
        (rows, sides), own = linear_rows_on(upper.blocks[n]), budget.share(1 / (len(steered) - turn))
        if rows.shape[0]:
            with suppress(InputError, OutOfTime):
                for found in Steering(tasks[n], rows, sides, state.settings).candidates(weights[n], own):
                    weights[n] = found[: len(weights[n])]
                    state.offer(list(weights), budget)


def train_in_a_branch(state: State, near: list[Array], budget: Budget) -> None:
    """Look for a solution where the user's integer variables are fixed as suits weights ``near`` these."""
    with suppress(InputError, OutOfTime):
        if (branch := state.upper.branch_near(near, budget.share(0.3))) is None:
            return
        groups, nearest = branch
        state.offer(nearest, budget)
        if not groups:
            return
        engines = Engines(state.upper.blocks, groups, state.shares, state.settings)
        engines.train(budget)
        state.offer(engines.split()[0], budget)
        state.stop = "interrupted" if engines.interrupted else state.stop


def search(state: State, turn: Callable[[float], Budget]) -> None:
    """Run the searches that suit the model. ``turn`` gives the budget for a share of the time that is left."""
    if state.upper.penalties is not None:
        trade_against(state.upper.penalties, state, turn(0.97))
        return
    steer(state, turn(0.9))
    if turn(1.0).left or state.best is None:
        train_in_a_branch(state, state.engines.split()[0], turn(0.7))
