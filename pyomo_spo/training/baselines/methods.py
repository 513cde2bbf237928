"""The baselines as methods. Each has a criterion of its own, so its result stands whatever its regret."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.intopt import train_intopt
from pyomo_spo.training.baselines.qptl import train_qptl
from pyomo_spo.training.baselines.scaling import Scaling
from pyomo_spo.training.baselines.spo_plus import train_spo_plus
from pyomo_spo.training.baselines.surrogate import Best, Surrogate
from pyomo_spo.training.method import Method
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.search.quantile import quantile_point
from pyomo_spo.training.task import Task


@dataclass(eq=False)
class LeastSquares(Method):
    """Becomes the training's reference. ``ridge`` penalises the squares of ``coef`` in standardised units.

    A pass over the samples is quick if it takes at most ``quick_share`` of the time, or ``quick_seconds``.
    """

    ridge: float = 0.0
    quick_share: float = 0.08
    quick_seconds: float = 0.2

    def step(self, training: Training, budget: Budget) -> None:
        if training.reference is None:
            task = training.task
            training.reference = task.candidate(task.with_pessimistic_ties(task.least_squares(self.ridge)))
            training.candidates.insert(0, training.reference)

    def finish(self, training: Training, budget: Budget) -> None:
        self.step(training, budget)
        assert training.reference is not None
        if not (training.has_quick_passes or budget.is_cancelled):
            training.reference.probe(max(self.quick_share * budget.left, self.quick_seconds))
            # The first pass has also found the true optima, which later ones need not.
            training.pass_seconds = training.reference.seconds / 2


@dataclass(eq=False)
class SurrogateTraining(Method):
    """Trains by ``minimise``, from the candidate that its own criterion prefers. ``ridge`` is as in least squares."""

    minimise: Callable[[Surrogate, list[Array], Best, Budget, int], None]
    ridge: float = 0.0
    epochs: int = 300
    """As in Jeong et al."""

    def __post_init__(self) -> None:
        self._best: Best | None = None

    def accepts(self, task: Task) -> bool:
        return task.is_linear_in_costs

    def step(self, training: Training, budget: Budget) -> None:
        task, starts = training.task, [candidate.weights for candidate in reversed(training.candidates)]
        self._best = Best(starts[0])
        surrogate = Surrogate.of(task.linear_decider, Scaling.of(task), self.ridge, self.epochs)
        self.minimise(surrogate, starts, self._best, budget, training.settings.seed)

    def finish(self, training: Training, budget: Budget) -> None:
        if self._best is not None:
            training.adopt(self._best.weights)


class QuantileRegression(Method):
    """From the first candidate. It needs slopes, by which it shares out the price of an error among the entries."""

    def accepts(self, task: Task) -> bool:
        return task.relaxed().decider.has_slopes

    def step(self, training: Training, budget: Budget) -> None:
        task = training.task
        start = training.candidates[0].weights
        random = np.random.default_rng(training.settings.seed)
        point = quantile_point(task.forecasts, task.relaxed().decider, task.space.point(start), random)
        training.adopt(task.weights_at(point, start))


BASELINES: dict[str, Callable[[float], Method]] = {
    "spo+": partial(SurrogateTraining, train_spo_plus),
    "qptl": partial(SurrogateTraining, train_qptl),
    "intopt": partial(SurrogateTraining, train_intopt),
    "quantile": lambda ridge: QuantileRegression(),
}
"""By name, what makes each baseline beyond least squares from a ridge penalty."""
