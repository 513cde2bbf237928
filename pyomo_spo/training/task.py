"""The training problem: find the allowed weights whose decisions have the least mean regret on the samples."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyomo_spo.clock import OutOfTime, enforced, enforcing
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.problem.deciders.recourse.decider import RecourseDecider
from pyomo_spo.problem.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.problem.deciders.stacked import stack_deciders
from pyomo_spo.problem.deciders.table import DecisionTable
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.later import then
from pyomo_spo.training.measuring import Measurement
from pyomo_spo.weights.layouts.coordinates import Span
from pyomo_spo.weights.layouts.layout import Layout
from pyomo_spo.weights.layouts.shared import Shared
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.presolve import presolve
from pyomo_spo.weights.region import Region
from pyomo_spo.weights.space import Space

# The most (sample, decision) pairs that are listed; the arrays over them then take about a gigabyte.
_MAX_LISTED = 12_000_000
# Predictions that differ by less than this share of their terms differ through rounding alone.
_CANCELLED = 1e-13
# Seconds that calibration takes for each observed cost, and for each number among the features.
_FINISHING_PER_COST, _FINISHING_PER_FEATURE = 5e-7, 2e-7
# Making sure that every forecast leaves a plan may take this share of the time that is left.
_PLANNING_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Task:
    """Who decides, on which samples, how weights give costs, and which weights are allowed."""

    decider: Decider
    samples: Samples
    layout: Layout
    region: Region

    @classmethod
    def stack(cls, tasks: Sequence[Task], shares: Array, region: Region) -> Task:
        """One task for the ``shares``-weighted mean of several, whose weights stand side by side in ``region``.

        Every sample gets, as shared features, the matrix that takes all the weights to its costs.
        """
        if len(tasks) == 1:
            return replace(tasks[0], region=region)
        costs, size = max(len(task.layout.costs) for task in tasks), sum(task.layout.size for task in tasks)
        features = np.zeros((sum(len(task.samples) for task in tasks), costs, size))
        observed, row, column = np.zeros(features.shape[:2]), 0, 0
        for task in tasks:
            (count, own), rows = task.samples.observed.shape, slice(row, row + len(task.samples))
            observed[rows, :own] = task.samples.observed
            for cost, slopes in enumerate(np.eye(own)):
                features[rows, cost, column : column + task.layout.size] = task.layout.gradients(
                    np.tile(slopes, (count, 1))
                )
            row, column = rows.stop, column + task.layout.size
        importance = np.concatenate([share * task.samples.shares for task, share in zip(tasks, shares, strict=True)])
        layout = Shared(features, Columns.of(range(costs)), None, 0)
        return cls(
            stack_deciders([task.decider for task in tasks]), Samples(observed, None, importance), layout, region
        )

    def take(self, rows: Array) -> Task:
        """The task on the samples at ``rows``, such as a fold."""
        return Task(self.decider.take(rows), self.samples.take(rows), self.layout.take(rows), self.region)

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions."""
        return self.samples.mean(self.decider.regret(self.layout.predict(weights), self.samples.observed))

    def regret_in_time(self, weights: Array) -> float:
        """That regret, or infinity if the enforced clock runs out first or a sample has none."""
        try:
            return self.regret(weights)
        except (OutOfTime, Unsolvable):
            return np.inf

    def measurement(self, weights: Array) -> Measurement:
        """That regret, to be measured piece by piece."""
        return Measurement(self.decider, self.samples, self.layout.predict(weights))

    def reported_regret(self, weights: Array, regret: float) -> Any:
        """``regret`` for a result, or a Later where it is infinite, since there was no time to measure it.

        It is refused if a decision behind it breaks the sign bound of a total.
        """
        predicted, observed = self.layout.predict(weights), self.samples.observed.copy()

        def checked(known: float) -> float:
            self.decider.check_totals(observed, "observed costs")
            self.decider.check_totals(predicted, "trained predictor's costs")
            return known

        return then(regret if regret < np.inf else self.measurement(weights).later(), checked)

    @property
    def finishing_seconds(self) -> float:
        """About how long it takes to calibrate a predictor."""
        return _FINISHING_PER_COST * self.samples.observed.size + _FINISHING_PER_FEATURE * self.layout.features.size

    def least_squares(self, ridge: float = 0.0) -> Array:
        """The allowed weights that predict the observed costs best."""
        samples = self.samples
        return self.with_plans(least_squares(self.layout, samples.observed, samples.shares, self.region, ridge=ridge))

    def allowed(self, weights: Array) -> Array:
        """``weights`` if they are allowed, and else allowed ones near them."""
        if self.region.bounds_only(self.layout.size):
            return self.with_plans(self.region.repair(weights))
        return self.with_plans(self.region.project(weights, lambda: self.layout.gram(self.samples.shares)))

    @cached_property
    def forecasts(self) -> Forecasts | None:
        """What training works on where right-hand sides are predicted. None where costs are."""
        decider = self.decider
        return (
            Forecasts(decider, self.samples, self.layout, self.region) if isinstance(decider, RecourseDecider) else None
        )

    def with_plans(self, weights: Array) -> Array:
        """``weights``, moved as far as there is time so that no sample's forecast leaves it without a plan."""
        if self.forecasts is not None:
            with suppress(OutOfTime), enforcing(enforced().share(_PLANNING_SHARE)):
                return self.forecasts.with_plans(weights)
        return weights

    def without_lucky_ties(self, weights: Array) -> Array:
        """``weights``, changed in their last digits where rounding would break a tie that the region forces.

        Equations can make all terms of a sample's predictions cancel. What is left is noise, which may happen to
        favour a good decision. It is replaced by a lean towards the worst one, which is what a tie costs.
        """
        region, layout, observed = self.region, self.layout, self.samples.observed
        if self.forecasts is not None or region.is_free or len(region.interior.free) > region.size:
            return weights
        predicted, basis = layout.predict(weights), self.span.basis
        terms = replace(layout, features=abs(layout.features)).predict(abs(weights))
        noise = _CANCELLED * (terms @ abs(basis.T)).max(axis=1, initial=0.0)
        spread = abs(predicted @ basis.T).max(axis=1, initial=0.0)
        if not (flat := (spread > 0) & (spread <= noise) & observed.any(axis=1)).any():
            return weights
        lean = (predicted - observed)[flat]
        lean *= (
            10 * _CANCELLED * terms[flat].max(axis=1, keepdims=True) / abs(observed[flat]).max(axis=1, keepdims=True)
        )
        held = Region.box(np.where(region.bounds[0] == region.bounds[1], 0.0, [[-np.inf], [np.inf]]), region.scale)
        step = least_squares(layout.take(flat), lean, np.full(len(lean), 1 / len(lean)), held)
        leaning = np.clip(weights + np.pad(step, (0, region.size - len(step))), *region.bounds)
        return max(weights, leaning, key=self.regret) if region.contains(leaning) else weights

    @cached_property
    def span(self) -> Span:
        """A subspace that holds every difference between two decisions of a sample."""
        return Span.spanning(self.decider.directions())

    @cached_property
    def space(self) -> Space:
        """The presolved weights, where the decisions are not listed."""
        if self.forecasts is not None:
            return self.forecasts.space
        return presolve(self.layout, self.region, self.span, self.samples.observed, float(self.decider.has_known_terms))

    @property
    def table(self) -> DecisionTable | None:
        """The table that all samples share, if there is one and its regrets fit in memory."""
        table = self.decider.route
        if isinstance(table, DecisionTable) and len(self.samples) * sum(map(len, table.parts)) <= _MAX_LISTED:
            return table
        return None

    def independent_parts(self, table: DecisionTable) -> list[tuple[DecisionTable, Array]]:
        """The groups of parts of ``table`` that no weight and no row connects, each with flags on its weights."""
        parts, owners = [part for part in table.parts if len(part) > 1], self.layout.owners
        if owners is None or len(parts) < 2:
            return [(DecisionTable(parts, table.width), np.ones(self.region.size, dtype=bool))] * bool(parts)
        costs = len(self.layout.costs)
        # A node is a cost or an auxiliary variable, and each part and each row joins those that it uses.
        nodes = np.r_[owners, costs + np.arange(self.region.size - len(owners))]
        uses = sparse.lil_array((len(parts), costs + self.region.size - len(owners)))
        for number, part in enumerate(parts):
            uses[[number], part.costs] = 1
        node_of = sparse.csr_array((np.ones(len(nodes)), (np.arange(len(nodes)), nodes)), (len(nodes), uses.shape[1]))
        links = sparse.vstack([uses, abs(self.region.rows) @ node_of])
        labels = connected_components(sparse.bmat([[None, links], [links.T, None]]))[1]
        of_parts, of_weights = labels[: len(parts)], labels[links.shape[0] + nodes]
        groups = dict.fromkeys(of_parts.tolist())
        tables = [DecisionTable([parts[i] for i in np.flatnonzero(of_parts == g)], table.width) for g in groups]
        return [(own, (of_weights == g) | (len(groups) == 1)) for own, g in zip(tables, groups, strict=True)]
