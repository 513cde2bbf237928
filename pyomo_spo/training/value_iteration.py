"""A first end value, by fitted value iteration.

Each sample is planned and settled from every break of each state, under the end value so far. The differences between
neighbouring breaks are what a unit was worth at the end of the sample before, and are regressed on that one's features.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.closed_loop.foresight import foresight
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop, Trajectory
from pyomo_spo.model.end_value import end_numbers
from pyomo_spo.predictors.end_values import EndWeights

SEGMENTS = 8
# The iterations, the work units of each, and the fewest samples that it takes.
_ITERATIONS, _WORK, _FEWEST = 16, 0.12, 40
# After every so many, the range of a state doubles if a run comes within this share of its top.
_BETWEEN_RUNS, _TOP = 3, 0.95
# The penalties among which the regression chooses, for each sample.
_RIDGES = np.geomspace(1e-5, 10, 13)
# A worth is proportional to the prices, and an intercept would mislead once their level has changed. So it is kept only
# where the errors are this many times larger without it.
_INTERCEPT_GAIN = 1.25


@dataclass(frozen=True)
class History:
    """The samples of a ``loop``, with their ``observed`` values (N, d) and the ``inputs`` of the end value (N, q)."""

    loop: ClosedLoop
    observed: Array
    inputs: Array

    @property
    def nothing(self) -> EndWeights:
        """No end value."""
        return EndWeights.nothing(len(self.loop.first), self.inputs.shape[1])

    def ends(self, weights: EndWeights) -> Array | None:
        """The numbers of that end value, as a loop takes them."""
        return None if weights.is_nothing else end_numbers(weights.breaks, weights.costs(self.inputs))

    def run(self, forecasts: Array, weights: EndWeights, *, roughly: bool = False) -> Trajectory:
        """On ``forecasts`` (N, d), with that end value."""
        return self.loop.run(forecasts, self.observed, self.ends(weights), roughly=roughly)


def directions_of(inputs: Array) -> tuple[Array, Array]:
    """(m, q) weights whose values on ``inputs`` are orthonormal in the mean, the widest first; and their widths."""
    sizes = np.sqrt(np.mean(inputs**2, axis=0))
    sizes[sizes <= 1e-12 * sizes.max(initial=0.0)] = np.inf
    _, singular, right = np.linalg.svd(inputs / sizes / np.sqrt(len(inputs)), full_matrices=False)
    return right[singular > 1e-6] / singular[singular > 1e-6, None] / sizes, singular[singular > 1e-6]


def ridge(inputs: Array, targets: Array) -> tuple[Array, float]:
    """The (S, q) weights for ``targets`` (N, S), and their error by generalised cross-validation."""
    (directions, widths), count = directions_of(inputs), len(inputs)
    values = inputs @ directions.T
    shrunk, parts = widths**2 / (widths**2 + _RIDGES[:, None]), values.T @ targets / count
    errors = [
        ((targets - values @ (row[:, None] * parts)) ** 2).sum() / max(count - 1 - row.sum(), 1e-9) ** 2
        for row in shrunk
    ]
    return (shrunk[np.argmin(errors)] * parts.T) @ directions, min(errors)


def _regression(inputs: Array, targets: Array) -> tuple[Array, Array]:
    """The weights (S, q) and the intercepts (S,)."""
    centre, mean = inputs.mean(axis=0), targets.mean(axis=0)
    varying = np.where(np.ptp(inputs, axis=0) > 0, inputs - centre, 0.0)
    (coef, error), (through_zero, other) = ridge(varying, targets - mean), ridge(inputs, targets)
    if other <= _INTERCEPT_GAIN * error and (inputs @ through_zero.T * mean).sum() > 0.9 * len(inputs) * mean @ mean:
        return through_zero, 0 * mean
    return coef, mean - coef @ centre


def _flows(history: History, run: Trajectory) -> Array:
    """(k,) the usual size of the largest term in the rows that each state enters, in the units of that state."""
    loop, decider = history.loop, history.loop.decider(None)
    model, values = decider.model, np.r_[loop.first, history.observed.mean(axis=0)]
    rows, sizes = abs(decider.matrices(0, values).rows), np.zeros(len(decider.outline.known))
    sizes[: loop.programs.width] = abs(np.nan_to_num(run.settled)).mean(axis=0)
    sizes[model.uncertain] = abs(values[model.linear])
    largest = rows.multiply(sizes).max(axis=1).toarray().reshape(-1, 1)
    entries = rows[:, model.uncertain[: len(loop.first)]].toarray()
    return np.divide(largest, entries, out=np.zeros(entries.shape), where=entries > 0).max(axis=0, initial=0.0)


def _slopes(
    history: History, forecasts: Array, weights: EndWeights, breaks: Array, states: Array, samples: Array
) -> Array:
    """(M, k, S) what a unit in each segment costs from these ``samples`` on, with the other ``states`` as they are."""
    (count, points), ends = breaks.shape, history.ends(weights)
    rows, begun = samples.repeat(count * points), np.tile(states[samples, None, None], (1, count, points, 1))
    begun[:, np.arange(count), :, np.arange(count)] = breaks[:, None]
    loop = history.loop.take(rows)
    costs = loop.costs_from(
        begun.reshape(len(rows), count), forecasts[rows], history.observed[rows], None if ends is None else ends[rows]
    )
    return np.diff(costs.reshape(len(samples), count, points)) / np.diff(breaks)


def iterated_values(history: History, forecasts: Array, plain: Trajectory) -> EndWeights:
    """For plans on ``forecasts``. The range of each state starts from foresight, and the ``plain`` run without any."""
    loop, weights, states = history.loop, history.nothing, plain.states
    seen = np.vstack([foresight(loop, history.observed, 0.0).states[1:-1], states[1:]])
    low, width = seen.min(axis=0), np.ptp(seen, axis=0)
    width = (
        np.where(width > 0, width, 1.0)
        if not (flows := _flows(history, plain)).any()
        else np.maximum(width, np.where(flows > 0, flows, 1.0))
    )
    affordable = _WORK * len(loop) / (loop.pass_work * len(low) * (SEGMENTS + 1))
    samples = np.unique(np.linspace(1, len(loop) - 1, int(min(max(affordable, _FEWEST), len(loop)))).astype(int))
    may_grow = np.ones(len(low), dtype=bool)
    for iteration in range(1, _ITERATIONS + 1):
        breaks = low[:, None] + width[:, None] * np.linspace(0, 1, SEGMENTS + 1)
        slopes, fits = _slopes(history, forecasts, weights, breaks, states, samples), []
        for k, targets in enumerate(slopes.transpose(1, 0, 2)):
            # A state from which most samples fail lies beyond the range.
            reached = np.flatnonzero(2 * np.isfinite(targets).sum(axis=0) > len(targets))
            if 0 < len(reached) < SEGMENTS:
                low[k] = breaks[k, reached[0]]
                width[k] = np.ptp(breaks[k, [reached[0], reached[-1] + 1]])
                may_grow[k] = False
            targets = (
                targets[:, np.arange(SEGMENTS).clip(*reached[[0, -1]])] if len(reached) else np.zeros(targets.shape)
            )
            known = np.isfinite(targets).all(axis=1)
            fits.append(
                _regression(history.inputs[samples[known] - 1], targets[known])
                if known.sum() > 1
                else (np.zeros((SEGMENTS, history.inputs.shape[1])), np.zeros(SEGMENTS))
            )
        weights = EndWeights(
            np.array([coef for coef, _ in fits]), np.array([intercept for _, intercept in fits]), breaks
        )
        if iteration % _BETWEEN_RUNS == 0 and iteration < _ITERATIONS - _BETWEEN_RUNS:
            states = history.run(forecasts, weights, roughly=True).states
            width = np.where(may_grow & (states.max(axis=0) > low + _TOP * width), 2 * width, width)
    return weights
