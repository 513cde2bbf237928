"""The stages of all samples as one chain for the kernel, in which each solve fixes variables of the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.compiled import QUANTITY_WORK, CompiledSolver, Requests
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.deciders.oracle.worker import DECIDING_WORK
from pyomo_spo.kernels.layouts import ROUGHLY, floats
from pyomo_spo.kernels.running import interpreter
from pyomo_spo.kernels.simplex.arrays import INFEASIBLE, SOLVED, TOO_LONG
from pyomo_spo.lp.units import Units, are_plain
from pyomo_spo.model.template import Template

Solve = Callable[[int, int, Array], Array]
"""From a sample, a stage and the lower bounds of its variables, its decision by any solver. NaN if it has none."""


class Chain:
    """Each sample goes through the ``templates``. ``links`` has for each stage the (L, 2) pairs of a variable of its
    own and the variable of the next solve that takes its value. ``kept`` are the variables that hold the state.
    """

    def __init__(self, templates: Sequence[Template], links: Sequence[Array], kept: Array) -> None:
        self._templates, self._kept, self._outline = templates, kept, templates[0].outline
        self._links = np.array([np.resize(pairs, (max(map(len, links)), 2)) for pairs in links], dtype=int)
        self._solver, self._bases = CompiledSolver(self._outline), np.zeros((0, 0), dtype=np.int8)
        self._units: Units | None = None

    def _stack(self, numbers: Sequence[Array], tie: int) -> tuple[Stack, Array]:
        """All programs in turn, and flags on those that the kernel may take."""
        outline, count = self._outline, len(numbers[0])
        stacks = [Stack.of(t.outline, t.varying(each)) for t, each in zip(self._templates, numbers, strict=True)]

        def in_turn(name: str) -> Array:
            parts = [getattr(stack, name) for stack in stacks]
            if name != "bounds" and len(parts[0]) == 1 and count > 1:
                return parts[0]
            joined = np.stack([np.broadcast_to(part, (count, *part.shape[1:])) for part in parts], axis=1)
            return floats(joined.reshape(-1, *joined.shape[2:]))

        entries, bounds, known = map(in_turn, ("entries", "bounds", "known"))
        suited = (
            np.isfinite(entries).all(axis=1)
            & np.isfinite(known).all(axis=1)
            & (bounds[:, 0] <= bounds[:, 1]).all(axis=1)
        )
        stack = Stack(outline, entries, bounds, stacks[0].usage, known, np.ones(len(outline.known)))
        if tie != ROUGHLY:
            return stack, suited & are_plain(entries, bounds)
        if self._units is None:
            self._units = Units.of(self._templates[-1].matrices(np.median(numbers[-1], axis=0)))
        if not (units := self._units).plain:
            factors = units.variables[outline.rows.indices] / units.rows[outline.owners]
            bounds = bounds / np.r_[units.variables, units.rows]
            stack = Stack(outline, entries * factors, bounds, stack.usage, known * units.variables, units.variables)
        return stack, suited & stack.suits_kernel

    def solve(self, numbers: Sequence[Array], tie: int, otherwise: Solve) -> Array:
        """(N, stages, variables) for the ``numbers`` of each stage. A sample that fails has NaN, and keeps its state.

        ``otherwise`` takes the solves that the kernel cannot. Only a search, whose ``tie`` is ROUGHLY,
        starts from the bases of the last call.
        """
        (stack, suited), stages = self._stack(numbers, tie), len(numbers)
        units, count = np.asarray(stack.units), len(stack.bounds)
        factors = units[self._links[..., 0]] / units[self._links[..., 1]]
        stack = replace(stack, links=floats(np.dstack([self._links, factors])))
        requests = Requests.blank(stack, np.arange(count))
        if tie == ROUGHLY and len(self._bases) == count:
            requests.bases[:] = self._bases
        interpreter.expect(count * QUANTITY_WORK * sum(self._outline.rows.shape))
        # The first solve of a reported run goes the usual way, on which answers are checked against HiGHS.
        suited[0] &= tie == ROUGHLY
        stops, done = np.r_[np.flatnonzero(~suited), count], 0
        while done < count:
            enforced().check()
            waiting, outcome = np.arange(done, stops[np.searchsorted(stops, done)]), TOO_LONG
            if len(waiting):
                done += self._solver.solve(stack, requests, waiting, tie, DECIDING_WORK) - 1
                outcome = requests.outcomes[done]
            if outcome != SOLVED:
                fixed = stack.bounds[done, 0, : len(units)] * units
                found = np.nan if outcome == INFEASIBLE else otherwise(done // stages, done % stages, fixed)
                requests.decisions[done] = found / units
                done = self._pass_on(stack, requests.decisions, done)
            done += 1
        if tie == ROUGHLY:
            self._bases = requests.bases
        return (requests.decisions * units).reshape(-1, stages, len(units))

    def _pass_on(self, stack: Stack, decisions: Array, done: int) -> int:
        """Hand the decision of the solve ``done`` to the next, as the kernel does. Returns the last solve to skip.

        If it failed, the rest of its sample is skipped, and the next sample begins at the same state.
        """
        stages, bounds = len(self._links), stack.bounds
        last = done if (is_solved := not np.isnan(decisions[done, 0])) else done - done % stages + stages - 1
        if last + 1 < len(bounds) and is_solved:
            sources, targets = self._links[done % stages].T
            bounds[last + 1][:, targets] = decisions[done, sources] * stack.links[done % stages, :, 2]
        elif last + 1 < len(bounds):
            bounds[last + 1][:, self._kept] = bounds[done][:, self._kept]
        return last
