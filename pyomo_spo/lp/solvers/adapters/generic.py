"""Any other solver, through what `pyomo.environ.SolverFactory` offers for all of them."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.common.tee import capture_output
from pyomo.common.tempfiles import TempfileManager
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from pyomo_spo.core.budget import StopReason, now
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INFINITE
from pyomo_spo.lp.solvers.adapters.xpress import NO_CUTOFF
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request, bound_from_gap

_STOPS: dict[str, StopReason] = {
    "optimal": "optimal",
    "globallyOptimal": "optimal",
    "locallyOptimal": "optimal",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "infeasibleOrUnbounded": "unbounded",
    "maxTimeLimit": "time_limit",
    "userInterrupt": "interrupted",
}
# What interfaces say when a solver stops on a limit that they have no word for.
_UNDECIDED = ("feasible", "intermediateNonInteger", "noSolution", "other", "unknown")
# A solver that has used this share of its time has stopped on time.
_ALMOST = 0.9
# The generic interface has no option for the gap, and the direct ones ignore its time limit. By each family's own
# names: the relative gap, the absolute gap, the time limit and the number of threads.
_OPTIONS = {
    "cplex": ("mip_tolerances_mipgap", "mip_tolerances_absmipgap", "timelimit", "threads"),
    "gurobi": ("MIPGap", "MIPGapAbs", "TimeLimit", "Threads"),
    "mosek": ("dparam.mio_tol_rel_gap", "dparam.mio_tol_abs_gap", "dparam.optimizer_max_time", "iparam.num_threads"),
    "scip": ("limits/gap", "limits/absgap", "limits/time", "lp/threads"),
    "xpress": ("miprelstop", "mipabsstop", "timelimit", "threads"),
}


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Drop Pyomo's log messages and whatever is printed, for the duration."""
    with capture_output(), LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        yield


def is_available(name: str) -> bool:
    """Say whether Pyomo knows this solver and can run it."""
    if name not in pyo.SolverFactory:
        return False
    # A broken installation can fail in any way, and is then as good as absent.
    with _silence(), contextlib.suppress(Exception):
        return bool(pyo.SolverFactory(name).available(exception_flag=False))
    return False


def solve(name: str, milp: Milp, request: Request) -> Answer:
    """Minimise a flat copy of the problem, so that nothing a solver loads reaches the user's model."""
    model = _flat_model(milp)
    with _silence(), TempfileManager.push():
        solver = pyo.SolverFactory(name)
        seconds = max(1, round(request.budget.left)) if math.isfinite(request.budget.limit) else None
        # Half the gap, so that the one requested is closed whatever the solver divides by.
        gap = min(request.gap, 1.0) / 2
        _configure(solver, name, gap, seconds)
        options: dict[str, Any] = {"load_solutions": False, "timelimit": seconds}
        if request.start is not None and getattr(solver, "warm_start_capable", bool)():
            options["warmstart"] = True
            for column in request.started.tolist():
                model.x[column].set_value(float(request.start[column]), skip_validation=True)
        if hasattr(solver, "set_instance"):
            solver.set_instance(model)
        started = now()
        results = solver.solve(model, **{key: value for key, value in options.items() if value is not None})
        point = _point(model, milp, results)

    condition = str(results.solver.termination_condition)
    stop, bound = _STOPS.get(condition, "error"), _reported_bound(results)
    if condition in _UNDECIDED and seconds is not None and now() - started >= _ALMOST * seconds:
        return Answer("time_limit", condition, point, bound)
    if point is None or not (stop == "optimal" or condition in _UNDECIDED):
        return Answer(stop, condition, point, bound)
    objective = milp.objective(point)
    if stop == "optimal" and not milp.integer.any():
        bound = objective
    elif stop == "optimal" and math.isinf(bound) and _family(name) in _OPTIONS:
        bound = bound_from_gap(objective, gap)
    # Interfaces have many words for a stop on the gap, and say "optimal" at gaps of their own. The bound decides.
    if request.is_closed(objective, bound):
        return Answer("optimal", condition, point, bound)
    proof = "no bound" if math.isinf(bound) else "a bound that leaves the gap open"
    return Answer("error", f"{name} ended as {condition!r} with {proof}. Raise gap, or use 'highs'.", point, bound)


def _family(name: str) -> str:
    return name.partition("_")[0]


def _configure(solver: Any, name: str, gap: float, seconds: int | None) -> None:
    """Set what has no keyword, through the options that this solver or its interface is known to have."""
    if _family(name) in _OPTIONS:
        values = zip(_OPTIONS[_family(name)], (gap, ABSOLUTE_GAP, seconds, 1), strict=True)
        solver.options.update({option: value for option, value in values if value is not None})
        solver.options.update(NO_CUTOFF if _family(name) == "xpress" else {})
        return
    for option, value in {"rel_gap": gap, "mip_gap": gap, "abs_gap": ABSOLUTE_GAP, "threads": 1}.items():
        if option in getattr(solver, "config", ()):
            solver.config[option] = value


def _reported_bound(results: Any) -> float:
    """Return the bound, from either of the places where interfaces put it."""
    for section, field in ((results.problem, "lower_bound"), (results.solver, "dual_bound")):
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            if abs(bound := float(getattr(section, field))) < INFINITE:
                return bound
    return -math.inf


def _flat_model(milp: Milp) -> pyo.ConcreteModel:
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(len(milp.cost)))
    columns = list(model.x.values())
    for column, variable in enumerate(columns):
        variable.domain = pyo.Integers if milp.integer[column] else pyo.Reals
        variable.bounds = float(milp.lower[column]), float(milp.upper[column])

    def linear(where: list[int], values: list[float]) -> LinearExpression:
        pairs = zip(values, [columns[column] for column in where], strict=True)
        return LinearExpression([MonomialTermExpression(pair) for pair in pairs])

    model.objective = pyo.Objective(expr=linear(list(model.x), milp.cost.tolist()) + milp.offset)
    model.rows = pyo.ConstraintList()
    for row, (lower, upper) in enumerate(zip(milp.rows.lower.tolist(), milp.rows.upper.tolist(), strict=True)):
        body = linear(*milp.rows.terms(row))
        model.rows.add(body == upper if lower == upper else (lower, body, upper))
    return model


def _point(model: pyo.ConcreteModel, milp: Milp, results: Any) -> np.ndarray | None:
    if not len(results.solution):
        return None
    try:
        model.solutions.load_from(results)
    except ValueError:  # Pyomo's way of saying that the status allows no solution.
        return None
    point = np.array([variable.value for variable in model.x.values()], dtype=float)
    # Writers leave out columns that appear nowhere, and any value within the bounds suits those.
    return np.where(np.isnan(point), milp.snap(np.zeros(len(point))), point)
