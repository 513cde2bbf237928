"""Exact training among fewer predictors: those near a start, and those that use few features."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.handover import Job, train_exactly
from pyomo_spo.training.engine import Trained
from pyomo_spo.training.result import closes
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.space import Limits, clip

# Up to this many sets of features are all tried, which a proof needs. Past it, a beam of this width picks a few.
_ALL_SUBSETS, _BEAM = 130, 4


def train_near(job: Job, clock: Clock, start: Array, radius: float) -> Trained:
    """Train with each standardised weight within ``radius`` times their typical size of its value at ``start``.

    The intercepts, taken at the features' mean, become weights of constant features, so that they have limits too.
    """
    samples, limits = job.samples, job.settings.limits
    features, (coef, intercept) = samples.features, samples.split(start)
    axes = (0, 1) if samples.shared and samples.intercepts == 1 else (0,)
    means = features.mean(axis=axes) * bool(samples.intercepts)
    centred = features - means
    spread = np.sqrt((centred**2).mean(axis=tuple(range(features.ndim - 1))))
    # Slopes of zero have no size of their own, and then the costs' spread stands in.
    size = np.sqrt(np.mean((coef * spread) ** 2)) if coef.any() else samples.observed.std()
    width = np.broadcast_to(np.divide(radius * size, spread, out=np.zeros(len(spread)), where=spread > 0), coef.shape)
    lower, upper = coef - width, coef + width
    if limits is not None:
        lower, upper = (
            np.maximum(lower, limits[0].reshape(coef.shape)),
            np.minimum(upper, limits[1].reshape(coef.shape)),
        )
        if (lower > upper).any():
            raise InputError("No predictor within trust_region of start meets coef_bounds. Widen either.")

    def shift(slopes: Array) -> Array:
        return np.atleast_1d(means @ slopes.T)[: samples.intercepts]

    def join(slopes: Array, levels: Array) -> Array:
        return np.r_[slopes, levels] if samples.shared else np.column_stack([slopes, *[levels][: len(levels)]]).ravel()

    ones = np.ones((*features.shape[:-1], min(samples.intercepts, 1)))
    if samples.shared and samples.intercepts > 1:
        ones = np.broadcast_to(np.eye(samples.intercepts), (len(samples), samples.intercepts, samples.intercepts))
    widened = replace(samples, features=np.concatenate([centred, ones], axis=-1), feature_labels=None, intercepts=0)
    levels = intercept + shift(coef)
    near = replace(job.settings, limits=(join(lower, levels - radius * size), join(upper, levels + radius * size)))
    trained = train_exactly(replace(job, samples=widened, settings=near), clock, join(coef, levels))
    found = widened.split(trained.weights)[0]
    slopes, levels = found[..., : coef.shape[-1]], found[..., coef.shape[-1] :].ravel()
    weights = min(np.r_[slopes.ravel(), levels - shift(slopes)], clip(start, limits), key=job.regret)
    return _recomputed(job, trained, weights)


def _recomputed(job: Job, trained: Trained, weights: Array) -> Trained:
    regret = job.regret(weights)
    bound, restricted = min(trained.bound, regret), min(trained.restricted_bound, regret)
    return replace(trained, weights=weights, regret=regret, bound=bound, restricted_bound=restricted)


class _Subset:
    """The job narrowed to some of the features."""

    def __init__(self, job: Job, features: tuple[int, ...]) -> None:
        samples, limits = job.samples, job.settings.limits
        self.features, kept = features, np.zeros(samples.coef_shape, dtype=bool)
        kept[..., list(features)] = True
        self.kept = np.r_[kept.ravel(), np.ones(samples.intercepts, dtype=bool)]
        own: Limits | None = None
        if limits is not None and np.isfinite(limits)[:, kept.ravel()].any():
            own = limits[0][kept.ravel()], limits[1][kept.ravel()]
        narrow = replace(samples, features=samples.features[..., list(features)], feature_labels=None)
        self.job = replace(job, samples=narrow, settings=replace(job.settings, limits=own), recorder=None)
        weights = least_squares(narrow, limits=own)
        self.trained = Trained(weights, self.job.regret(weights), 0.0, 0.0, interrupted=False)

    def weights(self) -> Array:
        """Its weights among all of the job's."""
        weights = np.zeros(len(self.kept))
        weights[self.kept] = self.trained.weights
        return weights


