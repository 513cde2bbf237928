"""Refuse expressions that hold components on which Pyomo's walkers would fail with an unclear message."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import GetItemExpression, MaxExpression, MinExpression
from pyomo.core.kernel.base import ICategorizedObject

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import nodes_of, root_of
from pyomo_spo.model.expansion import nonlinear

_DISCRETISE = (
    "of a DAE model that is not discretised. Discretise every ContinuousSet first, as with "
    "TransformationFactory('dae.finite_difference').apply_to(model, nfe=10), or 'dae.collocation'."
)


def _fault_of_variable(variable: Any, root: Any) -> str | None:
    if isinstance(variable, ICategorizedObject):
        return "a pyomo.kernel variable. Declare it as a Var of pyomo.environ."
    if (component := variable.parent_component()) is None:
        return "an entry of a Var that was deleted. Build the expression again without it."
    if component.ctype.__name__ == "DerivativeVar":
        return f"the derivative {component.name} {_DISCRETISE}"
    if root_of(component) is not root and pyo.ComponentUID(component).find_component_on(root) is not None:
        return f"{variable.name} of another model, or a deleted one of that name. Use this model's own Var."
    return None


def _fault(node: Any, root: Any) -> str | None:
    """What is wrong with ``node`` and the remedy, to complete "The constraint c uses ...". None if it is fine."""
    if isinstance(node, GetItemExpression):
        return f"{node}, whose index is no plain value. Choose among the entries with binary variables, or use value()."
    kind = node.ctype.__name__ if node.is_component_type() and not node.is_variable_type() else None
    if kind == "Connector":
        return f"the Connector {node.name}. Expand it: TransformationFactory('core.expand_connectors').apply_to(model)."
    # On a set that has only its two ends, the trapezoid rule says nothing.
    if kind == "Integral" and len(node.parent_component().get_continuousset()) <= 2:
        return f"the Integral {node.name} {_DISCRETISE}"
    if node.is_named_expression_type() and node.expr is None:
        return f"the Expression {node.name}, which is empty. Give it an expression."
    return _fault_of_variable(node, root) if node.is_variable_type() else None


def check_expression(expression: Any, where: str, block: Any) -> None:
    """Refuse an ``expression`` of ``block`` that holds more than numbers, Params and the Vars of an LP or MILP."""
    nodes, root = nodes_of(expression), root_of(block)
    for node in nodes:
        if (fault := _fault(node, root)) is not None:
            raise InputError(f"{where} uses {fault}")
    for node in nodes:
        if isinstance(node, MaxExpression | MinExpression) and not node.is_fixed():
            raise nonlinear(where, node)
