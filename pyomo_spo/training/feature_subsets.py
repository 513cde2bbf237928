"""Exact training among the predictors that use few features: one task for each set of features."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.predictors.interior import EmptyRegion
from pyomo_spo.training.method import Method
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.scheduler import Methods, Training, train
from pyomo_spo.training.task import Task

# Up to this many sets of features are all tried, which a proof needs. Past it, a beam of this width picks a few.
_ALL_SUBSETS, _BEAM = 130, 4
# The share of the time for comparing the sets by least squares.
_SCREENING = 0.3
_TOO_MANY_SETS = "it would need a proof for every set of features. Use fewer features."


class _Subset:
    """The task narrowed to some of the features, and the best that has been found on it. Raises EmptyRegion."""

    def __init__(self, task: Task, features: tuple[int, ...]) -> None:
        layout, kept = task.layout, np.zeros(task.layout.coef_shape, dtype=bool)
        kept[..., list(features)] = True
        self.features, self.kept = features, np.r_[kept.ravel(), np.ones(layout.intercepts, dtype=bool)]
        narrow = replace(layout, features=layout.features[..., list(features)], feature_labels=None)
        self.task = replace(task, layout=narrow, region=task.region.only(self.kept))
        self.least_squares = self.task.candidate(self.task.least_squares())
        self.trained = Trained(self.least_squares)

    @property
    def regret(self) -> float:
        return self.trained.upper_bound


@dataclass(eq=False)
class FeatureSubsets(Method):
    """Trains each set of ``most`` features by its ``methods``, until its bound shows that it cannot win."""

    most: int
    methods: Callable[[Task], Methods]

    is_exact = True

    def __post_init__(self) -> None:
        self._subsets: list[_Subset] = []
        self._are_all = False

    def _screen(self, task: Task, sets: list[tuple[int, ...]], budget: Budget) -> list[_Subset]:
        """Take from ``sets`` while there is time, but one at least. Those that miss the bounds are passed over."""
        found: list[_Subset] = []
        while sets and (not found or budget.is_open):
            with suppress(EmptyRegion):
                found.append(_Subset(task, sets.pop(0)))
                found[-1].least_squares.measure(budget.with_grace())
        if not found:
            raise InputError(
                f"No set of {self.most} features that was tried meets the bounds. Relax them, or max_features."
            )
        return sorted(found, key=lambda subset: subset.regret)

    def _choose_subsets(self, task: Task, budget: Budget) -> None:
        lower, upper = (np.atleast_2d(task.layout.split(side)[0]) for side in task.region.bounds)
        needed = ((lower > 0) | (upper < 0)).any(axis=0)
        forced, free = tuple(np.flatnonzero(needed).tolist()), np.flatnonzero(~needed).tolist()
        if (room := self.most - len(forced)) < 0:
            names = listing(task.layout.feature_columns.labels[j] for j in forced)
            raise InputError(
                f"coef_bounds keep {names} away from 0, which is more than max_features={self.most}. Relax either."
            )
        if math.comb(len(free), room) <= _ALL_SUBSETS:
            waiting = [tuple(sorted(forced + more)) for more in itertools.combinations(free, room)]
            self._subsets, self._are_all = self._screen(task, waiting, budget), not waiting
            return
        beam = [forced]
        for _ in range(room):
            sets = sorted({tuple(sorted({*features, j})) for features in beam for j in free if j not in features})
            subsets = self._screen(task, sets, budget)[:_BEAM]
            beam = [subset.features for subset in subsets]
        self._subsets = subsets

    def _bounds(self) -> tuple[float, float]:
        if not self._are_all:
            return 0.0, 0.0
        trained = [subset.trained for subset in self._subsets]
        return min(each.bound for each in trained), min(each.restricted_bound for each in trained)

    def _train(self, subset: _Subset, training: Training, budget: Budget) -> None:
        earlier, best = subset.trained, min(each.regret for each in self._subsets)
        starts = [earlier.weights, *(candidate.weights[subset.kept] for candidate in training.candidates)]
        settings = replace(training.settings, cutoff=best)
        trained = train(subset.task, self.methods(subset.task), budget, settings=settings, starts=starts)
        if trained.upper_bound <= earlier.upper_bound * (1 + 1e-9):
            subset.trained = trained.at_least(earlier.bound, earlier.restricted_bound)
        else:
            subset.trained = replace(earlier, stop=trained.stop)
        training.solver = trained.solver or training.solver
        training.report(min(best, subset.regret), self._bounds()[0])

    def step(self, training: Training, budget: Budget) -> None:
        self._choose_subsets(training.task, budget.share(_SCREENING))
        waiting, budget = self._subsets, budget.less(2 * self._subsets[0].least_squares.seconds + 0.01 * budget.left)
        # Each round shares the time left among the sets that may still win. Those that end early leave theirs.
        while waiting and budget.is_open:
            for number, subset in enumerate(waiting):
                if budget.is_open:
                    self._train(subset, training, budget.share(min(1.0, 1.5 / (len(waiting) - number))))
            best, gap = min(subset.regret for subset in self._subsets), training.settings.gap
            waiting = [each for each in waiting if not closes(best, min(each.trained.restricted_bound, best), gap)]
            waiting = [each for each in waiting if each.trained.stop != "stalled"]
            waiting.sort(key=lambda subset: subset.regret)
        training.has_stalled = not waiting

    def finish(self, training: Training, budget: Budget) -> None:
        task = training.task
        if not self._subsets:
            self._choose_subsets(task, budget.share(0.0))
        winner, weights = min(self._subsets, key=lambda subset: subset.regret), np.zeros(task.layout.size)
        weights[winner.kept] = winner.trained.weights
        # A sparse start's own set of features may not have had a turn.
        training.candidates = [each for each in training.candidates if self._is_sparse(task, each.weights)]
        training.offer(weights)
        # This is least squares on the features that suit it best.
        training.reference = self._subsets[0].least_squares
        training.prove(*self._bounds())
        training.notes.append(winner.trained.note)
        training.has_failed = winner.trained.stop == "error"
        weakest = min(self._subsets, key=lambda subset: subset.trained.bound).trained.obstacle
        training.obstacle = (weakest or training.obstacle) if self._are_all else _TOO_MANY_SETS
        if not self._are_all:
            training.notes.append(f"There were too many sets of features; the best {len(self._subsets)} were tried.")

    def _is_sparse(self, task: Task, weights: Array) -> bool:
        return bool(np.atleast_2d(task.layout.split(weights)[0]).any(axis=0).sum() <= self.most)
