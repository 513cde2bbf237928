"""The implicit block: weights and a regret, with no rows between them. Only the built-in search can train it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pyomo_spo.core.tolerances import ROUNDING, TIE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.gdp.formulations.base import Formulation
from pyomo_spo.training.task import Task

# The objective counts in this share of what a usual mistake costs, judged on this many samples.
_SMALL_MISTAKE, _SAMPLES = 1e-3, 4
# For right-hand sides, a usual mistake is this share of their size.
_MISS = 0.3


def _usual_miss(decider: Decider, observed: Array) -> float:
    """The least regret of planning for too much or too little, which no penalty swells; or the size of an optimum."""
    samples = np.tile(np.arange(len(observed)), 2)
    moves = np.repeat([[1.0], [-1.0]], len(observed), axis=0)
    regrets = decider.regret(observed[samples] + moves * _MISS * abs(observed).mean(axis=0), observed[samples], samples)
    real = regrets[np.isfinite(regrets) & (regrets > 0)]
    return float(real.min() if len(real) else abs(decider.optimal_value(observed)).max()) or 1.0


def estimated_regret_unit(task: Task) -> float:
    """The mean regret of one small mistake. A usual one is to decide on the costs of another sample."""
    if not task.is_linear_in_costs:
        return _SMALL_MISTAKE * _usual_miss(task.decider, task.samples.observed[:_SAMPLES]) / len(task.samples)
    matrices, observed = task.linear_decider.matrices(0), task.samples.observed[:_SAMPLES]
    solver = VertexSolver(replace(matrices, integer=np.zeros_like(matrices.integer)))
    usual = float(abs(observed).max())
    with suppress(SolverFailure):
        images = matrices.images(np.array([solver.best(costs) for costs in observed]))
        values = observed @ images[:, :-1].T + images[:, -1]
        mistakes, terms = values - values.diagonal()[:, None], abs(observed) @ abs(images[:, :-1].T)
        real = mistakes[mistakes > TIE * terms + ROUNDING * abs(values)]
        usual = float(np.median(real)) if len(real) else float(terms.max()) or usual
    return _SMALL_MISTAKE * (usual or 1.0) / len(task.samples)


class Implicit(Formulation):
    """Takes every lower level."""

    name = "implicit"
    proves = "It has no rows, so only spo.solve and SolverFactory('spo') take it, and prove what spo.fit can."

    @classmethod
    def accepts(cls, task: Task) -> bool:
        return True

    def __init__(self, task: Task, margin: float) -> None:
        super().__init__(task, margin)
        self.size, self.regret_unit = 0, estimated_regret_unit(task)
