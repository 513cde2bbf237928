"""The dominance formulation: one flat disjunction per sample and part.

Disjunct k costs the regret R_k of decision k, and says that every worse decision is predicted to cost more:
``s_j ≥ s_k + margin`` for each j with R_j > R_k. Whatever decision the prediction then leads to, ties
included, has a regret of at most R_k. The worst decision needs no row, so the model is always feasible.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.cases import Cases
from pyomo_spo.gdp.formulations.disjunctions import (
    DISJUNCT_COST,
    add_disjunction,
    check_size,
    normalise,
    select,
)
from pyomo_spo.problem import Argmin
from pyomo_spo.problem.deciders.table import PartTable
from pyomo_spo.training.task import Task


def _size(parts: Sequence[PartTable], weights: int) -> int:
    counts = (len(part) for part in parts if len(part) > 1)
    return sum(count * (count - 1) // 2 * (weights + 1) + count * DISJUNCT_COST for count in counts)


def foresee(argmin: Argmin, task: Task) -> None:
    """Refuse at once if samples like that of ``argmin`` would be too large, with even one weight per feature."""
    weights = min(len(task.samples), task.layout.coef_shape[-1])
    check_size(len(task.samples) * _size(argmin._table.parts, weights), "dominance")


def check(cases: Cases) -> None:
    """Refuse a model that would be too large."""
    check_size(sum(_size(argmin._table.parts, cases.coordinates.size) for argmin in cases.argmins), "dominance")


def add(block: Any, cases: Cases, clock: Clock) -> dict[tuple[int, int, int], Any]:
    """Add the disjunctions; return, by (sample, part, decision), what is 1 where that regret is charged."""
    charged: dict[tuple[int, int, int], Any] = {}
    for sample in range(len(cases.task.samples)):
        least_norm = cases.least_norm(sample)
        for number, part in enumerate(cases.parts(sample)):
            clock.check()
            usage, regrets = cases.usage[sample][number], cases.regrets[sample][number]
            sides = []
            for k in np.argsort(regrets, kind="stable").tolist():
                worse = regrets > regrets[k]
                rows = cases.rows(sample, usage[worse] - usage[k], part.known[worse] - part.known[k])
                rows = normalise(rows, least_norm)
                constant = ~rows[:, :-1].any(axis=1)
                if (rows[constant, -1] >= cases.margin).all():
                    sides.append((k, rows[~constant], True))
                    if constant.all():
                        break
            binaries = add_disjunction(block, (sample, number), sides) if len(sides) > 1 else [1]
            charged.update({(sample, number, k): y for (k, _, _), y in zip(sides, binaries, strict=True)})
    return charged


def values_at(block: Any, weights: Array) -> list[tuple[Any, float]]:
    """The indicators' values for ``weights``: the cheapest disjunct that charges at least the recomputed regret."""
    cases, pairs = block._cases, []
    worst, position = cases.worst(weights), np.r_[cases.coordinates.reduce(weights), cases.radius]
    for (sample, number), sides in block.lower_level._options.items():
        charges = cases.regrets[sample][number][[side.label for side in sides]]
        # Several decisions can have that regret, and the one that is decided clears its rows best.
        charge = charges[charges >= worst[sample][number]].min(initial=charges[-1])
        slack = {k: (sides[k].rows @ position).min(initial=np.inf) for k in np.flatnonzero(charges == charge).tolist()}
        pairs += select(sides, max(slack, key=slack.__getitem__))
    return pairs
