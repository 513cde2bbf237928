"""The margin by which a predictor's decisions win, and weights with the same regret whose margin is wider.

The *margin* is the most by which every predicted cost may move before a worse decision ties with a sample's own. The
least regret often lies in a thin cell, which a forecast leaves when it is rounded.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.linear import value_of
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.signs import count_wrong_signs, signs_of
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.measuring import Candidate
from pyomo_spo.training.task import Task

# A margin of this share of the costs' mean size is enough.
_ENOUGH = 1e-4
# The solves of each sample in which rivals are looked for, where they are not enumerated; and how far they
# move a cost at most, as a share of that size.
_PROBES, _REACH = 3, 1e-2
# The LP's rounds, and the most weights for which it is tried.
_ROUNDS, _MOST_WEIGHTS = 25, 1000
# A difference below this share of its terms is rounding.
_NOISE = 1e-9


class Rivals(NamedTuple):
    """Worse decisions: the sample of each, and (M, d + 1) its image less that of the sample's own decision."""

    samples: Array
    changes: Array

    def margins(self, forecasts: Array) -> Array:
        """(M,) how far each of the ``forecasts`` (N, d) may move before the rival ties."""
        return value_of(self.changes, forecasts[self.samples]) / abs(self.changes[:, :-1]).sum(axis=1)


def _listed_rivals(task: Task, deciding: Array, forecasts: Array) -> list[Rivals]:
    assert task.table is not None
    found, everyone = [], np.arange(len(deciding))
    for part in (part for part in task.table.parts if len(part) > 1):
        (_, tied), regrets = part.compare(deciding), part.regrets(task.samples.observed)
        own, values = np.where(tied, regrets, -1.0).argmax(axis=1), part.values(forecasts)
        distinct, places = np.unique(own, return_inverse=True)
        distances = np.array([abs(part.usage - part.usage[k]).sum(axis=1) for k in distinct])[places]
        is_worse = (regrets > regrets[everyone, own][:, None]) & (distances > 0)
        gaps = np.divide(
            values - values[everyone, own][:, None], distances, out=np.full(tied.shape, np.inf), where=is_worse
        )
        rival, changes = gaps.argmin(axis=1), np.zeros((len(own), deciding.shape[1] + 1))
        changes[:, part.costs], changes[:, -1] = (
            part.usage[rival] - part.usage[own],
            part.known[rival] - part.known[own],
        )
        found.append(Rivals(everyone[is_worse.any(axis=1)], changes[is_worse.any(axis=1)]))
    return found


def _probed_rivals(task: Task, deciding: Array, forecasts: Array) -> list[Rivals]:
    """Each probe makes what a decision uses dearer and the rest cheaper, by just under the margin so far."""
    decider, observed, everyone, found = task.linear_decider, task.samples.observed, np.arange(len(deciding)), []
    own = decider.images(decider.best(deciding))
    ways = np.where(own[:, :-1] > np.minimum(own[:, :-1].mean(axis=0), own[:, :-1].max(axis=0) / 2), 1.0, -1.0)
    reach = np.full(len(own), _REACH * abs(observed).mean())
    for _ in range(_PROBES):
        changes = decider.images(decider.best(forecasts + reach[:, None] * ways)) - own
        differs = abs(changes[:, :-1]).sum(axis=1) > _NOISE * abs(own[:, :-1]).sum(axis=1)
        reach[differs] = 0.999 * Rivals(everyone[differs], changes[differs]).margins(forecasts).clip(0.0)
        is_worse = differs & (value_of(changes, observed) > _NOISE * value_of(abs(changes), abs(observed)))
        found.append(Rivals(everyone[is_worse], changes[is_worse]))
    return found


def _rivals(task: Task, deciding: Array, forecasts: Array) -> Rivals:
    """Of the decisions that the costs ``deciding`` give, the rivals that come nearest under ``forecasts``."""
    found = (_probed_rivals if task.table is None else _listed_rivals)(task, deciding, forecasts)
    blank = Rivals(np.zeros(0, dtype=int), np.zeros((0, deciding.shape[1] + 1)))
    return Rivals(*map(np.concatenate, zip(blank, *found, strict=True)))


def _margin(task: Task, forecasts: Array) -> float:
    margins = _rivals(task, forecasts, forecasts).margins(forecasts)
    # A probe sees no further than it reaches.
    farthest = _REACH * abs(task.samples.observed).mean() if task.table is None else np.inf
    return max(float(margins.min(initial=farthest)), 0.0)


