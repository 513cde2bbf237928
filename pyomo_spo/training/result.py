"""What training returns."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pyomo_spo.core.budget import StopReason
from pyomo_spo.core.later import is_pending, maybe_later
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.training.measuring import Candidate

# Sums of the same regrets in another order differ by less than this share.
_ROUNDING_GAP = 1e-9
BOUND_ROUNDING = 1e-7
"""A prover and the recomputation sum different terms, so a true bound may pass the regret by this share."""
_FALSE_BOUND = (
    "The proof gave a bound above the recomputed regret, so it is false and was dropped. The predictor and its regret "
    "stand. Please report this."
)
_log = logging.getLogger(__name__)
_EVERY_PREDICTOR = "all linear predictors"
_MEANING = {
    "optimal": "the bound closes the gap",
    "optimal_within_margin": "proved only among predictors in the box that separate decisions by the margin",
    "stalled": "the best found before the search and the proof stopped gaining",
    "time_limit": "the best found in the time",
    "interrupted": "the best found before the interruption",
    "solver_error": "the best found before the solver failed",
    "approximate": "a baseline, with no proof",
    "infeasible": "the constraints leave no predictor",
    "no_solution": "it stopped before it found a solution",
}


def relative_gap(value: float, bound: float) -> float:
    """``|value − bound| / |value|``, and 0 where the two are equal."""
    if value == bound:
        return 0.0
    return abs(value - bound) / abs(value) if value else math.inf


def closes(value: float, bound: float, gap: float) -> bool:
    """Whether ``bound`` is within the relative ``gap`` of ``value``, or within rounding of it."""
    return relative_gap(value, bound) <= max(gap, _ROUNDING_GAP)


def predictors_covered(layouts: Sequence[Layout], restrictions: Sequence[str]) -> str:
    """In words, the predictors of ``layouts`` that meet what is named in ``restrictions``."""
    limits = "" if all(layout.intercepts for layout in layouts) else " without an intercept"
    if restrictions:
        limits += f" that meet {listing(restrictions)}"
    return f"the linear predictors{limits}" if limits else _EVERY_PREDICTOR


def _report(result: Result | SolveResult, figures: Mapping[str, float | str | None]) -> str:
    settled = result.status in ("optimal", "optimal_within_margin", "infeasible")
    unused = "was not needed: the built-in search and proof finished first" if settled else "was not used"
    lines = {
        "status": f"{result.status} ({_MEANING[result.status]})",
        **figures,
        "MILP solver": None if result.status == "approximate" else result.solver or f"{result.named_solver} {unused}",
        "note": result.message or None,
        "seconds": f"{result.seconds:.2f}",
    }
    shown = {name: value for name, value in lines.items() if value is not None}
    return "\n".join(
        f"{name:<17} {value if isinstance(value, str) else f'{value:.8g}'}" for name, value in shown.items()
    )


def status_of(
    value: float | None, bound: float, restricted_bound: float, gap: float, stop: StopReason, *, can_prove: bool = True
) -> str:
    """The status of a minimisation. ``value`` is None without a solution, and infinite if it was not measured.

    Unless it ``can_prove`` anything, the bounds do not count.
    """
    if value is None:
        if bound == math.inf or stop == "infeasible":
            return "infeasible"
        return "solver_error" if stop == "error" else "no_solution"

    def is_closed_by(bound: float) -> bool:
        return can_prove and value < math.inf and closes(value, min(bound, value), gap)

    if is_closed_by(bound):
        return "optimal"
    if stop == "interrupted":
        return "interrupted"
    # With a solution in hand, a MILP solver's "infeasible" says only that none clears the margin.
    if is_closed_by(restricted_bound) or (can_prove and stop in ("optimal", "infeasible")):
        return "optimal_within_margin"
    if stop == "error":
        return "solver_error"
    return "stalled" if stop == "stalled" else "time_limit"


@dataclass(frozen=True)
class Trained:
    """What ``train`` returns: the ``best`` weights with their recomputed regret, and the bounds."""

    best: Candidate
    bound: float = 0.0
    restricted_bound: float = 0.0
    stop: StopReason = "time_limit"
    is_exact: bool = True
    """Whether a method minimised the regret itself."""
    has_unproved_ties: bool = False
    note: str = ""
    solver: str | None = None
    """The MILP solver that ran."""
    no_gain: bool = False
    """Whether least squares is known to be as good."""
    obstacle: str = ""
    """Why the bound is weak, in case it is."""

    @property
    def weights(self) -> Array:
        """Those of ``best``."""
        return self.best.weights

    @property
    def upper_bound(self) -> float:
        """The regret if there was time to measure it, and else infinity."""
        return math.inf if self.best.regret is None else self.best.regret

    def at_least(self, bound: float, restricted_bound: float) -> Trained:
        """With these bounds where they are better. One that passes the regret is false, and then none is kept."""
        regret, bound = self.upper_bound, float(max(self.bound, bound))
        restricted_bound = float(max(self.restricted_bound, restricted_bound, bound))
        if regret * (1 + BOUND_ROUNDING) < restricted_bound:
            _log.error("A lower bound of %r passes the recomputed regret of %r.", restricted_bound, regret)
            return replace(self, bound=0.0, restricted_bound=0.0, note=f"{self.note} {_FALSE_BOUND}".strip())
        return replace(self, bound=min(bound, regret), restricted_bound=min(restricted_bound, regret))

    def status(self, gap: float) -> str:
        """The status of a result with these figures."""
        if not self.is_exact and self.stop != "interrupted":
            return "approximate"
        can_prove = self.is_exact and not self.has_unproved_ties
        return status_of(self.upper_bound, self.bound, self.restricted_bound, gap, self.stop, can_prove=can_prove)


class Progress(NamedTuple):
    """The state of training at one moment."""

    seconds: float
    regret: float
    lower_bound: float


@maybe_later("regret", "history")
@dataclass(frozen=True, repr=False, eq=False)
class Result(Versioned):
    """The outcome of ``spo.fit``.

    Attributes
    ----------
    regret : float
        The mean training regret of ``predictor``, recomputed from its predictions, with pessimistic ties. Where
        that did not fit in the time limit, it is computed when it, ``gap`` or ``history`` is first read.
    lower_bound : float
        No predictor that the options allow has a lower mean regret.
    restricted_bound : float
        The same, among predictors in a big-M model's box that separate decisions by its margin.
    history : tuple of (seconds, regret, lower_bound)
        One entry for each improvement.
    message : str
        What went wrong or fell short, if anything did.
    route : str
        How decisions were found: "table" (enumeration), "diagram" (dynamic programming), "selection" (the cheapest
        items) or "oracle" (a solver).
    solver : str or None
        The MILP solver that really ran on the training problem. ``named_solver`` is the one that was asked for.
    covers : str
        The predictors for which ``lower_bound`` holds, in words.
    margin : float or None
        How far every predicted cost may move, as by rounding, before a training sample ties with a worse decision.
        Unless the decisions are enumerated, it comes from those that a few solves find. None with a recourse, or
        where there was no time.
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
    solver: str | None = None
    named_solver: str = "highs"
    covers: str = _EVERY_PREDICTOR
    margin: float | None = None

    @property
    def gap(self) -> float:
        """``(regret − lower_bound) / regret``, and 0 at zero regret."""
        return relative_gap(self.regret, self.lower_bound)

    def __repr__(self) -> str:
        if is_pending(self, "regret"):
            return _report(self, {"mean regret": "not computed yet", "route": self.route})
        restricted = self.restricted_bound if self.restricted_bound > self.lower_bound else None
        figures = {
            "mean regret": self.regret,
            "lower bound": self.lower_bound,
            "restricted bound": restricted,
        }
        margin = None if self.margin is None else f"{self.margin:.2g} in each predicted cost"
        gap = f"{self.gap:.2%} (over {self.covers})"
        return _report(self, {**figures, "gap": gap, "margin": margin, "route": self.route})


