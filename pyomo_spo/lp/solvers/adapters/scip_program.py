"""SCIP, as the program ``scip``, for where PySCIPOpt is not installed."""

import math
import re

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.lp.solvers.adapters.lp_file import lp_folder
from pyomo_spo.lp.solvers.adapters.running import run_program
from pyomo_spo.lp.solvers.adapters.scip import settings
from pyomo_spo.lp.solvers.matrix import INFINITE, Matrix
from pyomo_spo.lp.solvers.outcome import Answer, Request

_STOPS: dict[str, StopReason] = {
    "optimal solution found": "optimal",
    "gap limit reached": "optimal",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "infeasible or unbounded": "unbounded",
    "time limit reached": "time_limit",
    "user interrupt": "interrupted",
}


def solve(executable: str, matrix: Matrix, request: Request) -> Answer:
    """Minimise with SCIP. Switched rows become SOS1 pairs."""
    with lp_folder(matrix) as folder:
        (folder / "options.set").write_text("".join(f"{name} = {value}\n" for name, value in settings(request).items()))
        steps = ["read model.lp", "optimize", "write solution values.sol", "quit"]
        if request.start is not None:
            # In a partial solution, which SCIP completes, a column that is not listed is unknown instead of 0.
            lines = [f"x{column} {value:.17g}\n" for column, value in enumerate(request.start) if not np.isnan(value)]
            (folder / "start.sol").write_text("one unknown\n" + "".join(lines))
            steps.insert(1, "read start.sol")
        ended = run_program([executable, "-s", "options.set", "-c", " ".join(steps)], folder, request.deadline)
        if ended.code or not (folder / "values.sol").exists():
            return ended.failure()
        text = (folder / "values.sol").read_text()

    status = text.partition("\n")[0].removeprefix("solution status:").strip()
    point = None
    if "objective value:" in text:
        point = np.zeros(len(matrix.cost))
        for column, value in re.findall(r"^x(\d+)\s+(\S+)", text, re.MULTILINE):
            point[int(column)] = float(value)
    bound = float([-math.inf, *re.findall(r"^Dual Bound\s*: (\S+)", ended.log, re.MULTILINE)][-1])
    stop = ended.stopped or _STOPS.get(status, "error")
    return Answer(stop, status, point, bound if abs(bound) < INFINITE else -math.inf)
