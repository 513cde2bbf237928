"""How closely the regrets of a linear predictor can follow random signs: one exact training problem per draw."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.table import DecisionTable
from pyomo_spo.training.decisions.instance import Instance, exact_images
from pyomo_spo.training.listed import ListedTraining
from pyomo_spo.weights.coordinates import Span
from pyomo_spo.weights.space import Space

# A draw stops this near its optimum. What is left of the gap only loosens the bound, by less than the other terms.
_GAP = 1e-3
# Branch and cut starts as if it had had this many nominal seconds: on random signs, boxes are several times quicker.
_CUT_HANDICAP = 0.11


def _proved(instance: Instance, start: Array, clock: Clock) -> tuple[float, bool]:
    training = ListedTraining(instance, [start], _GAP, 0, clock)
    # Only the bound is wanted, so search counts as having had its share.
    training.search_work, training.proof_work[0] = np.inf, _CUT_HANDICAP
    with suppress(OutOfTime):
        while clock.left and not training.done:
            training.step()
    return training.bound, training.done


def suprema(table: DecisionTable, samples: Samples, signs: Array, clock: Clock) -> tuple[Array, int]:
    """For each row of ``signs`` (M, N), at least the supremum over all weights of the mean of sign × regret.

    Also returns the number of draws whose proof ended in time.

    The proof covers weights that leave no tie. ``decide`` takes the lexicographically largest usage among ties, as
    would a tiny fixed change to the costs. So each cost is given an intercept, which can make that change.
    """
    tables = [part for part in table.parts if len(part) > 1]
    if not tables:
        return np.zeros(len(signs)), len(signs)
    costs, ends = len(samples.costs), np.cumsum([len(part) for part in tables]).tolist()
    parts = [slice(end - len(part), end) for part, end in zip(tables, ends, strict=True)]
    # Equal features get equal decisions, so their signed regrets add up.
    _, first, copies = np.unique(
        samples.features.reshape(len(samples), -1), axis=0, return_index=True, return_inverse=True
    )
    distinct = replace(samples.take(first), intercepts=costs)
    known = np.concatenate([part.known for part in tables])
    space = Space.of(distinct, Span.of(table, costs), float(abs(known).max()))
    usage = np.vstack([space.coordinates.span.project_part(part) for part in tables])
    exact = [exact_images(part, costs) for part in tables]
    regrets = np.vstack([part.regrets(samples.observed).T for part in tables]) / len(samples)
    start = space.weights(space.inner_point(np.random.default_rng(0)))

    def supremum(draw: Array, own: Clock) -> tuple[float, bool]:
        gains = np.array([np.bincount(copies.ravel(), row) for row in regrets * draw])
        tops = [gains[part].max(axis=0) for part in parts]
        missed = np.vstack([top - gains[part] for top, part in zip(tops, parts, strict=True)])
        instance = Instance(space, exact, parts, usage, known / space.unit, missed, generic=True)
        least, finished = _proved(instance, start, own)
        return float(np.sum(tops)) - least, finished

    found = [supremum(draw, clock.share(1 / (len(signs) - done))) for done, draw in enumerate(signs)]
    return np.array([value for value, _ in found]), sum(finished for _, finished in found)
