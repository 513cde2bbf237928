"""The Vars ``theta`` and ``intercept``, and the box that follows what the user asks of them.

The disjuncts act on ``scaled``, the point divided by ``radius``, which lies in [-1, 1]. Every M is therefore
constant, and only ``radius`` must follow the user's constraints, before or after relaxing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.constraint import ConstraintList
from pyomo.core.expr.numeric_expr import LinearExpression
from scipy import linalg

from pyomo_spo.core.tolerances import ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.frame import Frame
from pyomo_spo.gdp.lower_level import users_components
from pyomo_spo.gdp.original import variables_in
from pyomo_spo.model.components import root_of
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.region import Region

# How far the box reaches beyond the user's bounds and fixed values, to leave the other weights room.
_HEADROOM = 4.0
# Solvers treat a variable with narrower bounds than this as fixed.
_NARROWEST_BOUND = 1e-3
# Solvers drop or refuse coefficients far outside [1 / this, this].
_COEFFICIENT_RANGE = 1e6
# A weight whose natural size is outside [1 / this, this] gets no default bounds. A solver would park it on
# one, where its absolute tolerances or its rounding swamp the point; a free weight stays at 0.
_BOUNDED_RANGE = 1e6
# A share of the margin by which the point may move without changing a decision.
_NEGLIGIBLE = 1e-3
# In elimination on columns of length 1, what is smaller than this is rounding noise.
_ELIMINATION_NOISE = 1e-13


@dataclass
class Box:
    """What a block needs to resize its box. Each sequence has an entry for every weight."""

    frame: Frame | None
    """None for the implicit block, which has no box."""
    weights: list[Any]
    defaults: list[tuple[Any, Any]]
    """The bounds that the block declared, by which the user's own are told apart."""
    extent: Array
    """How far the weight can go within a box of radius 1, with headroom."""
    has_huge_weights: bool
    holding: Array | None = None
    """Weights that the box must contain."""
    widest: float = math.inf
    """The largest radius in which the weights that it is holding are not lost in the margin."""
    narrowest: float = 0.0
    """The least radius in which the decisions can become as large as the user's rows ask."""
    big_m_bounds: tuple[tuple[Any, Any, float], ...] = ()
    """A disjunction of the user's, a weight in it, and the default bound from which its relaxation takes the Ms."""
    fitted_to: bytes | None = None
    """The checksum of the user's constraints and objective, when ``size_boxes`` last read them."""


def is_detached(block: Any) -> bool:
    """Whether the solver is spared the weights: they are of extreme size, and the user asks nothing of them.

    Beside ``scaled`` their coefficients would be so small that solvers drop them, and then prove a wrong optimum.
    """
    if not block.record.box.has_huge_weights or np.isfinite(user_bounds(block)).any():
        return False
    weights = ComponentSet(weight_vars(block))
    components = users_components(root_of(block), (pyo.Constraint, pyo.Objective, pyo.SOSConstraint))
    is_used = any(variable in weights for component in components for variable in variables_in(component))
    return not is_used and all(weight.is_continuous() for weight in weights)


def update_link(block: Any) -> None:
    """Switch the rows that tie the weights to ``scaled`` off while the block ``is_detached``, and on again after."""
    if block.record.box.has_huge_weights:
        switch = "deactivate" if is_detached(block) else "activate"
        for row in islice(block.lower_level.link.values(), len(block.scaled)):
            getattr(row, switch)()


def weight_vars(block: Any) -> list[Any]:
    """The block's weights, in the order of ``Layout.split``."""
    return list(block.record.box.weights)


def position_of(block: Any) -> Array:
    """The values of ``scaled`` and ``unit``."""
    return np.array([variable.value or 0.0 for variable in (*block.scaled.values(), block.unit)], dtype=float)


def linear(coefficients: Array, variables: list[Any]) -> Any:
    """``coefficients · variables``, without its zero terms."""
    used = np.flatnonzero(coefficients)
    return LinearExpression(linear_coefs=coefficients[used].tolist(), linear_vars=[variables[j] for j in used])


def _link_scale(row: Array) -> float:
    sizes = abs(row[row != 0])
    sizes = np.maximum(sizes, sizes.max() / _COEFFICIENT_RANGE**3)
    at_least, at_most = 1 / (_COEFFICIENT_RANGE * sizes.min()), _COEFFICIENT_RANGE / sizes.max()
    return float(np.clip(1.0, at_least, at_most) if at_least <= at_most else np.sqrt(at_least * at_most))


