"""One sample's rows, from the predictor's point to the regret, as a linear system with complementary pairs.

A forecast is clipped to its domain, a plan meets its optimality conditions there, and a recourse completes the plan at
the observed values. The recourse needs no conditions, since the regret is minimised. A *pair* is two variables in
[0, 1] of which one is 0: a slack and its multiplier, or the room within a domain and the amount that was clipped.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.recourse.standard_form import StandardForm
from pyomo_spo.lp.highs import LinearModel

# A multiplier above this, among costs of size 1, holds its row tight.
_POSITIVE = 1e-9

Term = tuple[Array, Array | sparse.sparray]
"""Some variables, and the matrix that multiplies them."""


def usual_cost(costs: Array) -> float:
    """The size of the smaller ``costs``, which are no penalties."""
    return float(np.quantile(abs(costs[costs != 0]), 0.25, method="lower")) if costs.any() else 1.0


class Plan(NamedTuple):
    """A plan is optimal at ``costs + slopes @ forecast``, of size 1. The rest are the ``StandardForm.limits``."""

    costs: Array
    slopes: Array
    slacks: Array
    least: Array
    most: Array

    @property
    def paired(self) -> Array:
        """The rows whose multiplier can be 0, and can be positive."""
        return np.flatnonzero((self.least == 0) & (self.most > 0))


class System:
    """``(steady + growth × growing) @ v`` lies within ``sides``, where *growth* is that of the box on the point.

    v begins with the scaled point, and then the sample's regret over ``spread``. The first of ``plans`` is what is
    decided. The regret is the most that any of them has.

    Attributes
    ----------
    decided : Array
        The places in v of the first plan's variables.
    pairs : (pairs, 2)
        Places in v.
    boxed : Array
        Flags on the rows that rest on the box. Without them, any feasible plan can be chosen.
    """

    def __init__(
        self,
        form: StandardForm,
        plans: Sequence[Plan],
        raw: Array,
        domains: Array,
        committed: Array,
        truth: Array,
        optimal: float,
    ) -> None:
        self.form, self._plans, self._raw, self._domains = form, plans, raw, domains
        self._bounds: list[Array] = []
        self._sides: list[Array] = []
        self._entries: tuple[list[Array], list[Array]] = [np.zeros((3, 0))], [np.zeros((3, 0))]
        self._pairs: list[Array] = []
        self._boxed: list[bool] = []
        point, loss = self._variables(raw.shape[1], -1, 1), self._variables(1, 0, np.inf)
        forecast, costs = self._clipped(point), form.costs[: form.width]
        self.spread = usual_cost(costs)
        found = [self._plan(plan, forecast) for plan in plans]
        for plan in found:
            recourse, kept = plan.copy(), np.setdiff1d(np.arange(form.width), committed)
            recourse[kept] = self._variables(len(kept), -np.inf, np.inf)
            sides = form.sides - form.rows[:, form.width :] @ (truth / form.units[form.width :])
            self._rows([(recourse, form.rows[:, : form.width])], [], sides, np.where(form.equal, sides, np.inf), False)
            terms = [(recourse, costs[None] / self.spread), (loss, -np.eye(1))]
            self._rows(terms, [], [-np.inf], [optimal / self.spread], False)
        self.decided, self.bounds, self.sides = found[0], np.hstack(self._bounds), np.hstack(self._sides)
        self.pairs, self.boxed = np.vstack([np.zeros((0, 2), dtype=int), *self._pairs]), np.array(self._boxed)
        shape = self.sides.shape[1], self.bounds.shape[1]
        self.steady, self.growing = (
            sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape=shape)
            for rows, columns, values in map(np.hstack, self._entries)
        )

    def _variables(self, count: int, lower: Array | float, upper: Array | float) -> Array:
        first = sum(bounds.shape[1] for bounds in self._bounds)
        self._bounds.append(np.array([np.zeros(count) + lower, np.zeros(count) + upper]))
        return first + np.arange(count)

    def _rows(self, steady: list[Term], growing: list[Term], lower: ArrayLike, upper: ArrayLike, boxed: bool) -> None:
        for entries, terms in zip(self._entries, (steady, growing), strict=True):
            for places, matrix in terms:
                nonzero = sparse.coo_array(matrix)
                entries.append(
                    np.array([len(self._boxed) + nonzero.row, places[nonzero.col], nonzero.data])[:, nonzero.data != 0]
                )
        self._sides.append(np.array([lower, upper], dtype=float))
        self._boxed += [boxed] * self._sides[-1].shape[1]

    def _clipped(self, point: Array) -> Array:
        """The forecast within its domains."""
        units, eye = self.form.units[self.form.width :], np.eye(len(self._raw))
        raw, ends = self._raw / units[:, None], self._domains / units
        forecast, growing = self._variables(len(raw), *ends), [(point, -raw)]
        for sign, end in zip((1, -1), ends, strict=True):
            finite = np.flatnonzero(np.isfinite(end))
            reach = abs(raw[finite]).sum(axis=1) + abs(np.where(np.isfinite(ends), ends, 0.0)).sum(axis=0)[finite]
            room, clipped = self._variables(len(finite), 0, 1), self._variables(len(finite), 0, 1)
            sizes = np.where(reach > 0, reach, 1.0)
            self._rows(
                [(forecast, sign * eye[finite])],
                [(room, -np.diag(sizes))],
                sign * end[finite],
                sign * end[finite],
                True,
            )
            growing.append((clipped, -sign * eye[:, finite] * sizes))
            self._pairs.append(np.column_stack([room, clipped]))
        self._rows([(forecast, eye)], growing, 0 * units, 0 * units, True)
        return forecast

    def _plan(self, plan: Plan, forecast: Array) -> Array:
        """The variables of a plan that is optimal at ``forecast``."""
        form, paired = self.form, plan.paired
        point, slacks = self._variables(form.width, -np.inf, np.inf), self._variables(len(paired), 0, 1)
        loose = sparse.csr_array(
            (-plan.slacks[paired], (paired, np.arange(len(paired)))), (len(form.sides), len(paired))
        )
        upper = np.where(plan.most == 0, np.inf, form.sides)
        self._rows([(np.r_[point, forecast], form.rows)], [(slacks, loose)], form.sides, upper, True)
        used = np.flatnonzero(plan.most > 0)
        sizes = np.where(form.equal, 1.0, plan.most)[used]
        duals = self._variables(len(used), np.where(form.equal, -np.inf, 0.0)[used], plan.most[used] / sizes)
        priced = form.rows[used][:, : form.width].T @ sparse.diags(sizes)
        terms = [(duals, priced), (forecast, -plan.slopes * form.units[form.width :])]
        self._rows(terms, [], plan.costs, plan.costs, True)
        self._pairs.append(np.column_stack([slacks, duals[np.searchsorted(used, paired)]]))
        return point

    def zeros_at(self, point: Array) -> Array:
        """(pairs,) which of each pair is 0 at ``point``, the scaled one times the growth."""
        raw, form = self._raw @ point, self.form
        found = [(sign * (raw - end) > 0)[np.isfinite(end)] for sign, end in zip((1, -1), self._domains, strict=True)]
        for plan in self._plans:
            forecast = raw.clip(*self._domains)
            solved = form.optimum(model := form.primal(plan.costs + plan.slopes @ forecast), forecast)
            found.append((model.duals <= _POSITIVE if solved else form.equal)[plan.paired])
        return np.concatenate(found).astype(int)

    def values_at(
        self, scaled: Array, growth: float, zeros: Array, decision: Array | None, *, boxed: bool
    ) -> Array | None:
        """The v of least regret with this point and these ``zeros``, or None. Unless ``boxed``, a pair may pass 1."""
        bounds = self.bounds.copy()
        bounds[:, : len(scaled)], bounds[1, self.pairs] = scaled, 1.0 if boxed else np.inf
        bounds[1, self.pairs[np.arange(len(zeros)), zeros]] = 0.0
        if decision is not None:
            bounds[:, self.decided[: len(decision)]] = decision / self.form.units[: len(decision)]
        loss = np.eye(1, bounds.shape[1], len(scaled))[0]
        model = LinearModel(self.steady + growth * self.growing, tuple(self.sides), tuple(bounds), loss)
        return model.values.clip(*bounds) if model.solve() == "optimal" else None
