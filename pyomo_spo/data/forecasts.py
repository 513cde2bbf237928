"""Reading what the user's own model predicts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pyomo_spo.data.arrays import MarkedArray
from pyomo_spo.data.containers import labelled
from pyomo_spo.data.matching import match_table
from pyomo_spo.data.tables import Columns, Table, listing
from pyomo_spo.errors import InputError

# Another order of the columns must cut the squared error to this share, which chance seldom does.
_CLEARLY_BETTER = 0.9


def read_forecast(predicted: Any, observed: Any, costs: Columns) -> Table:
    """``predicted`` as (N, d), unless it has no labels and evidently follows another order, that of ``observed``.

    scikit-learn's models predict in the order of the table that they were fitted on, and forget its labels.
    """
    guess, truth = labelled(predicted, "the prediction"), labelled(observed, "observed")
    table = match_table(guess, costs, "the prediction")
    bare = not isinstance(predicted, MarkedArray) and all(axis.labels is None for axis in guess.axes)
    if bare and len(truth.axes) == 2 and guess.cells.shape == truth.cells.shape:
        wanted = match_table(truth, costs, "observed").values
        labels = truth.axes[1].labels
        if labels is not None and costs.permutation(labels) is not None:
            other = match_table(replace(guess, axes=truth.axes), costs, "the prediction").values
            if np.sum((other - wanted) ** 2) < _CLEARLY_BETTER * np.sum((table.values - wanted) ** 2):
                raise InputError(
                    f"The prediction has no labels, so it must follow the order {listing(costs.labels)}, but it is "
                    f"closer to observed in that table's own order, {listing(labels)}. Fit the model on columns in "
                    "the order of problem.costs, or let its predict return a labelled table."
                )
    return table
