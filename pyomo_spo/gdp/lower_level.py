"""The Block ``spo.lower_level``: all the rows that the transformation writes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, declare_custom_block
from pyomo.gdp import Disjunct, Disjunction


@declare_custom_block(name="LowerLevel")
class LowerLevelData(BlockData):
    """Holds a formulation's disjunctions in ``choice``, their disjuncts in ``case``, and its other rows.

    The rows ``link`` tie the weights to the scaled point.
    """

    def sides(self) -> list[list[Any]]:
        """The binaries of each disjunction."""
        return [[disjunct.binary_indicator_var for disjunct in choice.disjuncts] for choice in self.choice.values()]

    @property
    def is_relaxed(self) -> bool:
        """Whether no disjunction is left."""
        return not any(choice.active for choice in self.choice.values())


def empty_lower_level() -> Any:
    """One without rows."""
    lower_level = LowerLevel(concrete=True)  # type: ignore[name-defined]  # noqa: F821
    lower_level.link = pyo.ConstraintList()
    lower_level.case, lower_level.choice = Disjunct(pyo.Any), Disjunction(pyo.Any)
    lower_level.BigM = pyo.Suffix(direction=pyo.Suffix.LOCAL)
    return lower_level


def outside_lower_levels(block: Any, kinds: tuple[type, ...], active: bool | None = None) -> Iterator[Any]:
    """The components of these ``kinds`` in ``block``, its Blocks and its Disjuncts, but for the lower levels'."""
    yield from block.component_data_objects(kinds, active=active, descend_into=False)
    for inner in block.component_data_objects((pyo.Block, Disjunct), active=active, descend_into=False):
        if not isinstance(inner, LowerLevelData):
            yield from outside_lower_levels(inner, kinds, active)


def users_components(model: Any, kinds: tuple[type, ...]) -> Iterator[Any]:
    """The active rows or objectives of these ``kinds``, but for those that a formulation wrote."""
    return outside_lower_levels(model, kinds, active=True)


def is_altered(block: Any) -> bool:
    """Whether the user has fixed an indicator of a training ``block``, or added to its rows other than by relaxing."""
    added = set(block.lower_level.component_map()) - block.record.written.names
    has_fixed = any(y.fixed for sides in block.lower_level.sides() for y in sides)
    return has_fixed or any(not name.startswith("_pyomo") for name in added)
