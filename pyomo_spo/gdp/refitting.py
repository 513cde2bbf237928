"""Containers that have the box fitted to the user's constraints before a solver or a transformation reads the model.

Pyomo tells a block neither that a row was added nor that it is about to be solved. But whatever reads a model asks
each of its containers for ``values()`` or ``items()``, and begins with the variables, the rows or the disjunctions.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pyomo.core.base.var import IndexedVar
from pyomo.gdp.disjunct import IndexedDisjunction

_is_off: ContextVar[bool] = ContextVar("refitting is off", default=False)

is_refitting_off = _is_off.get


@contextmanager
def without_refitting() -> Iterator[None]:
    """Within the block, reading a model changes no box. It is for the package's own walks."""
    token = _is_off.set(True)
    try:
        yield
    finally:
        _is_off.reset(token)


class Refitting:
    """A mixin for a container in a training block.

    It leaves ``keys()`` alone, through which core.scale_model goes while the model is half scaled.
    """

    def values(self: Any, *args: Any, **kwargs: Any) -> Any:
        """The members, once the box is fitted."""
        self.parent_block()._refit()
        return super().values(*args, **kwargs)  # type: ignore[misc]

    def items(self: Any, *args: Any, **kwargs: Any) -> Any:
        """The indices and members, once the box is fitted."""
        self.parent_block()._refit()
        return super().items(*args, **kwargs)  # type: ignore[misc]


class BeforeVariables(Refitting, IndexedVar):
    """Empty. It is for the solver interfaces that read every variable's bounds before any row."""


class BeforeDisjunctions(Refitting, IndexedDisjunction):
    """Empty. It is for the relaxations, which take the Ms of the user's disjunctions from the box."""

    @property
    def active(self) -> bool:
        """Always. Pyomo would take an empty container for an inactive one, and pass it over."""
        return True
