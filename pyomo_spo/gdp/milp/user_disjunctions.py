"""The user's own disjunctions on the weights. Their Ms come from the box, so relaxed they hold only inside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr.visitor import identify_variables
from pyomo.gdp import Disjunct, Disjunction
from pyomo.repn import generate_standard_repn

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.weights import weight_vars


def rows_of(disjunction: Any) -> Iterator[Any]:
    """The rows of ``disjunction``, nested ones included."""
    for disjunct in disjunction.disjuncts:
        yield from disjunct.component_data_objects(pyo.Constraint, active=True, descend_into=(pyo.Block, Disjunct))


def variables_of(disjunction: Any) -> Iterator[Any]:
    """The variables in the rows of ``disjunction``, nested ones included."""
    return (variable for row in rows_of(disjunction) for variable in identify_variables(row.expr))


def disjunctions_on_weights(model: Any, blocks: list[Any]) -> list[Any]:
    """The outermost active disjunctions of the user's that constrain a weight of ``blocks``."""
    weights = ComponentSet(weight for block in blocks for weight in weight_vars(block))
    return [
        disjunction
        for disjunction in model.component_data_objects(Disjunction, active=True)
        if not any(disjunction.parent_block() is block.lower_level for block in blocks)
        and any(variable in weights for variable in variables_of(disjunction))
    ]


def _range(coefficient: float, variable: Any) -> Array:
    """The least and the most that a term can add to its row. A binary's are swapped, since either may be forced."""
    lower, upper = variable.bounds
    ends = np.sort(coefficient * np.array([-np.inf if lower is None else lower, np.inf if upper is None else upper]))
    return ends[::-1] if variable.is_binary() else ends


def weights_to_hold(block: Any, rows: Iterable[Any]) -> Array:
    """Weights as large as any one of ``rows`` needs, under the least favourable values of its binaries."""
    position = ComponentMap((weight, j) for j, weight in enumerate(weight_vars(block)))
    needed = np.zeros(len(position))
    for row in rows:
        terms = generate_standard_repn(row.body)
        coefficients, rest = np.zeros(len(position)), np.full(2, float(terms.constant))
        for coefficient, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True):
            if variable in position:
                coefficients[position[variable]] = coefficient
            elif coefficient:
                rest += _range(coefficient, variable)
        if not (terms.is_linear() and coefficients.any()):
            continue
        up = 0.0 if row.lb is None else max(row.lb - rest[1], 0.0)
        down = 0.0 if row.ub is None else min(row.ub - rest[0], 0.0)
        smallest = np.sign(coefficients) * max(up, down, key=abs) / abs(coefficients).sum()
        needed = np.where(abs(smallest) > abs(needed), smallest, needed)
    return needed
