"""HiGHS, through highspy."""

import math
from typing import cast

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INTEGRALITY_TOLERANCE
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request


def solve(milp: Milp, request: Request) -> Answer:
    """Minimise with HiGHS. `Milp.misread` judges the coefficients that it drops, and what it reads as infinite."""
    rows, bounds = milp.rows, (milp.lower, milp.upper)
    model = LinearModel(rows.coefficients, (rows.lower, rows.upper), bounds, milp.cost, milp.integer)
    if model.refused:
        raise RuntimeError("HiGHS refused the model. Look for numbers of 1e15 or more, and rescale.")
    model.highs.changeObjectiveOffset(milp.offset)
    if request.start is not None:
        model.set_start(request.start[request.started], request.started)
    model.set_options(mip_rel_gap=float(request.gap), mip_abs_gap=ABSOLUTE_GAP)
    model.set_options(mip_feasibility_tolerance=INTEGRALITY_TOLERANCE, time_limit=request.budget.left)
    if model.refused:
        raise RuntimeError(f"HiGHS refused {model.refused}.")
    # No cutoff is set, so the stop is one of the reasons that all solvers share.
    stop = "interrupted" if model.run_interruptibly() else cast(StopReason, model.stop)

    point = model.values if model.has_solution or stop == "optimal" else None
    if milp.integer.any():
        # Until the search begins, the field holds a default of zero, which is no bound.
        info = model.highs.getInfo()
        bound = info.mip_dual_bound if info.mip_node_count >= 0 else -math.inf
    else:
        bound = model.objective if stop == "optimal" else -math.inf
    return Answer(stop, model.status, point, bound)
