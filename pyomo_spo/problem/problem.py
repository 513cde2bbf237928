"""The public ``Problem``: a Pyomo model whose costs or right-hand sides are to be predicted."""

from __future__ import annotations

import hashlib
import math
import numbers
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from pyomo_spo.casetree import MAX_CASES, derive, fingerprint
from pyomo_spo.clock import OutOfTime, enforced, enforcing, route_deadline_now
from pyomo_spo.data import files
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, Table, align, listing
from pyomo_spo.errors import InputError
from pyomo_spo.options import number, one_of
from pyomo_spo.problem.argmin import Argmin, read_argmin
from pyomo_spo.problem.deciders.decider import Decider, UniformDecider
from pyomo_spo.problem.deciders.given_data import GivenDataDecider
from pyomo_spo.problem.deciders.oracle.route import OracleRoute
from pyomo_spo.problem.deciders.recourse.decider import RecourseDecider, refuse_uncertain
from pyomo_spo.problem.deciders.recourse.infeasibility import check_given
from pyomo_spo.problem.deciders.recourse.templates import Templates
from pyomo_spo.problem.deciders.routes import ROUTES, Route, choose_route
from pyomo_spo.problem.deciders.table import DecisionTable
from pyomo_spo.problem.losses import interpolated_regret, smoothed_regret, spo_plus
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.reading.extraction import LowerLevel, extract
from pyomo_spo.problem.reading.formula import Formula, Number
from pyomo_spo.problem.reading.given import read_given, refuse_given, sample_name
from pyomo_spo.problem.reading.proportions import in_proportion
from pyomo_spo.problem.reading.solvability import check_bounded, check_feasible, check_plans_bounded
from pyomo_spo.problem.writing import write_costs, write_decision
from pyomo_spo.threads import one_thread

# Checking the given data may take this share of the time.
_CHECKING_SHARE = 0.25


class Rows(Protocol):
    """Samples, of which only the number and the pandas row index matter."""

    @property
    def index(self) -> Any:
        """The pandas row index, or None."""

    def __len__(self) -> int: ...


_ONE_SAMPLE = Table(np.empty((1, 0)), single=True)


def _one_vector(data: Any, columns: Columns, what: str) -> Array:
    table = read_table(data, columns, what)
    if len(table) != 1:
        raise InputError(f"{what} has {len(table)} rows, and a model holds one. Pass a single row.")
    return table.values[0]


