"""What a method of training is, and the options that all share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget
from pyomo_spo.training.task import Task

if TYPE_CHECKING:
    from pyomo_spo.training.scheduler import Training


@dataclass(frozen=True)
class Settings:
    """The options of one training."""

    gap: float = 1e-4
    seed: int = 0
    n_jobs: int = 1
    cutoff: float = math.inf
    """A bound at which to stop, because the caller has a predictor that good."""

    @classmethod
    def read(cls, gap: Any, seed: Any, n_jobs: Any = 1) -> Settings:
        """Check the user's options."""
        return cls(
            options.number("gap", gap, high=1.0, closed=True),
            options.count("seed", seed, least=0),
            options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool),
        )


class Method(ABC):
    """One way to find weights, or a bound on their regret. An instance serves one ``Training``, and may be resumed."""

    is_exact: ClassVar[bool] = False
    """Whether it minimises the regret itself, so that a bound can prove its result optimal."""
    is_needless_once_settled: ClassVar[bool] = True
    """Whether an exact method gets no turn once the gap is closed."""

    def accepts(self, task: Task) -> bool:
        """Whether the task's decider has the capabilities that this method needs."""
        return True

    @abstractmethod
    def step(self, training: Training, budget: Budget) -> None:
        """Work until nothing is left to try or ``budget`` is used up. OutOfTime or Ctrl-C may end it at any point."""

    def finish(self, training: Training, budget: Budget) -> None:  # noqa: B027
        """Hand ``training`` what was found. It is always called, also if there was no time for a step.

        ``budget`` is that of the whole training, and may be used up.
        """


@dataclass(frozen=True)
class Turn:
    """A method that gets only a ``share`` of the time that is left, and at most so much ``work``."""

    method: Method
    share: float = 1.0
    work: float = math.inf
