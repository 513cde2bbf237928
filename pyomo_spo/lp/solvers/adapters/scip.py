"""SCIP, through PySCIPOpt."""

import math
from typing import Any

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INFINITE, INTEGRALITY_TOLERANCE
from pyomo_spo.lp.interrupts import run_in_thread
from pyomo_spo.lp.solvers.milp import Milp, Rows
from pyomo_spo.lp.solvers.outcome import Answer, Request, read_bound

_STOPS: dict[str, StopReason] = {
    "optimal": "optimal",
    "gaplimit": "optimal",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "inforunbd": "unbounded",
    "timelimit": "time_limit",
}


def settings(request: Request) -> dict[str, float]:
    """Return SCIP's parameters by name."""
    return {
        "limits/gap": min(request.gap, INFINITE),
        "limits/absgap": ABSOLUTE_GAP,
        "limits/time": min(request.budget.left, INFINITE),
        "numerics/feastol": INTEGRALITY_TOLERANCE,
        # By default SCIP drops a start that leaves most variables unset.
        "heuristics/completesol/maxunknownrate": 1.0,
    }


def solve(milp: Milp, request: Request) -> Answer:
    """Minimise with SCIP, using its own indicator constraints."""
    import pyscipopt

    scip = pyscipopt.Model()
    scip.hideOutput()
    columns = [
        scip.addVar(vtype=str(kind), lb=_side(lower), ub=_side(upper), obj=cost)
        for kind, lower, upper, cost in zip(milp.column_types(), milp.lower, milp.upper, milp.cost, strict=True)
    ]
    scip.addObjoffset(milp.offset)
    terms = [pyscipopt.scip.Term(column) for column in columns]

    def constraint(rows: Rows, row: int) -> Any:
        where, values = rows.terms(row)
        body = pyscipopt.Expr(dict(zip([terms[column] for column in where], values, strict=True)))
        return pyscipopt.scip.ExprCons(body, lhs=_side(rows.lower[row]), rhs=_side(rows.upper[row]))

    for row in range(len(milp.rows.upper)):
        if not request.budget.left:
            return Answer("time_limit", "Time ran out while handing the model to SCIP.")
        scip.addCons(constraint(milp.rows, row))
    slacks = [
        scip.getSlackVarIndicator(scip.addConsIndicator(constraint(milp.switched, row), columns[switch]))
        for row, switch in enumerate(milp.switches)
    ]
    if request.start is not None:
        excess = np.maximum(milp.switched.coefficients @ request.start - milp.switched.upper, 0)
        # The slack of a row that is switched on is zero, whatever round-off says.
        excess[request.start[milp.switches] > 0.5] = 0
        _add_start(scip, columns + slacks, np.concatenate([request.start, excess]))

    scip.setParams(settings(request))
    scip.setParam("misc/catchctrlc", False)  # SCIP's own handler prints, and hides the signal from Python.
    interrupted = run_in_thread(scip.optimizeNogil, scip.interruptSolve)

    status = scip.getStatus()
    point = None
    if scip.getNSols():
        best = scip.getBestSol()
        point = np.array([scip.getSolVal(best, column) for column in columns])
    stop = "interrupted" if interrupted else _STOPS.get(status, "error")
    return Answer(stop, status, point, read_bound(scip.getDualbound()))


def _side(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _add_start(scip: Any, columns: list[Any], start: np.ndarray) -> None:
    known = np.flatnonzero(~np.isnan(start))
    solution = scip.createSol() if len(known) == len(start) else scip.createPartialSol()
    for column in known:
        scip.setSolVal(solution, columns[column], start[column])
    scip.addSol(solution)
