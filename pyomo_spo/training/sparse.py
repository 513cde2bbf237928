"""Exact training among the predictors that use few features: one task for each set of features."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pyomo_spo.clock import Clock, enforcing
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.errors import InputError
from pyomo_spo.training.engine import Engine, Report, Settings
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.task import Task
from pyomo_spo.weights.interior import EmptyRegion

# Up to this many sets of features are all tried, which a proof needs. Past it, a beam of this width picks a few.
_ALL_SUBSETS, _BEAM = 130, 4
_TOO_MANY_SETS = "it would need a proof for every set of features. Use fewer features."


class _Subset:
    """The task narrowed to some of the features, and the best that has been found on it."""

    def __init__(self, task: Task, features: tuple[int, ...], clock: Clock, ctrl_c: CtrlC) -> None:
        layout, kept = task.layout, np.zeros(task.layout.coef_shape, dtype=bool)
        kept[..., list(features)] = True
        self.features, self.kept = features, np.r_[kept.ravel(), np.ones(layout.intercepts, dtype=bool)]
        narrow = replace(layout, features=layout.features[..., list(features)], feature_labels=None)
        self.task = replace(task, layout=narrow, region=task.region.only(self.kept))
        self.trained = Trained(self.task.least_squares(), math.inf)
        with ctrl_c, enforcing(clock.with_grace()), enforcing(ctrl_c.clock):
            self.trained = replace(self.trained, regret=self.task.regret_in_time(self.trained.weights))


def _subsets(task: Task, most: int, clock: Clock, ctrl_c: CtrlC) -> tuple[list[_Subset], bool]:
    """The sets of features to train on, and whether they are all that there are."""
    lower, upper = (np.atleast_2d(task.layout.split(side)[0]) for side in task.region.bounds)
    needed = ((lower > 0) | (upper < 0)).any(axis=0)
    forced, free = tuple(np.flatnonzero(needed).tolist()), np.flatnonzero(~needed).tolist()
    if len(forced) > most:
        names = listing(task.layout.feature_columns.labels[j] for j in forced)
        raise InputError(f"coef_bounds keep {names} away from 0, which is more than max_features={most}. Relax either.")

    def tried(sets: list[tuple[int, ...]]) -> list[_Subset]:
        """Take from ``sets`` while there is time. Those on which the bounds cannot hold are passed over."""
        found: list[_Subset] = []
        while sets and (not found or (clock.left and not ctrl_c.pressed)):
            with ctrl_c:
                with suppress(EmptyRegion):
                    found.append(_Subset(task, sets[0], clock, ctrl_c))
                sets.pop(0)
        if not found:
            raise InputError(f"No set of {most} features that was tried meets the bounds. Relax them, or max_features.")
        return sorted(found, key=lambda subset: subset.trained.regret)

    if math.comb(len(free), most - len(forced)) <= _ALL_SUBSETS:
        waiting = [tuple(sorted(forced + more)) for more in itertools.combinations(free, most - len(forced))]
        return tried(waiting), not waiting
    beam = [forced]
    for _ in range(most - len(forced)):
        subsets = tried(sorted({tuple(sorted({*own, j})) for own in beam for j in free if j not in own}))[:_BEAM]
        beam = [subset.features for subset in subsets]
    return subsets, False


def train_sparse(
    task: Task,
    settings: Settings,
    most: int,
    train: Callable[[Engine, Clock, list[Array]], Trained],
    clock: Clock,
    starts: list[Array],
    report: Report,
) -> Trained:
    """``train`` on each set of ``most`` features, and stop on a set once its bound shows that it cannot win."""
    ctrl_c = CtrlC()
    subsets, complete = _subsets(task, most, clock.share(0.3), ctrl_c)
    # The first is least squares on the features that suit it best.
    waiting, solver, plain = subsets, None, subsets[0].trained.regret
    # Each round shares the time left among the sets that may still win; those that end early leave theirs.
    while waiting and clock.left and not ctrl_c.pressed:
        for number, subset in enumerate(waiting):
            best, earlier = min(each.trained.regret for each in subsets), subset.trained
            engine, turn = Engine(subset.task, replace(settings, enough=best)), min(1.0, 1.5 / (len(waiting) - number))
            trained = train(engine, clock.share(turn), [earlier.weights, *(start[subset.kept] for start in starts)])
            subset.trained, solver = trained.at_least(earlier.bound, earlier.restricted_bound), trained.solver or solver
            report(min(best, trained.regret), min(each.trained.bound for each in subsets) * complete)
            ctrl_c.follow(trained.interrupted)
            if ctrl_c.pressed or not clock.left:
                break
        best = min(each.trained.regret for each in subsets)
        waiting = [each for each in waiting if not closes(best, min(each.trained.restricted_bound, best), settings.gap)]
        waiting.sort(key=lambda subset: subset.trained.regret)
    winner, weights = min(subsets, key=lambda subset: subset.trained.regret), np.zeros(task.layout.size)
    weights[winner.kept] = winner.trained.weights
    # A sparse start's own set of features may not have had a turn.
    sparse = [w for w in map(task.allowed, starts) if np.atleast_2d(task.layout.split(w)[0]).any(axis=0).sum() <= most]
    regret = math.inf
    with ctrl_c, enforcing(ctrl_c.clock):
        regret, weights = min(((task.regret_in_time(own), own) for own in [weights, *sparse]), key=lambda pair: pair[0])
    trained = Trained(weights, regret, 0.0, 0.0, ctrl_c.pressed, winner.trained.failure, winner.trained.note, solver)
    if not complete:
        trained = trained.noting(f"There were too many sets of features; the best {len(subsets)} were tried.")
    weakest = min(subsets, key=lambda subset: subset.trained.bound).trained.obstacle
    trained = replace(trained, obstacle=weakest if complete else _TOO_MANY_SETS).beside(plain)
    bounds = np.array([(subset.trained.bound, subset.trained.restricted_bound) for subset in subsets])
    return trained.at_least(*(bounds.min(axis=0) * complete).tolist())
