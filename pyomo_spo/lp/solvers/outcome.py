"""The types and tolerances that all solvers share: an adapter's `Request` and `Answer`, and the final `Outcome`."""

import math
import time
from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import StopReason
from pyomo_spo.lp.solvers.matrix import FEASIBILITY

# A binary that is off by this much weakens a big-M row by M times as much, which must stay far below the
# margin between decisions.
INTEGRALITY_TOLERANCE = 1e-6
# Only the relative gap should end a search; this keeps an optimum of zero provable.
ABSOLUTE_GAP = 1e-10


@dataclass(frozen=True)
class Outcome:
    """Why a solve stopped, with its best objective and its bound.

    Attributes
    ----------
    stop : str
        ``"optimal"`` means that the requested gap was reached.
    objective : float or None
        That of the values loaded into the model. None if there is no solution, and nothing was loaded.
    bound : float
        No solution is better than this, in the model's own sense. Infinite if the solver gave none.
    message : str
        The solver's own words.
    """

    stop: StopReason
    objective: float | None
    bound: float
    message: str


@dataclass(frozen=True)
class Request:
    """The options that an adapter passes on.

    Attributes
    ----------
    deadline : float
        On the clock of `time.monotonic`.
    gap : float
        Relative to the objective, with its constant.
    start : ndarray of shape (columns,) or None
        NaN where a column has no starting value.
    """

    deadline: float
    gap: float
    start: np.ndarray | None = None

    def seconds_left(self) -> float:
        """Return the time until the deadline, never negative."""
        return max(self.deadline - time.monotonic(), 0.0)

    def is_closed(self, objective: float, bound: float) -> bool:
        """Say whether `bound` is within the gap of `objective`, up to a solver's tolerance."""
        return objective - bound <= self.gap * abs(objective) + FEASIBILITY * max(abs(objective), 1.0)


@dataclass(frozen=True)
class Answer:
    """An adapter's report on a minimisation, not yet verified.

    Attributes
    ----------
    stop : str
        ``"unbounded"`` also stands for "unbounded or infeasible".
    message : str
    point : ndarray of shape (columns,) or None
    bound : float
    """

    stop: StopReason
    message: str
    point: np.ndarray | None = None
    bound: float = -math.inf


def bound_from_gap(objective: float, gap: float) -> float:
    """Return a lower bound that holds whether the solver divided its gap by the objective or by the bound."""
    if gap >= 1:
        return -math.inf
    return objective - gap * abs(objective) / (1 - gap) - ABSOLUTE_GAP
