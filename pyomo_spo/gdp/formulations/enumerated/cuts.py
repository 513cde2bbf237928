"""Cuts on the enumerated decisions that are charged. They stay valid under any further constraints or objective.

The *tilted bound* comes from a short built-in proof. Proving ``Σ R_k y_k ≥ B`` would tell a solver what the
optimum is, but not where. So it proves the bound for the regrets ``R_k − η |R_k − R*|`` instead, where R* is what good
weights are charged on that sample. These keep their order, and so their meaning on ties. Any choice but that of the
good weights then costs the LP a little more, which leads a solver's heuristics there.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.gdp.formulations.enumerated.cases import Cases
from pyomo_spo.kernels.proof.arrays import SOLVED
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.proof.branch_and_cut import MOST_COLUMNS, MOST_COORDINATES
from pyomo_spo.training.proof.conflicts.certificate import Certifier
from pyomo_spo.training.proof.conflicts.columns import Columns
from pyomo_spo.training.proof.conflicts.literals import Literals
from pyomo_spo.training.proof.conflicts.master import Master
from pyomo_spo.training.proof.conflicts.separation import Separator
from pyomo_spo.training.result import closes
from pyomo_spo.training.run import Run
from pyomo_spo.training.search_and_proof import PROVERS
from pyomo_spo.training.task import Task

Charged = dict[tuple[int, int, Any], Any]
"""By (sample, part, decision), what is 1 where that regret is charged."""

Cut = tuple[dict[tuple[int, int], float], float]
"""Coefficients by (decision, sample) of an Instance, and a lower side."""

_ROUNDS = 40
# Work units for the conflicts, and for the proof of the tilted bound.
_CONFLICT_WORK, _PROOF_WORK = 0.5, 1.5
_TILT = 0.01
# The row counts in small mistakes, but in no less than this share of its side.
_LEAST_UNIT = 1e-5
# A bound below this share of the good weights' regret leads nowhere, and only makes the LP degenerate.
_USEFUL = 0.5
# The bound gives way by this share, which is more than the rounding in its terms.
_GIVE = 1e-11


def _conflicts(instance: Instance, near: Array, budget: Budget) -> Iterator[Cut]:
    if instance.regrets.size > MOST_COLUMNS or instance.space.size > MOST_COORDINATES:
        return
    worst, point = -float(instance.least(-instance.regrets).sum()), instance.space.point(near)
    # Nothing is ruled out by an incumbent here, since the user's rows may rule that out in turn.
    columns = Columns(instance, np.ones(instance.regrets.shape, dtype=bool))
    master, everything, regret = Master(columns), np.ones(len(columns), dtype=bool), instance.regret(point) or worst
    separator = Separator(Certifier(Literals(instance)), master, np.random.default_rng(0))
    for _ in range(_ROUNDS):
        solved = master.solve(everything, 2 * worst) == SOLVED
        if not (solved and budget.left and master.work + separator.work < _CONFLICT_WORK):
            break
        if not (master.recall() or separator.separate(point, regret)):
            break
    for members, side, _ in master.tight_cuts():
        # Each group's cheapest decision is written as 1 less the others, since it may be charged nothing.
        terms, cheapest = np.zeros(len(columns)), np.intersect1d(members, columns.starts)
        terms[np.isin(columns.groups, columns.groups[cheapest])] = 1.0
        terms[members] -= 1.0
        used = np.flatnonzero(terms)
        places = zip(columns.decisions[used].tolist(), columns.samples[used].tolist(), strict=True)
        yield dict(zip(places, terms[used].tolist(), strict=True)), len(cheapest) - side


def _tilted_bound(table: DecisionTable, plain: Instance, task: Task, near: Array, budget: Budget) -> Iterator[Cut]:
    """``plain`` is the instance of ``table`` whose samples and regrets are those of the block."""
    good = -plain.least(-plain.charged(plain.space.point(near)))[plain.part_of]
    if not good.any():
        return
    tilted = plain.regrets - _TILT * (abs(plain.regrets - good) - good)
    instance = Instance.of(table, task, regrets=tilted.copy())
    run, work = Run(instance, [instance.space.point(near)], PROVERS, 0.0, 0, budget), 0.0
    while work < _PROOF_WORK and budget.left and not run.done:
        work += run.step()
    bound = min(run.bound, run.regret)
    # A bound that passes the regret by more than rounding is false, and its cut could remove the optimum.
    if bound > _USEFUL * run.regret and closes(run.bound, bound, 0.0):
        unit = max(np.quantile(tilted[tilted > 0], 0.05), _LEAST_UNIT * bound)
        # No single charge needs to count for more than the whole bound, and a penalty would swamp the others.
        terms = np.minimum(tilted, bound) / unit
        yield {(int(k), int(n)): float(terms[k, n]) for k, n in np.argwhere(terms)}, (1 - _GIVE) * bound / unit


def add_cuts(block: Any, cases: Cases, task: Task, near: Array, budget: Budget) -> None:
    """Add cuts that hold within the region of ``task``, as ordinary rows. Good weights ``near`` steer them."""
    table = cases.argmins[0]._table
    numbers = [number for number, part in enumerate(table.parts) if len(part) > 1]
    instance = Instance.of(table, task, generic=False)
    if not (instance.regrets.any() and instance.space.size):
        return
    for terms, side in (
        *_tilted_bound(table, instance, task, near, budget.share(0.7)),
        *_conflicts(instance, near, budget),
    ):
        body = 0
        for (decision, sample), coefficient in terms.items():
            part = instance.part_of[decision]
            body += coefficient * block.record.written.charges.get(
                (sample, numbers[part], decision - instance.starts[part]), 0
            )
        if not pyo.is_constant(body):
            block.lower_level.cuts.add(body >= side)
