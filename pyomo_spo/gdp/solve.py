"""``spo.solve``: a model with training blocks and the user's own constraints and objective."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.gdp import Disjunct

from pyomo_spo import options
from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import listing
from pyomo_spo.errors import InputError, SolutionError
from pyomo_spo.gdp.block import training_blocks
from pyomo_spo.gdp.cuts import add_cuts, limits_of
from pyomo_spo.gdp.placement import is_feasible, place
from pyomo_spo.gdp.relaxation import RELAXATIONS, check_relaxation
from pyomo_spo.gdp.single_level import SingleLevel
from pyomo_spo.gdp.weights import refit_box, solved_weights
from pyomo_spo.solvers import Outcome, find_solver
from pyomo_spo.threads import one_thread
from pyomo_spo.training.engine import Settings, Trained, train
from pyomo_spo.training.result import BlockResult, SolveResult, closes
from pyomo_spo.weights.least_squares import least_squares

# Shares of the time that is left. The tuned path ignores the user's rows, so it gets little where there are any.
_PLAIN_SHARE, _START_SHARE, _CUT_SHARE, _UNRESTRICTED_SHARE, _MILP_SHARE = 0.6, 0.15, 0.1, 0.1, 0.92
# With a solution in hand, "infeasible" says only that none clears the margin.
_STATUS = {
    "optimal": "optimal_within_margin",
    "infeasible": "optimal_within_margin",
    "time_limit": "time_limit",
    "interrupted": "interrupted",
}
_STATUS_WITHOUT_SOLUTION = {"infeasible": "infeasible", "error": "solver_error"}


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


def _variables(model: Any) -> list[Any]:
    return list(model.component_data_objects((pyo.Var, pyo.BooleanVar), descend_into=(pyo.Block, Disjunct)))


def _copy_values(model: Any, copies: dict[Any, Any]) -> None:
    for block in training_blocks(model):
        block._holding = copies[id(block)]._holding
        refit_box(block)
    for variable in _variables(model):
        copy = copies.get(id(variable), variable)
        if variable.fixed:
            continue
        if variable.ctype is pyo.Var:
            variable.set_value(copy.value, skip_validation=True)
        elif (binary := copy.get_associated_binary()) is not None and binary.value is not None:
            variable.set_value(binary.value > 0.5)


def _is_plain(model: Any, blocks: list[Any], objective: Any) -> bool:
    """Whether the model asks for nothing but one block's least regret."""
    rows = model.component_objects(pyo.Constraint, active=True)
    return objective is blocks[0].objective and all(row.parent_block() is blocks[0] for row in rows)


def _train(block: Any, gap: float, clock: Clock) -> Trained:
    setting = block._setting
    bound = setting.problem._bind_values(setting.given, len(setting.samples))
    return train(setting.problem, setting.samples, Settings(gap, limits=limits_of(block)), clock, bound=bound)


def _placed_value(model: Any, blocks: list[Any], objective: Any, trained: list[Trained]) -> float:
    """The minimised objective at the ``trained`` weights, if the model allows them; the model stays as it was."""
    saved = [(v, v.value) for v in _variables(model) if v.ctype is pyo.Var and not v.fixed]
    flags = [(v, v.stale) for v in _variables(model)]
    boxes = [block._holding for block in blocks]
    try:
        agrees = [place(block, own.weights) for block, own in zip(blocks, trained, strict=True)]
        if not (all(agrees) and is_feasible(model, blocks)):
            return math.inf
        for block in blocks:
            block.predictor()
        value = objective(exception=False)
        return math.inf if value is None else int(objective.sense) * float(value)
    except SolutionError:
        return math.inf
    finally:
        for block, holding in zip(blocks, boxes, strict=True):
            block._holding = holding
            refit_box(block)
        for variable, before in saved:
            variable.set_value(before, skip_validation=True)
        for variable, stale in flags:
            variable.stale = stale


def _optimise(work: SingleLevel, trained: list[Trained], bound: float) -> tuple[Outcome, float]:
    """The MILP's outcome, and ``bound``, improved: a bound on the minimisation that holds for every predictor."""
    try:
        if not work.offer([own.weights for own in trained]):
            work.offer([least_squares(b._setting.samples, limits=limits_of(b)) for b in work.blocks])
        free = work.solve_unrestricted(_UNRESTRICTED_SHARE, [own.bound for own in trained])
        if free.stop == "interrupted":
            return free, bound
        if free.stop == "infeasible" and work.best is None:
            return free, math.inf
        if free.stop != "infeasible":
            bound = max(bound, work.sense * free.bound)
        values, outcome = work.values(), replace(free, stop="optimal", bound=work.sense * bound)
        if work.best is None or not closes(work.value, min(bound, work.value), work.gap):
            outcome = work.solve(_MILP_SHARE)
        if outcome.stop == "infeasible" and free.objective is not None and work.best is None:
            # The user's rows may ask for weights outside the box that the data suggested.
            work.load(values)
            if work.widen_boxes():
                outcome = work.solve(_MILP_SHARE)
        if outcome.stop != "interrupted":
            work.clean()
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
    objective = next(model.component_data_objects(pyo.Objective, active=True))
    sense, copies, work = int(objective.sense), dict[Any, Any](), None
    share = (_PLAIN_SHARE if _is_plain(model, blocks, objective) else _START_SHARE) / len(blocks)
    with one_thread():
        trained = [_train(block, gap, clock.share(share)) for block in blocks]
        value = _placed_value(model, blocks, objective, trained)
        owned = [own.bound / b._regret_unit for b, own in zip(blocks, trained, strict=True) if b.objective is objective]
        bound = owned[0] if owned and sense > 0 else -math.inf
        interrupted = any(own.interrupted for own in trained)
        outcome = Outcome("interrupted" if interrupted else "time_limit", None, -sense * math.inf, "")
        # With a solution in hand, a relaxation that cannot be finished in time is not begun.
        hopeless = clock.left <= RELAXATIONS[relaxation] * sum(block._build_seconds for block in blocks)
        if not interrupted and not (value < math.inf and (hopeless or closes(value, bound, gap))):
            try:
                copy = model.clone(copies)
                for block, own in zip(training_blocks(copy), trained, strict=True):
                    add_cuts(block, own.weights, clock.share(_CUT_SHARE / len(blocks)))
                work = SingleLevel(copy, engine, relaxation, gap, clock)
                outcome, bound = _optimise(work, trained, bound)
            except KeyboardInterrupt:
                outcome = replace(outcome, stop="interrupted")

    restricted = math.inf if outcome.stop == "infeasible" else max(bound, sense * outcome.bound)
    message = outcome.message if outcome.stop == "error" else ""
    if work is not None and work.best is not None and work.value < value and not closes(work.value, value, 0.0):
        value = work.value
        work.load(work.best)
        _copy_values(model, copies)
    elif value < math.inf:
        for block, own in zip(blocks, trained, strict=True):
            place(block, own.weights)
    else:
        status = _STATUS_WITHOUT_SOLUTION.get(outcome.stop, "no_solution")
        return SolveResult(None, sense * bound, sense * restricted, status, clock.elapsed, {}, message)
    bound, restricted = min(bound, value), min(restricted, value)
    status = "optimal" if closes(value, bound, gap) else _STATUS.get(outcome.stop, "solver_error")
    results = {b.name: BlockResult(b.predictor(), b._setting.regret(solved_weights(b))) for b in blocks}
    value, bound, restricted = (sense * figure + 0.0 for figure in (value, bound, restricted))
    return SolveResult(value, bound, restricted, status, clock.elapsed, results, message)
