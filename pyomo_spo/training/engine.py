"""The tuned path: split the problem, train each piece, and finish the predictor."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem import Problem
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.problem.deciders.table import DecisionTable
from pyomo_spo.training.calibration import calibrate
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.per_sample import OwnLists
from pyomo_spo.training.lazy import LazyTraining
from pyomo_spo.training.listed import ListedTraining
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.proof.branch_and_cut import SAME_REGRET
from pyomo_spo.weights.coordinates import Span
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.space import Limits, Space, clip

# With other processes, the nominal seconds that are run alone first, and those of each round after that.
_ALONE, _ROUND = 1.0, 3.0
# Seconds that calibration takes for each observed cost.
_FINISHING_PER_NUMBER = 5e-7
# A version of the weights that loses less than this share is kept, when trying the next would pass the time limit.
_NO_TIME_TO_CHOOSE = 1e-6
# The most (sample, decision) pairs that are listed; the arrays over them then take about a gigabyte.
_MAX_LISTED = 12_000_000
# The most cases in a part, where each sample has a table of its own.
_MAX_OWN_CASES = 200


@dataclass(frozen=True)
class Settings:
    """The options of a tuned run."""

    gap: float
    seed: int = 0
    n_jobs: int = 1
    limits: Limits | None = None
    work: float = np.inf
    """Nominal seconds after which to stop."""
    enough: float = np.inf
    """A bound at which to stop, because the caller has a predictor that good."""


@dataclass(frozen=True)
class Trained:
    """Weights, their recomputed regret, and the bounds."""

    weights: Array
    regret: float
    bound: float
    restricted_bound: float
    interrupted: bool
    failure: str = ""
    """What a MILP solver said when it failed."""
    note: str = ""


@dataclass(frozen=True)
class _Piece:
    training: ListedTraining | LazyTraining
    span: Span
    scalable: bool
    own: Array
    """Flags on the weights that it trains."""


def _independent_tables(table: DecisionTable, samples: Samples, limits: Limits | None) -> list[DecisionTable]:
    """Where each cost has its own weights, parts that share no cost are training problems of their own."""
    parts = [part for part in table.parts if len(part) > 1]
    if samples.shared or limits is not None or len(parts) < 2:
        return [DecisionTable(parts, table.width)] if parts else []
    uses = sparse.lil_array((len(parts), len(samples.costs)))
    for number, part in enumerate(parts):
        uses[[number], part.costs] = 1
    count, labels = connected_components(uses @ uses.T)
    return [DecisionTable([parts[i] for i in np.flatnonzero(labels == label)], table.width) for label in range(count)]


def _shared_pieces(
    whole: DecisionTable, samples: Samples, starts: list[Array], settings: Settings, clock: Clock
) -> list[_Piece]:
    tables = _independent_tables(whole, samples, settings.limits)
    pieces = []
    for table in tables:
        costs = np.full(len(samples.costs), len(tables) == 1)
        for part in table.parts:
            costs[part.costs] = True
        own = np.ones(len(starts[0]), dtype=bool)
        if not samples.shared:
            own = np.r_[np.repeat(costs, samples.coef_shape[1]), costs[: samples.intercepts]]
        instance = Instance.of(table, samples, settings.limits)
        training = ListedTraining(instance, starts, settings.gap, settings.seed, clock)
        pieces.append(_Piece(training, Span.of(table, len(costs)), not instance.known.any(), own))
    return pieces


def listed_table(bound: Decider) -> DecisionTable | None:
    """The table that all samples share, if there is one and its regrets fit in memory."""
    table = bound.route
    if isinstance(table, DecisionTable) and len(bound) * sum(map(len, table.parts)) <= _MAX_LISTED:
        return table
    return None


def _pieces(bound: Decider, samples: Samples, starts: list[Array], settings: Settings, clock: Clock) -> list[_Piece]:
    """Train on listed decisions where they fit in memory, and lazily otherwise."""
    if (table := listed_table(bound)) is not None:
        return _shared_pieces(table, samples, starts, settings, clock)
    span = Span.spanning(np.vstack([bound.directions(), np.zeros(len(samples.costs))]))
    tables = bound.tables(_MAX_OWN_CASES) if bound.route is None else None
    training: ListedTraining | LazyTraining
    if tables is None:
        space = Space.of(samples, span, float(bound.has_known_terms), settings.limits)
        training = LazyTraining(bound, space, starts, settings.gap, settings.seed, clock)
    elif any(len(part) > 1 for own in tables for part in own.parts):
        instance = OwnLists.of_tables(tables, samples, span, settings.limits)
        training = ListedTraining(instance, starts, settings.gap, settings.seed, clock)
    else:
        return []
    return [_Piece(training, span, not bound.has_known_terms, np.ones(len(starts[0]), dtype=bool))]


def _run(
    trainings: Sequence[ListedTraining | LazyTraining], settings: Settings, clock: Clock, recorder: Recorder | None
) -> None:
    spent = dict.fromkeys(range(len(trainings)), 0.0)

    def work_for(seconds: float) -> None:
        while spent and seconds > 0 and clock.left:
            number = min(spent, key=spent.__getitem__)
            if trainings[number].done:
                del spent[number]
                continue
            work = trainings[number].step()
            spent[number] += work
            seconds -= work
            if sum(each.bound for each in trainings) >= settings.enough:
                spent.clear()
            if recorder is not None:
                recorder.note(sum(t.regret for t in trainings), sum(t.bound for t in trainings))

    listed = {number: each for number, each in enumerate(trainings) if isinstance(each, ListedTraining)}
    helpers = joblib.effective_n_jobs(settings.n_jobs) - 1 if listed else 0
    work_for(_ALONE if helpers else settings.work)
    # Rounds are synchronous and counted in work, so the result does not depend on which process is quicker.
    if not helpers:
        return
    while spent and clock.left > _ROUND:
        waiting = sorted(spent, key=spent.__getitem__)
        owners = [listed[waiting[i % len(waiting)]] for i in range(helpers)]
        errands = [owner.errand(_ROUND) for owner in owners]
        points = joblib.Parallel(helpers + 1, return_as="generator")(joblib.delayed(e[0])(*e[1:]) for e in errands)
        try:
            work_for(_ROUND)
            for owner, point in zip(owners, points, strict=True):
                owner.offer(point)
        finally:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                points.close()
    work_for(np.inf)


def _finished(piece: _Piece, samples: Samples, limits: Limits | None, clock: Clock) -> list[Array]:
    """Three versions of the piece's weights, from the most polished to the one that search found."""
    *centred, raw = piece.training.finish(clock)
    best = centred[0] if centred else raw
    return [clip(calibrate(samples, piece.span, best, limits, scalable=piece.scalable), limits), best, raw]


