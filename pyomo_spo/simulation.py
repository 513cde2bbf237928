"""What ``Problem.simulate`` returns."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

from pyomo_spo.core.later import Later, is_pending, maybe_later, then
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array, Columns, Table
from pyomo_spo.deciders.closed_loop.foresight import UNPROVED_FORESIGHT, Foresight, foresight, mean_regret
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop, Trajectory


@maybe_later("regret", "note")
@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Versioned):
    """The samples, run in order. Tables have a row for each, in the form in which the forecasts came.

    Attributes
    ----------
    values : (N,)
        The objective that each sample realised. It never holds the end value.
    plans, settled : (N, variables)
        The decisions at the forecast, and after the recourse.
    states : (N, k)
        What each sample left to the next.
    regret : float
        By how much the mean of ``values`` falls short of perfect foresight over the whole run. What is left after the
        last sample is worth nothing to either. It is computed when it is first read.
    note : str
        Empty, unless a bound had to stand in for the foresight of a MILP.
    """

    values: Any
    plans: Any
    settled: Any
    states: Any
    regret: float
    note: str = field(default="")

    @classmethod
    def of(cls, loop: ClosedLoop, run: Trajectory, observed: Array, form: Table, seconds: float) -> Simulation:
        """For the ``run``, in the ``form`` of a table. The foresight of a MILP gets so many ``seconds``."""

        def best() -> Foresight:
            if not (found := foresight(loop, observed, seconds)).is_proved:
                warnings.warn(UNPROVED_FORESIGHT, stacklevel=2)
            return found

        level, later = loop.programs.level, Later(best)
        variables = Columns.of(variable.name for variable in level.program.variables)
        return cls(
            form.answer(level.sense * run.costs + 0.0),
            form.answer(run.plans, variables),
            form.answer(run.settled, variables),
            form.answer(run.states[1:], Columns.of(loop.programs.states)),
            then(later, lambda found: mean_regret(run.costs, found)),
            then(later, lambda found: "" if found.is_proved else UNPROVED_FORESIGHT),
        )

    def __repr__(self) -> str:
        regret = "not computed yet" if is_pending(self, "regret") else f"{self.regret:.6g}. {self.note}".strip(". ")
        return f"Simulation of {len(self.values):,} samples: mean value {self.values.mean():.6g}, regret {regret}"