class Problem:
    """A snapshot of an LP or MILP whose costs, or right-hand sides, are unknown at the time of deciding.

    It never changes the model that it reads. Every method that takes costs accepts one vector (d,) or a
    table (N, d), and answers in the same form; pandas columns are matched by label. With ``uncertain``, its
    values stand wherever a method speaks of costs.

    Parameters
    ----------
    block : ConcreteModel or Block
        Linear, with one active objective. Params that are neither cost nor given are frozen at their values.
    cost : Param, Var, or a list of them or of their entries
        The mutable Params to predict, or the Vars whose objective coefficients are to be predicted.
    uncertain : Param, or a list of Params or of their entries
        In place of ``cost``: the mutable Params to predict, which enter right-hand sides, variable bounds and the
        objective's constant affinely. A forecast is moved into their declared domains before it is used.
    commit : Var, or a list of Vars or of their entries
        With ``uncertain``: the Vars that are decided on the forecast. The others are decided again once the truth is
        known.
    given : Param, or a list of Params or of their entries, optional
        Mutable Params that are known when deciding, but change from sample to sample. Every method that takes
        costs then takes their values too, as ``given={"demand": table}`` with a row per sample.
    variable_bounds : mapping, optional
        Further bounds ``(lower, upper)``, by the name of a Var or of one entry.
    argmin : path, or the result of ``spo.load``, optional
        A saved argmin of this same model, which is then not derived again.
    max_cases : int
        The most cases that the argmin may list for one independent part of the model.
    route : {"table", "diagram", "selection", "oracle"}, optional
        How decisions are found: from the argmin's list of them, by dynamic programming over a diagram of them,
        by picking the cheapest items as in top-K, or by a solver. By default, the first of these that suits the
        model and stays small, chosen when it is first needed.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.classification(3)
    >>> problem = spo.Problem(m, cost=m.cost)
    >>> problem.decide([2.0, 1.0, 3.0])
    array([0., 1., 0.])
    >>> problem.regret([2.0, 1.0, 3.0], [0.0, 5.0, 1.0])
    5.0
    """

    # The digest of the given values that were last found solvable.
    _solvable = b""
    # The most seconds that have proved too few to choose a route.
    _too_few_seconds = 0.0

    def __init__(
        self,
        block: Any,
        *,
        cost: Any = None,
        uncertain: Any = None,
        commit: Any = None,
        given: Any = None,
        variable_bounds: Any = None,
        argmin: Argmin | files.PathLike | None = None,
        max_cases: int = MAX_CASES,
        route: str | None = None,
    ) -> None:
        if not isinstance(max_cases, numbers.Integral) or max_cases < 1:
            raise InputError(f"max_cases is {max_cases!r}. Pass a whole number of at least 1.")
        self._route_name: str | None = None if route is None else one_of("route", route, ROUTES)
        self._level: LowerLevel = extract(block, cost, variable_bounds, given, uncertain, commit)
        if route not in (None, OracleRoute.name):
            self._need_costs(f"route={route!r}", "Leave route= out.")
        self._max_cases: int = int(max_cases)
        self._matrices: Matrices = Matrices.of(self._level.program)
        self._chosen: Route | None = None
        self._argmin: Argmin | None = None if argmin is None else self._load_argmin(argmin)
        for caution in self._level.cautions:
            warnings.warn(caution, stacklevel=2)
        if self._level.given:
            return
        if (model := self._level.two_stage) is None:
            check_feasible(self._level.program, self._matrices)
            check_bounded(self._level.program, self._matrices)
        else:
            # Feasibility depends on the uncertain values, and is checked for each sample.
            check_plans_bounded(model.joint, Templates.of(model).stages[0].outline)

    def __deepcopy__(self, memo: dict[int, Any]) -> Problem:
        # A snapshot never changes, so copies, such as scikit-learn's clones, share it and its argmin.
        return self

    def _need_costs(self, what: str, remedy: str) -> None:
        """Refuse ``what`` if right-hand sides are predicted."""
        if self._level.two_stage is not None:
            refuse_uncertain(what, remedy)

    def _refuse_if_given(self, remedy: str) -> None:
        self._need_costs("The symbolic argmin", "Use decide().")
        if self._level.given:
            names = listing(param.name for param in self._level.given)
            raise InputError(f"The argmin changes with the given {names}, so each sample has its own. {remedy}")

    def _load_argmin(self, source: Argmin | files.PathLike) -> Argmin:
        self._refuse_if_given("Leave argmin= out.")
        argmin = source if isinstance(source, Argmin) else files.read(source, {"argmin": read_argmin})
        # The first release saved programs with their numbers as they were read.
        saved = argmin._solution.program
        if fingerprint(self._level.program) not in (fingerprint(saved), fingerprint(in_proportion(saved))):
            raise InputError(
                "The argmin belongs to another model: its variables, constraints, objective or costs differ from "
                "this one's, or come in another order, as a Python set's may. Leave argmin= out to derive it afresh, "
                "then save that."
            )
        return Argmin(argmin._solution, self._level.costs)

    @property
    def variables(self) -> list[str]:
        """The Pyomo names of the decisions' columns: each variable that the model uses, as declared."""
        return [variable.name for variable in self._level.program.variables]

    @property
    def costs(self) -> list[Any]:
        """The labels of the predicted columns, in order."""
        return list(self._level.costs.labels)

    @property
    def committed(self) -> list[str]:
        """The names of the variables that are decided on the forecast: with ``cost=``, all of them."""
        return self.variables if self._level.two_stage is None else list(self._level.two_stage.joint.costs)

    @cached_property
    def _variable_columns(self) -> Columns:
        return Columns.of(self.variables)

    @property
    def _table(self) -> DecisionTable:
        return self._derive()._table

    def _choose_route(self, deadline: float) -> Route:
        """The route, which is kept once chosen. One that only stands in because ``deadline`` passed is not kept."""
        if self._chosen is not None:
            return self._chosen
        self._refuse_if_given("Pass their values as given=.")
        name = self._route_name or (None if self._argmin is None else "table")
        deadline = route_deadline_now(deadline, named=name is not None)
        program, matrices, seconds = self._level.program, self._matrices, deadline - time.monotonic()
        if name is None and seconds <= self._too_few_seconds:
            deadline = -math.inf
        route = choose_route(program, matrices, lambda: self._derive(deadline)._table, name, self._max_cases, deadline)
        if time.monotonic() < deadline or route.name != "oracle":
            self._chosen = route
        else:
            self._too_few_seconds = max(seconds, self._too_few_seconds)
        return route

    def _read_costs(self, costs: Any, what: str = "costs") -> Table:
        return read_table(costs, self._level.costs, what)

    def _bind(self, given: Any, table: Rows, deadline: float = math.inf) -> Decider:
        """The Decider for the samples of ``table``, each of which is checked to be solvable with its ``given``."""
        if not self._level.given:
            refuse_given(given)
        values = read_given(self._level.given, given, len(table), table.index) if self._level.given else None
        decider = self._bind_values(
            values, len(table), deadline, None if isinstance(table.index, list) else table.index
        )
        if isinstance(table, Samples):
            with suppress(OutOfTime), enforcing(enforced().share(_CHECKING_SHARE)):
                decider.check_totals(table.observed, "observed costs")
        return decider

    def _bind_values(self, values: Table | None, count: int, deadline: float = math.inf, index: Any = None) -> Decider:
        level = self._level
        if level.two_stage is not None:
            if values is not None:
                check_given(level, values)
            return RecourseDecider(level.program, level.two_stage, count, values, index)
        if level.template is None or values is None:
            route = partial(self._choose_route, deadline)
            uniform = UniformDecider(count, level.program, self._matrices, route, self._derive)
            uniform.max_cases, uniform.signed_totals = self._max_cases, level.signed_totals
            return uniform
        decider = GivenDataDecider(level, level.template, values, self._route_name, self._max_cases, deadline)
        decider.signed_totals = level.signed_totals
        if (digest := hashlib.sha256(values.values.tobytes()).digest()) != self._solvable:
            # A sample that there is no time to check is named by the solver that fails on it.
            with suppress(OutOfTime), enforcing(enforced().share(_CHECKING_SHARE)):
                decider.check_solvable()
                self._solvable = digest
        return decider

    def argmin(self, *, given: Any = None) -> Argmin:
        """The optimal decision as a symbolic function of the costs. It is derived once and kept.

        With given Params it is derived on each call, for the one sample whose values ``given`` holds.
        """
        if totals := listing(total.name for total in self._level.signed_totals):
            raise InputError(
                f"The argmin holds for costs of either sign, and some of those break the sign bound of the total "
                f"{totals}. Declare it within=Reals, or use decide()."
            )
        if given is not None:
            return self._bind(given, _ONE_SAMPLE).argmin(0)
        self._refuse_if_given("Pass the values of one sample, as in argmin(given={name: values}).")
        return self._derive()

    def _derive(self, deadline: float | None = None) -> Argmin:
        if self._argmin is None:
            solution = derive(self._level.program, max_cases=self._max_cases, deadline=deadline)
            self._argmin = Argmin(solution, self._level.costs)
        return self._argmin

    def decide(self, costs: Any, *, given: Any = None) -> Any:
        """The (N, variables) optimal decisions. Ties go by a fixed rule that sees only that sample's inputs."""
        table = self._read_costs(costs)
        decider = self._bind(given, table)
        decider.check_totals(table.values, "costs")
        return table.answer(decider.decide(table.values), self._variable_columns)

    def value(self, decisions: Any, costs: Any, *, given: Any = None) -> Any:
        """The (N,) objective of ``decisions`` under ``costs``. One vector of either stands for every row.

        It warns of a decision that is infeasible. With ``uncertain``, only the committed variables are read, and a
        labelled table needs no others: the rest are solved for at ``costs``, the observed values.
        """
        columns = self._variable_columns
        if self._level.two_stage is not None:
            columns = replace(columns, optional=frozenset(range(len(columns))) - {*self._level.two_stage.committed})
        decisions, costs = read_table(decisions, columns, "decisions"), self._read_costs(costs)
        tables = {"decisions": decisions, "costs": costs}
        form = align({name: table for name, table in tables.items() if not table.single} or tables)
        decider = self._bind(given, form)
        if (fault := decider.first_fault(decisions.values)) is not None:
            plan = "The plan" if form.single else f"The plan of {sample_name(fault[0], form.index)}"
            warnings.warn(f"{plan} is infeasible: it misses {listing(fault[1])}. It is valued as it is.", stacklevel=2)
        return form.answer(self._level.sense * decider.value(decisions.values, costs.values) + 0.0)

    def optimal_value(self, costs: Any, *, given: Any = None) -> Any:
        """The (N,) best objective under ``costs``."""
        table = self._read_costs(costs)
        decider = self._bind(given, table)
        decider.check_totals(table.values, "costs")
        return table.answer(self._level.sense * decider.optimal_value(table.values) + 0.0)

    def _read_pair(self, predicted: Any, observed: Any) -> tuple[Table, Array, Array]:
        predicted, observed = self._read_costs(predicted, "predicted"), self._read_costs(observed, "observed")
        return align({"predicted": predicted, "observed": observed}), predicted.values, observed.values

    def regret(self, predicted: Any, observed: Any, *, given: Any = None) -> Any:
        """The (N,) loss, under ``observed``, of deciding on ``predicted``. Among ties the worst counts."""
        return self._regret(predicted, observed, given, worst_tie=True)

    def _regret(self, predicted: Any, observed: Any, given: Any, *, worst_tie: bool) -> Any:
        form, predicted, observed = self._read_pair(predicted, observed)
        with one_thread():
            return form.answer(self._bind(given, form).checked_regret(predicted, observed, worst_tie=worst_tie))

    def normalized_regret(self, predicted: Any, observed: Any, *, given: Any = None) -> float:
        """Σ regret / Σ |optimal value|. Where every optimal value is 0, any regret makes it infinite."""
        form, predicted, observed = self._read_pair(predicted, observed)
        decider = self._bind(given, form)
        total = float(decider.checked_regret(predicted, observed).sum())
        scale = float(abs(decider.optimal_value(observed)).sum())
        return total / scale if scale else (np.inf if total else 0.0)

    def loss(
        self, predicted: Any, observed: Any, *, kind: str = "spo+", given: Any = None, smoothing: float = 0.25
    ) -> tuple[Any, Any]:
        """The (N,) losses, in the objective's units, and their (N, d) gradients in ``predicted``, to train any model.

        The gradients have the columns of ``predicted``, in its order.

        ``kind="spo+"`` is convex and never below the regret. ``kind="smooth"`` is the mean regret of
        ``(predicted + t × observed) / (1 + t)`` for t within ±``smoothing``, which is between 0 and 1.
        With ``uncertain`` there is only "smooth": the regret, interpolated on a grid through ``observed`` whose steps
        are ``smoothing`` times its values.
        """
        smooth = one_of("kind", kind, ("spo+", "smooth")) == "smooth"
        width = number("smoothing", smoothing, high=1.0)
        if not smooth:
            self._need_costs("kind='spo+'", "Pass kind='smooth'.")
        forecast, truth = self._read_costs(predicted, "predicted"), self._read_costs(observed, "observed")
        form, predicted, observed = align({"predicted": forecast, "observed": truth}), forecast.values, truth.values
        with one_thread():
            decider = self._bind(given, form)
            decider.check_totals(observed, "observed costs")
            if isinstance(decider, RecourseDecider):
                losses, gradients = interpolated_regret(decider, predicted, observed, width)
            else:
                loss = partial(smoothed_regret, width=width) if smooth else spo_plus
                losses, gradients = loss(decider, predicted, observed)
        return form.answer(losses), form.answer(*forecast.in_users_order(gradients + 0.0))

    def set_costs(self, model: Any, costs: Any, *, given: Any = None) -> None:
        """Write one sample into ``model``: its costs (Params, or the named Vars' coefficients) and given values.

        A forecast of uncertain Params is moved into their domains first, as ``decide`` moves it.
        """
        level = self._level
        if not level.given:
            refuse_given(given)
        vector = _one_vector(costs, level.costs, "costs")
        values = read_given(level.given, given, 1, None) if level.given else _ONE_SAMPLE
        write_costs(level, model, vector, values.values[0])

    def set_decision(self, model: Any, decision: Any) -> None:
        """Write one decision into the variables of ``model``."""
        write_decision(self._level, model, _one_vector(decision, self._variable_columns, "decision"))

    def __repr__(self) -> str:
        level, model = self._level, self._level.two_stage
        program = level.program if level.template is None else level.template.symbolic

        def text(value: Number) -> str:
            if isinstance(value, Formula):
                return "(uncertain)" if model is not None and max(value.entries()) >= model.given else "(given)"
            return f"{float(level.sense * value):g}"

        known = [f"{text(value)}*{program.variables[j].name}" for j, value in program.known.terms]
        known += [text(program.known.constant)] * bool(program.known.constant)
        unused = [name for name, g in zip(program.costs, program.usage, strict=True) if not (g.terms or g.constant)]
        unused += [] if model is None else [level.costs.names[i] for i in sorted(model.unused)]
        predicted = "costs" if model is None else "uncertain"
        lines = {
            "Problem": f"{'minimise' if level.sense > 0 else 'maximise'} {level.objective_address.name}",
            "  variables": f"{len(program.variables)}, of which {self._matrices.integer.sum()} integer",
            "  constraints": str(len(program.rows)),
            f"  {predicted}": f"{len(level.costs)} ({listing(level.costs.names)})",
            f"  unused {predicted}": listing(unused),
            "  committed": "" if model is None else f"{len(self.committed)} ({listing(self.committed)})",
            "  totals substituted": listing(total.variable.name for total in level.totals),
            "  known terms": listing(known) or "none",
            "  given Params": listing((param.name for param in level.given), 20),
            "  frozen Params": listing(level.frozen, 20) or "none",
        }
        return "\n".join(f"{name}: {line}" for name, line in lines.items() if line)


def check_problem(problem: object) -> Problem:
    """``problem``, which must be a Problem."""
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}. Pass spo.Problem(model, cost=...).")
    return problem
