"""The table route: the symbolic argmin's decisions as arrays, evaluated for many samples at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from pyomo_spo.casetree import Affine, Part, Program, Solution
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.ties import ROUNDING, tie_tolerance

# Samples are taken in batches of about this many values, which stay in the processor's cache.
_BATCH_VALUES = 1 << 17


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

    def values(self, costs: Array) -> Array:
        """(N, K) values of the decisions under ``costs`` (N, d), up to a constant per sample."""
        return costs[:, self.costs] @ self.usage.T + self.known

    def regrets(self, observed: Array) -> Array:
        """(N, K) regret of each decision under ``observed`` (N, d)."""
        values = self.values(observed)
        sizes = abs(observed[:, self.costs]) @ abs(self.usage).T + abs(self.known)
        best = np.arange(len(values)), values.argmin(axis=1)
        regrets = values - values[best][:, None]
        regrets[regrets <= ROUNDING * np.maximum(sizes, sizes[best][:, None])] = 0.0
        return regrets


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
        step = max(1, _BATCH_VALUES // max(1, sum(map(len, self.parts))))
        return (slice(start, start + step) for start in range(0, count, step))

    def tied(self, costs: Array) -> list[Array]:
        """For each part, (N, K) flags on the decisions that ``costs`` (N, d) make optimal."""
        excess = [part.values(costs) for part in self.parts]
        spread, magnitude = np.zeros(len(costs)), np.zeros(len(costs))
        for part, values in zip(self.parts, excess, strict=True):
            values -= values.min(axis=1, keepdims=True)
            spread += values.max(axis=1)
            magnitude += abs(costs[:, part.costs]) @ abs(part.usage).max(axis=0) + abs(part.known).max()
        tolerance = tie_tolerance(spread, magnitude)[:, None]
        return [values <= tolerance for values in excess]

    def decide(self, costs: Array) -> Array:
        """(N, variables) decisions; among ties, the first listed."""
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
                decisions[batch, part.variables] = part.decisions[part.values(costs[batch]).argmin(axis=1)]
        return decisions

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal."""
        regret = np.zeros(len(predicted))
        for batch in self.batches(len(predicted)):
            for part, tied in zip(self.parts, self.tied(predicted[batch]), strict=True):
                regret[batch] += (part.regrets(observed[batch]) * tied).max(axis=1)
        return regret
