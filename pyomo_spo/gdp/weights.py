"""The Vars ``theta`` and ``intercept``, and the box that follows what the user asks of them.

The disjuncts act on ``scaled``, the point divided by ``radius``, which lies in [-1, 1]. Every M is therefore
constant, and only ``radius`` must grow when the user bounds or fixes a weight, before or after relaxing.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.constraint import ConstraintList
from pyomo.core.base.var import IndexedVar
from pyomo.core.expr.numeric_expr import LinearExpression

from pyomo_spo.gdp.setting import Setting
from pyomo_spo.tables import Array

# How far the box reaches beyond the user's bounds and fixed values, to leave the other weights room.
_HEADROOM = 4.0
# Solvers treat a variable with narrower bounds than this as fixed.
_NARROWEST_BOUND = 1e-3
# Solvers drop or refuse coefficients far outside [1 / this, this].
_COEFFICIENT_RANGE = 1e6


class Link(ConstraintList):
    """The rows that tie the weights to ``scaled``. Whoever reads them first refits the box.

    The weights themselves must stay plain Vars: some of Pyomo's solver interfaces refuse a subclass.
    """

    def keys(self, *args: Any, **kwargs: Any) -> Any:
        """The indices, through which Pyomo reaches the rows."""
        if self.active:
            refit_box(self.parent_block())
        return super().keys(*args, **kwargs)


class Theta(IndexedVar):
    """The weights' container, for the solver interfaces that read every variable's bounds before any row."""

    def keys(self, *args: Any, **kwargs: Any) -> Any:
        """The indices, through which Pyomo reaches the variables."""
        block = self.parent_block()
        if getattr(block, "_default_bounds", None) is not None and block.link.active:
            refit_box(block)
        return super().keys(*args, **kwargs)


def weight_vars(block: Any) -> list[Any]:
    """The block's weights, in the order of ``Samples.split``."""
    return [*block._thetas, *list(block.intercept.values())[: block._setting.samples.intercepts]]


def linear(coefficients: Array, variables: list[Any]) -> Any:
    """``coefficients · variables``, without its zero terms."""
    used = np.flatnonzero(coefficients)
    return LinearExpression(linear_coefs=coefficients[used].tolist(), linear_vars=[variables[j] for j in used])


def _link_scale(row: Array) -> float:
    sizes = np.r_[abs(row[row != 0]), 1.0]
    sizes = np.maximum(sizes, sizes.max() / _COEFFICIENT_RANGE**3)
    at_least, at_most = 1 / (_COEFFICIENT_RANGE * sizes.min()), _COEFFICIENT_RANGE / sizes.max()
    return float(np.clip(1.0, at_least, at_most) if at_least <= at_most else np.sqrt(at_least * at_most))


def add_weights(block: Any, setting: Setting) -> None:
    """Declare the weights, ``scaled``, ``unit``, and the rows that link them."""
    samples, coordinates = setting.samples, setting.coordinates
    block._default_bounds = block._holding = None
    block.costs = pyo.Set(initialize=samples.costs.labels, dimen=None)
    block.features = pyo.Set(initialize=samples.feature_columns.labels, dimen=None)
    pairs = [(cost, feature) for cost in block.costs for feature in block.features]
    block.theta = Theta(block.features if samples.shared else pyo.Set(initialize=pairs, dimen=None))
    block._thetas = list(block.theta.values())
    block.intercept = pyo.Var() if samples.shared and samples.intercepts <= 1 else pyo.Var(block.costs)
    if not samples.intercepts:
        block.intercept.fix(0.0)
    block.radius = pyo.Param(initialize=setting.radius, mutable=True)
    block.reach = pyo.Param(initialize=setting.radius, mutable=True)
    block.scaled = pyo.Var(range(coordinates.size), bounds=(-1, 1))
    block.unit = pyo.Var(bounds=(0, 1))
    weights = weight_vars(block)
    block.link = Link()
    growth = block.radius / setting.radius
    for row, scaled in zip(coordinates.reduction / setting.radius, block.scaled.values(), strict=True):
        factor = _link_scale(row)
        block.link.add(linear(factor * row, weights) == factor * growth * scaled)
    if setting.has_known_terms:
        block.link.add(growth * block.unit == 1)

    # The declared bounds only serve the user's own big-M rows: they are wide enough never to cut the box.
    extent = sum((abs(coordinates.lift(unit)) for unit in np.eye(coordinates.size)), np.zeros(len(weights)))
    coef, intercept = samples.split(extent)
    if not samples.shared:
        coef[:] = coef.max(axis=0)
    intercept[:] = intercept.max(initial=0.0)
    block._extent = np.maximum(_HEADROOM * extent, _NARROWEST_BOUND / setting.radius)
    defaults = [(-size * block.reach, size * block.reach) for size in block._extent.tolist()]
    for weight, bounds, linked in zip(weights, defaults, coordinates.reduction.any(axis=0), strict=True):
        weight.bounds = bounds
        if not linked:
            weight.set_value(0.0)
    block._default_bounds = defaults


