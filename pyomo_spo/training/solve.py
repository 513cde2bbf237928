"""``spo.solve``: a model with training blocks and the user's own constraints and objective."""

from __future__ import annotations

import math
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.gdp import Disjunct

from pyomo_spo import options
from pyomo_spo.baselines.least_squares import least_squares
from pyomo_spo.clock import Clock
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.relaxation import check_relaxation
from pyomo_spo.gdp.weights import refit_box, solved_weights
from pyomo_spo.result import BlockResult, SolveResult, relative_gap
from pyomo_spo.solvers import Outcome, find_solver
from pyomo_spo.tables import listing
from pyomo_spo.training.single_level import SingleLevel

# The share of the remaining time for the MILP; the rest verifies its solution.
_MILP_SHARE = 0.95
_STATUS = {
    "optimal": "optimal_within_margin",
    "time_limit": "time_limit",
    "interrupted": "interrupted",
}


def _check_model(model: Any) -> list[Any]:
    blocks = training_blocks(model) if isinstance(model, BlockData) else []
    if not blocks:
        raise InputError(
            "The model has no active spo block. Apply TransformationFactory('spo.exact') first; "
            "create_using() returns the transformed copy."
        )
    names = [objective.name for objective in model.component_data_objects(pyo.Objective, active=True)]
    if len(names) != 1:
        raise InputError(
            f"The model has {len(names)} active objectives ({listing(names) or 'none'}). Leave exactly one "
            f"active: {blocks[0].objective.name}, or one of your own."
        )
    return blocks


def _copy_values(model: Any, copies: dict[Any, Any]) -> None:
    for block in training_blocks(model):
        block._holding = copies[id(block)]._holding
        refit_box(block)
    for variable in model.component_data_objects((pyo.Var, pyo.BooleanVar), descend_into=(pyo.Block, Disjunct)):
        copy = copies.get(id(variable), variable)
        if variable.fixed:
            continue
        if variable.ctype is pyo.Var:
            variable.set_value(copy.value, skip_validation=True)
        elif (binary := copy.get_associated_binary()) is not None and binary.value is not None:
            variable.set_value(binary.value > 0.5)


def _optimise(work: SingleLevel) -> tuple[Outcome, float]:
    """The MILP's outcome, and a bound (of the minimisation) that holds for every predictor."""
    bound = -math.inf
    try:
        work.offer([least_squares(block._setting.samples) for block in work.blocks])
        free = work.solve_unrestricted(0.2)
        if free.stop in ("infeasible", "interrupted"):
            return free, math.inf if free.stop == "infeasible" else bound
        bound = work.sense * free.bound
        values = work._values()
        outcome = work.solve(_MILP_SHARE)
        if outcome.stop == "infeasible" and free.objective is not None:
            # The user's rows may ask for weights outside the box that the data suggested.
            work.load(values)
            if work.widen_boxes():
                outcome = work.solve(_MILP_SHARE)
        if outcome.stop != "interrupted":
            work.break_ties()
    except KeyboardInterrupt:
        outcome = Outcome("interrupted", None, -work.sense * math.inf, "Interrupted.")
    return outcome, bound


def solve(
    model: Any, *, solver: str = "highs", time_limit: float = 60, gap: float = 1e-4, relaxation: str = "bigm"
) -> SolveResult:
    """Relax, warm-start, solve and verify a model that ``spo.exact`` transformed, and load the values.

    The work is done on a copy, so the model keeps its disjunctions and can be changed and solved again.

    Parameters
    ----------
    model : ConcreteModel
        With one or more ``spo`` blocks, one active objective, and any linear constraints of the user's.
    solver : str
        "highs", "scip", "cbc", "glpk", "gurobi", or any other MILP solver that Pyomo knows.
    time_limit : float
        Seconds.
    gap : float
        The relative gap at which to stop.
    relaxation : str
        "bigm", "hull", "mbigm" or "indicator".
    """
    clock = Clock(options.number("time_limit", time_limit, closed=True))
    gap = options.number("gap", gap, high=1.0, closed=True)
    blocks, engine = _check_model(model), find_solver(solver)
    relaxation = check_relaxation(relaxation, engine)
    copies: dict[Any, Any] = {}
    work = SingleLevel(model.clone(copies), engine, relaxation, gap, clock)
    outcome, bound = _optimise(work)
    restricted = math.inf if outcome.stop == "infeasible" else max(bound, work.sense * outcome.bound)
    message = outcome.message if outcome.stop == "error" else ""
    if work.best is None:
        status = {"infeasible": "infeasible", "error": "solver_error"}.get(outcome.stop, "no_solution")
        return SolveResult(None, work.sense * bound, work.sense * restricted, status, clock.elapsed, {}, message)

    work.load(work.best)
    _copy_values(model, copies)
    bound, restricted = min(bound, work.value), min(restricted, work.value)
    closed = relative_gap(work.value, bound) <= gap
    status = "optimal" if closed else _STATUS.get(outcome.stop, "solver_error")
    results = {b.name: BlockResult(b.predictor(), b._setting.regret(solved_weights(b))) for b in blocks}
    value, bound, restricted = (work.sense * figure + 0.0 for figure in (work.value, bound, restricted))
    return SolveResult(value, bound, restricted, status, clock.elapsed, results, message)
