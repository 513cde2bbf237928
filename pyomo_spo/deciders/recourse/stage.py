"""One stage of a two-stage model, solved by the oracle for values that are new in every call."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.programs import Programs
from pyomo_spo.deciders.oracle.warm_starts import WarmStarts
from pyomo_spo.deciders.oracle.worker import Batch, Workers
from pyomo_spo.kernels.layouts import ANY_TIE, LARGEST_USAGE, floats
from pyomo_spo.kernels.simplex.arrays import allocate
from pyomo_spo.lp.ties import difference
from pyomo_spo.model.template import Template


class Solved(NamedTuple):
    """M solves. One that is infeasible, unbounded or undefined has NaN for its point and infinity for its value."""

    points: Array
    values: Array
    sizes: Array
    """Of the terms in each value, by which its rounding is judged."""
    bases: Array
    """Of each linear relaxation."""
    numbers: Array


class Stage:
    """The programs of ``template`` for some samples, each of which is solved from its last basis.

    A message names a sample by its entry in ``positions``, and by that one's label in ``index``.
    """

    def __init__(self, template: Template, positions: Array, index: Any, *, relaxed: bool) -> None:
        self._template, self._positions = template, positions
        self.outline = replace(template.outline, integer=template.outline.integer & (not relaxed))
        self._bases, self._workers = WarmStarts.of_bases(len(positions), self.outline), Workers(index)
        self.n_jobs = 1

    def solve(
        self, values: Array, samples: Array, tie: int = ANY_TIE, costs: Array | None = None, second: Array | None = None
    ) -> Solved:
        """For ``values`` (M, entries). ``costs`` and ``second`` (M, committed) are as an oracle takes them, or 0."""
        count, numbers = len(values), self._template.numbers(values)
        defined = np.isfinite(numbers).all(axis=1)
        numbers[~defined] = 0.0
        warm = tie != LARGEST_USAGE
        bases = self._bases.recall(samples) if warm else self._bases.blanks(count)
        points = np.full((count, len(self.outline.known)), np.nan)
        zeros = np.zeros((count, self.outline.usage.shape[0]))
        costs, second = (
            floats(zeros if x is None else np.hstack([x, zeros[:, x.shape[1] :]])) for x in (costs, second)
        )
        if second.any():
            # The known costs are added to the tie-breaking ones too, so these are scaled to count beside them.
            largest = abs(second).max(axis=1, keepdims=True)
            second = second * (abs(self._field("known", numbers)).max() or 1.0) / np.where(largest > 0, largest, 1.0)
        if len(rows := np.flatnonzero(defined)):
            starts = bases[rows], points[rows]
            batch = Batch(
                self._positions[samples[rows]], np.arange(len(rows)), costs[rows], second[rows], *starts, tie, True
            )
            self._workers.solve(Programs(self.outline, self._template, numbers[rows]), batch, self.n_jobs)
            bases[rows], points[rows] = starts
        feasible = np.isfinite(points[:, 0])
        points[~feasible] = np.nan
        if warm:
            self._bases.store(samples[feasible], bases[feasible])
        terms = points * self._field("known", numbers)
        total = np.where(feasible, terms.sum(axis=1) + self._field("known_constant", numbers)[:, 0], np.inf)
        return Solved(points, total, np.nan_to_num(abs(terms).sum(axis=1)), bases, numbers)

    def excess(self, solved: Solved, rivals: Array) -> Array:
        """(M,) by how much ``solved`` costs more than the points ``rivals``, judged by the terms that differ."""
        feasible = np.isfinite(solved.values)
        points, rivals, excess = solved.points[feasible], rivals[feasible], np.full(len(feasible), np.inf)
        prices = np.broadcast_to(self._field("known", solved.numbers[feasible]), points.shape)
        error = np.where(self.outline.integer, 0.0, SOLVER_NOISE * (abs(points) + abs(rivals)))
        excess[feasible] = difference(prices, np.zeros(0), points - rivals, error).excess
        return excess

    def rates(self, solved: Solved, costs: Array | None = None) -> Array:
        """(M, variables) how ``costs · point`` changes with each fixed variable, for as long as the basis holds.

        The ``costs`` (M, variables) are by default the objective's. The rates are 0 where there is no basis.
        """
        costs = self._field("known", solved.numbers) if costs is None else costs
        rates, entries = np.empty(solved.points.shape), floats(self._field("rows", solved.numbers))
        kernels.price_bases(self._simplex, entries, solved.bases, floats(np.broadcast_to(costs, rates.shape)), rates)
        return rates

    @cached_property
    def _simplex(self) -> tuple[Array, ...]:
        return tuple(allocate(self.outline.rows, self.outline.integer)[0])

    def _field(self, name: str, numbers: Array) -> Array:
        """A field of Matrices, with a row for each row of ``numbers``, or one for all."""
        varying = self._template.varying(numbers, name)
        return varying[name] if varying else self.outline.fields()[name][None]
