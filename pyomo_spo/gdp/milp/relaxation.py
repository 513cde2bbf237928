"""Turn a model with training blocks into a MILP, in place."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.common.errors import MouseTrap
from pyomo.core.expr.logical_expr import AllDifferentExpression
from pyomo.core.expr.relational_expr import RelationalExpression
from pyomo.gdp import Disjunction, GDP_Error

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.gdp.lower_level import users_components
from pyomo_spo.gdp.milp.user_disjunctions import disjunctions_on_weights, rows_of, weights_to_hold
from pyomo_spo.gdp.weights import refit_box
from pyomo_spo.lp.solvers import Indicator, Solver

RELAXATIONS = {"bigm": 8, "hull": 60, "mbigm": 40, "indicator": 8}
"""How many times as long as building a block it takes to relax it and hand it to a solver a few times."""

_ON_NUMBERS = (RelationalExpression, AllDifferentExpression)


def check_relaxation(relaxation: object, solver: Solver) -> str:
    """``relaxation``, if it is one that ``solver`` can take."""
    name = options.one_of("relaxation", relaxation, RELAXATIONS)
    if name == "indicator" and not solver.supports_indicators:
        raise InputError(
            f"The solver {solver.name!r} has no indicator constraints. Use relaxation='indicator' with 'scip', "
            "'gurobi', 'cplex', 'xpress' or 'cbc', or choose relaxation='bigm'."
        )
    return name


def check_logic(model: Any) -> None:
    """Refuse the logical constraints that Pyomo cannot make linear. It reads some of them as False without a word."""
    for constraint in users_components(model, (pyo.LogicalConstraint,)):
        waiting = [constraint.expr]
        while waiting:
            node = waiting.pop()
            if isinstance(node, _ON_NUMBERS):
                raise InputError(
                    f"The LogicalConstraint {constraint.name} holds the relation {node}, and logic can only join "
                    "Boolean variables. Put the relation in a Disjunct and use its indicator_var, or write a "
                    "Constraint."
                )
            waiting += getattr(node, "args", ())


def _as_indicators(block: Any) -> list[Indicator]:
    indicators = []
    block.lower_level.exactly_one = pyo.ConstraintList()
    for choice in block.lower_level.choice.values():
        block.lower_level.exactly_one.add(sum(disjunct.binary_indicator_var for disjunct in choice.disjuncts) == 1)
        for disjunct in (disjunct for disjunct in choice.disjuncts if disjunct.active):
            indicators += [Indicator(disjunct.binary_indicator_var, row) for row in disjunct.holds.values()]
            # Deactivating a Disjunct also fixes its indicator to False.
            indicator = disjunct.indicator_var
            value, is_fixed = indicator.value, indicator.fixed
            disjunct.deactivate()
            indicator.set_value(value)
            if not is_fixed:
                indicator.unfix()
    block.lower_level.choice.deactivate()
    return indicators


def _relax_plainly(model: Any, relaxation: str, targets: list[Any] | None = None) -> None:
    try:
        pyo.TransformationFactory("gdp.hull" if relaxation == "hull" else "gdp.bigm").apply_to(model, targets=targets)
    except (GDP_Error, MouseTrap) as error:
        raise InputError(f"One of the model's own disjunctions cannot be relaxed. {error}") from error


def relax_user_disjunctions(model: Any, blocks: list[Any], relaxation: str) -> list[Any]:
    """Relax the user's disjunctions on the weights, in a box that holds them; return the rows that stand for them."""
    disjunctions = disjunctions_on_weights(model, blocks)
    if not disjunctions:
        return []
    rows = [row for disjunction in disjunctions for row in rows_of(disjunction)]
    for block in blocks:
        if (needed := weights_to_hold(block, rows)).any():
            block.record.box.holding = needed
            refit_box(block)
    before = ComponentSet(model.component_data_objects(pyo.Constraint, active=True))
    _relax_plainly(model, relaxation, disjunctions)
    return [row for row in model.component_data_objects(pyo.Constraint, active=True) if row not in before]


def relax(model: Any, blocks: list[Any], relaxation: str, solver: Solver) -> list[Indicator]:
    """Relax whatever disjunctions are left in ``model``; return the rows that the solver must switch itself."""
    blocks = [block for block in blocks if not block.lower_level.is_relaxed]
    indicators = [row for block in blocks for row in _as_indicators(block)] if relaxation == "indicator" else []
    if relaxation == "mbigm":
        for block in blocks:
            pyo.TransformationFactory("gdp.mbigm").apply_to(
                model,
                targets=[block],
                bigM=block.record.formulation.pairwise_big_m(block),
                solver=solver.pyomo_solver(),
                reduce_bound_constraints=False,
                threads=1,
            )
    if list(model.component_data_objects(pyo.LogicalConstraint, active=True)):
        pyo.TransformationFactory("core.logical_to_linear").apply_to(model)
    if list(model.component_data_objects(Disjunction, active=True)):
        _relax_plainly(model, relaxation)
    return indicators