@maybe_later("regret")
@dataclass(frozen=True, eq=False)
class BlockResult(Versioned):
    """The predictor of one ``spo`` block, and its recomputed mean regret."""

    predictor: Predictor
    regret: float


@maybe_later("objective", "regret")
@dataclass(frozen=True, repr=False, eq=False)
class SolveResult(Versioned):
    """The outcome of ``spo.solve``.

    Attributes
    ----------
    objective : float or None
        The active objective at the loaded values; None without a solution.
    lower_bound : float
        A bound on it for every predictor that the model allows. Where the objective is maximised, it bounds from above.
    restricted_bound : float
        The same, among predictors in the box that separate decisions by the margin.
    blocks : dict
        By the Pyomo name of each ``spo`` block.
    regret, regret_bound : float or None
        The mean regret, and a bound on it for every allowed predictor. Several blocks count as in the objective, or
        else alike. Where a pass over the samples did not fit in the time limit, the regrets and ``objective`` are
        computed when they are first read.
    message, solver, named_solver, covers
        As on the result of ``spo.fit``.
    """

    objective: float | None
    lower_bound: float
    restricted_bound: float
    status: str
    seconds: float
    blocks: dict[str, BlockResult]
    message: str = ""
    solver: str | None = None
    named_solver: str = "highs"
    covers: str = _EVERY_PREDICTOR
    regret: float | None = None
    regret_bound: float | None = None

    @property
    def gap(self) -> float:
        """The distance from ``objective`` to ``lower_bound``, as a share of the first."""
        return math.inf if self.objective is None else relative_gap(self.objective, self.lower_bound)

    def __repr__(self) -> str:
        if is_pending(self, "objective"):
            return _report(self, {"mean regret": "not computed yet"})
        if self.objective is None:
            return _report(self, {})
        several = self.blocks if len(self.blocks) > 1 else {}
        figures: dict[str, float | str | None] = {
            "mean regret": self.regret if several else f"{self.regret:.8g} in {next(iter(self.blocks))}",
            **{f"  in {name}": block.regret for name, block in several.items()},
            "regret bound": self.regret_bound,
            "objective": self.objective,
            "objective bound": self.lower_bound,
            "restricted bound": None if self.restricted_bound == self.lower_bound else self.restricted_bound,
            "gap": f"{self.gap:.2%} (over {self.covers})",
        }
        return _report(self, figures)
