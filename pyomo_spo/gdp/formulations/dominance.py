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
from pyomo_spo.data.samples import Samples
from pyomo_spo.gdp.formulations.disjunctions import DISJUNCT_COST, add_disjunction, check_size, normalise
from pyomo_spo.gdp.setting import Setting
from pyomo_spo.problem import Argmin
from pyomo_spo.problem.deciders.table import PartTable


def _size(parts: Sequence[PartTable], weights: int) -> int:
    counts = (len(part) for part in parts if len(part) > 1)
    return sum(count * (count - 1) // 2 * (weights + 1) + count * DISJUNCT_COST for count in counts)


def foresee_dominance_size(argmin: Argmin, samples: Samples) -> None:
    """Refuse at once if samples like that of ``argmin`` would be too large, with even one weight per feature."""
    weights = min(len(samples), samples.features.shape[-1])
    check_size(len(samples) * _size(argmin._table.parts, weights), "dominance")


def check_dominance_size(setting: Setting) -> None:
    """Refuse a model that would be too large."""
    check_size(sum(_size(argmin._table.parts, setting.coordinates.size) for argmin in setting.argmins), "dominance")


def add_dominance(block: Any, setting: Setting, clock: Clock) -> dict[tuple[int, int, int], Any]:
    """Add the disjunctions; return, by (sample, part, decision), what is 1 where that regret is charged."""
    charged: dict[tuple[int, int, int], Any] = {}
    for sample in range(len(setting.samples)):
        least_norm = setting.least_norm(sample)
        for number, part in enumerate(setting.parts(sample)):
            clock.check()
            usage, regrets = setting.usage[sample][number], setting.regrets[sample][number]
            sides = []
            for k in np.argsort(regrets, kind="stable").tolist():
                worse = regrets > regrets[k]
                rows = setting.rows(sample, usage[worse] - usage[k], part.known[worse] - part.known[k])
                rows = normalise(rows, least_norm)
                constant = ~rows[:, :-1].any(axis=1)
                if (rows[constant, -1] >= setting.margin).all():
                    sides.append((k, rows[~constant], True))
                    if constant.all():
                        break
            binaries = add_disjunction(block, (sample, number), sides) if len(sides) > 1 else [1]
            charged.update({(sample, number, k): y for (k, _, _), y in zip(sides, binaries, strict=True)})
    return charged
