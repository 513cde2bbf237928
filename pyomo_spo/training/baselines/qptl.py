"""QPTL (Wilder, Dilkina and Tambe): descend on the true cost of the regularised relaxation's solution.

That solution minimises ``c · x + ‖x‖² / 2τ``, so it is the projection of ``−τc`` on the feasible set. Its KKT
system, differentiated, gives ``dx = −τ P dc``, where P projects on the null space of the active constraints.
"""

from __future__ import annotations

from functools import partial

import daqp
import numpy as np

from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.adam import Slopes
from pyomo_spo.training.baselines.dense_steps import dense_step
from pyomo_spo.training.baselines.halving import search
from pyomo_spo.training.baselines.relaxation import Relaxation, Relaxations
from pyomo_spo.training.baselines.surrogate import Best, Surrogate

# On standardised data. Above these nearly every solution is a vertex, where the gradient is zero, and below them it
# hardly resembles a decision.
_TAUS = (3.0, 1.0, 10.0, 0.3)
# DAQP's code for an equation, and its stand-in for an open side.
_EQUATION, _OPEN = 5, 1e30
# Keeps the KKT system regular where active rows of unit length depend on the active bounds.
_REGULARITY = 1e-10


def solve(batch: Relaxation, objectives: Array, tau: float, budget: Budget) -> tuple[Array, Array]:
    """The solutions (B, n), and flags (B, n + m) on their active bounds and rows."""
    lower, upper = np.maximum(batch.lower, -_OPEN), np.minimum(batch.upper, _OPEN)
    equations = lower >= upper
    kinds, hessian = (equations * _EQUATION).astype(np.intc), np.eye(objectives.shape[1])
    solutions, active = np.zeros(objectives.shape), np.ones((len(objectives), lower.shape[1]), dtype=bool)
    for i, linear in enumerate(tau * objectives):
        k = i % len(lower)
        program = hessian, linear, batch.rows[k], upper[k], lower[k], kinds[k].copy()
        step = partial(daqp.solve, *program, time_limit=min(budget.left, enforced().left, _OPEN) + 1e-3)
        solution, _, status, details = dense_step(step, lower.shape[1], budget)
        # A sample on which the solver fails keeps all its flags, and so adds nothing to the gradient.
        if status > 0:
            solutions[i], active[i] = solution, details["lam"] != 0
    return solutions, active | equations


def gradient(batch: Relaxation, predicted: Array, true: Array, *, tau: float, budget: Budget) -> Array:
    """(B, n) gradient of ``true · solution`` in the ``predicted`` objective."""
    at_bound, binding = np.split(solve(batch, predicted, tau, budget)[1], [predicted.shape[1]], axis=1)
    used = binding.any(axis=0)
    rows = batch.rows[:, used] * binding[:, used, None] * ~at_bound[:, None, :]
    pull, columns = (true * ~at_bound)[..., None], rows.swapaxes(1, 2)
    regularity = _REGULARITY * np.eye(rows.shape[1])
    multipliers = dense_step(lambda: np.linalg.solve(rows @ columns + regularity, rows @ pull), len(regularity), budget)
    return -tau * (pull - columns @ multipliers)[..., 0]


def train_qptl(surrogate: Surrogate, starts: list[Array], best: Best, budget: Budget, seed: int) -> None:
    """Leave in ``best`` the weights of least regret over every τ, learning rate and epoch tried."""
    relaxations = Relaxations(surrogate, lambda relaxation: relaxation, budget)
    variants: list[Slopes] = [partial(relaxations.slopes, partial(gradient, tau=tau, budget=budget)) for tau in _TAUS]
    search(surrogate, variants, starts, best, budget, seed)
