"""A pass over the samples in pieces, between which the budget and Ctrl-C are checked."""

from __future__ import annotations

from collections.abc import Iterator

from pyomo_spo.core.budget import enforced

BATCH_VALUES = 1 << 17
"""A batch holds about this many values, which stay in the processor's cache."""


def batches(count: int, values: int, multiple: int = 1) -> Iterator[slice]:
    """Slices of ``count`` samples with so many ``values`` each. Between two, the enforced budget may raise."""
    step = multiple * max(1, BATCH_VALUES // max(1, values * multiple))
    for begin in range(0, count, step):
        if begin:
            enforced().check()
        yield slice(begin, begin + step)
