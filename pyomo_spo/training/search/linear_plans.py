"""Where the plan is linear in the forecast, as a newsvendor's is, training is one convex LP.

Its variables are the weights and each sample's recourse. Probes show whether the plan is linear, and a forecast beyond
its domain would be clipped, so the LP proves nothing. The decider checks its point like any other.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.training.decisions.forecasts import Forecasts
from pyomo_spo.training.run import Run, Trainer

# Past so many entries, or so many predicted and given values in a sample, the LP takes longer than a descent.
_MOST_ENTRIES, _MOST_VALUES = 150_000, 100
# The probes: so many for each value, and some more. A linear plan misses the fit by less than this share of its size.
_PROBES_PER_VALUE, _SPARE_PROBES, _MISFIT = 3, 30, 1e-7
# The share of the time left that the LP may take, and its work units for each entry.
_SHARE, _WORK = 0.5, 1e-5


def _inputs(forecasts: Forecasts, values: Array, rows: Array) -> Array:
    """What a plan may be linear in: the (M, d) ``values``, the given ones of the samples ``rows``, and a 1."""
    given = forecasts.decider.given
    return np.column_stack([values, *([] if given is None else [given.values[rows]]), np.ones(len(rows))])


def _linear_plan(forecasts: Forecasts, random: np.random.Generator) -> Array | None:
    """The matrix that takes ``_inputs`` to the committed variables, if one does so on probes around the samples."""
    decider, observed = forecasts.decider, forecasts.samples.observed
    width = _inputs(forecasts, observed[:1], np.arange(1)).shape[1]
    rows = random.integers(len(observed), size=_PROBES_PER_VALUE * width + _SPARE_PROBES)
    values = decider.domains.nearest(observed[rows] + forecasts.spreads * random.normal(size=observed[rows].shape))
    if width > _MOST_VALUES or not decider.has_plan(values, rows).all():
        return None
    inputs, plans = _inputs(forecasts, values, rows), decider.take(rows).plan(values)[:, decider.committed]
    units, sizes = (abs(table).max(axis=0) + np.finfo(float).tiny for table in (inputs, plans))
    factors = np.linalg.lstsq(inputs / units, plans / sizes, rcond=None)[0]
    if abs(inputs / units @ factors - plans / sizes).max() > _MISFIT:
        return None
    return np.where(abs(factors) > _MISFIT, factors, 0.0) / units[:, None] * sizes


def _best_weights(forecasts: Forecasts, plan: Array, budget: Budget) -> Array | None:
    """The allowed weights under which the linear ``plan`` costs least once it is settled, if the LP finds them."""
    decider, region, observed = forecasts.decider, forecasts.region, forecasts.samples.observed
    (count, costs), everyone = observed.shape, np.arange(len(observed))
    programs = [decider.scenario(sample, values) for sample, values in enumerate(observed)]
    predictions = forecasts.layout.entries(everyone.repeat(costs), np.tile(np.arange(costs), count))
    planned = sparse.kron(sparse.eye(count), sparse.csr_array(plan[:costs].T)) @ predictions
    planned = sparse.hstack([planned, sparse.csr_array((planned.shape[0], region.size - planned.shape[1]))])
    committed = sparse.kron(sparse.eye(count), sparse.eye(len(programs[0].known), format="csr")[decider.committed])
    offsets = (_inputs(forecasts, 0 * observed, everyone) @ plan).ravel()
    rows = [[region.rows, None], [-planned, committed], [None, sparse.block_diag([each.rows for each in programs])]]
    sides = np.hstack([region.sides, [offsets, offsets], *(each.row_bounds for each in programs)])
    bounds = np.hstack([region.bounds, *(each.bounds for each in programs)])
    shares = count * forecasts.samples.shares
    cost = np.concatenate([np.zeros(region.size), *(s * each.known for s, each in zip(shares, programs, strict=True))])
    model = LinearModel(sparse.bmat(rows), tuple(sides), tuple(bounds), cost / (abs(cost).max() or 1.0), solver="ipm")
    return region.repair(model.values[: region.size]) if model.solve(budget.left) == "optimal" else None


def _entries(forecasts: Forecasts) -> int:
    layout = forecasts.layout
    return len(forecasts.samples) * (forecasts.decider.outline.rows.nnz + len(layout.costs) * layout.coef_shape[-1])


class LinearPlans(Trainer):
    """Has one turn, before all others."""

    works_on = Forecasts

    @classmethod
    def accepts(cls, run: Run) -> bool:
        is_lp = super().accepts(run) and run.forecasts.decider.has_all_slopes
        return is_lp and len(run.forecasts.layout.costs) < _MOST_VALUES and _entries(run.forecasts) <= _MOST_ENTRIES

    @property
    def due(self) -> float:
        return -float("inf")

    @property
    def done(self) -> bool:
        return self.spent > 0

    def step(self) -> float:
        run, forecasts = self.run, self.run.forecasts
        if (plan := _linear_plan(forecasts, np.random.default_rng(run.seed))) is None:
            return 1e-3
        if (weights := _best_weights(forecasts, plan, run.budget.share(_SHARE))) is not None:
            run.incumbent.offer(
                run.space.point(forecasts.with_plans(weights) if forecasts.decider.may_fail else weights)
            )
        return _WORK * _entries(forecasts)