def _subsets(job: Job, most: int, clock: Clock) -> tuple[list[_Subset], bool]:
    """The sets of features to train on, and whether they are all that there are."""
    count, limits = job.samples.coef_shape[-1], job.settings.limits
    needed = np.zeros(count, bool) if limits is None else ((limits[0] > 0) | (limits[1] < 0)).reshape(-1, count).any(0)
    forced, free = tuple(np.flatnonzero(needed).tolist()), np.flatnonzero(~needed).tolist()
    if len(forced) > most:
        names = listing(job.samples.feature_columns.labels[j] for j in forced)
        raise InputError(f"coef_bounds keep {names} away from 0, which is more than max_features={most}. Relax either.")

    def tried(sets: list[tuple[int, ...]]) -> list[_Subset]:
        found = [_Subset(job, features) for number, features in enumerate(sets) if clock.left or not number]
        return sorted(found, key=lambda subset: subset.trained.regret)

    if (total := math.comb(len(free), most - len(forced))) <= _ALL_SUBSETS:
        subsets = tried([tuple(sorted(forced + more)) for more in itertools.combinations(free, most - len(forced))])
        return subsets, len(subsets) == total
    beam = [forced]
    for _ in range(most - len(forced)):
        subsets = tried(sorted({tuple(sorted({*own, j})) for own in beam for j in free if j not in own}))[:_BEAM]
        beam = [subset.features for subset in subsets]
    return subsets, False


def train_sparse(job: Job, clock: Clock, start: Array | None, most: int) -> Trained:
    """Train on each set of ``most`` features, and stop on a set once its bound shows that it cannot win."""
    subsets, complete = _subsets(job, most, clock.share(0.3))
    starts = {subset: start[subset.kept] for subset in subsets if start is not None}
    waiting, interrupted = subsets, False
    # Each round shares the time left among the sets that may still win; those that end early leave theirs.
    while waiting and clock.left and not interrupted:
        for number, subset in enumerate(waiting):
            best = min(each.trained.regret for each in subsets)
            own = replace(subset.job, settings=replace(subset.job.settings, enough=best))
            turn = clock.share(min(1.0, 1.5 / (len(waiting) - number)))
            earlier, trained = subset.trained, train_exactly(own, turn, starts.pop(subset, subset.trained.weights))
            subset.trained = replace(trained, bound=min(max(trained.bound, earlier.bound), trained.regret))
            if job.recorder is not None:
                job.recorder.note(min(best, trained.regret), min(each.trained.bound for each in subsets) * complete)
            if (interrupted := trained.interrupted) or not clock.left:
                break
        best, gap = min(each.trained.regret for each in subsets), job.settings.gap
        waiting = [each for each in waiting if not closes(best, min(_proved(each.trained), best), gap)]
        waiting.sort(key=lambda subset: subset.trained.regret)
    winner = min(subsets, key=lambda subset: subset.trained.regret)
    bound = min(subset.trained.bound for subset in subsets) * complete
    restricted = min(_proved(subset.trained) for subset in subsets) * complete
    note = (
        winner.trained.note
        if complete
        else f"There were too many sets of features; the best {len(subsets)} were tried."
    )
    summary = replace(winner.trained, bound=bound, restricted_bound=restricted, interrupted=interrupted, note=note)
    weights = winner.weights()
    if start is not None:
        # Its own set of features may not have had a turn.
        resumed = clip(start, job.settings.limits)
        if np.atleast_2d(job.samples.split(resumed)[0]).any(axis=0).sum() <= most:
            weights = min(weights, resumed, key=job.regret)
    return _recomputed(job, summary, weights)


def _proved(trained: Trained) -> float:
    return max(trained.bound, trained.restricted_bound)
