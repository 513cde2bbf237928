"""The end value: what the state that a sample leaves is worth to later ones."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array, Columns, Table, align, listing, numbers_of


@dataclass(frozen=True, eq=False)
class EndValue(Versioned):
    """A piecewise linear term of the objective for each carried state. ``predictor.end_value(features)`` makes it.

    It is 0 at a state's first break. Beyond the breaks, its slope goes on where that worsens the objective, and is 0
    otherwise. ``end_value[n]`` is that of one sample.

    Attributes
    ----------
    states : list of str
        The names of the k carried entries.
    breaks : ndarray of shape (k, segments + 1)
        The states at which the slope changes, in rising order.
    slopes : ndarray of shape (samples, k, segments), or (k, segments) for any sample
        What a further unit adds to the objective. They fall where it is maximised, and rise where it is minimised.
    """

    states: Sequence[str]
    breaks: Array
    slopes: Array
    index: Any = None
    """The samples' labels, if they have any."""

    def __getitem__(self, samples: Any) -> EndValue:
        if isinstance(samples, str | datetime.date):
            raise InputError(f"An end value is indexed by position, and {samples!r} is a label. Pass its position.")
        slopes = np.asarray(self.slopes)[samples] if np.ndim(self.slopes) == 3 else self.slopes
        has_labels = self.index is not None and np.ndim(slopes) == 3
        return replace(self, slopes=slopes, index=self.index[samples] if has_labels else None)


def end_numbers(breaks: Array, costs: Array) -> Array:
    """(N, k, 2 S + 3) for ``breaks`` (k, S + 1) and the ``costs`` (N, k, S) of a unit in each segment.

    For each state they are its first break, the widths, the costs, and what a unit costs below and above the breaks.
    """
    shape = np.broadcast_to(np.c_[breaks[:, :1], np.diff(breaks)], (len(costs), *breaks.shape))
    return np.concatenate([shape, costs, (-costs[..., :1]).clip(0.0), costs[..., -1:].clip(0.0)], axis=2)


def read_end_value(end_value: Any, states: Sequence[str], sense: int, samples: Table) -> Array | None:
    """The ``end_numbers`` of the user's ``end_value`` for the ``samples``, in the order of ``states``."""
    if end_value is None:
        return None
    if not states:
        raise InputError("end_value= has nothing to value, since the problem carries no state. Make it with carry=.")
    if not isinstance(end_value, EndValue):
        raise InputError(f"end_value is a {type(end_value).__name__}. Pass predictor.end_value(features).")
    if (order := Columns.of(states).permutation(end_value.states)) is None:
        raise InputError(f"end_value is for {listing(end_value.states)}, and the problem carries {listing(states)}.")
    breaks, slopes = numbers_of(end_value.breaks, "end_value.breaks"), numbers_of(end_value.slopes, "end_value.slopes")
    if (
        breaks.ndim != 2
        or slopes.ndim not in (2, 3)
        or slopes.shape[-2:] != (len(states), breaks.shape[1] - 1)
        or len(breaks) != len(states)
    ):
        raise InputError("end_value needs breaks (states, segments + 1) and slopes (samples, states, segments).")
    if (np.diff(breaks) < 0).any() or (np.diff(sense * slopes) < 0).any():
        way = "rise" if sense > 0 else "fall"
        raise InputError(f"The breaks of end_value must rise, and for this objective its slopes must {way}.")
    if slopes.ndim == 3:
        align({"the cost table": replace(samples, columns=None), "end_value": Table(slopes, index=end_value.index)})
    costs = np.broadcast_to(sense * slopes, (len(samples), *slopes.shape[-2:]))
    return end_numbers(breaks[order], costs[:, order]) if costs.any() else None