def user_bounds(block: Any) -> tuple[Array, Array]:
    """The bounds that the user put on the weights, through bounds, domains or fixed values."""
    sides = []
    for weight, defaults in zip(weight_vars(block), block._default_bounds, strict=True):
        if weight.fixed and weight.value is not None:
            sides.append((weight.value, weight.value))
            continue
        own = zip((weight._lb, weight._ub), defaults, weight.bounds, weight.domain.bounds(), strict=True)
        low, high = (domain if declared is default else value for declared, default, value, domain in own)
        sides.append((-np.inf if low is None else low, np.inf if high is None else high))
    lower, upper = np.array(sides, dtype=float).T
    return lower, upper


def refit_box(block: Any) -> None:
    """Size the box so that it contains the user's bounds and fixed values, and any weights in ``_holding``."""
    if getattr(block, "_default_bounds", None) is None:
        return
    setting, holding = block._setting, block._holding
    lower, upper = user_bounds(block)
    closed = np.isfinite(lower) & np.isfinite(upper)
    low = np.where(np.isfinite(lower), lower, np.minimum(upper, 0.0))
    high = np.where(np.isfinite(upper), upper, np.maximum(lower, 0.0))
    reduction = setting.coordinates.reduction
    needed = (abs(reduction @ (low + high)) + abs(reduction) @ (high - low)).max(initial=0.0) / 2
    largest = np.maximum(abs(low), abs(high))
    if holding is not None:
        needed = max(needed, abs(reduction @ holding).max(initial=0.0))
        largest = np.maximum(largest, abs(holding))
    radius = needed if closed.all() else _HEADROOM * needed
    # Where the user's bounds set the scale, a wider box would only make the margin harder to reach.
    if setting.has_known_terms or not needed or not closed[: setting.samples.coef_size].all():
        radius = max(radius, setting.radius)
    block.radius = float(radius)
    block.reach = float(max(radius, setting.radius, (_HEADROOM * largest / block._extent).max()))


def solved_weights(block: Any) -> Array:
    """The weights that the solver found.

    In extreme units a solver's absolute tolerance blurs the weights but not ``scaled``, so the free ones are
    moved as little as it takes to agree with it.
    """
    lower, upper = user_bounds(block)
    weights = np.clip([weight.value or 0.0 for weight in weight_vars(block)], lower, upper)
    reduction = block._setting.coordinates.reduction
    point = pyo.value(block.radius) * np.array([scaled.value or 0.0 for scaled in block.scaled.values()])
    sizes = np.linalg.norm(reduction, axis=0)
    free = (lower < upper) & (sizes > 0)
    if free.any():
        step = np.linalg.lstsq(reduction[:, free] / sizes[free], point - reduction @ weights, rcond=None)[0]
        noticeable = abs(step).max() > 1e-3 * block._setting.margin * pyo.value(block.radius)
        weights[free] += noticeable * step / sizes[free]
    return np.clip(weights, lower, upper)
