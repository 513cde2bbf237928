"""What the decision-aware methods share: the data, its optimal decisions, and the best weights so far."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import now
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.training.baselines.scaling import Scaling, spread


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

    decider: LinearDecider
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
    epochs: int
    """How long the best trial of a search over hyperparameters is trained."""

    @classmethod
    def of(cls, decider: LinearDecider, scaling: Scaling, ridge: float, epochs: int) -> Surrogate:
        """Solve every sample under its observed costs. Raises OutOfTime."""
        samples, layout = scaling.samples, scaling.layout
        # The first solve also prepares the route, which later passes do not repeat.
        decider.best(samples.observed[:1], np.arange(1))
        started = now()
        optima = decider.best(samples.observed)
        seconds, images = now() - started, decider.images(optima)
        moves = images[:, :-1] * scaling.unit
        unit = float(spread(moves, samples.shares @ moves, samples.shares, pooled=True))
        # As in least squares, a cost pays for its own coefficients, and the costs are averaged.
        penalty = ridge / (1 if layout.shared else len(scaling.unit))
        penalties = np.r_[np.full(layout.coef_size, penalty), np.zeros(layout.intercepts)]
        return cls(decider, scaling, optima, images, unit, penalties, seconds, epochs)

    def score(self, point: Array, losses: Array) -> float:
        """The objective at ``point``, where the samples have these ``losses`` (N,)."""
        return float(self.scaling.samples.shares @ losses / self.unit + self.penalties @ point**2)
