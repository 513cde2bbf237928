"""The suprema in the empirical Rademacher complexity. Each draw of random signs is one exact training problem."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.presolve import presolve
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.decisions.instance import Instance, exact_images
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.run import Run
from pyomo_spo.training.search.no_regret import NoRegret

# A draw stops this near its optimum. What is left of the gap only loosens the bound, by less than the other terms.
_GAP = 1e-3


class _CutsAfterBoxes(BranchAndCut):
    """On random signs, boxes are several times quicker."""

    head_start = -0.01


def _proved(instance: Instance, start: Array, budget: Budget) -> tuple[float, bool]:
    # Only the bound is wanted, so there is no search.
    run = Run(instance, [start], (NoRegret, _CutsAfterBoxes, BoxSearch), _GAP, 0, budget)
    while budget.left and not run.done:
        run.step()
    return run.bound, run.done


def suprema(table: DecisionTable, layout: Layout, observed: Array, signs: Array, budget: Budget) -> tuple[Array, int]:
    """For each row of ``signs`` (M, N), a bound on the supremum over all weights of the mean of sign × regret.

    Also returns the number of draws whose proof ended in time.

    The proof covers weights that leave no tie. ``decide`` takes the lexicographically largest usage among ties, as
    would a tiny fixed change to the costs. So each cost is given an intercept, which can make that change.
    """
    tables = [part for part in table.parts if len(part) > 1]
    if not tables:
        return np.zeros(len(signs)), len(signs)
    costs, ends = len(layout.costs), np.cumsum([len(part) for part in tables]).tolist()
    parts = [slice(end - len(part), end) for part, end in zip(tables, ends, strict=True)]
    # Equal features get equal decisions, so their signed regrets add up.
    _, first, copies = np.unique(
        layout.features.reshape(len(observed), -1), axis=0, return_index=True, return_inverse=True
    )
    distinct = replace(layout.take(first), intercepts=costs)
    known = np.concatenate([part.known for part in tables])
    space = presolve(
        distinct, Region.free(distinct.size), Span.of(table, costs), observed[first], float(abs(known).max())
    )
    usage = np.vstack([space.coordinates.span.project_part(part) for part in tables])
    exact = [exact_images(part, costs) for part in tables]
    regrets = np.vstack([part.regrets(observed).T for part in tables]) / len(observed)
    start = space.random_point(np.random.default_rng(0))

    def supremum(draw: Array, share: Budget) -> tuple[float, bool]:
        gains = np.array([np.bincount(copies.ravel(), row) for row in regrets * draw])
        tops = [gains[part].max(axis=0) for part in parts]
        missed = np.vstack([top - gains[part] for top, part in zip(tops, parts, strict=True)])
        instance = Instance(space, exact, parts, usage, known / space.unit, missed, generic=True)
        least, finished = _proved(instance, start, share)
        return float(np.sum(tops)) - least, finished

    found = [supremum(draw, budget.share(1 / (len(signs) - done))) for done, draw in enumerate(signs)]
    return np.array([value for value, _ in found]), sum(finished for _, finished in found)