def _widest(task: Task, weights: Array) -> tuple[Array, float] | None:
    """The weights that decide alike by the widest margin, and that. Their forecasts stay within the observed sizes."""
    layout, region, observed = task.layout, task.region, task.samples.observed
    deciding, unit, units = layout.predict(weights), abs(observed).mean(), layout.natural_sizes(observed)
    scale, reach = (
        sparse.diags(np.r_[units, region.scale[layout.size :]]),
        max(abs(observed).max(), abs(deciding).max()),
    )
    signs = 0 if count_wrong_signs(task.samples, deciding) else signs_of(task.samples)
    limits = np.broadcast_to(
        reach * np.array([np.where(signs > 0, 0, -1), np.where(signs < 0, 0, 1)]).T, (len(deciding.T), 2)
    )
    box = 4 * max(abs(weights / scale.diagonal()).max(), 1.0)
    bounds = np.c_[(region.bounds / scale.diagonal()).clip(-box, box), [-np.inf, 1.0]]
    allowed = sparse.hstack([region.rows @ scale, sparse.csr_array((region.rows.shape[0], 1))])
    lp = LinearModel(allowed, tuple(region.sides), tuple(bounds), -np.eye(region.size + 1)[-1])

    def add(rows: sparse.csr_array, on_margin: float, lower: Array, upper: Array | float) -> None:
        rest = np.c_[np.zeros((len(lower), region.size - layout.size)), np.full(len(lower), on_margin)]
        lp.add_rows(
            sparse.hstack([rows @ sparse.diags(units / unit), sparse.csr_array(rest)]), lower / unit, upper / unit
        )

    forecasts, margin = deciding, np.inf
    for _ in range(_ROUNDS):
        rivals = _rivals(task, deciding, forecasts)
        margins = rivals.margins(forecasts)
        near = np.argsort(margins)[: min(np.count_nonzero(margins < 0.9 * margin), 4 * layout.size)]
        outside = np.maximum(limits[:, 0] - forecasts, forecasts - limits[:, 1])
        costs = np.flatnonzero(outside.max(axis=0) > 1e-7 * unit)
        if margin < np.inf and not len(near) + len(costs):
            return weights, margin
        changes = rivals.changes[near] / abs(rivals.changes[near, :-1]).sum(axis=1, keepdims=True)
        owners, used = np.nonzero(changes[:, :-1])
        sums = sparse.csr_array((changes[owners, used], (owners, np.arange(len(used)))), shape=(len(near), len(used)))
        add(sums @ layout.entries(rivals.samples[near][owners], used), -1.0, -changes[:, -1], np.inf)
        add(layout.entries(outside.argmax(axis=0)[costs], costs), 0.0, *limits[costs].T)
        if lp.solve(enforced().left) != "optimal" or lp.values[-1] <= 0:
            return None
        weights, margin = scale @ lp.values[:-1], lp.values[-1] * unit
        forecasts = layout.predict(weights)
    return None


def widened(task: Task, best: Candidate, budget: Budget, *, may_move: bool) -> tuple[Candidate, float | None]:
    """``best``, or weights as near to it as a good margin allows; and their margin, if ``budget`` is enough for it."""
    margin, enough = None, _ENOUGH * abs(task.samples.observed).mean()
    if not task.is_linear_in_costs or best.regret is None:
        return best, None
    with budget.attempt():
        budget.check(0.0 if task.table is not None else (1 + _PROBES) * best.seconds)
        margin = _margin(task, forecasts := task.layout.predict(best.weights))
        if (
            may_move
            and margin < enough
            and task.layout.size <= _MOST_WEIGHTS
            and (found := _widest(task, best.weights))
        ):
            # The margin is concave in the weights.
            share = min((enough - margin) / max(0.9 * found[1] - margin, _NOISE * enough), 0.999)
            moved = task.candidate(task.region.repair(best.weights + share * (found[0] - best.weights)))
            moved.measure_at_once()
            wider = _margin(task, new := task.layout.predict(moved.weights))
            keeps_signs = count_wrong_signs(task.samples, new) <= count_wrong_signs(task.samples, forecasts)
            if moved.is_within(best.regret, SAME_REGRET) and wider > 2 * margin and keeps_signs:
                return moved, wider
    return best, margin
