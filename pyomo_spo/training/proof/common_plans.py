"""A bound for any Decider: samples with the same features and given data get the same plan.

No plan does better on them than that of the two-stage stochastic program which has them as its scenarios.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.lp.matrices import with_one_plan
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.run import Prover, Run

# A larger group is split, which only weakens the bound. With more integers, its linear relaxation is solved.
_MOST_VARIABLES, _MOST_INTEGERS = 30_000, 60
# The share of the time left that one group may take, and its work units for each variable.
_SHARE, _WORK = 0.2, 2e-5
# The bound gives up this share of the terms in the optimal value, for the solver's tolerances.
_SAFETY = 1e-11


class CommonPlans(Prover):
    """Takes one group of equal samples in each step, the largest first."""

    works_on = Forecasts

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._bound = 0.0
        forecasts, groups = run.forecasts, defaultdict(list)
        features, given = forecasts.layout.features, forecasts.decider.given
        for n in np.flatnonzero(forecasts.samples.shares).tolist():
            groups[features[n].tobytes(), b"" if given is None else given.values[n].tobytes()].append(n)
        most = max(2, _MOST_VARIABLES // len(forecasts.decider.outline.known))
        pieces = (group[first : first + most] for group in groups.values() for first in range(0, len(group), most))
        self._groups = sorted((np.array(group) for group in pieces if len(group) > 1), key=len)

    @property
    def bound(self) -> float:
        return self._bound

    @property
    def done(self) -> bool:
        return not self._groups

    def step(self) -> float:
        rows = self._groups.pop()
        decider, samples = self.run.forecasts.decider, self.run.forecasts.samples
        observed, shares = samples.observed[rows], samples.shares[rows]
        programs = [decider.scenario(sample, values) for sample, values in zip(rows, observed, strict=True)]
        whole = with_one_plan(programs, shares, decider.committed)
        whole = replace(whole, integer=whole.integer & (whole.integer.sum() <= _MOST_INTEGERS))
        # A group that takes too long is skipped, and the others still count.
        with self.run.budget.share(_SHARE).attempt(), suppress(SolverFailure):
            terms = whole.known * VertexSolver(whole).best(np.zeros(0))
            optimal = decider.take(rows).optimal_value(observed) - [program.known_constant for program in programs]
            self._bound += max(float(terms.sum() - shares @ optimal - _SAFETY * abs(terms).sum()), 0.0)
        return _WORK * len(whole.known)
