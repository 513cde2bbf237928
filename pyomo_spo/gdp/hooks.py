"""Empty components, through which a training block learns that a solver or a relaxation is about to read it.

Pyomo tells a block neither that a row was added nor that it is about to be solved. But whatever reads a model asks each
of its components for ``values()`` or ``items()``. These components override only those public methods, and the two that
print. They leave ``keys()`` alone, which core.scale_model calls while the model is half scaled.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pyomo.core.base.constraint import IndexedConstraint
from pyomo.core.base.sos import IndexedSOSConstraint
from pyomo.core.base.var import IndexedVar
from pyomo.core.expr.numvalue import NumericValue
from pyomo.gdp.disjunct import IndexedDisjunction

from pyomo_spo.core.errors import SPOError

_NO_ROWS = (
    "No plain solver or file can take this spo block: its formulation is 'implicit', which has no rows. "
    "Solve the model with spo.solve(model) or SolverFactory('spo')."
)
_is_off: ContextVar[bool] = ContextVar("the hooks are off", default=False)


@contextmanager
def without_hooks() -> Iterator[None]:
    """Within the block, reading a model changes nothing. It is for printing, and for the package's own walks."""
    token = _is_off.set(True)
    try:
        yield
    finally:
        _is_off.reset(token)


class _Hook:
    active = True
    """Pyomo would take an empty component for an inactive one, and pass it over."""

    def before_reading(self: Any) -> None:
        self.parent_block().prepare_for_solvers()

    def _members(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_off.get():
            with without_hooks():
                self.before_reading()
        return method(*args, **kwargs)

    def values(self, *args: Any, **kwargs: Any) -> Any:
        return self._members(super().values, *args, **kwargs)  # type: ignore[misc]

    def items(self, *args: Any, **kwargs: Any) -> Any:
        return self._members(super().items, *args, **kwargs)  # type: ignore[misc]

    def pprint(self, *args: Any, **kwargs: Any) -> None:
        """It has nothing to show."""

    display = pprint


class BeforeVariables(_Hook, IndexedVar):
    """For the solver interfaces that read every variable's bounds before any row."""


class BeforeRows(_Hook, IndexedConstraint):
    """For the other solver interfaces, and the file writers."""


class BeforeDisjunctions(_Hook, IndexedDisjunction):
    """For the relaxations, which take the Ms of the user's disjunctions from the box."""


class NoPlainSolver(_Hook, IndexedSOSConstraint):
    """For the implicit block. Solver interfaces ask for SOS constraints before they fail on the objective."""

    def before_reading(self) -> None:
        raise SPOError(_NO_ROWS)


class NoFileWriter(NumericValue):
    """An argument of the implicit block's regret. File writers ask it whether it is fixed, or for its ``value``."""

    def __call__(self, exception: bool = True) -> float:
        return 0.0

    def to_string(self, *args: Any, **kwargs: Any) -> str:
        return "spo.solve"

    __str__ = to_string

    def is_fixed(self) -> bool:
        # Pyomo would catch a ValueError, and go on.
        raise SPOError(_NO_ROWS)

    value = property(is_fixed)


def add_hooks(block: Any, *, has_rows: bool) -> None:
    """Call this first, so that the hooks are read first. Their names also come first where a solver sorts by name."""
    if has_rows:
        block.before_variables, block.before_rows = BeforeVariables([]), BeforeRows([])
        block.before_disjunctions = BeforeDisjunctions([])
    else:
        block.no_plain_solver = NoPlainSolver([], rule=_no_members, sos=1)


def _no_members(block: Any, index: Any) -> list[Any]:
    return []
