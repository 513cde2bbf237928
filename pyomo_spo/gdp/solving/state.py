"""Where ``spo.solve`` stands: its best solution, and its bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pyomo_spo.core.budget import Budget, StopReason, now
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE
from pyomo_spo.gdp.solving.trainings import Trainings
from pyomo_spo.gdp.solving.upper_level import Solution, UpperLevel
from pyomo_spo.training.method import Settings
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import closes

# One solve of the upper level may take this share of the time that is left.
_UPPER_SHARE = 0.3


class State:
    """What the methods share. Values and bounds are those of a minimisation. Raises EmptyRegion.

    Attributes
    ----------
    budget : Budget
        That of the whole call.
    shares : (blocks,)
        Each block's share in the mean regret: as in the objective, or else equal.
    bound, restricted : float
        On the objective: for every allowed predictor, and for those that a margin or thin cells leave.
    stop, solver : str
        Why the MILP solver stopped, or else "time_limit"; and the solver that ran, if one did.
    lacks_time : bool
        Whether a MILP solver was wanted, and would have had a use for more time.
    """

    def __init__(self, upper: UpperLevel, settings: Settings, budget: Budget, recorder: Recorder | None = None) -> None:
        self.upper, self.settings, self.budget, self.recorder = upper, settings, budget, recorder
        factors = np.maximum(upper.factors, 0.0)
        self.shares = factors / factors.sum() if factors.any() else np.full(len(factors), 1 / len(factors))
        self.trainings = Trainings(upper.blocks, upper.groups, self.shares, settings)
        self.best: Solution | None = None
        self.bound = self.restricted = -math.inf
        self.stop: StopReason = "time_limit"
        self.message, self.lacks_time = "", False
        self.solver: str | None = None
        started = now()
        if self.trainings.is_measured:
            self.update()
        self.update_seconds = now() - started
        others = upper.constant if self.best is None else self.value - (1 - 1e-9) * upper.factors @ self.regrets()
        if others < 0 and not upper.needs_milp:
            # A negative term makes the objective smaller than the regret, and so its gap larger.
            self.trainings.close_fully()

    @property
    def value(self) -> float:
        """The value to beat: that of the best solution, once there is one and its regret is measured."""
        return math.inf if self.best is None else self.best.upper_bound

    @property
    def tolerance(self) -> float:
        """By how much a MILP solver's tolerances may move that value."""
        upper = self.upper
        return float(SOLVER_TOLERANCE * (abs(self.value - upper.constant) + abs(upper.factors) @ upper.regret_units))

    @property
    def is_settled(self) -> bool:
        """Whether no more work is wanted."""
        bound = max(self.bound, self.restricted)
        if self.budget.is_cancelled or self.stop in ("optimal", "infeasible"):
            return True
        if self.best is None:
            return bound == math.inf
        return self.best.is_measured and closes(self.value, min(bound, self.value), self.settings.gap)

    @property
    def has_stalled(self) -> bool:
        """Whether the methods have ended by themselves, with time to spare."""
        is_idle = all(not group.is_open or group.trained.stop == "stalled" for group in self.trainings.groups)
        return is_idle and not self.lacks_time and self.stop == "time_limit" and self.budget.left > 0

    def time_for_turns(self, whole: Budget) -> Budget:
        """All of it, since the schedule has kept back the time for the result."""
        return whole

    def after_turn(self) -> None:
        """Each method keeps the state up to date itself."""

    def regrets(self) -> Array:
        """Each block's recomputed regret in the best solution, which must exist."""
        assert self.best is not None
        pairs = zip(self.upper.blocks, self.best.weights, strict=True)
        return np.array([block.record.formulation.regret(weights) for block, weights in pairs])

    def offer(self, weights: list[Array], vectors: Sequence[Array] = ()) -> None:
        """Keep the solution with each block's ``weights``, if there is one and it is no worse.

        The groups' ``vectors`` also give the auxiliary variables their values.
        """
        found = self.upper.complete(weights, self.budget.share(_UPPER_SHARE), vectors)
        # Of equal solutions the later is kept, which is the training's centred and calibrated one.
        if found is not None and (found.upper_bound <= self.value or closes(found.upper_bound, self.value, 0.0)):
            self.best = found
            self.bound = -math.inf if self.bound == math.inf else self.bound

    def prove(self, bound: float) -> None:
        """Raise the bound to this. A solution in hand disproves "infeasible", which tolerances can bring about."""
        if self.best is None or bound < math.inf:
            self.bound = max(self.bound, bound)

    def update(self) -> None:
        """Turn the trainings' weights into a solution, and their bounds into bounds on the objective."""
        upper, trainings = self.upper, self.trainings
        self.offer(trainings.weights(), () if upper.needs_milp else trainings.vectors())
        bounds = trainings.figures()[:, 1:]
        if upper.only_regret:
            bound, restricted = (upper.constant + upper.factors.sum() * trainings.mean(bounds)).tolist()
            self.bound, self.restricted = max(self.bound, bound), max(self.restricted, restricted)
        if not upper.only_regret or self.best is None:
            # A model that is not linear is refused by the MILP solver, if training cannot settle it.
            with suppress(InputError):
                self.prove(upper.bound(trainings.within, bounds[:, 0].tolist(), self.budget.share(_UPPER_SHARE)))
