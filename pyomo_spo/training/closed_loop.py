"""Train a forecast and an end value together, on what a run over the samples realises.

The end value starts from value iteration. A few numbers then shape it and move the forecast. They are searched on whole
runs, first one at a time and then by opposite draws of noise.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.closed_loop.loop import Trajectory
from pyomo_spo.predictors.end_values import EndWeights
from pyomo_spo.training.search.descent import progress
from pyomo_spo.training.value_iteration import SEGMENTS, History, directions_of, iterated_values

# The search moves the levels along at most so many directions of the features, over all states.
_MOST_DIRECTIONS = 12
# The noise on a level, as a share of its usual size; on a logarithm; and on a level along a direction of the features.
_LEVEL_NOISE, _LOG_NOISE, _FEATURE_NOISE = 0.05, 0.25, 0.025
# In units of that noise: the moves that are tried one at a time, and the first and the last size of draws and steps.
_MOVES, _DRAWS, _STEPS = (3.0, -3.0, 7.0, -7.0), (1.0, 0.5), (0.7, 0.1)
# The pairs of draws in a step, the most runs in a search, and the samples up to which no end value is learned.
_PAIRS, _MOST_RUNS, _FEWEST_SAMPLES = 4, 2000, 3
# A step goes back towards the start of the draws by this share of the way, which keeps it from following noise.
_PULL = 0.1
# What the last sample leaves is valued by so many before it.
_RECENT = 10
# A sample without a plan or a recourse costs this many times the range of the others' costs.
_DISASTER = 10.0


def with_disasters(costs: Array, usual: Array) -> Array:
    """``costs`` (N,) for a comparison. A sample that fails counts as a disaster beside the ``usual`` ones."""
    finite = usual[np.isfinite(usual)]
    disaster = finite.max() + _DISASTER * (np.ptp(finite) + abs(finite).mean()) if finite.any() else 1e30
    return np.where(np.isinf(costs), disaster, costs)


class Moves(ABC):
    """A forecast of the samples that a few factors move. They count in units of noise."""

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """How many factors there are, and how many of the first ones matter most."""

    @abstractmethod
    def forecasts(self, factors: Array) -> Array:
        """(N, d)"""


class _Shapes:
    """End values around ``start``, by numbers that count in units of noise.

    The first three scale all levels, rises and ranges. Then come each segment's level, and what each state has alone.
    """

    def __init__(self, start: EndWeights, inputs: Array) -> None:
        self._start, costs, count = start, start.costs(inputs), len(start.coef)
        self.last_cost, self._usual = costs[-_RECENT:].mean(axis=(0, 2)), abs(costs).mean(axis=(0, 2))
        self._directions = directions_of(inputs)[0][1 : 1 + _MOST_DIRECTIONS // count]
        self._sizes = [3, SEGMENTS, 2 * count * (count > 1), count * len(self._directions)]
        self.size = sum(self._sizes)

    def weights(self, numbers: Array) -> EndWeights:
        (level, rise, reach), steps, own, moves = np.split(numbers, np.cumsum(self._sizes[:-1]))
        (own_level, own_reach), count = own.reshape(2, -1, 1) if len(own) else (0.0, 0.0), len(self._usual)
        both = np.dstack([self._start.coef, self._start.intercept])
        middle, factors = both.mean(axis=1, keepdims=True), 1 + _LEVEL_NOISE * (level + own_level + steps / 2)
        both = middle * np.broadcast_to(factors, both.shape[:2])[..., None] + (both - middle) * np.exp(
            _LOG_NOISE * rise
        )
        both[..., :-1] += (_FEATURE_NOISE * self._usual[:, None] * (moves.reshape(count, -1) @ self._directions))[
            :, None
        ]
        low, breaks = self._start.breaks[:, :1], self._start.breaks
        return EndWeights(
            both[..., :-1], both[..., -1], low + (breaks - low) * np.exp(_LOG_NOISE / 2 * (reach + own_reach))
        )


class Policy(NamedTuple):
    """The ``factors`` that move the forecast, and the end value."""

    factors: Array
    end: EndWeights


def _search(
    cost: Callable[[Array], float],
    point: Array,
    scanned: list[int],
    runs: int,
    budget: Budget,
    random: np.random.Generator,
) -> Iterator[Array]:
    """Points near ``point``, of which the later ones are likely to ``cost`` less, from about so many ``runs``."""
    least, trials = cost(point), [(j, move) for _ in range(2) for j in scanned for move in _MOVES][: runs // 3]
    for j, move in trials:
        if (found := cost(trial := point + move * (np.arange(len(point)) == j))) < least:
            point, least = trial, found
            yield point
    start, mean, power = point, point, 0.0
    for done in progress(max(runs - len(trials), 1) / (2 * _PAIRS + 1), budget):
        draw, step = (first * (last / first) ** done for first, last in (_DRAWS, _STEPS))
        noise = random.normal(size=(_PAIRS, len(point)))
        rises = np.array([cost(point + draw * way) - cost(point - draw * way) for way in noise])
        power = 0.7 * (power or np.mean(rises**2)) + 0.3 * np.mean(rises**2)
        point = point - step * (rises @ noise / _PAIRS / (np.sqrt(power) or 1.0) + _PULL * (point - start))
        mean = 0.8 * mean + 0.2 * point
        yield mean


class PolicySearch:
    """The search on a ``history``, with the ``moves`` of its forecast. All but ``run`` may raise OutOfTime."""

    def __init__(self, history: History, moves: Moves) -> None:
        self._history, self.moves, self._found = history, moves, np.zeros(0)

    @property
    def as_written(self) -> Policy:
        """The forecast as it is, and no end value."""
        return Policy(np.zeros(self.moves.sizes[0]), self._history.nothing)

    @cached_property
    def _plain(self) -> Trajectory:
        return self._history.run(self.moves.forecasts(self.as_written.factors), self._history.nothing, roughly=True)

    @cached_property
    def _shapes(self) -> _Shapes | None:
        history = self._history
        if len(history.loop) <= _FEWEST_SAMPLES or not len(history.loop.first):
            return None
        start = iterated_values(history, self.moves.forecasts(self.as_written.factors), self._plain)
        return None if start.is_nothing else _Shapes(start, history.inputs)

    @property
    def last_cost(self) -> Array:
        """(k,) what a unit of each state costs under value iteration, towards the end of the samples."""
        return 0 * self._history.loop.first if self._shapes is None else self._shapes.last_cost

    def _policy(self, point: Array) -> Policy:
        shape, factors = np.split(point, [len(point) - self.moves.sizes[0]])
        return Policy(factors, self._history.nothing if self._shapes is None else self._shapes.weights(shape))

    @property
    def _point(self) -> Array:
        size = self.moves.sizes[0] + (0 if self._shapes is None else self._shapes.size)
        return self._found if len(self._found) else np.zeros(size)

    def policy(self, way: float = 1.0) -> Policy:
        """That share of the ``way`` from value iteration to the best that has been found."""
        return self._policy(way * self._point)

    def _cost(self, point: Array) -> float:
        """What is left keeps a worth, or the search would learn when the samples end."""
        factors, end = self._policy(point)
        run = self._history.run(self.moves.forecasts(factors), end, roughly=True)
        return float(with_disasters(run.costs, self._plain.costs).sum() + self.last_cost @ run.states[-1])

    def run(self, work: float, budget: Budget, seed: int) -> None:
        """Go on for about so much ``work``."""
        with budget.attempt():
            point, (factors, leading) = self._point, self.moves.sizes
            shaping, least, runs = len(point) - factors, self._cost(point), int(work / self._history.loop.pass_work)
            scanned, random = [*range(min(shaping, 3)), *range(shaping, shaping + leading)], np.random.default_rng(seed)
            for found in _search(self._cost, point, scanned, min(runs, _MOST_RUNS), budget.share(0.95), random):
                if (cost := self._cost(found)) < least:
                    self._found, least = found, cost
