"""The training problem: find the allowed weights whose decisions have the least mean regret on the samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyomo_spo.core.budget import enforced
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.linear import LinearDecider, as_linear
from pyomo_spo.deciders.stacked import stack_deciders
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.kernels.running import interpreter
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.shared import Shared
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.record import Record
from pyomo_spo.predictors.region import Region
from pyomo_spo.predictors.space import Space
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.measuring import Candidate

# The most (sample, decision) pairs that are enumerated; the arrays over them then take about a gigabyte.
_MAX_ENUMERATED = 12_000_000
# Predictions that differ by less than this share of their terms differ through rounding alone.
_CANCELLED = 1e-13
# Seconds that calibration takes for each observed cost, and for each number among the features.
_POLISHING_PER_COST, _POLISHING_PER_FEATURE = 5e-7, 2e-7
# Making sure that every forecast leaves a plan may take this share of the time left; and more once one has left none.
_PLANNING_SHARES = 0.25, 0.9
# No search takes fewer passes over the samples.
_SEARCH_PASSES = 100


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
            (count, width), rows = task.samples.observed.shape, slice(row, row + len(task.samples))
            observed[rows, :width] = task.samples.observed
            for cost, slopes in enumerate(np.eye(width)):
                features[rows, cost, column : column + task.layout.size] = task.layout.gradients(
                    np.tile(slopes, (count, 1))
                )
            row, column = rows.stop, column + task.layout.size
        importance = np.concatenate([share * task.samples.shares for task, share in zip(tasks, shares, strict=True)])
        layout = Shared(features, Columns.of(range(costs)), None, 0)
        return cls(
            stack_deciders([task.linear_decider for task in tasks]), Samples(observed, None, importance), layout, region
        )

    def take(self, rows: Array) -> Task:
        """The task on the samples at ``rows``, such as a fold."""
        return Task(self.decider.take(rows), self.samples.take(rows), self.layout.take(rows), self.region)

    @cached_property
    def shared(self) -> dict[str, Any]:
        """What methods have worked out that holds for every ``copy`` too."""
        return {}

    def copy(self) -> Task:
        """The same task for another method or thread. It has solvers of its own, and shares the presolve."""
        other = replace(self, decider=self.decider.take(np.arange(len(self.samples))))
        vars(other)["shared"] = self.shared
        if self.table is None:
            vars(other)["space"] = self.space
        if self.is_linear_in_costs:
            vars(other)["span"] = self.span
        else:
            vars(other)["forecasts"] = self.forecasts.for_another(other.decider)
        return other

    @property
    def is_linear_in_costs(self) -> bool:
        """Whether the decider is a ``LinearDecider``, which most of the search and the proof need."""
        return isinstance(self.decider, LinearDecider)

    @property
    def linear_decider(self) -> LinearDecider:
        """The decider, for a method that accepts only a task that ``is_linear_in_costs``."""
        return as_linear(self.decider)

    def relaxed(self) -> Task:
        """The task without integrality, if a solver has to search for integers. Else the task itself."""
        decider = self.decider.relaxed()
        return self if decider is None else replace(self, decider=decider)

    def announce_search(self) -> None:
        """Say that many passes are coming, so that the kernels which they need are compiled at once."""
        if self.table is None:
            interpreter.expect(_SEARCH_PASSES * len(self.samples) * self.decider.solve_work)

    def predictor(self, weights: Array, regret: float | None = None, margin: float | None = None) -> Predictor:
        """The predictor with ``weights``, as a user gets it from any training."""
        record = Record.of(self.layout.inputs(), self.samples, self.decider.fingerprint, regret=regret, margin=margin)
        return replace(self.layout.predictor(weights), _record=record)

    def candidate(self, weights: Array) -> Candidate:
        """``weights``, with their regret yet to be measured."""
        return Candidate(weights, self.decider, self.samples, self.layout.predict(weights))

    def regret(self, weights: Array) -> float:
        """The mean regret of ``weights``, recomputed from their predictions. Infinite without a plan or a recourse."""
        return self.samples.mean_or_infinity(self.decider.regret(self.layout.predict(weights), self.samples.observed))

    @property
    def polishing_seconds(self) -> float:
        """About how long it takes to calibrate a predictor."""
        return _POLISHING_PER_COST * self.samples.observed.size + _POLISHING_PER_FEATURE * self.layout.features.size

    def least_squares(self, ridge: float = 0.0) -> Array:
        """The allowed weights that predict the observed costs best."""
        samples = self.samples
        return self.with_plans(least_squares(self.layout, samples.observed, samples.shares, self.region, ridge=ridge))

    def constant_forecast(self) -> Array:
        """The allowed weights that come nearest to forecasting the mean in every sample."""
        samples = self.samples
        mean = np.broadcast_to(samples.shares @ samples.observed, samples.observed.shape)
        return self.with_plans(least_squares(self.layout, mean, samples.shares, self.region))

    def allowed(self, weights: Array) -> Array:
        """``weights`` if they are allowed, and else allowed ones near them."""
        if self.region.bounds_only(self.layout.size):
            return self.with_plans(self.region.repair(weights))
        return self.with_plans(self.region.project(weights, lambda: self.layout.gram(self.samples.shares)))

    @cached_property
    def forecasts(self) -> Forecasts:
        """What a search works on that needs nothing but a ``Decider``."""
        return Forecasts(self.decider, self.samples, self.layout, self.region)

    @property
    def has_feasibility_cuts(self) -> bool:
        """Whether some forecast has left a sample without a plan or a recourse."""
        return self.decider.may_fail and self.forecasts.has_cuts

    def with_plans(self, weights: Array) -> Array:
        """``weights``, moved as far as there is time so that no sample is left without a plan or a recourse."""
        for share in _PLANNING_SHARES if self.decider.may_fail else ():
            with enforced().share(share).attempt():
                return self.forecasts.with_plans(weights)
            if not self.forecasts.has_cuts:
                break
        return weights

    def weights_at(self, point: Array, otherwise: Array) -> Array:
        """The allowed weights nearest to a ``point`` of the space, or ``otherwise`` if it is not finite."""
        admitted = self.space.admit(point)
        return otherwise if admitted is None else self.with_plans(self.space.weights(admitted))

    def with_pessimistic_ties(self, weights: Array) -> Array:
        """``weights``, changed in their last digits where rounding would break a tie that the region forces.

        Equations can make all terms of a sample's predictions cancel. What is left is noise, which may happen to
        favour a good decision. It is replaced by a perturbation towards the worst one, which is what a tie costs.
        """
        region, layout, observed = self.region, self.layout, self.samples.observed
        if not self.is_linear_in_costs or region.is_free or len(region.interior.free) > region.size:
            return weights
        predicted, basis = layout.predict(weights), self.span.basis
        terms = replace(layout, features=abs(layout.features)).predict(abs(weights))
        noise = _CANCELLED * (terms @ abs(basis.T)).max(axis=1, initial=0.0)
        spread = abs(predicted @ basis.T).max(axis=1, initial=0.0)
        if not (flat := (spread > 0) & (spread <= noise) & observed.any(axis=1)).any():
            return weights
        perturbation = (predicted - observed)[flat]
        perturbation *= (
            10 * _CANCELLED * terms[flat].max(axis=1, keepdims=True) / abs(observed[flat]).max(axis=1, keepdims=True)
        )
        held = Region.box(np.where(region.bounds[0] == region.bounds[1], 0.0, [[-np.inf], [np.inf]]), region.scale)
        step = least_squares(layout.take(flat), perturbation, np.full(len(perturbation), 1 / len(perturbation)), held)
        perturbed = np.clip(weights + np.pad(step, (0, region.size - len(step))), *region.bounds)
        return max(weights, perturbed, key=self.regret) if region.contains(perturbed) else weights

    @cached_property
    def span(self) -> Span:
        """A subspace that holds every difference between two decisions of a sample."""
        return Span.spanning(self.linear_decider.directions())

    @cached_property
    def space(self) -> Space:
        """The presolved weights, where the decisions are not enumerated."""
        if not self.is_linear_in_costs:
            return self.forecasts.space
        known = float(self.linear_decider.has_known_terms)
        return presolve(self.layout, self.region, self.span, self.samples.observed, known)

    @property
    def table(self) -> DecisionTable | None:
        """The table that all samples share, if there is one and its regrets fit in memory."""
        table = self.linear_decider.route if self.is_linear_in_costs else None
        if isinstance(table, DecisionTable) and len(self.samples) * sum(map(len, table.parts)) <= _MAX_ENUMERATED:
            return table
        return None

    def independent_parts(self, table: DecisionTable) -> list[tuple[DecisionTable, Array]]:
        """The groups of parts of ``table`` that no weight and no row connects, each with flags on its weights."""
        parts, owners = [part for part in table.parts if len(part) > 1], self.layout.owners
        if owners is None or len(parts) < 2:
            return [(DecisionTable(parts, table.width), np.ones(self.region.size, dtype=bool))] if parts else []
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
        return [(part, (of_weights == g) | (len(groups) == 1)) for part, g in zip(tables, groups, strict=True)]
