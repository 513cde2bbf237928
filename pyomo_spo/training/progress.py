"""The record of a training run, and its display."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget, is_watched, now
from pyomo_spo.training.result import Progress, relative_gap

# A better bound is recorded once it has closed this share of the regret.
_BOUND_STEP = 1e-3
# The log prints at most one line in this many seconds.
_LOG_SECONDS = 1.0


_is_silenced = ContextVar("progress is silenced", default=False)


def _display(show: bool | str | None) -> str | None:
    """What the option ``progress`` asks for: "bar", "log" or nothing."""
    if isinstance(show, str) and show == "log":
        return "log"
    if show is None:
        return "bar" if is_watched() and not _is_silenced.get() else None
    return "bar" if options.flag("progress", show) else None


@contextmanager
def silenced() -> Iterator[None]:
    """Within the block, no call shows progress unless it is asked to."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


@contextmanager
def counting(title: str, total: int, show: bool | str | None) -> Iterator[Callable[[str], None]]:
    """Show progress through at most ``total`` steps. It gives the function to call with each step that is done."""
    begun, display = now(), _display(show)
    if display != "bar":
        yield lambda step: print(f"{now() - begun:7.1f} s  {title}: {step}", flush=True) if display else None
        return
    from tqdm import tqdm

    with tqdm(desc=title, total=total, leave=False, bar_format="{desc} |{bar}| {n}/{total}, {elapsed}") as bar:
        yield lambda step: bar.update()


class Recorder:
    """Keeps ``history``, and shows it as a bar or as a "log". By default a terminal or notebook gets the bar."""

    def __init__(self, budget: Budget, show: bool | str | None) -> None:
        self.budget = budget
        self.history: list[Progress] = []
        self.bar, self.logs, self._logged = None, _display(show) == "log", (-math.inf, "")
        if _display(show) == "bar":
            from tqdm import tqdm

            total = budget.limit if math.isfinite(budget.limit) else None
            layout = "{desc} |{bar}| {n:.0f}/{total:.0f} s" if total else "{desc} {n:.0f} s"
            self.bar = tqdm(total=total, bar_format=layout, leave=False, miniters=0)

    def note(self, regret: float, bound: float) -> None:
        """Record the present state, if it is news."""
        if regret == math.inf:
            return
        last = self.history[-1] if self.history else Progress(0.0, math.inf, 0.0)
        regret = min(regret, last.regret)
        bound = min(max(bound, last.lower_bound), regret)
        if regret < last.regret or bound > last.lower_bound + _BOUND_STEP * regret:
            self.history.append(Progress(self.budget.elapsed, regret, bound))
        if self.bar is None and not self.logs:
            return
        text = f"regret {regret:.6g}, bound {bound:.6g}, gap {relative_gap(regret, bound):.1%}"
        if self.budget.elapsed > self._logged[0] + _LOG_SECONDS and text != self._logged[1]:
            self.say(text)
        if self.bar is not None:
            self.bar.set_description_str(text, refresh=not self.bar.desc)
            self.bar.update(min(self.budget.elapsed, self.budget.limit) - self.bar.n)

    def say(self, text: str) -> None:
        """Print a line of the log, if there is one."""
        self._logged = self.budget.elapsed, text
        if self.logs:
            print(f"{self.budget.elapsed:7.1f} s  {text}", flush=True)

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def ending_in(self, regret: float, bound: float, seconds: float) -> tuple[Progress, ...]:
        """The history, closed by the recomputed figures; no earlier entry claims more than they do."""
        earlier = [Progress(at, max(r, regret), min(b, bound)) for at, r, b in self.history]
        return (*earlier, Progress(seconds, regret, bound))
