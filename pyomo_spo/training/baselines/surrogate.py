"""What the decision-aware methods share: the data, its optimal decisions, and the best weights so far."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.baselines.scaling import Scaling, spread

# Solving goes on in growing chunks of samples until one takes this long, and the clock is read between them.
_CHUNK_SECONDS = 0.05


def best_in_time(decider: Decider, costs: Array, rows: Array, clock: Clock) -> Array:
    """(M, variables) best decisions of the samples ``rows`` under ``costs`` (M, d). Raises OutOfTime."""
    chunks, done = [], 0
    size = 1 if decider.name == "oracle" else 256
    while done < len(rows):
        clock.check()
        watch = Clock()
        chunks.append(decider.best(costs[done : done + size], rows[done : done + size]))
        done += size
        size *= 2 if watch.elapsed < _CHUNK_SECONDS else 1
    return np.vstack(chunks)


@dataclass
class Best:
    """The weights with the least score so far, which outlive an interruption."""

    weights: Array
    score: float = np.inf

    def offer(self, weights: Array, score: float) -> None:
        """Keep ``weights`` if they are better."""
        if score < self.score:
            self.weights, self.score = weights, score


@dataclass(frozen=True)
class Surrogate:
    """Minimise a mean loss, over ``unit``, plus a ridge penalty."""

    decider: Decider
    scaling: Scaling
    optima: Array
    """(N, variables) best decisions under the observed costs."""
    images: Array
    """(N, d + 1) usage and known terms of the ``optima``."""
    unit: float
    """How far a typical change in one cost moves the objective."""
    penalties: Array
    """The factor on the square of each entry of a point."""
    pass_seconds: float
    """How long it took to solve every sample once."""

    @classmethod
    def of(cls, decider: Decider, scaling: Scaling, ridge: float, clock: Clock) -> Surrogate:
        """Solve every sample under its observed costs. Raises OutOfTime."""
        samples, layout, rows = scaling.samples, scaling.layout, np.arange(len(decider))
        # The first solve also prepares the route, which later passes do not repeat.
        best_in_time(decider, samples.observed[:1], rows[:1], clock)
        watch = Clock()
        optima = best_in_time(decider, samples.observed, rows, clock)
        seconds, images = watch.elapsed, decider.images(optima)
        moves = images[:, :-1] * scaling.unit
        unit = float(spread(moves, samples.shares @ moves, samples.shares, pooled=True))
        # As in least squares, a cost pays for its own coefficients, and the costs are averaged.
        penalty = ridge / (1 if layout.shared else len(scaling.unit))
        penalties = np.r_[np.full(layout.coef_size, penalty), np.zeros(layout.intercepts)]
        return cls(decider, scaling, optima, images, unit, penalties, seconds)

    def score(self, point: Array, losses: Array) -> float:
        """The objective at ``point``, where the samples have these ``losses`` (N,)."""
        return float(self.scaling.samples.shares @ losses / self.unit + self.penalties @ point**2)
