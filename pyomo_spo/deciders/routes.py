"""The *routes* to a decision, and the choice among them: a table, a decision diagram, selection, or a solver."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import ClassVar, Protocol, TypeVar

import numpy as np

from pyomo_spo.casetree.limits import MAX_CASES, WorkLimit
from pyomo_spo.casetree.presolve import Parts, drop_implied_rows, simplified_parts, split
from pyomo_spo.casetree.simplex import Infeasible, Unbounded
from pyomo_spo.casetree.vertices.enumeration import find_vertices
from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.diagram.layering import layered_parts
from pyomo_spo.deciders.diagram.route import DiagramRoute
from pyomo_spo.deciders.oracle.route import OracleRoute
from pyomo_spo.deciders.selection import SelectionRoute
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.lp.cross_check import CHECKED_SAMPLES, cross_check
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program

ROUTES = ("table", "diagram", "selection", "oracle")

# The share of the symbolic argmin's work that is risked on a trial, so that a large model is not kept waiting.
_TRIAL_SHARE = 0.05
# Work for a diagram of up to about 200,000 arcs, past which a pass is hardly quicker than a solver.
_DIAGRAM_WORK = 4e6
# A diagram that was asked for by name may take this many times more.
_NAMED_DIAGRAM_FACTOR = 10
# A diagram is given up once this share of the layers to come would pass that work, at the pace of the last one.
_FORESIGHT = 0.25
# Selection is left to a diagram of up to this many nodes, which counts its decisions and may have them enumerated.
_SELECTION_STATES = 2000
# Choosing a route may take this share of the time, or this many seconds if that is more.
_CHOOSING_SHARE, _CHOOSING_SECONDS = 0.5, 0.7

T = TypeVar("T")


class Route(Protocol):
    """Solves a program, as a minimisation, for (N, d) costs."""

    name: ClassVar[str]

    def decide(self, costs: Array) -> Array:
        """(N, variables) optimal decisions. Ties go by a fixed rule that sees only that sample's costs."""

    def best(self, costs: Array) -> Array:
        """(N, variables) decisions of least value, with no allowance for ties."""

    def regret(self, predicted: Array, observed: Array) -> Array:
        """(N,) regret of the worst decision that ``predicted`` makes optimal. It is never negative."""


def choosing_budget(*, named: bool = False) -> Budget:
    """The time for choosing a route. One that is ``named`` needs no choosing, and may take all that is left."""
    left = enforced().left
    return Budget(left if named else min(max(_CHOOSING_SHARE * left, _CHOOSING_SECONDS), left))


def in_time(choose: Callable[[], T], budget: Budget) -> T | None:
    """What ``choose`` returns, or None if ``budget`` runs out first or after Ctrl-C. The oracle then stands in."""
    if budget.is_open:
        with budget.attempt():
            return choose()
    return None


def choose_route(
    program: Program, matrices: Matrices, table: Callable[[], DecisionTable], name: str | None, max_cases: int
) -> Route:
    """The route called ``name``, or else the first that is small of the table, the diagram, selection and the oracle.

    ``table`` derives the table, or raises TooLargeError. Work is counted and not timed, so the choice is the
    same on every machine.
    """
    if name is None:
        route = _first_small_route(program, matrices, table, max_cases)
    else:
        route = _named_route(program, matrices, table, name)
    # The oracle checks itself, on the first samples that it is given.
    if not isinstance(route, OracleRoute):
        costs = _trial_costs(matrices)
        for cost, decision in zip(costs, route.best(costs), strict=True):
            cross_check(matrices, cost, decision)
    return route


def _trial_costs(matrices: Matrices) -> Array:
    """Random costs of both signs, whose terms are about as large as the known ones."""

    def usual(values: Array) -> float:
        return float(np.median(abs(values[values != 0]))) if values.any() else 1.0

    draws = np.random.default_rng(0).normal(size=(CHECKED_SAMPLES, matrices.usage.shape[0]))
    return draws * usual(matrices.known) / usual(matrices.usage.data)


def _first_small_route(
    program: Program, matrices: Matrices, table: Callable[[], DecisionTable], max_cases: int
) -> Route:
    selection = SelectionRoute.of(matrices)
    if selection is not None and selection.states > max(_SELECTION_STATES, max_cases):
        return selection
    work = _TRIAL_SHARE * WorkLimit.for_cases(max_cases).work
    presolve = cache(partial(simplified_parts, program))
    if _can_enumerate_each(presolve, lambda: WorkLimit(work, max_cases)):
        with suppress(TooLargeError):
            return table()
    try:
        parts = layered_parts(presolve, WorkLimit(_DIAGRAM_WORK), _FORESIGHT)
    except InputError:
        return selection or OracleRoute(matrices)
    if all(part.layers.count() <= max_cases for part in parts):
        with suppress(TooLargeError):
            return table()
    return DiagramRoute.of(parts, matrices)


def _named_route(program: Program, matrices: Matrices, table: Callable[[], DecisionTable], name: str) -> Route:
    if name == "oracle":
        return OracleRoute(matrices)
    try:
        if name == "table":
            return table()
        if name == "diagram":
            work_limit = WorkLimit(_NAMED_DIAGRAM_FACTOR * _DIAGRAM_WORK)
            return DiagramRoute.of(layered_parts(partial(simplified_parts, program), work_limit), matrices)
        if (selection := SelectionRoute.of(matrices)) is None:
            raise InputError("it does more than choose a number of items from each of some separate groups")
        return selection
    except InputError as error:
        if name == "table" and not isinstance(error, TooLargeError):
            raise
        reason = "it has too many decisions to enumerate within max_cases" if name == "table" else error
        raise type(error)(
            f"route={name!r} does not suit this model: {reason}. Leave route= out to have one chosen, or pass "
            "route='oracle', which takes any model."
        ) from None


def can_enumerate(program: Program, work_limit: WorkLimit) -> bool:
    """Whether the vertices of all parts together can be enumerated within ``work_limit``."""
    return _can_enumerate_each(partial(simplified_parts, program), lambda: work_limit)


def _can_enumerate_each(presolve: Callable[[], Parts], trial: Callable[[], WorkLimit]) -> bool:
    """Whether the vertices of every part can be enumerated, where ``trial()`` gives the limit of each step."""
    try:
        for _, component in presolve():
            # Unless its costs all but move together, such a part has more cases than costs.
            if len(component.costs) > max(trial().max_cases, MAX_CASES):
                return False
            for _, part in split(drop_implied_rows(component, trial().share(_TRIAL_SHARE))):
                trial().check_cases(len(find_vertices(part, trial())))
    except TooLargeError:
        return False
    except (Infeasible, Unbounded):
        # Only the full derivation can mend rows that rounding has crossed, or say what is wrong.
        return True
    return True
