"""The block ``spo``: the single-level training problem, and the predictor that its solution holds."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData, declare_custom_block

from pyomo_spo.clock import Clock
from pyomo_spo.errors import SolutionError
from pyomo_spo.gdp.formulations.disjunctions import check_size, declare_disjunctions
from pyomo_spo.gdp.formulations.dominance import add_dominance, check_dominance_size, foresee_dominance_size
from pyomo_spo.gdp.formulations.tree import add_tree, check_tree_size, foresee_tree_size
from pyomo_spo.gdp.setting import Setting
from pyomo_spo.gdp.weights import add_weights, is_detached, solved_weights, weight_vars
from pyomo_spo.weights.predictor import Predictor

FORMULATIONS = {"dominance": (check_dominance_size, add_dominance), "tree": (check_tree_size, add_tree)}
FORESIGHT = {"dominance": foresee_dominance_size, "tree": foresee_tree_size}
"""Checks of size on one sample's argmin, before any work is done for all the others."""

# A solver's binaries and rows are off by up to this much.
_SOLVER_TOLERANCE = 2e-5
# Regrets that differ by less than this share of a mistake differ by rounding alone.
_ROUNDING_OF_REGRET = 1e-9
# Optimal predictors make the smallest mistakes, so this quantile of them counts as 1 in the objective.
_SMALL_MISTAKES = 0.05


@declare_custom_block(name="TrainingBlock")
class TrainingBlockData(BlockData):
    """What ``spo.exact`` adds to a block.

    Attributes
    ----------
    theta, intercept : Var
        The predictor, in the user's units and signs.
    regret : Expression
        An upper bound on the mean regret, which is tight when it is minimised.
    objective : Objective
        A well-scaled multiple of ``regret``.
    decision : Var
        With ``formulation="tree"``: the induced decisions, by sample number and variable name.
    """

    is_training_block = True

    def predictor(self) -> Predictor:
        """The predictor that the solver found, once its regret has been recomputed."""
        claimed, weights = self._claimed_regret(), solved_weights(self)
        actual = self._setting.regret(weights)
        if actual > claimed * (1 + _SOLVER_TOLERANCE) + _ROUNDING_OF_REGRET * self._regret_unit:
            raise SolutionError(
                f"The solution in {self.name} claims a mean regret of {claimed:.6g}, but its predictor has "
                f"{actual:.6g}. The solver's tolerances have swallowed the margin, or the values have changed "
                "since. Solve with spo.solve(), or transform with a larger margin=."
            )
        if is_detached(self):
            for weight, value in zip(weight_vars(self), weights.tolist(), strict=True):
                weight.set_value(value, skip_validation=True)
        return self._setting.samples.predictor(weights)

    def _claimed_regret(self) -> float:
        """The regret that the indicators stand for. Raises unless they hold a solution."""
        point = [scaled.value for scaled in self.scaled.values()]
        if None in point and not any(weight.fixed for weight in self.theta.values()):
            raise SolutionError(
                f"{self.name} is unsolved: it holds no values. Call spo.solve(model), or relax the model "
                "(gdp.bigm) and solve it, and check that the solver found a solution."
            )
        position = np.array([*point, self.unit.value or 0.0], dtype=float)
        relaxed = not any(choice.active for choice in self.choice.values())
        for options in self._options:
            values = np.array([option.disjunct.binary_indicator_var.value for option in options], dtype=float)
            chosen = options[int(values.argmax())]
            decided = abs(values - np.eye(len(values))[values.argmax()]).max() <= _SOLVER_TOLERANCE
            if not relaxed and not (decided and (chosen.rows @ position >= -_SOLVER_TOLERANCE).all()):
                raise SolutionError(
                    f"{self.name} is unsolved, or was solved without being relaxed, in which case the solver "
                    "ignored its disjunctions. Call spo.solve(model), or apply gdp.bigm and solve again."
                )
            if not decided:
                raise SolutionError(
                    f"{self.name} is unsolved: its indicators are missing or fractional, so the solver stopped "
                    "without a solution. Give it more time, or call spo.solve(model)."
                )
        regrets = self._setting.regrets
        total = sum(regrets[n][p][k] for (n, p, k), y in self._charged.items() if (pyo.value(y, False) or 0) > 0.5)
        return float(total) / len(self._setting.samples)


def build_block(setting: Setting, formulation: str, clock: Clock) -> Any:
    """A block that belongs to no model yet, so that a failure leaves the user's as it was."""
    check, add = FORMULATIONS[formulation]
    check(setting)
    # The rows that link the weights to the point are dense.
    check_size(setting.coordinates.size * setting.samples.size, formulation)
    begun = clock.elapsed
    block = TrainingBlock(concrete=True)  # type: ignore[name-defined]  # noqa: F821
    block._setting, block._formulation = setting, formulation
    add_weights(block, setting)
    declare_disjunctions(block)
    block._charged = add(block, setting, clock)
    count = len(setting.samples)
    terms = [(float(setting.regrets[n][p][k]), y) for (n, p, k), y in block._charged.items()]
    block.regret = pyo.Expression(expr=pyo.quicksum(regret / count * y for regret, y in terms if regret))
    mistakes = [regret for regret, _ in terms if regret] or [1.0]
    block._regret_unit = max(float(np.quantile(mistakes, _SMALL_MISTAKES)), _ROUNDING_OF_REGRET * max(mistakes)) / count
    block.objective = pyo.Objective(expr=block.regret / block._regret_unit)
    block._build_seconds = clock.elapsed - begun
    return block


def training_blocks(model: Any) -> list[Any]:
    """The active training blocks in ``model``."""
    return [block for block in model.block_data_objects(active=True) if isinstance(block, TrainingBlockData)]
