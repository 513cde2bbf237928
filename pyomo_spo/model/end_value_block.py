"""Write an end value into the user's model, as a block of its own and one more term of the objective."""

from __future__ import annotations

import operator
from typing import Any

import pyomo.environ as pyo

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.model.formula import Formula, Number
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.model.writing import set_objective, without

END_VALUE = "spo_end_value"
"""The name of the block, beside the objective."""

_OPERATIONS = {
    "sum": lambda *terms: sum(terms),
    "product": operator.mul,
    "quotient": operator.truediv,
    "pow": operator.pow,
    "abs": abs,
    "if": pyo.Expr_if,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
}


def _expression(number: Number, leaves: list[Any], model: Any) -> Any:
    if not isinstance(number, Formula):
        return float(number)
    if number.operation == "given":
        return operator.getitem(*leaves[number.arguments[0]].locate(model))
    function = _OPERATIONS.get(number.operation) or getattr(pyo, number.operation)
    return function(*(_expression(argument, leaves, model) for argument in number.arguments))


def _block(level: LowerLevel, model: Any, numbers: Array) -> Any:
    """Its Var ``worth`` is the end value. Each state is its first break, plus its pieces, less the last of those."""
    assert level.carry is not None
    leaves = [*(address for param in level.given for address in param.addresses), *level.cost_addresses]
    block, segments, cost = pyo.Block(concrete=True), (numbers.shape[1] - 3) // 2, 0.0
    block.piece = pyo.Var(range(len(numbers)), range(segments + 2), within=pyo.NonNegativeReals)
    block.worth, block.state = pyo.Var(initialize=0.0), pyo.Constraint(range(len(numbers)))
    for k, (form, (first, *rest)) in enumerate(zip(level.carry.forms.usage, numbers.tolist(), strict=True)):
        variables = (operator.getitem(*level.variable_addresses[j].locate(model)) for j, _ in form.terms)
        state = sum(_expression(a, leaves, model) * x for (_, a), x in zip(form.terms, variables, strict=True))
        *inside, below, above = pieces = [block.piece[k, j] for j in range(segments + 2)]
        for piece, width in zip(inside, rest, strict=False):
            piece.setub(width)
        block.state[k] = state + _expression(form.constant, leaves, model) == first + sum(inside) - below + above
        cost += sum(price * piece for price, piece in zip(rest[segments:], pieces, strict=True))
    block.sum = pyo.Constraint(expr=block.worth == level.sense * cost)
    return block


def write_end_value(level: LowerLevel, model: Any, numbers: Array | None) -> None:
    """Replace any earlier end value by that with the ``end_numbers`` (k, 2 S + 3) of one sample, or by none."""
    objective = operator.getitem(*level.objective_address.locate(model))
    parent, block = objective.parent_block(), None if numbers is None else _block(level, model, numbers)
    earlier, expression = parent.component(END_VALUE), objective.expr
    if earlier is not None:
        if earlier.ctype is not pyo.Block or earlier.component("worth") is None:
            raise InputError(f"The model has a {END_VALUE} of its own, and the end value needs that name. Rename it.")
        expression = without(expression, [earlier.worth])
    set_objective(objective, expression if block is None else expression + block.worth)
    parent.del_component(END_VALUE)
    if block is not None:
        parent.add_component(END_VALUE, block)