def _solved_form(reduction: Array) -> tuple[Array, Array]:
    """``reduction @ weights = scaled`` as ``left @ weights = right @ scaled``, with a weight of its own in each row.

    Unless the user constrains that weight, a solver's presolve then drops the row, and the user's units with it.
    """
    count = len(reduction)
    if not count:
        return reduction, np.eye(0)
    sizes = np.linalg.norm(reduction, axis=0)
    columns = reduction / np.where(sizes > 0, sizes, 1.0)
    pivots = linalg.qr(columns, mode="r", pivoting=True)[1][:count]
    rows = np.linalg.solve(columns[:, pivots], np.hstack([columns, np.eye(count)]))
    rows[:, pivots] = np.eye(count)
    rows /= abs(rows[:, -count:]).max(axis=1, keepdims=True)
    rows[abs(rows) < _ELIMINATION_NOISE] = 0.0
    return rows[:, :-count] * sizes, rows[:, -count:]


def add_weights(block: Any, layout: Layout, frame: Frame | None) -> Box:
    """Declare the weights, ``scaled``, ``unit``, and the rows that link them. Without a ``frame`` there are no rows."""
    block.costs = pyo.Set(initialize=layout.costs.labels, dimen=None)
    block.features = pyo.Set(initialize=layout.feature_columns.labels, dimen=None)
    pairs = [] if layout.shared else [(cost, feature) for cost in block.costs for feature in block.features]
    levels = layout.intercept_labels
    block.theta = pyo.Var(block.features if layout.shared else pyo.Set(initialize=pairs, dimen=None))
    block.intercept = pyo.Var() if levels is None else pyo.Var(pyo.Set(initialize=levels, dimen=None))
    if not layout.intercepts:
        block.intercept.fix(0.0)
    radius, size = (1.0, 0) if frame is None else (frame.radius, frame.coordinates.size)
    block.radius = pyo.Param(initialize=radius, mutable=True)
    block.reach = pyo.Param(initialize=radius, mutable=True)
    block.scaled = pyo.Var(range(size), bounds=(-1, 1))
    block.unit = pyo.Var(bounds=(0, 1))
    weights = [*block.theta.values(), *list(block.intercept.values())[: layout.intercepts]]
    if frame is None:
        return Box(None, weights, [(None, None)] * len(weights), np.ones(len(weights)), has_huge_weights=False)
    return _add_box(block, weights, layout, frame)


def _add_box(block: Any, weights: list[Any], layout: Layout, frame: Frame) -> Box:
    coordinates, growth = frame.coordinates, block.radius / frame.radius
    for left, right in zip(*_solved_form(coordinates.reduction / frame.radius), strict=True):
        factor = _link_scale(np.r_[left, 1.0])
        point = linear(factor * right, list(block.scaled.values()))
        # Each side takes half of the growth, in orders of magnitude, so that no coefficient becomes extreme.
        block.lower_level.link.add(growth**-0.5 * linear(factor * left, weights) == growth**0.5 * point)
    if frame.has_known_terms:
        block.lower_level.link.add(growth * block.unit == 1)

    # The declared bounds only serve the user's own big-M rows: they are wide enough never to cut the box.
    extent = sum((abs(coordinates.lift(unit)) for unit in np.eye(coordinates.size)), np.zeros(len(weights)))
    coef, intercept = layout.split(extent)
    if not layout.shared:
        coef[:] = coef.max(axis=0)
    intercept[:] = intercept.max(initial=0.0)
    roomy = np.maximum(_HEADROOM * extent, _NARROWEST_BOUND / frame.radius)
    natural = extent * frame.radius
    extreme = (natural > _BOUNDED_RANGE) | ((natural > 0) & (natural < 1 / _BOUNDED_RANGE))
    defaults = [
        (None, None) if free else (-size * block.reach, size * block.reach)
        for size, free in zip(roomy.tolist(), extreme, strict=True)
    ]
    for weight, bounds in zip(weights, defaults, strict=True):
        weight.bounds = bounds
    return Box(frame, weights, defaults, roomy, bool((natural > _BOUNDED_RANGE).any()))


def restrict(block: Any, region: Region, name: str) -> None:
    """Write the bounds of ``region`` on the weights, and its rows as the constraint ``name``."""
    weights, rows = weight_vars(block), region.rows
    for weight, (low, high) in zip(weights, region.bounds.T.tolist(), strict=True):
        if np.isfinite([low, high]).any():
            weight.bounds = low, high
    if rows.nnz:
        block.add_component(name, constraints := ConstraintList())
        for span, (low, high) in zip(map(slice, rows.indptr, rows.indptr[1:]), region.sides.T.tolist(), strict=True):
            if rows.data[span].any():
                constraints.add((low, linear(rows.data[span], [weights[j] for j in rows.indices[span]]), high))


def _is_default(side: Any, default: Any) -> bool:
    """Whether a Var's ``lower`` or ``upper`` is the ``default`` expression, perhaps combined with the domain's end."""
    return side is default or (default is not None and any(part is default for part in getattr(side, "args", ())))


