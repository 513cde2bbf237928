"""What the tuned path can give a training block that stays valid under any constraints of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.weights import user_bounds
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.proof.certificate import Certifier
from pyomo_spo.training.proof.literals import Literals
from pyomo_spo.training.proof.master import Master
from pyomo_spo.training.proof.separation import Separator
from pyomo_spo.weights.space import Limits

_ROUNDS, _CUTS_PER_ROUND = 25, 20


def limits_of(block: Any) -> Limits | None:
    """The user's bounds and fixed values on ``theta``."""
    lower, upper = (side[: block._setting.samples.coef_size] for side in user_bounds(block))
    return (lower, upper) if np.isfinite([lower, upper]).any() and (lower <= upper).all() else None


def add_cuts(block: Any, near: Array, clock: Clock) -> None:
    """Add conflict cuts to ``block`` as ordinary rows. ``near`` are good weights, which steer the choice."""
    setting = block._setting
    if setting.given is not None:
        # The cuts are separated over one table that all samples share.
        return
    table = setting.problem._table
    numbers = [number for number, part in enumerate(table.parts) if len(part) > 1]
    if not block._options:
        return
    instance = Instance.of(table, setting.samples, limits_of(block), free=False)
    everything, worst = np.ones(instance.regrets.shape, dtype=bool), -float(instance.least(-instance.regrets).sum())
    if not worst:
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
    block.conflicts = pyo.ConstraintList()
    for terms, side in master.active_cuts():
        body = 0
        for (decision, sample), coefficient in terms.items():
            part = instance.part_of[decision]
            body += coefficient * block._charged.get((sample, numbers[part], decision - instance.starts[part]), 0)
        if not pyo.is_constant(body):
            block.conflicts.add(body >= side)
