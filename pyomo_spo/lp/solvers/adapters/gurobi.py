"""Gurobi, through gurobipy."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INTEGRALITY_TOLERANCE
from pyomo_spo.lp.interrupts import run_in_thread
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request, read_bound

_STOPS: dict[str, StopReason] = {
    "OPTIMAL": "optimal",
    "INFEASIBLE": "infeasible",
    "UNBOUNDED": "unbounded",
    "INF_OR_UNBD": "unbounded",
    "TIME_LIMIT": "time_limit",
    "INTERRUPTED": "interrupted",
}
_SENSES = {"E": "=", "L": "<", "G": ">"}
_ERROR_TEXTS = {
    "SIZE_LIMIT_EXCEEDED": "The model is too large for this size-limited license. Use 'highs' or 'scip'.",
}


def solve(milp: Milp, request: Request) -> Answer:
    """Minimise with Gurobi, using its own indicator constraints."""
    import gurobipy

    cancelled = threading.Event()

    def poll(model: Any, where: int) -> None:
        if cancelled.is_set():
            model.terminate()

    def work() -> None:
        # A private environment prints no licence banner and leaves the user's default one alone.
        with gurobipy.Env(params={"OutputFlag": 0}) as environment, gurobipy.Model(env=environment) as model:
            columns = _build(model, milp)
            if request.start is not None:
                columns.Start = np.where(np.isnan(request.start), gurobipy.GRB.UNDEFINED, request.start)
            model.Params.Threads = 1
            model.Params.MIPGap = request.gap
            model.Params.MIPGapAbs = ABSOLUTE_GAP
            model.Params.IntFeasTol = INTEGRALITY_TOLERANCE
            model.Params.TimeLimit = request.budget.left
            model.optimize(poll)
            answers.append(_answer(model, columns))

    answers: list[Answer] = []
    try:
        interrupted = run_in_thread(work, cancelled.set)
    except gurobipy.GurobiError as error:
        # Off the main thread, gurobipy can give the error's code without its text.
        code = _name_of(error.errno, gurobipy.GRB.Error)
        return Answer("error", f"Gurobi error {code}. {error.message or _ERROR_TEXTS.get(code, '')}".strip())
    return replace(answers[0], stop="interrupted") if interrupted else answers[0]


def _name_of(code: int, constants: Any) -> str:
    return next((name for name in dir(constants) if getattr(constants, name) == code), str(code))


def _answer(model: Any, columns: Any) -> Answer:
    from gurobipy import GRB

    status = _name_of(model.Status, GRB.Status)
    stop = _STOPS.get(status, "error")
    point = np.array(columns.X) if model.SolCount else None
    linear_bound = model.ObjVal if stop == "optimal" else -math.inf
    bound = getattr(model, "ObjBound", -math.inf) if model.IsMIP else linear_bound
    return Answer(stop, status, point, read_bound(bound))


def _build(model: Any, milp: Milp) -> Any:
    """Fill a Gurobi model, and return its variables."""
    import gurobipy

    kinds = milp.column_types()
    columns = model.addMVar(len(kinds), lb=milp.lower, ub=milp.upper, obj=milp.cost, vtype=kinds)
    model.ObjCon = milp.offset
    rows, senses, sides = milp.rows.one_sided()
    if len(sides):
        model.addMConstr(rows.coefficients, columns, np.array([_SENSES[sense] for sense in senses]), sides)
    variables = columns.tolist()
    for row, switch in enumerate(milp.switches):
        where, values = milp.switched.terms(row)
        body = gurobipy.LinExpr(values, [variables[column] for column in where])
        model.addGenConstrIndicator(variables[switch], True, body, "<", milp.switched.upper[row])
    return columns
