"""Pictures of the loss over two weights, and of the decisions over two costs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import labelled
from pyomo_spo.data.matching import match_table
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, Table
from pyomo_spo.deciders.linear import LinearDecider, as_linear
from pyomo_spo.plot.axes import PLAIN, axes_for, check_kind, load_pyplot
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.predictors.reading import read_history, read_start
from pyomo_spo.predictors.restrictions import find_weights
from pyomo_spo.problem import Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A region below this share of the window is an edge or a corner that rounding has widened.
_SLIVER = 1e-9
_LABEL_LINES = 5


def _window(limits: Any, axes: Columns | None = None) -> Array:
    """(2, 2): the low and the high end of each axis. The pairs may be labelled as ``axes``."""
    found = labelled(limits, "limits")
    texts = [label for axis in found.axes if axis.labels is not None for label in axis.labels if isinstance(label, str)]
    by_label = axes is not None and (isinstance(limits, Mapping) or any(axes.find(text) is not None for text in texts))
    ends = match_table(found, axes, "limits").values.T if axes and by_label else found.numbers("limits")
    if isinstance(limits, Mapping) and not by_label:
        raise InputError("limits is a mapping. Pass (low, high), or such a pair for each of the two weights in turn.")
    if ends.shape not in ((2,), (2, 2)) or (ends[..., 0] >= ends[..., 1]).any():
        raise InputError(f"limits is {limits!r}. Pass (low, high) with low below high, or such a pair for each axis.")
    return np.broadcast_to(ends, (2, 2))


def _place(layout: Layout, at: Any) -> tuple[Any, ...]:
    """An index into ``coef``. Whole numbers are positions, and anything else is read as labels."""
    numbered = np.array(at, dtype=object).ravel()
    if all(isinstance(part, int | np.integer) for part in numbered):
        return tuple(numbered)
    return find_weights(layout, at, "weights")[-len(layout.coef_shape) :]


def _positions(layout: Layout, weights: Any) -> list[int]:
    """Where the two chosen entries of ``coef`` stand in the vector of weights."""
    if layout.coef_size < 2:
        raise InputError("A surface needs two weights, and these features give fewer. Add a feature.")
    if weights is None:
        return [0, 1]
    try:
        first, second = (np.ravel_multi_index(_place(layout, at), layout.coef_shape).item() for at in weights)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"weights is {weights!r}. Pass two positions in coef, which has the shape {layout.coef_shape}, or labels."
        ) from error
    if first == second:
        raise InputError(f"weights is {weights!r}. Pass two different positions.")
    return [first, second]


def _weight_name(layout: Layout, position: int) -> str:
    cost, feature = divmod(position, layout.coef_shape[-1])
    name = f"weight of feature {layout.feature_columns.names[feature]}"
    return name if layout.shared else f"{name} in {layout.costs.names[cost]}"


def _centre(layout: Layout, samples: Samples, around: Any) -> Array:
    """The weights of the predictor ``around``, or by default those of least squares."""
    if around is None:
        return least_squares(layout, samples.observed, samples.shares)
    try:
        return read_start(layout, around)
    except InputError as error:
        raise InputError(str(error).replace("start", "around")) from error


def _losses(layout: Layout, observed: Array, decider: LinearDecider, points: Array) -> Array:
    """(M, 2): the mean SPO and SPO+ loss at each of M vectors of weights."""
    optimal = decider.images(decider.optima(observed))
    losses = []
    for point in points:
        predicted = layout.predict(point)
        surrogate = decider.spo_plus(predicted, observed, optimal)[0]
        losses.append((decider.regret(predicted, observed).mean(), surrogate.mean()))
    return np.array(losses)


def loss_surface(
    problem: Problem,
    features: Any,
    observed: Any,
    *,
    around: Any = None,
    weights: Any = None,
    limits: Any = None,
    resolution: int = 61,
    given: Any = None,
    ax: Any = None,
) -> tuple[Axes, Axes]:
    """Draw the mean regret (the SPO loss) beside its convex surrogate, SPO+, as two weights vary.

    Both panels mark the grid point at which each loss is least.

    Parameters
    ----------
    problem, features, observed, given
        As in ``spo.fit``.
    around : Predictor or Result, optional
        It supplies the other weights and the intercepts. By default, least squares.
    weights : pair, optional
        Two entries of ``coef``, by position or label: ``(cost, feature)`` each, or ``feature`` for shared weights.
        By default, the first.
    limits : (low, high), or such a pair for each weight, optional
        By default, a window around the two weights that reaches past 0.
    resolution : int
        Grid points along each axis. Every sample's lower level is solved twice at each point.
    ax : pair of Axes, optional
    """
    load_pyplot()
    check_kind("problem", problem, Problem, "spo.Problem")
    problem._deciders.require_linear("loss_surface, with its SPO+ loss,", "Draw problem.regret yourself.")
    steps = options.count("resolution", resolution, least=2)
    level, intercept = problem._level, True if around is None else "per_cost"
    layout, samples = read_history(level.costs, features, observed, intercept, families=level.families)
    centre = _centre(layout, samples, around)
    chosen = _positions(layout, weights)
    reach = 2 * (np.abs(centre[chosen]).max() or 1.0)
    window = centre[chosen, None] + [-reach, reach] if limits is None else _window(limits)
    decider = as_linear(problem._bind(given, samples))
    left, right = axes_for(ax, 2, (10, 4.4))

    across, up = np.meshgrid(*(np.linspace(low, high, steps) for low, high in window))
    grid = np.column_stack([across.ravel(), up.ravel()])
    points = np.tile(centre, (len(grid), 1))
    points[:, chosen] = grid
    losses = _losses(layout, samples.observed, decider, points)
    # Regret is flat in places: of its least points, show the one nearest to the surrogate's.
    surrogate_best = losses[:, 1].argmin()
    regret_best = np.lexsort((np.hypot(*(grid - grid[surrogate_best]).T), losses[:, 0]))[0]
    for panel, values, title in zip((left, right), losses.T, ("SPO loss (mean regret)", "SPO+ loss"), strict=True):
        mesh = panel.pcolormesh(across, up, values.reshape(steps, steps), shading="nearest", rasterized=True)
        panel.figure.colorbar(mesh, ax=panel)
        for best, marker, size, name in ((regret_best, "*", 14, "SPO"), (surrogate_best, "o", 6, "SPO+")):
            label = f"least {name} loss: regret {losses[best, 0]:.3g}"
            panel.plot(*grid[best], marker, color="white", markeredgecolor="black", markersize=size, label=label)
        panel.set_title(title)
        panel.set_xlabel(_weight_name(layout, chosen[0]), **PLAIN)
        panel.set_ylabel(_weight_name(layout, chosen[1]), **PLAIN)
    right.legend(loc="upper left", fontsize="small")
    return left, right


def _clip(polygon: Array, half_plane: Array) -> Array:
    """The part of a convex ``polygon`` (corners, 2) where ``half_plane · (c₁, c₂, 1) ≤ 0``."""
    heights = polygon @ half_plane[:2] + half_plane[2]
    corners = []
    for here, there, low, high in zip(polygon, np.roll(polygon, -1, 0), heights, np.roll(heights, -1), strict=True):
        if low <= 0:
            corners.append(here)
        if min(low, high) < 0 < max(low, high):
            corners.append(here + (there - here) * low / (low - high))
    return np.reshape(corners, (-1, 2))


def _area(polygon: Array) -> float:
    after = np.roll(polygon, -1, 0)
    return abs(float((polygon[:, 0] * after[:, 1] - after[:, 0] * polygon[:, 1]).sum())) / 2


def regions(problem: Problem, *, limits: Any = (-1.0, 1.0), given: Any = None, ax: Any = None) -> Axes:
    """Draw the argmin of a problem with two costs: the polygon of costs in which each decision is optimal.

    Parameters
    ----------
    limits : (low, high), or such a pair for each cost, in order or by label
    given : mapping, optional
        One sample's values of the Params that the problem was ``given``.
    """
    colours = load_pyplot().get_cmap("Set3")
    check_kind("problem", problem, Problem, "spo.Problem")
    problem._deciders.require_linear("The picture of the argmin", "Draw problem.decide yourself.")
    names = problem._level.costs.names
    if len(names) != 2:
        raise InputError(
            f"Regions are drawn for two costs, and the problem has {len(names)}. "
            "Make a Problem of two entries, as in cost=[m.price[0], m.price[1]]."
        )
    (west, east), (south, north) = _window(limits, problem._level.costs)
    decider = as_linear(problem._bind(given, Table(np.empty((1, 0)), single=True)))
    cases = decider.argmin(0).cases
    decisions = np.array([[float(case.decision[name]) for name in problem.variables] for case in cases])
    images = decider.images(decisions, np.zeros(len(decisions), dtype=int))
    differs = np.ptp(decisions, axis=0) > 0 if len(decisions) > 1 else np.ones(decisions.shape[1], dtype=bool)
    frame = np.array([(west, south), (east, south), (east, north), (west, north)])
    (axes,) = axes_for(ax, 1, (5.2, 5))
    for number, (decision, image) in enumerate(zip(decisions, images, strict=True)):
        polygon = frame
        for rival in images:
            polygon = _clip(polygon, image - rival)
        if _area(polygon) > _SLIVER * _area(frame):
            axes.fill(*polygon.T, facecolor=colours(number % colours.N), edgecolor="black", linewidth=0.8)
            shown = [f"{problem.variables[j]} = {decision[j]:g}" for j in np.flatnonzero(differs)]
            text = "\n".join(shown if len(shown) <= _LABEL_LINES else [*shown[: _LABEL_LINES - 1], "…"])
            across, up = polygon.mean(axis=0)
            axes.text(across, up, text, ha="center", va="center", fontsize="small", **PLAIN)
    axes.set(xlim=(west, east), ylim=(south, north), title="The optimal decision")
    axes.set_xlabel(names[0], **PLAIN)
    axes.set_ylabel(names[1], **PLAIN)
    return axes
