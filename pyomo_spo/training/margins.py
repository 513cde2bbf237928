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

# A margin is enough at these shares of the costs' mean size or their spread, if that is less; and of their mean size.
_ENOUGH, _LEAST = 1e-4, 1e-6
# The forecasts move by at most this multiple of their errors.
_FARTHEST = 2.0
# The solves of each sample in which rivals are looked for, where they are not enumerated; and how far they
# move a cost at most, as a share of that size.
_PROBES, _REACH = 3, 1e-2
# The LP's rounds, and the most weights for which it is tried.
_ROUNDS, _MOST_WEIGHTS = 25, 1000
# The whole margin is worth moving every weight by this multiple of its natural size.
_WORTH = 3.0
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
        changes[:, part.costs] = part.usage[rival] - part.usage[own]
        changes[:, -1] = part.known[rival] - part.known[own]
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


class _Widening:
    """The LP for the least move of ``weights`` that keeps their decisions, by a margin as near to ``wanted`` as it can.

    Its variables are the moves up, those down, and the margin as a share of the wanted one. Rows enter in rounds.
    """

    def __init__(self, task: Task, weights: Array, wanted: float) -> None:
        self._task, self._weights, self._wanted, region = task, weights, wanted, task.region
        self._units = np.r_[task.layout.natural_sizes(task.samples.observed), region.scale[task.layout.size :]]
        room = np.r_[region.bounds[1] - weights, weights - region.bounds[0]].clip(0.0) / np.tile(self._units, 2)
        costs = np.r_[np.ones(2 * region.size), -_WORTH * region.size]
        self._lp = LinearModel(np.zeros((0, len(costs))), (0.0, 0.0), (0.0, np.r_[room, 1.0]), costs)
        self._add(
            region.rows, 0.0, region.sides[0] - region.rows @ weights, region.sides[1] - region.rows @ weights, 1.0
        )

    def _add(self, rows: sparse.csr_array, on_margin: float, lower: Array, upper: Array | float, unit: float) -> None:
        scaled = rows @ sparse.eye(rows.shape[1], len(self._units)) @ sparse.diags(self._units / unit)
        margins = sparse.csr_array(np.full((len(lower), 1), on_margin / unit))
        self._lp.add_rows(sparse.hstack([scaled, -scaled, margins]), lower / unit, upper / unit)

    def solve(self) -> Array | None:
        """The weights, which keep the signs of the observed costs if the first ones did."""
        task, layout, weights, margin = self._task, self._task.layout, self._weights, self._wanted
        first, unit = layout.predict(weights), np.sqrt(self._wanted * abs(task.samples.observed).mean())
        signs = signs_of(task.samples) * (not count_wrong_signs(task.samples, first))
        for _ in range(_ROUNDS):
            rivals = _rivals(task, first, forecasts := layout.predict(weights))
            margins, signed = rivals.margins(forecasts), forecasts * signs
            near = np.argsort(margins)[: min(np.count_nonzero(margins < 0.9 * margin), 4 * layout.size)]
            costs = np.flatnonzero(signed.min(axis=0) < 0)
            if not len(near) + len(costs):
                return weights
            changes = rivals.changes[near] / abs(rivals.changes[near, :-1]).sum(axis=1, keepdims=True)
            (owners, used), samples = np.nonzero(changes[:, :-1]), signed.argmin(axis=0)[costs]
            sums = sparse.csr_array((changes[owners, used], (owners, np.arange(len(used)))), (len(near), len(used)))
            self._add(
                sums @ layout.entries(rivals.samples[near][owners], used),
                -self._wanted,
                -rivals.margins(first)[near],
                np.inf,
                unit,
            )
            least = _NOISE**0.5 * unit - (first * signs)[samples, costs]
            self._add(sparse.diags(signs[costs]) @ layout.entries(samples, costs), 0.0, least, np.inf, unit)
            if self._lp.solve(enforced().left) != "optimal":
                break
            up, down = np.split(self._lp.values[:-1], 2)
            weights, margin = self._weights + (up - down) * self._units, self._lp.values[-1] * self._wanted
        return None


def _wider(task: Task, weights: Array, wanted: float) -> Candidate | None:
    """Weights that should decide alike by a wider margin, with their regret."""
    if (found := _Widening(task, weights, wanted).solve()) is None:
        return None
    before = task.layout.predict(weights)
    move, error = (np.linalg.norm(other - before) for other in (task.layout.predict(found), task.samples.observed))
    # The margin is concave in the weights, so a part of the move gains that part at least.
    moved = task.candidate(
        task.region.repair(weights + min(_FARTHEST * error / (move or 1.0), 1.0) * (found - weights))
    )
    moved.measure_at_once()
    return moved


def widened(task: Task, best: Candidate, budget: Budget, *, may_move: bool) -> tuple[Candidate, float | None]:
    """``best``, or weights as near to it as a good margin allows; and their margin, if ``budget`` is enough for it."""
    if not task.is_linear_in_costs or best.regret is None:
        return best, None
    margin, size = None, abs(task.samples.observed).mean()
    wanted = max(_ENOUGH * min(size, task.samples.observed.std()), _LEAST * size)
    with budget.attempt():
        budget.check(0.0 if task.table is not None else (1 + _PROBES) * best.seconds)
        margin = _margin(task, task.layout.predict(best.weights))
        is_tried = may_move and margin < wanted / 2 and task.layout.size <= _MOST_WEIGHTS
        if is_tried and (moved := _wider(task, best.weights, wanted)) and moved.is_within(best.regret, SAME_REGRET):
            wider = _margin(task, task.layout.predict(moved.weights))
            return (moved, wider) if wider > margin else (best, margin)
    return best, margin
