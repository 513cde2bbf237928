"""The methods that exact training is measured against, and starts from."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.baselines.intopt import train_intopt
from pyomo_spo.training.baselines.loss import Best, Task
from pyomo_spo.training.baselines.qptl import train_qptl
from pyomo_spo.training.baselines.scaling import Scaling
from pyomo_spo.training.baselines.spo_plus import spo_plus_loss, train_spo_plus
from pyomo_spo.weights.least_squares import least_squares

__all__ = ["BASELINES", "spo_plus_loss", "train_baseline"]

_TRAINERS = {"spo+": train_spo_plus, "qptl": train_qptl, "intopt": train_intopt}
BASELINES = ("two-stage", *_TRAINERS)


def train_baseline(
    method: str,
    bound: Decider,
    samples: Samples,
    *,
    clock: Clock,
    seed: int,
    limits: tuple[Array, Array] | None = None,
    start: Array | None = None,
    ridge: float = 0.0,
) -> Array:
    """The weights that ``method`` trains; the best so far if ``clock`` runs out or Ctrl-C is pressed.

    ``limits`` bound the flattened ``coef``, and ``ridge`` penalises its squares in standardised units. Training
    begins at least squares, or at the weights ``start`` if the method's own criterion prefers them.
    """
    fitted = least_squares(samples, limits=limits, ridge=ridge)
    if method == "two-stage":
        return fitted
    scaling = Scaling.of(samples, limits)
    starts = [fitted] if start is None else [np.clip(start, *scaling.limits), fitted]
    best = Best(starts[0])
    with suppress(OutOfTime, KeyboardInterrupt):
        _TRAINERS[method](Task.of(bound, scaling, ridge, clock), starts, best, clock, seed)
    return best.weights
