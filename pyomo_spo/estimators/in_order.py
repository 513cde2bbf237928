"""The estimator's choice where the samples run in order. Each candidate is judged by runs over later samples."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.closed_loop.foresight import UNPROVED_FORESIGHT, foresight, mean_regret
from pyomo_spo.estimators.shares import shares_of
from pyomo_spo.predictors.end_values import EndWeights
from pyomo_spo.training.closed_loop import Moves, Policy, PolicySearch, with_disasters
from pyomo_spo.training.value_iteration import History

AS_WRITTEN, ITERATED = "the model as written", "value iteration"
HALFWAY, SEARCHED = "halfway to the search in the closed loop", "searched in the closed loop"
# How far each candidate goes from value iteration towards what the search finds.
_WAYS = {ITERATED: 0.0, HALFWAY: 0.5, SEARCHED: 1.0}
# The work units of the searches on all folds, and of the last one.
_FOLD_WORK, _FINAL_WORK = 3.0, 5.0
# The share of the time for the folds, and the most seconds for the foresight of a MILP on each.
_FOLDS_SHARE, _FORESIGHT_SECONDS = 0.5, 1.0
# The state moves money between neighbouring samples, so costs are compared in so many stretches of each fold.
_STRETCHES = 8


class Fold(NamedTuple):
    """The samples to train on and the later ones; and by name, forecasts that can be moved, for each of the two."""

    train: History
    test: History
    forecasts: dict[str, tuple[Moves, Callable[[Array], Array]]]


class Verdict(NamedTuple):
    """The name of the forecast to start from, each candidate's share and its held-out regret, and that of the mix."""

    start: str
    shares: dict[str, float]
    regrets: dict[str, float]
    regret: float
    notes: tuple[str, ...]
    end: EndWeights
    """From value iteration on one fold, in case there is no time for all samples."""


def _way(shares: dict[str, float]) -> float:
    return sum(_WAYS.get(name, 0.0) * share for name, share in shares.items())


def _held_out(
    fold: Fold, start: str, policy: Policy, last_cost: Array, usual: Array | None = None
) -> tuple[Array, Array]:
    """The (N,) costs of a run over the test samples; and by stretch, with what is left valued at ``last_cost``."""
    run = fold.test.run(fold.forecasts[start][1](policy.factors), policy.end)
    costs = with_disasters(run.costs, run.costs if usual is None else usual)
    valued = costs + np.diff(run.states, axis=0) @ last_cost
    return costs, np.array([part.sum() for part in np.array_split(valued, _STRETCHES)])


def _best_start(fold: Fold) -> tuple[str, PolicySearch]:
    """The forecast that does best, with or without an end value: as written, a model may ignore its forecasts."""
    searches = {name: PolicySearch(fold.train, moves) for name, (moves, _) in fold.forecasts.items()}
    last_cost = next(iter(searches.values())).last_cost

    def cost(name: str) -> float:
        policies = searches[name].as_written, searches[name].policy(0.0)
        return min(_held_out(fold, name, policy, last_cost)[1].sum() for policy in policies)

    return (best := min(searches, key=cost)), searches[best]


def compare_in_order(folds: Sequence[Fold], budget: Budget, seed: int, report: Callable[[str], None]) -> Verdict | None:
    """None if there is no time for one fold. The last fold goes first, and picks the forecast to start from."""
    costs, stretches, best, start, notes = defaultdict(list), defaultdict(list), list[Array](), "", set[str]()
    kept, turn = list[tuple[Fold, PolicySearch]](), budget.share(_FOLDS_SHARE)
    with turn.attempt():
        for fold in folds:
            start, search = (start, PolicySearch(fold.train, fold.forecasts[start][0])) if kept else _best_start(fold)
            search.run(_FOLD_WORK / len(folds), turn.share(0.7 / (len(folds) - len(kept))), seed)
            found = {AS_WRITTEN: _held_out(fold, start, search.as_written, search.last_cost)}
            found |= {
                name: _held_out(fold, start, search.policy(way), search.last_cost, found[AS_WRITTEN][0])
                for name, way in _WAYS.items()
            }
            perfect = foresight(fold.test.loop, fold.test.observed, min(_FORESIGHT_SECONDS, 0.2 * turn.left))
            for name, (each_cost, by_stretch) in found.items():
                costs[name].append(each_cost)
                stretches[name].append(by_stretch)
            best.append(perfect.costs)
            kept.append((fold, search))
            notes |= set() if perfect.is_proved else {UNPROVED_FORESIGHT}
            report(f"fold {len(kept)}")
    if not kept:
        return None
    least, valued = np.concatenate(best), {name: np.concatenate(parts) for name, parts in stretches.items()}
    regrets = {name: max(float((np.concatenate(parts) - least).mean()), 0.0) for name, parts in costs.items()}
    # ``shares_of`` takes regrets, whose size limits a standard error.
    floor = least.sum() / len(valued[AS_WRITTEN]) - abs(least).sum() * 1e-9
    floor = min(floor, *(values.mean() for values in valued.values())) - np.finfo(float).tiny
    shares = shares_of({name: valued[name] - floor for name in _WAYS})
    if valued[AS_WRITTEN].sum() <= min(valued[name].sum() for name in _WAYS):
        shares = {AS_WRITTEN: 1.0}
    regret = regrets[next(iter(shares))]
    if len(shares) > 1:
        mixed = [_held_out(fold, start, search.policy(_way(shares)), search.last_cost)[0] for fold, search in kept]
        regret = max(float((np.concatenate(mixed) - least).mean()), 0.0)
    return Verdict(start, shares, regrets, regret, tuple(notes), kept[0][1].policy(0.0).end)


def final_policy(
    history: History, moves: Moves, verdict: Verdict | None, budget: Budget, seed: int
) -> tuple[Policy, tuple[str, ...]]:
    """The mix of candidates in the ``verdict``, on all samples as far as there is time; and the notes on it."""
    search = PolicySearch(history, moves)
    if verdict is None or AS_WRITTEN in verdict.shares:
        return search.as_written, () if verdict is None else verdict.notes
    with budget.attempt():
        policy = search.policy(0.0)
        if way := _way(verdict.shares):
            search.run(_FINAL_WORK, budget.share(0.9), seed)
            policy = search.policy(way)
        return policy, verdict.notes
    note = "There was no time to fit the end value on all samples, so it comes from the earlier ones."
    return search.as_written._replace(end=verdict.end), (*verdict.notes, note)


def training_regret(history: History, forecasts: Array, policy: Policy, budget: Budget) -> float | None:
    """That of a run over all samples, if perfect foresight is an LP and there is time for it."""
    with budget.attempt():
        if not history.loop.decider(None).outline.integer.any():
            return mean_regret(history.run(forecasts, policy.end).costs, foresight(history.loop, history.observed, 0.0))
    return None


def in_words(forecast: str, shares: dict[str, float], policy: Policy) -> str:
    """What was chosen, as a sentence."""
    end = (
        "there is no end value" if policy.end.is_nothing else "the end value is what the state was worth in the history"
    )
    tuned = "They are tuned on runs in the closed loop. " if _way(shares) else ""
    return f"The forecast is {forecast}, and {end}. {tuned}".strip()
