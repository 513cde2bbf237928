"""The predictors among which the estimator chooses, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.estimator.power_law import invented_count, invented_task
from pyomo_spo.estimator.smoothed import BATCH, SmoothedFit
from pyomo_spo.training.baselines import train_baseline
from pyomo_spo.training.engine import Engine, Settings
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.task import Task
from pyomo_spo.weights.least_squares import least_squares

BASE, LEAST_SQUARES, SPO_PLUS, BLEND = "base alone", "least squares", "SPO+", "blend"
POWER_LAW, SEARCH = "smoothed on samples from a power-law fit", "search on the exact regret"
QUANTILE = "quantile regression"

# (temperature, pull)
_SMOOTHED = [(0.1, 2), (0.04, 0.3), (0.1, 0.3), (0.2, 0.3), (0.02, 0.03)]
# The same for invented samples. A softmin is quick, and cools down in two stages.
_INVENTED, _INVENTED_LISTED = [(0.07, 0.05)], [(0.15, 0.01), (0.05, 0.1)]
# The search's nominal seconds, where decisions are listed and where they are not. Counted work is repeatable.
_LISTED_WORK, _UNLISTED_WORK = 0.15, 0.8


def _check_unpressed(clock: Clock) -> None:
    """A method that returns its start may have found nothing better. If it used up its time, it has not run."""
    if clock.elapsed >= clock.limit / 2:
        raise OutOfTime


class Candidates:
    """Fits each candidate on one ``task``. One that builds on others uses those that have been ``fitted``.

    ``base`` are the weights that pass on the forecast of the user's own regressor, if there is one.
    """

    def __init__(self, task: Task, settings: Settings, base: Array | None, starts: Sequence[Array] = ()) -> None:
        self.task, self._settings, self._starts = task, settings, starts
        self.fitted: dict[str, Array] = {}
        self.anchor = {LEAST_SQUARES: 1.0}
        """The shares of the average from which the later candidates start."""
        self.batch = BATCH
        self._recipes: dict[str, Callable[[Clock], Array]] = {
            **(
                {} if base is None else {BASE: lambda clock: base if task.region.contains(base) else task.allowed(base)}
            ),
            LEAST_SQUARES: lambda clock: task.least_squares(),
            **self._trained_recipes(),
        }

    def _trained_recipes(self) -> dict[str, Callable[[Clock], Array]]:
        """The candidates that are trained on decisions."""
        smoothed = [
            (f"smoothed, temperature {own[0]}, pull {own[1]}", partial(self._smooth, *own)) for own in _SMOOTHED
        ]
        return {
            SPO_PLUS: self._spo_plus,
            BLEND: self._blend,
            **dict(smoothed[:2]),
            POWER_LAW: self._power_law,
            **dict(smoothed[2:]),
            SEARCH: self._search,
        }

    def offered(self) -> list[str]:
        """The candidates that suit the task."""
        return [
            name for name in self._recipes if name != POWER_LAW or invented_count(self.task) > len(self.task.samples)
        ]

    def fit(self, name: str, clock: Clock) -> None:
        """Add the candidate to ``fitted``. Raises OutOfTime if ``clock`` leaves it no time to get anywhere."""
        self.fitted[name] = self._recipes[name](clock)

    def average(self, shares: Mapping[str, float]) -> Array:
        """The weighted mean of fitted candidates."""
        return self._mean([self.fitted[name] for name in shares], np.array([*shares.values()]))

    def _mean(self, members: list[Array], shares: Array) -> Array:
        """Only a prediction's direction decides, so each member is weighed by the inverse of its size too.

        The factors sum to 1, which keeps the mean within the region.
        """
        task = self.task
        if len(members) == 1:
            return members[0]
        sizes = np.array([np.linalg.norm(task.layout.predict(own) @ task.span.basis.T) for own in members])
        free = sizes.all() and not task.decider.has_known_terms
        return task.region.repair(np.average(members, axis=0, weights=shares / sizes if free else shares))

    @cached_property
    def relaxed(self) -> Task:
        """The task for the methods that solve each sample many times: without integrality, if that needs a search."""
        relaxed = self.task.decider.relaxed()
        return self.task if relaxed is None else replace(self.task, decider=relaxed)

    @property
    def _anchor(self) -> Array:
        return self.average(self.anchor)

    def _spo_plus(self, clock: Clock) -> Array:
        seed, ctrl_c = self._settings.seed, CtrlC(caught=False)
        weights = train_baseline("spo+", self.relaxed, clock=clock, seed=seed, starts=self._starts, ctrl_c=ctrl_c)
        if np.array_equal(weights, self.fitted[LEAST_SQUARES]):
            _check_unpressed(clock)
        return weights

    def _blend(self, clock: Clock) -> Array:
        task, fitted = self.task, self.fitted[LEAST_SQUARES]
        if SPO_PLUS not in self.fitted:
            raise OutOfTime
        sizes = np.linalg.norm(task.samples.observed, axis=1, keepdims=True)
        if sizes.all() and not task.decider.has_known_terms:
            # Only a cost vector's direction decides, so a few huge ones should not dominate the fit.
            targets = task.samples.observed * (sizes.mean() / sizes)
            fitted = least_squares(task.layout, targets, task.samples.shares, task.region)
        return self._mean([fitted, self.fitted[SPO_PLUS]], np.ones(2))

    @cached_property
    def _smoothed(self) -> SmoothedFit:
        return SmoothedFit(self.relaxed, self._anchor, self._settings.seed, self.batch)

    def _smooth(self, temperature: float, pull: float, clock: Clock) -> Array:
        return self._smoothed.weights(temperature, pull, clock)

    def _power_law(self, clock: Clock) -> Array:
        invented = invented_task(self.relaxed, invented_count(self.task), self._settings.seed)
        fit = SmoothedFit(invented, self._anchor, self._settings.seed, self.batch)
        for temperature, pull in _INVENTED if invented.table is None else _INVENTED_LISTED:
            fit.anchor = fit.weights(temperature, pull, clock)
        return fit.anchor

    def _search(self, clock: Clock) -> Array:
        work = _UNLISTED_WORK if self.task.table is None else _LISTED_WORK
        settings, starts = replace(self._settings, work=work, catches_ctrl_c=False), list(self.fitted.values())
        weights = Engine(self.task, settings).train(clock, [self._anchor]).weights
        if any(np.array_equal(weights, own) for own in starts):
            _check_unpressed(clock)
        return weights
