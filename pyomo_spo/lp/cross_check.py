"""A check of decisions against HiGHS on the program as the user wrote it.

Every route solves a rewritten program: presolved, scaled, tightened, enumerated or made a diagram. A decision that
meets the user's rows may still be far from optimal if that rewriting lost others. So the first few samples are solved
both ways. HiGHS's point counts only if it meets every row up to rounding, so its tolerances cannot raise a false alarm.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.budget import enforced
from pyomo_spo.core.errors import SolutionError
from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.ties import compare
from pyomo_spo.lp.units import Units
from pyomo_spo.lp.violations import missed_rows

CHECKED_SAMPLES = 3
"""So many samples of each program are solved both ways."""

# Any feasible point can show a fault, so HiGHS stops at these limits: nodes, seconds, and a share of the time left.
_NODES, _SECONDS, _SHARE = 50, 0.1, 0.02
# A point is better if it gains the first share of the terms in which it differs. A value differs if it has moved by the
# second share of itself, and of its unit.
_GAIN, _MOVED = 1e-6, 1e-9


class LostDecision(SolutionError):
    """The rewritten program lacks a decision of the user's."""


def _feasible_point(matrices: Matrices, costs: Array) -> Array | None:
    """The best point that HiGHS soon finds, if it meets the rows."""
    objective, integer = costs @ matrices.usage + matrices.known, matrices.integer
    objective = objective / (abs(objective).max(initial=0.0) or 1.0)
    seconds = enforced().share(_SHARE, _SECONDS).limit
    model = LinearModel(matrices.rows, matrices.row_bounds, matrices.bounds, objective, integer, mip_max_nodes=_NODES)
    model.solve(seconds)
    if not model.has_solution:
        return None
    point = np.where(integer, model.values.round(), model.values)
    if integer.any() and not integer.all():
        lower, upper = np.where(integer, point, matrices.bounds)
        model = LinearModel(matrices.rows, matrices.row_bounds, (lower, upper), objective)
        if model.solve(seconds) != "optimal":
            return None
        point = model.values
    point = point.clip(*matrices.bounds)
    return None if missed_rows(matrices, matrices.row_bounds, point, SOLVER_NOISE, 0.0).any() else point


def cross_check(matrices: Matrices, costs: Array, decision: Array) -> None:
    """Raise if HiGHS beats ``decision`` (variables,) under ``costs`` (d,). NaN claims that there is no decision."""
    if np.isinf(decision).any() or (point := _feasible_point(matrices, costs)) is None:
        return
    if np.isnan(decision).any():
        found = "a decision where pyomo_spo finds none"
    else:
        # A penalty would make a gain of what rounding has left in a slack.
        point = np.where(abs(decision - point) <= _MOVED * Units.of(matrices).variables, decision, point)
        difference = compare(matrices, costs[None], decision[None], point[None], _MOVED)
        known_terms = abs(matrices.known) @ abs(decision - point)
        if difference.gap[0] <= difference.allowance[0] + _GAIN * (difference.size[0] + known_terms):
            return
        found = f"a decision that is better by {difference.gap[0]:g} than that of pyomo_spo"
    raise LostDecision(
        f"On the model as it is written, HiGHS finds {found}, so no answer is given. This is a fault in how pyomo_spo "
        "rewrites the model: please report it. Units that bring the model's numbers near 1, or bounds on its "
        "unbounded Vars, may avoid it."
    )
