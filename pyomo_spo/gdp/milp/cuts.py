"""Conflict cuts for a training block, which stay valid under any further constraints of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.proof.certificate import Certifier
from pyomo_spo.training.proof.literals import Literals
from pyomo_spo.training.proof.master import Master
from pyomo_spo.training.proof.separation import Separator
from pyomo_spo.training.task import Task

_ROUNDS, _CUTS_PER_ROUND = 25, 20


def add_cuts(block: Any, task: Task, near: Array, clock: Clock) -> None:
    """Add conflict cuts to ``block``, which holds ``task``, as ordinary rows. Good weights ``near`` steer them."""
    # The cuts are separated over one table that all samples share.
    if task.decider.given is not None or not block.lower_level._options:
        return
    table = block._cases.argmins[0]._table
    numbers = [number for number, part in enumerate(table.parts) if len(part) > 1]
    instance = Instance.of(table, task, generic=False)
    everything, worst = np.ones(instance.regrets.shape, dtype=bool), -float(instance.least(-instance.regrets).sum())
    if not (worst and instance.space.size):
        return
    point = instance.space.point(near)
    regret = instance.regret(point) or worst
    # Nothing is ruled out by an incumbent here, since the user's rows may rule that out in turn.
    master = Master(instance, everything, regret)
    master.restrict(everything)
    separator = Separator(Certifier(Literals(instance)), np.random.default_rng(0))
    for _ in range(_ROUNDS):
        relaxed = master.solve(np.inf, clock)
        if relaxed is None:
            break
        master.retire()
        conflicts = separator.separate(relaxed.choice, point, regret / instance.count, _CUTS_PER_ROUND, clock)
        if not conflicts:
            break
        master.add(conflicts)
    block.lower_level.conflicts = pyo.ConstraintList()
    for terms, side in master.active_cuts():
        body = 0
        for (decision, sample), coefficient in terms.items():
            part = instance.part_of[decision]
            body += coefficient * block.lower_level._charged.get(
                (sample, numbers[part], decision - instance.starts[part]), 0
            )
        if not pyo.is_constant(body):
            block.lower_level.conflicts.add(body >= side)
