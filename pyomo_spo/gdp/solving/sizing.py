"""The box for a plain solver, sized around the best solution that a short search finds under the user's constraints.

No one box suits every model. Too small a one leaves out the predictors that the user's rows allow, and in too large a
one those predictors miss the margin.
"""

from __future__ import annotations

import hashlib
import math
from contextlib import suppress
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.expr.visitor import replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.clock import Clock, OutOfTime, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.errors import SPOError
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.decisions import users_components
from pyomo_spo.gdp.milp.own_disjunctions import weights_to_hold
from pyomo_spo.gdp.placement import assign, point_values
from pyomo_spo.gdp.rewritten import rewriting
from pyomo_spo.gdp.solving.heuristics import search, train_in_a_branch
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import UpperLevel
from pyomo_spo.gdp.warm_start import SHORT_SECONDS, SHORT_TRAINING, is_unsolved
from pyomo_spo.gdp.weights import refit_box, solved_weights, user_bounds, weight_vars
from pyomo_spo.problem.reading.unwritten import left_unwritten
from pyomo_spo.threads import one_thread

# Where a solution cannot be scaled up, the box is at most this many times its size.
_WIDEST = 16.0


def _statement(model: Any, blocks: list[Any]) -> bytes | None:
    """A checksum of all that the user asks of ``blocks``. None while a Param in that has no value."""
    weights = ComponentSet(weight for block in blocks for weight in weight_vars(block))
    used = ComponentSet(x for b in blocks if b._formulation.decisions is not None for x in b.decision.values())
    regrets = {id(block.charged): block.unit for block in blocks}
    entries: list[Any] = [side for block in blocks for side in np.ravel(user_bounds(block)).tolist()]
    for each in users_components(model, (pyo.Constraint, pyo.Objective)):
        body, *sides = (each.expr, int(each.sense)) if each.ctype is pyo.Objective else (each.body, *_sides(each))
        terms = generate_standard_repn(replace_expressions(body, regrets), compute_values=False, quadratic=False)
        entries += [*sides, terms.constant, *terms.linear_coefs, *map(id, terms.linear_vars)]
        used.update(variable for variable in terms.linear_vars if variable not in weights)
    for variable in used:
        entries += [variable] * 2 if variable.fixed else _sides(variable)
    entries += [variable.is_continuous() for variable in (*weights, *used)]
    numbers = [pyo.value(entry, exception=False) for entry in entries]
    return None if None in numbers else hashlib.sha256(np.array(numbers, dtype=float).tobytes()).digest()


def _sides(bounded: Any) -> list[Any]:
    """The bounds of a row or a variable, not yet evaluated."""
    lower, upper = bounded.lower, bounded.upper
    return [-math.inf if lower is None else lower, math.inf if upper is None else upper]


def _size(block: Any, weights: Array) -> float:
    """The radius of the least box that holds ``weights``."""
    return float(abs(block._box.frame.coordinates.reduce(weights)).max(initial=0.0))


def _offer_scaled(state: State, sizes: list[float], clock: Clock, least: float = 0.0) -> None:
    """Scale the best solution to each block's size in ``sizes``, by more than ``least``. It is kept if no worse."""
    if state.best is not None:
        reached = map(_size, state.upper.blocks, state.best.weights)
        factor = max((wanted / size for wanted, size in zip(sizes, reached, strict=True) if size), default=1.0)
        if factor > least:
            state.offer([factor * weights for weights in state.best.weights], clock)


def _improve(state: State, earlier: list[Any], clock: Clock) -> None:
    """Search for a solution, and among equal ones prefer that whose box leaves out the least."""
    upper, blocks = state.upper, state.upper.blocks
    state.engines.train(clock.share(0.4 if upper.misfits else 0.9))
    state.update(clock)
    if upper.misfits and not state.settled:
        search(state, lambda share: clock.share(share / 2))
    if all(weights is not None for weights in earlier):
        state.offer(earlier, clock)
    # Where its scale does not matter, a solution of this size leaves the box as it is.
    _offer_scaled(state, [2 * block.radius.value / _WIDEST for block in blocks], clock)
    # A disjunct or a binary may ask for weights far from any that the search has seen.
    rows = list(users_components(upper.model, (pyo.Constraint,))) if upper.misfits else []
    far = [weights_to_hold(block, rows) for block in blocks]
    if any(weights.any() for weights in far):
        train_in_a_branch(state, far, clock.share(0.7))
        _offer_scaled(state, list(map(_size, blocks, far)), clock, least=1.0)


def _resize(model: Any, blocks: list[Any]) -> None:
    earlier, upper = [block._box.holding for block in blocks], UpperLevel(model, SHORT_TRAINING.gap)
    if not upper.restrictions and all(weights is None for weights in earlier):
        return
    state, clock = State(upper, SHORT_TRAINING), Clock(SHORT_SECONDS)
    for block in blocks:
        block._box.holding, block._box.widest = None, math.inf
        refit_box(block)
    with suppress(SPOError, OutOfTime), enforcing(clock.with_grace()):
        _improve(state, earlier, clock)
    found = state.engines.split()[0] if state.best is None else state.best.weights
    for block, weights in zip(blocks, found, strict=True):
        block._box.holding = weights
        if state.best is not None:
            frame = block._box.frame
            block._box.widest = max(_WIDEST * _size(block, weights), frame.radius * frame.has_known_terms) or math.inf
        refit_box(block)


@left_unwritten()
def size_boxes(model: Any) -> None:
    """Fit the boxes of ``model`` to its constraints and objective, unless those are as they were the last time."""
    blocks = training_blocks(model)
    if any(rewriting(block) or not block._formulation.has_rows for block in blocks):
        return
    for block in blocks:
        refit_box(block)
    statement = _statement(model, blocks)
    if statement is None or all(block._box.fitted_to == statement for block in blocks):
        return
    solutions = [(block, block.radius.value, solved_weights(block)) for block in blocks if not is_unsolved(block)]
    # Constraints that contradict each other, or a missing objective, are for the solver to report.
    with suppress(SPOError), one_thread():
        _resize(model, blocks)
    for block in blocks:
        block._box.fitted_to = statement
    for block, radius, weights in solutions:
        if block.radius.value != radius:
            assign(point_values(block, weights))
