"""What training returns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyomo_spo.weights.predictor import Predictor

# Sums of the same regrets in another order differ by less than this share.
_ROUNDING_GAP = 1e-9
_MEANING = {
    "optimal": "no linear predictor does better",
    "optimal_within_margin": "proved only among predictors in the box that separate decisions by the margin",
    "time_limit": "the best found in the time",
    "interrupted": "the best found before the interruption",
    "solver_error": "the best found before the solver failed",
    "approximate": "a baseline, with no proof",
    "infeasible": "no predictor in the box meets the constraints with the margin",
    "no_solution": "the solver stopped before it found a solution",
}


def relative_gap(value: float, bound: float) -> float:
    """``|value − bound| / |value|``, and 0 where the two are equal."""
    if value == bound:
        return 0.0
    return abs(value - bound) / abs(value) if value else math.inf


def closes(value: float, bound: float, gap: float) -> bool:
    """Whether ``bound`` is within the relative ``gap`` of ``value``, or within rounding of it."""
    return relative_gap(value, bound) <= max(gap, _ROUNDING_GAP)


def _report(status: str, message: str, figures: Mapping[str, float | None], gap: float | None) -> list[str]:
    lines = [f"{'status':<18}{status} ({_MEANING[status]})"]
    lines += [f"{name:<18}{value:.8g}" for name, value in figures.items() if value is not None]
    lines += [] if gap is None else [f"{'gap':<18}{gap:.2%} (over all linear predictors)"]
    return lines + [f"{'note':<18}{message}"] * bool(message)


class Progress(NamedTuple):
    """The state of training at one moment."""

    seconds: float
    regret: float
    lower_bound: float


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The outcome of ``spo.fit``.

    Attributes
    ----------
    regret : float
        The mean training regret of ``predictor``, recomputed from its predictions, with pessimistic ties.
    lower_bound : float
        No linear predictor has a lower mean regret.
    restricted_bound : float
        The same, among predictors in a big-M model's box that separate decisions by its margin.
    history : tuple of (seconds, regret, lower_bound)
        One entry for each improvement.
    message : str
        What went wrong, if anything did.
    route : str
        How decisions were found: "table" (all listed), "diagram" (dynamic programming) or "oracle" (a solver).
    """

    predictor: Predictor
    regret: float
    lower_bound: float
    restricted_bound: float
    status: str
    seconds: float
    history: tuple[Progress, ...]
    message: str = ""
    route: str = "table"

    @property
    def gap(self) -> float:
        """``(regret − lower_bound) / regret``, and 0 at zero regret."""
        return relative_gap(self.regret, self.lower_bound)

    def __repr__(self) -> str:
        restricted = self.restricted_bound if self.restricted_bound > self.lower_bound else None
        figures = {
            "mean regret": self.regret,
            "lower bound": self.lower_bound,
            "restricted bound": restricted,
        }
        lines = _report(self.status, self.message, figures, self.gap)
        return "\n".join([*lines, f"{'route':<18}{self.route}", f"{'seconds':<18}{self.seconds:.2f}"])


@dataclass(frozen=True, eq=False)
class BlockResult:
    """The predictor of one ``spo`` block, and its recomputed mean regret."""

    predictor: Predictor
    regret: float


@dataclass(frozen=True, repr=False, eq=False)
class SolveResult:
    """The outcome of ``spo.solve``.

    Attributes
    ----------
    objective : float or None
        The active objective at the loaded values; None without a solution.
    lower_bound : float
        A bound on it that holds for every predictor. Where the objective is maximised, it bounds from above.
    restricted_bound : float
        The same, among predictors in the box that separate decisions by the margin.
    blocks : dict
        By the Pyomo name of each ``spo`` block.
    """

    objective: float | None
    lower_bound: float
    restricted_bound: float
    status: str
    seconds: float
    blocks: dict[str, BlockResult]
    message: str = ""

    @property
    def gap(self) -> float:
        """The distance from ``objective`` to ``lower_bound``, as a share of the first."""
        return math.inf if self.objective is None else relative_gap(self.objective, self.lower_bound)

    def __repr__(self) -> str:
        figures = {
            "objective": self.objective,
            "bound": self.lower_bound,
            "restricted bound": self.restricted_bound,
        }
        lines = _report(self.status, self.message, figures, None if self.objective is None else self.gap)
        lines += [f"{'mean regret':<18}{block.regret:.8g} in {name}" for name, block in self.blocks.items()]
        return "\n".join([*lines, f"{'seconds':<18}{self.seconds:.2f}"])
