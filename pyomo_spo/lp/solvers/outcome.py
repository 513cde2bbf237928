"""The types that all solvers share: an adapter's `Request` and `Answer`, and the final `Outcome`."""

import math
from dataclasses import dataclass

import numpy as np

from pyomo_spo.core.budget import Budget, StopReason
from pyomo_spo.core.tolerances import ABSOLUTE_GAP, INFINITE, SOLVER_TOLERANCE


@dataclass(frozen=True)
class Outcome:
    """Why a solve stopped, with its best objective and its bound."""

    stop: StopReason
    """``"optimal"`` means that the requested gap was reached."""
    objective: float | None
    """That of the values loaded into the model. None if there is no solution, and nothing was loaded."""
    bound: float
    """No solution is better than this, in the model's sense. Infinite if the solver gave none."""
    message: str
    """The solver's words."""


@dataclass(frozen=True)
class Request:
    """The options that an adapter passes on."""

    budget: Budget
    gap: float
    """Relative to the objective, with its constant."""
    start: np.ndarray | None = None
    """(columns,) with NaN where a column has no starting value."""

    @property
    def started(self) -> np.ndarray:
        """The columns that have a starting value."""
        return np.zeros(0, dtype=int) if self.start is None else np.flatnonzero(~np.isnan(self.start))

    def is_closed(self, objective: float, bound: float) -> bool:
        """Say whether `bound` is within the gap of `objective`, up to a solver's tolerance."""
        return objective - bound <= self.gap * abs(objective) + SOLVER_TOLERANCE * max(abs(objective), 1.0)


@dataclass(frozen=True)
class Answer:
    """An adapter's report on a minimisation, not yet verified. "unbounded" also means "unbounded or infeasible"."""

    stop: StopReason
    message: str
    point: np.ndarray | None = None
    bound: float = -math.inf


def read_bound(reported: float) -> float:
    """Return the bound that a solver has `reported`. A huge number of either sign means that it has none."""
    return reported if abs(reported) < INFINITE else -math.inf


def bound_from_gap(objective: float, gap: float) -> float:
    """Return a lower bound that holds whether the solver divided its gap by the objective or by the bound."""
    if gap >= 1:
        return -math.inf
    return objective - gap * abs(objective) / (1 - gap) - ABSOLUTE_GAP
