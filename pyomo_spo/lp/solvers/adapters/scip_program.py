"""SCIP, as the program ``scip``, for where PySCIPOpt is not installed."""

import math
import re

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.lp.solvers.adapters.executables import lp_folder, run_program
from pyomo_spo.lp.solvers.adapters.scip import settings
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request, read_bound

_STOPS: dict[str, StopReason] = {
    "optimal solution found": "optimal",
    "gap limit reached": "optimal",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "infeasible or unbounded": "unbounded",
    "time limit reached": "time_limit",
    "user interrupt": "interrupted",
}


def solve(executable: str, milp: Milp, request: Request) -> Answer:
    """Minimise with SCIP. Switched rows become SOS1 pairs."""
    with lp_folder(milp) as folder:
        (folder / "options.set").write_text("".join(f"{name} = {value}\n" for name, value in settings(request).items()))
        steps = ["read model.lp", "optimize", "write solution values.sol", "quit"]
        if request.start is not None:
            # In a partial solution, which SCIP completes, a column that is left out is unknown instead of 0.
            lines = [f"x{column} {request.start[column]:.17g}\n" for column in request.started]
            (folder / "start.sol").write_text("one unknown\n" + "".join(lines))
            steps.insert(1, "read start.sol")
        ended = run_program([executable, "-s", "options.set", "-c", " ".join(steps)], folder, request.budget)
        if ended.code or not (folder / "values.sol").exists():
            return ended.failure()
        text = (folder / "values.sol").read_text()

    status = text.partition("\n")[0].removeprefix("solution status:").strip()
    point = None
    if "objective value:" in text:
        point = np.zeros(len(milp.cost))
        for column, value in re.findall(r"^x(\d+)\s+(\S+)", text, re.MULTILINE):
            point[int(column)] = float(value)
    bound = float([-math.inf, *re.findall(r"^Dual Bound\s*: (\S+)", ended.log, re.MULTILINE)][-1])
    stop = ended.stopped or _STOPS.get(status, "error")
    return Answer(stop, status, point, read_bound(bound))
