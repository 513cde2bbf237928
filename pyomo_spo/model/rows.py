"""The constraints of a block, whichever way they are stored, and those outside it that bear on its variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.boolean_var import BooleanVarData
from pyomo.core.expr import RangedExpression
from pyomo.gdp import Disjunct

from pyomo_spo.model.components import Address, entries_in, is_inside, nodes_of, root_of


@dataclass(frozen=True, eq=False)
class MatrixRow:
    """A row of a MatrixConstraint, with the parts of a Constraint's interface that Pyomo does not give it."""

    name: str
    expr: RangedExpression
    equality = False
    """It is never taken for the definition of a total."""

    def to_bounded_expression(self) -> tuple[Any, ...]:
        """The lower side, the body and the upper side."""
        return tuple(self.expr.args)


def readable(row: Any) -> Any:
    """``row``, or a stand-in if it stores no expression."""
    if hasattr(row, "expr"):
        return row
    name = f"{row.parent_component().name}[{row.index()}]"
    return MatrixRow(name, RangedExpression((row.lower, row.body, row.upper), (False, False)))


def active_rows(block: Any) -> list[Any]:
    """The active constraints in ``block`` and its active Blocks."""
    return [readable(row) for row in entries_in(block, pyo.Constraint, active=True)]


def names_of(rows: list[Any]) -> list[str]:
    """The name of each of ``rows``. Asking each for its own takes three times as long."""
    if any(isinstance(row, MatrixRow) for row in rows):
        return [row.name for row in rows]
    return [address.name for address in Address.of_entries(rows)]


def _variables_in(row: Any) -> list[Any]:
    if row.ctype is pyo.SOSConstraint:
        return list(row.get_variables())
    nodes = nodes_of(readable(row).expr if row.ctype is pyo.Constraint else row.expr)
    return [node.get_associated_binary() if isinstance(node, BooleanVarData) else node for node in nodes]


def rows_outside(block: Any, variables: ComponentSet) -> dict[str, str]:
    """The active constraints of the model, outside ``block``, on its free ``variables``: the first of those, by row."""
    root, found = root_of(block), {}
    kinds = (pyo.Constraint, pyo.SOSConstraint, pyo.LogicalConstraint)
    for row in () if root is block else entries_in(root, kinds, active=True, descend_into=(pyo.Block, Disjunct)):
        if not is_inside(row, block) and (used := [v for v in _variables_in(row) if v in variables and not v.fixed]):
            found[(readable(row) if row.ctype is pyo.Constraint else row).name] = used[0].name
    return found
