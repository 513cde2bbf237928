"""The programs that an oracle solves, as the kernel takes them: in their own units if these are plain, else scaled."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.common_units import CommonUnits
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, ROUGHLY
from pyomo_spo.lp.cross_check import CHECKED_SAMPLES, LostDecision, cross_check
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.tightening import conditioned
from pyomo_spo.lp.units import Units, are_plain, without_stray_sides
from pyomo_spo.model.template import Template

# Scaled programs are kept up to about this many entries in all.
_KEPT_ENTRIES = 1 << 22
# The cross-checks that are still due, for each program or template. They outlast the oracles of single calls.
_CHECKS_DUE: WeakKeyDictionary[Programs | Template, float] = WeakKeyDictionary()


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

    def cross_check(self, programs: Array, costs: Array, decisions: Array) -> None:
        """Check the first ``decisions`` that a model gets against HiGHS; and after a check has failed, all of them."""
        if self._template is not None and (self._template.outline.integer != self.outline.integer).any():
            # A relaxation only guides a search.
            return
        model = self._template or self
        due = _CHECKS_DUE.get(model, CHECKED_SAMPLES)
        for row in range(int(min(due, len(programs)))):
            try:
                cross_check(self.matrices(int(programs[row])), costs[row], decisions[row])
            except LostDecision:
                _CHECKS_DUE[model] = math.inf
                raise
            _CHECKS_DUE[model] = due - row - 1

    def by_objective(self, programs: Array) -> Iterator[tuple[Matrices, Array | slice]]:
        """Each objective among ``programs`` (M,), with its rows."""
        if self._template is None or not self._template.formulas_in("usage", "known"):
            return iter([(self.outline, slice(None))])
        return ((self.matrices(program), rows) for program, rows in rows_by_group(programs))

    def stacks(self, programs: Array, tie: int = ANY_TIE) -> Iterator[tuple[Array, Stack | None, Array]]:
        """Split ``programs`` (M,) into rows, their stack, and each row's place in it. None does not suit the kernel.

        For the ``tie`` of ``decide``, what the kernel sees of a program does not depend on the others.
        """
        rest = np.arange(len(programs))
        if len(self) > 1:
            # Plain programs go as they are, then those that common units suit, and last each in units of its own.
            for scaled in [False] if tie == LARGEST_USAGE else [False, True]:
                stack, places, suited = self._stack_together(programs[rest], scaled, roughly=tie == ROUGHLY)
                if suited.any():
                    yield rest[suited], stack, places[suited]
                rest = rest[~suited]
                if not len(rest):
                    return
        for program, rows in rows_by_group(programs[rest]):
            enforced().check()
            yield rest[rows], self.stack_of(program), np.zeros(len(rows), dtype=np.int64)

    def _stack_together(self, programs: Array, scaled: bool, *, roughly: bool) -> tuple[Stack, Array, Array]:
        """One stack of ``programs`` (M,), the place of each in it, and flags on those that suit the kernel there."""
        assert self._template is not None
        distinct, places = np.unique(programs, return_inverse=True)
        stack = Stack.of(self.outline, self._template.varying(self._numbers[distinct]))
        if scaled:
            stack, suited = self._common.scale(stack, distinct)
        else:
            suited = are_plain(stack.entries, without_stray_sides(stack.bounds) if roughly else stack.bounds)
        return stack, places, np.broadcast_to(suited, len(distinct))[places]

    @cached_property
    def _common(self) -> CommonUnits:
        assert self._template is not None
        usual = self._template.matrices(np.median(self._numbers, axis=0))
        return CommonUnits(replace(usual, integer=self.outline.integer), len(self))

    def stack_of(self, program: int) -> Stack | None:
        """One program in its own units, or None if it does not suit the kernel."""
        if program in self._stacks:
            return self._stacks[program]
        matrices = self.matrices(program)
        units = Units.of(matrices)
        stack: Stack | None = Stack.of(matrices)
        if not units.plain:
            scaled = replace(Stack.of(conditioned(matrices, units)), units=units.variables, original=stack)
            stack = scaled if scaled.suits_kernel[0] else None
        if len(self._stacks) * (2 * matrices.rows.nnz + 1000) < _KEPT_ENTRIES:
            self._stacks[program] = stack
        return stack
