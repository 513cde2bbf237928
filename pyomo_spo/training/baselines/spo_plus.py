"""Training on SPO+, the convex upper bound on regret: by subgradients, and then by cutting planes."""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.adam import Adam
from pyomo_spo.training.baselines.cutting_planes import Planes
from pyomo_spo.training.baselines.surrogate import Best, Surrogate

# Beyond this many weights, or samples times weights, the LP takes minutes and subgradients do all the work.
_MOST_WEIGHTS, _LARGEST_LP = 2000, 1_000_000
# Subgradients get an epoch for each this many samples times weights, within these limits: the larger the LP,
# the more a good start saves.
_SIZE_PER_EPOCH, _EPOCHS = 4000, (5, 100)
# Without the LP, they get at least this many solves.
_LEAST_SOLVES = 4000
# Their first step, in standardised units, and their share of the time when the LP follows.
_RATE, _BEFORE_LP = 0.1, 0.4
# The first half-width of the box around the best point, which keeps an LP with few pieces from straying.
_RADIUS = 0.05
# The LP's bound and the best score agree when they differ by this, in standardised units: near HiGHS's accuracy.
_GAP = 1e-9


def _at(surrogate: Surrogate, predicted: Array, rows: Array) -> tuple[Array, Array]:
    observed = surrogate.scaling.samples.observed
    return surrogate.decider.spo_plus(predicted, observed[rows], surrogate.images[rows], rows)


def _evaluate(surrogate: Surrogate, point: Array) -> tuple[float, Array, Array]:
    rows = np.arange(len(surrogate.decider))
    losses, slopes = _at(surrogate, surrogate.scaling.predict(point, rows), rows)
    return surrogate.score(point, losses), losses, slopes


def descend(surrogate: Surrogate, best: Best, epochs: int, budget: Budget, seed: int) -> None:
    """Stochastic subgradients, with a step that falls to zero as the epochs or the ``budget`` run out."""
    scaling = surrogate.scaling
    descent = Adam(surrogate, lambda costs, rows: _at(surrogate, costs, rows)[1], scaling.point(best.weights), seed)
    try:
        done, pace = 0, 0.0
        while done < epochs and budget.left:
            started = now()
            remaining = min(epochs - done, budget.left / pace if pace else np.inf)
            descent.epoch(_RATE * (remaining / (done + remaining)) ** 2, budget)
            done, pace = done + 1, now() - started
    finally:
        point = scaling.allowed(descent.point)
        best.offer(scaling.weights(point), _evaluate(surrogate, point)[0])


def _cut(surrogate: Surrogate, best: Best, anchor: Array, budget: Budget) -> None:
    """Add each sample's most violated piece to an LP, within a moving box, until the LP's bound meets the score."""
    middle, radius = surrogate.scaling.point(best.weights), _RADIUS
    planes = Planes(surrogate, middle)
    least, *pieces = _evaluate(surrogate, middle)
    planes.add(middle, *pieces)
    while (found := planes.minimise(middle, radius, budget)) is not None:
        point, bound = found
        # The score is convex, so a point that is the best of a box around it is the best of all.
        if least - bound <= _GAP * max(least, 1.0):
            return
        score, *pieces = _evaluate(surrogate, point)
        if not planes.add(point, *pieces) and score >= least:
            return
        if score < least:
            # The box widens when the LP foretold at least half of the gain.
            radius *= 2 if least - score >= (least - bound) / 2 else 1
            middle, least = point, score
            best.offer(surrogate.scaling.weights(planes.nearest(point, anchor)), score)


def train_spo_plus(
    surrogate: Surrogate, starts: list[Array], best: Best, budget: Budget, seed: int, largest_lp: int = _LARGEST_LP
) -> None:
    """Leave in ``best`` the weights of least SPO+ loss. Past the ``largest_lp`` in samples × weights, only nearly."""
    for weights in starts:
        best.offer(weights, _evaluate(surrogate, surrogate.scaling.point(weights))[0])
    anchor, count = surrogate.scaling.point(best.weights), len(best.weights)
    size = count * len(surrogate.decider)
    as_lp = count <= _MOST_WEIGHTS and size <= largest_lp
    # Time is kept back for scoring the last point, with as much again to spare.
    usable = max(budget.left - 2 * surrogate.pass_seconds, 0.0)
    descent_budget = Budget(usable).share(_BEFORE_LP if as_lp else 0.95)
    epochs = max(size // _SIZE_PER_EPOCH, 0 if as_lp else _LEAST_SOLVES // len(surrogate.decider))
    descend(surrogate, best, int(np.clip(epochs, *_EPOCHS)), descent_budget, seed)
    if as_lp:
        budget.check()
        # What the loss leaves free stays at the start, so that predictions still look like costs.
        _cut(surrogate, best, anchor, budget)
