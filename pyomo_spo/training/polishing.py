"""Polishing: among the weights that decide alike, those whose predictions look most like the observed costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.differences import known_terms_differ, usage_directions
from pyomo_spo.predictors.calibration import calibrate
from pyomo_spo.predictors.freedom import Freedom
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.signs import count_wrong_signs, keep_signs
from pyomo_spo.training.face import face_of
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.measuring import Candidate
from pyomo_spo.training.method import Method, Settings
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.task import Task

ALWAYS_SPARE = 0.3
"""Seconds that a step of polishing may take even when the time is up."""

# With more costs, the rescalings take seconds.
_MOST_COSTS = 500
# The shares of the best scale that are tried where that one leaves the face.
_SHRUNK = 0.5, 0.1
# With known terms, the shares of the way to the least-squares scale that are tried.
_TOWARDS_THE_SCALE = 1.0, 0.8, 0.5
# A version is worth a recomputation if it has fewer wrong signs, or at most this share of the squared error.
_NEARER = 0.99


def with_signs(task: Task, weights: Array) -> Array:
    """Weights that decide alike and keep the signs of the observed costs; the same object if there is nothing to do."""
    if not count_wrong_signs(task.samples, task.layout.predict(weights)):
        return weights
    # Later samples have other given values, and with them decisions that no table of these samples lists.
    if task.decider.given is not None or (table := task.table) is None:
        span, has_known_terms = task.span, task.linear_decider.has_known_terms
    else:
        # The decisions themselves can leave more freedom than the model's equalities show.
        span, has_known_terms = Span.of(table, len(task.layout.costs)), any(np.ptp(part.known) for part in table.parts)
    return keep_signs(Freedom(task.layout, task.samples, task.region, span, has_known_terms), weights)


def rescalings(task: Task, weights: Array) -> Iterator[Array]:
    """Weights that look more like costs, the best first. Each may change a decision, so its regret must be checked."""
    layout, samples = task.layout, task.samples

    def faults(version: Array) -> tuple[int, float]:
        predicted = layout.predict(version)
        return count_wrong_signs(samples, predicted), samples.mean(((predicted - samples.observed) ** 2).sum(axis=1))

    if len(layout.costs) > _MOST_COSTS:
        return
    wrong_signs, error = faults(weights)
    if not (wrong_signs or task.linear_decider.has_known_terms):
        return
    is_poor = wrong_signs > 0 or error > faults(0 * weights)[1]
    for version in _on_the_face(task, weights, is_poor):
        if task.region.contains(version) and faults(version) < (wrong_signs, _NEARER * error):
            yield version


def _on_the_face(task: Task, weights: Array, is_poor: bool) -> Iterator[Array]:
    """The least-squares weights among those that decide alike on the face. If ``weights`` fit poorly, other scales."""
    layout, samples, region = task.layout, task.samples, task.region
    span, fixed_scale = task.span, task.linear_decider.has_known_terms
    if (face := face_of(task, weights)) is not None:
        span, fixed_scale = Span.spanning(usage_directions(face)), known_terms_differ(face)
    freedom = Freedom(layout, samples, region, span, fixed_scale)

    def calibrated(version: Array, *, keep_scale: bool) -> Array:
        return calibrate(presolve(layout, region, span, samples.observed, float(keep_scale)), samples, layout, version)

    if fixed_scale and is_poor:
        # Known terms fix the scale only as far as they tip a decision.
        scaled = calibrated(weights, keep_scale=False)
        for share in _TOWARDS_THE_SCALE:
            yield keep_signs(freedom, calibrated(region.repair(weights + share * (scaled - weights)), keep_scale=True))
    if (len(span.pivots), fixed_scale) != (len(task.span.pivots), task.linear_decider.has_known_terms):
        best = keep_signs(freedom, calibrated(weights, keep_scale=fixed_scale))
        yield best
        if is_poor:
            # Predictions that pass a penalty make it worth paying, and smaller ones may not.
            yield from (share * best for share in _SHRUNK if not fixed_scale)
            yield keep_signs(freedom, weights)


@dataclass(eq=False)
class Polishing(Method):
    """Changes the best weights as far as that does not raise their regret. It needs no turn but its ``finish``.

    It ``calibrates`` them, gives the predictions the ``signs`` of the observed costs, and ``rescales`` them. The last
    keeps the regret, but not the margins between decisions.
    """

    calibrates: bool = True
    signs: bool = True
    rescales: bool = True

    def accepts(self, task: Task) -> bool:
        return task.is_linear_in_costs

    def step(self, training: Training, budget: Budget) -> None:
        pass

    def finish(self, training: Training, budget: Budget) -> None:
        task, start = training.task, training.best
        versions = [start.weights]
        if self.calibrates:
            # This changes no decision but through rounding, so it stands if there is no time to check it.
            versions = [training.offer(calibrate(task.space, task.samples, task.layout, start.weights)).weights]
        if self.signs and (signed := with_signs(task, versions[0])) is not versions[0]:
            versions.insert(0, signed)
        start = start if start.done else training.measured(start.weights)
        training.keep(best := _first_as_good(training, versions, start))
        if self.rescales and not budget.is_cancelled:
            rescaled = _while_there_is_time(rescalings(task, best.weights), budget, training.pass_seconds)
            training.keep(_first_as_good(training, rescaled, best))


def _first_as_good(training: Training, versions: Iterable[Array], best: Candidate) -> Candidate:
    """The first of ``versions`` that has the regret of ``best``, or else ``best``."""
    tried = (best if weights is best.weights else training.measured(weights) for weights in versions)
    return next((candidate for candidate in tried if candidate.is_within(best.finish(), SAME_REGRET)), best)


def _while_there_is_time(versions: Iterator[Array], budget: Budget, pass_seconds: float) -> Iterator[Array]:
    spare = Budget(max(budget.left, ALWAYS_SPARE))
    while spare.left > 2 * pass_seconds and (weights := next(versions, None)) is not None:
        yield weights


def polished(task: Task, weights: Array, budget: Budget | None = None, *, fitted: bool = False) -> Array:
    """The allowed ``weights`` after ``Polishing``. They are rescaled only within a ``budget``.

    Weights that least squares has ``fitted`` need no calibration.
    """
    if fitted and task.is_linear_in_costs and not count_wrong_signs(task.samples, task.layout.predict(weights)):
        return weights
    training = Training(task, Settings(n_jobs=task.decider.n_jobs))
    training.offer(task.with_plans(weights))
    polishing = Polishing(calibrates=not fitted, rescales=budget is not None)
    return training.run([polishing], budget or Budget(), measure=False).weights
