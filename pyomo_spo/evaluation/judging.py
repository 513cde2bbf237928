"""What a model's answer for some test samples comes to: its plans, what they cost, and how far ties could move that."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyomo_spo.data.tables import Array, Table
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.recourse.decider import UNPROVED_TIES
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.evaluation.history import Data
from pyomo_spo.evaluation.rivals import Answer, plans_of

# Tied plans matter if their costs differ by this share.
_MATTERS = 1e-6


class Figures(NamedTuple):
    """For N samples, as costs. One without a plan or a recourse has NaN in the tables, and an infinite cost."""

    plans: Array
    settled: Array
    terms: Array
    """(N, variables) each. The last holds what each variable adds to the cost."""
    costs: Array
    regrets: Array
    ties: Array
    """(N, 2) how the best and the worst among the tied plans would change the cost."""
    states: Array
    """(N, k) what each sample left."""


class Judged(NamedTuple):
    """With the ``cause`` of the first failure, if there is one."""

    figures: Figures
    cause: str
    cautions: tuple[str, ...]


def _regrets_and_ties(
    decider: Decider, forecasts: Array | None, plans: Array, observed: Array, good: Array
) -> tuple[Array, Array, tuple[str, ...]]:
    """Of the samples flagged as ``good``. Without ``forecasts``, nothing ties."""
    regrets, ties = np.full(len(good), np.inf), np.zeros((len(good), 2))
    if not good.any():
        return regrets, ties, ()
    taken, plans, observed = decider.take(np.flatnonzero(good)), plans[good], observed[good]
    taken.check_totals(observed, "observed costs")
    regrets[good] = own = taken.regret_of_plans(plans, observed)
    if forecasts is not None:
        taken.check_totals(forecasts[good], "predicted costs")
        regrets[good], costs = taken.regret(forecasts[good], observed), taken.value(plans, observed)
        changes = np.c_[taken.best_tied_cost(forecasts[good], observed) - costs, regrets[good] - own] * [-1, 1]
        ties[good] = np.where(changes > _MATTERS * (abs(costs) + abs(costs).mean())[:, None], changes, 0.0) * [-1, 1]
    return regrets, ties, (UNPROVED_TIES,) * taken.has_unproved_ties


def _or_none(make: Callable[[], Array], data: Data) -> Array:
    """The plans of a planner, or NaN where the model leaves it none."""
    try:
        return make()
    except Unsolvable:
        return np.full((len(data.observed), len(data.problem.variables)), np.nan)


def _planned(planner: object, data: Data) -> Array:
    plans, rows = _or_none(lambda: plans_of(planner, data), data), np.arange(len(data.observed))
    if len(rows) > 1 and np.isnan(plans).all():
        return np.vstack([_planned(planner, data.take(half)) for half in np.array_split(rows, 2)])
    return plans


def judged_alone(answer: Answer, data: Data) -> Judged:
    """Where each sample stands alone."""
    forecasts, observed, count = answer.forecasts, data.observed, len(data.observed)
    decider = data.problem._deciders.decider(count, Table(data.given) if data.given.size else None)
    decider.name_samples(data.positions, data.index)
    if forecasts is None:
        plans = _planned(answer.planner, data) if answer.plans is None else answer.plans
    else:
        plans = np.full((count, len(decider.variables)), np.nan)
        if len(rows := np.flatnonzero(decider.has_plan(decider.domains.nearest(forecasts), np.arange(count)))):
            plans[rows] = decider.take(rows).plan(forecasts[rows])
    (settled, costs), cause = decider.outcome(plans, observed), ""
    regrets, ties, cautions = _regrets_and_ties(decider, forecasts, plans, observed, np.isfinite(costs))
    for n in np.flatnonzero(np.isinf(costs))[:1].tolist():
        cause = str(decider.failure(n, plans[n], None if forecasts is None else forecasts[n], observed[n]))
    if forecasts is None:
        plans = np.where(np.isin(np.arange(plans.shape[1]), decider.committed), plans, settled)
    return Judged(
        Figures(plans, settled, settled * decider.prices(observed), costs, regrets, ties, np.empty((count, 0))),
        cause,
        cautions,
    )


def judged_in_order(answer: Answer, data: Data, loop: ClosedLoop) -> Judged:
    """In a closed ``loop``. The regrets are still to be found, from the foresight of all folds."""
    forecasts, observed, ends, cause = answer.forecasts, data.observed, answer.ends, ""

    def plan_of(n: int, state: Array) -> Array:
        one = data.take(np.array([n]))
        return (
            _or_none(lambda: plans_of(answer.planner, one, state[None]), one)[0]
            if answer.plans is None
            else answer.plans[n]
        )

    run = loop.follow(plan_of, observed, ends) if forecasts is None else loop.run(forecasts, observed, ends)
    values, ties, cautions = np.hstack([run.states[:-1], observed]), np.zeros((len(observed), 2)), tuple[str, ...]()
    if forecasts is not None:
        planned_on = np.hstack([run.states[:-1], forecasts])
        _, ties, cautions = _regrets_and_ties(loop.decider(ends), planned_on, run.plans, values, np.isfinite(run.costs))
    for n in np.flatnonzero(np.isinf(run.costs))[:1].tolist():
        cause = str(loop.failure(run, n, None if forecasts is None else forecasts[n], observed[n]))
    plans = run.settled if forecasts is None else run.plans
    return Judged(
        Figures(plans, run.settled, run.settled * loop.prices(values)[0], run.costs, run.costs, ties, run.states[1:]),
        cause,
        cautions,
    )
