"""Minibatch descent, for when a pass over the samples takes much of the time. Only its result is measured."""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.budget import Budget, enforcing, now
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.calibration import calibrate
from pyomo_spo.training.measuring import best_of, measure_side_by_side
from pyomo_spo.training.method import Method
from pyomo_spo.training.polishing import with_signs
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.search.descent import Descent, Objective
from pyomo_spo.training.search.objectives import smoothed_regret
from pyomo_spo.training.search.quantile import better_start
from pyomo_spo.training.task import Task

# The first and the last temperature of a descent, and the first where it goes on from that on the relaxation.
_HOT, _COOL, _WARM = 0.5, 0.03, 0.15
# The length of a step in temperatures. It is short, since no later round makes up for its noise.
_RATE = 0.1
# Batches are sized for this many steps, and hold at least this many samples. So many samples are probed before.
_STEPS, _LEAST_BATCH, _PROBED = 150, 8, 16
# After the relaxation, the model itself gets time if that is enough for this many solves.
_LEAST_SOLVES = 2000


def _is_better(task: Task, weights: Array, other: Array, rows: Array) -> bool:
    """Whether ``weights`` cost less than the ``other`` on the samples ``rows``."""
    layout, observed, shares = task.layout.take(rows), task.samples.observed[rows], task.samples.shares[rows]
    first, second = (task.decider.settled_cost(layout.predict(each), observed, rows)[0] for each in (weights, other))
    return bool(np.isfinite(first).all() and shares @ first < shares @ np.nan_to_num(second, posinf=1e300))


class MinibatchDescent(Method):
    """Descends from the last candidate or the constant forecast: first on the relaxation, if there is one."""

    is_exact = True

    def __init__(self) -> None:
        self._descent: Descent | None = None
        self._has_compared = False

    def step(self, training: Training, budget: Budget) -> None:
        task, reference = training.task, training.reference
        if reference is None or training.has_quick_passes or task.space.is_one_ray:
            return
        random, relaxed = np.random.default_rng(training.settings.seed), task.relaxed()
        rows = np.sort(random.permutation(len(task.samples))[:_PROBED])
        start = self._better_start(training, relaxed, rows)
        point, hot = task.space.point(start), _HOT
        if relaxed.decider.has_slopes and len(training.candidates) == 1:
            point = better_start(task.forecasts, relaxed.decider, point, random)
        objective = smoothed_regret(task, relaxed.decider, point, rows, random)
        if relaxed is not task:
            affordable = _LEAST_SOLVES * reference.seconds_for_all / (2 * len(task.samples)) < budget.left
            found = self._descend(
                objective(relaxed.decider, point), random, hot, budget.share(0.3 if affordable else 0.85)
            )
            rivals = [relaxed.candidate(start), relaxed.candidate(task.weights_at(found, start))]
            with enforcing(comparing := budget.share(0.1 if affordable else 0.9)):
                measure_side_by_side(rivals, comparing)
            if best_of(rivals) is rivals[1]:
                point, hot = found, _WARM
            else:
                self._descent = None
            if not (affordable and budget.is_open):
                return
        self._descend(objective(task.decider, point), random, hot, budget.share(1.0))

    def _better_start(self, training: Training, relaxed: Task, rows: Array) -> Array:
        """The best weights so far, or the constant forecast if that costs less on the ``rows`` of ``relaxed``."""
        start, mean = training.best.weights, training.task.constant_forecast()
        is_better, self._has_compared = _is_better(relaxed, mean, start, rows), True
        return training.offer(mean).weights if is_better else start

    def _descend(self, objective: Objective, random: np.random.Generator, hot: float, budget: Budget) -> Array:
        """Cool down as the time passes, and return the point reached."""
        self._descent = descent = Descent(objective, random)
        batch, most = _LEAST_BATCH, max(len(objective.shares), _LEAST_BATCH)
        while budget.left:
            started = now()
            descent.step(hot * (_COOL / hot) ** (budget.elapsed / budget.limit), batch, _RATE)
            wanted = batch * budget.limit / _STEPS / (now() - started + 1e-6)
            batch = int(np.clip(min(wanted, 2 * batch), _LEAST_BATCH, most))
        return descent.point

    def finish(self, training: Training, budget: Budget) -> None:
        is_untried = not (self._has_compared or training.has_quick_passes or budget.is_cancelled) and budget.limit > 0
        if is_untried and (relaxed := training.task.relaxed()) is not training.task:
            # One solve of the MILP took all the time, but its relaxation is quick.
            self._better_start(training, relaxed, np.arange(len(relaxed.samples))[:_PROBED])
        if (descent := self._descent) is None:
            return
        self._descent, task = None, training.task
        weights = task.weights_at(descent.point, training.best.weights)
        if task.is_linear_in_costs:
            weights = task.with_pessimistic_ties(
                with_signs(task, calibrate(task.space, task.samples, task.layout, weights))
            )
        training.offer(weights)
        training.notes.append("A pass over the samples is slow, so the search used small batches.")
