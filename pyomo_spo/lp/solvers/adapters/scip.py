"""SCIP, through PySCIPOpt."""

import math
from typing import Any

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.lp.solvers.adapters.running import run_in_thread
from pyomo_spo.lp.solvers.matrix import INFINITE, Matrix, Rows
from pyomo_spo.lp.solvers.outcome import ABSOLUTE_GAP, INTEGRALITY_TOLERANCE, Answer, Request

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
        "limits/time": min(request.seconds_left(), INFINITE),
        "numerics/feastol": INTEGRALITY_TOLERANCE,
        # By default SCIP drops a start that leaves most variables unset.
        "heuristics/completesol/maxunknownrate": 1.0,
    }


def solve(matrix: Matrix, request: Request) -> Answer:
    """Minimise with SCIP, using its own indicator constraints."""
    import pyscipopt

    scip = pyscipopt.Model()
    scip.hideOutput()
    columns = [
        scip.addVar(vtype=str(kind), lb=_side(lower), ub=_side(upper), obj=cost)
        for kind, lower, upper, cost in zip(matrix.column_types(), matrix.lower, matrix.upper, matrix.cost, strict=True)
    ]
    scip.addObjoffset(matrix.offset)
    terms = [pyscipopt.scip.Term(column) for column in columns]

    def constraint(rows: Rows, row: int) -> Any:
        where, values = rows.terms(row)
        body = pyscipopt.Expr(dict(zip([terms[column] for column in where], values, strict=True)))
        return pyscipopt.scip.ExprCons(body, lhs=_side(rows.lower[row]), rhs=_side(rows.upper[row]))

    for row in range(len(matrix.rows.upper)):
        if not request.seconds_left():
            return Answer("time_limit", "Time ran out while handing the model to SCIP.")
        scip.addCons(constraint(matrix.rows, row))
    slacks = [
        scip.getSlackVarIndicator(scip.addConsIndicator(constraint(matrix.switched, row), columns[switch]))
        for row, switch in enumerate(matrix.switches)
    ]
    if request.start is not None:
        excess = np.maximum(matrix.switched.coefficients @ request.start - matrix.switched.upper, 0)
        # The slack of a row that is switched on is zero, whatever round-off says.
        excess[request.start[matrix.switches] > 0.5] = 0
        _add_start(scip, columns + slacks, np.concatenate([request.start, excess]))

    scip.setParams(settings(request))
    scip.setParam("misc/catchctrlc", False)  # SCIP's own handler prints, and hides the signal from Python.
    interrupted = run_in_thread(scip.optimizeNogil, scip.interruptSolve)

    status = scip.getStatus()
    point = None
    if scip.getNSols():
        best = scip.getBestSol()
        point = np.array([scip.getSolVal(best, column) for column in columns])
    bound = scip.getDualbound()
    stop = "interrupted" if interrupted else _STOPS.get(status, "error")
    return Answer(stop, status, point, -math.inf if scip.isInfinity(abs(bound)) else bound)


def _side(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _add_start(scip: Any, columns: list[Any], start: np.ndarray) -> None:
    known = np.flatnonzero(~np.isnan(start))
    solution = scip.createSol() if len(known) == len(start) else scip.createPartialSol()
    for column in known:
        scip.setSolVal(solution, columns[column], start[column])
    scip.addSol(solution)
