"""The search space for any Decider: the forecasts that a point gives, and the cuts within which they leave a plan."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.region import Region
from pyomo_spo.predictors.space import Space, project

# An entry that least squares fits almost exactly has this share of its size as its spread.
_LEAST_SPREAD = 1e-4
# An outlier lies so many usual deviations from the fit. That is fitted again at most so many times, until no value
# moves by this share of its limit.
_OUTLIER, _REFITS, _SETTLED = 15.0, 50, 0.05
# Forecasts stay this many spreads inside a cut. Each round adds the cuts that they pass, up to so many.
_INSIDE, _ROUNDS, _CUTS_PER_ROUND = 1e-7, 40, 200
# A cut against a plan without a recourse takes several solves, at this many work units. A round adds as
# many as there are, within these limits.
_GUESSES_PER_ROUND, _GUESS_WORK = (6, 24), 5e-3
# A point whose multiplier is a smaller share of its length stands for no weights.
_LEAST_MULTIPLIER = 1e-9
# The work units of one call of the decider, beside its solves.
_CALL_WORK = 1e-3
# The shares of the way to the observed values at which a plan is looked for, where only integrality leaves none.
_TOWARDS = np.r_[np.geomspace(1e-3, 0.5, 10), 0.75, 1.0]


def _usual_deviations(deviations: Array, fallback: Array) -> Array:
    """(d,) the upper quartile of each column's sizes, without its zeros and its largest; else the ``fallback``."""
    usual = np.zeros(deviations.shape[1])
    for entry, sizes in enumerate(np.sort(abs(deviations), axis=0)[:-1].T):
        if len(sizes := sizes[sizes > 0]):
            usual[entry] = sizes[3 * len(sizes) // 4]
    return np.where(usual > 0, usual, np.maximum(fallback, usual.max() or 1.0))


class Forecasts:
    """The points of ``space`` are counted in *spreads*: the root mean square errors of a fit without outliers."""

    floor = 0.0
    """The regret that no point avoids, as far as this can tell."""

    def __init__(self, decider: Decider, samples: Samples, layout: Layout, region: Region) -> None:
        self.decider, self.samples, self.layout, self.region = decider, samples, layout, region
        self._cuts: list[Array] = []
        self._guesses: list[Array] = []
        """The cuts against plans without a recourse, which hold only near where they were found."""
        self.work = 0.0
        """The work units of all solves so far."""

    def for_another(self, decider: Decider) -> Forecasts:
        """A copy with the cuts so far, for a ``decider`` of the same samples."""
        other = copy.copy(self)
        other.decider, other._cuts, other._guesses = decider, list(self._cuts), list(self._guesses)
        return other

    @cached_property
    def clipped(self) -> Array:
        """(N, d) the observed values, with each outlier moved to a limit around a fit that it does not dominate."""
        observed, shares = self.samples.observed, self.samples.shares
        centre = np.median(observed, axis=0)
        limits = _OUTLIER * _usual_deviations(observed - centre, fallback=abs(centre))
        clipped = observed.clip(centre - limits, centre + limits)
        # Values that the features explain are no outliers, so the limits follow the fit.
        for _ in range(_REFITS if (clipped != observed).any() else 0):
            fitted, before = self.layout.predict(least_squares(self.layout, clipped, shares)), clipped
            clipped = observed.clip(fitted - limits, fitted + limits)
            if (abs(clipped - before) <= _SETTLED * limits).all():
                break
        return clipped

    def without_outliers(self, point: Array) -> Array:
        """``point``, or the fit to the clipped values if there are outliers and that has the smaller errors."""
        observed, shares = self.samples.observed, self.samples.shares
        if (self.clipped == observed).all():
            return point
        robust = self.space.point(least_squares(self.layout, self.clipped, shares, self.region))

        def error(candidate: Array) -> float:
            errors = self.values(self.normalised(candidate)) - self.clipped / self.spreads
            return float(shares @ abs(errors).sum(axis=1))

        return min(point, robust, key=error)

    @cached_property
    def spreads(self) -> Array:
        """(d,) each entry's root mean square error under least squares, once its outliers are clipped."""
        observed, shares = self.clipped, self.samples.shares
        errors = self.layout.predict(least_squares(self.layout, observed, shares)) - observed
        sizes = np.sqrt(shares @ observed**2)
        return np.maximum(np.sqrt(shares @ errors**2), _LEAST_SPREAD * np.where(sizes > 0, sizes, sizes.max() or 1.0))

    @cached_property
    def space(self) -> Space:
        """A forecast's scale matters, so a point ends in a multiplier."""
        span = Span(np.arange(len(self.spreads)), 1 / self.spreads, sparse.csr_array(sparse.diags(1 / self.spreads)))
        return presolve(self.layout, self.region, span, self.clipped, 1.0)

    @cached_property
    def multiplier(self) -> Array:
        """The row that gives a point's multiplier."""
        return self.space.contract(np.eye(1, len(self.space.expand(self.space.inner)))[0, ::-1])

    def normalised(self, point: Array) -> Array:
        """The point on the same ray whose multiplier is 1."""
        return point / (self.multiplier @ point)

    def values(self, point: Array, space: Space | None = None) -> Array:
        """(N, d) the forecasts in spreads, times the multiplier: of all samples, or of those that ``space`` has."""
        return self.space.unit * (space or self.space).costs(point)[:, :-1]

    @property
    def inequalities(self) -> Array:
        """Unit rows that are at least 0 on allowed points: the space's, and the feasibility cuts found so far."""
        return np.vstack([self.space.inequalities, *self._cuts, *self._guesses])

    @property
    def has_cuts(self) -> bool:
        """Whether some forecast has left a sample without a plan or a recourse."""
        return bool(self._cuts or self._guesses)

    def charge(self, decider: Decider, solves: int) -> None:
        """Count the work of so many ``solves``."""
        self.work += _CALL_WORK + decider.solve_work * solves

    def regret(self, point: Array) -> float:
        """The mean regret of ``point``, with pessimistic ties. Infinite if a sample has no plan or no recourse."""
        self.charge(self.decider, 3 * len(self.samples))
        forecasts = self.layout.predict(self.space.weights(point))
        return self.samples.mean_or_infinity(self.decider.regret(forecasts, self.samples.observed))

    def with_plans(self, weights: Array) -> Array:
        """``weights`` if every sample has a plan and a recourse; else allowed ones near them that do, if found."""
        moved = weights
        for _ in range(_ROUNDS):
            if not self.add_cuts(self.layout.predict(moved)):
                return moved
            point = project(self.inequalities, self.space.point(weights))
            if self.space.expand(point)[-1] > _LEAST_MULTIPLIER * np.linalg.norm(point):
                moved = self.space.weights(point)
            elif len(self._guesses) > 1:
                # They contradict each other, so the older ones go.
                del self._guesses[: len(self._guesses) // 2]
            else:
                break
        # Without intercepts, the cuts may leave nothing but their apex.
        apex = self.region.repair(0 * weights)
        return weights if self.add_cuts(self.layout.predict(apex)) else apex

    def add_cuts(self, forecasts: Array) -> bool:
        """Whether any of ``forecasts`` leaves no plan, or else a plan without a recourse."""
        decider, observed = self.decider, self.samples.observed
        moved, everyone = decider.domains.nearest(forecasts), np.arange(len(forecasts))
        self.charge(decider, 2 * len(everyone))
        failed = np.flatnonzero(np.isinf(decider.settled_cost(moved, observed, everyone)[0]))
        # The quick solves can fail by their rounding alone.
        failed = failed[np.isinf(decider.regret(moved[failed], observed[failed], failed))]
        lacking = failed[~decider.has_plan(moved[failed], failed)]
        for sample in lacking[:: 1 + len(lacking) // _CUTS_PER_ROUND].tolist():
            cut = decider.feasibility_cut(sample, moved[sample], self.spreads) or self._towards(sample, moved[sample])
            self._cuts.append(self._row(sample, forecasts[sample], moved[sample], *cut))
        if not len(lacking):
            farthest = np.argsort(-(((moved - observed)[failed] / self.spreads) ** 2).sum(axis=1))
            for sample in failed[farthest[: np.clip(len(self._guesses), *_GUESSES_PER_ROUND)]].tolist():
                guess = decider.recourse_cut(sample, moved[sample], observed[sample], self.spreads)
                cut = guess or self._towards(sample, moved[sample], needs_recourse=True)
                self._guesses.append(self._row(sample, forecasts[sample], moved[sample], *cut, is_guess=True))
                self.work += _GUESS_WORK
        return bool(len(failed))

    def _row(
        self, sample: int, forecast: Array, moved: Array, normal: Array, side: float, is_guess: bool = False
    ) -> Array:
        """The cut ``normal · values ≤ side`` on one sample as a unit row on the points."""
        domains = self.decider.domains
        # An entry that is clipped stays put when it goes on the way that would help.
        held = (forecast - forecast.clip(*domains.bounds)) * normal < 0
        rounding = 0.0 if is_guess else domains.steps / 2
        side -= (normal * moved)[held].sum() + abs(normal) @ (rounding + _INSIDE * self.spreads)
        way = np.where(held, 0.0, -normal * self.spreads)
        row = self.space.rows(np.array([sample]), way[None], np.array([side / self.space.unit]))
        return row / (np.linalg.norm(row) or 1.0)

    def _towards(self, sample: int, forecast: Array, *, needs_recourse: bool = False) -> tuple[Array, float]:
        """A cut across the way to the observed values, at the first point on it that has a plan, or a recourse too."""
        observed = self.samples.observed[sample]
        tried, rows = forecast - _TOWARDS[:, None] * (forecast - observed), np.full(len(_TOWARDS), sample)
        if needs_recourse:
            found = np.isfinite(self.decider.settled_cost(tried, self.samples.observed[rows], rows)[0])
        else:
            found = self.decider.has_plan(self.decider.domains.nearest(tried), rows)
        normal = (forecast - observed) / self.spreads**2
        return normal, float(normal @ tried[found.argmax() if found.any() else -1])
