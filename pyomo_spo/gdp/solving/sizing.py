"""The box for a plain solver, sized around the best solution that a short search finds under the user's constraints.

No one box suits every model. Too small a one leaves out the predictors that the user's rows allow, and in too large a
one those predictors miss the margin.
"""

from __future__ import annotations

import hashlib
import math
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.budget import Budget, OutOfTime, enforcing
from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.decisions import users_components
from pyomo_spo.gdp.milp.own_disjunctions import disjunctions_on_weights, variables_of, weights_to_hold
from pyomo_spo.gdp.placement import assign, point_values
from pyomo_spo.gdp.rewritten import rewriting
from pyomo_spo.gdp.solving.heuristics import search, train_in_a_branch
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import UpperLevel
from pyomo_spo.gdp.warm_start import SHORT_SECONDS, SHORT_WORK, is_unsolved
from pyomo_spo.gdp.weights import refit_box, solved_weights, user_bounds, weight_vars
from pyomo_spo.model.unwritten import left_unwritten
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.method import Settings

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


def _offer_scaled(state: State, sizes: list[float], budget: Budget, least: float = 0.0) -> None:
    """Scale the best solution to each block's size in ``sizes``, by more than ``least``. It is kept if no worse."""
    if state.best is not None:
        reached = map(_size, state.upper.blocks, state.best.weights)
        factor = max((wanted / size for wanted, size in zip(sizes, reached, strict=True) if size), default=1.0)
        if factor > least:
            state.offer([factor * weights for weights in state.best.weights], budget)


def _improve(state: State, earlier: list[Any], budget: Budget) -> None:
    """Search for a solution, and among equal ones prefer that whose box leaves out the least."""
    upper, blocks = state.upper, state.upper.blocks
    state.engines.train(budget.share(0.4 if upper.misfits else 0.9))
    state.update(budget)
    if upper.misfits and not state.settled:
        search(state, lambda share: budget.share(share / 2))
    if all(weights is not None for weights in earlier):
        state.offer(earlier, budget)
    # Where its scale does not matter, a solution of this size leaves the box as it is.
    _offer_scaled(state, [2 * block.radius.value / _WIDEST for block in blocks], budget)
    # A disjunct or a binary may ask for weights far from any that the search has seen.
    rows = list(users_components(upper.model, (pyo.Constraint,))) if upper.misfits else []
    far = [weights_to_hold(block, rows) for block in blocks]
    if any(weights.any() for weights in far):
        train_in_a_branch(state, far, budget.share(0.7))
        _offer_scaled(state, list(map(_size, blocks, far)), budget, least=1.0)


def _is_relaxed(disjunction: Any) -> bool:
    return disjunction.algebraic_constraint is not None and disjunction.algebraic_constraint.active


def _note_big_m_bounds(model: Any, block: Any) -> None:
    """Remember the box, for the user's disjunctions that may be relaxed in it."""
    sizes = ComponentMap(zip(weight_vars(block), (block._box.extent * block.reach.value).tolist(), strict=True))
    noted = [entry for entry in block._box.big_m_bounds if _is_relaxed(entry[0])]
    for disjunction in disjunctions_on_weights(model, [block]):
        used = (weight for weight in variables_of(disjunction) if weight in sizes)
        noted += [
            (disjunction, weight, sizes[weight]) for weight in used if sizes[weight] in (weight.ub, -(weight.lb or 0))
        ]
    block._box.big_m_bounds = tuple(noted)


def _is_empty(region: Region) -> bool:
    try:
        region.check()
    except EmptyRegion:
        return True
    return False


def check_big_ms(upper: UpperLevel) -> None:
    """Refuse rows that need a larger box than that in which the user has relaxed a disjunction of their own."""
    noted = [entry for block in upper.blocks for entry in block._box.big_m_bounds if _is_relaxed(entry[0])]
    sizes = ComponentMap((weight, size) for _, weight, size in noted)
    relaxations = ComponentSet(disjunction.algebraic_constraint.parent_block() for disjunction, _, _ in noted)
    for group in upper.groups if noted else ():
        # The rows of gdp.hull are in the region, and bring the old box with them.
        added = np.array([row.parent_block() in relaxations for row in group.rows], dtype=bool)
        region = replace(group.region, sides=np.where(added, [[-np.inf], [np.inf]], group.region.sides))
        largest = np.array([sizes.get(variable, np.inf) for variable in group.variables])
        narrow = np.array([np.maximum(region.bounds[0], -largest), np.minimum(region.bounds[1], largest)])
        if _is_empty(replace(region, bounds=narrow)) and not _is_empty(region):
            raise InputError(
                f"Your constraints need larger weights than the Ms of {noted[0][0].name} allow, since it was relaxed "
                "before they were added. Add them first, or leave the relaxation to spo.solve."
            )


def _resize(model: Any, blocks: list[Any]) -> None:
    # A second objective, or constraints that contradict each other, are for the solver to report.
    try:
        upper, earlier = UpperLevel(model, Settings().gap), [block._box.holding for block in blocks]
    except SPOError:
        return
    check_big_ms(upper)
    if not upper.restrictions and all(weights is None for weights in earlier):
        return
    try:
        state, budget = State(upper, Settings()), Budget(SHORT_SECONDS, work=SHORT_WORK)
    except SPOError:
        return
    for block in blocks:
        block._box.holding, block._box.widest, block._box.narrowest = None, math.inf, 0.0
        refit_box(block)
    with suppress(SPOError, OutOfTime), enforcing(budget.with_grace()):
        upper.make_room_for_decisions(blocks, budget.share(0.1))
        _improve(state, earlier, budget)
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
    if not blocks or any(rewriting(block) or not block._formulation.has_rows for block in blocks):
        return
    for block in blocks:
        refit_box(block)
    statement = _statement(model, blocks)
    if statement is None or all(block._box.fitted_to == statement for block in blocks):
        return
    solutions = [(block, block.radius.value, solved_weights(block)) for block in blocks if not is_unsolved(block)]
    with one_thread(), ExitStack() as stack:
        if not list(users_components(model, (pyo.Objective,))):
            # The user may relax their disjunctions before they write an objective.
            blocks[0].objective.activate()
            stack.callback(blocks[0].objective.deactivate)
        _resize(model, blocks)
    for block in blocks:
        _note_big_m_bounds(model, block)
        block._box.fitted_to = statement
    for block, radius, weights in solutions:
        if block.radius.value != radius:
            assign(point_values(block, weights))
