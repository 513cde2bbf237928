"""The programs that an oracle solves, as the kernel takes them: in their own units if these are plain, else scaled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.problem.conditioning.tightening import conditioned
from pyomo_spo.problem.conditioning.units import Units, are_plain
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.reading.template import Template

# The kernel takes a scaled program whose coefficients lie within this range.
_COEFFICIENTS = 1e-4, 1e5
# Scaled programs are kept up to about this many entries in all.
_KEPT_ENTRIES = 1 << 22


@dataclass(frozen=True)
class Stack:
    """The numbers of some programs. Each array has a row for each of them, or one for all."""

    outline: Matrices
    """Any of them."""
    entries: Array
    bounds: Array
    """(programs, 2, quantities) on the variables, and then on minus the rows."""
    usage: Array
    known: Array
    units: Array | None = None
    """(variables,) where the one program is scaled: what takes its decisions back to the user's units."""

    @classmethod
    def of(cls, outline: Matrices, varying: dict[str, Array] | None = None) -> Stack:
        """The program ``outline``, or several whose ``varying`` fields differ from its own."""
        fields = {name: values[None] for name, values in outline.fields().items()} | (varying or {})
        count = max(len(fields["bounds"]), len(fields["row_bounds"]))
        sides = (np.broadcast_to(s, (count, *s.shape[1:])) for s in (fields["bounds"], -fields["row_bounds"][:, ::-1]))
        arrays = fields["rows"], np.concatenate(list(sides), axis=2), fields["usage"], fields["known"]
        return cls(outline, *map(floats, arrays))

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """As the kernel takes them."""
        usage = self.outline.usage
        return indices(usage.indptr), indices(usage.indices), self.entries, self.bounds, self.usage, self.known

    @property
    def is_one_polytope(self) -> bool:
        """Whether all have the same decisions and the same usage."""
        return len(self.entries) == len(self.bounds) == len(self.usage) == len(self.known) == 1


def rows_by_group(groups: Array) -> Iterator[tuple[int, Array]]:
    """Each group among ``groups`` (M,), with its rows."""
    order = np.argsort(groups, kind="stable")
    found, starts = np.unique(groups[order], return_index=True)
    return zip(found.tolist(), np.split(order, starts[1:]), strict=False)


class Programs:
    """One program, ``outline``; or with a ``template``, one for each row of ``numbers``, with the same integers."""

    def __init__(self, outline: Matrices, template: Template | None = None, numbers: Array | None = None) -> None:
        self.outline, self._template = outline, template
        self._numbers = np.empty((1, 0)) if numbers is None else numbers
        self._stacks: dict[int, Stack | None] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def relaxed(self) -> Programs:
        """The same without integrality."""
        outline = replace(self.outline, integer=np.zeros_like(self.outline.integer))
        return Programs(outline, self._template, self._numbers)

    def matrices(self, program: int) -> Matrices:
        """One of them, in the user's units."""
        if self._template is None:
            return self.outline
        return replace(self._template.matrices(self._numbers[program]), integer=self.outline.integer)

    def by_objective(self, programs: Array) -> Iterator[tuple[Matrices, Array | slice]]:
        """Each objective among ``programs`` (M,), with its rows."""
        if self._template is None or not self._template.formulas_in("usage", "known"):
            return iter([(self.outline, slice(None))])
        return ((self.matrices(program), rows) for program, rows in rows_by_group(programs))

    def stacks(self, programs: Array) -> Iterator[tuple[Array, Stack | None, Array]]:
        """Split ``programs`` (M,) into rows, their stack, and each row's place in it. None does not suit the kernel."""
        rest = np.arange(len(programs))
        if self._template is not None and len(self) > 1:
            own, places = np.unique(programs, return_inverse=True)
            stack = Stack.of(self.outline, self._template.varying(self._numbers[own]))
            plain = np.broadcast_to(are_plain(stack.entries, stack.bounds), len(own))[places]
            if plain.any():
                yield rest[plain], stack, places[plain]
            rest = rest[~plain]
        for program, rows in rows_by_group(programs[rest]):
            yield rest[rows], self._stack_of(program), np.zeros(len(rows), dtype=np.int64)

    def _stack_of(self, program: int) -> Stack | None:
        if program in self._stacks:
            return self._stacks[program]
        units = Units.of(matrices := self.matrices(program))
        scaled = conditioned(matrices, units)
        sizes, stack = abs(scaled.rows.data), None
        if units.plain:
            stack = Stack.of(scaled)
        elif ((sizes == 0) | ((sizes >= _COEFFICIENTS[0]) & (sizes <= _COEFFICIENTS[1]))).all():
            stack = replace(Stack.of(scaled), units=units.variables)
        if len(self._stacks) * (len(sizes) + 1000) < _KEPT_ENTRIES:
            self._stacks[program] = stack
        return stack
