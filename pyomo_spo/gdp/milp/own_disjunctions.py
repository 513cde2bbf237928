"""The user's own disjunctions on the weights. Their Ms come from the box, so relaxed they hold only inside it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import identify_variables
from pyomo.gdp import Disjunct, Disjunction
from pyomo.repn import generate_standard_repn

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.weights import weight_vars


def _rows(disjunction: Any) -> Iterator[Any]:
    for disjunct in disjunction.disjuncts:
        yield from disjunct.component_data_objects(pyo.Constraint, active=True, descend_into=(pyo.Block, Disjunct))


def variables_of(disjunction: Any) -> Iterator[Any]:
    """The variables in the rows of ``disjunction``, nested ones included."""
    return (variable for row in _rows(disjunction) for variable in identify_variables(row.expr))


def disjunctions_on_weights(model: Any, blocks: list[Any]) -> list[Any]:
    """The outermost active disjunctions of the user's that constrain a weight of ``blocks``."""
    weights = ComponentSet(weight for block in blocks for weight in weight_vars(block))
    return [
        disjunction
        for disjunction in model.component_data_objects(Disjunction, active=True)
        if not any(disjunction.parent_block() is block.lower_level for block in blocks)
        and any(variable in weights for variable in variables_of(disjunction))
    ]


def weights_to_hold(block: Any, disjunctions: list[Any]) -> Array | None:
    """Weights as large as any one row of ``disjunctions`` needs; None if no row on weights alone excludes 0."""
    position = ComponentMap((weight, j) for j, weight in enumerate(weight_vars(block)))
    needed = np.zeros(len(position))
    for row in (row for disjunction in disjunctions for row in _rows(disjunction)):
        terms = generate_standard_repn(row.body)
        if not terms.linear_vars or not all(variable in position for variable in terms.linear_vars):
            continue
        shortfall = np.clip(terms.constant, -np.inf if row.lb is None else row.lb, row.ub) - terms.constant
        coefficients = np.zeros(len(position))
        coefficients[[position[variable] for variable in terms.linear_vars]] = terms.linear_coefs
        smallest = np.sign(coefficients) * shortfall / abs(coefficients).sum()
        needed = np.where(abs(smallest) > abs(needed), smallest, needed)
    return needed if needed.any() else None
