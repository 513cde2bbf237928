"""The user's Params and Vars: listing their entries, and finding them again in a copy of the model."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.common.numeric_types import native_types
from pyomo.core.base.component import Component, ComponentData
from pyomo.core.base.component_namer import index_repr
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.kernel.base import ICategorizedObject

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Columns

# What an argument may name, where that is not just a mutable Param.
_NAMEABLE = {
    "cost": ((pyo.Param, pyo.Var), "mutable Param or a Var"),
    "uncertain": ((pyo.Param, pyo.Var, pyo.Constraint), "mutable Param, a fixed Var or a Constraint"),
    "carry": ((pyo.Param,), "mutable Param"),
    "commit": ((pyo.Var,), "Var"),
    "penalty": ((pyo.Constraint,), "Constraint"),
}


def root_of(component: Any) -> Any:
    """The outermost block above ``component``."""
    while component.parent_block() is not None:
        component = component.parent_block()
    return component


def find_component(block: Any, name: str) -> Any:
    """The component called ``name``, in ``block`` or else in its model."""
    try:
        return next((c for b in (block, root_of(block)) if (c := b.find_component(name)) is not None), None)
    except (AssertionError, OSError, ValueError, IndexError):
        # Pyomo's parser raises these on text that is no name.
        return None


def is_inside(component: Any, block: Any) -> bool:
    """Whether ``component`` is ``block``, or sits in it at any depth."""
    while component is not None and component is not block:
        component = component.parent_block()
    return component is block


def entries_in(block: Any, kinds: Any, *, active: bool | None = None, descend_into: Any = True) -> list[Any]:
    """As ``block.component_data_objects``, which raises on a MatrixConstraint."""
    components = block.component_objects(kinds, active=active, descend_into=descend_into)
    # The hooks of a training block are empty, and reading their values would set them off.
    entries = (entry for each in filter(len, components) for entry in each.values())
    return list(ComponentSet(entry for entry in entries if not active or entry.active))


class Nodes(NamedTuple):
    """All in an expression but plain values, once each. The operations include named expressions."""

    operations: list[Any]
    params: list[Any]
    variables: list[Any]
    others: list[Any]


# By type, the field of Nodes that holds it. Asking each node itself would take most of a walk.
_FIELDS: dict[type, int | None] = {}


def _field_of(node: Any) -> int | None:
    if type(node) in native_types or not hasattr(node, "is_expression_type"):
        return None
    if node.is_expression_type():
        return 0
    if node.is_variable_type():
        return 2
    return 1 if node.is_parameter_type() else 3


def walk(expression: Any) -> Nodes:
    """The nodes of ``expression``, each kind from left to right."""
    nodes, seen, waiting = Nodes([], [], [], []), set(), [expression]
    while waiting:
        node = waiting.pop()
        if (kind := type(node)) not in _FIELDS:
            _FIELDS[kind] = _field_of(node)
        if (field := _FIELDS[kind]) is not None and id(node) not in seen:
            seen.add(id(node))
            nodes[field].append(node)
            if field == 0:
                waiting += reversed(node.args)
    return nodes


def nodes_of(expression: Any) -> list[Any]:
    """Everything in ``expression`` but plain values, once each: operations, named expressions and leaves."""
    return [node for nodes in walk(expression) for node in nodes]


def leaves_of(expression: Any) -> list[Any]:
    """The mutable Params and the Vars, fixed or not, in ``expression``."""
    nodes = walk(expression)
    return nodes.params + nodes.variables


def stored_entry(component: Any, index: Hashable) -> Any:
    """``component[index]``, or None if asking for it would create it in the user's model."""
    # A Param with a default claims to contain every index, so its base class is asked.
    return component[index] if IndexedComponent.__contains__(component, index) else None


def _index_in(component: Any, index: Hashable) -> Hashable:
    """``index``, or the one of ``component`` whose text it is: a pickle keeps some labels only as text."""
    indices = component.index_set()
    if isinstance(index, str) and index not in indices and indices.isfinite():
        return next((member for member in indices if str(member) == index), index)
    return index


