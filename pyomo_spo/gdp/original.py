"""The user's lower level as the transformation read it. Training would ignore a later change, so that is refused."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.common.numeric_types import native_types

from pyomo_spo.model.components import entries_in, nodes_of

_AGAIN = "Make the change in the original model, and transform that again"


@dataclass
class Original:
    """The lower level's components. They are copied along with the model."""

    parts: list[tuple[Any, Any, Any]] = field(default_factory=list)
    """Each row, objective, named Expression, Var and frozen Param, with its ``_expression`` and its ``_numbers``."""
    variables: list[Any] = field(default_factory=list)
    """The Vars that each sample decides anew."""
    components: list[Any] = field(default_factory=list)
    """Those of the ``parts``. Pyomo cannot copy an entry whose component was deleted and has been collected."""

    @classmethod
    def of(cls, block: Any, frozen: ComponentSet) -> Original:
        """Note what is active in ``block``. Of its mutable Params, those that are ``frozen`` count."""
        rows = entries_in(block, (pyo.Constraint, pyo.Objective), active=True)
        nodes = ComponentSet(node for row in rows for node in nodes_of(row.expr))
        variables = [node for node in nodes if node.is_variable_type()]
        nodes.update(param for variable in variables for param in _params_in([variable.lower, variable.upper]))
        params = [node for node in nodes if _is_param(node) and node.parent_component() in frozen]
        named = [node for node in nodes if node.is_named_expression_type()]
        containers = ComponentSet(row.parent_component() for row in rows if row.parent_component().is_indexed())
        parts = [*rows, *containers, *named, *variables, *params]
        return cls(
            [(part, _expression(part), _numbers(part)) for part in parts],
            [variable for variable in variables if not variable.fixed],
            list(ComponentSet(part.parent_component() for part in parts)),
        )

    def change(self, components: list[Any]) -> str:
        """How it was changed, or used by the user's active ``components``, and the remedy. Empty if it was not."""
        for part, expression, numbers in self.parts:
            if _has_changed(part, expression, numbers):
                return (
                    f"{part.name} has changed since spo.exact read the lower level, and training would ignore that. "
                    f"{_AGAIN}."
                )
        decided = ComponentSet(self.variables)
        for component in components:
            for variable in (variable for variable in variables_in(component) if variable in decided):
                return (
                    f"{component.name} uses {variable.name}, which the lower level decides anew for each sample, and "
                    f"training would ignore it. {_AGAIN}; or use spo.decision, with formulation='tree' or "
                    "'complementarity'."
                )
        return ""


def variables_in(component: Any) -> list[Any]:
    """The Vars of a row, an objective, an SOS or a logical constraint. A binary stands for its Boolean."""
    if component.ctype is pyo.SOSConstraint:
        return list(component.variables)
    leaves = (node for node in nodes_of(component.expr) if node.is_variable_type())
    found = (leaf.get_associated_binary() if leaf.is_logical_type() else leaf for leaf in leaves)
    return [variable for variable in found if variable is not None]


def _has_changed(part: Any, expression: Any, numbers: Any) -> bool:
    if part.parent_block() is None:
        # It was deleted. The rows keep a Var or a Param as it was, and the user may only want its name.
        return part.ctype is pyo.Constraint
    return _expression(part) is not expression or _numbers(part) != numbers


def _is_param(node: Any) -> bool:
    return bool(node.is_parameter_type() and node.is_component_type())


def _params_in(expressions: list[Any]) -> list[Any]:
    return [
        node for each in expressions if type(each) not in native_types for node in nodes_of(each) if _is_param(node)
    ]


def _expression(part: Any) -> Any:
    """What ``part`` holds, unless that is a plain number. Changing it puts another object there."""
    expression = None if part.is_indexed() else getattr(part, "expr", None)
    return None if type(expression) in native_types else expression


def _numbers(part: Any) -> Any:
    """All else that matters of ``part``."""
    if part.is_indexed():
        return len(part)
    if part.ctype is pyo.Var:
        # A bound with a Param may have no value, and a frozen Param is a part of its own.
        sides = (part.value, part.value) if part.fixed else (part.lower, part.upper)
        low, high = ([p.local_name for p in _params_in([side])] or pyo.value(side, exception=False) for side in sides)
        return low, high, low == high or part.is_integer()
    if part.ctype is pyo.Param:
        return pyo.value(part, exception=False)
    return getattr(part, "sense", 0), part.expr if type(part.expr) in native_types else None
