"""The Decider for samples whose programs differ, through their given data.

Samples with equal data form a *group*, and share all work. ``numbers`` are the values of the template's formulas.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from pyomo_spo.casetree import Program, derive
from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.core.budget import enforced
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.data.tables import Array, Table
from pyomo_spo.deciders.argmin import Argmin
from pyomo_spo.deciders.linear import LinearDecider, is_small_table
from pyomo_spo.deciders.oracle.compiled import surely_feasible
from pyomo_spo.deciders.oracle.programs import Programs, rows_by_group
from pyomo_spo.deciders.oracle.relaxation import SolverFailure
from pyomo_spo.deciders.oracle.route import Oracle, OracleRoute
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.deciders.routes import Route, can_enumerate, choose_route, choosing_budget, in_time
from pyomo_spo.deciders.solvability import check_bounded, check_bounds, check_feasible
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.model.given import check_defined, sample_name
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.model.template import Template

# Choosing a route takes about as long as this many solves, so smaller groups are left to the solver.
_MIN_GROUP_SIZE = 100
# Diagrams take megabytes each, so only this many of the largest groups get a route.
_MAX_ROUTES = 16
# The work of enumerating the decisions of all groups, in the units of a WorkLimit: about two seconds in all.
_ENUMERATION_WORK = 3e6
# The work of building and tabulating a program, for each of its variables and rows, beside finding its vertices.
_WORK_PER_ITEM = 400
# One group may take this many times its even share, so that a hopeless enumeration ends at the first group.
_MAX_GROUP_SHARE = 3

T = TypeVar("T")


class GivenDataDecider(LinearDecider):
    """Gives each large group a route of its own, and solves the other samples on one oracle."""

    _is_relaxed = False

    def __init__(self, level: LowerLevel, template: Template, given: Table, route: str | None, max_cases: int) -> None:
        self._level, self._template, self._route_name = level, template, route
        self._routes_chosen = False
        self._index, self._width = given.index, len(template.outline.known)
        numbers = template.numbers(given.values)
        check_defined(level.given, template, numbers, given.index)
        # Groups are numbered in order of appearance, so that the first faulty sample is the one that is named.
        found: dict[bytes, int] = {}
        self._groups = np.array([found.setdefault(row.tobytes(), len(found)) for row in numbers], dtype=int)
        self._first_samples = np.unique(self._groups, return_index=True)[1]
        self._numbers = numbers[self._first_samples]
        super().__init__(len(given), template.program(numbers[0]) if len(found) == 1 else template.symbolic, given)
        self.max_cases = max_cases
        self._argmins: dict[int, Argmin] = {}
        self._routes: dict[int, Route] = {}
        self._programs = Programs(template.outline, template, self._numbers)

    def check_solvable(self) -> None:
        """Refuse the first sample that is infeasible, or unbounded for some cost."""
        template, outline = self._template, self._level.program
        # Given values are finite, so only coefficients can change whether a program is bounded.
        coefficients = template.formulas_in("rows", "usage", "known")
        bounded: set[bytes] = set()
        solved, solver = surely_feasible(self._programs), cache(lambda: VertexSolver(template.outline))
        first = np.unique(self._numbers[:, coefficients], axis=0, return_index=True)[1] if coefficients else [0]
        for group in np.union1d(np.flatnonzero(~solved), first).tolist():
            enforced().check()
            sample, numbers, matrices = self._first_samples[group], self._numbers[group], self._programs.matrices(group)
            try:
                if not solved[group]:
                    check_bounds(outline, matrices)
                    solver().load(matrices)
                    try:
                        solver().feasible()
                    except SolverFailure:
                        check_feasible(outline, matrices)
                if (key := numbers[coefficients].tobytes()) not in bounded:
                    check_bounded(outline, matrices)
                    bounded.add(key)
            except InputError as error:
                name = sample_name(sample, self._index)
                raise InputError(f"The given values of {name} cannot be used. {error}") from None

    @property
    def route(self) -> Route | None:
        if len(self._numbers) > 1:
            return None
        if 0 not in self._routes:
            self._routes[0] = self._within_time(lambda: self._route_of(0)) or OracleRoute(self.matrices(0))
        return self._routes[0]

    @property
    def name(self) -> str:
        if (route := self.route) is not None:
            return route.name
        self._choose_routes()
        names = [self._routes.get(group, OracleRoute).name for group in self._groups.tolist()]
        return max(sorted(set(names)), key=names.count, default=OracleRoute.name)

    def take(self, samples: Array) -> LinearDecider:
        assert self.given is not None
        given = Table(self.given.values[samples])
        taken = GivenDataDecider(self._level, self._template, given, self._route_name, self.max_cases)
        taken.signed_totals, taken.fingerprint = self.signed_totals, self.fingerprint
        if self._is_relaxed:
            taken._programs, taken._is_relaxed = taken._programs.relaxed(), True
        return taken

    def relaxed(self) -> LinearDecider | None:
        if self.name != OracleRoute.name or not self._programs.outline.integer.any():
            return None
        relaxed = copy.copy(self)
        relaxed._programs, relaxed._route_name, relaxed._routes = self._programs.relaxed(), OracleRoute.name, {}
        relaxed._is_relaxed = True
        return relaxed

    def plan(self, forecasts: Array) -> Array:
        # Routes break a MILP's ties differently, and a sample's decision must not depend on its neighbours.
        if self._route_name in (None, OracleRoute.name):
            return self._oracle.decide(forecasts)
        decisions = np.empty((len(forecasts), self._width))
        rest = self._by_routes(np.arange(len(self)), decisions, lambda route, rows: route.decide(forecasts[rows]))
        decisions[rest] = self._oracle.decide(forecasts[rest], rest)
        return decisions

    def best(self, costs: Array, samples: Array | None = None) -> Array:
        return self._best(self._oracle.best, costs, samples)

    def roughly_best(self, costs: Array, samples: Array) -> Array:
        return self._best(self._oracle.roughly_best, costs, samples)

    def optima(self, observed: Array, samples: Array | None = None) -> Array:
        return self._best(self._oracle.optima, observed, samples)

    def _best(self, solve: Callable[[Array, Array], Array], costs: Array, samples: Array | None) -> Array:
        samples = np.arange(len(self)) if samples is None else np.asarray(samples, dtype=int)
        decisions = np.empty((len(costs), self._width))
        rest = self._by_routes(samples, decisions, lambda route, rows: route.best(costs[rows]))
        decisions[rest] = solve(costs[rest], samples[rest])
        return decisions

    def regret(self, forecasts: Array, observed: Array, samples: Array | None = None) -> Array:
        samples, regret = np.arange(len(self)) if samples is None else samples, np.empty(len(forecasts))
        rest = self._by_routes(samples, regret, lambda route, rows: route.regret(forecasts[rows], observed[rows]))
        regret[rest] = self._oracle.regret(forecasts[rest], observed[rest], samples[rest])
        return regret

    def images(self, decisions: Array, samples: Array | None = None) -> Array:
        groups = self._groups if samples is None else self._groups[samples]
        return self._template.images(decisions, self._numbers[groups])

    def matrices(self, sample: int) -> Matrices:
        return self._template.matrices(self._numbers[self._groups[sample]])

    def program(self, sample: int) -> Program:
        return self._template.program(self._numbers[self._groups[sample]])

    def argmin(self, sample: int) -> Argmin:
        return self._derive(int(self._groups[sample]))

    def _derive(self, group: int) -> Argmin:
        if group not in self._argmins:
            solution = derive(self._template.program(self._numbers[group]), max_cases=self.max_cases)
            self._argmins[group] = Argmin(solution, self._level.costs)
        return self._argmins[group]

    def tables(self, max_cases: int) -> list[DecisionTable] | None:
        if not self._within_time(lambda: self._can_tabulate(max_cases)):
            return None
        try:
            self.use_tables()
        except TooLargeError:
            return None
        return [self.argmin(sample)._table for sample in range(len(self))]

    def _can_tabulate(self, max_cases: int) -> bool:
        if len(self._numbers) in (1, len(self._routes)) or self._route_name is not None:
            return all(is_small_table(self._route_of(group), max_cases) for group in range(len(self._numbers)))
        return self._can_enumerate_all(min(max_cases, self.max_cases))

    def use_tables(self) -> None:
        self._routes.update([(group, self.argmin(first)._table) for group, first in enumerate(self._first_samples)])

    def _can_enumerate_all(self, max_cases: int) -> bool:
        outline, count = self._level.program, len(self._numbers)
        work = _ENUMERATION_WORK - count * _WORK_PER_ITEM * (len(outline.variables) + len(outline.rows))
        work_limit = WorkLimit(work, max_cases)
        return work > 0 and all(
            can_enumerate(
                self._template.program(numbers), work_limit.share(min(1.0, _MAX_GROUP_SHARE / (count - done)))
            )
            for done, numbers in enumerate(self._numbers)
        )

    def _within_time(self, choose: Callable[[], T]) -> T | None:
        return in_time(choose, choosing_budget(named=self._route_name is not None))

    def _route_of(self, group: int) -> Route:
        if group not in self._routes:
            program = self._template.program(self._numbers[group])
            self._routes[group] = choose_route(
                program, Matrices.of(program), lambda: self._derive(group)._table, self._route_name, self.max_cases
            )
        return self._routes[group]

    def _choose_routes(self) -> None:
        if not self._routes_chosen:
            self._within_time(self._route_groups)
            self._routes_chosen = True

    def _route_groups(self) -> None:
        """Choose routes for the groups that are large enough to repay it, or for all if the user has named a route."""
        sizes = np.bincount(self._groups)
        if self._route_name is None:
            largest = np.argsort(-sizes, kind="stable")[:_MAX_ROUTES]
            for group in largest[sizes[largest] >= _MIN_GROUP_SIZE].tolist():
                if isinstance(self._route_of(group), OracleRoute):
                    # The groups are alike, so the others would only spend as long to get the same.
                    break
        elif self._route_name != OracleRoute.name:
            for group in range(len(sizes)):
                self._route_of(group)

    def _by_routes(self, samples: Array, answers: Array, ask: Callable[[Route, Array], Array]) -> Array:
        """Fill in the rows of ``answers`` whose ``samples`` have a table or a diagram; return the other rows."""
        self._choose_routes()
        groups = self._groups[samples]
        routed = np.isin(groups, [group for group, route in self._routes.items() if route.name != OracleRoute.name])
        places = np.flatnonzero(routed)
        for group, rows in rows_by_group(groups[routed]):
            answers[places[rows]] = ask(self._routes[group], places[rows])
        return np.flatnonzero(~routed)

    @cached_property
    def _solvers(self) -> Oracle:
        return Oracle(self._programs, self._groups, self.given.index if self.given else None)

    @property
    def _oracle(self) -> Oracle:
        self._solvers.n_jobs = self.n_jobs
        return self._solvers
