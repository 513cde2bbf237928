"""The Block ``spo.lower_level``, whose rows are written when somebody first looks into it.

The engine reads none of them, so ``spo.solve`` mostly leaves them unwritten. A relaxation, a solver or a file writer
walks through the model's blocks, and finds them there.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, declare_custom_block
from pyomo.gdp import Disjunct, Disjunction

from pyomo_spo.core.errors import SPOError
from pyomo_spo.model.unwritten import is_left_unwritten, left_unwritten

# Where a Pyomo Block lists its components. Every walk through it begins with one of these.
_LISTS = {"_ctypes": dict, "_decl": dict, "_decl_order": list}


class _Refusing(dict[type, Any]):
    """A Block's list of component types, which raises when it is asked for SOS constraints.

    Solver interfaces ask that before they read the objective, and hardly anything else does.
    """

    message = ""

    def __contains__(self, kind: object) -> bool:
        if kind is pyo.SOSConstraint and not is_left_unwritten():
            raise SPOError(self.message)
        return super().__contains__(kind)


@declare_custom_block(name="LowerLevel")
class LowerLevelData(BlockData):
    """Holds a formulation's disjunctions in ``choice``, their disjuncts in ``case``, and its other rows."""

    # The names of the formulation's components, by which a user's additions are told apart.
    _own: frozenset[str] = frozenset()

    @property
    def is_written(self) -> bool:
        """Whether its components exist."""
        return "_decl" in vars(self)

    def defer(self) -> None:
        """Remove all components, until they are asked for."""
        for name in [*self._decl, *_LISTS]:
            del self.__dict__[name]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Declare the empty disjunctions, for the block to fill. If that fails, nothing is written."""
        self.__dict__.update({name: kind() for name, kind in _LISTS.items()})
        try:
            with left_unwritten():
                self.case, self.choice = Disjunct(pyo.Any), Disjunction(pyo.Any)
                self.BigM = pyo.Suffix(direction=pyo.Suffix.LOCAL)
                yield
        except BaseException:
            self.defer()
            raise
        self._own = frozenset(self.component_map())

    def refuse_solvers(self, message: str) -> None:
        """Make plain solvers fail with ``message``."""
        self.__dict__["_ctypes"] = refusing = _Refusing(self._ctypes)
        refusing.message = message

    @left_unwritten()
    def _create_objects_for_deepcopy(self, *arguments: Any) -> Any:
        return super()._create_objects_for_deepcopy(*arguments)

    def _pprint_blockdata_components(self, *arguments: Any) -> None:
        # Printing shows the rows, and asks for every type of component.
        self.component("choice")
        with left_unwritten():
            super()._pprint_blockdata_components(*arguments)

    def add_own(self, name: str, component: Any) -> Any:
        """Add a ``component`` of the formulation's later on, and return it."""
        self.add_component(name, component)
        self._own |= {name}
        return component

    def __getattr__(self, name: str) -> Any:
        if not self.is_written and (name in _LISTS or not name.startswith("_")):
            if not is_left_unwritten():
                self.parent_block()._write_for_any_solver()
                return getattr(self, name)
            if name in _LISTS:
                return _LISTS[name]()
        return super().__getattr__(name)

    def sides(self) -> list[list[Any]]:
        """The binaries of each disjunction, if they are written."""
        choices = self.choice.values() if self.is_written else ()
        return [[disjunct.binary_indicator_var for disjunct in choice.disjuncts] for choice in choices]

    @property
    def is_relaxed(self) -> bool:
        """Whether it is written, and no disjunction is left."""
        return self.is_written and not any(choice.active for choice in self.choice.values())

    @property
    def is_altered(self) -> bool:
        """Whether the user has fixed an indicator, or added anything other than by relaxing."""
        added = set(self.component_map()) - self._own if self.is_written else ()
        return any(y.fixed for sides in self.sides() for y in sides) or any(not n.startswith("_pyomo") for n in added)


def empty_lower_level() -> Any:
    """One that is written, and has no rows."""
    lower_level = LowerLevel(concrete=True)  # type: ignore[name-defined]  # noqa: F821
    with lower_level.writing():
        return lower_level
