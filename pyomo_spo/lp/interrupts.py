"""Running a solver library so that Ctrl-C reaches Python, and the solver is asked to stop."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from pyomo_spo.core.budget import now

STOPPING_SECONDS = 2.0
"""How long a solver that was told to stop may take to hand over its incumbent."""
POLL_SECONDS = 0.05
"""Waits are short, because an endless one cannot be interrupted on every platform."""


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
            wait([finished], POLL_SECONDS)
            if resets_ctrl_c and handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, handler)
    except BaseException as error:
        interrupted = True
        give_up = now() + STOPPING_SECONDS
        while not finished.done() and now() < give_up:
            cancel()  # Repeatedly, because a solver forgets a request that arrives before it starts.
            wait([finished], POLL_SECONDS)
        if not (finished.done() and isinstance(error, KeyboardInterrupt)):
            raise
    thread.join()
    finished.result()
    return interrupted