def user_bounds(block: Any) -> tuple[Array, Array]:
    """The bounds that the user put on the weights, through bounds, domains or fixed values."""
    sides = []
    for weight, defaults in zip(weight_vars(block), block.record.box.defaults, strict=True):
        if weight.fixed and weight.value is not None:
            sides.append((weight.value, weight.value))
            continue
        ends = zip((weight.lower, weight.upper), defaults, weight.bounds, weight.domain.bounds(), strict=True)
        low, high = (domain if _is_default(side, default) else value for side, default, value, domain in ends)
        sides.append((-np.inf if low is None else low, np.inf if high is None else high))
    lower, upper = np.array(sides, dtype=float).T
    return lower, upper


def _restore_default_bounds(block: Any) -> None:
    """gdp.hull writes the bounds of the variables it meets back as numbers, which would pass for the user's."""
    for weight, (low, high) in zip(weight_vars(block), block.record.box.defaults, strict=True):
        if low is not None and not _is_default(weight.lower, low) and weight.lb == pyo.value(low):
            weight.lower = low
        if high is not None and not _is_default(weight.upper, high) and weight.ub == pyo.value(high):
            weight.upper = high


def refit_box(block: Any) -> None:
    """Size the box so that it contains the user's bounds and fixed values, and any weights that it is holding."""
    if block.record.box.frame is None:
        return
    _restore_default_bounds(block)
    frame, holding = block.record.box.frame, block.record.box.holding
    lower, upper = user_bounds(block)
    closed = np.isfinite(lower) & np.isfinite(upper)
    low = np.where(np.isfinite(lower), lower, np.minimum(upper, 0.0))
    high = np.where(np.isfinite(upper), upper, np.maximum(lower, 0.0))
    reduction = frame.coordinates.reduction
    needed = (abs(reduction @ (low + high)) + abs(reduction) @ (high - low)).max(initial=0.0) / 2
    largest = np.maximum(abs(low), abs(high))
    if holding is not None:
        needed = max(needed, frame.radius_for(holding))
        largest = np.maximum(largest, abs(holding))
    radius = needed if closed.all() else _HEADROOM * needed
    # Weights that cancel, as equal intercepts do on a grid, set no scale.
    sets_scale = not frame.has_known_terms and needed > ROUNDING * (abs(reduction) @ largest).sum()
    coefs_closed, intercepts_closed = frame.coordinates.layout.split(closed)
    # Where the user's bounds set the scale, a wider box would only make the margin harder to reach.
    if not sets_scale or not (coefs_closed.all() or (intercepts_closed.size and intercepts_closed.all())):
        radius = max(radius, frame.radius)
    elif not coefs_closed.all():
        # The intercepts then lie halfway, in orders of magnitude, between the margin and the box.
        radius = max(radius, min(frame.radius, needed / np.sqrt(frame.margin)))
    block.radius = radius = float(max(min(radius, block.record.box.widest), block.record.box.narrowest))
    block.reach = float(max(radius, frame.radius, (_HEADROOM * largest / block.record.box.extent).max()))


def _solved_radius(block: Any, weights: Array) -> float:
    """The radius of the box in which the solution was found, which may be that of a copy or of an earlier solve."""
    frame, position = block.record.box.frame, position_of(block)
    scaled, unit = position[:-1], position[-1]
    if frame.has_known_terms:
        return frame.radius / unit if unit > 0 else block.radius.value
    point = frame.coordinates.reduce(weights)
    radius = point @ scaled / (scaled @ scaled or 1.0)
    agrees = abs(point - radius * scaled).max(initial=0.0) < _NEGLIGIBLE * frame.margin * radius
    return float(radius if agrees else block.radius.value)


def solved_weights(block: Any) -> Array:
    """The weights that the solver found.

    In extreme units a solver's absolute tolerance blurs the weights but not ``scaled``, so the free ones are
    moved as little as it takes to agree with it.
    """
    lower, upper = user_bounds(block)
    weights = np.clip([weight.value or 0.0 for weight in weight_vars(block)], lower, upper)
    if (frame := block.record.box.frame) is None:
        return weights
    reduction, radius = frame.coordinates.reduction, _solved_radius(block, weights)
    point = radius * position_of(block)[:-1]
    sizes = np.linalg.norm(reduction, axis=0)
    free = (lower < upper) & (sizes > 0)
    if free.any():
        step = np.linalg.lstsq(reduction[:, free] / sizes[free], point - reduction @ weights, rcond=None)[0]
        if abs(step).max() > _NEGLIGIBLE * frame.margin * radius:
            weights[free] += step / sizes[free]
    weights, task = np.clip(weights, lower, upper), block.record.formulation.task
    if not task.decider.may_fail:
        return weights
    # The best forecast often lies on the edge of those that leave a plan, and a solver may pass that by its tolerance.
    region = Region.box(np.array([lower, upper]), task.layout.natural_sizes(task.samples.observed))
    return replace(task, region=region).with_plans(weights)