def train(
    problem: Problem,
    samples: Samples,
    settings: Settings,
    clock: Clock,
    start: Array | None = None,
    recorder: Recorder | None = None,
    *,
    bound: Decider | None = None,
) -> Trained:
    """Search and prove until the gap closes, ``clock`` runs out, or Ctrl-C."""
    lower_level, limits = bound or problem._bind(None, samples), settings.limits
    lower_level.n_jobs = settings.n_jobs

    interrupted = False

    def despite_ctrl_c(step: Callable[..., Any], *arguments: Any) -> Any:
        """These steps are short, and without them there is no result to return."""
        nonlocal interrupted
        try:
            return step(*arguments)
        except KeyboardInterrupt:
            interrupted = True
            return step(*arguments)

    def regret_of(weights: Array) -> float:
        return samples.mean(lower_level.regret(samples.predict(weights), samples.observed))

    starts = [least_squares(samples, limits=limits)] + ([] if start is None else [clip(start, limits)])
    if not isinstance(despite_ctrl_c(lambda: lower_level.route), DecisionTable):
        # A solver remembers these, so the time below is what each later recomputation takes.
        despite_ctrl_c(lower_level.best, samples.observed)
    before = clock.elapsed
    candidates = [(despite_ctrl_c(regret_of, weights), weights) for weights in starts]
    recomputing = (clock.elapsed - before) / len(starts)
    if recorder is not None:
        recorder.note(min(regret for regret, _ in candidates), 0.0)
    # Finishing centres the point, calibrates it, and recomputes its regret.
    reserve = 1.5 * recomputing + min(0.02 * clock.left, 0.5) + _FINISHING_PER_NUMBER * samples.observed.size
    working = Clock(clock.limit - reserve, clock.start)
    pieces: list[_Piece] = []
    try:
        if candidates[0][0] > 0 and working.left and not interrupted:
            pieces = _pieces(lower_level, samples, starts, settings, working)
            _run([piece.training for piece in pieces], settings, working, recorder)
    except KeyboardInterrupt:
        interrupted = True
    except OutOfTime:
        pass
    versions = np.array([starts[0]] * 3)
    finishing = Clock(
        0.3 if interrupted else float(np.clip(clock.left - 2 * recomputing, 0.3, 1 + 0.05 * clock.elapsed))
    )

    for piece in pieces:
        versions[:, piece.own] = np.array(despite_ctrl_c(_finished, piece, samples, limits, finishing))[:, piece.own]
    claimed = sum(piece.training.regret for piece in pieces)
    polished = []
    with suppress(KeyboardInterrupt):
        for weights in versions if pieces else ():
            polished.append((despite_ctrl_c(regret_of, weights), weights))
            if polished[-1][0] <= claimed * (1 + (SAME_REGRET if clock.left > recomputing else _NO_TIME_TO_CHOOSE)):
                break
    least = min(regret for regret, _ in polished + candidates)
    regret, weights = next(pair for pair in polished + candidates if pair[0] <= least * (1 + SAME_REGRET))
    proved = min(sum(piece.training.bound for piece in pieces), regret)
    restricted = min(sum(piece.training.restricted_bound for piece in pieces), regret)
    return Trained(weights, regret, float(proved), float(restricted), interrupted)
