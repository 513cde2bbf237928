"""Spatial branch and bound on the weights, with a bound that needs nothing but optima of the lower level.

Let x be optimal for the predicted costs ĉ, let x₀ be any decision, and let V be the optimal value. For s ≥ 0,

    c·x  ≥  V(s ĉ + c) − s ĉ·x  ≥  V(s ĉ + c) − s ĉ·x₀.

The right side is concave in the point, and so is its sum over the samples. On a simplex of points it is therefore
least at a corner. Only a point's direction matters, so the faces of the cross-polytope hold every predictor. The
simplices of least bound are halved, and neighbours share their corners.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.training.decisions.pool import Pool
from pyomo_spo.training.proof.optimal_values import PLAIN, RUNGS, OptimalValues, solve_work
from pyomo_spo.training.proof.shadow import Shadow
from pyomo_spo.training.run import Prover, Run

MOST_COORDINATES = 7
"""Past this many, the simplices are too many for any to be small."""

# The factor s is a power of 2, called a rung. A simplex tries so many rungs, around s = _STRETCH / its width.
_WINDOW, _STRETCH = 2, 0.8
# Its halves move that window by this share of the distance to the rung that the samples prefer.
_ADAPTATION = 0.4
# A round halves this share of the simplices, but at least and at most so many.
_SHARE, _FEWEST, _MOST = 0.03, 8, 300
# A simplex this narrow is not halved: the rungs end there, and its midpoints would soon be inexact.
_NARROWEST = 2.0**-RUNGS
# The most simplices, and the most numbers in the maps from points to costs.
_MOST_SIMPLICES, _MOST_VALUES = 2_000_000, 3e7
# Before the bound leaves 0, about this many points to the power of the coordinates are solved for.
_FIRST_POINTS = 2.5


class _Simplices(NamedTuple):
    corners: Array
    """(S, q) the numbers of their points."""
    bounds: Array
    shifts: Array
    """By how many rungs their windows are moved."""

    def take(self, which: Array) -> _Simplices:
        return _Simplices(*(field[which] for field in self))


class _Cover:
    """Simplices that hold every allowed point. The axes go along the known terms' multiplier, and the incumbent."""

    def __init__(self, run: Run) -> None:
        self.run, self.shadow, size = run, Shadow(run.space), run.space.deciding
        # The lower level cannot be solved at a negative multiplier, so no corner may have one.
        multiplier = np.array([run.space.costs(axis)[0, -1] for axis in np.eye(size, run.space.size)])
        incumbent = run.incumbent.point[:size]
        first = [multiplier, incumbent] if multiplier.any() else [incumbent]
        self.axes = np.linalg.qr(np.column_stack([*first, np.eye(size)]))[0].T
        self.values = OptimalValues(run.pool, self.axes @ np.eye(size, run.space.size))
        faces = np.array([np.diag(signs) for signs in itertools.product((1.0, -1.0), repeat=size)])
        faces = faces[faces[:, 0, 0] * (self.axes[0] @ multiplier) >= 0]
        corners = self.values.numbers(faces.reshape(-1, size)).reshape(-1, size)
        self.open = _Simplices(corners, *np.zeros((2, len(faces))))
        self.closed, self.bound, self.done = math.inf, 0.0, False

    def round(self) -> Iterator[float]:
        """Halve the simplices of least bound. Yields the work. Until its last step, the cover stays as it was."""
        values, size, total = self.values, len(self.axes), len(self.open.bounds)
        count = min(int(np.clip(_SHARE * total, _FEWEST, _MOST)), total)
        if total > _MOST_SIMPLICES or not values.has_room(count, 2 * count * size * _WINDOW):
            self.done = True
            return
        order = np.argsort(self.open.bounds, kind="stable")
        parents, rest = self.open.take(order[:count]), self.open.take(order[count:])
        yield from values.solve(values.missing(parents.corners, np.array(PLAIN)))
        children = self._halves(parents)
        rungs, widths = self._rungs(children)
        asked = np.column_stack([rungs, np.full(len(rungs), PLAIN)])
        yield from values.solve(values.missing(children.corners[:, :, None], asked[:, None]))
        children = self._bounded(children, rungs)
        self._offer(np.setdiff1d(children.corners, parents.corners))
        going = (children.bounds < self.run.cutoff) & (widths > _NARROWEST)
        self.closed = min(self.closed, children.bounds[~going].min(initial=math.inf))
        self.open = _Simplices(*map(np.concatenate, zip(rest, children.take(going), strict=True)))
        self.bound = float(self.open.bounds.min(initial=self.closed))
        self.done = self.open.bounds.min(initial=math.inf) >= min(self.run.cutoff, self.closed)
        yield 1e-3 + 1e-7 * total + len(going) * (5e-6 + 8e-9 * size**2 * len(values.pool.samples))

    def _halves(self, parents: _Simplices) -> _Simplices:
        """The halves that no known inequality cuts off."""
        corners, points = parents.corners, self.values.points
        # Testing the first middles finds the inequalities of the projection that they break.
        for middle in points[corners[:_FEWEST]].mean(axis=1) @ self.axes:
            self.shadow.point_above(middle)
        ends = self._longest_edges(corners)
        middles = self.values.numbers(points[ends].mean(axis=1))
        halves = np.vstack([np.where(corners == end[:, None], middles[:, None], corners) for end in ends.T])
        children = _Simplices(halves, np.tile(parents.bounds, 2), np.tile(parents.shifts, 2))
        return children.take(self.shadow.meets_hulls(points[halves] @ self.axes))

    def _longest_edges(self, corners: Array) -> Array:
        """(S, 2) their ends. An edge is long if each end predicts a high cost for the other's decisions."""
        points, size = self.values.points[corners], corners.shape[1]
        crossed = points @ self.values.totals[corners].swapaxes(1, 2)
        losses = np.maximum(crossed - np.diagonal(crossed, axis1=1, axis2=2)[:, :, None], 0.0)
        squares = ((points[:, :, None] - points[:, None]) ** 2).sum(axis=3)
        # Where the decisions agree, the plain length decides. No edge is halved for ever while others stay long.
        lengths = losses + losses.swapaxes(1, 2) + 1e-9 * self.run.regret * squares
        lengths[squares <= 1e-3 * squares.max(axis=(1, 2), keepdims=True)] = -1.0
        ends = np.column_stack(np.divmod(lengths.reshape(len(corners), size * size).argmax(axis=1), size))
        return np.take_along_axis(corners, ends, axis=1)

    def _rungs(self, simplices: _Simplices) -> tuple[Array, Array]:
        """(S, window) rungs, and the widths. The narrower a simplex, the higher the rungs that bound it best."""
        points = self.values.points[simplices.corners]
        widths = np.linalg.norm(points[:, :, None] - points[:, None], axis=3).mean(axis=(1, 2))
        first = np.round(np.log2(_STRETCH / np.maximum(widths, _NARROWEST)) + simplices.shifts - (_WINDOW - 1) / 2)
        return np.clip(first, 0, RUNGS - _WINDOW).astype(int)[:, None] + np.arange(_WINDOW), widths

    def _bounded(self, simplices: _Simplices, rungs: Array) -> _Simplices:
        values, corners = self.values, simplices.corners
        size, count = values.slopes.shape[1:]
        rows = values.rows[corners[:, :, None], rungs[:, None]]
        known = values.points, values.slopes, values.values
        room = np.empty((size, size, count)), np.empty((5, count)), np.empty((3, size))
        bounds, tilts = np.empty((2, len(corners)))
        kernels.bound_simplices(known, (indices(corners), indices(rows), floats(2.0**rungs)), room, bounds, tilts)
        return _Simplices(corners, np.fmax(simplices.bounds, bounds), simplices.shifts + _ADAPTATION * tilts)

    def _offer(self, numbers: Array) -> None:
        points, regrets = self.values.points[numbers] @ self.axes, self.values.regrets[numbers]
        better = np.flatnonzero((regrets < self.run.cutoff) & self.shadow.meets_hulls(points[:, None]))
        if len(better) and (point := self.shadow.point_above(points[better[regrets[better].argmin()]])) is not None:
            self.run.incumbent.offer(point)


