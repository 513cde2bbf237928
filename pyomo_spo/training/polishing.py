"""Polishing: among the weights that decide alike, those whose predictions look most like the observed costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from pyomo_spo.core.budget import Budget, enforced, now
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.differences import known_terms_differ, usage_directions
from pyomo_spo.predictors.calibration import calibrate
from pyomo_spo.predictors.freedom import Freedom
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.signs import count_wrong_signs, keep_signs
from pyomo_spo.training.face import face_of
from pyomo_spo.training.incumbent import SAME_REGRET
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

    def faults(own: Array) -> tuple[int, float]:
        predicted = layout.predict(own)
        return count_wrong_signs(samples, predicted), samples.mean(((predicted - samples.observed) ** 2).sum(axis=1))

    if len(layout.costs) <= _MOST_COSTS and ((before := faults(weights))[0] or task.linear_decider.has_known_terms):
        poor = before[0] > 0 or before[1] > faults(0 * weights)[1]
        better = (before[0], _NEARER * before[1])
        yield from (
            own for own in _on_the_face(task, weights, poor) if task.region.contains(own) and faults(own) < better
        )


def _on_the_face(task: Task, weights: Array, poor: bool) -> Iterator[Array]:
    """The least-squares weights within the freedom of the face; and where ``weights`` are ``poor``, other scales."""
    layout, samples, region = task.layout, task.samples, task.region
    span, has_known_terms, face = task.span, task.linear_decider.has_known_terms, face_of(task, weights)
    if face is not None:
        span, has_known_terms = Span.spanning(usage_directions(face)), known_terms_differ(face)
    freedom = Freedom(layout, samples, region, span, has_known_terms)

    def nearest(own: Array, has_known_terms: bool) -> Array:
        return calibrate(presolve(layout, region, span, samples.observed, float(has_known_terms)), samples, layout, own)

    if has_known_terms and poor:
        # Known terms fix the scale only as far as they tip a decision.
        scaled = nearest(weights, has_known_terms=False)
        for share in _TOWARDS_THE_SCALE:
            yield keep_signs(
                freedom, nearest(region.repair(weights + share * (scaled - weights)), has_known_terms=True)
            )
    if (len(span.pivots), has_known_terms) != (len(task.span.pivots), task.linear_decider.has_known_terms):
        yield (best := keep_signs(freedom, nearest(weights, has_known_terms)))
        if poor:
            # Predictions that pass a penalty make it worth paying, and smaller ones may not.
            yield from (share * best for share in _SHRUNK if not has_known_terms)
            yield keep_signs(freedom, weights)


def in_time(versions: Iterable[Array], budget: Budget, seconds: float) -> Iterator[Array]:
    """``versions``, for as long as there is time for the ``seconds`` that it takes to recompute a regret."""
    spare, waiting = Budget(max(budget.left, ALWAYS_SPARE)), iter(versions)
    while spare.left > 2 * seconds and (weights := next(waiting, None)) is not None:
        yield weights


def polished(task: Task, weights: Array, budget: Budget | None = None, *, fitted: bool = False) -> Array:
    """``weights``, calibrated unless least squares ``fitted`` them, and with signs: as far as regret does not rise.

    With a ``budget`` the rescalings are tried too, which keep the regret but not the margins between decisions.
    If the enforced budget runs out before any regret is known, they are only calibrated.
    """
    if not task.is_linear_in_costs:
        return task.with_plans(weights)
    if fitted and not count_wrong_signs(task.samples, task.layout.predict(weights)):
        return weights

    def first_as_good(versions: Iterable[Array], otherwise: Array) -> Array:
        return next((own for own in versions if own is weights or task.regret(own) <= allowed), otherwise)

    best = weights
    with enforced().attempt():
        best = calibrated = weights if fitted else calibrate(task.space, task.samples, task.layout, weights)
        started = now()
        allowed, seconds = task.regret(weights) * (1 + SAME_REGRET), now() - started
        best = first_as_good((with_signs(task, calibrated), calibrated), weights)
        if budget is not None:
            best = first_as_good(in_time(rescalings(task, best), budget, seconds), best)
    return best
