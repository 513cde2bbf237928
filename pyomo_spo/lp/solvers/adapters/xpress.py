"""FICO Xpress, through the package ``xpress``."""

import math
import threading
from typing import Any

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INFINITE, INTEGRALITY_TOLERANCE
from pyomo_spo.lp.interrupts import run_in_thread
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request, read_bound

_STOP_BY_SOLUTION: dict[str, StopReason] = {"OPTIMAL": "optimal", "INFEASIBLE": "infeasible", "UNBOUNDED": "unbounded"}
_STOP_BY_CAUSE: dict[str, StopReason] = {"MIPGAP": "optimal", "TIMELIMIT": "time_limit"}

NO_CUTOFF: dict[Any, Any] = {"miprelcutoff": 0.0, "mipaddcutoff": -ABSOLUTE_GAP}
"""By default Xpress skips solutions that improve on its incumbent by less than 1e-4 of it, or by less than 1e-5."""


def is_usable() -> bool:
    """Say whether this version of the package has the methods that are called here, which came with 9.8."""
    import xpress

    return hasattr(xpress.problem, "loadMIP")


def solve(milp: Milp, request: Request) -> Answer:
    """Minimise with Xpress, using its own indicator constraints."""
    import xpress

    problem = xpress.problem()
    controls, attributes = problem.controls, problem.attributes
    controls.outputlog = 0
    _build(problem, milp)
    if request.start is not None:
        problem.addMipSol(request.start[request.started], request.started)
    controls.threads = 1
    controls.miprelstop = request.gap
    controls.mipabsstop = ABSOLUTE_GAP
    problem.setControl(NO_CUTOFF)
    controls.miptol = INTEGRALITY_TOLERANCE
    controls.timelimit = min(request.budget.left, INFINITE)
    cancelled = threading.Event()
    problem.addCheckTimeCallback(lambda running, _: running.interrupt() if cancelled.is_set() else None)
    interrupted = run_in_thread(problem.optimize, cancelled.set, resets_ctrl_c=True)

    found, cause = xpress.SolStatus(attributes.solstatus).name, xpress.StopType(attributes.stopstatus).name
    stop = "interrupted" if interrupted else _STOP_BY_SOLUTION.get(found) or _STOP_BY_CAUSE.get(cause, "error")
    point = np.array(problem.getSolution()) if found in ("OPTIMAL", "FEASIBLE") else None
    if milp.integer.any():
        # Until the search begins, the attribute holds a default of zero, which is no bound.
        begun = attributes.mipstatus not in (xpress.MIPStatus.NOT_LOADED, xpress.MIPStatus.LP_NOT_OPTIMAL)
        bound = attributes.bestbound if begun else -math.inf
    else:
        bound = attributes.objval if stop == "optimal" else -math.inf
    return Answer(stop, f"{found} ({cause})", point, read_bound(bound))


def _build(problem: Any, milp: Milp) -> None:
    rows, senses, sides = milp.rows.followed_by(milp.switched).one_sided()
    columns, integers = rows.coefficients.tocsc(), np.flatnonzero(milp.integer)
    problem.loadMIP(
        rowtype=senses.tolist(),
        rhs=sides,
        objcoef=milp.cost,
        start=columns.indptr,
        rowind=columns.indices,
        rowcoef=columns.data,
        lb=milp.lower,
        ub=milp.upper,
        coltype=milp.column_types()[integers].tolist(),
        entind=integers,
    )
    # The column -1 stands for the objective's constant, negated.
    problem.chgObj([-1], [-milp.offset])
    if count := len(milp.switches):
        first = int(np.isfinite(milp.rows.upper).sum())
        problem.setIndicators(first + np.arange(count), milp.switches, [1] * count)
