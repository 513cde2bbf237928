"""What the solvers that are executables share: the model as a file in the LP format, and running the process."""

import contextlib
import math
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from pyomo_spo.core.budget import Budget, now
from pyomo_spo.lp.interrupts import POLL_SECONDS, STOPPING_SECONDS
from pyomo_spo.lp.solvers.milp import Milp
from pyomo_spo.lp.solvers.outcome import Answer


@contextlib.contextmanager
def lp_folder(milp: Milp) -> Iterator[Path]:
    """Yield a temporary folder that holds the problem as ``model.lp``, with these columns in this order.

    - ``x0``, ``x1``, ...: the model's columns.
    - ``one``: an integer fixed at 1. It carries the objective's constant into the solver's gap, and makes
      every problem a MILP, so that there is one kind of output to read.
    - ``s0``, ``on0``, ``s1``, ...: for each switched row an SOS1 pair, of its slack and a continuous column
      that is at least its binary. CBC aborts when a set holds a column that it has branched up.
    """
    with tempfile.TemporaryDirectory(prefix="pyomo_spo_") as folder:
        with Path(folder, "model.lp").open("w", encoding="ascii") as file:
            file.writelines(_lines(milp))
        yield Path(folder)


def _terms(columns: Iterable[int], values: Iterable[float]) -> str:
    return "".join([f"{value:+.17g} x{column}\n" for column, value in zip(columns, values, strict=True)])


def _lines(milp: Milp) -> Iterator[str]:
    # Readers number the columns as they meet them, so the objective lists all of them.
    yield f"minimize\nobjective:\n{_terms(range(len(milp.cost)), milp.cost)}{milp.offset:+.17g} one\n"
    yield from (f"+0 s{row} +0 on{row}\n" for row in range(len(milp.switches)))

    yield "subject to\nconstant: +1 one = 1\n"
    for row, (lower, upper) in enumerate(zip(milp.rows.lower, milp.rows.upper, strict=True)):
        body = _terms(*milp.rows.terms(row))
        sides = [("e", "=", upper)] if lower == upper else [("l", ">=", lower), ("u", "<=", upper)]
        for label, sense, side in sides:
            if math.isfinite(side):
                yield f"r{label}{row}:\n{body}{sense} {side:.17g}\n"
    for row, (upper, switch) in enumerate(zip(milp.switched.upper, milp.switches, strict=True)):
        yield f"copy{row}: +1 on{row} -1 x{switch} >= 0\n"
        yield f"switched{row}:\n{_terms(*milp.switched.terms(row))}-1 s{row}\n<= {upper:.17g}\n"

    yield "bounds\n1 <= one <= 1\n"
    for column, (lower, upper) in enumerate(zip(milp.lower, milp.upper, strict=True)):
        yield f"{lower:+.17g} <= x{column} <= {upper:+.17g}\n"
    yield "general\none\n"
    yield from (f"x{column}\n" for column in np.flatnonzero(milp.integer))
    if len(milp.switches):
        yield "sos\n"
        yield from (f"pair{row}: S1:: on{row}:1 s{row}:2\n" for row in range(len(milp.switches)))
    yield "end\n"


@dataclass(frozen=True)
class Exit:
    """How a solver program ended: its log, its exit code, and why it was stopped, if it was."""

    log: str
    code: int
    stopped: Literal["time_limit", "interrupted"] | None

    def failure(self) -> Answer:
        """Return an answer without a solution, whose message is the exit code and the end of the log."""
        tail = " ".join(self.log.strip().splitlines()[-3:])
        return Answer(self.stopped or "error", f"Exit code {self.code}. {tail}")


def run_program(command: Sequence[str], folder: Path, budget: Budget) -> Exit:
    """Run a solver program in `folder`, and stop it on Ctrl-C or when it overruns the budget."""
    log = folder / "solver.log"
    stopped: Literal["time_limit", "interrupted"] | None = None
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            try:
                if not _ends_within(process, budget.left + STOPPING_SECONDS):
                    stopped = "time_limit"
            except KeyboardInterrupt:
                stopped = "interrupted"
            if stopped and os.name == "posix":
                process.send_signal(signal.SIGINT)
                _ends_within(process, STOPPING_SECONDS)
        finally:
            process.kill()
            process.wait()
    return Exit(log.read_text(errors="replace"), process.returncode, stopped)


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    started = now()
    while now() - started < seconds:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(POLL_SECONDS)
            return True
    return False
