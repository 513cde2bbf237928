"""The predictors among which the estimator chooses, from the steadiest to the most flexible."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.estimator.power_law import invented_samples
from pyomo_spo.gdp.handover import Job
from pyomo_spo.regularised import train_near
from pyomo_spo.training.baselines import train_baseline
from pyomo_spo.training.calibration import calibrate
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.engine import listed_table
from pyomo_spo.training.search.smoothing import Smoothed
from pyomo_spo.weights.coordinates import Span
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.space import Space, clip

LEAST_SQUARES, SPO_PLUS, BLEND = "least squares", "SPO+", "blend"
IMITATION = "smoothed on samples from a power-law fit"

# (anchor, temperature, pull)
_SMOOTHED = [(BLEND, 0.25, 2), (BLEND, 0.1, 2), (BLEND, 0.1, 0.3), (SPO_PLUS, 0.05, 0.3), (LEAST_SQUARES, 0.15, 0.3)]
_IMITATION_TEMPERATURE, _IMITATION_PULL = 0.1, 0.1
# The most samples that are invented, and the most (sample, decision) pairs among them.
_INVENTED, _INVENTED_PAIRS = 2000, 300_000
_STEPS = 40
# The exact fit's trust region, and its nominal seconds: counted in work, so that the choice is repeatable.
_RADIUS, _EXACT_WORK = 0.15, 0.3
# Where only a solver knows the decisions, predictions leaning by these shares bring out the rivals.
_LEANS = (0.1, -0.1, 0.3, -0.3, 0.6, -0.6)


class Candidates:
    """Fits each candidate on one ``job``, sharing what they have in common."""

    def __init__(self, job: Job, clock: Clock, start: Array | None = None) -> None:
        self.job, self.clock, self.start = job, clock, start
        self.recipes: dict[str, Callable[[], Array]] = {
            LEAST_SQUARES: lambda: self._least_squares,
            SPO_PLUS: lambda: self._spo_plus,
            BLEND: lambda: self._blend,
            **({IMITATION: self._imitate} if self._invented else {}),
            **{
                f"smoothed from {anchor}, temperature {heat}, pull {pull}": partial(self._smooth, anchor, heat, pull)
                for anchor, heat, pull in _SMOOTHED
            },
            f"exact from SPO+, trust region {_RADIUS}": self._exact,
        }

    def finished(self, name: str) -> Array:
        """The candidate's weights, calibrated to look like costs unless that changes its regret."""
        job, weights = self.job, self.recipes[name]()
        if name == LEAST_SQUARES:
            return weights
        limits, scalable = job.settings.limits, not job.bound.has_known_terms
        calibrated = clip(calibrate(job.samples, self._span, weights, limits, scalable=scalable), limits)
        return min(calibrated, weights, key=job.regret)

    @cached_property
    def _span(self) -> Span:
        return Span.spanning(np.vstack([self.job.bound.directions(), np.zeros(len(self.job.samples.costs))]))

    @cached_property
    def _least_squares(self) -> Array:
        return least_squares(self.job.samples, limits=self.job.settings.limits)

    @cached_property
    def _spo_plus(self) -> Array:
        job, clock = self.job, self.clock.share(0.4)
        limits, seed = job.settings.limits, job.settings.seed
        return train_baseline("spo+", job.bound, job.samples, clock=clock, seed=seed, limits=limits, start=self.start)

    @cached_property
    def _blend(self) -> Array:
        job, fitted = self.job, self._least_squares
        sizes = np.linalg.norm(job.samples.observed, axis=1, keepdims=True)
        if sizes.all() and not job.bound.has_known_terms:
            # Only a cost vector's direction decides, so a few huge ones should not dominate the fit.
            fitted = least_squares(job.samples, job.samples.observed * (sizes.mean() / sizes), job.settings.limits)
        # SPO+ shrinks its predictions, so each is weighed by the inverse of its spread. The shares sum to 1, which
        # keeps the blend within any limits.
        ends = np.array([fitted, self._spo_plus])
        spreads = np.array([np.linalg.norm(self.job.samples.predict(end) @ self._span.basis.T) for end in ends])
        return np.average(ends, axis=0, weights=spreads[::-1] if spreads.all() else None)

    @cached_property
    def _smoothed(self) -> Smoothed | None:
        """None where the weights cannot change a decision."""
        job, limits = self.job, self.job.settings.limits
        table = listed_table(job.bound)
        if table is not None:
            if all(len(part) == 1 for part in table.parts):
                return None
            instance = Instance.of(table, job.samples, limits)
            return instance.smoothed() if instance.space.size else None
        space = Space.of(job.samples, self._span, float(job.bound.has_known_terms), limits)
        if not space.size:
            return None
        pool = Pool(job.bound, space, self.clock)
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
        table, samples = listed_table(self.job.bound), self.job.samples
        if table is None or samples.observed.min() <= 0 or self._smoothed is None:
            return 0
        count = min(_INVENTED, _INVENTED_PAIRS // sum(map(len, table.parts)))
        return count if count > len(samples) else 0

    def _imitate(self) -> Array:
        job = self.job
        invented = invented_samples(job.samples, self._invented, job.settings.seed)
        instance = Instance.of(job.problem._table, invented, job.settings.limits)
        start = instance.space.point(self._blend)
        point = instance.smoothed().descend(start, _IMITATION_TEMPERATURE, _STEPS, self.clock, _IMITATION_PULL)[0]
        return instance.space.weights(point)

    def _exact(self) -> Array:
        job = replace(self.job, settings=replace(self.job.settings, work=_EXACT_WORK))
        return train_near(job, self.clock, self._spo_plus, _RADIUS).weights
