"""CPLEX, through the package ``cplex``."""

from typing import Any

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INTEGRALITY_TOLERANCE
from pyomo_spo.lp.interrupts import run_in_thread
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request, read_bound

_STOPS: dict[str, StopReason] = {
    "MIP_optimal": "optimal",
    "optimal_tolerance": "optimal",
    "MIP_infeasible": "infeasible",
    "MIP_unbounded": "unbounded",
    "MIP_infeasible_or_unbounded": "unbounded",
    "MIP_time_limit_feasible": "time_limit",
    "MIP_time_limit_infeasible": "time_limit",
    # CPLEX catches Ctrl-C itself while it solves.
    "MIP_abort_feasible": "interrupted",
    "MIP_abort_infeasible": "interrupted",
}


def solve(milp: Milp, request: Request) -> Answer:
    """Minimise with CPLEX, using its own indicator constraints."""
    import cplex

    model = cplex.Cplex()
    for silence in (model.set_log_stream, model.set_results_stream, model.set_warning_stream, model.set_error_stream):
        silence(None)
    _build(model, milp)
    if request.start is not None:
        start = [request.started.tolist(), request.start[request.started].tolist()]
        model.MIP_starts.add(start, model.MIP_starts.effort_level.auto)
    parameters, aborter = model.parameters, model.use_aborter(cplex.Aborter())
    parameters.threads.set(1)
    parameters.mip.tolerances.mipgap.set(min(request.gap, 1.0))
    parameters.mip.tolerances.absmipgap.set(ABSOLUTE_GAP)
    parameters.mip.tolerances.integrality.set(INTEGRALITY_TOLERANCE)
    parameters.timelimit.set(min(request.budget.left, parameters.timelimit.max()))
    interrupted = run_in_thread(model.solve, aborter.abort)

    with model:
        solution = model.solution
        stop = "interrupted" if interrupted else _STOPS.get(solution.status[solution.get_status()], "error")
        point = np.array(solution.get_values()) if solution.is_primal_feasible() else None
        return Answer(stop, solution.get_status_string(), point, read_bound(solution.MIP.get_best_objective()))


def _build(model: Any, milp: Milp) -> None:
    # Giving the types makes even an LP a MILP to CPLEX, so there is one set of statuses.
    model.variables.add(
        obj=milp.cost.tolist(),
        lb=milp.lower.tolist(),
        ub=milp.upper.tolist(),
        types="".join(milp.column_types()),
    )
    model.objective.set_offset(milp.offset)
    rows, senses, sides = milp.rows.one_sided()
    model.linear_constraints.add([rows.terms(row) for row in range(len(sides))], "".join(senses), sides.tolist())
    for row, switch in enumerate(milp.switches.tolist()):
        model.indicator_constraints.add(milp.switched.terms(row), "L", float(milp.switched.upper[row]), switch)
