"""Checks on a block's components, before its expressions are read: only an LP or MILP can be a lower level."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ActiveComponent
from pyomo.core.kernel.base import ICategorizedObject

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import listing

_HARMLESS = (pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix)
_KERNEL_ROWS = ("IConstraint", "ISOS", "IBlock")
_RELAX = (
    "Relax it first: TransformationFactory('gdp.bigm').apply_to(model), or 'gdp.hull'. Both need bounds on the "
    "variables in the disjuncts."
)
_KERNEL = "pyomo.kernel is not supported: write it with the ConcreteModel, Var and Constraint of pyomo.environ."
_REMEDIES = {
    "SOSConstraint": "Write it with binary variables; for a Piecewise, choose pw_repn='INC', 'CC' or 'MC'.",
    "PiecewiseLinearFunction": "Apply TransformationFactory('contrib.piecewise.inner_repn_gdp'), then 'gdp.bigm'.",
    "Complementarity": "Convert it with TransformationFactory('mpec.simple_disjunction'), and then 'gdp.bigm'.",
    "LogicalConstraint": "Convert it first: TransformationFactory('core.logical_to_linear').apply_to(model).",
    "Disjunction": _RELAX,
    "Disjunct": _RELAX,
    "Arc": "Expand it first: TransformationFactory('network.expand_arcs').apply_to(model).",
}


def check_block(block: Any) -> None:
    """Refuse what is not one constructed, active block."""
    if isinstance(block, pyo.Block) and block.is_indexed():
        raise InputError(f"The Block {block.name} is indexed. Pass one of its members, as in {block.name}[i].")
    if isinstance(block, ICategorizedObject):
        raise InputError(f"The model is a pyomo.kernel {type(block).__name__}. {_KERNEL}")
    if not isinstance(block, BlockData):
        raise InputError(f"Pass a Pyomo ConcreteModel or Block, not a {type(block).__name__}.")
    if not block.parent_component().is_constructed():
        raise InputError(
            "The model is abstract (or a Block that belongs to no model), so it has no rows yet. "
            "Pass the result of create_instance(), and name that instance's components."
        )
    if not block.active:
        raise InputError(f"The Block {block.name} is deactivated, so it has no rows. Call its activate().")
    for inner in block.block_data_objects(active=True):
        if getattr(type(inner), "is_training_block", False):
            raise InputError(
                f"{inner.parent_block().name} is already transformed by spo.exact: it holds {inner.name}. "
                "Start from the original model; create_using() leaves that untouched."
            )


def _unusable_kind(component: Any) -> str | None:
    """The kind of restriction that an active ``component`` is, if no MILP has it."""
    if component.ctype is pyo.Suffix:
        # This is how AMPL's solvers are told of an SOS.
        marks = component.local_name == "sosno" and component.export_enabled() and len(component)
        return "SOSConstraint" if marks else None
    # The transformations for MPEC solvers leave an ordinary row, and mark it.
    if hasattr(component, "_complementarity") or hasattr(component, "_complementarity_type"):
        return "Complementarity"
    if component.ctype in _HARMLESS or not isinstance(component, ActiveComponent):
        return None
    return component.ctype.__name__ if any(data.active for data in component.values()) else None


def _check_components(block: Any) -> None:
    for component in block.component_objects(active=True, descend_into=True):
        if (kind := _unusable_kind(component)) is not None:
            remedy = _REMEDIES.get(kind, "Transform it into linear constraints first, or deactivate it.")
            raise InputError(f"The {kind} {component.name} cannot be part of an LP or MILP as it is. {remedy}")
    for inner in block.block_data_objects(active=True):
        for name, held in getattr(inner, "__dict__", {}).items():
            if isinstance(held, ICategorizedObject) and held.active and held.ctype.__name__ in _KERNEL_ROWS:
                raise InputError(f"{name} is a pyomo.kernel {type(held).__name__}, which would be ignored. {_KERNEL}")


def only_objective(block: Any) -> Any:
    """The block's one active objective. Refuses components that no MILP has, such as an SOS or a Disjunction."""
    check_block(block)
    _check_components(block)
    objectives = list(block.component_data_objects(pyo.Objective, active=True))
    name = "The model" if block.parent_block() is None else block.name
    if not objectives:
        raise InputError(f"{name} has no active objective. Add the Objective that uses the costs, or activate it.")
    if len(objectives) > 1:
        raise InputError(
            f"{name} has {len(objectives)} active objectives: {listing(o.name for o in objectives)}. "
            "Deactivate all but one, or pass the Block that holds the lower level alone."
        )
    return objectives[0]
