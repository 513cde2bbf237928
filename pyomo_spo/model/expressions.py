"""Refuse expressions that hold components on which Pyomo's walkers would fail with an unclear message."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import GetItemExpression, MaxExpression, MinExpression
from pyomo.core.kernel.base import ICategorizedObject

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import Nodes, root_of
from pyomo_spo.model.expansion import nonlinear

_DISCRETISE = (
    "of a DAE model that is not discretised. Discretise every ContinuousSet first, as with "
    "TransformationFactory('dae.finite_difference').apply_to(model, nfe=10), or 'dae.collocation'."
)


def _fault_of_variable(variable: Any, root: Any, sound: set[int]) -> str | None:
    """``sound`` holds the ids of the Vars that have been found to be fine."""
    if isinstance(variable, ICategorizedObject):
        return "a pyomo.kernel variable. Declare it as a Var of pyomo.environ."
    if (component := variable.parent_component()) is None:
        return "an entry of a Var that was deleted. Build the expression again without it."
    if id(component) in sound:
        return None
    if component.ctype.__name__ == "DerivativeVar":
        return f"the derivative {component.name} {_DISCRETISE}"
    if root_of(component) is not root and pyo.ComponentUID(component).find_component_on(root) is not None:
        return f"{variable.name} of another model, or a deleted one of that name. Use this model's own Var."
    sound.add(id(component))
    return None


def _fault(node: Any) -> str | None:
    """What is wrong with ``node`` and the remedy, to complete "The constraint c uses ...". None if it is fine."""
    if isinstance(node, GetItemExpression):
        return f"{node}, whose index is no plain value. Choose among the entries with binary variables, or use value()."
    kind = node.ctype.__name__ if node.is_component_type() else None
    if kind == "Connector":
        return f"the Connector {node.name}. Expand it: TransformationFactory('core.expand_connectors').apply_to(model)."
    # On a set that has only its two ends, the trapezoid rule says nothing.
    if kind == "Integral" and len(node.parent_component().get_continuousset()) <= 2:
        return f"the Integral {node.name} {_DISCRETISE}"
    if node.is_named_expression_type() and node.expr is None:
        return f"the Expression {node.name}, which is empty. Give it an expression."
    return None


def check_expression(nodes: Nodes, where: str, root: Any, sound: set[int]) -> None:
    """Refuse the ``nodes`` of an expression in the model ``root``, unless they suit an LP or MILP."""
    faults = [
        *map(_fault, nodes.operations + nodes.others),
        *(_fault_of_variable(v, root, sound) for v in nodes.variables),
    ]
    for fault in filter(None, faults):
        raise InputError(f"{where} uses {fault}")
    for node in nodes.operations:
        if isinstance(node, MaxExpression | MinExpression) and not node.is_fixed():
            raise nonlinear(where, node)
