"""The smoothed regret that suits a task."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.linear import LinearDecider, as_linear
from pyomo_spo.training.search.descent import Objective
from pyomo_spo.training.search.forecast_losses import settled_cost
from pyomo_spo.training.search.perturbed_costs import PerturbedCosts, probed_geometry
from pyomo_spo.training.task import Task


def smoothed_regret(
    task: Task,
    probed: Decider,
    near: Array,
    rows: Array,
    random: np.random.Generator,
    pull: float = 0.0,
    *,
    differences: bool = False,
) -> Callable[[Decider, Array], Objective]:
    """What makes the Objective for a decider, the task's or its relaxation, and for a first point.

    To set it up, the decider ``probed`` may be asked about the samples ``rows``, ``near`` a point.
    """
    if not isinstance(probed, LinearDecider):
        return partial(settled_cost, task.forecasts, random=random, pull=pull, differences=differences)
    geometry = probed_geometry(task.space, probed, task.samples, near, rows)
    return lambda decider, point: PerturbedCosts(geometry, as_linear(decider), task.samples, point, random, pull)
