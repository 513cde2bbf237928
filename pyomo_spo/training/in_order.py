"""``fit`` where the samples run in order."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.later import Later, then
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.closed_loop.foresight import UNPROVED_FORESIGHT, Foresight, foresight, mean_regret
from pyomo_spo.predictors.end_values import EndValuePredictor, EndWeights
from pyomo_spo.training.closed_loop import PolicySearch, with_disasters
from pyomo_spo.training.method import Settings
from pyomo_spo.training.policies import LinearMoves, Runs, forecast_starts
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import Result, status_of
from pyomo_spo.training.task import Task
from pyomo_spo.training.value_iteration import History

# The work units of a round of the search. It has stalled after so many rounds in a row that took less than this share
# off the regret: without a time limit, and with one.
_WORK, _FRUITLESS, _GAIN = 4.0, (1, 5), 5e-3
# The foresight of a MILP gets this share of the time, and at most so many seconds.
_FORESIGHT_SHARE, _FORESIGHT_SECONDS = 0.2, 10.0
_NO_BOUND = "Where the samples depend on each other, no bound above 0 is known."


class InOrder:
    """Keeps the best weights and end value on a ``history``. At first they are ``weights``, and none."""

    def __init__(
        self, runs: Runs, task: Task, history: History, weights: Array, budget: Budget, recorder: Recorder
    ) -> None:
        self._runs, self._task, self._history, self._budget, self._recorder = runs, task, history, budget, recorder
        self._weights, self._end, self._costs = weights, history.nothing, np.zeros(0)
        self._perfect: Foresight | None = None
        self._is_exact = self._has_stalled = False
        with budget.with_grace().attempt():
            self._offer(weights, history.nothing)
            self._perfect = self._foresight(min(_FORESIGHT_SHARE * budget.left, _FORESIGHT_SECONDS))

    def _foresight(self, seconds: float) -> Foresight:
        return foresight(self._history.loop, self._history.observed, seconds)

    @property
    def _regret(self) -> float:
        return math.inf if self._perfect is None else mean_regret(self._costs, self._perfect)

    def _offer(self, weights: Array, end: EndWeights) -> None:
        costs = self._history.run(self._task.layout.predict(weights), end).costs
        if (
            not len(self._costs)
            or with_disasters(costs, self._costs).sum() < with_disasters(self._costs, self._costs).sum()
        ):
            self._weights, self._end, self._costs = weights, end, costs
        self._recorder.note(self._regret, 0.0)

    def search(self, starts: list[Array], start: EndValuePredictor | None, settings: Settings) -> None:
        """From the best of the plain forecasts and the ``starts``, which may have the end value ``start``."""
        task, budget, history, self._is_exact = self._task, self._budget, self._history, True
        with budget.attempt():
            end = (
                start.weights
                if start is not None and start.weights.coef.shape[::2] == history.nothing.coef.shape[::2]
                else history.nothing
            )
            for weights in starts:
                self._offer(task.allowed(weights), end)
            for weights in forecast_starts(task).values():
                self._offer(weights, history.nothing)
            # As written, a model may ignore its forecasts.
            for weights in forecast_starts(task).values():
                self._offer(weights, PolicySearch(history, LinearMoves(task, weights)).policy(0.0).end)
            moves, fruitless = LinearMoves(task, self._weights), 0
            search = PolicySearch(history, moves)
            for number in itertools.count():
                before = self._regret
                if number:
                    search.run(_WORK, budget.share(0.9), settings.seed + number)
                self._offer(moves.weights(search.policy().factors), search.policy().end)
                fruitless = 0 if not number or self._regret < before * (1 - _GAIN) else fruitless + 1
                self._has_stalled = fruitless >= _FRUITLESS[not settings.stops_when_stalled]
                if self._has_stalled or not self._regret or budget.left < 0.1 * budget.limit or budget.is_cancelled:
                    return

    def result(self) -> Result:
        """A sample that fails is refused. A regret that there was no time for is computed when it is first read."""
        task, history, budget, weights, end = self._task, self._history, self._budget, self._weights, self._end

        def recomputed() -> float:
            run = history.loop.checked_run(task.layout.predict(weights), history.observed, history.ends(end))
            return mean_regret(run.costs, self._perfect or self._foresight(0.0))

        known = None if self._perfect is None else self._regret if math.isfinite(self._regret) else recomputed()
        regret: Any = Later(recomputed) if known is None else known
        stop: Any = "interrupted" if budget.is_cancelled else "stalled" if self._has_stalled else "time_limit"
        status = (
            status_of(math.inf if known is None else known, 0.0, 0.0, 0.0, stop) if self._is_exact else "approximate"
        )
        is_proved = not task.decider.outline.integer.any() or (self._perfect is not None and self._perfect.is_proved)
        notes = [_NO_BOUND] * (self._is_exact and known != 0) + [UNPROVED_FORESIGHT] * (not is_proved)
        seconds = budget.elapsed
        return Result(
            self._runs.predictor(task, task.samples, weights, end, known),
            regret,
            0.0,
            0.0,
            status,
            seconds,
            then(regret, lambda value: self._recorder.ending_in(value, 0.0, seconds)),
            " ".join(notes),
            task.decider.name,
        )
