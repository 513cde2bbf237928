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

from pyomo_spo.solvers.matrix import Matrix
from pyomo_spo.solvers.outcome import Answer, Request, Stop, bound_from_gap

_STOPS: dict[str, Stop] = {
    "optimal": "optimal",
    "globallyOptimal": "optimal",
    "locallyOptimal": "optimal",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "infeasibleOrUnbounded": "unbounded",
    "maxTimeLimit": "time_limit",
    "userInterrupt": "interrupted",
}
# The generic interface has no option for the gap, so each solver's own name for it is needed.
_GAP_OPTIONS = {"scip": "limits/gap", "gurobi": "MIPGap", "cplex": "mipgap", "xpress": "miprelstop"}
# The default of HiGHS, Gurobi, CPLEX and Xpress, assumed where the gap cannot be set.
_USUAL_GAP = 1e-4
# Figures that Pyomo parses from a log agree with the solution's to about this.
_PRINTED_PRECISION = 1e-6
# Solvers write infinity as a number of at least this size.
_INFINITE = 1e20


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


def solve(name: str, matrix: Matrix, request: Request) -> Answer:
    """Minimise a flat copy of the problem, so that nothing a solver loads reaches the user's model."""
    model = _flat_model(matrix)
    with _silence(), TempfileManager.push():
        solver = pyo.SolverFactory(name)
        if name in _GAP_OPTIONS:
            solver.options[_GAP_OPTIONS[name]] = request.gap
        options: dict[str, Any] = {"load_solutions": False}
        if request.start is not None and getattr(solver, "warm_start_capable", bool)():
            options["warmstart"] = True
            for column in np.flatnonzero(~np.isnan(request.start)).tolist():
                model.x[column].set_value(float(request.start[column]), skip_validation=True)
        if hasattr(solver, "set_instance"):
            solver.set_instance(model)
        if math.isfinite(request.deadline):
            options["timelimit"] = max(1, round(request.seconds_left()))
            if name == "gurobi":
                solver.options["TimeLimit"] = options["timelimit"]
        results = solver.solve(model, **options)
        point = _point(model, matrix, results)

    condition = str(results.solver.termination_condition)
    stop = _STOPS.get(condition, "error")
    try:
        bound = float(results.problem.lower_bound)
    except (AttributeError, TypeError, ValueError):
        bound = -math.inf
    bound = bound if abs(bound) < _INFINITE else -math.inf
    if stop == "optimal" and point is not None:
        objective = matrix.objective(point)
        if not matrix.integer.any():
            bound = objective
        elif math.isinf(bound) or math.isclose(bound, objective, rel_tol=_PRINTED_PRECISION):
            # Some interfaces report no bound here, and some repeat the objective after a stop on the gap.
            bound = bound_from_gap(objective, request.gap if name in _GAP_OPTIONS else _USUAL_GAP)
    return Answer(stop, condition, point, bound)


def _flat_model(matrix: Matrix) -> pyo.ConcreteModel:
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(len(matrix.cost)))
    columns = list(model.x.values())
    for column, variable in enumerate(columns):
        variable.domain = pyo.Integers if matrix.integer[column] else pyo.Reals
        variable.bounds = float(matrix.lower[column]), float(matrix.upper[column])

    def linear(where: list[int], values: list[float]) -> LinearExpression:
        pairs = zip(values, [columns[column] for column in where], strict=True)
        return LinearExpression([MonomialTermExpression(pair) for pair in pairs])

    model.objective = pyo.Objective(expr=linear(list(model.x), matrix.cost.tolist()) + matrix.offset)
    model.rows = pyo.ConstraintList()
    for row, (lower, upper) in enumerate(zip(matrix.rows.lower.tolist(), matrix.rows.upper.tolist(), strict=True)):
        body = linear(*matrix.rows.terms(row))
        model.rows.add(body == upper if lower == upper else (lower, body, upper))
    return model


def _point(model: pyo.ConcreteModel, matrix: Matrix, results: Any) -> np.ndarray | None:
    if not len(results.solution):
        return None
    try:
        model.solutions.load_from(results)
    except ValueError:  # Pyomo's way of saying that the status allows no solution.
        return None
    point = np.array([variable.value for variable in model.x.values()], dtype=float)
    # Writers leave out columns that appear nowhere, and any value within the bounds suits those.
    return np.where(np.isnan(point), matrix.snap(np.zeros(len(point))), point)
