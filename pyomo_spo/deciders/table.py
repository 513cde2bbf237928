"""The table route: the symbolic argmin's decisions as arrays, evaluated for many samples at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

import numpy as np

from pyomo_spo.casetree import Affine, Part, Program, Solution
from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.batches import BATCH_VALUES, batches
from pyomo_spo.lp.ties import difference

# Values within this share of their terms are compared term by term. The gaps of the others keep ten digits.
_NEAR = 1e-5


def _varying(form: Affine, part: Part, place: dict[int, int]) -> list[Fraction] | None:
    """The values of ``form`` on the part's decisions, less the one nearest zero; None if all are equal."""
    terms = [(place[j], value) for j, value in form.terms if j in place]
    if not terms:
        return None
    values = [sum((v * x[j] for j, v in terms if x[j]), Fraction(0)) for x in part.decisions]
    # Dropping the common share keeps the differences, which are all that matter, accurate as floats.
    base = min(values, key=abs)
    shifted = [value - base for value in values] if base else values
    return shifted if any(shifted) else None


@dataclass(frozen=True)
class PartTable:
    """The K decisions of an independent part. Decision k costs ``c[costs] · usage[k] + known[k]``, plus a constant.

    ``variables`` and ``costs`` are positions in the whole program. ``decisions`` and ``usage`` have a row per decision.
    """

    variables: Array
    decisions: Array
    costs: Array
    usage: Array
    known: Array
    exact: Array
    """``usage`` with ``known`` as a last column, in Fractions."""

    @classmethod
    def of(cls, part: Part, program: Program) -> PartTable:
        """Tabulate ``part``."""
        place = {j: i for i, j in enumerate(part.variables)}
        count = len(part.decisions)
        columns = {i: v for i, form in enumerate(program.usage) if (v := _varying(form, part, place))}
        known = _varying(program.known, part, place) or [Fraction(0)] * count
        exact = np.array([*columns.values(), known], dtype=object).T
        floats = exact.astype(float)
        decisions = np.array(part.decisions, dtype=float).reshape(count, len(place))
        variables, costs = np.array(part.variables, dtype=int), np.array(list(columns), dtype=int)
        return cls(variables, decisions, costs, floats[:, :-1].copy(), floats[:, -1].copy(), exact)

    def __len__(self) -> int:
        return len(self.known)

    def take(self, kept: Array) -> PartTable:
        """The table of the decisions flagged in ``kept`` (K,)."""
        if kept.all():
            return self
        exact = self.exact[kept] - self.exact[kept][0]
        varying = (exact[:, :-1] != 0).any(axis=0)
        exact = exact[:, np.r_[varying, True]]
        usage, known = exact[:, :-1].astype(float), exact[:, -1].astype(float)
        return PartTable(self.variables, self.decisions[kept], self.costs[varying], usage, known, exact)

    def values(self, costs: Array) -> Array:
        """(N, K) values of the decisions under ``costs`` (N, d), up to a constant per sample."""
        return costs[:, self.costs] @ self.usage.T + self.known

    @cached_property
    def _images(self) -> Array:
        return np.column_stack([self.usage, self.known])

    def compare(self, costs: Array) -> tuple[Array, Array]:
        """(N, K) by how much each decision costs more than the best under ``costs`` (N, d), and whether it ties."""
        excess, samples = self.values(costs), np.arange(len(costs))
        costs = costs[:, self.costs]
        best = excess.argmin(axis=1)
        excess -= excess[samples, best][:, None]
        sizes = abs(costs) @ abs(self.usage).max(axis=0) + abs(self.known[best])
        tied = excess <= _NEAR * sizes[:, None]
        # Only the samples with near ties need the exact comparison.
        samples = samples[np.count_nonzero(tied, axis=1) > 1]
        near, images, step = tied[samples], self._images, max(1, BATCH_VALUES // self._images.shape[1])
        while len(samples):
            pairs = np.nonzero(near)
            for start in range(0, len(pairs[0]), step):
                rows, rivals = samples[pairs[0][start : start + step]], pairs[1][start : start + step]
                rival, leader = images[rivals], images[best[rows]]
                found = difference(costs[rows], np.ones(1), rival - leader, ROUNDING * (abs(rival) + abs(leader)))
                excess[rows, rivals] = np.where(abs(found.gap) > found.noise, found.gap, 0.0)
                tied[rows, rivals] = found.gap <= found.allowance
            # Rounding in the values may have hidden the best decision.
            best[samples], hidden = excess[samples].argmin(axis=1), excess[samples].min(axis=1) < 0
            samples, near = samples[hidden], near[hidden]
        return excess, tied

    def regrets(self, observed: Array) -> Array:
        """(N, K) regret of each decision under ``observed`` (N, d)."""
        return self.compare(observed)[0]


@dataclass(frozen=True)
class DecisionTable:
    """Every decision that some cost makes optimal, part by part. ``width`` is the number of variables."""

    name: ClassVar[str] = "table"
    parts: Sequence[PartTable]
    width: int

    @classmethod
    def of(cls, solution: Solution) -> DecisionTable:
        """Tabulate ``solution``."""
        program = solution.program
        return cls([PartTable.of(part, program) for part in solution.parts], len(program.variables))

    def batches(self, count: int) -> Iterator[slice]:
        """Slices of ``count`` samples that are small enough to evaluate together."""
        return batches(count, sum(map(len, self.parts)))

    def tied(self, costs: Array) -> list[Array]:
        """For each part, (N, K) flags on the decisions that ``costs`` (N, d) make optimal."""
        return [part.compare(costs)[1] for part in self.parts]

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions; among ties, the first in the table."""
        decisions = np.empty((len(costs), self.width))
        for batch in self.batches(len(costs)):
            for part, tied in zip(self.parts, self.tied(costs[batch]), strict=True):
                decisions[batch, part.variables] = part.decisions[tied.argmax(axis=1)]
        return decisions

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value, with no allowance for ties."""
        decisions = np.empty((len(costs), self.width))
        for batch in self.batches(len(costs)):
            for part in self.parts:
                decisions[batch, part.variables] = part.decisions[part.regrets(costs[batch]).argmin(axis=1)]
        return decisions

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        regret = np.zeros(len(predicted))
        for batch in self.batches(len(predicted)):
            for part, tied in zip(self.parts, self.tied(predicted[batch]), strict=True):
                regret[batch] += (part.regrets(observed[batch]) * tied).max(axis=1)
        return regret
