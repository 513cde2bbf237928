"""The lower level as users meet it."""

from __future__ import annotations

import numbers
from functools import cached_property
from typing import Any

import numpy as np

from pyomo_spo import files
from pyomo_spo.casetree import MAX_CASES, derive, fingerprint
from pyomo_spo.errors import InputError
from pyomo_spo.options import one_of
from pyomo_spo.problem.argmin import Argmin, read_argmin
from pyomo_spo.problem.extraction import LowerLevel, extract
from pyomo_spo.problem.matrices import Matrices
from pyomo_spo.problem.routes import ROUTES, Route, choose_route
from pyomo_spo.problem.solvability import check_bounded, check_feasible
from pyomo_spo.problem.table import DecisionTable
from pyomo_spo.problem.writing import write_costs, write_decision
from pyomo_spo.tables import Array, Columns, Table, align, listing, read_table


def _one_vector(data: Any, columns: Columns, what: str) -> Array:
    table = read_table(data, columns, what)
    if len(table) != 1:
        raise InputError(f"{what} has {len(table)} rows, and a model holds one. Pass a single row.")
    return table.values[0]


class Problem:
    """A snapshot of an LP or MILP whose costs are unknown at the time of deciding.

    It never changes the model that it reads. Every method that takes costs accepts one vector (d,) or a
    table (N, d), and answers in the same form; pandas columns are matched by label.

    Parameters
    ----------
    block : ConcreteModel or Block
        Linear, with one active objective. Params other than the cost are frozen at their values.
    cost : Param, Var, or a list of them or of their entries
        The mutable Params to predict, or the Vars whose objective coefficients are to be predicted.
    variable_bounds : mapping, optional
        Further bounds ``(lower, upper)``, by the name of a Var or of one entry.
    argmin : path, or the result of ``spo.load``, optional
        A saved argmin of this same model, which is then not derived again.
    max_cases : int
        The most cases that the argmin may list for one independent part of the model.
    route : {"table", "diagram", "oracle"}, optional
        How decisions are found: from the argmin's list of them, by dynamic programming over a diagram of them,
        or by HiGHS. By default, the first of these that stays small, chosen when it is first needed.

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

    def __init__(
        self,
        block: Any,
        *,
        cost: Any = None,
        variable_bounds: Any = None,
        argmin: Argmin | files.PathLike | None = None,
        max_cases: int = MAX_CASES,
        route: str | None = None,
    ) -> None:
        if not isinstance(max_cases, numbers.Integral) or max_cases < 1:
            raise InputError(f"max_cases is {max_cases!r}. Pass a whole number of at least 1.")
        self._route_name: str | None = None if route is None else one_of("route", route, ROUTES)
        self._level: LowerLevel = extract(block, cost, variable_bounds)
        self._max_cases: int = int(max_cases)
        self._matrices: Matrices = Matrices.of(self._level.program)
        self._argmin: Argmin | None = None if argmin is None else self._adopt(argmin)
        check_feasible(self._level.program, self._matrices)
        check_bounded(self._level.program, self._matrices)

    def _adopt(self, source: Argmin | files.PathLike) -> Argmin:
        argmin = source if isinstance(source, Argmin) else files.read(source, {"argmin": read_argmin})
        if fingerprint(argmin._solution.program) != fingerprint(self._level.program):
            raise InputError(
                "The argmin belongs to another model: its variables, constraints, objective or costs differ from "
                "this one's. Leave argmin= out to derive it afresh, then save that."
            )
        return Argmin(argmin._solution, self._level.costs)

    @property
    def variables(self) -> list[str]:
        """The Pyomo names of the decisions' columns: each variable that the model uses, as declared."""
        return [variable.name for variable in self._level.program.variables]

    @property
    def costs(self) -> list[Any]:
        """The labels of the cost columns, in order."""
        return list(self._level.costs.labels)

    @cached_property
    def _variable_columns(self) -> Columns:
        return Columns.of(self.variables)

    @property
    def _table(self) -> DecisionTable:
        return self.argmin()._table

    @cached_property
    def _route(self) -> Route:
        name = self._route_name or (None if self._argmin is None else "table")
        program = self._level.program
        return choose_route(program, self._matrices, lambda: self._table, name=name, max_cases=self._max_cases)

    def _read_costs(self, costs: Any, what: str = "costs") -> Table:
        return read_table(costs, self._level.costs, what)

    def argmin(self) -> Argmin:
        """The optimal decision as a symbolic function of the costs. It is derived once and kept."""
        if self._argmin is None:
            self._argmin = Argmin(derive(self._level.program, max_cases=self._max_cases), self._level.costs)
        return self._argmin

    def decide(self, costs: Any) -> Any:
        """The (N, variables) optimal decisions. Ties go by a fixed rule that sees only ``costs``."""
        table = self._read_costs(costs)
        return table.answer(self._route.decide(table.values), self._variable_columns)

    def value(self, decisions: Any, costs: Any) -> Any:
        """The (N,) objective of ``decisions`` under ``costs``. One vector of either stands for every row."""
        plans, prices = read_table(decisions, self._variable_columns, "decisions"), self._read_costs(costs)
        tables = {"decisions": plans, "costs": prices}
        form = align({name: table for name, table in tables.items() if not table.single} or tables)
        return form.answer(self._level.sense * self._matrices.value(plans.values, prices.values) + 0.0)

    def optimal_value(self, costs: Any) -> Any:
        """The (N,) best objective under ``costs``."""
        table = self._read_costs(costs)
        least = self._matrices.value(self._route.best(table.values), table.values)
        return table.answer(self._level.sense * least + 0.0)

    def regret(self, predicted: Any, observed: Any) -> Any:
        """The (N,) loss, under ``observed``, of deciding on ``predicted``. Among ties the worst counts."""
        guess, truth = self._read_costs(predicted, "predicted"), self._read_costs(observed, "observed")
        form = align({"predicted": guess, "observed": truth})
        return form.answer(self._route.regret(guess.values, truth.values))

    def normalized_regret(self, predicted: Any, observed: Any) -> float:
        """Σ regret / Σ |optimal value|. Where every optimal value is 0, any regret makes it infinite."""
        total = float(np.sum(self.regret(predicted, observed)))
        scale = float(np.sum(np.abs(self.optimal_value(observed))))
        return total / scale if scale else (np.inf if total else 0.0)

    def set_costs(self, model: Any, costs: Any) -> None:
        """Write one cost vector into ``model``: its Params, or the named Vars' objective coefficients."""
        write_costs(self._level, model, _one_vector(costs, self._level.costs, "costs"))

    def set_decision(self, model: Any, decision: Any) -> None:
        """Write one decision into the variables of ``model``."""
        write_decision(self._level, model, _one_vector(decision, self._variable_columns, "decision"))

    def __repr__(self) -> str:
        level, program = self._level, self._level.program
        known = [f"{float(level.sense * v):g}*{program.variables[j].name}" for j, v in program.known.terms]
        known += [f"{float(level.sense * program.known.constant):g}"] * bool(program.known.constant)
        idle = [name for name, g in zip(program.costs, program.usage, strict=True) if not (g.terms or g.constant)]
        lines = {
            "Problem": f"{'minimise' if level.sense > 0 else 'maximise'} {level.objective_address.name}",
            "  variables": f"{len(program.variables)}, of which {self._matrices.integer.sum()} integer",
            "  constraints": str(len(program.rows)),
            "  costs": f"{len(program.costs)} ({listing(program.costs)})",
            "  unused costs": listing(idle),
            "  known terms": listing(known) or "none",
            "  frozen Params": listing(level.frozen, 20) or "none",
        }
        return "\n".join(f"{name}: {text}" for name, text in lines.items() if text)
