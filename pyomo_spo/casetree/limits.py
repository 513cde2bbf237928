"""Limits on the size of a derivation: its cases, and its arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

from pyomo_spo.core.budget import enforced
from pyomo_spo.core.errors import TooLargeError

MAX_CASES = 2000
"""The default limit on the cases of one independent part."""

WORK_PER_CASE = 20_000
"""Work allowed for each allowed case. A unit is about one multiplication of small integers."""

REMEDY = "Raise `max_cases=` on `spo.Problem`, or else use `spo.fit`."


class OutOfWork(TooLargeError):
    """One attempt used up its work. Another method may still succeed."""


@dataclass
class WorkLimit:
    """The work that is left. It is counted, not timed, so a program is accepted or refused alike on every machine."""

    work: float
    max_cases: int = MAX_CASES
    parent: WorkLimit | None = None

    @classmethod
    def for_cases(cls, max_cases: int = MAX_CASES) -> WorkLimit:
        # A low limit on cases must not refuse a program that has few cases but takes work to prove it.
        return cls(WORK_PER_CASE * max(max_cases, MAX_CASES), max_cases)

    def share(self, fraction: float) -> WorkLimit:
        """A limit of ``fraction`` of the work that is left. What it spends is charged to this one too."""
        return WorkLimit(self.work * fraction, self.max_cases, self)

    def spend(self, work: float) -> None:
        """Raise OutOfWork if there is too little, and OutOfTime if the enforced budget is up."""
        enforced().check()
        if work > self.work:
            raise OutOfWork(f"The symbolic argmin takes more work than max_cases={self.max_cases} allows. {REMEDY}")
        work_limit: WorkLimit | None = self
        while work_limit is not None:
            work_limit.work -= work
            work_limit = work_limit.parent

    def check_cases(self, cases: int) -> None:
        """Raise TooLargeError if a part that has at least this many ``cases`` is over the limit."""
        if cases > self.max_cases:
            raise TooLargeError(
                f"The symbolic argmin has more than max_cases={self.max_cases} cases in one independent part. {REMEDY}"
            )


def integer_work(number: int) -> float:
    """The work of one arithmetic operation on integers as long as ``number``."""
    words = number.bit_length() / 100
    return 1 + words + words * words / 4
