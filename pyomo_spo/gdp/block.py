"""The block ``spo``: the single-level training problem, and the predictor that its solution holds."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, declare_custom_block

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError, SolutionError
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.decisions import add_decisions, are_met_as_decided, is_constrained, users_components
from pyomo_spo.gdp.formulations.base import SOLVER_TOLERANCE, Formulation
from pyomo_spo.gdp.lower_level import empty_lower_level
from pyomo_spo.gdp.placement import assign
from pyomo_spo.gdp.recomputed import recomputed_regret, refusal
from pyomo_spo.gdp.refitting import is_refitting_off, without_refitting
from pyomo_spo.gdp.rewritten import check_scaled_disjunctions, rewriting
from pyomo_spo.gdp.verification import broken_row, is_overcharged, overcharge_message, recomputed_objective
from pyomo_spo.gdp.warm_start import Starts, good_weights, is_unsolved, leave_start
from pyomo_spo.gdp.weights import add_weights, is_detached, solved_weights, weight_vars
from pyomo_spo.model.components import root_of
from pyomo_spo.model.unwritten import left_unwritten
from pyomo_spo.predictors.predictor import Predictor

# What Pyomo takes to write one coefficient.
_SECONDS_PER_COEFFICIENT = 2e-6
# The most seconds for the cuts of a block. Their work is counted, and as a rule ends far sooner.
_CUT_SECONDS = 10.0
# Objectives that differ by less than this share are the same.
_SAME_OBJECTIVE = 1e-9


class Build(NamedTuple):
    """How a block is built."""

    seconds: float
    """About how long it takes to write the rows."""
    strengthen: bool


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
    """

    is_training_block = True

    @property
    def formulation(self) -> str:
        """The name of the formulation that was built."""
        return str(self._formulation.name)

    def __getattr__(self, name: str) -> Any:
        if name == "decision" and "_formulation" in vars(self):
            if not self._formulation.task.is_linear_in_costs:
                raise AttributeError("With uncertain=, only the complementarity formulation of an LP has decisions.")
            raise AttributeError(
                f"The {self.formulation} formulation has no variables for the decisions. Transform with "
                "formulation='tree' or, for an LP, 'complementarity'; and with fewer samples if that is too large."
            )
        return super().__getattr__(name)

    def __str__(self) -> str:
        return f"{self.name}: {self.doc}"

    @without_refitting()
    def predictor(self) -> Predictor:
        """The predictor that the solver found, once its regret and the user's rows have been checked against it."""
        if cause := rewriting(self):
            raise SolutionError(cause)
        predictor = self._checked_predictor()
        if cause := lower_level_change(self):
            raise SolutionError(cause)
        check_users_rows(root_of(self))
        return predictor

    def _checked_predictor(self) -> Predictor:
        task, weights = self._formulation.task, self._checked_weights()
        task.decider.check_totals(task.layout.predict(weights), "trained predictor's costs")
        return task.layout.predictor(weights)

    def _refit(self) -> None:
        """Fit the box to what the user asks of the block, which is about to be read."""
        if is_refitting_off() or not hasattr(self, "_box"):
            return
        # The search is that of spo.solve, which imports this module.
        from pyomo_spo.gdp.solving.sizing import size_boxes

        with without_refitting():
            check_scaled_disjunctions(self)
            size_boxes(root_of(self))

    def _checked_weights(self) -> Array:
        """The solution's weights. Raises SolutionError unless there is one, and it survives recomputation."""
        formulation = self._formulation
        if is_unsolved(self):
            other = ", or relax the model (gdp.bigm) and solve it, and check that the solver found a solution"
            raise SolutionError(f"{self.name} is unsolved. Call spo.solve(model){other * formulation.has_rows}.")
        weights = solved_weights(self)
        if formulation.has_rows and self.lower_level.is_written:
            self._check_indicators()
            (claimed, tolerance), actual = formulation.claimed_regret(self), formulation.regret(weights)
            if actual > claimed + tolerance:
                raise SolutionError(
                    f"The solution in {self.name} claims a mean regret of {claimed:.6g}, but its predictor has "
                    f"{actual:.6g}. The solver's tolerances have swallowed the margin, or the values have changed "
                    "since. Solve with spo.solve(), or transform with a larger margin=."
                )
            if is_constrained(self) and not formulation.is_decided(self):
                raise SolutionError(
                    f"The values of {self.decision.name} are not what the predictor decides. Add your rows on them "
                    "before you relax or print the model, or solve with spo.solve()."
                )
        if is_detached(self):
            for weight, value in zip(weight_vars(self), weights.tolist(), strict=True):
                weight.set_value(value, skip_validation=True)
        return weights

    def _check_indicators(self) -> None:
        each = (np.array([y.value for y in sides], dtype=float) for sides in self.lower_level.sides())
        decided = all(abs(own - np.eye(len(own))[own.argmax()]).max() <= SOLVER_TOLERANCE for own in each)
        if not self.lower_level.is_relaxed and not (decided and self._formulation.disjuncts_hold(self)):
            raise SolutionError(
                f"{self.name} is unsolved, or was solved without being relaxed, in which case the solver "
                "ignored its disjunctions. Call spo.solve(model), or apply gdp.bigm and solve again."
            )
        if not decided:
            raise SolutionError(
                f"{self.name} is unsolved: its indicators are missing or fractional, so the solver stopped "
                "without a solution. Give it more time, or call spo.solve(model)."
            )

    def _write(self, budget: Budget) -> None:
        """Write the lower level's rows, unless they are there. Raises OutOfTime."""
        if not self.lower_level.is_written:
            with self.lower_level.writing():
                charged = self._formulation.write(self, budget)
            self.charged.set_value(charged)
        if is_constrained(self):
            self._formulation.pin_decisions(self)

    def _write_for_any_solver(self) -> None:
        """Write the rows and the cuts, and give their variables the values of the solution or of a warm start."""
        formulation, unsolved = self._formulation, is_unsolved(self)
        self._refit()
        with one_thread(), without_refitting(), self.lower_level.writing():
            charged = formulation.write(self, Budget())
            if is_constrained(self):
                formulation.pin_decisions(self)
            starts = good_weights(self, self._build.strengthen) if unsolved else Starts(solved_weights(self))
            if self._build.strengthen:
                formulation.strengthen(self, formulation.task, starts.best, Budget(_CUT_SECONDS))
            if unsolved:
                leave_start(self, starts, charged)
            else:
                assign(formulation.values_at(self, starts.best))
        self.charged.set_value(charged)


