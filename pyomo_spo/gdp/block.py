"""The block ``spo``: the single-level training problem, and the predictor that its solution holds."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, declare_custom_block

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError, SolutionError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.decisions import add_decisions, are_met_as_decided, is_constrained
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Explicit, Formulation
from pyomo_spo.gdp.hooks import NoFileWriter, add_hooks, without_hooks
from pyomo_spo.gdp.lower_level import empty_lower_level, users_components
from pyomo_spo.gdp.placement import add_load_marker, is_unsolved
from pyomo_spo.gdp.record import Record
from pyomo_spo.gdp.rewritten import check_scaled_disjunctions, rewriting
from pyomo_spo.gdp.verification import broken_row, is_overcharged, overcharge_message, recomputed_objective
from pyomo_spo.gdp.warm_start import add_cuts_and_start
from pyomo_spo.gdp.weights import add_weights, is_detached, solved_weights, update_link, weight_vars
from pyomo_spo.model.components import root_of
from pyomo_spo.predictors.predictor import Predictor

# What Pyomo takes to write one coefficient.
_SECONDS_PER_COEFFICIENT = 2e-6
# Objectives that differ by less than this share are the same.
_SAME_OBJECTIVE = 1e-9


@declare_custom_block(name="TrainingBlock")
class TrainingBlockData(BlockData):
    """What ``spo.exact`` adds to a block.

    Attributes
    ----------
    formulation : str
        "dominance", "tree", "complementarity" or "implicit".
    theta, intercept : Var
        The predictor, in the user's units and signs.
    regret : Expression
        An upper bound on the mean regret, which is tight when it is minimised.
    objective : Objective
        A well-scaled multiple of ``regret``.
    decision : Var
        With the tree and complementarity: the induced decisions, by sample number and variable name.
    record : Record
        The package's own state. It is not for users.
    """

    is_training_block = True

    @property
    def formulation(self) -> str:
        """The name of the formulation that was built."""
        return str(self.record.formulation.name)

    def __getattr__(self, name: str) -> Any:
        if name == "decision" and "record" in vars(self):
            raise AttributeError(
                f"The {self.formulation} formulation has no variables for the decisions. Transform with "
                "formulation='tree', for predicted costs, or with 'complementarity', for an LP; and with fewer samples "
                "if that is too large."
            )
        return super().__getattr__(name)

    def __str__(self) -> str:
        return f"{self.name}: {self.doc}"

    @without_hooks()
    def predictor(self) -> Predictor:
        """The predictor that the solver found, once its regret and the user's rows have been checked against it."""
        if cause := rewriting(self):
            raise SolutionError(cause)
        predictor = checked_predictor(self)
        if cause := lower_level_change(self):
            raise SolutionError(cause)
        _check_users_rows(root_of(self))
        return predictor

    def prepare_for_solvers(self) -> None:
        """Fit the box to the user's rows, and add the cuts and the warm start. The hooks call this."""
        # The search is that of spo.solve, which imports this module.
        from pyomo_spo.gdp.solving.sizing import size_boxes

        check_scaled_disjunctions(self)
        if not rewriting(self):
            with one_thread():
                size_boxes(root_of(self))
                update_link(self)
                add_cuts_and_start(self)


def build_block(formulation: Formulation, budget: Budget, note: str = "") -> Any:
    """A block that belongs to no model yet, so that a failure leaves the user's as it was. Raises OutOfTime."""
    task, frame = formulation.task, formulation.frame if formulation.has_rows else None
    summary = f"The {formulation.name} formulation, for {len(task.samples):,} samples and {task.layout.size:,} weights."
    doc = " ".join(filter(None, [summary, note, formulation.proves]))
    block = TrainingBlock(concrete=True, doc=doc)  # type: ignore[name-defined]  # noqa: F821
    add_hooks(block, has_rows=formulation.has_rows)
    block.lower_level = empty_lower_level()
    box = add_weights(block, task.layout, frame)
    block.record = Record(formulation, box, _SECONDS_PER_COEFFICIENT * formulation.size)
    if formulation.decisions is not None:
        add_decisions(block, formulation.decisions)
    if isinstance(formulation, Explicit):
        block.margin = pyo.Param(initialize=formulation.frame.margin, mutable=True)
        block.tie_margin = pyo.Param(initialize=0.0, mutable=True)
        add_load_marker(block)
        charged = formulation.write(block, budget)
    else:
        block.recomputed_regret = pyo.ExternalFunction(function=formulation.regret_at)
        charged = block.recomputed_regret(NoFileWriter(), *box.weights)
    block.record.written.names = frozenset(block.lower_level.component_map())
    # Whatever uses the regret refers to this Expression, so a copy can put a variable in its place.
    block.charged = pyo.Expression(expr=charged)
    block.regret = pyo.Expression(expr=block.charged)
    block.objective = pyo.Objective(expr=block.regret / formulation.regret_unit)
    return block


