"""The public ``Problem``: a Pyomo model whose costs or other numbers are to be predicted."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pyomo_spo.bound_loss import BoundLoss
from pyomo_spo.casetree import MAX_CASES, fingerprint
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.memory import without_collection
from pyomo_spo.core.options import count, number, one_of
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data import files
from pyomo_spo.data.containers import collected
from pyomo_spo.data.dates import ordered_dates
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.scenarios import read_risk, read_scenarios
from pyomo_spo.data.tables import Array, Columns, Table, align, listing
from pyomo_spo.deciders.argmin import Argmin, read_argmin
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.extensive_form import plans_on_scenarios
from pyomo_spo.deciders.factory import DeciderFactory
from pyomo_spo.deciders.linear import as_linear
from pyomo_spo.deciders.losses import Loss
from pyomo_spo.deciders.recourse.decider import RecourseDecider
from pyomo_spo.deciders.routes import ROUTES
from pyomo_spo.kernels.layouts import LARGEST_USAGE
from pyomo_spo.model.end_value import read_end_value
from pyomo_spo.model.end_value_block import write_end_value
from pyomo_spo.model.extraction import extract
from pyomo_spo.model.given import by_param, read_given, sample_name
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.model.plain import plain_level, read_level
from pyomo_spo.model.proportions import in_proportion
from pyomo_spo.model.roles import Roles
from pyomo_spo.model.writing import write_costs, write_decision
from pyomo_spo.simulation import Simulation

_ONE_SAMPLE = Table(np.empty((1, 0)), single=True)


def _one_vector(data: Any, columns: Columns, what: str) -> Array:
    table = read_table(data, columns, what)
    if len(table) != 1:
        raise InputError(f"{what} has {len(table)} rows, and a model holds one. Pass a single row.")
    return table.values[0]


class Problem(Versioned):
    """A snapshot of an LP or MILP whose costs, or other numbers, are unknown at the time of deciding.

    It never changes the model that it reads. Every method that takes costs accepts one vector (d,) or a
    table (N, d), and answers in the same form; pandas columns are matched by label, and so is a dict by
    component name. Where a method speaks of costs, the values of ``uncertain`` follow those of ``cost``.

    Parameters
    ----------
    block : ConcreteModel or Block
        Linear, with one active objective. Params that are neither cost nor given are frozen at their values.
    cost : Param, Var, or a list of them or of their entries
        The mutable Params to predict, or the Vars whose objective coefficients are to be predicted.
    uncertain : Param, Constraint, fixed Var, or a list of them or of their entries
        Other numbers to predict: mutable Params, wherever they stand; the right-hand sides of Constraints; the values
        of fixed Vars. A forecast is moved into the declared domains before it is used.
    commit : Var, or a list of Vars or of their entries
        The Vars that are decided on the forecast. The others are decided again once the truth is known. ``uncertain``
        needs it. With ``cost`` alone, by default all are committed.
    given : Param, or a list of Params or of their entries, optional
        Mutable Params that are known when deciding, but change from sample to sample. Every method that takes
        costs then takes their values too, as ``given={"demand": table}`` with a row per sample.
    variable_bounds : mapping, optional
        Further bounds ``(lower, upper)``, by the name of a Var or of one entry.
    penalty : mapping, optional
        The price at which the rows of a Constraint may be missed by a unit, by its name; or a table of prices by entry.
    carry : list of (Param, Var or linear expression), optional
        After each sample, the mutable Param takes that settled value. Two indexed components pair up by their index.
        A run begins at the Params' values in the model. Calls on single samples take them in ``given``.
    counted : Expression, optional
        Where the model looks further ahead than it acts: the part of the objective that is realised.
    argmin : path, or the result of ``spo.load``, optional
        A saved argmin of this same model, which is then not derived again.
    max_cases : int
        The most cases that the argmin may enumerate for one independent part of the model.
    route : {"table", "diagram", "selection", "oracle"}, optional
        How decisions are found: from a table that enumerates them, by dynamic programming over a diagram of them,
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

    _level: LowerLevel
    _deciders: DeciderFactory

    def __init__(
        self,
        block: Any,
        *,
        cost: Any = None,
        uncertain: Any = None,
        commit: Any = None,
        given: Any = None,
        variable_bounds: Any = None,
        penalty: Any = None,
        carry: Any = None,
        counted: Any = None,
        argmin: Argmin | files.PathLike | None = None,
        max_cases: int = MAX_CASES,
        route: str | None = None,
    ) -> None:
        max_cases = count("max_cases", max_cases)
        route = None if route is None else one_of("route", route, ROUTES)
        with without_collection():
            self._level = extract(
                block, Roles(cost, uncertain, commit, given, variable_bounds, penalty, carry, counted)
            )
        self._deciders = DeciderFactory(self._level, route, max_cases)
        if argmin is not None:
            self._deciders.argmin = self._load_argmin(argmin)
        for caution in self._level.cautions:
            warnings.warn(caution, stacklevel=2)
        with without_collection():
            self._deciders.check_solvable()

    def _to_plain(self) -> dict[str, Any]:
        deciders = self._deciders
        options = {"route": deciders.route_name, "max_cases": deciders.max_cases, "argmin": deciders.argmin}
        return {"level": plain_level(self._level), **options}

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        self._level = read_level(plain["level"])
        self._deciders = DeciderFactory(self._level, plain["route"], plain["max_cases"], plain["argmin"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Problem:
        # A snapshot never changes, so copies, such as scikit-learn's clones, share it and its argmin.
        return self

    def _refuse_if_given(self, remedy: str) -> None:
        if self._level.given:
            names = listing(param.name for param in self._level.given)
            raise InputError(f"The argmin changes with the given {names}, so each sample has its own. {remedy}")

    def _load_argmin(self, source: Argmin | files.PathLike) -> Argmin:
        self._deciders.require_linear("The symbolic argmin", "Use decide().")
        self._refuse_if_given("Leave argmin= out.")
        argmin = source if isinstance(source, Argmin) else files.read(source, {"argmin": read_argmin})
        # An older file holds the program as it was before ``in_proportion`` removed rounding errors.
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
        variables = self.variables
        return [variables[j] for j in self._level.committed]

    @cached_property
    def _variable_columns(self) -> Columns:
        return Columns.of(self.variables)

    def _read_costs(self, costs: Any, what: str = "costs") -> Table:
        return read_table(costs, self._level.costs, what)

    def _bind(self, given: Any, table: Table | Samples) -> Decider:
        """The Decider for the samples of ``table``, each of which is checked to be solvable with its ``given``."""
        values = read_given(self._level.given, given, len(table), table.index)
        index = None if isinstance(table.index, list) else table.index
        return self._deciders.decider(len(table), values, index, table.observed if isinstance(table, Samples) else None)

    def _loop(self, given: Any, table: Table | Samples) -> ClosedLoop:
        """The samples of ``table`` as a run. It begins at the model's own state, unless ``given`` holds another."""
        level, count = self._level, len(table)
        assert level.carry is not None
        index = None if isinstance(table.index, list) else table.index
        parts = by_param(level.not_carried or level.given, given) or {}
        others = {name: values for name, values in parts.items() if name not in [param.name for param in level.carried]}
        known, first = read_given(level.not_carried, others or None, count, index), level.carry.first
        if len(others) < len(parts):
            states = read_given(
                level.carried, {name: parts[name] for name in parts if name not in others}, count, index
            )
            assert states is not None
            if np.ptp(states.values, axis=0).any():
                raise InputError("given= has a state for each sample, and a run carries its own. Pass only the first.")
            first = states.values[0]
        values = np.empty((count, 0)) if known is None else known.values
        return ClosedLoop(self._deciders.loop_programs, values, first, np.arange(count), index)

    def _bind_for_training(self, given: Any, samples: Samples) -> Decider:
        """As ``_bind``. Where samples run in order, each of these begins at the first state."""
        if self._level.carry is None:
            return self._bind(given, samples)
        ordered_dates(samples.row_labels)
        loop = self._loop(given, samples)
        values = np.hstack([loop.given, np.tile(loop.first, (len(loop), 1))])
        return self._deciders.decider(
            len(loop), Table(values) if values.size else None, samples.index, samples.observed
        )

    def _in_order(self, given: Any, end_value: Any, table: Table) -> tuple[ClosedLoop, RecourseDecider, Array] | None:
        """For single samples of a model that carries a state: their loop, its decider and their (N, k) states."""
        level = self._level
        ends = read_end_value(end_value, () if level.carry is None else level.carry.forms.costs, level.sense, table)
        if level.carry is None:
            return None
        values = self._bind(given, table).given or Table(np.empty((len(table), 0)))
        known, states = np.hsplit(values.values, [values.values.shape[1] - len(level.carry.first)])
        index = None if isinstance(table.index, list) else table.index
        loop = ClosedLoop(self._deciders.loop_programs, known, level.carry.first, np.arange(len(table)), index)
        return loop, loop.decider(ends), states

    def _refuse_if_partial(self, what: str) -> None:
        if self._level.carry is not None and self._level.carry.is_partial:
            raise InputError(f"With counted=, one sample has no {what} of its own. Use simulate(), which judges a run.")

    def argmin(self, *, given: Any = None) -> Argmin:
        """The optimal decision as a symbolic function of the costs. It is derived once and kept.

        With given Params it is derived on each call, for the one sample whose values ``given`` holds.
        """
        if totals := listing(total.name for total in self._level.signed_totals):
            raise InputError(
                f"The argmin holds for costs of either sign, and some of those break the sign bound of the total "
                f"{totals}. Declare it within=Reals, or use decide()."
            )
        self._deciders.require_linear("The symbolic argmin", "Use decide().")
        if given is not None:
            return as_linear(self._bind(given, _ONE_SAMPLE)).argmin(0)
        self._refuse_if_given("Pass the values of one sample, as in argmin(given={name: values}).")
        return self._deciders.derive()

    def decide(self, costs: Any, *, given: Any = None, end_value: Any = None) -> Any:
        """The (N, variables) optimal decisions. Ties go by a fixed rule that sees only that sample's inputs.

        With ``carry``, the ``end_value`` of a predictor is added to the objective.
        """
        table = self._read_costs(costs)
        if (in_order := self._in_order(given, end_value, table)) is not None:
            return table.answer(in_order[1].plan(np.hstack([in_order[2], table.values])), self._variable_columns)
        decider = self._bind(given, table)
        decider.check_totals(table.values, "costs")
        return table.answer(decider.plan(table.values), self._variable_columns)

    def decide_on(
        self, scenarios: Any, *, weights: Any = None, risk: float = 0.0, given: Any = None, end_value: Any = None
    ) -> Any:
        """One plan for the (S, d) ``scenarios``, or one for each sample of (N, S, d), with the best mean result.

        ``weights`` are (S,) or (N, S). ``risk=α``, from 0 and below 1, takes the mean of the worst 1 − α of the
        outcomes instead (CVaR). The Vars that are not committed are as they settle at the scenarios' mean.
        """
        return self._decide_on(*read_scenarios(scenarios, weights, self._level.costs), risk, given, end_value)

    def _decide_on(self, form: Table, scenarios: Array, weights: Array, risk: float, given: Any, end_value: Any) -> Any:
        risk = read_risk(risk)
        if (in_order := self._in_order(given, end_value, form)) is None:
            decider = self._bind(given, form)
            decider.check_totals(np.einsum("ns,nsd->nd", weights, scenarios), "scenarios' mean")
        else:
            decider = in_order[1]
            scenarios = np.dstack([in_order[2][:, None].repeat(scenarios.shape[1], axis=1), scenarios])
        with one_thread():
            return form.answer(plans_on_scenarios(decider, scenarios, weights, risk), self._variable_columns)

    def value(self, decisions: Any, costs: Any, *, given: Any = None, end_value: Any = None) -> Any:
        """The (N,) objective of ``decisions`` under ``costs``, or its counted part. One vector stands for every row.

        It warns of a decision that is infeasible. With ``commit``, only the committed variables are read, and a
        labelled table needs no others: the rest are solved for at ``costs``, the observed values. An ``end_value``
        guides that, and is not counted.
        """
        form, plans, observed = self._read_plans(decisions, costs, ("decisions", "costs"))
        if (in_order := self._in_order(given, end_value, form)) is None:
            paid = self._warned(given, form, plans).value(plans, observed)
        else:
            loop, decider, states = in_order
            values = np.hstack([states, observed])
            paid = loop.realised_costs(decider, decider.checked_recourse(plans, values, LARGEST_USAGE)[0], values)
        return form.answer(self._level.sense * paid + 0.0)

    def settle(self, plan: Any, observed: Any, *, given: Any = None, end_value: Any = None) -> Any:
        """The (N, variables) decisions after the recourse: those committed in ``plan``, and the best for the others.

        The arguments are as in ``value``. Ties go by a fixed rule that sees only that sample's inputs.
        """
        form, plans, values = self._read_plans(plan, observed, ("plan", "observed"))
        if (in_order := self._in_order(given, end_value, form)) is not None:
            return form.answer(in_order[1].settle(plans, np.hstack([in_order[2], values])), self._variable_columns)
        return form.answer(self._warned(given, form, plans).settle(plans, values), self._variable_columns)

    @cached_property
    def _plan_columns(self) -> Columns:
        settled_later = frozenset(range(len(self.variables))) - set(self._level.committed)
        return replace(self._variable_columns, optional=settled_later)

    def _read_plans(self, plans: Any, observed: Any, names: tuple[str, str]) -> tuple[Table, Array, Array]:
        plans, observed = read_table(plans, self._plan_columns, names[0]), self._read_costs(observed, names[1])
        tables = dict(zip(names, (plans, observed), strict=True))
        form = align({name: table for name, table in tables.items() if not table.single} or tables)
        return form, plans.values, np.broadcast_to(observed.values, (len(form), len(self._level.costs)))

    def _warned(self, given: Any, form: Table, plans: Array) -> Decider:
        """The decider for the samples of ``form``, after a warning if one of their ``plans`` is infeasible."""
        decider = self._bind(given, form)
        if (fault := next(decider.faults(plans), None)) is not None:
            plan = "The plan" if form.single else f"The plan of {sample_name(fault[0], form.index)}"
            warnings.warn(f"{plan} is infeasible: it misses {listing(fault[1])}. It is valued as it is.", stacklevel=3)
        return decider

    def simulate(
        self, predicted: Any, observed: Any, *, given: Any = None, end_value: Any = None, time_limit: float = 10
    ) -> Simulation:
        """Run the samples in order: plan on ``predicted``, settle at ``observed``, and carry the state to the next.

        The run begins at the model's own state, unless ``given`` holds one value for each carried Param. For the
        regret, a MILP's perfect foresight gets ``time_limit`` seconds, after which its bound stands in.
        """
        level, seconds = self._level, number("time_limit", time_limit, closed=True)
        if level.carry is None:
            raise InputError("simulate needs a state to carry. Make the problem with carry=, or use regret().")
        form, forecasts, values = self._read_pair(predicted, observed)
        if not len(form):
            raise InputError("predicted and observed have no rows. Pass at least one sample.")
        form = Table(form.values) if form.single else form
        ordered_dates(form.row_labels)
        loop, ends = self._loop(given, form), read_end_value(end_value, level.carry.forms.costs, level.sense, form)
        with one_thread():
            return Simulation.of(loop, loop.checked_run(forecasts, values, ends), values, form, seconds)

    def optimal_value(self, costs: Any, *, given: Any = None) -> Any:
        """The (N,) best objective under ``costs``."""
        self._refuse_if_partial("optimal value")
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
        self._refuse_if_partial("regret")
        form, predicted, observed = self._read_pair(predicted, observed)
        with one_thread():
            return form.answer(self._bind(given, form).checked_regret(predicted, observed, worst_tie=worst_tie))

    def normalized_regret(self, predicted: Any, observed: Any, *, given: Any = None) -> float:
        """Σ regret / Σ |optimal value|. Where every optimal value is 0, any regret makes it infinite."""
        self._refuse_if_partial("regret")
        form, predicted, observed = self._read_pair(predicted, observed)
        decider = self._bind(given, form)
        total = float(decider.checked_regret(predicted, observed).sum())
        scale = float(abs(decider.optimal_value(observed)).sum())
        return total / scale if scale else (np.inf if total else 0.0)

    def loss(
        self, predicted: Any, observed: Any, *, kind: str | None = None, given: Any = None, smoothing: float = 0.25
    ) -> tuple[Any, Any]:
        """The (N,) losses, in the objective's units, and their (N, d) gradients in ``predicted``, to train any model.

        The gradients have the columns of ``predicted``, in its order.

        ``kind="spo+"``, the default for costs, is convex and never below the regret. ``kind="smooth"`` is the mean
        regret of ``(predicted + t × observed) / (1 + t)`` for t within ±``smoothing``, which is between 0 and 1. With a
        recourse it is the regret, interpolated on a grid through ``observed`` whose steps are ``smoothing`` times that.

        ``kind="perturbed"``, the default with a recourse, is the regret under noise of twice ``smoothing`` times the
        errors of these samples. Loss and gradient are estimates from a few draws, which are the same in every call.
        Where a draw leaves no plan or no recourse, the loss is infinite, and the gradient leads towards ``observed``.
        """
        form = self._read_pair(predicted := collected(predicted), observed := collected(observed))[0]
        return self._bound_loss(self._read_costs(observed, "observed"), form, given, kind, smoothing)(predicted)

    def bound_loss(
        self, observed: Any, *, kind: str | None = None, given: Any = None, smoothing: float = 0.25
    ) -> BoundLoss:
        """``loss`` as a function of ``(predicted, samples=None)``, which keeps its solves from one call to the next."""
        truth = self._read_costs(observed, "observed")
        return self._bound_loss(truth, truth, given, kind, smoothing)

    def _bound_loss(self, truth: Table, form: Table, given: Any, kind: str | None, smoothing: float) -> BoundLoss:
        self._refuse_if_partial("regret")
        loss = Loss(self._bind(given, form), truth.values, self._level.costs, kind, smoothing)
        loss.decider.check_totals(truth.values, "observed costs")
        return BoundLoss(loss, truth, self._level.costs)

    def set_costs(self, model: Any, costs: Any, *, given: Any = None) -> None:
        """Write one sample into ``model``: whatever is predicted, and the given values.

        A forecast of uncertain Params is moved into their domains first, as ``decide`` moves it.
        """
        vector = _one_vector(costs, self._level.costs, "costs")
        values = read_given(self._level.given, given, 1, None) or _ONE_SAMPLE
        write_costs(self._level, model, vector, values.values[0])

    def set_end_value(self, model: Any, end_value: Any) -> None:
        """Add one sample's end value to the objective of ``model``, in place of an earlier one. None removes it."""
        level = self._level
        ends = read_end_value(
            end_value, () if level.carry is None else level.carry.forms.costs, level.sense, _ONE_SAMPLE
        )
        write_end_value(level, model, None if ends is None else ends[0])

    def set_decision(self, model: Any, decision: Any) -> None:
        """Write one decision into the variables of ``model``."""
        write_decision(self._level, model, _one_vector(decision, self._variable_columns, "decision"))

    def __repr__(self) -> str:
        return self._level.describe()


def check_problem(problem: object) -> Problem:
    """``problem``, which must be a Problem."""
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}. Pass spo.Problem(model, cost=...).")
    return problem
