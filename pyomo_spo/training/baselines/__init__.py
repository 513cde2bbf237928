"""The methods that exact training is measured against, and starts from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.intopt import train_intopt
from pyomo_spo.training.baselines.qptl import train_qptl
from pyomo_spo.training.baselines.scaling import Scaling
from pyomo_spo.training.baselines.spo_plus import spo_plus_loss, train_spo_plus
from pyomo_spo.training.baselines.surrogate import Best, Surrogate
from pyomo_spo.training.interruption import CtrlC
from pyomo_spo.training.task import Task

__all__ = ["BASELINES", "spo_plus_loss", "train_baseline"]

_TRAINERS = {"spo+": train_spo_plus, "qptl": train_qptl, "intopt": train_intopt}
BASELINES = ("two-stage", *_TRAINERS)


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
    best = Best(starts[0])
    with ctrl_c or CtrlC(), suppress(OutOfTime):
        _TRAINERS[method](Surrogate.of(task.decider, Scaling.of(task), ridge, clock), starts, best, clock, seed)
    return best.weights
