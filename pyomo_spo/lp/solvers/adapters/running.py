"""Running a solver so that Ctrl-C reaches Python, and the solver is asked to stop."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pyomo_spo.lp.solvers.outcome import Answer

# How long a solver that was told to stop may take to hand over its incumbent.
_GRACE_SECONDS = 2.0
# Short waits, because an endless one cannot be interrupted on every platform.
_POLL_SECONDS = 0.05


def run_in_thread(work: Callable[[], object], cancel: Callable[[], object], *, resets_ctrl_c: bool = False) -> bool:
    """Run a solver library on a thread of its own, and say whether Ctrl-C stopped it.

    With `resets_ctrl_c`, the library removes Python's handler as it starts, so that Ctrl-C would kill the process.
    The handler is then put back.

    Raises
    ------
    KeyboardInterrupt
        If the solver does not stop in time. Its thread then ends at the solver's next check.
    """
    finished: Future[object] = Future()

    def target() -> None:
        try:
            finished.set_result(work())
        except BaseException as error:
            finished.set_exception(error)

    # Not a daemon: native code that is still running when the interpreter shuts down can crash it.
    thread = threading.Thread(target=target, name="pyomo_spo solver")
    interrupted, handler = False, signal.getsignal(signal.SIGINT)
    try:
        thread.start()
        while not finished.done():
            wait([finished], _POLL_SECONDS)
            if resets_ctrl_c and handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, handler)
    except BaseException as error:
        interrupted = True
        give_up = time.monotonic() + _GRACE_SECONDS
        while not finished.done() and time.monotonic() < give_up:
            cancel()  # Repeatedly, because a solver forgets a request that arrives before it starts.
            wait([finished], _POLL_SECONDS)
        if not (finished.done() and isinstance(error, KeyboardInterrupt)):
            raise
    thread.join()
    finished.result()
    return interrupted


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


def run_program(command: Sequence[str], folder: Path, deadline: float) -> Exit:
    """Run a solver program in `folder`, and stop it on Ctrl-C or when it overruns the deadline."""
    log = folder / "solver.log"
    stopped: Literal["time_limit", "interrupted"] | None = None
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            try:
                if not _ends_by(process, deadline + _GRACE_SECONDS):
                    stopped = "time_limit"
            except KeyboardInterrupt:
                stopped = "interrupted"
            if stopped and os.name == "posix":
                process.send_signal(signal.SIGINT)
                _ends_by(process, time.monotonic() + _GRACE_SECONDS)
        finally:
            process.kill()
            process.wait()
    return Exit(log.read_text(errors="replace"), process.returncode, stopped)


def _ends_by(process: subprocess.Popen[bytes], deadline: float) -> bool:
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return True
    return False