@dataclass(frozen=True)
class Address:
    """Where an entry of a component sits in a model, or in any copy of it."""

    path: tuple[tuple[str, Hashable], ...]
    """The local name and the index of each block on the way down from the model, and last those of the entry."""
    name: str = field(compare=False)
    ctype: type
    """Pyomo's kind of the component, such as Param or Var."""

    @classmethod
    def of(cls, component: Any, index: Hashable) -> Address:
        """The address of ``component[index]``, which need not exist yet."""
        return cls.all_of(component, [index])[0]

    @classmethod
    def all_of(cls, component: Any, indices: Iterable[Hashable]) -> list[Address]:
        """The addresses of several entries of one ``component``."""
        above: tuple[tuple[str, Hashable], ...] = ()
        block = component.parent_block()
        while block is not None and block.parent_block() is not None:
            above = ((block.parent_component().local_name, block.index()), *above)
            block = block.parent_block()
        name = component.name
        local_name = component.local_name
        ctype = component.ctype
        is_indexed = component.is_indexed()
        return [cls((*above, (local_name, i)), name + index_repr(i) if is_indexed else name, ctype) for i in indices]

    @classmethod
    def of_entries(cls, entries: Iterable[Any]) -> list[Address]:
        """The addresses of ``entries``. Pyomo's own ``index()`` would store a scalar Param that has no value yet."""
        addresses = []
        for _, run in groupby(entries, lambda data: id(data.parent_component())):
            component = (members := list(run))[0].parent_component()
            addresses += cls.all_of(component, [data.index() if component.is_indexed() else None for data in members])
        return addresses

    @classmethod
    def of_entry(cls, data: Any) -> Address:
        """The address of one entry."""
        return cls.of_entries([data])[0]

    @property
    def index(self) -> Hashable:
        """The index of the entry in its component."""
        return self.path[-1][1]

    @property
    def component_name(self) -> str:
        """The name without the index."""
        if self.index is None:
            return self.name
        if self.name.endswith(suffix := index_repr(self.index)):
            return self.name.removesuffix(suffix)
        # A pickle kept the index only as text, which is not how the name spells it.
        local_name = self.path[-1][0]
        return self.name[: self.name.rindex(f"{local_name}[") + len(local_name)]

    def locate(self, model: Any) -> tuple[Any, Hashable]:
        """The component of ``model`` that holds this entry, and its index there."""
        if getattr(model, "ctype", None) is not pyo.Block:
            raise InputError(f"Pass the Pyomo model to write into first, not a {type(model).__name__}.")
        block = root_of(model)
        for depth, (name, label) in enumerate(self.path, 1):
            component = block.component(name) if hasattr(block, "component") else None
            if not isinstance(component, IndexedComponent):
                break
            index = _index_in(component, label)
            if depth == len(self.path) and component.ctype is self.ctype and index in component.index_set():
                return component, index
            block = stored_entry(component, index)
        raise InputError(
            f"The model has no {self.ctype.__name__} {self.name}. "
            "Pass the model that the Problem was made from, or a copy of it."
        )

    def entry_in(self, model: Any) -> Entry:
        """This entry in ``model``, without creating it there."""
        component, index = self.locate(model)
        data = stored_entry(component, index) if component.is_indexed() else component
        return Entry(component, Address.of(component, index), data)


@dataclass(frozen=True)
class Entry:
    """One entry of a Param, a Var or a Constraint that the user named."""

    component: Any
    address: Address
    data: Any
    """None for an entry that no expression has asked for: asking would create it in the user's model."""

    @property
    def key(self) -> tuple[int, Hashable]:
        """What tells it from every other entry."""
        return id(self.component), self.address.index


class Immutable(InputError):
    """An immutable ``param`` was named."""

    def __init__(self, message: str, param: Any = None) -> None:
        super().__init__(message)
        self.param = param


def _entries_of(item: Any, keyword: str) -> list[Entry]:
    if isinstance(item, Entry):
        return [item]
    immutable = "Pyomo has already folded it into plain numbers. Make it mutable (mutable=True)"
    if keyword == "cost":
        immutable += ", or name the Vars whose objective coefficients are uncertain, as in cost=m.x"
    if keyword == "uncertain":
        immutable += ", or name the Constraints whose right-hand sides it gives"
    kinds, wanted = _NAMEABLE.get(keyword, ((pyo.Param,), "mutable Param"))
    if isinstance(item, ICategorizedObject):
        raise InputError(f"{keyword}= names a pyomo.kernel object. Declare it as a {wanted} of pyomo.environ.")
    if not isinstance(item, Component | ComponentData):
        if isinstance(item, Iterable) and not isinstance(item, str | dict):
            return [entry for part in item for entry in _entries_of(part, keyword)]
        if isinstance(item, int | float) and pyo.Param in kinds:
            raise InputError(f"{keyword}= holds the number {item}, as an immutable Param's entries are: {immutable}.")
        raise InputError(
            f"{keyword}= is a {type(item).__name__}. Name a component of the model: a {wanted}, "
            "or a list of them or of their entries."
        )
    if item.ctype not in kinds:
        raise InputError(f"{keyword}= names the {item.ctype.__name__} {item.name}. Name a {wanted}.")
    if item.is_reference():
        return _entries_of(list(item.values()), keyword)
    component = item.parent_component()
    if not component.is_constructed():
        raise InputError(f"{component.name} belongs to an abstract model. Name the instance's own component instead.")
    if item.ctype is pyo.Param and not component.mutable:
        raise Immutable(f"The Param {component.name} is immutable, so {immutable}.", component)
    if item.ctype is pyo.Constraint:
        rows = [row for row in (item.values() if item.is_indexed() else [item]) if row.active]
        return [Entry(component, address, row) for address, row in zip(Address.of_entries(rows), rows, strict=True)]
    if not item.is_indexed():
        return [Entry(component, Address.of_entry(item), item)]
    indices = component.index_set() if component.index_set().isfinite() else component.keys()
    return [Entry(component, at, stored_entry(component, at.index)) for at in Address.all_of(component, indices)]


def named_entries(named: Any, keyword: str) -> list[Entry]:
    """The entries behind the argument ``keyword``: a component, an entry, or a list of either."""
    entries = [] if named is None else _entries_of(named, keyword)
    seen: set[tuple[int, Hashable]] = set()
    for entry in entries:
        if entry.key in seen:
            raise InputError(f"{keyword}= names {entry.address.name} twice. List each entry once.")
        seen.add(entry.key)
    return entries


def columns_of(entries: list[Entry]) -> Columns:
    """Entries of one indexed component are labelled by their index, all others by their name."""
    names = tuple(entry.address.name for entry in entries)
    first = entries[0].component
    if first.is_indexed() and all(entry.component is first for entry in entries):
        sets = tuple(part.local_name for part in first.index_set().subsets())
        return Columns(tuple(entry.address.index for entry in entries), names, sets=sets)
    return Columns(names, names)
