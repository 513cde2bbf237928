"""The box for a plain solver, sized around the best solution that a short search finds under the user's constraints.

No one box suits every model. Too small a one leaves out the predictors that the user's rows allow, and in too large a
one those predictors miss the margin.
"""

from __future__ import annotations

import hashlib
import math
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import replace_expressions
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.lower_level import users_components
from pyomo_spo.gdp.milp.user_disjunctions import disjunctions_on_weights, variables_of, weights_to_hold
from pyomo_spo.gdp.placement import assign, is_unsolved, point_values
from pyomo_spo.gdp.rewritten import rewriting
from pyomo_spo.gdp.solving.methods import Search, searches, train, train_with_integers_fixed
from pyomo_spo.gdp.solving.state import State
from pyomo_spo.gdp.solving.upper_level import UpperLevel
from pyomo_spo.gdp.warm_start import SHORT_SECONDS, SHORT_WORK
from pyomo_spo.gdp.weights import refit_box, solved_weights, user_bounds, weight_vars
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.method import Settings
from pyomo_spo.training.turns import Turn, take_turns

# Where a solution cannot be scaled up, the box is at most this many times its size.
_WIDEST = 16.0


def _statement(model: Any, blocks: list[Any]) -> bytes | None:
    """A checksum of all that the user asks of ``blocks``. None while a Param in that has no value."""
    weights = ComponentSet(weight for block in blocks for weight in weight_vars(block))
    used = ComponentSet(x for b in blocks if b.record.formulation.decisions is not None for x in b.decision.values())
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


def _radii(state: State, weights: list[Array]) -> list[float]:
    """For each block, the radius of the least box that holds its ``weights``."""
    return [block.record.box.frame.radius_for(each) for block, each in zip(state.upper.blocks, weights, strict=True)]


def _offer_scaled(state: State, radii: list[float], least: float = 0.0) -> None:
    """Scale the best solution to each block's radius in ``radii``, by more than ``least``. It is kept if no worse."""
    if state.best is not None:
        pairs = zip(radii, _radii(state, state.best.weights), strict=True)
        factor = max((wanted / reached for wanted, reached in pairs if reached), default=1.0)
        if factor > least:
            state.offer([factor * weights for weights in state.best.weights])


def _prefer_a_wide_box(earlier: list[Any], state: State, budget: Budget) -> None:
    """Among equal solutions, keep the one whose box leaves out the least. The boxes have held the ``earlier`` ones."""
    upper, blocks = state.upper, state.upper.blocks
    if all(weights is not None for weights in earlier):
        state.offer(earlier)
    # Where its scale does not matter, a solution of this size leaves the box as it is.
    _offer_scaled(state, [2 * block.radius.value / _WIDEST for block in blocks])
    # A disjunct or a binary may ask for weights far from any that the search has seen.
    rows = list(users_components(upper.model, (pyo.Constraint,))) if upper.needs_milp else []
    far = [weights_to_hold(block, rows) for block in blocks]
    if any(weights.any() for weights in far):
        train_with_integers_fixed(state, budget.share(0.7), far)
        _offer_scaled(state, _radii(state, far), least=1.0)


def _is_relaxed(disjunction: Any) -> bool:
    return disjunction.algebraic_constraint is not None and disjunction.algebraic_constraint.active


def _note_big_m_bounds(model: Any, block: Any) -> None:
    """Remember the box, for the user's disjunctions that may be relaxed in it."""
    sizes = ComponentMap(zip(weight_vars(block), (block.record.box.extent * block.reach.value).tolist(), strict=True))
    noted = [entry for entry in block.record.box.big_m_bounds if _is_relaxed(entry[0])]
    for disjunction in disjunctions_on_weights(model, [block]):
        used = (weight for weight in variables_of(disjunction) if weight in sizes)
        noted += [
            (disjunction, weight, sizes[weight]) for weight in used if sizes[weight] in (weight.ub, -(weight.lb or 0))
        ]
    block.record.box.big_m_bounds = tuple(noted)


def _is_empty(region: Region) -> bool:
    try:
        region.check()
    except EmptyRegion:
        return True
    return False


def check_big_ms(upper: UpperLevel) -> None:
    """Refuse rows that need a larger box than that in which the user has relaxed a disjunction of their own."""
    noted = [entry for block in upper.blocks for entry in block.record.box.big_m_bounds if _is_relaxed(entry[0])]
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
        upper, earlier = UpperLevel(model, Settings().gap), [block.record.box.holding for block in blocks]
    except SPOError:
        return
    check_big_ms(upper)
    if not upper.restrictions and all(weights is None for weights in earlier):
        return
    for block in blocks:
        block.record.box = replace(block.record.box, holding=None, widest=math.inf, narrowest=0.0)
        refit_box(block)
    budget, state = Budget(SHORT_SECONDS, work=SHORT_WORK), None
    with suppress(SPOError):
        state = State(upper, Settings(), budget)
        upper.make_room_for_decisions(blocks, budget.share(0.1))
        halved = [replace(turn, share=turn.share / 2) for turn in searches(state)]
        first = Turn(Search(train, even_if_settled=True), 0.4 if halved else 0.9)
        last = Turn(Search(partial(_prefer_a_wide_box, earlier), even_if_settled=True))
        take_turns(state, [first, *halved, last], budget)
    if state is None:
        return
    for block, weights in zip(blocks, state.best.weights if state.best else state.trainings.weights(), strict=True):
        box = block.record.box
        box.holding = weights
        if state.best is not None:
            least = box.frame.radius if box.frame.has_known_terms else 0.0
            box.widest = max(_WIDEST * box.frame.radius_for(weights), least) or math.inf
        refit_box(block)


def size_boxes(model: Any) -> None:
    """Fit the boxes of ``model`` to its constraints and objective, unless those are as they were the last time."""
    blocks = training_blocks(model)
    if not blocks or any(rewriting(block) or not block.record.formulation.has_rows for block in blocks):
        return
    for block in blocks:
        refit_box(block)
    statement = _statement(model, blocks)
    if statement is None or all(block.record.box.fitted_to == statement for block in blocks):
        return
    solutions = [(block, block.radius.value, solved_weights(block)) for block in blocks if not is_unsolved(block)]
    with ExitStack() as stack:
        if not list(users_components(model, (pyo.Objective,))):
            # The user may relax their disjunctions before they write an objective.
            blocks[0].objective.activate()
            stack.callback(blocks[0].objective.deactivate)
        _resize(model, blocks)
    for block in blocks:
        _note_big_m_bounds(model, block)
        block.record.box.fitted_to = statement
    for block, radius, weights in solutions:
        if block.radius.value != radius:
            assign(point_values(block, weights))
