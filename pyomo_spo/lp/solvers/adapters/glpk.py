"""GLPK, as the program ``glpsol``."""

import math
import re

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.lp.solvers.adapters.executables import lp_folder, run_program
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request

_STOP_BY_LOG_LINE: dict[str, StopReason] = {
    "INTEGER OPTIMAL SOLUTION FOUND": "optimal",
    "RELATIVE MIP GAP TOLERANCE REACHED": "optimal",
    "TIME LIMIT EXCEEDED": "time_limit",
    "HAS NO PRIMAL FEASIBLE SOLUTION": "infeasible",
    "HAS NO INTEGER FEASIBLE SOLUTION": "infeasible",
    "HAS NO FEASIBLE SOLUTION": "infeasible",
    "HAS NO DUAL FEASIBLE SOLUTION": "unbounded",
    "HAS UNBOUNDED": "unbounded",
}
# The primal simplex also says this where it has perturbed a feasible LP. The dual simplex is then asked as well.
_DOUBTFUL = "LP HAS NO PRIMAL FEASIBLE SOLUTION"
# The log prints the bound with ten digits.
_LOG_PRECISION = 1e-9
# glpsol counts milliseconds in a 32-bit integer.
_MOST_SECONDS = 2_000_000


def solve(executable: str, milp: Milp, request: Request) -> Answer:
    """Minimise with GLPK, which takes no start and counts time in whole seconds."""
    answer = _solve(executable, milp, request)
    if answer.message == _DOUBTFUL and request.budget.left:
        again = _solve(executable, milp, request, "--nointopt", "--dual")
        return answer if again.point is None and again.stop != "interrupted" else again
    return answer


def _solve(executable: str, milp: Milp, request: Request, *options: str) -> Answer:
    with lp_folder(milp) as folder:
        seconds = max(1, round(min(request.budget.left, _MOST_SECONDS)))
        command = [executable, "--lp", "model.lp", "--mipgap", str(request.gap), "--tmlim", str(seconds)]
        ended = run_program([*command, *options, "--write", "values.txt"], folder, request.budget)
        if ended.code or not (folder / "values.txt").exists():
            return ended.failure()
        records = [line.split() for line in (folder / "values.txt").read_text().splitlines()]

    words = next((words for words in _STOP_BY_LOG_LINE if words in ended.log), None)
    if words is None:
        return ended.failure()
    # The record "s mip rows columns status objective" has the status o for optimal and f for feasible.
    status = next(record[4] for record in records if record[:1] == ["s"])
    point = None
    if status in "of":
        point = np.array([float(record[2]) for record in records if record[:1] == ["j"]])[: len(milp.cost)]
    bound = milp.objective(point) if point is not None and status == "o" else _logged_bound(ended.log)
    stop = "interrupted" if ended.stopped == "interrupted" else _STOP_BY_LOG_LINE[words]
    message = next(line for line in ended.log.splitlines() if words in line)
    return Answer(stop, message, point, bound)


def _logged_bound(log: str) -> float:
    bounds = re.findall(r"^\+.* >= +(-?\d\S*)", log, re.MULTILINE)
    return float(bounds[-1]) - _LOG_PRECISION * abs(float(bounds[-1])) if bounds else -math.inf
