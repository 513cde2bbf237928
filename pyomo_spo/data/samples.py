"""The observed costs of the training samples, and how much each sample counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.axes import Axis
from pyomo_spo.data.containers import labelled
from pyomo_spo.data.matching import match_table
from pyomo_spo.data.tables import Array, Columns, Table, align


@dataclass(frozen=True)
class Samples:
    """N samples of ``observed`` costs (N, d). Their features are in a ``Layout``."""

    observed: Array
    index: Any = None
    """The row labels, if the data had any."""
    importance: Array | None = None
    """(N,) how much each sample counts, in any unit. None where all count alike."""
    row_labels: tuple[Any, ...] = ()
    """Every sequence of labels that the rows had in any of the user's tables. A subset of the samples has none."""
    places: tuple[int, ...] | None = None
    """Where each cost stood in the user's table, as in ``Table.places``."""

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def shares(self) -> Array:
        """(N,) each sample's share in a mean."""
        importance = np.ones(len(self)) if self.importance is None else self.importance
        return importance / importance.sum()

    @property
    def order_of_columns(self) -> Array | None:
        """The position among the costs of each column of the user's table, unless they came in that order."""
        return None if self.places is None else np.argsort(self.places)[self.places.count(-1) :]

    def mean(self, values: Array) -> float:
        """The mean of ``values`` (N,), each by its sample's importance."""
        return float(np.average(values, weights=self.importance))

    def mean_or_infinity(self, values: Array) -> float:
        """The same, but infinite if any value is, even that of a sample which does not count."""
        return self.mean(values) if np.isfinite(values).all() else np.inf

    def take(self, rows: Array | list[int]) -> Samples:
        """The samples at ``rows``."""
        index, importance = (None if column is None else column[rows] for column in (self.index, self.importance))
        return Samples(self.observed[rows], index, importance)


def read_importance(rows: Table, sample_weight: Any) -> Array | None:
    """Check ``sample_weight=`` against the number and the index of ``rows``."""
    if sample_weight is None:
        return None
    found = labelled(sample_weight, "sample_weight")
    if found.cells.shape[1:] == (1,):
        # A single column holds the weights, whatever it is called.
        found = found.ending_in(Axis())
    table = match_table(found, Columns.of(["sample_weight"]), "sample_weight")
    align({"features": rows, "sample_weight": table})
    importance = table.values[:, 0]
    if importance.min() < 0 or not importance.any():
        row = int(importance.argmin())
        raise InputError(f"sample_weight is {importance[row]:g} at row {row}. None may be negative, and not all 0.")
    return importance
