"""The regret of one model on one set of samples in ``spo.compare``. A sample that fails makes it infinite."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.later import Later
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.deciders.closed_loop.foresight import UNPROVED_FORESIGHT, Foresight, foresight, mean_regret
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.model.end_value import read_end_value
from pyomo_spo.problem import Problem
from pyomo_spo.training.measuring import Measurement

# The seconds for the perfect foresight of a MILP.
_FORESIGHT_SECONDS = 3.0


class SampleScoring(Measurement):
    """Where each sample stands alone. ``failures`` are the positions of those without a plan or a recourse."""

    failures: Array = np.zeros(0, dtype=int)
    cause = ""

    def finish(self) -> float:
        try:
            return super().finish()
        except Unsolvable as error:
            regrets = self._decider.regret(self._forecasts, self._samples.observed)
            self.failures, self.cause = np.flatnonzero(np.isinf(regrets)), str(error)
            return math.inf


@dataclass(frozen=True)
class TestRun:
    """Samples that run in order."""

    loop: ClosedLoop
    observed: Array

    @classmethod
    def of(cls, problem: Problem, given: Any, samples: Samples) -> TestRun | None:
        """None if the ``samples`` stand alone."""
        return None if problem._level.carry is None else cls(problem._loop(given, samples), samples.observed)

    @cached_property
    def best(self) -> Foresight:
        """Perfect foresight."""
        if not (found := foresight(self.loop, self.observed, _FORESIGHT_SECONDS)).is_proved:
            warnings.warn(UNPROVED_FORESIGHT, stacklevel=2)
        return found

    def scoring(self, forecasts: Array, end_value: Any) -> RunScoring:
        """That of a model with these ``forecasts`` and this ``end_value``."""
        programs, observed = self.loop.programs, self.observed
        end_value = end_value and replace(end_value, index=None)
        run = self.loop.run(
            forecasts, observed, read_end_value(end_value, programs.states, programs.level.sense, Table(observed))
        )
        failures = np.flatnonzero(np.isinf(run.costs))
        causes = [str(self.loop.failure(run, n, forecasts[n], observed[n])) for n in failures[:1].tolist()]
        return RunScoring(self, run.costs, failures, "".join(causes))


@dataclass(frozen=True)
class RunScoring:
    """As ``SampleScoring``, for the ``costs`` of a ``run``."""

    run: TestRun
    costs: Array
    failures: Array
    cause: str

    def measure(self, budget: Budget) -> None:
        """Find perfect foresight, if there is time."""
        with budget.attempt():
            _ = self.run.best

    def reported(self, *_: str) -> Any:
        """The mean regret, or a Later if it is not known yet."""
        later = Later(lambda: mean_regret(self.costs, self.run.best))
        return later.value() if "best" in vars(self.run) else later


Scoring = SampleScoring | RunScoring
