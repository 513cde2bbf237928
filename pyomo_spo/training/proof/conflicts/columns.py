"""The decisions that a proof considers, numbered as the columns of its master LP."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.training.decisions.instance import Instance


def within_reach(instance: Instance, regret: float) -> Array:
    """(K, N) flags on the decisions that a point of at most this ``regret`` may choose."""
    losses = instance.regrets - instance.least(instance.regrets)[instance.part_of]
    flags = instance.usable & (instance.floor + losses <= regret)
    flags[instance.winners(instance.regrets), np.arange(instance.count)] = True
    return flags


class Columns:
    """The decisions with ``flags`` (K, N), group by group, and within a group by rising regret.

    Attributes
    ----------
    decisions, samples, groups
        Those of each column. Groups are numbered sample by sample.
    losses
        Each column's regret beyond the least in its group.
    starts, stops
        Where each group's columns begin and end.
    numbers : (K, N)
        Each decision's column, or -1.
    """

    def __init__(self, instance: Instance, flags: Array) -> None:
        decisions, samples = np.nonzero(flags)
        groups = samples * len(instance.parts) + instance.part_of[decisions]
        losses = instance.regrets[decisions, samples] - instance.least(instance.regrets).T.ravel()[groups]
        order = np.lexsort((losses, groups))
        self.decisions, self.samples = decisions[order], samples[order]
        self.groups, self.losses = indices(groups[order]), floats(losses[order])
        self.starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        self.stops = np.r_[self.starts[1:], len(order)]
        self.numbers = np.full(flags.shape, -1, dtype=np.int32)
        self.numbers[self.decisions, self.samples] = np.arange(len(order))

    def __len__(self) -> int:
        return len(self.losses)

    def beside(self, column: int) -> slice:
        """The columns of the same group."""
        group = self.groups[column]
        return slice(self.starts[group], self.stops[group])
