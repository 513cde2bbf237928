"""What ``Problem.bound_loss`` returns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.tables import Columns, Table, align
from pyomo_spo.deciders.losses import Loss


class BoundLoss:
    """``Problem.loss`` on fixed samples. Their optima are found once, and each solve starts from the sample's last."""

    def __init__(self, loss: Loss, observed: Table, costs: Columns) -> None:
        self._loss, self._observed, self._costs = loss, observed, costs

    def __call__(self, predicted: Any, samples: Any = None) -> tuple[Any, Any]:
        """The losses and gradients for ``predicted``: of all samples, or of those at the positions ``samples``."""
        forecast = read_table(predicted, self._costs, "predicted")
        truth = self._observed
        rows = np.arange(len(self._observed))
        if samples is not None:
            try:
                rows = np.atleast_1d(rows[samples])
            except IndexError as error:
                raise InputError(f"samples must be positions among the {len(rows)} observed ones: {error}") from None
            truth = replace(truth, values=truth.values[rows], index=None, single=False, coordinates=())
        form = align({"predicted": forecast, "observed": truth})
        with one_thread():
            losses, gradients = self._loss(forecast.values, rows)
        return form.answer(losses), form.answer(*forecast.in_users_order(gradients + 0.0))
