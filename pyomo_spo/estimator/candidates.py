"""The predictors among which the estimator chooses, from the steadiest to the most flexible."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.estimator.power_law import invented_task
from pyomo_spo.training.baselines import train_baseline
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.engine import Engine, Settings
from pyomo_spo.training.finishing import polished
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.training.task import Task
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.reading import within_trust_region

LEAST_SQUARES, SPO_PLUS, BLEND = "least squares", "SPO+", "blend"
POWER_LAW = "smoothed on samples from a power-law fit"

# (anchor, temperature, pull)
_SMOOTHED = [(BLEND, 0.25, 2), (BLEND, 0.1, 2), (BLEND, 0.1, 0.3), (SPO_PLUS, 0.05, 0.3), (LEAST_SQUARES, 0.15, 0.3)]
_POWER_LAW_TEMPERATURE, _POWER_LAW_PULL = 0.1, 0.1
# The most samples that are invented, and the most (sample, decision) pairs among them.
_INVENTED, _INVENTED_PAIRS = 2000, 300_000
_STEPS = 40
# The exact fit's trust region, and its nominal seconds: counted in work, so that the choice is repeatable.
_RADIUS, _EXACT_WORK = 0.15, 0.3
# Where only a solver knows the decisions, predictions leaning by these shares bring out the rivals.
_LEANS = (0.1, -0.1, 0.3, -0.3, 0.6, -0.6)


class Candidates:
    """Fits each candidate on one ``task``, sharing what they have in common."""

    def __init__(self, task: Task, settings: Settings, clock: Clock, starts: Sequence[Array] = ()) -> None:
        self.task, self.settings, self.clock, self.starts = task, settings, clock, starts
        self.recipes: dict[str, Callable[[], Array]] = {
            LEAST_SQUARES: lambda: self._least_squares,
            SPO_PLUS: lambda: self._spo_plus,
            BLEND: lambda: self._blend,
            POWER_LAW: self._power_law,
            **{
                f"smoothed from {anchor}, temperature {heat}, pull {pull}": partial(self._smooth, anchor, heat, pull)
                for anchor, heat, pull in _SMOOTHED
            },
            f"exact from SPO+, trust region {_RADIUS}": self._exact,
        }

    @cached_property
    def offered(self) -> list[str]:
        """The candidates that suit the task. The power-law fit is left out if there is no time to tell."""
        with suppress(OutOfTime):
            if self._invented:
                return list(self.recipes)
        return [name for name in self.recipes if name != POWER_LAW]

    def finished(self, name: str) -> Array:
        """The candidate's weights, calibrated to look like costs unless that changes its regret."""
        weights, fitted = self.recipes[name](), name == LEAST_SQUARES
        if fitted and not self.clock.left and self.task.table is None:
            # This is what is left when time has run out, and recomputing a regret can take long.
            return weights
        return polished(self.task, weights, self.clock, fitted=fitted)

    @cached_property
    def _least_squares(self) -> Array:
        return self.task.least_squares()

    @cached_property
    def _spo_plus(self) -> Array:
        turn, ctrl_c = self.clock.share(0.4), CtrlC(caught=False)
        return train_baseline("spo+", self.task, clock=turn, seed=self.settings.seed, starts=self.starts, ctrl_c=ctrl_c)

    @cached_property
    def _blend(self) -> Array:
        task, fitted = self.task, self._least_squares
        sizes = np.linalg.norm(task.samples.observed, axis=1, keepdims=True)
        if sizes.all() and not task.decider.has_known_terms:
            # Only a cost vector's direction decides, so a few huge ones should not dominate the fit.
            fitted = least_squares(
                task.layout, task.samples.observed * (sizes.mean() / sizes), task.samples.shares, task.region
            )
        # SPO+ shrinks its predictions, so each is weighed by the inverse of its spread. The shares sum to 1, which
        # keeps the blend within the region.
        ends = np.array([fitted, self._spo_plus])
        spreads = np.array([np.linalg.norm(task.layout.predict(end) @ task.span.basis.T) for end in ends])
        return task.region.repair(np.average(ends, axis=0, weights=spreads[::-1] if spreads.all() else None))

    @cached_property
    def _smoothed(self) -> Smoothed | None:
        """None where the weights cannot change a decision."""
        task, table = self.task, self.task.table
        if table is not None:
            if all(len(part) == 1 for part in table.parts):
                return None
            instance = Instance.of(table, task)
            return None if instance.space.is_one_ray else instance.smoothed()
        if (space := task.space).is_one_ray:
            return None
        pool = Pool(task, self.clock)
        for number, lean in enumerate(_LEANS):
            pool.ask(space.point(self._spo_plus if number % 4 < 2 else self._least_squares), lean)
        return pool.smoothed()

    def _smooth(self, anchor: str, temperature: float, pull: float) -> Array:
        weights, smoothed = self.recipes[anchor](), self._smoothed
        if smoothed is None:
            return weights
        point = smoothed.descend(smoothed.space.point(weights), temperature, _STEPS, self.clock, pull)[0]
        return smoothed.space.weights(point)

    @cached_property
    def _invented(self) -> int:
        """How many samples to invent: none unless costs are positive, and the decisions few enough to list for them."""
        table, samples = self.task.table, self.task.samples
        if table is None or samples.observed.min() <= 0:
            return 0
        count = min(_INVENTED, _INVENTED_PAIRS // max(1, sum(map(len, table.parts))))
        return count if count > len(samples) and self._smoothed is not None else 0

    def _power_law(self) -> Array:
        assert self.task.table is not None
        instance = Instance.of(self.task.table, invented_task(self.task, self._invented, self.settings.seed))
        start = instance.space.point(self._blend)
        point = instance.smoothed().descend(start, _POWER_LAW_TEMPERATURE, _STEPS, self.clock, _POWER_LAW_PULL)[0]
        return instance.space.weights(point)

    def _exact(self) -> Array:
        task, start = self.task, self._spo_plus
        near = replace(task, region=within_trust_region(task.layout, task.samples, task.region, start, _RADIUS))
        settings = replace(self.settings, work=_EXACT_WORK, catches_ctrl_c=False)
        return Engine(near, settings).train(self.clock, [start]).weights