def training_blocks(model: Any) -> list[Any]:
    """The active training blocks in ``model``."""
    return [block for block in model.block_data_objects(active=True) if isinstance(block, TrainingBlockData)]


def lower_level_change(block: Any) -> str:
    """How the user has changed or used the lower level since ``block`` took its place, and the remedy; or nothing."""
    kinds = (pyo.Constraint, pyo.Objective, pyo.SOSConstraint, pyo.LogicalConstraint)
    return str(block.record.original.change(list(users_components(root_of(block), kinds))))


def checked_predictor(block: Any, regret: float | None = None) -> Predictor:
    """The predictor of the ``checked_weights``, which remembers its ``regret`` if that is known."""
    task, weights = block.record.formulation.task, checked_weights(block)
    task.decider.check_totals(task.layout.predict(weights), "trained predictor's costs")
    return task.predictor(weights, regret)


def checked_weights(block: Any) -> Array:
    """The solution's weights. Raises SolutionError unless there is one, and it survives recomputation."""
    has_rows = block.record.formulation.has_rows
    if is_unsolved(block):
        other = ", or relax the model (gdp.bigm) and solve it, and check that the solver found a solution"
        raise SolutionError(f"{block.name} is unsolved. Call spo.solve(model){other if has_rows else ''}.")
    weights = solved_weights(block)
    if has_rows and not np.array_equal(weights, block.record.placed):
        _check_indicators(block)
        _check_claims(block, weights)
    if is_detached(block):
        for weight, value in zip(weight_vars(block), weights.tolist(), strict=True):
            weight.set_value(value, skip_validation=True)
    return weights


def _check_indicators(block: Any) -> None:
    values = (np.array([y.value for y in sides], dtype=float) for sides in block.lower_level.sides())
    decided = all(abs(sides - np.eye(len(sides))[sides.argmax()]).max() <= SOLVER_TOLERANCE for sides in values)
    if not block.lower_level.is_relaxed and not (decided and block.record.formulation.disjuncts_hold(block)):
        raise SolutionError(
            f"{block.name} is unsolved, or was solved without being relaxed, in which case the solver "
            "ignored its disjunctions. Call spo.solve(model), or apply gdp.bigm and solve again."
        )
    if not decided:
        raise SolutionError(
            f"{block.name} is unsolved: its indicators are missing or fractional, so the solver stopped "
            "without a solution. Give it more time, or call spo.solve(model)."
        )


def _check_claims(block: Any, weights: Array) -> None:
    formulation = block.record.formulation
    (claimed, tolerance), actual = formulation.claimed_regret(block), formulation.regret(weights)
    if actual > claimed + tolerance:
        cause = (
            "The solver's tolerances have swallowed the margin, or the values have changed since. Solve with "
            "spo.solve(), or transform with a larger margin=."
        )
        if not block.lower_level.is_relaxed:
            cause = f"If it was solved without being relaxed, apply gdp.bigm and solve again. Otherwise: {cause}"
        raise SolutionError(
            f"The solution in {block.name} claims a mean regret of {claimed:.6g}, but its predictor has {actual:.6g}. "
            f"{cause}"
        )
    if is_constrained(block) and not formulation.is_decided(block):
        raise SolutionError(
            f"The values of {block.decision.name} are not what the predictor decides. Solve again, now that your "
            "rows on them are there, or call spo.solve()."
        )


def _check_users_rows(model: Any) -> None:
    """Raise SolutionError unless the weights in ``model`` meet the user's rows, and reach the loaded objective."""
    from pyomo_spo.gdp.solving.upper_level import UpperLevel

    blocks = training_blocks(model)
    solved = [(block, solved_weights(block)) for block in blocks if not is_unsolved(block)]
    constrained = [block for block, _ in solved if is_constrained(block)]
    if not are_met_as_decided(constrained):
        raise SolutionError(
            f"The solution meets your rows or objective on {constrained[0].decision.name} only through a tie, "
            "which Problem.decide breaks the other way. Solve with spo.solve(), whose predictor does meet them."
        )
    row, overcharged = broken_row(model, solved), is_overcharged(solved)
    objective: Any = next(users_components(model, (pyo.Objective,)), None)
    loaded = None if objective is None or not overcharged else pyo.value(objective, exception=False)
    limit = math.inf if loaded is None else int(objective.sense) * loaded + _SAME_OBJECTIVE * abs(loaded)
    if row is None and (loaded is None or recomputed_objective(objective, solved) <= limit):
        return
    # Other values of the user's variables may mend the row, and leave the objective as good.
    with suppress(InputError):
        if len(solved) == len(blocks):
            upper = UpperLevel(model, 0.0)
            mended = upper.complete([weights for _, weights in solved], Budget())
            if mended is not None and (mended.value <= limit or not upper.rewards_regret):
                return
    if overcharged:
        raise SolutionError(overcharge_message(row, objective))
    raise SolutionError(
        f"The solution's predictor breaks {row.name} once its regret is recomputed. If that row was added since, or a "
        "solver's tolerances blur it, call spo.solve()."
    )
