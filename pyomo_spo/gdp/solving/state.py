"""Where ``spo.solve`` stands: its best solution, its bounds, and the result that they make."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget, StopReason, enforced
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE
from pyomo_spo.gdp.placement import place
from pyomo_spo.gdp.solving.engines import Engines
from pyomo_spo.gdp.solving.upper_level import Solution, UpperLevel
from pyomo_spo.training.later import Later, changed
from pyomo_spo.training.messages import UNMEASURED, no_bound, no_gain
from pyomo_spo.training.method import Settings
from pyomo_spo.training.result import BOUND_ROUNDING, BlockResult, SolveResult, closes, predictors_covered, status_of

# One solve of the upper level may take this share of the time that is left.
_UPPER_SHARE = 0.3
_DISPROVED = (
    "A lower bound came out above the recomputed value of a solution, so no bound is claimed. Rescale features or "
    "costs that are very large or very small."
)
_log = logging.getLogger(__name__)


class State:
    """Values and bounds are those of a minimisation. Raises EmptyRegion.

    Attributes
    ----------
    shares : (blocks,)
        Each block's share in the mean regret: as in the objective, or else equal.
    bound, restricted : float
        On the objective: for every allowed predictor, and for those that a margin or thin cells leave.
    stop, solver : str
        Why the MILP solver or Ctrl-C ended the work, or else "time_limit"; and the solver that ran, if one did.
    """

    def __init__(self, upper: UpperLevel, settings: Settings) -> None:
        self.upper, self.settings, factors = upper, settings, np.maximum(upper.factors, 0.0)
        self.shares = factors / factors.sum() if factors.any() else np.full(len(factors), 1 / len(factors))
        self.engines = Engines(upper.blocks, upper.groups, self.shares, settings)
        self.best: Solution | None = None
        self.bound = self.restricted = -math.inf
        self.stop: StopReason = "time_limit"
        self.message = ""
        self.solver: str | None = None

    @property
    def value(self) -> float:
        """The best solution's."""
        return math.inf if self.best is None else self.best.value

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C was pressed."""
        return self.stop == "interrupted" or self.engines.interrupted or enforced().is_cancelled

    @property
    def settled(self) -> bool:
        """Whether no more work is wanted."""
        return (
            self.interrupted or self.stop in ("optimal", "infeasible") or self._closes(max(self.bound, self.restricted))
        )

    def _closes(self, bound: float) -> bool:
        if self.best is not None and self.value == math.inf:
            return False
        return bound == math.inf if self.best is None else closes(self.value, min(bound, self.value), self.settings.gap)

    def regrets(self) -> Array:
        """Each block's recomputed regret in the best solution, or zeros without one."""
        if self.best is None:
            return np.zeros(len(self.shares))
        return np.array(
            [b._formulation.regret(own) for b, own in zip(self.upper.blocks, self.best.weights, strict=True)]
        )

    def offer(self, weights: list[Array], budget: Budget, auxiliary: Sequence[Array] = ()) -> None:
        """Keep the solution with each block's ``weights``, if there is one and it is no worse."""
        found = self.upper.complete(weights, budget.share(_UPPER_SHARE), () if self.upper.misfits else auxiliary)
        # Of equal solutions the later is kept, which is the engine's centred and calibrated one.
        if found is not None and (found.value <= self.value or closes(found.value, self.value, 0.0)):
            self.best, self.bound = found, -math.inf if self.bound == math.inf else self.bound

    def update(self, budget: Budget) -> None:
        """Turn the engines' weights into a solution, and their bounds into bounds on the objective."""
        upper, engines = self.upper, self.engines
        weights, auxiliary = engines.split()
        self.offer(weights, budget, auxiliary)
        bounds = np.array([(own.bound, own.restricted_bound) for own in engines.trained])
        if upper.only_regret:
            bound, restricted = (upper.constant + upper.factors.sum() * engines.totals @ bounds).tolist()
            self.bound, self.restricted = max(self.bound, bound), max(self.restricted, restricted)
        if not upper.only_regret or self.best is None:
            # A model that is not linear is refused by the MILP solver, if the engine cannot settle it.
            with suppress(InputError):
                bound = upper.bound(engines.within, bounds[:, 0].tolist(), budget.share(_UPPER_SHARE))
                # A solution in hand disproves "infeasible", which tolerances can bring about.
                self.bound = max(self.bound, bound) if self.best is None or bound < math.inf else self.bound

    @property
    def tolerance(self) -> float:
        """By how much a MILP solver's tolerances may move the best solution's value."""
        units = np.array([block._formulation.regret_unit for block in self.upper.blocks])
        return float(SOLVER_TOLERANCE * (abs(self.value - self.upper.constant) + abs(self.upper.factors) @ units))

    def _is_disproved(self) -> bool:
        """Whether the best solution lies below a bound that was to hold for every predictor.

        ``restricted`` is not such a bound: a solution outside the box or within the margin may well beat it.
        """
        if self.best is None or self.value == math.inf:
            return False
        upper, engines, regrets = self.upper, self.engines, self.regrets()
        units = np.array([block._formulation.regret_unit for block in upper.blocks])
        for group, trained in zip(engines.groups, engines.trained, strict=True):
            regret, unit = np.array([regrets, units])[:, group.blocks] @ engines.within[group.blocks]
            # Beside a regret of 0, rounding is relative to a small mistake.
            if trained.bound > regret and not closes(regret + unit, trained.bound + unit, BOUND_ROUNDING):
                return True
        # The bound on the objective may be a MILP solver's.
        return bool(self.bound > self.value + self.tolerance and not closes(self.value, self.bound, 0.0))

    def _drop_bounds(self) -> None:
        """Keep only that no regret is negative. The MILP solver was given the bounds, so its proof goes too."""
        _log.error("A lower bound passes the recomputed value of a solution, %r.", self.value)
        self.bound = self.restricted = self.upper.constant if self.upper.only_regret else -math.inf
        self.engines.trained = [replace(trained, bound=0.0, restricted_bound=0.0) for trained in self.engines.trained]
        self.stop = "interrupted" if self.interrupted else "error"

    def _status(self) -> str:
        stop = "interrupted" if self.interrupted else self.stop
        can_prove = not any(task.decider.has_unproved_ties for task in self.engines.tasks)
        value, restricted = None if self.best is None else self.value, max(self.bound, self.restricted)
        return status_of(value, self.bound, restricted, self.settings.gap, stop, can_prove=can_prove)

    def _why_unsolved(self) -> str:
        suspects = listing(dict.fromkeys(self.upper.misfits + self.upper.constraints))
        if self.bound == math.inf:
            return f"No predictor, at any regret that it can have, meets {suspects}. Remove or relax one of them."
        if self.stop == "infeasible":
            widening = self.upper.blocks[0]._formulation.widening
            return f"No predictor in the box was found to meet {suspects}. Relax one, or transform with {widening}."
        cause = "Ctrl-C came" if self.interrupted else "Time ran out"
        return f"{cause} before a predictor was found that meets {suspects}. Raise time_limit, or pass start=."

    def load(self, named_solver: str, budget: Budget) -> SolveResult:
        """Put the best solution, if there is one, into the user's model, and report on it."""
        if disproved := self._is_disproved():
            self._drop_bounds()
        upper, engines, best, status, value = self.upper, self.engines, self.best, self._status(), math.inf
        if best is not None:
            best.copy.write_back()
            if best.copy.regrets:
                for block, weights in zip(upper.blocks, best.weights, strict=True):
                    place(block, weights)
            if best.without_regret is None:
                # The model's own figure has the last digits that the user sees, but may charge too much regret.
                loaded = upper.sense * float(upper.objective())
                value = loaded if closes(loaded, best.value, 0.0) else best.value
        bound, restricted = (upper.sense * min(b, value) + 0.0 for b in (self.bound, max(self.bound, self.restricted)))
        covers = predictors_covered([task.layout for task in engines.tasks], upper.restrictions)
        result = SolveResult(None, bound, restricted, status, budget.elapsed, {}, "", self.solver, named_solver, covers)
        if best is None:
            return replace(result, message=self.message or self._why_unsolved())
        if best.without_regret is not None:
            return self._unmeasured(result, best.weights, best.without_regret)
        regrets, proved = self.regrets(), float(engines.totals @ [own.bound for own in engines.trained])
        if upper.only_regret and upper.factors.any():
            proved = max(proved, float((min(self.bound, value) - upper.constant) / upper.factors.sum()))
        blocks = {
            block.name: BlockResult(block._checked_predictor(), regret)
            for block, regret in zip(upper.blocks, regrets.tolist(), strict=True)
        }
        regret, message = float(self.shares @ regrets), self.message * (status != "optimal")
        if upper.only_regret and not upper.misfits and regret > 0 and engines.no_gain(regret):
            message = f"{message} {no_gain(status)}".strip()
        notes = [own.note for own in engines.trained] * (not upper.misfits)
        weak = [no_bound(own.obstacle, regret, proved, status) for own in engines.trained]
        message = " ".join(filter(None, dict.fromkeys([_DISPROVED * disproved, *notes, message, *weak[:1]])))
        solved = replace(result, objective=upper.sense * value + 0.0, blocks=blocks, message=message)
        return replace(solved, regret=regret, regret_bound=min(proved, regret), seconds=budget.elapsed)

    def _unmeasured(self, result: SolveResult, weights: list[Array], rest: float) -> SolveResult:
        """``result``, with all that depends on the regret of ``weights`` computed when it is first read."""
        upper, shares, blocks = self.upper, self.shares, {}
        for block, own in zip(upper.blocks, weights, strict=True):
            regret: Any = Later(partial(block._formulation.regret, own))
            blocks[block.name] = BlockResult(block._formulation.task.layout.predictor(own), regret)

        def total(factors: Array, constant: float) -> Later:
            return Later(lambda: float(factors @ [block.regret for block in blocks.values()] + constant))

        objective = total(upper.sense * upper.factors, upper.sense * rest)
        fields = {"objective": objective, "regret": total(shares, 0.0), "regret_bound": 0.0, "message": UNMEASURED}
        return changed(result, blocks=blocks, **fields)
