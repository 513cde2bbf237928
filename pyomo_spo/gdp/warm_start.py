"""The feasible point that a block holds for solvers that take a warm start. It does not count as a solution."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.common.numeric_types import RegisterNumericType

from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Values
from pyomo_spo.gdp.placement import assign, point_values
from pyomo_spo.gdp.weights import user_bounds, weight_vars
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import Training

SHORT_WORK, SHORT_SECONDS = 1.0, 3.0
"""The work of a training that only serves a plain solver, and the most seconds that it may take."""

# The most mistakes that are accepted for the sake of the margin.
_WIDENINGS = 30
# Where a point misses the margin, it is moved at random by these shares of its size, each a few times.
_NUDGES, _TRIES = (1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3), 30


class Unsolved(float):
    """A value of a warm start. Whatever a solver loads in its place is a plain number, even if it is the same."""


RegisterNumericType(Unsolved)


class Starts(NamedTuple):
    """Good weights, and others to try if those miss the margin."""

    best: Array
    wider: Callable[[Budget], Iterable[Array]] = lambda budget: ()
    """Weights that separate the decisions by ever more, for ever more regret."""
    others: Sequence[Array] = ()


def is_unsolved(block: Any) -> bool:
    """Whether nothing has been loaded into ``block`` since it was built."""
    if block._box.frame is None:
        return any(weight.value is None for weight in weight_vars(block))
    return bool(len(block.scaled)) and all(
        x.value is None or isinstance(x.value, Unsolved) for x in block.scaled.values()
    )


def hold(block: Any, weights: Array) -> None:
    """Put ``weights`` and their point into ``block``, which stays unsolved."""
    assign([(variable, Unsolved(value)) for variable, value in point_values(block, weights)])


def _declared_bounds(block: Any) -> Array:
    """(2, weights) the user's bounds and fixed values, within the block's own."""
    bounds = np.array([weight.bounds for weight in weight_vars(block)], dtype=float).T
    return np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds).clip(*user_bounds(block))


def into_the_box(block: Any, weights: Array) -> Array:
    """Weights that decide as the allowed ``weights`` do: in the box, and as near its edge as the bounds allow."""
    task, frame, bounds = block._formulation.task, block._box.frame, _declared_bounds(block)
    point = frame.coordinates.reduce(weights)
    most = 1.0 if frame.has_known_terms or not point.any() else block.radius.value / abs(point).max()
    bare = frame.coordinates.lift(most * point)
    if (bare.clip(*bounds) == bare).all():
        return bare
    # The last variable multiplies the point.
    sizes = task.layout.natural_sizes(task.samples.observed)
    rows = np.column_stack([frame.coordinates.reduction * sizes, -most * point]) / block.radius.value
    lower, upper = np.column_stack([bounds / sizes, [frame.has_known_terms, 1.0]])
    model = LinearModel(rows, (0.0, 0.0), (lower, upper), -np.eye(1, len(lower), len(sizes))[0])
    found = model.solve(SHORT_SECONDS) == "optimal" and model.values[-1] > 0
    return (model.values[:-1] * sizes if found else weights).clip(*bounds)


def good_weights(block: Any, train: bool) -> Starts:
    """The weights that the user has set. Else, within their bounds, least squares or the end of a short training."""
    task, values = block._formulation.task, [weight.value for weight in weight_vars(block)]
    if (
        all(weight.fixed or not isinstance(weight.value, Unsolved) for weight in weight_vars(block))
        and None not in values
    ):
        return Starts(np.array(values, dtype=float))
    lower, upper = user_bounds(block)
    # Bounds that cross are for the solver to report.
    region = Region.box(np.array([np.minimum(lower, upper), upper]), task.layout.natural_sizes(task.samples.observed))
    task, budget = replace(task, region=region), Budget(SHORT_SECONDS, work=SHORT_WORK)
    plain = into_the_box(block, task.least_squares())
    if not train:
        return Starts(plain)
    training, methods = Training(task, Settings()), exact_methods()
    try:
        with enforcing(budget.with_grace()):
            trained = into_the_box(block, training.run(methods, budget).weights)
    except Unsolvable:
        # The rows rule out a forecast without a plan or a recourse, so a solver can still find a predictor.
        return Starts(plain)
    return Starts(
        trained,
        lambda budget: (into_the_box(block, own) for own in methods[-1].by_increasing_margin(training, budget)),
        [plain],
    )


def hold_least_squares(block: Any) -> None:
    """Give a new block its first values, if any solver can take it."""
    if block._box.frame is not None:
        hold(block, good_weights(block, train=False).best)


def _near(block: Any, weights: Array) -> Iterator[Array]:
    """``weights``, and then others that lie ever further from them."""
    frame, random, bounds = block._box.frame, np.random.default_rng(0), _declared_bounds(block)
    yield weights
    size = abs(frame.coordinates.reduce(weights)).max(initial=0.0)
    for share in np.repeat(_NUDGES, _TRIES).tolist():
        step = frame.coordinates.lift(share * size * random.uniform(-1, 1, frame.coordinates.size))
        yield ((1 - share * (not frame.has_known_terms)) * weights + step).clip(*bounds)
    yield (0 * weights).clip(*bounds)


def _solution_near(block: Any, weights: Array, budget: Budget) -> tuple[Array, Values] | None:
    for own in _near(block, weights):
        position = block._box.frame.position(own, block.radius.value)
        if abs(position).max() <= 1 + 1e-9 and (values := block._formulation.start_at(block, position)) is not None:
            return own, values
        if not budget.left:
            break
    return None


def leave_start(block: Any, starts: Starts, charged: Any) -> None:
    """Fill the written ``block`` with the least ``charged`` solution near the ``starts``, or with weights alone."""
    budget, least, (weights, values) = Budget(SHORT_SECONDS), np.inf, (starts.best, Values())
    for series in (chain([starts.best], islice(starts.wider(budget), _WIDENINGS)), starts.others):
        for own in series:
            if (found := _solution_near(block, own, budget)) is not None:
                assign(found[1])
                if (charge := pyo.value(charged)) < least:
                    least, (weights, values) = charge, found
            if not budget.left or least <= block._formulation.regret(own) * (1 + SOLVER_TOLERANCE):
                break
    assign(values)
    hold(block, weights)
