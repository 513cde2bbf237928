"""The folds of any scikit-learn splitter."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from pyomo_spo.data.tables import Array
from pyomo_spo.errors import InputError

Folds = list[tuple[Array, Array]]
"""The positions of the training samples and of the held-out ones, for each fold."""


def read_folds(cv: Any, features: Any, observed: Array, groups: Any) -> Folds:
    """The folds that ``cv`` makes."""
    rows = np.arange(len(observed))
    try:
        return [(rows[train], rows[test]) for train, test in check_cv(cv).split(features, observed, groups)]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv={cv!r} cannot split {len(rows)} samples: {error} Choose another cv.") from error
