"""What a method of training is, and the options that all share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget
from pyomo_spo.training.task import Task
from pyomo_spo.training.turns import Step

if TYPE_CHECKING:
    from pyomo_spo.training.scheduler import Training


LONGEST = 60.0
"""The seconds after which a call without a time limit ends at the latest."""


def read_time_limit(time_limit: Any) -> Budget:
    """The budget of a call that returns its best result after Ctrl-C."""
    return Budget.catching_ctrl_c(
        LONGEST if time_limit is None else options.number("time_limit", time_limit, closed=True)
    )


@dataclass(frozen=True)
class Settings:
    """The options of one training."""

    gap: float = 1e-4
    seed: int = 0
    n_jobs: int = 1
    cutoff: float = math.inf
    """A bound at which to stop, because the caller has a predictor that good."""

    stops_when_stalled: bool = False
    """Whether to stop once neither the predictor nor the bound is gaining, though more time might help."""

    @classmethod
    def read(cls, gap: Any, seed: Any, n_jobs: Any = 1, *, stops_when_stalled: bool = False) -> Settings:
        """Check the user's options."""
        return cls(
            options.number("gap", gap, high=1.0, closed=True),
            options.count("seed", seed, least=0),
            options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool),
            stops_when_stalled=stops_when_stalled,
        )


class Method(Step["Training"]):
    """One way to find weights, or a bound on their regret."""

    is_exact: ClassVar[bool] = False
    """Whether it minimises the regret itself, so that a bound can prove its result optimal."""

    def accepts(self, task: Task) -> bool:
        """Whether the task's decider has the capabilities that this method needs."""
        return True

    def is_needed(self, training: Training, budget: Budget) -> bool:
        return budget.is_open and not (self.is_exact and training.is_settled)
