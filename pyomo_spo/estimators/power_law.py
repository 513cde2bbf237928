"""Invented samples from a power-law fit of the costs, on which a linear predictor can be trained without noise.

Positive costs often grow faster than linearly in their features. Least squares after a Box-Cox transform captures
that with few parameters, and can then label as many samples as training can use.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox, inv_boxcox

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.training.task import Task

# From a linear fit to a logarithmic one.
_POWERS = (1.0, 0.5, 0.25, 0.1, 0.0)
# No invented cost exceeds the largest observed one by more than this factor.
_EXTRAPOLATION = 1e4
# The most samples that are invented: where decisions are enumerated, where they are not, and with given data.
_ENUMERATED, _BY_SOLVER, _WITH_GIVEN_DATA = 20_000, 6000, 2000
# Nor are they more than this many for each real one. Their features, and their (sample, decision) pairs, are limited.
_PER_SAMPLE, _NUMBERS, _PAIRS = 100, 2_000_000, 300_000
# Each mixes the features of this many real ones, and so reaches into the tails that a small sample lacks.
_MIXED = 12
# The least and the most standard errors of a head start.
_HEAD_STARTS = 1.0, 4.0
_TINY = 1e-30


def invented_count(task: Task) -> int:
    """How many samples to invent: none unless the costs are positive."""
    samples, table = task.samples, task.table
    most = _WITH_GIVEN_DATA if task.decider.given is not None else _BY_SOLVER if table is None else _ENUMERATED
    count = min(most, _PER_SAMPLE * len(samples), _NUMBERS // (task.layout.features[0].size + len(task.layout.costs)))
    if table is not None:
        count = min(count, _PAIRS // max(1, sum(map(len, table.parts))))
    return count if samples.observed[samples.shares > 0].min() > 0 else 0


class _Fit(NamedTuple):
    """``teacher.predict(weights)`` fits ``targets``, the transform by ``power`` of the costs over ``unit``."""

    teacher: Layout
    weights: Array
    power: float
    unit: float
    targets: Array

    @property
    def residuals(self) -> Array:
        return self.teacher.predict(self.weights) - self.targets


def _fit(task: Task) -> _Fit:
    samples, teacher = task.samples, task.layout.with_intercepts()
    # With costs divided by their geometric mean, the power of least squared error is that of greatest likelihood.
    costs = np.where(samples.shares[:, None] > 0, samples.observed, 1.0)
    unit = float(np.exp(samples.mean(np.log(costs).mean(axis=1))))
    transformed = ((power, boxcox(costs / unit, power)) for power in _POWERS)
    fits = (
        _Fit(teacher, least_squares(teacher, targets, samples.shares), power, unit, targets)
        for power, targets in transformed
    )
    return min(fits, key=lambda fit: samples.mean((fit.residuals**2).sum(axis=1)))


def head_start(task: Task) -> float:
    """The standard errors by which the fit starts ahead of other candidates: the more, the less it leaves unexplained.

    It has no noise to follow, whereas a few huge regrets can make any other look better on held-out samples. What all
    costs of a sample have in common seldom decides, and is left out.
    """
    fit, samples = _fit(task), task.samples
    parts = fit.residuals, fit.targets - samples.shares @ fit.targets
    left, whole = (samples.mean(part.var(axis=1) if part.shape[1] > 1 else part[:, 0] ** 2) for part in parts)
    # As in an adjusted R², each weight explains some of the variance by chance.
    free = max(1 - fit.teacher.size / samples.observed.size, 0.0)
    explained = np.log(max(whole * free, _TINY) / max(left, _TINY))
    return float(np.clip(_HEAD_STARTS[0] + explained, *_HEAD_STARTS))


def invented_task(task: Task, count: int, seed: int) -> Task:
    """``task`` on ``count`` samples with the features' mean and covariance. The observed costs must be positive."""
    samples, layout, (teacher, weights, power, unit, _) = task.samples, task.layout, _fit(task)
    middle = np.average(layout.features, axis=0, weights=samples.importance)
    drawn = np.random.default_rng(seed).choice(len(samples), (_MIXED, count), p=samples.shares)
    features = middle + sum(layout.features[rows] - middle for rows in drawn) / np.sqrt(_MIXED)
    largest = samples.observed[samples.shares > 0].max()
    highest = boxcox(_EXTRAPOLATION * largest / unit, power)
    invented = replace(teacher, features=features)
    # Below the transform's range its inverse is undefined, and the cost is as good as zero.
    costs = unit * np.nan_to_num(inv_boxcox(np.minimum(invented.predict(weights), highest), power))
    # No invented sample counts for more than the largest real one.
    importance = largest / np.maximum(costs.max(axis=1), largest)
    return Task(
        task.decider.take(drawn[0]), Samples(costs, None, importance), replace(layout, features=features), task.region
    )
