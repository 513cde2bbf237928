"""SPO+ (Elmachtoub and Grigas): the convex upper bound on regret.

A sample's loss is the regret of its truly best decision under the costs ``2 × predicted − observed``.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.baselines.cutting_planes import Planes
from pyomo_spo.training.baselines.descent import Descent
from pyomo_spo.training.baselines.loss import Best, Task, best_in_time

# Beyond this many weights, or samples times weights, the LP takes minutes and subgradients do all the work.
_MOST_WEIGHTS, _LARGEST_LP = 2000, 1_000_000
# Subgradients get an epoch for each this many samples times weights, within these limits: the larger the LP,
# the more a good start saves.
_SIZE_PER_EPOCH, _EPOCHS = 4000, (5, 100)
# Their first step, in standardised units, and their share of the time when the LP follows.
_RATE, _BEFORE_LP = 0.1, 0.4
# The first half-width of the box around the best point, which keeps an LP with few pieces from straying.
_RADIUS = 0.05
# The LP's bound and the best score agree when they differ by this, in standardised units: near HiGHS's accuracy.
_GAP = 1e-9


def _pieces(bound: Decider, images: Array, mirrored: Array, rows: Array, clock: Clock) -> tuple[Array, Array]:
    """The losses (M,) and their subgradients (M, d), where the truly best decisions have ``images``."""
    excess = images - bound.images(best_in_time(bound, mirrored, rows, clock), rows)
    return np.maximum((excess[:, :-1] * mirrored).sum(axis=1) + excess[:, -1], 0.0), 2 * excess[:, :-1]


def spo_plus_loss(bound: Decider, predicted: Array, observed: Array) -> Array:
    """(N,) SPO+ loss of ``predicted`` costs (N, d), in the objective's units."""
    images = bound.images(bound.best(observed))
    return _pieces(bound, images, 2 * predicted - observed, np.arange(len(observed)), Clock())[0]


def _at(task: Task, predicted: Array, rows: Array, clock: Clock) -> tuple[Array, Array]:
    return _pieces(task.bound, task.images[rows], 2 * predicted - task.scaling.samples.observed[rows], rows, clock)


def _evaluate(task: Task, point: Array, clock: Clock) -> tuple[float, Array, Array]:
    rows = np.arange(len(task.bound))
    losses, slopes = _at(task, task.scaling.predict(point, rows), rows, clock)
    return task.score(point, losses), losses, slopes


def _descend(task: Task, best: Best, epochs: int, budget: Clock, clock: Clock, seed: int) -> None:
    """Stochastic subgradients, with a step that falls to zero as the epochs or the ``budget`` run out."""
    scaling = task.scaling
    descent = Descent(task, lambda costs, rows: _at(task, costs, rows, clock)[1], scaling.point(best.weights), seed)
    try:
        done, pace = 0, 0.0
        while done < epochs and budget.left:
            watch = Clock()
            remaining = min(epochs - done, budget.left / pace if pace else np.inf)
            descent.epoch(_RATE * (remaining / (done + remaining)) ** 2, budget)
            done, pace = done + 1, watch.elapsed
    finally:
        best.offer(scaling.weights(descent.point), _evaluate(task, descent.point, clock)[0])


def _cut(task: Task, best: Best, anchor: Array, clock: Clock) -> None:
    """Add each sample's most violated piece to an LP, within a moving box, until the LP's bound meets the score."""
    middle, radius = task.scaling.point(best.weights), _RADIUS
    planes = Planes(task, middle)
    least, *pieces = _evaluate(task, middle, clock)
    planes.add(middle, *pieces)
    while (found := planes.minimise(middle, radius, clock)) is not None:
        point, bound = found
        # The score is convex, so a point that is the best of a box around it is the best of all.
        if least - bound <= _GAP * max(least, 1.0):
            return
        score, *pieces = _evaluate(task, point, clock)
        if not planes.add(point, *pieces) and score >= least:
            return
        if score < least:
            # The box widens when the LP foretold at least half of the gain.
            radius *= 2 if least - score >= (least - bound) / 2 else 1
            middle, least = point, score
            best.offer(task.scaling.weights(planes.nearest(point, anchor)), score)


def train_spo_plus(task: Task, starts: list[Array], best: Best, clock: Clock, seed: int) -> None:
    """Leave in ``best`` the weights of least SPO+ loss."""
    for weights in starts:
        best.offer(weights, _evaluate(task, task.scaling.point(weights), clock)[0])
    anchor, count = task.scaling.point(best.weights), len(best.weights)
    size = count * len(task.bound)
    as_lp = count <= _MOST_WEIGHTS and size <= _LARGEST_LP
    # Time is kept back for scoring the last point, with as much again to spare.
    usable = max(clock.left - 2 * task.pass_seconds, 0.0)
    budget = Clock(usable).share(_BEFORE_LP if as_lp else 0.95)
    _descend(task, best, int(np.clip(size // _SIZE_PER_EPOCH, *_EPOCHS)), budget, clock, seed)
    if as_lp:
        clock.check()
        # What the loss leaves free stays at the start, so that predictions still look like costs.
        _cut(task, best, anchor, clock)
