"""The cuts and the warm start that a plain solver gets. The start does not count as a solution."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.gdp.decisions import is_constrained
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Values
from pyomo_spo.gdp.placement import assign, is_unsolved, point_values
from pyomo_spo.gdp.weights import solved_weights, user_bounds, weight_vars
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import Training

SHORT_WORK, SHORT_SECONDS = 1.0, 3.0
"""The work of a training that only serves a plain solver, and the most seconds that it may take."""

# The most seconds for the cuts of a block. Their work is counted, and as a rule ends far sooner.
_CUT_SECONDS = 10.0
# The most mistakes that are accepted for the sake of the margin.
_WIDENINGS = 30
# Where a point misses the margin, it is moved at random by these shares of its size, each a few times.
_NUDGES, _TRIES = (1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3), 30


class Starts(NamedTuple):
    """Good weights, and others to try if those miss the margin."""

    best: Array
    wider: Callable[[Budget], Iterable[Array]] = lambda budget: ()
    """Weights that separate the decisions by ever more, for ever more regret."""
    others: Sequence[Array] = ()


def _declared_bounds(block: Any) -> Array:
    """(2, weights) the user's bounds and fixed values, within the block's own."""
    bounds = np.array([weight.bounds for weight in weight_vars(block)], dtype=float).T
    return np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds).clip(*user_bounds(block))


def into_the_box(block: Any, weights: Array) -> Array:
    """Weights that decide as the allowed ``weights`` do: in the box, and as near its edge as the bounds allow."""
    task, frame, bounds = block.record.formulation.task, block.record.box.frame, _declared_bounds(block)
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
    task, values = block.record.formulation.task, [weight.value for weight in weight_vars(block)]
    if None not in values:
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
        lambda budget: (
            into_the_box(block, candidate) for candidate in methods[-1].by_increasing_margin(training, budget)
        ),
        [plain],
    )


def _near(block: Any, weights: Array) -> Iterator[Array]:
    """``weights``, and then others that lie ever further from them."""
    frame, random, bounds = block.record.box.frame, np.random.default_rng(0), _declared_bounds(block)
    yield weights
    size = abs(frame.coordinates.reduce(weights)).max(initial=0.0)
    for share in np.repeat(_NUDGES, _TRIES).tolist():
        step = frame.coordinates.lift(share * size * random.uniform(-1, 1, frame.coordinates.size))
        yield ((weights if frame.has_known_terms else (1 - share) * weights) + step).clip(*bounds)
    yield (0 * weights).clip(*bounds)


def _solution_near(block: Any, weights: Array, budget: Budget) -> tuple[Array, Values] | None:
    for nearby in _near(block, weights):
        position = block.record.box.frame.position(nearby, block.radius.value)
        if (
            abs(position).max() <= 1 + 1e-9
            and (values := block.record.formulation.start_at(block, position)) is not None
        ):
            return nearby, values
        if not budget.left:
            break
    return None


def leave_start(block: Any, starts: Starts) -> None:
    """Fill ``block`` with the solution of least charge near the ``starts``, or with weights alone."""
    budget, least = Budget(SHORT_SECONDS), np.inf
    weights, values = starts.best, Values()
    for series in (chain([starts.best], islice(starts.wider(budget), _WIDENINGS)), starts.others):
        for candidate in series:
            if (found := _solution_near(block, candidate, budget)) is not None:
                assign(found[1])
                if (charge := pyo.value(block.charged)) < least:
                    least, (weights, values) = charge, found
            if not budget.left or least <= block.record.formulation.regret(candidate) * (1 + SOLVER_TOLERANCE):
                break
    assign([*values, *point_values(block, weights)])


def add_cuts_and_start(block: Any) -> None:
    """Once: add the cuts, and the warm start unless there is a solution. Also the rows that ``decision`` may need."""
    record, formulation = block.record, block.record.formulation
    has_new_rows = is_constrained(block) and formulation.pin_decisions(block)
    if record.is_prepared and not has_new_rows:
        return
    starts = good_weights(block, record.strengthen) if is_unsolved(block) else Starts(solved_weights(block))
    if record.strengthen and not record.is_prepared:
        formulation.strengthen(block, formulation.task, starts.best, Budget(_CUT_SECONDS))
    if is_unsolved(block):
        leave_start(block, starts)
    elif has_new_rows:
        assign(formulation.values_at(block, starts.best))
    record.is_prepared = True
