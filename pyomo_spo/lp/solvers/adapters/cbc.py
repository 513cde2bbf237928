"""CBC, as the program ``cbc``."""

import math
import re
from pathlib import Path

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP
from pyomo_spo.lp.solvers.adapters.executables import lp_folder, run_program
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer, Request, bound_from_gap

_STOPS: dict[str, StopReason] = {
    "Optimal": "optimal",
    "Infeasible": "infeasible",
    "Integer infeasible": "infeasible",
    "Unbounded": "unbounded",
    "Stopped on time": "time_limit",
}
# CBC prints bounds with three decimals in its summary, six digits for the root and eight in the search.
_SUMMARY_PRECISION = 1e-3
_ROOT_PRECISION = 1e-5
_LOG_PRECISION = 1e-7
# What CBC prints in place of a number that it does not have.
_NO_VALUE = 1e49
# CBC refuses a longer time limit.
_MOST_SECONDS = 1e8


def solve(executable: str, milp: Milp, request: Request) -> Answer:
    """Minimise with CBC. Switched rows become SOS1 pairs."""
    with lp_folder(milp) as folder:
        command = [executable, "-import", "model.lp", "-ratioGap", str(request.gap)]
        # By default CBC skips solutions that improve on its incumbent by less than 1e-5.
        command += ["-allowableGap", str(ABSOLUTE_GAP), "-increment", str(ABSOLUTE_GAP)]
        if request.start is not None:
            lines = [f"{column} x{column} {request.start[column]:.17g}\n" for column in request.started]
            (folder / "start.txt").write_text("".join(lines) + f"{len(milp.cost)} one 1\n")
            command += ["-mipstart", "start.txt"]
        command += ["-timeMode", "elapsed", "-seconds", str(min(request.budget.left, _MOST_SECONDS))]
        # The text file has the status; only the binary one has the values in full precision.
        command += ["-solve", "-solution", "status.txt", "-saveSolution", "values.bin"]
        ended = run_program(command, folder, request.budget)
        if ended.code or not (folder / "values.bin").exists():
            return ended.failure()
        status = (folder / "status.txt").read_text().partition("\n")[0].partition(" - objective")[0]
        point = _read_values(folder / "values.bin")[: len(milp.cost)]

    reported = next((stop for words, stop in _STOPS.items() if status.startswith(words)), None)
    stop: StopReason = ended.stopped or reported or "error"
    if status == "Infeasible" and stop == "infeasible" and milp.may_be_unbounded():
        stop = "unbounded"  # CBC uses this word for some unbounded relaxations too.
    if stop == "infeasible" and not request.budget.left:
        # Preprocessing that runs out of time reports infeasibility.
        return Answer("time_limit", "Stopped on time during preprocessing")
    bound = _logged_bound(ended.log)
    if stop == "optimal":
        objective = milp.objective(point)
        on_gap = "gap tolerance" in status or "Exiting as integer gap" in ended.log
        bound = max(bound, bound_from_gap(objective, request.gap)) if on_gap else objective
    return Answer(stop, status, None if "no integer solution" in status else point, bound)


def _read_values(path: Path) -> np.ndarray:
    """Read the column values, which follow two counts, the objective and two numbers for each row."""
    rows, columns = np.fromfile(path, dtype=np.intc, count=2)
    numbers = np.fromfile(path, dtype=float, offset=2 * np.dtype(np.intc).itemsize)
    return numbers[1 + 2 * rows :][:columns]


def _logged_bound(log: str) -> float:
    if not re.search(r"^Enumerated nodes:\s+[1-9]", log, re.MULTILINE):
        # Stopped at the root, CBC reports the value of an LP that it may not have finished.
        root = re.search(r"^Continuous objective value is (\S+)", log, re.MULTILINE)
        return float(root[1]) - _ROOT_PRECISION * abs(float(root[1])) if root else -math.inf
    summary = re.search(r"^Lower bound:\s+(\S+)", log, re.MULTILINE)
    if summary is None or abs(float(summary[1])) > _NO_VALUE:
        return -math.inf
    rough = float(summary[1])
    # Heuristics log searches of their own, so the finer figure counts only if the summary confirms it.
    for text in re.findall(r"Partial search.*best possible (\S+)\)", log)[-1:]:
        if abs(float(text) - rough) <= _SUMMARY_PRECISION:
            return float(text) - _LOG_PRECISION * abs(float(text))
    return rough - _SUMMARY_PRECISION
