"""Tie-breaking perturbations of the costs, each for a further plan, so that the worst tied plan is among them.

The cost after recourse is convex in what is committed. So if g is its slope at the worst tied plan, every tied plan
that goes as far along g is as bad, and one that is optimal at the costs ``c − εg`` is at least that. A model has
finitely many such slopes. Those that a sample needs are found at probes. Recomputation catches any that were missed.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.decider import RecourseDecider
from pyomo_spo.deciders.recourse.tied_plans import differ
from pyomo_spo.kernels.layouts import WORST_TIE

# Costs after recourse that differ by less than this share of their terms are the same.
_SAME = 1e-9


def tie_directions(decider: RecourseDecider, sample: int, probes: Array, truth: Array) -> list[Array] | None:
    """The (committed,) slopes that find the worst plan at each of the forecasts ``probes``. None if no plans tie."""
    samples, observed = np.full(len(probes), sample), np.tile(truth, (len(probes), 1))
    plans, tied = decider.worst_plans(probes, observed, samples)
    if not tied.any():
        direction = np.tile(deciding_direction(plans.shape[1]), (len(probes), 1))
        decided = decider.planned(decider.model.domains.nearest(probes), samples, tie=WORST_TIE, second=direction)
        return [] if differ(plans, decided.points[:, decider.model.committed]).any() else None
    moved, samples, observed = decider.model.domains.nearest(probes[tied]), samples[tied], observed[tied]
    worst, slopes = decider.after(plans[tied], observed, samples), list[Array]()
    rates, waiting = decider.rates(worst), np.isfinite(worst.values)
    # The plan that is decided is charged too.
    direction = deciding_direction(plans.shape[1])
    while True:
        found = decider.planned(moved, samples, tie=WORST_TIE, second=np.tile(direction, (len(moved), 1)))
        reached = decider.after(found.points[:, decider.model.committed], observed, samples).values
        waiting &= reached < worst.values - _SAME * worst.sizes
        if not waiting.any():
            return slopes
        direction, waiting[waiting.argmax()] = rates[waiting.argmax()], False
        slopes.append(direction)


def deciding_direction(count: int) -> Array:
    """The direction that breaks ties as ``decide`` does as a rule: towards more of the earlier committed variables."""
    return np.geomspace(1.0, 0.2, count)
