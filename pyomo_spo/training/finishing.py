"""The last steps of a training, which make its predictions look like costs."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.training.incumbent import SAME_REGRET
from pyomo_spo.training.task import Task
from pyomo_spo.weights.calibration import calibrate
from pyomo_spo.weights.coordinates import Span
from pyomo_spo.weights.freedom import Freedom
from pyomo_spo.weights.signs import has_wrong_signs, keep_signs


def with_signs(task: Task, weights: Array) -> Array:
    """Weights that decide alike and keep the signs of the observed costs; the same object if there is nothing to do."""
    if not has_wrong_signs(task.samples, task.layout.predict(weights)):
        return weights
    # Later samples have other given values, and with them decisions that no table of these samples lists.
    if task.decider.given is not None or (table := task.table) is None:
        span, anchored = task.span, task.decider.has_known_terms
    else:
        # The decisions themselves can leave more freedom than the model's equalities show.
        span, anchored = Span.of(table, len(task.layout.costs)), any(np.ptp(part.known) for part in table.parts)
    return keep_signs(Freedom(task.layout, task.samples, task.region, span, anchored), weights)


def polished(task: Task, weights: Array, *, fitted: bool = False) -> Array:
    """``weights``, calibrated unless least squares ``fitted`` them, and with signs: as far as regret does not rise."""
    calibrated = weights if fitted else calibrate(task.space, task.samples, task.layout, weights)
    changed = [own for own in (with_signs(task, calibrated), calibrated) if own is not weights]
    allowed = task.regret(weights) * (1 + SAME_REGRET) if changed else 0.0
    return next((own for own in changed if task.regret(own) <= allowed), weights)