def build_block(formulation: Formulation, note: str = "", *, strengthen: bool = True) -> Any:
    """A block that belongs to no model yet, so that a failure leaves the user's as it was. Its rows come later."""
    task, frame = formulation.task, formulation.frame if formulation.has_rows else None
    summary = f"The {formulation.name} formulation, for {len(task.samples):,} samples and {task.layout.size:,} weights."
    doc = " ".join(filter(None, [summary, note, formulation.proves]))
    block = TrainingBlock(concrete=True, doc=doc)  # type: ignore[name-defined]  # noqa: F821
    block._formulation, block._build = formulation, Build(_SECONDS_PER_COEFFICIENT * formulation.size, strengthen)
    add_weights(block, task.layout, frame)
    if formulation.decisions is not None:
        add_decisions(block, formulation.decisions)
    # Whatever uses the regret refers to this Expression, whose content the rows replace.
    block.charged = pyo.Expression(expr=recomputed_regret(formulation, weight_vars(block)))
    block.regret = pyo.Expression(expr=block.charged)
    block.objective = pyo.Objective(expr=block.regret / formulation.regret_unit)
    block.lower_level = empty_lower_level()
    if frame is None:
        block.lower_level.refuse_solvers(refusal(formulation))
    else:
        block.margin = pyo.Param(initialize=frame.margin, mutable=True)
        block.tie_margin = pyo.Param(initialize=0.0, mutable=True)
        block.lower_level.defer()
    return block


def lower_level_change(block: Any) -> str:
    """How the user has changed or used the lower level since ``block`` took its place, and the remedy; or nothing."""
    kinds = (pyo.Constraint, pyo.Objective, pyo.SOSConstraint, pyo.LogicalConstraint)
    with left_unwritten():
        return str(block._original.change(list(users_components(root_of(block), kinds))))


@left_unwritten()
def check_users_rows(model: Any) -> None:
    """Raise SolutionError unless the user's rows hold for the weights in ``model``, and for what those decide."""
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
    objective = next(users_components(model, (pyo.Objective,)), None)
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


def training_blocks(model: Any) -> list[Any]:
    """The active training blocks in ``model``."""
    with left_unwritten():
        return [block for block in model.block_data_objects(active=True) if isinstance(block, TrainingBlockData)]
