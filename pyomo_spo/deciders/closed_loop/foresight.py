"""Perfect foresight: a whole run as one program, in which each sample begins at the state that the last one left."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import OutOfTime, enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.deciders.recourse.infeasibility import SLACK, Unsolvable
from pyomo_spo.deciders.recourse.templates import Templates
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.tightening import conditioned
from pyomo_spo.lp.units import Units
from pyomo_spo.lp.violations import missed_rows

UNPROVED_FORESIGHT = (
    "Perfect foresight was not proved in the time, so its bound stands in for it. The regret is at most this, and "
    "differences between regrets are exact."
)
# A solution of the MILP is optimal within this share.
_GAP = 1e-9


class Foresight(NamedTuple):
    """The best run that perfect information allows."""

    costs: Array
    """(N,) Unless it ``is_proved``, their sum is a lower bound."""
    states: Array
    """(N + 1, k) of the best run that was found, or of the relaxation."""
    is_proved: bool


def _whole_run(loop: ClosedLoop, observed: Array) -> tuple[Matrices, Array]:
    """The program, and the (N,) constant costs."""
    model, count, size = loop.programs.realised, len(loop), len(loop.first)
    template, values = Templates.of(model).plan, np.hstack([loop.given, np.tile(loop.first, (count, 1)), observed])
    varying, everyone = template.varying(template.numbers(values)), np.arange(count)
    stack, width = Stack.of(template.outline, varying), len(template.outline.known)
    whole, starts = stack.side_by_side(everyone), width * everyone[:, None]
    begun, left = (starts[1:] + model.uncertain[:size]).ravel(), (starts[:-1] + loop.programs.next_states).ravel()
    bounds, picks = np.array(whole.bounds), sparse.csr_array(sparse.eye(count * width))
    bounds[:, begun] = [[-np.inf], [np.inf]]
    joined = replace(
        whole,
        rows=sparse.csr_array(sparse.vstack([whole.rows, picks[begun] - picks[left]])),
        row_bounds=tuple(np.pad(whole.row_bounds, [(0, 0), (0, len(begun))])),
        bounds=tuple(bounds),
        known=np.broadcast_to(stack.known, (count, width)).ravel(),
    )
    return joined, np.broadcast_to(varying.get("known_constant", [[template.outline.known_constant]]), (count, 1))[:, 0]


def _model(scaled: Matrices, unit: float, integer: Array | None = None) -> LinearModel:
    options = {"mip_rel_gap": _GAP, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9}
    return LinearModel(scaled.rows, scaled.row_bounds, scaled.bounds, scaled.known / unit, integer, **options)


def foresight(loop: ClosedLoop, observed: Array, seconds: float) -> Foresight:
    """The search for integers gets so many ``seconds``. The relaxation raises OutOfTime in the enforced budget."""
    (whole, constants), count = _whole_run(loop, observed), len(loop)
    scaled = (units := Units.of(whole)).scale(whole)
    unit = float(np.median(abs(scaled.known[scaled.known != 0]))) if scaled.known.any() else 1.0
    relaxation = _model(scaled, unit)
    if (stop := relaxation.solve(enforced().left)) == "time_limit":
        raise OutOfTime
    if stop != "optimal":
        raise Unsolvable(
            f"With perfect foresight the whole run is {stop}. Check the observed values, bound the Vars, or {SLACK}."
        )
    point, bound = relaxation.values * units.variables, relaxation.objective * unit
    is_proved = not whole.integer.any()
    if not is_proved and seconds > 0:
        search = _model(conditioned(whole, units), unit, whole.integer)
        stop = search.solve(min(seconds, enforced().left))
        if stop in ("optimal", "time_limit"):
            bound = max(bound, unit * search.highs.getInfo().mip_dual_bound)
        if search.has_solution:
            point = np.where(whole.integer, search.values.round(), search.values * units.variables)
            is_proved = (
                stop == "optimal"
                and not missed_rows(whole, whole.row_bounds, point, 1e-7, 1e-7 * units.variables).any()
            )
    terms, points = (point * whole.known).reshape(count, -1).sum(axis=1), point.reshape(count, -1)
    costs = terms + constants - (0.0 if is_proved else (terms.sum() - bound) / count)
    states = np.vstack([loop.first, points[:, loop.programs.next_states]])
    return Foresight(costs, states, is_proved)


def mean_regret(costs: Array, best: Foresight) -> float:
    """Of a run with these realised ``costs`` (N,)."""
    return max(float((costs - best.costs).mean()), 0.0)