class SimplexSearch(Prover):
    """Best-first branch and bound over simplices of the deciding coordinates."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        solves = _FIRST_POINTS**run.space.deciding * (_WINDOW + 1) * len(run.pool.samples)
        self.trial = 2 * solves * solve_work(run.pool)
        self._cover: _Cover | None = None
        self._steps: Iterator[float] | None = None

    @classmethod
    def accepts(cls, run: Run) -> bool:
        few = isinstance(run.decisions, Pool) and 0 < run.space.deciding <= MOST_COORDINATES
        return few and run.space.deciding * run.pool.truth.size <= _MOST_VALUES

    @property
    def waits(self) -> bool:
        """The first bound takes long, so the search goes first: for as much work, and then while it gains."""
        return self._cover is None and self.run.is_search_young(self.trial / 2)

    @property
    def bound(self) -> float:
        return 0.0 if self._cover is None else self._cover.bound

    @property
    def done(self) -> bool:
        return self._cover is not None and self._cover.done

    def step(self) -> float:
        cover = self._cover = self._cover or _Cover(self.run)
        # A round that an exception ends is begun again. What it had solved is kept.
        steps, self._steps = self._steps or cover.round(), None
        if (work := next(steps, None)) is None:
            return 1e-4
        self._steps = steps
        return work
