"""The order in which the methods of ``spo.solve`` take their turns."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.milp.handover import BEFORE_RELAXATION, Handover
from pyomo_spo.gdp.solving.methods import Search, offer_starts, searches, train, train_again
from pyomo_spo.gdp.solving.milp_turn import MilpTurn
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.training.turns import Turn, take_turns

# Loading a solution takes this share of the time for writing the rows.
_LOADING = 0.1


def run_methods(state: State, handover: Handover, starts: list[Array | None]) -> None:
    """Improve ``state``, from least squares and each block's ``starts``, until it is settled or time is up."""
    upper, whole = state.upper, state.budget
    # The last update takes about as long as reading the model and making the first one.
    updating = 1.5 * min(whole.elapsed, max(state.update_seconds, 0.1 * whole.limit))
    budget = whole.less(updating + _LOADING * sum(block.record.build_seconds for block in upper.blocks))
    has_starts = any(start is not None for start in starts)
    training = Turn(Search(train, even_if_settled=not has_starts), BEFORE_RELAXATION if upper.needs_milp else 1.0)
    before = [training, *searches(state)]
    if limits := handover.search_limits(upper.blocks, budget.left, is_required=bool(upper.needs_milp)):
        before = [replace(turn, share=limits[0], most_seconds=limits[1]) for turn in before]
    if has_starts:
        before.insert(0, Turn(Search(partial(offer_starts, starts), even_if_settled=True)))
    take_turns(state, [*before, Turn(MilpTurn(handover)), Turn(Search(train_again))], budget)
