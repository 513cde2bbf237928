"""The implicit block: weights and a regret, with no rows between them. Only the engine can train it."""

from __future__ import annotations

import numpy as np

from pyomo_spo.gdp.formulations.base import Formulation
from pyomo_spo.problem.conditioning.extents import extents
from pyomo_spo.training.task import Task

# The objective counts in this share of what a decision can cost, judged on this many samples.
_SMALL_MISTAKE, _SAMPLES = 1e-3, 3


def regret_unit_without_a_list(task: Task) -> float:
    """The mean regret of one small mistake, from the range of the observed costs over the relaxed decisions."""
    ranges = []
    for sample, costs in enumerate(task.samples.observed[:_SAMPLES]):
        matrices = task.decider.matrices(sample)
        ranges.append(np.ptp(extents(matrices, (costs @ matrices.usage)[None])))
    usual = max((own for own in ranges if np.isfinite(own)), default=0.0)
    return _SMALL_MISTAKE * float(usual or abs(task.samples.observed).max() or 1.0) / len(task.samples)


class Implicit(Formulation):
    """Takes every lower level."""

    name = "implicit"
    proves = "It has no rows, so only spo.solve and SolverFactory('spo') take it, and prove what spo.fit can."

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task)
        self.size, self.regret_unit = 0, regret_unit_without_a_list(task)
