"""The methods that exact training is measured against, and starts from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pyomo_spo.clock import PROMPTLY, Clock, OutOfTime, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.intopt import train_intopt
from pyomo_spo.training.baselines.qptl import train_qptl
from pyomo_spo.training.baselines.scaling import Scaling
from pyomo_spo.training.baselines.spo_plus import train_spo_plus
from pyomo_spo.training.baselines.surrogate import Best, Surrogate
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.result import Trained
from pyomo_spo.training.search.forecast_descent import quantile_point
from pyomo_spo.training.task import Task

__all__ = ["FOR_COSTS", "FOR_FORECASTS", "measured_baseline", "train_baseline"]

_TRAINERS = {"spo+": train_spo_plus, "qptl": train_qptl, "intopt": train_intopt}
FOR_COSTS, FOR_FORECASTS = ("two-stage", *_TRAINERS), ("two-stage", "quantile")


def train_baseline(
    method: str,
    task: Task,
    *,
    clock: Clock,
    seed: int,
    starts: Sequence[Array] = (),
    ridge: float = 0.0,
    ctrl_c: CtrlC | None = None,
) -> Array:
    """The weights that ``method`` trains; the best so far if ``clock`` runs out or ``ctrl_c`` catches Ctrl-C.

    ``ridge`` penalises the squares of ``coef`` in standardised units. Training begins at least squares, or at one of
    ``starts`` if the method's own criterion prefers it.
    """
    fitted = task.least_squares(ridge)
    if method == "two-stage":
        return fitted
    starts = [*map(task.allowed, starts), fitted]
    best, ctrl_c = Best(starts[0]), ctrl_c or CtrlC()
    with ctrl_c, suppress(OutOfTime), enforcing(clock.with_grace()), enforcing(ctrl_c.clock):
        if (forecasts := task.forecasts) is not None:
            decider, random = forecasts.decider.relaxed() or forecasts.decider, np.random.default_rng(seed)
            point = task.space.admit(quantile_point(forecasts, decider, task.space.point(fitted), random))
            return fitted if point is None else task.with_plans(task.space.weights(point))
        _TRAINERS[method](Surrogate.of(task.decider, Scaling.of(task), ridge, clock), starts, best, clock, seed)
    return best.weights


def measured_baseline(
    method: str, task: Task, *, clock: Clock, seed: int, starts: Sequence[Array], ridge: float
) -> Trained:
    """The same, with the regret if there is time to measure it. Ctrl-C is caught."""
    ctrl_c, weights = CtrlC(), task.least_squares(ridge)
    plain = own = task.measurement(weights)
    if method != "two-stage":
        with ctrl_c:
            seconds = max(0.05 * clock.left, 0.1)
            plain.within(seconds, max(seconds, PROMPTLY))
        # Time is kept back for the regret, unless that would leave little.
        needed = 1.25 * (plain.seconds + plain.seconds_left)
        turn = Clock(0.0 if ctrl_c.pressed else 0.97 * clock.left - (needed if needed < 0.75 * clock.left else 0.0))
        weights = train_baseline(method, task, clock=turn, seed=seed, starts=starts, ridge=ridge, ctrl_c=ctrl_c)
        own = task.measurement(weights)
    for _ in range(2):
        with ctrl_c, suppress(OutOfTime), enforcing(ctrl_c.clock):
            own.finish()
    trained = Trained(weights, own.regret, interrupted=ctrl_c.pressed)
    return trained if own is plain else trained.beside(plain.regret, np.array_equal(weights, task.least_squares()))
