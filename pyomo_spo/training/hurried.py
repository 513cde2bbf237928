"""Training where a pass over the samples takes much of the time: descend on batches, and measure only at the end."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime, enforced, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.training.finishing import with_signs
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.measuring import Measurement
from pyomo_spo.training.result import Trained
from pyomo_spo.training.search.forecast_descent import ForecastDescent, better_start, descent_on
from pyomo_spo.training.search.leaning import Leaning, probed_spread
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.task import Task
from pyomo_spo.weights.calibration import calibrate

# The first and the last temperature of a descent, and the first where it goes on from that on the relaxation.
_HOT, _COOL, _WARM = 0.5, 0.03, 0.15
# The length of a step in temperatures. It is short, since no later round makes up for its noise.
_RATE = 0.1
# Batches are sized for this many steps, and hold at least this many samples.
_STEPS, _LEAST_BATCH = 150, 8
# After the relaxation, the model itself gets time if that is enough for this many solves.
_LEAST_SOLVES = 2000
# The shares of the time left: the most that is kept for measuring, and what is kept where that would not be enough.
_MEASURING, _COMPARING = 0.75, 0.15
# A pace is known only so well.
_CAUTION = 1.25


class Hurried:
    """Trains on ``task`` from ``starts``. ``first`` is the measurement of the first, least squares, so far."""

    def __init__(self, task: Task, starts: Sequence[Array], first: Measurement, seed: int, ctrl_c: CtrlC) -> None:
        self._task, self._ctrl_c, self._random = task, ctrl_c, np.random.default_rng(seed)
        self._first = first
        # Until they are compared, the later ones count as the better.
        self._candidates = [*starts]
        self._descents: list[Leaning | ForecastDescent] = []

    def train(self, clock: Clock) -> Trained:
        """The best weights, with their regret if there was time to measure it."""
        task, first = self._task, self._first
        seconds = first.seconds_left * len(task.samples) / max(1, len(task.samples) - first.count)
        # Least squares has paid for the true optima too, which the others find ready.
        plans = _CAUTION * seconds * (1 + len(self._candidates) / 2), _CAUTION * seconds + 0.1 * clock.left
        reserve = next((own for own in plans if own <= _MEASURING * clock.left), _COMPARING * clock.left)
        working, searched = Clock(clock.left - reserve - task.finishing_seconds), False
        with self._ctrl_c, suppress(OutOfTime), enforcing(working):
            if working.left and not self._ctrl_c.pressed:
                self._search(working, seconds)
        with self._ctrl_c, suppress(OutOfTime):
            if searched := bool(self._descents):
                self._candidates.append(self._finished(self._descents[-1].point))
        measured = [first, *(task.measurement(weights) for weights in self._candidates[1:])]
        with self._ctrl_c, suppress(OutOfTime), enforcing(self._ctrl_c.clock):
            try:
                _compare(measured, clock)
            except Unsolvable:
                # Least squares is left, or raises this again if the fault is its own.
                del measured[1:]
                _compare(measured, clock)
        best, compared = _best(measured), min(own.count for own in measured)
        note = "A pass over the samples is slow, so the search used small batches. " * searched
        if len(measured) > 1 and compared < len(task.samples):
            note += f"There was time to compare the result with least squares on {compared} of the samples only."
        weights, regret = self._candidates[best], measured[best].regret
        plain = regret if best == 0 else first.regret
        return Trained(weights, regret, interrupted=self._ctrl_c.pressed, note=note.strip()).beside(plain, best == 0)

    def _search(self, clock: Clock, pass_seconds: float) -> None:
        task, space, relaxed = self._task, self._task.space, self._task.decider.relaxed()
        if space.is_one_ray:
            return
        (point, descent), hot = self._beginning(relaxed or task.decider), _HOT
        if relaxed is not None:
            affordable = _LEAST_SOLVES * pass_seconds / (2 * len(task.samples)) < clock.left
            self._descend(descent(relaxed, point), hot, clock.share(0.3 if affordable else 0.85))
            loose = replace(task, decider=relaxed)
            rivals = [loose.measurement(own) for own in (self._candidates[-1], self._weights(self._descents[-1].point))]
            with suppress(OutOfTime):
                _compare(rivals, turn := clock.share(0.1 if affordable else 0.9), turn)
            point, hot = (self._descents[-1].point, _WARM) if _best(rivals) else (point, _HOT)
            if not _best(rivals):
                self._descents.clear()
            if not affordable:
                return
        self._descend(descent(task.decider, point), hot, clock.share(1.0))

    def _beginning(self, quick: Any) -> tuple[Array, Callable[[Any, Array], Leaning | ForecastDescent]]:
        """The first point, and what makes a descent for a decider and a point. The ``quick`` one probes for them."""
        task, space, random = self._task, self._task.space, self._random
        point = space.point(self._candidates[-1])
        if task.forecasts is not None:
            point = point if self._candidates[1:] else better_start(task.forecasts, quick, point, random)
            return point, partial(descent_on, task.forecasts, random=random)
        spread = probed_spread(space, quick, task.samples, point, np.sort(random.permutation(len(task.samples))[:16]))
        smoothed = Smoothed.of(space, None, spread, 0.0, by_solver=True)
        return point, lambda decider, start: Leaning(smoothed, decider, task.samples, start, random)

    def _descend(self, descent: Leaning | ForecastDescent, hot: float, clock: Clock) -> None:
        """Cool down by the clock."""
        self._descents.append(descent)
        batch, count = _LEAST_BATCH, len(self._task.samples)
        while clock.left:
            watch = Clock()
            descent.step(hot * (_COOL / hot) ** (clock.elapsed / clock.limit), batch, _RATE)
            wanted = batch * clock.limit / _STEPS / (watch.elapsed + 1e-6)
            batch = int(np.clip(min(wanted, 2 * batch), _LEAST_BATCH, max(count, _LEAST_BATCH)))

    def _weights(self, point: Array) -> Array:
        space = self._task.space
        admitted = space.admit(point)
        return self._candidates[-1] if admitted is None else self._task.with_plans(space.weights(admitted))

    def _finished(self, point: Array) -> Array:
        task = self._task
        if task.forecasts is not None:
            return self._weights(point)
        calibrated = calibrate(task.space, task.samples, task.layout, self._weights(point))
        return task.without_lucky_ties(with_signs(task, calibrated))


def _best(measured: list[Measurement]) -> int:
    """The best on the samples that all have had. Before there is any, that is the last; else the first wins a tie."""
    compared = min(own.count for own in measured)
    return int(np.argmin([own.total(compared) for own in measured])) if compared else len(measured) - 1


def _compare(measured: list[Measurement], clock: Clock, deadline: Clock | None = None) -> None:
    """Measure all side by side, but turn to the best alone in time to finish it. Raises OutOfTime at the deadline."""
    with enforcing(deadline or Clock()):
        while not (behind := min(measured, key=lambda own: own.count)).done:
            left, best = enforced().left, measured[_best(measured)]
            alone = max(own.seconds_left for own in measured)
            if sum(own.seconds_left for own in measured) > left and alone < left < _CAUTION * alone:
                best.finish()
                return
            if left < alone < math.inf and not clock.left:
                return
            behind.advance()
